"""Receipts and fences: rows in the target database that say for certain whether a transaction committed.

A transaction writes a receipt under its token just before COMMIT, so the two commit together or not at all. Whoever
doubts the outcome writes a fence under the same token. The token is the primary key, so only one of them gets in.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from loadplan.databases.errors import DatabaseError
from loadplan.sql.placeholders import literal

if TYPE_CHECKING:
    from loadplan.databases.base import Client


class NoReceiptError(Exception):
    """No receipt can speak for this work. The message says why."""


class Book(Struct, frozen=True):
    """A table of receipts, or another table that is kept beside them."""

    table: str
    file: str | None = None  # of the attached database that holds it
    columns: str | None = None  # of another table


class Receipts:
    """One database's. Adapters override what their SQL spells otherwise."""

    table = "loadplan_receipts"
    columns = "(token varchar(100) primary key, outcome varchar(1000))"  # a fence has no outcome

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        self.used: set[Book] = set()
        self._known: dict[Book, str | None] = {}  # and what is wrong with each
        self._marked: set[tuple[Book, str]] = set()
        self._lock = threading.Lock()

    def book(self, client: "Client", statements: Iterable[str] = ()) -> Book:
        """Where a transaction of these statements leaves its receipt. Call it outside a transaction."""
        return self.provide(client, self.locate(client, statements))

    def provide(self, client: "Client", book: Book) -> Book:
        """Creates the table if it is missing. Raises NoReceiptError unless it may be written."""
        with self._alone(client, book):
            known = self._known  # which `forget` may replace meanwhile
            if book not in known:
                known[book] = self._provide(client, book)
        if problem := known[book]:
            raise NoReceiptError(problem)
        return book

    def provide_other(self, client: "Client", book: Book) -> str | None:
        """Creates the table if it is missing. Returns why it may not be written, or None."""
        with self._alone(client, book):
            return self._provide(client, book)

    def mark(self, client: "Client", book: Book, token: str) -> None:
        """Leave a row by which another machine can tell this file from its namesakes. It is pruned as a receipt is."""
        with self._alone(client, book):
            if (book, token) not in (marked := self._marked):
                client.command(f"insert or ignore into {book.table} values ('{token}', '')")
                marked.add((book, token))
                self.used.add(book)

    @contextmanager
    def _alone(self, client: "Client", book: Book) -> Iterator[None]:
        while not self._lock.acquire(timeout=0.2):
            client.watcher.wait(0, f"waits for {book.table}")
        try:
            yield
        finally:
            self._lock.release()

    def locate(self, client: "Client", statements: Iterable[str]) -> Book:
        """A receipt must be in the database that the transaction writes, or the two would not commit as one."""
        return Book(self.table)

    def creation(self, book: Book) -> list[str]:
        return [f"create table {book.table} {book.columns or self.columns}"]

    def probe(self, client: "Client", book: Book) -> None:
        """Raises unless the table is there and may be written."""
        client.command(f"insert into {book.table} select * from {book.table} where 1 = 0")

    def denied(self, client: "Client") -> list[str]:
        """What stands in the way of receipts for a role that may create tables. Nothing is changed."""
        return []

    def _provide(self, client: "Client", book: Book) -> str | None:
        cause = None
        for _ in range(3):  # another process may be creating it too
            try:
                self.probe(client, book)
                return None
            except DatabaseError as missing:
                if missing.lost:
                    raise
                cause = cause or missing
            try:
                for statement in self.creation(book):
                    client.command(statement)
            except DatabaseError as error:
                if error.lost:
                    raise
                cause = error
        client.watcher.raise_if_cancelled()  # that says nothing about the table
        return f"cannot create or write {book.table}: {str(cause).splitlines()[0]}"

    def forget(self) -> None:
        """The tables may be gone: a script dropped one, or the file was replaced."""
        self._known, self._marked = {}, set()

    def sign(self, client: "Client", token: str) -> None:
        """Make the server's process findable by the token, if it can outlive ours."""

    def end_backend(self, client: "Client", token: str) -> None:
        """End the server's process that was signed with the token, and return once it is gone."""

    def leave(self, client: "Client", book: Book, token: str, outcome: str) -> None:
        """The transaction's last statement. It fails if a fence is there."""
        self.used.add(book)
        client.command(self.insertion(book, token, outcome))

    def insertion(self, book: Book, token: str, outcome: str | None) -> str:
        return f"insert into {book.table} values ('{token}', {literal(outcome, self.dialect)})"

    def read(self, client: "Client", book: Book, token: str) -> str | None:
        """The receipt's outcome, or None for a fence. Raises LookupError if there is neither."""
        outcome: str | None = client.command(f"select outcome from {book.table} where token = '{token}'")[0][0]
        return outcome

    def settle(self, client: "Client", book: Book, token: str) -> str | None:
        """The outcome of a transaction that has committed, or None if it has not and now never can."""
        refusal = None
        try:
            client.begin()
            client.command(self.insertion(book, token, None))
            client.commit()
        except DatabaseError as error:
            refusal = error
            client.rollback()
        self.used.add(book)
        try:
            return self.read(client, book, token)
        except LookupError:
            raise refusal or DatabaseError(f"the fence did not stay in {book.table}.") from None

    def prune(self, client: "Client", prefix: str) -> None:
        """Once the repository holds their outcomes. Fences stay: a paused process may wake at any time."""
        for book in (book for book in self.used if not book.file):  # an attached file is pruned by itself
            with suppress(DatabaseError):
                client.begin()
                client.command(f"delete from {book.table} where token like '{prefix}%' and outcome is not null")
                client.commit()
            client.rollback()


def written_names(statements: Iterable[str], dialect: str) -> Iterator[tuple[str, ...]]:
    """The tables that statements write, as far as their text shows. After a USE, they start with its name."""
    from loadplan.sql.lineage.commands import find_uses
    from loadplan.sql.lineage.uses import ROW_WRITES

    in_use: tuple[str, ...] = ()
    for use in (use for sql in statements for use in find_uses(sql, dialect)):
        if use.verb == "search_path":
            in_use = tuple(use.name[0].split(".")) if use.name else ()
        elif use.verb in ROW_WRITES or use.verb in ("alter", "drop", "create", "ensure", "view"):
            yield use.name if len(use.name) > 1 else (*in_use, *use.name)
