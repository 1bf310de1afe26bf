"""What users may write in a mapping."""

import re
from typing import Annotated, Literal

from msgspec import field

from loadplan.model.decoding import Scalar, Spec, doc
from loadplan.model.files import FileOptions

Mode = Literal["append", "replace", "merge", "scd2"]
NewColumns = Literal["fail", "add", "ignore"]
TYPE_NAMES = (
    *("text", "boolean", "smallint", "integer", "bigint", "real", "double"),
    *("date", "time", "timestamp", "timestamptz"),
)


def decimal_size(type_: str) -> tuple[int, int] | None:
    """The precision and scale, if it names a decimal that every target has."""
    if not (match := re.fullmatch(r"(?i)decimal ?\(([1-9][0-9]?), ?([0-9]{1,2})\)", type_)):
        return None
    precision, scale = int(match[1]), int(match[2])
    return (precision, scale) if scale <= precision <= 38 else None


class FromSpec(FileOptions):
    """A file, or a query."""

    file: Annotated[Scalar | None, doc("A path in the project's folder. It may hold * and variables.")] = None
    sql: Annotated[str | None, doc("One query.")] = None
    connection: Annotated[str | None, doc("Where the query runs. The default is the step's.")] = None

    shape = "Write {file: PATH} or {sql: QUERY}."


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
    max: Annotated[
        Scalar | None, doc("More bad rows than this, such as 10 or 1%, fail the step. The default is 50%.")
    ] = None

    shape = "Write {table: NAME, max: 1%}."


class MappingSpec(Spec):
    """Rows from a file or a query, into a table or a file."""

    from_: FromSpec | None = field(default=None, name="from")
    into: IntoSpec | str | None = None
    mode: Annotated[Mode | None, doc("The default is append.")] = None
    allow_empty: Annotated[bool, doc("true lets a source without good rows replace a table or a file.")] = False
    allow_repeats: Annotated[bool, doc("true loads a file whose rows were appended before.")] = False
    key: Annotated[list[Scalar], doc("The target's columns that tell rows apart.")] = []
    columns: Annotated[dict[str, Scalar], doc("Target columns, each with a source column or a SQL expression.")] = {}
    ignore: Annotated[list[Scalar], doc("Source columns to leave out.")] = []
    optional: Annotated[list[Scalar], doc("Source columns that may be absent. They are null then.")] = []
    new_columns: Annotated[NewColumns | None, doc("For source columns that the table lacks. The default is fail.")] = (
        None
    )
    types: Annotated[dict[str, Scalar], doc("Columns, each with a type such as text, bigint or decimal(12,2).")] = {}
    checks: Annotated[dict[str, CheckSpec | str], doc("By name, what every row must satisfy.")] = {}
    rejects: RejectsSpec | None = None
