"""Has a run's order reviewed when a step touches a table that was not expected, and records that it did."""

import shlex
import time
from collections.abc import Callable
from functools import partial
from threading import Event

from loadplan.engine.engine import Engine, Start
from loadplan.model.touches import Expected, Observation
from loadplan.repository.observations import Observations
from loadplan.repository.records import Run
from loadplan.repository.store import Store
from loadplan.scenarios.program import OrderCheck, Program

LOOK_SECONDS = 0.05


class Reviews:
    """Used by whichever thread holds the runner's turn. What it decides is written by the turn's one commit."""

    def __init__(self, store: Store, run: Run, engine: Engine, check: OrderCheck) -> None:
        self._table, self._run, self._engine, self._check = Observations(store), run, engine, check
        earlier = store.patiently(lambda: self._table.of_instance(run.instance_id)) if run.number > 1 else []
        self._observed = {seen.step for seen, stands in earlier if stands}
        # A restart is refused for this, unless it lacked a catalog then.
        self._objection = check.resume(earlier, partial(_redo, run.instance_id))
        self._changes: list[Callable[[], None]] = []
        self._waiting: list[Event] = []
        self._next_look = 0.0

    def expected(self, start: Start, program: Program) -> Expected | None:
        """Of a session or a refresh that is about to start."""
        if self._objection and not start.node.in_handler:
            return Expected(objection=self._objection)
        step, is_whole = start.node.step, not start.refresh and not start.node.state.progress
        if is_whole and step.name in self._observed:
            self._changes.append(partial(self._table.outdate, self._run, step.name))
        return self._check.expected(step, program, is_whole)

    def review(self, seen: Observation, verdict: list[str | None], durable: Event) -> None:
        """For a session of this process, which waits for the event."""
        verdict.append(self._judge(seen))
        self._waiting.append(durable)

    def answer_agents(self) -> None:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + LOOK_SECONDS
            for token, number, seen in self._table.store.patiently(lambda: self._table.open_reviews(self._run)):
                self._changes.append(partial(self._table.close_review, token, number, self._judge(seen)))

    def _judge(self, seen: Observation) -> str | None:
        objection = self._check.review(seen)
        self._changes.append(partial(self._table.add, self._run, seen, seen.is_committed or not objection))
        return objection

    @property
    def has_changes(self) -> bool:
        return bool(self._changes)

    def write(self) -> None:
        """It is called again after an outage."""
        for change in self._changes:
            change()

    def written(self) -> None:
        for durable in self._waiting:
            durable.set()
        self._changes, self._waiting = [], []

    def finish(self) -> None:
        self._check.confirm(node.step.name for node in self._engine.nodes if node.state.status == "done")


def _redo(instance: int, steps: list[str]) -> str:
    return f":\n  loadplan restart {instance} " + " ".join(f"--redo {shlex.quote(step)}" for step in steps)
