"""The files that may be designed: which name means which file, and how one is read and replaced."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher, unified_diff
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Literal

from loadplan.model.documents import read_text
from loadplan.model.errors import InvalidError, Mistakes, RefusedError, unknown
from loadplan.model.project import LANGUAGES, PROJECT_FILE, ProjectFiles
from loadplan.operations.designing.editing import storable

Kind = Literal["plan", "scenario"]
MAX_BYTES = 16 * 2**20
MAX_PART, MAX_NAME = 100, 300  # bytes of a folder's or file's name, and of them all
_PART = re.compile(r"(?!__)\w(?:[\w .+-]*\w)?")
_BOM = "\ufeff"


def listing(files: ProjectFiles, kind: Kind) -> dict[str, str]:
    return files.plan_files if kind == "plan" else files.scenarios.files


class DesignFile:
    def __init__(self, files: ProjectFiles, kind: Kind, name: str, file: str) -> None:
        self.kind, self.name, self.file, self.path = kind, name, file, files.folder / file
        self.real = Path(os.path.realpath(self.path))
        inside = any(self.real.is_relative_to(os.path.realpath(home)) for home in _homes(files, kind))
        if not inside or self.real == Path(os.path.realpath(files.folder / PROJECT_FILE)):
            raise InvalidError(
                f"{file} leads out of the project's {kind}s, so it cannot be opened here. Use an editor."
            )
        self.content = self._bytes()
        mistakes = Mistakes()
        if self.content is not None and read_text(self.real, file, mistakes) is None:
            mistakes.raise_any()
        self._written = (self.content or b"").decode(errors="replace")
        self.text = re.sub("\r\n?", "\n", self._written.removeprefix(_BOM))
        self.stamp = sha256(self.content or b"").hexdigest()[:32]

    @classmethod
    def existing(cls, files: ProjectFiles, kind: Kind, name: str) -> "DesignFile":
        """The name is only looked up, and never becomes part of a path."""
        if name not in (known := listing(files, kind)):
            raise InvalidError(unknown(kind, name, known))
        return cls(files, kind, name, known[name])

    @classmethod
    def new(cls, files: ProjectFiles, kind: Kind, name: str, instead_of: str | None = None) -> "DesignFile":
        name, homes = unicodedata.normalize("NFC", name), _homes(files, kind)
        _check_name(kind, name)
        for other in listing(files, kind).keys() - {instead_of}:
            if _folded(other) == _folded(name):
                raise RefusedError(f"there is a {kind} '{other}' already. Choose another name.")
            for ours, theirs in zip(name.split("/")[:-1], other.split("/")[:-1], strict=False):
                if ours != theirs:
                    if _folded(ours) == _folded(theirs):  # one folder on some machines, and two on others
                        raise InvalidError(f"there is a folder '{theirs}' already. Spell '{ours}' like it.")
                    break
        if not homes:
            raise InvalidError(f"the project has no folder for scenarios. List one under scenarios in {PROJECT_FILE}.")
        return cls(files, kind, name, files.shown(homes[0] / f"{name}.{'yaml' if kind == 'plan' else 'sql'}"))

    def _bytes(self) -> bytes | None:
        with self._explaining("read"):
            if not self.real.is_file():
                return None
            if self.real.stat().st_size > MAX_BYTES:
                raise InvalidError(f"{self.file} is over {MAX_BYTES >> 20} MB, too large to open here. Use an editor.")
            return self.real.read_bytes()

    @contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RefusedError(f"cannot {verb} {self.file}: {error.strerror}.") from None

    def expect(self, stamp: str) -> None:
        if stamp != self.stamp or self._bytes() != self.content:
            raise RefusedError(f"{self.file} has changed since you read it. Read it again, and redo your change.")

    def diff(self, text: str, *, backwards: bool = False) -> str:
        old, new = (text, self.text) if backwards else (self.text, text)
        lines = unified_diff(_lines(old), _lines(new), f"a/{self.file}", f"b/{self.file}")
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)

    def write(self, text: str) -> None:
        """Whoever reads it meanwhile sees the old file or the new one, and so does whoever looks after a crash."""
        scratch = self.real.with_name(f".{os.urandom(8).hex()}.tmp")
        with self._explaining("write"):
            self.real.parent.mkdir(parents=True, exist_ok=True)
            try:
                with scratch.open("xb") as draft:
                    if self.content is not None:
                        os.fchmod(draft.fileno(), self.real.stat().st_mode)
                    draft.write(self._as_it_was_saved(text).encode())
                    draft.flush()
                    os.fsync(draft.fileno())
                self.expect(self.stamp)
                scratch.replace(self.real)
            finally:
                scratch.unlink(missing_ok=True)

    def _as_it_was_saved(self, text: str) -> str:
        """With the file's byte-order mark and line ends."""
        written = _lines(self._written.removeprefix(_BOM))
        ends = Counter(re.findall("\r\n?|\n", self._written))
        lines = [line.replace("\n", ends.most_common(1)[0][0] if ends else "\n") for line in _lines(text)]
        if len(ends) > 1:
            for old, new, size in SequenceMatcher(None, _lines(self.text), _lines(text)).get_matching_blocks():
                lines[new : new + size] = written[old : old + size]
        return _BOM * self._written.startswith(_BOM) + "".join(lines)

    def move_to(self, other: "DesignFile") -> None:
        if self.path.is_symlink():
            raise RefusedError(f"{self.file} is a link, which might lead nowhere from another place. Move it by hand.")
        with self._explaining("move"):
            other.expect(other.stamp)
            other.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.rename(other.path)

    def delete(self) -> None:
        with self._explaining("delete"):
            self.path.unlink()


def typed_text(text: str) -> str:
    if len(text) > MAX_BYTES or len((text := storable(text)).encode()) > MAX_BYTES:
        raise InvalidError(f"the text is over the limit of {MAX_BYTES >> 20} MB. Split it.")
    return text.removeprefix(_BOM)


def _homes(files: ProjectFiles, kind: Kind) -> list[Path]:
    return [files.folder / "plans"] if kind == "plan" else files.scenarios.folders


def _check_name(kind: Kind, name: str) -> None:
    sizes = [len(part.encode(errors="replace")) for part in name.split("/")]
    if max(sizes) > MAX_PART or sum(sizes) + len(sizes) > MAX_NAME + 1:
        raise InvalidError(f"a {kind}'s name has up to {MAX_NAME} bytes, and {MAX_PART} between slashes. Shorten it.")
    if not all(map(_PART.fullmatch, name.split("/"))) or name.isdecimal():
        raise InvalidError(
            f"{name!r} cannot name a {kind}. Write folder/name, where each part begins and ends with a letter or "
            "digit, and has only those, spaces and . + - _ between. A number alone means an instance."
        )
    if (ending := PurePosixPath(name).suffix).lower() in LANGUAGES:
        raise InvalidError(f"a {kind}'s name has no file ending. Write '{name.removesuffix(ending)}'.")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _lines(text: str) -> list[str]:
    return re.findall("[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)
