"""What operations return. `--json` prints these as they are."""

from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

from loadplan.model.errors import Mistake
from loadplan.model.states import RunStatus, Status, StopKind
from loadplan.model.tree import LEAF_KINDS, Kind
from loadplan.operations.backfills.reports import BackfillSummary


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


class Counted(Struct, kw_only=True):
    """Rows changed. None is unknown."""

    rows: int | None = None
    inserts: int | None = None
    updates: int | None = None
    deletes: int | None = None
    errors: int | None = None


class Timed(Counted, kw_only=True):
    start: datetime | None = None
    end: datetime | None = None

    @property
    def seconds(self) -> float | None:
        """How long it took, or has taken so far."""
        return ((self.end or datetime.now(UTC)) - self.start).total_seconds() if self.start else None


class StepReport(Timed):
    name: str
    kind: Kind
    parent: str | None
    status: Status
    reason: str | None = None  # why it waits, runs again, or did not run
    needs: list[str] = []
    in_handler: bool = False
    attempts: int = 0
    session_id: int | None = None
    return_code: str | None = None
    error: str | None = None
    committed_statements: int = 0  # of a script that did not finish
    values: dict[str, str | None] = {}  # what its own set and refresh gave
    marked_done_by: str | None = None
    marked_done_at: datetime | None = None

    @property
    def is_leaf(self) -> bool:
        return self.kind in LEAF_KINDS


class RunSummary(Struct, kw_only=True):
    instance: int
    run: int
    plan: str
    context: str | None
    status: RunStatus
    return_code: str | None
    error: str | None
    reason: str | None  # what a waiting run waits for
    stop: StopKind | None
    started_by: str
    agent: str
    version: int | None = None  # whose code it ran; None for a checkout's
    db: str | None = None  # the database that --db put in place of the project's own
    start: datetime
    end: datetime | None

    @property
    def seconds(self) -> float:
        return ((self.end or datetime.now(UTC)) - self.start).total_seconds()


class RunReport(RunSummary, kw_only=True):
    global_id: str
    project: str
    load_timestamp: str | None
    load_date: str | None
    log_level: int
    failed_or_blocked: int
    variables: dict[str, Any]
    steps: list[StepReport]
    expected_end: datetime | None = None  # of a run under way, from the plan's history
    restart_command: str | None = None  # what to type next, if this is the latest run and it failed
    backfill: BackfillSummary | None = None  # an open one of its plan, or else the one that started it
    abandoned_by: str | None = None  # who closed its instance without finishing it
    abandoned_at: datetime | None = None
    unfinished_dates: dict[str, str] = {}  # of its plan's earlier instances that failed, each with what to type

    def step(self, name: str) -> StepReport:
        """Raises KeyError if the run has no such step."""
        return {step.name: step for step in self.steps}[name]


class PlannedStep(Struct):
    name: str
    kind: Kind
    parent: str | None
    needs: list[str]
    action: Literal["run", "resume", "maybe", "skip", "fail"]
    reason: str | None

    @property
    def is_leaf(self) -> bool:
        return self.kind in LEAF_KINDS


class Preview(Struct):
    """What a run would do if every session succeeded."""

    plan: str
    instance: int | None
    run: int
    will_run: list[str]  # leaves, in the order they would start
    steps: list[PlannedStep]
    notes: list[str]


class StepOutline(Struct):
    name: str
    kind: Kind
    parent: str | None
    needs: list[str]
    after: list[str]  # those of its needs that only have to end first, however they end
    why: dict[str, str]  # for each of its needs
    enabled: bool
    place: str
    properties: dict[str, Any]  # those that differ from the default


class PlanOutline(Struct):
    plan: str
    description: str | None
    context: str | None
    steps: list[StepOutline]
    exceptions: list[StepOutline]
    variables: dict[str, Any]
    notes: list[str]


class ConnectionCheck(Struct):
    name: str
    url: str
    ok: bool
    message: str


class CheckReport(Struct):
    plans: dict[str, int]  # each with its number of steps
    scenarios: int
    connections: list[ConnectionCheck]
    warnings: list[Mistake]
    notes: list[str]


class TaskReport(Timed):
    number: int
    name: str | None  # of the procedure's task or the package's step
    place: str
    status: str
    code: str
    error: str | None


class SessionSummary(Timed):
    session_id: int
    instance: int
    plan: str
    context: str | None
    run: int
    step: str
    attempt: int
    status: Literal["running", "done", "error"]
    return_code: str | None
    error: str | None
    agent: str
    connection: str | None
    keywords: list[str]
    place: str


class SessionReport(SessionSummary):
    code: str
    output: str
    tasks: list[TaskReport]


class StepTime(Struct):
    name: str
    seconds: float
    queued_seconds: float


class Unusual(Struct):
    name: str
    value: float
    usual: float


class WindowReport(Struct):
    instance: int
    run: int
    plan: str
    status: RunStatus
    slots: int
    seconds: float | None  # of this run
    work_seconds: float  # of all the load's steps together
    critical_path: list[StepTime]
    critical_seconds: float
    queued_seconds: float
    most_queued: list[StepTime]
    slower: list[Unusual]
    fewer_rows: list[Unusual]
    seconds_with_slots: dict[int, float]
    seconds_as_graph: float | None  # None if it is one graph already


class PurgeReport(Struct):
    """Instances that were old enough, by what became of them."""

    removed: list[int]
    logs_removed: list[int]  # their results stay, for forecasts
    kept_for_restart: list[int]


RepositoryKind = Literal["development", "execution"]


class BundleReport(Struct):
    project: str
    path: str
    digest: str
    files: list[str]


class Deployment(Struct):
    """The version that is now the current one."""

    project: str
    version: int
    digest: str
    is_new: bool  # False: this content was stored before
    previous: int | None


class VersionReport(Struct):
    project: str
    version: int
    current: bool
    digest: str
    stored_by: str
    stored_at: datetime
    runs_here: bool = False  # it is current, and a run from this folder takes it rather than a checkout's files


class FileChange(Struct):
    file: str
    change: Literal["added", "removed", "changed"]
    diff: str


class Forecast(Struct):
    expected_end: datetime


class Notice(Struct):
    text: str


# What `on_event` receives: the whole run as it starts, each step as it changes, and remarks in between.
Event = RunReport | StepReport | Forecast | Notice
