"""The loop that `serve` and `agent` host. Any number of them may run against one repository."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from loadplan.model.errors import LoadplanError
from loadplan.model.project import PROJECT_FILE
from loadplan.model.schedules import DAY
from loadplan.operations.project import Project
from loadplan.operations.runs.requests import SCHEDULER
from loadplan.operations.workspace import Workspace
from loadplan.repository.fires import Pulse
from loadplan.repository.store import RepositoryError
from loadplan.scheduler.backfills import BackfillWatcher
from loadplan.scheduler.board import Board, stamp
from loadplan.scheduler.clock import SKEW_SECONDS, JumpGuard
from loadplan.scheduler.errands import Errands
from loadplan.scheduler.following import Follower
from loadplan.scheduler.notifying import Notifier
from loadplan.scheduler.recording import Recorder

log = logging.getLogger("loadplan.scheduler")
TICK_SECONDS = 0.2  # between two questions to the repository whether anything has happened
ROUND_SECONDS = 1  # between two looks at open fires and alerts, if nothing has
ASLEEP_SECONDS = 60  # without a tick, after which fire times count as missed
BY_VERSION_DAYS = 7  # for which a scheduler without a checkout binds the others; it renews that daily
KEEP_DAYS = 90  # of fires and alerts


class Scheduler:
    def __init__(self, project: Project, *, agent: str | None = None, url: str | None = None) -> None:
        """`agent` is the physical agent that hosts it. Alerts link to `url` unless the project states its own."""
        self.project, self.agent, self.url = project, agent, url
        self.last_tick: float | None = None  # the last that reached the repository
        self.clock, self.guard = time.time, JumpGuard()
        self._errands, self._recorder, self._resources = Errands(), Recorder(), ExitStack()
        self._board: Board | None = None
        self._settings: object = None  # what the board was opened for
        self._pulse: Pulse | None = None
        self._is_armed = self._has_started = False
        self._awake = self._ticked = self._next_round = self._next_daily = 0.0
        self._complaints: dict[str, float] = {}

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set. The runs that it started go on."""
        while not stop.is_set():
            self._errands.wake.wait(self.tick())
        self.close()

    def tick(self) -> float:
        """Do what is due. Returns the seconds until the next."""
        with self._surviving():
            pause = self._tick()
            self.last_tick = time.time()
            return pause
        self._pulse = None
        self._errands.wake.clear()
        return ROUND_SECONDS / 2

    def close(self) -> None:
        self._errands.wait(5)  # an alert that is on its way would be sent again
        with self._surviving():
            self._errands.collect()
        self._resources.close()

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            text, now = str(error), time.monotonic()
            self._complaints = {each: until for each, until in self._complaints.items() if until > now}
            if text not in self._complaints:
                self._complaints[text] = now + 60
                log.error("Scheduling is held up: %s", text, exc_info=not isinstance(error, LoadplanError))

    def _tick(self) -> float:
        now = self.clock()
        board, recorder = self._open(), self._recorder
        pulse = board.fires.pulse()
        if self.guard.holds(now, self._ticked):
            self._errands.collect()
            return TICK_SECONDS
        if now < self._ticked - SKEW_SECONDS:  # the clock was set back
            self._is_armed, self._next_daily, board.changed_at = False, 0, min(board.changed_at, now)
        if not 0 <= now - self._ticked < ASLEEP_SECONDS:
            self._awake, self._next_round = now, 0
            recorder.wake(now)
        self._ticked, has_news = now, pulse != self._pulse
        audited = not (self._pulse and pulse.has_same_settings(self._pulse))
        if board.refresh(pulse.version, now, audited, firing=now >= recorder.soonest):
            self._is_armed = False
        if not self._is_armed:
            recorder.arm(board, self.project.context, now)
            self._is_armed = has_news = True
        if not self._has_started and board.entries:
            recorder.start_up(now)
            self._has_started = True
        if has_news or now >= recorder.soonest:  # first, or an `after` could be called absent
            recorder.record_successes(now)
        if now >= recorder.soonest:
            recorder.record_times(now)
            has_news = True
        self._pulse, moved = pulse, False
        if self._errands.collect() or has_news or now >= self._next_round:
            moved = self._round(board, now, has_news, has_live_runs=bool(pulse.live_runs))
            self._next_round = 0 if moved else now + ROUND_SECONDS
        return 0 if moved else max(min(TICK_SECONDS, recorder.soonest - self.clock()), 0)

    def _round(self, board: Board, now: float, has_news: bool, has_live_runs: bool) -> bool:
        moved = self._follower.follow(self._awake)
        if has_news:
            self._notifier.report_runs()
        self._backfills.look(now)
        self._notifier.report_broken(now)
        self._notifier.deliver(self.clock())
        if has_live_runs and self._errands.has_room("recover", None, 1) and board.repository.dead_runs():
            self._errands.start("recover", None, self._recover, self._recovered)
        if now >= self._next_daily:
            if not board.workspace.is_checkout:
                board.fires.go_by_version(BY_VERSION_DAYS * DAY)
            board.fires.drop_older(now - KEEP_DAYS * DAY)
            board.alerter.alerts.drop_older(now - KEEP_DAYS * DAY)
            self._next_daily = now + DAY
        return moved

    def _workspace(self) -> Workspace:
        return Workspace(self.project.folder, None, self.project.name, SCHEDULER)

    def _recover(self) -> None:
        try:
            with self._workspace() as workspace:
                workspace.recover()
        except LoadplanError:
            time.sleep(ROUND_SECONDS)  # its end wakes the loop, which would try again at once
            raise

    def _recovered(self, result: Exception | None) -> None:
        with self._surviving():
            if result:
                raise result

    def _open(self) -> Board:
        """Anew if loadplan.yaml has changed. While that is unreadable, the repository that it last named stays."""
        board, now = self._board, time.time()
        settings = stamp(f"{self.project.folder}/{PROJECT_FILE}")
        if board and settings == self._settings and board.is_current():
            return board
        with ExitStack() as resources:
            try:
                opened = Board(resources.enter_context(self._workspace()), self.agent, self.clock, board)
                # From before the opening, which has closed the runs that died while no scheduler ran.
                opened.alerter.alerts.begin_watch(now, self.url)
            except LoadplanError as error:
                if not board or isinstance(error, RepositoryError) or not board.is_current():
                    raise
                log.error("No run can start: %s", error)
                self._settings = settings
                return board
            self._errands.wait(5)
            with suppress(LoadplanError):
                self._errands.collect()
            self._resources.close()
            self._resources = resources.pop_all()
        self._board, self._settings, self._pulse, self._is_armed = opened, settings, None, False
        self._next_daily = 0
        self._follower = Follower(opened, self._errands)
        self._backfills = BackfillWatcher(opened, self._errands)
        self._notifier = Notifier(opened, self._errands)
        return opened
