"""Typed values as text that loses nothing, and as JSON."""

import re
from collections.abc import Callable
from functools import reduce
from typing import TypeVar
from uuid import UUID

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.bulk.base import is_binary, sql_name
from loadplan.scenarios.files.columns import NULL, first, matching, present, shown
from loadplan.scenarios.files.intervals import is_interval, write_intervals
from loadplan.scenarios.files.numbers import is_number, without_exponents

JSON = pa.json_()  # the type of a column whose cells are JSON already
JSON_SCALAR = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false"
_T = TypeVar("_T")
_HEX = re.compile(r"\\x(?:[0-9a-fA-F]{2})*")
READS_AS_NULL = "would read back as null. Remove nulls here and where the file is read: the format has its own null."


class UnwritableError(Exception):
    """What a format cannot hold. `at` is the position of the value, unless it concerns a whole column or file."""

    def __init__(self, reason: str, at: int | None = None) -> None:
        super().__init__(reason)
        self.at = at


def refuse(mask: pa.Array, text: pa.Array, reason: str) -> None:
    if mask.true_count:
        raise UnwritableError(f"{shown(text[at := first(mask)])} {reason}", at)


def each_column(batch: pa.RecordBatch, convert: Callable[[pa.Array], _T]) -> list[_T]:
    """An error gets the name of its column."""
    found = []
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        try:
            found.append(convert(values))
        except UnwritableError as error:
            raise UnwritableError(f"{name}: {error}", error.at) from None
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise UnwritableError(f"{name} is {sql_name(values.type)}. Cast it to text, or write Parquet.") from None
    return found


def header_cells(names: list[str], convert: Callable[[pa.Array], _T]) -> list[_T]:
    try:
        return [convert(pa.array([name], pa.string())) for name in names]
    except UnwritableError as error:
        raise UnwritableError(f"the column name {error}") from None


def null_rows(batch: pa.RecordBatch) -> pa.Array:
    if not all(each.null_count for each in batch.columns):
        return pa.repeat(False, len(batch))
    return reduce(pc.and_, (each.is_null() for each in batch.columns))


def joined(*pieces: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def as_text(values: pa.Array) -> pa.Array:
    """Lists, structs and maps become JSON."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return as_text(values.dictionary_decode())
    if isinstance(kind, pa.UuidType):
        return pa.array([each and str(UUID(bytes=each)) for each in values.storage.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return as_text(values.storage)
    if pa.types.is_nested(kind):
        return as_json_text(values)
    if is_binary(kind):
        return pa.array([None if each is None else f"\\x{each.hex()}" for each in values.to_pylist()], pa.string())
    if is_interval(kind):
        return write_intervals(values)
    text = values.cast(pa.string())
    if kind == pa.float32():  # the shortest spelling of a large one is another whole number
        return pc.if_else(pc.less(pc.abs(values), 2.0**24), text, values.cast(pa.float64()).cast(pa.string()))
    if pa.types.is_temporal(kind):
        return _moments(values, text)
    return without_exponents(text) if pa.types.is_decimal(kind) else text


def _moments(values: pa.Array, text: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_time(kind):
        refuse(pc.starts_with(text, "<"), text, "is no time before 24:00. Cast it to text in the query.")
        return text
    is_far = pc.not_equal(pc.find_substring(text, "-"), len("2024"))
    refuse(is_far, text, "has no year of four digits. Cast it to text in the query, or write Parquet.")
    if getattr(kind, "tz", None) in (None, "UTC", "Etc/UTC"):
        return text
    # Offsets of the past can have seconds, which the text leaves out.
    in_utc = values.cast(pa.timestamp(kind.unit, "UTC")).cast(pa.string())
    return pc.if_else(pc.equal(text.cast(kind), values), text, in_utc)


def read_binary(text: pa.Array) -> pa.Array:
    """Text that is not `\\x` and hex digits stands for its own bytes."""
    cells = text.to_pylist()
    found = [each and (bytes.fromhex(each[2:]) if _HEX.fullmatch(each) else each.encode()) for each in cells]
    return pa.array(found, pa.binary())


def as_json_text(values: pa.Array) -> pa.Array:
    """What JSON has no value for, such as NaN or a date, becomes a string. Null stays null."""
    kind = values.type
    if isinstance(kind, pa.JsonType):
        # JSON has no line breaks within its strings, and JSON Lines allows none outside them.
        return pc.replace_substring_regex(values.storage.cast(pa.string()), r"[\r\n]\s*", "")
    if pa.types.is_union(kind):
        raise UnwritableError("a union has no spelling. Select its members in the query.")
    if pa.types.is_struct(kind):
        return pc.if_else(values.is_valid(), json_objects(kind.names, list(map(as_json_text, values.flatten()))), NULL)
    if pa.types.is_nested(kind):
        return _json_arrays(values)
    text = as_text(values)
    if pa.types.is_floating(kind):
        text = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), joined(text, ".0"), text)
        return pc.if_else(pc.is_finite(values), text, joined('"', text, '"'))
    return text if is_number(kind) or pa.types.is_boolean(kind) else json_strings(text)


def json_objects(names: list[str], columns: list[pa.Array]) -> pa.Array:
    pieces: list[pa.Array | str] = []
    for name, column in zip(names, columns, strict=True):
        pieces += [f"{',' if pieces else '{'}{msgspec.json.encode(name).decode()}:", column.fill_null("null")]
    return joined(*pieces, "}")


def _json_arrays(values: pa.Array) -> pa.Array:
    """A map's keys need not be text, so it becomes an array of pairs."""
    if is_map := pa.types.is_map(values.type):
        values = values.cast(pa.list_(pa.struct([values.type.key_field, values.type.item_field])))
    ends = pc.cumulative_sum(pc.list_value_length(values).fill_null(0)).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    try:
        if is_map:
            keys, items = (as_json_text(each).fill_null("null") for each in values.flatten().flatten())
            elements = joined("[", keys, ",", items, "]")
        else:
            elements = as_json_text(values.flatten()).fill_null("null")
    except UnwritableError as error:
        raise UnwritableError(str(error), None if error.at is None else first(pc.greater(ends, error.at))) from None
    arrays = joined("[", pc.binary_join(pa.ListArray.from_arrays(offsets, elements), ","), "]")
    return pc.if_else(values.is_valid(), arrays, NULL)


def json_strings(text: pa.Array) -> pa.Array:
    strings = joined('"', text, '"')
    if not (special := pc.match_substring_regex(text, r'[\x00-\x1f"\\]').fill_null(False)).true_count:
        return strings
    escaped = [msgspec.json.encode(each) for each in text.filter(special).to_pylist()]
    return pc.replace_with_mask(strings, special, pa.array(escaped, pa.string()))


def json_cells(text: pa.Array, is_typed: pa.Array | None) -> pa.Array:
    """A file's cells as JSON, in their own spelling. Those that it does not store as text stay so if JSON allows."""
    cells = json_strings(text)
    if is_typed is not None and is_typed.true_count:
        bare = matching(pc.if_else(is_typed, text, NULL), rf"{JSON_SCALAR}|(?s:[\[{{].*)")
        cells = pc.coalesce(bare, cells) if present(bare) else cells
    return cells.cast(JSON)
