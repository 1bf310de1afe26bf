"""Rows from one PostgreSQL connection into another, as a binary COPY stream that is never decoded."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

from psycopg.errors import NotNullViolation

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port, Source
from loadplan.databases.bulk.postgresql import PostgresqlPort
from loadplan.sql.placeholders import literal

_BLOCK_BYTES = 1 << 16  # small enough for the socket's buffer, so that both servers keep working
_EMPTY_BYTES = 21  # the header and the trailer
# Their binary form means the same in every database. That of money, regclass or a user's type need not.
_PORTABLE = re.compile(
    r"(?:boolean|smallint|integer|bigint|real|double precision|numeric|text|character|character varying|bytea|uuid"
    r"|jsonb?|date|time|timestamp|interval|inet|cidr)(?:\([\d,]+\))?(?: with(?:out)? time zone)?(?:\[\])?"
)
_TEXT = re.compile(r"text|character varying(?:\(\d+\))?")
# A foreign table does not enforce NOT NULL, and a BEFORE INSERT row trigger (type 7) may replace a null.
_MAY_TAKE_NULLS = """
    select 1 from pg_catalog.pg_class c
    where (oid = {0}::regclass or oid in (select relid from pg_catalog.pg_partition_tree({0}::regclass)))
    and (relkind = 'f' or exists (select from pg_catalog.pg_trigger where tgrelid = c.oid and tgtype & 7 = 7))
"""

Pairs = Sequence[tuple[Column, Column]]  # a column of the query, and the table's that gets it


class NullError(DatabaseError):
    """The server has refused a row, counted from 1, for its null in a column."""

    def __init__(self, column: str, row: int) -> None:
        super().__init__(f"{column} is null in row {row}")
        self.column, self.row = column, row


def _arrives_unchanged(source: Column, target: Column) -> bool:
    if source.type == target.type:
        return bool(_PORTABLE.fullmatch(source.type))
    # The server would silently cut spaces that do not fit, so a limit must be no lower than the source's.
    fits = target.length is None or (source.length is not None and source.length <= target.length)
    return bool(_TEXT.fullmatch(source.type) and _TEXT.fullmatch(target.type) and fits)


class BinaryCopy:
    def __init__(self, source: Source, query: str, target: Port, table: str) -> None:
        assert isinstance(source, PostgresqlPort)
        self._source, self._query, self._target, self._table = source, query, target, table
        self._bytes_read = 0

    @property
    def had_rows(self) -> bool:
        """The count of `write` cannot tell: it leaves out rows that a trigger sends elsewhere."""
        return self._bytes_read > _EMPTY_BYTES

    def source_columns(self) -> list[Column]:
        return self._source.describe(self._query)

    def is_exact(self, pairs: Pairs) -> bool:
        """Whether every value arrives as it is, and the server itself refuses each null that must not arrive."""
        if not all(_arrives_unchanged(*pair) for pair in pairs):
            return False
        # Even in a binary stream, text is in each connection's own encoding.
        for port in (self._source, self._target):
            if port.client.driver.pgconn.parameter_status(b"client_encoding") != b"UTF8":
                return False
        has_required = any(target.required for _, target in pairs)
        return not (has_required and self._target.run(_MAY_TAKE_NULLS.format(literal(self._table, "postgresql"))))

    def write(self, pairs: Pairs, watched: Callable[[Iterable[bytearray]], Iterable[bytearray]]) -> int:
        """Returns the number of rows. The blocks pass through `watched`, which may raise to end the copy."""
        source, target, client = self._source, self._target, self._target.client
        values = source.listed(column.name for column, _ in pairs)
        read = f"copy (select {values} from ({self._query}) as _source) to stdout (format binary)"
        write = f"copy {self._table} ({target.listed(column.name for _, column in pairs)}) from stdin (format binary)"
        with client.translating(write), client.driver.cursor() as cursor:
            try:
                with cursor.copy(write) as channel, closing(source.blocks(read, _BLOCK_BYTES)) as blocks:
                    for block in watched(blocks):
                        self._bytes_read += len(block)
                        channel.write(block)
            except NotNullViolation as error:
                # The context ends in the row's number. It has more lines if a trigger's own statement failed.
                row = re.fullmatch(r".*\D(\d+)", error.diag.context or "")
                name = error.diag.column_name or ""
                if row and name in (column.name for _, column in pairs):
                    raise NullError(name, int(row[1])) from None
                raise
            return int(cursor.rowcount)
