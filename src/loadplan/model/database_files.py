"""Tells whether a relative path names the same database file in two working folders, which may be on two machines."""

import os
from pathlib import Path

from msgspec import Struct

from loadplan.model.locks import locked
from loadplan.model.topology import MEMORY, Connection


class WorkingFolder(Struct, frozen=True):
    agent: str
    host: str
    path: str
    token: str  # equal on all machines that share the folder

    @staticmethod
    def here(agent: str, state_folder: Path) -> "WorkingFolder":
        file = state_folder / "folder-id"
        with locked(state_folder / "folder-id.lock"):
            if not file.exists():
                file.write_text(os.urandom(16).hex())
        token = f"{file.read_text()} {file.stat().st_ctime_ns}"  # a copy of the folder has another time of change
        return WorkingFolder(agent, os.uname().nodename, str(state_folder.parent.resolve()), token)

    def locate(self, relative: str) -> "DatabaseFile":
        """Links can be followed only on this machine."""
        resolve = os.path.realpath if self.host == os.uname().nodename else os.path.normpath
        return DatabaseFile(self, resolve(f"{self.path}/{relative}"))


class DatabaseFile(Struct, frozen=True):
    folder: WorkingFolder
    path: str

    def is_same(self, other: "DatabaseFile") -> bool:
        if self.folder.host == other.folder.host and self.path == other.path:
            return True
        return self.folder.token == other.folder.token and self._from_folder == other._from_folder

    @property
    def _from_folder(self) -> str:
        return os.path.relpath(self.path, self.folder.path)

    def __str__(self) -> str:
        return f"{self.folder.host}:{self.path} for agent {self.folder.agent}"


def relative_path(connection: Connection) -> str | None:
    """Of a file database, as its URL has it."""
    path = connection.url.partition(":///")[2].partition("?")[0]
    is_relative = connection.path not in (None, MEMORY) and not path.startswith(("/", "~"))
    return os.path.normpath(path) if is_relative else None


def disagreement(relative: str, first: DatabaseFile, second: DatabaseFile) -> str:
    return (
        f"the database {relative} is {first}, but {second}, so the load would be split between two files. "
        "Give its steps one agent with one member, start the agents in a shared folder, or write an absolute path."
    )
