"""PostgreSQL, through psycopg: pooled connections, reset between sessions."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import IO

import psycopg
from msgspec.structs import replace
from psycopg.pq import TransactionStatus

from loadplan.databases.base import ABORTED, Client, Contents, Database, DatabaseError, Result, Row, Watcher, counted
from loadplan.databases.pooler import SHARED_BACKENDS, PoolerError
from loadplan.databases.postgresql_connection import SessionConnection, connect
from loadplan.databases.postgresql_results import FollowUp, fetch
from loadplan.databases.receipts import Book, Receipts
from loadplan.databases.witnesses.base import NO_WITNESS, Witness
from loadplan.databases.witnesses.postgresql import PostgresqlWitness, can_see_locks
from loadplan.model.states import NO_ROWS, UNKNOWN_COUNTS, Counts
from loadplan.model.topology import Connection
from loadplan.sql.placeholders import literal, quote_identifier
from loadplan.sql.statements import Statement
from loadplan.sql.tokens import STRINGS, words

_KEY_COLUMNS = """
    select indexrelid::int8, attname from pg_catalog.pg_index cross join generate_series(0, indnkeyatts - 1) n
    left join pg_catalog.pg_attribute on attrelid = indrelid and attnum = indkey[n]
    where indisunique and indpred is null and indrelid = to_regclass(quote_ident({}) || '.' || quote_ident({}))
"""
# The transaction's own statistics are the only row counts that CALL, DO and MERGE give.
_CHANGED_ROWS = """
    select relid, n_tup_ins, n_tup_upd, n_tup_del from pg_catalog.pg_stat_xact_user_tables
    where n_tup_ins + n_tup_upd + n_tup_del > 0 and schemaname not like 'pg\\_temp%'
    union all select 0, 0, 0, 0 where pg_catalog.current_setting('track_counts') = 'off'
"""
_SCHEMA_RIGHTS = """
    select nspname, has_schema_privilege(n.oid, 'usage') and (has_schema_privilege(n.oid, 'create') or exists (
        select from pg_catalog.pg_class c
        where relnamespace = n.oid and has_table_privilege(c.oid, 'insert, update, delete')
    )) from pg_catalog.pg_namespace n where lower(nspname) in ({})
"""
_CATALOG = Path(__file__).with_name("postgresql_contents.sql")
# What an extension brings along is taken to be built in.
# Of an extension's functions, only those that may write and whose code can be read.
_INDEXES = """
    select current_database(), nspname, i.relname, case when indisunique then 'constraint' else 'index' end, t.relname
    from pg_catalog.pg_index join pg_catalog.pg_class i on i.oid = indexrelid
    join pg_catalog.pg_class t on t.oid = indrelid join pg_catalog.pg_namespace n on n.oid = t.relnamespace
    where nspname <> 'pg_catalog' and nspname <> 'pg_toast' and t.relpersistence <> 't'
"""
_ROUTINES = """
    select current_database(), nspname, proname, case when prokind = 'a' then (
        select format('create aggregate a () (%s)', string_agg('func = ' || f::regproc, ', '))
        from pg_catalog.pg_aggregate, unnest(array[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggmfinalfn]) f
        where aggfnoid = p.oid and f <> 0
    ) else pg_catalog.pg_get_functiondef(p.oid) end
    from pg_catalog.pg_proc p join pg_catalog.pg_namespace n on n.oid = pronamespace
    join pg_catalog.pg_language l on l.oid = prolang
    where prokind <> 'w' and nspname not in ('pg_catalog', 'information_schema') and (
        provolatile = 'v' and lanname in ('sql', 'plpgsql') or not exists (
            select from pg_catalog.pg_depend where classid = p.tableoid and objid = p.oid and deptype = 'e'
        )
    )
"""
_TRANSACTION_STATE = """
    select current_user, session_user, pg_catalog.current_setting('transaction_read_only'),
        pg_catalog.current_setting('synchronous_commit')
"""
_LAST_RAN = "select pid from pg_catalog.pg_stat_activity where query like '{}%'"
_STARTED_WITHIN = """
    select 1 from pg_catalog.pg_stat_activity
    where pid = pg_catalog.pg_backend_pid() and backend_start > pg_catalog.clock_timestamp() - interval '{:f} s'
