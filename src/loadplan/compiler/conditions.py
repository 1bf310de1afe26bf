"""The conditions of a case's branches."""

from typing import get_args

from loadplan.model.conditions import Condition, Operator
from loadplan.model.decoding import Spec
from loadplan.model.errors import Mistakes
from loadplan.model.values import TypeName, canonical, to_text
from loadplan.model.variables import mentioned

_OPERATORS = get_args(Operator)
_NULL = "Null matches only 'is_null: true'."


def read_condition(
    when: Spec, variable: str, type_name: TypeName, mistakes: Mistakes, *, takes_variables: bool = False
) -> Condition | None:
    operands = {name: getattr(when, "in_" if name == "in" else name) for name in _OPERATORS}
    stated = [name for name, operand in operands.items() if operand is not None]
    if len(stated) != 1:
        if not when.flawed:
            mistakes.add(when.place(), f"a condition is exactly one of {', '.join(_OPERATORS)}. {_NULL}")
        return None
    [operator] = stated
    listed = when.node("in")
    if listed and isinstance(listed.value, list) and any(item.is_null and item.value for item in listed.value):
        mistakes.add(when.place("in"), f"'in' lists null. {_NULL} For the text, put it in quotes.")
        return None
    values = operands[operator] if operator == "in" else [operands[operator]]
    if listed and listed.value == []:
        mistakes.add(when.place("in"), "'in' lists nothing, so it can never match. Add a value.")
        return None
    type_name = "boolean" if operator == "is_null" else type_name
    if takes_variables and operator != "is_null" and any(map(mentioned, values)):
        return Condition(operator, tuple(values))
    try:
        return Condition(operator, tuple(to_text(canonical(value, type_name)) for value in values))
    except ValueError as error:
        mistakes.add(when.place(operator), f"{variable} is a {type_name}, and {error}")
        return None
