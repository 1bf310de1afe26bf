"""Finds the header among the first rows of a CSV file or a sheet."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import (
    FILE,
    LINE,
    NULL,
    PROBLEM,
    Chunk,
    FileError,
    is_within,
    listed,
    normalised,
    shown,
)
from loadplan.scenarios.files.formulas import unescaped
from loadplan.scenarios.files.shapes import NULL_WORDS

SAMPLE_ROWS = 100
VALUE = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
_PREAMBLE_ROWS = 20
YEAR = re.compile(r"(?:19|20)\d\d")
_PERIOD = re.compile(r"((?:19|20)\d\d)(?:-(\d\d)(?:-(?:01|2[89]|3[01])(?: 00:00:00)?)?)?")  # a year or a month
INDEX = "_loadplan_index"  # stands for the missing name of a field that numbers the rows
_NAME = re.compile(r"[^\W\d][^\d@]*")
_CODE = r"@|^\S*\d\S*$|^[\d\W]+$"  # also a number, a date or an email address
# Each with a weight for how seldom one value of a column lacks it.
_TRAITS = {_CODE: 3, r"^[A-Z]": 2, r"^[^A-Z]": 1, r"^[^a-z]*$": 1, " ": 0.5}


class Row(NamedTuple):
    line: int
    next_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len([*filter(str.strip, self.cells)])

    @property
    def reach(self) -> int:
        at = len(self.cells)
        while at and not self.cells[at - 1].strip():
            at -= 1
        return at


class Header(NamedTuple):
    names: list[str]  # one for each field; empty where the header has none
    data_line: int
    titles: Sequence[str]  # the names as they are spelled
    cells: Sequence[str]  # the file's own header, which `columns` may rename


def unnamed(position: int) -> str:
    return f"field {position + 1} holds a value but has no name in the header (set columns to name it)"


def checked_names(cells: Iterable[str], place: str, mend: str) -> list[str]:
    names = [normalised(cell) for cell in cells]
    for name, count in Counter(filter(None, names)).items():
        if count > 1 or name in (FILE, LINE, PROBLEM, INDEX):
            raise FileError(f"{place}: the column name '{name}' is {'repeated' if count > 1 else 'reserved'}. {mend}")
    return names


def find_header(sample: Sequence[Row], file: str, options: FileOptions, known: Collection[str], top: int = 0) -> Header:
    """`sample` starts below the skipped lines, or at the line `top`. `known` holds names that the target has."""
    rows = [row for row in sample if row.filled]
    top = top or (options.skip or 0) + 1
    if not options.header:
        if not options.columns:
            raise FileError(f"{file}:{top}: with header: false, set columns to the names of the fields.")
        names = checked_names(options.columns, f"{file}:{top}", "Change columns.")
        if rows and [normalised(cell) for cell in rows[0].cells[: rows[0].reach]] == names:
            if len(names) == 1:  # one word may as well be a value
                raise FileError(
                    f"{file}:{rows[0].line}: this may be a header or a value. Remove header: false if it is a header, "
                    "or else give the field another name under columns."
                )
            top = rows[0].next_line
        return Header(names, top, options.columns, options.columns)
    if not rows:
        raise FileError(f"{file}:{top}: there is no header here or below. Check the file, and skip if it is set.")
    at = 0 if options.skip is not None else _below_titles(rows, file, known)
    header, body = rows[at], rows[at + 1 :]
    place = f"{file}:{header.line}"
    if options.skip is None:
        is_known = all(normalised(cell) in known for cell in header.cells[: header.reach])
        if not is_known and (later := _below_preamble(rows[at:])):
            raise FileError(
                f"{place}: the header seems to be line {later.line}, below an empty row. If it is, set skip: "
                f"{later.line - 1}. If this row is the header, set skip: {header.line - 1}."
            )
        _check_is_header(header, body, place, known, options.subheader or 0)
    if options.skip is None and not options.columns and (fuller := _fuller_header(header, body)):
        raise FileError(
            f"{place}: this row names fewer fields than line {fuller.line} fills. If this row is the header, set "
            f"columns to name every field. If line {fuller.line} is, set skip: {fuller.line - 1}, which gives the "
            f"columns {listed(fuller.cells)}."
        )
    if options.skip is None and normalised(header.cells[0]) not in known:
        _refuse_title(rows[at:], place, known, may_be_unlabelled=not (options.all_data or options.subheader))
    if options.columns and len(options.columns) < header.reach:
        raise FileError(f"{place}: the header has {header.reach} fields, but columns names {len(options.columns)}.")
    _refuse_moved_names(header, options.columns or (), place)
    cells = options.columns or header.cells[: header.reach]
    if options.formulas == "escape" and not options.columns:
        cells = unescaped(pa.array(cells, pa.string())).to_pylist()
    names = checked_names(cells, place, "Set columns to give each field a name of its own.")
    if not options.columns and not names[0] and _counts_rows(body):
        names[0] = INDEX
    # A delimiter at the end of each line adds a field without a name.
    tidy = [len(row.cells) for row in body if row.reach <= len(names) <= len(row.cells)]
    width = mode(tidy) if len(tidy) * 2 > len(body) else max(len(header.cells), len(names))
    return Header(names + [""] * (width - len(names)), header.next_line, cells, header.cells)


def _counts_rows(body: Sequence[Row]) -> bool:
    numbers = [row.cells[0] for row in body[:_PREAMBLE_ROWS]]
    if numbers[:1] == ["1"]:
        return numbers == [str(at + 1) for at in range(len(numbers))]
    return numbers[:1] == ["0"] and all(after in ("0", str(int(before) + 1)) for before, after in pairwise(numbers))


def _refuse_moved_names(header: Row, columns: Sequence[str], place: str) -> None:
    own = [normalised(cell) for cell in header.cells]
    for at, name in enumerate(map(normalised, columns)):
        if name and name in own and own[at : at + 1] != [name]:
            raise FileError(
                f"{place}: the header has '{name}' as field {own.index(name) + 1}, but columns has it as field "
                f"{at + 1}. Remove columns to match the fields by name, or correct its order. To ignore the header, "
                f"set header: false and skip: {header.next_line - 1}."
            )


def with_repeats_marked(chunk: Chunk, header: Header, file: str, all_data: bool) -> Chunk:
    """A repeated header is a bad row. One with names in other columns fails, as the rows below it have moved too."""
    names = [normalised(cell) for name, cell in zip(header.names, header.cells, strict=False) if name]
    if len(names) < 2 or not len(chunk.lines):
        return chunk
    # The second of two joined files may start with a byte-order mark, which keeps quotes in the field.
    spellings = ["[ _]+".join(map(re.escape, name.split("_"))) for name in names if name]
    columns, pattern = list(chunk.columns.values()), f'(?i)^[\ufeff" ]*(?:{"|".join(spellings)})[" ]*$'
    needs_letters = all(any(map(str.isalpha, name)) for name in names if name)

    def may_hold_name(values: pa.Array) -> bool:
        return not (needs_letters and is_within(values, "\0", "@"))

    edges = [*filter(may_hold_name, (columns[0], columns[-1]))]
    if not edges or (len(edges) == 1 and not any(map(may_hold_name, columns[1:-1]))):
        return chunk
    rows = pc.indices_nonzero(reduce(pc.or_kleene, (pc.match_substring_regex(each, pattern) for each in edges)))
    if not len(rows):
        return chunk
    hits = (pc.match_substring_regex(each.take(rows), pattern).fill_null(False).cast("int32") for each in columns)
    rows, repeats = rows.filter(pc.greater(reduce(pc.add, hits), 1)), []
    for line, *row in zip(*(each.take(rows).to_pylist() for each in (chunk.lines, *columns)), strict=True):
        cells = [normalised((cell or "").strip('\ufeff" ')) for cell in row[: len(names)]]
        shared = set(filter(None, cells)).intersection(names)
        is_moved = any(cell in shared and cell != name for cell, name in zip(cells, names, strict=True))
        is_mostly_names = len(shared) > max(sum(map(bool, cells)) / 2, 1) and not all_data
        if cells == names:
            repeats.append(line)
        elif is_moved and (is_mostly_names or sorted(cells) == sorted(names)):
            raise FileError(
                f"{file}:{line}: this row repeats the header in another order: {listed(cells)}. The rows below it "
                "would land in the wrong columns. Give each table its own file; a pattern matches columns by name."
            )
    problems = pc.if_else(pc.is_in(chunk.lines, pa.array(repeats, pa.int64())), "the row repeats the header", NULL)
    return replace(chunk, problems=problems if chunk.problems is None else pc.coalesce(chunk.problems, problems))


def _below_titles(rows: Sequence[Row], file: str, known: Collection[str]) -> int:
    """A title is a lone cell, or a short row that a blank line sets off from the table."""
    reach = mode(row.reach for row in reversed(rows))
    wide = max(row.filled for row in rows) > 1 and reach > 1
    for at, row in enumerate(rows[:-1]):
        if all(normalised(cell) in known for cell in row.cells if cell.strip()):
            return at
        set_off = rows[at + 1].line > row.next_line
        if wide and row.reach < reach and (row.filled == 1 or set_off):
            continue
        if not wide and set_off and row.filled == 1:
            if any(normalised(cell) in known for cell in rows[at + 1].cells):
                continue
            if max(each.filled for each in rows) > 1:
                continue
            raise FileError(f"{file}:{row.line}: this may be a title or the header. Set skip to the lines above it.")
        return at
    if len(rows) > 1:  # a header without rows, or the only row of a file whose header is too short
        raise FileError(f"{file}:{rows[-1].line}: cannot tell which row is the header. Set skip to the lines above it.")
    return 0


def _below_preamble(rows: Sequence[Row]) -> Row | None:
    """A row of names that an empty row sets off from such rows as `Account,DE12` and `Currency,EUR`."""
    starts = [at for at in range(1, len(rows)) if rows[at].line > rows[at - 1].next_line]
    for start, end in reversed(list(pairwise([*starts, len(rows)]))):
        above, row, below = rows[:start], rows[start], rows[start + 1 : end]
        if (
            start > _PREAMBLE_ROWS
            or not below
            or row.filled < 2
            or any(VALUE.match(cell.strip()) for cell in row.cells)
        ):
            continue
        has_labels = all(_starts_with_label(each) for each in above if each.filled > 1)
        is_wider = row.filled > max(2, *(each.reach for each in above))
        is_table_above = len(above) > 2 and _with_digits(above[1:])
        has_names = any(row.cells[at].strip() for at in _with_digits(below) - _with_digits([row]) if at < row.reach)
        if has_labels or is_wider or (has_names and not is_table_above):
            return row
    return None


def _refuse_title(rows: Sequence[Row], place: str, known: Collection[str], may_be_unlabelled: bool) -> None:
    """A title such as `Report:,Contacts` or `Contacts,May 2024` may be as wide as the table."""
    first, below = rows[0], next((row for row in rows if not _starts_with_label(row)), None)
    if below is first:
        if not (may_be_unlabelled and len(rows) > 2 and _is_better_header(rows, known)):
            return
        below = rows[1]
    other = (
        f"skip: {below.line - 1} gives the columns {listed(below.cells)}" if below else "set skip to the lines above it"
    )
    raise FileError(
        f"{place}: this row may be a title. If the header is further down, {other}. "
        f"If this is the header, skip: {first.line - 1} keeps {listed(first.cells)}."
    )


def _is_better_header(rows: Sequence[Row], known: Collection[str]) -> bool:
    """Whether the second row names the columns. Above enough numbers or dates, it is found as a row unlike the data."""
    first, names, body = rows[0], [cell.strip() for cell in rows[1].cells[: rows[1].reach]], rows[2:]
    if not all(map(_NAME.fullmatch, names)) or len(set(names)) < max(first.reach, 2):
        return False
    if all(normalised(name) in known for name in names):
        return True
    # A header spells its names alike, and a title has capitals.
    if len({name[0].isupper() for name in names}) > 1 or "".join(first.cells).islower():
        return False
    columns = [[row.cells[at].strip() for row in body if at < row.reach] for at in range(len(names))]
    if len(body) > 2 and any(column and all(map(VALUE.fullmatch, column)) for column in columns):
        return False
    # The logarithm of the odds against chance, where all values of a column have a trait that its name lacks.
    odds = sum(
        math.log2(len(column) + 1) * _contrast(name, column) for name, column in zip(names, columns, strict=True)
    )
    title = " ".join(first.cells).split()
    is_dated = any(map(YEAR.search, filter(VALUE.match, title))) and len(title) > len(" ".join(names).split()) + 1
    return odds > 4 or (is_dated and not any(normalised(cell) in known for cell in first.cells))


def _contrast(name: str, column: Sequence[str]) -> float:
    """One odd value lacks several traits at once, so only the heaviest counts."""
    lacking = (trait for trait in _TRAITS if not re.search(trait, name))
    return max((_TRAITS[trait] for trait in lacking if all(re.search(trait, cell) for cell in column)), default=0)


def _starts_with_label(row: Row) -> bool:
    return next(cell.strip() for cell in row.cells if cell.strip()).endswith(":")


def _with_digits(rows: Sequence[Row]) -> set[int]:
    """The columns in which more than two thirds of the rows have a digit."""
    counts = Counter(at for row in rows for at, cell in enumerate(row.cells) if any(map(str.isdigit, cell)))
    return {at for at, count in counts.items() if count * 3 > len(rows) * 2}


def _fuller_header(header: Row, body: Sequence[Row]) -> Row | None:
    """As below a row that names groups of columns, or below titles that are padded to the table's width."""
    fuller = [row for row in body if row.filled > header.filled]
    if not fuller:
        return None
    row, below = fuller[0], body[body.index(fuller[0]) + 1 :]
    starts_table = row is body[0] or sum(each.reach > header.reach for each in below) * 2 > len(below)
    has_only_names = row.filled == row.reach and not any(VALUE.fullmatch(cell.strip()) for cell in row.cells)
    return row if starts_table and has_only_names and row.reach <= len(header.cells) else None


def _names_periods(header: Row, body: Sequence[Row]) -> bool:
    """Whether the header's only values are consecutive years, quarters or months, above columns that hold none."""
    values = {at: cell.strip() for at, cell in enumerate(header.cells) if VALUE.fullmatch(cell.strip())}
    months = [int(each[1]) * 12 + int(each[2] or 0) for each in map(_PERIOD.fullmatch, values.values()) if each]
    steps = {after - before for before, after in pairwise(months)}
    if len(months) < len(values) or len(steps) != 1 or abs(min(steps)) not in (1, 3, 12):
        return False
    below = [cell.strip() for row in body for at, cell in enumerate(row.cells) if at in values and cell.strip()]
    return sum(bool(YEAR.fullmatch(cell.partition("-")[0])) for cell in below) * 2 < len(below)


def _values_in(header: Row, body: Sequence[Row]) -> Iterator[str]:
    """The header's cells that seem to be data: numbers, dates, and text that recurs in its own column."""
    names = [cell.strip() for cell in header.cells]
    # Joined files repeat the header, perhaps after a byte-order mark.
    rows = [row for row in body if row.filled < 2 or {cell.strip('\ufeff" ') for cell in row.cells} - {*names, ""}]
    columns = [
        [cell for row in rows if at < len(row.cells) and (cell := row.cells[at].strip())] for at in range(len(names))
    ]
    has_name = any(
        _NAME.fullmatch(name)
        and name not in NULL_WORDS
        and len(column) > 1
        and all(re.search(_CODE, cell) for cell in column)
        and not re.search(_CODE, name)
        for name, column in zip(names, columns, strict=True)
    )
    names_periods = _names_periods(header, body)
    for name, column in zip(names, columns, strict=True):
        if VALUE.fullmatch(name):
            is_unlike = column and not any(VALUE.fullmatch(cell) or YEAR.search(cell) for cell in column)
            if not (names_periods or (has_name and YEAR.fullmatch(name) and is_unlike)):
                yield name
        elif name in column and not (has_name or names_periods):
            yield name


def _check_is_header(header: Row, body: Sequence[Row], place: str, known: Collection[str], subheader: int) -> None:
    for cell in _values_in(header, body[subheader:]):
        if normalised(cell) not in known:
            raise FileError(
                f"{place}: the header seems to be missing, as {shown(cell)} is a value. Set header: false and "
                f"columns, or set skip to the lines above the header ({header.line - 1} if this is it)."
            )
    if sum(row.reach > len(header.cells) for row in body) > max(len(body) / 2, 1):
        raise FileError(
            f"{place}: most rows have more fields than this header. Set skip to the lines above the header, "
            "or set delimiter or columns."
        )
