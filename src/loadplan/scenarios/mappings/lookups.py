"""The tables that an expression's subqueries look in, and which of its names mean their columns."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import takewhile
from typing import NamedTuple

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port, Source, name_parts
from loadplan.databases.sqlite import FAIL
from loadplan.scenarios.files import normalised
from loadplan.scenarios.mappings.column_names import by_name, name_in, outside_subqueries, unquoted
from loadplan.scenarios.mappings.expression_parts import (
    COMPARISONS,
    EQUALITIES,
    SOURCE_ROW,
    TEXT_COLUMN,
    inserted,
    level_from,
    located_parts,
    places_of,
)
from loadplan.scenarios.mappings.text_literals import compared_operands
from loadplan.sql.placeholders import literal
from loadplan.sql.tokens import words

_NAME = re.compile(r'[^\W\d]|["`]')
_ENDS_OF_FROM = {"where", "group", "having", "order", "limit", "window", "qualify", "select"}
_NO_ALIASES = _ENDS_OF_FROM | set("on using join inner left right full cross natural union except intersect".split())  # noqa: SIM905
_AGGREGATES = {"min", "max", "sum", "avg", "count"}
_BEFORE_TABLES = {"in", "exists", "as", "materialized"}
_ALIAS_AT_END = re.compile(rf"(?i)\b{SOURCE_ROW}\s*\.\s*$")

_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", **dict.fromkeys(EQUALITIES, "=")}
_ENDS_OF_OPERANDS = {*_NO_ALIASES, *COMPARISONS, *", and or not in from when then else".split()}  # noqa: SIM905


class _Table(NamedTuple):
    name: str  # as SQL
    alias: str  # as it is written
    scope: range  # the places of the expression that can see its columns
    is_direct: bool  # not through a derived table, whose alias it would need


def is_text(column: Column) -> bool:
    return bool(re.match(r"(?i)[\w ]*(char|text|clob|enum)[^[]*$", column.type))


def with_source_row(sql: str, row: str, quote: Callable[[str], str], dialect: str) -> str:
    """With `row`, the query's name for the source, in place of its alias. Only subqueries need either."""
    tokens = list(words(sql, dialect))
    outer = outside_subqueries(tokens)
    for alias, dot, name in reversed(list(zip(tokens, tokens[1:], tokens[2:], strict=False))):
        if (alias.text.lower(), dot.text) == (SOURCE_ROW, "."):
            prefix = "" if alias in outer else f"{row}."
            sql = sql[: alias.start] + prefix + quote(name_in(name)) + sql[name.end :]
    return sql


def with_single_rows(sql: str, dialect: str, place: str = "''") -> str:
    """SQLite takes the first row of a subquery that stands for a value. `place` is SQL that starts the message."""
    if dialect != "sqlite":
        return sql
    query, additions = _Subqueries(sql, dialect), []
    problem = "a subquery gives more than one row. Add a condition that leaves one, or order by and limit 1."
    # Unlike an aggregate of the column, * keeps its affinity, and with that the type of a created column.
    guard = f" group by null having case when count(*) > 1 then {FAIL}({place} || '{problem}') else true end)"
    for scope in query.values():
        additions += [(query.spans[scope.start].start, "(select * from "), (query.spans[scope.stop].stop, guard)]
    return inserted(sql, additions)


