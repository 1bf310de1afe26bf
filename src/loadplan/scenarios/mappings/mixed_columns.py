"""Gives a query's mixed columns a type. Each value is converted by itself."""

from collections.abc import Iterator
from functools import cached_property
from tempfile import TemporaryFile

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import EMPTY, GUESSED, is_binary, sql_name
from loadplan.databases.bulk.mixed import DECLARED, DIGITS, NUMBERS, declared_kind, is_mixed, mixed, parts_of
from loadplan.model.files import FileOptions
from loadplan.scenarios.files import dates
from loadplan.scenarios.files.columns import NULL, Chunk, Source, first, matching, present, shown
from loadplan.scenarios.files.fitting import Fitter, unless_rounded
from loadplan.scenarios.files.literals import as_text, joined
from loadplan.scenarios.files.numbers import is_number
from loadplan.scenarios.mappings.type_names import name_of

# A query's text follows no local convention, and no other row may settle one.
PLAIN = FileOptions(decimal=".", date_format="YYYY-MM-DD")
_NUMBER = r" *[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf|infinity)) *"
_CODE = r"^ *(?:[-+]?0\d+|\+\d{7,}|-?\d+[eE]\d+) *$"  # 007, a phone number, 12E3
_QUOTIENT_PLACES = range(16, 21)  # PostgreSQL gives a quotient these, depending on its size
_IN_PARQUET = pa.decimal128(38, _QUOTIENT_PLACES[-1])
_WHOLE_IN_A_FLOAT = 2**53


def _spelled(part: pa.Array) -> pa.Array:
    if not pa.types.is_floating(part.type):
        return as_text(part)
    return pa.array([None if each is None else repr(each) for each in part.to_pylist()], pa.string())


