"""What stands between a SQL session's commits and a crash: checkpoints before the work, and receipts inside it."""

import time
from collections.abc import Container, Iterable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from loadplan.databases.base import Client, Database, DatabaseError, Impatient
from loadplan.databases.receipts import Book, NoReceiptError
from loadplan.model.states import NO_RECEIPT_FOR_PROCESSES, Checkpoint, Progress, Receipt, this_machine
from loadplan.model.topology import MEMORY, Connection
from loadplan.scenarios.program import Program
from loadplan.scenarios.session import CancelledError, Session
from loadplan.scenarios.settling import settle
from loadplan.sql.script import Unit

SETTLE_SECONDS = 120  # how long a session waits for its server to come back; a restart can still ask later


def nothing_begun(token: str, resume: Progress | None) -> Checkpoint:
    return Checkpoint(token, "", None, "", "", resume)


def first_checkpoint(
    program: Program, token: str, resume: Progress | None, marked: Container[str] = ()
) -> Checkpoint | None:
    """Written with the session's start. It is right for most scripts, which then need no other.

    It names no transaction in a file that is not among those `marked`, as another machine could not settle that.
    """
    if not (script := program.script) or not (connection := program.connection):
        # A routine does its work through parts, each of which says so first.
        is_process = program.language in ("shell", "python")
        return None if is_process else nothing_begun(token, resume)
    units = script.units_from(resume.statements if resume else 0)
    first = next((unit for unit in units if script.changes(unit)), None)
    is_ready = not _switched_off(connection) and (not connection.path or connection.identity in marked)
    transaction = first.start if first and first.mode == "transaction" and is_ready else None
    return Checkpoint(
        token,
        connection.name,
        program.topology.context,
        connection.dialect,
        connection.identity,
        resume,
        transaction,
        machine=this_machine(),
    )


def checkpoint_of_part(session: Session, program: Program) -> None:
    """Before a part of a procedure or package starts."""
    if earlier := session.checkpoint:
        marked = () if earlier.transaction is None else (earlier.database,)
        own = first_checkpoint(program, earlier.token, session.resume, marked)
        own = own or Checkpoint(earlier.token, "", None, "", "", doubt=NO_RECEIPT_FOR_PROCESSES)
        session.save(replace(own, frames=session.frames, part=earlier.part + 1))


def _switched_off(connection: Connection) -> str | None:
    if connection.path == MEMORY:
        return "the database is in memory"
    return None if connection.receipts else f"connection '{connection.name}' has 'receipts: false'"


class Guard:
    """One session's. Work that is not recorded as a session, such as a refresh, has no checkpoint and no receipts."""

    def __init__(self, database: Database, session: Session) -> None:
        self.database, self.session = database, session
        self.book: Book | None = None  # of the transaction under way

    def before_script(self, client: Client, writes: bool) -> None:
        if not (checkpoint := self.session.checkpoint):
            return
        connection, receipts = self.database.connection, self.database.receipts
        receipts.sign(client, checkpoint.token)
        if writes and connection.receipts and not connection.path:
            # Once the script has set a role, the table would be made or judged with rights that recovery does not have.
            with suppress(NoReceiptError), self.session.interruptible(client.interrupt):
                receipts.book(client)

    def before_transaction(
        self, client: Client, unit: Unit, statements: Iterable[str], progress: Progress | None
    ) -> None:
        if not self.session.checkpoint:
            return
        try:
            if reason := _switched_off(self.database.connection):
                raise NoReceiptError(reason)
            with self.session.interruptible(client.interrupt):
                self.book = self.database.receipts.book(client, statements)
        except NoReceiptError as error:
            self.before_doubtful_work(str(error), progress)
        else:
            if self.database.connection.path:
                self.database.receipts.mark(client, self.book, self.session.checkpoint.mark_token)
            self._save(progress, unit.start, None)

    def before_doubtful_work(self, reason: str, progress: Progress | None) -> None:
        self.book = None
        self._save(progress, None, reason)

    def before_harmless_work(self, progress: Progress | None) -> None:
        """An earlier receipt still tells all there is to know. An earlier doubt is over."""
        self.book = None
        if self.session.checkpoint and self.session.checkpoint.doubt:
            self._save(progress, None, None)

    def _save(self, progress: Progress | None, transaction: int | None, doubt: str | None) -> None:
        if checkpoint := self.session.checkpoint:
            database = (self.book and self.book.file) or self.database.connection.identity
            self.session.save(
                replace(checkpoint, database=database, progress=progress, transaction=transaction, doubt=doubt)
            )

    def leave_receipt(self, client: Client, receipt: Receipt) -> None:
        if self.book and (checkpoint := self.session.checkpoint):
            try:
                self.database.receipts.leave(
                    client, self.book, checkpoint.receipt_token, msgspec.json.encode(receipt).decode()
                )
            except DatabaseError as error:
                self.database.receipts.forget()
                mend = "If the script cannot have one, give its connection 'receipts: false'."
                message = f"cannot write the receipt to {self.book.table}: {error}\n{mend}"
                raise DatabaseError(
                    message, conflict=not error.lost, once=not error.conflict, lost=error.lost
                ) from None

    def has_committed(self, client: Client, error: DatabaseError) -> bool | None:
        """After COMMIT was sent and an error came back. None if that cannot be told."""
        checkpoint = self.session.checkpoint
        if not (self.book and checkpoint):
            return None if error.lost else False
        if not error.lost:  # our own backend has finished with it, so reading is enough
            with suppress(DatabaseError, CancelledError):
                try:
                    return self.database.receipts.read(client, self.book, checkpoint.receipt_token) is not None
                except LookupError:
                    return False
        deadline = time.monotonic() + SETTLE_SECONDS
        # An embedded database that cannot even be read has to be opened anew, which a later command does.
        while not self.database.connection.path and time.monotonic() < deadline:
            try:
                return settle(self.database, checkpoint, Impatient(SETTLE_SECONDS)) is not None
            except (DatabaseError, NoReceiptError):
                if self.session.stopping:
                    break
                self.session.waits("lost its connection at COMMIT, and waits for the server to tell the outcome")
                time.sleep(0.2)
        return None
