"""Whether a run's process is alive.

Its runner holds a lock on a file, which the kernel drops however the process dies. Unlike a process number, that
is never reused, and it holds across containers that share the folder.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loadplan.repository.store import RepositoryError


@contextmanager
def owning(folder: Path) -> Iterator[str]:
    """A new owner's token, alive until the block ends."""
    owner = os.urandom(16).hex()
    try:
        folder.mkdir(exist_ok=True)
        lock = (folder / owner).open("w")
    except OSError as error:
        raise RepositoryError(f"cannot write to {folder}: {error.strerror}") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield owner
        finally:
            forget(folder, owner)


def is_alive(folder: Path, owner: str) -> bool:
    try:
        with (folder / owner).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except (BlockingIOError, PermissionError):
        return True
    return False


def forget(folder: Path, owner: str) -> None:
    (folder / owner).unlink(missing_ok=True)
