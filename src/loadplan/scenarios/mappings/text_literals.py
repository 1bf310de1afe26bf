"""Finds where an expression treats a column as text, and the values for which a type would change its result."""

import re
from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import Literal, NamedTuple

import pyarrow as pa

from loadplan.scenarios.mappings.expression_parts import (
    ARITHMETIC,
    EQUALITIES,
    INEQUALITIES,
    PATTERN_MATCHES,
    TEXT_COLUMN,
    TEXT_TYPES,
    level_from,
    parts_of,
    places_of,
)

Role = Literal["equal", "order", "fallback", "spelling"]

_COMPARISONS: dict[str, Role] = {
    **dict.fromkeys((*EQUALITIES, "when"), "equal"),
    **dict.fromkeys((*INEQUALITIES, "between"), "order"),
    **dict.fromkeys(PATTERN_MATCHES, "spelling"),
}
_FALLBACKS = {"coalesce", "ifnull"}
_TEXT_FUNCTIONS = {*"concat concat_ws trim ltrim rtrim upper lower substr substring replace left right".split()}  # noqa: SIM905
LENGTHS = {"length", "len", "char_length", "character_length"}
_TAKE_TEXT = {*LENGTHS, *_TEXT_FUNCTIONS, "regexp_matches", "regexp_like"} - {"concat", "concat_ws"}
_MATCHES = {*EQUALITIES, "like", "ilike"}
_BEFORE_BRACKETS = {"", "(", ",", "and", "or", "not", "case", "then", "else", "||", *_COMPARISONS}

_ENDS_OF_OPERANDS = {*_BEFORE_BRACKETS, *") in end select from where on order group limit".split()} - {"(", "||"}  # noqa: SIM905

_WHOLE = r"-?(?:0|[1-9]\d*)"
_NUMBER = rf"{_WHOLE}(?:\.\d+)?"
_DAY = r"\d{4}-\d\d-\d\d"
_SECOND = rf"{_DAY} \d\d:\d\d:\d\d"


class TextUse(NamedTuple):
    """A text literal that a column's value is compared or combined with, or a text column that it is looked up in."""

    role: Role
    literal: str
    is_direct: bool  # with no function around the column, where SQLite would not convert the literal
    is_lookup: bool = False  # `literal` is then the name of that column
    operand: tuple[int, int] | None = None  # of a lookup: its first and last place, unless it is joined to other text
    is_call: bool = False  # `literal` is then the name of a text function that takes the value


class Risk(NamedTuple):
    """The values of a file that match `suspect` but not `safe`. Both are regular expressions."""

    suspect: str = ".+"
    safe: str = ""


def text_uses(sql: str, names: Collection[str], dialect: str) -> Iterator[list[TextUse]]:
    """A list for each place that has one of the names, other than a test for null."""
    parts = parts_of(sql, dialect)
    for at in places_of(parts, names):
        if parts[at + 1 : at + 3] != ["is", "null"]:
            yield list(_uses_at(parts, at))


def compared_operands(parts: list[str], at: int) -> Iterator[tuple[int, int, str]]:
    """The first and last place of each operand with this value that meets a table's text column, and that column."""
    return ((*use.operand, use.literal) for use in _uses_at(parts, at, _COMPARISONS.keys() - {"when"}) if use.operand)


def text_functions(sql: str, names: Collection[str], dialect: str) -> Iterator[str | None]:
    """For each place that has one of the names, the function that takes it as its text, if there is one."""
    parts = parts_of(sql, dialect)
    for at in places_of(parts, names):
        is_first = parts[at - 1] == "(" and parts[at + 1] in (")", ",", "from")
        yield parts[at - 2] if is_first and parts[at - 2] in _TAKE_TEXT else None


def _literals(parts: list[str], places: Collection[int]) -> list[str]:
    """Without those that state a type, such as date '2024-01-31'."""
    return [
        parts[at][1:-1]
        for at in places
        if parts[at].startswith("'") and parts[at + 1] != "::" and parts[at - 1] in _BEFORE_BRACKETS
    ]


def _compared(parts: list[str], first: int, last: int) -> Iterator[tuple[Role, str]]:
    before, after = parts[first - 1], parts[last + 1]
    role, places = _COMPARISONS.get(after, "equal"), []
    if after == "in" and parts[last + 2] == "(":
        places = level_from(parts, last + 3, 1)
    elif after == "when" and before == "case":
        places = [at + 1 for at in level_from(parts, last + 1, 1) if parts[at] == "when"]
    elif after == "between":
        places = [last + 2, *[at + 1 for at in level_from(parts, last + 1, 1) if parts[at] == "and"][:1]]
    elif after in _COMPARISONS and after != "when":
        places = [last + 2]
    elif before in _COMPARISONS and before != "when":
        role, places = _COMPARISONS[before], [first - 2]
    return ((role, literal) for literal in _literals(parts, places))


