"""What operators decide about backfills. Each decision is audited."""

import time
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from functools import partial
from typing import Any

from msgspec.structs import replace

from loadplan.model.backfills import BACKFILL_ENDED, INCOMPLETE, BackfillState
from loadplan.model.errors import InvalidError, RefusedError
from loadplan.model.recurrence import fire_dates
from loadplan.model.topology import ENV, UnsetEnvError
from loadplan.model.variables import BUILT_IN
from loadplan.operations.backfills.alerts import add_alert
from loadplan.operations.backfills.dates import decide, rival_schedules, today
from loadplan.operations.backfills.driver import Driver, ownership
from loadplan.operations.backfills.other_plans import former_names
from loadplan.operations.backfills.reloads import Reloads
from loadplan.operations.backfills.reports import BackfillDay, BackfillReport
from loadplan.operations.backfills.status import backfills_of, day_report, find, report
from loadplan.operations.runs.dated_steps import DatedSteps
from loadplan.operations.runs.events import Listener
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.load_marks import series_of
from loadplan.operations.runs.requests import NewRun
from loadplan.operations.runs.running import prepare
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.schedules.alerting import alert_now
from loadplan.operations.schedules.scheduling import Schedules, wall_time
from loadplan.operations.schedules.timetable import startup_values
from loadplan.operations.workspace import Whereabouts, Workspace
from loadplan.repository.backfills import Backfill, BackfillArguments

MAX_DAYS = 36_600
OnDay = Callable[[BackfillDay], None] | None


def backfill(
    where: Whereabouts,
    request: NewRun,
    dates: tuple[date | str, date | str],
    schedule: int | None,
    *,
    force: bool,
    dry_run: bool,
    detach: bool,
    on_day: OnDay,
    listener: Listener | None,
) -> BackfillReport:
    """A request that repeats an open backfill's resumes that one."""
    if "load_date" in request.variables:
        raise InvalidError("backfill gives each run its load_date. Use --from and --to.")
    with Workspace(*where) as workspace:
        wanted, days, preview = _read(workspace, request, _days(*dates), schedule, force)
        if dry_run:
            return BackfillReport(wanted.plan, "done", [_told(day, on_day) for day in preview()], None)
        with ownership(workspace) as fields:
            stored, planned = backfills_of(workspace), preview() if detach else []
            with workspace.repository.transaction():
                if known := next((each for each in stored.open() if _identity(each) == _identity(wanted)), None):
                    wanted = replace(_take(workspace, known, fields), arguments=wanted.arguments)
                else:
                    stored.add(wanted := replace(wanted, **fields), days)
                    _audit(workspace, "backfill", wanted)
            result = _run(workspace, Driver(where, wanted, request.variables), detach, on_day, listener)
    if detach:  # the dates that it has yet to come to are shown as they stand now
        reached = result.backfill and result.backfill.load_date
        ahead = {day.date: day for day in planned if day.action == "skip" or (reached and day.date > reached)}
        result.days = [ahead.get(day.date, day) for day in result.days]
    return result


def resume(
    where: Whereabouts, number: int, secrets: Mapping[str, Any], detach: bool, on_day: OnDay, listener: Listener | None
) -> BackfillReport:
    with Workspace(*where) as workspace:
        if others := sorted(secrets.keys() - find(workspace, number).arguments.secrets.keys()):
            raise InvalidError(f"--var {others[0]}: a backfill keeps its values, and takes only its secrets again.")
        with ownership(workspace) as fields:
            with workspace.repository.transaction():
                taken = _take(workspace, find(workspace, number), fields)
            return _run(workspace, Driver(where, taken, secrets), detach, on_day, listener)


def stop(workspace: Workspace, number: int, immediate: bool) -> BackfillReport:
    """The date under way finishes, unless `immediate`."""
    stopped = _close(workspace, number, "stopped", "stop backfill", immediate)
    alert_now(workspace, stopped.plan, partial(add_alert, backfill=stopped, kind="error"), lambda text: None)
    return report(workspace, number)


def abandon(workspace: Workspace, number: int) -> BackfillReport:
    """Its failed instance, if it has one, stays unfinished."""
    _close(workspace, number, "abandoned", "abandon backfill", immediate=False)
    return report(workspace, number)


def _close(workspace: Workspace, number: int, state: BackfillState, action: str, immediate: bool) -> Backfill:
    repository, stored, actor = workspace.repository, backfills_of(workspace), workspace.actor
    with repository.transaction():
        found = _find_open(find(workspace, number))
        closed = stored.move(found, state, reason=f"it was {state} by {actor}")
        assert closed  # it was read in this transaction
        _audit(workspace, action, found)
        owner = found.instance_id and stored.that_ran(found.instance_id)
        run = repository.run(found.instance_id or 0) if owner and owner.id == found.id else None
        if run and (immediate or run.status == "waiting"):
            repository.request_stop(run, "immediate" if immediate else "normal", actor)
    return closed


def _find_open(found: Backfill) -> Backfill:
    if found.state in BACKFILL_ENDED:
        raise RefusedError(f"backfill {found.id} has ended: it is {found.state}. 'loadplan backfill' starts a new one.")
    return found


