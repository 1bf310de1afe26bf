"""A project's schedules: what its files say, and what operators have switched."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from loadplan.compiler.compiler import Target
from loadplan.model.documents import read_text
from loadplan.model.errors import Mistake, Mistakes
from loadplan.model.project import ProjectFiles
from loadplan.model.recurrence import fire_times
from loadplan.model.schedules import Schedule, read_schedules
from loadplan.model.specs import PlanSpec, ScheduleSpec, ScriptHeader
from loadplan.model.topology import expand_env
from loadplan.operations.schedules.alerting import Recipient, recipients_of
from loadplan.operations.workspace import Workspace
from loadplan.repository.fires import Fires, ScheduleSwitch

_MEANS_TO_BE_SCHEDULED = re.compile(r"\bs\w?hedules?\W*:", re.IGNORECASE)


class Entry(Struct):
    """A plan or a scenario."""

    name: str
    schedules: list[Schedule] = []  # those that could be read
    recipients: list[Recipient] | None = None  # None: there is no telling
    mistakes: list[Mistake] = []
    is_broken: bool = False  # it has mistakes, and seems to have schedules


def goes_by_checkout(workspace: Workspace) -> bool:
    """Not beside a scheduler that has only the current version, or an edited schedule would fire beside the old."""
    if not workspace.is_checkout or workspace.runs_only_versions:
        return False
    pulse = Fires(workspace.repository.store, workspace.project).pulse()
    return not (pulse.by_version and pulse.version)


def scheduled_files(workspace: Workspace) -> ProjectFiles:
    """The files whose schedules count, as they are now."""
    if goes_by_checkout(workspace):
        return ProjectFiles(workspace.folder, workspace.folder, workspace.version_files)
    return workspace.version_files(None)


def targets(files: ProjectFiles) -> dict[str, Target]:
    """By file. A scenario is hidden by a plan of its name, as it is from `run`."""
    scenarios = {name: file for name, file in files.scenarios.files.items() if name not in files.plan_files}
    listings = {"plan": files.plan_files, "scenario": scenarios}
    return {file: Target(kind, name) for kind, listing in listings.items() for name, file in listing.items()}


def spec_of(files: ProjectFiles, target: Target) -> PlanSpec | ScriptHeader:
    return files.plan(target.name) if target.kind == "plan" else files.scenarios[target.name].header


def read_entry(files: ProjectFiles, file: str, target: Target) -> Entry:
    """Its mistakes are its own, and stop no other. `files` must not have read it yet."""
    with _apart(files) as mistakes:
        text = read_text(files.folder / file, file, mistakes)
        is_scheduled = text is None or bool(_MEANS_TO_BE_SCHEDULED.search(text))
        if target.kind != "plan" and (text is None or not is_scheduled):
            return Entry(target.name, recipients=[], mistakes=sorted(mistakes.found))
        spec = spec_of(files, target)
        schedules = usable_schedules(spec.schedules, mistakes)
    recipients = recipients_of(spec) if isinstance(spec, PlanSpec) else []
    return Entry(target.name, schedules, recipients, sorted(mistakes.found), is_scheduled and bool(mistakes.found))


def usable_schedules(specs: list[ScheduleSpec], mistakes: Mistakes) -> list[Schedule]:
    usable = []
    for each in read_schedules(specs, mistakes):
        if each.timing.form in ("on_startup", "after") or next(fire_times(each.timing, 0), None) is not None:
            usable.append(each)
        else:
            mistakes.add(each.place, "this schedule never fires: its limits leave out all of its times. Widen them.")
    return usable


@contextmanager
def _apart(files: ProjectFiles) -> Iterator[Mistakes]:
    shared, files.mistakes = files.mistakes, Mistakes()
    try:
        yield files.mistakes
    finally:
        files.mistakes = shared


def match_switches(schedules: list[Schedule], switches: list[ScheduleSwitch]) -> dict[str, ScheduleSwitch]:
    """By identity, and brought up to date. A switch follows its schedule through reordering and edits."""
    by_identity, matched = {each.identity: each for each in schedules}, dict[str, ScheduleSwitch]()
    for switch in sorted(switches, key=lambda each: each.schedule not in by_identity):
        edited = [each for each in schedules if each.identity not in (*switch.siblings, *matched)]
        kin = [each for each in edited if each.is_kin_of(switch.schedule)]
        # If all of it was rewritten, only "off" is kept: that is the mistake which loads nothing.
        in_place = [each for each in kin or edited * (not switch.active) if each.number == switch.number]
        if found := by_identity.get(switch.schedule) or next(iter(in_place or kin), None):
            matched[found.identity] = replace(
                switch, schedule=found.identity, number=found.number, siblings=list(by_identity)
            )
    return matched


def is_active(schedule: Schedule, switches: dict[str, ScheduleSwitch]) -> bool:
    return switch.active if (switch := switches.get(schedule.identity)) else schedule.active


def startup_values(schedule: Schedule) -> dict[str, str | None]:
    """Raises UnsetEnvError."""
    return {name: value and expand_env(value) for name, value in schedule.variables.items()}
