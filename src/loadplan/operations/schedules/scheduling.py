"""Reads and switches schedules."""

import heapq
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime
from functools import cached_property
from itertools import islice, takewhile
from typing import Any

from loadplan.compiler.compiler import Target, find_target
from loadplan.model import calendars
from loadplan.model.decoding import decode
from loadplan.model.documents import Node
from loadplan.model.errors import InvalidError, Mistakes, plural
from loadplan.model.recurrence import deadline_of, fire_times, moment_of
from loadplan.model.schedules import Schedule, Timing
from loadplan.model.specs import ScheduleSpec
from loadplan.model.values import to_text
from loadplan.model.wording import describe
from loadplan.operations.arguments import Moment, within
from loadplan.operations.reports import moment
from loadplan.operations.schedules.loaded import loaded_at
from loadplan.operations.schedules.reports import (
    AlertReport,
    BrokenPlan,
    DeliveryReport,
    FireReport,
    FireTime,
    SchedulePreview,
    ScheduleReport,
    Timetable,
)
from loadplan.operations.schedules.timetable import (
    Entry,
    is_active,
    match_switches,
    read_entry,
    scheduled_files,
    targets,
    usable_schedules,
)
from loadplan.operations.workspace import InstanceRef, Workspace
from loadplan.repository.alerts import Alerts, Delivery
from loadplan.repository.fires import Fire, Fires, ScheduleSwitch
from loadplan.repository.unfinished import is_abandoned

MAX_COUNT = 100_000


class Schedules:
    """Of one plan or scenario, or of the whole project."""

    def __init__(self, workspace: Workspace, plan: str | None = None) -> None:
        workspace.need_project()
        self.workspace, self.files = workspace, scheduled_files(workspace)
        self.files.mistakes.raise_any()
        self.plan = None if plan is None else find_target(self.files, plan).name
        self.fires = Fires(workspace.repository.store, workspace.project)
        self._switches, self._off = self.fires.switches(), self.fires.plans_switched_off()
        self._read: dict[str, Entry] = {}

    @cached_property
    def _targets(self) -> dict[str, tuple[str, Target]]:
        return {each.name: (file, each) for file, each in targets(self.files).items()}

    def entry(self, name: str) -> Entry:
        if name not in self._read:
            self._read[name] = read_entry(self.files, *self._targets[name]) if name in self._targets else Entry(name)
        return self._read[name]

    def _each(self) -> Iterator[tuple[str, Schedule, dict[str, ScheduleSwitch]]]:
        for entry in map(self.entry, [self.plan] if self.plan else self._targets):
            switches = match_switches(entry.schedules, self._switches.get(entry.name, []))
            for schedule in entry.schedules:
                if self.workspace.context in (None, schedule.context) or not schedule.context:
                    yield entry.name, schedule, switches

    def timetable(self) -> Timetable:
        reports, now = [], time.time()
        for plan, schedule, switches in self._each():
            switch, timing = switches.get(schedule.identity), schedule.timing
            active, context = is_active(schedule, switches) and plan not in self._off, self._context(schedule)
            coming = next(fire_times(timing, now), None) if active else None
            last = self.fires.last(plan, schedule.identity, context)
            report = ScheduleReport(
                plan,
                schedule.number,
                describe(schedule),
                str(schedule.place),
                str(timing.zone),
                context,
                schedule.agent,
                active,
                self._off.get(plan) or (switch.by if switch else None),
                moment(switch.at) if switch else None,
                plan not in self._off,
                _local(coming, timing) if coming else None,
                self._report(last) if last else None,
            )
            reports.append(report)
        broken = [BrokenPlan(each.name, each.mistakes) for each in self._read.values() if each.is_broken]
        return Timetable(reports, broken, self.files.version)

    def _context(self, schedule: Schedule) -> str | None:
        return schedule.context or self.workspace.context

    def times(self, start: Moment, end: Moment, count: int) -> list[FireTime]:
        def of(plan: str, schedule: Schedule) -> Iterator[tuple[float, str, int, FireTime]]:
            timing = schedule.timing
            for at in _window(timing, first, last):
                deadline = deadline_of(schedule, at)
                due = _local(deadline, timing) if deadline else None
                yield (
                    at,
                    plan,
                    schedule.number,
                    FireTime(plan, _local(at, timing), schedule.number, self._context(schedule), due),
                )

        first, last = _wall(start, "--from"), _wall(end, "--to", day_ends=True)
        if self.plan:
            _raise_if_broken(self.entry(self.plan))
        active = [
            of(plan, each)
            for plan, each, switches in self._each()
            if is_active(each, switches) and plan not in self._off
        ]
        return [each[-1] for each in islice(heapq.merge(*active), _counted(count))]

    def history(self, since: Moment, limit: int) -> list[FireReport]:
        wall = _wall(since, "since")
        found = self.fires.recent(self.plan, self.workspace.context, wall.timestamp() if wall else 0, _counted(limit))
        return list(map(self._report, found))

    def late(self) -> list[FireReport]:
        """Also those that are past their deadline, and that no scheduler has looked at since."""
        fires = [*self.fires.late(), *self.fires.overdue(time.time())]
        return [
            self._report(fire)
            for fire in fires
            if self.workspace.context in (None, fire.context)
            and loaded_at(self.workspace.repository, fire, self._schedule(fire)) is None
            and not is_abandoned(self.workspace.repository, fire.instance_id)
        ]

    def fire_of(self, ref: InstanceRef) -> FireReport | None:
        fire = self.fires.of_instance(self.workspace.instance(ref).id)
        return self._report(fire) if fire else None

    def _schedule(self, fire: Fire) -> Schedule | None:
        return next((each for each in self.entry(fire.plan).schedules if each.identity == fire.schedule), None)

    def _report(self, fire: Fire) -> FireReport:
        schedule = self._schedule(fire)
        run = self.workspace.repository.run(fire.instance_id) if fire.instance_id else None
        return FireReport(
            fire.plan,
            schedule.number if schedule else None,
            fire.context or None,
            datetime.fromtimestamp(fire.at, schedule.timing.zone if schedule else UTC),
            fire.load_date,
            fire.state,
            fire.reason,
            fire.instance_id,
            run.status if run else None,
            fire.resumes,
            moment(fire.deadline),
            moment(fire.late_at),
        )

    def numbered(self, number: int) -> Schedule:
        _raise_if_broken(entry := self.entry(self.plan or ""))
        if not 1 <= number <= len(entry.schedules):
            has = plural(len(entry.schedules), "schedule")
            raise InvalidError(f"{entry.name} has no schedule {number}: it has {has}. See 'loadplan schedules'.")
        return entry.schedules[number - 1]

    def switch(self, number: int, active: bool) -> None:
        """Enabling one that its file enables too removes the override."""
        schedule, entry, workspace = self.numbered(number), self.entry(self.plan or ""), self.workspace
        repository = workspace.writable_repository()
        fires, siblings = Fires(repository.store, workspace.project), [each.identity for each in entry.schedules]
        with repository.transaction():
            switches = match_switches(entry.schedules, fires.switches().get(entry.name, []))
            switches[schedule.identity] = ScheduleSwitch(
                schedule.identity, number, siblings, active, workspace.actor, time.time()
            )
            if active and schedule.active:
                del switches[schedule.identity]
            fires.replace_switches(entry.name, switches.values())
            if not active:  # so that switching it on again starts no past run
                fires.disarm(entry.name, schedule.identity)
            action = "enable" if active else "disable"
            repository.audit(workspace.actor, action, workspace.project, entry.name, None, f"schedule {number}")


