"""What a backfill has to do about one date."""

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime

from msgspec.structs import replace

from loadplan.compiler.compiler import switched_on
from loadplan.model.errors import RefusedError
from loadplan.model.recurrence import fire_times, is_open, moment_of, wall_of
from loadplan.model.schedules import DAY, Schedule
from loadplan.model.states import RunStatus
from loadplan.model.values import canonical
from loadplan.operations.backfills.lost_dates import DatabaseBusyError, LostDates
from loadplan.operations.backfills.other_plans import included_plans, plans_run_by
from loadplan.operations.backfills.partial_loads import is_in_own_database, may_double, omitted_steps, staging_steps
from loadplan.operations.backfills.reloads import Reloads
from loadplan.operations.backfills.status import backfills_of
from loadplan.operations.runs.commands import listed
from loadplan.operations.runs.dated_steps import DatedSteps, only_prints
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.schedules.loaded import counts_for_date, instances_of_date
from loadplan.operations.schedules.scheduling import Schedules
from loadplan.operations.schedules.timetable import is_active, match_switches, startup_values
from loadplan.operations.workspace import Workspace
from loadplan.repository.backfills import Backfill, BackfillArguments, BackfillDate, PurgedLoad
from loadplan.repository.databases import RunDatabases
from loadplan.repository.fires import Fire, Fires
from loadplan.repository.records import Instance


def decide(parts: Reloads, day: str, schedules: list[Schedule], new: int | None = None) -> BackfillDate:
    """`schedules` are those that do the backfill's work. `new` is its own instance, which has no run yet."""
    try:
        entry = _decide(parts, day, schedules, new)
        if entry.action in ("run", "restart") and not _has_ever_succeeded(parts.workspace, parts.backfill, day, new):
            entry = parts.by_marks(entry)
        if entry.action == "run":
            entry = parts.by_steps(day, new) or entry
        if entry.action in ("skip", "partial", "abandoned") and not parts.has_finished(entry):
            if parts.is_repeatable:
                entry = BackfillDate(day, "run")
            elif entry.action == "skip":
                entry = parts.if_outdated(entry)
        if entry.action == "skip":
            entry = parts.if_cleared(entry)
        if entry.action == "skip":
            entry = parts.if_overwritten(entry)
        if entry.action == "skip":
            entry = parts.if_input_grew(entry)
        if entry.action in ("run", "skip"):
            parts.given_dates.refuse(entry)
        if entry.action in ("run", "restart"):
            entry = parts.if_filled(entry, new)
        if entry.action == "run" and day > today(schedules):
            if schedules:
                return BackfillDate(day, "leave")
            raise RefusedError(
                f"{day} is in the future, and would count as loaded before its rows exist. Use --to {today([])}."
            )
        if entry.action == "run":
            _refuse_without_loader(parts)
            _refuse_overwrite(parts, day)
        if entry.action == "skip" and entry.instance_id:
            parts.refuse_unmarked_date(day, entry.instance_id)
    except DatabaseBusyError as busy:
        return BackfillDate(day, "wait", busy.instance)
    return entry


def today(schedules: list[Schedule]) -> str:
    """The latest date that has begun here, in UTC, or in a schedule's zone."""
    zoned = (wall_of(time.time(), each.timing.zone).date() for each in schedules)
    return str(max(date.today(), datetime.now(UTC).date(), *zoned))


def _later_load(parts: Reloads, day: str) -> str | None:
    """The last loaded date whose rows a run for `day` would change, and that the backfill would not load again."""
    if not parts.overwrite:
        return None
    workspace, backfill = parts.workspace, parts.backfill
    after = backfill.last if parts.is_repeatable else day
    days = {each for name in _names(backfill) for each in backfills_of(workspace).days_after(name, backfill, after)}
    loads = (earlier_load(workspace, backfill, each, lost=parts.lost) for each in sorted(days, reverse=True))
    marked = parts.last_date if parts.last_date > after else None
    return next((each.load_date for each in loads if each and each.action == "skip"), marked)


