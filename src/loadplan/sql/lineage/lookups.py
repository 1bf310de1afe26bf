"""Tells which reads plainly only look up values, as a fact reads a dimension. Whatever is not listed here is none."""

from collections.abc import Iterator

from loadplan.sql.lineage.conditions import collect_operands
from loadplan.sql.lineage.phrases import NOTHING, Name, Phrase, is_query, split
from loadplan.sql.lineage.selects import Scope, Select, Source

MAX_OWNERS = 32  # of one column, so that a wide join takes linear time
_VALUE_CLAUSES = ("SELECT", "SET", "VALUES")
# None of these compares values, or tells a missing row from one that is there.
_PLAIN_SIGNS = frozenset("*,.:|")
_PLAIN_CALLS = frozenset(
    """COALESCE IFNULL ISNULL NVL CAST SUM MIN MAX AVG ANY_VALUE ROUND UPPER LOWER TRIM CONCAT CONCAT_WS MD5
    NUMERIC DECIMAL VARCHAR DISTINCT""".split()  # noqa: SIM905
)
_PRESENCE = frozenset({"IS", "ISNULL", "NOTNULL", "COUNT", "COALESCE", "IFNULL", "NVL"})
_TESTS = frozenset({"CASE", "IS", "ISNULL", "NOTNULL", "IN", "NOT", "AND", "OR", "BETWEEN", "LIKE", "ILIKE"})


class Lookups:
    """Takes a script's SELECTs, the inner ones first."""

    def __init__(self) -> None:
        self._passed_on: dict[str, list[Source]] = {}  # the joined tables behind each selected name, or behind "*"

    def sort(self, select: Select, scope: Scope) -> tuple[list[range], list[range]]:
        """The uses that it looks values up in, and those whose columns it tests. A test outweighs a lookup."""
        items = [_value(key, item) for key, clause in select.clauses if key in _VALUE_CLAUSES for item in split(clause)]
        items = [item for item in items if item]
        tests: list[list[Phrase]] = []
        subqueries: list[Phrase] = []
        for item in items:
            find_tests(item, tests, subqueries)
        tested: list[Source] = []
        for test in tests:
            columns, keys = columns_of(test), all_keys(test)
            guesses = _guesses(scope, len(columns) > 1 and "=" in keys, not keys.isdisjoint(_PRESENCE))
            tested += (owner for column in columns for owner in self._owners(column, scope, guesses))
        tested += self._tested_in_conditions(select, scope)
        sources, joined = set(select.sources), joined_sources(select.sources)
        given = [(item, self._givers(item, scope)) for item in items]
        for item, givers in given:
            known = self._passed_on.setdefault("".join(item[-1].name[-1:]) or item[-1].key, [])
            known += [each for each in givers if each in joined or each not in sources]
            known[:] = [*dict.fromkeys(known)][-MAX_OWNERS:]
        selected = {source for _, givers in given for source in givers}
        spans = [source.span for source in select.sources if source in joined and source in selected]
        return spans + [query.span for query in subqueries], [source.span for source in dict.fromkeys(tested)]

    def _owners(self, column: Name, scope: Scope, guesses: list[Source]) -> list[Source]:
        """The joined tables that it may come from, also by way of a subquery, a CTE or a temporary table."""
        owner = scope.owner(column)
        direct = [owner] if owner else guesses if scope.is_unclear(column) else []
        # A column of a subquery over several tables says nothing of those that it does not come from.
        found = [source for source in direct if len(scope.sources) > 1 and not source.has_several_tables]
        if owner.has_several_tables if owner else len(column) == 1 and scope.has_joined_subquery:
            found += (*self._passed_on.get(column[-1], ()), *self._passed_on.get("*", ()))
        return found

    def _givers(self, item: list[Phrase], scope: Scope) -> list[Source]:
        if [phrase.key for phrase in item if phrase.key != "DISTINCT"][:1] == ["*"]:
            return scope.sources[:MAX_OWNERS]
        return [
            owner for column in columns_of(item) for owner in self._owners(column, scope, scope.tables[:MAX_OWNERS])
        ]

    def _tested_in_conditions(self, select: Select, scope: Scope) -> Iterator[Source]:
        """A lookup may match keys, pick rows by their own columns, and match a range that two of its columns give."""
        limits: dict[Source, set[str]] = {}
        for key, test in select.predicates:
            guesses = _guesses(scope, len(test.columns) > 1, test.kind == "absent")
            owners = [(column, owner) for column in test.columns for owner in self._owners(column, scope, guesses)]
            is_match = test.kind == "equal" or (key == "ON" and test.kind == "other" and not test.differs)
            names = {column[-1] for column in test.columns}
            is_range = test.kind == "limit" and len(names) == len({*test.columns})
            has_two_sides = len({scope.owner(column) or column for column in test.columns}) > 1
            for column, owner in owners:
                if owner.is_optional and key != "ON":
                    yield owner
                elif is_range and has_two_sides:
                    limits.setdefault(owner, set()).add(column[-1])
                elif not is_match and (has_two_sides or (len(names) > 1 and owner is not scope.owner(column))):
                    yield owner
        yield from (owner for owner, columns in limits.items() if len(columns) == 1)


