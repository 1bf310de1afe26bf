"""Takes each recorded fire time through its runs: unfinished work, the instance, its attempts and its repeats.

All that it goes by is in the repository, so any scheduler can take over at any point.
"""

import logging
import os
from datetime import date
from functools import partial
from math import inf
from typing import Any

import msgspec

from loadplan.model.errors import InvalidError, RefusedError
from loadplan.model.recurrence import allows, fires_often
from loadplan.model.redaction import redacted_error
from loadplan.model.schedules import Schedule
from loadplan.model.topology import UnsetEnvError
from loadplan.operations.backfills.dates import backfilled_by, repeated_backfill
from loadplan.operations.reports import RunReport
from loadplan.operations.runs.admission import UnfinishedError, needs_a_person
from loadplan.operations.runs.detaching import start_detached
from loadplan.operations.runs.requests import SCHEDULER, NewRun, Restart
from loadplan.operations.schedules.timetable import startup_values
from loadplan.repository.fires import Fire, FireState
from loadplan.repository.records import Instance, Run
from loadplan.repository.unfinished import is_abandoned
from loadplan.scheduler.board import Board
from loadplan.scheduler.deadlines import Deadlines
from loadplan.scheduler.errands import Errands

log = logging.getLogger("loadplan.scheduler")
CLAIM_SECONDS = 3  # that other schedulers leave to one for starting a run's process
MAX_TRIES = 5  # at starting it
MAX_STARTS = max(4, os.cpu_count() or 1)  # processes that are starting up at once
STALE_SECONDS = 60
STAND_IN_SECONDS = 60  # that an agent leaves a start to the machine where it belongs


