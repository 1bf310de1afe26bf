"""What of an import can run. It is read from the files as they are now, so a gap that was filled no longer shows."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from loadplan.model.errors import InvalidError, Mistake
from loadplan.model.project import PROJECT_FILE, Catalog, ProjectFiles
from loadplan.model.scenarios import PackageStepSpec, PartSpec, ScenarioSpec
from loadplan.model.specs import StepSpec
from loadplan.odi.importing.delegates import is_delegated
from loadplan.odi.importing.writing import NEW, PARKED
from loadplan.odi.manifest import LATEST, MANIFEST, Manifest, read_manifest

Status = Literal["ready", "delegated", "not ready"]


class ScenarioReadiness(Struct):
    name: str
    odi_name: str
    version: str
    status: Status
    tasks: int  # ODI's, that have code
    tasks_ready: int
    gaps: list[Mistake]
    waits_for: list[str]  # scenarios that it runs, and that are not ready
    notes: list[str]


class PlanReadiness(Struct):
    name: str
    odi_name: str
    status: Status
    gaps: list[Mistake]
    waits_for: list[str]
    notes: list[str]


class Unset(Struct):
    """An environment variable that loadplan.yaml reads."""

    name: str
    line: int
    context: str | None


class Readiness(Struct):
    plans: list[PlanReadiness]
    scenarios: list[ScenarioReadiness]
    tasks: int
    tasks_ready: int
    unset: list[Unset]
    unmerged: list[str]  # what an import has left beside edited files
    notes: list[str]


def imported_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).exists():
        raise InvalidError("nothing was imported into this project. Start with 'loadplan odi import FILE'.")
    return read_manifest(folder)


def readiness(folder: Path) -> Readiness:
    manifest, survey = imported_manifest(folder), _Survey(ProjectFiles(folder))
    scenarios = []
    for key, each in manifest.scenarios.items():
        name = manifest.names["scenario"][key]
        if each.version == LATEST and manifest.versions(each.name):
            continue  # it only leads to another
        gaps, waits_for = survey.gaps(name), survey.not_ready(survey.runs(name))
        status: Status = "delegated" if is_delegated(folder, manifest, name) else _status(gaps, waits_for)
        ready = max(each.tasks - len(gaps), 0) if status != "delegated" and name in survey.scenarios else 0
        scenarios.append(
            ScenarioReadiness(name, each.name, each.version, status, each.tasks, ready, gaps, waits_for, each.notes)
        )
    plans = []
    for theirs, name in manifest.names.get("plan", {}).items():
        if file := survey.files.plan_files.get(name):
            gaps, runs = survey.of_plan(name)
            if (own := manifest.names.get("scenario", {}).get(f"gaps of {theirs}", "")) in runs:
                gaps += survey.gaps(own)
            waits_for = survey.not_ready([each for each in runs if each != own])
            plans.append(
                PlanReadiness(name, theirs, _status(gaps, waits_for), gaps, waits_for, manifest.notes.get(file, []))
            )
    candidates = (f"{file}{parked}{NEW}" for file in manifest.files for parked in ("", PARKED))
    return Readiness(
        sorted(plans, key=lambda each: each.name),
        sorted(scenarios, key=lambda each: each.name),
        sum(each.tasks for each in scenarios),
        sum(each.tasks_ready for each in scenarios),
        _unset(survey.files),
        [file for file in candidates if (folder / file).exists()],
        [*manifest.notes.get(PROJECT_FILE, ()), *manifest.notes.get("plans", ())],
    )


def _status(gaps: list[Mistake], waits_for: list[str]) -> Status:
    return "not ready" if gaps or waits_for else "ready"


def _unset(files: ProjectFiles) -> list[Unset]:
    found: dict[str, Unset] = {}
    sections = {files.spec.place(key).line: None for key in files.spec.written()}
    starts = sorted(
        {**sections, **{files.spec.place("contexts", name).line: name for name in files.spec.contexts}}.items()
    )
    path = files.folder / PROJECT_FILE
    for number, line in enumerate(path.read_text("utf-8", "replace").splitlines() if path.exists() else (), 1):
        for name in re.findall(r"\$\{env\.(\w+)\}", re.split(r"(?:^|\s)#", line)[0]):
            if name not in os.environ:
                context = [None, *(context for start, context in starts if start <= number)][-1]
                found.setdefault(name, Unset(name, number, context))
    return list(found.values())


class _Survey:
    def __init__(self, files: ProjectFiles) -> None:
        self.files, self.scenarios = files, files.scenarios.files
        self._read: dict[str, tuple[list[Mistake], list[str]]] = {}

    def gaps(self, name: str) -> list[Mistake]:
        gaps, runs = self._scenario(name)
        if runs and name in self._reached(runs):
            return [
                *gaps,
                Mistake(self.scenarios[name], 1, "it runs itself, at once or by way of others. Write a loop."),
            ]
        return gaps

    def runs(self, name: str) -> list[str]:
        return self._scenario(name)[1]

    def not_ready(self, names: list[str]) -> list[str]:
        return [name for name in self._reached(names) if self.gaps(name)]

    def _reached(self, names: list[str]) -> list[str]:
        """These, and all that they run."""
        reached = list(seen := dict.fromkeys(names))
        for name in reached:
            reached += (new := dict.fromkeys(each for each in self.runs(name) if each not in seen))
            seen |= new
        return reached

    def of_plan(self, name: str) -> tuple[list[Mistake], list[str]]:
        self.files.mistakes.found.clear()
        plan = self.files.plan(name)
        steps = [*plan.steps, *(step for handler in plan.exceptions.values() for step in handler)]
        return sorted(self.files.mistakes.found), list(_run_by(steps))

    def _scenario(self, name: str) -> tuple[list[Mistake], list[str]]:
        if name not in self.scenarios:
            return [Mistake(f"scenarios/{name}.yaml", 1, "the file is gone. Import the scenario again.")], []
        if name not in self._read:
            self.files.mistakes.found.clear()
            catalog = Catalog(self.files, [])  # of this one only: a catalog holds all that it has read
            catalog.files = {name: self.scenarios[name]}
            spec = catalog[name].header
            parts = (
                list(_parts([*(spec.procedure or ()), *(spec.package or ())])) if isinstance(spec, ScenarioSpec) else []
            )
            gaps = [Mistake(p.place("todo").file, p.place("todo").line, p.todo) for p in parts if p.todo is not None]
            self._read[name] = sorted([*gaps, *self.files.mistakes.found]), [p.run for p in parts if p.run]
        return self._read[name]


def _parts(parts: list[PartSpec]) -> Iterator[PartSpec]:
    for part in parts:
        yield part
        yield from (part.procedure or ()) if isinstance(part, PackageStepSpec) else ()


def _run_by(steps: list[StepSpec]) -> Iterator[str]:
    for step in (step for step in steps if step.enabled is not False):
        yield from filter(None, [step.run])
        branches = [each for when in step.when or () if when.enabled for each in when.steps]
        yield from _run_by([*(step.serial or ()), *(step.parallel or ()), *branches, *(step.else_ or ())])
