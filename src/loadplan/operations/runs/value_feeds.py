"""The tables that collect the rows above a kept lower bound, each with a query for the source rows that it takes."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import Struct

from loadplan.compiler.lineage.names import Key
from loadplan.databases.base import DatabaseError
from loadplan.model.topology import Connection
from loadplan.model.tree import Kept
from loadplan.model.variables import mentioned, typed
from loadplan.operations.runs.value_bounds import Bounds
from loadplan.operations.runs.workloads import Loader
from loadplan.scenarios.program import Program
from loadplan.sql.appends import COLUMN, Append, bare, first_table
from loadplan.sql.conditions import changed_rows, names_in
from loadplan.sql.lineage.phrases import parse_phrases
from loadplan.sql.lineage.row_changes import keeps_newest_rows
from loadplan.sql.placeholders import holes, parse_template, quote_identifier, render
from loadplan.sql.statements import Statement

ColumnsOf = Callable[[Connection, str], list[str]]  # the names in a query's result


class Feed(Struct, frozen=True):
    """One statement's way from a source into a table."""

    step: str
    connection: Connection
    key: Key
    table: str  # for SQL, as are the next three
    column: str  # of the table, which takes the values that the bound limits
    columns: list[str]  # of the table, which take a source's column or a constant
    rows: str  # a query for those columns, without the bounds
    is_inclusive: bool  # it takes the rows at the bound too
    is_exact: bool  # if not, `rows` lacks a condition whose values are not known yet

    @property
    def name(self) -> str:
        return f"{self.connection.name} {self.key} {bare(self.column)}"


class Feeds:
    """Of SQL scripts that append without looking at their target, directly or through staging tables."""

    def __init__(self, bounds: Bounds, kept: Kept, columns_of: ColumnsOf) -> None:
        self.bounds, self.kept, self._columns_of = bounds, kept, columns_of

    def __iter__(self) -> Iterator[Feed]:
        staged: list[Feed] = []
        for loader in self.bounds.loaders_of(self.kept):
            program = self.bounds.program(loader)
            if not (program and program.connection):
                continue
            for statement in _statements(program):
                append = self.bounds.append(statement, program.connection.dialect)
                keys = [key for key in loader.effect.writes if append and key.name.lower() == append.name]
                if not append or len(keys) != 1:
                    continue
                found: list[Feed] = []
                # The table may be new, or a name may come from a refresh.
                with suppress(DatabaseError, ValueError):
                    found += _Reading(self._columns_of, self.bounds, loader, program, append, keys[0]).feeds(
                        self.kept[2] if self._sees_value(loader) else None, staged
                    )
                if found and is_cleared(self.bounds, keys[0]):
                    staged += found
                elif keys[0] in loader.effect.repeats:
                    yield from found

    def _sees_value(self, loader: Loader) -> bool:
        node = self.bounds.nodes[loader.name]
        is_rebound = any(self.kept[2] in each.step.binds for each in (node, *node.ancestors()))
        return loader.name in self.bounds.launch.kept[self.kept].readers and not is_rebound


def is_cleared(bounds: Bounds, key: Key) -> bool:
    """Whether a step may remove other rows than the oldest."""
    for loader in bounds.deleters.get(key, ()):
        program = bounds.program(loader)
        if key in loader.effect.replaces or not (program and program.connection and _statements(program)):
            return True
        statements, dialect = _statements(program), program.connection.dialect
        for statement in (each for each in statements if each.action not in ("insert", "read", "update")):
            rows = changed_rows(statement, dialect)
            condition = parse_phrases(rows.condition, dialect) if rows and rows.condition else []
            is_other = rows and (rows.table != key.name.lower() or keeps_newest_rows(condition))
            if key.name.lower() in names_in(statement.text) and not is_other:
                return True
    return False


def _statements(program: Program) -> list[Statement]:
    return program.script.statements if program.script and not program.bulk else []


