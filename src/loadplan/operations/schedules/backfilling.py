"""Runs a plan once for each date of a range, in order."""

from collections.abc import Callable, Mapping
from datetime import date, timedelta
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from loadplan.model.errors import InvalidError, RefusedError
from loadplan.model.recurrence import fire_dates
from loadplan.model.topology import UnsetEnvError
from loadplan.operations.runs.admission import needs_a_person
from loadplan.operations.runs.events import Listener
from loadplan.operations.runs.requests import NewRun, Restart
from loadplan.operations.runs.running import prepare, start
from loadplan.operations.schedules.loaded import instances_of_date
from loadplan.operations.schedules.reports import BackfillDay, BackfillReport
from loadplan.operations.schedules.scheduling import Schedules, wall_time
from loadplan.operations.schedules.timetable import startup_values
from loadplan.operations.workspace import Whereabouts, Workspace
from loadplan.repository.fires import Fires
from loadplan.repository.records import to_json

MAX_DAYS = 36_600


def backfill(
    where: Whereabouts,
    request: NewRun,
    first: date | str,
    last: date | str,
    schedule: int | None,
    dry_run: bool,
    on_day: Callable[[BackfillDay], None] | None,
    listener: Listener | None,
) -> BackfillReport:
    days = _days(first, last)
    if "load_date" in request.variables:
        raise InvalidError("backfill gives each run its load_date. Use --from and --to.")
    with Workspace(*where) as workspace:
        if schedule is not None:
            request, days = _as_scheduled(workspace, request, schedule, days)
        plan = prepare(workspace, _dated(request, date.today())).instance.plan  # and its mistakes, before any runs
    report = BackfillReport(plan, "done", [], None)
    for day in days:
        with Workspace(*where) as workspace:
            entry, work = _decide(workspace, plan, _dated(request, day), day)
            if work and not dry_run:
                ended = start(workspace, work, listener)
                entry.instance, entry.status = ended.instance, ended.status
                if ended.end is None:  # another backfill got there first
                    raise _still_running(ended.instance, day)
                report.error = ended.error if ended.status == "error" else None
        report.days.append(entry)
        if on_day:
            on_day(entry)
        if entry.status == "error":
            report.status = "error"
            break
    return report


def _days(first: date | str, last: date | str) -> list[date]:
    since, until = wall_time(first, "--from").date(), wall_time(last, "--to").date()
    if since > until:
        raise InvalidError(f"--from {since} is after --to {until}. Swap them.")
    if (until - since).days >= MAX_DAYS:
        raise InvalidError(f"the range has over {MAX_DAYS:,} days. Check its years.")
    return [since + timedelta(number) for number in range((until - since).days + 1)]


def _as_scheduled(workspace: Workspace, request: NewRun, number: int, days: list[date]) -> tuple[NewRun, list[date]]:
    schedule = Schedules(workspace, request.target).numbered(number)
    try:
        variables = {**startup_values(schedule), **request.variables}
    except UnsetEnvError as error:
        raise InvalidError(f"{schedule.place}: {error}") from None
    context, agent = request.context or schedule.context, request.agent or schedule.agent
    return replace(request, variables=variables, context=context, agent=agent), fire_dates(schedule.timing, days)


def _dated(request: NewRun, day: date) -> NewRun:
    return replace(request, variables={**request.variables, "load_date": day})


def _decide(workspace: Workspace, plan: str, request: NewRun, day: date) -> tuple[BackfillDay, NewRun | Restart | None]:
    repository = workspace.repository
    given = {name: value for name, value in request.variables.items() if name != "load_date"}
    earlier = instances_of_date(repository, workspace.project, plan, request.context, str(day), given)
    if not earlier:
        # Two backfills at once make the same key. It holds nothing secret.
        arguments = prepare(workspace, request).instance.arguments
        key = "backfill " + sha256(to_json([plan, request.context, arguments]).encode()).hexdigest()[:32]
        return BackfillDay(day, "run", None, None), replace(request, key=key)
    instance = earlier[-1]
    run = repository.latest_run(instance)
    if run.end is None:
        raise _still_running(instance.id, day)
    if Fires(repository.store, workspace.project).succeeded_at(instance.id):
        return BackfillDay(day, "skip", instance.id, run.status if run.status != "error" else "warning"), None
    if needs_a_person(repository, run):
        raise RefusedError(
            f"instance {instance.id}, for {day}, was stopped or has a step whose outcome is unknown. "
            f"Look at it, type 'loadplan restart {instance.id}', and then repeat the backfill."
        )
    secrets: Mapping[str, Any] = {name: given[name] for name in instance.arguments.secrets if name in given}
    restart = Restart(instance=instance.id, variables=secrets, jobs=request.jobs, agent=request.agent)
    return BackfillDay(day, "restart", instance.id, None), restart


def _still_running(instance: int, day: date) -> RefusedError:
    return RefusedError(f"instance {instance} is loading {day} now. Repeat the backfill when it has ended.")
