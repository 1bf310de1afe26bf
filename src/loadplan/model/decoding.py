"""Turns YAML nodes into the structs of `specs`, by their fields' types, noting every mistake with its line."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, TypeVar, Union, get_args, get_origin, get_type_hints

from msgspec import Struct

from loadplan.model.documents import QUOTE_HINT, Node
from loadplan.model.errors import Mistakes, Place, unknown
from loadplan.model.values import parse_boolean, parse_duration


class Duration(float):
    """Seconds, written as 90, 90s, 5m, 2h or 7d."""


class Scalar(str):
    """Text that editors must also accept when it looks like a number or a boolean."""


class Spec(Struct, kw_only=True, forbid_unknown_fields=True):
    """A map in a user's file."""

    origin: Any = None  # the file's name and the map's node; not a key that users write
    flawed: bool = False  # a mistake in it is already noted, so what it lacks is not worth another

    @classmethod
    def at(cls, place: Place, **fields: Any) -> Self:
        """One that the user did not write, but implied at `place`."""
        return cls(origin=(place.file, Node(place.line, {})), **fields)

    def place(self, *keys: str | int) -> Place:
        """Where this map, or the value under `keys`, is written."""
        file, node = self.origin or ("loadplan.yaml", Node(1, {}))
        for key in keys:
            with suppress(LookupError, TypeError):  # the nearest place that exists will do
                node = node if isinstance(node.value, str) else node.value[key]  # type: ignore[index]
        return Place(file, node.line)

    def node(self, key: str) -> Node | None:
        """The value that the user wrote under `key`, if any."""
        return self.written().get(key)

    def written(self) -> dict[str, Node]:
        return self.origin[1].value if self.origin else {}


S = TypeVar("S", bound=Spec)
Decoder = Callable[[Node, str, Mistakes], Any]
INTERNAL_FIELDS = frozenset(Spec.__struct_fields__)


def decode(node: Node | None, spec: type[S], file: str, mistakes: Mistakes) -> S:
    """A value with a mistake is left at its default, so that the rest can still be checked."""
    if node is not None:
        try:
            decoded: S = _decoder(spec)(node, file, mistakes)
            return decoded
        except ValueError as error:
            mistakes.add(Place(file, node.line), str(error))
    return spec(origin=(file, Node(1, {})), flawed=True)


@cache
def _decoder(hint: Any) -> Decoder:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _bounded(_decoder(arguments[0]), arguments[1])
    if origin in (Union, UnionType):
        return _union(arguments)
    if origin is list:
        return _list(_decoder(arguments[0]))
    if origin is dict:
        return _map(_decoder(arguments[1]))
    if origin is Literal:
        return _scalar(lambda text: _choice(text, arguments))
    if issubclass(hint, Spec):
        return _struct(hint)
    return _scalar({bool: parse_boolean, int: _integer, Duration: parse_duration}.get(hint, str))


def _scalar(convert: Callable[[str], Any]) -> Decoder:
    def scalar(node: Node, file: str, mistakes: Mistakes) -> Any:
        if not isinstance(node.value, str):
            found = "list" if isinstance(node.value, list) else "map"
            raise ValueError(f"one value belongs here, but YAML reads this as a {found}. {QUOTE_HINT}")
        return convert(node.value)

    return scalar


def _integer(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,9}", text):
        raise ValueError(f"'{text}' is not a whole number of at most nine digits.")
    return int(text)


def _choice(text: str, choices: tuple[str, ...]) -> str:
    if (spelled := re.sub("[- ]", "_", text.lower())) not in choices:
        raise ValueError(unknown("value", text, choices))
    return spelled


def _bounded(inner: Decoder, meta: Any) -> Decoder:
    if meta.ge is None:
        return inner

    def bounded(node: Node, file: str, mistakes: Mistakes) -> Any:
        value = inner(node, file, mistakes)
        if value < meta.ge or (meta.le is not None and value > meta.le):
            bounds = f"at least {meta.ge}" if meta.le is None else f"from {meta.ge} to {meta.le}"
            raise ValueError(f"{value} is out of range. It must be {bounds}.")
        return value

    return bounded


def _union(options: tuple[Any, ...]) -> Decoder:
    """Our unions hold at most one struct, which takes the maps; scalars try the other options in turn."""
    structs = [_decoder(option) for option in options if isinstance(option, type) and issubclass(option, Spec)]
    others = [d for option in options if option is not NoneType and (d := _decoder(option)) not in structs]

    def union(node: Node, file: str, mistakes: Mistakes) -> Any:
        if NoneType in options and node.is_null:
            return None
        errors = []
        for option in structs if structs and (isinstance(node.value, dict) or not others) else others:
            try:
                return option(node, file, mistakes)
            except ValueError as error:
                errors.append(error)
        raise errors[0]

    return union


def _list(item: Decoder) -> Decoder:
    def items(node: Node, file: str, mistakes: Mistakes) -> list[Any]:
        if isinstance(node.value, dict):
            raise ValueError("a list belongs here. Start each item with '- '.")
        decoded = []
        for each in node.value if isinstance(node.value, list) else [] if node.is_null else [node]:
            try:
                decoded.append(item(each, file, mistakes))
            except ValueError as error:
                mistakes.add(Place(file, each.line), str(error))
        return decoded

    return items


def _entries(node: Node) -> dict[str, Node]:
    if isinstance(node.value, dict):
        return node.value
    if node.is_null:
        return {}
    found = f"'{node.value[:40]}'" if isinstance(node.value, str) else "a list"
    raise ValueError(f"a map belongs here, not {found}. Write 'key: value', with a space after the colon.")


def _map(value: Decoder) -> Decoder:
    def entries(node: Node, file: str, mistakes: Mistakes) -> dict[str, Any]:
        decoded = {}
        for key, each in _entries(node).items():
            try:
                decoded[key] = value(each, file, mistakes)
            except ValueError as error:
                mistakes.add(Place(file, each.line), f"{key}: {error}")
        return decoded

    return entries


def _struct(spec: type[Spec]) -> Decoder:
    @cache  # on first use, because steps hold steps
    def hints() -> dict[str, Any]:
        return get_type_hints(spec, include_extras=True)

    fields = dict(zip(spec.__struct_encode_fields__, spec.__struct_fields__, strict=True))
    fields = {key: name for key, name in fields.items() if name not in INTERNAL_FIELDS}
    decoders: dict[str, Decoder] = {}

    def struct(node: Node, file: str, mistakes: Mistakes) -> Spec:
        entries, decoded = _entries(node), {}
        for key, each in entries.items():
            if key not in fields:
                split = each.value == "" and not each.style and not key.isidentifier()
                mend = f"Inside {{ }}, a comma ends a value and a colon needs a space after it. {QUOTE_HINT}"
                message = f"YAML reads '{key}' as a key. {mend}" if split else unknown("key", key, fields)
                mistakes.add(Place(file, each.line), message)
                continue
            if key not in decoders:
                decoders[key] = _decoder(hints()[fields[key]])
            try:
                decoded[fields[key]] = decoders[key](each, file, mistakes)
            except ValueError as error:
                mistakes.add(Place(file, each.line), f"{key}: {error}")
        origin = file, node if entries else Node(node.line, {})
        return spec(origin=origin, flawed=len(decoded) < len(entries), **decoded)

    return struct
