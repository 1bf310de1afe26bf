"""The first field without a name in which pandas numbers rows from 0, and R from 1. It is no data, so it is dropped."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.scenarios.files.columns import Chunk, FileError, Source, first, matching, present
from loadplan.scenarios.files.headers import INDEX, Header, unnamed


def without_index(table: Source, header: Header) -> tuple[Source, Header]:
    if header.names[:1] != [INDEX]:
        return table, header

    def chunks() -> Iterator[Chunk]:
        above, start = pa.nulls(1, pa.int64()), None
        for chunk in table.chunks():
            index = chunk.columns[INDEX]
            numbers = pa.concat_arrays([above, matching(index, r"\d{1,18}").cast(pa.int64())])
            if start is None and present(numbers):
                start = numbers.drop_null()[0].as_py()
            counts = pc.equal(pc.subtract(numbers[1:], numbers[:-1]), 1)
            if start == 0:  # so does each frame that pandas appends to the file
                counts = pc.or_kleene(pc.equal(numbers[1:], 0), counts)
            # A row with too few fields has no cells.
            is_value = pc.and_not(index.is_valid(), pc.coalesce(counts, numbers[1:].is_valid()))
            if chunk.problems is not None:
                is_value = pc.and_(is_value, chunk.problems.is_null())
            if is_value.true_count:
                raise FileError(f"{table.name}:{chunk.lines[first(is_value)]}: {unnamed(0)}.")
            above = numbers[-1:]
            columns, stored = ({n: v for n, v in each.items() if n != INDEX} for each in (chunk.columns, chunk.stored))
            yield replace(chunk, columns=columns, stored=stored, short_end=chunk.short_end[1:])

    source = replace(table, columns=table.columns[1:], chunks=chunks)
    return source, header._replace(names=header.names[1:], cells=header.cells[1:])
