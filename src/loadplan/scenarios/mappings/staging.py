"""A mapping's rows in a temporary table, which no other connection can see."""

from collections.abc import Callable, Collection, Iterable, Mapping
from uuid import uuid4

import pyarrow as pa
from msgspec.structs import replace

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port
from loadplan.model.errors import some, unknown
from loadplan.scenarios.files import FILE, LINE, PROBLEM, normalised
from loadplan.scenarios.mappings.column_names import by_name, with_stored_names
from loadplan.scenarios.mappings.division import (
    refuse_guessed_division,
    with_decimal_division,
    with_exact_decimals,
    with_nonzero_divisors,
)
from loadplan.scenarios.mappings.expression_parts import spelled_in
from loadplan.scenarios.mappings.lookups import Lookups, is_text, with_single_rows, with_source_row
from loadplan.scenarios.mappings.number_casts import UnreadDates, with_checked_casts, with_mysql_warnings
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.sources import ORIGIN, ORIGIN_SQL
from loadplan.scenarios.mappings.time_zone import refuse_machine_zone
from loadplan.sql.placeholders import quote_identifier

FAILED = "_loadplan_failed"  # the checks that a row fails. PROBLEM says why it cannot even be read.
GOOD = f"{PROBLEM} is null and {FAILED} is null"


def type_hint(untyped: Collection[str], unstated: Mapping[str, str]) -> str:
    """For the error of an expression or a check."""
    hint = f"\nNo value has yet shown the type of {some(sorted(untyped))}. State it under types." if untyped else ""
    if unstated:
        read = ", ".join(f"{name} as {kind}" for name, kind in unstated.items())
        hint += f"\nThe mapping reads {read}. If another type is needed, state it under types."
    return hint


