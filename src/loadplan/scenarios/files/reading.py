"""Reads all the files that a pattern matches as one stream."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os.path import normpath, relpath
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.model.errors import some, unknown
from loadplan.model.files import FileOptions, matching_names
from loadplan.model.version_cache import VersionCache
from loadplan.scenarios.files.columns import (
    FILE,
    LINE,
    PROBLEM,
    Chunk,
    FileError,
    Source,
    column_nulls,
    first,
    normalised,
)
from loadplan.scenarios.files.date_cells import unless_half_converted
from loadplan.scenarios.files.fitting import Fitter
from loadplan.scenarios.files.formats import settled
from loadplan.scenarios.files.inexact_numbers import with_inexact_marked, with_shortened_marked
from loadplan.scenarios.files.inference import infer_types
from loadplan.scenarios.files.partitions import with_partitions
from loadplan.scenarios.files.spelling import CONTESTED, AmbiguityError

REMEMBERED = ". The column is read in the type that its first values had. State another under types"
# What stands in a table's folder beside its Parquet files.
_TABLE_LOGS = {"Delta": "_delta_log", "Iceberg": "metadata/[v0-9]*.metadata.json", "Hudi": ".hoodie"}


class Files:
    """The files that a pattern matches, with their headers read."""

    def __init__(
        self,
        pattern: str,
        folder: Path,
        options: FileOptions,
        known: Collection[str] = (),
        *,
        without: Path | None = None,
        cache: VersionCache | None = None,
        optional: Collection[str] = (),
        spellings: dict[str, str] | None = None,
    ) -> None:
        """`known` holds names that a header may have, and `without` is no match of a pattern.

        `spellings` has those that earlier loads have settled, and gets those that these files settle.
        """
        self._options, self._paths = options, _located(pattern, folder, without, cache)
        self._folder = folder
        self._stamps = {name: _stamp(path) for name, path in self._paths.items()}
        self.sources: list[Source] = []
        self._spellings = spellings = {} if spellings is None else spellings
        self._earlier_spellings = dict(spellings)
        self._typed: dict[str, pa.DataType] = {}  # the columns that have been read as other than text
        folders = set[Path]()
        for name, path in self._paths.items():
            own = settled(options, path, name)
            if own.format == "parquet" and name != pattern and path.parent not in folders:
                folders.add(path.parent)
                _refuse_table_folder(path, name)
            source = with_partitions(_opener(own.format)(path, name, own, set(known)), own)
            self.sources.append(replace(source, group=self.sources, spellings=spellings))
        if not options.fill_missing:
            _refuse_unlike_columns(self.sources, optional)
        self.columns = [*dict.fromkeys(name for source in self.sources for name in source.columns)]
        self.is_json = all(source.is_json for source in self.sources)
        self.text_types = {normalised(name): pa.string() for name in options.text}
        named: dict[str, Iterable[str]] = {"text": options.text, "nulls": column_nulls(options)}
        for option, names in () if self.is_json or not self.columns else named.items():
            for name in names:
                if normalised(name) not in (*self.columns, *optional):
                    raise FileError(f"{self.sources[0].name}: {option}: {unknown('column', name, self.columns)}")
        self.headless = [source.name for source in self.sources if not source.columns and not source.is_json]

    def place(self, name: str) -> str:
        """The same however the path is spelled, and after the file is compressed."""
        return f"{relpath(self._folder / name, self._folder).removesuffix('.gz')}\0{self._options.sheet}"

    def refuse_unrelated(self, known: Collection[str] | None) -> None:
        """A JSON record with none of the `known` keys would load as nulls. By default, they are the widest file's."""
        known = max((source.columns for source in self.sources), key=len) if known is None else known
        for source in self.sources:
            if found := source.first_without(known):
                raise FileError(
                    f"{source.name}:{found[0]}: this record has none of the keys that are loaded: {found[1]}. "
                    "If it is an error, fetch the file again. If it is data, set all_data: true."
                )

    def declares(self, name: str) -> bool:
        return any(name in source.types for source in self.sources)

    def infer(self, names: Sequence[str], may_be_codes: Collection[str]) -> dict[str, pa.DataType]:
        """It costs a pass over the files. A column without a value has the type null."""
        return infer_types(self.sources, names, self._options, may_be_codes)

    def read(
        self,
        kinds: Mapping[str, pa.DataType],
        remembered: Collection[str] = (),
        prepare: Callable[[Chunk, str], Chunk] = lambda chunk, file: chunk,
        exact: Collection[str] = (),
        stated: Collection[str] = (),
        used: Collection[str] = (),
    ) -> pa.RecordBatchReader:
        """Those columns, then FILE, LINE and PROBLEM. One that a file lacks is null.

        The `remembered` ones have the type of an earlier load. A FileError may come while the batches are read.
        For `exact` and `stated`, see `with_inexact_marked`. Only floats among the `used` ones may be shortened.
        """
        schema = pa.schema([*kinds.items(), (FILE, pa.string()), (LINE, pa.int64()), (PROBLEM, pa.string())])
        self._typed |= {name: kind for name, kind in kinds.items() if kind != pa.string()}
        in_full = [name for name in used if not pa.types.is_floating(kinds[name])]

        def batches() -> Iterator[pa.RecordBatch]:
            for source in self.sources:
                chunks = unless_half_converted(source.chunks(), source.name, () if source.is_json else kinds)
                chunks = (with_inexact_marked(chunk, source, exact, stated) for chunk in chunks)
                chunks = (with_shortened_marked(chunk, in_full, self._options) for chunk in chunks)
                chunks = (prepare(chunk, source.name) for chunk in chunks)
                yield from fitted(source, chunks, source.name, schema, self._options, remembered)
                if _stamp(self._paths[source.name]) != self._stamps[source.name]:
                    raise FileError(f"{source.name}: it changed while it was read. Wait for it first, with stable_for.")

        return pa.RecordBatchReader.from_batches(schema, batches())

    def settle_without(self, rows: pa.Table) -> None:
        """Settles spellings anew without the rows at those FILE and LINE. A bad row may be another sender's."""
        keys = [key for key in self._spellings if key not in self._earlier_spellings or key.startswith(CONTESTED)]
        names = [name for name in self._typed if any(key.endswith(f" of {name}") for key in keys)]
        self._spellings.clear()
        self._spellings.update(self._earlier_spellings)

        def good_chunks(source: Source) -> Iterator[Chunk]:
            bad = rows[LINE].filter(pc.equal(rows[FILE], source.name))
            for chunk in source.chunks():
                is_bad, own = pc.is_in(chunk.lines, bad), chunk.columns.keys() & names
                yield replace(chunk, columns={name: pc.if_else(is_bad, None, chunk.columns[name]) for name in own})

        group: list[Source] = []
        group += (replace(source, chunks=partial(good_chunks, source), group=group) for source in self.sources)
        try:
            for source in group:
                fitters = [Fitter(source, n, self._typed[n], self._options) for n in names if n in source.columns]
                for chunk in source.chunks() if fitters else ():
                    for fitter in fitters:
                        fitter.fit(chunk)
        except AmbiguityError as error:
            raise FileError(f"{error} Rows that are set aside settle nothing.") from None


