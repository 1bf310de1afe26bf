"""What mappings remember about a target table. It is kept in the table's database, and commits with the rows."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import TypeVar

import msgspec

from loadplan.databases.base import Client, Database, DatabaseError
from loadplan.databases.bulk import port_of
from loadplan.databases.bulk.base import Port
from loadplan.databases.receipts import Book
from loadplan.scenarios.mappings.definition import File, TableMapping
from loadplan.sql.placeholders import literal

T = TypeVar("T")
STAGED = "staged"  # the subject of entries that describe the rows of other tables
_AT_ONCE = 500  # entries in a statement


def provide_state_table(database: Database, client: Client, target: str) -> str | None:
    """Create it if it is missing, outside a transaction. Returns why it cannot be used, or None."""
    port = port_of(client, database.connection)
    return database.receipts.provide_other(client, Book(port.state_location(target)[0], columns=port.state_columns))


def entry_for(subject: str, identity: str) -> str:
    """A name of a fixed length, however long the identity is."""
    return f"{subject} {sha256(identity.encode()).hexdigest()[:32]}"


def entries_of(mapping: TableMapping) -> list[str]:
    """Those of its source and of the mapping itself. One of them outlasts an edit or a rename."""
    written = mapping.source.path if isinstance(mapping.source, File) else mapping.source.written
    return [entry_for("source", written), entry_for("mapping", mapping.identity)]


class TargetState:
    """Named entries of JSON. They belong to the table and not to a mapping's file, which may be renamed.

    If `problem` is set, there are no entries and none is kept. Callers must then stop where they would need one.
    """

    def __init__(self, port: Port, target: str, problem: str | None) -> None:
        self.problem = problem
        self._port, self._target = port, target
        self._table, key = port.state_location(target)
        self._key = literal(key, port.dialect)
        self._read: dict[str, str | None] = {}

    def get(self, entry: str, kind: type[T]) -> T | None:
        """An entry's name has at most 100 characters."""
        text = self._known(entry)
        return None if text is None else self._decoded(entry, text, kind)

    def _decoded(self, entry: str, text: str, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(text, type=kind)
        except msgspec.DecodeError as error:
            fix = f"To start anew, run: delete from {self._table} where target = {self._key}"
            raise DatabaseError(f"the entry '{entry}' in {self._table} is damaged ({error}). {fix}") from None

    def put(self, entry: str, value: object) -> None:
        """Raises a conflict, so that the mapping runs again, if another has changed the entry since `get`."""
        port, old, new = self._port, self._known(entry), msgspec.json.encode(value, order="sorted").decode()
        if self.problem or old == new:
            return
        port.lock(self._target)
        self._read[entry] = new
        if self._select(entry) == new:
            return
        changed = DatabaseError(f"another mapping has changed what is stored about {self._target}.", conflict=True)
        if old is not None:
            unchanged = f"{self._where(entry)} and state = {literal(old, port.dialect)}"
            if not port.change(f"delete from {self._table} where {unchanged}"):
                raise changed
        self._insert([(entry, new)])

    def all_of(self, subject: str, kind: type[T], sharing: Sequence[str] = ()) -> dict[str, T]:
        """What `exchange` has added for a subject of `entry_for`, here or for all tables with an entry of `sharing`."""
        if self.problem:
            return {}
        listed = ", ".join(literal(entry, self._port.dialect) for entry in sharing)
        targets = f"select target from {self._table} where entry in ({listed})" if sharing else self._key
        where = f"target in ({targets}) and entry like {literal(f'{subject} %', self._port.dialect)}"
        rows = self._port.run(f"select entry, state from {self._table} where {where}")
        return {entry: self._decoded(entry, text, kind) for entry, text in rows}

    def exchange(self, old: Sequence[str], new: Mapping[str, object]) -> None:
        """Delete some entries and add others. It takes no lock, so that appends need not take turns."""
        if self.problem:
            return
        for at in range(0, len(old), _AT_ONCE):
            listed = ", ".join(literal(entry, self._port.dialect) for entry in old[at : at + _AT_ONCE])
            self._port.run(f"delete from {self._table} where target = {self._key} and entry in ({listed})")
        texts = [(entry, msgspec.json.encode(value).decode()) for entry, value in new.items()]
        for at in range(0, len(texts), _AT_ONCE):
            self._insert(texts[at : at + _AT_ONCE])

    def _insert(self, entries: Sequence[tuple[str, str]]) -> None:
        port = self._port
        rows = (
            f"({self._key}, {literal(entry, port.dialect)}, {literal(text, port.dialect)})" for entry, text in entries
        )
        try:
            port.run(f"insert into {self._table} values {', '.join(rows)}")
        except DatabaseError as error:
            message = f"cannot write {self._table}: {error}"
            # A rival's row breaks the primary key, but only once: the next attempt reads it.
            raise DatabaseError(message, conflict=not error.lost, once=not error.conflict, lost=error.lost) from None

    def clear(self) -> None:
        """For a target that is missing: a table that was dropped starts anew."""
        own = f"from {self._table} where target = {self._key} and entry not like '{STAGED} %'"
        if not self.problem and self._port.run(f"select 1 {own}"):
            self._port.run(f"delete {own}")
        self._read.clear()

    def _known(self, entry: str) -> str | None:
        if entry not in self._read:
            self._read[entry] = None if self.problem else self._select(entry)
        return self._read[entry]

    def _select(self, entry: str) -> str | None:
        rows = self._port.run(f"select state from {self._table} where {self._where(entry)}")
        return rows[0][0] if rows else None

    def _where(self, entry: str) -> str:
        return f"target = {self._key} and entry = {literal(entry, self._port.dialect)}"
