"""Agents, and the work that runs assign to them."""

from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from loadplan.model.agents import Order, Probe, Reply
from loadplan.model.states import Checkpoint, StopKind
from loadplan.repository.records import Run, checkpoint_from, to_json
from loadplan.repository.store import Store
from loadplan.repository.writer import SessionWriter

AgentState = Literal["serving", "draining", "stopped"]


class AgentRecord(Struct):
    name: str
    owner: str
    lock: str
    host: str
    pid: int
    max_sessions: int
    lease: float
    state: AgentState = "serving"
    start: float = 0
    seen_at: float = 0
    is_alive: bool = True
    sessions: int = 0  # assigned to it, and not answered

    @property
    def takes_work(self) -> bool:
        return self.is_alive and self.state == "serving"

    @property
    def room(self) -> int:
        return max(self.max_sessions - self.sessions, 0)


class Assignment(Struct):
    """As its run sees it."""

    token: str
    session: int | None
    agent: str | None
    owner: str | None
    lost: str | None
    reason: str | None
    reply: Reply | None


class Claim(Struct):
    """An assignment as the agent that has claimed it sees it."""

    token: str
    owner: str
    run: int | None
    session: int | None
    work: Order | Probe
    holds_slot: bool
    lost: str | None
    last_write: int
    checkpoint: Checkpoint | None


class Agents:
    def __init__(self, store: Store) -> None:
        self.store = store

    def all(self) -> dict[str, AgentRecord]:
        return {row[0]: AgentRecord(*row) for row in self.store.rows("agents")}

    # For a run. The changes are parts of its own guarded transaction.

    def assignments(self, run: Run) -> list[Assignment]:
        rows = self.store.rows("assignments", (run.id,))
        return [Assignment(row[0], row[1], row[2], row[3], row[4], row[5], _reply(row[6])) for row in rows]

    def reply(self, token: str) -> Reply | None:
        return next((_reply(reply) for (reply,) in self.store.rows("reply", (token,))), None)

    def checkpoint(self, session: int) -> Checkpoint | None:
        return checkpoint_from(self.store.rows("checkpoint", (session,))[0][0])

    def assign(
        self, token: str, run: Run | None, session: int | None, work: Order | Probe, holds_slot: bool, agent: str | None
    ) -> None:
        self.store.send("add_assignment", (token, run and run.id, session, to_json(work), holds_slot, agent))

    def move(self, token: str, agent: str | None) -> None:
        self.store.change("move_assignment_if_unclaimed", (agent, token))

    def answer(self, token: str, reply: Reply) -> None:
        """In place of an agent, unless one has claimed it meanwhile."""
        self.store.change("answer_assignment_if_unclaimed", (to_json(reply), token))

    def fence(self, token: str, owner: str) -> None:
        """From now on that process can write nothing to the session, so its checkpoint stands still."""
        with self.store.transaction("own"):
            self.store.change("fence_assignment_if_unanswered", (token, owner))

    def cancel(self, token: str, kind: StopKind) -> None:
        self.store.change("cancel_assignment", (kind, token))

    def drop(self, token: str) -> None:
        self.store.send("drop_assignment", (token,))

    # For recovery

    def cancel_all(self, run: Run) -> None:
        with self.store.transaction("own"):
            self.store.change("cancel_assignments", (run.id,))

    def fence_all(self, run: Run) -> None:
        with self.store.transaction("own"):
            self.store.change("fence_assignments", (run.id,))

    # For an agent

    def register(self, agent: AgentRecord) -> None:
        self.store.change("register_agent", asdict(agent))
        self.store.change("drop_work_of_agent", {"name": agent.name})

    def renew(self, agent: AgentRecord) -> bool:
        """False if another process has taken its name."""
        with self.store.transaction("own"):
            return bool(self.store.change("renew_agent_if_owner", asdict(agent)))

    def claim(self, token: str, agent: AgentRecord) -> Claim | None:
        """None if the work has been moved, withdrawn or done."""
        for row in self.store.rows("claim_assignment", {"token": token, "name": agent.name, "owner": agent.owner}):
            work = msgspec.json.decode(row[3], type=Order | Probe)
            return Claim(token, agent.owner, row[1], row[2], work, row[4], row[5], row[6], checkpoint_from(row[7]))
        return None

    def write(
        self, claim: Claim, changes: Callable[[SessionWriter], object], reason: str | None, reply: Reply | None
    ) -> bool:
        """Once only, however often it is tried. False if the agent has been fenced."""
        stamp = reason, reply and to_json(reply), claim.token, claim.owner, claim.last_write
        with self.store.transaction("own"):
            if self.store.change("stamp_assignment_if_owner", stamp):
                changes(SessionWriter(self.store))
            elif self.store.rows("last_write_of_assignment", (claim.token, claim.owner)) != [(claim.last_write + 1,)]:
                return False
        claim.last_write += 1
        return True

    def held_by(self, agent: AgentRecord) -> dict[str, StopKind | None]:
        """Its unanswered claims, each with the cancel that has been asked for."""
        return dict(self.store.rows("assignments_of_owner", (agent.owner,)))

    def has_ended(self, run: int) -> tuple[bool, str | None]:
        """With the prefix of its receipts, once nobody can need those any more."""
        for ended, in_doubt, owner in self.store.rows("run_has_ended", (run,)):
            return ended, owner if ended and not in_doubt else None
        return True, None


def _reply(text: str | None) -> Reply | None:
    return msgspec.json.decode(text, type=Reply) if text else None
