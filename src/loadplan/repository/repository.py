"""The repository's verbs."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import asdict

from loadplan.model.errors import LoadplanError
from loadplan.model.states import SUCCEEDED, Counts, StopKind, Task
from loadplan.model.tree import Tree
from loadplan.repository import owners
from loadplan.repository.kept_values import KeptValues, ValueKey
from loadplan.repository.records import (
    Arguments,
    Instance,
    InstanceAge,
    Mark,
    Run,
    SessionRecord,
    StepRecord,
    Switch,
    session_from,
    state_from,
    to_json,
)
from loadplan.repository.store import Access, Store, UnmetError
from loadplan.repository.writer import RunWriter, add_text


class DisownedError(LoadplanError):
    def __init__(self, run: Run) -> None:
        super().__init__(
            f"run {run.number} of instance {run.instance_id} was closed by another process, "
            f"which took this one for dead. See 'loadplan status {run.instance_id}'."
        )


class Repository:
    """Each verb is one transaction, or part of the one that `transaction` has open."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.transaction = store.transaction

    def write(self, run: Run, changes: Callable[[RunWriter], object], access: Access = "own") -> None:
        """How a runner changes its run: in one transaction, once only, and only while it is the owner.

        After an outage `changes` is called again, and has no effect there if its first call did commit.
        """

        def attempt() -> None:
            try:
                with self.transaction(access):
                    self.store.require("stamp_write_if_owner", (run.id, run.owner, run.last_write))
                    changes(RunWriter(self.store, run))
            except UnmetError:
                if self.store.rows("last_write", (run.id,)) != [(run.last_write + 1,)]:
                    raise DisownedError(run) from None

        self.store.patiently(attempt)
        run.last_write += 1

    def reserve_session(self) -> int:
        """The id for a session that is about to be opened, or 0 if opening gives it one."""
        return self.store.reserve("lp_sessions") or 0

    def requested_stop(self, run: Run) -> StopKind | None:
        if not (rows := self.store.rows("stop_of_run_if_owner", (run.id, run.owner))):
            raise DisownedError(run)
        stop: StopKind | None = rows[0][0] or None
        return stop

    def disown(self, run: Run) -> bool:
        """From now on its runner can write nothing. False if it has ended, or been heard from, since `run` was read."""
        with self.transaction("own"):
            return bool(self.store.change("disown_if_unheard", {"id": run.id, "last_write": run.last_write}))

    @contextmanager
    def repairing(self, run: Run) -> Iterator[RunWriter | None]:
        """How recovery changes a run that has no owner. None if someone else has closed or restarted it meanwhile."""
        with self.transaction():
            latest = self.run(run.instance_id)
            unchanged = latest and (latest.id, latest.end) == (run.id, run.end) and (latest.disowned or latest.end)
            yield RunWriter(self.store, run) if unchanged else None

    # Instances

    def add_instance(self, instance: Instance, tree: Tree) -> None:
        """Gives it its id."""
        with self.transaction():
            instance.tree = add_text(self.store, tree.freeze())
            fields = asdict(instance) | {"arguments": to_json(instance.arguments), "values": to_json(instance.values)}
            instance.id = self.store.rows("add_instance", fields)[0][0]

    def instance(self, number: int | None) -> Instance | None:
        for row in self.store.rows("instance", {"id": number}):
            arguments, values = msgspec.json.decode(row[5], type=Arguments), msgspec.json.decode(row[6])
            instance = Instance(row[0], row[1], row[2], row[3], row[4], arguments, values, *row[7:])
            instance.admitted, instance.is_open = bool(instance.admitted), bool(instance.is_open)
            return instance
        return None

    def latest_instance(self, project: str, plan: str | None, context: str | None) -> Instance | None:
        key = {"project": project, "plan": plan, "context": context or ""}
        found = self.store.rows("latest_instance" if plan is None else "latest_instance_of_plan", key)
        return self.instance(found[0][0]) if found else None

    def plans(self, project: str) -> list[str]:
        return [plan for (plan,) in self.store.rows("plans", {"project": project})]

    def tree(self, instance: Instance) -> Tree:
        return Tree.thaw(self.text(instance.tree))

    def add_text(self, body: str) -> str:
        """Returns its digest."""
        with self.transaction():
            return add_text(self.store, body)

    def text(self, digest: str) -> str:
        body: str = self.store.rows("text", {"digest": digest})[0][0]
        return body

    # Runs

    def add_run(self, run: Run, steps: Iterable[StepRecord], locks: Iterable[str]) -> None:
        """Gives it its id. It starts as `waiting`, with the steps that it takes over already in place."""
        with self.transaction():
            run.id = self.store.rows("add_run", asdict(run))[0][0]
            self.store.send_many("add_lock", ((run.id, name) for name in locks))
            RunWriter(self.store, run).add_steps(steps)

    def run(self, instance: int, number: int | None = None) -> Run | None:
        """That run, or the latest."""
        return next((Run(*row) for row in self.store.rows("run", {"instance_id": instance, "number": number})), None)

    def run_by_key(self, key: str) -> Run | None:
        return next((Run(*row) for row in self.store.rows("run_by_key", {"key": key})), None)

    def latest_run(self, instance: Instance) -> Run:
        run = self.run(instance.id)
        assert run  # an instance is added together with its first run
        return run

    def live_runs(self) -> list[Run]:
        return [Run(*row) for _, *row in self.store.rows("live_runs")]

    def dead_runs(self) -> list[Run]:
        """Those that have not ended, and whose runners are gone."""
        runs = ((Run(*row), lease_holds) for lease_holds, *row in self.store.rows("live_runs"))
        return [run for run, lease_holds in runs if not owners.is_alive(self.store, run, lease_holds)]

    def rivals(self, run: Run) -> list[tuple[str, str, int]]:
        """The lock, plan and instance of each conflict with a run that is running, or has waited longer."""
        return self.store.rows("rivals", {"id": run.id})

    def request_stop(self, run: Run, stop: StopKind, actor: str) -> bool:
        """False if the run has ended."""
        with self.transaction():
            return bool(self.store.change("request_stop_if_live", {"id": run.id, "stop": stop, "actor": actor}))

    # Steps and logs

    def steps(self, run: Run) -> list[StepRecord]:
        return [
            StepRecord(row[0], row[1], row[2], row[3], bool(row[4]), state_from(row[5:]))
            for row in self.store.rows("steps", {"id": run.id})
        ]

    def history(self, instance: Instance, instances: int) -> list[tuple[str, float, int | None]]:
        """The step, seconds and rows of each successful session in the plan's last instances before this one."""
        window = {"before": instance.id or 2**62, "instances": instances}
        return self.store.rows("recent_sessions_done", _plan_key(instance) | window)

    def sessions(self, instance: int, number: int | None = None, after: int = 0) -> list[SessionRecord]:
        rows = self.store.rows("sessions", {"instance_id": instance, "number": number, "after": after})
        return list(map(session_from, rows))

    def has_sessions_in_doubt(self, run: Run) -> bool:
        return bool(self.store.rows("has_sessions_in_doubt", {"id": run.id}))

    def tasks(self, session: int, after: int = -1, limit: int = 2**31) -> list[Task]:
        rows = self.store.rows("tasks", {"id": session, "after": after, "limit": limit})
        tasks = []
        for row in rows:
            task = Task(row[0], row[1], row[2], row[3], row[4], row[5], Counts(*row[7:12]), row[6], name=row[12])
            if row[13]:  # it is in doubt
                task.status, task.counts = "unknown", Counts()
            tasks.append(task)
        return tasks

    def output(self, session: int) -> str:
        return "".join(text for (text,) in self.store.rows("output", {"id": session}))

    def kept_value(self, project: str, context: str | None, home: str, name: str) -> tuple[str | None, int] | None:
        """For the project's own databases, with the instance that stored it. None if there is none."""
        stored = KeptValues(self.store).value(ValueKey(project, context or "", "", home, name))
        return (stored.value, stored.instance) if stored else None

    # Purging

    def instance_ages(self, project: str, plan: str | None) -> list[InstanceAge]:
        """Oldest first."""
        return [InstanceAge(*row) for row in self.store.rows("instance_ages", {"project": project, "plan": plan})]

    def drop_instance(self, number: int, before: float) -> bool:
        """False if it has had a run since that time, or has the run that v_lastload shows."""
        with self.transaction():
            return bool(self.store.change("drop_instance_if_idle", {"id": number, "before": before}))

    def drop_logs(self, number: int, before: float) -> bool:
        """Of an instance's sessions; their results stay. False if there were none."""
        with self.transaction():
            if found := self.store.change("unlog_instance", {"id": number, "before": before}):
                for name in ("drop_unlogged_tasks", "drop_unlogged_output"):
                    self.store.change(name, {"id": number})
        return bool(found)

    def drop_unused_texts(self) -> None:
        """Only while no run is live, since one may be about to use a text that it found stored."""
        with self.transaction():
            self.store.change("drop_unused_texts_if_idle", ())
            self.store.change("drop_unused_outlines", ())

    # What operators decide

    def mark_done(self, instance: Instance, step: str, actor: str) -> None:
        with self.transaction():
            run, now, covered = self.latest_run(instance), time.time(), {step}
            self.store.change("add_mark", {"instance_id": instance.id, "step": step, "actor": actor, "at": now})
            for each in self.steps(run):  # a parent comes before its children
                if each.parent in covered and not each.in_handler and each.state.status not in SUCCEEDED:
                    covered.add(each.name)
            self.store.send_many("add_marked_step", ((instance.id, name, run.number, actor, now) for name in covered))

    def drop_marks(self, instance: Instance, steps: Iterable[str]) -> None:
        for step in steps:
            for statement in ("drop_mark", "drop_marked_step"):
                self.store.change(statement, {"instance_id": instance.id, "step": step})

    def marked_steps(self, run: Run) -> dict[str, Mark]:
        """The steps that were marked before this run or right after it, with the unfinished steps inside them."""
        rows = self.store.rows("marked_steps", {"instance_id": run.instance_id, "number": run.number})
        return {step: Mark(by, at) for step, by, at in rows}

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

    def is_execution(self) -> bool:
        return self.store.rows("setting", {"name": "kind"}) == [("execution",)]

    def set_kind(self, kind: str) -> None:
        with self.transaction():
            self.store.change("set_setting", {"name": "kind", "value": kind})

    def audit(
        self,
        actor: str,
        action: str,
        project: str | None,
        plan: str | None,
        instance: int | None,
        step: str | None = None,
        version: int | None = None,
    ) -> None:
        fields = {"actor": actor, "action": action, "project": project, "plan": plan, "instance_id": instance}
        with self.transaction():
            self.store.change("audit", fields | {"step": step, "version": version, "at": time.time()})


def _plan_key(instance: Instance) -> dict[str, Any]:
    return {"project": instance.project, "plan": instance.plan, "context": instance.context or ""}
