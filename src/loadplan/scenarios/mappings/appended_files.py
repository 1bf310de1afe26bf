"""Keeps `append` from loading a file again while the target still has its rows."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
from msgspec import Struct

from loadplan.databases.bulk.base import Column, Port
from loadplan.model.errors import some
from loadplan.model.states import FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.files import FILE, PROBLEM, Files, normalised
from loadplan.scenarios.mappings.date_spellings import by_value
from loadplan.scenarios.mappings.definition import File, TableMapping
from loadplan.scenarios.mappings.restaged_files import RestagedFiles
from loadplan.scenarios.mappings.run_stamps import RUN_VARIABLES, changing_columns
from loadplan.scenarios.mappings.staging import GOOD, Stage
from loadplan.scenarios.mappings.state import entry_for
from loadplan.scenarios.mappings.target import Target
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import literal

NEW_FILES = "new_files"
_SUBJECT = "appended"
_MOST_FILES = 10_000
_CONSTANT = re.compile(r"\W*(?:\w*'(?:[^']|'')*'|[\d.]+)\W*")


class _Load(Struct, array_like=True):
    """Of one file."""

    number: int
    path: str  # a hash
    size: int
    checksum: int
    day: str
    rows: int
    table_rows: int  # after the load
    deleted: int  # the sum of the falls in the table's row count, up to this load
    labels: str = ""  # a hash of the mapping's constant columns


class AppendedFiles:
    """A known file loads again only if the table has lost as many rows as the file gave, and has none equal to them.

    Neither is proof by itself: a purge deletes other rows, and an update changes the file's.
    """

    def __init__(self, mapping: TableMapping, target: Target, port: Port, session: Session) -> None:
        self._mapping, self._target, self._port, self._session = mapping, target, port, session
        self._day = str(session.values["load_date"])
        self._labels = ""
        self._files: dict[str, tuple[str, int, int]] = {}  # each with its path's hash, its size and its checksum
        self._rows = Counter[str]()  # by file
        self._number = self._table_rows = self._deleted = 0
        self._outdated: list[str] = []
        self._unproven: list[str] = []
        self._known: dict[str, str] = {}  # files, each with how it relates to the loaded one
        self._copies: dict[str, str] = {}  # files, each with an equal one of this load
        self._restaged = RestagedFiles(session, target.state)

    @property
    def has_doubts(self) -> bool:
        """Whether the rows must be staged for `check`."""
        return bool(self._known or self._copies or self._restaged.repeats)

    def look_up(self, source: File, files: Files) -> None:
        """Call it before the table is changed."""
        mapping = self._mapping
        if self._session.feeds:
            self._restaged.look_up(source, files, self._constants())
        if mapping.mode != "append" or mapping.allows_repeats:
            return
        stored = dict(sorted(self._target.state.all_of(_SUBJECT, _Load).items(), key=lambda each: each[1].number))
        if self._target.columns and not self._target.state.problem:
            self._table_rows = int(self._port.run(f"select count(*) from {mapping.table}")[0][0])
        if last := max(stored.values(), key=lambda load: (load.number, load.table_rows), default=None):
            self._number, self._deleted = last.number, last.deleted + max(last.table_rows - self._table_rows, 0)
        if not self._table_rows:
            self._outdated, stored = list(stored), {}
        elif len(stored) > _MOST_FILES * 1.1:  # many at once, so that parallel loads seldom delete the same entry
            self._outdated = list(stored)[:-_MOST_FILES]
        self._labels = self._constants()
        earlier = self._earlier_loads(files, stored)
        is_dated = any("load_date" in each.program.uses for each in mapping.columns.values())
        is_snapshot = is_dated and len(files.sources) == 1 and not glob.has_magic(source.path)
        rows = 0
        for entry, load in reversed(stored.items()):
            if entry in earlier and not (is_snapshot and load.day != self._day):
                rows += load.rows
                if self._deleted - load.deleted < rows:
                    self._unproven.append(earlier[entry])
                else:
                    self._outdated.append(entry)

    def counted(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if (self._files or self._session.feeds) and len(batch):
                self._rows[batch[FILE][0].as_py()] += len(batch)  # a batch is from one file
            yield batch

    def check(self, stage: Stage, loaded: Mapping[str, Column]) -> None:
        if copy := next((name for name in self._copies if self._rows[name]), None):
            problem = f"{self._copies[copy]} and {copy} have the same content, so append would load their rows twice."
            self._refuse(problem, "Nothing was loaded. Move one of them away, and restart.\n")
        if repeat := next((problem for name, problem in self._restaged.repeats if self._rows[name]), None):
            self._refuse(repeat, "Nothing was loaded. Move loaded files away, or wait for the new file, and restart.\n")
        if self._files and self._mapping.rejects:
            good = f"select {FILE}, count(*) from {stage.table} where {GOOD} group by {FILE}"
            self._rows = Counter({name: int(rows) for name, rows in self._port.run(good)})
        unproven = sorted({name for name in self._unproven if self._rows[name]})
        if not self._known or not (repeated := unproven or self._repeated(stage, loaded)):
            return
        table, relation = self._mapping.table, self._known[repeated[0]]
        names = some([name for name in repeated if self._known[name] == relation])
        problem = f"{table} still has rows of {names}, which an earlier load appended {relation}."
        advice = (
            "Nothing was loaded. Move loaded files away, or wait for the new file, and restart.\n"
            "To load a corrected or grown file, delete its rows first, or write 'mode: merge' with a key.\n"
            "To load each date's own file, put ${load_date} in the path.\n"
        )
        self._refuse(problem, advice)
        self._outdated = []

    def save(self, inserts: int) -> None:
        number, total = self._number + 1, self._table_rows + inserts
        new = {
            entry_for(_SUBJECT, repr((file, number))): _Load(
                number, *file, self._day, rows, total, self._deleted, self._labels
            )
            for name, file in self._files.items()
            if (rows := self._rows[name])
        }
        self._target.state.exchange(self._outdated, new)
        self._restaged.save(self._rows)

    def _earlier_loads(self, files: Files, stored: Mapping[str, _Load]) -> dict[str, str]:
        """The entries whose rows these files repeat, each with its file."""
        by_content, found = defaultdict[tuple[int, int], list[str]](list), {}
        for entry, load in stored.items():
            by_content[load.size, load.checksum].append(entry)
        sizes = sorted({load.size for load in stored.values()})
        # Only a key or an unchanged row tells a correction from the day's next delivery.
        todays = {load.path for load in stored.values() if load.day == self._day and not self._mapping.key}
        firsts: dict[tuple[int, int], str] = {}
        for name in (each.name for each in files.sources):
            path, checksums = entry_for("path", files.place(name)), files.checksums(name, sizes)
            size = max(checksums)
            self._files[name] = path, size, checksums[size]
            if (first := firsts.setdefault((size, checksums[size]), name)) != name:
                self._copies[name] = first
            if path in todays:
                self._known[name] = f"for {self._day} too, with other content"
            for entry in (entry for content in checksums.items() for entry in by_content.get(content, ())):
                if stored[entry].path != path and stored[entry].labels != self._labels:
                    continue
                relation = "with the same content" if stored[entry].size == size else "before it grew"
                self._known[name] = relation if stored[entry].path == path else f"under another name, {relation}"
                found[entry] = name
        return found

    def _constants(self) -> str:
        """Two senders' files may be equal. A constant such as `vendor: "'a'"` tells their rows apart."""
        constants = sorted(
            (normalised(name), sql)
            for name, each in self._mapping.columns.items()
            if not {"load_date", *RUN_VARIABLES}.intersection(each.program.uses)
            and _CONSTANT.fullmatch(sql := each.sql(self._session).strip())
        )
        return entry_for("labels", repr(constants)) if constants else ""

    def _refuse(self, problem: str, advice: str) -> None:
        advice += "If the same file may be appended again, add 'allow_repeats: true'. To allow that only this once"
        fail_unless_accepted(self._session, FailedCheck(NEW_FILES, self._mapping.table), problem, advice)

    def _repeated(self, stage: Stage, loaded: Mapping[str, Column]) -> list[str]:
        """The known files with a row that the table has. Grouping takes nulls as equal, and needs no index."""
        port = stage.port

        def comparable(value: str, column: Column) -> str:
            # Some types have no equality. SQLite has none of those, and spells equal numbers in two ways.
            return by_value(port, value, column) if port.dialect == "sqlite" else port.printable(value, column)

        changing = changing_columns(self._mapping, port.dialect)
        names = [name for name in loaded if name not in changing or loaded[name].kind == pa.date32()]
        new = {name: comparable(stage.value(name, loaded), loaded[name]) for name in names}
        old = {name: comparable(port.quote(loaded[name].name), loaded[name]) for name in names}
        files = ", ".join(literal(name, port.dialect) for name in self._known)
        staged = f"from {stage.table} where {PROBLEM} is null and {FILE} in ({files})"
        # A constant, such as the load date, spares grouping the whole table.
        narrowed = ["true"]
        for name in (name for name in map(normalised, self._mapping.columns) if name in new):
            values = port.run(f"select distinct {new[name]} {staged} limit 2")
            if len(values) == 1 and isinstance(values[0][0], str | int):
                narrowed.append(f"{old[name]} = {literal(values[0][0], port.dialect)}")
        kept = f"from {self._mapping.table} where {' and '.join(narrowed)}"
        if not names or not port.run(f"select 1 {kept} limit 1"):
            return []
        aliases = [f"_{number}" for number in range(len(names))]
        named = ", ".join(f"{value} as {alias}" for value, alias in zip(new.values(), aliases, strict=True))
        both = f"select {FILE} as _file, {named} {staged} union all select null, {', '.join(old.values())} {kept}"
        shared = (
            f"select min(_file) as _file from ({both}) as _both "
            f"group by {', '.join(aliases)} having count(_both._file) between 1 and count(*) - 1"
        )
        return sorted(name for (name,) in port.run(f"select distinct _file from ({shared}) as _shared"))