def _take(workspace: Workspace, found: Backfill, fields: dict[str, Any]) -> Backfill:
    """Inside the transaction that has read it."""
    if _find_open(found).state == "running":
        raise RefusedError(
            f"backfill {found.id} is loading {found.load_date or found.first} now. "
            f"See 'loadplan backfills show {found.id}'."
        )
    taken = backfills_of(workspace).take(found, **fields)
    assert taken
    _audit(workspace, "resume backfill", found)
    return taken


def _run(
    workspace: Workspace, driver: Driver, detach: bool, on_day: OnDay, listener: Listener | None
) -> BackfillReport:
    days: list[BackfillDay] = []
    workspace.pool.let_go()  # or its runs could be waiting for us
    driver.detach() if detach else driver.run(lambda day: days.append(_told(day, on_day)), listener)
    result = report(workspace, driver.backfill.id)
    if days and days[-1].status == "error" and days[-1].action not in INCOMPLETE:
        failed = workspace.repository.run(days[-1].instance or 0)
        result.error = failed.error if failed else None
    return result if detach else replace(result, days=days)


def _told(day: BackfillDay, on_day: OnDay) -> BackfillDay:
    if on_day:
        on_day(day)
    return day


def _audit(workspace: Workspace, action: str, backfill: Backfill) -> None:
    workspace.repository.audit(
        workspace.actor, action, backfill.project, backfill.plan, None, f"backfill {backfill.id}"
    )


def _identity(backfill: Backfill) -> object:
    arguments = backfill.arguments
    work = arguments.folder, arguments.schedule, arguments.defaults | arguments.variables
    return backfill.plan, backfill.context, backfill.first, backfill.last, work


def _days(first: date | str, last: date | str) -> list[date]:
    since, until = wall_time(first, "--from").date(), wall_time(last, "--to").date()
    if since > until:
        raise InvalidError(f"--from {since} is after --to {until}. Swap them.")
    if (until - since).days >= MAX_DAYS:
        raise InvalidError(f"the range has over {MAX_DAYS:,} days. Check its years.")
    return [since + timedelta(number) for number in range((until - since).days + 1)]


def _refuse_misdated_appends(workspace: Workspace, launch: Launch) -> None:
    for loader, table, how in DatedSteps(WorkloadReader(workspace).of_launch(launch)).misdated_appends():
        raise RefusedError(
            f"{launch.programs.steps[loader.name].place}: {loader.name} appends to {table} {how}, so a backfill "
            "could add the same rows for several dates, or miss some. Choose its rows with ${load_date} alone, as in "
            "'where day = ${load_date}', or let the step first delete the rows that it adds. If one run takes the "
            "rows of all these dates, use 'run --var load_date=DATE' instead."
        )


def _read(
    workspace: Workspace, request: NewRun, days: list[date], number: int | None, force: bool
) -> tuple[Backfill, list[str], Callable[[], list[BackfillDay]]]:
    """The backfill, its dates, and what tells how they stand. Raises the plan's mistakes before anything runs."""
    first, last, written = str(days[0]), str(days[-1]), dict[str, str | None]()
    if number is not None:
        schedule = Schedules(workspace, request.target).numbered(number)
        try:
            values = {**startup_values(schedule), **request.variables}
        except UnsetEnvError as error:
            raise InvalidError(f"{schedule.place}: {error}") from None
        # Only a reference to the environment is no secret itself.
        written = {
            name: text
            for name, text in schedule.variables.items()
            if name not in request.variables and ENV.fullmatch(text or "")
        }
        context, agent = request.context or schedule.context, request.agent or schedule.agent
        request, days = (
            replace(request, variables=values, context=context, agent=agent),
            fire_dates(schedule.timing, days),
        )
    first_run = replace(request, variables={**request.variables, "load_date": first})
    launch = prepare(workspace, first_run)
    instance, variables = launch.instance, launch.engine.tree.variables()
    public = {name: each for name, each in variables.items() if not each.secret and name not in BUILT_IN}
    if len(days) > 1:
        _refuse_misdated_appends(workspace, launch)
    former_plans = former_names(workspace, launch)
    arguments = BackfillArguments(
        instance.arguments.folder,
        number,
        {name: value for name, value in instance.arguments.variables.items() if name != "load_date"},
        {name: each.default for name, each in public.items()},
        {name: each.type for name, each in public.items()},
        {name: written.get(name) for name in instance.arguments.secrets},
        request.jobs,
        request.agent,
        former_plans,
        [series_of(replace(instance, plan=name)) for name in (instance.plan, *former_plans)],
        [target.key for target in launch.targets if target.takes_marks and target.is_certain],
        force,
    )
    wanted = Backfill(
        project=instance.project,
        plan=instance.plan,
        context=instance.context,
        first=first,
        last=last,
        arguments=arguments,
        started_by=workspace.actor,
        start=time.time(),
    )

    known = next((each.id for each in backfills_of(workspace).open() if _identity(each) == _identity(wanted)), 0)
    parts = Reloads(workspace, replace(wanted, id=known), lambda: first_run)

    def preview() -> list[BackfillDay]:
        schedules = rival_schedules(workspace, wanted)
        return [day_report(decide(parts, str(day), schedules)) for day in days]

    if last > today([]) or parts.overwrite:  # a wrong range is refused before any of it is stored or loaded
        preview()
    return wanted, list(map(str, days)), preview
