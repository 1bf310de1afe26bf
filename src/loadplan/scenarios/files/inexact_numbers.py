"""Numbers that cannot stand for a text or an id: NaN, and those that a program may have cut or respelled."""

from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import NULL, Chunk, Source, null_words, without
from loadplan.scenarios.files.fitting import LOST
from loadplan.scenarios.files.literals import joined

_NAN = "is a missing number, and no text or key. To read it as null, set nulls: {{{name}: [NaN]}}"
INEXACT = "is a number that may have lost digits or its spelling. Have the source store it as text"
_EXPONENT_FORM = r"^\s*(?:\w*[-_])?[1-9](?:[.,](?P<places>\d+))?E\+(?P<power>1[1-9]|[2-9]\d)\s*$"  # from 12 digits
_SHORTENED = (
    f"{LOST} in a spreadsheet. Load the file as it was before that saved it. "
    "If it is a measurement, state the type double. To take it as it is, set all_data: always"
)


def with_shortened_marked(chunk: Chunk, names: Collection[str], options: FileOptions) -> Chunk:
    """A number such as 5.40123E+12 in those columns makes its row bad."""
    for name in names if options.all_data != "always" else ():
        text = chunk.columns.get(name)
        if isinstance(text, pa.StringArray) and b"E+" in bytes(text.buffers()[2] or b""):  # quicker than a pattern
            places, power = pc.extract_regex(without(text, null_words(options, name)), _EXPONENT_FORM).flatten()
            chunk = _marked(chunk, name, text, pc.less(pc.binary_length(places), power.cast(pa.int32())), _SHORTENED)
    return chunk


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
            chunk = _marked(chunk, name, text, is_bad, why)
    return chunk


def _marked(chunk: Chunk, name: str, text: pa.Array, is_bad: pa.Array, why: pa.Array | str) -> Chunk:
    if not is_bad.true_count:
        return chunk
    reasons = joined(f"{name}: '", pc.if_else(is_bad, text, NULL), "' ", why)
    return replace(chunk, problems=reasons if chunk.problems is None else pc.coalesce(chunk.problems, reasons))
