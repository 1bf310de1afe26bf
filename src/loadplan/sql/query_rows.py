"""What a query's text shows of all the rows that it gives. Of a part that is not understood, nothing is known."""

import math
import re
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from loadplan.sql.lineage.phrases import NOTHING, Cursor, Name, Phrase, is_query, split
from loadplan.sql.terms import (
    COLUMN,
    LOAD_DATE,
    Fact,
    Term,
    are_same,
    bounds_of,
    column,
    conjuncts,
    day_of,
    expression,
    terms_of,
    unqualified,
)

_CLAUSES = {"SELECT", "FROM", "WHERE", "GROUP", "HAVING", "QUALIFY", "WINDOW", "ORDER", "LIMIT", "FETCH", "RETURNING"}
_JOINS = {",", "JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL", "OUTER"}
UNKNOWN = "@?.?"
_MONTH = re.compile(
    r"(?:\( )?(?:(?:strftime \( '%Y-?%m'|date_trunc \( 'month') , \S+|date \( \S+ , 'start_of_month')(?: \))+"
)


class Source(NamedTuple):
    alias: str
    table: Hashable  # None for a subquery
    rows: "list[Select]"  # none if they are not known
    outer: Hashable = None  # the table, if a row may have no values from it


class Select(NamedTuple):
    items: list[tuple[str, str]] = []  # each column's name, or "*", with its expression or the star's qualifier
    sources: list[Source] = []
    terms: list[Term] = []
    is_positional: bool = False  # it fills a table whose columns may have other names


Tables = Callable[[Name], Source]


def clauses(phrases: list[Phrase], keywords: set[str] = _CLAUSES) -> dict[str, list[Phrase]]:
    """What follows each keyword. What stands before the first is under ""."""
    found: dict[str, list[Phrase]] = {"": (current := [])}
    for before, each in zip([NOTHING, *phrases], phrases, strict=False):
        if each.key in keywords and (before.key, each.key) != ("DISTINCT", "FROM"):
            current = found.setdefault(each.key, [])
        else:
            current.append(each)
    return found


def with_ctes(cursor: Cursor, tables: Tables) -> Tables:
    """Passes over a WITH clause."""
    named: dict[Name, Source] = {}

    def find(name: Name) -> Source:
        return named.get(name) or tables(name)

    while cursor.follows("," if named else "WITH"):
        head = cursor.until("AS")
        cursor.skip("NOT", "MATERIALIZED")
        rows, name = read_query(cursor.take().inner, find), next((e.name for e in reversed(head) if e.name), ("",))
        named[name] = Source(name[-1], None, rows if len(head) == 1 else [])
    return find


def read_query(phrases: list[Phrase], tables: Tables, columns: list[str] | None = None) -> list[Select]:
    """One for each branch of a UNION, or row of VALUES. `columns` are an insert's: empty if it lists none."""
    cursor = Cursor(phrases)
    tables, found = with_ctes(cursor, tables), list[Select]()
    for branch in split(cursor.rest(), "UNION"):
        branch = branch[branch[0].key == "ALL" :]
        parts = clauses(next(iter(split(branch, "EXCEPT")), []))
        if len(branch) == 1 and is_query(branch[0].inner):
            found += read_query(branch[0].inner, tables) or [Select()]
        elif branch and branch[0].key == "VALUES":
            found += (Select([_item(each) for each in split(row.inner)]) for row in branch[1:] if row.key != ",")
        elif parts[""] or re.search(r"\b(?:rollup|cube|grouping)\b", expression(parts.get("GROUP", []))):
            found.append(Select())
        else:
            values = Cursor(parts.get("SELECT", []))
            values.skip("DISTINCT", "ALL")
            values.at += 2 * (values.peek().key == "ON")
            sources, conditions = read_sources(parts.get("FROM", []), tables)
            terms = [term for each in (*conditions, *conjuncts(parts.get("WHERE", []))) for term in terms_of(each)]
            found.append(Select([_item(each) for each in split(values.rest())], sources, terms))
    names = columns or [name for each in found[:1] for name, _ in each.items]
    return [_renamed(each, names)._replace(is_positional=columns == []) for each in found]


