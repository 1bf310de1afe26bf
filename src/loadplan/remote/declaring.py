"""A route: an operation, its address and the role that it takes. All else follows from the operation's signature."""

import ast
import inspect
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache, cached_property
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct

from loadplan.model.roles import Role

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
Need = Role | Literal["anyone"]
PREFIX = "/api"
MAX_BODY = 4 * 2**20
MAX_LIMIT = 10_000
ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format="number")

# No route takes these. A server always detaches, a key is a header, and a URL could point it at any file or host.
_NOT_ARGUMENTS = {"on_event", "on_day", "detach", "key", "db"}
_NARROWER: dict[str, Any] = {
    "limit": Annotated[int, Meta(ge=1, le=MAX_LIMIT)],
    "variables": dict[str, str | int | float | bool | None],
}


def _on_the_wire(name: str, kind: Any) -> Any:
    if str in (options := get_args(kind)) and {date, datetime} & {*options}:  # the operation reads the text itself
        return str | None if NoneType in options else str
    return _NARROWER.get(name, kind)


@cache
def _names_in(module: str) -> dict[str, Any]:
    """Also those that it imports only for type checkers, as the areas of Project do to keep commands fast."""
    names = dict(vars(sys.modules[module]))
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            exec(compile(ast.Module(node.body, []), module, "exec"), names)
    return names


@dataclass(frozen=True, eq=False)
class Route:
    """`operation` is a method of Project, or a function whose first parameter is a Project or is named `call`.

    Its other parameters come from the query of a GET or DELETE, and otherwise from a JSON body. None is ever part of
    the path, where proxies and routers would undo the escaping of a name's `/`.
    """

    method: Method
    path: str
    role: Need
    operation: Callable[..., Any]
    without: Collection[str] = ()  # parameters that this route does not offer
    status: int = 200
    media: str = "application/json"  # of the answer
    most_bytes: int = MAX_BODY
    audit_as: str | None = None  # for an operation that leaves no entry of its own; {name} is an argument

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.operation)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.operation, _names_in(self.operation.__module__), include_extras=True)

    @cached_property
    def parameters(self) -> dict[str, tuple[Any, ...]]:
        """All of the operation's but the first: the type, and the default if there is one."""
        hints, found = self._hints, dict[str, tuple[Any, ...]]()
        for each in list(self.signature.parameters.values())[1:]:
            if each.kind is each.VAR_KEYWORD:
                options = get_type_hints(get_args(hints[each.name])[0])
                found |= {name: (kind, msgspec.UNSET) for name, kind in options.items()}
            else:
                found[each.name] = (hints[each.name],) + (each.default,) * (each.default is not each.empty)
        return found

    @property
    def starts_a_run(self) -> bool:
        return {"detach", "key"} <= self.parameters.keys()

    @cached_property
    def upload(self) -> str | None:
        """The parameter that is the body as it stands."""
        return next((name for name, (kind, *_) in self.parameters.items() if kind is bytes), None)

    @property
    def has_json_body(self) -> bool:
        return self.method not in ("GET", "DELETE") and not self.upload

    @cached_property
    def arguments(self) -> type[Struct]:
        """What a request may say."""
        left_out = {*_NOT_ARGUMENTS, *self.without, self.upload}
        fields = {name: rest for name, rest in self.parameters.items() if name not in left_out}
        if self.takes_context:
            fields.setdefault("context", (str | None, None))
        specs: list[Any] = [(name, _on_the_wire(name, kind), *default) for name, (kind, *default) in fields.items()]
        title = f"{self.name.title().replace('_', '')}Request"
        return msgspec.defstruct(title, specs, kw_only=True, forbid_unknown_fields=True)

    @property
    def takes_context(self) -> bool:
        """As `Project(context=)` does, for whatever is about plans and their runs."""
        return not {"plan", "instance", "target", "context"}.isdisjoint(self.parameters)

    @property
    def result(self) -> Any:
        return self._hints["return"]

    @property
    def name(self) -> str:
        words = self.path.strip("/").replace("/", "_").replace("-", "_").replace(".", "_")
        return f"{self.method.lower()}_{words}"