def _refuse_overwrite(parts: Reloads, day: str) -> None:
    if not (parts.overwrite and (later := _later_load(parts, day))):
        return
    loader, table, is_read = parts.overwrite
    fix = f"Use --to {later}, so that the later dates are loaded again."
    steps = DatedSteps(parts.plan)
    # Rows that are deleted now could not be loaded again if the plan has changed its input, or has moved a bound.
    is_input = any((each.effect.writes - steps.refilled) & loader.effect.sources for each in parts.plan.loaders)
    if parts.unsafe and (table not in steps.refilled or is_input or steps.bounds(loader)):
        fix = f"The plan cannot load the dates up to {later} again. Leave them out, and add any missing rows by hand."
    elif parts.unsafe:
        clear = f"take the rows of {day} and later out of {table}, and " if is_read or loader in parts.unsafe else ""
        way = f"Instead, {clear}run the plan with --var load_date=DATE"
        if _final_loaders(parts.plan).intersection(parts.plan.remaining) - {loader}:
            *stagers, _ = next(chain for each, chain, _ in steps.walk() if each is loader)
            what = f"{listed(each.name for each in stagers)} followed by {loader.name}" if stagers else "it alone"
            way = f"Disable {loader.name} during the backfill, and then {clear}run {what}"
        fix = (
            f"That date cannot be loaded again, as {min(each.name for each in parts.unsafe)} is not safe to repeat. "
            f"{way} for each date up to {later}, the first time with --fresh."
        )
    raise RefusedError(f"{parts.overwrite.problem(day, later)} {fix}")


def _final_loaders(plan: Workload) -> set[Loader]:
    """Without those that only print, remove rows, or stage them for another."""
    replaced = {table for each in plan.loaders for table in each.effect.replaces}
    staged = {table for each in plan.loaders for table in (each.effect.sources - each.effect.writes) & replaced}
    return {
        each
        for each in plan.loaders
        if (each.effect.is_unseen and not only_prints(each)) or each.effect.writes - each.effect.clears - staged
    }


def _refuse_without_loader(parts: Reloads) -> None:
    if (loaders := _final_loaders(parts.plan)) and loaders.isdisjoint(parts.plan.remaining):
        first = min(loaders, key=lambda each: each.name)
        raise RefusedError(
            f"{first.step.place}: {first.name} is switched off, and no other step of {parts.backfill.plan} loads "
            "rows, so the backfill would load nothing. Enable it first."
        )


def _decide(parts: Reloads, day: str, schedules: list[Schedule], new: int | None) -> BackfillDate:
    workspace, backfill = parts.workspace, parts.backfill
    begun = earlier_load(workspace, backfill, day, new)
    if begun and begun.action != "wait":
        begun = earlier_load(workspace, backfill, day, new, parts.lost)
    if begun and begun.action == "skip":
        begun = parts.after_success(begun, new)
    if begun:
        return begun
    if any(_has_yet_to_fire(workspace, backfill, each, day) for each in schedules):
        return BackfillDate(day, "leave")
    instances = _instances(workspace, backfill, day, new)
    if abandoned := [each.id for each in instances if _is_partial(workspace, each)]:
        return BackfillDate(day, "abandoned", max(abandoned), "error")
    if purged := [each.instance_id for each in _purged(workspace, backfill, day, parts.lost)]:
        return BackfillDate(day, "partial", max(purged), "error")
    if begun := parts.without_success(day, new):
        return begun
    # One that never got its turn is taken up, so that nobody can restart it after the date is loaded.
    unstarted = [each.id for each in instances if not each.admitted and not each.abandoned_by]
    return BackfillDate(day, "restart", unstarted[-1]) if unstarted else BackfillDate(day, "run")


def _has_ever_succeeded(workspace: Workspace, backfill: Backfill, day: str, new: int | None) -> bool:
    """If so, the repository accounts for the date's marks, and knows more than they do."""
    instances = _instances(workspace, backfill, day, new)
    return any(_success(workspace, each) for each in instances) or bool(_purged(workspace, backfill, day, None))


def earlier_load(
    workspace: Workspace, backfill: Backfill, day: str, new: int | None = None, lost: LostDates | None = None
) -> BackfillDate | None:
    """If an instance is loading the date, has loaded it or is unfinished. Without `lost`, it asks no database."""
    instances = _instances(workspace, backfill, day, new)
    runs = {each.id: workspace.repository.latest_run(each) for each in instances}
    if live := [number for number, run in runs.items() if run.end is None] or _undated(workspace, backfill, day):
        return BackfillDate(day, "wait", live[0])
    instances = [each for each in instances if each.is_open or not (lost and lost.is_lost(each.id, day))]
    purged = _purged(workspace, backfill, day, lost)
    successes: dict[int, RunStatus] = {each.instance_id: each.status for each in purged if each.status != "error"}
    successes |= {each.id: status for each in instances if (status := _success(workspace, each))}
    own = [each for each in instances if each.plan in _names(backfill)]
    successes |= {each.id: "done" for each in instances if each not in own}  # whatever became of their other steps
    failed = [each.id for each in own if each.is_open]
    # A failed attempt to load it a second time may have undone the first.
    if failed and failed[-1] >= max(successes, default=0):
        return BackfillDate(day, "restart", failed[-1])
    return BackfillDate(day, "skip", *max(successes.items())) if successes else None


