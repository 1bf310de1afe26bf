"""The working folder, from which embedded databases resolve relative paths."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_turn = threading.Condition()
_guests: list[Path] = []  # one entry for each run that relies on the working folder


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """A process has only one, so projects take turns."""
    with _turn:
        _turn.wait_for(lambda: folder in _guests[1:] or not _guests)
        if not _guests:
            _guests.append(Path.cwd())
            os.chdir(folder)
        _guests.append(folder)
    try:
        yield
    finally:
        with _turn:
            _guests.pop()
            if len(_guests) == 1:
                os.chdir(_guests.pop())
                _turn.notify_all()