def _part_as(name: str, part: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        return _spelled(part)
    if part.type == kind:
        return part
    if is_binary(part.type) and not is_binary(kind):
        return pa.nulls(len(part), kind)
    if is_number(part.type) and not (is_number(kind) or kind == pa.bool_()):
        part = _spelled(part)
    if name != DIGITS and part.type == pa.string() and is_number(kind):
        part = matching(part, _NUMBER)  # a file's 1,234 would be a number
        part = pc.if_else(pc.match_substring_regex(part, _CODE), NULL, part)
    if part.type == pa.string() and pa.types.is_timestamp(kind):
        is_zoned = pc.match_substring_regex(part, rf":[\d.]+ ?{dates.ZONE}\s*$")
        part = pc.if_else(pc.equal(is_zoned, bool(kind.tz)), part, NULL)
    fitter = Fitter(Source("the query", [name], lambda: iter(())), name, kind, PLAIN)
    fitted = fitter.fit(Chunk({name: part}, pa.arange(1, len(part) + 1)))[0]
    return unless_rounded(fitted, part) if name == DIGITS and pa.types.is_floating(kind) else fitted


def _as(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Null where a value does not fit."""
    found = [_part_as(name, part, kind) for name, part in parts_of(values).items()]
    return pc.coalesce(*found) if len(found) > 1 else found[0] if found else pa.nulls(len(values), kind)


def as_text_values(values: pa.Array) -> pa.Array:
    """A mixed column's values in their own spelling. Other columns pass."""
    return _as(values, pa.string()) if is_mixed(values.type) else values


def settled_values(values: pa.Array, name: str, kind: pa.DataType, is_key: bool) -> tuple[pa.Array, pa.Array | None]:
    """The values in that type, and the reasons for those that do not fit."""
    fitted = values if values.type == kind else _as(values, kind)
    if is_key and kind == pa.string() and declared_kind(values.type) in (None, pa.binary()):
        return fitted, _whole_reals(values, name)
    if fitted.null_count == values.null_count:
        return fitted, None
    text = pc.utf8_slice_codeunits(pc.if_else(fitted.is_null(), _as(values, pa.string()), NULL), 0, 200)
    return fitted, joined(f"{name}: '", text, f"' does not fit {name_of(kind) or sql_name(kind)}")


def _whole_reals(values: pa.Array, name: str) -> pa.Array | None:
    """Reasons for keys such as 1.0. SQLite takes it for the key 1, but as text they would be two."""
    if (reals := parts_of(values).get("real")) is None:
        return None
    whole = matching(_spelled(reals), r"-?\d+\.0")
    return joined(f"{name}: ", whole, f" would be another key as text than its whole number. Cast {name} in the query")


def _as_declared(values: pa.Array) -> pa.Array | None:
    """Null where a value is not of the declared type as it stands. None if no type is declared."""
    if (kind := declared_kind(values.type)) is None:
        return None
    own = {"text"} if pa.types.is_temporal(kind) else {"blob"} if is_binary(kind) else {"integer", "real"}
    return _as(mixed(values.type, len(values), {n: p for n, p in parts_of(values).items() if n in own}), kind)


class _Survey:
    def __init__(self, field: pa.Field) -> None:
        self.field, self.parts = field, set[str]()
        self.fits_declared, self.is_long, self.digits, self.scale = True, False, 0, 0

    def note(self, values: pa.Array) -> None:
        parts, declared = parts_of(values), _as_declared(values)
        self.parts.update(parts)
        self.fits_declared &= declared is not None and declared.null_count == values.null_count
        if "integer" in parts:
            self.is_long |= any(abs(each) > _WHOLE_IN_A_FLOAT for each in pc.min_max(parts["integer"]).as_py().values())
        if DIGITS in parts and present(finite := matching(parts[DIGITS], r"-?[\d.]+")):
            whole = pc.binary_length(pc.replace_substring_regex(finite, r"^-?0*|\..*", ""))
            places = pc.binary_length(pc.replace_substring_regex(finite, r"^[^.]*\.?", ""))
            self.digits, self.scale = max(self.digits, pc.max(whole).as_py()), max(self.scale, pc.max(places).as_py())

    def suggestion(self) -> pa.Field:
        name, declared = self.field.name, declared_kind(self.field.type)
        if declared is not None and self.fits_declared:
            return pa.field(name, declared)
        if not self.parts:
            return pa.field(name, pa.string(), metadata=EMPTY)
        kind = pa.string()
        if self.parts == {DIGITS} and self.digits + self.scale <= 38:
            has_room = self.scale in _QUOTIENT_PLACES and self.digits + _QUOTIENT_PLACES[-1] <= 38
            kind = pa.decimal128(38, _QUOTIENT_PLACES[-1] if has_room else self.scale)
        elif self.parts == {"integer", "real"} and not self.is_long:
            kind = pa.float64()
        elif len(self.parts) == 1:
            kind = self.field.type.field(*self.parts).type
        return pa.field(name, kind, metadata=GUESSED)


class FirstValues:
    """A query's rows. If a type has yet to be decided from them, they wait in a temporary file."""

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self.reader = reader

    def suggestion(self, name: str) -> pa.Field:
        return self._surveys[name].suggestion()

    @cached_property
    def _surveys(self) -> dict[str, _Survey]:
        schema, spool = self.reader.schema, TemporaryFile()  # noqa: SIM115
        surveys = {field.name: _Survey(field) for field in schema if is_mixed(field.type)}
        try:
            with pa.ipc.new_stream(spool, schema) as writer:
                for batch in self.reader:
                    writer.write_batch(batch)
                    for name, survey in surveys.items():
                        survey.note(batch[name])
            spool.seek(0)
        except BaseException as error:
            spool.close()
            if isinstance(error, OSError):
                raise DatabaseError(f"cannot keep the query's rows in a temporary file: {error}.") from None
            raise

        def batches() -> Iterator[pa.RecordBatch]:
            with spool:
                yield from pa.ipc.open_stream(spool)

        self.reader = pa.RecordBatchReader.from_batches(schema, batches())
        return surveys


def for_cells(reader: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """For a format in which each cell has its own type. A value gets the declared one if it fits that."""

    def cells(values: pa.Array) -> pa.Array:
        if not is_mixed(values.type) or (declared := _as_declared(values)) is None:
            return values
        is_other = declared.is_null()
        others = {name: pc.if_else(is_other, part, None) for name, part in parts_of(values).items()}
        return mixed(values.type, len(values), {DECLARED: declared, **others})

    batches = (pa.record_batch(list(map(cells, batch.columns)), schema=reader.schema) for batch in reader)
    return pa.RecordBatchReader.from_batches(reader.schema, batches)


def for_parquet(reader: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Only a column that has no declared type takes one from its values."""
    rows = FirstValues(reader)

    def typed(field: pa.Field) -> pa.Field:
        if not is_mixed(field.type):
            return field
        declared = _IN_PARQUET if field.type == NUMBERS else declared_kind(field.type)
        return rows.suggestion(field.name) if declared in (None, pa.binary()) else field.with_type(declared)

    schema = pa.schema([typed(field) for field in reader.schema])

    def column(values: pa.Array, field: pa.Field) -> pa.Array:
        if not is_mixed(values.type):
            return values
        if (fitted := _as(values, field.type)).null_count > values.null_count:
            value = _as(values, pa.string())[first(pc.and_(values.is_valid(), fitted.is_null()))]
            raise DatabaseError(
                f"{field.name}: {shown(value)} does not fit {sql_name(field.type)}, the column's type in Parquet. "
                f"Cast {field.name} in the query, to text or to a type that holds it."
            )
        return fitted

    batches = (pa.record_batch(list(map(column, batch.columns, schema)), schema=schema) for batch in rows.reader)
    return pa.RecordBatchReader.from_batches(schema, batches)
