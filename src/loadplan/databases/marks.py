"""Marks: rows among the receipts that say which loads a database's data has been through.

They need only the rights that receipts need, and they go wherever the data goes: into a copy, a backup or a replica.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from loadplan.databases.base import Client, Database, DatabaseError, Watcher
from loadplan.databases.receipts import NoReceiptError
from loadplan.sql.placeholders import literal

TIMEOUT_SECONDS = 10  # for a lock on the table
Change = Callable[[dict[str, str]], tuple[Mapping[str, str], Iterable[str]]]  # gives new marks, and tokens to remove


class MarksLockedError(DatabaseError):
    """The database answers, but its table of receipts does not."""


def read_marks(database: Database, watcher: Watcher, prefixes: Iterable[str]) -> dict[str, str]:
    """The marks and receipts whose tokens start with one of these LIKE patterns. Nothing is created."""
    path, receipts = database.connection.path, database.receipts
    if path and not Path(path).exists():
        return {}
    with database.client(watcher) as client, time_limit(database, client):
        try:
            table = receipts.locate(client, ()).table
        except NoReceiptError:
            return {}
        try:
            return _select(client, table, prefixes)
        except DatabaseError as error:
            if error.lost:
                raise
            watcher.raise_if_cancelled()
            return {}


def write_marks(
    database: Database, watcher: Watcher, marks: Mapping[str, str], is_replaced: Callable[[str], bool]
) -> None:
    """In one transaction, which first removes the marks and receipts whose token `is_replaced`.

    Raises NoReceiptError if this account may not keep receipts here.
    """
    change_marks(database, watcher, [""], lambda found: (marks, filter(is_replaced, found)))


def change_marks(database: Database, watcher: Watcher, prefixes: Iterable[str], change: Change) -> None:
    """Like `write_marks`, for marks that depend on those that `read_marks` would find."""
    receipts = database.receipts
    with database.client(watcher) as client, time_limit(database, client):
        receipts.forget()  # a step may have dropped the table
        book = receipts.provide(client, receipts.locate(client, ()))
        marks, replaced = change(_select(client, book.table, prefixes))
        old = [literal(token, receipts.dialect) for token in replaced]
        try:
            client.begin()
            # By key: a range would lock the neighbouring receipts of other runs.
            for start in range(0, len(old), 500):
                client.command(f"delete from {book.table} where token in ({', '.join(old[start : start + 500])})")
            for token, text in marks.items():
                client.command(receipts.insertion(book, token, text))
            client.commit()
        except DatabaseError:
            client.rollback()
            raise


@contextmanager
def time_limit(database: Database, client: Client) -> Iterator[None]:
    """Raises MarksLockedError once it has cancelled a statement, whose error says nothing about the table."""
    ended, cancelled = threading.Event(), threading.Event()

    def cancel() -> None:
        while not ended.wait(0.2 if cancelled.is_set() else TIMEOUT_SECONDS):
            cancelled.set()
            client.interrupt()

    timer = threading.Thread(target=cancel, daemon=True)
    if not database.connection.path:  # a file's client leaves the waiting to its watcher
        timer.start()
    try:
        yield
    finally:
        ended.set()
        if timer.is_alive():
            timer.join()
        if cancelled.is_set():
            raise MarksLockedError(f"the table of receipts has been locked for {TIMEOUT_SECONDS} seconds.")


def _select(client: Client, table: str, prefixes: Iterable[str]) -> dict[str, str]:
    starting = " or ".join(f"token like '{prefix}%'" for prefix in prefixes) or "1 = 0"
    return dict(client.command(f"select token, outcome from {table} where outcome is not null and ({starting})"))
