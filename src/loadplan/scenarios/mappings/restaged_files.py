"""Keeps a mapping from staging a file again if a later step has appended its rows, and would do so once more."""

import glob
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Port
from loadplan.model.feeds import FileFeed
from loadplan.scenarios.files import Files
from loadplan.scenarios.mappings.definition import File
from loadplan.scenarios.mappings.state import STAGED, TargetState, entry_for
from loadplan.scenarios.session import Session

_MOST_FILES = 10_000


class _Staging(Struct, array_like=True):
    """Of one file, for one table that its rows are appended to."""

    timestamp: str  # of the instance, whose number a new repository would give out again
    instance: int
    label: str
    size: int
    checksum: int
    day: str


def with_emptiness(feed: FileFeed, port: Port) -> FileFeed:
    """Call it outside the mapping's transaction, where the witness would take the mapping for the table's reader."""
    with suppress(DatabaseError):  # a table that cannot be read counts as one with rows
        if feed.sql_name and not port.columns(feed.sql_name):
            return replace(feed, is_empty=feed.is_created)
        if feed.sql_name:
            return replace(feed, is_empty=not port.run(f"select 1 from {feed.sql_name} limit 1"))
    return feed


class RestagedFiles:
    def __init__(self, session: Session, state: TargetState) -> None:
        self._session, self._state = session, state
        self._new: list[tuple[str, _Staging]] = []
        self._outdated: list[str] = []
        self.repeats: list[tuple[str, str]] = []  # files, each with why it must not be staged

    def look_up(self, source: File, files: Files, constants: str) -> None:
        values, feeds = self._session.values, self._session.feeds
        own = str(values["load_timestamp"]), int(values["instance_id"] or 0)
        day, stored = str(values["load_date"]), self._state.all_of(STAGED, _Staging)
        sizes = {each.size for each in stored.values()}
        checksums = {each.name: files.checksums(each.name, sizes) for each in files.sources}
        if len(stored) > _MOST_FILES * 1.1:
            self._outdated = sorted(stored, key=lambda entry: stored[entry].timestamp)[:-_MOST_FILES]
        for feed in feeds:
            label, known = entry_for("label", feed.label + constants), dict[tuple[int, int], str]()
            is_snapshot = feed.date_use == "labels" and len(checksums) == 1 and not glob.has_magic(source.path)
            for entry, each in ((entry, each) for entry, each in stored.items() if each.label == label):
                if feed.is_empty or each.instance in feed.not_appended:
                    self._outdated.append(entry)
                elif (each.timestamp, each.instance) != own and not (
                    feed.date_use == "deletes" if each.day == day else is_snapshot or feed.date_use == "selects"
                ):
                    known[each.size, each.checksum] = f"the file that instance {each.instance} staged"
            for name, found in checksums.items():
                whole = max(found.items())
                if same := next((each for each in found.items() if each in known), None):
                    relation = "has the same content as" if same == whole else "begins with"
                    harm = f"so {feed.step} would append its rows to {feed.table} twice"
                    self.repeats.append((name, f"{name} {relation} {known[same]}, {harm}."))
                known[whole] = name
                self._new.append((name, _Staging(*own, label, *whole, day)))

    def save(self, rows: Mapping[str, int]) -> None:
        new = {entry_for(STAGED, repr(each)): each for name, each in self._new if rows[name]}
        # An instance that stages a file again has the entry already.
        self._state.exchange([*self._outdated, *new], new)
