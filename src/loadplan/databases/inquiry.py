"""Many short queries outside a run's steps."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from loadplan.databases.base import Client, Database, Watcher
from loadplan.databases.folder import connecting_in
from loadplan.databases.marks import time_limit


class Inquiry:
    """Successive queries to one database share a client: a new one may have to log in, or to read the whole schema."""

    def __init__(self, folder: Path, watcher: Watcher) -> None:
        self._folder, self._watcher, self._stack = folder, watcher, ExitStack()
        self._open: tuple[Database, Client] | None = None

    @contextmanager
    def client(self, database: Database) -> Iterator[Client]:
        """For one query, with a time limit. A client that has failed is not used again."""
        try:
            if not self._open or self._open[0] is not database:
                self.close()
                self._stack.enter_context(connecting_in(self._folder, database.connection))
                self._open = database, self._stack.enter_context(database.client(self._watcher))
            with time_limit(*self._open):
                yield self._open[1]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._open = None
        self._stack.close()
