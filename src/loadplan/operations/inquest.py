"""What became of a session whose runner or agent did not live to record it."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from loadplan.databases.base import Database, DatabaseError, Impatient
from loadplan.databases.pool import Pool
from loadplan.databases.receipts import NoReceiptError
from loadplan.model.errors import InvalidError, plural
from loadplan.model.frames import enclosed, finished
from loadplan.model.project import ProjectFiles
from loadplan.model.secrets import Secrets
from loadplan.model.states import (
    LOST,
    NO_RECEIPT_FOR_PROCESSES,
    NO_ROWS,
    UNKNOWN_OUTCOME,
    Checkpoint,
    Outcome,
    Receipt,
    this_machine,
)
from loadplan.model.topology import FILE_DIALECTS, MEMORY, Connection, Topology, UnresolvedError
from loadplan.scenarios.settling import cut_off, file_connection, settle

PATIENCE_SECONDS = 10  # for a locked file or a dying backend; a restart asks again


class Inquest:
    def __init__(self, files: ProjectFiles, db: str | None) -> None:
        self._files, self._db = files, db
        self._pool = Pool()
        self._unreachable: dict[str, str] = {}
        self.obstacles: dict[str, str] = {}  # by token: why it is not settled

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.close()

    def outcome(self, checkpoint: Checkpoint | None) -> Outcome:
        if not checkpoint:
            return cut_off(NO_RECEIPT_FOR_PROCESSES, None)
        innermost = self._of_innermost(checkpoint)
        return replace(enclosed(checkpoint.frames, innermost), committed=innermost.committed)

    def _of_innermost(self, checkpoint: Checkpoint) -> Outcome:
        receipt = None
        try:
            receipt = self._settle(checkpoint)
        except NoReceiptError as error:
            return cut_off(str(error), checkpoint)
        except DatabaseError as error:
            if checkpoint.transaction is not None or checkpoint.doubt:  # or it changes nothing, even if it still runs
                self.obstacles[checkpoint.token] = str(error)
                plan = (
                    "A restart first makes sure that it has ended"
                    if checkpoint.doubt
                    else "A restart reads its receipt"
                )
                message = f"it may or may not have committed. {plan}. For now: {error}"
                return Outcome(UNKNOWN_OUTCOME, message, progress=checkpoint.progress, unsettled=True)
        if checkpoint.doubt:
            return cut_off(checkpoint.doubt, checkpoint)
        token = checkpoint.receipt_token if receipt else None
        if receipt and receipt.is_last:
            return replace(finished(receipt.progress), committed=token)
        progress = receipt.progress if receipt else checkpoint.progress
        done = f"only its first {plural(progress.statements, 'statement')}" if progress else "none of its work"
        counts = progress.counts if progress else NO_ROWS
        return Outcome(LOST, f"it was cut off, and {done} committed.", counts, progress, committed=token)

    def _settle(self, checkpoint: Checkpoint) -> Receipt | None:
        if checkpoint.dialect in ("", *FILE_DIALECTS) and checkpoint.transaction is None:
            return None  # its work ended with its process
        if checkpoint.database not in self._unreachable:
            connection = self._connection(checkpoint)
            try:
                if connection.path and checkpoint.machine != this_machine():
                    self._require_mark(self._pool[connection], checkpoint)
                return settle(self._pool[connection], checkpoint, Impatient(PATIENCE_SECONDS))
            except DatabaseError as error:
                self._unreachable[checkpoint.database] = Secrets(connection.secrets).mask(str(error))
        raise DatabaseError(self._unreachable[checkpoint.database])

    def _require_mark(self, database: Database, checkpoint: Checkpoint) -> None:
        """A namesake has no receipt, and would say that nothing committed. A host's name may change, too."""
        with database.client(Impatient(PATIENCE_SECONDS)) as client:
            try:
                database.receipts.read(client, database.receipts.locate(client, ()), checkpoint.mark_token)
            except (LookupError, DatabaseError):
                raise DatabaseError(
                    f"the step ran on {checkpoint.machine}, and {checkpoint.database} here may be another file: it "
                    f"has no trace of the run. Restart there; if it is the same file, set "
                    f"LOADPLAN_AGENT={checkpoint.machine} here."
                ) from None

    def _connection(self, checkpoint: Checkpoint) -> Connection:
        """Passwords are not stored, so it must be one that this project can make, to the very same database."""
        if checkpoint.dialect in FILE_DIALECTS:
            if checkpoint.database != MEMORY and Path(checkpoint.database).exists():
                return file_connection(checkpoint)
            if moved := self._successor(checkpoint):
                return moved
            raise DatabaseError(f"the file {checkpoint.database} is not there.")
        try:
            topology = Topology(self._files.spec, self._files.home, checkpoint.context, self._db or None)
            connection = topology.connection(checkpoint.connection)
        except (UnresolvedError, InvalidError) as error:
            raise DatabaseError(str(error)) from None
        if connection.identity != checkpoint.database and connection != self._successor(checkpoint):
            raise DatabaseError(
                f"connection '{connection.name}' here is not {checkpoint.database}, where the step ran."
            )
        return connection

    def _successor(self, checkpoint: Checkpoint) -> Connection | None:
        """The project's own connection, if it has the run's data under a new address: after a fail-over or a move."""
        from loadplan.operations.runs.value_marks import has_trace_of

        with suppress(UnresolvedError, InvalidError, DatabaseError):
            connection = Topology(self._files.spec, self._files.home, checkpoint.context).connection(
                checkpoint.connection
            )
            owner = checkpoint.token.partition("-")[0]
            if not self._db and has_trace_of(owner, self._pool, connection, Impatient(PATIENCE_SECONDS)):
                return connection
        return None

    def prune_if_settled(self, outcomes: Iterable[Outcome], owner: str) -> None:
        if not any(outcome.unsettled for outcome in outcomes):
            self._pool.prune_receipts(owner)
