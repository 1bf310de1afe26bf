"""How to widen a column whose first values were not typical."""

from contextlib import suppress

import pyarrow as pa

from loadplan.databases.bulk.base import is_exact_number
from loadplan.scenarios.files import FileError, Files, normalised
from loadplan.scenarios.files.fitting import find_codes
from loadplan.scenarios.mappings.definition import TableMapping
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.target import Target
from loadplan.scenarios.mappings.type_names import name_of

_DECIMALS = [pa.decimal128(38, places) for places in (6, 12, 20)]


def widening_advice(
    mapping: TableMapping, shape: Shape, target: Target, is_created: bool, files: Files, read: pa.Schema, reasons: str
) -> list[str]:
    """For the columns that `reasons` name, if a wider type than the guessed one takes more values. It costs passes."""
    stated, lines, changes = {*map(normalised, mapping.types)}, list[str](), dict[str, str]()
    for name, kind in ((f.name, f.type) for f in read if f.name in files.columns and f"{f.name}: " in reasons):
        copies = shape.copies(name, files.columns, target.columns)
        wider = _DECIMALS if is_exact_number(kind) else [pa.timestamp("us")] if pa.types.is_date(kind) else []
        if not wider or stated & {name, *copies} or (copies and not is_created):
            continue
        if pa.types.is_integer(kind) and _has_codes(files, name):  # a decimal would take 01234, and drop its zero
            wider = [pa.string()]
        fitting = {each: _fitting(files, name, each) for each in (*wider, kind)}  # `files` keeps the last type
        if fitting[best := max(wider, key=fitting.__getitem__)] > fitting[kind]:
            start, type_ = f"If the values of {name} are right, widen", str(name_of(best))
            lines.append(f"The type of {name} was guessed. To keep it, add \"types: {{{name}: '{name_of(kind)}'}}\".")
            if any(use.output for use in shape.uses(name)) or not copies:  # an expression keeps its stored type
                lines.append(
                    f"{start} the columns that are computed from it, and add \"types: {{{name}: '{type_}'}}\"."
                )
            changes |= {target.decided[each].name: type_ for each in copies if each in target.decided}
    if changes:  # in one line, since a second rebuild of a SQLite table would undo the first
        columns = "their columns" if len(changes) > 1 else "its column"
        start = f"If the values of {', '.join(changes)} are right, widen {columns}"
        if sql := target.port.widening(mapping.table, changes):
            lines.append(f"{start} and restart: {sql}")
        else:
            lines.append(f"{start} to {', '.join(changes.values())}: rebuild the table with foreign keys off.")
    return lines


def _has_codes(files: Files, name: str) -> bool:
    with suppress(FileError):
        batches = files.read(dict.fromkeys(files.columns, pa.string()))
        found = (find_codes(batch[name]) for batch in batches)
        return any(codes.true_count for codes in found if codes is not None)
    return False


def _fitting(files: Files, name: str, kind: pa.DataType) -> int:
    with suppress(FileError):
        batches = files.read(dict.fromkeys(files.columns, pa.string()) | {name: kind})
        return sum(len(batch) - batch[name].null_count for batch in batches)
    return 0
