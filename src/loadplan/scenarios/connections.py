"""The connections that a Python function asks its session for."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any, Self

import msgspec

from loadplan.databases.base import Client, DatabaseError, Row, Watcher
from loadplan.databases.pool import Pool
from loadplan.model.errors import unknown
from loadplan.model.states import UNKNOWN_OUTCOME
from loadplan.model.topology import Connection


class UnsettledError(DatabaseError):
    """Some of the function's work has committed, or may have, so no retry may repeat it."""

    loadplan_return_code = UNKNOWN_OUTCOME


class SharedCursor:
    """For DuckDB, whose own cursors are connections of their own, outside the function's transaction."""

    rowcount, arraysize = -1, 1

    def __init__(self, driver: Any) -> None:
        self._driver, self.description = driver, None
        self._rows: Iterator[Row] = iter(())

    def _taken(self, result: Any) -> Self:
        self.description = result.description
        self._rows = iter(result.fetchall())  # the next statement of any cursor would replace them
        return self

    def execute(self, *arguments: object) -> Self:
        return self._taken(self._driver.execute(*arguments))

    def executemany(self, *arguments: object) -> Self:
        return self._taken(self._driver.executemany(*arguments))

    def fetchone(self) -> Row | None:
        return next(self._rows, None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return list(islice(self._rows, size or self.arraysize))

    def fetchall(self) -> list[Row]:
        return list(self._rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def close(self) -> None:
        pass


class Lent:
    """The driver's connection, except that it stays open and in a transaction until the session ends."""

    def __init__(self, client: Client, dialect: str) -> None:
        vars(self)["_client"] = client
        if dialect == "duckdb":
            vars(self)["cursor"] = lambda: SharedCursor(client.driver)
        client.lend()

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # libraries such as pandas choose their path by isinstance
        return type(self._client.driver)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client.driver, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._client.driver, name, value)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.rollback() if error else self.commit()

    def commit(self) -> None:
        self._client.settle()
        self._client.lend()

    def rollback(self) -> None:
        self._client.driver.rollback()
        self._client.lend()

    def close(self) -> None:
        pass


class FunctionConnections(Watcher):
    def __init__(self, described: bytes) -> None:
        self._connections = msgspec.json.decode(described, type=dict[str, Connection])
        self._clients: dict[str, Client] = {}
        self._lent: dict[str, Lent] = {}
        self._reasons: set[str] = set()
        self._pool, self._stack = Pool(), ExitStack()
        self._stack.callback(self._pool.close)

    def get(self, name: str | None) -> object:
        if name not in self._connections:
            mend = "Add it to loadplan.yaml, and to the run's context."
            raise DatabaseError(unknown("connection", name or "default", self._connections, mend))
        if name not in self._clients:
            self._clients[name] = self._stack.enter_context(self._pool[self._connections[name]].client(self))
            self._lent[name] = Lent(self._clients[name], self._connections[name].dialect)
        return self._lent[name]

    def close(self, *, commit: bool) -> None:
        with self._stack:  # closing rolls back whatever is not committed
            for earlier, (name, client) in enumerate(self._clients.items() if commit else ()):
                try:
                    client.settle()
                except DatabaseError as error:
                    if earlier or error.lost:
                        raise UnsettledError(
                            f"the commit on '{name}' failed, and some work may have committed: {error}"
                        ) from None
                    raise

    def log(self, text: str) -> None:
        print(text)

    def wait(self, seconds: float, reason: str) -> None:
        if reason not in self._reasons:
            self._reasons.add(reason)
            print(reason)
        time.sleep(seconds)
