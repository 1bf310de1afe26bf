"""The repository's verbs."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import asdict

from loadplan.model.errors import LoadplanError
from loadplan.model.states import Absorbed, Checkpoint, Counts, Outcome, Progress, RunStatus, StepState, StopKind, Task
from loadplan.model.tree import Tree
from loadplan.repository.records import Arguments, Instance, Mark, Run, SessionRecord, StepRecord, Switch
from loadplan.repository.store import Store

_Memory = tuple[dict[str, str | None] | None, str | None, Progress | None, Absorbed | None]


class DisownedError(LoadplanError):
    """The run has been closed by someone who took its runner for dead."""


def _json(value: object) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()


class Repository:
    """Each verb is one transaction, or part of the one that `transaction` or `writing` has open."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.transaction = store.transaction

    @contextmanager
    def writing(self, run: Run) -> Iterator["RunWriter"]:
        """The only way to change a run: one transaction, and only while `run.owner` still owns it."""
        with self.transaction():
            self.requested_stop(run)
            yield RunWriter(self.store, run)

    def requested_stop(self, run: Run) -> StopKind | None:
        if not (rows := self.store.rows("stop_of_run_if_owner", (run.id, run.owner))):
            raise DisownedError(f"run {run.number} of instance {run.instance_id} was closed by another process.")
        stop: StopKind | None = rows[0][0] or None
        return stop

    # Instances

    def add_instance(self, instance: Instance, tree: Tree) -> None:
        """Gives it its id."""
        with self.transaction():
            instance.tree = _add_text(self.store, tree.freeze())
            fields = asdict(instance) | {"arguments": _json(instance.arguments), "values": _json(instance.values)}
            instance.id = self.store.rows("add_instance", fields)[0][0]

    def instance(self, number: int | None) -> Instance | None:
        for row in self.store.rows("instance", {"id": number}):
            arguments, values = msgspec.json.decode(row[5], type=Arguments), msgspec.json.decode(row[6])
            return Instance(
                row[0], row[1], row[2], row[3], row[4], arguments, values, row[7], row[8], bool(row[9]), *row[10:]
            )
        return None

    def latest_instance(self, project: str, plan: str | None, context: str | None) -> Instance | None:
        return self.instance(
            self.store.rows("latest_instance", {"project": project, "plan": plan, "context": context or ""})[0][0]
        )

    def latest_like(self, instance: Instance) -> Instance | None:
        """The latest admitted instance with the same plan, context and arguments."""
        key = _plan_key(instance) | {"work": instance.work}
        return next((self.instance(number) for (number,) in self.store.rows("latest_admitted_like", key)), None)

    def plans(self, project: str) -> list[str]:
        return [plan for (plan,) in self.store.rows("plans", {"project": project})]

    def tree(self, instance: Instance) -> Tree:
        return Tree.thaw(self.text(instance.tree))

    def add_text(self, body: str) -> str:
        """Returns its digest."""
        with self.transaction():
            return _add_text(self.store, body)

    def text(self, digest: str) -> str:
        body: str = self.store.rows("text", {"digest": digest})[0][0]
        return body

    # Runs

    def add_run(self, run: Run, steps: Iterable[StepRecord], locks: Iterable[str]) -> None:
        """Gives it its id. It starts as `waiting`, with the steps that it takes over already in place."""
        with self.transaction():
            run.id = self.store.rows("add_run", asdict(run))[0][0]
            self.store.change_many("add_lock", ((run.id, name) for name in locks))
            RunWriter(self.store, run).add_steps(steps)

    def run(self, instance: int, number: int | None = None) -> Run | None:
        """That run, or the latest."""
        return next((Run(*row) for row in self.store.rows("run", {"instance_id": instance, "number": number})), None)

    def latest_run(self, instance: Instance) -> Run:
        run = self.run(instance.id)
        assert run  # an instance is added together with its first run
        return run

    def live_runs(self) -> list[Run]:
        return [Run(*row) for row in self.store.rows("live_runs")]

    def recent_runs(
        self, project: str, plan: str | None, context: str | None, limit: int
    ) -> list[tuple[str, str | None, Run]]:
        """With their plans and contexts, newest first."""
        rows = self.store.rows(
            "recent_runs", {"project": project, "plan": plan, "context": context or "", "limit": limit}
        )
        return [(plan, context, Run(*run)) for plan, context, *run in rows]

    def rival(self, run: Run) -> tuple[str, str, int] | None:
        """The lock, plan and instance of a conflicting run that is running, or has waited longer."""
        return next(iter(self.store.rows("rival", {"id": run.id})), None)

    def request_stop(self, run: Run, stop: StopKind, actor: str) -> bool:
        """False if the run has ended."""
        with self.transaction():
            return bool(self.store.change("request_stop_if_live", {"id": run.id, "stop": stop, "actor": actor}))

    # Steps and logs

    def steps(self, run: Run) -> list[StepRecord]:
        return [
            StepRecord(row[0], row[1], row[2], row[3], bool(row[4]), _state(row[5:]))
            for row in self.store.rows("steps", {"id": run.id})
        ]

    def history(self, instance: Instance, instances: int) -> list[tuple[str, float, int | None]]:
        """The step, seconds and rows of each successful session in the plan's last instances before this one."""
        window = {"before": instance.id or 2**62, "instances": instances}
        return self.store.rows("recent_sessions_done", _plan_key(instance) | window)

    def sessions(self, instance: int, number: int | None = None, after: int = 0) -> list[SessionRecord]:
        sessions = []
        for row in self.store.rows("sessions", {"instance_id": instance, "number": number, "after": after}):
            sessions.append(session := SessionRecord(*row[:14]))
            session.checkpoint = msgspec.json.decode(row[10], type=Checkpoint) if row[10] else None
            session.counts = Counts(*row[14:])
        return sessions

    def tasks(self, session: int) -> list[Task]:
        rows = self.store.rows("tasks", {"id": session})
        return [Task(row[0], row[1], row[2], row[3], row[4], row[5], Counts(*row[7:]), row[6]) for row in rows]

    def output(self, session: int) -> str:
        return "".join(text for (text,) in self.store.rows("output", {"id": session}))

    # What operators decide

    def mark_done(self, instance: Instance, step: str, actor: str) -> None:
        with self.transaction():
            self.store.change("add_mark", {"instance_id": instance.id, "step": step, "actor": actor, "at": time.time()})

    def marks(self, instance: Instance) -> dict[str, Mark]:
        return {step: Mark(by, at) for step, by, at in self.store.rows("marks", {"instance_id": instance.id})}

    def switch(self, project: str, plan: str, step: str, enabled: bool | None, actor: str) -> None:
        """None hands the step back to its file."""
        fields = {"project": project, "plan": plan, "step": step, "enabled": enabled, "actor": actor}
        with self.transaction():
            self.store.change("drop_switch" if enabled is None else "set_switch", fields)

    def switches(self, project: str, plan: str) -> dict[str, Switch]:
        rows = self.store.rows("switches", {"project": project, "plan": plan})
        return {step: Switch(bool(enabled), by) for step, enabled, by in rows}

    def audit(
        self, actor: str, action: str, project: str, plan: str, instance: int | None, step: str | None = None
    ) -> None:
        fields = {"actor": actor, "action": action, "project": project, "plan": plan, "instance_id": instance}
        with self.transaction():
            self.store.change("audit", fields | {"step": step, "at": time.time()})


