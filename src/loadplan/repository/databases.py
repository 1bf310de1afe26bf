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

    def of(self, instance: int) -> list[RunDatabase]:
        """In the order of its runs."""
        rows = self.store.rows("databases_of_instance", (instance,))
        return [RunDatabase(row[0], row[1], row[2], row[3], row[4], bool(row[5]), row[6], bool(row[7])) for row in rows]

    def failed_instance(self, owner: str) -> int | None:
        """That of the run with this owner, if the run ended in an error."""
        return next((row[0] for row in self.store.rows("failed_instance_of_owner", (owner,))), None)

    def has_receipts(self, run: Run) -> bool:
        """Whether a restart will look for some of them."""
        sessions = self.finished_sessions(run.instance_id, run.number)
        written = {last.database for each in sessions if (last := each.checkpoint) and last.transaction is not None}
        return any(row.address in written for row in self.of(run.instance_id))

    def finished_sessions(self, instance: int, number: int) -> list[FinishedSession]:
        rows = self.store.rows("finished_sessions", (instance, number))
        found = (FinishedSession(row[0], row[1], row[2], checkpoint_from(row[3]), bool(row[4])) for row in rows)
        return [each for each in found if each.is_whole or (each.checkpoint and each.checkpoint.progress)]
