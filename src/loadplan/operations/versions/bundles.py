"""The bundle: a zip of a project's definitions. It may come from anywhere, so nothing in it is trusted."""

import os
import stat
import unicodedata
import zlib
from hashlib import sha256
from io import BytesIO
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import msgspec
from msgspec import Struct

from loadplan.model.errors import InvalidError, RefusedError
from loadplan.model.project import PROJECT_FILE
from loadplan.model.version_cache import File

FORMAT = 1
MANIFEST = ".manifest.json"  # hidden, so that no file of a project can have its name
MAX_FILES = 20_000
MAX_BYTES = 64 * 2**20  # packed, and also unpacked


class _Entry(Struct, frozen=True):
    sha256: str
    executable: bool


class _Format(Struct):
    format: int


class _Manifest(_Format):
    project: str
    pins: dict[int, str]
    files: dict[str, _Entry]


class Bundle(Struct, frozen=True):
    project: str
    files: dict[str, File]
    pins: dict[int, str]  # the digest of each version that a step pins, since each repository has its own numbers

    def manifest(self) -> bytes:
        entries = {
            name: _Entry(sha256(file.content).hexdigest(), file.executable) for name, file in sorted(self.files.items())
        }
        manifest = _Manifest(FORMAT, self.project, dict(sorted(self.pins.items())), entries)
        return msgspec.json.format(msgspec.json.encode(manifest))

    def digest(self) -> str:
        """Of the content, however it was compressed."""
        return sha256(self.manifest()).hexdigest()

    def pack(self) -> bytes:
        """The same content gives the same bytes."""
        packed = BytesIO()
        with ZipFile(packed, "w") as archive:
            for name, file in [(MANIFEST, File(self.manifest(), False)), *sorted(self.files.items())]:
                entry = ZipInfo(name)  # which is dated 1980
                entry.external_attr = (stat.S_IFREG | file.mode) << 16
                archive.writestr(entry, file.content, ZIP_DEFLATED)
        return packed.getvalue()

    def write_into(self, folder: Path) -> None:
        """`folder` is empty, so it has no link that could lead out of it."""
        for name, file in self.files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as stream:
                stream.write(file.content)
            path.chmod(file.mode)


def read_bundle(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidError(f"cannot read {path}: {error.strerror}.") from None


def write_bundle(path: str | os.PathLike[str], packed: bytes) -> None:
    try:
        Path(path).write_bytes(packed)
    except OSError as error:
        raise InvalidError(f"cannot write {path}: {error.strerror}.") from None


def open_bundle(packed: bytes, label: str) -> Bundle:
    try:
        check_size(0, len(packed))
        with ZipFile(BytesIO(packed)) as archive:
            return _read(archive, label)
    except (BadZipFile, EOFError, zlib.error, NotImplementedError, RuntimeError, OverflowError, OSError):
        problem = "it is cut short, damaged or not a zip file"
    except msgspec.DecodeError as error:
        problem = f"its manifest cannot be read ({error})"
    except ValueError as error:
        problem = str(error)
    raise InvalidError(f"{label} is not a usable bundle: {problem}. Make it again with 'loadplan export'.")


def check_size(files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_FILES:,} files and {MAX_BYTES >> 20} MB")


def check_name(name: str) -> None:
    parts = name.split("/")
    if "\\" in name or not name.isprintable() or name[1:2] == ":" or any(part in ("", "..") for part in parts):
        raise ValueError(f"{name[:200]!r} is not a plain path inside the project")
    if any(part.startswith(".") for part in parts):
        raise ValueError(f"{name[:200]!r} is hidden")
    if len(name) > 1000 or any(len(part.encode()) > 255 for part in parts):
        raise ValueError(f"the name {name[:50]!r}... is too long")


def _read(archive: ZipFile, label: str) -> Bundle:
    entries = archive.infolist()
    check_size(len(entries) - 1, sum(entry.file_size for entry in entries))
    _check_entries(entries)
    # No more is inflated than each entry declares, and the sum of that is checked above.
    contents = {entry.filename: archive.open(entry).read(entry.file_size + 1) for entry in entries}
    if (text := contents.pop(MANIFEST, None)) is None:
        raise ValueError("it has no manifest")
    if (found := msgspec.json.decode(text, type=_Format).format) > FORMAT:
        raise RefusedError(f"{label} has format {found}, and this loadplan knows up to {FORMAT}. Upgrade loadplan.")
    manifest = msgspec.json.decode(text, type=_Manifest)
    for name in sorted(contents.keys() | manifest.files.keys()):
        listed = manifest.files.get(name)
        if not listed or name not in contents or sha256(contents[name]).hexdigest() != listed.sha256:
            raise ValueError(f"{name[:200]!r} does not match the digest in its manifest")
    if PROJECT_FILE not in contents or not manifest.project or not manifest.project.isprintable():
        raise ValueError(f"it has no {PROJECT_FILE}, or no name for its project")
    files = {name: File(content, manifest.files[name].executable) for name, content in contents.items()}
    return Bundle(manifest.project, files, manifest.pins)


def _check_entries(entries: list[ZipInfo]) -> None:
    seen: set[str] = set()
    for entry in entries:
        if (name := entry.orig_filename) != MANIFEST:
            check_name(name)
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
            raise ValueError(f"{name!r} is a link or a device, not a file")
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # the others inflate without a bound
            raise ValueError(f"{name!r} is compressed in an unknown way")
        # Some file systems tell neither case nor composed accents apart.
        if (key := unicodedata.normalize("NFC", name).casefold()) in seen:
            raise ValueError(f"{name!r} is in it twice")
        seen.add(key)
    if clashes := seen & {str(folder) for name in seen for folder in PurePosixPath(name).parents}:
        raise ValueError(f"{min(clashes)!r} is both a file and a folder")
