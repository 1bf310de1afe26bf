"""Closes the runs whose runner has died. Every command does this first.

It can be interrupted and repeated, and by several commands at once: the dead owner is shut out first, ending
processes and writing fences can be done twice, and only the last step, one transaction, records anything.
"""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from loadplan.model.states import CANCELLED, LIVE, LOST, OK, Outcome, StepState
from loadplan.repository import owners
from loadplan.repository.agents import Agents
from loadplan.repository.databases import RunDatabases
from loadplan.repository.records import Run, SessionRecord, StepRecord
from loadplan.repository.repository import Repository
from loadplan.repository.writer import RunWriter

if TYPE_CHECKING:
    from loadplan.model.project import ProjectFiles
    from loadplan.operations.inquest import Inquest

DIED = "the process that ran it died"
RECALL_SECONDS = 10


def recover(repository: Repository, files: "ProjectFiles") -> None:
    # A runner's last write may land after its death, so a look that found it unchanged is taken again.
    while dead := repository.dead_runs():
        for run in dead:
            if repository.disown(run):
                _close(repository, files, run)


def _close(repository: Repository, files: "ProjectFiles", run: Run) -> None:
    from loadplan.scenarios.processes import end_processes

    end_processes(f"{run.owner}/")
    steps, replies = repository.steps(run), _recall(Agents(repository.store), run)
    # One that ended in doubt has kept its checkpoint. Its receipt must be read before the run's are pruned.
    sessions = [each for each in repository.sessions(run.instance_id, run.number) if not each.end or each.checkpoint]
    with _inquest(repository, files, run) as inquest:
        outcomes = {each.id: _told(each, replies.get(each.id)) or inquest.outcome(each.checkpoint) for each in sessions}
        now = time.time()
        for step in steps:
            _abandon(step.state, now)
        with repository.repairing(run) as writer:
            if not writer:
                return
            writer.save_steps((step.position, step.state) for step in steps)
            _record(repository, writer, sessions, outcomes, steps, now)
            writer.end("error", LOST, f"{DIED} (process {run.pid} on {run.agent})", now)
        if not RunDatabases(repository.store).has_receipts(run):
            inquest.prune_if_settled(outcomes.values(), run.owner)
    owners.forget(run.lock)


def _recall(agents: Agents, run: Run) -> dict[int | None, Outcome]:
    """Have agents cancel the run's sessions, and fence those that do not answer. Returns the answers by session."""
    if not agents.assignments(run):
        return {}
    agents.cancel_all(run)
    deadline = time.monotonic() + RECALL_SECONDS
    while time.monotonic() < deadline:
        working = {each.owner for each in agents.assignments(run) if not each.reply}
        if not any(agent.is_alive and agent.owner in working for agent in agents.all().values()):
            break
        time.sleep(0.05)
    agents.fence_all(run)
    return {each.session: each.reply.outcome for each in agents.assignments(run) if each.reply}


def _told(session: SessionRecord, reply: Outcome | None) -> Outcome | None:
    """An agent's word stands, unless it had to end work whose effect no receipt can tell."""
    if not reply or reply.return_code != CANCELLED:
        return reply
    if session.checkpoint and not session.checkpoint.doubt:
        progress = reply.progress or session.checkpoint.progress
        return replace(reply, return_code=LOST, error=f"its agent cancelled it, as {DIED}.", progress=progress)
    return None


def _inquest(repository: Repository, files: "ProjectFiles", run: Run, db: str | None = None) -> "Inquest":
    from loadplan.operations.inquest import Inquest

    instance = repository.instance(run.instance_id)
    return Inquest(files, db or (instance.arguments.db if instance else None))


def settle_later(repository: Repository, files: "ProjectFiles", run: Run, db: str | None) -> dict[str, str]:
    """Ask again about the sessions of an ended run whose receipts could not be read. Returns those still in doubt."""
    if not repository.has_sessions_in_doubt(run):
        return {}
    sessions = [session for session in repository.sessions(run.instance_id, run.number) if session.checkpoint]
    with _inquest(repository, files, run, db) as inquest:
        outcomes = {session.id: inquest.outcome(session.checkpoint) for session in sessions}
        with repository.repairing(run) as writer:
            # Whoever settled one meanwhile may have pruned its receipt, which to us then looked like none.
            still = {each.id for each in repository.sessions(run.instance_id, run.number) if each.checkpoint}
            sessions = [session for session in sessions if session.id in still]
            if writer:
                _record(repository, writer, sessions, outcomes, repository.steps(run), run.end or time.time())
        if writer and not RunDatabases(repository.store).has_receipts(run):
            inquest.prune_if_settled(outcomes.values(), run.owner)
        return {
            each.step: inquest.obstacles[each.checkpoint.token]
            for each in sessions
            if each.checkpoint and outcomes[each.id].unsettled
        }


def _abandon(state: StepState, now: float) -> None:
    if state.status in LIVE and state.start is None:
        state.status, state.reason = "not_run", DIED
    elif state.status in LIVE:
        state.status, state.return_code, state.error = "error", state.return_code or LOST, state.error or DIED
        state.reason, state.end = None, now


def _record(
    repository: Repository,
    writer: RunWriter,
    sessions: list[SessionRecord],
    outcomes: Mapping[int, Outcome],
    steps: list[StepRecord],
    now: float,
) -> None:
    for session in sessions:
        outcome, state = outcomes[session.id], steps[session.position].state
        writer.settle_tasks(session.id, outcome, now)
        writer.end_session(session.id, outcome, now)
        state.status = "error" if outcome.return_code != OK else "warning" if outcome.error else "done"
        state.reason = "its receipt shows that it had committed" if outcome.return_code == OK else None
        state.return_code, state.error = outcome.return_code, outcome.error
        state.counts, state.progress = outcome.counts, outcome.progress
        state.values = {**(state.values or {}), **outcome.values} or None
        succeeded = outcome.return_code == OK
        state.absorbed = "ignored" if succeeded and outcome.has_gap else state.absorbed
        writer.save_steps([(session.position, state)])
        # A step whose failure was passed over may go by the same value. A restart can tell, and stores it if not.
        keeps = succeeded and state.values and all(each.state.absorbed in (None, "marked done") for each in steps)
        if keeps and (instance := repository.instance(writer.run.instance_id)):
            tree = repository.tree(instance)
            for step in (step for step in tree.steps() if step.name == session.step):
                writer.keep_values(tree.scopes[step.scope], step.name, state)
