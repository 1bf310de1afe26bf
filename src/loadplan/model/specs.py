"""What users may write in loadplan.yaml, in plans and in script headers. The JSON Schema is generated from this."""

from typing import Annotated, Literal

from msgspec import Meta, field

from loadplan.model.decoding import Duration, Scalar, Spec, Statement, doc
from loadplan.model.values import TypeName

RestartType = Literal["from_failure", "failed_children", "all_children", "new_session", "failed_step", "failed_task"]
Concurrency = Literal["error", "wait", "allow"]
Unfinished = Literal["refuse", "resume", "ignore"]
Readers = Literal["before", "after"]
Logging = Literal["always", "never", "errors"]
AlertKind = Literal["error", "warning", "late", "missed", "refused", "lost"]
Missed = Literal["latest", "skip", "all"]
Positive = Annotated[int, Meta(ge=1)]
MAX_SESSIONS = 512


class VariableSpec(Spec):
    """A typed value that steps can use."""

    shape = "Write {default: VALUE}."

    type: TypeName = "text"
    default: Annotated[Scalar | None, doc("The value unless --var, set or refresh gives another.")] = None
    description: str | None = None
    required: Annotated[bool, doc("A run does not start without a value.")] = False
    nullable: Annotated[bool, doc("Steps may use it when it has no value.")] = False
    secret: Annotated[bool, doc("Never stored, and masked in all output.")] = False
    keep: Annotated[
        Literal["latest", "history"] | None, doc("Store the value of a step that succeeds, for later runs.")
    ] = None
    independent: Annotated[
        bool, doc("Runs that differ in its value load different rows, so they do not hold each other back.")
    ] = False
    hand_on: Annotated[bool, doc("The steps after one that gives it a value see that value.")] = False
    refresh: Annotated[str | None, doc("A query for the value, run by steps that list it under refresh.")] = None
    refresh_wins: Annotated[bool, doc("Steps refresh it even if --var has given a value.")] = False
    connection: Annotated[str | None, doc("Where the refresh query runs.")] = None


class RetrySpec(Spec):
    """Try again after a failure."""

    shape = "Write retry: {attempts: {}}, where attempts counts the first."

    attempts: Annotated[Positive, doc("How many times in all, counting the first.")] = 1
    delay: Annotated[Duration | None, doc("The pause between attempts.")] = None


class HourlySpec(Spec):
    """Once in each hour."""

    minute: Annotated[list[Scalar], doc("From 0 to 59.")] = []


class RepeatSpec(Spec):
    """Run again after each end."""

    shape = "Write repeat: {count: {}}, where count includes the first run."

    count: Annotated[Positive | None, doc("How many instances in all, counting the first.")] = None
    interval: Annotated[Duration | None, doc("The pause between one's end and the next one's start.")] = None
    for_: Annotated[Duration | None, doc("None starts later than this after the first.")] = field(
        default=None, name="for"
    )


