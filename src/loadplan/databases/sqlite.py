"""SQLite: a new connection for each session, which is cheap and leaves nothing behind."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import takewhile
from typing import NoReturn

from loadplan.databases.base import Client, Contents, Database, DatabaseError, Result, Row, Watcher, counted, first_rows
from loadplan.databases.receipts import Book, NoReceiptError, Receipts, written_names
from loadplan.databases.witnesses.base import Witness
from loadplan.databases.witnesses.sqlite import SqliteWitness
from loadplan.model.topology import MEMORY
from loadplan.sql.placeholders import literal, quote_identifier
from loadplan.sql.statements import Statement
from loadplan.sql.tokens import words

# SQL functions of a finite float. SQLite's own ways to spell or round one add binary noise.
SHORTEST_SPELLING, DECIMAL_PLACES = "_loadplan_spelling", "_loadplan_places"
FAIL = "_loadplan_fail"  # an SQL function that fails the statement with a message, as RAISE does only in triggers


_KEY_COLUMNS = """
    select '', name from pragma_table_info({0}) where pk union all select k.name, c.name
    from pragma_index_list({0}) k, pragma_index_info(k.name) c where k."unique" and not k.partial
"""


class SqliteClient(Client):
    def __init__(self, driver: sqlite3.Connection, watcher: Watcher) -> None:
        self.driver, self.watcher = driver, watcher
        driver.create_function(SHORTEST_SPELLING, 1, repr, deterministic=True)
        driver.create_function(DECIMAL_PLACES, 1, _decimal_places, deterministic=True)
        driver.create_function(FAIL, 1, self.fail)
        self._failure: str | None = None

    def fail(self, message: str) -> NoReturn:
        """For SQL functions. The driver would replace their exception's message with its own."""
        self._failure = message
        raise ValueError(message)

    @contextmanager
    def translating(self, sql: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            message, self._failure = self._failure or str(error), None
            raise DatabaseError(
                message, line=_line(str(error), sql), conflict=_code(error) == sqlite3.SQLITE_BUSY_SNAPSHOT
            ) from None

    def _run(self, sql: str) -> sqlite3.Cursor:
        # interrupt() does not break SQLite's own busy wait, so the waiting is done here.
        while True:
            try:
                cursor: sqlite3.Cursor = self.driver.execute(sql)
                return cursor
            except sqlite3.OperationalError as error:
                if _code(error) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY):
                    raise
                self.watcher.wait(0.05, "waits for another connection to unlock the SQLite file")

    def command(self, sql: str) -> list[Row]:
        with self.translating(sql):
            return self._run(sql).fetchall()

    def execute(self, sql: str, statement: Statement, keep: int | None) -> Result:
        changes = self.driver.total_changes
        schema, table = _created(sql) if statement.action == "create_as" else (None, None)
        version = schema and self.command(f"pragma {schema}.schema_version")
        with self.translating(sql):
            cursor = self._run(sql)
            rows, total = first_rows(cursor, keep)
        count: int | None = 0
        if statement.action == "opaque":
            count = None
        elif statement.action in ("insert", "update", "delete", "merge") and self.driver.total_changes != changes:
            # rowcount is -1 after WITH. On a view, only its triggers change rows, and not in a way that we can tell.
            count = self.command("select changes()")[0][0] or None
        elif schema and self.command(f"pragma {schema}.schema_version") != version:  # IF NOT EXISTS may make nothing
            count = self.command(f"select count(*) from {schema}.{table}")[0][0]
        return Result(counted(statement, count), [column[0] for column in cursor.description or ()], rows, total)

    def contents(self) -> Contents:
        databases = {name: file or None for _, name, file in self.command("pragma database_list") if name != "temp"}
        query = "select {}, 'main', tbl_name, sql from {}.sqlite_master where type <> 'index'"
        queries = (query.format(literal(name, "sqlite"), quote_identifier(name)) for name in databases)
        # A name with no database is looked for in each attached one in turn.
        return Contents(list(databases), databases, objects=self.command(" union all ".join(queries)))

    def table_objects(self) -> list[Row]:
        query = (
            "select {}, 'main', name, case when sql like 'create unique%' then 'constraint' else type end, tbl_name "
            "from {}.sqlite_master where type in ('index', 'trigger')"
        )
        names = (name for _, name, _ in self.command("pragma database_list") if name != "temp")
        return self.command(" union all ".join(query.format(literal(n, "sqlite"), quote_identifier(n)) for n in names))

    def key_columns(self, schema: str, table: str) -> list[Row]:
        return self.command(_KEY_COLUMNS.format(literal(table, "sqlite")))

    def column_names(self, schema: str, table: str) -> list[str]:
        return [name for (name,) in self.command(f"select name from pragma_table_info({literal(table, 'sqlite')})")]

    def begin(self, sql: str | None = None, *, writes: bool = True) -> None:
        # A deferred transaction that has read cannot wait for the write lock: it could only fail.
        exclusive = sql and "EXCLUSIVE" in sql.upper()
        self.command("BEGIN EXCLUSIVE" if exclusive else "BEGIN IMMEDIATE" if writes else "BEGIN")

    def verify(self) -> None:
        self.command("select count(*) from sqlite_master")  # nothing reads the file until a statement needs it

    def interrupt(self) -> None:
        self.driver.interrupt()


