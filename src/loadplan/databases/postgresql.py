"""PostgreSQL, through psycopg: pooled connections, reset between sessions."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from shutil import copyfileobj
from typing import IO, Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from loadplan.databases.base import ABORTED, TRANSACTION_HINT, Client, Database, DatabaseError, Result, Watcher, counted
from loadplan.model.states import Counts
from loadplan.model.topology import Connection
from loadplan.sql.placeholders import literal
from loadplan.sql.statements import Statement

# The transaction's own statistics are the only row counts that CALL, DO and MERGE give.
_CHANGED_ROWS = """
    select relid, n_tup_ins, n_tup_upd, n_tup_del from pg_catalog.pg_stat_xact_user_tables
    where n_tup_ins + n_tup_upd + n_tup_del > 0 and schemaname not like 'pg\\_temp%'
"""
_SCHEMA_RIGHTS = """
    select nspname, has_schema_privilege(n.oid, 'usage') and (has_schema_privilege(n.oid, 'create') or exists (
        select from pg_catalog.pg_class c
        where relnamespace = n.oid and has_table_privilege(c.oid, 'insert, update, delete')
    )) from pg_catalog.pg_namespace n where lower(nspname) in ({})
"""
_NOT_IN_A_TRANSACTION = ("2D000", "25001", "55P04")


class PostgresqlClient(Client):
    def __init__(self, driver: psycopg.Connection[Any], watcher: Watcher) -> None:
        self.driver, self.watcher = driver, watcher
        driver.add_notice_handler(lambda notice: self.watcher.log(f"{notice.severity}: {notice.message_primary}"))

    @property
    def _in_transaction(self) -> bool:
        return self.driver.pgconn.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR)

    @contextmanager
    def translating(self, sql: str) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._translate(error, sql) from None
        except UnicodeError as error:
            raise DatabaseError(f"the text does not fit the connection's client_encoding: {error}") from None

    def _translate(self, error: psycopg.Error, sql: str) -> DatabaseError:
        details = error.diag
        extras = {"DETAIL": details.message_detail, "HINT": details.message_hint, "CONTEXT": details.context}
        lines = [details.message_primary or str(error).strip(), *(f"{k}: {v}" for k, v in extras.items() if v)]
        if error.sqlstate in _NOT_IN_A_TRANSACTION and self._in_transaction:
            lines.append(TRANSACTION_HINT)
        # Two transactions that create or alter one object collide in the catalog. So do the two ends of a deadlock.
        conflict = error.sqlstate == "23505" and details.schema_name == "pg_catalog"
        conflict |= error.sqlstate == "40P01" or lines[0] == "tuple concurrently updated"
        line = sql.count("\n", 0, int(details.statement_position or 0))
        return DatabaseError("\n".join(lines), line=line, conflict=conflict, lost=self.driver.closed)

    def execute(self, sql: str, statement: Statement, keep: int | None) -> Result:
        self._check_strings(sql, statement)
        hidden = statement.action in ("opaque", "merge") and self._in_transaction and not statement.matches("ROLLBACK")
        before = self._changed_rows() if hidden else None
        with self.translating(sql):
            cursor = self.driver.execute(sql)
            columns = [column.name for column in cursor.description or ()]
            rows = [] if not columns else cursor.fetchall() if keep is None else cursor.fetchmany(keep)
        counts = counted(statement, cursor.rowcount) if before is None else self._changed_since(before)
        return Result(counts, columns, rows, cursor.rowcount if columns else 0)

    def _check_strings(self, sql: str, statement: Statement) -> None:
        conforming = self.driver.pgconn.parameter_status(b"standard_conforming_strings") != b"off"
        if not conforming and len(statement.template) > 1 and "\\" in sql:
            raise DatabaseError(
                "with standard_conforming_strings off, a backslash could turn a value into code. Set it on."
            )

    def _changed_rows(self) -> dict[int, list[int]]:
        return {table: counts for table, *counts in self.command(_CHANGED_ROWS)}

    def _changed_since(self, before: dict[int, list[int]]) -> Counts:
        totals = [0, 0, 0]
        for table, after in self._changed_rows().items():
            changes = [now - then for now, then in zip(after, before.get(table, (0, 0, 0)), strict=True)]
            # TRUNCATE sets a table's counters back to zero.
            totals = [a + b for a, b in zip(totals, after if min(changes) < 0 else changes, strict=True)]
        return Counts.of(*totals)

    def copy(
        self, sql: str, statement: Statement, stream: IO[bytes], check: Callable[[], None] | None = None
    ) -> Result:
        self._check_strings(sql, statement)
        with self.translating(sql), self.driver.cursor() as cursor:
            with cursor.copy(sql) as channel:
                if statement.action == "insert":
                    copyfileobj(stream, channel)
                else:
                    stream.writelines(channel)
                if check:
                    check()
            return Result(counted(statement, cursor.rowcount))

    def denied(self, schemas: list[str]) -> list[str]:
        if self.command("show transaction_read_only") == [("on",)]:
            return ["its transactions are read-only"]
        names = ", ".join(literal(schema.lower(), "postgresql") for schema in schemas) or "current_schema()"
        rights = self.command(_SCHEMA_RIGHTS.format(names))
        return [
            f"may neither create nor change a table in the schema {schema}" for schema, allowed in rights if not allowed
        ]

    def lend(self) -> None:
        self.driver.autocommit = False

    def settle(self) -> None:
        if self.driver.pgconn.transaction_status == TransactionStatus.INERROR:
            raise DatabaseError(ABORTED)
        super().settle()

    def interrupt(self) -> None:
        with suppress(psycopg.Error):
            self.driver.cancel_safe(timeout=5)


class Postgresql(Database):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._idle: list[Client] = []

    def acquire(self, watcher: Watcher) -> Client:
        while client := self._take_idle():
            try:
                client.command("")  # the server may have gone away while it was idle
                return client
            except DatabaseError:
                client.close()
        try:
            return PostgresqlClient(connect(self.connection), watcher)
        except psycopg.Error as error:
            raise self.cannot_connect(" ".join(str(error).split())) from None

    def may_commit_part(self, statement: Statement) -> bool:
        return statement.matches("CALL") or (
            statement.matches("DO") and bool(re.search(r"(?i)\b(commit|call)\b", statement.text))
        )

    def _take_idle(self) -> Client | None:
        with self._lock:
            return self._idle.pop() if self._idle else None

    def release(self, client: Client) -> None:
        try:
            client.command("DISCARD ALL")
            self._idle.append(client)
        except DatabaseError:
            client.close()

    def close(self) -> None:
        while client := self._take_idle():
            client.close()


def connect(connection: Connection) -> psycopg.Connection[Any]:
    settings: dict[str, Any] = {"fallback_application_name": "loadplan", "client_encoding": "utf8"}
    if "PGCONNECT_TIMEOUT" not in os.environ:
        settings["connect_timeout"] = 15
    settings |= conninfo_to_dict(connection.url, password=connection.password)
    # DISCARD ALL forgets prepared statements, and a script's statements run only once anyway.
    return psycopg.connect(autocommit=True, prepare_threshold=None, **settings)


ADAPTER = Postgresql
