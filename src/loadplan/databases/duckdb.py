"""DuckDB: one open file for the run, and a cursor of its own for each session."""

import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from weakref import WeakKeyDictionary

import duckdb

from loadplan.databases.base import (
    ABORTED,
    Client,
    Contents,
    Database,
    DatabaseError,
    Result,
    Row,
    Watcher,
    counted,
    first_rows,
)
from loadplan.databases.receipts import Book, NoReceiptError, Receipts, written_names
from loadplan.databases.witnesses.base import Witness
from loadplan.databases.witnesses.duckdb import DuckDbWitness
from loadplan.model.topology import MEMORY, Connection
from loadplan.sql.placeholders import literal, quote_identifier
from loadplan.sql.script import Script
from loadplan.sql.statements import Statement

_IS_VERSION_2 = int(duckdb.__version__.partition(".")[0]) >= 2  # or later
_KEY_COLUMNS = """
    select name, trim(unnest(columns), chr(34) || chr(39)) from (
        select schema_name, table_name, constraint_index::text as name, constraint_column_names as columns
        from duckdb_constraints() where constraint_type in ('PRIMARY KEY', 'UNIQUE') union all
        select schema_name, table_name, index_name, split(trim(expressions::text, '[]'), ', ')
        from duckdb_indexes() where is_unique
    ) where lower(schema_name) = {} and lower(table_name) = {}
"""
_PER_CURSOR = (
    r"USE|PREPARE|DEALLOCATE|(?:RE)?SET (?:VARIABLE|SESSION|LOCAL|SCHEMA|SEARCH_PATH|FILE_SEARCH_PATH|TIME ?ZONE)"
)
# These reach other sessions too, but cannot change what their statements return.
_TUNING = r"INSTALL|LOAD|(?:SET|PRAGMA) (?:GLOBAL )?\w*(?:THREADS|MEMORY|TEMP_DIRECTORY|PROGRESS_BAR)\w*"
_REMOVALS = r"DETACH|DROP (?:TEMPORARY )?SECRET"
_ONLY_IN_A_TRANSACTION = re.compile(
    r"outstanding updates|single transaction can only write|still referenced by a foreign key|transaction-local changes"
)
_SHARED_STATE = """
    select 'setting', name, value from duckdb_settings()
    union all select 'database', database_name, path from duckdb_databases()
    union all select 'secret', name, secret_string from duckdb_secrets() where not persistent
"""
_OBJECTS = """
    select database_name, schema_name, table_name, if(regexp_matches(sql, 'REFERENCES|nextval'), sql, null)
    from duckdb_tables()
    union all select database_name, schema_name, sequence_name, null from duckdb_sequences()
    union all select database_name, schema_name, view_name, sql from duckdb_views() where not internal
    union all select database_name, schema_name, '', null from duckdb_schemas()
"""
_OWN_FILE = "select database_name, path from duckdb_databases() where database_name = current_database()"
_WRITABLE = """
    select database_name, if(type = 'duckdb', path, null) from duckdb_databases() where not (internal or readonly)
"""
_TRIGGERS = "union all select database_name, schema_name, table_name, sql from duckdb_triggers()"
_INDEXES = """
    select database_name, schema_name, index_name, if(is_unique, 'constraint', 'index'), table_name
    from duckdb_indexes()
"""
_TRIGGER_NAMES = (
    "union all select database_name, schema_name, trigger_name, 'trigger', table_name from duckdb_triggers()"
)
_MACROS = """
    select database_name, schema_name, function_name, 'create macro m() as ' || macro_definition
    from duckdb_functions() where not internal and macro_definition is not null
"""
_AVOIDS_DUPLICATES = re.compile(r"(?i)\b(?:on\s+conflict|or\s+(?:replace|ignore)|merge|not\s+(?:exists|in))\b")
_POSITION = re.compile(r"\nLINE (\d+):.*\n *\^+")
_CSV_SETTINGS = re.compile(r"\n+  file = (.*)(?:\n  \w+ = .*)+")  # twenty lines that bury the cause
_UNDO = {"setting": "RESET GLOBAL", "database": "DETACH", "secret": "DROP TEMPORARY SECRET"}


def _is_shared(statement: Statement) -> bool:
    return not statement.matches(_PER_CURSOR) if statement.action == "setting" else statement.matches(_REMOVALS)


def _returns_changes(statement: Statement) -> bool:
    """In a form that can be a common table expression, which MERGE cannot."""
    is_change = statement.action in ("insert", "update", "delete", "merge")
    return is_change and statement.matches(r"(?!.*\bMERGE\b)(?:INSERT|UPDATE|DELETE|WITH)\b.*\bRETURNING")


