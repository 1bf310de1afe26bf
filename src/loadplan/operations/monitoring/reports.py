"""What monitoring returns."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from loadplan.model.errors import Mistake
from loadplan.model.specs import Concurrency, Logging, Unfinished
from loadplan.model.states import RunStatus, Status
from loadplan.model.tree import Kind
from loadplan.model.values import TypeName
from loadplan.operations.backfills.reports import BackfillSummary
from loadplan.operations.reports import RunSummary, SessionSummary, StepTime, TaskReport, Unusual
from loadplan.operations.schedules.reports import BrokenPlan, FireReport, ScheduleReport


class LiveRun(Struct):
    run: RunSummary
    loaders: dict[Status, int]  # how many leaves have each status
    expected_end: datetime | None
    overdue: list[Unusual]  # as in a Timeline


class Failure(Struct):
    """Where a run's failure began."""

    step: str
    return_code: str | None
    error: str | None
    session_id: int | None
    task: int | None  # the number of the statement that failed
    place: str | None  # its file and line
    others: int  # how many more steps failed for causes of their own


class FailedRun(Struct):
    run: RunSummary
    failure: Failure | None  # None if no step failed, as when it was stopped between two


class Result(Struct, gc=False):
    """The latest run of an instance."""

    instance: int
    run: int
    context: str | None
    status: RunStatus
    return_code: str | None
    start: datetime
    seconds: float | None  # of all its runs together, once the latest has ended


class PlanCard(Struct):
    plan: str
    folder: str
    description: str | None
    has_file: bool  # False for a scenario or folder that was run by itself, and for a plan that is gone
    enabled: bool
    switched_off_by: str | None
    mistake: Mistake | None  # the first in its own file. `check` looks further.
    recent: list[Result]  # newest first


class Overview(Struct):
    project: str
    running: list[LiveRun]
    failed: list[FailedRun]  # newest first
    more_failed: int
    plans: list[PlanCard]
    backfills: list[BackfillSummary]  # those that have dates left to load


class Agenda(Struct):
    late: list[FireReport]
    schedules: list[ScheduleReport]
    broken: list[BrokenPlan]
    problem: str | None  # why no schedule can be read at all


class RunPage(Struct):
    runs: list[RunSummary]
    next: str | None  # give it as `after` for the next page


class SessionPage(Struct):
    sessions: list[SessionSummary]
    next: str | None


class FilterValues(Struct):
    plans: list[str]
    folders: list[str]
    contexts: list[str]
    agents: list[str]
    keywords: list[str]
    run_statuses: list[str]
    session_statuses: list[str]
    results: list[str]


class VariableReport(Struct):
    name: str
    type: TypeName
    description: str | None
    required: bool
    nullable: bool
    secret: bool
    keep: str | None
    refresh: str | None
    connection: str | None  # where the refresh query runs; None is the default one
    value: str | None  # in a run, its startup value; in a form, its default. As text, and masked if secret.


class PlanSettings(Struct):
    folder: str
    description: str | None
    keywords: list[str]
    keep_log_days: int | None
    log_sessions: Logging
    log_steps: Logging
    log_level: int
    concurrency: Concurrency
    locks: list[str]
    unfinished: Unfinished | None


class RunDetail(Struct):
    run: RunSummary
    runs: list[RunSummary]  # all of its instance, oldest first
    project: str
    global_id: str
    load_timestamp: str | None
    load_date: str | None
    log_level: int
    slots: int
    stopped_by: str | None
    scheduled_for: datetime | None
    deadline: datetime | None
    select: list[str]
    exclude: list[str]
    settings: PlanSettings
    variables: list[VariableReport]
    given: list[str]  # the variables that were given at the start. A restart needs the secret ones again.
    failure: Failure | None
    abandoned_by: str | None


