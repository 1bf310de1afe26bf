"""The repository in a SQLite file."""

import fcntl
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from loadplan.repository.store import ONLY_READ, OutageError, RepositoryError, Store


class SqliteStore(Store):
    dialect = "sqlite"
    beginnings = {"read": "BEGIN", "own": "BEGIN IMMEDIATE", "exclusive": "BEGIN IMMEDIATE"}
    spellings = {
        "serial": "integer primary key autoincrement",
        "bigint": "integer",
        "bool": "integer",
        "time": "real",
        "blob": "blob",
        "compact": "without rowid",
        "now": "0",  # leases are for other machines
        "up_since": "0",
        "utc": "strftime('%Y-%m-%d %H:%M:%f', {}, 'unixepoch')",
    }

    def __init__(self, path: Path | None) -> None:
        """With no path it is empty and in memory, so that reading creates no file."""
        super().__init__()
        self.location = str(path)
        with self.translating():
            self.driver = sqlite3.connect(path or ":memory:", timeout=60, isolation_level=None, check_same_thread=False)
            # FULL: a step's end must survive a power cut before its successor starts.
            self.driver.executescript("pragma synchronous = full; pragma foreign_keys = on")
            # A short log is soon written over, and syncing that is cheaper than syncing a file that grows.
            self.driver.execute("pragma wal_autocheckpoint = 200")
            if path:
                self.owners = Path(f"{path.resolve()}-owners")
                self._use_wal(self.owners)
        self.migrate()

    def _use_wal(self, folder: Path) -> None:
        if self.driver.execute("pragma journal_mode").fetchone() != ("wal",):
            # SQLite does not wait for this lock, so two first runs at once would collide.
            folder.mkdir(exist_ok=True)
            with (folder / "setup").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                self.driver.execute("pragma journal_mode = wal")

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            message = f"cannot use the repository {self.location}: {error}"
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                message += ". If its disk is full, make room and restart; what was recorded before is intact."
            raise (OutageError if code == sqlite3.SQLITE_BUSY else RepositoryError)(message) from None

    def format(self) -> int:
        with self.translating():
            if not self.driver.execute("select 1 from sqlite_master where name = 'lp_format'").fetchall():
                return 0
            return int(self.driver.execute("select version from lp_format").fetchall()[0][0])

    def query(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        reading = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
        with self.transaction("read"), ExitStack() as stack:
            tables = dict(self.driver.execute("select rootpage, lower(tbl_name) from sqlite_master"))
            self.driver.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in reading else sqlite3.SQLITE_DENY
            )
            stack.callback(self.driver.set_authorizer, None)
            if limits := self.query_limits:
                deadline, length = time.monotonic() + limits.seconds, sqlite3.SQLITE_LIMIT_LENGTH
                self.driver.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
                stack.callback(self.driver.set_progress_handler, None, 0)
                # Of one value. A row may have 2,000.
                stack.callback(self.driver.setlimit, length, self.driver.setlimit(length, limits.size // 50))
            try:
                self._check_readable(self._opened_by(sql, tables))
                cursor = stack.enter_context(closing(self.driver.execute(sql)))
                return [column[0] for column in cursor.description or ()], self._within_limits(cursor)
            except sqlite3.Error as error:
                if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_INTERRUPT:
                    raise self._too_slow() from None
                raise self.query_error(str(error).replace("not authorized", ONLY_READ)) from None

    def without_source(self, view: str, columns: list[str]) -> str:
        # No constants, from which SQLite could tell that a part of the query need not be compiled.
        return "select " + ", ".join(f'random() as "{name}"' for name in columns)

    def past_stand_in(self, view: str) -> str:
        return f"main.{view}"

    def _opened_by(self, sql: str, tables: dict[int, str]) -> Iterator[str]:
        """From the compiled program, since the authorizer is not told of the columns that a join uses by name."""
        for _, operation, _, page, *_ in self.driver.execute(f"explain {sql}").fetchall():
            if operation in ("OpenRead", "ReopenIdx"):
                yield tables.get(page, "the catalog")
            elif operation == "VOpen":
                yield "a virtual table"
