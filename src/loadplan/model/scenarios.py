"""What users may write in a .yaml scenario."""

from typing import Annotated, Literal

from msgspec import Meta, field

from loadplan.model.decoding import Scalar, Spec, doc
from loadplan.model.files import Escape
from loadplan.model.mappings import MappingSpec
from loadplan.model.specs import Positive, RetrySpec, ScriptHeader

Link = Annotated[Scalar | None, doc("A step of this package, or end, or fail.")]


class FieldSpec(Spec):
    """Where a column is in each line of a source's file."""

    position: Annotated[Positive | None, doc("The field's number; with a width, that of its first character.")] = None
    width: Positive | None = None
    type: Literal["text", "number", "timestamp"] = "text"
    format: Annotated[str | None, doc("How a timestamp is spelled, such as %d/%m/%Y.")] = None

    shape = "Write {position: 1}."


class SourceSpec(Spec):
    """A query or a text file, whose rows feed a task."""

    sql: str | None = None
    connection: Annotated[str | None, doc("The default is the task's.")] = None
    file: Annotated[Scalar | None, doc("A path. It may hold variables.")] = None
    fields: Annotated[dict[str, FieldSpec], doc("The file's columns, by position.")] = {}
    delimiter: Annotated[str | None, doc("One character. Without it, fields have fixed widths.")] = None
    quote: Annotated[str | None, doc("The character around fields that hold a delimiter.")] = None
    escape: Escape = None
    skip: Annotated[int, Meta(ge=0, description="Lines above the first row.")] = 0
    decimal: Literal[".", ","] = "."
    encoding: str = "utf-8"


class PartSpec(Spec):
    name: Annotated[Scalar | None, doc("Unique in the scenario. A restart finds its place by it.")] = None
    run: Annotated[Scalar | None, doc("Another scenario.")] = None
    sql: str | None = None
    shell: Scalar | None = None
    python: Annotated[str | None, doc("A function, as package.module:function.")] = None
    todo: Annotated[str | None, doc("What is still to be written here. Nothing that needs it will start.")] = None
    starts: Annotated[Scalar | None, doc("A plan that this work starts. Its todos hold this scenario up too.")] = None
    source: SourceSpec | None = None
    with_: Annotated[
        dict[str, Scalar | None] | None, doc("Run the scenario with these values, and not with this one's.")
    ] = field(default=None, name="with")
    connection: str | None = None
    transaction: bool | None = None
    retry: RetrySpec | None = None
    on_error: Annotated[Literal["raise", "ignore"] | None, doc("ignore goes on, and ends with a warning.")] = None
    log_level: (
        Annotated[int, Meta(ge=1, le=5, description="It is logged if the run's level is at least this.")] | None
    ) = None


class PackageStepSpec(PartSpec):
    """A step of a package: work, or set, refresh, increment or evaluate."""

    procedure: Annotated[list[PartSpec] | None, doc("Tasks, in order.")] = None
    retry_from: Annotated[Literal["failure", "start"], doc("Where in this step a retry begins.")] = "failure"
    set: dict[str, Scalar | None] | None = None
    refresh: list[str] | None = None
    increment: Annotated[str | None, doc("A number variable to add 1 to.")] = None
    by: Annotated[int, doc("What increment adds.")] = 1
    evaluate: Annotated[str | None, doc("A variable to test with this step's condition.")] = None
    equals: Scalar | None = None
    not_equals: Scalar | None = None
    less_than: Scalar | None = None
    at_most: Scalar | None = None
    greater_than: Scalar | None = None
    at_least: Scalar | None = None
    is_null: bool | None = None
    in_: list[Scalar] | None = field(default=None, name="in")
    on_success: Link = None
    on_failure: Link = None
    on_true: Link = None
    on_false: Link = None
    max_visits: Annotated[Positive, doc("How often a loop may come to this step.")] = 1000


class ScenarioSpec(ScriptHeader):
    """A procedure, a package or a mapping. The other keys are what a script's header may state."""

    description: str | None = None
    procedure: Annotated[list[PartSpec] | None, doc("Tasks, in order.")] = None
    package: Annotated[list[PackageStepSpec] | None, doc("Steps, joined by links.")] = None
    mapping: MappingSpec | None = None
