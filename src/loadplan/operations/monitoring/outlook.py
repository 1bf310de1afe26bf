"""Forecasts and critical paths, kept between requests.

Replaying a large plan takes a second or so. That happens in a thread, while the answer before it is given out.
"""

import time
from contextlib import suppress
from functools import lru_cache, partial
from threading import Lock, Thread

from msgspec.structs import replace

from loadplan.model.errors import LoadplanError
from loadplan.model.states import LIVE, OK
from loadplan.operations.history.forecast import Replay
from loadplan.operations.history.usual import INSTANCES, medians
from loadplan.operations.history.window import Window
from loadplan.operations.monitoring.reports import Span, Timeline
from loadplan.operations.reports import Unusual, moment
from loadplan.operations.runs.events import FORECAST_SECONDS
from loadplan.operations.workspace import Workspace
from loadplan.repository.monitoring import Monitor
from loadplan.repository.records import Run, StepRecord
from loadplan.repository.repository import Repository

FEW_LOADERS = 200  # so few are replayed while the caller waits
SHARE = 0.02  # of the time, at most, goes into one run's forecasts
OVERDUE_FACTOR, OVERDUE_SECONDS = 1.5, 10


class _Outlook:
    def __init__(self, with_path: bool) -> None:
        self.with_path = with_path
        self.timeline, self.due, self.at_work = Timeline(None), 0.0, Lock()

    def renew(self, workspace: Workspace, run: Run) -> None:
        with self.at_work:
            if time.monotonic() >= self.due:
                began = time.thread_time()
                self.timeline = _work_out(workspace, run, self.with_path)
                pause = max(FORECAST_SECONDS, (time.thread_time() - began) / SHARE)
                self.due = time.monotonic() + pause if run.end is None else float("inf")

    def renew_aside(self, workspace: Workspace, run: Run) -> None:
        with suppress(LoadplanError), workspace:  # the next request meets the same trouble, and tells of it
            self.renew(workspace, run)


@lru_cache(maxsize=64)
def _outlook(owner: str, status: str, with_path: bool) -> _Outlook:
    return _Outlook(with_path)


def forecast(workspace: Workspace, run: Run) -> Timeline:
    """Only its `expected_end` and `overdue`."""
    return timeline(workspace, run, wait=False, with_path=False) if run.status == "running" else Timeline(None)


def timeline(workspace: Workspace, run: Run, *, wait: bool, with_path: bool = True) -> Timeline:
    outlook = _outlook(run.owner, run.status, with_path)
    if time.monotonic() >= outlook.due and (wait or not outlook.at_work.locked()):
        if wait or sum(Monitor(workspace.repository.store).loaders_by_status(run).values()) <= FEW_LOADERS:
            outlook.renew(workspace, run)
        else:
            own = Workspace(workspace.folder, None, workspace.name)
            Thread(target=outlook.renew_aside, args=(own, run), daemon=True).start()
    return outlook.timeline


def _work_out(workspace: Workspace, run: Run, with_path: bool) -> Timeline:
    repository, now = workspace.repository, time.time()
    with repository.transaction("read"):
        records, replay = repository.steps(run), Replay(repository, workspace.instance(run.instance_id), run)
    rest = replay.rest(records, now) if run.status == "running" else None
    end, overdue = (moment(rest.now), _overdue(repository, replay, records, now)) if rest else (None, [])
    if not with_path:
        return Timeline(moment(now), end, overdue)
    # A report is of the whole load. A timeline is of one run, in which what was done before takes no time.
    earlier = {record.name for record in records if record.state.status == "done_previously"}
    instant = partial(replace, return_code=OK, queued=None, start=run.start, end=run.start)
    window = Window(replay, [replace(r, state=instant(r.state)) if r.name in earlier else r for r in records])
    path = [step for step in window.critical_path if step.name not in earlier]
    expected = [
        Span(node.position, state.start or node.state.start or now, node.state.end or now)
        for node in (rest.sessions if rest else ())
        if (state := records[node.position].state).status in LIVE
    ]
    queued = sum(each.queued_seconds for each in window.times.values())
    return Timeline(moment(now), end, overdue, path, queued, expected)


def _overdue(repository: Repository, replay: Replay, records: list[StepRecord], now: float) -> list[Unusual]:
    """The furthest behind first."""
    late = [
        Unusual(record.name, seconds, usual)
        for record in records
        if record.state.status == "running" and (usual := replay.usual.get(record.name)) is not None
        if (seconds := now - (record.state.start or now)) > max(usual * OVERDUE_FACTOR, usual + OVERDUE_SECONDS)
    ]
    # For a step that has never run, the replay has only a guess.
    known = medians(row[:2] for row in repository.history(replay.instance, INSTANCES)) if late else {}
    return sorted((each for each in late if each.name in known), key=lambda each: each.usual - each.value)
