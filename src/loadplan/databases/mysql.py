"""MySQL and MariaDB, through PyMySQL: a new connection for each session, so that none inherits anything."""

import re
import ssl
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from hashlib import sha256
from typing import Any
from urllib.parse import unquote, urlsplit

import pymysql
from pymysql.constants import CLIENT, ER, FIELD_TYPE, SERVER_STATUS
from pymysql.cursors import SSCursor

from loadplan.databases.base import (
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
from loadplan.databases.receipts import Book, NoReceiptError, Receipts
from loadplan.databases.witnesses.base import NO_WITNESS, Witness
from loadplan.databases.witnesses.mysql import MysqlWitness, lock_query
from loadplan.model.errors import unknown
from loadplan.model.topology import Connection
from loadplan.sql.placeholders import literal, quote_identifier
from loadplan.sql.statements import ROW_CHANGES, Statement
from loadplan.sql.tokens import scan

_KEY_COLUMNS = """
    select index_name, column_name from information_schema.statistics
    where not non_unique and table_schema = {} and table_name = {}
"""
_OWN = "not in ('information_schema', 'mysql', 'performance_schema', 'sys')"
_NOT_TRANSACTIONAL = f"""
    select table_name from information_schema.tables where table_schema {_OWN} and engine not in (
        select engine from information_schema.engines where transactions = 'YES' and engine <> 'SEQUENCE'
    )
"""


def _quoted(column: str) -> str:
    return f"concat('`', replace({column}, '`', '``'), '`')"


_OBJECTS = f"""
    select 'def', table_schema, table_name, null from information_schema.tables where table_schema {_OWN}
    union all select 'def', schema_name, '', null from information_schema.schemata where schema_name {_OWN}
"""
_VIEWS = f"""
    select 'def', table_schema, table_name, concat('create view v as ', view_definition)
    from information_schema.views where table_schema {_OWN}
"""
_TRIGGERS = f"""
    select 'def', event_object_schema, event_object_table, concat(
        'create trigger g after ', event_manipulation, ' on t for each row ', coalesce(action_statement, '')
    ) from information_schema.triggers where trigger_schema {_OWN}
"""
_TABLE_OBJECTS = f"""
    select 'def', trigger_schema, trigger_name, 'trigger', event_object_table
    from information_schema.triggers where trigger_schema {_OWN}
    union select 'def', table_schema, index_name, if(non_unique, 'index', 'constraint'), table_name
    from information_schema.statistics where table_schema {_OWN}
"""
_REFERENCES = f"""
    select 'def', r.constraint_schema, r.table_name, concat(
        'create table ', {_quoted("r.table_name")}, ' (foreign key (', group_concat({_quoted("column_name")}),
        ') references ', {_quoted("unique_constraint_schema")}, '.', {_quoted("r.referenced_table_name")},
        ' (', group_concat({_quoted("referenced_column_name")}), ') on delete ', delete_rule,
        ' on update ', update_rule, ')'
    ) from information_schema.referential_constraints r join (
        select distinct constraint_schema, constraint_name, table_name, column_name, referenced_column_name
        from information_schema.key_column_usage where table_schema {_OWN} and referenced_column_name is not null
    ) k using (constraint_schema, constraint_name, table_name) where r.constraint_schema {_OWN}
    group by r.constraint_schema, r.table_name, constraint_name, unique_constraint_schema, r.referenced_table_name,
        delete_rule, update_rule
"""
_SEQUENCE_DEFAULTS = f"""
    select 'def', table_schema, table_name, concat(
        'create table t (', {_quoted("column_name")}, ' int default ', column_default, ')'
    ) from information_schema.columns where column_default like '%nextval(`%' and table_schema {_OWN}
"""
_ANY_SEQUENCE = f"select 1 from information_schema.tables where table_type = 'SEQUENCE' and table_schema {_OWN} limit 1"
_ROUTINES = f"""
    select 'def', routine_schema, routine_name, concat('create procedure p() ', coalesce(routine_definition, ''))
    from information_schema.routines where routine_schema {_OWN}
"""
_SESSION_STATE = r"(?:CREATE|DROP) (?:OR REPLACE )?TEMPORARY|.*\bINTO(?= ?@)|(?:SET|CALL)(?=.*@)"
_READ_ONLY_TRANSACTION = 1792
# A deadlock, a row that changed after the snapshot, and a commit that another member of a group won.
_CONFLICTS = (ER.LOCK_DEADLOCK, ER.CHECKREAD, 3101)
_CONNECTION_KILLED = 1927
_NO_LOCAL_FILES = (3948, 4166)  # MySQL's and MariaDB's
_FLAGS = ("local_infile", "ssl_disabled", "ssl_verify_cert", "ssl_verify_identity")
_NUMBERS = ("connect_timeout", "read_timeout", "write_timeout", "max_allowed_packet")
_TEXTS = ("charset", "collation", "unix_socket", "sql_mode", "read_default_file", "ssl_ca", "ssl_cert", "ssl_key")
_OPTIONS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(_FLAGS, lambda text: text.lower() in ("1", "true", "yes", "on")),
    **dict.fromkeys(_NUMBERS, int),
    **dict.fromkeys(_TEXTS, str),
}