def _instances(workspace: Workspace, backfill: Backfill, day: str, new: int | None) -> list[Instance]:
    """Those of its plan, under any name that this has had, and those of other plans that include it."""
    repository, names = workspace.repository, _names(backfill)
    found = [
        each
        for plan in repository.plans(backfill.project)
        for each in instances_of_date(
            repository, backfill.project, plan, backfill.context, day, backfill.arguments.variables
        )
        if each.id != new and (plan in names or names & plans_run_by(repository, each))
    ]
    return sorted(found, key=lambda each: each.id)


def _names(backfill: Backfill) -> set[str]:
    return {backfill.plan, *backfill.arguments.former_plans}


def _purged(workspace: Workspace, backfill: Backfill, day: str, lost: LostDates | None) -> list[PurgedLoad]:
    stored = backfills_of(workspace)
    found = (each for plan in _names(backfill) for each in stored.purged_loads(plan, backfill.context, day))
    same = (each for each in found if _is_same_work(backfill.arguments, each.given))
    return [each for each in same if not (lost and lost.is_lost(each.instance_id, day))]


def _undated(workspace: Workspace, backfill: Backfill, day: str) -> list[int]:
    """The plan's live instances that have yet to take today as their date."""
    repository, key = workspace.repository, (backfill.project, backfill.plan, backfill.context)
    live = [repository.instance(run.instance_id) for run in repository.live_runs()] if day >= str(date.today()) else []
    return [each.id for each in live if each and not each.day and (each.project, each.plan, each.context) == key]


def remember_load(workspace: Workspace, number: int) -> None:
    """Before an instance is purged."""
    instance, stored = workspace.repository.instance(number), backfills_of(workspace)
    if not (instance and instance.day and is_in_own_database(workspace.repository, instance)):
        return
    given = {name: value for name, value in instance.arguments.variables.items() if name != "load_date"}
    statuses: dict[str, RunStatus | None] = dict.fromkeys(plans_run_by(workspace.repository, instance), "done")
    statuses[instance.plan] = "error" if _is_partial(workspace, instance) else _success(workspace, instance)
    is_whole = counts_for_date(workspace.repository, instance)
    if not is_whole or omitted_steps(workspace.repository, instance):
        statuses = _without_omissions(workspace, instance, statuses if is_whole else None)
    marks = RunDatabases(workspace.repository.store).dates_marks(number)
    for plan, status in statuses.items():
        known = stored.purged_loads(plan, instance.context, instance.day)
        last = [each for each in known if each.given == given][-1:]
        if status and all((each.status, each.marks) != (status, marks) for each in last):
            stored.add_purged_load(instance, plan, PurgedLoad(instance.id, status, given, marks))


def _without_omissions(
    workspace: Workspace, instance: Instance, statuses: dict[str, RunStatus | None] | None
) -> dict[str, RunStatus | None]:
    """`statuses` is None for a selection. A loader that is still switched off is not missed."""
    repository, workload = workspace.repository, WorkloadReader(workspace).of_instance(instance)
    if not workload:
        return statuses or {}
    if statuses is None:
        return {instance.plan: "error"} if any(map(may_double, workload.finished)) else {}
    switches = {step: each.enabled for step, each in repository.switches(instance.project, instance.plan).items()}
    missed = omitted_steps(repository, instance) & {loader.name for loader in workload.loaders}
    missed &= {step.name for step in switched_on(workload.tree, switches)}
    tops = {instance.plan: workload.tree.root, **included_plans(repository, instance)}
    partial: RunStatus | None = "error" if workload.finished else None
    return {
        plan: partial if status and any(step.name in missed for step in tops[plan].walk()) else status
        for plan, status in statuses.items()
    }


