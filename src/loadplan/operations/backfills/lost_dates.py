"""Whether the databases have a load date. They may have lost one that the repository has on record, or the reverse."""

from collections.abc import Callable
from contextlib import closing
from datetime import date
from functools import partial
from typing import Literal, TypeVar

from loadplan.databases.base import Database, DatabaseError, Impatient, Watcher
from loadplan.databases.folder import connecting_in
from loadplan.databases.marks import read_marks
from loadplan.databases.pool import Pool
from loadplan.model.errors import RefusedError
from loadplan.model.secrets import Secrets
from loadplan.model.topology import Connection, Topology, UnresolvedError
from loadplan.operations.backfills.status import backfills_of
from loadplan.operations.runs.load_marks import LoadedDates, Presence, series_of_origin
from loadplan.operations.workspace import Workspace
from loadplan.repository.backfills import BackfillArguments
from loadplan.repository.databases import DatesMark, RunDatabases

PATIENCE_SECONDS = 10  # for a file that no run has locked

Extent = Literal["whole", "part", "none"]
_T = TypeVar("_T")


class DatabaseBusyError(Exception):
    """A run may have the file locked."""

    def __init__(self, instance: int) -> None:
        self.instance = instance


class LostDates:
    """Its answers are kept, so that asking again inside a transaction is quick."""

    def __init__(self, workspace: Workspace, context: str | None) -> None:
        self.workspace, self.context = workspace, context
        self._answers: dict[tuple[int, str], dict[str, Presence]] = {}
        self._marks: dict[tuple[Connection, str], dict[str, str]] = {}

    def is_lost(self, instance: int, day: str) -> bool:
        """Whether each database that it wrote has gone back to a time before that."""
        return set(self._presences(instance, day).values()) == {"lost"}

    def lacking(self, instance: int, day: str) -> list[str]:
        """The connections in which its mark should be, and is not."""
        return [name for name, presence in self._presences(instance, day).items() if presence in ("lost", "unknown")]

    def marked(self, arguments: BackfillArguments, day: str) -> dict[str, Extent]:
        """By connection: how much of the date the backfill's databases say that they have."""
        found: dict[str, Extent] = {}
        for connection in filter(None, (self._connection(*key) for key in arguments.targets)):
            marks, when = [self._read(connection, each, day) for each in arguments.series], date.fromisoformat(day)
            if any(each.has_whole(when) for each in marks):
                found[connection.name] = "whole"
            else:
                found[connection.name] = "part" if any(each.has(when) for each in marks) else "none"
        return found

    def _presences(self, instance: int, day: str) -> dict[str, Presence]:
        if (instance, day) not in self._answers:
            marks = RunDatabases(self.workspace.repository.store).dates_marks(instance)
            purged = [] if marks else backfills_of(self.workspace).purged_loads_of_date(self.context, day)
            marks = next((load.marks for _, load in purged if load.instance_id == instance), marks)
            self._answers[instance, day] = dict(filter(None, (self._ask(mark, day) for mark in marks)))
        return self._answers[instance, day]

    def _ask(self, mark: DatesMark, day: str) -> tuple[str, Presence] | None:
        if not (connection := self._connection(mark.context, mark.connection)):
            return None
        if not (mark.origin and connection.receipts):
            return connection.name, "unmarked"
        dates = self._read(connection, series_of_origin(mark.origin), day)
        return connection.name, dates.presence(date.fromisoformat(day), mark.origin)

    def _connection(self, context: str, name: str) -> Connection | None:
        files = self.workspace.files
        try:
            return Topology(files.spec, files.home, context or None).connection(name)
        except UnresolvedError:  # the project no longer has it
            return None

    def _read(self, connection: Connection, series: str, day: str) -> LoadedDates:
        if (connection, series) not in self._marks:
            self._marks[connection, series] = self.ask(connection, day, partial(read_marks, prefixes=[series]))
        return LoadedDates(series, self._marks[connection, series])

    def ask(self, connection: Connection, day: str, question: Callable[[Database, Watcher], _T]) -> _T:
        live = self.workspace.repository.live_runs() if connection.path else []
        try:
            with connecting_in(self.workspace.folder, connection), closing(Pool()) as pool:
                return question(pool[connection], Impatient(0 if live else PATIENCE_SECONDS))
        except DatabaseError as error:
            if live:
                raise DatabaseBusyError(live[0].instance_id) from None
            cause = Secrets(connection.secrets).mask(str(error))
            raise RefusedError(f"cannot tell whether '{connection.name}' has {day}: {cause}") from None