class MysqlClient(Client):
    commit_can_be_cancelled = False  # an interrupted COMMIT may still have taken effect

    def __init__(self, database: "Mysql", watcher: Watcher) -> None:
        self.database, self.watcher = database, watcher
        self.driver = database.connect()
        self.holds_tables = False  # after LOCK TABLES
        self._in_transaction = False
        self._next_transaction: list[str] = []  # SET TRANSACTION, which our own statements would use up
        self._beyond_rollback: tuple[set[str], set[str]] | None = None

    @contextmanager
    def translating(self, sql: str) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            code, message = error.args if len(error.args) == 2 else (0, str(error))
            if code in _NO_LOCAL_FILES and not self.database.settings.get("local_infile"):
                message = (
                    "LOAD DATA LOCAL lets the server read files here. To allow it, end the URL in ?local_infile=true"
                )
            if code == ER.PARSE_ERROR:
                message = _with_ellipsis(message, sql)
            position = re.search(r" at line (\d+)$", message) if code == ER.PARSE_ERROR else None
            called = re.match(r"(?i)call\s+([\w.`]+)", sql)
            # The same errors can come from deep inside a procedure, but then they name another.
            own = called and re.search(rf"(?i)PROCEDURE (?:\S+\.)?{re.escape(called[1].replace('`', ''))}\b", message)
            raise DatabaseError(
                f"{message or 'the connection is closed'} (error {code})",
                line=min(int(position[1]) - 1, sql.count("\n")) if position else 0,
                conflict=code in _CONFLICTS,
                lost=not self.driver.open or code in (ER.SERVER_SHUTDOWN, _CONNECTION_KILLED),
                rejected=bool(own) and code in (ER.SP_DOES_NOT_EXIST, ER.SP_WRONG_NO_OF_ARGS),
            ) from None
        except UnicodeError as error:
            raise DatabaseError(f"the text does not fit the connection's character set: {error}") from None

    def command(self, sql: str) -> list[Row]:
        with self.translating(sql), self.driver.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def execute(self, sql: str, statement: Statement, keep: int | None) -> Result:
        if len(statement.template) > 1 and ("\\" in sql or not sql.isascii()):
            sql = self._for_this_mode(sql, statement)
        with self.translating(sql), self.driver.cursor(SSCursor) as cursor:
            cursor.execute(sql)
            described = list(cursor.description or ())
            rows, total = first_rows(cursor if described else (), keep)
            count, summary = total if described else cursor.rowcount, cursor._result.message or b""
            while cursor.nextset():  # a procedure's later errors show only here
                first_rows(cursor if cursor.description else (), 0)
            warnings = cursor.warning_count
        if statement.action == "merge":  # the count has 2 for each row that was there before
            records = re.search(rb"[^\d:]: (\d+) ", summary)
            count = int(records[1]) if records else count if described else min(count, 1)
        for level, code, message in self.command("show warnings") if warnings else ():
            self.watcher.log(f"{level} {code}: {message}")
        self._follow(sql, statement)
        is_float = bool(described) and described[0][1] == FIELD_TYPE.FLOAT
        return Result(counted(statement, count), [column[0] for column in described], rows, total, is_float)

    def _for_this_mode(self, sql: str, statement: Statement) -> str:
        """Values are encoded for the server's default way of reading strings, which a session can change."""
        [(mode, charset)] = self.command("select @@sql_mode, @@character_set_client")
        if not sql.isascii() and not charset.startswith("utf8"):
            raise DatabaseError(f"in the character set {charset}, a value could become code. Use utf8mb4.")
        for name, kinds in ("NO_BACKSLASH_ESCAPES", ("escaped_string", "double")), ("ANSI_QUOTES", ("double",)):
            written = (token.text for token in scan(statement.text, "mysql") if token.kind in kinds)
            if name in mode and any(re.search(r"\\['\"\\]", text) for text in written):
                raise DatabaseError(
                    f"with {name}, a backslash before a quote or a backslash could turn a value into code. "
                    "Put that text in a variable too."
                )
        if "NO_BACKSLASH_ESCAPES" in mode:
            for token in reversed([token for token in scan(sql, "mysql") if token.kind == "escaped_string"]):
                sql = sql[: token.start] + token.text.replace("\\\\", "\\") + sql[token.end :]
        return sql

    def _follow(self, sql: str, statement: Statement) -> None:
        if statement.action in ("define", "create_as", "opaque"):
            self._beyond_rollback = None
        if statement.matches("(?:UN)?LOCK TABLES?"):
            self.holds_tables = statement.matches("LOCK")
        is_open = self.driver.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS or not self.driver.get_autocommit()
        if self._in_transaction:
            # It has committed. Each later statement would too, and leave nothing to roll back and no lock to see.
            if statement.action == "opaque" and not is_open and not self.holds_tables:
                self.command("start transaction")
            return
        if statement.matches("SET TRANSACTION"):
            self._next_transaction.append(sql)
        # After SET autocommit, or a procedure that left a transaction open, later work would wait for no COMMIT.
        if is_open:
            self.commit()

    def begin(self, sql: str | None = None, *, writes: bool = True) -> None:
        while self._next_transaction:
            self.command(self._next_transaction.pop(0))
        self.holds_tables &= sql is None  # START TRANSACTION gives the locks up
        self.command("set autocommit = 0" if self.holds_tables else sql or "start transaction")
        self._in_transaction = True

    def _end(self, verb: str) -> None:
        self._in_transaction = False
        self.command(f"{verb} and no chain no release")  # whatever completion_type says
        if not self.driver.get_autocommit():
            self.command("set autocommit = 1")

    def commit(self) -> None:
        self._end("commit")

    def rollback(self) -> None:
        with suppress(DatabaseError):
            self._end("rollback")

    def is_intact(self) -> bool:
        try:
            return super().is_intact() and ER.WARNING_NOT_COMPLETE_ROLLBACK not in (
                code for _, code, _ in self.command("show warnings")
            )
        except DatabaseError:
            return False

    def beyond_rollback(self) -> tuple[set[str], set[str]]:
        """The tables and views whose changes a rollback may not undo, and the routines that may change those."""
        if self._beyond_rollback is None:
            tables, routines = {name.lower() for (name,) in self.command(_NOT_TRANSACTIONAL)}, set[str]()
            sources = [
                (found, name.lower(), _names(source or ""))
                for found, query in ((tables, _VIEWS), (tables, _TRIGGERS), (routines, _ROUTINES))
                for _, _, name, source in (self.command(query) if tables else ())
            ]
            size = 0
            while size < (size := len(tables) + len(routines)):
                for found, name, used in sources:
                    if used & tables or used & routines:
                        found.add(name)
            self._beyond_rollback = tables, routines
        return self._beyond_rollback

    def contents(self) -> Contents:
        [(own,)] = self.command("select database()")
        objects = [row for query in (_OBJECTS, _VIEWS, _TRIGGERS, _REFERENCES) for row in self.command(query)]
        if self.command(_ANY_SEQUENCE):  # listing every column is slow
            objects += self.command(_SEQUENCE_DEFAULTS)
        return Contents([own.lower()] if own else [], {"def": None}, objects=objects)

    def key_columns(self, schema: str, table: str) -> list[Row]:
        return self.command(_KEY_COLUMNS.format(literal(schema, "mysql"), literal(table, "mysql")))

    def column_names(self, schema: str, table: str) -> list[str]:
        return self._listed_columns(schema, table, "mysql")

    def table_objects(self) -> list[Row]:
        return self.command(_TABLE_OBJECTS)

    def routines(self) -> list[Row]:
        return self.command(_ROUTINES)

    def denied(self, schemas: list[str]) -> list[str]:
        # Trying would commit, and rights can come from roles and patterns that the catalog does not resolve.
        grants = " ".join(grant for (grant,) in self.command("show grants"))
        may_write = re.search(r"\b(?:ALL PRIVILEGES|INSERT|UPDATE|DELETE|CREATE|EXECUTE)\b", grants)
        return [] if may_write else ["may not write: it has been granted no right to"]

    def lend(self) -> None:
        with self.translating(""):
            self.driver.autocommit(False)

    def now(self) -> datetime:
        moment: datetime = self.command("select localtimestamp(6)")[0][0]
        return moment

    def interrupt(self) -> None:
        with suppress(pymysql.Error), closing(self.database.connect(database=None)) as other:
            other.cursor().execute(f"kill query {self.driver.thread_id()}")

    def close(self) -> None:
        with suppress(pymysql.Error):
            self.driver.close()


