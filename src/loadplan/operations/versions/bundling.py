"""Chooses what of a checkout goes into a bundle, and checks that a bundle is a whole and valid project."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from loadplan.compiler.compiler import Compiler, Target
from loadplan.model.errors import InvalidError, Mistake, Mistakes, Place
from loadplan.model.project import PROJECT_FILE, ProjectFiles
from loadplan.model.version_cache import File
from loadplan.operations.schedules.checks import note_schedule_mistakes, note_written_urls
from loadplan.operations.versions.bundles import Bundle, check_name, check_size
from loadplan.operations.versions.deployed import find_version
from loadplan.operations.versions.leaks import note_leaks
from loadplan.operations.workspace import Workspace

_SQL = (".sql", ".psql", ".pgsql", ".ddl", ".inc", ".pls", ".pks", ".pkb")
_FOREIGN = ("__pycache__", "node_modules", "site-packages")
_DATABASE = re.compile(r"\.(?:duckdb|ddb|db|sqlite3?)(?:[.-](?:wal|shm|journal))?$", re.IGNORECASE)
_UNSET = re.compile(r"the environment variable \w+ is not set")


def gather(workspace: Workspace) -> Bundle:
    folder = workspace.folder
    if not (folder / PROJECT_FILE).is_file():
        raise InvalidError(f"there is no {PROJECT_FILE} here or above. Go to a project, or pass --project DIR.")
    files = ProjectFiles(folder, folder, workspace.version_files)
    included, pinned = _validate(workspace, files)
    names = {PROJECT_FILE, *files.plan_files.values(), *files.scenarios.files.values(), *included}
    present = list(_walk(folder))
    names.update(name for name in present if _is_code(folder / name))
    names.update(_added(files, present))
    for name in names:
        try:
            check_name(name)
            if (folder / name).resolve().name.startswith("."):
                raise ValueError("it is a link to a hidden file")
        except ValueError as error:
            files.mistakes.add(Place(name), f"this cannot go into a version: {error}. Move or rename it.")
    files.mistakes.raise_any()
    try:
        found = _read(folder, names, [name for name in present if name.lower().endswith(_SQL)])
    except OSError as error:
        raise InvalidError(f"cannot read {error.filename}: {error.strerror}.") from None
    except ValueError as error:
        raise InvalidError(f"the project cannot be bundled: {error}.") from None
    note_leaks(files, {name: file.content for name, file in found.items()})
    files.mistakes.raise_any()
    return Bundle(files.name, found, {number: find_version(workspace, number).digest for number in pinned})


def verify(workspace: Workspace, bundle: Bundle, pins: dict[int, int]) -> None:
    """Compile it where nothing but its own files can be found."""
    with TemporaryDirectory(prefix="loadplan-") as scratch:
        bundle.write_into(Path(scratch))
        files = ProjectFiles(Path(scratch), workspace.folder, workspace.version_files)
        files.pins = pins
        if files.spec.name not in (None, bundle.project):
            raise InvalidError(f"the bundle is for '{bundle.project}', but its {PROJECT_FILE} says '{files.name}'.")
        if not files.spec.name and workspace.is_shared:  # two checkouts may well have folders of one name
            mend = "Add 'name:', and export it again."
            files.mistakes.add(
                Place(PROJECT_FILE), f"the repository may be shared, so the project needs a name. {mend}"
            )
        for name in _validate(workspace, files)[0] - bundle.files.keys():
            files.mistakes.add(Place(name), "a script includes this file, and the bundle does not hold it.")
        files.mistakes.raise_any()


def _validate(workspace: Workspace, files: ProjectFiles) -> tuple[set[str], set[int]]:
    """Returns the files that scripts include, and the versions that steps pin.

    One context must work, and none needs its environment: production's passwords are not where bundles are made.
    """
    note_leaks(files)
    note_written_urls(files)
    for name in files.scenarios.files:
        files.scenarios[name]
    files.mistakes.raise_any()
    note_schedule_mistakes(workspace, files)
    files.mistakes.raise_any()
    failures: list[set[Mistake]] = []
    for context in (None, *files.spec.contexts):
        fresh, included, pinned = files.again(), set[str](), set[int]()
        survey = workspace.survey(servers=False)
        for name in fresh.plan_files:
            compiler = Compiler(fresh, Target("plan", name), survey)
            tree = compiler.tree(context)
            programs = compiler.programs.read(tree, tree.steps())
            pinned.update(fresh.pinned)
            own = (programs.steps[s.name] for s in tree.steps() if not s.version and s.name in programs.steps)
            included.update(name for top in own for each in top.walk() if each.script for name in each.script.included)
        failures.append({mistake for mistake in fresh.mistakes.found if not _UNSET.search(mistake.message)})
        if not failures[-1]:
            return included, pinned
    mistakes = Mistakes()
    mistakes.found = min(failures, key=len)
    mistakes.raise_any()
    raise AssertionError


def _walk(top: Path) -> Iterator[str]:
    """The project's own files: not hidden ones, installed packages or other projects."""
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith(".")
            and name not in _FOREIGN
            and not any(Path(folder, name, mark).exists() for mark in ("pyvenv.cfg", "conda-meta", PROJECT_FILE))
        ]
        yield from (os.path.relpath(f"{folder}/{name}", top) for name in names if not name.startswith("."))


def _is_code(path: Path) -> bool:
    if not path.is_file():
        return False
    return path.suffix in (".py", ".sh") or (os.access(path, os.X_OK | os.R_OK) and _start(path).startswith(b"#!"))


def _start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(16)


def _added(files: ProjectFiles, present: list[str]) -> Iterator[str]:
    """What the project's `bundle` key names. A folder stands for all that is in it."""
    for index, pattern in enumerate(files.spec.bundle):
        is_inside = Path(pattern).parts and not Path(pattern).is_absolute() and ".." not in Path(pattern).parts
        try:
            matches = {files.shown(path) for path in files.folder.glob(pattern)} if is_inside else set()
        except ValueError:
            matches = set()
        chosen = [
            name
            for name in present
            if not matches.isdisjoint((name, *map(str, Path(name).parents))) and _may_be_added(files.folder / name)
        ]
        if not chosen:
            message = f"'{pattern}' matches no file of the project. Hidden files and databases are never bundled."
            files.mistakes.add(files.spec.place("bundle", index), message)
        yield from chosen


def _may_be_added(path: Path) -> bool:
    if not path.is_file() or path.suffix == ".env" or _DATABASE.search(path.name):
        return False
    return (start := _start(path))[8:12] != b"DUCK" and not start.startswith(b"SQLite format 3")


def _read(folder: Path, names: set[str], scripts: list[str]) -> dict[str, File]:
    """Of other SQL files, those that the code mentions come along. The rest may be dumps."""
    found: dict[str, File] = {}
    size = 0
    while names:
        size += sum((folder / name).stat().st_size for name in names)
        check_size(len(found) + len(names), size)
        found |= {
            name: File((folder / name).read_bytes(), bool((folder / name).stat().st_mode & 0o100)) for name in names
        }
        # What follows a ">" is written, not read.
        text = re.sub(rb">\s*\S+", b"", b"\n".join(found[name].content for name in names))
        words = set(re.findall(r"[\w.-]+", text.decode(errors="replace")))
        names = {name for name in scripts if name not in found and name.rpartition("/")[2] in words}
    return found
