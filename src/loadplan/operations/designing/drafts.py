"""Checks a project as it would be with one file changed. Nothing is written, and no database is opened."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any, TypeVar

from loadplan.compiler.lineage.survey import Survey
from loadplan.databases.base import Client, Watcher
from loadplan.model.documents import DRAFT
from loadplan.model.errors import InvalidError, Mistake, RefusedError
from loadplan.model.project import ProjectFiles
from loadplan.model.topology import Connection
from loadplan.operations.checking import check
from loadplan.operations.designing.documents import read_document
from loadplan.operations.designing.files import DesignFile
from loadplan.operations.designing.layout import Key, Layout
from loadplan.operations.designing.reports import Draft, Finding
from loadplan.operations.designing.usage import dependants
from loadplan.operations.monitoring.plans import head_of
from loadplan.operations.workspace import Workspace

T = TypeVar("T")


class _DraftFiles(ProjectFiles):
    def __init__(
        self, files: ProjectFiles, stored: Callable[[int], ProjectFiles], target: DesignFile, text: str | None
    ) -> None:
        """With no text, the file is gone."""
        super().__init__(files.folder, files.home, stored)
        self.name, self.version, self.pins = files.name, files.version, files.pins
        self._target, self._text, self.was_read = target, text, False

    def text_of(self, path: Path) -> str | None:
        is_draft = path.name == self._target.path.name and path.resolve() == self._target.real
        self.was_read |= is_draft
        return self._text if is_draft else None

    def list_files(self, folders: list[Path], endings: tuple[str, ...]) -> dict[str, str]:
        found, target = super().list_files(folders, endings), self._target
        if (".sql" in endings) == (target.kind == "scenario"):
            found[target.name] = target.file
            if self._text is None:
                del found[target.name]
        return dict(sorted(found.items()))


class _NoCatalogs(Survey):
    def _ask(self, connection: Connection, topic: str, question: Callable[[Client], T], nothing: T) -> T:
        self.missing[connection] = "a draft is checked without its databases"
        return nothing


class _Trial(Workspace):
    def survey(self, watcher: Watcher | None = None, *, servers: bool = True) -> Survey:
        return _NoCatalogs(self.folder, self.pool)

    def state_folder(self) -> Path:
        raise RefusedError("checking a draft writes nothing.")


class _Change:
    """A text in the place of a file's."""

    def __init__(self, workspace: Workspace, target: DesignFile, text: str | None) -> None:
        self._workspace, self._target, self._text = workspace, target, text
        self.was_read = False

    def _files(self) -> _DraftFiles:
        return _DraftFiles(self._workspace.files, self._workspace.version_files, self._target, self._text)

    def contexts(self, plan: str) -> list[str | None]:
        """The caller's, and those in which it is scheduled."""
        token = DRAFT.set((files := self._files()).text_of)
        try:
            stated = [each["context"].value for each in head_of(files, plan).schedules if "context" in each]
        finally:
            DRAFT.reset(token)
        known = (name for name in files.spec.contexts if name in stated)
        return list(dict.fromkeys([self._workspace.context, *known]))

    def check(self, name: str, context: str | None) -> tuple[list[Mistake], list[Mistake]]:
        """Mistakes and warnings."""
        token = DRAFT.set((files := self._files()).text_of)
        try:
            with _Trial(self._workspace.folder, None, self._workspace.name) as trial:
                trial.files = files
                return [], check(trial, name, context, None, connect=False).warnings
        except InvalidError as error:
            return error.mistakes or [Mistake(self._target.file, 1, str(error))], []
        finally:
            DRAFT.reset(token)
            self.was_read |= files.was_read


def review(workspace: Workspace, target: DesignFile, text: str | None) -> Draft:
    """Another plan's mistakes are told only if this change makes them, or they are in this file."""
    after, before = (
        _Change(workspace, target, text),
        _Change(workspace, target, target.text if target.content is not None else None),
    )
    is_plan, files = target.kind == "plan", workspace.files
    mistakes, warnings, breaks = set[Mistake](), set[Mistake](), set[str]()
    for plan in [target.name, *dependants(files, target.name)] if is_plan else files.plan_files:
        is_own = is_plan and plan == target.name
        for context in after.contexts(plan):
            found, doubts = after.check(plan, context)
            is_broken = bool(found) and ((is_own and target.content is None) or not before.check(plan, context)[0])
            breaks.update([plan] * is_broken)
            mistakes.update(each for each in found if is_own or is_broken or each.file == target.file)
            warnings.update(each for each in doubts if is_own or each.file == target.file)
    if not is_plan and text is not None and not after.was_read:  # no plan uses it, so it would be run by itself
        mistakes.update(after.check(str(target.path), workspace.context)[0])
    document = read_document(text or "") if is_plan else None
    paths = _Paths(text or "") if isinstance(document, dict) and (mistakes or warnings) else None

    def findings(found: set[Mistake]) -> list[Finding]:
        return [
            Finding(m.file, m.line, m.message, paths.of(m) if paths and m.file == target.file else None)
            for m in sorted(found)
        ]

    return Draft(text or "", document, target.diff(text or ""), findings(mistakes), findings(warnings), sorted(breaks))


class _Paths:
    def __init__(self, text: str) -> None:
        self._on_line: dict[int, list[tuple[tuple[Key, ...], str]]] = {}
        starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        for path, start, end, written in self._elements(Layout(f"{text}\n")):
            for line in range(bisect_right(starts, start), bisect_right(starts, end) + 1):
                self._on_line.setdefault(line, []).append((path, written.strip("'\"")))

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
