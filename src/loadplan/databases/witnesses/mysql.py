"""MariaDB's and MySQL's witness: the transaction's own metadata locks, if the account may see them."""

import re
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING

from loadplan.databases.errors import DatabaseError
from loadplan.databases.witnesses.base import Witness
from loadplan.model.touches import Access, Table, Touch
from loadplan.sql.statements import Statement, commits_by_itself
from loadplan.sql.tokens import words

if TYPE_CHECKING:
    from loadplan.databases.base import Client

Named = tuple[str, str]  # a schema and a table

# Each gives a schema, a name, and whether the lock is one for writing.
_SOURCES = (
    """
    select table_schema, table_name, lock_mode = 'MDL_SHARED_WRITE' from information_schema.metadata_lock_info
    where thread_id = connection_id() and lock_type = 'Table metadata lock'
    """,
    """
    select object_schema, object_name, lock_type = 'SHARED_WRITE' from performance_schema.metadata_locks
    join performance_schema.threads on thread_id = owner_thread_id
    where processlist_id = connection_id() and object_type = 'TABLE'
    """,
)
_SYSTEM = ("information_schema", "mysql", "performance_schema", "sys")
_SEQUENCES = "select table_schema, table_name from information_schema.tables where table_type = 'SEQUENCE' and {}"
_FOREIGN_KEYS = """
    select constraint_schema, table_name, unique_constraint_schema, referenced_table_name,
        update_rule not in ('RESTRICT', 'NO ACTION') or delete_rule not in ('RESTRICT', 'NO ACTION')
    from information_schema.referential_constraints where constraint_schema in ({})
"""
_ROW_COUNTERS = "show session status where variable_name in ('Handler_write', 'Handler_update', 'Handler_delete')"
_DDL_START = re.compile(r"\s*(?:create|drop|alter|rename|truncate)\b", re.IGNORECASE)
_DDL: dict[str, Access] = {
    "read": "read",
    "exclude": "read",
    "bound": "read",
    "append": "append",
    "create": "create",
    "ensure": "create",
    "view": "create",
    "empty": "empty",
    "alter": "alter",
    "drop": "drop",
}


def lock_query(client: "Client") -> str | None:
    """The first of the sources that this server has and this account may read."""
    for query in _SOURCES:
        try:
            client.command(query)
        except DatabaseError as error:
            if error.lost:
                raise
        else:
            return query
    return None


class MysqlWitness(Witness):
    def __init__(self, client: "Client", is_dynamic: bool, query: str) -> None:
        self._client, self._is_dynamic, self._query = client, is_dynamic, query
        self._found: set[Touch] = set()
        self._locking_reads: set[str] = set()  # words of queries that lock their rows as a write would
        self._locks: set[tuple[str, str, bool]] = set()  # those seen since the transaction began
        self._in_transaction = False
        self._counters: dict[str, str] = {}  # at the transaction's start

    def begin(self) -> None:
        self._locking_reads, self._locks, self._in_transaction = set(), set(), True
        self._counters = self._read_counters() if self._is_dynamic else {}

    def _read_counters(self) -> dict[str, str]:
        return {row[0]: row[1] for row in self._client.command(_ROW_COUNTERS)}

    def _kind_of_write(self) -> Access:
        """Locks do not tell it, but the session's counters show a transaction that has inserted no row at all."""
        now = self._read_counters() if self._counters else {}
        moved = {name for name, count in now.items() if count != self._counters.get(name)}
        if not moved or "Handler_write" in moved:
            return "write"
        return "delete" if "Handler_delete" in moved else "change"

    def forget(self) -> None:
        self._found, self._in_transaction = set(), False

    def watch(self, sql: str, statement: Statement | None = None) -> AbstractContextManager[None]:
        if statement and "FOR UPDATE" in statement.outline:
            self._locking_reads.update(re.findall(r"[\w$]+", sql.lower()))
        if self._is_dynamic and statement and commits_by_itself(statement, "mysql"):
            self._note_ddl(sql)
        elif self._is_dynamic and statement and statement.matches(r"EXECUTE IMMEDIATE|PREPARE"):
            text = self._computed_text(sql)
            if _DDL_START.match(text):
                self._note_ddl(text)
        return nullcontext()

    def _computed_text(self, sql: str) -> str:
        """Of EXECUTE IMMEDIATE or PREPARE. To compute it twice is safe: no subquery or stored function is allowed."""
        tokens = list(words(sql, "mysql"))
        skipped = 2 if tokens[0].text.upper() == "EXECUTE" else 3
        expression = sql[tokens[skipped].start :] if len(tokens) > skipped else "null"
        with suppress(DatabaseError):  # as with USING, which DDL seldom has; the statement reports its own errors
            [(text,)] = self._client.command(f"select convert(({expression}\n) using utf8mb4)")
            return text or ""
        return ""

    def _note_ddl(self, sql: str) -> None:
        """DDL commits, and leaves no lock. Its text, with the variables filled in, is all that there is to go by."""
        from loadplan.sql.lineage.commands import find_uses

        if self._in_transaction:  # the locks of earlier statements are about to go
            self._note_locks()
        [(own,)] = self._client.command("select database()")
        for use in find_uses(sql, "mysql"):
            if use.verb in _DDL:
                self._found.add(Touch(_table(*(own or "", *use.name)[-2:]), _DDL[use.verb]))

    def _note_locks(self) -> None:
        self._locks.update(row for row in self._client.command(self._query) if row[0] and row[0].lower() not in _SYSTEM)

    def touches(self) -> set[Touch]:
        found, self._found = self._found, set()
        if not self._in_transaction:  # its locks have gone with it
            return found
        self._in_transaction = False
        access = self._kind_of_write()
        self._note_locks()
        written = {
            (schema, name) for schema, name, writes in self._locks if writes and name.lower() not in self._locking_reads
        }
        read = {(schema, name) for schema, name, _ in self._locks} - written
        if written:
            written -= self._sequences(written)
        if written and len(written | read) > 1:
            children = self._children(written, {schema for schema, _ in written | read})
            read -= children.keys()
            if not self._is_dynamic:  # the compiler knows which changes cascade, and the server locks for any
                written -= {child for child, cascades in children.items() if cascades}
        found.update(Touch(_table(*each), access) for each in written)
        return found | {Touch(_table(*each), "read") for each in read}

    def _sequences(self, written: set[Named]) -> set[Named]:
        # Given one name, the server opens only that table.
        escape = self._client.driver.escape
        conditions = (f"table_schema = {escape(schema)} and table_name = {escape(name)}" for schema, name in written)
        return set(self._client.command(" union all ".join(map(_SEQUENCES.format, conditions))))

    def _children(self, written: set[Named], schemas: set[str]) -> dict[Named, bool]:
        """To change a table locks those whose foreign keys lead to it. Each comes with whether its key cascades."""
        keys = self._client.command(_FOREIGN_KEYS.format(", ".join(map(self._client.driver.escape, schemas))))
        return {key[:2]: key[4] for key in keys if key[2:4] in written and key[:2] != key[2:4]}


def _table(schema: str, name: str) -> Table:
    return Table(schema.lower(), name.lower())
