"""A kept value's mark: a copy of it in each database that it describes, which goes wherever the data goes.

The repository and a database cannot commit as one. So the repository first accepts the new mark's stamp beside the old
one, then the database gets the mark, and then the repository drops the old stamp. After a kill at any point, the
database has a stamp that the repository accepts. Any other stamp shows that one of the two has been replaced.
"""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct

from loadplan.databases.base import DatabaseError, Watcher
from loadplan.databases.marks import read_marks, write_marks
from loadplan.databases.pool import Pool
from loadplan.databases.receipts import NoReceiptError
from loadplan.model.topology import Connection
from loadplan.operations.runs.targets import TargetDatabase
from loadplan.repository.kept_values import NO_MARK, KeptValues, Placement, Tracking, ValueKey
from loadplan.repository.repository import Repository

_PREFIX = "kept-"
_ROW_CHARACTERS = 900  # a receipt's outcome holds 1,000
_OWNER_DIGITS = 12
LaterRows = Literal["none", "some", "unknown"]  # that an unfinished instance has loaded past the value


class ValueMark(Struct, frozen=True, omit_defaults=True):
    """Stored as JSON in users' databases, so new fields need defaults."""

    series: str
    stamp: str  # its serial number, then the start of its writer's token
    project: str
    context: str
    home: str
    name: str
    value: str | None = None
    at: float | None = None  # when the value was stored; None if there is none, so that the default holds
    loading: int | None = None  # the instance that may have loaded rows which the value does not account for
    code: str = ""
    tables: list[str] | None = None
    has_later_rows: bool = False  # that instance is known to have loaded some

    @property
    def serial(self) -> int:
        return int(self.stamp[:10])

    def key(self, db: str) -> ValueKey:
        return ValueKey(self.project, self.context, db, self.home, self.name)

    def rows(self) -> dict[str, str]:
        text = json.dumps(msgspec.to_builtins(self), separators=(",", ":"))  # ASCII, as MariaDB's table is
        starts = enumerate(range(0, len(text), _ROW_CHARACTERS))
        return {f"{_PREFIX}{self.series}-{self.stamp}-{n:06}": text[at : at + _ROW_CHARACTERS] for n, at in starts}


def read_value_marks(pool: Pool, connection: Connection, watcher: Watcher) -> dict[str, ValueMark]:
    """By series, the latest of each: a paused runner may add an older one at any time."""
    texts: dict[str, str] = defaultdict(str)
    for token, part in sorted(read_marks(pool[connection], watcher, [_PREFIX]).items()):
        texts[token.rpartition("-")[0]] += part
    marks = {}
    for text in texts.values():
        with suppress(msgspec.DecodeError):  # a damaged mark is a missing one
            mark = msgspec.json.decode(text, type=ValueMark)
            marks[mark.series] = mark
    return marks


def has_trace_of(owner: str, pool: Pool, connection: Connection, watcher: Watcher) -> bool:
    """Whether that run has left a receipt or a mark there."""
    tokens = read_marks(pool[connection], watcher, [owner, _PREFIX])
    return any(token.startswith(owner) or token.rpartition("-")[0].endswith(owner[:_OWNER_DIGITS]) for token in tokens)


class TrackedValue(Struct):
    """A kept value, with the databases that are to have its mark."""

    key: ValueKey
    tracking: Tracking
    targets: list[TargetDatabase]
    later_rows: LaterRows = "unknown"


def publish(
    repository: Repository, values: Sequence[TrackedValue], pool: Pool, watcher: Watcher, *, takes_over: bool
) -> dict[str, str]:
    """Mark the databases with the repository's values. Returns, by connection, why an older mark had to stay.

    Unless it `takes_over`, it leaves out the values that another writer has taken over since.
    """
    kept, marks = KeptValues(repository.store), dict[ValueKey, ValueMark]()

    def announce() -> None:
        marks.clear()
        with repository.transaction():
            for each in values:
                stored = kept.tracking(each.key) or Tracking()
                if takes_over or stored.writer == each.tracking.writer:
                    each.tracking.serial = max(each.tracking.serial, stored.serial) + 1
                    marks[each.key] = _announce(kept, each)

    def confirm() -> None:
        with repository.transaction():
            for each in values:
                if each.key in marks and (stored := kept.tracking(each.key)) and stored.serial == each.tracking.serial:
                    kept.track(each.key, each.tracking)

    repository.store.patiently(announce)
    by_connection: dict[Connection, list[TrackedValue]] = defaultdict(list)
    for each in (each for each in values if each.key in marks):
        for target in (target for target in each.targets if target.takes_marks):
            by_connection[target.connection].append(each)
    problems = {}
    for connection, group in by_connection.items():
        placements = [(each.tracking.placements[connection.name], marks[each.key]) for each in group]
        try:
            _write(pool, connection, watcher, [mark for _, mark in placements])
        except (DatabaseError, NoReceiptError) as error:
            if any(placement.is_marked for placement, _ in placements):
                problems[connection.name] = str(error)
            for placement, mark in placements if isinstance(error, NoReceiptError) else ():
                placement.stamps.remove(mark.stamp)
        else:
            for placement, mark in placements:
                placement.stamps = [mark.stamp]
    if by_connection:
        repository.store.patiently(confirm)
    return problems


def _announce(kept: KeptValues, each: TrackedValue) -> ValueMark:
    key, tracking, stored = each.key, each.tracking, kept.value(each.key)
    tracking.series = tracking.series or os.urandom(12).hex()
    stamp = f"{tracking.serial:010}{tracking.writer[:_OWNER_DIGITS]}"
    for target in each.targets:
        earlier = tracking.placements.get(target.connection.name)
        stamps = [*(earlier.stamps if earlier else [NO_MARK]), stamp] if target.takes_marks else [NO_MARK]
        tracking.placements[target.connection.name] = Placement(target.address, stamps)
    kept.track(key, tracking)
    place = key.project, key.context, key.home, key.name
    value, at = (stored.value, stored.at) if stored else (None, None)
    loading, use = None if each.later_rows == "none" else tracking.loading, (tracking.code, tracking.tables)
    return ValueMark(tracking.series, stamp, *place, value, at, loading, *use, each.later_rows == "some")


def _write(pool: Pool, connection: Connection, watcher: Watcher, marks: list[ValueMark]) -> None:
    stamps = {f"{_PREFIX}{mark.series}": mark.stamp for mark in marks}

    def is_replaced(token: str) -> bool:
        series, _, stamp = token.rpartition("-")[0].rpartition("-")
        return series in stamps and stamp <= stamps[series]

    rows = {token: text for mark in marks for token, text in mark.rows().items()}
    write_marks(pool[connection], watcher, rows, is_replaced)