class StepRow(Struct, array_like=True, gc=False):
    """In JSON an array, in the order of these fields. Times are seconds since 1970."""

    id: int  # its place in the run, from 0. A parent comes before its children, and handlers come last.
    name: str
    kind: Kind
    status: Status
    reason: str | None
    return_code: str | None
    error: str | None
    attempts: int
    queued: float | None  # its queue time lasts from here to `start`
    start: float | None
    end: float | None
    rows: int | None  # a container sums its children's counts
    inserts: int | None
    updates: int | None
    deletes: int | None
    errors: int | None
    session_id: int | None
    session_run: int | None  # an earlier one for work that was done previously
    session_status: Literal["running", "done", "error"] | None
    session_start: float | None
    session_end: float | None
    agent: str | None
    parent: int | None
    subject: str | None  # a leaf's scenario, a case's variable, or a when's condition
    in_handler: bool


class MarkReport(Struct):
    step: str
    by: str
    at: datetime


class RunSteps(Struct):
    cursor: str  # give it as `since` to get only what changes from here on
    changed: bool  # False: only `expected_end` and `overdue` may differ from the answer that gave `since`
    whole: bool  # True: `steps` has them all. False: they replace, or add to, those with the same ids.
    run: RunSummary
    latest_run: int
    loaders: dict[Status, int]
    expected_end: datetime | None
    overdue: list[Unusual]  # as in a Timeline
    marks: list[MarkReport]
    columns: list[str]  # the names of a row's fields
    steps: list[StepRow]


class Edge(Struct, array_like=True, gc=False):
    first: int  # the ids of two steps
    then: int
    why: str
    blocks: bool  # False: `first` only has to end, however it ends


class Dependencies(Struct):
    graphs: list[int]
    edges: list[Edge]


class StepDetail(Struct):
    id: int
    name: str
    kind: Kind
    status: Status
    reason: str | None  # also what a waiting step waits for
    place: str
    enabled: bool  # for later runs, by an operator's switch or else as it was frozen
    properties: dict[str, Any]  # as the instance froze them
    values: dict[str, str | None]  # what its own set and refresh gave
    committed_statements: int
    sessions: list[SessionSummary]  # in all runs of the instance, newest first


class Span(Struct, array_like=True, gc=False):
    step: int
    start: float
    end: float


class Timeline(Struct):
    """What a timeline needs besides the steps' own times."""

    as_of: datetime | None  # None while it is first being worked out. Ask again.
    expected_end: datetime | None = None
    overdue: list[Unusual] = []  # running leaves far past their usual seconds, which the forecast takes to end now
    critical_path: list[StepTime] = []
    queued_seconds: float = 0
    expected: list[Span] = []  # of the leaves that have not ended


class SessionDetail(Struct):
    session: SessionSummary
    logged: bool  # False: the plan's settings or a purge have dropped its tasks and output
    tasks: int
    failed_task: TaskReport | None
    last_output: str | None  # if it failed, and no task did


class TaskPage(Struct):
    tasks: list[TaskReport]
    next: int | None  # give it as `after` for the next page


class SessionText(Struct):
    text: str
    next: int  # the offset after it
    complete: bool  # nothing follows, now or later


class SessionOutput(SessionText):
    withheld: bool = False  # there is output, and the caller is a viewer


class Loader(Struct, gc=False):
    """A row of v_lastload."""

    plan: str
    context: str | None
    load_object: str
    execution_result: str
    number_of_rows_inserted: int | None
    number_of_rows_updated: int | None
    number_of_rows_deleted: int | None
    error_description: str | None
    status: Status
    load_timestamp: str | None
    start_time: datetime | None
    end_time: datetime | None
    duration_seconds: float | None
    instance_id: int
    run_number: int
    session_id: int | None
    marked_done_by: str | None = None
    db: str | None = None


class LastLoad(Struct):
    totals: dict[str, int]  # by result, whichever one was asked for
    loaders: list[Loader]
    next: int | None  # the offset of the next page


class ContextForm(Struct):
    context: str | None
    agents: list[str]
    variables: list[VariableReport]


class StartForm(Struct):
    plan: str
    description: str | None
    switched_off_by: str | None
    log_level: int
    jobs: int
    contexts: list[ContextForm]


class Resolved(Struct):
    """A logical connection or schema in one context."""

    name: str
    value: str | None  # the URL without its password, or the schema's name
    problem: str | None  # why it has none


class ContextReport(Struct):
    context: str | None
    connections: list[Resolved]  # the first is the default
    schemas: list[Resolved]
    agents: dict[str, list[str]]