def _guesses(scope: Scope, compares_columns: bool, tests_presence: bool) -> list[Source]:
    """Whose a column with no qualifier may be, where that matters. One that two tables share must have a qualifier."""
    return [table for table in scope.tables[:MAX_OWNERS] if compares_columns or (tests_presence and table.is_optional)]


def _value(clause: str, item: list[Phrase]) -> list[Phrase]:
    return item[2:] if clause == "SET" else item


def all_keys(expression: list[Phrase]) -> set[str]:
    return {key for phrase in expression for key in (phrase.key, *all_keys(phrase.inner))}


def joined_sources(sources: list[Source]) -> set[Source]:
    """Without a table whose rows are all kept, since those that find no match may be what the query is for."""
    if len(sources) < 2:
        return set()
    required = [source for source in sources if not source.is_optional]
    return {source for source in sources if required and [source] != required[:2]}


def columns_of(expression: list[Phrase], may_have_alias: bool = True) -> list[Name]:
    columns: list[Name] = []
    collect_operands(expression, columns, [])
    if not may_have_alias:
        return columns
    has_bare_alias = len(expression) > 1 and expression[-1].name and expression[-2].kind in ("name", "group")
    return columns[:-1] if has_bare_alias and expression[-2].key != "AS" and expression[-1].key != "END" else columns


def find_tests(expression: list[Phrase], tests: list[list[Phrase]], subqueries: list[Phrase]) -> None:
    """Collect the parts that do more than pass values on, and the subqueries whose values are passed on."""
    if _gives_a_default(expression):
        return
    pairs = list(zip((NOTHING, *expression), expression, strict=False))
    if not all(_is_plain(before, phrase) for before, phrase in pairs):
        tests.append(expression)
        return
    for before, group in (pair for pair in pairs if pair[1].kind == "group"):
        if is_query(group.inner):
            if before.key != "EXISTS" and _selects_a_column(group.inner):
                subqueries.append(group)
        elif before.kind != "name" or before.key in _PLAIN_CALLS:
            for argument in split(group.inner):
                find_tests(argument, tests, subqueries)
        elif before.key != "OVER":
            tests.append([before, group])


def _is_plain(before: Phrase, phrase: Phrase) -> bool:
    if phrase.kind == "symbol":
        return phrase.key in _PLAIN_SIGNS or (phrase.key == "-" and before is NOTHING)
    return phrase.key not in _TESTS


def _selects_a_column(query: list[Phrase]) -> bool:
    value = next(iter(split(query[1:], "FROM")), [])
    tests: list[list[Phrase]] = []
    find_tests(value, tests, [])
    return bool(columns_of(value)) and not tests


def _gives_a_default(expression: list[Phrase]) -> bool:
    """Whether it spells out a COALESCE, as `case when d.id is null then -1 else d.key end` does."""
    keys = [phrase.key for phrase in expression]
    if keys[:2] != ["CASE", "WHEN"] or keys[3:4] != ["IS"] or keys.count("WHEN") > 1 or "END" not in keys:
        return False
    body = expression[: keys.index("END")]
    if keys[4:6] == ["NULL", "THEN"] and body[-2].key == "ELSE":
        value = body[-1]
    elif keys[4:7] == ["NOT", "NULL", "THEN"] and keys[8:9] in (["ELSE"], ["END"]):
        value = expression[7]
    else:
        return False
    return bool(columns_of([value])) and value.name[:-1] == expression[2].name[:-1]
