"""Carries out the engine's decisions: decide, make it durable, act, wait."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from heapq import heappop, heappush
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

from loadplan.databases.base import DatabaseError
from loadplan.databases.pool import Pool
from loadplan.engine.engine import Decisions, Engine, Start
from loadplan.engine.nodes import Node, Timer
from loadplan.model.agents import Brief, Reply, Route
from loadplan.model.secrets import Secrets
from loadplan.model.states import CANCELLED, OK, Checkpoint, Outcome, StopKind
from loadplan.model.topology import Connection
from loadplan.model.touches import Observation
from loadplan.model.tree import Step
from loadplan.repository.load_dates import load_date_at
from loadplan.repository.readings import Readings
from loadplan.repository.records import Run
from loadplan.repository.repository import Repository
from loadplan.runner.journal import Journal, Work
from loadplan.runner.reviews import Reviews
from loadplan.scenarios.executor import Executor
from loadplan.scenarios.measuring import RejectedQueryError, measure
from loadplan.scenarios.observer import Observer
from loadplan.scenarios.program import Program, Programs
from loadplan.scenarios.session import CancelledError, Session, without_thread
from loadplan.scenarios.settling import file_connection, prune_file
from loadplan.scenarios.transactions import first_checkpoint, nothing_begun

if TYPE_CHECKING:
    from loadplan.runner.arrivals import ArrivalCheck
    from loadplan.runner.dispatch import Dispatcher

TICK_SECONDS = 0.1  # how soon a stop is noticed, and how fresh the stored output is
STOP_SECONDS = 0.002  # steps that end faster share a look for a stop; asking for one takes longer than this


class Runner:
    """The engine and the repository are used by one thread at a time: whichever holds the turn.

    A thread whose session has ended takes the turn itself if it is free, and goes on with the next session. That spares
    a chain of steps two thread switches each. The calling thread sees to timers, stops and output in between.
    """

    def __init__(
        self,
        repository: Repository,
        run: Run,
        engine: Engine,
        programs: Programs,
        pool: Pool,
        secrets: Secrets,
        folder: Path,
        report: Callable[[Iterable[Node]], None],
        pass_on_signals: Callable[[], None],
        sign: Callable[[Step, Program, Mapping[str, str | None]], str],
        arrivals: "ArrivalCheck | None" = None,
    ) -> None:
        """`report` gets the steps that changed, once that is durable. `sign` names a session's work in its token."""
        self.repository, self.engine, self.programs = repository, engine, programs
        self.secrets, self.folder, self.owner = secrets, folder, run.owner
        self.run_owner = run.owner
        self._run, self._report, self._pass_on_signals = run, report, pass_on_signals
        self._sign = sign
        self._journal = Journal(repository, run, engine, secrets, programs)
        self._pool, self._executor = pool, Executor(pool)
        self._arrivals = arrivals
        self._measuring: dict[Work, Callable[[Reply], None]] = {}  # queries that agents have yet to answer
        self._turn = threading.Lock()
        self._inbox: deque[Callable[[], None]] = deque()
        self._wake = threading.Event()
        self._jobs: SimpleQueue[Work | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._working: dict[Node, Work] = {}
        self._by_session: dict[Session, Work] = {}
        self._timers: list[tuple[float, int, Timer]] = []
        self._attached: set[Connection] = set()  # files that hold receipts, besides the connections' own
        self._marked: set[str] = set()  # databases in which a transaction has begun
        self._order = count()
        self._next_tick = self._next_stop_check = 0.0
        self._stop: StopKind | None = None
        self._fault: BaseException | None = None
        self._dispatcher = self._journal.dispatcher = self._reach_agents(programs.brief) if programs.brief else None
        check = programs.order_check
        self._reviews = self._journal.reviews = Reviews(repository.store, run, engine, check) if check else None

    def _reach_agents(self, brief: Brief) -> "Dispatcher":
        from loadplan.runner.dispatch import Dispatcher

        self._executor.shares_files = True
        self._executor.let_go()
        return Dispatcher(self.repository, self._run, self.engine, self.programs.all_routes(), brief)

    def run(self, leave_marks: Callable[[bool], bool]) -> None:
        """`leave_marks` is called at the end, with whether all sessions are settled. It says if receipts may go."""
        if self._dispatcher:
            self._dispatcher.listen(self._post)
        try:
            while not self.engine.ended and not self._fault:
                self._wake.clear()
                self._post(lambda: None)
                soonest = self._timers[:1]
                self._wake.wait(min(TICK_SECONDS, soonest[0][0] - time.monotonic()) if soonest else TICK_SECONDS)
        except BaseException as fault:
            self._fault = fault
        self._shut_down()
        if self._fault:
            raise self._fault
        if self._reviews:
            self._reviews.finish()
        if leave_marks(self._journal.all_settled):
            self._pool.prune_receipts(self.owner)
        self._pool.close()
        for file in self._attached if self._journal.all_settled else ():
            prune_file(file, self.owner)

    def _post(self, news: Callable[[], None]) -> None:
        """Have `news` called in the next turn. If a turn is under way, its thread takes another."""
        self._inbox.append(news)
        while self._inbox and not self._fault and self._turn.acquire(blocking=False):
            try:
                self._take_turn()
            except BaseException as fault:
                self._fault = fault
                self._wake.set()
            finally:
                self._turn.release()

    def _take_turn(self) -> None:
        if self.engine.ended:
            self._inbox.clear()
            return
        while self._inbox:
            self._inbox.popleft()()
        self._notice_time()
        self._notice_stop()
        for work, reply in self._dispatcher.look() if self._dispatcher else ():
            if work.measure:
                self._measuring.pop(work)(reply)
            else:
                self._record(work, reply.outcome, reply.value)
        if self._dispatcher and self._reviews:
            self._reviews.answer_agents()
        now = time.time()
        decisions = self.engine.decide(now)
        starting = [self._prepare(start) for start in decisions.starts]
        if self._dispatcher:
            for cancel in decisions.cancels:
                self._dispatcher.cancel(cancel.node, immediate=cancel.immediate)
        self._journal.commit(now, decisions.changed, starting)
        self._report(decisions.changed)
        self._act(decisions, starting)
        if self.engine.ended or decisions.timers:
            self._wake.set()

    def _notice_time(self) -> None:
        now = time.monotonic()
        if now >= self._next_tick:
            self._next_tick, self._journal.running = now + TICK_SECONDS, list(self._working.values())
        while self._timers and self._timers[0][0] <= now:
            self.engine.timer_fired(heappop(self._timers)[2])

    def _notice_stop(self) -> None:
        self._pass_on_signals()
        if (now := time.monotonic()) < self._next_stop_check:
            return
        self._next_stop_check = now + STOP_SECONDS
        if (stop := self.repository.requested_stop(self._run)) != self._stop:
            self._stop = stop
            self.engine.stop(immediate=stop == "immediate")

    def _prepare(self, start: Start) -> Work:
        node = start.node
        variables = self.engine.tree.scopes[node.step.scope].variables
        session = Session(self, start.values, variables, None if start.refresh else node.state.progress)
        session.accepted = self.engine.setup.accepted.get(node.name, ())
        session.feeds = self.engine.setup.feeds.get(node.name, ())
        session.watermarks = () if start.refresh else self.engine.setup.watermarks.get(node.name, ())
        session.increments = () if start.refresh else self.engine.increments_of(node)
        program = self.programs.of(node.step, start.refresh)
        work, token = Work(start, program, session), f"{self.owner}-{next(self._order)}"
        if not start.refresh:
            token += f".{self._sign(node.step, program, start.values)}"
        if self._reviews:
            session.observer = Observer(node.step.name, self._reviews.expected(start, program), self._review)
        if self._dispatcher and (route := self.programs.route(node.step, start.refresh)):
            session.checkpoint = nothing_begun(token, session.resume)
            if self._arrivals and self._arrivals.concerns(work):
                work.route = route, token
            else:
                work.is_remote = True
                self._dispatcher.send(work, route, token)
        elif not start.refresh:
            session.checkpoint = first_checkpoint(program, token, session.resume, self._marked)
        return work

    def _act(self, decisions: Decisions, starting: list[Work]) -> None:
        for cancel in decisions.cancels:
            if work := self._working.get(cancel.node):
                work.session.cancel(immediate=cancel.immediate)
        for timer in decisions.timers:
            heappush(self._timers, (time.monotonic() + timer.seconds, next(self._order), timer))
        for work in (work for work in starting if not work.is_remote):
            work.session.values = {**work.session.values, "session_id": str(work.id) if work.id else None}
            self._working[work.start.node] = self._by_session[work.session] = work
            if len(self._threads) >= len(self._working) or self._add_thread():
                self._jobs.put(work)
            else:
                outcome = without_thread(work.session, len(self._threads))
                self._inbox.append(partial(self._ended, work, outcome, None))

    def _add_thread(self) -> bool:
        thread = threading.Thread(target=self._serve, daemon=True)
        try:
            thread.start()
        except RuntimeError:
            return False
        self._threads.append(thread)
        return True

    def _ended(self, work: Work, outcome: Outcome, value: str | None) -> None:
        del self._working[work.start.node], self._by_session[work.session]
        self._record(work, outcome, value)

    def _hand_over(self, work: Work, route: Route, token: str) -> None:
        """To an agent, once the check for new rows has let it pass."""
        assert self._dispatcher
        if work.session.stopping:
            self._ended(work, Outcome(CANCELLED, progress=work.session.resume), None)
            return
        del self._working[work.start.node], self._by_session[work.session]
        work.is_remote = True
        self._dispatcher.send(work, route, token)

    def _record(self, work: Work, outcome: Outcome, value: str | None) -> None:
        node = work.start.node
        if work.start.refresh:
            self.engine.refresh_ended(node, outcome, value)
        else:
            self.engine.session_ended(node, outcome)
            self._journal.ended.append((work, outcome))

    def _shut_down(self) -> None:
        """After a fault of the loop itself too: no work may outlive the run's owner."""
        if self._dispatcher:
            self._dispatcher.close()
        with self._turn:
            for work in self._working.values():
                work.session.cancel(immediate=True)
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join()
        self._executor.close()

    # In the sessions' threads

    def _serve(self) -> None:
        while work := self._jobs.get():
            measurer = partial(self._measure, work)
            if self._arrivals and (held := self._arrivals.before(work, measurer, self._save_readings)):
                work.session.output.close()
                self._post(partial(self._ended, work, held, None))
                continue
            if work.route:
                self._executor.let_go()
                self._post(partial(self._hand_over, work, *work.route))
                continue
            outcome, value = self._executor.carry_out(work.program, work.session, work.start.refresh)
            self._post(partial(self._ended, work, outcome, value))

    def _measure(self, work: Work, connection: Connection | None, query: str) -> str:
        """On the step's agent if the step uses that database, or if this machine cannot."""
        is_used = any(part.connection == connection for part in work.program.walk())
        is_elsewhere = not connection or connection.unset or (connection.path and not Path(connection.path).exists())
        if not (work.route and (is_used or is_elsewhere)):
            return measure(self._pool, connection, query, work.session)
        if self.secrets.holds_any(query):
            raise RejectedQueryError("its condition holds a secret, which is never sent to an agent.")
        route, name = work.route[0], connection.name if connection else None
        asking = Work(work.start, work.program, work.session, measure=(name, query))
        replies, answered = list[Reply](), threading.Event()

        def answer(reply: Reply) -> None:
            replies.append(reply)
            answered.set()

        def send() -> None:
            assert self._dispatcher
            if work.session.stopping:
                answer(Reply(Outcome(CANCELLED)))
            else:
                self._measuring[asking] = answer
                self._dispatcher.send(asking, route, f"{self.owner}-{next(self._order)}")

        self._post(send)
        self._wait_until(answered)
        outcome, value = replies[0].outcome, replies[0].value
        if outcome.return_code == CANCELLED:
            raise CancelledError
        if value is None:
            raise (RejectedQueryError if outcome.return_code == OK else DatabaseError)(outcome.error or "")
        return value

    def _save_readings(self, readings: Readings) -> None:
        durable = threading.Event()
        self._post(partial(self._journal.readings.append, (readings, durable)))
        self._wait_until(durable)

    def waits(self, session: Session, reason: str | None) -> None:
        self._post(partial(self.engine.session_waits, self._by_session[session].start.node, reason))

    def save(self, session: Session, checkpoint: Checkpoint) -> None:
        work, durable = self._by_session[session], threading.Event()
        if checkpoint.transaction is not None:
            self._marked.add(checkpoint.database)
        if work.program.connection and checkpoint.database != work.program.connection.identity:
            self._attached.add(file_connection(checkpoint))
        self._post(partial(self._journal.checkpoints.append, (work, checkpoint, durable)))
        self._wait_until(durable)

    def load_date_at(self, timestamp: str) -> str | None:
        store, found, answered = self.repository.store, list[str | None](), threading.Event()

        def look_up() -> None:
            found.append(store.patiently(lambda: load_date_at(store, timestamp)))
            answered.set()

        self._post(look_up)
        self._wait_until(answered)
        return found[0]

    def _review(self, seen: Observation) -> str | None:
        assert self._reviews
        verdict, durable = list[str | None](), threading.Event()
        self._post(partial(self._reviews.review, seen, verdict, durable))
        self._wait_until(durable)
        return verdict[0]

    def _wait_until(self, durable: threading.Event) -> None:
        while not durable.wait(TICK_SECONDS):
            if self._fault:
                raise CancelledError