"""
_NOT_IN_A_TRANSACTION = ("2D000", "25001", "55P04", "55006")
_CONFLICTS = ("40001", "40P01")  # a transaction that cannot be serialized, and a deadlock
_ALREADY_EXISTS = ("42P06", "42P07", "42710")
# DISCARD ALL cannot undo these: a custom setting stays defined, and a library stays loaded.
_STAINS = r"LOAD|SET (?:SESSION |LOCAL )?(?:\w+ ?\. ?\w+|_)|.*\bSET_CONFIG"
# Only connections made afterwards get the defaults that these set.
_NEW_DEFAULTS = r"ALTER (?:DATABASE|ROLE|USER)"


class PostgresqlClient(Client):
    def __init__(self, driver: SessionConnection, watcher: Watcher, database: "Postgresql", connected: float) -> None:
        self.driver, self.watcher, self.database = driver, watcher, database
        self.connected = connected
        self._follow_up: FollowUp | None = None
        self.stained = self.changes_defaults = self.interrupted = False
        driver.add_notice_handler(lambda notice: self.watcher.log(f"{notice.severity}: {notice.message_primary}"))

    @property
    def in_transaction(self) -> bool:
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
        # Two transactions that create or alter one object collide in the catalog.
        conflict = error.sqlstate == "23505" and details.schema_name == "pg_catalog"
        conflict |= error.sqlstate in _CONFLICTS
        conflict |= error.sqlstate == "XX000" and details.source_function in (
            "simple_heap_update",
            "simple_heap_delete",
        )
        raced = error.sqlstate in _ALREADY_EXISTS and bool(re.match(r"(?i)create\s+\w+\s+if\s+not\s+exists", sql))
        return DatabaseError(
            "\n".join(lines),
            line=_line(details, self.driver.signed(sql)),
            conflict=conflict or raced,
            once=raced,
            lost=self.driver.closed,
            needs_commit=error.sqlstate in _NOT_IN_A_TRANSACTION,
            rejected=(error.sqlstate or "").startswith(("42", "3F")) and not details.context,
        )

    def execute(self, sql: str, statement: Statement, keep: int | None) -> Result:
        self._check_strings(sql, statement)
        self.stained |= statement.action in ("setting", "opaque") and statement.matches(_STAINS)
        self.changes_defaults |= statement.matches(_NEW_DEFAULTS)
        hidden = statement.action in ("opaque", "merge") and self.in_transaction
        before = self._changed_rows() if hidden else None
        with self.translating(sql):
            found = fetch(self.driver, self.driver.signed(sql), keep, self._follow_up)
        # CREATE TABLE AS gives no count if it copied nothing: IF NOT EXISTS, or WITH NO DATA.
        counts = counted(statement, max(found.count, 0) if statement.action == "create_as" else found.count)
        if before is not None:
            seen = self._changed_since(before)
            # The statistics also count what triggers wrote, and what an exception handler rolled back.
            if statement.action == "merge":
                counts = seen if seen.rows == counts.rows else counts
            elif seen == NO_ROWS or not re.search(r"(?i)\bexception\s+when\b", statement.text):
                counts = seen
            if counts.deletes is not None and re.search(r"(?i)\btruncate\b", statement.text):
                counts = replace(counts, deletes=None)
        total = found.count if found.columns else 0
        return Result(counts, found.columns, found.rows, total, found.types[:1] == ["float4"])

    @contextmanager
    def following(self, query: str) -> Iterator[FollowUp]:
        """The statement that is executed inside the block has this query sent along."""
        self._follow_up = FollowUp(self.driver.signed(query))
        try:
            yield self._follow_up
        finally:
            self._follow_up = None

    def _check_strings(self, sql: str, statement: Statement) -> None:
        conforming = self.driver.pgconn.parameter_status(b"standard_conforming_strings") != b"off"
        if not conforming and len(statement.template) > 1 and "\\" in sql:
            raise DatabaseError(
                "with standard_conforming_strings off, a backslash could turn a value into code. Set it on."
            )

    def _changed_rows(self) -> dict[int, list[int]]:
        return {table: counts for table, *counts in self.command(_CHANGED_ROWS)}

    def _changed_since(self, before: dict[int, list[int]]) -> Counts:
        if 0 in before:  # the server keeps no statistics
            return UNKNOWN_COUNTS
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
                    # The server's answer to a cancel is read only after the last row is sent.
                    while block := stream.read(1 << 16):
                        if self.interrupted:
                            raise DatabaseError("the copy was cancelled.")
                        channel.write(block)
                else:
                    stream.writelines(channel)
                if check:
                    check()
            return Result(counted(statement, cursor.rowcount))

    def contents(self) -> Contents:
        own, user, path = self.command("select current_database(), current_user, current_setting('search_path')")[0]
        schemas = [
            quoted.replace('""', '"') or plain.lower()
            for quoted, plain in re.findall(r'"((?:[^"]|"")*)"|([^,\s]+)', path)
        ]
        with self.translating(""), self.driver.transaction():
            self.command("set local jit = off")  # on a large catalog, compiling the query takes seconds
            return Contents(schemas, {own: None}, user, self.command(_CATALOG.read_text()))

    def key_columns(self, schema: str, table: str) -> list[Row]:
        return self.command(_KEY_COLUMNS.format(literal(schema, "postgresql"), literal(table, "postgresql")))

    def column_names(self, schema: str, table: str) -> list[str]:
        return self._listed_columns(schema, table, "postgresql")

    def table_objects(self) -> list[Row]:
        return self.command(_INDEXES)  # a statement about a trigger names its table

    def routines(self) -> list[Row]:
        return self.command(_ROUTINES)

    def commit(self) -> None:
        # The pooler's mode may have been changed since we connected.
        if self.driver.is_pooled and self.command("select pg_catalog.pg_backend_pid()") != [(self.driver.pid,)]:
            raise PoolerError(SHARED_BACKENDS)
        super().commit()

    def rollback(self) -> None:
        if self.in_transaction:
            super().rollback()

    def denied(self, schemas: list[str]) -> list[str]:
        if self.command("show transaction_read_only") == [("on",)]:
            return ["its transactions are read-only"]
        names = ", ".join(literal(schema.lower(), "postgresql") for schema in schemas) or "current_schema()"
        rights = self.command(_SCHEMA_RIGHTS.format(names))
        return [
            f"may neither create nor change a table in the schema {schema}" for schema, allowed in rights if not allowed
        ]

    def lend(self) -> None:
        if self.driver.autocommit:
            self.driver.autocommit = False

    def settle(self) -> None:
        if self.driver.pgconn.transaction_status == TransactionStatus.INERROR:
            raise DatabaseError(ABORTED)
        super().settle()

    def interrupt(self) -> None:
        self.interrupted = True
        with suppress(psycopg.Error):
            self.driver.cancel_safe(timeout=5)


def _line(details: psycopg.errors.Diagnostic, sql: str) -> int:
    if details.statement_position:
        return sql.count("\n", 0, int(details.statement_position))
    outermost = (details.context or "").rpartition("\n")[2]
    if block := re.search(r"inline_code_block\D+(\d+)", outermost):
        body = next((token.start for token in words(sql, "postgresql") if token.kind in STRINGS), 0)
        return min(sql.count("\n", 0, body) + int(block[1]) - 1, sql.count("\n"))
    return 0


class PostgresqlReceipts(Receipts):
    table = "_loadplan.receipts"
    _writer = ""  # the role that was found to have the right

    def creation(self, book: Book) -> list[str]:
        schema = "do $$ begin if to_regnamespace('_loadplan') is null then create schema _loadplan; end if; end $$"
        return [schema, *super().creation(book)]

    def probe(self, client: Client, book: Book) -> None:
        super().probe(client, book)
        self._writer = client.command("select current_user")[0][0]

    def denied(self, client: Client) -> list[str]:
        book = Book(self.table)
        with suppress(DatabaseError):
            self.probe(client, book)
            return []
        try:
            client.begin()
            for statement in self.creation(book):
                client.command(statement)
        except DatabaseError:
            mend = "Have it created as docs/guarantees.md shows, or state 'receipts: false'"
            return [f"may not create or write {self.table}, so a crash would leave outcomes unknown. {mend}"]
        finally:
            client.rollback()
        return []

    def sign(self, client: Client, token: str) -> None:
        # A lock, since a script may set any application_name. DISCARD ALL releases it.
        key = _lock_key(token)
        if client.driver.is_pooled:
            client.driver.signature = _signature(key)
        client.command(f"select pg_catalog.pg_try_advisory_lock({key})")

    def end_backend(self, client: Client, token: str) -> None:
        # If it may not be ended, its uncommitted receipt would hold up the fence, and every command with it.
        client.command("set lock_timeout = '5s'")
        key = _lock_key(token)
        holder = (
            f"from pg_catalog.pg_locks where locktype = 'advisory' and classid = {key >> 32} and objid = {key % 2**32}"
        )
        if client.driver.is_pooled:  # a pooler that resets nothing gives the backend to another client, lock and all
            holder += f" and pid in ({_LAST_RAN.format(_signature(key))})"
        while client.command(f"select pg_catalog.pg_terminate_backend(pid) {holder} and pid <> pg_backend_pid()"):
            client.watcher.wait(0.02, "waits for an old statement to end on the server")

    def leave(self, client: Client, book: Book, token: str, outcome: str) -> None:
        role, session_user, read_only, durability = client.command(_TRANSACTION_STATE)[0]
        if read_only == "on" and not client.command("select pg_catalog.txid_current_if_assigned()")[0][0]:
            return
        statements = [self.insertion(book, token, outcome)]
        if role != self._writer:  # the script's role comes back afterwards, for its deferred triggers
            become = [f"set local role {quote_identifier(name)}" for name in (self._writer, role)]
            own, theirs = (
                f"set local session authorization {name}" for name in ("default", quote_identifier(session_user))
            )
            statements = [own, become[0], *statements, theirs, become[1]]
        if durability == "off":  # or a crash of the server could undo a step that is recorded as done
            statements.append("set local synchronous_commit = local")
        self.used.add(book)
        client.command("; ".join(statements))

    def prune(self, client: Client, prefix: str) -> None:
        client.command("set lock_timeout = '1s'")
        super().prune(client, prefix)


def _lock_key(token: str) -> int:
    return int.from_bytes(sha256(token.encode()).digest()[:7])


def _signature(key: int) -> str:
    return f"/* loadplan {key:x} */ "


class Postgresql(Database):
    receipts_class = PostgresqlReceipts

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._idle: list[PostgresqlClient] = []
        self._shows_locks: bool | None = None
        self.defaults_changed = 0.0  # when a script last changed what new backends start with

    def acquire(self, watcher: Watcher) -> Client:
        while True:
            idle = self._take_idle()
            client = idle or self._connect(watcher)
            if self._has_current_defaults(client) and (_wake(client) or not idle):
                return client
            client.close()

    def _connect(self, watcher: Watcher) -> PostgresqlClient:
        started = time.monotonic()
        try:
            return PostgresqlClient(connect(self.connection, watcher), watcher, self, started)
        except (psycopg.Error, DatabaseError) as error:
            raise self.cannot_connect(" ".join(str(error).split())) from None

    def _has_current_defaults(self, client: PostgresqlClient) -> bool:
        if client.driver.is_pooled and self.defaults_changed:  # its backend can be older than the connection
            return bool(client.command(_STARTED_WITHIN.format(time.monotonic() - self.defaults_changed)))
        return client.connected > self.defaults_changed

    def witness(self, client: Client, is_dynamic: bool) -> Witness:
        assert isinstance(client, PostgresqlClient)
        if self._shows_locks is None:
            self._shows_locks = can_see_locks(client)
        return PostgresqlWitness(client, is_dynamic) if self._shows_locks else NO_WITNESS

    def may_commit_part(self, statement: Statement) -> bool:
        return statement.matches("CALL") or (
            statement.matches("DO") and bool(re.search(r"(?i)\b(commit|call)\b", statement.text))
        )

    def is_atomic(self, statement: Statement) -> bool:
        # A failed CREATE INDEX CONCURRENTLY leaves an invalid index, which IF NOT EXISTS would then accept.
        return not (self.may_commit_part(statement) or statement.matches(r".*\bCONCURRENTLY"))

    def keeps_session_state(self, statement: Statement) -> bool:
        return statement.matches("PREPARE|DEALLOCATE")

    def _take_idle(self) -> PostgresqlClient | None:
        with self._lock:
            return self._idle.pop() if self._idle else None

    def release(self, client: Client) -> None:
        assert isinstance(client, PostgresqlClient)
        if client.changes_defaults:
            self.defaults_changed = time.monotonic()
        if not (client.stained or client.interrupted):  # a cancel still on its way would hit the next session
            with suppress(DatabaseError):
                client.command("DISCARD ALL")
                if client.driver.is_pooled:  # kept idle here, it would keep the pooler's other clients waiting
                    client.driver.hand_back()
                else:
                    self._idle.append(client)
                return
        client.close()

    def close(self) -> None:
        while client := self._take_idle():
            client.close()


def _wake(client: Client) -> bool:
    """Whether the server is still there. It is asked to end our statement if this process dies, where it can."""
    try:
        client.command(
            "SET client_connection_check_interval = '1s'" if client.driver.info.server_version >= 140000 else ""
        )
    except DatabaseError as error:
        return not error.lost
    return True


ADAPTER = Postgresql