def _text_column(parts: list[str], at: int) -> str | None:
    """Its name, if the operand that starts there is a table's text column, or a text function of one."""
    while parts[at] in ("(", "select", "distinct", "any", "min", "max", *_FALLBACKS, *_TEXT_FUNCTIONS):
        at += 1
    return parts[at + 2] if parts[at] == TEXT_COLUMN and parts[at + 3] not in ("::", *ARITHMETIC) else None


def _looked_up(parts: list[str], first: int, last: int, operators: Collection[str]) -> str | None:
    """The text column that a value is compared with, alone or joined to other text."""

    def operand(start: int, step: int) -> list[int]:
        """Its places outside brackets, and the one after them."""
        level = level_from(parts, start, step)
        return level[: len(list(takewhile(lambda at: parts[at] not in _ENDS_OF_OPERANDS, level))) + 1]

    before = operand(first - 1, -1)[-1] if parts[first - 1] == "||" else first - 1
    after = operand(last + 1, 1)[-1] if parts[last + 1] == "||" else last + 1
    if parts[after] in (*operators, "in"):
        return _text_column(parts, after + 1)
    if parts[before] in operators:
        return _text_column(parts, operand(before - 1, -1)[-1] + 1)
    left, end = level_from(parts, before, -1), level_from(parts, after, 1)[-1]
    if parts[left[-1] - 1] == "in" and parts[before] in ("(", ",") and parts[left[-1] + 1] != "select":
        return _text_column(parts, operand(left[-1] - 2, -1)[-1] + 1)
    if parts[end + 1 : end + 4] == ["in", "(", "select"] and parts[left[-1] - 1] in _ENDS_OF_OPERANDS | {"("}:
        items = [at + 1 for at in level_from(parts, end + 3, 1) if parts[at] in ("select", ",")]  # of (a, b) in (...)
        position = sum(parts[at] == "," for at in left)
        return _text_column(parts, items[position]) if position < len(items) else None
    return None


def _uses_at(parts: list[str], at: int, operators: Collection[str] = _MATCHES) -> Iterator[TextUse]:
    """Follows the value outwards, for as long as what is around it passes it on or makes text of it."""
    first = last = at
    is_text, is_direct = False, True
    while True:
        before, after = parts[first - 1], parts[last + 1]
        if after == "::" and parts[last + 2] in TEXT_TYPES:
            last, is_text = last + 2, True
            continue
        if after == "::" or {before, after} & ARITHMETIC:
            return
        if column := _looked_up(parts, first, last, operators):
            operand = None if "||" in (before, after) else (first, last)
            yield TextUse("spelling" if is_text or not operand else "equal", column, is_direct, True, operand)
        found = list(_compared(parts, first, last))
        joined = [place for part, place in ((before, first - 2), (after, last + 2)) if part == "||"]
        found += [("spelling", literal) for literal in _literals(parts, joined)]
        left, right = level_from(parts, first - 1, -1), level_from(parts, last + 1, 1)
        call = parts[left[-1] - 1]
        is_argument = before in ("(", ",") and after in (")", ",", "as") and parts[left[-1]] == "("
        is_branch = before in ("then", "else") and after in ("when", "else", "end")
        others = _literals(parts, [*left, *right])
        if is_branch:
            results = [place for place in (*left, *right) if parts[place - 1] in ("then", "else")]
            found += [("fallback", literal) for literal in _literals(parts, results)]
        elif is_argument and call in (*_FALLBACKS, "nullif", *_TEXT_FUNCTIONS):
            is_text, is_direct = is_text or call in _TEXT_FUNCTIONS, False
            found += [("equal" if call == "nullif" else "fallback", literal) for literal in others]
        elif is_argument and call == "cast" and parts[last + 2] in TEXT_TYPES:
            is_text = True
        elif not (is_argument and call in _BEFORE_BRACKETS):
            is_argument = False
        yield from (TextUse("spelling" if is_text else role, literal, is_direct) for role, literal in found)
        is_row = call in _BEFORE_BRACKETS and "," in (before, after)
        if not (is_argument or is_branch) or (is_row and parts[right[-1] + 3] == "select"):
            return
        first, last = left[-1] - (is_argument and call not in _BEFORE_BRACKETS), right[-1]
        is_direct = is_direct and not is_branch


def _respelled(kind: pa.DataType, dialect: str) -> Risk:
    """The values that the database spells otherwise than the file."""
    if pa.types.is_integer(kind):
        return Risk(safe=_WHOLE)
    if pa.types.is_decimal(kind) and dialect == "sqlite":
        return Risk(safe=rf"{_WHOLE}(?:\.\d*[1-9])?")
    if pa.types.is_decimal(kind):
        return Risk(safe=_WHOLE + rf"\.\d{{{kind.scale}}}" * bool(kind.scale))
    if kind == pa.bool_() and dialect not in ("sqlite", "mysql"):
        return Risk(safe="true|false")
    if kind == pa.timestamp("us") and dialect != "mysql":
        return Risk(safe=_SECOND)
    return Risk(safe=_DAY) if kind == pa.date32() else Risk()


def _number_risk(use: TextUse, kind: pa.DataType, dialect: str) -> Risk | None:
    rounds_literal = pa.types.is_integer(kind) and dialect in ("duckdb", "postgresql")
    if not re.fullmatch(_WHOLE if rounds_literal else _NUMBER, use.literal):
        is_word = not re.fullmatch(r"\s*[-+]?[\d.][\d.,eE+ -]*", use.literal)
        if dialect == "sqlite" and use.role == "equal" and is_word:  # no number equals it, but $5 may be read as one
            return Risk(re.escape(use.literal)) if re.search(r"\d", use.literal) else None
        return _respelled(kind, dialect) if dialect in ("sqlite", "mysql") and use.role == "fallback" else Risk()
    if use.role != "fallback" and dialect == "sqlite" and not use.is_direct:
        return Risk()
    if use.role != "equal" or pa.types.is_integer(kind):
        return None
    whole, _, fraction = use.literal.partition(".")
    return Risk(
        rf"{whole}[.,]{fraction.rstrip('0')}0*" + f"|{whole}" * (not fraction.strip("0")), re.escape(use.literal)
    )


def risk_of(use: TextUse, kind: pa.DataType, dialect: str) -> Risk | None:
    """None if the database reads the literal as a value of that type, as in day >= '2024-01-31'."""
    if use.role == "spelling":
        return _respelled(kind, dialect)
    if use.is_lookup:  # the database would convert the table's text, so that 1234 finds 01234
        return _respelled(kind, dialect) if pa.types.is_temporal(kind) else Risk()
    if kind == pa.bool_():
        is_boolean = use.literal.lower() in ("true", "false")
        if dialect == "sqlite" and use.role == "equal" and not is_boolean and not use.literal.isdigit():
            return Risk(re.escape(use.literal)) if use.literal else None  # Y is stored as 1
        if dialect in ("sqlite", "mysql") or not is_boolean:
            return Risk()
        return Risk(f"(?i:{use.literal})", use.literal) if use.role == "equal" else None
    if not pa.types.is_temporal(kind):
        return _number_risk(use, kind, dialect)
    if dialect != "sqlite":
        is_moment = re.fullmatch(r"\d{4}[-/]\d\d?[-/]\d.*|\d{8}|-?infinity|epoch|now|today", use.literal)
        return None if is_moment else Risk()
    stored = _DAY if kind == pa.date32() else rf"{_SECOND}(?:\.\d+)?(?:\+00:00)?"
    is_bound = use.role != "equal" and re.fullmatch(rf"{_DAY}(?: [\d:]+)?", use.literal)
    return None if is_bound or not use.literal or re.fullmatch(stored, use.literal) else _respelled(kind, dialect)


def is_misread(use: TextUse, kind: pa.DataType, dialect: str) -> bool:
    """Whether the database would not read the literal as that type either, so that a risk holds for a declared type."""
    if use.role not in ("equal", "order"):
        return False
    if use.is_lookup:
        return not pa.types.is_temporal(kind)
    if kind == pa.bool_() and not use.literal.isdigit():
        return dialect in ("sqlite", "mysql")
    is_converted = use.is_direct and re.fullmatch(r"[-+]?\d*\.?\d+|\D*", use.literal)
    return dialect == "sqlite" and (pa.types.is_timestamp(kind) or pa.types.is_date(kind) or not is_converted)


def needs_text(use: TextUse, kind: pa.DataType, dialect: str) -> bool:
    """Whether only text makes sense of it. Not so flag = 't' or n = '01', which a database may read as values."""
    if risk_of(use, kind, dialect) != Risk():
        return False
    if kind == pa.bool_():
        return use.literal.lower() in ("", "true", "false")
    return bool(re.fullmatch("" if pa.types.is_temporal(kind) else rf"{_NUMBER}|\D*", use.literal))