def _success(workspace: Workspace, instance: Instance) -> RunStatus | None:
    repository = workspace.repository
    if not Fires(repository.store, instance.project).succeeded_at(instance.id):
        return None
    return "done" if repository.latest_run(instance).status == "done" else "warning"


def _is_partial(workspace: Workspace, instance: Instance) -> bool:
    """Whether it was abandoned after loading rows, and without ever succeeding."""
    if not (instance.abandoned_by and instance.admitted) or _success(workspace, instance):
        return False
    workload = WorkloadReader(workspace).of_instance(instance)
    return not workload or bool({*workload.finished} - staging_steps(workload))


def _is_same_work(arguments: BackfillArguments, given: Mapping[str, str | None]) -> bool:
    """A value that only repeats the default is no difference."""
    return arguments.defaults | arguments.variables == arguments.defaults | dict(given)


def _does_work_of(schedule: Schedule, arguments: BackfillArguments) -> bool:
    given, types = arguments.variables, arguments.types  # if its values cannot be read here, they may be the same
    with suppress(ValueError):
        public = replace(schedule, variables={name: text for name, text in schedule.variables.items() if name in types})
        given = {name: canonical(text, types[name]) for name, text in startup_values(public).items()}
    return _is_same_work(arguments, given)


def rival_schedules(workspace: Workspace, backfill: Backfill) -> list[Schedule]:
    """The plan's active schedules that load into the same context, with the same values."""
    if backfill.arguments.folder:
        return []
    schedules, fires = (
        Schedules(workspace).entry(backfill.plan).schedules,
        Fires(workspace.repository.store, backfill.project),
    )
    switches, armed = match_switches(schedules, fires.switches().get(backfill.plan, [])), fires.armed()

    def has_context(schedule: Schedule) -> bool:
        """Without one of its own, it takes that of the instance which it follows, or its scheduler's."""
        contexts = {context for *key, context in armed if key == [backfill.plan, schedule.identity]}
        follows_any = bool(schedule.timing.after and not schedule.context)
        return follows_any or (backfill.context or "") in (contexts or {schedule.context or ""})

    return [
        each
        for each in schedules
        if is_active(each, switches) and has_context(each) and _does_work_of(each, backfill.arguments)
    ]


def backfilled_by(workspace: Workspace, fire: Fire, schedule: Schedule) -> int | None:
    """The instance that a backfill has started in place of a fire time, which no scheduler had recorded by then."""
    found = backfills_of(workspace).started_since(fire.plan, fire.context, fire.load_date, fire.at)
    return next((instance for backfill, instance in found if _does_work_of(schedule, backfill.arguments)), None)


def repeated_backfill(workspace: Workspace, fire: Fire, schedule: Schedule) -> str | None:
    """Why a fire time must not follow a backfill of its date. Steps whose tables can be seen have marks for that."""
    for backfill, number in backfills_of(workspace).started_since(fire.plan, fire.context, fire.load_date, 0):
        instance = workspace.repository.instance(number) if _does_work_of(schedule, backfill.arguments) else None
        workload = WorkloadReader(workspace).of_instance(instance) if instance else None
        for loader in workload.finished if workload else ():
            if (loader.effect.is_unseen or loader.step.writes) and not only_prints(loader):
                return (
                    f"backfill {backfill.id} has run {loader.name} for {fire.load_date}, in instance {number}, so this "
                    f"run could double its rows. If some are missing, run it with --var load_date={fire.load_date}."
                )
    return None


def _has_yet_to_fire(workspace: Workspace, backfill: Backfill, schedule: Schedule, load_date: str) -> bool:
    """Fire times that have passed unrecorded do not count: a scheduler that makes them up finds the backfill's run."""
    timing, day, now = schedule.timing, date.fromisoformat(load_date), time.time()
    midnight = moment_of(datetime.combine(day, datetime.min.time()), timing.zone)
    fires = Fires(workspace.repository.store, backfill.project)
    key = backfill.plan, schedule.identity, backfill.context or "", load_date
    if any((fire.plan, fire.schedule, fire.context, fire.load_date) == key for fire in fires.open()):
        return True
    if day < wall_of(now, timing.zone).date():
        return False
    if timing.after:
        recorded = fires.since(backfill.plan, schedule.identity, midnight - DAY)
        return is_open(timing, day) and all((fire.context, fire.load_date) != key[2:] for fire in recorded)
    coming = next(fire_times(timing, max(now, midnight - 0.001)), None)
    return coming is not None and wall_of(coming, timing.zone).date() == day
