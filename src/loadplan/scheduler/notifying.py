"""The scheduler's part in alerts: runs that raised none themselves, broken plans, and all that is yet to be sent."""

import logging
import time
from functools import partial
from hashlib import sha256
from math import inf

from loadplan.model.schedules import DAY
from loadplan.repository.alerts import Alert, Delivery
from loadplan.scheduler.board import Board
from loadplan.scheduler.clock import SKEW_SECONDS
from loadplan.scheduler.errands import Errands

log = logging.getLogger("loadplan.scheduler")
MAX_SENDS = 4
YIELD_SECONDS = 10  # that a scheduler which lacks an alert's URL leaves to those that may have it
SETTLE_SECONDS = 2  # a file that is being saved, or checked out, is broken for a moment


class Notifier:
    def __init__(self, board: Board, errands: Errands) -> None:
        self.board, self.errands = board, errands
        self._reported: tuple[float, float] | None = None

    def report_runs(self) -> None:
        alerter, now = self.board.alerter, time.time()
        watch = alerter.alerts.watch()
        assert watch
        since, until = max(watch.since, watch.watched_to - SKEW_SECONDS), inf
        if since > now:  # a clock that was ahead has written it
            since, until = now - SKEW_SECONDS, now + SKEW_SECONDS
        for run in alerter.alerts.runs_without_alert(since):
            if (run.end or 0) <= until and (alert := alerter.add_for(run)):
                log.warning("%s (instance %s)", alert.title, run.instance_id)
        if now > watch.watched_to + 60:
            alerter.alerts.advance_watch(now)

    def report_broken(self, now: float) -> None:
        """Once a day for as long as the same mistakes stay."""
        board = self.board
        if now < board.changed_at + SETTLE_SECONDS or self._reported == (board.changed_at, now // DAY):
            return
        for entry in board.entries.values():
            if entry.is_broken:
                cause = sha256(repr([each.message for each in entry.mistakes]).encode()).hexdigest()[:16]
                body = "\n".join([*map(str, entry.mistakes[:5]), "'loadplan check' lists all mistakes."])
                topic = f"broken {entry.name} {cause} {now // DAY:.0f}"
                board.alerter.add(
                    topic, "refused", entry.name, None, "has mistakes, and does not run as scheduled", body
                )
        self._reported = board.changed_at, now // DAY

    def deliver(self, now: float) -> None:
        alerter = self.board.alerter
        for delivery, alert in alerter.alerts.due(now):
            name = delivery.alert_id, delivery.target
            if now < (delivery.due or 0) + YIELD_SECONDS and not alerter.knows_url(delivery, alert):
                continue
            if self.errands.has_room("send", name, MAX_SENDS) and (send := alerter.claim(delivery, alert)):
                self.errands.start("send", name, send, partial(self._sent, delivery, alert))

    def _sent(self, delivery: Delivery, alert: Alert, result: str | Exception | None) -> None:
        problem = f"sending failed with {type(result).__name__}" if isinstance(result, Exception) else result
        self.board.alerter.settle(delivery, alert, problem)
        if problem:
            log.warning("Alert %s was not sent to %s: %s.", alert.id, delivery.target, problem)
