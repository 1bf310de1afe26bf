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


def read_marks(database: Database, watcher: Watcher, prefixes: Iterable[str]) -> dict[str, str]:
    """The marks and receipts whose tokens start with one of these. Nothing is created."""
    path, receipts = database.connection.path, database.receipts
    if path and not Path(path).exists():
        return {}
    with database.client(watcher) as client, _time_limit(database, client):
        try:
            table = receipts.locate(client, ()).table
        except NoReceiptError:
            return {}
        query = f"select token, outcome from {table} where outcome is not null and ({_starting(prefixes)})"
        try:
            return dict(client.command(query))
        except DatabaseError as error:
            if error.lost:
                raise
            watcher.wait(0, f"waits for {table}")  # raises if that is what failed
            return {}


def write_marks(
    database: Database, watcher: Watcher, marks: Mapping[str, str], is_replaced: Callable[[str], bool]
) -> None:
    """In one transaction, which first removes the marks and receipts whose token `is_replaced`.

    Raises NoReceiptError if this account may not keep receipts here.
    """
    receipts = database.receipts
    with database.client(watcher) as client, _time_limit(database, client):
        receipts.forget()  # a step may have dropped the table
        book = receipts.provide(client, receipts.locate(client, ()))
        # By key: a range would lock the neighbouring receipts of other runs.
        query = f"select token from {book.table} where outcome is not null"
        old = [literal(token, receipts.dialect) for (token,) in client.command(query) if is_replaced(token)]
        try:
            client.begin()
            for start in range(0, len(old), 500):
                client.command(f"delete from {book.table} where token in ({', '.join(old[start : start + 500])})")
            for token, text in marks.items():
                client.command(receipts.insertion(book, token, text))
            client.commit()
        except DatabaseError:
            client.rollback()
            raise


@contextmanager
def _time_limit(database: Database, client: Client) -> Iterator[None]:
    """Raises DatabaseError once it has cancelled a statement, whose error says nothing about the table."""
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
            raise DatabaseError(f"the table of receipts has been locked for {TIMEOUT_SECONDS} seconds.")


def _starting(prefixes: Iterable[str]) -> str:
    return " or ".join(f"token like '{prefix}%'" for prefix in prefixes) or "1 = 0"
