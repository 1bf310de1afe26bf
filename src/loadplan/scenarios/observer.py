"""Holds a session of a graph's step to the tables that its place in the order allows for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from loadplan.databases.base import Client, Database, DatabaseError
from loadplan.databases.witnesses.base import NO_WITNESS, is_ours
from loadplan.model.touches import Access, Expected, Observation, Table, Touch, adds_no_rows

Review = Callable[[Observation], str | None]  # returns once it is durable, with the objection to it if there is one


class WrongOrderError(DatabaseError):
    """The step has touched a table for which it has the wrong place in the order."""

    def with_fate(self, fate: str) -> "WrongOrderError":
        """Says what has become of the work, before the lines to add."""
        summary, _, fixes = str(self).partition("\n")
        return WrongOrderError(f"{summary} {fate}\n{fixes}")


class Observer:
    """One session's. Without `expected`, it asks no database anything."""

    def __init__(self, step: str = "", expected: Expected | None = None, review: Review = lambda seen: None) -> None:
        self.expected, self._step, self._review = expected, step, review
        self._allowed: dict[str, set[tuple[Table, Access]]] = {}  # by connection

    @contextmanager
    def watching(self, database: Database, client: Client) -> Iterator[None]:
        """Inside the block the client has a witness. Enter it outside a transaction."""
        if self.expected:
            client.witness = database.witness(client, self.expected.is_dynamic)
        try:
            yield
        finally:
            client.witness = NO_WITNESS

    def check(self, database: Database, client: Client, *, is_committed: bool = False) -> None:
        """The work since the last check. Raises WrongOrderError."""
        if not (touches := client.witness.touches()):
            return
        connection = database.connection.name
        allowed = self._allowed_on(connection)
        news = [touch for touch in touches if not _is_ours(touch) and not _is_among(touch, allowed, touches)]
        for table in self.expected.fills if self.expected else ():
            found = [touch for touch in touches if table in (touch.table, touch.whole)]
            if adds_no_rows([touch.access for touch in found]):
                # All of them, to show which of the table's triggers have fired.
                news = [touch for touch in touches if not _is_ours(touch)]
        used = {table for touch in touches for table in (touch.table, touch.whole)}
        unread = tuple(table for table in self.expected.reads if table not in used) if self.expected else ()
        if not news and not unread:
            return
        news.sort(key=lambda touch: (touch.table, touch.access))
        if objection := self._review(Observation(self._step, connection, tuple(news), is_committed, unread)):
            raise WrongOrderError(objection)
        allowed.update((touch.table, touch.access) for touch in news)

    def _allowed_on(self, connection: str) -> set[tuple[Table, Access]]:
        if connection not in self._allowed:
            tables = self.expected.tables.get(connection, ()) if self.expected else ()
            self._allowed[connection] = {(table, access) for table, accesses in tables for access in accesses}
        return self._allowed[connection]


def _is_ours(touch: Touch) -> bool:
    return is_ours(touch.table.schema) or is_ours(touch.table.name)


def _is_among(touch: Touch, allowed: set[tuple[Table, Access]], others: set[Touch]) -> bool:
    """A partition that was made after the order was found counts as its table, if it was reached through that."""
    if (touch.table, touch.access) in allowed:
        return True
    if not touch.whole or (touch.whole, touch.access) not in allowed:
        return False
    return any(Touch(touch.whole, access) in others for access in (touch.access, "write"))