class Lookups:
    def __init__(self, port: Source) -> None:
        self._port, self._dialect = port, port.dialect
        self._described: dict[str, dict[str, Column]] = {}

    def holds_text(self, table: str, name: str) -> bool:
        column = self._columns(table).get(normalised(name))
        if column and not column.type:  # on SQLite, only its values tell
            value = self._port.quote(column.name)
            first = self._port.run(f"select {value} from {table} where {value} is not null limit 1")
            return bool(first) and isinstance(first[0][0], str)
        return column is not None and is_text(column)

    def resolved(self, sql: str) -> str:
        """For analysis only. The tables' columns are qualified, and those of text by TEXT_COLUMN."""
        query = _Subqueries(sql, self._dialect)
        for at in reversed(range(len(query.parts)) if query.tables else ()):
            if owners := self._owners(query, at):
                first = at - 2 * (query.parts[at - 1] == ".")
                prefix = TEXT_COLUMN if self.holds_text(owners[0].name, query.name(at)) else "_table"
                sql = f"{sql[: query.spans[first].start]}{prefix}.{sql[query.spans[at].start :]}"
        return sql

    def comparable(self, sql: str, texts: Collection[str]) -> str:
        """Where one of those staged columns meets a table's text column, the latter's collation and type decide."""
        port, query = self._port, _Subqueries(sql, self._dialect)
        if not query.tables or not isinstance(port, Port):
            return sql
        parts, spans, columns = list[str](), list[slice](), dict[str, Column]()
        for at, (part, span) in enumerate(zip(query.parts, query.spans, strict=False)):
            if (owners := self._owners(query, at)) and query.parts[at + 1] != "collate":  # marked as in `resolved`
                first = len(parts) - 2 * (parts[-1] == ".")
                column = columns[str(at)] = self._columns(owners[0].name)[query.name(at)]
                parts[first:], spans[first:] = [TEXT_COLUMN if is_text(column) else "_table", ".", str(at)], [span] * 3
            else:
                parts.append(part)
                spans.append(span)
        parts += query.parts[len(query.spans) :]
        operands = {each for at in places_of(parts, texts) for each in compared_operands(parts, at)}
        pieces = list(sql)
        for first, last, name in sorted(operands, key=lambda each: each[1] - each[0]):  # inner ones first
            if not _states_collation(parts, first, last):
                alias = _ALIAS_AT_END.search(sql, 0, spans[first].start)
                start, stop = alias.start() if alias else spans[first].start, spans[last].stop
                value = port.comparable("".join(pieces[start:stop]), columns[name])
                pieces[start:stop] = [f" {value}", *[""] * (stop - start - 1)]  # the offsets stay
        return "".join(pieces)

    def comparisons(self, sql: str, source: Collection[str]) -> Iterator[tuple[str, Column, str, str]]:
        """Each table's column that is compared as it is with a value of the source's row, as `column < value`."""
        query = _Subqueries(sql, self._dialect)
        parts, own = query.parts, set(places_of(query.parts, source))

        def is_known(at: int) -> bool:
            is_name = _NAME.match(parts[at]) and parts[at + 1] != "(" and "as" not in parts[at - 1 : at + 1]
            return parts[at] != "select" and (not is_name or (at in own and not self._owners(query, at)))

        for at in range(len(parts)):
            for owner in self._owners(query, at)[:1]:
                for operator, places in query.compared_with(at):
                    if places and all(map(is_known, places)):
                        value = sql[query.spans[places[0]].start : query.spans[places[-1]].stop]
                        yield owner.name, self._columns(owner.name)[query.name(at)], operator, value

    def refuse_ambiguous(self, sql: str, source: Collection[str]) -> None:
        """SQL takes a bare name for the subquery's own column, so `d.id = id` holds for every row."""
        query = _Subqueries(sql, self._dialect)
        for at in places_of(query.parts, source):
            if query.is_of_source(at) or query.is_whole_item(at):
                continue
            owners = [table.alias if table.is_direct else "ALIAS" for table in self._owners(query, at)]
            if alias := next(iter(query.qualifiers(at) or owners), None):
                name = sql[query.spans[at]]
                raise DatabaseError(
                    f"in {sql.strip()}, {name} may mean the source's column or the subquery's. Nothing was loaded.\n"
                    f"Write {SOURCE_ROW}.{name} for the source's, and {alias}.{name} for the subquery's."
                )

    def _owners(self, query: "_Subqueries", at: int) -> list[_Table]:
        """The tables whose column that part may be, innermost first."""
        parts = query.parts
        if not _NAME.match(parts[at]) or parts[at + 1] in ("(", ".") or parts[at - 1] in ("as", "::", "from", "join"):
            return []
        found = [each for each in query.tables if at in each.scope and query.name(at) in self._columns(each.name)]
        if parts[at - 1] == ".":
            named = [each for each in found if normalised(unquoted(each.alias)) == query.name(at - 2)]
            found = named or [each for each in found if not each.is_direct]
        return [] if query.is_of_source(at) else sorted(found, key=lambda each: len(each.scope))

    def _columns(self, table: str) -> dict[str, Column]:
        """Empty for a name that the catalog lacks, such as that of a common table expression."""
        port = self._port
        if table not in self._described and isinstance(port, Port):
            columns = port.columns(table if port.dialect == "mysql" else table.replace("`", '"'))
            if columns is None and port.dialect == "duckdb":  # whose `columns` leaves out views
                name = literal(name_parts(table)[-1].lower(), port.dialect)
                if port.run(f"select 1 from duckdb_views() where lower(view_name) = {name}"):
                    columns = port.describe(f"select * from {table}")
            self._described[table] = by_name(columns or ())
        return self._described.get(table, {})


def _states_collation(parts: list[str], first: int, last: int) -> bool:
    """Whether the comparison that has this operand does."""
    sides = level_from(parts, first - 1, -1), level_from(parts, last + 1, 1)
    around = [at for side in sides for at in takewhile(lambda at: parts[at] not in ("and", "or", "where"), side)]
    return "collate" in (*parts[first:last], *(parts[at] for at in around))


