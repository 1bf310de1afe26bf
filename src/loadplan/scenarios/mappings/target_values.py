"""Puts streamed values in the form that the target's database takes. One that it cannot hold makes its row bad."""

from collections.abc import Collection, Mapping
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import (
    ARRAY,
    LOCAL,
    Column,
    Port,
    is_binary,
    is_decimal,
    is_structured,
    takes_spelling,
)
from loadplan.databases.bulk.base import Source as QuerySource
from loadplan.databases.bulk.mixed import is_mixed
from loadplan.model.files import FileOptions
from loadplan.scenarios.files import FILE, LINE, PROBLEM
from loadplan.scenarios.files.columns import NULL, Source
from loadplan.scenarios.files.fitting import nested_reader
from loadplan.scenarios.files.intervals import is_interval
from loadplan.scenarios.files.literals import UnwritableError, as_text, joined
from loadplan.scenarios.mappings.sources import ORIGIN, origin


def query_kinds(schema: pa.Schema, targets: Mapping[str, Column]) -> dict[str, pa.DataType]:
    """The columns of a query that are read as a file's would be, since a database's own cast would change them."""
    kinds = {}
    for field in schema:
        if not (target := targets.get(field.name)) or target.kind is None or is_mixed(field.type):
            continue
        if field.metadata == ARRAY and (target.constrained_type == "json" or target.type.lower() in ("json", "jsonb")):
            raise DatabaseError(f"{field.name} is an array, and its column holds JSON. Select to_json({field.name}).")
        is_text = field.type == pa.string()
        is_spelled = is_text and (is_interval(target.kind) or is_binary(target.kind))
        if is_spelled or (pa.types.is_nested(target.kind) and (is_text or pa.types.is_nested(field.type))):
            kinds[field.name] = target.kind
    return kinds


def refuse_shifted_instants(schema: pa.Schema, targets: Mapping[str, Column], source: QuerySource, port: Port) -> None:
    """Such a value travels without its zone."""
    names = [name for name, column in targets.items() if column.is_local and name in schema.names]
    names = [name for name in names if schema.field(name).metadata == LOCAL]
    if names and source.zone() != port.zone():
        raise DatabaseError(
            f"{names[0]} is a TIMESTAMP on both connections, but their time zones differ, so it would become another "
            "instant. Nothing was loaded. Give both connections this line:\non_connect: \"set time_zone = '+00:00'\""
        )


def for_target(
    reader: pa.RecordBatchReader, port: Port, targets: Mapping[str, Column], unused: Collection[str], zone: str | None
) -> pa.RecordBatchReader:
    """`targets` has the column that gets a source column as it is. Nothing in the `unused` ones makes a row bad."""
    spelled = {field.name for field in reader.schema if is_structured(field.type) and not port.takes_arrow}
    spelled -= {field.name for field in reader.schema if is_mixed(field.type)}
    schema = pa.schema(field.with_type(pa.string()) if field.name in spelled else field for field in reader.schema)
    # As plain doubles, these would have a longer spelling: 0.1 would be 0.10000000149011612.
    singles = [field.name for field in schema if field.type == pa.float32() and not port.has_single_floats]
    widened = {name for name in singles if name in targets and takes_spelling(targets[name])}
    schema = pa.schema(field.with_type(pa.float64()) if field.name in widened else field for field in schema)

    def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns, problems = [], batch[PROBLEM]
        for name in schema.names[: -len(ORIGIN)]:
            values = _as_text(batch, name) if name in spelled else batch[name]
            if name in widened:
                values = values.cast(pa.string()).cast(pa.float64())
            refusals = []
            if (target := targets.get(name)) and target.element and values.type == pa.string():
                text, values = values, _array_literals(batch, name, values, target.element, zone)
                refusals.append((pc.and_(text.is_valid(), values.is_null()), text, f"does not fit {target.type}"))
            takes_hugeint = port.takes_arrow and target and not is_decimal(target)
            if not takes_hugeint and (mask := _beyond_38_digits(values)) is not None:
                refusals.append((mask, values, "has more than 38 digits. Cast it to text in the query"))
                values = pc.if_else(mask, None, values)
            if unstorable := port.unstorable(values):
                mask, reason = unstorable
                refusals.append((mask, values, reason))
                values = _printable(values) if values.type == pa.string() else pc.if_else(mask, None, values)
            for mask, shown, reason in refusals:
                if mask.true_count and name not in unused:
                    text = pc.utf8_slice_codeunits(pc.if_else(mask, shown.cast(pa.string()), NULL), 0, 200)
                    reasons = joined(f"{name}: '", text, f"' {reason}")
                    problems = pc.coalesce(joined(problems, "; ", reasons), problems, reasons)
            columns.append(values)
        problems = _printable(problems) if problems.null_count < len(problems) else problems
        return pa.record_batch([*columns, batch[FILE], batch[LINE], problems], schema=schema)

    return pa.RecordBatchReader.from_batches(schema, map(converted, reader))


def _beyond_38_digits(values: pa.Array) -> pa.Array | None:
    """A mask, if there are any. DuckDB hands on a hugeint as a decimal(38,0), although it may have 39 digits."""
    if values.type != pa.decimal128(38, 0):
        return None
    most, least = (pa.scalar(Decimal(sign + "9" * 38), values.type) for sign in "+-")
    mask = pc.or_(pc.greater(values, most), pc.less(values, least))
    return mask.fill_null(False) if mask.true_count else None


def _printable(text: pa.Array) -> pa.Array:
    return pc.replace_substring(text, "\0", "\\u0000")


def _as_text(batch: pa.RecordBatch, name: str) -> pa.Array:
    try:
        return as_text(batch[name])
    except UnwritableError as error:
        at = error.at or 0
        raise DatabaseError(f"{origin(batch[FILE][at].as_py(), batch[LINE][at].as_py())}: {name}: {error}") from None


def _array_literals(
    batch: pa.RecordBatch, name: str, text: pa.Array, element: pa.DataType, zone: str | None
) -> pa.Array:
    """Null where an element does not fit. The database reads its own spelling exactly, but for dates and reals."""
    is_json = pc.match_substring_regex(text, r"^\s*\[")
    is_json = pc.and_not(
        is_json, pc.match_substring_regex(text, r"^(?:\[-?\d+:-?\d+\])+=")
    )  # bounds, as in [0:1]={a,b}
    may_round = pa.types.is_date(element) or pa.types.is_timestamp(element) or element == pa.float32()
    chosen = pc.or_(is_json, pc.starts_with(text, "{")) if may_round else is_json
    if not chosen.true_count:
        return text
    source = Source(batch[FILE][0].as_py() or "the query", [name], lambda: iter(()))
    reader = nested_reader(source, name, batch[LINE], FileOptions(timezone=zone))
    return pc.if_else(chosen, reader.array_literals(pc.if_else(chosen, text, NULL), element), text)