class RunWriter:
    """The changes that a run's owner can make."""

    def __init__(self, store: Store, run: Run) -> None:
        self.store, self.run = store, run

    def explain(self, reason: str | None) -> None:
        self.store.change("explain_run", {"id": self.run.id, "reason": reason})

    def admit(self) -> None:
        self.store.change("admit_run", {"id": self.run.id})
        self.store.change("admit_instance", {"id": self.run.instance_id})

    def end(self, status: RunStatus, return_code: str, error: str | None, end: float) -> None:
        fields = {"id": self.run.id, "status": status, "return_code": return_code, "error": error, "end": end}
        self.store.change("end_run", fields)
        self.store.change("drop_locks", {"id": self.run.id})

    def replace_tree(self, tree: Tree, steps: Iterable[StepRecord], claims: str) -> None:
        """Before any step has started."""
        self.store.change("replace_tree", {"id": self.run.instance_id, "tree": _add_text(self.store, tree.freeze())})
        self.store.change("replace_claims", {"id": self.run.id, "claims": _add_text(self.store, claims)})
        self.store.change("drop_steps", {"id": self.run.id})
        self.add_steps(steps)

    def save_clock(self, load_timestamp: str | None, load_date: str | None) -> None:
        self.store.change(
            "save_clock", {"id": self.run.instance_id, "load_timestamp": load_timestamp, "load_date": load_date}
        )

    def add_steps(self, steps: Iterable[StepRecord]) -> None:
        run = self.run.id
        rows = ((*_columns(s.state), run, s.position, s.name, s.kind, s.parent, s.in_handler) for s in steps)
        self.store.change_many("add_step", rows)

    def save_steps(self, states: Iterable[tuple[int, StepState]]) -> None:
        self.store.change_many("save_step", ((*_columns(state), self.run.id, position) for position, state in states))

    def add_code(self, text: str) -> str:
        return _add_text(self.store, text)

    def open_session(self, new: SessionRecord) -> int:
        fields = (new.position, new.attempt, new.place, new.code, new.connection, new.keywords, new.start)
        number: int = self.store.rows("open_session", (self.run.id, *fields, new.checkpoint and _json(new.checkpoint)))[
            0
        ][0]
        return number

    def save_checkpoint(self, session: int, checkpoint: Checkpoint) -> None:
        self.store.change("save_checkpoint", (_json(checkpoint), session))

    def end_session(self, session: int, outcome: Outcome, end: float) -> None:
        self.store.change("end_session", (end, outcome.return_code, outcome.error, *outcome.counts.numbers(), session))

    def save_tasks(self, session: int, tasks: Iterable[Task]) -> None:
        rows = (
            (session, t.number, t.place, t.code, t.start, t.end, t.status, t.error, *t.counts.numbers()) for t in tasks
        )
        self.store.change_many("save_task", rows)

    def end_running_tasks(self, session: int, error: str, end: float) -> None:
        self.store.change("end_running_tasks", {"id": session, "error": error, "end": end})

    def add_output(self, session: int, text: str) -> None:
        self.store.change("add_output", (session, text))


def _add_text(store: Store, body: str) -> str:
    digest = sha256(body.encode()).hexdigest()[:32]
    store.change("add_text", {"digest": digest, "body": body})
    return digest


def _plan_key(instance: Instance) -> dict[str, Any]:
    return {"project": instance.project, "plan": instance.plan, "context": instance.context or ""}


def _columns(state: StepState) -> tuple[Any, ...]:
    memory: _Memory = (state.values, state.branch, state.progress, state.absorbed)
    result = (state.status, state.reason, state.return_code, state.error, state.attempt, state.session_id)
    return (
        *result,
        state.queued,
        state.start,
        state.end,
        _json(memory) if any(memory) else None,
        *state.counts.numbers(),
    )


def _state(row: tuple[Any, ...]) -> StepState:
    state = StepState(row[0], row[1], row[2], row[3], row[4], row[5], Counts(*row[10:]), row[6], row[7], row[8])
    if row[9]:
        state.values, state.branch, state.progress, state.absorbed = msgspec.json.decode(row[9], type=_Memory)
    return state