class Follower:
    def __init__(self, board: Board, errands: Errands) -> None:
        self.board, self.errands = board, errands
        self.repository, self.fires = board.repository, board.fires
        self.deadlines = Deadlines(board, errands)
        self._noticed: dict[str, float] = {}  # by key: since when a start has been left to others

    def follow(self, awake: float) -> bool:
        """Whether a fire has moved on, and wants another look at once."""
        now, moved = self.board.clock(), False
        queues: dict[tuple[str, str, str], list[Fire]] = {}
        for fire in self.fires.open():
            queues.setdefault((fire.plan, fire.schedule, fire.context), []).append(fire)
        keys = {fire.key for queue in queues.values() for fire in queue}
        self._noticed = {key: at for key, at in self._noticed.items() if key in keys}
        live = {run.instance_id: run for run in self.repository.live_runs()} if queues else {}
        for queue in queues.values():
            schedule = self.board.schedule_of(queue[0])
            if not schedule and self._is_anothers(queue[0]):
                continue
            for before, fire in zip([None, *queue], queue, strict=False):
                if fire.state == "due":
                    moved |= self._when_due(fire, schedule, before, fire is queue[-1], awake, now)
                elif run := live.get(fire.resumes or fire.instance_id or 0):
                    self._when_running(fire, run, now)
                elif schedule or not self.board.is_broken(fire.plan):
                    moved |= self._when_ended(fire, schedule, now)
        self.deadlines.settle_overdue(now)
        return moved

    def _is_anothers(self, fire: Fire) -> bool:
        """Its schedule is only in another scheduler's files."""
        is_armed = any(key[:2] == (fire.plan, fire.schedule) for key in self.fires.armed())
        return is_armed and not self.board.is_broken(fire.plan)

    def _when_due(
        self, fire: Fire, schedule: Schedule | None, before: Fire | None, is_last: bool, awake: float, now: float
    ) -> bool:
        if not schedule:
            return not self.board.is_broken(fire.plan) and self._drop(fire, "its schedule was switched off or removed")
        number = fire.resumes or fire.instance_id
        if number and (instance := self.repository.instance(number)) and instance.abandoned_by:
            return self._when_abandoned(fire, instance)
        if now >= _stop_time(fire):
            return self._drop(fire, "stop_after ended it")
        is_repeat = fire.cycle > 1 and not fire.instance_id and not fire.resumes
        if is_repeat and (
            (_is_endless(schedule) and not is_last) or not _may_repeat(fire, schedule, max(fire.due, now))
        ):
            return self._drop(fire, "its repeats are over")
        if now < fire.due or not self.board.is_mine(schedule, fire.context):
            return False
        if not fire.began and not fire.instance_id and (number := backfilled_by(self.board.workspace, fire, schedule)):
            if self.repository.instance(number):
                return self.fires.move(fire, "running", instance_id=number, resumes=None)
            return self.fires.move(fire, "done", reason="a backfill has loaded its date")
        if not fire.began:
            if f"{fire.project}:{fire.plan}" in (chain := msgspec.json.decode(fire.chain)):
                return self._refuse(
                    fire, f"these would start each other for ever: {', '.join(chain)}. Remove an 'after'."
                )
            if fire.at < awake - STALE_SECONDS and _is_forfeit(fire, schedule, now):
                return self._miss(fire)
            if before and _waits_for(before, fire, schedule, now):
                return False
            reason = repeated_backfill(self.board.workspace, fire, schedule)
            if reason and not self._shares_date(fire, schedule):
                return self._refuse(fire, reason)
        stands_in = self.board.stands_in(schedule, fire.context)
        if stands_in and now < self._noticed.setdefault(fire.key, now) + STAND_IN_SECONDS:
            return False
        if self.errands.has_room("start", fire.id, MAX_STARTS) and self.fires.claim(fire, now + CLAIM_SECONDS):
            try:
                start = partial(start_detached, self.board.where, self._request(fire, schedule, stands_in), None)
            except UnsetEnvError as error:
                return self._refuse(fire, f"{schedule.place}: {error}")
            self.errands.start("start", fire.id, start, partial(self._started, fire))
        return False

    def _request(self, fire: Fire, schedule: Schedule, stands_in: bool) -> NewRun | Restart:
        values = startup_values(schedule)
        options: dict[str, Any] = {"agent": schedule.agent, "key": fire.key, "fire": True, "stands_in": stands_in}
        options["once_per_date"] = not (fire.resumes or self._shares_date(fire, schedule))
        if instance := self.repository.instance(fire.resumes or fire.instance_id):
            secrets = {name: values[name] for name in instance.arguments.secrets if name in values}
            return Restart(instance=instance.id, variables=secrets, **options)
        values["load_date"] = fire.load_date
        return NewRun(target=fire.plan, context=fire.context or None, variables=values, **options)

    def _shares_date(self, fire: Fire, schedule: Schedule) -> bool:
        """Whether the schedule, or one of a plan that it follows, is meant to run several times on that date."""
        chain = (each.rpartition(":") for each in msgspec.json.decode(fire.chain))
        upstream = [plan for project, _, plan in chain if project == fire.project]
        schedules = [schedule, *(each for plan in upstream for each in self.board.active.get(plan, ()))]
        return any(each.repeat or fires_often(each.timing, date.fromisoformat(fire.load_date)) for each in schedules)

    def _started(self, fire: Fire, result: RunReport | Exception) -> None:
        restarted = fire.resumes or fire.instance_id
        if isinstance(result, RunReport):
            log.info("Started run %s of instance %s of %s.", result.run, result.instance, fire.plan)
        elif isinstance(result, UnfinishedError) and result.resumable and not fire.resumes:
            reason = f"instance {result.resumable} is unfinished, and goes first"
            self.fires.move(fire, "due", due=0, resumes=result.resumable, reason=reason)
        elif is_abandoned(self.repository, restarted):
            self.fires.move(fire, "running")  # which it then finds to have ended
        elif restarted and (run := self.repository.run(restarted)) and run.status != "error":
            self.fires.move(fire, "running")  # someone else has restarted it
        elif isinstance(result, InvalidError | RefusedError) or fire.tries + 1 >= MAX_TRIES:
            self._refuse(fire, str(result))
        else:
            log.warning("%s did not start, and will be tried again: %s", fire.plan, result)

    def _when_running(self, fire: Fire, run: Run, now: float) -> None:
        # A run that a person started is theirs to stop.
        if now >= _stop_time(fire) and run.stop != "immediate" and run.started_by == SCHEDULER:
            with self.repository.transaction():
                if self.repository.request_stop(run, "immediate", SCHEDULER):
                    self.repository.audit(SCHEDULER, "stop immediate", fire.project, fire.plan, run.instance_id)
            log.warning("Stopping instance %s of %s: its stop_after is over.", run.instance_id, fire.plan)
        self.deadlines.forecast(fire, run, now)

    def _when_ended(self, fire: Fire, schedule: Schedule | None, now: float) -> bool:
        instance = self.repository.instance(fire.resumes or fire.instance_id)
        if not instance:
            return self.fires.move(fire, "failed", reason="its instance was purged")
        run = self.repository.latest_run(instance)
        if run.end is None:
            return False
        if instance.abandoned_by:
            return self._when_abandoned(fire, instance)
        if fire.resumes and run.status != "error":
            return self.fires.move(fire, "due", due=0, resumes=None)
        if fire.resumes:
            error = redacted_error(run.error or "", run.return_code)  # the reason goes into an alert
            reason = f"instance {instance.id} is unfinished, and its restart failed: {error}"
            return self._refuse(fire, f"{reason}\nMend that, then type 'loadplan restart {instance.id}'.")
        if run.status != "error":
            self.deadlines.meet(fire, run.end)
        elif not schedule or now >= _stop_time(fire) or needs_a_person(self.repository, run, asks_receipts=True):
            return self.fires.move(fire, "failed", reason=run.error)
        elif not instance.admitted:  # it waited for a run that then failed, so this was no attempt
            return self.fires.move(fire, "due", due=0)
        elif fire.attempt < schedule.attempts:
            reason = f"attempt {fire.attempt} of {schedule.attempts} failed"
            return self.fires.move(fire, "due", due=run.end + schedule.delay, attempt=fire.attempt + 1, reason=reason)
        repeat = schedule and schedule.repeat
        if (
            schedule
            and repeat
            and fire.cycle < (repeat.count or inf)
            and _may_repeat(fire, schedule, run.end + repeat.interval)
        ):
            due, reason = run.end + repeat.interval, f"instance {instance.id} ended {run.status}, and a repeat follows"
            return self.fires.move(
                fire, "due", due=due, instance_id=None, cycle=fire.cycle + 1, attempt=1, reason=reason
            )
        return self.fires.move(fire, "failed" if run.status == "error" else "done", reason=run.error)

    def _when_abandoned(self, fire: Fire, instance: Instance) -> bool:
        if fire.resumes:  # it no longer goes first
            return self.fires.move(fire, "due", due=0, resumes=None)
        return self.fires.move(
            fire, "failed", reason=f"instance {instance.id} was abandoned by {instance.abandoned_by}"
        )

    def _drop(self, fire: Fire, reason: str) -> bool:
        """Nothing more is to be started for it, and that is no surprise to anyone."""
        with self.repository.transaction():
            state: FireState = "missed" if not fire.began else "failed" if fire.instance_id or fire.resumes else "done"
            if (moved := self.fires.move(fire, state, reason=reason)) and not fire.began:
                self.fires.settle_deadline(fire, None)
        return moved

    def _miss(self, fire: Fire) -> bool:
        reason = "no scheduler could start it at that time"
        with self.repository.transaction():
            if moved := self.fires.move(fire, "missed", reason=reason):
                body = f"The load for {fire.load_date} did not run: {reason}."
                self.board.alerter.add(
                    f"missed {fire.id}", "missed", fire.plan, fire.context, "missed 1 fire time", body
                )
        return moved

    def _refuse(self, fire: Fire, reason: str) -> bool:
        run = self.repository.run(fire.resumes or fire.instance_id or 0)
        with self.repository.transaction():
            if moved := self.fires.move(fire, "refused", reason=reason):
                what = "go on" if fire.instance_id else "start"
                body = f"The load for {fire.load_date} could not {what}: {reason[:2000]}"
                self.board.alerter.add(
                    f"refused {fire.id}", "refused", fire.plan, fire.context, "was refused", body, run
                )
                log.error("%s was refused: %s", fire.plan, reason)
        return moved


def _stop_time(fire: Fire) -> float:
    return fire.began + fire.stop_after if fire.began and fire.stop_after else inf


def _is_endless(schedule: Schedule) -> bool:
    return bool(schedule.repeat and not schedule.repeat.count and not schedule.repeat.span)


def _may_repeat(fire: Fire, schedule: Schedule, at: float) -> bool:
    repeat = schedule.repeat
    in_time = repeat and at <= (fire.began or at) + (repeat.span or inf) and at < _stop_time(fire)
    return bool(in_time) and allows(schedule.timing, at)


def _is_forfeit(fire: Fire, schedule: Schedule, now: float) -> bool:
    """For one that was recorded just before all schedulers went away."""
    return schedule.missed == "skip" or (schedule.missed == "latest" and now >= (fire.deadline or inf))


def _waits_for(before: Fire, fire: Fire, schedule: Schedule, now: float) -> bool:
    """Whether it queues behind the schedule's previous fire. If not, the plan's `concurrency` decides."""
    if schedule.missed == "all" or schedule.timing.form in ("after", "on_startup") or _is_endless(schedule):
        return True
    # One that began late still gets the time that lay between the two.
    return not before.began or now - before.began < fire.at - before.at
