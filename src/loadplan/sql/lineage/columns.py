"""Notes which columns a statement fills from a lookup, renames and tests, so that they can be followed across steps."""

import re
from collections.abc import Callable, Iterable, Iterator

from loadplan.sql.lineage.conditions import Predicate, predicates
from loadplan.sql.lineage.lookups import MAX_OWNERS, all_keys, columns_of, find_tests, joined_sources
from loadplan.sql.lineage.phrases import Name, Phrase, is_query, split
from loadplan.sql.lineage.selects import Scope, Select, Source
from loadplan.sql.lineage.uses import ColumnTest, ColumnUse, Use

Reads = Callable[[Iterable[range]], Iterable[Use]]
_FILTERS = ("WHERE", "HAVING", "QUALIFY")
_RANKS = frozenset({"ORDER", "QUALIFY", "MAX", "MAX_BY", "ARG_MAX", "ARGMAX"})
_NEGATES = re.compile(r"^(?:0 )?-|(?:THEN|ELSE) - \D|[*/] - ?1\b")


class ColumnNotes:
    """Of one SELECT, UPDATE, DELETE or MERGE."""

    def __init__(self, select: Select, scope: Scope, reads: Reads) -> None:
        self._select, self._scope, self._reads = select, scope, reads
        self._items = [item for key, clause in select.clauses if key == "SELECT" for item in split(clause)]
        assignments = (item for key, clause in select.clauses if key == "SET" for item in split(clause))
        self._assignments = [item for item in assignments if item[2:]]
        self._assigned = [
            name for item in self._assignments for each in (item[0], *item[0].inner) for name in each.name[-1:]
        ]
        self._changes_rows = any(not source.span for source in select.sources[:1] if source.name)
        into = next((clause for key, clause in select.clauses if key == "INTO"), [])
        listed = into[-1].inner if into and not is_query(into[-1].inner) else []
        self._names = [each.name[-1] for each in listed if each.name]
        self._is_by_position = bool(into) and len(self._names) != len(self._items)
        if len(self._names) != len(self._items):
            self._names = ["".join(item[-1].name[-1:]) or item[-1].key for item in self._items]

    def notes(self, statement: range) -> Iterator[Use]:
        yield from self._aliases()
        yield from self._tests()
        yield from self._lookups()
        yield from self._selected()
        yield from self._taken()
        yield from self._ranked_or_negated()
        # A row that finds no match keeps its old value, so any test of the column may tell which rows matched.
        if self._assigned and self._changes_rows and (reads := (*self._reads([statement]),)):
            yield Use("carry", ("filter", *self._assigned), reads)

    def _aliases(self) -> Iterator[Use]:
        assigned = (("".join(item[0].name[-1:]), item[2:]) for item in self._assignments)
        for name, value in (*zip(self._names, self._items, strict=True), *assigned):
            columns = {column[-1] for column in columns_of(value)}
            if len(columns) == 1 and name not in columns:
                yield Use("alias", (*columns, name))

    def _values(self) -> list[list[Phrase]]:
        rows = (each for key, clause in self._select.clauses if key == "VALUES" for each in clause)
        assigned = (item[2:] for item in self._assignments)
        return [*self._items, *assigned, *(value for row in rows for value in split(row.inner))]

    def _selected(self) -> Iterator[Use]:
        columns = (column for value in self._values() for column in columns_of(value))
        names = [column[-1] for column in columns if len(column) == 1 or self._scope.owner(column)]
        # A column ahead of a star is most likely a surrogate key, which is no copy.
        names += ["*"] if self._items and _is_star(self._items[0]) else []
        if names and self._select.sources:
            yield Use("select", (*dict.fromkeys(names),))
        if computed := [name for name, item in zip(self._names, self._items, strict=True) if not _is_copy(item)]:
            yield Use("compute", (*computed,))

    def _taken(self) -> Iterator[Use]:
        taken: dict[tuple[range, ColumnUse], dict[str, None]] = {}
        for span, how, name in self._column_uses():
            taken.setdefault((span, how), {})[name] = None
        for (span, how), names in taken.items():
            if reads := (*self._reads([span]),):
                yield Use("take", (how, *names), reads)

    def _ranked_or_negated(self) -> Iterator[Use]:
        sources = self._select.sources
        keys = {each for key, clause in self._select.clauses for each in (key, *_own_keys(clause))}
        is_alone = len(sources) == 1 and not sources[0].has_several_tables
        ranked = [*sources] if is_alone and not _RANKS.isdisjoint(keys) else []
        if "OVER" in keys:
            columns = (column for _, clause in self._select.clauses for column in _window_order(clause))
            ranked += filter(None, map(self._scope.owner, columns))
        negated = [source for value in self._values() for each in _negated(value) for source in self._owners(each)]
        for how, found in (("ranked", ranked), ("negated", negated)):
            if found:
                yield Use("take", (how,), (*self._reads(dict.fromkeys(source.span for source in found)),))

    def _column_uses(self) -> Iterator[tuple[range, ColumnUse, str]]:
        keys = {column for _, each in self._select.predicates if self._is_key_match(each) for column in each.columns}
        using = (each for key, clause in self._select.clauses if key == "USING" for each in clause)
        shared = {name for group in using for each in group.inner for name in each.name}
        is_join = len(self._select.sources) > 1
        for value in self._values():
            subqueries: list[Phrase] = []
            find_tests(value, [], subqueries)
            for query in subqueries:
                columns = columns_of(next(iter(split(query.inner[1:], "FROM")), []))
                yield from ((query.span, "value", column[-1]) for column in columns)
            if _is_star(value) and is_join:
                yield from ((source.span, "value", "*") for source in [*self._scope.selected(value)][:MAX_OWNERS])
            elif is_join or (len(value) > 1 and not _is_star(value)):  # else the query further out picks the columns
                for column in (each for each in columns_of(value) if each not in keys and each[-1] not in shared):
                    how: ColumnUse = "value" if self._scope.owner(column) else "unclear"
                    yield from ((source.span, how, column[-1]) for source in self._owners(column))
        matched = {column for _, each in self._select.predicates if self._is_match(each) for column in each.columns}
        for clause in (clause for key, clause in self._select.clauses if key in (*_FILTERS, "ON")):
            for column in columns_of(clause, may_have_alias=False):
                how = "match" if column in matched else "condition"
                yield from ((source.span, how, column[-1]) for source in self._owners(column))
        for test in (test for key, test in self._select.predicates if key in (*_FILTERS, "ON")):
            for query in test.queries if test.kind in ("equal", "other") else ():
                listed = columns_of(next(iter(split(query.inner[1:], "FROM")), [])) or [("",)]
                yield from ((query.span, "choice", "*" if test.kind == "equal" else each[-1]) for each in listed)

    def _is_key_match(self, predicate: Predicate) -> bool:
        return predicate.kind == "equal" and self._is_match(predicate)

    def _lookups(self) -> Iterator[Use]:
        joined = joined_sources(self._select.sources)
        carried: dict[tuple[range, ColumnTest], list[str]] = {}
        unnamed: dict[tuple[range, ColumnTest], None] = {}
        own: list[str] = []
        for name, item in zip(self._names, self._items, strict=True):
            found = list(self._looked_up(item, joined))
            # An INSERT without a list of columns may store the value under any name, unless an alias shows it.
            is_unnamed = name == "*" or (self._is_by_position and (len(item) == 1 or not item[-1].name))
            for span, test in found:
                carried.setdefault((span, test), []).append(name)
                if is_unnamed:
                    unnamed[span, "missing" if test == "filter" else test] = None
            if all(test == "compare" for _, test in found):
                own.append(name)
        for (span, test), names in carried.items():
            yield Use("carry", (test, *names), (*self._reads([span]),))
        for span, test in unnamed:
            others = (name for name in own if name not in carried.get((span, test), ()))
            yield Use("carry_unnamed", (test, *others), (*self._reads([span]),))

    def _looked_up(self, item: list[Phrase], joined: set[Source]) -> Iterator[tuple[range, ColumnTest]]:
        """Where its values are looked up, each with the last kind of test that may tell old rows from new ones."""
        subqueries: list[Phrase] = []
        find_tests(item, [], subqueries)
        yield from ((query.span, "filter") for query in subqueries)
        for column in ([("*",)] if item[-1].key == "*" and len(item) < 3 else columns_of(item)) if joined else ():
            is_sure = self._scope.owner(column) is not None
            for source in (source for source in self._owners(column) if source in joined):
                yield source.span, "compare" if not source.is_optional else "filter" if is_sure else "missing"

    def _owners(self, column: Name) -> list[Source]:
        if column != ("*",) and (owner := self._scope.owner(column)):
            return [owner]
        return self._select.sources[:MAX_OWNERS] if len(column) == 1 else []

    def _tests(self) -> Iterator[Use]:
        tested: dict[tuple[Source, ColumnTest], dict[str, None]] = {}
        for column, test in (*self._tested_in_conditions(), *self._tested_in_values()):
            if column[-1] not in self._assigned:  # as when it gives a default to the rows that have no value
                for source in self._owners(column):
                    tested.setdefault((source, test), {})[column[-1]] = None
        for (source, test), names in tested.items():
            is_target = bool(source.name) and not source.span
            if reads := (Use("read", source.name),) if is_target else (*self._reads([source.span]),):
                yield Use("test", (test, *names), reads)

    def _tested_in_conditions(self) -> Iterator[tuple[Name, ColumnTest]]:
        matched: set[Name] = set()
        for _, predicate in self._select.predicates:
            if self._is_match(predicate):
                matched.update(predicate.columns)
            else:
                yield from _tested(predicate)
        for clause in (clause for key, clause in self._select.clauses if key in _FILTERS):
            # A fact keeps the rows that found their key. A DELETE of those leaves the new ones.
            columns = columns_of(clause if self._changes_rows else _without_not_null(clause), may_have_alias=False)
            yield from ((column, "filter") for column in columns if column not in matched)

    def _is_match(self, predicate: Predicate) -> bool:
        """Whether it joins by a key, or by a range of validity."""
        if predicate.kind == "limit":
            return len({*predicate.columns}) > 2
        return predicate.kind == "equal" and len({self._scope.owner(each) or each for each in predicate.columns}) > 1

    def _tested_in_values(self) -> Iterator[tuple[Name, ColumnTest]]:
        tests: list[list[Phrase]] = []
        for value in (*self._items, *(item[2:] for item in self._assignments)):
            find_tests(value, tests, [])
        for test in tests:
            keys, columns = all_keys(test), columns_of(test)
            if "CASE" not in keys and len({*columns}) > 1:
                yield from ((column, "compare") for column in columns)
            elif "IS" in keys or ("COUNT" in keys and "DISTINCT" not in keys):
                yield from ((column, "missing") for column in columns)
            if "CASE" in keys:
                body = test[: max((at for at, each in enumerate(test) if each.key == "END"), default=len(test))]
                yield from (each for predicate in predicates(body) for each in _tested(predicate))


