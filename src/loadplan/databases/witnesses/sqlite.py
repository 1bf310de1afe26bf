"""SQLite's witness: what the authorizer is asked while a statement is compiled, and the tables that its code opens."""

import re
import sqlite3
from typing import TYPE_CHECKING

from loadplan.databases.errors import DatabaseError
from loadplan.databases.witnesses.base import PlanWitness
from loadplan.model.touches import Access, Table, Touch
from loadplan.sql.placeholders import literal, quote_identifier

if TYPE_CHECKING:
    from loadplan.databases.base import Client

Named = tuple[str, str]  # a database and a table

_WRITES: dict[int, Access] = {
    sqlite3.SQLITE_INSERT: "append",
    sqlite3.SQLITE_UPDATE: "change",
    sqlite3.SQLITE_DELETE: "delete",
    sqlite3.SQLITE_CREATE_TABLE: "create",
    sqlite3.SQLITE_CREATE_VIEW: "create",
    sqlite3.SQLITE_DROP_TABLE: "drop",
    sqlite3.SQLITE_DROP_VIEW: "drop",
}
_OPENS_TO_READ = ("OpenRead", "ReopenIdx")
_FOREIGN_KEYS = """
    select lower(m.name), lower(k."table") from {0}.sqlite_master m, pragma_foreign_key_list(m.name, {1}) k
    where m.type = 'table'
"""


class _Requests:
    """What the authorizer was asked."""

    def __init__(self) -> None:
        self.writes: set[tuple[Named, Access]] = set()
        self.reads: set[str] = set()  # also of CTEs
        self.indirect: set[str] = set()  # read by a view or a trigger

    def __call__(self, action: int, first: str | None, second: str | None, database: str | None, by: str | None) -> int:
        if action in _WRITES and database and first:
            self.writes.add(((database, first.lower()), _WRITES[action]))
        elif action == sqlite3.SQLITE_ALTER_TABLE and first and second:
            self.writes.add(((first, second.lower()), "alter"))
        elif action == sqlite3.SQLITE_READ and first:
            (self.indirect if by else self.reads).add(first.lower())
        elif action == sqlite3.SQLITE_SELECT and by:  # a view of which no column is used
            self.reads.add(by.lower())
        return sqlite3.SQLITE_OK


class SqliteWitness(PlanWitness):
    def __init__(self, client: "Client", is_dynamic: bool) -> None:
        super().__init__(is_dynamic)
        self._client = client

    def planned(self, sql: str) -> set[Touch] | None:
        client, requests = self._client, _Requests()
        databases = {row[0]: row[1:] for row in client.command("pragma database_list") if row[1] != "temp"}
        for name, _ in databases.values():  # EXPLAIN does not notice that another connection has changed the schema
            client.command(f"select 1 from {quote_identifier(name)}.sqlite_master limit 0")
        client.driver.set_authorizer(requests)
        try:
            code = client.command(f"explain {sql}")
        except DatabaseError:  # which the statement itself will report
            return None
        finally:
            client.driver.set_authorizer(None)
        found: set[Touch] = set()
        for number, (database, file) in databases.items():
            # The authorizer misses the source of INSERT ... SELECT *, and tables that are only joined with USING.
            pages = {page for _, opcode, _, page, at, *_ in code if opcode in _OPENS_TO_READ and at == number}
            writes = {(name, access) for (where, name), access in requests.writes if where == database}
            reads = self._read(database, pages, requests.reads | requests.indirect)
            if writes:
                named = requests.indirect | set(re.findall(r"\w+", sql.lower()))
                reads -= self._checked(database, {name for name, _ in writes}) - named
            touched: set[tuple[str, Access]] = {*writes, *((name, "read") for name in reads)}
            found.update(
                Touch(Table("main", name, "" if database == "main" else file or database), access)
                for name, access in touched
                if not name.startswith("sqlite_")
            )
        return found

    def _read(self, database: str, pages: set[int], names: set[str]) -> set[str]:
        """The tables that own those pages, and the views among those names."""
        views = ", ".join(literal(name, "sqlite") for name in names)
        rows = self._client.command(
            f"select tbl_name from {quote_identifier(database)}.sqlite_master "
            f"where rootpage in ({', '.join(map(str, pages))}) or type = 'view' and lower(name) in ({views})"
        )
        return {name.lower() for (name,) in rows}

    def _checked(self, database: str, written: set[str]) -> set[str]:
        """The tables that are read to check the foreign keys from and to the written ones."""
        if not self._client.command("pragma foreign_keys")[0][0]:
            return set()
        keys = self._client.command(_FOREIGN_KEYS.format(quote_identifier(database), literal(database, "sqlite")))
        return {name for pair in keys if not written.isdisjoint(pair) for name in pair}
