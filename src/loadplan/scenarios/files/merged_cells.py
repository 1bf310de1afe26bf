"""Cells that are merged across rows. A workbook stores the value in the first row only."""

import re
from collections import defaultdict
from typing import Any

import pyarrow as pa

from loadplan.scenarios.files.cells import Code, Stored
from loadplan.scenarios.files.shapes import Kind, kind_of
from loadplan.scenarios.files.totals import as_floats

_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")
_NUMBER = re.compile(r"-?[\d.]+(?:[eE][-+]?\d+)?")
_BLOCK, _OVERLAP = 1 << 20, 100


class MergedNumber(str):
    """A number, also one that is stored as text, in a later row of its merged cell. An amount would count again."""

    first_line = 0


def _is_number(cell: str) -> bool:
    if isinstance(cell, Stored):
        return bool(_NUMBER.fullmatch(cell))
    if isinstance(cell, Code) or kind_of(cell.strip()) is not Kind.VALUE or re.match(r"0\d", cell):
        return False
    return any(as_floats(pa.array([str(cell)]), mark)[0].as_py() for mark in ".,")


class MergedCells:
    def __init__(self, sheet: Any) -> None:
        from openpyxl.utils import column_index_from_string

        self._starts: dict[int, dict[int, int]] = defaultdict(dict)  # by first line and position, the last line
        self._open: dict[int, tuple[int, str]] = {}  # by position, the last line and the value
        # openpyxl lists the ranges only if it holds the whole sheet in memory.
        with sheet._get_source() as xml:
            data = b""
            while block := xml.read(_BLOCK):
                data = data[-_OVERLAP:] + block
                for column, top, bottom in _RANGE.findall(data) if b"mergeCell" in data else ():
                    self._starts[int(top)][column_index_from_string(column.decode()) - 1] = int(bottom)

    def filled(self, line: int, row: list[str | None]) -> list[str | None]:
        """Takes the rows in order. One without a value of its own only makes the row above it taller."""
        if self._open and any(row):
            self._open = {at: each for at, each in self._open.items() if each[0] >= line}
            for at, (_, value) in self._open.items():
                row += [None] * (at + 1 - len(row))
                row[at] = value if row[at] is None else row[at]
        for at, last in self._starts.get(line, {}).items():
            if at < len(row) and (own := row[at]):
                if last > line and _is_number(own):
                    own = MergedNumber(own)
                    own.first_line = line
                self._open[at] = (last, own)
        return row
