"""What the event streams say: each feed reads its subject, and tells what has changed since its last look."""

import time
from abc import ABC, abstractmethod
from collections.abc import Hashable
from datetime import datetime

from msgspec.structs import replace

from loadplan.operations.access.redaction import redacted
from loadplan.operations.history.logs import Logs
from loadplan.operations.project import Project
from loadplan.operations.reports import Forecast, RunReport, RunSummary, SessionReport
from loadplan.remote.following import in_order_of_events
from loadplan.repository.pulse import Pulse
from loadplan.web.served import Served

News = list[tuple[str, object]]  # events by name
LATEST_RUNS = 50
IDLE_SECONDS = 5


class Feed(ABC):
    """Watchers of feeds with equal keys share one. Only one thread at a time reads it."""

    key: Hashable
    has_ended = False
    least_rest = 0.0  # seconds between reads, for a feed that only people watch

    @abstractmethod
    def mark(self, pulse: Pulse) -> object:
        """While it stays equal, there is nothing new to read."""

    @abstractmethod
    def read(self) -> tuple[News, News]:
        """What a newcomer is told, and what has changed."""


class RedactedFeed(Feed):
    """Another feed, for viewers."""

    def __init__(self, feed: Feed) -> None:
        self.key, self.least_rest, self._feed = ("redacted", feed.key), feed.least_rest, feed

    def mark(self, pulse: Pulse) -> object:
        return self._feed.mark(pulse)

    def read(self) -> tuple[News, News]:
        news = redacted(self._feed.read())
        self.has_ended = self._feed.has_ended
        return news


class RunFeed(Feed):
    def __init__(self, project: Project, instance: int, run: int) -> None:
        self.key, self._project, self._instance, self._run = ("run", instance, run), project, instance, run
        self._last: RunReport | None = None

    def mark(self, pulse: Pulse) -> object:
        return [run for run in pulse.live if run.instance == self._instance]

    def read(self) -> tuple[News, News]:
        last, report = self._last, self._project.status(self._instance, run=self._run)
        self._last, self.has_ended = report, report.end is not None
        whole: News = [("run", report)]
        if not last or self.has_ended or _outline(last) != _outline(report):
            return whole, whole
        changed = [new for old, new in zip(last.steps, report.steps, strict=True) if old != new]
        news: News = [("step", step) for step in in_order_of_events(changed)]
        return whole, news + ([("forecast", Forecast(report.expected_end))] if report.expected_end else [])


def _outline(report: RunReport) -> object:
    """What no step's event could tell."""
    return replace(report, steps=[], expected_end=None, failed_or_blocked=0), [step.name for step in report.steps]


class StepsFeed(RunFeed):
    """For large plans: its cost follows the number of steps that have changed."""

    least_rest = 0.4

    def __init__(self, project: Project, instance: int, run: int) -> None:
        super().__init__(project, instance, run)
        self.key = ("steps", instance, run)
        self._cursor: str | None = None
        self._expected_end: datetime | None = None

    def mark(self, pulse: Pulse) -> object:
        # Also by the clock: while a step hangs, nothing is written and the forecast slips.
        return super().mark(pulse), time.monotonic() // IDLE_SECONDS

    def read(self) -> tuple[News, News]:
        news, whole = (self._project.run_steps(self._instance, run=self._run, since=at) for at in (self._cursor, None))
        self._cursor, self.has_ended = news.cursor, news.run.end is not None
        has_slipped, self._expected_end = news.expected_end != self._expected_end, news.expected_end
        return [("steps", whole)], [("steps", news)] if news.changed or has_slipped or self.has_ended else []


class LogFeed(Feed):
    def __init__(self, served: Served, instance: int, step: str | None, run: int | None, keyword: str | None) -> None:
        self.key = ("logs", instance, step, run, keyword)
        self._served, self._instance, self._wanted = served, instance, (step, run, keyword)
        self._last: dict[int, SessionReport] = {}

    def mark(self, pulse: Pulse) -> object:
        # Also by the clock, since an agent writes output without a word from the runner.
        return [run for run in pulse.live if run.instance == self._instance], time.monotonic() // 1

    def read(self) -> tuple[News, News]:
        with self._served.workspace() as workspace:
            logs = Logs(workspace, self._instance, *self._wanted)
            has_ended = logs.has_ended()  # first, or the last lines could be missed
            last, self._last = self._last, {session.session_id: session for session in logs.read()}
        self.has_ended = has_ended
        whole: News = [("session", session) for session in self._last.values()]
        return whole, [("session", each) for number, each in self._last.items() if last.get(number) != each]


class OverviewFeed(Feed):
    """What a home page shows."""

    least_rest = 1

    def __init__(self, project: Project) -> None:
        self.key, self._project = "overview", project
        self._last: dict[str, object] = {}
        self._outline: object = None
        self._schedules_as_of: object = None

    def mark(self, pulse: Pulse) -> object:
        # Files, switches and deadlines change with no word from a run.
        self._outline = _without_steps(pulse), time.monotonic() // IDLE_SECONDS
        return self._outline, pulse

    def read(self) -> tuple[News, News]:
        last, now = self._last, self._last | {"overview": self._project.overview()}
        if self._schedules_as_of != self._outline:
            now["agenda"] = self._project.agenda()
        self._last, self._schedules_as_of = now, self._outline
        return list(now.items()), [(name, answer) for name, answer in now.items() if last.get(name) != answer]


def _without_steps(pulse: Pulse) -> object:
    return pulse.newest_run, [replace(run, last_write=0) for run in pulse.live]


class ProjectFeed(Feed):
    def __init__(self, project: Project) -> None:
        self.key, self._project = "project", project
        self._last: dict[tuple[int, int], RunSummary] = {}

    def mark(self, pulse: Pulse) -> object:
        self._live = [(run.instance, run.number) for run in pulse.live]
        return _without_steps(pulse)

    def read(self) -> tuple[News, News]:
        last, now = self._last, {(run.instance, run.run): run for run in self._project.runs(limit=LATEST_RUNS)}
        # A long run may have dropped out of the latest.
        for instance, number in {*self._live, *(key for key, run in last.items() if not run.end)} - now.keys():
            report = self._project.status(instance, run=number)
            now[instance, number] = RunSummary(**{key: getattr(report, key) for key in RunSummary.__struct_fields__})
        self._last = now
        runs = sorted(now.values(), key=lambda run: run.start)
        return [("summary", run) for run in runs], [
            ("summary", run) for run in runs if last.get((run.instance, run.run)) != run
        ]
