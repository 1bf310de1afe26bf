"""The connections that a Python function asks its session for."""

import time
from contextlib import ExitStack

import msgspec

from loadplan.databases.base import Client, DatabaseError
from loadplan.databases.pool import Pool
from loadplan.model.errors import unknown
from loadplan.model.topology import Connection


class FunctionConnections:
    def __init__(self, described: bytes) -> None:
        self._connections = msgspec.json.decode(described, type=dict[str, Connection])
        self._clients: dict[str, Client] = {}
        self._reasons: set[str] = set()
        self._pool, self._stack = Pool(), ExitStack()
        self._stack.callback(self._pool.close)

    def get(self, name: str | None) -> object:
        if name not in self._connections:
            mend = "Add it to loadplan.yaml, and to the run's context."
            raise DatabaseError(unknown("connection", name or "default", self._connections, mend))
        if name not in self._clients:
            self._clients[name] = self._stack.enter_context(self._pool[self._connections[name]].client(self))
            self._clients[name].lend()
        return self._clients[name].driver

    def close(self, *, commit: bool) -> None:
        with self._stack:  # closing rolls back whatever is not committed
            for client in self._clients.values() if commit else ():
                client.settle()

    def log(self, text: str) -> None:
        print(text)

    def wait(self, seconds: float, reason: str) -> None:
        if reason not in self._reasons:
            self._reasons.add(reason)
            print(reason)
        time.sleep(seconds)
