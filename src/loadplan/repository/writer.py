"""The changes that a run's owner can make."""

from collections.abc import Iterable
from hashlib import sha256

from msgspec.structs import replace

from loadplan.model.states import OK, UNKNOWN_OUTCOME, Checkpoint, Outcome, RunStatus, StepState, Task
from loadplan.model.tree import Scope, Tree
from loadplan.model.values import is_lower
from loadplan.repository.kept_values import KeptValues, StoredValue, ValueKey
from loadplan.repository.last_loads import make_latest
from loadplan.repository.records import Run, SessionRecord, StepRecord, state_columns, state_from, to_json
from loadplan.repository.store import Store


class SessionWriter:
    """Those that an agent can make too, to the sessions that it has claimed."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def save_checkpoint(self, session: int, checkpoint: Checkpoint | None) -> None:
        self.store.send("save_checkpoint", (checkpoint and to_json(checkpoint), session))

    def save_tasks(self, session: int, tasks: Iterable[Task]) -> None:
        self.store.send_many("save_task", ((session, *_task_columns(task)) for task in tasks))

    def add_output(self, session: int, text: str) -> None:
        self.store.send("add_output", (session, text))


class RunWriter(SessionWriter):
    def __init__(self, store: Store, run: Run) -> None:
        self.store, self.run = store, run
        self.number = run.last_write + 1  # of this write

    def explain(self, reason: str | None) -> None:
        self.store.change("explain_run", {"id": self.run.id, "reason": reason})

    def admit(self) -> None:
        self.store.change("admit_run", {"id": self.run.id})
        self.store.change("admit_instance", {"id": self.run.instance_id, "run": self.run.id})
        make_latest(self.store, self.run)

    def end(self, status: RunStatus, return_code: str, error: str | None, end: float) -> None:
        fields = {"id": self.run.id, "status": status, "return_code": return_code, "error": error, "end": end}
        if status != "error":
            self.store.send("close_instance", (self.run.instance_id,))
        self.store.change("end_run", fields)
        self.store.change("drop_locks", {"id": self.run.id})
        self.store.change("drop_assignments", {"id": self.run.id})

    def replace_tree(self, tree: Tree, steps: Iterable[StepRecord], claims: str) -> None:
        """Before any step has started."""
        self.store.change("replace_tree", {"id": self.run.instance_id, "tree": add_text(self.store, tree.freeze())})
        self.run.claims = add_text(self.store, claims)
        self.store.change("replace_claims", {"id": self.run.id, "claims": self.run.claims})
        self.store.change("drop_steps", {"id": self.run.id})
        self.add_steps(steps)
        make_latest(self.store, self.run)  # a selection may now reach more steps
        self.explain(None)

    def save_clock(self, load_timestamp: str | None, load_date: str | None) -> None:
        self.store.change(
            "save_clock", {"id": self.run.instance_id, "load_timestamp": load_timestamp, "load_date": load_date}
        )

    def add_steps(self, steps: Iterable[StepRecord]) -> None:
        run = self.run.id
        rows = (
            (*state_columns(s.state), run, s.position, s.name, s.kind, s.parent, s.in_handler, self.number)
            for s in steps
        )
        self.store.send_many("add_step", rows)

    def save_steps(self, states: Iterable[tuple[int, StepState]]) -> None:
        self.store.send_many(
            "save_step", ((*state_columns(state), self.number, self.run.id, position) for position, state in states)
        )

    def add_code(self, text: str) -> str:
        return add_text(self.store, text)

    def open_session(self, new: SessionRecord) -> int:
        fields = (new.position, new.attempt, new.place, new.code, new.connection, new.keywords, new.start)
        row = (self.run.id, *fields, new.checkpoint and to_json(new.checkpoint))
        return self.store.insert("open_session", new.id or None, row)

    def end_session(self, session: int, outcome: Outcome, end: float) -> None:
        self.store.send(
            "end_session",
            (outcome.unsettled, end, outcome.return_code, outcome.error, *outcome.counts.numbers(), session),
        )

    def settle_tasks(self, session: int, outcome: Outcome, end: float) -> None:
        """Of a session that could not record its own end. With an unknown outcome, uncommitted tasks stay in doubt."""
        if outcome.committed:
            self.store.change("commit_tasks", {"id": session, "token": outcome.committed, "end": end})
        if outcome.return_code != UNKNOWN_OUTCOME:
            self.store.change("roll_back_tasks", {"id": session})
        status = "done" if outcome.return_code == OK else "error"
        self.store.change("end_running_tasks", {"id": session, "status": status, "end": end})

    def drop_log(self, session: int, *, only_tasks: bool) -> None:
        for name in ("drop_tasks",) if only_tasks else ("drop_tasks", "drop_output", "unlog_session"):
            self.store.change(name, {"id": session})

    def keep_values(self, scope: Scope, step: str, state: StepState) -> None:
        """In the commit that records the step's success, so a watermark moves exactly when its load has.

        A step that was done previously stores what it had held back, but never over a value as new or newer.
        A lower bound that it would move back stays where it is, and the step says so.
        """
        notes = []
        for name, value in (state.values or {}).items():
            if (variable := scope.variables.get(name)) and variable.keep:
                kept = KeptValues(self.store)
                key = kept.key_for(self.run, scope.context or "", variable.home, name)
                stored = kept.value(key)
                if stored and state.status == "done_previously" and stored.at >= (state.end or 0):
                    continue
                before = stored.value if stored else variable.default
                if before and is_lower(value, before, variable.type) and not self._may_lower(key, step, value, stored):
                    notes.append(f"{name} stays at {before}, as going back to {value or 'null'} would load rows again")
                    value = before
                new = StoredValue(value, self.run.instance_id, state.end or 0)
                kept.add(key, new, step, keeps_history=variable.keep == "history")
        for position, name, saved in self._steps() if notes else ():
            if name == step:
                self.save_steps([(position, replace(saved, reason="; ".join(notes)))])

    def _may_lower(self, key: ValueKey, step: str, value: str | None, stored: StoredValue | None) -> bool:
        tracking = KeptValues(self.store).tracking(key)
        if not (tracking and (bound := tracking.lower_bound)) or (bound.is_given and not stored):
            return True
        return bound.may_fall(step, value, {name for _, name, state in self._steps() if state.return_code == OK})

    def _steps(self) -> list[tuple[int, str, StepState]]:
        return [(row[0], row[1], state_from(row[5:])) for row in self.store.rows("steps", {"id": self.run.id})]

    def replace_startup_values(self, values: dict[str, str]) -> None:
        self.store.change("replace_startup_values", {"id": self.run.instance_id, "values": to_json(values)})


def _task_columns(task: Task) -> tuple[object, ...]:
    result = task.start, task.end, task.status, task.error, task.uncommitted
    return task.number, task.place, task.name, task.code, *result, *task.counts.numbers()


def text_digest(body: str) -> str:
    return sha256(body.encode()).hexdigest()[:32]


def add_text(store: Store, body: str) -> str:
    digest = text_digest(body)
    store.send("add_text", (digest, body))
    return digest
