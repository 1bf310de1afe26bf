"""One claimed order, from its claim to its reply."""

import threading
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Protocol, TypeVar

from loadplan.agent.visits import Visit
from loadplan.databases.base import DatabaseError
from loadplan.model.agents import Order, Reply
from loadplan.model.errors import LoadplanError
from loadplan.model.states import CANCELLED, FAILED, OK, UNKNOWN_OUTCOME, Checkpoint, Outcome
from loadplan.model.topology import UnresolvedError
from loadplan.model.touches import Observation
from loadplan.operations.inquest import Inquest
from loadplan.operations.runs.agent_marks import prove_databases
from loadplan.repository.agents import Agents, Claim
from loadplan.repository.load_dates import load_date_at
from loadplan.repository.observations import Observations
from loadplan.repository.writer import SessionWriter
from loadplan.scenarios.executor import own_fault
from loadplan.scenarios.measuring import RejectedQueryError, measure
from loadplan.scenarios.observer import Observer
from loadplan.scenarios.program import Program
from loadplan.scenarios.session import CancelledError, Session
from loadplan.scenarios.transactions import SETTLE_SECONDS, first_checkpoint

T = TypeVar("T")
VERDICT_POLL_SECONDS = 0.05


class Desk(Protocol):
    """What an errand needs of its agent."""

    name: str
    home: Path

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Repeat it until the repository is there."""

    def ask(self, question: Callable[[Agents], T]) -> T: ...


class Errand:
    """It is its session's host. Every write is guarded by the claim; once one is refused, the session is cancelled."""

    def __init__(self, desk: Desk, claim: Claim, order: Order, visit: Visit) -> None:
        self.folder, self.secrets, self.owner = desk.home, visit.secrets, claim.owner
        self.run_owner = claim.token.rpartition("-")[0]
        self.claim, self._desk, self._order, self._visit = claim, desk, order, visit
        values = {**order.values, **visit.own_secrets[order.step.scope]}
        values["session_id"] = str(claim.session) if claim.session else None
        self.session = Session(self, values, visit.brief.scopes[order.step.scope].variables, order.resume)
        self.session.checkpoint, self.session.accepted = claim.checkpoint, order.accepted
        self.session.feeds, self.session.watermarks = order.feeds, order.watermarks
        self.session.increments = order.increments
        self.session.observer = Observer(order.step.name, order.expected, self._review)
        self._reviews = count()
        self._writing = threading.Lock()
        self._reason: str | None = None
        self._is_over = False

    def run(self) -> Reply:
        order, resume = self._order, self._order.resume
        try:
            if order.measure:
                return self._measure(*order.measure)
            if self.claim.lost:
                return Reply(self._settle())
            program = self._program()
            if self.claim.session:
                self.save(self.session, checkpoint := first_checkpoint(program, self.claim.token, resume))
                self.session.checkpoint = checkpoint
        except CancelledError:
            return Reply(Outcome(CANCELLED, progress=resume))
        except LoadplanError as error:
            message = f"on agent {self._desk.name}: {self.secrets.mask(str(error))}"
            lost = bool(self.claim.lost)
            return Reply(Outcome(UNKNOWN_OUTCOME if lost else FAILED, message, progress=resume, unsettled=lost))
        except Exception as error:
            return Reply(own_fault(error, self.session))
        return Reply(*self._visit.executor.carry_out(program, self.session, order.refresh))

    def _program(self) -> Program:
        visit = self._visit
        program = self._desk.patiently(lambda: visit.program(self._order))
        prove_databases(program, visit.brief, visit.executor.pool, self.session, visit.proven)
        return program

    def _measure(self, name: str | None, query: str) -> Reply:
        """A query that the database rejects succeeds with no value."""
        program, executor = self._program(), self._visit.executor
        own = (part.connection for part in program.walk() if part.connection and part.connection.name == name)
        try:
            connection = (next(own, None) or program.topology.connection(name)) if name else None
            return Reply(Outcome(OK), measure(executor.pool, connection, query, self.session))
        except (RejectedQueryError, UnresolvedError) as error:
            return Reply(Outcome(OK, self.secrets.mask(str(error))))
        except DatabaseError as error:
            return Reply(Outcome(CANCELLED if self.session.interrupted else FAILED, self.secrets.mask(str(error))))
        finally:
            executor.let_go()

    def _settle(self) -> Outcome:
        """What the lost agent had committed. Its database may have gone down with it, and be on its way back."""
        files, deadline = self._desk.patiently(lambda: self._visit.files), time.monotonic() + SETTLE_SECONDS
        while True:
            with Inquest(files, self._visit.brief.db) as inquest:
                outcome = inquest.outcome(self.claim.checkpoint)
            if not outcome.unsettled or self.session.cancelled or time.monotonic() > deadline:
                return outcome
            time.sleep(0.5)

    def waits(self, session: Session, reason: str | None) -> None:
        self._reason = reason
        self._write(lambda writer: None)

    def save(self, session: Session, checkpoint: Checkpoint | None) -> None:
        if not self._write(lambda writer: writer.save_checkpoint(self.claim.session or 0, checkpoint)):
            raise CancelledError

    def load_date_at(self, timestamp: str) -> str | None:
        return self._desk.ask(lambda book: load_date_at(book.store, timestamp))

    def _review(self, seen: Observation) -> str | None:
        """Only the run knows the order, and what its other steps were seen to do."""
        token, number = self.claim.token, next(self._reviews)
        is_ours = self._write(lambda writer: Observations(writer.store).ask_for_review(token, number, seen))
        while is_ours and not self.session.cancelled:
            if (verdict := self._desk.ask(lambda book: Observations(book.store).verdict(token, number))) is not None:
                return verdict or None
            time.sleep(VERDICT_POLL_SECONDS)
        raise CancelledError

    def report(self) -> None:
        """The tasks and output so far."""
        self._write(None)

    def answer(self, reply: Reply) -> bool:
        """False if the agent has been fenced."""
        return self._write(lambda writer: None, reply)

    def _write(self, change: Callable[[SessionWriter], None] | None, reply: Reply | None = None) -> bool:
        with self._writing:
            if self._is_over:
                return False
            number, session = self.claim.session, self.session
            tasks, output = session.take_tasks(self._visit.brief.log_level), session.output.take()

            def write(writer: SessionWriter) -> None:
                if number:
                    writer.save_tasks(number, tasks)
                if number and output:
                    writer.add_output(number, output)
                if change:
                    change(writer)

            is_ours = not (change or tasks or output) or self._desk.ask(
                lambda book: book.write(self.claim, write, self._reason, reply)
            )
            self._is_over = bool(reply) or not is_ours
        if not is_ours:
            session.cancel(immediate=True)
        return is_ours