def _with_ellipsis(message: str, sql: str) -> str:
    """MySQL does not show where it has cut its excerpt. A secret that ends there is recognized by the ellipsis."""
    quoted = re.search(r"(?s)'(.*)'", message)
    if not quoted or quoted[1].endswith("...") or sql.rstrip().endswith(quoted[1].rstrip()):
        return message
    return f"{message[: quoted.end(1)]}...{message[quoted.end(1) :]}"


def _names(sql: str) -> set[str]:
    return {*re.findall(r"[\w$]+", sql.lower()), *re.findall(r"`([^`]*)`", sql.lower())}


class MysqlReceipts(Receipts):
    table = "_loadplan_receipts"
    columns = "(token varchar(100) primary key, outcome varchar(1000)) engine = InnoDB character set ascii"

    def locate(self, client: Client, statements: Iterable[str]) -> Book:
        assert isinstance(client, MysqlClient)
        if not (own := client.database.settings["database"]):  # a script may USE another
            raise NoReceiptError("the connection's URL names no database to keep receipts in")
        return Book(f"{quote_identifier(own, 'mysql')}.{self.table}")

    def sign(self, client: Client, token: str) -> None:
        client.command(f"do get_lock('{_lock_name(token)}', 0)")

    def end_backend(self, client: Client, token: str) -> None:
        # The lock is given up only after the transaction has rolled back.
        while holder := client.command(f"select nullif(is_used_lock('{_lock_name(token)}'), connection_id())")[0][0]:
            try:
                client.command(f"kill {holder}")
            except DatabaseError as error:
                if not has_code(error, ER.NO_SUCH_THREAD):
                    raise
            client.watcher.wait(0.02, "waits for an old statement to end on the server")

    def leave(self, client: Client, book: Book, token: str, outcome: str) -> None:
        try:
            super().leave(client, book, token, outcome)
        except DatabaseError as error:
            if not has_code(error, _READ_ONLY_TRANSACTION):
                raise

    def prune(self, client: Client, prefix: str) -> None:
        # Under the default isolation, the delete would lock the neighbouring receipts of other runs.
        client.command("set session transaction isolation level read committed")
        client.command("set innodb_lock_wait_timeout = 1")
        super().prune(client, prefix)


