"""Loading a range of dates."""

from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

from loadplan.operations.api.base import Base
from loadplan.operations.backfills import status as reading
from loadplan.operations.backfills.reports import BackfillDay, BackfillReport, BackfillSummary
from loadplan.operations.reports import Event
from loadplan.operations.runs.requests import NewRun


class Backfills(Base):
    def backfill(
        self,
        plan: str,
        first: date | str,
        last: date | str,
        *,
        schedule: int | None = None,
        context: str | None = None,
        variables: Mapping[str, Any] | None = None,
        jobs: int | None = None,
        agent: str | None = None,
        force: bool = False,
        dry_run: bool = False,
        detach: bool = False,
        on_day: Callable[[BackfillDay], None] | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> BackfillReport:
        """Load each date that is not loaded yet, in order, up to the first that fails.

        With `schedule`, only the dates on which that one fires, and with its context, agent and variables.
        A call that repeats a halted backfill's resumes it. A server answers once the first run is registered.
        """
        from loadplan.operations.backfills.control import backfill

        request = NewRun(
            target=plan, context=context or self.context, variables=variables or {}, jobs=jobs, agent=agent
        )
        return backfill(
            self._where,
            request,
            (first, last),
            schedule,
            force=force,
            dry_run=dry_run,
            detach=detach,
            on_day=on_day,
            listener=on_event,
        )

    def backfills(self, plan: str | None = None, *, limit: int = 50) -> list[BackfillSummary]:
        """Newest first."""
        with self._workspace() as workspace:
            return reading.recent(workspace, plan, limit)

    def backfill_status(self, backfill: int) -> BackfillReport:
        """How a backfill stands, with each of its dates."""
        with self._workspace() as workspace:
            return reading.report(workspace, backfill)

    def stop_backfill(self, backfill: int, *, immediate: bool = False) -> BackfillReport:
        """Let it start no further date. The run under way finishes, unless `immediate`."""
        from loadplan.operations.backfills.control import stop

        with self._workspace() as workspace:
            return stop(workspace, backfill, immediate)

    def resume_backfill(
        self,
        backfill: int,
        *,
        variables: Mapping[str, Any] | None = None,
        detach: bool = False,
        on_day: Callable[[BackfillDay], None] | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> BackfillReport:
        """Continue a halted backfill, restarting the date that failed. `variables` are its secrets."""
        from loadplan.operations.backfills.control import resume

        return resume(self._where, backfill, variables or {}, detach, on_day, on_event)

    def abandon_backfill(self, backfill: int) -> BackfillReport:
        """Give up the dates that it has left. Its failed instance, if it has one, stays unfinished."""
        from loadplan.operations.backfills.control import abandon

        with self._workspace() as workspace:
            return abandon(workspace, backfill)
