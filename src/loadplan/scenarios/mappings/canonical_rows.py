"""A file's rows without what changes when the same data is exported again, or saved by a spreadsheet."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

_TIME_OF_DAY = re.compile(r"\d+[-./]\d+[-./]\d+[ T][0:.]*[1-9]")
_EXPORT_TIME = timedelta(seconds=5)
_FEWEST_COUNTED = 3


class CanonicalRows:
    """The file's first batch shows which columns are row counters and export stamps. A key is neither."""

    def __init__(self, first: pa.RecordBatch, keys: Collection[str]) -> None:
        names = [name for name in first.schema.names if name not in keys and len(first) > 1]
        self._starts = {name: text for name in names if _TIME_OF_DAY.match(text := first_text(first[name]))}
        self.stamps = [name for name in self._starts if self._is_stamp(name, first[name])]
        self._left_out = [*self.stamps, *(name for name in names if _is_counter(first[name]))]
        if len(self._left_out) == first.num_columns:
            self._left_out = self.stamps = self.stamps if len(self.stamps) < first.num_columns else []
        self.is_valid = len(first) > 1  # and no later batch has shown that a stamp is none

    def of(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        stamps, self.stamps = self.stamps, [name for name in self.stamps if self._is_stamp(name, batch[name])]
        self.is_valid &= stamps == self.stamps
        batch = batch.drop_columns(self._left_out)
        return pa.record_batch(list(map(_as_saved, batch.columns)), batch.schema.names)

    def _is_stamp(self, name: str, column: pa.Array) -> bool:
        ends = {self._starts[name], *(first_text(pa.repeat(end, 1)) for end in pc.min_max(column).values())}
        with suppress(ValueError, TypeError):  # text in another spelling must be equal
            times = [*map(datetime.fromisoformat, ends)]
            return not column.null_count and max(times) - min(times) <= _EXPORT_TIME
        return not column.null_count and len(ends) == 1


def _is_counter(column: pa.Array) -> bool:
    if len(column) < _FEWEST_COUNTED or (start := first_text(column)) not in ("0", "1"):
        return False
    return bool(column.equals(pa.arange(int(start), int(start) + len(column)).cast(column.type, safe=False)))


def _as_saved(column: pa.Array) -> pa.Array:
    """A spreadsheet drops seconds and leading zeros."""
    if pa.types.is_timestamp(column.type):
        return pc.floor_temporal(column.cast(pa.timestamp(column.type.unit)), unit="minute")
    return pc.ascii_ltrim(column, "0") if column.type == pa.string() else column


def first_text(column: pa.Array) -> str:
    """The first value, if its type can hold a date or a count."""
    first = column[:1].cast(pa.timestamp("us"), safe=False) if pa.types.is_timestamp(column.type) else column[:1]
    is_plain = str(first.type).startswith(("timestamp", "date", "string", "int", "uint"))
    return "".join(first.drop_null().cast(pa.string()).to_pylist()) if is_plain else ""
