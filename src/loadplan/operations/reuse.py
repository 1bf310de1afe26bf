"""What a long-lived process keeps from one operation to the next."""

import threading
from collections.abc import Callable, Hashable
from pathlib import Path

from loadplan.model.project import ProjectFiles
from loadplan.model.topology import Connection
from loadplan.repository.store import OutageError, QueryLimits, Store

IDLE_STORES = 8


class Reuse:
    """Threads may share it. A store is lent to one workspace at a time."""

    def __init__(self, query_limits: QueryLimits) -> None:
        self.versions: dict[str, ProjectFiles] = {}  # unpacked ones, by digest
        self.last_good: tuple[Path | Connection, str] | None = None  # the repository and the project's name
        self._query_limits = query_limits
        self._idle: list[tuple[Hashable, Store]] = []
        self._lock = threading.Lock()

    def lend(self, key: Hashable, connect: Callable[[], Store]) -> Store:
        with self._lock:
            found = next((each for each in reversed(self._idle) if each[0] == key), None)
            if found:
                self._idle.remove(found)
        if found:
            try:
                found[1].migrate()  # which notices a newer format, and a connection that was lost meanwhile
                return found[1]
            except OutageError:
                found[1].close()
        store = connect()
        store.query_limits = self._query_limits
        return store

    def take_back(self, key: Hashable, store: Store) -> None:
        with self._lock:
            self._idle.append((key, store))
        self.close(IDLE_STORES)

    def close(self, spare: int = 0) -> None:
        with self._lock:
            while len(self._idle) > spare:
                self._idle.pop(0)[1].close()
