"""What users may say about a data file that a mapping reads or writes."""

import glob
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from loadplan.model.decoding import Scalar, Spec, doc

FileFormat = Literal["csv", "tsv", "excel", "jsonl", "parquet"]
Escape = Annotated[Literal["backslash", "none"] | None, doc("backslash for escapes as MySQL exports them.")]


class FileOptions(Spec):
    """How a data file is written. Each option settles something that the file itself may leave open."""

    format: Annotated[FileFormat | None, doc("The default follows from the ending of the file's name.")] = None
    encoding: Annotated[str, doc("The encoding of a text file, such as cp1252 or utf-16.")] = "utf-8"
    delimiter: Annotated[str | None, doc("One character, or tab. The default is the one that the header uses.")] = None
    quote: Annotated[str, doc("The character around fields that hold a delimiter, or none.")] = '"'
    escape: Escape = None
    skip_spaces: Annotated[bool | None, doc("Whether spaces after a delimiter are padding, as in 'a, b'.")] = None
    decimal: Annotated[str | None, doc("The decimal mark, '.' or ','. It settles numbers such as 1.234.")] = None
    date_format: Annotated[str | None, doc("How dates are spelled, such as DD/MM/YYYY or %d/%m/%Y.")] = None
    earliest_year: Annotated[
        Annotated[int, Meta(ge=1000, le=9900)] | None, doc("The first of the 100 years that a two-digit year can mean.")
    ] = None
    timezone: Annotated[str | None, doc("The zone of times that state none, such as Europe/Paris.")] = None
    sheet: Annotated[Scalar | None, doc("The name of the sheet, if a workbook has several with data.")] = None
    skip: Annotated[
        Annotated[int, Meta(ge=0)] | None, doc("Lines above the header. By default, titles are passed over.")
    ] = None
    subheader: Annotated[int, Meta(ge=0, description="Rows to drop below the header, such as units.")] = 0
    footer: Annotated[Annotated[int, Meta(ge=0)] | None, doc("Rows to drop at the end, such as totals.")] = None
    always_drop: Annotated[bool, doc("true lets subheader and footer drop rows that look like data.")] = False
    all_data: Annotated[
        bool | Literal["always"], doc("true loads rows that look like totals or notes, and always also proven ones.")
    ] = False
    header: Annotated[bool, doc("false if the first row is data. Name its fields under columns.")] = True
    columns: Annotated[list[Scalar] | None, doc("Names for the fields, in order, instead of the header's.")] = None
    nulls: Annotated[
        list[Scalar] | dict[str, list[Scalar]],
        doc("Words and values that mean null: {amount: [n/a, -999]} for one column, or [NULL] for all."),
    ] = []
    text: Annotated[list[Scalar], doc("Columns to keep as text where the target does not give them a type.")] = []
    formulas: Annotated[
        Literal["escape", "keep"] | None, doc("For CSV text that a spreadsheet would run: put ' before it, or keep it.")
    ] = None
    fill_missing: Annotated[bool, doc("true reads a column that only some of the files have as null.")] = False

    @property
    def common_nulls(self) -> list[Scalar]:
        """The words that mean null in every column."""
        return self.nulls if isinstance(self.nulls, list) else []


def matching_names(pattern: str, folder: Path) -> list[str]:
    """Without hidden files and the folder in which Spark and Hadoop write, as those hold unfinished work."""
    found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 - it may be absolute
    is_named = "_temporary" in Path(pattern).parts
    return sorted({name for name in found if is_named or "_temporary" not in Path(name).parts})
