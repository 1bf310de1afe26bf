"""Reads and changes a project's plans and scenarios. Each change is audited."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from loadplan.model.errors import InvalidError, Mistake, RefusedError, some
from loadplan.model.project import LANGUAGES
from loadplan.model.tree import Tree
from loadplan.operations.designing.documents import read_document
from loadplan.operations.designing.drafts import review
from loadplan.operations.designing.editing import edited
from loadplan.operations.designing.files import DesignFile, Kind, listing, typed_text
from loadplan.operations.designing.masking import masked_document
from loadplan.operations.designing.merging import merged
from loadplan.operations.designing.reports import (
    Designs,
    Draft,
    Edit,
    Merge,
    PlanEntry,
    PlanUsage,
    PlanView,
    Saved,
    ScenarioEntry,
    ScenarioType,
    Source,
)
from loadplan.operations.designing.usage import dependants, usage
from loadplan.operations.heads import folder_of, head_of, runnable_files
from loadplan.operations.workspace import Workspace
from loadplan.repository.renaming import rename_plan
from loadplan.repository.versions import Versions

Edits = Sequence[Edit | dict[str, Any]]
_YAML_TYPES: tuple[ScenarioType, ...] = ("procedure", "package", "mapping")


class Designer:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.read_only = workspace, None
        self.files = workspace.files = runnable_files(workspace)
        if workspace.repository.is_execution():
            self.read_only = "this is an execution repository, which runs only imported versions"
        elif not workspace.is_checkout:
            self.read_only = "there is no checkout of the project here"

    # Reading

    def designs(self) -> Designs:
        files = self.files
        plans = [
            PlanEntry(name, folder_of(name), file, head_of(files, name).spec.description)
            for name, file in files.plan_files.items()
        ]
        scenarios = [
            ScenarioEntry(name, folder_of(name), file, self._type(name)) for name, file in files.scenarios.files.items()
        ]
        return Designs(self.read_only, plans, scenarios, list(files.spec.variables), files.spec.parallel_restart)

    def _type(self, name: str) -> ScenarioType:
        catalog = self.files.scenarios
        if (language := LANGUAGES[Path(catalog.files[name]).suffix.lower()]) != "yaml":
            return language
        return next((each for each in _YAML_TYPES if each in catalog[name].header.written()), "yaml")

    def read(self, kind: Kind, name: str) -> Source:
        return self._source(DesignFile.existing(self.files, kind, name))

    def view(self, name: str) -> PlanView:
        target = DesignFile.existing(self.files, "plan", name)
        return PlanView(name, target.file, masked_document(self.files, target.text))

    def _source(self, target: DesignFile) -> Source:
        document = read_document(target.text) if target.kind == "plan" else None
        return Source(target.name, target.file, target.stamp, target.text, document, self._why_not(target))

    def _why_not(self, target: DesignFile) -> str | None:
        is_other_code = target.kind == "scenario" and target.path.suffix.lower() != ".sql"
        return self.read_only or ("of scenarios, only SQL scripts are edited here" if is_other_code else None)

    def usage(self, name: str) -> PlanUsage:
        return usage(self.workspace, self.files, DesignFile.existing(self.files, "plan", name).name)

    def check(self, kind: Kind, name: str, text: str | None, edits: Edits = ()) -> Draft:
        is_new = text is not None and name not in listing(self.files, kind)
        target = (DesignFile.new if is_new else DesignFile.existing)(self.files, kind, name)
        return review(self.workspace, target, _drafted(target, text, edits))

    def merge(self, kind: Kind, name: str, base: str, text: str) -> Merge:
        target, base = DesignFile.existing(self.files, kind, name), typed_text(base)
        changes = target.diff(base, backwards=True)
        return Merge(self._source(target), changes, *merged(base, typed_text(text), target.text))

    # Changing

    def create(self, kind: Kind, name: str, text: str, force: bool) -> Saved:
        return self._save(self._open(kind, name, None), "create", text, (), force)

    def save(self, kind: Kind, name: str, stamp: str, text: str | None, edits: Edits, force: bool) -> Saved:
        return self._save(self._open(kind, name, stamp), "edit", text, edits, force)

    def _save(self, target: DesignFile, action: str, text: str | None, edits: Edits, force: bool) -> Saved:
        text = _drafted(target, text, edits)
        if text != target.text or target.content is None:
            with self._recording(action, target, self._vet(target, text, force)):
                target.write(text)
        return Saved(self._source(DesignFile(self.files, target.kind, target.name, target.file)), target.diff(text))

    def delete(self, kind: Kind, name: str, stamp: str, force: bool) -> Saved:
        """A plan's history, switches and kept values stay, for the day that its file is put back."""
        target = self._open(kind, name, stamp)
        with self._recording("delete", target, force if kind == "plan" else self._vet(target, None, force)):
            if kind == "plan":
                used = self._idle(name)
                unfinished = [f"instance {number} is unfinished" for number in used.unfinished]
                _refuse_unless(force, f"{name} is still needed", [*_referrers(used), *unfinished])
            target.delete()
        return Saved(self._source(target), target.diff(""))

    def rename(self, name: str, new_name: str, stamp: str, force: bool) -> Source:
        old, new = self._open("plan", name, stamp), DesignFile.new(self.files, "plan", new_name, instead_of=name)
        if new.name == name:
            return self._source(old)
        workspace = self.workspace
        with self._recording("rename", old, force, f"{old.file} to {new.file}"):
            repository, project = workspace.repository, workspace.project
            if new.name in repository.plans(project):
                raise RefusedError(f"runs of another '{new.name}' are still in the history. Choose another name.")
            needs = _referrers(self._idle(name))
            if Versions(repository.store).of(project) and name in workspace.version_files(None).plan_files:
                needs.append("the current version has it, and would go on without its history and kept values")
            _refuse_unless(force, f"the name {name} is still needed", needs)
            rename_plan(
                repository.store, project, (name, new.name), (old.file, new.file), self._renamed_trees(old, new)
            )
            old.move_to(new)
        return self._source(DesignFile(self.files, "plan", new.name, new.file))

    def _renamed_trees(self, old: DesignFile, new: DesignFile) -> dict[int, Tree]:
        """Of the instances that can be restarted, which lock under the plan's name and keep values under its file's."""
        repository, trees = self.workspace.repository, {}
        for plan in (old.name, *dependants(self.files, old.name)):
            for age in repository.instance_ages(self.workspace.project, plan):
                if age.status in ("error", "warning") and (instance := repository.instance(age.id)):
                    tree = trees[age.id] = repository.tree(instance)
                    tree.plan = new.name if plan == old.name else plan
                    for variables in (scope.variables for scope in tree.scopes.values()):
                        variables |= {n: replace(v, home=new.file) for n, v in variables.items() if v.home == old.file}
        return trees

    def _open(self, kind: Kind, name: str, stamp: str | None) -> DesignFile:
        """A new file has no stamp."""
        if self.read_only:
            raise RefusedError(
                f"{self.read_only}, so nothing can be changed. Change a checkout, then deploy or import it."
            )
        target = (DesignFile.new if stamp is None else DesignFile.existing)(self.files, kind, name)
        if why := self._why_not(target):
            raise RefusedError(f"{why}. Change {target.file} in an editor.")
        target.expect(target.stamp if stamp is None else stamp)
        return target

    def _vet(self, target: DesignFile, text: str | None, force: bool) -> bool:
        """Returns whether force was needed."""
        draft = review(self.workspace, target, text)
        if draft.breaks and not force:
            mistakes = [Mistake(each.file, each.line, each.message) for each in draft.mistakes]
            head = f"nothing was changed, because {some(draft.breaks)} would not run. Mend this, or force the change:"
            raise InvalidError("\n".join([head, *map(str, mistakes)]), mistakes)
        return bool(draft.breaks)

    def _idle(self, name: str) -> PlanUsage:
        used = usage(self.workspace, self.files, name)
        if used.live:
            raise RefusedError(f"instance {used.live[0]} is running {name}. Wait for it, or stop it.")
        return used

    @contextmanager
    def _recording(self, action: str, target: DesignFile, forced: bool, what: str | None = None) -> Iterator[None]:
        """The repository's lock also lets changes take turns, and keeps a run from starting in the middle of one."""
        workspace, repository = self.workspace, self.workspace.writable_repository()
        action, plan = f"{action} {target.kind}{' by force' * forced}", target.name if target.kind == "plan" else None
        with repository.transaction():
            target.expect(target.stamp)
            repository.audit(workspace.actor, action, workspace.project, plan, None, what or target.file)
            yield


def _drafted(target: DesignFile, text: str | None, edits: Edits) -> str:
    try:
        typed = [each if isinstance(each, Edit) else msgspec.convert(each, Edit) for each in edits]
    except msgspec.ValidationError as error:
        raise InvalidError(f"an edit has an op and a path, and a value or a `to`: {error}.") from None
    return typed_text(edited(target.text if text is None else typed_text(text), typed, target.file))


def _referrers(used: PlanUsage) -> list[str]:
    return [f"{each.plan} {each.how} ({each.file}:{each.line})" for each in used.references]


def _refuse_unless(force: bool, fact: str, reasons: list[str]) -> None:
    if reasons and not force:
        raise RefusedError(f"{fact}: {some(reasons, 10)}. See to that first, or force the change.")
