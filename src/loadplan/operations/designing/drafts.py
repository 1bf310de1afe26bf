"""Checks a project as it would be with one file changed. Nothing is written, and no database is opened."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from itertools import accumulate, takewhile
from pathlib import Path
from typing import TypeVar

from loadplan.compiler.compiler import Compiler, Target
from loadplan.compiler.lineage.scans import Scans
from loadplan.compiler.lineage.survey import Survey
from loadplan.databases.base import Client, Watcher
from loadplan.model.documents import DRAFT
from loadplan.model.errors import InvalidError, Mistake, RefusedError
from loadplan.model.project import PROJECT_FILE, STATE_FOLDER, Catalog, ProjectFiles, Scenario
from loadplan.model.topology import Connection
from loadplan.operations.designing.documents import read_document
from loadplan.operations.designing.files import DesignFile
from loadplan.operations.designing.layout import Key, Layout
from loadplan.operations.designing.reports import Draft, Finding
from loadplan.operations.designing.usage import dependants
from loadplan.operations.heads import head_of
from loadplan.operations.inspecting.checking import check
from loadplan.operations.workspace import Workspace

T = TypeVar("T")


class _Catalog(Catalog):
    """Notes which scenarios are used."""

    def __init__(self, files: ProjectFiles, folders: list[Path], used: set[str]) -> None:
        super().__init__(files, folders)
        self._used = used

    def __getitem__(self, name: str) -> Scenario:
        self._used.add(name)
        return super().__getitem__(name)


class _DraftFiles(ProjectFiles):
    def __init__(self, workspace: Workspace, target: DesignFile, text: str | None) -> None:
        """With no text, the file is gone."""
        files = workspace.files
        super().__init__(files.folder, files.home, workspace.version_files)
        self.name, self.version, self.pins = files.name, files.version, files.pins
        self._workspace, self._target, self._text = workspace, target, text
        self.used: set[str] = set()

    def again(self) -> "_DraftFiles":
        return _DraftFiles(self._workspace, self._target, self._text)

    @cached_property
    def scenarios(self) -> Catalog:
        return _Catalog(self, [self.folder / folder for folder in self.spec.scenarios], self.used)

    @contextmanager
    def in_place(self) -> Iterator["_DraftFiles"]:
        token = DRAFT.set(lambda path: self._text if path.resolve() == self._target.real else None)
        try:
            yield self
        finally:
            DRAFT.reset(token)

    def list_files(self, folders: list[Path], endings: tuple[str, ...]) -> dict[str, str]:
        found, target = super().list_files(folders, endings), self._target
        if (".sql" in endings) == (target.kind == "scenario"):
            found[target.name] = target.file
            if self._text is None:
                del found[target.name]
        return dict(sorted(found.items()))


class _NoCatalogs(Survey):
    def __init__(self, workspace: Workspace) -> None:
        scans = cache(lambda: Scans(workspace.folder / STATE_FOLDER))  # not the workspace's, which are saved
        super().__init__(workspace.folder, workspace.pool, scans, None, servers=False)

    def _ask(self, connection: Connection, topic: str, question: Callable[[Client], T], nothing: T) -> T:
        self.missing[connection] = "a draft is checked without its databases"
        return nothing


class _Trial(Workspace):
    def survey(self, watcher: Watcher | None = None, *, servers: bool = True) -> Survey:
        return _NoCatalogs(self)

    def state_folder(self) -> Path:
        raise RefusedError("checking a draft writes nothing.")


def _contexts(files: _DraftFiles, plan: str, own: str | None) -> list[str | None]:
    """The caller's, and those in which the plan is scheduled."""
    with files.in_place():
        stated = [each["context"].value for each in head_of(files, plan).schedules if "context" in each]
    return list(dict.fromkeys([own, *(name for name in files.spec.contexts if name in stated)]))


def _check(files: _DraftFiles, name: str, context: str | None) -> tuple[list[Mistake], list[Mistake]]:
    """Mistakes and warnings."""
    with (again := files.again()).in_place(), _Trial(files.home, None, files.name if files.version else None) as trial:
        trial.files, again.used = again, files.used
        try:
            return [], check(trial, name, context, None, connect=False).warnings
        except InvalidError as error:
            return error.mistakes or [Mistake(PROJECT_FILE, 1, str(error))], []


def _step_names(workspace: Workspace, files: _DraftFiles, plan: str) -> set[str]:
    with (again := files.again()).in_place(), suppress(InvalidError):
        compiler = Compiler(again, Target("plan", plan), _NoCatalogs(workspace))
        return {step.name for step in compiler.tree(None, order_matters=False).steps()}
    return set()


