"""Keeps a file's rows from being stored twice: by one load, by `append`, or by a later step that appends them."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, suppress
from datetime import date, timedelta
from itertools import groupby
from zlib import crc32

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port
from loadplan.model.errors import some
from loadplan.model.feeds import FileFeed
from loadplan.model.states import FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.files import FILE, LINE, Files, normalised
from loadplan.scenarios.mappings.definition import File, TableMapping
from loadplan.scenarios.mappings.row_samples import FEW, REDATED, SAME, Batches, RowSearch, Sample, latest_dates
from loadplan.scenarios.mappings.run_stamps import RUN_VARIABLES, changing_columns
from loadplan.scenarios.mappings.sources import ORIGIN, watched
from loadplan.scenarios.mappings.staging import GOOD, Stage
from loadplan.scenarios.mappings.state import STAGED, entries_of, entry_for
from loadplan.scenarios.mappings.stored_rows import StoredRows
from loadplan.scenarios.mappings.target import Target
from loadplan.scenarios.session import Session

NEW_FILES = "new_files"
_SUBJECT = "appended"
_STAMPS = {"load_date", *RUN_VARIABLES}
_MOST_FILES = 10_000
_RECENT = range(-3, 2)  # days from the load date: back over a weekend, and ahead past midnight
_SAME_DELIVERY = "has the path and the load date of"
_OTHER_DATE = "with only another date"
_SNAPSHOT = "If the file's own date makes its rows new, add a 'key' with that column and those that identify a row.\n"
_CONSTANT = re.compile(r"\W*(?:\w* ?'(?:[^']|'')*'|[\d.]+)\W*")


class _Load(Struct, array_like=True):
    """Of one file, for one table that its rows are appended to."""

    number: int
    path: str  # a hash
    sample: Sample
    columns: str  # a hash of the sampled columns and their types
    day: str
    labels: str  # a hash of what tells equal files apart: the sheet, constant columns, and a later step's table
    timestamp: str  # of the instance, whose number a new repository would give out again
    instance: int
    rows: int  # without the rejected ones
    table_rows: int  # after the load
    deleted: int  # the sum of the falls in the table's row count, up to this load
    columns_made: list[int] = []  # a hash of each loaded column with its expression
    names: list[str] = []  # of the sampled columns that the file had
    dates: list[int] = []  # a hash of each column's highest value, where that is a date near `day`


def with_emptiness(feed: FileFeed, port: Port) -> FileFeed:
    """Call it outside the mapping's transaction, where the witness would take the mapping for the table's reader."""
    with suppress(DatabaseError):  # a table that cannot be read counts as one with rows
        if feed.sql_name and not port.columns(feed.sql_name):
            return replace(feed, is_empty=feed.is_created)
        if feed.sql_name:
            return replace(feed, is_empty=not port.run(f"select 1 from {feed.sql_name} limit 1"))
    return feed


def refuse_copies(search: RowSearch, session: Session, target: str, action: str) -> None:
    for first, (name, relation) in search.copies.items():
        if relation == SAME or search.samples[first].rows > 1:  # one row may be equal by chance
            both = f"{first} and {name} have the same content" if relation == SAME else f"{name} {relation} {first}"
            advice = "Nothing was loaded. Move one of them away, and restart.\n"
            _refuse(session, target, f"{both}, so {action} would load those rows twice.", advice)


def _refuse(session: Session, target: str, problem: str, advice: str) -> None:
    advice += "If the same file may be loaded again, add 'allow_repeats: true'. To allow that only this once"
    fail_unless_accepted(session, FailedCheck(NEW_FILES, target), problem, advice)


class AppendedFiles:
    """A known file loads again only if the table has lost as many rows as the file gave, and has none equal to them.

    Neither is proof by itself: a purge deletes other rows, and an update changes the file's.
    """

    def __init__(self, mapping: TableMapping, target: Target, port: Port, session: Session) -> None:
        self._mapping, self._target, self._port, self._session = mapping, target, port, session
        self._day = str(session.values["load_date"])
        self._instance = str(session.values["load_timestamp"]), int(session.values["instance_id"] or 0)
        self._appends = mapping.mode == "append" and not mapping.allows_repeats
        self._labels = self._columns = ""
        self._is_one_path = self._has_dated_path = False
        stamps = {normalised(name) for name, each in mapping.columns.items() if "load_date" in each.program.uses}
        self._is_stamped, self._is_keyed_by_date = bool(stamps), bool(stamps & {*map(normalised, mapping.key)})
        self._latest = defaultdict[str, dict[str, str]](dict)  # by file and column
        self._names: list[str] = []  # of the sampled columns that the files have
        self._lacking: dict[str, set[str]] = {}  # new paths, each with the columns that only the last load had
        self._paths: dict[str, str] = {}  # hashes, by file
        self._files: dict[str, str] = {}  # the reverse
        self._search = RowSearch({}, ())
        self._rows = Counter[str]()  # by file
        self._number = self._table_rows = self._deleted = 0
        self._appended: dict[str, _Load] = {}  # by entry, oldest first
        self._staged: dict[str, tuple[_Load, FileFeed]] = {}  # by entry, those that the step would append again
        self._outdated: list[str] = []
        self._known: dict[str, str] = {}  # files, each with how it relates to the loaded one
        self._sought: list[_Load] = []  # of those, the loads whose rows must not be in the table
        self._inherited, self._made = dict[str, _Load](), dict[str, int]()
        self._given = {normalised(name): each.sql(session).strip() for name, each in mapping.columns.items()}

    @property
    def has_doubts(self) -> bool:
        """Whether `check` is sure to need the staged rows."""
        return bool(self._known)

    def read(
        self, source: File, files: Files, opened: Callable[[], pa.RecordBatchReader], unused: Collection[str]
    ) -> pa.RecordBatchReader:
        """The files' rows, which are sampled as they pass. Call it before the table is changed."""
        mapping, reader = self._mapping, opened()
        has_parts = mapping.mode == "replace" and len(files.sources) > 1 and not mapping.allows_repeats
        if not (self._appends or self._session.feeds or has_parts):
            return reader
        names = [name for name in reader.schema.names if name not in ORIGIN]
        names = [name for name in names if name not in unused] or names
        kinds = sorted((name, reader.schema.field(name).type == pa.string()) for name in names)
        self._columns = entry_for("columns", repr(kinds))
        self._labels = entry_for("labels", repr((source.options.sheet, self._constants())))
        self._paths = {each.name: entry_for("path", files.place(each.name)) for each in files.sources}
        self._files = {path: name for name, path in self._paths.items()}
        self._is_one_path = len(files.sources) == 1 and not glob.has_magic(source.path)
        self._has_dated_path = bool(re.search(r"\$\{\s*load_date\b", source.path))
        self._names = [name for name in names if files.is_json or name in files.columns]
        if self._appends:
            self._look_up_appended()
        if self._session.feeds:
            self._look_up_staged()
        search, *others = self._searches(names)
        self._search = search
        needs_dates = self._is_stamped or any(feed.date_use == "labels" for feed in self._session.feeds)

        def batches() -> Iterator[pa.RecordBatch]:
            rows: Batches = reader
            for other in others:
                rows = other.read(rows, None)
            with closing(reader):
                for batch in search.read(rows, lambda: watched(opened(), self._session)):
                    if needs_dates:
                        latest = self._latest[batch[FILE][0].as_py()]
                        latest |= {n: max(end, latest.get(n, "")) for n, end in latest_dates(batch).items()}
                    yield batch
            search.repeats.update(repeat for other in others for repeat in other.repeats.items())
            if not (self._is_stamped or self._has_dated_path or any(feed.date_use for feed in self._session.feeds)):
                for entry, found in (redated for each in (search, *others) for redated in each.redated.items()):
                    if search.repeats.setdefault(entry, found)[1] == REDATED:
                        search.stamps[found[0]] += search.days.get(found[0], [])
            self._rows = Counter({name: sample.rows for name, sample in search.samples.items()})

        return pa.RecordBatchReader.from_batches(reader.schema, batches())

    def _searches(self, names: list[str]) -> list[RowSearch]:
        """One that samples the files, then one for each smaller set of columns that they share with earlier files."""
        earlier = self._appended | {entry: load for entry, (load, _) in self._staged.items()}
        samples = defaultdict[tuple[str, ...], dict[str, Sample]](dict)
        key_sql = (self._given.get(name, normalised(name)) for name in self._mapping.key)
        keys = {normalised(word) for sql in key_sql for word in re.findall(r"\w+", sql)}
        for entry, load in earlier.items():
            if entry in self._appended and load.names and keys.intersection(self._names).difference(load.names):
                continue  # the key has gained a column, so the check for whole keys judges the stored rows
            samples[tuple(name for name in self._names if name in load.names or not load.names)][entry] = load.sample
        main = RowSearch(samples.pop(tuple(self._names), {}), names, keys)
        return [main, *(RowSearch(each, columns, keys) for columns, each in samples.items() if columns)]

    def check(self, staged: Callable[[], Stage], loaded: Mapping[str, Column], *, is_written: bool = False) -> None:
        """Call it once all rows are read. `is_written` says that the table has them already."""
        session, table, given = self._session, self._mapping.table, self._given
        self._made = {name: crc32(f"{name} {given.get(name)}".encode()) for name in loaded}
        refuse_copies(self._search, session, table, self._mapping.mode)
        advice = "Nothing was loaded. Move loaded files away, or wait for the new file, and restart.\n"
        for entry, (load, feed) in self._staged.items():
            is_snapshot = feed.date_use == "labels" and load.day != self._day and self._is_replaced(load, entry)
            if not is_snapshot and (found := self._repeat_of(entry, load)):
                harm = f"so {feed.step} would append its rows to {feed.table} twice"
                problem = f"{' '.join(found)} the file that instance {load.instance} staged, {harm}."
                _refuse(session, table, problem, advice + _SNAPSHOT * (found[1] == REDATED))
                break
        if (self._appends or session.feeds) and self._mapping.rejects and self._paths:
            bad = self._port.run(f"select {FILE}, {LINE} from {staged().table} where not ({GOOD})")
            self._rows -= Counter(name for name, _ in bad)
            for name, rows in groupby(sorted(bad), lambda row: row[0]):
                self._search.leave_out(name, {line for _, line in rows})
        if not (repeated := self._unproven()) and self._known:
            repeated = self._repeated(stage := staged(), loaded, is_written)
            if is_written:
                stage.drop()
        if not repeated:
            return
        how = self._known[repeated[0]]
        names = some([name for name in repeated if self._known[name] == how])
        problem = f"{table} still has rows of {names}, which an earlier load appended {how}."
        advice += (
            "To load a corrected or grown file, delete its rows first, or write 'mode: merge' with a key.\n"
            "To load each date's own file, put ${load_date} in the path. For a snapshot, put it in a 'key' column.\n"
        )
        _refuse(session, table, problem, advice + _SNAPSHOT * (_OTHER_DATE in how))
        self._outdated = []

    def save(self, inserts: int) -> None:
        number, total, made = self._number + 1, self._table_rows + inserts, list(self._made.values())
        new = {entry: load for entry, load in self._inherited.items() if entry not in self._outdated}
        subjects = [(STAGED, self._labels_for(feed)) for feed in self._session.feeds]
        for subject, labels in subjects + [(_SUBJECT, self._labels)] * self._appends:
            for name, rows in self._rows.items():
                file = self._paths[name], self._search.samples[name], self._columns, self._day, labels, *self._instance
                entry = entry_for(subject, repr((file, subject == STAGED or number)))
                dates = self._dates(name, self._day)
                new[entry] = _Load(number, *file, rows, total, self._deleted, made, self._names, dates)
        # An instance that stages a file again has the entry already.
        self._target.state.exchange([*self._outdated, *(entry for entry in new if entry.startswith(STAGED))], new)

    def _stored(self, subject: str) -> dict[str, _Load]:
        state = self._target.state
        if not (stored := state.all_of(subject, _Load)) and (self._table_rows or subject == STAGED):
            # It may have been renamed. With another row count, it may be another table, so only its rows can tell.
            stored = state.all_of(subject, _Load, sharing=entries_of(self._mapping))
            if all(load.table_rows != self._table_rows for load in stored.values()):
                stored = {entry: replace(load, rows=0, table_rows=0, deleted=0) for entry, load in stored.items()}
            self._inherited |= stored
        stored = dict(sorted(stored.items(), key=lambda each: each[1].number))
        self._number = max([self._number, *(load.number for load in stored.values())])
        if len(stored) > _MOST_FILES * 1.1:  # many at once, so that parallel loads seldom delete the same entry
            self._outdated += list(stored)[:-_MOST_FILES]
        return stored

    def _look_up_appended(self) -> None:
        if self._target.columns and not self._target.state.problem:
            self._table_rows = int(self._port.run(f"select count(*) from {self._mapping.table}")[0][0])
        stored = self._stored(_SUBJECT)
        if last := max(stored.values(), key=lambda load: (load.number, load.table_rows), default=None):
            self._deleted = last.deleted + max(last.table_rows - self._table_rows, 0)
        if not self._table_rows:
            self._outdated += stored
            return
        self._appended = {
            entry: load for entry, load in stored.items() if load.path in self._files or load.labels == self._labels
        }
        latest = {load.path: load for load in stored.values()}
        # Without ${load_date}, only a key or an unchanged row tells a correction from the day's next delivery.
        todays = {load.path for load in stored.values() if load.day == self._day and not self._mapping.key}
        last = next(reversed(self._appended.values()), None)
        for name, path in self._paths.items():
            if path in todays:
                self._known[name] = f"for {self._day} too, with other content"
            elif path in latest and latest[path].columns != self._columns:  # its sample cannot match
                self._known[name] = "with other columns or types"
            elif last and {*self._names} < {*last.names}:  # nor can this one
                self._known[name], self._lacking[name] = "with more columns", {*last.names} - {*self._names}
                latest[path] = last
            if name in self._known and not self._is_other_snapshot(latest[path]):
                self._sought.append(latest[path])

    def _look_up_staged(self) -> None:
        stored = self._stored(STAGED)
        for feed in self._session.feeds:
            labels = self._labels_for(feed)
            for entry, load in ((entry, load) for entry, load in stored.items() if load.labels == labels):
                is_snapshot = feed.date_use == "labels" and not load.dates and self._is_replaced(load)
                if feed.is_empty or load.instance in feed.not_appended:
                    self._outdated.append(entry)
                elif (load.timestamp, load.instance) != self._instance and not (
                    feed.date_use == "deletes" if load.day == self._day else is_snapshot or feed.date_use == "selects"
                ):
                    self._staged[entry] = load, feed

    def _labels_for(self, feed: FileFeed) -> str:
        return entry_for("labels", feed.label + self._labels)

    def _repeat_of(self, entry: str, load: _Load) -> tuple[str, str] | None:
        """The file that repeats an earlier one, and how. Another file may begin with the same one row by chance."""
        found = self._search.repeats.get(entry)
        is_chance = found and found[1] != SAME and load.sample.rows == 1 and self._paths[found[0]] != load.path
        if found and not is_chance:
            return found
        is_redone = load.day == self._day and (self._is_stamped or self._has_dated_path)
        return (self._files[load.path], _SAME_DELIVERY) if is_redone and load.path in self._files else None

    def _dates(self, name: str, day: str) -> list[int]:
        days = tuple(f"{date.fromisoformat(day) + timedelta(each):%Y%m%d}" for each in _RECENT if self._latest[name])
        return [crc32(end.encode()) for end in self._latest[name].values() if end.replace("-", "").startswith(days)]

    def _is_replaced(self, load: _Load, entry: str = "") -> bool:
        """Whether a later date has its own files. A wildcard may match old ones, and one path may not be refreshed."""
        name, relation = self._search.repeats.get(entry, ("", None))
        is_unchanged = relation == SAME and self._search.is_unchanged(name, load.sample)
        if self._has_dated_path:
            return self._is_one_path or load.path not in self._files
        if self._is_keyed_by_date:
            return self._is_one_path or not (is_unchanged and self._paths[name] == load.path)
        return self._is_one_path and not (is_unchanged and {*load.dates} & {*self._dates(name, load.day)})

    def _is_other_snapshot(self, load: _Load, entry: str = "") -> bool:
        return self._is_stamped and load.day != self._day and self._is_replaced(load, entry)

    def _unproven(self) -> list[str]:
        """Notes the known files, and returns those whose rows the table cannot have lost."""
        rows, unproven = 0, set()
        for entry, load in reversed(self._appended.items()):
            if not (found := self._repeat_of(entry, load)):
                continue
            name, how = found[0], "with the same content" if found[1] == SAME else "before it grew or changed"
            how = f"for {self._day} too, with other content" if found[1] == _SAME_DELIVERY else how
            if found[1] == REDATED:
                how = f"{_OTHER_DATE} in {some(self._search.days.get(name, ['one column']))}"
            if load.path != self._paths[name] and load.labels != self._labels:
                continue
            self._known[name] = how if load.path == self._paths[name] else f"under another name, {how}"
            if not self._is_other_snapshot(load, entry):
                self._sought.append(load)
                rows += load.rows
                if self._deleted - load.deleted >= rows:
                    self._outdated.append(entry)
                elif self._rows[name]:
                    unproven.add(name)
        return sorted(unproven)

    def _constants(self) -> list[tuple[str, str]]:
        """Two senders' files may be equal. A constant such as `vendor: "'a'"` tells their rows apart."""
        own = {normalised(n) for n, e in self._mapping.columns.items() if _STAMPS.intersection(e.program.uses)}
        return sorted((name, sql) for name, sql in self._given.items() if name not in own and _CONSTANT.fullmatch(sql))

    def _comparable(self, loaded: Collection[str]) -> list[str]:
        """The columns that are made as at the earlier loads. Any other may differ in rows that are still there."""
        changing = changing_columns(self._mapping, self._port.dialect).union(*self._lacking.values())
        exported = {column for name in self._known for column in self._search.stamps.get(name, ())}
        changing |= {name for name in loaded if normalised(self._given.get(name, name)) in exported}
        return [n for n in loaded if n not in changing and all(self._made[n] in e.columns_made for e in self._sought)]

    def _repeated(self, stage: Stage, loaded: Mapping[str, Column], is_written: bool) -> list[str]:
        """The known files with a row that the table has."""
        if not (names := self._comparable(loaded)):
            return sorted(self._known)
        stored = StoredRows(stage, self._mapping.table, loaded, names, self._known, is_written)
        if not stored.narrow(self._given):
            return []
        # A date's stamp shows that its rows are still there, whatever the file now holds and whatever was purged.
        todays = {entry: load.rows for entry, load in self._appended.items() if load.day == self._day}
        has_stamp = any(self._day in (sql := self._given.get(n, "")) and _CONSTANT.fullmatch(sql) for n in names)
        gone = todays.keys() & self._outdated
        if has_stamp and gone and not is_written and stored.count() > sum(todays[e] for e in todays.keys() - gone):
            return sorted(self._known)
        equal = stored.equal_rows()
        found = sorted(file for file, n, copies in equal if file not in self._lacking or (n >= FEW and copies == 1))
        return found or (stored.updated_files() if self._appended.keys() & self._outdated else [])
