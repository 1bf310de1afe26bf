"""Parquet, whose columns come typed."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import Chunk, FileError, Source, column_nulls
from loadplan.scenarios.files.headers import checked_names

_CELLS = 500_000


def open_parquet(path: Path, name: str, options: FileOptions, known: Collection[str]) -> Source:
    @contextmanager
    def opened() -> Iterator[parquet.ParquetFile]:
        try:
            with parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
                yield file
        except (OSError, pa.ArrowException) as error:
            raise FileError(f"{name}: cannot be read as Parquet: {error}") from None

    with opened() as file:
        schema = file.schema_arrow
    names = checked_names(schema.names, name, "Rename it where the file is made.")
    types = {each: _plain(kind) for each, kind in zip(names, schema.types, strict=True)}
    floats, nulls = [each for each in names if pa.types.is_floating(types[each])], column_nulls(options)
    nan_is_null = [each for each in floats if "nan" in map(str.lower, nulls.get(each, options.common_nulls))]

    def chunks() -> Iterator[Chunk]:
        line = 1
        with opened() as file:
            for batch in file.iter_batches(_CELLS // (len(names) + 4) + 1, use_threads=False):
                columns = {each: values.cast(types[each]) for each, values in zip(names, batch.columns, strict=True)}
                columns |= {each: pc.if_else(pc.is_nan(columns[each]), None, columns[each]) for each in nan_is_null}
                yield Chunk(columns, pa.arange(line, line + len(batch)))
                line += len(batch)

    return Source(name, names, chunks, types, titles=schema.names)


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type without the writer's choice of layout."""
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind
