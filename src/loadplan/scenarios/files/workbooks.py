"""Excel workbooks, read a row at a time."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any

from loadplan.model.errors import some, unknown
from loadplan.model.files import FileOptions
from loadplan.scenarios.files.cells import Code, Record, Stored, gathered
from loadplan.scenarios.files.columns import FileError, Marks, Source, column_nulls, normalised, shown
from loadplan.scenarios.files.headers import SAMPLE_ROWS, Row, find_header, unnamed
from loadplan.scenarios.files.merged_cells import MergedCells, MergedNumber
from loadplan.scenarios.files.non_data import data_rows
from loadplan.scenarios.files.number_formats import Unusable, moment_text, number_text, without_noise
from loadplan.scenarios.files.skipping import refuse_skipped_table

NULL_ROW_FORMAT = "General;\\-General;General;@"  # shows what General shows, and tells a row of nulls from a gap
TEXT_FORMAT = "General;\\-General;0;@"  # marks exported text. Other programs put numbers under Excel's own, @.
_ESCAPE = re.compile("_x(00[01][0-9A-Fa-f]|005F|FFF[EF])_")
# One call over a column's range, such as SUBTOTAL(9,B2:B7), or the total of a table's column, SUBTOTAL(109,[amount]).
_AGGREGATE = re.compile(
    r"=\+?[\w.]+\((?:\d+, *)*\$?(?P<column>[A-Z]+)\$?\d+:\$?(?P=column)\$?\d+\)|=SUBTOTAL\(\d+,\w*\[[^@#\[]+\]\)"
)


class _Null(str):
    """An empty cell that keeps its row."""


class MarkedText(Code):
    """A cell that an export has marked as text."""


def open_workbook(path: Path, name: str, options: FileOptions, known: Collection[str]) -> Source:
    marks = Marks()

    def rows(data_line: int | None = None) -> Iterator[tuple[int, list[str | None]]]:
        try:
            yield from _rows(path, name, options.sheet, data_line, marks)
        except FileError:
            raise
        except Exception as error:  # openpyxl passes on whatever the zip and XML parsers raise
            raise FileError(f"{name}: cannot be read as an .xlsx workbook ({error}). Check format.") from None

    skip = options.skip or 0
    top = list(islice(rows(), skip + SAMPLE_ROWS))
    # A row of nulls counts as filled, since a gap under the header would make it look like a title.
    sample = [Row(n, n + 1, ["null" if isinstance(cell, _Null) else cell or "" for cell in row]) for n, row in top]
    refuse_skipped_table(sample[:skip], sample[skip:], name, options, known)
    header = find_header(sample[skip:], name, options, known)
    names = [each for each in header.names if each]
    own_nulls, texts = column_nulls(options), {normalised(each) for each in options.text}
    units: dict[tuple[str, bool], tuple[int, str]] = {}  # the first line and unit, by column and sign

    def check_unit(line: int, column: str, number: Stored) -> None:
        first, unit = units.setdefault((column, number.startswith("-")), (line, number.unit))
        if unit.casefold() != number.unit.casefold():
            raise FileError(
                f"{name}:{line}: {column}: this cell's format shows {shown(number.unit)}, but that of line {first} "
                f"shows {shown(unit)}. Only the numbers would be loaded. Put the sign or unit in the values or in a "
                "column of its own. If the numbers are right without it, set all_data: true."
            )

    def records() -> Iterator[Record]:
        for line, row in rows(header.data_line):
            cells: dict[str, str | None] = {}
            problem = None
            for at, cell in enumerate(row):
                if cell is None:
                    continue
                if at >= len(header.names) or not header.names[at]:
                    problem = problem or (unnamed(at) if cell.strip() else None)
                elif cell in own_nulls.get(header.names[at], options.common_nulls) or isinstance(cell, _Null):
                    cells[header.names[at]] = None
                elif isinstance(cell, Unusable):
                    problem = problem or f"{header.names[at]}: the cell holds {cell}"
                elif isinstance(cell, MergedNumber) and header.names[at] not in texts:
                    problem = problem or (
                        f"{header.names[at]}: the cell holds a number that is merged with line {cell.first_line}. "
                        "Unmerge the cells, and give each row its own value. If it is an id, list the column under text"
                    )
                else:
                    cells[header.names[at]] = cell
                    if isinstance(cell, Stored) and cell.unit and not options.all_data:
                        check_unit(line, header.names[at], cell)
                    if isinstance(cell, Stored) and cell.is_inexact:
                        marks.inexact.setdefault(header.names[at], set()).add(line)
                    if isinstance(cell, MarkedText):
                        marks.columns.add(header.names[at])
                        marks.is_export = True
            if cells or problem:
                yield Record(line, cells, problem)

    source = Source(name, names, lambda: gathered(records(), names), titles=header.titles, marks=marks)
    return data_rows(source, header, options)


def _rows(
    path: Path, name: str, wanted: str | None, data_line: int | None, marks: Marks
) -> Iterator[tuple[int, list[str | None]]]:
    """All rows as they stand, or those from `data_line` with their merged cells filled."""
    from openpyxl import load_workbook

    # About styles and other things that are not data. `catch_warnings` would swap the filters of all threads.
    warnings.filterwarnings("ignore", module=r"openpyxl\.")
    with ExitStack() as stack:

        def opened(results: bool) -> Any:
            book = load_workbook(stack.enter_context(path.open("rb")), read_only=True, data_only=results)
            stack.enter_context(closing(book))
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs state too small a size
            return _sheet(book, name, wanted)

        results = None  # openpyxl gives formulas or their results, so a sheet with formulas is read twice
        sheet = opened(results=False)
        merged = MergedCells(sheet) if data_line else None
        for number, row in islice(enumerate(sheet.iter_rows(), 1), (data_line or 1) - 1, None):
            formulas = [cell.data_type == "f" for cell in row]
            if any(formulas):
                if any(_aggregates_own_column(cell) for cell in row if cell.data_type == "f"):
                    marks.summaries.add(number)
                results = results or enumerate(opened(results=True).iter_rows(), 1)
                row = next(found for at, found in results if at == number)
            texts = [_text(cell, formula) for cell, formula in zip(row, formulas, strict=True)]
            yield number, merged.filled(number, texts) if merged else texts


def _aggregates_own_column(cell: Any) -> bool:
    found = _AGGREGATE.fullmatch(str(cell.value))
    return found is not None and found["column"] in (None, cell.column_letter)


def _sheet(book: Any, name: str, wanted: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if wanted is not None:
        if wanted not in sheets:
            raise FileError(f"{name}: {unknown('sheet', wanted, sheets)}")
        return sheets[wanted]
    used = [
        title
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible" and any(cell is not None for row in sheet.values for cell in row)
    ]
    if len(used) > 1:
        raise FileError(f"{name}: several sheets hold data: {some(used, 10)}. Set sheet to one of them.")
    return sheets[used[0]] if used else book.worksheets[0]


def _text(cell: Any, formula: bool) -> str | None:
    value = cell.value
    if value is None:
        if formula and cell.data_type == "n":
            return Unusable("a formula that was never calculated")
        if cell.data_type == "inlineStr":
            return ""
        return _Null() if cell.number_format == NULL_ROW_FORMAT and cell.column == 1 else None
    if isinstance(value, str):
        if cell.data_type == "e":
            return Unusable(value)
        text = _ESCAPE.sub(lambda code: chr(int(code[1], 16)), value)
        return MarkedText(text) if cell.number_format == TEXT_FORMAT else text
    if isinstance(value, bool):
        return Stored(str(value).lower())
    if isinstance(value, float):
        value = without_noise(value, cell.number_format, formula)
    if isinstance(value, int | float):
        return number_text(value, cell.number_format)
    return moment_text(value, cell.number_format)
