"""The scheduler's part in backfills: it continues those whose process has died, or that nothing holds up any more."""

import logging
from functools import partial

from loadplan.model.states import this_machine
from loadplan.operations.backfills.alerts import add_alert
from loadplan.operations.backfills.continuation import can_continue
from loadplan.operations.backfills.driver import Driver
from loadplan.repository.backfills import Backfill, Backfills, interrupt_dead
from loadplan.scheduler.board import Board
from loadplan.scheduler.errands import Errands

log = logging.getLogger("loadplan.scheduler")
MAX_STARTS = 2  # processes that are starting up at once
RETRY_SECONDS = 60  # before a backfill is continued again at the same date


class BackfillWatcher:
    def __init__(self, board: Board, errands: Errands) -> None:
        self.board, self.errands = board, errands
        self._tried: dict[tuple[int, str | None, int | None], float] = {}

    def look(self, now: float) -> None:
        board, store = self.board, self.board.repository.store
        interrupt_dead(store)
        self._tried = {key: at for key, at in self._tried.items() if at <= now < at + RETRY_SECONDS}
        for backfill in Backfills(store, board.project).open():
            # It may also stop one whose instance was abandoned, which then cannot be taken as it was read.
            is_free = can_continue(board.workspace, backfill)
            if backfill.state == "interrupted":
                add_alert(board.alerter, backfill, "lost")
            elif not is_free:
                continue
            key = backfill.id, backfill.load_date, backfill.instance_id
            if (
                key not in self._tried
                and self._is_mine()
                and self.errands.has_room("backfill", backfill.id, MAX_STARTS)
            ):
                self._tried[key] = now
                stands_in = bool(board.agent) and backfill.agent != this_machine()
                driver = Driver(board.where, backfill, {}, is_automatic=True, stands_in=stands_in)
                self.errands.start("backfill", backfill.id, driver.detach, partial(_log, backfill))

    def _is_mine(self) -> bool:
        """An agent leaves backfills to the server, if the project has ever had one."""
        return not (self.board.agent and (watch := self.board.alerter.alerts.watch()) and watch.url)


def _log(backfill: Backfill, result: Exception | None) -> None:
    if result:
        log.warning("Backfill %s of %s could not continue: %s", backfill.id, backfill.plan, result)
    else:
        log.info("Backfill %s of %s continues.", backfill.id, backfill.plan)
