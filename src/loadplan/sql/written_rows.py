"""Which rows of its table a statement adds, replaces, changes or deletes."""

import re
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from loadplan.sql.lineage.phrases import Cursor, Phrase, is_query, split
from loadplan.sql.query_rows import (
    Select,
    Source,
    Tables,
    clauses,
    facts_of,
    input_facts,
    read_query,
    read_sources,
    with_ctes,
)
from loadplan.sql.terms import (
    COLUMN,
    Fact,
    Term,
    column,
    comparison,
    conjuncts,
    expression,
    one_day,
    terms_of,
    unqualified,
)


class Write(NamedTuple):
    # "add" leaves out the rows that the table has, and "upsert" replaces them.
    kind: Literal["create", "append", "add", "upsert", "update", "delete"]
    table: Hashable
    rows: list[Select] = []  # that it puts there
    terms: list[Term] = []  # it deletes all the rows for which these hold, or they hold for an upsert's key
    day: tuple[str, float] | None = None  # it changes only rows in which this is one day, as `one_day` gives it
    assigned: list[str] = []  # by an update
    columns: list[str] = []  # that an insert lists
    key: str = ""  # the expressions after ON CONFLICT

    def removes(self, rows: list[Select]) -> bool:
        return all(
            any(fact.implies(term.fact) for fact in facts_of(term.subject, rows, by_position=True))
            for term in self.terms
        )


def read_write(statement: list[Phrase], tables: Tables) -> Write | None:
    """None if it is not understood."""
    cursor = Cursor(statement)
    tables = with_ctes(cursor, tables)
    verb = cursor.take().key
    options = cursor.skip("OR", "REPLACE", "IGNORE", "TEMP", "TEMPORARY", "UNLOGGED", "INTO", "FROM", "TABLE", "ONLY")
    if not (name := cursor.name()) or name == ("if",) or any(_changes_rows(each) for each in statement):
        return None
    target, rest = tables(name), cursor.rest()
    if verb in ("INSERT", "REPLACE"):
        return _insert(target, rest, tables, {verb, *options})
    if verb == "CREATE" and "TABLE" in options:
        is_empty = all(each.key not in ("AS", "SELECT", "CLONE") for each in rest)
        return Write("create", target.table, [] if is_empty else read_query(rest[rest[0].key == "AS" :], tables))
    if verb == "COPY" and any(each.key == "FROM" for each in rest):
        return Write("append", target.table, [Select()])
    if verb == "TRUNCATE":
        return Write("delete", target.table)
    if verb not in ("DELETE", "UPDATE", "MERGE") or (verb == "DELETE" and "FROM" not in options):
        return None
    keywords = {"ON", "WHEN"} if verb == "MERGE" else {"FROM", "SET", "WHERE", "RETURNING"}
    parts = clauses(rest, {"USING", *keywords})
    sources, _ = read_sources(parts.get("USING", parts.get("FROM", [])), tables)
    found = list(_matches(parts.get("ON" if verb == "MERGE" else "WHERE", []), sources, tables))
    day = _day([(term.subject, known) for term, known in found])
    if verb == "MERGE":
        keys = [each.key for each in rest]
        kind: Literal["upsert", "add"] = "upsert" if {"UPDATE", "DELETE"}.intersection(keys) else "add"
        return Write(kind, target.table, day=None if ("BY", "SOURCE") in pairwise(keys) else day)
    if verb == "UPDATE":
        assigned = [name for each in split(parts.get("SET", [])) for _, name in COLUMN.findall(expression(each[:1]))]
        return Write("update", target.table, day=day, assigned=assigned)
    if any(each.key in ("LIMIT", "PARTITION", "JOIN") for each in rest) or ("USING" in parts and not found):
        return None
    return Write("delete", target.table, terms=[term for term, _ in found], day=day)


def reads_in(phrases: list[Phrase], tables: Tables) -> Iterator[tuple[Hashable, float | None, list[Term]]]:
    """Each table of each SELECT at any depth, with the one day of which it takes rows, and the terms on it."""
    start = next((at for at, each in enumerate(phrases) if each.key == "SELECT"), len(phrases))
    for select in read_query(phrases[start : _end_of_query(phrases)], tables):
        for source in select.sources:
            aliases = {source.alias, ""} if source is select.sources[0] else {source.alias}
            own = [each for each in select.terms if aliases >= {alias for alias, _ in COLUMN.findall(each.subject)}]
            day = _day([(each.subject, {each.fact}) for each in own])
            yield source.table or source.outer, day[1] if day else None, own
    for each in phrases:
        yield from reads_in(each.inner, tables) if each.inner else ()


def _end_of_query(insert: list[Phrase]) -> int:
    pairs = enumerate(pairwise(each.key for each in insert))
    return next((at for at, pair in pairs if pair in (("ON", "CONFLICT"), ("ON", "DUPLICATE"))), len(insert))