class DuckDbClient(Client):
    commit_can_be_cancelled = False  # the checkpoint that follows a commit could take the interrupt

    def __init__(self, driver: duckdb.DuckDBPyConnection, database: "DuckDb") -> None:
        self.driver, self.database = driver, database
        self._ended_before = database.ended
        self.shares = False  # whether it changed what other cursors see

    @contextmanager
    def translating(self, sql: str) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            position = _POSITION.search(str(error))
            message = _CSV_SETTINGS.sub(r"\nFile: \1", _POSITION.sub("", str(error))).strip()
            is_conflict = isinstance(error, duckdb.TransactionException) and "conflict" in message.lower()
            is_suspect = not is_conflict and self._may_have_lost_key(error, sql)
            raise DatabaseError(
                message,
                line=int(position[1]) - 1 if position else 0,
                conflict=is_conflict or is_suspect,
                once=is_suspect,
                needs_commit=bool(_ONLY_IN_A_TRANSACTION.search(message)),
            ) from None
        except OverflowError as error:
            raise DatabaseError(f"a value in the result is too large for Python ({error}). Cast it to text.") from None

    def _may_have_lost_key(self, error: duckdb.Error, sql: str) -> bool:
        """A key that another transaction adds meanwhile is reported as any duplicate is, even to an upsert."""
        if sql == "COMMIT":
            return isinstance(error, duckdb.TransactionException)
        had_rival = self.database.in_use > 1 or self.database.ended != self._ended_before
        return had_rival and isinstance(error, duckdb.ConstraintException) and bool(_AVOIDS_DUPLICATES.search(sql))

    def execute(self, sql: str, statement: Statement, keep: int | None) -> Result:
        if _is_shared(statement):
            self.shares = True
            self.database.remember_shared_state()
        if keep is not None and _IS_VERSION_2 and _returns_changes(statement):
            # Alone, RETURNING is held in memory whatever memory_limit says. As a query's source it can spill.
            sql = f"with _loadplan_changes as ({sql}\n) from _loadplan_changes"
        with self.translating(sql):
            self.driver.execute(sql)
            described = self.driver.description or []
            columns = [column[0] for column in described]
            rows, total = first_rows(chain.from_iterable(iter(lambda: self.driver.fetchmany(2048), [])), keep)
        if (statement.action == "read" and not statement.matches("COPY")) or columns not in (["Count"], ["Success"]):
            # A query, or a change with RETURNING.
            return Result(
                counted(statement, total),
                columns,
                rows,
                total,
                any(str(column[1]) == "TIMESTAMP_NS" for column in described),
            )
        count = None if columns == ["Success"] else rows[0][0] if rows else 0
        return Result(counted(statement, count))

    def attached(self) -> dict[str | None, str | None]:
        """The other databases that can be written, each with its path if it is a DuckDB file."""
        if not (self.shares or self.database.attaches):
            return {}
        return {name.lower(): path for name, path in self.command(_WRITABLE) if name != self.database.own_name}

    def contents(self) -> Contents:
        own, path = self.command("select current_database(), current_setting('search_path')")[0]
        databases: dict[str, str | None] = {own: None}
        databases |= dict(self.command("select database_name, path from duckdb_databases() where not internal"))
        triggers = _TRIGGERS if _IS_VERSION_2 else ""
        return Contents([*filter(None, path.lower().split(","))], databases, objects=self.command(_OBJECTS + triggers))

    def key_columns(self, schema: str, table: str) -> list[Row]:
        return self.command(_KEY_COLUMNS.format(literal(schema, "duckdb"), literal(table, "duckdb")))

    def column_names(self, schema: str, table: str) -> list[str]:
        return self._listed_columns(schema, table, "duckdb")

    def table_objects(self) -> list[Row]:
        return self.command(_INDEXES + (_TRIGGER_NAMES if _IS_VERSION_2 else ""))

    def routines(self) -> list[Row]:
        return self.command(_MACROS)

    def settle(self) -> None:
        try:
            self.command("select 1")  # COMMIT would roll an aborted transaction back without a word
        except DatabaseError as error:
            raise DatabaseError(f"{ABORTED} ({error})") from None
        super().settle()

    def interrupt(self) -> None:
        self.driver.interrupt()


class DuckDbReceipts(Receipts):
    """A transaction can write only one of the attached databases."""

    table = "_loadplan.receipts"

    def locate(self, client: Client, statements: Iterable[str]) -> Book:
        assert isinstance(client, DuckDbClient)
        own, attached = client.database.own_name, client.attached()
        name = client.database.writes_to.pop(client.watcher, None)
        if attached and not name:
            named = (written[0] for written in written_names(statements, "duckdb") if len(written) > 1)
            name = next((each for each in named if each in attached), None)
        if name not in attached:
            if name and name != own.lower():  # the rollback has detached it again
                raise NoReceiptError(f"{name} is attached inside the transaction, and not at the start of the script")
            name, file = own, None
        elif not (file := attached[name]):
            raise NoReceiptError(f"the attached database {name} is not a DuckDB file")
        return Book(f"{quote_identifier(name or own)}.{self.table}", file and os.path.realpath(file))

    def creation(self, book: Book) -> list[str]:
        return [f"create schema if not exists {book.table.rpartition('.')[0]}", *super().creation(book)]

    def leave(self, client: Client, book: Book, token: str, outcome: str) -> None:
        try:
            super().leave(client, book, token, outcome)
        except DatabaseError as error:
            # The text did not show which database it writes, but this error does. The transaction is tried again.
            if isinstance(client, DuckDbClient) and (
                other := re.search(r'already modified database "(.*?)"', str(error))
            ):
                client.database.writes_to[client.watcher] = other[1].lower()
            raise


