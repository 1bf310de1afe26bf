"""How to widen a column whose first values were not typical."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.bulk.base import is_exact_number
from loadplan.scenarios.files import PROBLEM, FileError, Files, normalised
from loadplan.scenarios.files.columns import Chunk, Source
from loadplan.scenarios.files.fitting import LOST, find_codes
from loadplan.scenarios.files.reading import fitted
from loadplan.scenarios.mappings.definition import TableMapping
from loadplan.scenarios.mappings.mixed_columns import PLAIN
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.sources import ORIGIN
from loadplan.scenarios.mappings.target import Target
from loadplan.scenarios.mappings.type_names import name_of

_DECIMALS = [pa.decimal128(38, places) for places in (6, 12, 20)]
_Read = Callable[[pa.DataType], Iterable[pa.RecordBatch]]  # one column's values in that type, with PROBLEM


def widening_advice(
    mapping: TableMapping,
    shape: Shape,
    target: Target,
    is_created: bool,
    files: Files | None,
    kinds: Mapping[str, pa.DataType | None],
    reasons: str,
) -> list[str]:
    """For the columns that `reasons` name, if a wider type than the guessed one takes more values. It costs passes."""
    stated, lines, changes = {*map(normalised, mapping.types)}, list[str](), dict[str, str]()
    key, has_input = {*map(normalised, mapping.key)}, False
    for name, kind in kinds.items():
        copies = shape.copies(name, list(kinds), target.columns)
        columns = [target.decided[each] for each in copies if each in target.decided]
        if stated & {name, *copies} or (copies and not is_created) or (files and name not in files.columns):
            continue
        read = partial(_from_files, files, name) if files else _from_reasons(reasons, name, copies)
        if not read or (files and f"{name}: " not in reasons):
            continue
        outputs = {use.output for use in shape.uses(name) if use.output}
        best = _wider(read, kind, may_be_float=not files)
        is_input = best and (outputs or not copies)  # an expression keeps its stored type
        if not (best or files) and columns:  # the database converts a query's value for its column
            best = _wider(read, kind := columns[0].kind, may_be_float=True)
        if not kind or not best:
            continue
        is_key = key & {*copies} or (key & outputs and not shape.needs_a_type(name))
        # As on a first load: a decimal would drop the zero of 01234, and make one key of 1.1 and 1.10.
        if files and pa.types.is_integer(kind) and ((is_key and not files.declares(name)) or _has_codes(read, name)):
            best = pa.string()
        lines.append(f"The type of {name} was guessed. To keep it, add \"types: {{{name}: '{name_of(kind)}'}}\".")
        if is_input:
            has_input = True
            lines.append(
                f"If the values of {name} are right, widen the columns that are computed from it, "
                f"and add \"types: {{{name}: '{name_of(best)}'}}\"."
            )
        changes |= {each.name: str(name_of(best)) for each in columns if each.kind != best}
    if changes:  # in one line, since a second rebuild of a SQLite table would undo the first
        start = "After that" if has_input else f"If the values of {', '.join(changes)} are right"
        start += ", widen their columns" if len(changes) > 1 else ", widen its column"
        if sql := target.port.widening(mapping.table, changes):
            lines.append(f"{start} and restart: {sql}")
        else:
            lines.append(f"{start} to {', '.join(changes.values())}: rebuild the table with foreign keys off.")
    return lines


def _wider(read: _Read, kind: pa.DataType | None, may_be_float: bool) -> pa.DataType | None:
    """The first type that takes the most of the values that do not fit. Those that have lost digits do not count."""
    wider = [pa.timestamp("us")] if kind and pa.types.is_date(kind) else []
    if kind and is_exact_number(kind):
        wider = [*_DECIMALS, pa.float64()] if may_be_float else _DECIMALS
    is_good, gains = {}, {}
    for each in wider:
        with suppress(FileError):
            is_good[each] = pa.chunked_array([batch[PROBLEM].is_null() for batch in read(each)], pa.bool_())
    if is_good:  # last, since files keep the last type that they were read in
        with suppress(FileError):
            is_misfit = pa.chunked_array(
                [pc.invert(pc.match_substring(b[PROBLEM], LOST)) for b in read(kind)], pa.bool_()
            )
            gains = {each: pc.sum(pc.and_(good, is_misfit)).as_py() or 0 for each, good in is_good.items()}
    return max(gains, key=gains.__getitem__) if any(gains.values()) else None


def _has_codes(read: _Read, name: str) -> bool:
    found = (find_codes(batch[name]) for batch in read(pa.string()))
    return any(codes.true_count for codes in found if codes is not None)


def _from_files(files: Files, name: str, kind: pa.DataType) -> pa.RecordBatchReader:
    return files.read(dict.fromkeys(files.columns, pa.string()) | {name: kind}, used=[name])


def _from_reasons(reasons: str, name: str, copies: Collection[str]) -> _Read | None:
    """A query is not run again, so its numbers and dates that do not fit come from the reasons that quote them."""
    names = "|".join(map(re.escape, (name, *copies)))
    if not (
        values := re.findall(rf"(?m)(?:^|[:;] )(?:{names}): '?(-?(?!0\d)\d[-+:.\deT ]*?)'? (?:does|is) not", reasons)
    ):
        return None
    source, origin = Source("", [name], lambda: iter(())), list(zip(ORIGIN, ("string", "int64", "string"), strict=True))
    chunk = Chunk({name: pa.array(values)}, pa.arange(0, len(values)))
    return lambda kind: fitted(source, [chunk], None, pa.schema([(name, kind), *origin]), PLAIN, ())
