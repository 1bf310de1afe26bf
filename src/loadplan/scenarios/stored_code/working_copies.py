"""Copies of a version's files, which stand in the working folder for as long as shell steps use them.

So a relative path always means the working folder, and a write to one stays there. Each step holds a lease on the
names that it uses: a locked file, which also tells whoever comes after a crash what to clear away.
"""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from loadplan.model.errors import RefusedError, some
from loadplan.model.locks import locked
from loadplan.model.project import STATE_FOLDER
from loadplan.model.version_cache import COPY_TIME, VersionCache
from loadplan.scenarios.session import Session
from loadplan.scenarios.stored_code.references import is_script

Lease = Mapping[str, str]  # each name, with the digest of the content that the step expects


def conflict(cache: VersionCache, names: list[str]) -> str | None:
    """Why a step that uses these names would not get the version's files. Data that a step wrote is no cause."""
    differing = [
        name
        for name in names
        if (path := cache.home / name).is_file()
        and path.stat().st_mtime != COPY_TIME
        and (is_script(cache, name) or (cache.in_checkout and not cache.has_newer_copy(name)))
        and not cache.files[name].is_at(path)
    ]
    if not differing:
        return None
    return (
        f"this step may reach {some(differing)}, whose copy in the working folder is not version {cache.number}'s. "
        'Run it in a folder without that copy, or start the path with "$LOADPLAN_CODE"/. '
        "If a step writes the file, keep it out of the bundle."
    )


@contextmanager
def lent(cache: VersionCache, names: list[str], session: Session) -> Iterator[None]:
    """Waits while a step of another version or project uses one of the names for other content."""
    leases = cache.home / STATE_FOLDER / "working-copies"
    lease = {name: sha256(cache.files[name].content).hexdigest() for name in names}
    with ExitStack() as stack:
        stack.callback(_tidy, cache.home, leases)
        while taken := _try_to_lend(cache, lease, leases, stack):
            session.wait(0.05, f"waits for a step of another version, which uses its own {some(taken)}")
        session.waits(None)
        yield


def _try_to_lend(cache: VersionCache, lease: Lease, leases: Path, stack: ExitStack) -> list[str]:
    """Returns the names that are in the way."""
    with locked(leases / "lock"):
        in_use = _clear_ended(cache.home, leases)
        if taken := [name for name, digest in lease.items() if in_use.get(name, digest) != digest]:
            return taken
        if problem := conflict(cache, list(lease)):
            raise RefusedError(problem)
        stream = stack.enter_context((leases / f"{os.urandom(8).hex()}.json").open("x"))
        fcntl.flock(stream, fcntl.LOCK_EX)
        json.dump(lease, stream)
        stream.flush()
        for name in lease:
            path = cache.home / name
            if not os.path.lexists(path):
                cache.files[name].write(path, COPY_TIME)
            elif path.is_file() and path.stat().st_mtime == COPY_TIME and not cache.files[name].is_at(path):
                raise RefusedError(f"{name} in the working folder is a copy from another version. Delete it.")
    return []


def _tidy(home: Path, leases: Path) -> None:
    with locked(leases / "lock"):
        _clear_ended(home, leases)


def _clear_ended(home: Path, leases: Path) -> Lease:
    """Removes the copies that no step uses or has changed. Returns those in use."""
    in_use: dict[str, str] = {}
    ended: dict[Path, Lease] = {}
    for file in leases.glob("*.json"):
        with file.open() as stream:
            lease: Lease = {}
            with suppress(ValueError):  # its writer died before it had made any copy
                lease = json.load(stream)
            try:
                fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
                ended[file] = lease
            except BlockingIOError:
                in_use |= lease
    for file, lease in ended.items():
        for name, digest in lease.items():
            if name not in in_use and _is_unchanged(home / name, digest):
                (home / name).unlink()
        file.unlink()
    return in_use


def _is_unchanged(path: Path, digest: str) -> bool:
    return path.is_file() and path.stat().st_mtime == COPY_TIME and sha256(path.read_bytes()).hexdigest() == digest
