"""Follows a server's run to its end, and tells a listener what a run in its own process would."""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from loadplan.model.errors import LoadplanError
from loadplan.model.states import LIVE, StopKind
from loadplan.operations.reports import Event, Notice, RunReport, StepReport
from loadplan.operations.runs.signals import collecting_stops
from loadplan.remote.line import Line, UnreachableError
from loadplan.remote.wire import RUN_EVENTS


def follow_run(
    line: Line, report: RunReport, tell: Callable[[Event], None], stop: Callable[[StopKind], None]
) -> RunReport:
    heard: SimpleQueue[Event | LoadplanError | None] = SimpleQueue()
    stops: list[StopKind] = []
    steps = {step.name: step for step in report.steps}

    def tell_news(step: StepReport) -> None:
        if steps.get(step.name) != step:
            steps[step.name] = step
            tell(step)

    with collecting_stops(stops):
        # In a thread, so that Ctrl-C is answered while the stream is silent.
        threading.Thread(target=_listen, args=(line, report, heard), daemon=True).start()
        tell(report)
        _tell_reason(report, tell)
        while True:
            while stops:
                stop(stops.pop(0))
            try:
                event = heard.get(timeout=0.1)
            except Empty:
                continue
            if event is None:
                return report
            if isinstance(event, LoadplanError):
                raise event
            if isinstance(event, RunReport):
                if event.reason != report.reason:
                    _tell_reason(event, tell)
                for step in in_order_of_events((report := event).steps):
                    tell_news(step)
            else:
                tell_news(event) if isinstance(event, StepReport) else tell(event)


def in_order_of_events(steps: list[StepReport]) -> list[StepReport]:
    """What one look finds changed, in the order in which it happened. A container ends after its children."""

    def when(entry: tuple[int, StepReport]) -> tuple[float, int, int]:
        position, step = entry
        moment, is_live = step.end or step.start, step.status in LIVE
        return (
            moment.timestamp() if moment else float("inf"),
            is_live,
            position if is_live or step.is_leaf else 2**40 - position,
        )

    return [step for _, step in sorted(enumerate(steps), key=when)]


def _tell_reason(report: RunReport, tell: Callable[[Event], None]) -> None:
    if report.reason:
        tell(Notice(f"Instance {report.instance} {report.reason}."))


def _listen(line: Line, report: RunReport, heard: "SimpleQueue[Event | LoadplanError | None]") -> None:
    def on_outage(cause: str) -> None:
        heard.put(Notice(f"The run goes on, but is out of sight: {cause}"))

    try:
        for event in line.events(RUN_EVENTS, {"instance": report.instance, "run": report.run}, on_outage):
            heard.put(event)
        heard.put(None)
    except LoadplanError as error:
        kind = UnreachableError if isinstance(error, UnreachableError) else LoadplanError  # it was not refused: it ran
        heard.put(kind(f"{error} The run was not stopped: see 'loadplan status {report.instance}'."))
