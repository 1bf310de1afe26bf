"""Turns the passing of time, and the success of other plans, into recorded fire times. It starts nothing."""

import logging
from datetime import datetime, time
from itertools import islice, takewhile
from math import inf

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from loadplan.model.errors import plural
from loadplan.model.recurrence import allows, deadline_of, fire_times, wall_of
from loadplan.model.schedules import DAY, Schedule
from loadplan.operations.schedules.loaded import is_whole
from loadplan.repository.fires import Arming, Fire
from loadplan.repository.records import Instance, to_json
from loadplan.scheduler.board import Board
from loadplan.scheduler.clock import SKEW_SECONDS, refuse_if_started_early, rewind

log = logging.getLogger("loadplan.scheduler")
GRACE_SECONDS = 2  # a fire time that fell this shortly before a scheduler woke is not missed
MAX_MISSED = 1000  # of one schedule at a time; older ones are dropped


class _Armed(Struct):
    plan: str
    schedule: Schedule
    context: str
    since: float  # when it was armed, by any scheduler
    recorded_to: float
    awake: float  # since when this scheduler has been looking out for it
    rewound_from: float = 0
    next: float = inf

    @property
    def key(self) -> tuple[str, str, str]:
        return self.plan, self.schedule.identity, self.context


class Recorder:
    def __init__(self) -> None:
        self.soonest = inf
        self._armed: dict[tuple[str, str, str], _Armed] = {}
        self._followed_to: float | None = None

    def arm(self, board: Board, context: str | None, now: float) -> None:
        """After a change. A schedule that is new to the repository begins with that change."""
        self.board, fires, armed = board, board.fires, {}
        with board.repository.transaction():
            stored = fires.armed()
            for plan, schedules in board.active.items():
                for schedule in schedules:
                    key = plan, schedule.identity, schedule.context or context or ""
                    if not board.is_mine(schedule, key[2]):
                        continue
                    arming = stored.get(key) or fires.arm(*key, board.changed_at)
                    awake = self._armed[key].awake if key in self._armed else board.changed_at
                    armed[key] = _Armed(plan, schedule, key[2], arming.since, arming.recorded_to, awake)
                    self._take(armed[key], arming, now)
            for plan, identity, _ in stored:
                # A broken plan keeps its place, so that what it misses is made up or reported once it is mended.
                if not board.is_broken(plan) and all(each.identity != identity for each in board.active.get(plan, ())):
                    fires.disarm(plan, identity)
        for each in armed.values():
            each.next = _next(each.schedule, each.recorded_to)
        if not self._armed or armed.keys() - self._armed.keys():
            self._followed_to = None
        self._armed, self.soonest = armed, min((each.next for each in armed.values()), default=inf)

    def _take(self, armed: _Armed, stored: Arming, now: float) -> Arming:
        """What the repository says of it, corrected if a clock that was ahead has written it."""
        if stored.recorded_to > now + SKEW_SECONDS:
            armed.recorded_to = min(armed.recorded_to, now)
            rewind(self.board, armed.key, stored.recorded_to, armed.recorded_to)
            stored, self._followed_to = self.board.fires.arm(*armed.key, now), None
        armed.since, armed.rewound_from = stored.since, stored.rewound_from
        return stored

    def wake(self, now: float) -> None:
        """After a time in which it could not look."""
        for armed in self._armed.values():
            armed.awake = now
        self._followed_to = None

    def start_up(self, now: float) -> None:
        with self.board.repository.transaction():
            for armed in self._armed.values():
                if armed.schedule.timing.form == "on_startup" and allows(armed.schedule.timing, now):
                    self.board.fires.add(self._fire(armed, now))

    def record_times(self, now: float) -> None:
        fires, due = self.board.fires, [each for each in self._armed.values() if each.next <= now]
        with self.board.repository.transaction():
            for armed in self._unless_superseded(due, now):
                since = self._take(armed, fires.arm(*armed.key, armed.recorded_to), now).recorded_to
                if armed.schedule.timing.after:
                    self._record_absence(armed, now)
                else:
                    times, overflowed = _times(armed.schedule, since, now)
                    self._record(armed, [self._fire(armed, at) for at in times], now, overflowed)
                    fires.advance(*armed.key, now)
        for armed in due:
            armed.recorded_to = armed.recorded_to if armed.schedule.timing.after else now
            armed.next = _next(armed.schedule, now)
        self.soonest = min(each.next for each in self._armed.values())

    def record_successes(self, now: float) -> None:
        board, waiting = self.board, [each for each in self._armed.values() if each.schedule.timing.after]
        if waiting and self._followed_to:
            fresh = board.fires.plans_that_succeeded(self._followed_to - SKEW_SECONDS)
            waiting = [each for each in waiting if each.schedule.upstream(board.project) in fresh]
        for armed in waiting:
            since = max(armed.since, armed.recorded_to - SKEW_SECONDS)
            known = {fire.slot for fire in board.fires.since(armed.plan, armed.schedule.identity, since)}
            found = board.fires.successes(*armed.schedule.upstream(board.project), since)
            ended = [
                (board.repository.instance(number), at)
                for number, at in found
                if f"instance {number}" not in known and not now + SKEW_SECONDS < at <= armed.rewound_from
            ]
            new = [self._follower(armed, each, at) for each, at in ended if each and _follows(armed, each, at)]
            if new and self._unless_superseded([armed], now):
                with board.repository.transaction():
                    for context in {fire.context for fire in new}:
                        self._record(armed, [fire for fire in new if fire.context == context], now, False)
                    board.fires.advance(*armed.key, now)
                armed.recorded_to = now
        self._followed_to = now

    def _unless_superseded(self, due: list[_Armed], now: float) -> list[_Armed]:
        """A scheduler with other files has put its own in the place of some. Firing both would load twice."""
        board, stored = self.board, self.board.fires.armed()
        known = {(plan, each.identity) for plan, schedules in board.active.items() for each in schedules}
        contested = {plan for plan, identity, _ in stored if (plan, identity) not in known}
        superseded = {each.key for each in due if each.key not in stored and each.plan in contested}
        for plan in {key[0] for key in superseded} if not board.files.version else ():
            body = "Only the schedules that changed last fire. Give all servers the same files, and restart them."
            what = "has other schedules in another server's files"
            if board.alerter.add(f"contested {plan} {now // DAY:.0f}", "refused", plan, None, what, body):
                log.error("%s %s. %s", plan, what, body)
        return [each for each in due if each.key not in superseded]

    def _fire(self, armed: _Armed, at: float) -> Fire:
        schedule = armed.schedule
        deadline = deadline_of(schedule, at)
        return Fire(
            project=self.board.project,
            plan=armed.plan,
            schedule=schedule.identity,
            context=armed.context,
            slot=f"{at:.3f}",
            at=at,
            load_date=str(wall_of(at, schedule.timing.zone).date()),
            deadline=deadline,
            watched=deadline is not None,
            stop_after=schedule.stop_after,
        )

    def _follower(self, armed: _Armed, upstream: Instance, at: float) -> Fire:
        """It loads the same date as the instance that it follows, even if that ran past midnight."""
        fire, cause = self._fire(armed, at), self.board.fires.of_instance(upstream.id)
        chain = [*(msgspec.json.decode(cause.chain) if cause else ()), f"{upstream.project}:{upstream.plan}"]
        fire.slot, fire.context, fire.chain = f"instance {upstream.id}", upstream.context or "", to_json(chain)
        for absence in self.board.fires.since(armed.plan, fire.schedule, at - DAY):
            if absence.slot.startswith("deadline") and absence.load_date == fire.load_date and absence.at <= at:
                fire.deadline, fire.watched, fire.late_at = absence.deadline, False, absence.at  # reported already
        fire.load_date = upstream.load_date or fire.load_date
        return fire

    def _record_absence(self, armed: _Armed, now: float) -> None:
        """An `after` with a time of day as its deadline is late on a day when nothing has come to follow."""
        fires, schedule, deadline = self.board.fires, armed.schedule, armed.next
        while (later := _next(schedule, deadline)) <= now:
            deadline = later
        if any(fire.deadline == deadline for fire in fires.since(armed.plan, schedule.identity, deadline - 2 * DAY)):
            return
        earlier = fires.successes(*schedule.upstream(self.board.project), deadline - DAY)
        timing = schedule.timing
        unbounded = replace(timing, between=None)
        if allows(unbounded, deadline) and not any(at <= armed.since for _, at in earlier):
            fire = self._fire(armed, deadline)
            fire.slot, fire.deadline = f"deadline {fire.slot}", deadline
            fire.state, fire.reason = "missed", f"{timing.after} had not succeeded"
            fires.add(fire)

    def _record(self, armed: _Armed, new: list[Fire], now: float, overflowed: bool) -> None:
        board, policy = self.board, armed.schedule.missed
        missed = [fire for fire in new if fire.at < armed.awake - GRACE_SECONDS and policy != "all"]
        if policy == "latest" and missed and missed[-1] is new[-1] and now < (new[-1].deadline or inf):
            missed.pop()
        # The clock is again past the time from which it was set back, so perhaps it was right then, and wrong since.
        passed = min(armed.rewound_from, now - SKEW_SECONDS) if now >= armed.rewound_from else 0
        missed = [fire for fire in new if fire.at <= passed] + [fire for fire in missed if fire.at > passed]
        for fire in new:
            if passed < fire.at <= armed.rewound_from:
                refuse_if_started_early(board, fire)
        for fire in missed:
            fire.state, fire.reason = "missed", "no scheduler could start it at that time"
            fire.watched &= fire is new[-1]  # the others' deadlines would only repeat its alert
        added = [fire for fire in new if board.fires.add(fire)]
        if (missed := [fire for fire in added if fire.state == "missed"]) or overflowed:
            times = [
                f"{datetime.fromtimestamp(fire.at, armed.schedule.timing.zone):%Y-%m-%d %H:%M:%S %Z}" for fire in missed
            ]
            lines = [f"No scheduler could start it at {times[0]}."] if len(times) == 1 else []
            lines += [f"No scheduler could start it from {times[0]} to {times[-1]}."] if len(times) > 1 else []
            lines += [f"Over {MAX_MISSED:,} fire times had passed, and the oldest are dropped."] * overflowed
            lines.append("To load past dates, use 'loadplan backfill'.")
            what = f"missed {plural(len(missed), 'fire time') if not overflowed else 'many fire times'}"
            topic = f"missed {armed.key} {missed[0].slot if missed else now} {missed[0].context if missed else ''}"
            board.alerter.add(
                topic, "missed", armed.plan, new[0].context if new else armed.context, what, "\n".join(lines)
            )
            log.warning("%s %s.", armed.plan, what)


def _follows(armed: _Armed, upstream: Instance, at: float) -> bool:
    return is_whole(upstream) and armed.context in ("", upstream.context) and allows(armed.schedule.timing, at)


def _next(schedule: Schedule, after: float) -> float:
    if schedule.timing.after and isinstance(schedule.deadline, time):
        return deadline_of(schedule, after) or inf
    return next(fire_times(schedule.timing, after), inf)


def _times(schedule: Schedule, since: float, now: float) -> tuple[list[float], bool]:
    """The latest ones, and whether older ones are left out."""
    overflowed = False
    while True:
        times = list(islice(takewhile(lambda at: at <= now, fire_times(schedule.timing, since)), MAX_MISSED + 1))
        if len(times) <= MAX_MISSED:
            return times, overflowed
        since, overflowed = (since + now) / 2, True
