"""Declared and built-in variables."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from msgspec import Struct

from loadplan.model.errors import Place
from loadplan.model.values import PLACEHOLDER, TypeName, Value, Values, parse, to_text


class Variable(Struct, frozen=True, omit_defaults=True):
    type: TypeName = "text"
    default: str | None = None
    description: str | None = None
    required: bool = False
    nullable: bool = False
    secret: bool = False
    refresh: str | None = None
    connection: str | None = None
    place: Place | None = None  # of the refresh query if there is one, else of the declaration
    keep: Literal["latest", "history"] | None = None
    home: str = ""  # the file that declares it, under which a kept value is stored
    written: str | None = None  # a secret's default as its file has it, for an agent to expand
    unset_env: str | None = None  # the environment variable whose absence left it without a default
    refresh_wins: bool = False
    hand_on: bool = False
    independent: bool = False


Variables = Mapping[str, Variable]

ROW = "row."  # starts the names of a source's columns. A scope that has them holds it as a variable.
BUILT_IN = {
    "load_timestamp": Variable("timestamp"),
    "load_date": Variable("date"),
    "instance_id": Variable("number"),
    "run_number": Variable("number"),
    "session_id": Variable("number", nullable=True),
    "plan_name": Variable(),
    "step_name": Variable(),
    "context": Variable(nullable=True),
    "error_step": Variable(nullable=True),
    "error_message": Variable(nullable=True),
}


def typed(names: Iterable[str], values: Values, variables: Variables) -> dict[str, Value]:
    """The values that a step uses. Raises ValueError for one that it cannot do without."""
    found = {}
    for name in names:
        variable, text = variables[name], values.get(name)
        if text is None and not variable.nullable:
            raise ValueError(no_value(name, variable))
        found[name] = parse(text, variable.type)
    return found


def no_value(name: str, variable: Variable) -> str:
    if variable.unset_env:
        return f"variable '{name}' has no value: the environment variable {variable.unset_env} is not set."
    refresh = f"add 'refresh: [{name}]' to the step, " if variable.refresh else ""
    return f"variable '{name}' has no value. Give it a default, {refresh}pass --var {name}=VALUE, or make it nullable."


def not_given(name: str, variable: Variable) -> str:
    """For a run that cannot start without it."""
    return (
        no_value(name, variable) if variable.unset_env else f"variable '{name}' is required. Pass --var {name}=VALUE."
    )


def mentioned(template: str) -> list[str]:
    return [match["name"] for match in PLACEHOLDER.finditer(template) if not match["escape"]]


def interpolate(template: str, values: Values, variables: Variables, escape: Callable[[str], str] = str) -> str:
    """Put values into plain text. SQL has its own, stricter way."""
    found = typed(mentioned(template), values, variables)
    return PLACEHOLDER.sub(
        lambda m: m[0][1:] if m["escape"] else escape(to_text(found[m["name"]], m["format"])), template
    )


def assigned(template: str | None, values: Values, variables: Variables) -> str | None:
    """The text that `set` or `with` gives. A copy of a null is null. Raises ValueError."""
    match = PLACEHOLDER.fullmatch(template or "")
    copied = match["name"] if match and not match["escape"] else None
    if template is None or (
        copied and values.get(copied) is None and (variables[copied].nullable or copied.startswith(ROW))
    ):
        return None
    return interpolate(template, values, variables)
