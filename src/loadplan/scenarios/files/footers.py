"""The rows at the end of a CSV file or a sheet that are not data."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import isclose

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.scenarios.files.columns import Chunk, Source
from loadplan.scenarios.files.numbers import read_numbers

Chunks = Callable[[], Iterator[Chunk]]
_TOTALS = "this last row seems to hold totals (set footer: 1 to drop it, or footer: 0 if it is data)"
_LABEL = re.compile(
    r"(?i)\W*(?:(?:grand|overall|report|sub)[ -]?)?(?:totals?|totale|totaal|sum|summe|somme|suma|gesamt(?:summe)?)"
    r"(?: general| général| result)?\W*"
)
_FEWEST_SUMMED = 3  # with fewer, a row is too often their sum by chance


def with_footer(source: Source, footer: int | None) -> Source:
    chunks = partial(_marking_totals, source.chunks) if footer is None else partial(_without, source.chunks, footer)
    return replace(source, chunks=chunks)


def _without(chunks: Chunks, footer: int) -> Iterator[Chunk]:
    held: list[Chunk] = []
    for chunk in chunks():
        held.append(chunk)
        while held and sum(len(each.lines) for each in held[1:]) >= footer:
            yield held.pop(0)
    if held and (rows := sum(len(each.lines) for each in held) - footer) > 0:
        last = held[0]
        columns, stored = ({name: each[:rows] for name, each in part.items()} for part in (last.columns, last.stored))
        yield Chunk(columns, last.lines[:rows], None if last.problems is None else last.problems[:rows], stored)


def _marking_totals(chunks: Chunks) -> Iterator[Chunk]:
    """Rows that are bad anyway, such as a note, may follow the totals."""
    held: list[Chunk] = []
    for chunk in (each for each in chunks() if len(each.lines)):
        if len(held) > 1 or chunk.problems is None or chunk.problems.null_count:
            yield from held
            held = []
        held.append(chunk)
    for last in held[:1]:
        problems = pa.nulls(len(last.lines), pa.string()) if last.problems is None else last.problems
        if len(good := pc.indices_nonzero(problems.is_null())) and _holds_totals(last, at := good[-1].as_py(), chunks):
            last.problems = pc.if_else(pc.equal(last.lines, last.lines[at]), _TOTALS, problems)
    yield from held


def _holds_totals(chunk: Chunk, at: int, chunks: Chunks) -> bool:
    row = {name: text for name, each in chunk.columns.items() if (text := (each[at].as_py() or "").strip())}
    if not row:
        return False
    first, *others = row
    if _LABEL.fullmatch(row[first]):
        return bool(others) and not any(re.search(r"[^\W\d]{4}|^\D*$", row[name].strip("-") or "0") for name in others)
    if first == next(iter(chunk.columns)):
        return False
    # With no label, it takes another pass over the file to tell.
    line = chunk.lines[at]
    return all(any(_is_sum(text, name, mark, line, chunks) for mark in ".,") for name, text in row.items())


def _is_sum(text: str, name: str, mark: str, line: pa.Scalar, chunks: Chunks) -> bool:
    def numbers(values: pa.Array) -> pa.Array:
        return read_numbers(pc.utf8_trim_whitespace(values), mark).cast(pa.float64())

    if not (stated := numbers(pa.array([text]))[0].as_py()):
        return False
    total = count = 0
    for chunk in chunks():
        above = numbers(chunk.columns[name].filter(pc.less(chunk.lines, line)))
        total, count = total + (pc.sum(above).as_py() or 0), count + pc.not_equal(above, 0).true_count
    return count >= _FEWEST_SUMMED and isclose(total, stated, rel_tol=1e-12)