def _opener(format_: str | None) -> Callable[[Path, str, FileOptions, Collection[str]], Source]:
    """Imports only that format's reader. Parquet's alone takes longer to load than a small file does."""
    if format_ == "parquet":
        from loadplan.scenarios.files.parquet import open_parquet

        return open_parquet
    if format_ == "excel":
        from loadplan.scenarios.files.workbooks import open_workbook

        return open_workbook
    if format_ == "jsonl":
        from loadplan.scenarios.files.jsonlines import open_jsonl

        return open_jsonl
    from loadplan.scenarios.files.delimited import open_delimited

    return open_delimited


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
    names = _file_names(pattern, folder, without)
    # A letter in brackets, or in a folder without wildcards, has only its own case.
    any_case = "/".join(
        re.sub(r"(\[!?.[^]]*\])|[^\W\d_]", lambda m: m[1] or f"[{m[0]}{m[0].swapcase()[0]}]", part)
        if re.search(r"[*?[]", part) or at == pattern.count("/")
        else part
        for at, part in enumerate(pattern.split("/"))
    )
    if skipped := sorted({*_file_names(any_case, folder, without)} - {*names}):
        raise FileError(
            f"{skipped[0]}: it matches {pattern} only in another letter case, so it would not be read. Rename it, or "
            "write both cases in the pattern, as in *.[cC][sS][vV]. To leave it out, write one, as in *.[c]sv."
        )
    return names


def _refuse_table_folder(path: Path, name: str) -> None:
    for folder in path.resolve().parents:
        for kind, log in _TABLE_LOGS.items():
            if matching_names(log, folder):
                raise FileError(
                    f"{name}: it belongs to the {kind} table in {folder}, whose files also hold deleted and replaced "
                    f"rows. Read the table with a query on a database that knows {kind}, or export it to plain files."
                )


def _file_names(pattern: str, folder: Path, without: Path | None) -> list[str]:
    # Excel keeps a ~$ file beside an open workbook.
    names = [n for n in matching_names(pattern, folder) if (folder / n).is_file() and not Path(n).name.startswith("~$")]
    return [name for name in names if not without or (folder / name).resolve() != without.resolve()]


def _refuse_unlike_columns(sources: Sequence[Source], optional: Collection[str]) -> None:
    owners = {name: source for source in sources for name in source.columns}
    for source in sources:
        missing = [name for name in owners if name not in source.columns and name not in optional]
        if missing and source.columns and not source.is_json:
            raise FileError(
                f"{source.name}:1: it lacks {some(missing)}, unlike {owners[missing[0]].name}. "
                "Set fill_missing: true to read absent columns as null."
            )


def fitted(
    source: Source,
    chunks: Iterable[Chunk],
    file: str | None,
    schema: pa.Schema,
    options: FileOptions,
    remembered: Collection[str],
) -> Iterator[pa.RecordBatch]:
    """The chunks as batches of that schema, which ends in FILE, LINE and PROBLEM."""
    names, origin = schema.names[:-3], pa.scalar(file, pa.string())
    fitters = {name: Fitter(source, name, schema.field(name).type, options) for name in source.columns}
    for chunk in chunks:
        if not (rows := len(chunk.lines)):
            continue
        columns, problems = [], pa.nulls(rows, pa.string())
        for name in names:
            values, reasons = (
                fitters[name].fit(chunk) if name in fitters else (pa.nulls(rows, schema.field(name).type), None)
            )
            columns.append(values)
            if reasons is not None:
                if name in remembered:
                    reasons = pc.binary_join_element_wise(reasons, REMEMBERED, "")
                problems = pc.coalesce(pc.binary_join_element_wise(problems, reasons, "; "), problems, reasons)
        if chunk.doubts is not None:
            if (undecided := pc.and_(chunk.doubts.is_valid(), problems.is_null())).true_count:
                at = first(undecided)
                raise FileError(f"{source.name}:{chunk.lines[at]}: {chunk.doubts[at]}")
            problems = pc.coalesce(pc.binary_join_element_wise(problems, chunk.doubts, "; "), problems)
        if chunk.problems is not None:  # the cause, of which cells that do not fit are only a sign
            problems = pc.coalesce(chunk.problems, problems)
        yield pa.record_batch([*columns, pa.repeat(origin, rows), chunk.lines, problems], schema=schema)
