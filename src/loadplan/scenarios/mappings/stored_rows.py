"""Looks for staged rows in the target. Grouping takes nulls as equal, and needs no index."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from loadplan.databases.bulk.base import Column
from loadplan.scenarios.files import FILE, PROBLEM
from loadplan.scenarios.mappings.date_spellings import by_value
from loadplan.scenarios.mappings.staging import Stage
from loadplan.sql.placeholders import literal

_BY_CHANCE = 10  # values that two files may share in a column


class StoredRows:
    """Compares the rows of `files` with the table's, in some columns. If `is_written`, it has them already."""

    def __init__(
        self,
        stage: Stage,
        table: str,
        loaded: Mapping[str, Column],
        names: Sequence[str],
        files: Collection[str],
        is_written: bool,
    ) -> None:
        port = self._port = stage.port

        def comparable(value: str, column: Column) -> str:
            # Some types have no equality. SQLite has none of those, and spells equal numbers in two ways.
            return by_value(port, value, column) if port.dialect == "sqlite" else port.printable(value, column)

        self._new = {name: comparable(stage.value(name, loaded), loaded[name]) for name in names}
        self._old = {name: comparable(port.quote(loaded[name].name), loaded[name]) for name in names}
        self._files, self._is_written = ", ".join(literal(name, port.dialect) for name in files), is_written
        self._staged = f"from {stage.table} where {PROBLEM} is null"
        self._staged += "" if is_written else f" and {FILE} in ({self._files})"
        self._stored = f"from {table} where true"
        self._aliases = [f"_{number}" for number in range(len(names))]

    def narrow(self, names: Iterable[str]) -> bool:
        """A constant among them, such as the load date, spares grouping the whole table. False if no row is left."""
        for name in (name for name in names if name in self._new):
            values = self._port.run(f"select distinct {self._new[name]} {self._staged} limit 2")
            if len(values) == 1 and isinstance(values[0][0], str | int):
                self._stored += f" and {self._old[name]} = {literal(values[0][0], self._port.dialect)}"
        return bool(self._port.run(f"select 1 {self._stored} limit 1"))

    def count(self) -> int:
        return int(self._port.run(f"select count(*) {self._stored}")[0][0])

    def equal_rows(self) -> list[tuple[str, int, int]]:
        """Each file with how many of its rows the table has, and the most copies that it has of one."""
        shared = f"{self._grouped(', '.join(self._aliases))} where _stored > 0 and _known is not null"
        found = self._port.run(f"select _known, count(*), max(_stored) {shared} group by _known")
        return [(file, rows, copies) for file, rows, copies in found]

    def updated_files(self) -> list[str]:
        """Updated rows are still found by a column that is unique in the table and has most of the file's values."""
        counts = "count(_known), count(case when _stored > 0 then _known end), max(_stored), min(_known)"
        for alias in self._aliases:
            [(distinct, matched, copies, file)] = self._port.run(f"select {counts} {self._grouped(alias)}")
            if copies == 1 and matched > max(distinct / 2, _BY_CHANCE):
                return [file]
        return []

    def _grouped(self, by: str) -> str:
        """For each group, `_known` is one of the files that has it, and `_stored` counts the table's earlier rows."""
        new = ", ".join(f"{value} as {alias}" for value, alias in zip(self._new.values(), self._aliases, strict=True))
        old = f"select null, {', '.join(self._old.values())} {self._stored}"
        return (
            f"from (select min(case when _file in ({self._files}) then _file end) as _known, "
            f"count(*) - {1 + self._is_written} * count(_file) as _stored "
            f"from (select {FILE} as _file, {new} {self._staged} union all {old}) as _both group by {by}) as _groups"
        )