def _changes_rows(phrase: Phrase) -> bool:
    return bool(phrase.inner) and phrase.inner[0].key in ("INSERT", "UPDATE", "DELETE", "MERGE")


def _insert(target: Source, rest: list[Phrase], tables: Tables, options: set[str]) -> Write:
    cursor = Cursor(rest)
    cursor.at += 2 * (cursor.peek().key == "AS")
    has_list = cursor.peek().kind == "group" and not is_query(cursor.peek().inner)
    columns = [each.name[-1] for each in cursor.take().inner if each.name] if has_list else []
    by_name, rest = cursor.follows("BY", "NAME"), cursor.rest()
    end = _end_of_query(rest)
    rows = read_query(rest[:end], tables, None if by_name else columns)
    key = expression([each for group in rest[end + 2 : end + 3] for each in group.inner])
    write = Write("append", target.table, rows, columns=columns, key=key)
    if "REPLACE" in options or any(each.key == "UPDATE" for each in rest[end:]):
        keys = [column(each.name[-1]) for group in rest[end + 2 : end + 3] for each in group.inner if each.name]
        known = [(key, facts_of(key, rows, by_position=False)) for key in keys]
        terms = [Term(name, each) for name, facts in known for each in facts]
        return write._replace(kind="upsert", terms=terms, day=_day(known))
    return write._replace(kind="add") if "IGNORE" in options or rest[end:] else write


def _day(known: list[tuple[str, set[Fact]]]) -> tuple[str, float] | None:
    for subject, _ in known:
        if (days := one_day([fact for other, facts in known if other == subject for fact in facts])) is not None:
            return subject, days
    return None


def _matches(condition: list[Phrase], sources: list[Source], tables: Tables) -> Iterator[tuple[Term, set[Fact]]]:
    """The terms on the target's rows, each with what it shows of its subject. `sources` are joined to the target."""
    joined = sources[0].alias if len(sources) == 1 else None
    pairs, filters = [], []
    for part in conjuncts(condition):
        left, _, right = comparison(part)
        owners = [qualifier for qualifier, _ in COLUMN.findall(expression(part))]
        if re.fullmatch(r"@\S+ = @\S+", expression(part)) and owners.count(joined) == 1:
            pairs.append([expression(each) for each in ((right, left) if owners[0] == joined else (left, right))])
        elif {*owners} == {joined}:
            filters += terms_of(part)
        elif found := _by_subquery(part, tables):
            yield from found
        else:
            is_own = len(sources) < 2 and joined not in owners
            for term in terms_of(part) if is_own else [Term(expression(part), Fact("in"))]:
                yield Term(unqualified(term.subject), term.fact), {term.fact}
    yield from (_member(ours, theirs, Select([], sources, filters)) for ours, theirs in pairs)
    if sources and not pairs:  # it takes rows only if the source has some
        yield Term("", Fact("in")), set()


def _by_subquery(term: list[Phrase], tables: Tables) -> list[tuple[Term, set[Fact]]]:
    """Of EXISTS, IN, or a comparison with the least or greatest value of a column."""
    left, operator, right = comparison(term)
    query = term[-1].inner
    parts, rows = clauses(query), read_query(query, tables)
    if not is_query(query) or len(rows) != 1 or len(rows[0].sources) != 1 or any(e.key == "EXCEPT" for e in query):
        return []
    if not parts.keys() <= {"", "SELECT", "FROM", "WHERE"}:
        return []
    if [each.key for each in term] == ["EXISTS", ""]:
        where = [
            Phrase("name", name=(rows[0].sources[0].alias, *each.name)) if expression([each])[:2] == "@." else each
            for each in parts.get("WHERE", [])
        ]
        return list(_matches(where, rows[0].sources, tables))
    subjects = split(left[0].inner) if len(left) == 1 and left[0].inner else [left]
    if len(right) != 1 or len(subjects) != len(rows[0].items):
        return []
    found = []
    for subject, (_, value) in zip(subjects, rows[0].items, strict=True):
        extreme = re.fullmatch(r"(min|max) \( (\S+) \)", value)
        member, known = _member(expression(subject), extreme[2] if extreme else value, rows[0])
        if extreme and (operator, extreme[1]) in ((">=", "min"), ("<=", "max")):
            known = {each for each in known if each.kind == ("from" if operator == ">=" else "to")}
        elif operator not in ("=", "IN") or (extreme and one_day(known) is None):
            return []
        found.append((member, known))
    return found


def _member(ours: str, theirs: str, select: Select) -> tuple[Term, set[Fact]]:
    where = frozenset(Term(unqualified(each.subject), each.fact) for each in select.terms)
    fact = Fact("in", (select.sources[0].table, unqualified(theirs)), 0, where)
    return Term(unqualified(ours), fact), input_facts(theirs, select)
