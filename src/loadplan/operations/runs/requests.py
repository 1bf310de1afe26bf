"""What a caller asks for when starting or restarting."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from loadplan.operations.workspace import InstanceRef
from loadplan.repository.records import Run

SCHEDULER = "scheduler"  # as an actor
# The checks of the restart itself, which `accept` can name.
STAGED_ROWS = "staged_rows"
CHANGED_TABLES = "changed_tables"


class Options(Struct, frozen=True, kw_only=True):
    """What `run` and `restart` both take."""

    variables: Mapping[str, Any] = {}
    jobs: int | None = None
    db: str | None = None
    agent: str | None = None
    log_level: int | None = None
    version: int | None = None
    key: str | None = None  # a start that repeats an earlier one's key starts nothing, and reports that one's run
    fire: bool = False  # a schedule asks, and `key` is its fire time's
    backfill: Callable[[Run], None] | None = None  # a backfill asks, and this claims its date as the run is registered
    once_per_date: bool = False  # it is refused if it would repeat an append by load date
    stands_in: bool = False  # an agent starts it, since the machine that should has not


class NewRun(Options, frozen=True, kw_only=True):
    target: str
    context: str | None = None
    select: Sequence[str] = ()
    exclude: Sequence[str] = ()
    fresh: bool = False
    keywords: Sequence[str] = ()
    # For ODI's interfaces:
    session_name: str | None = None
    may_overlap: bool = False  # as if it were a plan with `concurrency: allow`
    ignores_unfinished: bool = False  # as if it were a plan with `unfinished: ignore`


class Restart(Options, frozen=True, kw_only=True):
    instance: InstanceRef
    failed_only: bool = False
    repeat: bool = False
    force: bool = False
    redo: Sequence[str] = ()
    accept: Sequence[str] = ()
    precedes_run: bool = False  # a new run resumes the instance first