class DuckDb(Database):
    receipts_class = DuckDbReceipts

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.states_zone = any(statement.matches(r"SET (?:\w+ )?TIME ?ZONE") for statement in self.on_connect)
        self._once = [statement for statement in self.on_connect if _is_shared(statement)]
        self.on_connect = [statement for statement in self.on_connect if not _is_shared(statement)]
        self.attaches, self.own_name = any(statement.matches("ATTACH") for statement in self._once), ""
        self._file: DuckDbClient | None = None
        # By session, whose next attempt may have a new cursor: the attached database that a failed receipt has shown.
        self.writes_to = WeakKeyDictionary[Watcher, str]()
        self._file_lock = threading.Lock()
        self._shared_state: set[Row] | None = None

    @classmethod
    def needs_it_alone(cls, script: Script) -> bool:
        return any(_is_shared(statement) and not statement.matches(_TUNING) for statement in script.statements)

    def acquire(self, watcher: Watcher) -> Client:
        while True:
            try:
                with self._file_lock:
                    self._file = self._file or self._open()
                    return DuckDbClient(self._file.driver.cursor(), self)
            except duckdb.Error as error:
                if not (holder := re.search(r"Conflicting lock is held in (.*?\(PID \d+\))", str(error))):
                    raise self.cannot_connect(error) from None
            watcher.wait(0.1, f"waits for the DuckDB file {self.connection.path}, which is open in {holder[1]}")

    def _open(self) -> DuckDbClient:
        options = dict(self.connection.options)
        read_only = options.pop("read_only", "").lower() == "true"
        file = DuckDbClient(duckdb.connect(self.connection.path or MEMORY, read_only, {**options}), self)
        self.receipts.forget()  # another step may have replaced the file
        try:
            [(self.own_name, path)] = file.command(_OWN_FILE)
            if not path and self.connection.path not in (None, MEMORY):
                # DuckDB shows a CSV, JSON or Parquet file as a view in memory, where all that is written is lost.
                raise self.cannot_connect(
                    "this is a data file, not a database. Name a .duckdb file, and read this one in a query."
                )
            self.prepare(file, self._once)
        except DatabaseError:
            file.close()
            raise
        return file

    def witness(self, client: Client, is_dynamic: bool) -> Witness:
        assert isinstance(client, DuckDbClient)
        return DuckDbWitness(client, is_dynamic)

    def remember_shared_state(self) -> None:
        with self._file_lock:
            if self._file and self._shared_state is None:
                self._shared_state = set(self._file.command(_SHARED_STATE))

    def release(self, client: Client) -> None:
        client.close()
        if isinstance(client, DuckDbClient) and client.shares:
            with self._file_lock:
                try:
                    self._restore_shared_state()
                except DatabaseError:  # the script may have shut us out, as disabled_filesystems does
                    self._reopen_later()

    def _restore_shared_state(self) -> None:
        """Undo global settings, ATTACH and secrets, which outlive the cursor."""
        if not self._file or not self._shared_state:
            return
        for kind, name, _ in set(self._file.command(_SHARED_STATE)) - self._shared_state:
            with suppress(DatabaseError):  # a few settings cannot be changed back while the file is open
                self._file.command(f"{_UNDO[kind]} {quote_identifier(name)}")
        for kind, name, value in self._shared_state - set(self._file.command(_SHARED_STATE)):
            if kind == "setting":
                with suppress(DatabaseError):
                    self._file.command(f"SET GLOBAL {quote_identifier(name)} = {literal(value, 'duckdb')}")
        if set(self._file.command(_SHARED_STATE)) != self._shared_state:
            self._reopen_later()

    def _reopen_later(self) -> None:
        """Opening the file again resets what no statement can."""
        if self._file and self.in_use == 1 and self.connection.path != MEMORY:
            self._file.close()
            self._file = self._shared_state = None

    def let_go(self) -> None:
        if self.connection.path != MEMORY:
            self.close()

    def close(self) -> None:
        with self._file_lock:
            if self._file and not self.in_use:
                self._file.close()
                self._file = self._shared_state = None


ADAPTER = DuckDb
