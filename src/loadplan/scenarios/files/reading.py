"""Reads all the files that a pattern matches as one stream."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from os.path import normpath
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.bulk.base import GUESSED
from loadplan.model.errors import some, unknown
from loadplan.model.files import FileOptions
from loadplan.model.version_cache import VersionCache
from loadplan.scenarios.files.columns import FILE, LINE, PROBLEM, FileError, Source, normalised
from loadplan.scenarios.files.delimited import open_delimited
from loadplan.scenarios.files.fitting import Fitter
from loadplan.scenarios.files.formats import settled
from loadplan.scenarios.files.inference import infer_types
from loadplan.scenarios.files.jsonlines import open_jsonl
from loadplan.scenarios.files.parquet import open_parquet
from loadplan.scenarios.files.workbooks import open_workbook

_OPENERS = {
    "csv": open_delimited,
    "tsv": open_delimited,
    "excel": open_workbook,
    "jsonl": open_jsonl,
    "parquet": open_parquet,
}


def read_files(
    pattern: str,
    folder: Path,
    options: FileOptions,
    types: Mapping[str, pa.DataType] = {},
    without: Path | None = None,
    infer: bool = True,
    cache: VersionCache | None = None,
) -> pa.RecordBatchReader:
    """The files' columns, then FILE, LINE and PROBLEM. A FileError may also come while the batches are read.

    Columns that `types` lacks cost a pass over the files before this returns. `without` is no match of a pattern.
    Unless `infer`, those that the files give no type either are text.
    """
    sources, stamps = [], {}
    paths = _located(pattern, folder, without, cache)
    for name, path in paths.items():
        stamps[name] = _stamp(path)
        own = settled(options, path, name)
        sources.append(_OPENERS[str(own.format)](path, name, own, set(types)))
    names = _columns(sources, options)
    for name in options.text:
        if normalised(name) not in names:
            raise FileError(f"{sources[0].name}: text: {unknown('column', name, names)}")
    undeclared = [name for name in names if not any(name in source.types for source in sources)]
    kinds = {normalised(name): pa.string() for name in (*options.text, *(() if infer else undeclared))} | dict(types)
    kinds |= infer_types(sources, [name for name in names if name not in kinds], options)
    guessed = set(undeclared) - types.keys()
    fields = [pa.field(name, kinds[name], metadata=GUESSED if name in guessed else None) for name in names]
    schema = pa.schema([*fields, (FILE, pa.string()), (LINE, pa.int64()), (PROBLEM, pa.string())])

    def batches() -> Iterator[pa.RecordBatch]:
        for source in sources:
            yield from _batches(source, names, schema, options)
            if _stamp(paths[source.name]) != stamps[source.name]:
                raise FileError(f"{source.name}: it changed while it was read. Wait for it first, with stable_for.")

    return pa.RecordBatchReader.from_batches(schema, batches())


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns


def _located(pattern: str, folder: Path, without: Path | None, cache: VersionCache | None) -> dict[str, Path]:
    """If a version has matches, the working folder adds only what is newer: a step may have written it."""
    paths = {name: folder / name for name in _matches(pattern, folder, without)}
    if cache and (bundled := [name for name in _matches(pattern, cache.folder, None) if normpath(name) in cache.files]):
        newer = {name: path for name, path in paths.items() if cache.has_newer_copy(normpath(name))}
        paths = dict(sorted(({name: cache.folder / name for name in bundled} | newer).items()))
    if not paths:
        raise FileError(f"{pattern}: no file matches in {folder}.")
    return paths


def _matches(pattern: str, folder: Path, without: Path | None) -> list[str]:
    if (folder / pattern).is_file():  # a name may hold brackets
        return [pattern]
    # Unlike Path.glob, this takes absolute patterns and leaves out hidden files, such as unfinished uploads.
    found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    # Excel keeps a ~$ file beside an open workbook.
    names = sorted({name for name in found if (folder / name).is_file() and not Path(name).name.startswith("~$")})
    return [name for name in names if not without or (folder / name).resolve() != without.resolve()]


def _columns(sources: Sequence[Source], options: FileOptions) -> list[str]:
    owners = {name: source for source in sources for name in source.columns}
    for source in sources:
        missing = [name for name in owners if name not in source.columns]
        if missing and not source.is_json and not options.fill_missing:
            raise FileError(
                f"{source.name}:1: it lacks {some(missing)}, unlike {owners[missing[0]].name}. "
                "Set fill_missing: true to read absent columns as null."
            )
    return list(owners)


def _batches(source: Source, names: Sequence[str], schema: pa.Schema, options: FileOptions) -> Iterator[pa.RecordBatch]:
    fitters = {name: Fitter(source, name, schema.field(name).type, options) for name in source.columns}
    for chunk in source.chunks():
        if not (rows := len(chunk.lines)):
            continue
        columns, problems = [], pa.nulls(rows, pa.string())
        for name in names:
            values, reasons = (
                fitters[name].fit(chunk) if name in fitters else (pa.nulls(rows, schema.field(name).type), None)
            )
            columns.append(values)
            if reasons is not None:
                problems = pc.coalesce(pc.binary_join_element_wise(problems, reasons, "; "), problems, reasons)
        if chunk.problems is not None:  # the cause, of which cells that do not fit are only a sign
            problems = pc.coalesce(chunk.problems, problems)
        yield pa.record_batch([*columns, pa.repeat(source.name, rows), chunk.lines, problems], schema=schema)