def has_code(error: DatabaseError, code: int) -> bool:
    return str(error).endswith(f"(error {code})")


def _lock_name(token: str) -> str:
    return f"loadplan {sha256(token.encode()).hexdigest()[:40]}"


class _DriverConnection(pymysql.Connection):
    def _create_ssl_ctx(self, options: Any) -> Any:
        """Without TLS options, the driver verifies no certificate. It would still spend 20 ms loading authorities."""
        if options:
            return super()._create_ssl_ctx(options)  # type: ignore[misc]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


class Mysql(Database):
    receipts_class = MysqlReceipts

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._lock_query: str | None = None  # empty if the account cannot see its locks
        try:
            self.settings = _settings(connection)
        except ValueError as error:
            raise self.cannot_connect(error) from None

    def connect(self, **changes: Any) -> Any:
        return _DriverConnection(**self.settings | changes)

    def acquire(self, watcher: Watcher) -> Client:
        try:
            return MysqlClient(self, watcher)
        except (pymysql.Error, OSError, ValueError) as error:
            raise self.cannot_connect(error.args[-1]) from None

    def witness(self, client: Client, is_dynamic: bool) -> Witness:
        if self._lock_query is None:
            self._lock_query = lock_query(client) or ""
        return MysqlWitness(client, is_dynamic, self._lock_query) if self._lock_query else NO_WITNESS

    def may_escape(self, client: Client, statement: Statement) -> bool:
        assert isinstance(client, MysqlClient)
        if statement.action not in ROW_CHANGES or statement.matches("CREATE|TRUNCATE"):
            return False
        if client.holds_tables or self.may_commit_part(statement):  # LOCK TABLES shuts out the table of receipts
            return True
        tables, routines = client.beyond_rollback()
        if not tables:
            return False
        # The tables that an INSERT reads may be of any kind.
        target = statement.text if statement.matches("UPDATE|DELETE|WITH") else _before_source(statement.text)
        is_hidden = re.search(r"[`\"][^`\"]*\$\{|:name\}", target)
        return bool(is_hidden or _names(target) & tables or (routines and _names(statement.text) & routines))

    def keeps_session_state(self, statement: Statement) -> bool:
        return super().keeps_session_state(statement) or statement.matches(_SESSION_STATE) or ":=" in statement.outline

    def may_commit_part(self, statement: Statement) -> bool:
        return statement.action == "opaque" and not statement.matches(r"\(? ?SELECT|WITH|DO")  # functions cannot commit


def _before_source(sql: str) -> str:
    for token in scan(sql, "mysql", words=True):
        if token.text.upper() in ("SELECT", "VALUES"):
            return sql[: token.start]
    return sql


def _settings(connection: Connection) -> dict[str, Any]:
    url = urlsplit(connection.url)
    settings: dict[str, Any] = {
        "host": url.hostname,
        "port": url.port,
        "user": url.username and unquote(url.username),
        "password": (connection.password or "").encode(),  # the driver would encode it as Latin-1
        "database": unquote(url.path[1:]) or None,
        "ssl_key_password": connection.key_password,
        "program_name": "loadplan",
        "autocommit": True,
        "client_flag": CLIENT.FOUND_ROWS,  # an UPDATE counts the rows it matched, as on every other database
    }
    for name, text in connection.options:
        if name not in _OPTIONS:
            raise ValueError(unknown("URL option", name, _OPTIONS))
        settings[name] = _OPTIONS[name](text)
    return settings


ADAPTER = Mysql
