"""Reads sessions: their code, tasks and output."""

import time
from collections.abc import Iterator
from functools import cache

from msgspec.structs import asdict

from loadplan.model.errors import InvalidError, unknown
from loadplan.model.states import OK, Task
from loadplan.operations.reports import SessionReport, SessionSummary, TaskReport, moment
from loadplan.operations.workspace import InstanceRef, Workspace
from loadplan.repository.records import SessionRecord

FOLLOW_SECONDS = 0.2


class Logs:
    """The sessions of an instance's runs, or of one run; of every step, or of those in and under one."""

    def __init__(
        self, workspace: Workspace, ref: InstanceRef, step: str | None, number: int | None, keyword: str | None
    ) -> None:
        self._workspace, self._keyword = workspace, keyword and keyword.lower()
        self.repository, self.instance = workspace.repository, workspace.instance(ref)
        self.step, self.number = step, number and workspace.run(self.instance, number).number
        self._code = cache(self.repository.text)
        self._parents: dict[str, str | None] = {}
        if step is not None:
            self._learn_steps()
            if step not in self._parents:
                raise InvalidError(unknown("step", step, self._parents))

    def read(self) -> list[SessionReport]:
        with self.repository.transaction("read"):
            return [self._report(session) for session in self._sessions(0)]

    def has_ended(self) -> bool:
        """Whether the instance's latest run has."""
        return self.repository.latest_run(self.instance).end is not None

    def follow(self) -> Iterator[SessionReport]:
        """Each session as it stands, and again whenever it has changed, until the latest run has ended."""
        running: dict[int, SessionReport] = {}
        last = 0
        while True:
            self._workspace.recover()
            with self.repository.transaction("read"):
                ended = self.has_ended()
                sessions = self._sessions(min(running, default=last + 1) - 1)
                reports = [self._report(each) for each in sessions if each.id > last or each.id in running]
            for report in reports:
                if running.pop(report.session_id, None) != report:
                    yield report
                if report.status == "running":
                    running[report.session_id] = report
                last = max(last, report.session_id)
            if ended:
                return
            time.sleep(FOLLOW_SECONDS)

    def _learn_steps(self) -> None:
        # Handlers' steps exist only in the runs that invoked them.
        for number in range(1, self.repository.latest_run(self.instance).number + 1):
            if run := self.repository.run(self.instance.id, number):
                self._parents |= {step.name: step.parent for step in self.repository.steps(run)}

    def _sessions(self, after: int) -> list[SessionRecord]:
        sessions = self.repository.sessions(self.instance.id, self.number, after)
        if self.step is not None and any(session.step not in self._parents for session in sessions):
            self._learn_steps()
        if self._keyword:
            sessions = [each for each in sessions if self._keyword in (each.keywords or "").lower().split(",")]
        return [each for each in sessions if each.logged and (self.step is None or self._is_under(each.step))]

    def _is_under(self, name: str | None) -> bool:
        while name is not None and name != self.step:
            name = self._parents[name]
        return name is not None

    def _report(self, session: SessionRecord) -> SessionReport:
        return SessionReport(
            **asdict(session_summary(self.instance.id, self.instance.plan, self.instance.context, session)),
            code=self._code(session.code),
            output=self.repository.output(session.id),
            tasks=list(map(task_report, self.repository.tasks(session.id))),
        )


def task_report(task: Task) -> TaskReport:
    fields = task.number, task.name, task.place, task.status, task.code, task.error
    return TaskReport(*fields, start=moment(task.start), end=moment(task.end), **asdict(task.counts))


def session_summary(instance: int, plan: str, context: str | None, session: SessionRecord) -> SessionSummary:
    return SessionSummary(
        session_id=session.id,
        instance=instance,
        plan=plan,
        context=context,
        run=session.run_number,
        step=session.step,
        attempt=session.attempt,
        status="running" if session.end is None else "done" if session.return_code == OK else "error",
        return_code=session.return_code,
        error=session.error,
        agent=session.agent,
        connection=session.connection,
        keywords=session.keywords.split(",") if session.keywords else [],
        place=session.place,
        start=moment(session.start),
        end=moment(session.end),
        **asdict(session.counts),
    )
