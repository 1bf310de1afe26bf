"""Arithmetic that goes wrong without an error: a lost remainder, a zero divisor, or SQLite's floats for decimals."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port
from loadplan.databases.sqlite import FAIL, SqliteClient
from loadplan.scenarios.files import FILE, LINE, PROBLEM, normalised
from loadplan.scenarios.mappings.column_names import name_in, outside_subqueries
from loadplan.scenarios.mappings.expression_parts import inserted
from loadplan.scenarios.mappings.sources import ORIGIN_SQL, origin
from loadplan.sql.tokens import Token, words

_IS_INTEGER = {
    "postgresql": "pg_catalog.pg_typeof({})::text in ('smallint', 'integer', 'bigint')",
    "sqlite": "typeof({}) = 'integer'",
}
_FAIL = {"duckdb": "error", "sqlite": FAIL}
_OPENERS, _CLOSERS = {"(", "[", "{", "case"}, {")", "]", "}", "end"}
_FACTORS = {"*", "/", "%"}
_SIGNS = {"+", "-"}
_EXACT = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_INNER = "inner"  # the kind of a symbol that belongs to an operand, as in a * -b::int / 1e-3
_BOUNDARIES = {
    *",=<>!|&#~:",
    *"when then else and or not is in between like ilike as from for by distinct where asc desc isnull notnull".split(),  # noqa: SIM905
}


class _Division(NamedTuple):
    dividend: str
    divisor: str
    tokens: list[Token]  # of both

    @property
    def quotient(self) -> str:
        return f"({self.dividend}) / nullif({self.divisor}, 0)"

    def truncates(self, quotient: str, dialect: str) -> str:
        """A condition that this SQL for its quotient has lost a remainder."""
        return f"{_IS_INTEGER[dialect].format(quotient)} and {quotient} * ({self.divisor}) <> ({self.dividend})"


def _operand(tokens: Iterable[Token], inward: set[str], outward: set[str], stops: set[str]) -> list[Token]:
    """The tokens up to the first stop that is outside any brackets."""
    found: list[Token] = []
    depth = 0
    for token in tokens:
        text = token.text.lower()
        depth += (text in inward) - (text in outward)
        if depth < 0 or (not depth and text in stops and token.kind != _INNER):
            break
        found.append(token)
    return found


def _operations(sql: str, dialect: str, symbols: Iterable[str]) -> Iterator[tuple[list[Token], Token, list[Token]]]:
    """Each with its operands. Not those of subqueries, whose names may mean another table's columns."""
    tight = {at for each in re.finditer(r"\|\||->>?", sql) for at in range(*each.span()) if dialect == "sqlite"}
    tokens = list(words(sql, dialect))
    for at in range(1, len(tokens)):
        before, token = tokens[at - 1].text, tokens[at]
        is_sign = token.text in _SIGNS and (before in _FACTORS | _SIGNS or re.fullmatch(r"\d+[eE]", before))
        if is_sign or token.start in tight or (token.text == ":" and "::" in sql[token.start - 1 : token.end + 1]):
            tokens[at] = token._replace(kind=_INNER)
    outer = outside_subqueries(tokens)
    for at, token in enumerate(tokens):
        if token.text in symbols and token.kind != _INNER and token in outer and tokens[at - 1].text != "/":
            earlier, later = (set(), _SIGNS) if token.text in _SIGNS else (_SIGNS, _SIGNS | _FACTORS)
            left = _operand(reversed(tokens[:at]), _CLOSERS, _OPENERS, _BOUNDARIES | earlier)[::-1]
            right = _operand(tokens[at + 1 :], _OPENERS, _CLOSERS, _BOUNDARIES | later)
            if left and right:
                yield left, token, right


def _divisions(sql: str, dialect: str) -> Iterator[_Division]:
    for left, _, right in _operations(sql, dialect, "/"):
        dividend, divisor = (sql[side[0].start : side[-1].end] for side in (left, right))
        yield _Division(dividend, divisor, [*left, *right])


def _column_of(token: Token) -> str:
    return normalised(token.text.strip('"`')) if token.kind in ("word", "quoted") else ""