def _own_keys(phrases: list[Phrase]) -> Iterator[str]:
    """Without those of subqueries."""
    for phrase in phrases:
        yield from (phrase.key,) if not phrase.inner or is_query(phrase.inner) else _own_keys(phrase.inner)


def _window_order(phrases: list[Phrase]) -> Iterator[Name]:
    for group in (each.inner for each in phrases if each.inner and not is_query(each.inner)):
        for order in split(group, "ORDER")[-1:] if any(each.key == "ORDER" for each in group) else ():
            yield from columns_of(order, may_have_alias=False)
        yield from _window_order(group)


def _negated(value: list[Phrase]) -> Iterator[Name]:
    """The columns of each term that changes their sign, as `-x`, `0 - x` and `x * -1` do."""
    for term in (term for term in split(value) if not is_query(term)):
        spelled = " ".join("-1" if [each.key for each in p.inner] == ["-", "1"] else p.key or "_" for p in term)
        yield from columns_of(term) if "-" in spelled and _NEGATES.search(spelled) else ()
        yield from (column for each in term if each.inner for column in _negated(each.inner))


def _is_star(item: list[Phrase]) -> bool:
    return item[-1].key == "*"


def _is_copy(item: list[Phrase]) -> bool:
    """Whether it is a star, or a column with or without an alias."""
    words = [phrase for phrase in item if phrase.key not in ("DISTINCT", "AS")]
    return _is_star(item) or (len(words) <= 2 and all(word.name for word in words) and bool(columns_of(item)))


def _tested(predicate: Predicate) -> Iterator[tuple[Name, ColumnTest]]:
    if len({*predicate.columns}) > 1:
        yield from ((column, "compare") for column in predicate.columns)
    elif predicate.kind == "absent":
        yield from ((column, "missing") for column in predicate.columns)


def _without_not_null(condition: list[Phrase]) -> list[Phrase]:
    """A NOT before the test turns it into a search for missing values."""
    kept: list[Phrase] = []
    for phrase in condition:
        is_plain = phrase.kind == "group" and not is_query(phrase.inner) and not (kept and kept[-1].key == "NOT")
        kept.append(Phrase("group", inner=_without_not_null(phrase.inner)) if is_plain else phrase)
        keys = [each.key for each in kept[-5:]]
        if keys[-3:] == ["IS", "NOT", "NULL"] and keys[-5:-4] != ["NOT"]:
            del kept[-4:]
    return kept
