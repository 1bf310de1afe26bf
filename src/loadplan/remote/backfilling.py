"""A backfill through a server: it runs there in a process of its own, and the client follows it."""

import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from loadplan.model.errors import RefusedError
from loadplan.model.states import LIVE, StopKind
from loadplan.operations.backfills.reports import BackfillDay, BackfillReport
from loadplan.operations.project import Project
from loadplan.operations.reports import RunReport
from loadplan.operations.runs.signals import collecting_stops

POLL_SECONDS = 0.2


def follow_backfill(
    project: Project,
    started: BackfillReport,
    follow_run: Callable[[int], RunReport],
    on_day: Callable[[BackfillDay], None],
) -> BackfillReport:
    """Until it halts or ends. Ctrl-C stops it, as it does on the machine."""
    assert started.backfill
    number, days, stops = started.backfill.backfill, list[BackfillDay](), list[StopKind]()
    loaded_before = {day.date: day for day in started.days if day.action == "skip"}
    errors: dict[int, str | None] = {}  # by the instances that have been followed
    with collecting_stops(stops):
        while True:
            report = project.backfill_status(number)
            summary = report.backfill
            assert summary
            is_running = summary.state == "running"
            for day in report.days[len(days) :]:
                is_reached = day.date <= summary.load_date if summary.load_date else not is_running
                if not is_reached or not (day.instance or day.action == "leave"):
                    break
                is_own = day.action in ("run", "restart") and day.date not in loaded_before
                if is_own and day.instance and day.instance not in errors:
                    errors[day.instance] = None
                    with suppress(RefusedError):  # after it had waited. The backfill's state has the reason.
                        errors[day.instance] = follow_run(day.instance).error
                if day.status in LIVE:
                    is_running = True
                    break
                days.append(loaded_before.get(day.date, day))
                on_day(days[-1])
            if summary.state == "blocked":
                raise RefusedError(summary.reason or "")
            if not is_running:
                error = report.error and (errors.get(summary.instance or 0) or report.error)
                return replace(report, days=days, error=error)
            if stops:
                with suppress(RefusedError):  # it has just ended
                    project.stop_backfill(number, immediate=stops.pop() == "immediate")
            time.sleep(POLL_SECONDS)
