"""The rows that the repository hands out and takes."""

from msgspec import Struct

from loadplan.model.states import Checkpoint, Counts, RunStatus, StepState, StopKind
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


class Instance(Struct):
    id: int
    global_id: str
    project: str
    plan: str
    context: str | None
    arguments: Arguments
    values: dict[str, str]
    tree: str  # a digest
    work: str  # its arguments, in a form that is equal however they were spelled
    admitted: bool = False
    load_timestamp: str | None = None
    load_date: str | None = None


class Run(Struct):
    """In the order of lp_runs' columns."""

    id: int
    instance_id: int
    number: int
    status: RunStatus
    owner: str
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


class Mark(Struct, frozen=True):
    by: str
    at: float


class Switch(Struct, frozen=True):
    enabled: bool
    by: str