def _decimal_places(value: float) -> int:
    return -int(Decimal(repr(value)).as_tuple().exponent)


def _code(error: sqlite3.Error) -> int | None:
    return getattr(error, "sqlite_errorcode", None)  # the module's own errors have none


def _created(sql: str) -> tuple[str, str]:
    """The schema and the table of a CREATE TABLE AS, as written."""
    head = [token.text for token in takewhile(lambda token: token.text.upper() != "AS", words(sql, "sqlite"))]
    return head[-3] if head[-2] == "." else "temp" if head[1].upper().startswith("TEMP") else "main", head[-1]


def _line(message: str, sql: str) -> int:
    """SQLite gives no position, but often names the word at fault. It is used if it stands on one line only."""
    named = re.search(r'near "(.+)": syntax|no such \w+: (?:main\.)?(.+)|no column named (.+)', message)
    if not named:
        return 0
    word = re.compile(rf"(?<!\w){re.escape(named[named.lastindex or 0])}(?!\w)")
    lines = [number for number, line in enumerate(sql.split("\n")) if word.search(line)]
    return lines[0] if len(lines) == 1 else 0


class SqliteReceipts(Receipts):
    """Attached files commit as one, unless one of them has a write-ahead log."""

    table = "_loadplan_receipts"

    def book(self, client: Client, statements: Iterable[str] = ()) -> Book:
        return self.locate(client, statements)  # `leave` creates the table, as that costs no lock of its own

    def locate(self, client: Client, statements: Iterable[str]) -> Book:
        files = {
            name.lower(): file for _, name, file in client.command("pragma database_list") if file and name != "temp"
        }
        names = {name: quote_identifier(name) for name in files}
        if len(files) == 1 or all(
            client.command(f"pragma {name}.journal_mode") != [("wal",)] for name in names.values()
        ):
            return Book(f"main.{self.table}")
        query = "select lower(name) from {}.sqlite_master"
        homes = {table: name for name in reversed(names) for (table,) in client.command(query.format(names[name]))}
        written = {
            name[0] if len(name) > 1 else homes.get(name[0], "main") for name in written_names(statements, "sqlite")
        }
        if len(written := written & files.keys() or {"main"}) > 1:
            raise NoReceiptError("it writes several SQLite files, which do not commit as one in WAL mode")
        [name] = written
        return Book(f"{names[name]}.{self.table}", None if name == "main" else files[name])

    def _create(self, client: Client, book: Book) -> None:
        client.command(f"create table if not exists {book.table} {self.columns}")

    def mark(self, client: Client, book: Book, token: str) -> None:
        self._create(client, book)
        super().mark(client, book, token)

    def leave(self, client: Client, book: Book, token: str, outcome: str) -> None:
        self._create(client, book)
        super().leave(client, book, token, outcome)

    def settle(self, client: Client, book: Book, token: str) -> str | None:
        self._create(client, book)
        return super().settle(client, book, token)


class Sqlite(Database):
    receipts_class = SqliteReceipts

    def acquire(self, watcher: Watcher) -> Client:
        if self.connection.path == MEMORY:
            raise self.cannot_connect("an in-memory SQLite database would be empty again in each step. Name a file.")
        try:
            driver = sqlite3.connect(str(self.connection.path), timeout=0.05, isolation_level=None)
        except sqlite3.Error as error:
            raise self.cannot_connect(error) from None
        return SqliteClient(driver, watcher)

    def witness(self, client: Client, is_dynamic: bool) -> Witness:
        return SqliteWitness(client, is_dynamic)


ADAPTER = Sqlite
