"""What users may write in a mapping."""

from typing import Annotated, Literal

from msgspec import field

from loadplan.model.decoding import Scalar, Spec, doc
from loadplan.model.files import FileOptions

Mode = Literal["append", "replace", "merge", "scd2"]


class FromSpec(FileOptions):
    """A file, or a query."""

    file: Annotated[Scalar | None, doc("A path in the project's folder. It may hold * and variables.")] = None
    sql: Annotated[str | None, doc("One query.")] = None
    connection: Annotated[str | None, doc("Where the query runs. The default is the step's.")] = None

    shape = "Write {{file: PATH}} or {{sql: QUERY}}."


class IntoSpec(FileOptions):
    """A table, or a file."""

    table: Annotated[str | None, doc("It is created if it is missing.")] = None
    connection: Annotated[str | None, doc("Where the table is. The default is the step's.")] = None
    file: Annotated[Scalar | None, doc("It is replaced, whole or not at all.")] = None


class CheckSpec(Spec):
    """One of not_null, unique and references."""

    not_null: Annotated[list[Scalar] | None, doc("Columns that must each have a value.")] = None
    unique: Annotated[list[Scalar] | None, doc("Columns whose values no two source rows may share.")] = None
    references: Annotated[str | None, doc("TABLE or TABLE(COLUMNS), which must hold the row's columns.")] = None
    columns: Annotated[list[Scalar] | None, doc("The row's columns that refer to that table.")] = None


class RejectsSpec(Spec):
    """Where bad rows are set aside."""

    table: Annotated[str | None, doc("On the target's connection. It is created if it is missing.")] = None
    max: Annotated[Scalar | None, doc("More bad rows than this, such as 10 or 1%, fail the step.")] = None

    shape = "Write {{table: NAME, max: 1%}}."


class MappingSpec(Spec):
    """Rows from a file or a query, into a table or a file."""

    from_: FromSpec | None = field(default=None, name="from")
    into: IntoSpec | str | None = None
    mode: Annotated[Mode | None, doc("The default is append.")] = None
    key: Annotated[list[Scalar], doc("The target's columns that tell rows apart.")] = []
    columns: Annotated[dict[str, Scalar], doc("Target columns, each with a source column or a SQL expression.")] = {}
    ignore: Annotated[list[Scalar], doc("Source columns to leave out.")] = []
    checks: Annotated[dict[str, CheckSpec | str], doc("By name, what every row must satisfy.")] = {}
    rejects: RejectsSpec | None = None
