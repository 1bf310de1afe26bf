"""What of an import can run. It is read from the files as they are now, so a gap that was filled no longer shows."""

import os
import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from loadplan.compiler.reach import Named, named_by, reached, todos
from loadplan.model.errors import InvalidError, Mistake
from loadplan.model.project import PROJECT_FILE, Catalog, ProjectFiles
from loadplan.model.specs import Header
from loadplan.model.topology import ENV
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
        gaps, waits_for = survey.gaps(("scenario", name)), survey.not_ready(survey.leads_to(("scenario", name)))
        status: Status = "delegated" if is_delegated(folder, manifest, name) else _status(gaps, waits_for)
        ready = max(each.tasks - len(gaps), 0) if status != "delegated" and name in survey.scenarios else 0
        scenarios.append(
            ScenarioReadiness(name, each.name, each.version, status, each.tasks, ready, gaps, waits_for, each.notes)
        )
    plans = []
    for theirs, name in manifest.names.get("plan", {}).items():
        if file := survey.files.plan_files.get(name):
            gaps, runs = survey.gaps(("plan", name)), survey.leads_to(("plan", name))
            own: Named = "scenario", manifest.names.get("scenario", {}).get(f"gaps of {theirs}", "")
            gaps = gaps + survey.gaps(own) if own in runs else gaps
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
        for name in ENV.findall(re.split(r"(?:^|\s)#", line)[0]):
            if name not in os.environ:
                context = [None, *(context for start, context in starts if start <= number)][-1]
                found.setdefault(name, Unset(name, number, context))
    return list(found.values())


class _Survey:
    def __init__(self, files: ProjectFiles) -> None:
        self.files, self.scenarios = files, files.scenarios.files
        self._read: dict[Named, tuple[list[Mistake], list[Named]]] = {}

    def gaps(self, named: Named) -> list[Mistake]:
        gaps = self._of(named)[0]
        if named[0] == "scenario" and named in reached(self._runs(named), self._runs):
            loop = Mistake(self.scenarios[named[1]], 1, "it runs itself, at once or by way of others. Write a loop.")
            return [*gaps, loop]
        return gaps

    def leads_to(self, named: Named) -> list[Named]:
        return self._of(named)[1]

    def not_ready(self, names: list[Named]) -> list[str]:
        return [each[1] for each in reached(names, self.leads_to) if self.gaps(each)]

    def _runs(self, named: Named) -> list[Named]:
        """In its own session. A plan may well start itself anew."""
        return [each for each in self.leads_to(named) if each[0] == "scenario"]

    def _of(self, named: Named) -> tuple[list[Mistake], list[Named]]:
        kind, name = named
        if name not in (self.scenarios if kind == "scenario" else self.files.plan_files):
            return [Mistake(f"{kind}s/{name}.yaml", 1, f"the file is gone. Import the {kind} again.")], []
        if named not in self._read:
            self.files.mistakes.found.clear()
            spec = self.files.plan(name) if kind == "plan" else self._header(name)
            gaps = todos(spec) if isinstance(spec, Header) else []
            self._read[named] = sorted([*gaps, *self.files.mistakes.found]), named_by(spec)
        return self._read[named]

    def _header(self, name: str) -> Header:
        catalog = Catalog(self.files, [])  # of this one only: a catalog holds all that it has read
        catalog.files = {name: self.scenarios[name]}
        return catalog[name].header
