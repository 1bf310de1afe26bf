"""A test of one variable, for a case's branch or a package's evaluate step."""

import operator
from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal
from unicodedata import normalize

from msgspec import Struct

from loadplan.model.values import TypeName, Value, parse

Operator = Literal["equals", "not_equals", "less_than", "at_most", "greater_than", "at_least", "is_null", "in"]
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "equals": operator.eq,
    "in": operator.eq,
    "not_equals": operator.ne,
    "less_than": operator.lt,
    "at_most": operator.le,
    "greater_than": operator.gt,
    "at_least": operator.ge,
}


class Condition(Struct, frozen=True):
    operator: Operator
    operands: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.operator} {', '.join(self.operands)}"

    def matches(self, value: Value, type_name: TypeName) -> bool:
        if self.operator == "is_null":
            return (value is None) == parse(self.operands[0], "boolean")
        return value is not None and any(self._holds(value, parse(operand, type_name)) for operand in self.operands)

    def _holds(self, a: Value, b: Value) -> bool:
        if isinstance(a, datetime) and isinstance(b, datetime):  # a zone on one side only holds for both
            a, b = a.replace(tzinfo=a.tzinfo or b.tzinfo), b.replace(tzinfo=b.tzinfo or a.tzinfo)
        elif isinstance(a, str) and isinstance(b, str):  # macOS spells an accent as a character of its own
            a, b = normalize("NFC", a), normalize("NFC", b)
        return _COMPARISONS[self.operator](a, b)
