"""Any other database, through its SQLAlchemy dialect. What cannot be known about it is asked, or assumed the worst."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import cache
from typing import Any

import sqlalchemy
from sqlalchemy.exc import SQLAlchemyError

from loadplan.databases.base import Client, Contents, Database, DatabaseError, Result, Row, Watcher, counted, first_rows
from loadplan.databases.pooler import require_session_mode
from loadplan.databases.receipts import Book, NoReceiptError, Receipts
from loadplan.model.topology import THROUGH_ALCHEMY, Connection
from loadplan.sql.statements import ROW_CHANGES, Statement

# Here a rollback undoes every statement, no procedure can commit inside a transaction, and primary keys are enforced.
_KNOWN_TO_BE_SAFE = ("postgresql",)
_CONFLICT_STATES = ("40001", "40P01")
_CONFLICT_NUMBERS = {"mysql": (1020, 1213), "mariadb": (1020, 1213), "mssql": (1205, 3960)}
# For each sign that could end a string early: a literal, and what standard SQL makes of it.
_STRING_PROBES = {"''": ("'''a''b'", "'a'b"), "\\": (r"'a\\b'", r"a\\b")}


class AlchemyClient(Client):
    """SQLAlchemy controls transactions. Statements go to the driver's cursor, where no sign is special."""

    commit_can_be_cancelled = False

    def __init__(self, database: "Alchemy", watcher: Watcher) -> None:
        self.database, self.watcher = database, watcher
        self.link = database.engine.connect()
        self.driver = self.link.connection.dbapi_connection
        self._in_transaction = False
        self._cursor: Any = None
        self._mark: sqlalchemy.NestedTransaction | None = None
        self._isolate("AUTOCOMMIT")

    def _isolate(self, level: Any) -> None:
        with suppress(sqlalchemy.exc.ArgumentError, NotImplementedError):  # then each statement is followed by COMMIT
            self.link.execution_options(isolation_level=level)

    @contextmanager
    def translating(self, sql: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # not every driver keeps to the DB-API's classes
            cause: Any = getattr(error, "orig", None) or error
            lost = self.link.invalidated or self.link.dialect.is_disconnect(cause, self.driver, None)
            raise DatabaseError(
                str(cause).strip() or repr(cause),
                conflict=_is_conflict(cause, self.link.dialect.name),
                lost=lost or not self._answers(),
            ) from None

    def _answers(self) -> bool:
        """A failed transaction refuses a ping too, but that one is about to roll back."""
        try:
            return self._in_transaction or self.link.dialect.do_ping(self.driver)
        except Exception:
            return False

    def _run(self, sql: str, keep: int | None) -> tuple[list[str], list[Row], int]:
        if self.link.dialect.driver == "psycopg" and keep is not None:
            return self._run_in_chunks(sql, keep)
        with self.translating(sql), closing(self._new_cursor()) as self._cursor:
            cursor = self._cursor
            try:
                cursor.execute(sql)
                columns = [column[0] for column in cursor.description or ()]
                rows, total = first_rows(map(tuple, iter(cursor.fetchone, None)) if columns else (), keep)
                count = total if columns else cursor.rowcount
                # A batch's later errors show only here. Other drivers lack the method, or refuse it.
                while self.link.dialect.name == "mssql" and cursor.nextset():
                    pass
                if not self._in_transaction:
                    self.driver.commit()
            except Exception:
                if not self._in_transaction:
                    with suppress(Exception):
                        self.driver.rollback()
                raise
        return columns, rows, count

    def _run_in_chunks(self, sql: str, keep: int) -> tuple[list[str], list[Row], int]:
        from loadplan.databases.postgresql_results import fetch

        with self.translating(sql):
            if self._in_transaction and not self.driver.info.transaction_status:
                self.driver.execute("")  # the driver sends BEGIN with its first statement
            found = fetch(self.driver, sql, keep)
        return found.columns, found.rows, found.count

    def _new_cursor(self) -> Any:
        if self.link.dialect.driver in ("pymysql", "mysqldb"):  # their usual cursor fetches a result whole
            return self.driver.cursor(self.link.dialect.loaded_dbapi.cursors.SSCursor)
        return self.driver.cursor()

    def command(self, sql: str) -> list[Row]:
        return self._run(sql, None)[1]

    def execute(self, sql: str, statement: Statement, keep: int | None) -> Result:
        for sign in _STRING_PROBES if len(statement.template) > 1 else ():
            if sign in sql and not self.database.reads_as_standard(sign):
                raise DatabaseError(
                    f"this database does not read {sign} in a string as standard SQL does, so a value could become "
                    "code. Keep it out of this statement and its variables, or bind the value in a Python step."
                )
        columns, rows, count = self._run(sql, keep)
        return Result(counted(statement, count), columns, rows, count if columns else 0)

    def begin(self, sql: str | None = None, *, writes: bool = True) -> None:
        if sql and len(sql.split()) > 2:
            raise DatabaseError("the driver starts transactions here, and would not pass on these options.")
        with self.translating(""):
            self._isolate(self.link.default_isolation_level)
            self.link.begin()
        self._in_transaction = True

    def commit(self) -> None:
        self._end(self.link.commit)

    def rollback(self) -> None:
        with suppress(DatabaseError):
            self._end(self.link.rollback)

    def _end(self, end: Callable[[], None]) -> None:
        self._in_transaction, self._mark = False, None
        with self.translating(""):
            end()
        with suppress(SQLAlchemyError):  # the transaction has ended well, whatever happens now
            self._isolate("AUTOCOMMIT")

    def watch(self) -> None:
        if self.database.has_savepoints():
            with self.translating(""):
                self._mark = self.link.begin_nested()

    def is_intact(self) -> bool:
        with suppress(Exception):
            if self._mark:
                self._mark.rollback()
                return True
        return False

    def contents(self) -> Contents:
        with self.translating(""), closing(self.link):
            catalog = sqlalchemy.inspect(self.link)
            schema = catalog.default_schema_name or "main"
            objects: list[Row] = [("db", schema, name, None) for name in ("", *catalog.get_table_names())]
            with suppress(NotImplementedError):
                for name in catalog.get_view_names():
                    text = (catalog.get_view_definition(name) or "").strip()
                    objects.append(("db", schema, name, "create view v as " * (text[:6].upper() != "CREATE") + text))
        return Contents([schema.lower()], {"db": None}, objects=objects)

    def denied(self, schemas: list[str]) -> list[str]:
        return []  # trying might commit

    def verify(self) -> None:
        with self.translating(""), suppress(NotImplementedError):
            sqlalchemy.inspect(self.link).has_table(Receipts.table)
            self.link.rollback()

    def lend(self) -> None:
        if not self._in_transaction:
            self.begin()

    def now(self) -> datetime:
        with self.translating(""):
            moment = self.link.scalar(sqlalchemy.select(sqlalchemy.func.current_timestamp()))
            self.link.rollback()
        return datetime.fromisoformat(str(moment)).replace(tzinfo=None)

    def interrupt(self) -> None:
        """The DB-API has no cancel. These are the names under which drivers offer one."""
        for owner, name in (self._cursor, "cancel"), (self.driver, "cancel"), (self.driver, "interrupt"):
            with suppress(Exception):
                getattr(owner, name)()
                return

    def close(self) -> None:
        with suppress(SQLAlchemyError):
            self.link.close()


def _is_conflict(error: Exception, dialect: str) -> bool:
    """Drivers give the code as an attribute, or as the first argument."""
    codes = getattr(error, "sqlstate", None), getattr(error, "pgcode", None), *error.args[:1]
    return any(code in (*_CONFLICT_STATES, *_CONFLICT_NUMBERS.get(dialect, ())) for code in codes)


class AlchemyReceipts(Receipts):
    def locate(self, client: Client, statements: Iterable[str]) -> Book:
        assert isinstance(client, AlchemyClient)
        dialect = client.link.dialect
        if not (client.database.is_safe and dialect.default_schema_name):
            raise NoReceiptError(f"the transactions of {dialect.name} are not known to be safe for receipts")
        return Book(f"{dialect.identifier_preparer.quote_schema(dialect.default_schema_name)}.{self.table}")


class Alchemy(Database):
    receipts_class = AlchemyReceipts

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        try:
            url = sqlalchemy.make_url(connection.url).difference_update_query(THROUGH_ALCHEMY[:1])
            self.engine = sqlalchemy.create_engine(url.set(password=connection.password), poolclass=sqlalchemy.NullPool)
        except (SQLAlchemyError, ImportError, TypeError, ValueError) as error:
            raise self.cannot_connect(f"{error}. Check the URL, and install the driver that it names.") from None
        self.is_safe = self.engine.dialect.name in _KNOWN_TO_BE_SAFE
        # These ask on a connection of their own, where a refusal spoils no transaction.
        self.has_savepoints, self.reads_as_standard = cache(self._has_savepoints), cache(self._reads_as_standard)

    def _has_savepoints(self) -> bool:
        with suppress(Exception), self.engine.connect() as link:
            link.begin_nested().rollback()
            return True
        return False

    def _reads_as_standard(self, sign: str) -> bool:
        written, meant = _STRING_PROBES[sign]
        with suppress(Exception), self.engine.connect() as link:
            return bool(link.scalar(sqlalchemy.select(sqlalchemy.literal_column(written).label("probe"))) == meant)
        return False

    def acquire(self, watcher: Watcher) -> Client:
        try:
            with ExitStack() as on_failure:
                client = on_failure.enter_context(closing(AlchemyClient(self, watcher)))
                if self.engine.dialect.name == "postgresql":
                    require_session_mode(self.connection.url, client.driver, self._connect_driver)
                on_failure.pop_all()
        except Exception as error:
            raise self.cannot_connect(" ".join(str(getattr(error, "orig", None) or error).split())) from None
        return client

    def _connect_driver(self) -> Any:
        """Without the queries that SQLAlchemy may send on a new connection."""
        arguments, options = self.engine.dialect.create_connect_args(self.engine.url)
        return self.engine.dialect.connect(*arguments, **options)

    def may_escape(self, client: Client, statement: Statement) -> bool:
        return not self.is_safe and (statement.action in ROW_CHANGES or statement.action == "define")

    def may_commit_part(self, statement: Statement) -> bool:
        return statement.action == "opaque"


ADAPTER = Alchemy
