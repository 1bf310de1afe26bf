"""The folder into which a stored version is unpacked. Steps run its code, and nothing that they write stays there."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from loadplan.model.locks import locked

COPY_TIME = 946_684_800  # the modification time of a copy that is lent to the working folder; any write changes it
MOST_DEFINITIONS_WATCHED = 500  # looking at more after each step would cost more than the steps do
_DEFINITIONS = (".sql", ".yaml", ".yml", ".sh", ".py")


class File(Struct, frozen=True):
    content: bytes
    executable: bool

    @property
    def mode(self) -> int:
        return 0o755 if self.executable else 0o644

    def is_at(self, path: Path) -> bool:
        return path.is_file() and path.stat().st_size == len(self.content) and path.read_bytes() == self.content

    def write(self, path: Path, modified: int | None = None) -> None:
        """It appears whole or not at all."""
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".loadplan-{os.urandom(6).hex()}")
        try:
            draft.write_bytes(self.content)
            draft.chmod(self.mode)
            if modified:
                os.utime(draft, (modified, modified))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


class VersionCache:
    def __init__(
        self, number: int, files: Mapping[str, File], folder: Path, home: Path, *, stored_at: float, in_checkout: bool
    ) -> None:
        self.number, self.files, self.folder, self.home, self.in_checkout = number, files, folder, home, in_checkout
        # From when a change in the working folder counts as data. Until a run begins, one in a checkout is an edit.
        self.data_since = time.time() if in_checkout else stored_at
        self._rescued = folder.parent.with_name("rescued") / folder.name
        self._folders: list[str] = []
        self._verified: list[tuple[int, int] | None] = []

    def has_newer_copy(self, name: str) -> bool:
        """Whether the working folder has data under that name which takes the place of the version's."""
        try:
            found = (self.home / name).stat()
        except OSError:
            return False
        is_new = found.st_ctime >= self.data_since or not (self.in_checkout or name in self.files)
        return is_new and found.st_mtime != COPY_TIME

    def restore(self) -> None:
        """Make the folder equal to the version. What was written there is moved aside, never deleted."""
        self._folders = [folder for folder, _, _ in os.walk(self.folder)]  # with any that a step has made
        stamps = self._stamps()
        if self._changed():
            with locked(self.folder.parent.with_name("versions.lock")):
                self._undo(self._changed())
            stamps = []
        self._verified = stamps

    def rescued_since(self, start_ns: int) -> list[Path]:
        """Restores the folder. Returns the folders of what any process has moved aside since that time."""
        if self._stamps() != self._verified:
            self.restore()
        with suppress(FileNotFoundError):
            return sorted(each for each in self._rescued.iterdir() if each.name >= f"{start_ns:020}")
        return []

    def _changed(self) -> list[str]:
        added = (name for name in _names_in(self.folder) if name not in self.files)
        return [*added, *(name for name, file in self.files.items() if not file.is_at(self.folder / name))]

    def _undo(self, names: list[str]) -> None:
        import shutil

        aside = self._rescued / f"{time.time_ns():020}"
        for name in names:
            path = self.folder / name
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            if name in self.files and path.is_file():  # other steps must find it at all times
                shutil.copy(path, aside / name)
            elif path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)  # its files were among those added
            else:
                with suppress(FileNotFoundError, NotADirectoryError):
                    path.rename(aside / name)
            if name in self.files:
                self.files[name].write(path)

    @cached_property
    def _watched(self) -> list[str]:
        names = list(self.files)
        data = [name for name in names if not name.endswith(_DEFINITIONS)]
        if len(names) - len(data) > MOST_DEFINITIONS_WATCHED:
            names = data
        return [f"{self.folder}/{name}" for name in names]

    def _stamps(self) -> list[tuple[int, int] | None]:
        """A folder's time shows each file that is added, replaced or deleted. A file's shows a write in place."""
        return list(map(_stamp, (*self._folders, *self._watched)))


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_ctime_ns, found.st_size


def _names_in(folder: Path, prefix: str = "") -> Iterator[str]:
    """Of all files and links, less Python's compiled modules and our own temporary files."""
    with suppress(FileNotFoundError), os.scandir(folder / prefix) as entries:
        for entry in entries:
            if entry.name == "__pycache__" or entry.name.startswith(".loadplan-"):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _names_in(folder, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name
