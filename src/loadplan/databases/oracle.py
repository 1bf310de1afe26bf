"""Oracle, through python-oracledb in thin mode: a new connection for each session."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from hashlib import sha256
from typing import Any
from urllib.parse import unquote, urlsplit

import oracledb

from loadplan.databases.base import Client, Contents, Database, DatabaseError, Result, Row, Watcher, counted, first_rows
from loadplan.databases.receipts import Book, Receipts
from loadplan.model.topology import Connection
from loadplan.sql.placeholders import literal, quote_identifier
from loadplan.sql.statements import Statement
from loadplan.sql.tokens import words

_OWNERS = "owner in (select username from all_users where oracle_maintained = 'N')"
_OBJECTS = f"""
    select 'oracle', owner, object_name, null from all_objects where object_type in ('TABLE', 'VIEW') and {_OWNERS}
    union all select 'oracle', owner, synonym_name,
        'create view v as select * from "' || table_owner || '"."' || table_name || '"'
    from all_synonyms where db_link is null and {_OWNERS}
"""
# The catalog says what each view and function reads, so their source need not be parsed.
_READERS = f"""
    select 'oracle', owner, name, '{{}} select * from "' || referenced_owner || '"."' || referenced_name || '"'
    from all_dependencies where type = '{{}}' and referenced_type in ('TABLE', 'VIEW', 'SYNONYM') and {_OWNERS}
"""
_COMPILER_MESSAGES = """
    select attribute, line, text from all_errors
    where owner = nvl({}, sys_context('userenv', 'current_schema')) and name = {} order by type, sequence
