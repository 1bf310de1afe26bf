"""Closes the runs whose runner has died. Every command does this first.

It can be interrupted and repeated, and by several commands at once: the dead owner is shut out first, ending
processes and writing fences can be done twice, and only the last step, one transaction, records anything.
"""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from loadplan.model.states import LIVE, LOST, OK, Outcome, StepState
from loadplan.repository import owners
from loadplan.repository.records import Run, SessionRecord, StepRecord
from loadplan.repository.repository import Repository
from loadplan.repository.writer import RunWriter

if TYPE_CHECKING:
    from loadplan.model.project import ProjectFiles

DIED = "the process that ran it died"


def recover(repository: Repository, files: "ProjectFiles") -> None:
    # A runner's last write may land after its death, so a look that found it unchanged is taken again.
    while dead := repository.dead_runs():
        for run in dead:
            if repository.disown(run):
                _close(repository, files, run)


def _close(repository: Repository, files: "ProjectFiles", run: Run) -> None:
    from loadplan.operations.inquest import Inquest
    from loadplan.scenarios.processes import end_processes

    end_processes(f"{run.owner}/")
    steps = repository.steps(run)
    # One that ended in doubt has kept its checkpoint. Its receipt must be read before the run's are pruned.
    sessions = [each for each in repository.sessions(run.instance_id, run.number) if not each.end or each.checkpoint]
    with Inquest(repository, files, run) as inquest:
        outcomes, now = {session.id: inquest.outcome(session) for session in sessions}, time.time()
        for step in steps:
            _abandon(step.state, now)
        with repository.repairing(run) as writer:
            if not writer:
                return
            writer.save_steps((step.position, step.state) for step in steps)
            _record(repository, writer, sessions, outcomes, steps, now)
            writer.end("error", LOST, f"{DIED} (process {run.pid} on {run.agent})", now)
        inquest.prune_if_settled(outcomes.values())
    owners.forget(run.lock)


def settle_later(repository: Repository, files: "ProjectFiles", run: Run, db: str | None) -> dict[str, str]:
    """Ask again about the sessions of an ended run whose receipts could not be read. Returns those still in doubt."""
    sessions = [session for session in repository.sessions(run.instance_id, run.number) if session.checkpoint]
    if not sessions:
        return {}
    from loadplan.operations.inquest import Inquest

    with Inquest(repository, files, run, db) as inquest:
        outcomes = {session.id: inquest.outcome(session) for session in sessions}
        with repository.repairing(run) as writer:
            # Whoever settled one meanwhile may have pruned its receipt, which to us then looked like none.
            still = {each.id for each in repository.sessions(run.instance_id, run.number) if each.checkpoint}
            sessions = [session for session in sessions if session.id in still]
            if writer:
                _record(repository, writer, sessions, outcomes, repository.steps(run), run.end or time.time())
        if writer:
            inquest.prune_if_settled(outcomes.values())
        return {session.step: inquest.obstacles[session.id] for session in sessions if outcomes[session.id].unsettled}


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
        writer.end_running_tasks(session.id, "done" if outcome.return_code == OK else "error", now)
        writer.end_session(session.id, outcome, now)
        state.status = "error" if outcome.return_code != OK else "warning" if outcome.error else "done"
        state.reason = "its receipt shows that it had committed" if outcome.return_code == OK else None
        state.return_code, state.error = outcome.return_code, outcome.error
        state.counts, state.progress = outcome.counts, outcome.progress
        state.values = {**(state.values or {}), **outcome.values} or None
        succeeded = outcome.return_code == OK
        state.absorbed = "ignored" if succeeded and outcome.has_gap else state.absorbed
        writer.save_steps([(session.position, state)])
        keeps = succeeded and state.values and not outcome.has_gap
        if keeps and (instance := repository.instance(writer.run.instance_id)):
            tree = repository.tree(instance)
            for step in (step for step in tree.steps() if step.name == session.step):
                writer.keep_values(tree.scopes[step.scope], step.name, state)
