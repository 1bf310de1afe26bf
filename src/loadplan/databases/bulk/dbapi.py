"""Rows out of any driver's cursor, typed by their values."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from tempfile import TemporaryFile
from typing import Any
from uuid import UUID

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import EMPTY, GUESSED, Source
from loadplan.databases.bulk.mixed import DIGITS, NUMBERS, mixed

_ROWS = 10_000
_KINDS = {
    bool: pa.bool_(),
    float: pa.float64(),
    date: pa.date32(),
    time: pa.time64("us"),
    bytes: pa.binary(),
    **dict.fromkeys((str, UUID, timedelta), pa.string()),
}


class Survey:
    """What one column's values have been so far."""

    def __init__(self, name: str) -> None:
        self.name, self.is_long = name, False
        self.types: set[type] = set()
        self.zoned: set[bool] = set()

    def note(self, values: Sequence[Any]) -> None:
        known = [each for each in values if each is not None]
        self.types.update(map(type, known))
        if self.types == {int} and known:
            self.is_long |= not -(2**63) <= min(known) <= max(known) < 2**63
        elif self.types in ({datetime}, {time}):
            self.zoned.update(each.tzinfo is not None for each in known)

    def kind(self, declared: pa.DataType | None) -> pa.DataType:
        if not self.types:
            return declared or pa.string()
        if str in self.types and declared is not None and pa.types.is_temporal(declared):  # as MySQL's driver has them
            raise DatabaseError(
                f"{self.name} has a zero date, such as 0000-00-00 or 2024-01-00. To load those as null, select "
                f"case when month({self.name}) > 0 and day({self.name}) > 0 then {self.name} end. Or cast it to char."
            )
        if self.types == {int} and not self.is_long:
            return pa.int64()
        if self.types == {int}:
            return pa.decimal128(38, 0)
        if self.types <= {int, Decimal}:
            return declared if declared is not None and pa.types.is_decimal(declared) else NUMBERS
        if self.types == {datetime} and len(self.zoned) == 1:
            return pa.timestamp("us", "UTC" if True in self.zoned else None)
        if len(self.types) == 1 and True not in self.zoned and (kind := _KINDS.get(*self.types)):
            return kind
        found = " and ".join(sorted(each.__name__ for each in self.types))
        raise DatabaseError(f"{self.name}: no one type holds its values, which are {found}. Cast it to text.")

    def array(self, values: Sequence[Any], kind: pa.DataType) -> pa.Array:
        if kind == NUMBERS:
            digits = [None if each is None else f"{Decimal(each):f}" for each in values]
            return mixed(kind, len(values), {DIGITS: pa.array(digits, pa.string())})
        if self.types & {UUID, timedelta}:
            values = [None if each is None else _text(each) for each in values]
        try:
            return pa.array(values, kind)
        except (pa.ArrowException, TypeError) as error:
            raise DatabaseError(f"{self.name}: {error}. Cast it to text in the query.") from None


def _text(value: UUID | timedelta) -> str:
    if isinstance(value, UUID):
        return str(value)
    hours, rest = divmod(abs(value), timedelta(hours=1))
    return f"{'-' * (value < timedelta())}{hours:02}{str(rest)[1:]}"


class CursorSource(Source):
    """The last row may change a column's type, so the rows wait in a temporary file until it has been seen."""

    def cursor(self, query: str) -> Any:
        cursor = self.client.driver.cursor()
        cursor.execute(query)
        return cursor

    def declared(self, cursor: Any) -> list[pa.Field | None]:
        """For decimals, and for columns that have no value."""
        return [None] * len(cursor.description)

    def names(self, query: str) -> list[str]:
        with self.client.translating(query), closing(self.cursor(f"select * from ({query}) q where 1 = 0")) as cursor:
            return [column[0] for column in cursor.description]

    def read(self, query: str) -> pa.RecordBatchReader:
        spool, blocks = TemporaryFile(), 0  # noqa: SIM115
        try:
            with self.client.translating(query), closing(self.cursor(query)) as cursor:
                surveys, declared = [Survey(column[0]) for column in cursor.description], self.declared(cursor)
                while rows := cursor.fetchmany(_ROWS):
                    columns = list(zip(*rows, strict=True))
                    for survey, values in zip(surveys, columns, strict=True):
                        survey.note(values)
                    pickle.dump(columns, spool)
                    blocks += 1
            schema = pa.schema(
                pa.field(each.name, each.kind(None), metadata=GUESSED if each.types else EMPTY)
                if field is None
                else field.with_type(each.kind(field.type))
                for each, field in zip(surveys, declared, strict=True)
            )
        except OSError as error:
            spool.close()
            raise DatabaseError(f"cannot keep the query's rows in a temporary file: {error.strerror}.") from None
        except BaseException:
            spool.close()
            raise

        def batches() -> Iterator[pa.RecordBatch]:
            with spool:
                spool.seek(0)
                for _ in range(blocks):
                    yield pa.record_batch(list(map(Survey.array, surveys, pickle.load(spool), schema.types)), schema)

        return pa.RecordBatchReader.from_batches(schema, batches())


class OracleSource(CursorSource):
    def cursor(self, query: str) -> Any:
        cursor = self.client.driver.cursor()
        cursor.arraysize = _ROWS
        cursor.execute(query, fetch_lobs=False, fetch_decimals=True)
        return cursor
