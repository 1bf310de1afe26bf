"""A run does not go on past the load dates that its database has lost, as by a restore."""

from collections.abc import Iterator, Mapping
from datetime import date
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from loadplan.model.errors import RefusedError, some
from loadplan.operations.runs.append_history import is_part
from loadplan.operations.runs.commands import backfill_command, choices, run_command
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.load_marks import LoadedDates, series_of, series_of_origin
from loadplan.operations.runs.step_marks import StepMarks, day_of
from loadplan.operations.runs.targets import TargetDatabase
from loadplan.operations.workspace import Workspace
from loadplan.repository.databases import RunDatabases
from loadplan.repository.records import Instance

if TYPE_CHECKING:
    from loadplan.operations.runs.workloads import Loader


def refuse_lost_loads(
    workspace: Workspace, launch: Launch, target: TargetDatabase, found: Mapping[str, str], marks: StepMarks
) -> None:
    own, lost = launch.instance, dict[str, Instance]()
    steps = [each for each in target.dated_steps if each.is_chosen and each.loader.name in target.steps]
    for number, day in _lost(workspace, launch, target, found) if steps else ():
        lacking = [each.loader for each in steps if not marks.has_run(each, date.fromisoformat(day))]
        if lacking and day < day_of(launch) and day not in lost:
            from loadplan.operations.runs.workload_reader import WorkloadReader

            instance = workspace.instance(number)
            other = WorkloadReader.of(workspace, launch).of_instance(instance)
            if other and any(_is_same_work(ours, theirs) for ours in lacking for theirs in other.finished):
                lost[day] = instance
    if days := sorted(lost):
        first = lost[days[0]]
        problem = (
            f"{target} lacks the loads of {some(days)}, which have succeeded there from instance {first.id} on. "
            "It may have been restored from a backup."
        )
        command = backfill_command(first if is_part(own) else replace(own, load_date=days[0]), days[-1])
        lines = (
            [(command, "load them again first")]
            if command
            else [(run_command(lost[each]), f"load {each}") for each in days]
        )
        raise RefusedError(choices(problem, [*lines, (f"{run_command(own)} --fresh", "go on without those dates")]))


def _lost(
    workspace: Workspace, launch: Launch, target: TargetDatabase, found: Mapping[str, str]
) -> Iterator[tuple[int, str]]:
    """Instances with their dates, except those that their plan or the launch's has since gone past."""
    records, own = RunDatabases(workspace.repository.store), series_of(launch.instance)
    dates, reached = cache(lambda series: LoadedDates(series, found)), dict[str, str]()
    for number, day, origin in records.marked_loads(workspace.project, target.key, target.address, target.is_override):
        series = series_of_origin(origin)
        if day > max(reached.get(series, ""), reached.get(own, "")):
            presence = dates(series).presence(date.fromisoformat(day), origin)
            if presence == "lost":
                yield number, day
            elif presence == "present":
                reached[series] = day


def _is_same_work(ours: "Loader", theirs: "Loader") -> bool:
    names = (ours.selects_by & ours.values.keys()) - {"load_date"}
    has_same_code = bool(ours.code & theirs.code) or (bool(ours.file) and ours.file == theirs.file)
    return has_same_code and all(ours.values[name] == theirs.values.get(name) for name in names)
