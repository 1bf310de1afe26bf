"""The repository's verbs for those who watch a project: cheap reads that tell whether anything has moved."""

from msgspec import Struct

from loadplan.model.states import RunStatus, StopKind
from loadplan.repository.store import Store


class LiveRun(Struct, frozen=True):
    instance: int
    number: int
    status: RunStatus
    reason: str | None
    stop: StopKind | None
    last_write: int


class Pulse(Struct, frozen=True):
    newest_run: int | None  # tells of a run that began and ended between two looks
    live: list[LiveRun]


class PlanOutcome(Struct, frozen=True):
    """Of the latest run that has ended."""

    plan: str
    context: str
    status: RunStatus
    start: float
    end: float
    succeeded_at: float | None  # when any run of it last did
    abandoned_by: str | None


def pulse(store: Store, project: str) -> Pulse:
    newest = store.rows("newest_run")[0][0]
    return Pulse(newest, [LiveRun(*row) for row in store.rows("pulse_of_live_runs", {"project": project})])


def outcomes(store: Store, project: str) -> list[PlanOutcome]:
    return [PlanOutcome(*row) for row in store.rows("outcomes_of_plans", {"project": project})]
