"""The agent's process: its name and lease, its limit, and its end."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from loadplan.agent.errand import Errand
from loadplan.agent.visits import Visit
from loadplan.databases.folder import working_in
from loadplan.model.agents import Brief, Order, Probe
from loadplan.model.database_files import WorkingFolder, disagreement
from loadplan.model.errors import RefusedError
from loadplan.model.states import CANCELLED
from loadplan.operations.inspecting.agents import answer_probe
from loadplan.operations.workspace import Workspace
from loadplan.repository import delivery, owners
from loadplan.repository.agents import AgentRecord, Agents, Claim
from loadplan.repository.database_files import DatabaseFiles
from loadplan.repository.store import OutageError, RepositoryError
from loadplan.repository.versions import Versions
from loadplan.scenarios.processes import end_processes

T = TypeVar("T")
TICK_SECONDS = 0.1  # while it has work: how soon a cancel is noticed, and how fresh the stored output is
TIDY_SECONDS = 1
log = logging.getLogger("loadplan.agent")


def aside(work: Callable[[], None]) -> None:
    """In a thread of its own, or in this one if the system gives no more."""
    try:
        threading.Thread(target=work).start()
    except RuntimeError:
        work()


class Agent:
    def __init__(self, workspace: Workspace, name: str, max_sessions: int, lease: float) -> None:
        self.name, self.home, self._workspace = name, workspace.folder, workspace
        workspace.own_lease = lease  # cut off inside a transaction, it must not hold off its own fence
        self._repository = workspace.writable_repository()
        self._folder = WorkingFolder.here(name, workspace.state_folder())
        self._book, self._talking = Agents(self._repository.store), threading.Lock()
        self._record = AgentRecord(name, "", "", os.uname().nodename, os.getpid(), max_sessions, lease)
        # Our own pool holds the limit: the worker that delivers is replaced after an outage, and forgets its jobs.
        self._threads = ThreadPoolExecutor(max_sessions)
        self._lock = threading.Lock()
        self._taken: dict[str, tuple[int | None, Errand | None]] = {}  # by token, with its run
        self._visits: dict[int, Visit] = {}
        self._is_aborting = self._is_replaced = self._is_out = False

    def drain(self) -> None:
        """Take no more work, and end once the sessions have. Asked again, cancel them for other agents to take over."""
        self._is_aborting, self._record.state = self._record.state == "draining", "draining"

    def serve(self, found_projects: Callable[[list[str]], None]) -> None:
        with owners.owning(self._workspace.state_folder() / "owners") as lock, working_in(self.home):
            try:
                self._register(lock)
                log.info("Agent %s serves up to %d sessions at once.", self.name, self._record.max_sessions)
                asyncio.run(self._serve(found_projects))
            finally:
                owners.forget(lock)
        if self._is_replaced:
            raise RefusedError(
                f"this agent was silent for its whole lease, and another has taken the name {self.name}."
            )

    def _register(self, lock: Path) -> None:
        record = self._record
        record.owner, record.lock = lock.name, str(lock)
        delivery.require_connections(self._repository.store)
        with self._repository.transaction():
            earlier = self._book.all().get(self.name)
            if earlier and earlier.is_alive and not (earlier.host == record.host and owners.has_died(earlier.lock)):
                raise RefusedError(
                    f"agent {self.name} is running as process {earlier.pid} on {earlier.host}. "
                    f"Choose another name; if that one is dead, its lease ends within {earlier.lease:g} seconds."
                )
            self._book.register(record)
            DatabaseFiles(self._repository.store).register(self._folder)
            delivery.open_queue(self._repository.store, self.name)
        if earlier and earlier.host == record.host:
            end_processes(f"{earlier.owner}/")
            owners.forget(earlier.lock)

    async def _serve(self, found_projects: Callable[[list[str]], None]) -> None:
        receiving = delivery.receive(self._repository.store, self.name, self._record.max_sessions, self._deliver)
        receiver = asyncio.create_task(receiving)
        try:
            await asyncio.to_thread(self._keep_house, found_projects)
        finally:
            receiver.cancel()
            with suppress(asyncio.CancelledError):
                await receiver

    # The repository, through one connection for all threads

    def patiently(self, attempt: Callable[[], T]) -> T:
        while True:
            try:
                return attempt()
            except OutageError as outage:
                if self._is_aborting:
                    raise
                if not self._is_out:
                    log.warning("Waiting for the repository; running sessions go on: %s", outage)
                self._is_out = True
                time.sleep(0.2)

    def ask(self, question: Callable[[Agents], T]) -> T:
        def attempt() -> T:
            with self._talking:
                answer, self._is_out = question(self._book), False
            return answer

        return self.patiently(attempt)

    # Taking work

    async def _deliver(self, token: str) -> None:
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._threads, self._take, token))

    def _take(self, token: str) -> None:
        with self._lock:
            if token in self._taken or self._record.state != "serving":
                return
            self._taken[token] = None, None
        claim = None
        try:
            claim = self.ask(lambda book: book.claim(token, self._record))
        finally:
            if not claim:
                del self._taken[token]
        if claim and claim.holds_slot:
            self._carry_out(claim)
        elif claim:
            aside(partial(self._carry_out, claim))

    def _carry_out(self, claim: Claim) -> None:
        try:
            if isinstance(claim.work, Probe):
                reply = answer_probe(self.home, claim.work)
                self.ask(lambda book: book.write(claim, lambda writer: None, None, reply))
            else:
                self._run(claim, claim.work)
        except Exception as error:
            log.warning("A session got no reply, so its run will settle it by receipt: %s", error)
        finally:
            del self._taken[claim.token]

    def _run(self, claim: Claim, order: Order) -> None:
        assert claim.run
        with self._lock:
            self._taken[claim.token], visit = (claim.run, None), self._visits.get(claim.run)
        if not visit:
            brief = msgspec.json.decode(self.ask(lambda book: self._repository.text(order.brief)), type=Brief)
            visit = self._visits.setdefault(claim.run, Visit(self.home, brief, partial(self._claim_file, claim.run)))
        errand = Errand(self, claim, order, visit)
        self._taken[claim.token] = claim.run, errand
        reply = errand.run()
        # Work that we cancel ourselves gets no reply, so that its run treats it as lost and has it taken over.
        if not (self._is_aborting and reply.outcome.return_code == CANCELLED) and not errand.answer(reply):
            log.warning("%s was taken from this agent, which had been silent for too long.", order.step.name)

    def _claim_file(self, run: int, relative: str) -> None:
        own = self._folder.locate(relative)
        bound = self.ask(lambda book: DatabaseFiles(book.store).bind(run, relative, own))
        if not bound.is_same(own):
            raise RefusedError(disagreement(relative, bound, own))

    # Between the sessions

    def _keep_house(self, found_projects: Callable[[list[str]], None]) -> None:
        renew_at = tidy_at = 0.0
        told = "serving"
        try:
            while told == "serving" or self._taken:
                if (now := time.monotonic()) > renew_at or told != self._record.state:
                    told, renew_at = self._renew(told), now + min(self._record.lease / 4, 5)
                    self.ask(self._give_back_unanswered)
                    found_projects(self.ask(lambda book: Versions(book.store).projects()))
                self._attend()
                if now > tidy_at:
                    tidy_at = now + TIDY_SECONDS
                    self._end_visits()
                time.sleep(TICK_SECONDS)
        finally:
            self._shut_down()

    def _shut_down(self) -> None:
        """After a fault too: no session may outlive the lease that covers it."""
        self._is_aborting, self._record.state = True, "stopped"
        while self._taken:
            self._cancel()
            time.sleep(TICK_SECONDS)
        with suppress(RepositoryError):
            self._end_visits()
            self.ask(lambda book: book.renew(self._record))
        for visit in self._visits.values():
            visit.close(None)
        log.info("Agent %s has stopped.", self.name)

    def _renew(self, told: str) -> str:
        state = self._record.state
        if state != told:
            log.info("Draining: %d sessions may finish. Another signal cancels them.", len(self._taken))
        if not self.ask(lambda book: book.renew(self._record)):
            self._is_replaced = self._is_aborting = True
            self._record.state = state = "draining"
        return state

    def _give_back_unanswered(self, book: Agents) -> None:
        """While this agent lives, a run would wait for ever on a claim that no thread is working on."""
        for token in book.held_by(self._record).keys() - set(self._taken):
            book.fence(token, self._record.owner)

    def _attend(self) -> None:
        if self._is_aborting:
            self._cancel()
        elif errands := [errand for _, errand in list(self._taken.values()) if errand]:
            held = self.ask(lambda book: book.held_by(self._record))
            for errand in errands:
                if kind := held.get(errand.claim.token, "immediate"):  # one that is no longer ours
                    errand.session.cancel(immediate=kind == "immediate")
                errand.report()

    def _cancel(self) -> None:
        for _, errand in list(self._taken.values()):
            if errand:
                errand.session.cancel(immediate=True)

    def _end_visits(self) -> None:
        for run in list(self._visits):
            ended, receipts = self.ask(lambda book: book.has_ended(run))  # noqa: B023
            with self._lock:
                is_done = ended and all(run != each for each, _ in list(self._taken.values()))
                visit = self._visits.pop(run) if is_done else None
            if visit:  # a database that does not answer must not hold up our lease
                aside(partial(visit.close, receipts))
