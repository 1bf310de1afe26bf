"""Portable names of types, as `types:` and the stored state spell them."""

from base64 import b64decode, b64encode

import pyarrow as pa

from loadplan.model.mappings import decimal_size

_ARROW = "arrow:"  # before the stored form of a type without a portable name
_KINDS = {
    "text": pa.string(),
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def kind_named(name: str) -> pa.DataType:
    return pa.decimal128(*size) if (size := decimal_size(name)) else _KINDS[name.lower()]


def name_of(kind: pa.DataType) -> str | None:
    """None for a type that only a file or a database can declare, such as a list."""
    return f"decimal({kind.precision},{kind.scale})" if pa.types.is_decimal128(kind) else _NAMES.get(kind)


def stored_form(kind: pa.DataType) -> str:
    return name_of(kind) or _ARROW + b64encode(pa.schema([("", kind)]).serialize()).decode()


def kind_stored(form: str) -> pa.DataType:
    if form.startswith(_ARROW):
        return pa.ipc.read_schema(pa.py_buffer(b64decode(form.removeprefix(_ARROW)))).types[0]
    return kind_named(form)
