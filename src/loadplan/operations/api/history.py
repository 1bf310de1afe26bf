"""Reading and purging what has run."""

from collections.abc import Iterator
from typing import Any

from loadplan.operations.api.base import Base
from loadplan.operations.history import status as reading
from loadplan.operations.reports import (
    PurgeReport,
    RunReport,
    RunSummary,
    SessionReport,
    WindowReport,
)
from loadplan.operations.workspace import InstanceRef


class History(Base):
    def status(self, instance: InstanceRef = None, *, run: int | None = None) -> RunReport:
        """A run of an instance: by default the latest run of the latest instance."""
        with self._workspace() as workspace:
            return reading.status(workspace, instance, run)

    def report(self, instance: InstanceRef = None, *, run: int | None = None) -> WindowReport:
        """Where a run's time went, and how long the load would take with more slots or as a graph."""
        from loadplan.operations.history.window import report

        with self._workspace() as workspace:
            return report(workspace, instance, run)

    def runs(self, plan: str | None = None, *, keyword: str | None = None, limit: int = 50) -> list[RunSummary]:
        """Newest first."""
        with self._workspace() as workspace:
            return reading.runs(workspace, plan, keyword, limit)

    def logs(
        self,
        instance: InstanceRef = None,
        step: str | None = None,
        *,
        run: int | None = None,
        keyword: str | None = None,
    ) -> list[SessionReport]:
        """The sessions of an instance, oldest first, with their code, tasks and output."""
        from loadplan.operations.history.logs import Logs

        with self._workspace() as workspace:
            return Logs(workspace, instance, step, run, keyword).read()

    def follow(
        self,
        instance: InstanceRef = None,
        step: str | None = None,
        *,
        run: int | None = None,
        keyword: str | None = None,
    ) -> Iterator[SessionReport]:
        """Like `logs`, but yields a session again whenever it changes, until the run has ended."""
        from loadplan.operations.history.logs import Logs

        with self._workspace() as workspace:
            yield from Logs(workspace, instance, step, run, keyword).follow()

    def sql(
        self, query: str, *, connection: str | None = None, context: str | None = None, db: str | None = None
    ) -> list[dict[str, Any]]:
        """Rows with lower-case keys: from a connection, or else from the repository's views."""
        with self._workspace() as workspace:
            if connection or db:
                from loadplan.operations.inspecting import adhoc

                columns, rows = adhoc.query(workspace, query, connection, context or self.context, db)
            elif self._is_viewer:
                from loadplan.repository.redacted_query import redacted_query

                columns, rows = redacted_query(workspace.repository.store, query)
            else:
                columns, rows = workspace.repository.store.query(query)
        keys: list[str] = []
        for column in map(str.lower, columns):
            while column in keys:
                column += "_"
            keys.append(column)
        return [dict(zip(keys, row, strict=True)) for row in rows]

    def purge(self, plan: str | None = None, *, days: float | None = None, dry_run: bool = False) -> PurgeReport:
        """Remove instances older than `days`, or than each plan's keep_log_days."""
        from loadplan.operations.history.purging import purge

        with self._workspace() as workspace:
            return purge(workspace, plan, days, dry_run)
