"""Closes the runs whose runner has died. Every command does this first; it can be interrupted and repeated."""

import time
from contextlib import suppress

from loadplan.model.states import LOST, UNKNOWN_OUTCOME, Outcome, StepState
from loadplan.repository import owners
from loadplan.repository.records import Run, SessionRecord
from loadplan.repository.repository import DisownedError, Repository

_DIED = "the process that ran it died"


def recover(repository: Repository) -> None:
    for run in repository.live_runs():
        if not owners.is_alive(repository.store.owners, run.owner):
            with suppress(DisownedError):  # it has just ended, or another command has closed it
                _close(repository, run)


def _close(repository: Repository, run: Run) -> None:
    from loadplan.scenarios.processes import end_processes

    repository.requested_stop(run)
    end_processes(f"{run.owner}/")
    steps, now = repository.steps(run), time.time()
    sessions = [session for session in repository.sessions(run.instance_id, run.number) if session.end is None]
    outcomes = {session.position: _settle(session, steps[session.position].state) for session in sessions}
    for step in steps:
        state = step.state
        if outcome := outcomes.get(step.position):
            state.counts, state.progress = outcome.counts, outcome.progress
            state.status, state.return_code, state.error = "error", outcome.return_code, outcome.error
        elif state.status in ("waiting", "queued", "running") and state.start is None:
            state.status, state.reason = "not_run", _DIED
            continue
        elif state.status in ("waiting", "queued", "running"):
            state.status, state.return_code, state.error = "error", state.return_code or LOST, state.error or _DIED
        else:
            continue
        state.reason, state.end = None, now
    with repository.writing(run) as writer:
        for session in sessions:
            writer.end_running_tasks(session.id, _DIED, now)
            writer.end_session(session.id, outcomes[session.position], now)
        writer.save_steps((step.position, step.state) for step in steps)
        writer.end("error", LOST, f"{_DIED} (process {run.pid} on {run.agent})", now)
    owners.forget(repository.store.owners, run.owner)


def _settle(session: SessionRecord, state: StepState) -> Outcome:
    progress = session.checkpoint.progress if session.checkpoint else state.progress
    message = f"{_DIED}, and its work may or may not have taken effect. Look at the data before a restart."
    return Outcome(UNKNOWN_OUTCOME, message, progress=progress)
