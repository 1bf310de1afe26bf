"""Gives a run's work to agents, hears their replies, and takes work back from those that are lost."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from loadplan.engine.engine import Engine
from loadplan.engine.nodes import Node
from loadplan.model.agents import Brief, Order, Reply, Route
from loadplan.model.states import CANCELLED, NO_RECEIPT_FOR_PROCESSES, UNKNOWN_OUTCOME, Outcome, StopKind
from loadplan.repository import delivery
from loadplan.repository.agents import AgentRecord, Agents, Assignment
from loadplan.repository.records import Run
from loadplan.repository.repository import Repository
from loadplan.repository.writer import RunWriter
from loadplan.runner.journal import Work
from loadplan.scenarios.settling import cut_off

LOOK_SECONDS = 0.1
RESEND_SECONDS = 0.2, 30  # an unclaimed assignment is delivered again after the first, then ever less often
_NOBODY = "no such agent is serving. Start one with 'loadplan agent NAME'"


class Sent(Struct, eq=False):
    work: Work
    route: Route
    token: str
    agent: str | None = None
    cancel: StopKind | None = None
    reason: str | None = None
    patience: float = 0
    resend_at: float = 0

    @property
    def holds_slot(self) -> bool:
        return self.work.program.language != "wait"


class Dispatcher:
    """Used by whichever thread holds the runner's turn. What it decides is written by the turn's one commit."""

    def __init__(self, repository: Repository, run: Run, engine: Engine, routes: set[Route], brief: Brief) -> None:
        self._store, self._run, self._engine, self._routes = repository.store, run, engine, routes
        self._book = Agents(repository.store)
        self._brief = self._store.patiently(lambda: repository.add_text(msgspec.json.encode(brief).decode()))
        self._agents: dict[str, AgentRecord] = {}
        self._sent: dict[Node, Sent] = {}
        self._new: list[Sent] = []
        self._changes: list[Callable[[RunWriter], object]] = []
        self._deliveries: list[tuple[str, str, int]] = []
        self._given: Counter[str] = Counter()
        self._next_look = 0.0
        self._closed = threading.Event()

    def listen(self, post: Callable[[Callable[[], None]], None]) -> None:
        heard = partial(post, partial(setattr, self, "_next_look", 0))
        arguments = self._store, self._run, heard, self._closed
        threading.Thread(target=delivery.listen_for_replies, args=arguments, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def look(self) -> list[tuple[Work, Reply]]:
        """The work that has ended."""
        if time.monotonic() < self._next_look:
            return []
        self._next_look, ended = time.monotonic() + LOOK_SECONDS, []
        # In this order: an agent that has claimed anything is then among those that we see.
        rows = {row.token: row for row in self._book.assignments(self._run)} if self._sent else {}
        self._agents = self._book.all()
        for node, sent in list(self._sent.items()):
            if sent in self._new:  # sent in this turn, whose commit is still to come
                continue
            row = rows[sent.token]
            if row.reply:
                del self._sent[node]
                ended.append((sent.work, self._take_reply(row, row.reply)))
            elif row.owner:
                self._watch(sent, row, row.owner)
            else:
                self._find_taker(sent, row)
        self._ration()
        return ended

    def _take_reply(self, row: Assignment, reply: Reply) -> Reply:
        self._changes.append(lambda writer: self._book.drop(row.token))
        if not (row.lost and (session := row.session)):
            return reply
        outcome = reply.outcome
        self._changes.append(lambda writer: writer.settle_tasks(session, outcome, time.time()))
        self._changes.append(lambda writer: writer.add_output(session, f"[agent {row.lost} was lost]\n"))
        return Reply(replace(outcome, error=outcome.error and f"agent {row.lost} was lost: {outcome.error}"))

    def _watch(self, sent: Sent, row: Assignment, owner: str) -> None:
        agent = self._agents[row.agent or ""]
        if agent.is_alive and agent.owner == owner:
            self._explain(sent, f"agent {agent.name} settles what {row.lost} left" if row.lost else row.reason)
        else:
            self._change(lambda: self._book.fence(row.token, owner))

    def _find_taker(self, sent: Sent, row: Assignment) -> None:
        route = sent.route
        if row.lost and any(each.connection and each.connection.path for each in sent.work.program.walk()):
            route = Route(row.lost, (row.lost,))  # on another machine, the same path is another file
        current, best = self._agents.get(row.agent or ""), self._best(route)
        if outcome := self._without_agent(sent, row, best is not None):
            self._change(lambda: self._book.answer(row.token, Reply(outcome)))
        elif not (current and current.takes_work) or (current.sessions > current.max_sessions and best and best.room):
            self._place(sent, best)
            if sent.agent != row.agent:
                self._changes.append(lambda writer: self._book.move(row.token, sent.agent))
            why = f", to settle what {row.lost} left" if row.lost else ""
            self._explain(sent, None if best else f"waits for {route}{why}: {_NOBODY}")
        elif time.monotonic() > sent.resend_at:
            self._deliver(sent, current.name)
            self._explain(sent, f"waits for agent {current.name} to take it")

    def _without_agent(self, sent: Sent, row: Assignment, has_taker: bool) -> Outcome | None:
        """The end of unclaimed work that needs no agent, or can wait for none."""
        if not (row.lost and row.session):
            return Outcome(CANCELLED) if sent.cancel else None
        if not (checkpoint := self._book.checkpoint(row.session)):
            return cut_off(NO_RECEIPT_FOR_PROCESSES, None)
        if sent.cancel == "immediate" and not has_taker:
            message = "it may or may not have committed, and no agent was there to ask. A restart reads its receipt."
            return Outcome(UNKNOWN_OUTCOME, message, progress=checkpoint.progress, unsettled=True)
        return None

    def _best(self, route: Route) -> AgentRecord | None:
        """The least loaded member. Among equals, this run takes each in turn."""
        return min(
            self._serving(route),
            key=lambda each: (each.sessions / each.max_sessions, self._given[each.name]),
            default=None,
        )

    def _serving(self, route: Route) -> list[AgentRecord]:
        return [agent for name in route.members if (agent := self._agents.get(name)) and agent.takes_work]

    def _ration(self) -> None:
        held = Counter(sent.route for sent in self._sent.values() if sent.holds_slot)
        for route in self._routes:
            serving = self._serving(route)
            # One may always queue at the agent, or a run that refills each slot it frees would starve the others.
            limit = max(held[route] + sum(agent.room for agent in serving), 1) if serving else 0
            self._engine.ration(str(route), limit, "every session that it may run is taken" if serving else _NOBODY)

    def _place(self, sent: Sent, agent: AgentRecord | None) -> None:
        if earlier := self._agents.get(sent.agent or ""):
            earlier.sessions -= sent.holds_slot
        sent.agent, sent.patience = agent.name if agent else None, 0
        if agent:
            agent.sessions += sent.holds_slot
            self._given[agent.name] += 1
            self._deliver(sent, agent.name)

    def _deliver(self, sent: Sent, agent: str) -> None:
        self._deliveries.append((sent.token, agent, sent.work.start.node.step.priority))
        sent.patience = min(sent.patience * 2 or RESEND_SECONDS[0], RESEND_SECONDS[1])
        sent.resend_at = time.monotonic() + sent.patience

    def _explain(self, sent: Sent, reason: str | None) -> None:
        if reason != sent.reason:
            sent.reason = reason
            self._engine.session_waits(sent.work.start.node, reason)

    def _change(self, change: Callable[[], None]) -> None:
        """One whose effect the next turn has to look at."""
        self._changes.append(lambda writer: change())
        self._next_look = 0

    def send(self, work: Work, route: Route, token: str) -> None:
        sent = self._sent[work.start.node] = Sent(work, route, token)
        self._new.append(sent)
        self._place(sent, self._best(route))

    def cancel(self, node: Node, *, immediate: bool) -> None:
        kind: StopKind = "immediate" if immediate else "normal"
        if (sent := self._sent.get(node)) and sent.cancel not in (kind, "immediate"):
            sent.cancel = kind
            self._change(lambda: self._book.cancel(sent.token, kind))

    @property
    def has_changes(self) -> bool:
        return bool(self._new or self._changes or self._deliveries)

    def write(self, writer: RunWriter) -> None:
        """After the turn's sessions are opened. It is called again after an outage."""
        for sent in self._new:
            order = _order(sent.work, self._brief)
            self._book.assign(sent.token, self._run, sent.work.id, order, sent.holds_slot, sent.agent)
        for change in self._changes:
            change(writer)
        delivery.deliver(self._store, self._deliveries)

    def written(self) -> None:
        self._new, self._changes, self._deliveries = [], [], []


def _order(work: Work, brief: str) -> Order:
    step, session = replace(work.start.node.step, children=(), needs=()), work.session
    # An agent has its own values for secrets.
    values = {
        name: value
        for name, value in session.values.items()
        if name in session.variables and not session.variables[name].secret
    }
    if work.measure:
        return Order(brief, step, work.start.refresh, values, None, measure=work.measure)
    checks = session.observer.expected, session.accepted
    return Order(
        brief,
        step,
        work.start.refresh,
        values,
        session.resume,
        *checks,
        feeds=session.feeds,
        watermarks=session.watermarks,
        increments=session.increments,
    )