class _Reading:
    """Of one statement."""

    def __init__(
        self, columns_of: ColumnsOf, bounds: Bounds, loader: Loader, program: Program, append: Append, key: Key
    ) -> None:
        assert program.connection
        self._columns_of, self.loader, self.append, self.key = columns_of, loader, append, key
        self.connection, self.schemas = program.connection, program.schemas
        self.variables = bounds.launch.engine.tree.scopes[loader.step.scope].variables

    def feeds(self, variable: str | None, staged: list[Feed]) -> Iterator[Feed]:
        append = self.append
        if variable and (limit := _lower_limit(append.terms, variable)):
            column, is_inclusive = limit
            yield from self._feed(column, self._render(append.source), lambda item: True, is_inclusive, is_exact=True)
        elif first := first_table(append.source):
            for feed in staged:
                if feed.key.name.lower() == first.name and feed.connection == self.connection:
                    names = {bare(each) for each in feed.columns}

                    def is_staged(item: str, names: set[str] = names) -> bool:
                        return bare(item) in names or not re.fullmatch(COLUMN, item)

                    source = f"({feed.rows}) {first.alias}{self._render(first.joins)}"
                    column = f"{first.alias}.{feed.column}"
                    yield from self._feed(column, source, is_staged, feed.is_inclusive, is_exact=feed.is_exact)

    def _feed(
        self, limited: str, source: str, is_available: Callable[[str], bool], is_inclusive: bool, *, is_exact: bool
    ) -> Iterator[Feed]:
        append, table, dialect = self.append, self._render(self.append.table), self.connection.dialect
        spelled = {name.lower(): quote_identifier(name, dialect) for name in self._columns("*", table)}
        items = {
            spelled[name]: self._render(item)
            for name, item in zip(append.columns or spelled, self._items(), strict=False)
            if item and name in spelled and self._is_known(item) and is_available(item)
        }
        if not (column := next((name for name, item in items.items() if _is_same_column(item, limited)), None)):
            return
        terms = [f"({self._render(term)})" for term in append.terms if self._is_known(term)]
        unknown = (term for term in append.terms if not self._is_known(term))
        is_exact &= all(_limits(term, limited) for term in unknown)
        selected = ", ".join(f"{item} as {name}" for name, item in items.items())
        rows = f"select {selected} from {source} where {' and '.join(terms) or '1 = 1'}"
        yield Feed(self.loader.name, self.connection, self.key, table, column, [*items], rows, is_inclusive, is_exact)

    def _items(self) -> Iterator[str | None]:
        for item in self.append.items:
            if item and item.endswith("*"):
                names = self._columns(item, self._render(self.append.source))
                yield from (item[:-1] + quote_identifier(name, self.connection.dialect) for name in names)
            else:
                yield item

    def _columns(self, star: str, source: str) -> list[str]:
        return self._columns_of(self.connection, f"select {star} from {source} where 1 = 0")

    def _is_known(self, text: str) -> bool:
        """Whether its variables have their values before the run, and are not kept."""
        names = self.variables.keys() & mentioned(text)
        return all(name in self.loader.values and not self.variables[name].keep for name in names)

    def _render(self, text: str) -> str:
        """Raises ValueError if it needs a value that is not known."""
        if "${" not in text:
            return text
        template = parse_template(text, self.connection.dialect)
        names = {hole.name for hole in holes(template)} - self.schemas.keys()
        if not (names <= self.variables.keys() and self._is_known(text)):
            raise ValueError(text)
        values = typed(names, self.loader.values, self.variables)
        return render(template, values | self.schemas, self.connection.dialect)


def _lower_limit(terms: list[str], variable: str) -> tuple[str, bool] | None:
    """The column that is compared with the variable itself, so not with a look-back, and whether they may be equal."""
    value = rf"'?\$\{{ *{re.escape(variable)} *\}}'?"
    for term in terms:
        if match := re.fullmatch(rf"(?is)({COLUMN})\s*(?:(>)=?\s*{value}|\sbetween\s+{value}\s+and\b.*)", term):
            return match[1], not match[2] or ">=" in term
        if match := re.fullmatch(rf"{value}\s*<(=?)\s*({COLUMN})", term):
            return match[2], bool(match[1])
    return None


def _limits(term: str, column: str) -> bool:
    """Whether it only compares this column with a value."""
    match = re.match(rf"(?i)({COLUMN})\s*(?:[<>]|\sbetween\b)", term) or re.search(rf"[<>]=?\s*({COLUMN})$", term)
    return bool(match and _is_same_column(match[1], column))


def _is_same_column(one: str, other: str) -> bool:
    tables = {bare(each.rpartition(".")[0]) for each in (one, other)} - {""}
    return bare(one) == bare(other) and len(tables) < 2