"""
_COMPILED = {"PROCEDURE", "FUNCTION", "PACKAGE", "TRIGGER", "TYPE", "VIEW"}
_CONFLICTS = (60, 8177)  # a deadlock, and a transaction that cannot be serialized
_LINES_AT_ONCE = 100


class OracleClient(Client):
    commit_can_be_cancelled = False  # an interrupted COMMIT may still have taken effect

    def __init__(self, driver: oracledb.Connection, watcher: Watcher) -> None:
        self.driver, self.watcher = driver, watcher
        self._unmarked = False
        driver.autocommit = True

    @contextmanager
    def translating(self, sql: str) -> Iterator[None]:
        try:
            yield
        except oracledb.Error as error:
            [cause] = error.args
            in_block = re.search(r"ORA-065(?:50:|12: at) line (\d+)", cause.message)
            raise DatabaseError(
                re.sub(r"\nHelp: .*", "", cause.message),
                line=min(int(in_block[1]) - 1, sql.count("\n")) if in_block else sql.count("\n", 0, cause.offset),
                conflict=cause.code in _CONFLICTS,
                lost=cause.is_session_dead or not self.driver.is_healthy(),
                rejected=cause.code == 6550 and "ORA-06512" not in cause.message,  # the block did not compile
            ) from None

    def command(self, sql: str) -> list[Row]:
        with self.translating(sql), self.driver.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []

    def execute(self, sql: str, statement: Statement, keep: int | None) -> Result:
        if self._unmarked and not statement.matches("SET TRANSACTION"):
            super().watch()
            self._unmarked = False
        try:
            with self.translating(sql), self.driver.cursor() as cursor:
                cursor.execute(sql, fetch_lobs=False, fetch_decimals=True)
                columns = [column.name for column in cursor.description or ()]
                rows, total = first_rows(cursor if columns else (), keep)
                count, warning = cursor.rowcount, cursor.warning
        finally:
            if statement.action == "opaque":
                self._log_output()
        if warning and warning.full_code == "DPY-7000":
            self._check_compilation(sql)
        elif warning:
            self.watcher.log(warning.message)
        is_counted = statement.action in ("insert", "update", "delete", "merge")  # for all else the driver says 0
        return Result(counted(statement, count if is_counted else None), columns, rows, total)

    def _log_output(self) -> None:
        with suppress(oracledb.Error), self.driver.cursor() as cursor:
            lines, count = cursor.arrayvar(str, _LINES_AT_ONCE, 32767), cursor.var(int)
            count.setvalue(0, _LINES_AT_ONCE)
            while count.getvalue() == _LINES_AT_ONCE:
                cursor.callproc("dbms_output.get_lines", (lines, count))
                for line in lines.getvalue()[: count.getvalue()]:
                    self.watcher.log(line or "")

    def _check_compilation(self, sql: str) -> None:
        """Oracle creates a broken procedure without an error. Mere warnings are reported in the same way."""
        owner, name = compiled_name(sql)
        found = self.command(_COMPILER_MESSAGES.format(literal(owner, "oracle"), literal(name, "oracle")))
        errors = [(line, text) for kind, line, text in found if kind == "ERROR"]
        if errors or not found:
            details = "".join(f"\nline {line}: {text}" for line, text in errors)
            raise DatabaseError(f"{name or 'it'} was created, but does not compile.{details}")
        for _, line, text in found:
            self.watcher.log(f"line {line}: {text}")

    def begin(self, sql: str | None = None, *, writes: bool = True) -> None:
        with self.translating(""):
            self.driver.autocommit = False

    def commit(self) -> None:
        with self.translating(""):
            self.driver.commit()
            self.driver.autocommit, self._unmarked = True, False

    def rollback(self) -> None:
        with suppress(oracledb.Error):
            self.driver.rollback()
            self.driver.autocommit, self._unmarked = True, False

    def watch(self) -> None:
        self._unmarked = True  # the savepoint waits, since SET TRANSACTION must come first

    def is_intact(self) -> bool:
        return self._unmarked or super().is_intact()

    def contents(self) -> Contents:
        [(schema,)] = self.command("select lower(sys_context('userenv', 'current_schema')) from dual")
        objects = self.command(_OBJECTS) + self.command(_READERS.format("create view v as", "VIEW"))
        return Contents([schema], {"oracle": None}, objects=objects)

    def routines(self) -> list[Row]:
        return self.command(_READERS.format("create function f is", "FUNCTION"))

    def denied(self, schemas: list[str]) -> list[str]:
        return []  # trying would commit

    def verify(self) -> None:
        self.command("select 1 from dual")

    def now(self) -> datetime:
        moment: datetime = self.command("select cast(systimestamp as timestamp) from dual")[0][0]  # as SYSDATE has it
        return moment

    def interrupt(self) -> None:
        with suppress(oracledb.Error):
            self.driver.cancel()

    def close(self) -> None:
        with suppress(oracledb.Error):
            self.driver.close()


def compiled_name(sql: str) -> tuple[str | None, str | None]:
    """The owner and the name of what a CREATE or ALTER compiles, as the catalog spells them."""
    spelled = [token.text if token.kind == "quoted" else token.text.upper() for token in words(sql, "oracle")]
    at = next((at for at, word in enumerate(spelled) if word in _COMPILED), len(spelled))
    rest = [word.strip('"') for word in spelled[at + 1 : at + 8] if word not in ("BODY", "IF", "NOT", "EXISTS")]
    return (rest[0], rest[2]) if rest[1:2] == ["."] else (None, rest[0] if rest else None)


class OracleReceipts(Receipts):
    columns = "(token varchar2(100) primary key, outcome varchar2(1000))"
    _owner = ""

    def locate(self, client: Client, statements: Iterable[str]) -> Book:
        self._owner = self._owner or client.command("select user from dual")[0][0]  # a script may change its schema
        return Book(f"{quote_identifier(self._owner)}.{self.table}")

    def sign(self, client: Client, token: str) -> None:
        client.command(f"begin dbms_session.set_identifier('{_signature(token)}'); end;")

    def end_backend(self, client: Client, token: str) -> None:
        signed = f"client_identifier = '{_signature(token)}' and status <> 'KILLED'"
        try:
            while found := client.command(f"select sid, serial#, inst_id from gv$session where {signed}"):
                client.command("alter system kill session '{},{},@{}' immediate".format(*found[0]))
                client.watcher.wait(0.1, "waits for an old statement to end on the server")
        except DatabaseError as error:
            # Few accounts have the rights for this, and a fence needs none. Or the session is already ending.
            if not re.search(r"ORA-(?:00942|01031|00030|00031)", str(error)):
                raise

    def leave(self, client: Client, book: Book, token: str, outcome: str) -> None:
        try:
            super().leave(client, book, token, outcome)
        except DatabaseError as error:
            if "ORA-01456" not in str(error):  # a read-only transaction
                raise


def _signature(token: str) -> str:
    return f"loadplan {sha256(token.encode()).hexdigest()[:40]}"


class Oracle(Database):
    receipts_class = OracleReceipts

    def acquire(self, watcher: Watcher) -> Client:
        try:
            driver = oracledb.connect(**settings(self.connection))
        except (oracledb.Error, OSError, TypeError, ValueError) as error:
            raise self.cannot_connect(" ".join(str(error).split())) from None
        client = OracleClient(driver, watcher)
        client.command("begin dbms_output.enable(null); end;")
        return client

    def may_escape(self, client: Client, statement: Statement) -> bool:
        return self.may_commit_part(statement)

    def may_commit_part(self, statement: Statement) -> bool:
        return statement.action == "opaque"


def settings(connection: Connection) -> dict[str, Any]:
    """As SQLAlchemy reads the URL: the path is a SID, and a host alone is a name in tnsnames.ora."""
    url, options = urlsplit(connection.url), dict(connection.options)
    found: dict[str, Any] = {"user": url.username and unquote(url.username), "password": connection.password}
    if url.path[1:] or url.port or options.keys() & {"service_name", "sid"}:
        found |= {"host": url.hostname, "port": url.port or 1521, "sid": unquote(url.path[1:]) or None}
    else:
        found["dsn"] = url.hostname
    return found | {"wallet_password": connection.key_password, "program": "loadplan"} | options


ADAPTER = Oracle
