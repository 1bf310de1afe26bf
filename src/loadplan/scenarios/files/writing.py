"""Writes a stream to a file, which appears whole or not at all."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from uuid import uuid4

import pyarrow as pa

from loadplan.databases.bulk.base import sql_name
from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import FileError, normalised
from loadplan.scenarios.files.formats import settled
from loadplan.scenarios.files.intervals import write_intervals
from loadplan.scenarios.files.literals import UnwritableError

_ROWS = 20_000
_GROUP_BYTES = 32 << 20


def write_file(reader: pa.RecordBatchReader, path: Path, options: FileOptions, marks_text: bool = False) -> int:
    """Returns the number of rows. `marks_text` is for text that is known to be such, unlike a copied CSV field."""
    options = settled(options, path, path.name)
    if isinstance(options.nulls, dict):
        raise FileError(f"{path.name}: a file is written with one word for null. Set nulls to a list, such as [NULL].")
    rows = 0  # before the batch that is being written

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        for batch in reader:
            for start in range(0, len(batch), _ROWS):
                yield (part := batch.slice(start, _ROWS))
                rows += len(part)

    schema = pa.schema(field.remove_metadata() for field in reader.schema)
    if unnamed := [at for at, name in enumerate(schema.names, 1) if options.header and not normalised(name)]:
        raise FileError(f"{path.name}: column {unnamed[0]} has no name. Give it one in the query.")
    temporary = path.with_name(f".{uuid4().hex}.tmp")  # hidden, so that no pattern matches it
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("x+b") as file:
                if path.exists():
                    temporary.chmod(path.stat().st_mode)
                if options.format == "parquet":
                    _parquet(schema, batches(), file)
                elif options.format == "excel":
                    from loadplan.scenarios.files.workbook_writing import refuse_other_sheets, write_workbook

                    write_workbook(schema, batches(), file, options)
                    refuse_other_sheets(path, options)
                else:
                    from loadplan.scenarios.files.text_writing import write_text

                    write_text(schema, batches(), file, path, options, marks_text)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
        if os.name == "posix":  # the new name is durable only once its folder is
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    except UnwritableError as error:
        row = "" if error.at is None else f"row {rows + error.at + 1}: "
        raise FileError(f"{path.name}: cannot be written: {row}{error}") from None
    except OSError as error:
        raise FileError(f"{path.name}: cannot be written: {error}") from None
    return rows


def _parquet(schema: pa.Schema, batches: Iterator[pa.RecordBatch], file: IO[bytes]) -> None:
    """Parquet's own interval has neither a sign nor microseconds, so intervals are written as text."""
    from pyarrow import parquet

    schema = pa.schema(field.with_type(pa.string()) if pa.types.is_interval(field.type) else field for field in schema)
    for field in schema:
        try:
            parquet.write_table(pa.Table.from_batches([], pa.schema([field])), pa.BufferOutputStream())
        except pa.ArrowNotImplementedError:
            problem = f"Parquet cannot hold {sql_name(field.type)}"
            raise UnwritableError(f"{field.name}: {problem}. Cast it to text.") from None
    with parquet.ParquetWriter(file, schema) as writer:
        group, size = [], 0
        for batch in batches:
            columns = [write_intervals(each) if pa.types.is_interval(each.type) else each for each in batch.columns]
            group.append(pa.record_batch(columns, schema=schema))
            if (size := size + batch.nbytes) > _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))
