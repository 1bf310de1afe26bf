"""The rows that the repository hands out and takes."""

from typing import Any

import msgspec
from msgspec import Struct

from loadplan.model.states import Absorbed, Checkpoint, Counts, FailedCheck, Progress, RunStatus, StepState, StopKind
from loadplan.model.tree import LEAF_KINDS, Kind


class Arguments(Struct, frozen=True, omit_defaults=True):
    """How an instance was started. It holds no secret."""

    kind: str = "plan"  # or "scenario", or "folder"
    folder: str | None = None
    variables: dict[str, str | None] = {}  # those given with --var
    secrets: tuple[str, ...] = ()  # the names of the secret ones
    select: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    db: str | None = None
    db_has_password: bool = False
    version: int | None = None  # if --version chose one, which restarts then keep
    agent: str | None = None  # likewise
    keywords: tuple[str, ...] = ()  # of all its sessions, besides their steps' own
    session_name: str | None = None


class Instance(Struct):
    id: int
    global_id: str
    project: str
    plan: str
    context: str | None
    arguments: Arguments
    values: dict[str, str]
    tree: str  # a digest
    admitted: bool = False
    load_timestamp: str | None = None
    load_date: str | None = None
    first_run: int | None = None  # the id of the first run that was admitted
    last_run: int | None = None  # and of the last
    is_open: bool = False  # it was admitted, and has neither succeeded nor been abandoned
    abandoned_by: str | None = None
    abandoned_at: float | None = None

    @property
    def day(self) -> str | None:
        """Its load date, also if that was given and the clock has not been stored yet."""
        return self.load_date or self.values.get("load_date")


class Run(Struct):
    """In the order of lp_runs' columns."""

    id: int
    instance_id: int
    number: int
    status: RunStatus
    owner: str
    lock: str
    lease: float
    agent: str
    pid: int
    started_by: str
    slots: int
    log_level: int
    claims: str  # a digest
    start: float
    end: float | None = None
    reason: str | None = None
    return_code: str | None = None
    error: str | None = None
    stop: StopKind | None = None
    stopped_by: str | None = None
    disowned: bool = False
    last_write: int = 0
    seen_at: float = 0
    version: int | None = None
    key: str | None = None
    db: str | None = None  # the address that --db put in place of the project's own, or "". None in format 1.


class StepRecord(Struct, gc=False):
    position: int
    name: str
    kind: Kind
    parent: str | None
    in_handler: bool
    state: StepState

    @property
    def is_loader(self) -> bool:
        """A leaf of the plan proper."""
        return self.kind in LEAF_KINDS and not self.in_handler


class SessionRecord(Struct, gc=False):
    id: int
    run_number: int
    position: int
    step: str
    attempt: int
    place: str
    code: str  # a digest
    connection: str | None
    keywords: str | None
    start: float
    checkpoint: Checkpoint | None = None
    end: float | None = None
    return_code: str | None = None
    error: str | None = None
    counts: Counts = Counts()
    logged: bool = True
    agent: str = ""


class InstanceAge(Struct, frozen=True):
    """An instance, and how its latest run stands."""

    id: int
    plan: str
    context: str | None
    admitted: bool
    status: RunStatus
    end: float | None
    is_last_load: bool  # it has the run that v_lastload shows


class Mark(Struct, frozen=True):
    by: str
    at: float


class Switch(Struct, frozen=True):
    enabled: bool
    by: str

    @property
    def off_by(self) -> str | None:
        return None if self.enabled else self.by


class _Memory(Struct, array_like=True):
    """The parts of a step's state that have no column of their own."""

    values: dict[str, str | None] | None = None
    branch: str | None = None
    progress: Progress | None = None
    absorbed: Absorbed | None = None
    failed_checks: tuple[FailedCheck, ...] = ()


def to_json(value: object) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()


def state_columns(state: StepState) -> tuple[Any, ...]:
    memory = state.values, state.branch, state.progress, state.absorbed, state.failed_checks
    result = (state.status, state.reason, state.return_code, state.error, state.attempt, state.session_id)
    return (
        *result,
        state.queued,
        state.start,
        state.end,
        to_json(memory) if any(memory) else None,
        *state.counts.numbers(),
    )


def state_from(row: tuple[Any, ...]) -> StepState:
    state = StepState(row[0], row[1], row[2], row[3], row[4], row[5], Counts(*row[10:]), row[6], row[7], row[8])
    if row[9]:
        memory = msgspec.structs.astuple(msgspec.json.decode(row[9], type=_Memory))
        state.values, state.branch, state.progress, state.absorbed, state.failed_checks = memory
    return state


def checkpoint_from(text: str | None) -> Checkpoint | None:
    return msgspec.json.decode(text, type=Checkpoint) if text else None


def session_from(row: tuple[Any, ...]) -> SessionRecord:
    session = SessionRecord(*row[:14])
    session.checkpoint = checkpoint_from(row[10])
    session.counts, session.logged, session.agent = Counts(*row[14:19]), bool(row[19]), row[20]
    return session
