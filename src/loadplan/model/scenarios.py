"""What users may write in a .yaml scenario."""

from typing import Annotated, Literal

from msgspec import Meta, field

from loadplan.model.decoding import Scalar, Spec, doc
from loadplan.model.mappings import MappingSpec
from loadplan.model.specs import Positive, RetrySpec, ScriptHeader

Link = Annotated[Scalar | None, doc("A step of this package, or end, or fail.")]


class SourceSpec(Spec):
    """A query whose rows feed a task."""

    sql: str | None = None
    connection: Annotated[str | None, doc("The default is the task's.")] = None


class PartSpec(Spec):
    name: Annotated[Scalar | None, doc("Unique in the scenario. A restart finds its place by it.")] = None
    run: Annotated[Scalar | None, doc("Another scenario.")] = None
    sql: str | None = None
    shell: Scalar | None = None
    python: Annotated[str | None, doc("A function, as package.module:function.")] = None
    source: SourceSpec | None = None
    connection: str | None = None
    transaction: bool | None = None
    retry: RetrySpec | None = None
    on_error: Annotated[Literal["raise", "ignore"] | None, doc("ignore goes on, and ends with a warning.")] = None
    log_level: (
        Annotated[int, Meta(ge=1, le=5, description="It is logged if the run's level is at least this.")] | None
    ) = None


class PackageStepSpec(PartSpec):
    """A step of a package: work, or set, refresh, increment or evaluate."""

    set: dict[str, Scalar | None] | None = None
    refresh: list[str] | None = None
    increment: Annotated[str | None, doc("A number variable to add 1 to.")] = None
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
