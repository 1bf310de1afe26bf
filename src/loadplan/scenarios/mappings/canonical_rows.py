"""A file's rows without what changes when the same data is exported again, or saved by a spreadsheet."""

import re
import string
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

_TIME_OF_DAY = re.compile(r"\d+[-./]\d+[-./]\d+[ T][0:.]*[1-9]")
_DAY = re.compile(r"(\d{4}-\d\d-\d\d|\d\d?[-./]\d\d?[-./]\d{4}|(19|20)\d\d[01]\d[0-3]\d)([ T][\d:.]+)?")
_PUNCTUATION = (string.punctuation + string.whitespace).encode()
_NULLS = pa.array(["", "null"])
_EXPORT_TIME = timedelta(seconds=5)
_FEWEST_COUNTED = 3
_FEWEST_IDS = 12  # a shorter list, as of a few accounts, often stays the same from day to day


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
        dated = {name: first[name] for name in first.schema.names if _DAY.fullmatch(first_text(first[name]))}
        days = [name for name in names if name in dated and name not in self._left_out and _is_constant(first[name])]
        has_own_dates = (not _is_constant(each) for name, each in dated.items() if name not in self.stamps)
        is_telling = (
            days and len(first) >= _FEWEST_COUNTED and (any(has_own_dates) or any(map(_has_ids, first.columns)))
        )
        self.days = {name: first[name][0] for name in days if is_telling}  # the dates that may be those of the export

    def of(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        stamps, self.stamps = self.stamps, [name for name in self.stamps if self._is_stamp(name, batch[name])]
        self.is_valid &= stamps == self.stamps
        self.days = {n: day for n, day in self.days.items() if batch[n][0] == day and _is_constant(batch[n])}
        batch = batch.drop_columns(self._left_out)
        return pa.record_batch(list(map(_as_saved, batch.columns)), batch.schema.names)

    def _is_stamp(self, name: str, column: pa.Array) -> bool:
        ends = {self._starts[name], *(first_text(pa.repeat(end, 1)) for end in pc.min_max(column).values())}
        with suppress(ValueError, TypeError):  # text in another spelling must be equal
            times = [*map(datetime.fromisoformat, ends)]
            return not column.null_count and max(times) - min(times) <= _EXPORT_TIME
        return not column.null_count and len(ends) == 1


def _is_constant(column: pa.Array) -> bool:
    return len(column.unique()) == 1


def _has_ids(column: pa.Array) -> bool:
    head = column[:1000]
    return bool(re.search(r"\d", first_text(head))) and len(head.unique()) == len(head) >= _FEWEST_IDS


def _is_counter(column: pa.Array) -> bool:
    if len(column) < _FEWEST_COUNTED or (start := first_text(column)) not in ("0", "1"):
        return False
    return bool(column.equals(pa.arange(int(start), int(start) + len(column)).cast(column.type, safe=False)))


def _as_saved(column: pa.Array) -> pa.Array:
    """A spreadsheet drops seconds and leading zeros. Other programs change padding, punctuation and nulls."""
    if pa.types.is_timestamp(column.type):
        return pc.floor_temporal(column.cast(pa.timestamp(column.type.unit)), unit="minute")
    column = column.storage if isinstance(column.type, pa.JsonType) else column
    if column.type != pa.string():
        return column
    if pc.ascii_is_alnum(column).false_count:
        text = pc.utf8_trim_whitespace(column).fill_null("")
        if (is_json := pc.or_(pc.starts_with(text, "{"), pc.starts_with(text, "["))).true_count:
            ordered = pa.array(map(_with_sorted_keys, text.filter(is_json).to_pylist()))
            text = pc.replace_with_mask(text, is_json, ordered)
        column = _without_punctuation(text)
    text = pc.ascii_ltrim(pc.ascii_lower(column), "0")
    return pc.if_else(is_null, None, text) if (is_null := pc.is_in(text, _NULLS)).true_count else text


def _without_punctuation(text: pa.Array) -> pa.Array:
    """A leading minus stays. The values are joined by a byte that UTF-8 lacks, since a pattern is far slower."""
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(text)], text.cast(pa.binary())), b"\xff")[0].as_py()
    kept = (b"\xff" + whole).replace(b"\xff-", b"\xff\x01").translate(None, _PUNCTUATION)
    return pc.split_pattern(pa.array([kept]), b"\xff").values[1:].view(pa.string())


def _with_sorted_keys(text: str) -> str:
    with suppress(ValueError, RecursionError):
        return msgspec.json.encode(msgspec.json.decode(text), order="sorted").decode()
    return text


def first_text(column: pa.Array) -> str:
    """The first value, if its type can hold a date or a count."""
    first = column[:1].cast(pa.timestamp("us"), safe=False) if pa.types.is_timestamp(column.type) else column[:1]
    is_plain = str(first.type).startswith(("timestamp", "date", "string", "int", "uint"))
    return "".join(first.drop_null().cast(pa.string()).to_pylist()) if is_plain else ""
