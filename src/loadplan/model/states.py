"""What happened to runs, steps, sessions and tasks."""

import os
from typing import Literal

from msgspec import Struct

Status = Literal[
    "waiting", "queued", "running", "done", "warning", "error", "done_previously", "skipped", "blocked", "not_run"
]
RunStatus = Literal["waiting", "running", "done", "warning", "error"]
StopKind = Literal["normal", "immediate"]
Absorbed = Literal["ignored", "tolerated", "marked done"]

SUCCEEDED = frozenset({"done", "warning", "done_previously", "skipped"})
MARKABLE = frozenset({"error", "blocked", "not_run"})
LIVE = frozenset({"waiting", "queued", "running"})

OK = "0"
FAILED = "FAILED"
TIMEOUT = "TIMEOUT"
CANCELLED = "CANCELLED"
STOPPED = "STOPPED"
LOST = "LOST"
UNKNOWN_OUTCOME = "UNKNOWN_OUTCOME"
WRONG_ORDER = "WRONG_ORDER"  # the database saw a step touch a table that its place in a graph does not allow for
NEW_ROWS = "NEW_ROWS"  # a clean-up or a watermark would lose rows that arrived after their loader
DOUBLED_ROWS = "DOUBLED_ROWS"  # an incremental load has appended rows that its table had, and was rolled back
MISSED_ROWS = "MISSED_ROWS"  # a watermark table is ahead of the table that it limits
SELF_EXPLAINED = frozenset({NEW_ROWS, DOUBLED_ROWS, MISSED_ROWS})  # their errors give their own way forward
FINAL = SELF_EXPLAINED | {UNKNOWN_OUTCOME, WRONG_ORDER}  # failures that are never retried, ignored or tolerated

NO_RECEIPT_FOR_PROCESSES = "no receipt can speak for shell or Python"
END, FAIL = "end", "fail"  # where a package's links can lead, besides its steps
REFUSED = "refused: "  # how the error starts of a run that was refused after waiting for its turn
SWITCHED_OFF = "switched off"  # how the reason of such a skipped step starts
BRANCH_NOT_TAKEN = "branch not taken"  # how the reason of such a skipped step starts; the views rely on it


def this_machine() -> str:
    return os.environ.get("LOADPLAN_AGENT") or os.uname().nodename


class Counts(Struct, frozen=True, gc=False):
    """Rows changed. None is unknown."""

    rows: int | None = None
    inserts: int | None = None
    updates: int | None = None
    deletes: int | None = None
    errors: int | None = None

    def __add__(self, other: "Counts") -> "Counts":
        """A total with an unknown part is unknown."""
        pairs = zip(self.numbers(), other.numbers(), strict=True)
        return Counts(*(None if a is None or b is None else a + b for a, b in pairs))

    def plus_known(self, other: "Counts") -> "Counts":
        """For work of mixed kinds, where a shell step must not hide what SQL has counted."""
        pairs = zip(self.numbers(), other.numbers(), strict=True)
        return Counts(*(b if a is None else a + (b or 0) for a, b in pairs))

    def numbers(self) -> tuple[int | None, ...]:
        return self.rows, self.inserts, self.updates, self.deletes, self.errors

    @staticmethod
    def of(inserts: int = 0, updates: int = 0, deletes: int = 0, errors: int = 0) -> "Counts":
        return Counts(inserts + updates + deletes, inserts, updates, deletes, errors)


UNKNOWN_COUNTS = Counts()
NO_ROWS = Counts.of()


class Progress(Struct, frozen=True, omit_defaults=True):
    """How far an unfinished scenario has committed."""

    statements: int  # or rows, of a task that a source feeds
    fingerprint: str  # of those statements, to notice an edit before resuming after them
    changed_rows: bool
    counts: Counts
    # Of a procedure or package, whose `statements` are the parts that it has passed:
    at: str = ""  # the part that comes next
    inner: "Progress | None" = None  # how far that part has committed
    passed: tuple[str, ...] = ()
    values: dict[str, str | None] = {}  # what its steps have set
    warning: str | None = None  # the failures that it has passed over
    has_gap: bool = False  # it has ignored the failure of work that may load rows
    is_package: bool = False
    has_worked: bool = False  # it has passed more than steps on variables
    failed: str = ""  # the step whose failure link it has followed
    is_torn: bool = False  # that step had committed row changes, which the steps after it may or may not have undone


