"""Keeps `append` from loading a file again while the target still has its rows."""

from collections.abc import Mapping
from os.path import normpath

import pyarrow as pa

from loadplan.databases.bulk.base import Column
from loadplan.model.errors import some
from loadplan.model.states import FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.files import FILE, PROBLEM, Files, normalised
from loadplan.scenarios.mappings.definition import File, TableMapping
from loadplan.scenarios.mappings.staging import Stage
from loadplan.scenarios.mappings.state import entry_for
from loadplan.scenarios.mappings.target import Target
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import literal
from loadplan.sql.tokens import words

NEW_FILES = "new_files"
_SUBJECT = "appended"
_MOST_FILES = 10_000
_RUN_VARIABLES = {"load_timestamp", "instance_id", "run_number", "session_id"}
_CHANGING = {
    *("now", "current_timestamp", "localtimestamp", "clock_timestamp", "utc_timestamp", "sysdate", "'now'"),
    *("nextval", "random", "rand", "randomblob", "uuid", "uuidv4", "uuidv7", "gen_random_uuid"),
}


class AppendedFiles:
    """A file is known by its path and its bytes. Only the rows can tell whether a known file would be repeated."""

    def __init__(self, mapping: TableMapping, target: Target, session: Session) -> None:
        self._mapping, self._target, self._session = mapping, target, session
        self._entries: dict[str, str] = {}  # by file
        self._stored: dict[str, int] = {}  # each with the number of its load
        self._outdated: list[str] = []
        self.known: list[str] = []

    def look_up(self, source: File, files: Files) -> None:
        """Call it before the table is changed."""
        if self._mapping.mode != "append" or self._mapping.allows_repeats:
            return
        self._entries = {
            name: entry_for(_SUBJECT, f"{normpath(name)}\0{source.options.sheet}\0{checksum}")
            for name, checksum in files.checksums().items()
        }
        self._stored = self._target.state.numbers(_SUBJECT)
        others = sorted(self._stored.keys() - self._entries.values(), key=self._stored.__getitem__)
        if not self._target.has_rows():
            self._outdated = others
            return
        self.known = [name for name, entry in self._entries.items() if entry in self._stored]
        if len(others) > _MOST_FILES * 1.1:  # many at once, so that parallel loads seldom delete the same entry
            self._outdated = others[:-_MOST_FILES]

    def check(self, stage: Stage, loaded: Mapping[str, Column]) -> None:
        if not self.known or not (repeated := self._repeated(stage, loaded)):
            return
        table = self._mapping.table
        problem = f"{table} still has rows of {some(repeated)}, which an earlier load appended with the same content."
        advice = (
            "Nothing was loaded. Move loaded files away, or wait for the new file, and restart.\n"
            "To load each date's own file, put ${load_date} in the path. To update rows instead, write 'mode: merge'.\n"
            "If the same file may be appended again, add 'allow_repeats: true'. To allow that only this once"
        )
        fail_unless_accepted(self._session, FailedCheck(NEW_FILES, table), problem, advice)

    def save(self) -> None:
        number = max(self._stored.values(), default=0) + 1
        new = [entry for entry in dict.fromkeys(self._entries.values()) if entry not in self._stored]
        self._target.state.exchange(self._outdated, new, number)

    def _repeated(self, stage: Stage, loaded: Mapping[str, Column]) -> list[str]:
        """The known files with a row that the table has. Grouping takes nulls as equal, and needs no index."""
        port = stage.port

        def comparable(value: str, name: str) -> str:
            # Some types have no equality. SQLite has none of those, and spells equal numbers in two ways.
            return value if port.dialect == "sqlite" else port.printable(value, loaded[name])

        names = [name for name in loaded if not self._differs_by_run(name, loaded[name], port.dialect)]
        new = {name: comparable(stage.value(name, loaded), name) for name in names}
        old = {name: comparable(port.quote(loaded[name].name), name) for name in names}
        files = ", ".join(literal(name, port.dialect) for name in self.known)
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

    def _differs_by_run(self, name: str, column: Column, dialect: str) -> bool:
        """Such a column tells when a row was loaded. A date may tell which day's snapshot it belongs to."""
        given = next((each for output, each in self._mapping.columns.items() if normalised(output) == name), None)
        if not given or column.kind == pa.date32():
            return False
        used = {token.text.lower() for token in words(given.sql(self._session), dialect)}
        return "date" not in used and bool(used & _CHANGING or _RUN_VARIABLES.intersection(given.program.uses))
