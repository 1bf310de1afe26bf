"""A query's column that has no one type: any but text on SQLite, and a number without a declared scale.

It travels as a struct in which each value fills the part for its own type, so that no other row can change it.
"""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

DECLARED = "_loadplan_declared"  # the type that the column leans towards. A source leaves this part null.
DIGITS = "digits"  # an exact number, as its database spells it


def mixed_type(parts: Mapping[str, pa.DataType], declared: pa.DataType | None = None) -> pa.DataType:
    return pa.struct({DECLARED: declared or pa.null(), **parts})


NUMBERS = mixed_type({DIGITS: pa.string()})


def is_mixed(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) and kind.names[:1] == [DECLARED])


def declared_kind(kind: pa.DataType) -> pa.DataType | None:
    declared = kind.field(DECLARED).type
    return None if pa.types.is_null(declared) else declared


def mixed(kind: pa.DataType, length: int, parts: Mapping[str, pa.Array]) -> pa.Array:
    arrays = [parts[each.name] if each.name in parts else pa.nulls(length, each.type) for each in kind]
    mask = None
    for each in parts.values():
        mask = each.is_null() if mask is None else pc.and_(mask, each.is_null())
    return pa.StructArray.from_arrays(arrays, fields=list(kind), mask=pa.repeat(True, length) if mask is None else mask)


def parts_of(values: pa.Array) -> dict[str, pa.Array]:
    """Those that have a value."""
    parts = zip(values.type.names, values.flatten(), strict=True)
    return {name: part for name, part in parts if part.null_count < len(part)}