class _Subqueries:
    def __init__(self, sql: str, dialect: str) -> None:
        self._sql = sql
        self.parts, self.spans = located_parts(sql, dialect)
        self._scopes = [
            range(level_from(self.parts, at, -1)[-1], level_from(self.parts, at, 1)[-1])
            for at, part in enumerate(self.parts)
            if part == "select"
        ]
        self.tables = [table for scope in dict.fromkeys(self._scopes) for table in self._tables(scope.start, scope)]

    def name(self, at: int) -> str:
        return normalised(unquoted(self.parts[at]))

    def values(self) -> Iterator[range]:
        """From bracket to bracket, the subqueries that stand for a value rather than a table."""
        parts = self.parts
        for scope in dict.fromkeys(self._scopes):
            if parts[scope.start] == "(" and parts[scope.stop] == ")":
                left = [parts[at] for at in level_from(parts, scope.start - 1, -1)]
                clause = next((part for part in left if part in ("from", *_ENDS_OF_FROM)), "")
                before = next(part for part in reversed(parts[: scope.start]) if part != "(")
                is_table = left[0] in _BEFORE_TABLES or before in ("from", "join") or (left[0], clause) == (",", "from")
                if not is_table:
                    yield scope

    def compared_with(self, at: int) -> Iterator[tuple[str, range]]:
        """The operators and operands that a column is compared with, as if the column stood on the left."""
        parts = self.parts

        def operand(start: int, step: int) -> range:
            ends = {*_ENDS_OF_OPERANDS, *(("(", "case") if step < 0 else (")", "end"))}
            end = next((each for each in level_from(parts, start, step) if parts[each] in ends), None)
            return range(start, end or parts.index("", 1)) if step > 0 else range((end or 0) + 1, start + 1)

        first = at - 2 * (parts[at - 1] == ".")
        if operand(first, 1).stop != at + 1 or operand(at, -1).start != first:
            return
        before, after, left, right = parts[first - 1], parts[at + 1], operand(first - 2, -1), operand(at + 2, 1)
        if after in _MIRRORED:
            yield after, right
        elif after == "between":
            yield from ((">=", right), ("<=", operand(right.stop + 1, 1)))
        elif before in (*_MIRRORED, "between"):
            yield _MIRRORED.get(before, "<="), left
        elif before == "and" and parts[left.start - 1] == "between":
            yield ">=", operand(left.start - 2, -1)
        elif parts[(start := first - (before == "distinct")) - 3 : start] == ["in", "(", "select"]:
            yield "=", operand(start - 4, -1)

    def is_of_source(self, at: int) -> bool:
        return self._sql[: self.spans[at].start].lower().endswith(f"{SOURCE_ROW}.") and self.parts[at - 1] != "."

    def is_whole_item(self, at: int) -> bool:
        """As in `id in (select id from t)` or `max(id)`, where the source's column would make no sense."""
        parts, left = self.parts, level_from(self.parts, at, -1)
        is_listed = parts[left[-1] - 1] in (*_AGGREGATES, "using") or any(parts[each] == "select" for each in left)
        is_last = parts[at + 1] in (",", ")", "from", "as", "asc", "desc", "nulls", *_ENDS_OF_FROM)
        return is_listed and is_last and parts[at - 1] in ("select", "distinct", "by", ",", "(")

    def qualifiers(self, at: int) -> list[str]:
        """The aliases with which the innermost subquery around a name also spells it."""
        scope = min((each for each in self._scopes if at in each), key=len, default=range(0))
        inner = {place for each in self._scopes if each.start > scope.start for place in each}
        return [
            self._sql[self.spans[each - 2]]
            for each in scope
            if each not in inner and self.parts[each - 1] == "." and self.name(each) == self.name(at)
        ]

    def _tables(self, opener: int, scope: range, is_direct: bool = True) -> Iterator[_Table]:
        """Those in these brackets. The tables of a derived table or a WITH stand in for its columns."""
        parts = self.parts
        is_from = parts[opener + 1] not in ("select", "with", "from")  # joins in brackets
        for at in level_from(parts, opener + 1, 1):
            is_item = is_from and (parts[at - 1] in ("from", "join", ",", "lateral") or at == opener + 1)
            is_from = parts[at] == "from" or (is_from and parts[at] not in _ENDS_OF_FROM)
            if parts[at] == "(" and (is_item or parts[at - 1] in ("as", "materialized")):
                yield from self._tables(at, scope, is_direct and parts[at + 1] != "select")
            elif is_item and _NAME.match(parts[at]) and parts[at] not in ("lateral", "dual"):
                last = at
                while parts[last + 1] == ".":
                    last += 2
                alias = last + 1 + (parts[last + 1] == "as")
                alias = alias if _NAME.match(parts[alias]) and parts[alias] not in _NO_ALIASES else last
                if parts[last + 1] != "(":
                    name = self._sql[self.spans[at].start : self.spans[last].stop]
                    yield _Table(name, self._sql[self.spans[alias]], scope, is_direct)
