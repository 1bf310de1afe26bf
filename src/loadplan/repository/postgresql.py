"""The repository in a PostgreSQL database, for runs on several machines."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from loadplan.databases.postgresql import connect
from loadplan.model.topology import Connection
from loadplan.repository.store import OutageError, Parameters, RepositoryError, Store, query_error

_EXCLUSIVE = 0x6C6F6164706C616E  # "loadplan"
_PASSING = ("08", "57P", "40", "53300", "25P03", "25006")  # lost, shutting down, collided, crowded, idle, a standby


class PostgresqlStore(Store):
    beginnings = {
        "read": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        "own": "BEGIN ISOLATION LEVEL READ COMMITTED",
        # One lock stands in for SQLite's single writer wherever a rule reads before it writes.
        "exclusive": f"BEGIN ISOLATION LEVEL READ COMMITTED; select pg_advisory_xact_lock({_EXCLUSIVE})",
    }
    spellings = {
        "serial": "bigint generated always as identity primary key",
        "bigint": "bigint",
        "bool": "boolean",
        "time": "double precision",
        "blob": "bytea",
        "compact": "",
        "utc": "to_timestamp({})",
        "now": "date_part('epoch', clock_timestamp())",
        "up_since": "date_part('epoch', pg_postmaster_start_time())",
    }

    def __init__(self, connection: Connection, lease: float) -> None:
        super().__init__()
        self.location, self.connection, self._lease = connection.url, connection, lease
        self.driver = None
        self.migrate()

    def bind_style(self, sql: str) -> str:
        return re.sub(r"(?<!:):(\w+)", r"%(\1)s", sql.replace("%", "%%")).replace("?", "%s")

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            if not self.driver or self.driver.closed:
                self._connect()
            yield
        except psycopg.Error as error:
            is_out = not self.driver or self.driver.closed or (error.sqlstate or "").startswith(_PASSING)
            if is_out and self.driver:
                self.driver.close()
            message = f"cannot use the repository {self.location}: {' '.join(str(error).split())}"
            raise (OutageError if is_out else RepositoryError)(message) from None

    def _connect(self) -> None:
        self.driver = connect(self.connection)
        self.driver.prepare_threshold = 2
        # A runner that is paused inside a transaction must not keep recovery out for longer than its lease.
        idle = max(round(self._lease * 1000), 1000)
        self.driver.execute(f"set synchronous_commit = on; set idle_in_transaction_session_timeout = {idle}")

    def change_many(self, name: str, rows: Iterable[Parameters]) -> None:
        # One message. After the pipeline of executemany, the server does not time an idle transaction out.
        cursor = psycopg.ClientCursor(self.driver)
        if batch := "\n;".join(cursor.mogrify(self._statements[name], row) for row in rows):
            self.driver.execute(batch, prepare=False)

    def format(self) -> int:
        with self.translating():
            visible = "select from pg_catalog.pg_class where relname = 'lp_format' and pg_table_is_visible(oid)"
            if not self.driver.execute(visible).rowcount:
                return 0
            return int(self.driver.execute("select version from lp_format").fetchall()[0][0])

    def query(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        with self.transaction("read"):
            try:
                self.driver.execute("select")  # from here on, the transaction cannot be made writable
                cursor = self.driver.execute(sql, prepare=True)  # which takes one statement only
                return [
                    column.name for column in cursor.description or ()
                ], cursor.fetchall() if cursor.description else []
            except psycopg.errors.ReadOnlySqlTransaction:
                raise query_error("the repository can only be read") from None
            except psycopg.Error as error:
                raise query_error(error.diag.message_primary or str(error)) from None