class ScheduleSpec(Spec):
    """When to start: one of on_startup, once, hourly, daily, weekly, monthly, yearly, every, cron and after."""

    shape = "Write a schedule as '- {daily: \"02:30\"}'."

    on_startup: Annotated[bool | None, doc("Whenever a scheduler starts.")] = None
    once: Annotated[Scalar | None, doc("Such as 2027-03-01 02:00.")] = None
    hourly: Annotated[list[Scalar] | HourlySpec | None, doc("{minute: 15}, or the minutes.")] = None
    daily: Annotated[list[Scalar] | None, doc("Times of day, such as 02:30.")] = None
    weekly: Annotated[list[Scalar] | None, doc("Days of the week, such as [mon, thu] or mon-fri.")] = None
    monthly: Annotated[list[Scalar] | None, doc("Such as 15, last, second tuesday or last workday.")] = None
    yearly: Annotated[list[Scalar] | None, doc("Month and day, such as 12-31.")] = None
    every: Annotated[Duration | None, doc("Such as 10m.")] = None
    cron: Annotated[str | None, doc("Five fields, or six with seconds first.")] = None
    after: Annotated[Scalar | None, doc("PLAN or PROJECT:PLAN: once for each instance of it that succeeds.")] = None
    at_: Annotated[list[Scalar] | None, doc("Times of day. The default is 00:00.")] = field(default=None, name="at")
    timezone: Annotated[str | None, doc("Such as Europe/Berlin. The default is the host's.")] = None
    from_: Annotated[Scalar | None, doc("The first day or moment.")] = field(default=None, name="from")
    until: Annotated[Scalar | None, doc("The last day or moment.")] = None
    between: Annotated[list[Scalar] | None, doc("Only in these hours, such as [08:00, 18:00].")] = None
    except_weekdays: Annotated[list[Scalar], doc("Such as [sat, sun].")] = []
    except_monthdays: Annotated[list[Scalar], doc("Days as monthly takes them.")] = []
    holidays: Annotated[list[Scalar], doc("Days to leave out: countries such as DE or US-NY, and dates.")] = []
    repeat: RepeatSpec | None = None
    attempts: Annotated[Positive, doc("Runs of an instance in all. Later ones restart from the failure.")] = 1
    delay: Annotated[Duration | None, doc("The pause between attempts.")] = None
    stop_after: Annotated[Duration | None, doc("Cancel what still runs this long after the start.")] = None
    missed: Annotated[Missed, doc("Which fire times to make up after no scheduler ran.")] = "latest"
    deadline: Annotated[Scalar | None, doc("A time of day, or a duration. Past it, the load is late.")] = None
    active: Annotated[bool, doc("false waits for 'loadplan enable PLAN --schedule N'.")] = True
    context: str | None = None
    agent: str | None = None
    variables: Annotated[dict[str, Scalar | None], doc("Startup values.")] = {}


class NotifySpec(Spec):
    """Where alerts go."""

    to: Annotated[str | None, doc("An Apprise URL, usually as ${env.NAME}.")] = None
    when: Annotated[list[AlertKind] | None, doc("The default is all of them.")] = None


class Properties(Spec):
    enabled: Annotated[bool | None, doc("false skips the step.")] = None
    restart: Annotated[RestartType | None, doc("What a restart does with this step after a failure.")] = None
    timeout: Annotated[Duration | None, doc("The limit for all attempts together, such as 90s, 5m or 2h.")] = None
    retry: RetrySpec | None = None
    exception: Annotated[str | None, doc("The handler, under exceptions, to run when the step fails.")] = None
    on_error: Annotated[Literal["raise", "ignore"] | None, doc("ignore turns a failure into a warning.")] = None
    set: Annotated[dict[str, Scalar | None] | None, doc("Values for this step and those inside it.")] = None
    refresh: Annotated[list[str] | None, doc("Variables to refresh for this step and those inside it.")] = None
    only_if: Annotated[Literal["clean"] | None, doc("Fail if a failure was ignored, tolerated or marked done.")] = None
    keywords: Annotated[list[Scalar] | None, doc("Labels for selecting and finding sessions.")] = None
    priority: Annotated[int | None, doc("Free slots go to the highest priority. The default is 0.")] = None
    context: Annotated[str | None, doc("Run in this context instead of the run's.")] = None
    agent: Annotated[str | None, doc("The logical agent that runs the sessions.")] = None
    connection: Annotated[str | None, doc("The logical connection. The default is the project's first.")] = None


class Header(Properties):
    """The properties that a script may state in a leading comment."""

    shape = "Write the header as 'loadplan: {connection: crm}', or reword a comment that is not one."

    needs: Annotated[list[Scalar] | None, doc("In a graph: the steps that must succeed first.")] = None
    reads: Annotated[list[str] | None, doc("Tables or files that it reads. Globs work.")] = None
    writes: Annotated[list[str] | None, doc("Tables or files that it writes. Globs work.")] = None
    readers: Annotated[Readers | None, doc("Whether the readers of the tables it changes run before it or after.")] = (
        None
    )
    layer: Annotated[Scalar | None, doc("For layer: selectors. The default is the scenario's first folder.")] = None
    transaction: Annotated[bool | None, doc("false lets each SQL statement commit by itself.")] = None


