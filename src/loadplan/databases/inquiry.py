"""Many short queries outside a run's steps."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from loadplan.databases.base import Client, Database, DatabaseError, Result, Row, Watcher
from loadplan.databases.folder import connecting_in
from loadplan.databases.marks import time_limit
from loadplan.databases.pool import Pool
from loadplan.model.errors import Place
from loadplan.model.topology import Connection
from loadplan.sql.statements import Statement


def query_result(client: Client, query: str) -> Result:
    """With its first row only."""
    return client.execute(query, Statement(Place("", 0), query, "SELECT", [query], "read"), 1)


class Inquiry:
    """Successive queries to one database share a client: a new one may have to log in, or to read the whole schema.

    A database that is not there raises DatabaseError, since opening a missing file would create it.
    """

    def __init__(
        self,
        folder: Path,
        pool: Pool | Mapping[Connection, Database],
        watcher: Watcher,
        only: Collection[Connection] | None = None,
    ) -> None:
        self._folder, self._pool, self._watcher, self._only = folder, pool, watcher, only
        self._stack = ExitStack()
        self._open: tuple[Database, Client] | None = None

    def rows(self, connection: Connection, query: str) -> list[Row]:
        with self.client(connection) as client:
            return client.command(query)

    def result(self, connection: Connection, query: str) -> Result:
        with self.client(connection) as client:
            return query_result(client, query)

    @contextmanager
    def client(self, connection: Connection) -> Iterator[Client]:
        """For one query, with a time limit. A client that has failed is not used again."""
        is_missing = connection.unset or (connection.path and not Path(connection.path).exists())
        if is_missing or (self._only is not None and connection not in self._only):
            raise DatabaseError(f"'{connection.name}' cannot be read from here.")
        database = self._pool[connection]
        try:
            if not self._open or self._open[0] is not database:
                self.close()
                self._stack.enter_context(connecting_in(self._folder, connection))
                self._open = database, self._stack.enter_context(database.client(self._watcher))
            with time_limit(*self._open):
                yield self._open[1]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._open = None
        self._stack.close()
