"""Writes an Excel workbook, a row at a time."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.bulk import mixed
from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import shown
from loadplan.scenarios.files.literals import (
    READS_AS_NULL,
    UnwritableError,
    as_text,
    each_column,
    header_cells,
    is_text,
    null_rows,
    refuse,
)
from loadplan.scenarios.files.number_formats import DIGITS
from loadplan.scenarios.files.numbers import is_number
from loadplan.scenarios.files.workbooks import NULL_ROW_FORMAT, TEXT_FORMAT, MarkedText

_ROWS, _COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767
_SHEET = "Sheet1"
_NEEDS_ESCAPE = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def write_workbook(schema: pa.Schema, batches: Iterator[pa.RecordBatch], file: IO[bytes], options: FileOptions) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(schema) > _COLUMNS:
        raise UnwritableError(f"a sheet holds {_COLUMNS:,} columns. Write CSV or Parquet.")
    book = Workbook(write_only=True)
    try:
        sheet = book.create_sheet(options.sheet or _SHEET)
    except ValueError as error:
        raise UnwritableError(f"{error}. Change sheet.") from None

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"  # or =1+1 would be a formula
        if isinstance(value, MarkedText):
            text.number_format = TEXT_FORMAT
        return text

    def null_cell() -> Any:
        empty = WriteOnlyCell(sheet)
        empty.number_format = NULL_ROW_FORMAT
        return empty

    rows = int(options.header)
    try:
        if options.header:
            sheet.append([cell(str(name)) for [name] in header_cells(schema.names, _sheet_values)])
        for batch in batches:
            if rows + len(batch) > _ROWS:
                raise UnwritableError(f"a sheet holds {_ROWS:,} rows. Write CSV or Parquet.", _ROWS - rows)
            rows += len(batch)
            columns = each_column(batch, partial(_sheet_values, nulls=options.common_nulls))
            for is_null, *row in zip(null_rows(batch).to_pylist(), *columns, strict=True):
                sheet.append([null_cell()] if is_null else [cell(value) for value in row])
    finally:
        book.save(file)  # also removes openpyxl's own temporary file


def refuse_other_sheets(path: Path, options: FileOptions) -> None:
    """They cannot be kept, since openpyxl drops charts and the results of formulas."""
    from openpyxl import load_workbook

    try:
        with path.open("rb") as file:
            names = load_workbook(file, read_only=True).sheetnames
    except Exception:  # there is no workbook. openpyxl passes on whatever the zip and XML parsers raise.
        return
    if others := [name for name in names if name.lower() != (options.sheet or _SHEET).lower()]:
        fix = "Give each sheet a file of its own, or delete the file if that sheet is not needed."
        raise UnwritableError(f"an export replaces the whole workbook, which has the sheet {shown(others[0])}. {fix}")


def _sheet_values(values: pa.Array, nulls: Sequence[str] = (), are_digits: bool = False) -> list[Any]:
    """Excel's own numbers and dates where they hold the value exactly, and text elsewhere."""
    if mixed.is_mixed(values.type):
        parts = (_sheet_values(part, nulls, name == mixed.DIGITS) for name, part in mixed.parts_of(values).items())
        rows = zip([None] * len(values), *parts, strict=True)
        return [next((each for each in row if each is not None), None) for row in rows]
    kind, text = values.type, as_text(values)
    if nulls:
        in_cell = pc.replace_substring_regex(text, r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", r"\1\2")
        refuse(pc.is_in(in_cell if are_digits or is_number(kind) else text, pa.array(nulls)), text, READS_AS_NULL)
    if are_digits:
        values = text.cast(pa.float64())
    if is_number(values.type):
        digits = pc.binary_length(pc.replace_substring_regex(text, r"^[-0.]+|\.0*$|\.", ""))
        is_special = pc.match_substring_regex(text, r"\D$|^-0$|e[-+]\d{3}")  # NaN, infinite, or near a cell's limits
        exact = pc.and_not(pc.less_equal(digits, DIGITS), is_special)
        values = text.cast(pa.float64()) if kind == pa.float32() else values  # or 0.1 would show as 0.100000001
    elif pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and not kind.tz):
        exact = pc.and_(pc.greater(text, "1901"), pc.match_substring_regex(text, r"^\d{4}-[^.]*(\.\d{0,3}0*)?$"))
    elif pa.types.is_boolean(kind):
        return list(values.to_pylist())
    else:
        cell = MarkedText if is_text(kind) else str
        return [each and cell(_escaped(each, at)) for at, each in enumerate(text.to_pylist())]
    native = pc.if_else(exact, values, pa.scalar(None, values.type)).to_pylist()
    return [spelled if value is None else value for value, spelled in zip(native, text.to_pylist(), strict=True)]


def _escaped(text: str, at: int) -> str:
    escaped = _NEEDS_ESCAPE.sub(lambda code: f"_x{ord(code[0]):04X}_", text)
    if len(escaped.encode("utf-16-le")) > 2 * _CELL_LENGTH:  # Excel counts an emoji as two
        raise UnwritableError(f"{shown(text)} is longer than a cell's {_CELL_LENGTH:,} characters. Write CSV.", at)
    return escaped
