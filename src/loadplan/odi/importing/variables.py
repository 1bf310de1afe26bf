"""Variables, and the tests that plans and packages make of them."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from loadplan.model.values import TypeName, canonical
from loadplan.model.variables import mentioned
from loadplan.odi.importing.exports import Export
from loadplan.odi.importing.passwords import HIDDEN, is_secret, without_passwords
from loadplan.odi.importing.rendering import Document
from loadplan.odi.importing.texts import GapError
from loadplan.odi.manifest import Row, Variable

TYPES: dict[str, TypeName] = {"A": "text", "T": "text", "N": "number", "D": "timestamp"}
TEXTS = ("SnpExpTxtHeader", "SnpExpTxt", "SnpTxtHeader", "SnpTxt")
_DEFAULTS = {"A": "DefV", "T": "DefV", "N": "DefN", "D": "DefDate"}
_KEPT: dict[str, Literal["latest", "history"]] = {"L": "latest", "H": "history"}
_OPERATORS = {"=": "equals", "<>": "not_equals", "!=": "not_equals", "<": "less_than", "<=": "at_most"}
_OPERATORS |= {">": "greater_than", ">=": "at_least"}
_NULL_TESTS = {"IS NULL": True, "IS NOT NULL": False}


def read_variable(row: Row, export: Export) -> Variable:
    """Of a scenario. Raises GapError."""
    name, code = row.get("VarName", ""), row.get("VarDatatype", "A")
    if code not in TYPES or row.get("IndStore", "S") not in ("S", "N", *_KEPT):
        raise GapError(f"{name} has an unknown type or history code. Declare it in loadplan.yaml as it should be.")
    default = (code == "T" and export.text(row.get("ITxtDefT"), *TEXTS)) or row.get(_DEFAULTS[code])
    if TYPES[code] == "text" and (is_secret(name) or (default and without_passwords(default) != default)):
        return Variable(secret=True)
    return Variable(TYPES[code], typed(name, default, TYPES[code]), _KEPT.get(row.get("IndStore", "")))


def value_of(row: Row, export: Export) -> str | None:
    """That a step or a schedule gives a variable, or compares it with. It is HIDDEN if it holds a password."""
    value = row.get("VarValue") or row.get("VarLongValue") or export.text(row.get("ITxtVarValue"), *TEXTS)
    return HIDDEN if value and (is_secret(row.get("VarName", "")) or without_passwords(value) != value) else value


def typed(name: str, text: str | None, type_name: TypeName) -> str | None:
    """A text with placeholders is checked when it runs."""
    if text == HIDDEN:
        raise GapError(f"the value of {name} holds a password, which is left out. Give it as a secret variable.")
    with suppress(ValueError):
        return text if text and mentioned(text) else canonical(text, type_name)
    raise GapError(f"'{text}' is given to {name}, and is not surely a {type_name}. Write it as 1234.5 or 2027-03-31.")


def condition(name: str, operator: str | None, value: str | None, convert: Callable[[str], str | None]) -> Document:
    spelled = " ".join((operator or "").upper().replace("_", " ").split())
    if spelled in _NULL_TESTS:
        return {"is_null": _NULL_TESTS[spelled]}
    if spelled == "IN" and value:
        return {"in": [convert(re.sub(r"^'(.*)'$", r"\1", each.strip())) for each in value.strip("() ").split(",")]}
    if spelled not in _OPERATORS or value is None:
        raise GapError(f"it tests {name} with the unknown operator '{operator}', or against nothing. Write the test.")
    return {_OPERATORS[spelled]: convert(value)}
