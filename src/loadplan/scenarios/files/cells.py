"""Gathers the rows of formats that are read one at a time."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from loadplan.scenarios.files.columns import Chunk

_CELLS = 100_000


class Stored(str):
    """A number, date, boolean, array or object that the file stores as such, in our own spelling."""

    unit = ""  # what a sheet's format shows beside the number, such as kg or Cr
    is_inexact = False  # it has more digits than a sheet keeps, or an exponent, as Excel gives the code 12E3


class Code(str):
    """Text that is known to be no quantity, even if it has only digits."""


class Record(NamedTuple):
    line: int
    cells: Mapping[str, str | None]
    problem: str | None = None


def gathered(records: Iterator[Record], names: Sequence[str]) -> Iterator[Chunk]:
    while rows := list(islice(records, _CELLS // (len(names) + 4) + 1)):
        problems = pa.array([row.problem for row in rows], pa.string())
        chunk = Chunk({}, pa.array([row.line for row in rows], pa.int64()), problems)
        for name in names:
            cells = [row.cells.get(name) for row in rows]
            chunk.columns[name] = pa.array(cells, pa.string())
            chunk.stored[name] = pa.array([type(cell) is Stored for cell in cells], pa.bool_())
        yield chunk
