"""What a caller hears of a run while it goes."""

import time
from collections.abc import Callable, Iterable
from math import inf

from loadplan.engine.engine import Engine
from loadplan.engine.nodes import Node
from loadplan.operations.history.forecast import Replay
from loadplan.operations.history.status import step_report
from loadplan.operations.reports import Event, Forecast, moment
from loadplan.runner.journal import record_of

Listener = Callable[[Event], None]
FORECAST_SECONDS = 1


class Events:
    """A listener that raises hears no more. `on_fault` is told, and `fault` kept for when the run has ended."""

    def __init__(self, listener: Listener | None, on_fault: Callable[[], None]) -> None:
        self.listener, self._on_fault = listener, on_fault
        self.fault: Exception | None = None

    def tell(self, event: Event) -> None:
        try:
            if self.listener:
                self.listener(event)
        except Exception as fault:
            self.listener, self.fault = None, fault
            self._on_fault()

    def of_steps(self, engine: Engine, replay: Callable[[], Replay]) -> Callable[[Iterable[Node]], None]:
        """For the runner to call after each turn, with the steps that changed."""
        due = time.monotonic() + max(FORECAST_SECONDS / 2, len(engine.nodes) / 200)

        def changed(nodes: Iterable[Node]) -> None:
            nonlocal due
            for node in nodes if self.listener else ():
                self.tell(step_report(record_of(node), [need.step for need in node.step.needs]))
            if self.listener and (began := time.monotonic()) > due and not engine.ended:
                try:
                    end = moment(replay().expected_end(list(map(record_of, engine.nodes)), time.time()))
                except Exception:  # the load matters more than its forecast, and goes on without one
                    due = inf
                    return
                if end:
                    self.tell(Forecast(end))
                # However large the plan, forecasts get a hundredth of the time at most.
                due = began + max(FORECAST_SECONDS, 100 * (time.monotonic() - began))

        return changed