class Stage:
    def __init__(self, port: Port) -> None:
        self.port, self.table = port, f"_loadplan_{uuid4().hex}"
        self.columns: dict[str, Column] = {}
        self.untyped: set[str] = set()  # columns that hold only nulls, and whose type nothing has decided
        self.unstated: Mapping[str, str] = {}  # see SourceTypes
        self.helpers: list[str] = []  # other temporary tables, which go with this one
        self.doubted: Callable[[str], str | None] = lambda name: None  # see refuse_guessed_division
        self.computed: set[str] = set()  # columns that are more than a source column under another name
        self.key_inputs: dict[str, str] = {}  # SQL for each source column whose spelling goes into a computed key
        self.is_empty = False  # known only if there are such columns
        self._lookups: Lookups | None = None  # not for a query on this connection, whose columns have collations

    def fill_from_stream(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        columns = [(field.name, self.port.type_for(field)) for field in schema]
        self.port.create(self.table, [*columns, (FAILED, "text")], temporary=True)
        self.port.write(self.table, schema.names, batches)
        self.columns, self._lookups = self._described(), Lookups(self.port)

    def fill_from_query(self, sql: str, columns: Mapping[str, Column]) -> None:
        no_text = self.port.no_text
        named = ", ".join(
            f"{quote_identifier(each.name, self.port.dialect)} as {self.port.quote(n)}" for n, each in columns.items()
        )
        self.port.create_from(
            self.table,
            f"select {named}, {no_text} as {FILE}, {self.port.row_number()} as {LINE}, "
            f"{no_text} as {PROBLEM}, {no_text} as {FAILED} from ({sql}) as _source",
        )
        self.columns = dict(columns)

    def reshape(
        self, shape: Shape, undecided: Collection[str], key: Collection[str], inexact: Collection[str] = ()
    ) -> None:
        """Add the mapping's own columns. The source's others stay, for checks and rejects."""
        source = list(self.columns)
        shape.check_names(source, self.port)
        dependent = shape.made_from(undecided, source)
        self.is_empty = bool(undecided) and not self.has_row("true")
        if expressions := shape.expressions(source, undecided):
            if self.is_empty:  # a database refuses an expression on the wrong types even without rows
                expressions |= {name: self.port.no_text for name in expressions if name in dependent}
            kept = {name: column for name, column in self.columns.items() if name not in expressions}
            # SQLite forgets declared types when it copies a table.
            known = kept | {name: self.columns[old] for name, old in shape.renames(list(self.columns)).items()}
            self.computed = expressions.keys() - shape.renames(source).keys()
            replaced = self._note_key_inputs([expressions[n] for n in map(normalised, key) if n in self.computed], kept)
            dates = UnreadDates(self.port)
            try:
                prepared = {n: dates.watched(self.prepared(sql, n not in inexact)) for n, sql in expressions.items()}
                added = ", ".join(
                    f"({with_nonzero_divisors(sql, self.port.dialect)}) as {self.port.quote(name)}"
                    for name, sql in (prepared | replaced).items()
                )
                self.port.create_from(
                    f"{self.table}_2", f"select {self.port.listed([*kept, *ORIGIN, FAILED])}, {added} from {self.table}"
                )
            except DatabaseError as error:
                raise DatabaseError(
                    f"columns: {error}{type_hint(undecided, self.unstated)}", conflict=error.conflict, lost=error.lost
                ) from None
            self.drop()
            self.table += "_2"
            self.columns = {name: each for name, each in self._described().items() if name not in replaced} | known
            dates.mark(self.table)
        self.untyped = {
            name
            for name in dependent
            if name not in shape.given or not self.has_row(f"{self.port.quote(name)} is not null")
        }
        self.port.analyze(self.table)

    def _note_key_inputs(self, expressions: list[str], kept: Collection[str]) -> dict[str, str]:
        """Returns the further columns to stage, for inputs that an expression of their own name replaces."""
        replaced = {}
        for at, (name, column) in enumerate(self.columns.items()):
            if (is_text(column) or not column.type) and (places := spelled_in(expressions, name, self.port.dialect)):
                value = self.port.quote(name)
                if name not in kept:
                    replaced[f"_loadplan_input_{at}"], value = value, f"_loadplan_input_{at}"
                if all("trim" in calls for calls in places):
                    value = f"trim({self.port.text(value)})"
                if all(calls & {"upper", "lower"} for calls in places):
                    value = f"upper({self.port.text(value)})"
                self.key_inputs[name] = value
        return replaced

    def prepared(self, sql: str, is_exact: bool = True) -> str:
        """A user's expression or condition, ready to run on these rows."""
        if self._lookups:
            sql = self._lookups.comparable(sql, [name for name, column in self.columns.items() if is_text(column)])
        sql = with_stored_names(sql, self.port, self.columns)
        sql = with_source_row(sql, self.table, self.port.quote, self.port.dialect)
        self.refuse_machine_zone(sql)
        refuse_guessed_division(self.port, self.table, sql, self.columns, self.doubted)
        sql = with_exact_decimals(sql, self.columns, self.port) if is_exact else sql
        sql = with_mysql_warnings(sql, self.columns, self.port.dialect)
        sql = with_checked_casts(with_decimal_division(sql, self.columns, self.port.dialect), self.port)
        return with_single_rows(sql, self.port.dialect, ORIGIN_SQL)

    def refuse_machine_zone(self, sql: str) -> None:
        refuse_machine_zone(self.port, sql, f"from {self.table} where {PROBLEM} is null", f"{FILE}, {LINE}")

    def has_row(self, condition: str) -> bool:
        return bool(self.port.run(f"select 1 from {self.table} where {condition} limit 1"))

    def _described(self) -> dict[str, Column]:
        found = by_name(self.port.describe(f"select * from {self.table}"), self.port.stored_names)
        return {
            name: replace(column, is_unchecked=False) for name, column in found.items() if name not in (*ORIGIN, FAILED)
        }

    def value(self, name: str, target: Mapping[str, Column]) -> str:
        """SQL for a column as the target will hold it."""
        if (name := normalised(name)) not in self.columns:
            raise DatabaseError(unknown("column", name, self.columns))
        value = f"{self.table}.{self.port.quote(name)}"
        if not (column := target.get(name)):
            return value
        return self.port.cast(value, self.columns[name], column) + f" collate {column.collation}" * bool(
            column.collation
        )

    def drop(self) -> None:
        for table in (self.table, *self.helpers):
            self.port.drop_temporary(table)
