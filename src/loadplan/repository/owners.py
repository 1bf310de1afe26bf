"""Whether a run's process is alive.

Its runner holds a lock on a file, which the kernel drops however the process dies. Unlike a process number, that
is never reused, and it holds across containers that share the folder. From another machine only the lease can tell.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from loadplan.model.states import this_machine
from loadplan.repository.records import Run
from loadplan.repository.store import RepositoryError, Store


class Owned(Protocol):
    """A run or a backfill."""

    owner: str
    lock: str
    agent: str


@contextmanager
def owning(folder: Path) -> Iterator[Path]:
    """A new owner's lock file, held until the block ends. Its name is the owner's random token."""
    path = folder / os.urandom(16).hex()
    try:
        folder.mkdir(exist_ok=True)
        lock = path.open("w")
    except OSError as error:
        raise RepositoryError(f"cannot write to {folder}: {error.strerror}") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield path


def is_alive(store: Store, run: Run, lease_holds: bool) -> bool:
    return not run.disowned and is_held(store, run, lease_holds)


def is_held(store: Store, owned: Owned, lease_holds: bool) -> bool:
    if store.owners:
        # Also where the owner had it: a copy of a live project must not take its run for dead.
        return bool(_is_locked(store.owners / owned.owner) or _is_locked(Path(owned.lock)))
    locked = _is_locked(Path(owned.lock)) if owned.agent == this_machine() else None
    return lease_holds if locked is None else locked


def has_died(lock: str) -> bool:
    """Its file is there, and no longer held."""
    return _is_locked(Path(lock)) is False


def _is_locked(path: Path) -> bool | None:
    """None if there is no such file."""
    try:
        with path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:  # held, or not ours to look at
        return True
    return False


def forget(lock: Path | str) -> None:
    """Once the run has ended."""
    with suppress(OSError):
        Path(lock).unlink()