def read_sources(phrases: list[Phrase], tables: Tables) -> tuple[list[Source], list[list[Phrase]]]:
    """Those that give every row a value, and the conditions of their joins."""
    cursor, sources, conditions = Cursor(phrases), list[Source](), list[list[Phrase]]()
    while cursor:
        join, start = cursor.skip(*_JOINS), cursor.at
        while cursor and (cursor.peek().key not in _JOINS or (cursor.peek(1).inner and cursor.peek().key == "LEFT")):
            cursor.take()
        parts = clauses(phrases[start : cursor.at], {"ON", "USING"})
        first, *alias = [each for each in parts[""] if each.key != "AS"] or [NOTHING]
        source = tables(first.name) if first.name else Source("", None, read_query(first.inner, tables))
        if not join.isdisjoint({"RIGHT", "FULL"}):
            return [], []
        if "LEFT" in join or len(alias) > 1 or (alias and not alias[0].name):
            source = Source(source.alias, None, [], source.table)
        sources.append(source._replace(alias=alias[-1].name[-1]) if alias and alias[-1].name else source)
        conditions += conjuncts(parts.get("ON", [])) if "LEFT" not in join else ()
    return sources, conditions


def _item(value: list[Phrase]) -> tuple[str, str]:
    keys = [each.key for each in value]
    if keys[0] == "*" or keys[1:3] == [".", "*"]:
        return ("*", "".join(value[0].name[-1:])) if keys[-1] == "*" else ("", UNKNOWN)
    before = value[-2] if len(value) > 1 else NOTHING
    is_alias = (before.kind != "symbol" or before.key.startswith("${")) and "INTERVAL" not in keys[-3:]
    if value[-1].name and keys[-1] != "END" and is_alias:
        return value[-1].name[-1], expression(value[: -2 if before.key == "AS" else -1])
    return value[0].name[-1] if len(value) == 1 and value[0].name else "", expression(value)


def _renamed(select: Select, names: list[str]) -> Select:
    if "*" in names or any(name == "*" for name, _ in select.items):
        return select
    return select._replace(items=[(name, value) for name, (_, value) in zip(names, select.items, strict=False)])


def facts_of(subject: str, rows: list[Select], *, by_position: bool) -> set[Fact]:
    """What holds for an expression of their columns in all rows.

    An insert that lists no columns fills each from the value of the same name. With `by_position`, a column that has
    no such value may take any other.
    """
    found = [
        {fact for each in _inputs(subject, select, by_position) for fact in input_facts(each, select, by_position)}
        for select in rows
    ]
    return {fact for each in found for fact in each if all(any(f.implies(fact) for f in other) for other in found)}


def _inputs(subject: str, select: Select, by_position: bool) -> Iterator[str]:
    """The subject as an expression of the sources' columns."""
    named = dict(reversed(select.items))
    missing = {name for _, name in COLUMN.findall(subject)} - named.keys()

    def replaced(other: Callable[[str], str]) -> str:
        return COLUMN.sub(lambda match: named.get(match[2]) or other(match[2]), subject)

    stars = [qualifier for name, qualifier in select.items if name == "*"]
    for qualifier in stars or [""] * (not missing):
        yield replaced(lambda name: column(name, qualifier))  # noqa: B023
    if select.is_positional and len(missing) == 1:
        namesake = input_facts(column(*missing), select, by_position)
        for name, value in select.items:
            if name != "*" and (by_position or bounds_of(value) & namesake):
                yield replaced(lambda _: value)  # noqa: B023


def input_facts(subject: str, select: Select, by_position: bool = False) -> set[Fact]:
    """Like `facts_of`, for an expression of its sources' columns."""
    found = bounds_of(subject) | {each.fact for each in select.terms if are_same(each.subject, subject)}
    columns = set(COLUMN.findall(subject))
    for source in select.sources if columns else ():
        if all(qualifier in ("", source.alias) for qualifier, _ in columns):
            found |= facts_of(unqualified(subject), source.rows, by_position=by_position)
            where = frozenset(Term(unqualified(each.subject), each.fact) for each in select.terms)
            found |= {Fact("in", (source.table, unqualified(subject)), 0, where)} if source.table else set()
    if moment := day_of(subject):
        dated = (each for each in input_facts(moment, select, by_position) if each.value == LOAD_DATE)
        found |= {each._replace(days=math.floor(each.days)) for each in dated}
    elif len(columns) == 1 and not COLUMN.fullmatch(subject):
        inner = input_facts(column(*reversed(*columns)), select, by_position)
        if re.fullmatch(r"(?:min|max) \( \S+ \)", subject):
            found |= inner
        elif bounds_of(LOAD_DATE) <= inner or (_MONTH.fullmatch(subject) and _is_month_to_date(inner)):
            found |= bounds_of(COLUMN.sub(LOAD_DATE, subject))
    return found


def _is_month_to_date(facts: set[Fact]) -> bool:
    starts = (str(each.value) for each in facts if each.kind == "from")
    is_from_first = any(LOAD_DATE in each and _MONTH.fullmatch(each) for each in starts)
    return is_from_first and any(each[:2] == ("to", LOAD_DATE) and each.days < 1 for each in facts)