def _lost_switches(
    workspace: Workspace, before: _DraftFiles, after: _DraftFiles, plan: str, file: str
) -> Iterator[Mistake]:
    """An operator's switch goes by the step's name, so under another name the step would run again."""
    switches = workspace.repository.switches(workspace.project, plan)
    if gone := switches and switches.keys() - _step_names(workspace, after, plan):
        for name in gone & _step_names(workspace, before, plan):
            state = "on" if switches[name].enabled else "off"
            fact = f"{switches[name].by} has switched {state} the step '{name}' of {plan}, and that name is gone"
            yield Mistake(file, 1, f"{fact}. If you have renamed the step, switch it {state} again after saving.")


def review(workspace: Workspace, target: DesignFile, text: str | None) -> Draft:
    """Another plan's mistakes are told only if this change makes them, or they are in this file."""
    after = _DraftFiles(workspace, target, text)
    before = _DraftFiles(workspace, target, None if target.content is None else target.text)
    is_plan, files = target.kind == "plan", workspace.files
    mistakes, warnings, breaks = set[Mistake](), set[Mistake](), set[str]()
    for plan in [target.name, *dependants(files, target.name)] if is_plan else files.plan_files:
        is_own = is_plan and plan == target.name
        for context in _contexts(after, plan, workspace.context):
            found, doubts = _check(after, plan, context)
            is_broken = bool(found) and ((is_own and target.content is None) or not _check(before, plan, context)[0])
            breaks.update([plan] * is_broken)
            mistakes.update(each for each in found if is_own or is_broken or each.file == target.file)
            warnings.update(each for each in doubts if is_own or each.file == target.file)
        if is_plan and not mistakes:
            warnings.update(_lost_switches(workspace, before, after, plan, target.file))
    if not is_plan and text is not None and target.name not in after.used:  # so it would be run by itself
        mistakes.update(_check(after, str(target.path), workspace.context)[0])
    document = read_document(text or "") if is_plan else None
    paths = _Paths(text or "") if isinstance(document, dict) and (mistakes or warnings) else None

    users = {file: ("run", name) for name, file in files.scenarios.files.items()}
    users |= {file: ("plan", name) for name, file in files.plan_files.items()}

    def path_of(mistake: Mistake) -> tuple[Key, ...] | None:
        if paths and mistake.file == target.file:
            return paths.of(mistake)
        return paths.first.get(users[mistake.file]) if paths and mistake.file in users else None

    def findings(found: set[Mistake]) -> list[Finding]:
        return [Finding(m.file, m.line, m.message, path_of(m)) for m in sorted(found)]

    stamp, text = None if target.content is None else target.stamp, text or ""
    return Draft(text, document, stamp, target.diff(text), findings(mistakes), findings(warnings), sorted(breaks))


class _Paths:
    def __init__(self, text: str) -> None:
        self._on_line: dict[int, list[tuple[tuple[Key, ...], str]]] = {}
        self.first: dict[tuple[Key, str], tuple[Key, ...]] = {}  # where a key first has a value
        starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        for path, start, end, written in self._elements(Layout(f"{text}\n")):
            if written := written.strip("'\""):
                self.first.setdefault((path[-1], written), path)
            for line in range(bisect_right(starts, start), bisect_right(starts, end) + 1):
                self._on_line.setdefault(line, []).append((path, written))

    def _elements(self, layout: Layout) -> Iterator[tuple[tuple[Key, ...], int, int, str]]:
        for path, entry in layout.walk(layout.root):
            value = entry.value
            if not value.entries:
                yield path, entry.start, value.end, layout.text[value.start : value.end]
            elif isinstance(entry.key, str):
                yield path, entry.start, entry.start, ""

    def of(self, mistake: Mistake) -> tuple[Key, ...]:
        """The element on its line that the message names, or else the one that holds all on that line."""
        on_line, message = self._on_line.get(mistake.line, []), mistake.message
        keyed = [path for path, _ in on_line if message.startswith(f"{path[-1]}: ") or f"key '{path[-1]}'" in message]
        quoted = [path for path, written in on_line if written and f"'{written}'" in message.partition("Did you")[0]]
        steps = zip(*(keyed or quoted or [path for path, _ in on_line]), strict=False)
        return tuple(keys[0] for keys in takewhile(lambda keys: len(set(keys)) == 1, steps))
