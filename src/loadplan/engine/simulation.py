"""Drives an engine with nothing behind it, for dry runs and forecasts."""

from collections.abc import Collection
from heapq import heappop, heappush
from itertools import count

from loadplan.engine.binding import depends_on
from loadplan.engine.engine import Engine, Start
from loadplan.engine.nodes import Node, Timer
from loadplan.model.states import FAILED, OK, Outcome
from loadplan.model.values import TypeName

_STAND_INS: dict[TypeName, str] = {
    "text": "",
    "number": "0",
    "boolean": "false",
    "date": "2000-01-01",
    "timestamp": "2000-01-01 00:00:00",
}


class Simulation:
    """A run in which each session takes its time from the engine's setup, and succeeds unless it is `failing`."""

    def __init__(self, engine: Engine, now: float = 0, failing: Collection[str] = ()) -> None:
        self.engine, self.now, self.failing = engine, now, failing
        self.sessions: list[Node] = []  # in the order they start
        self._refreshed: set[tuple[Node, str]] = set()
        self._chosen = {node for node in engine.nodes if node.state.branch}
        self._run()

    def _run(self) -> None:
        engine, order = self.engine, count()
        running: list[tuple[float, int, Start]] = []
        pauses: list[tuple[float, int, Timer]] = []  # a step can fail without a session, and then retry
        while True:
            decisions = engine.decide(self.now)
            for timer in decisions.timers:
                if timer is timer.node.pause:
                    heappush(pauses, (self.now + timer.seconds, next(order), timer))
            for start in decisions.starts:
                seconds = 0 if start.refresh else engine.setup.durations.get(start.node.name, 0)
                heappush(running, (self.now + seconds, next(order), start))
                if not start.refresh:
                    self.sessions.append(start.node)
            if engine.ended:
                return
            if not running or (pauses and pauses[0][0] < running[0][0]):
                self.now, _, timer = heappop(pauses)
                engine.timer_fired(timer)
                continue
            self.now, _, start = heappop(running)
            if start.refresh:
                self._refreshed.add((start.node, start.refresh))
                variable = engine.tree.scopes[start.node.step.scope].variables[start.refresh]
                engine.refresh_ended(start.node, Outcome(), _STAND_INS[variable.type])
            else:
                engine.session_ended(start.node, Outcome(FAILED if start.node.name in self.failing else OK))

    def open_cases(self) -> list[Node]:
        """The cases whose branch hangs on a value that only the real run will fetch."""
        refreshed = self._refreshed
        if (self.engine.root, "load_timestamp") in refreshed and "load_date" not in self.engine.setup.given:
            refreshed = refreshed | {(self.engine.root, "load_date")}
        reached = (
            node for node in self.engine.nodes if node.step.variable and node.values and node not in self._chosen
        )
        return [node for node in reached if depends_on(node, node.step.variable or "", refreshed)]
