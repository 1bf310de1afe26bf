"""A mapping's rows in a temporary table, which no other connection can see."""

from collections.abc import Iterable, Mapping
from uuid import uuid4

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port
from loadplan.model.errors import unknown
from loadplan.scenarios.files import FILE, LINE, PROBLEM, normalised
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.sources import ORIGIN

FAILED = "_loadplan_failed"  # the checks that a row fails. PROBLEM says why it cannot even be read.
GOOD = f"{PROBLEM} is null and {FAILED} is null"


def by_name(columns: Iterable[Column]) -> dict[str, Column]:
    return {normalised(column.name): column for column in columns}


class Stage:
    def __init__(self, port: Port) -> None:
        self.port, self.table = port, f"_loadplan_{uuid4().hex}"
        self.columns: dict[str, Column] = {}

    def fill_from_stream(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        columns = [(field.name, self.port.type_for(field)) for field in schema]
        self.port.create(self.table, [*columns, (FAILED, "text")], temporary=True)
        self.port.write(self.table, schema.names, batches)
        self.columns = self._described()

    def fill_from_query(self, sql: str, columns: Mapping[str, Column]) -> None:
        no_text = self.port.no_text
        named = ", ".join(f"{self.port.quote(each.name)} as {self.port.quote(n)}" for n, each in columns.items())
        self.port.create_from(
            self.table,
            f"select {named}, {no_text} as {FILE}, "
            f"row_number() over () as {LINE}, {no_text} as {PROBLEM}, {no_text} as {FAILED} from ({sql}) as _source",
        )
        self.columns = dict(columns)

    def reshape(self, shape: Shape) -> None:
        """Add the mapping's own columns. The source's others stay, for checks and rejects."""
        if expressions := shape.expressions(list(self.columns)):
            kept = {name: column for name, column in self.columns.items() if name not in expressions}
            # SQLite forgets declared types when it copies a table.
            known = kept | {name: self.columns[old] for name, old in shape.renames(list(self.columns)).items()}
            added = ", ".join(f"({sql}) as {self.port.quote(name)}" for name, sql in expressions.items())
            try:
                self.port.create_from(
                    f"{self.table}_2", f"select {self.port.listed([*kept, *ORIGIN, FAILED])}, {added} from {self.table}"
                )
            except DatabaseError as error:
                raise DatabaseError(f"columns: {error}", conflict=error.conflict, lost=error.lost) from None
            self.drop()
            self.table += "_2"
            self.columns = self._described() | known
        self.port.analyze(self.table)

    def _described(self) -> dict[str, Column]:
        found = by_name(self.port.describe(f"select * from {self.table}"))
        return {name: column for name, column in found.items() if name not in (*ORIGIN, FAILED)}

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
        self.port.drop_temporary(self.table)
