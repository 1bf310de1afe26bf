"""Opens a mapping's source as a stream of Arrow batches."""

import glob
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.base import Client, DatabaseError
from loadplan.databases.bulk import source_of
from loadplan.databases.bulk.base import PADDED, Source
from loadplan.databases.bulk.mixed import is_mixed
from loadplan.model.variables import interpolate
from loadplan.scenarios.acceptance import CheckFailedError
from loadplan.scenarios.files import FILE, LINE, PROBLEM, FileError, normalised
from loadplan.scenarios.files.columns import Chunk
from loadplan.scenarios.files.columns import Source as FileSource
from loadplan.scenarios.files.literals import joined
from loadplan.scenarios.files.reading import REMEMBERED, fitted
from loadplan.scenarios.mappings.definition import File, Fragment, QueryError
from loadplan.scenarios.mappings.mixed_columns import PLAIN, settled_values
from loadplan.scenarios.observer import WrongOrderError
from loadplan.scenarios.session import CancelledError, Session

if TYPE_CHECKING:
    from loadplan.scenarios.executor import Executor

T = TypeVar("T")
ORIGIN = FILE, LINE, PROBLEM


@contextmanager
def reading(query: Fragment | None, executor: "Executor", session: Session, *others: Client) -> Iterator[Source | None]:
    """The source of a query's connection. Inside the block, a cancel interrupts it and the other clients."""

    def interrupt() -> None:
        for each in others:
            each.interrupt()

    try:
        if not query or not (connection := query.program.connection):
            with session.interruptible(interrupt):
                yield None
            return
        database, observer, is_export = executor.pool[connection], session.observer, not others
        with session.client(database) as client, observer.watching(database, client):
            others += (client,)
            client.begin(writes=False)
            try:
                with session.interruptible(interrupt):
                    client.witness.begin()
                    client.witness.preview(query.sql(session))
                    with client.witness.watch(""), closing(source_of(client, connection)) as source:
                        yield source
                    observer.check(database, client, is_committed=is_export)
            except WrongOrderError as error:
                raise error.with_fate("Its file has been written.") if is_export else error from None
            except CheckFailedError:
                observer.check(database, client)  # the query may be empty because it ran before its table was filled
                raise
            finally:
                client.rollback()
    except (FileError, pa.ArrowException) as error:
        raise DatabaseError(str(error)) from None
    except DatabaseError as error:
        if not isinstance(error, QueryError):
            error.line = 0  # it counts in SQL that the user never saw
        raise


def names_of(names: Iterable[str]) -> list[str]:
    """A query's columns, spelled as a file's are."""
    found = [normalised(name) for name in names]
    for name, count in Counter(found).items():
        if count > 1:
            raise DatabaseError(f"the source has two columns named '{name}'. Rename one in the query.")
    return found


def pattern_of(source: File, session: Session) -> str:
    return os.path.expanduser(interpolate(source.path, session.values, session.variables, glob.escape))  # noqa: PTH111


def open_query(source: Source, sql: str, session: Session) -> pa.RecordBatchReader:
    """With the columns that files have for a row's origin. Its line is its number."""
    source.forbid_writes()
    reader = source.read(sql)
    kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in reader.schema.types]
    names = [*names_of(reader.schema.names), *ORIGIN]
    own = (
        field.with_name(name).with_type(kind) for field, name, kind in zip(reader.schema, names, kinds, strict=False)
    )
    schema = pa.schema([*own, (FILE, pa.string()), (LINE, pa.int64()), (PROBLEM, pa.string())])

    def batches() -> Iterator[pa.RecordBatch]:
        done = 0
        for batch in watched(reader, session):
            pairs = zip(batch.columns, reader.schema, strict=True)
            columns = [pc.ascii_rtrim(each, " ") if field.metadata == PADDED else each for each, field in pairs]
            nothing, lines = pa.nulls(len(batch), pa.string()), pa.arange(done + 1, done + len(batch) + 1)
            done += len(batch)
            yield pa.record_batch([*columns, nothing, lines, nothing], names).cast(schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def converted(
    reader: pa.RecordBatchReader, kinds: Mapping[str, pa.DataType], remembered: Collection[str], keys: Collection[str]
) -> pa.RecordBatchReader:
    """A query's rows with those columns. One that the query lacks is null."""
    schema = pa.schema([*kinds.items(), *map(reader.schema.field, ORIGIN)])
    if schema.equals(reader.schema):
        return reader
    names = [name for name in reader.schema.names if name not in ORIGIN]
    source = FileSource("the query", names, lambda: iter(()))

    def chunk(batch: pa.RecordBatch) -> Chunk:
        columns, problems = {name: batch[name] for name in names}, None
        for name in names:
            if is_mixed(batch[name].type):
                columns[name], reasons = settled_values(batch[name], name, kinds[name], name in keys)
                if reasons is not None:
                    reasons = joined(reasons, REMEMBERED) if name in remembered else reasons
                    problems = (
                        reasons if problems is None else pc.coalesce(joined(problems, "; ", reasons), problems, reasons)
                    )
        return Chunk(columns, batch[LINE], problems)

    return pa.RecordBatchReader.from_batches(
        schema, fitted(source, map(chunk, reader), None, schema, PLAIN, remembered)
    )


def watched(batches: Iterable[T], session: Session) -> Iterator[T]:
    for batch in batches:
        if session.cancelled:
            raise CancelledError
        yield batch


# What `origin` gives for a staged row, and a colon, on DuckDB and SQLite.
ORIGIN_SQL = f"coalesce({FILE} || ':' || {LINE}, 'row ' || {LINE} || ' of the query') || ': '"


def origin(file: str | None, line: int) -> str:
    return f"{file}:{line}" if file else f"row {line} of the query"
