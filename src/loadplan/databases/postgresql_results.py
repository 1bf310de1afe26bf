"""Reads a statement's result from PostgreSQL in chunks, so that memory does not grow with it."""

import re
from typing import Any

import psycopg
from msgspec import Struct
from psycopg import generators
from psycopg.abc import PQGen
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult
from psycopg.types.string import TextLoader

from loadplan.databases.base import Row

_CHUNK_ROWS = 100
_BEST_AS_TEXT = re.compile(r"^jsonb?$|^interval|range$|^record$|\[\]$")  # Python's values would alter them
_COPYING = (ExecStatus.COPY_IN, ExecStatus.COPY_OUT, ExecStatus.COPY_BOTH)

_Received = tuple[list[PGresult], int]  # the chunks with the rows to keep, or at least their description; the count


class Fetched(Struct):
    columns: list[str] = []
    types: list[str] = []
    rows: list[Row] = []  # the first few
    count: int = -1  # of the rows returned or changed, if the server tells


class FollowUp(Struct):
    """A query for one text, which runs straight after a statement, before the server commits that or becomes idle."""

    query: str
    answer: str = ""


def fetch(driver: psycopg.Connection[Any], sql: str, keep: int | None, follow_up: FollowUp | None = None) -> Fetched:
    """Run the statement to its end. psycopg's own `stream` takes only queries, and converts every row."""
    encoded = sql.encode(driver.info.encoding)
    with driver.lock:
        exchange = _run_followed(driver, encoded, keep, follow_up) if follow_up else _run(driver, encoded, keep)
        chunks, count = driver.wait(exchange)
    if not chunks:
        return Fetched(count=count)
    first, numbers = chunks[0], range(chunks[0].nfields)
    columns = [(first.fname(number) or b"").decode(driver.info.encoding) for number in numbers]
    types = [_type_name(driver, first.ftype(number)) for number in numbers]
    return Fetched(columns, types, _rows(driver, chunks, types)[:keep], count)


def _run(driver: psycopg.Connection[Any], sql: bytes, keep: int | None) -> PQGen[_Received]:
    pgconn = driver.pgconn
    pgconn.send_query(sql)
    if keep is not None:
        pgconn.set_chunked_rows_mode(_CHUNK_ROWS)
    yield from generators.send(pgconn)
    return (yield from _receive(driver, keep))


def _run_followed(
    driver: psycopg.Connection[Any], sql: bytes, keep: int | None, follow_up: FollowUp
) -> PQGen[_Received]:
    """In a pipeline, where a procedure may still commit. Two statements in one text would forbid that."""
    pgconn, failure = driver.pgconn, None
    received: _Received = [], -1
    pgconn.enter_pipeline_mode()
    pgconn.send_query_params(sql, None)
    if keep is not None:
        pgconn.set_chunked_rows_mode(_CHUNK_ROWS)
    pgconn.send_query_params(follow_up.query.encode(), None)
    pgconn.pipeline_sync()
    yield from generators.send(pgconn)
    try:
        received = yield from _receive(driver, keep)
    except psycopg.Error as error:
        failure = error
    while not driver.closed:
        if not (result := (yield from generators.fetch(pgconn))):
            continue
        if result.status == ExecStatus.PIPELINE_SYNC:
            pgconn.exit_pipeline_mode()
            break
        if result.status == ExecStatus.FATAL_ERROR:  # also of the commit that ends the pipeline
            failure = failure or error_from_result(result, driver.info.encoding)
        elif result.status == ExecStatus.TUPLES_OK:
            follow_up.answer = (result.get_value(0, 0) or b"").decode(driver.info.encoding)
    if failure or driver.closed:
        raise failure or psycopg.OperationalError("the connection is lost")
    return received


def _receive(driver: psycopg.Connection[Any], keep: int | None) -> PQGen[_Received]:
    pgconn = driver.pgconn
    chunks: list[PGresult] = []
    returned, changed, failure = 0, None, None
    try:
        while result := (yield from generators.fetch(pgconn)):
            if result.status in _COPYING:
                driver.close()
                raise psycopg.ProgrammingError("this COPY needs the client. Write it as a statement of its own.")
            if result.status == ExecStatus.FATAL_ERROR:
                failure = failure or result
            elif result.nfields and (not chunks or keep is None or returned < keep):
                chunks.append(result)
            returned, changed = returned + result.ntuples, result.command_tuples
    except psycopg.OperationalError:
        if not failure:  # which would say why the connection ended
            raise
    if failure:
        raise error_from_result(failure, driver.info.encoding)
    return chunks, returned if chunks or returned else -1 if changed is None else changed


def _type_name(driver: psycopg.Connection[Any], oid: int) -> str:
    known = driver.adapters.types.get(oid)
    return known.get_type_display(oid=oid) if known else str(oid)


def _rows(driver: psycopg.Connection[Any], chunks: list[PGresult], types: list[str]) -> list[Row]:
    rows: list[Row] = []
    try:
        with driver.cursor() as cursor:
            for number, name in enumerate(types):
                if _BEST_AS_TEXT.search(name):
                    cursor.adapters.register_loader(chunks[0].ftype(number), TextLoader)
            loader = Transformer(cursor)
            for chunk in chunks:
                loader.set_pgresult(chunk)
                rows += loader.load_rows(0, chunk.ntuples, tuple)
    except (psycopg.DataError, NotImplementedError):
        # Python has no such value, as with the date 'infinity'. The statement itself went well.
        cells = (
            [chunk.get_value(row, column) for column in range(chunk.nfields)]
            for chunk in chunks
            for row in range(chunk.ntuples)
        )
        return [tuple(None if c is None else c.decode(driver.info.encoding) for c in row) for row in cells]
    return rows