def with_exact_decimals(sql: str, columns: Mapping[str, Column], port: Port) -> str:
    """On SQLite, each sum, difference and product that has a decimal becomes a call: a * b is exact(a, '*', b)."""
    if not isinstance(port.client, SqliteClient):
        return sql
    decimals = {name for name, column in columns.items() if getattr(column.kind, "scale", 0) > 0}
    additions = []  # at one offset, `inserted` orders them by their text
    for left, symbol, right in _operations(sql, "sqlite", _EXACT):
        if (decimals | {"decimal", "numeric"}).intersection(map(name_in, left + right)):
            additions += [(left[0].start, "(_loadplan_exact("), (symbol.start, ", '")]
            additions += [(symbol.end, "', "), (right[-1].end, "))")]
    if additions:
        port.client.driver.create_function("_loadplan_exact", 3, partial(_exact, port.client))
    return inserted(sql, additions)


def _exact(client: SqliteClient, left: float | str | None, symbol: str, right: float | str | None) -> float | None:
    """The result is a real wherever SQLite's own is. A float of over 15 digits, such as a third, is no decimal."""
    if left is None or right is None:
        return None
    if {type(left), type(right)} in ({float}, {float, int}) and all(float(f"{x:.15g}") == x for x in (left, right)):
        return float(_EXACT[symbol](Decimal(str(left)), Decimal(str(right))))
    result: float | None = client.driver.execute(f"select ? {symbol} ?", (left, right)).fetchone()[0]
    return result


def with_decimal_division(sql: str, columns: Mapping[str, Column], dialect: str) -> str:
    """SQLite holds the decimal 5.00 as an integer. It becomes a real only where a remainder would be lost.

    Elsewhere a real would change results, such as the text 5 into 5.0.
    """
    conditions: dict[Token, list[str]] = {}
    for division in _divisions(sql, dialect) if dialect == "sqlite" else ():
        for token in division.tokens:
            column = columns.get(_column_of(token))
            is_call = sql[token.end :].lstrip().startswith("(")
            is_qualified = sql[: token.start].endswith(".")
            if column and getattr(column.kind, "scale", 0) > 0 and not is_call and not is_qualified:
                conditions.setdefault(token, []).append(division.truncates(division.quotient, dialect))
    for token in sorted(conditions, key=lambda each: each.start, reverse=True):
        value = f"(case when {' or '.join(conditions[token])} then {token.text} * 1.0 else {token.text} end)"
        sql = sql[: token.start] + value + sql[token.end :]
    return sql


def with_nonzero_divisors(sql: str, dialect: str) -> str:
    """DuckDB would give infinity, and SQLite null. The other databases fail by themselves."""
    additions = []
    for dividend, divisor, tokens in _divisions(sql, dialect) if dialect in _FAIL else ():
        if not re.fullmatch(r"[\d.]*[1-9][\d.]*", divisor):
            problem = f"{ORIGIN_SQL} || 'division by zero. To get null instead, divide by nullif(DIVISOR, 0).'"
            guard = f" (case when ({divisor}) = 0 and ({dividend}) is not null then {_FAIL[dialect]}({problem}) else "
            additions += [(tokens[-1].end - len(divisor), guard), (tokens[-1].end, " end) ")]
    return inserted(sql, additions)


def refuse_guessed_division(
    port: Port, table: str, sql: str, columns: Mapping[str, Column], doubted: Callable[[str], str | None]
) -> None:
    """`doubted` gives the source's name for a column that nobody has declared to be an integer."""
    for division in _divisions(sql, port.dialect) if port.dialect in _IS_INTEGER else ():
        used = {name: columns[name].kind for name in map(_column_of, division.tokens) if name in columns}
        integers = [name for name, kind in used.items() if kind is not None and pa.types.is_integer(kind)]
        if not integers:
            continue
        truncates = division.truncates(with_decimal_division(division.quotient, columns, port.dialect), port.dialect)
        rows = f"select {FILE}, {LINE}, {truncates} as _truncates from {table} where {PROBLEM} is null"
        found = port.run(f"select {FILE}, {LINE} from ({rows}) as _divided where _truncates limit 1")
        if found and (names := [*filter(None, map(doubted, integers))]):
            as_integers = ", ".join(f"{name}: bigint" for name in names)
            raise DatabaseError(
                f"{origin(*found[0])}: a division would lose its remainder, because {names[0]} is read as a whole "
                "number, which the mapping does not state. Nothing was loaded.\n"
                f"To keep the fraction, add \"types: {{{names[0]}: 'decimal(38,6)'}}\". "
                f'To drop it, add "types: {{{as_integers}}}".'
            )
