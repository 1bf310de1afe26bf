"""Raises `late`, once for a fire time: when its deadline passes, or earlier if a forecast says that it will."""

import logging
from datetime import UTC, datetime
from functools import partial

from loadplan.model.errors import some
from loadplan.model.redaction import redacted_error
from loadplan.operations.history.status import status
from loadplan.operations.schedules.loaded import loaded_at
from loadplan.operations.workspace import Workspace
from loadplan.repository.fires import Fire
from loadplan.repository.records import Run
from loadplan.repository.unfinished import is_abandoned
from loadplan.scheduler.board import Board
from loadplan.scheduler.errands import Errands

log = logging.getLogger("loadplan.scheduler")
FORECAST_SECONDS = 15


class Deadlines:
    def __init__(self, board: Board, errands: Errands) -> None:
        self.board, self.errands = board, errands
        self._forecast_at: dict[int, float] = {}  # by run

    def meet(self, fire: Fire, succeeded: float) -> None:
        if fire.watched and fire.deadline and succeeded <= fire.deadline:
            self.board.fires.settle_deadline(fire, None)

    def settle_overdue(self, now: float) -> None:
        repository = self.board.repository
        for fire in self.board.fires.overdue(now):
            succeeded = loaded_at(repository, fire, self.board.schedule_of(fire))
            if succeeded and fire.deadline and succeeded <= fire.deadline:
                self.meet(fire, succeeded)
                continue
            if is_abandoned(repository, fire.instance_id):
                self.board.fires.settle_deadline(fire, None)
                continue
            run = repository.run(fire.instance_id or fire.resumes or 0)
            if succeeded:
                how = f"It succeeded at {self._clock(fire, succeeded)}."
            elif run and run.status == "error":
                how = f"Instance {run.instance_id} failed: {redacted_error(run.error or '', run.return_code)}"
            elif run:
                how = f"Instance {run.instance_id} {self._doing(run)}"
            else:
                how = f"It has not started{f': {fire.reason}' * bool(fire.reason)}".splitlines()[0].rstrip(".") + "."
            self._raise(fire, "is late", how[:1000], run)

    def _doing(self, run: Run) -> str:
        steps = [
            step.name for step in self.board.repository.steps(run) if step.is_loader and step.state.status == "running"
        ]
        return f"is at {some(steps)}." if steps else f"{run.reason or f'is {run.status}'}."

    def forecast(self, fire: Fire, run: Run, now: float) -> None:
        if not fire.watched or run.status != "running" or not self.errands.has_room("forecast", fire.id, 1):
            return
        self._forecast_at = {key: at for key, at in self._forecast_at.items() if at > now}
        if run.id not in self._forecast_at:
            self._forecast_at[run.id] = now + FORECAST_SECONDS
            self.errands.start("forecast", fire.id, partial(self._expected_end, run), partial(self._judge, fire, run))

    def _expected_end(self, run: Run) -> datetime | None:
        with Workspace(*self.board.where) as workspace:
            return status(workspace, run.instance_id).expected_end

    def _judge(self, fire: Fire, run: Run, expected: datetime | Exception | None) -> None:
        if isinstance(expected, Exception):
            log.warning("There is no forecast for instance %s: %s", run.instance_id, expected)
        elif expected and fire.deadline and expected.timestamp() > fire.deadline:
            end = self._clock(fire, expected.timestamp())
            self._raise(
                fire, "will be late", f"Instance {run.instance_id} {self._doing(run)} It should end at {end}.", run
            )

    def _raise(self, fire: Fire, what: str, how: str, run: Run | None) -> None:
        body = f"The load for {fire.load_date} is due by {self._clock(fire, fire.deadline or 0)}.\n{how}"
        with self.board.repository.transaction():
            if self.board.fires.settle_deadline(fire, self.board.clock()):
                self.board.alerter.add(f"late {fire.id}", "late", fire.plan, fire.context, what, body, run)
                log.warning("%s %s. %s", fire.plan, what, how)

    def _clock(self, fire: Fire, at: float) -> str:
        schedule = self.board.schedule_of(fire)
        return f"{datetime.fromtimestamp(at, schedule.timing.zone if schedule else UTC):%Y-%m-%d %H:%M:%S %Z}"
