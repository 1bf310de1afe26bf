"""Numbers that cannot stand for a text or an id: NaN, and those that a program may have cut or respelled."""

from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.scenarios.files.columns import NULL, Chunk, Source
from loadplan.scenarios.files.literals import joined

_NAN = "is a missing number, and no text or key. To read it as null, set nulls: {{{name}: [NaN]}}"
INEXACT = "is a number that may have lost digits or its spelling. Have the source store it as text"


def with_inexact_marked(chunk: Chunk, source: Source, names: Collection[str], stated: Collection[str]) -> Chunk:
    """Such a number in those columns makes its row bad. In the `stated` ones, a float's text is what was asked for."""
    for name in names:
        if name in source.types and name not in stated and pa.types.is_floating(source.types[name]):
            text = chunk.columns[name].cast(pa.string())
            is_bad = pc.match_substring_regex(text, r"nan|e\+")
        elif lines := source.marks.inexact.get(name):
            text = chunk.columns[name]
            is_bad = pa.array([line in lines for line in chunk.lines.to_pylist()], pa.bool_())
        else:
            continue
        if is_bad.true_count:
            why = pc.if_else(pc.equal(pc.ascii_lower(text), "nan"), _NAN.format(name=name), INEXACT)
            reasons = joined(f"{name}: '", pc.if_else(is_bad, text, NULL), "' ", why)
            chunk = replace(chunk, problems=reasons if chunk.problems is None else pc.coalesce(chunk.problems, reasons))
    return chunk