class ScriptHeader(Header):
    """A step can state all of it but the schedules."""

    schedules: Annotated[list[ScheduleSpec], doc("When to run the scenario by itself.")] = []


class WhenSpec(Spec):
    """A branch of a case step, with one condition."""

    name: Scalar | None = None
    enabled: bool = True
    equals: Scalar | None = None
    not_equals: Scalar | None = None
    less_than: Scalar | None = None
    at_most: Scalar | None = None
    greater_than: Scalar | None = None
    at_least: Scalar | None = None
    is_null: bool | None = None
    in_: list[Scalar] | None = field(default=None, name="in")
    steps: list["StepSpec"] = []


class WaitSpec(Spec):
    """What to wait for: a file or a query."""

    file: Annotated[str | None, doc("A path or a glob. It may hold variables.")] = None
    sql: Annotated[str | None, doc("A query. The wait ends when its first value is not null, false or 0.")] = None
    stable_for: Annotated[Duration | None, doc("How long the file must stay unchanged.")] = None
    every: Annotated[Duration | None, doc("How often to look. The default is 1s.")] = None
    connection: str | None = None


class StepSpec(Header):
    """A step. It has exactly one of run, sql, shell, python, wait, serial, parallel, graph, case and plan."""

    shape = "To run a scenario, write '- run: {}'."

    name: Annotated[Scalar | None, doc("Unique in the plan. Inline steps need one.")] = None
    run: Annotated[Scalar | None, doc("A scenario: a script's path in its folder, without the ending.")] = None
    sql: Annotated[str | None, doc("An inline SQL script.")] = None
    shell: Annotated[Scalar | None, doc("An inline shell script.")] = None
    python: Annotated[str | None, doc("A function, as package.module:function.")] = None
    wait: WaitSpec | None = None
    serial: Annotated[list["StepSpec"] | None, doc("Steps to run one after another.")] = None
    parallel: Annotated[list["StepSpec"] | None, doc("Steps to run at once.")] = None
    graph: Annotated[list["str | StepSpec"] | None, doc("Selectors and steps to run in dependency order.")] = None
    case: Annotated[str | None, doc("The variable that chooses a branch.")] = None
    when: list[WhenSpec] | None = None
    else_: Annotated[list["StepSpec"] | None, doc("Steps to run if no When matches.")] = field(
        default=None, name="else"
    )
    plan: Annotated[Scalar | None, doc("Another plan, to run as a serial step.")] = None
    version: Annotated[Positive | None, doc("Take the scenario or plan from this stored version.")] = None
    for_each: Annotated[dict[str, list[Scalar]] | None, doc("Run a copy for each value, in parallel.")] = None
    max_errors: Annotated[
        Annotated[int, Meta(ge=0)] | Literal["all"] | None, doc("How many children may fail. The default is 0.")
    ] = None
    max_parallel: Annotated[Positive | None, doc("How many children may run at once.")] = None
    exclude: Annotated[list[str] | None, doc("In a graph: selectors to leave out.")] = None
    ignore_tables: Annotated[list[str] | None, doc("Shared tables, such as a log, that must not order steps.")] = None

    def children(self) -> list["str | StepSpec"]:
        """What is written inside it, whatever its kind, and in every branch."""
        lists = self.serial, self.parallel, self.graph, self.else_, *(when.steps for when in self.when or ())
        return [each for inner in lists for each in inner or ()]