class Frame(Struct, frozen=True):
    """A procedure or package around the work in hand: its progress without that work, and with it."""

    before: Progress
    after: Progress


class Checkpoint(Struct, frozen=True, omit_defaults=True):
    """Where a SQL session stands, for whoever finds its runner dead. It is durable before the work that it covers."""

    token: str  # random, and the session's own
    connection: str
    context: str | None
    dialect: str
    database: str  # the identity of the one that the work changes
    progress: Progress | None = None  # what is known to be committed
    transaction: int | None = None  # by its first statement: the one whose receipt tells if more has committed
    doubt: str | None = None  # why no receipt can speak for the work under way
    frames: tuple[Frame, ...] = ()  # outermost first
    part: int = 0  # counts the session's SQL scripts, so that each has tokens of its own
    machine: str = ""  # on another, a file's path may mean another file

    @property
    def mark_token(self) -> str:
        """Of the row that a run leaves in a database file before its first transaction there."""
        return f"{self.token.partition('-')[0]}-mark"

    @property
    def receipt_token(self) -> str:
        return self.token_of(self.transaction)

    def token_of(self, transaction: int | None) -> str:
        return f"{self.token}-{self.part}-{transaction}"


class Receipt(Struct, frozen=True, array_like=True):
    """What has committed, if the transaction that wrote this has."""

    progress: Progress
    is_last: bool


DATE_ORDER = "date_order"  # the check that an earlier load date does not replace a later one's values


class FailedCheck(Struct, frozen=True, array_like=True):
    """A failure that `restart --accept NAME` can let pass."""

    name: str
    subject: str  # the table or file, since one step may check several


class Outcome(Struct, frozen=True, gc=False):
    """How a session ended. CANCELLED means that it gave way to a cancel; the engine knows the cause.

    One that is OK and has an error succeeded with that as a warning.
    """

    return_code: str = OK
    error: str | None = None
    counts: Counts = UNKNOWN_COUNTS  # of all that is committed, by the sessions it resumed too
    progress: Progress | None = None
    unsettled: bool = False  # its receipt could not be read yet
    changed_rows: bool = False  # of work that succeeded
    values: dict[str, str | None] = {}  # what a package has set
    has_gap: bool = False  # it passed over the failure of work that may load rows
    committed: str | None = None  # of a session that was cut off: the token of the receipt that was found
    failed_checks: tuple[FailedCheck, ...] = ()


class Task(Struct, gc=False):
    """One statement of a session."""

    number: int
    place: str
    code: str
    start: float
    end: float | None = None
    status: Literal["running", "done", "error", "rolled_back", "unknown"] = "running"
    counts: Counts = UNKNOWN_COUNTS
    error: str | None = None
    level: int = 5
    name: str | None = None  # of the procedure's task or the package's step that it belongs to
    uncommitted: str | None = None  # until its transaction ends: the token of its receipt, or "" if it will have none


class StepState(Struct, gc=False):
    """A step in one run: all that a restart needs to know of it."""

    status: Status = "waiting"
    reason: str | None = None  # why it waits, runs again, or did not run
    return_code: str | None = None
    error: str | None = None
    attempt: int = 0
    session_id: int | None = None
    counts: Counts = UNKNOWN_COUNTS
    queued: float | None = None
    start: float | None = None
    end: float | None = None
    values: dict[str, str | None] | None = None  # what its own set and refresh gave
    branch: str | None = None  # the child that a case chose
    progress: Progress | None = None
    absorbed: Absorbed | None = None  # how its failure was let pass
    failed_checks: tuple[FailedCheck, ...] = ()

    @property
    def committed_statements(self) -> int:
        """Of a script that did not finish. The progress of a procedure or package counts other things."""
        return self.progress.statements if self.progress and not self.progress.at else 0
