"""The routes of live events. Each stream begins with its subject as it stands, so a reader can always start again."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing

from fastapi import HTTPException
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from loadplan.operations.history.logs import Logs
from loadplan.operations.workspace import InstanceRef
from loadplan.remote.declaring import Route
from loadplan.remote.wire import HEARTBEAT_SECONDS, LOG_EVENTS, RUN_EVENTS, STREAM
from loadplan.web.calling import Call
from loadplan.web.feeds import Feed, LogFeed, OverviewFeed, ProjectFeed, RedactedFeed, RunFeed, StepsFeed


def project_events(call: Call) -> StreamingResponse:
    """A `summary` (RunSummary) for each of the latest runs, and another whenever a run starts, changes or ends."""
    return stream(call, ProjectFeed(call.served.project()))


def overview_events(call: Call) -> StreamingResponse:
    """An `overview` (Overview) and an `agenda` (Agenda), each again when it changes."""
    return stream(call, OverviewFeed(call.served.project()))


def run_events(call: Call, instance: InstanceRef = None, run: int | None = None) -> StreamingResponse:
    """A `run` (RunReport), then `step` (StepReport) and `forecast` events. `run` comes again whenever more than steps
    has changed, and once more before `end`."""
    return _stream_run(call, RunFeed, instance, run)


def steps_events(call: Call, instance: InstanceRef = None, run: int | None = None) -> StreamingResponse:
    """A `steps` (RunSteps) with all rows, then others with the rows that have changed, and `end`."""
    return _stream_run(call, StepsFeed, instance, run)


def _stream_run(call: Call, feed: type[RunFeed], instance: InstanceRef, run: int | None) -> StreamingResponse:
    with call.served.workspace(context=call.context) as workspace:
        found = workspace.run(workspace.instance(instance), run)
    return stream(call, feed(call.served.project(), found.instance_id, found.number))


def log_events(
    call: Call,
    instance: InstanceRef = None,
    step: str | None = None,
    run: int | None = None,
    keyword: str | None = None,
) -> StreamingResponse:
    """A `session` (SessionReport) for each session, and again whenever it changes, until the instance's run ends."""
    with call.served.workspace(context=call.context) as workspace:
        number = Logs(workspace, instance, step, run, keyword).instance.id
    return stream(call, LogFeed(call.served, number, step, run, keyword))


def stream(call: Call, feed: Feed) -> StreamingResponse:
    async def frames() -> AsyncIterator[bytes]:
        checked = time.monotonic()
        async with aclosing(
            call.request.app.state.hub.watch(RedactedFeed(feed) if call.is_viewer else feed)
        ) as watched:
            async for frame in watched:
                if time.monotonic() > checked + HEARTBEAT_SECONDS:  # a stream must not outlive its credential or role
                    checked = time.monotonic()
                    try:
                        if await run_in_threadpool(call.gate.identify, call.request) != call.caller:
                            return
                    except HTTPException:
                        return
                yield frame

    return StreamingResponse(frames(), media_type=STREAM, headers={"X-Accel-Buffering": "no"})


ROUTES = [
    Route("GET", "/events", "viewer", project_events, media=STREAM),
    Route("GET", "/overview/events", "viewer", overview_events, media=STREAM),
    Route("GET", RUN_EVENTS, "viewer", run_events, media=STREAM),
    Route("GET", "/runs/steps/events", "viewer", steps_events, media=STREAM),
    Route("GET", LOG_EVENTS, "viewer", log_events, media=STREAM),
]
