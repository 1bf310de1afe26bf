"""Which databases each run has written, and what it has left there."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from loadplan.model.states import Checkpoint
from loadplan.repository.records import Run, checkpoint_from
from loadplan.repository.store import Store

DatabaseState = Literal["unchanged", "marked", "unmarked"]


class RunDatabase(Struct, frozen=True):
    run: int  # its number
    owner: str  # which starts the tokens of its receipts
    context: str
    connection: str
    address: str
    is_override: bool
    state: DatabaseState | None
    is_done: bool  # the run
    dates_origin: str | None  # if the run has succeeded there; empty if it could not mark that


class DatesMark(Struct, frozen=True):
    """Where a database says that it has an instance's load date."""

    context: str
    connection: str
    origin: str  # empty if it does not


class FinishedSession(Struct, frozen=True):
    step: str
    connection: str | None
    rows: int | None
    checkpoint: Checkpoint | None  # its last
    is_whole: bool  # if not, it failed after committing a part


class RunDatabases:
    def __init__(self, store: Store) -> None:
        self.store = store

    def add(self, run: Run, rows: Iterable[tuple[str, str, str, bool]]) -> None:
        """Inside a transaction. Each row has the context, the connection, the address and `is_override`."""
        self.store.send_many("add_run_database", [(run.id, *row) for row in rows])

    def set_state(self, run: Run, context: str, connection: str, state: DatabaseState) -> None:
        with self.store.transaction("own"):
            self.store.send("set_run_database_state", (state, run.id, context, connection))

    def set_dates_origin(self, run: Run, context: str, connection: str, origin: str) -> None:
        with self.store.transaction("own"):
            self.store.send("set_dates_origin", (origin, run.id, context, connection))

    def dates_marks(self, instance: int) -> list[DatesMark]:
        rows = (row for row in self.of(instance) if row.dates_origin is not None)
        origins = {(row.context, row.connection): row.dates_origin or "" for row in rows}
        return [DatesMark(*key, origin) for key, origin in origins.items()]

    def marked_loads(
        self, project: str, key: tuple[str, str], address: str, is_override: bool
    ) -> list[tuple[int, str, str]]:
        """The recent instances that have marked their date in that database, latest first, with the date and origin."""
        given = {"project": project, "context": key[0], "connection": key[1], "address": address}
        rows = self.store.rows("marked_loads", given | {"is_override": is_override})
        return [(number, str(day), origin) for number, day, origin in rows]

    def of(self, instance: int) -> list[RunDatabase]:
        """In the order of its runs."""
        rows = self.store.rows("databases_of_instance", (instance,))
        return [RunDatabase(r[0], r[1], r[2], r[3], r[4], bool(r[5]), r[6], bool(r[7]), r[8]) for r in rows]

    def instance_of(self, owner: str) -> int | None:
        """That of the run with this owner, in any project."""
        return next((row[0] for row in self.store.rows("instance_of_owner", (owner,))), None)

    def has_receipts(self, run: Run) -> bool:
        """Whether a restart will look for some of them."""
        sessions = self.finished_sessions(run.instance_id, run.number)
        written = {last.database for each in sessions if (last := each.checkpoint) and last.transaction is not None}
        return any(row.address in written for row in self.of(run.instance_id))

    def finished_sessions(self, instance: int, number: int) -> list[FinishedSession]:
        rows = self.store.rows("finished_sessions", (instance, number))
        found = (FinishedSession(row[0], row[1], row[2], checkpoint_from(row[3]), bool(row[4])) for row in rows)
        return [each for each in found if each.is_whole or (each.checkpoint and each.checkpoint.progress)]
