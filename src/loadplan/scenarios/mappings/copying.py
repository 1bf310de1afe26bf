"""The rows of a mapping from files into a file. In a text format, values keep their spelling by default."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from loadplan.databases.base import DatabaseError
from loadplan.model.files import FileOptions
from loadplan.scenarios.files import FILE, LINE, PROBLEM, normalised
from loadplan.scenarios.files.columns import matching, present
from loadplan.scenarios.files.formats import settled
from loadplan.scenarios.files.inexact_numbers import INEXACT
from loadplan.scenarios.files.inference import refuse_opposite_spellings
from loadplan.scenarios.files.literals import JSON, JSON_SCALAR
from loadplan.scenarios.files.numbers import is_number
from loadplan.scenarios.files.reading import Files
from loadplan.scenarios.mappings.appended_files import refuse_copies
from loadplan.scenarios.mappings.definition import File, FileMapping
from loadplan.scenarios.mappings.empty_source import refuse_empty_parts
from loadplan.scenarios.mappings.row_samples import RowSearch
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.source_columns import checked_header
from loadplan.scenarios.mappings.sources import ORIGIN, origin, pattern_of, watched
from loadplan.scenarios.session import Session


class FileCopy:
    def __init__(self, mapping: FileMapping, source: File, session: Session, target: Path) -> None:
        self.mapping, self.source, self.session, self.target = mapping, source, session, target
        self.written = settled(mapping.target.options, target, target.name)
        self.shape = Shape({}, mapping.ignore, session, "")
        self.files = self._open(source.options)
        if mapping.needs_rows and self.files.columns:
            refuse_empty_parts(session, mapping.target.path, self.files.headless)
        checked_header(self.files, {}, session, mapping.target.path)
        self.files.refuse_unrelated(None)
        self.names = self.shape.outputs(self.files.columns)
        stated = self.files.text_types
        declared = [name for name in self.files.columns if name not in stated and self.files.declares(name)]
        self.unconverted = dict.fromkeys(self.files.columns, pa.string()) | _guessed(self.files, declared)
        self.untyped = [name for name in self.names if name not in stated and name not in declared]

    def rows(self) -> pa.RecordBatchReader:
        kinds, bare = dict(self.unconverted), set[str]()
        if self.written.format in ("excel", "parquet"):  # which store values instead of spellings
            kinds |= _guessed(self.files, self.untyped)
        else:
            is_json = self.written.format == "jsonl"
            # CSV does not say which of its values JSON should have as numbers.
            needs_numbers = is_json and any(each.delimiter for each in self.files.sources)
            guessed = self._guessed_for_text(needs_numbers)
            kinds |= {name: kind for name, kind in guessed.items() if self._is_converted(kind)}
            texts = [name for name in self.names if is_json and kinds[name] == pa.string()]
            if needs_numbers:
                scalars = {name for name, kind in guessed.items() if is_number(kind) or kind == pa.bool_()}
                bare = self._spelled_as_json(scalars.intersection(texts))
            kinds |= {name: JSON for name in texts if name not in bare}
        if len(self.files.sources) > 1:
            refuse_opposite_spellings(self.files.sources, [n for n in self.untyped if kinds[n] in (pa.string(), JSON)])
        # Where files differ in the spelling of a name, the first one counts.
        titles = {normalised(title): title for each in self.files.sources[::-1] for title in each.titles[::-1]}
        schema = pa.schema((titles[name], JSON if name in bare else kinds[name]) for name in self.names)

        def batches() -> Iterator[pa.RecordBatch]:
            search, rows = RowSearch({}, self.names), self.files.read(kinds)
            if len(self.files.sources) > 1 and not self.mapping.allows_repeats:
                rows = search.read(rows, lambda: watched(self.files.read(kinds), self.session))
            for batch in rows:
                for row in batch.filter(batch[PROBLEM].is_valid()).slice(0, 1).select(ORIGIN).to_pylist():
                    raise DatabaseError(f"{origin(row[FILE], row[LINE])}: {row[PROBLEM]}")
                self._refuse_cut_numbers(batch)
                yield batch.select(self.names).rename_columns(schema.names).cast(schema)
            refuse_copies(search, self.session, self.mapping.target.path, "the export")

        return pa.RecordBatchReader.from_batches(schema, batches())

    def _refuse_cut_numbers(self, batch: pa.RecordBatch) -> None:
        """A sheet keeps 15 digits of a long id. A quantity such as 6.02e+23 has lost none."""
        for source in self.files.sources:
            for name in (name for name in self.names if name in source.marks.inexact):
                is_long = pc.match_substring_regex(batch[name].cast(pa.string()), r"^-?\d{16}|\d{9}e\+")
                for row in batch.filter(is_long).select([name, FILE, LINE]).to_pylist():
                    if row[FILE] == source.name and row[LINE] in source.marks.inexact[name]:
                        raise DatabaseError(f"{origin(row[FILE], row[LINE])}: {name}: '{row[name]}' {INEXACT}.")

    def _open(self, options: FileOptions) -> Files:
        pattern, folder = pattern_of(self.source, self.session), self.session.host.folder
        return Files(pattern, folder, options, self.shape.ignore, without=self.target, cache=self.source.cache)

    def _is_set(self, *keys: str) -> bool:
        return any(getattr(options, key) for options in (self.source.options, self.written) for key in keys)

    def _is_converted(self, kind: pa.DataType) -> bool:
        if pa.types.is_timestamp(kind):
            return self._is_set("date_format", "timezone")
        return self._is_set("date_format") if pa.types.is_date(kind) else is_number(kind) and self._is_set("decimal")

    def _guessed_for_text(self, needs_numbers: bool) -> dict[str, pa.DataType]:
        """Doubt about a kind of value that is not converted must not fail the step."""
        numbers, dates = needs_numbers or self._is_set("decimal"), self._is_set("date_format", "timezone")
        if not numbers and not dates:
            return {}
        options = self.source.options if numbers else replace(self.source.options, decimal=".")
        return _guessed(self._open(options if dates else replace(options, date_format="YYYY-MM-DD")), self.untyped)

    def _spelled_as_json(self, names: set[str]) -> set[str]:
        """Those of the columns in which every value is a number or a boolean as JSON spells it."""
        for batch in watched(self.files.read(self.unconverted), self.session) if names else ():
            names = {name for name in names if present(matching(batch[name], JSON_SCALAR)) == present(batch[name])}
        return names


def _guessed(files: Files, names: list[str]) -> dict[str, pa.DataType]:
    return {name: kind for name, kind in files.infer(names, names).items() if not pa.types.is_null(kind)}
