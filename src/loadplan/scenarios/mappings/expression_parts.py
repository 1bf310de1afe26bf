"""An expression as a list of lower-case parts, and ways to move around in it."""

import re
from collections.abc import Collection, Iterator

from loadplan.scenarios.files import normalised
from loadplan.scenarios.mappings.column_names import standard_quoted, unquoted
from loadplan.sql.tokens import words

EQUALITIES = {"=", "==", "<>", "!=", "is"}
INEQUALITIES = {"<", ">", "<=", ">="}
PATTERN_MATCHES = {"like", "ilike", "glob", "regexp", "rlike", "~"}
COMPARISONS = {*EQUALITIES, *INEQUALITIES, *PATTERN_MATCHES, "between"}
ARITHMETIC = {*"+-*/%"}
TEXT_TYPES = {"text", "varchar", "char"}
SOURCE_ROW = "_source"  # the alias by which an expression may name the source's columns
TEXT_COLUMN = "_text"  # marks a text column of a subquery's table. See Lookups.resolved.
_CONVERSION = re.compile(
    r"(big|small)?int(eger)?|(un)?signed|decimal|numeric|(str_)?(to_)?(date(time)?|timestamp)|strptime"
)
_OPERATORS = {">=", "<=", "<>", "!=", "==", "||", "::", "->", "->>"}


def parts_of(sql: str, dialect: str) -> list[str]:
    """Tokens between empty ones. Negations are left out, since `not in` treats a column as `in` does."""
    return located_parts(sql, dialect)[0]


def located_parts(sql: str, dialect: str) -> tuple[list[str], list[slice]]:
    """Also where each name is in `sql`. The source's alias is left out, so that its columns are bare."""
    parts, spans = [""], [slice(0, 0)]
    for token in words(sql, dialect):
        text = f"'{token.text[1:-1]}'" if token.kind == "double" else standard_quoted(token)
        text = text if text.startswith("'") else text.lower()
        if (parts[-1], text) == (SOURCE_ROW, "."):
            del parts[-1], spans[-1]
        elif parts[-1] + text in _OPERATORS:
            parts[-1] += text
        elif parts[-1] == "not" and text in ("in", "null", "similar", *COMPARISONS):
            parts[-1] = text
        elif parts[-1] != "is" or text not in ("not", "distinct", "from"):
            parts.append(text)
            spans.append(slice(token.start, token.end))
    return [*parts, "", "", "", ""], spans


def places_of(parts: list[str], names: Collection[str]) -> Iterator[int]:
    """Where one of the names means a column."""
    for at, part in enumerate(parts):
        is_name = part and part[0] != "'" and normalised(unquoted(part)) in names
        if is_name and parts[at - 1] not in (".", "::", "as") and parts[at + 1][:1] not in ("(", ".", "'"):
            yield at


def level_from(parts: list[str], start: int, step: int) -> list[int]:
    """The places from `start` that are in no further brackets or `case`, up to the part that ends this level."""
    found, depth, at = [], 0, start
    while parts[at] and depth >= 0:
        if not depth:
            found.append(at)
        depth += step * ((parts[at] in ("(", "case")) - (parts[at] in (")", "end")))
        at += step
    return found or [start]


def calls_around(parts: list[str], at: int) -> Iterator[tuple[str, list[str]]]:
    """From the innermost: what precedes each enclosing bracket, and the parts from the place to that bracket's end."""
    end = at
    while parts[at := level_from(parts, at - 1, -1)[-1]] in ("(", "case"):
        start, end = end + 1, level_from(parts, end + 1, 1)[-1]
        yield parts[at - 1] if parts[at] == "(" else "case", parts[start:end]


def in_subqueries(parts: list[str]) -> set[int]:
    selects = (at for at, part in enumerate(parts) if part in ("select", "with") and parts[at - 1] == "(")
    return {place for at in selects for place in range(at, level_from(parts, at, 1)[-1])}


def spelled_in(expressions: list[str], name: str, dialect: str) -> list[set[str]]:
    """The calls around each place where a column's spelling may reach a result. A conversion or a lookup ends it."""
    found = []
    for parts in (parts_of(sql, dialect) for sql in expressions):
        for at in set(places_of(parts, [name])) - in_subqueries(parts):
            calls = list(calls_around(parts, at))
            types = [parts[at + 2]] * (parts[at + 1] == "::")
            for call, rest in calls:
                if call not in ("trim", "nullif", "replace"):
                    types += [call] + rest[1:2] * (rest[:1] == ["as"])
                    break
            if not any(map(_CONVERSION.fullmatch, types)):
                found.append({call for call, _ in calls})
    return found


def has_window(sql: str, dialect: str) -> bool:
    """Whether it has a window function outside subqueries."""
    parts = parts_of(sql, dialect)
    inside = in_subqueries(parts)
    return any(parts[at : at + 3] == [")", "over", "("] and at not in inside for at in range(len(parts)))


def inserted(sql: str, additions: list[tuple[int, str]]) -> str:
    """With each text added at its offset."""
    for place, text in sorted(additions, reverse=True):
        sql = sql[:place] + text + sql[place:]
    return sql