class PlanSpec(Properties):
    """A load plan. Step properties at this level belong to root_step."""

    shape = "A plan starts with 'steps:'."

    description: str | None = None
    steps: Annotated[list[StepSpec], doc("The children of root_step, which run one after another.")] = []
    exceptions: Annotated[dict[str, list[StepSpec]], doc("Handlers that steps can name under exception.")] = {}
    variables: dict[str, VariableSpec] = {}
    concurrency: Annotated[Concurrency, doc("What to do when a conflicting run is live.")] = "error"
    lock: Annotated[list[Scalar], doc("Runs that name the same lock conflict, across projects too.")] = []
    unfinished: Annotated[Unfinished | None, doc("What a new run does about an earlier, failed instance.")] = None
    schedules: Annotated[list[ScheduleSpec], doc("When 'serve' and 'agent' start it.")] = []
    notify: Annotated[list[str | NotifySpec], doc("Where its alerts go, besides the project's.")] = []
    keep_log_days: Annotated[
        Annotated[int, Meta(ge=0)] | None, doc("Older instances are purged. By default none are.")
    ] = None
    log_sessions: Annotated[Logging, doc("Which sessions keep their log.")] = "always"
    log_steps: Annotated[Logging, doc("Which sessions keep their statements.")] = "always"
    log_level: Annotated[int, Meta(ge=1, le=5, description="Which tasks are kept in the log. 5 keeps all.")] = 5


class ConnectionSpec(Spec):
    """A database."""

    url: Annotated[str | None, doc("As SQLAlchemy spells it, such as duckdb:///warehouse.duckdb.")] = None
    password: Annotated[Scalar | None, doc("Usually ${env.NAME}.")] = None
    max_sessions: Annotated[Positive | None, doc("How many of a run's sessions may use it at once.")] = None
    receipts: Annotated[bool, doc("false writes no receipts, so a crash leaves a step's outcome unknown.")] = True
    on_connect: Annotated[list[Statement], doc("SQL to run at the start of each session.")] = []


class ContextVariableSpec(Spec):
    """A variable's default in a context."""

    default: Scalar | None = None


class ContextSpec(Spec):
    """Where logical names point in one environment, such as prod."""

    connections: Annotated[
        dict[str, str | ConnectionSpec], doc("Name one, and all that a plan uses must be named or say inherit.")
    ] = {}
    schemas: dict[str, Scalar] = {}
    agents: dict[str, list[str]] = {}
    variables: dict[str, str | ContextVariableSpec | None] = {}


class ProjectSpec(Spec):
    """A loadplan project."""

    name: Annotated[Scalar | None, doc("The default is the folder's name.")] = None
    repository: Annotated[str | None, doc("Where runs are kept. The default is .loadplan/repository.db.")] = None
    scenarios: Annotated[list[str], doc("Folders to read scenarios from.")] = field(
        default_factory=lambda: ["scenarios"]
    )
    bundle: Annotated[list[str], doc("More files, folders or globs for export and deploy to take.")] = []
    max_sessions: Annotated[int, Meta(ge=1, le=MAX_SESSIONS, description="Sessions at once in a run.")] = 8
    lease: Annotated[Duration | None, doc("How long a run on another machine may be silent. The default is 60s.")] = (
        None
    )
    parallel_restart: Annotated[
        Literal["failed_children", "all_children"], doc("The restart type of parallel steps that state none.")
    ] = "failed_children"
    connections: Annotated[dict[str, str | ConnectionSpec], doc("Databases. The first is the default.")] = {}
    schemas: Annotated[dict[str, Scalar], doc("Logical schemas, used in SQL as ${schema.NAME}.")] = {}
    agents: Annotated[dict[str, list[str]], doc("Logical agents, and the hosts that serve each.")] = {}
    contexts: dict[str, ContextSpec] = {}
    variables: dict[str, VariableSpec] = {}
    notify: Annotated[list[str | NotifySpec], doc("Where the alerts of all plans and scenarios go.")] = []
    url: Annotated[str | None, doc("The console's public address, for the links in alerts.")] = None
