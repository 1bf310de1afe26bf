"""The repository in a PostgreSQL database, for runs on several machines."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg

from loadplan.databases.postgresql import connect
from loadplan.model.topology import Connection
from loadplan.repository.store import ONLY_READ, OutageError, Parameters, RepositoryError, Store
from loadplan.sql.splitting import split
from loadplan.sql.tokens import SqlError

_EXCLUSIVE = 0x6C6F6164706C616E  # "loadplan"
_PASSING = ("08", "57P", "40", "53300", "25P03", "25006")  # lost, shutting down, collided, crowded, idle, a standby
_TABLES = """
    select case when relnamespace = (select relnamespace from pg_class where oid = 'lp_format'::regclass)
        then relname::text else relnamespace::regnamespace || '.' || relname end
    from pg_class where oid = any(%s::oid[])
"""
# An immutable function sees only its arguments. Of the others, only casts, operators and these few are open.
_CLOSED_FUNCTIONS = """
    select proname from pg_proc p
    where oid = any(%(called)s::oid[] || %(operators)s::oid[]) and not (
        pronamespace = 'pg_catalog'::regnamespace and (
            provolatile = 'i' or oid = any(%(operators)s::oid[]) or proname ~ %(harmless)s
            or exists (select from pg_cast where castfunc = p.oid)
        )
    )
"""
_HARMLESS = (
    "^(now|(clock|statement|transaction)_timestamp|age|extract|date_(part|trunc|bin|add|subtract)|timezone"
    "|make_timestamptz|to_(char|date|timestamp|number|jsonb?)|concat(_ws)?|format|array_to_string|generate_series"
    "|random|(row|array)_to_json|jsonb?_(agg|object_agg|build_array|build_object))$"
)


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
        # Compiling a statement takes longer than running any of ours.
        self.driver.execute(
            f"set jit = off; set synchronous_commit = on; set idle_in_transaction_session_timeout = {idle}"
        )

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
        try:
            (statement,) = split(sql, "postgresql")
        except SqlError as error:
            raise self._query_error(str(error)) from None
        except ValueError:
            raise self._query_error("give one statement.") from None
        sql = statement.text
        limit = f"set local statement_timeout = {round(self.query_limits.seconds * 1000) if self.query_limits else 0}"
        with self.translating():
            try:
                with self.driver.transaction(force_rollback=True):
                    self.driver.execute(limit)
                    self._check_reach(sql)
                with self.driver.transaction(force_rollback=True), self.driver.cursor() as cursor:
                    cursor.execute(f"set transaction read only; {limit}")
                    with closing(cursor.stream(sql)) as stream:
                        rows = self._within_limits(stream)
                    return [column.name for column in cursor.description or ()], rows
            except psycopg.errors.QueryCanceled:
                raise self._too_slow() from None
            except psycopg.Error as error:
                is_query = re.match(r"[( ]*(SELECT|WITH|VALUES|TABLE)\b", statement.outline)
                raise self._query_error(error.diag.message_primary or str(error) if is_query else ONLY_READ) from None

    def _check_reach(self, sql: str) -> None:
        """Our account owns every table, so privileges cannot confine a query, and a parser of ours could be fooled.

        As a view, the server's own parser resolves its tables and functions, and nothing of it is evaluated.
        """
        view = f"create temporary view lp_asked as select from (\n{sql}\n) asked"
        self.driver.execute(view, binary=True)  # which takes one statement only
        parsed = "select ev_action::text, ev_class from pg_rewrite where ev_class = 'pg_temp.lp_asked'::regclass"
        tree, own = self.driver.execute(parsed).fetchone()

        def oids(fields: str) -> list[int]:
            return list({*map(int, re.findall(rf":(?:{fields}) (\d+)", tree))} - {own})

        self._check_readable(name for (name,) in self.driver.execute(_TABLES, [oids("relid")]))
        functions = {"called": oids("funcid|aggfnoid|winfnoid"), "operators": oids("opfuncid"), "harmless": _HARMLESS}
        for (name,) in self.driver.execute(_CLOSED_FUNCTIONS, functions):
            raise self._query_error(f"the function {name} is not open to queries.")
