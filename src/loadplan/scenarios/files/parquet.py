"""Parquet, whose columns come typed."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import Chunk, FileError, Source, null_words, without
from loadplan.scenarios.files.fitting import Fitter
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

    def with_nulls(column: str, values: pa.Array) -> pa.Array:
        if not (words := null_words(options, column)):
            return values
        if pa.types.is_floating(values.type) and "nan" in map(str.lower, words):  # which has many bit patterns
            values = pc.if_else(pc.is_nan(values), None, values)
        is_text = values.type == pa.string()
        return without(values, words if is_text else Fitter(source, column, values.type, options).null_values())

    def chunks() -> Iterator[Chunk]:
        line = 1
        with opened() as file:
            for batch in file.iter_batches(_CELLS // (len(names) + 4) + 1, use_threads=False):
                pairs = zip(names, batch.columns, strict=True)
                columns = {each: with_nulls(each, values.cast(types[each])) for each, values in pairs}
                yield Chunk(columns, pa.arange(line, line + len(batch)))
                line += len(batch)

    source = Source(name, names, chunks, types, titles=schema.names)
    return source


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type without the writer's choice of layout."""
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind
