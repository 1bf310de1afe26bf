"""What every adapter provides, and the pooling that they share."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime
from itertools import islice
from math import ceil
from pathlib import Path
from typing import IO, Any, Protocol

from msgspec import Struct

from loadplan.databases.errors import DatabaseError as DatabaseError
from loadplan.databases.receipts import Receipts
from loadplan.databases.witnesses.base import NO_WITNESS, Witness
from loadplan.model.errors import Mistakes, Place
from loadplan.model.states import NO_ROWS, UNKNOWN_COUNTS, Counts
from loadplan.model.topology import Connection
from loadplan.sql.placeholders import holes, literal, render
from loadplan.sql.script import Script, read_script
from loadplan.sql.statements import ROW_CHANGES, Statement, is_session_setting

Row = tuple[Any, ...]
_POLL_SECONDS = 0.02
ABORTED = "a statement failed inside the function's transaction, so none of its work can commit."


class Watcher(Protocol):
    """Whoever a client works for."""

    def log(self, text: str) -> None:
        """What the database says on the side."""
        return

    def wait(self, seconds: float, reason: str) -> None:
        """Pause and say why. Raises if the work is cancelled meanwhile."""

    def raise_if_cancelled(self) -> None:
        """After an error, which a cancel may have caused."""
        return

    def interruptible(self, interrupt: Callable[[], None]) -> AbstractContextManager[None]:
        """Work that a cancel ends by calling `interrupt`."""
        return nullcontext()


class Impatient(Watcher):
    """It waits that many seconds in all, and then gives up."""

    def __init__(self, patience: float = 0) -> None:
        self._left = patience

    def wait(self, seconds: float, reason: str) -> None:
        self._left -= seconds
        if self._left < 0:
            raise DatabaseError(reason.replace("waits for", "would have to wait for"))
        if seconds:
            time.sleep(seconds)


class Result(Struct, frozen=True):
    counts: Counts
    columns: list[str] = []
    rows: list[Row] = []  # the first few
    total: int = 0
    inexact: bool = False  # a column has a type that Python's values cannot stand for exactly


class Contents(Struct, frozen=True):
    """What a database holds, as far as the order of scripts depends on it."""

    search_path: list[str] = []
    databases: dict[str, str | None] = {}  # by name, its own first; with their files, if they have any
    user: str = ""
    # Each has a database, a schema, a name, and DDL if that tells what else it uses. A schema itself has the name "".
    objects: list[Row] = []


def counted(statement: Statement, count: int | None) -> Counts:
    """A driver's one row count, put in the right column."""
    if statement.action not in ROW_CHANGES:
        return NO_ROWS
    if count is None or count < 0:
        return Counts(0, 0, 0, None, 0) if statement.action == "truncate" else UNKNOWN_COUNTS
    match statement.action:
        case "insert" | "create_as":
            return Counts.of(inserts=count)
        case "update":
            return Counts.of(updates=count)
        case "delete" | "truncate":
            return Counts.of(deletes=count)
        case "merge":
            return Counts(rows=count, errors=0) if count else NO_ROWS
    return UNKNOWN_COUNTS


def first_rows(rows: Iterable[Row], keep: int | None) -> tuple[list[Row], int]:
    """Some rows, and how many there are. All are read, since a query can fail on its last."""
    iterator = iter(rows)
    kept = list(islice(iterator, keep))
    return kept, len(kept) + sum(1 for _ in iterator)


class Client(ABC):
    """One session's connection. Only `interrupt` may be called from another thread."""

    driver: Any  # the DB-API connection
    watcher: Watcher
    witness = NO_WITNESS  # of the script in hand
    commit_can_be_cancelled = True  # and an error then means that nothing committed

    @abstractmethod
    def translating(self, sql: str) -> AbstractContextManager[None]:
        """Turns the driver's errors into DatabaseError."""

    @abstractmethod
    def execute(self, sql: str, statement: Statement, keep: int | None) -> Result:
        """Run one statement, and keep that many of its rows."""

    @abstractmethod
    def contents(self) -> Contents:
        """Read from the catalog, taking no lock on any table."""

    def column_names(self, schema: str, table: str) -> list[str]:
        """In their order, or none if they are unknown."""
        return []

    def key_columns(self, schema: str, table: str) -> list[Row]:
        """Each unique key's name with each of its columns. A key on only some rows is left out."""
        return []

    def _listed_columns(self, schema: str, table: str, dialect: str) -> list[str]:
        where = f"table_schema = {literal(schema, dialect)} and table_name = {literal(table, dialect)}"
        query = f"select column_name from information_schema.columns where {where} order by ordinal_position"
        return [name for (name,) in self.command(query)]

    def table_objects(self) -> list[Row] | None:
        """The database, schema, name, ObjectKind and table of each index and trigger. None if it cannot list them."""
        return None

    def routines(self) -> list[Row]:
        """The users' functions and procedures, in the form of `Contents.objects`."""
        return []

    @abstractmethod
    def interrupt(self) -> None:
        """Cancel the running statement. A cancel that comes just before it starts is lost, so callers repeat it."""

    def command(self, sql: str) -> list[Row]:
        """Run a statement of our own."""
        with self.translating(sql):
            cursor = self.driver.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []

    def copy(
        self, sql: str, statement: Statement, stream: IO[bytes], check: Callable[[], None] | None = None
    ) -> Result:
        """COPY through the client. `check` is called after the last row is sent, and may raise to undo the load."""
        raise DatabaseError("only PostgreSQL copies through the client.")

    def begin(self, sql: str | None = None, *, writes: bool = True) -> None:
        self.command(sql or "BEGIN")

    def commit(self) -> None:
        self.command("COMMIT")

    def rollback(self) -> None:
        # The database may have rolled back by itself, or the connection may be gone, which rolls back too.
        with suppress(DatabaseError):
            self.command("ROLLBACK")

    def watch(self) -> None:
        """Mark the start of a transaction that a procedure might commit. The mark is lost if it does."""
        self.command("SAVEPOINT loadplan_start")

    def is_intact(self) -> bool:
        """Undo all since `watch`. False if some of it may have taken effect for good."""
        try:
            self.command("ROLLBACK TO SAVEPOINT loadplan_start")
        except DatabaseError:
            return False
        return True

    def denied(self, schemas: list[str]) -> list[str]:
        """What stands in the way of writing here, and in those schemas. Nothing is changed."""
        try:
            self.begin()
            self.command(f"create table loadplan_check_{os.urandom(6).hex()} (n integer)")  # others may check too
        except DatabaseError as error:
            return [f"may not write: {error}"]
        finally:
            self.rollback()
        return []

    def verify(self) -> None:
        """Raises unless a database answers. Connecting does not show that everywhere."""
        self.command("select 1")

    def lend(self) -> None:
        """Open a transaction for code that uses the driver directly."""
        self.begin()

    def settle(self) -> None:
        """Commit what that code left open. Raises if the database has thrown its work away."""
        with self.translating(""):
            self.driver.commit()

    def now(self) -> datetime:
        """The server's local time."""
        moment: datetime = self.command("select localtimestamp")[0][0]
        return moment

    def close(self) -> None:
        self.driver.close()


class Database(ABC):
    """A connection's pool, for one run."""

    receipts_class = Receipts

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.receipts = self.receipts_class(connection.dialect)
        self._preparing = threading.Lock()
        self.in_use = self.ended = self._waiting = 0  # sessions
        self._lock = threading.Lock()
        mistakes, place = Mistakes(), Place(f"on_connect of '{connection.name}'", 0)
        self.on_connect = [
            statement
            for text in connection.on_connect
            for statement in read_script(text, place, connection.dialect, Path(), mistakes).statements
            if statement.action != "echo"
        ]
        for statement in self.on_connect:
            for hole in holes(statement.template):
                mistakes.add(place, f"${{{hole.name}}} has no value here: on_connect can use only ${{env.NAME}}.")
        if mistakes.found:
            raise DatabaseError(str(min(mistakes.found)))

    @classmethod
    def needs_it_alone(cls, script: Script) -> bool:
        """Whether the script changes something that sessions beside it would see."""
        return False

    @abstractmethod
    def acquire(self, watcher: Watcher) -> Client:
        """A client with nothing left over from an earlier session."""

    def release(self, client: Client) -> None:
        client.close()

    def witness(self, client: Client, is_dynamic: bool) -> Witness:
        """For one script, outside a transaction. With `is_dynamic`, its text may not show the tables that it uses."""
        return NO_WITNESS

    def may_escape(self, client: Client, statement: Statement) -> bool:
        """Whether it can commit, or change rows for good, although it runs inside our transaction."""
        return False

    def may_commit_part(self, statement: Statement) -> bool:
        """Whether, outside a transaction, it can commit some work and then fail."""
        return False

    def is_atomic(self, statement: Statement) -> bool:
        """Whether, outside a transaction, it is sure to leave nothing behind when it loses a conflict."""
        return statement.action != "opaque"

    def keeps_session_state(self, statement: Statement) -> bool:
        """Whether it changes the session in a way that a rollback does not undo."""
        return is_session_setting(statement)

    @property
    def has_rival(self) -> bool:
        """Whether a session besides the caller's is at work. One that waits after a conflict holds nothing."""
        return self.in_use - self._waiting > 1

    def wait_for_rival(self, watcher: Watcher, pause: float) -> None:
        """After a conflict: until another session here ends, or for one pause if the rival is a stranger."""
        ended, seconds = self.ended, pause * 10 if self.has_rival else pause
        with self._lock:
            self._waiting += 1
        try:
            for _ in range(ceil(seconds / _POLL_SECONDS)):
                watcher.wait(_POLL_SECONDS, "waits for a conflicting transaction to end")
                if self.ended != ended:
                    return
        finally:
            with self._lock:
                self._waiting -= 1

    @contextmanager
    def preparing(self, watcher: Watcher) -> Iterator[None]:
        """Scripts run their opening statements one at a time."""
        while not self._preparing.acquire(timeout=0.2):
            watcher.wait(0, "waits for another script's opening statements")
        try:
            yield
        finally:
            self._preparing.release()

    def let_go(self) -> None:  # noqa: B027
        """Give up what keeps other processes out, if no session is using it."""

    def close(self) -> None:
        self.let_go()

    @contextmanager
    def client(self, watcher: Watcher) -> Iterator[Client]:
        with self._lock:
            self.in_use += 1
        try:
            client = self.acquire(watcher)
            try:
                client.watcher = watcher
                if self.on_connect:
                    with watcher.interruptible(client.interrupt):
                        self.prepare(client, self.on_connect)
                yield client
            finally:
                self.release(client)
        finally:
            with self._lock:
                self.in_use -= 1
                self.ended += 1

    def prepare(self, client: Client, statements: list[Statement]) -> None:
        for statement in statements:
            try:
                client.command(render(statement.template, {}, self.connection.dialect))
            except DatabaseError as error:
                raise DatabaseError(f"{statement.place.file} failed: {error}") from None

    def cannot_connect(self, error: object) -> DatabaseError:
        return DatabaseError(f"cannot connect to '{self.connection.name}' ({self.connection.shown_url}): {error}")
