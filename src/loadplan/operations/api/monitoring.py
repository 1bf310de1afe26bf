"""What an operator looks at: lists of runs and sessions, and each of them in detail."""

from datetime import date, datetime

from loadplan.operations.api.base import Base
from loadplan.operations.monitoring.reports import (
    Agenda,
    ContextReport,
    Dependencies,
    FilterValues,
    LastLoad,
    Overview,
    RunDetail,
    RunPage,
    RunSteps,
    SessionDetail,
    SessionOutput,
    SessionPage,
    SessionText,
    StartForm,
    StepDetail,
    TaskPage,
    Timeline,
)
from loadplan.operations.reports import ConnectionCheck
from loadplan.operations.workspace import InstanceRef


class Monitoring(Base):
    def overview(self, *, recent: int = 15) -> Overview:
        """What is running, what has failed and is not yet mended, and each plan with its last instances."""
        from loadplan.operations.monitoring.overview import overview

        with self._workspace() as workspace:
            return overview(workspace, recent)

    def agenda(self) -> Agenda:
        """`late` and `schedules` in one answer, which is cheap to ask for again."""
        from loadplan.operations.monitoring.agenda import agenda

        with self._workspace() as workspace:
            return agenda(workspace)

    def executions(
        self,
        *,
        plan: str | None = None,
        folder: str | None = None,
        status: str | None = None,
        context: str | None = None,
        agent: str | None = None,
        keyword: str | None = None,
        since: str | date | datetime | None = None,
        until: str | date | datetime | None = None,
        after: str | None = None,
        limit: int = 50,
    ) -> RunPage:
        """Runs, newest first. `since` and `until` bound their start, and a date includes its whole day."""
        from loadplan.operations.monitoring import lists

        with self._workspace() as workspace:
            wanted = lists.filter_of(workspace, plan, folder, context, status, agent, keyword, since, until)
            return lists.executions(workspace, wanted, after, limit)

    def sessions(
        self,
        *,
        plan: str | None = None,
        folder: str | None = None,
        status: str | None = None,
        context: str | None = None,
        agent: str | None = None,
        keyword: str | None = None,
        since: str | date | datetime | None = None,
        until: str | date | datetime | None = None,
        after: str | None = None,
        limit: int = 50,
    ) -> SessionPage:
        """Logged sessions, run by run and newest first, with the filters of `executions`."""
        from loadplan.operations.monitoring import lists

        with self._workspace() as workspace:
            wanted = lists.filter_of(workspace, plan, folder, context, status, agent, keyword, since, until)
            return lists.sessions(workspace, wanted, after, limit)

    def filter_values(self) -> FilterValues:
        """The values to offer in the filters of `executions`, `sessions` and `last_load`."""
        from loadplan.operations.monitoring.lists import filter_values

        with self._workspace() as workspace:
            return filter_values(workspace)

    def last_load(
        self,
        *,
        plan: str | None = None,
        folder: str | None = None,
        context: str | None = None,
        result: str | None = None,
        search: str | None = None,
        offset: int = 0,
        limit: int = 500,
    ) -> LastLoad:
        """The leaves of each plan's latest run in each context. `search` is a part of their names."""
        from loadplan.operations.monitoring import lists

        with self._workspace() as workspace:
            wanted = lists.filter_of(workspace, plan, folder, context, result)
            return lists.last_load(workspace, wanted, search, offset, limit)

    def run_detail(self, instance: InstanceRef = None, *, run: int | None = None) -> RunDetail:
        """A run's header, its plan's settings, its variables, and the other runs of its instance."""
        from loadplan.operations.monitoring.runs import detail

        with self._workspace() as workspace:
            return detail(workspace, instance, run)

    def run_steps(self, instance: InstanceRef = None, *, run: int | None = None, since: str | None = None) -> RunSteps:
        """A run's steps as rows. With the `cursor` of an earlier answer as `since`, only those that have changed."""
        from loadplan.operations.monitoring.runs import steps

        with self._workspace() as workspace:
            return steps(workspace, instance, run, since)

    def step_detail(self, instance: InstanceRef, step: str, *, run: int | None = None) -> StepDetail:
        """A step's frozen properties, its values and its sessions."""
        from loadplan.operations.monitoring.runs import step_detail

        with self._workspace() as workspace:
            return step_detail(workspace, instance, run, step)

    def dependencies(self, instance: InstanceRef = None, *, run: int | None = None) -> Dependencies:
        """The edges of a run's graphs, with their reasons."""
        from loadplan.operations.monitoring.runs import dependencies

        with self._workspace() as workspace:
            return dependencies(workspace, instance, run)

    def timeline(self, instance: InstanceRef = None, *, run: int | None = None, wait: bool = False) -> Timeline:
        """A run's critical path and forecast. A large plan's are worked out in the background, unless you `wait`."""
        from loadplan.operations.monitoring.outlook import timeline

        with self._workspace() as workspace:
            return timeline(workspace, workspace.run(workspace.instance(instance), run), wait=wait)

    def session(self, session: int) -> SessionDetail:
        """A session, with the task that failed."""
        from loadplan.operations.monitoring.sessions import detail

        with self._workspace() as workspace:
            return detail(workspace, session)

    def session_tasks(self, session: int, *, after: int = 0, limit: int = 200) -> TaskPage:
        """A session's tasks whose numbers are above `after`."""
        from loadplan.operations.monitoring.sessions import tasks

        with self._workspace() as workspace:
            return tasks(workspace, session, after, limit)

    def session_code(self, session: int, *, offset: int = 0) -> SessionText:
        """The exact code that a session ran, a million characters at a time."""
        from loadplan.operations.monitoring.sessions import code

        with self._workspace() as workspace:
            return code(workspace, session, offset)

    def session_output(self, session: int, *, offset: int = 0) -> SessionOutput:
        """What a session has printed after its first `offset` characters."""
        from loadplan.operations.monitoring.sessions import output

        with self._workspace() as workspace:
            return output(workspace, session, offset)

    def start_form(self, plan: str) -> StartForm:
        """What can be chosen when a plan or scenario is started, in each context."""
        from loadplan.operations.monitoring.forms import start_form

        with self._workspace() as workspace:
            return start_form(workspace, plan)

    def topology(self) -> list[ContextReport]:
        """Connections, schemas and logical agents, as each context resolves them. The first is of no context."""
        from loadplan.operations.monitoring.topology import topology

        with self._workspace() as workspace:
            return topology(workspace)

    def test_connection(self, name: str, context: str | None = None) -> ConnectionCheck:
        """Connect, and write nothing. A failure is an answer, not an error."""
        from loadplan.operations.monitoring.topology import try_connection

        with self._workspace() as workspace:
            return try_connection(workspace, name, context or self.context)
