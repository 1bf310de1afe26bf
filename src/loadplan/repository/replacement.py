"""Whether a repository's file is still the one that a run began with. SQLite goes on writing to a deleted file."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from loadplan.repository.store import Store


class RepositoryFile:
    def __init__(self, store: Store) -> None:
        """A server that has lost a run refuses its next write, so there is nothing to watch there."""
        self._path = Path(store.location).absolute() if store.owners else None
        self._files, self._last_run = self._identify(), self._read_last_run()

    def was_replaced(self) -> bool:
        if self._identify() != self._files:
            return True
        last_run = self._read_last_run()
        return last_run is not None and last_run < (self._last_run or 0)

    def _identify(self) -> list[int | None]:
        files = (self._path, Path(f"{self._path}-wal")) if self._path else ()
        return [file.stat().st_ino if file.exists() else None for file in files]

    def _read_last_run(self) -> int | None:
        """From the file alone, without its log. It goes down only if an older file was copied over this one."""
        if self._path:
            with (
                suppress(sqlite3.Error),
                closing(sqlite3.connect(f"{self._path.as_uri()}?immutable=1", uri=True)) as file,
            ):
                return next(
                    (seq for (seq,) in file.execute("select seq from sqlite_sequence where name = 'lp_runs'")), 0
                )
        return None
