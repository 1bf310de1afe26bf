"""The working folder, from which embedded databases resolve relative paths."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from loadplan.model.topology import Connection

_turn = threading.Condition()
_guests: list[Path] = []  # one entry for each run that relies on the working folder


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """A process has only one, so projects take turns."""
    with _turn:
        _turn.wait_for(lambda: folder in _guests[1:] or not _guests)
        if not _guests:
            before = Path.cwd()
            os.chdir(folder)  # first: if it fails, nobody must be left waiting
            _guests.append(before)
        _guests.append(folder)
    try:
        yield
    finally:
        with _turn:
            _guests.pop()
            if len(_guests) == 1:
                _turn.notify_all()
                os.chdir(_guests.pop())


def connecting_in(folder: Path, connection: Connection) -> AbstractContextManager[None]:
    """For opening a database outside a run: its on_connect may attach files by relative paths."""
    return working_in(folder) if connection.path and connection.on_connect else nullcontext()


def absolute(path: str | os.PathLike[str] = ".") -> Path:
    """A path that a caller gave. From the caller's working folder, also while another thread's run moves that."""
    if Path(path).is_absolute():
        return Path(path)
    with _turn:
        return (_guests[0] if _guests else Path.cwd()) / path