def preview(written: Mapping[str, Any], start: Moment, count: int) -> SchedulePreview:
    mistakes = Mistakes()
    schedules = usable_schedules([decode(_node(written), ScheduleSpec, "schedule", mistakes)], mistakes)
    mistakes.raise_any()
    timing = schedules[0].timing
    times = islice(_window(timing, _wall(start, "start"), None), _counted(count))
    return SchedulePreview(describe(schedules[0]), str(timing.zone), [_local(at, timing) for at in times])


def alerts(workspace: Workspace, plan: str | None, limit: int) -> list[AlertReport]:
    def report(each: Delivery) -> DeliveryReport:
        state: Any = "sent" if each.sent else "pending" if each.due else "failed"
        return DeliveryReport(each.target, state, each.tries, moment(each.sent), each.error)

    stored = Alerts(workspace.repository.store, workspace.project)
    return [
        AlertReport(
            *(each.id, each.kind, each.plan, each.context, each.instance_id, each.run_number, each.title, each.body),
            datetime.fromtimestamp(each.at, UTC),
            list(map(report, stored.deliveries(each))),
            bool(each.may_quote_data),
        )
        for each in stored.recent(plan, workspace.context, _counted(limit))
    ]


def _node(value: Any, depth: int = 0) -> Node:
    """As if it had been read from a file. Line 0 is no line."""
    if depth > 5:
        raise InvalidError("the schedule is nested too deeply. Give the keys of one entry under 'schedules'.")
    if isinstance(value, Mapping):
        return Node(0, {str(key): _node(each, depth + 1) for key, each in value.items() if each is not None})
    if isinstance(value, list | tuple):
        return Node(0, [_node(each, depth + 1) for each in value])
    return Node(0, to_text(value), '"')


def _raise_if_broken(entry: Entry) -> None:
    if entry.is_broken:
        raise InvalidError("\n".join(map(str, entry.mistakes)), entry.mistakes)


def _counted(count: int) -> int:
    return within("the count", count, 1, MAX_COUNT)


def wall_time(when: date | str, option: str, day_ends: bool = False) -> datetime:
    """Without a zone, it is on each schedule's own wall clock."""
    try:
        return calendars.moment(str(when), day_ends)
    except ValueError as error:
        raise InvalidError(f"{option}: {error}") from None


def _wall(when: Moment, option: str, day_ends: bool = False) -> datetime | None:
    return None if when is None else wall_time(when, option, day_ends)


def _window(timing: Timing, first: datetime | None, last: datetime | None) -> Iterator[float]:
    times = fire_times(timing, moment_of(first, timing.zone) - 0.001 if first else time.time())
    end = moment_of(last, timing.zone) if last else float("inf")
    return takewhile(lambda at: at <= end, times)


def _local(at: float, timing: Timing) -> datetime:
    return datetime.fromtimestamp(at, timing.zone)
