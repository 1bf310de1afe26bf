"""The repository's verbs for watching runs. None takes longer as the history of steps grows."""

from typing import Any, NamedTuple

from loadplan.model.states import RunStatus, Status, StepState
from loadplan.repository.records import Run, Switch, state_from
from loadplan.repository.searching import PlanRun, plan_runs
from loadplan.repository.store import Store


class FailedStep(NamedTuple):
    name: str
    parent: str | None
    return_code: str | None
    error: str | None
    session_id: int | None
    end: float | None


class Monitor:
    def __init__(self, store: Store) -> None:
        self.store = store

    def live_runs(self, project: str, context: str | None) -> list[PlanRun]:
        """Oldest first."""
        rows = self.store.rows("live_runs_of_project", {"project": project, "context": context or ""})
        return sorted(plan_runs(rows), key=lambda each: each.run.id)

    def recent_results(
        self, project: str, context: str | None, limit: int
    ) -> list[tuple[str, int, int, str | None, RunStatus, str | None, float, float | None]]:
        """The plan, instance, number, context, status, return code, start and seconds of each plan's last instances."""
        return self.store.rows("recent_results", {"project": project, "context": context or "", "limit": limit})

    def switches(self, project: str) -> dict[str, Switch]:
        """Of whole plans."""
        rows = self.store.rows("switches_of_plans", {"project": project})
        return {plan: Switch(bool(enabled), by) for plan, enabled, by in rows}

    def loaded(self, project: str) -> list[tuple[str, str]]:
        """Each plan and context that has run."""
        return self.store.rows("loaded_plans", {"project": project})

    def agents(self, project: str) -> list[str]:
        return [agent for (agent,) in self.store.rows("agents_of_runs", {"project": project})]

    def runs_of(self, instance: int) -> list[Run]:
        return [Run(*row) for row in self.store.rows("runs_of_instance", {"id": instance})]

    def loaders_by_status(self, run: Run) -> dict[Status, int]:
        return dict(self.store.rows("loaders_by_status", {"id": run.id}))

    def failed_steps(self, run: Run) -> list[FailedStep]:
        return [FailedStep(*row) for row in self.store.rows("failed_steps", {"id": run.id})]

    def steps_written_since(self, run: Run, write: int) -> list[Any]:
        """For each: its write's number, its parent's name, and the leading fields of a StepRow."""
        return self.store.rows("steps_written_since", {"id": run.id, "since": write})

    def state(self, run: Run, position: int) -> StepState:
        return state_from(self.store.rows("step", {"id": run.id, "position": position})[0])

    def last_failed_task(self, session: int) -> int | None:
        return next((number for (number,) in self.store.rows("last_failed_task", {"id": session})), None)

    def count_tasks(self, session: int) -> int:
        return int(self.store.rows("count_tasks", {"id": session})[0][0])
