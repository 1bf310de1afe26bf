"""Columns that a partitioned data set keeps in the names of its folders, as in `day=2024-01-01/part-0.parquet`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from os.path import normpath
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import Chunk, Source, column_nulls, normalised
from loadplan.scenarios.files.headers import checked_names

_FOLDER = re.compile(r"([^\W\d][\w %]*)=(.*)")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def partitions(file: str) -> dict[str, str]:
    folders = filter(None, map(_FOLDER.fullmatch, Path(normpath(file)).parent.parts))
    return {unquote(folder[1]): unquote(folder[2]) for folder in folders}


def with_partitions(source: Source, options: FileOptions) -> Source:
    """A column that the file has itself keeps its own values."""
    added = {title: text for title, text in partitions(source.name).items() if normalised(title) not in source.columns}
    if not added or not source.columns:
        return source
    values, own_nulls = {}, column_nulls(options)
    for name, text in zip(checked_names(added, source.name, "Rename the folder."), added.values(), strict=True):
        is_null = text == _HIVE_NULL or text in own_nulls.get(name, options.common_nulls)
        values[name] = pa.scalar(None if is_null else text, pa.string())

    def chunks() -> Iterator[Chunk]:
        for chunk in source.chunks():
            columns = {name: pa.repeat(value, len(chunk.lines)) for name, value in values.items()}
            stored = dict.fromkeys(values, pa.repeat(False, len(chunk.lines))) if chunk.stored else {}
            yield replace(chunk, columns=chunk.columns | columns, stored=chunk.stored | stored)

    return replace(source, columns=[*source.columns, *values], chunks=chunks, titles=[*source.titles, *added])
