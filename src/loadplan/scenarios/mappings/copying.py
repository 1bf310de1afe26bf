"""The rows of a mapping from files into a file. In a text format, values keep their spelling by default."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace

from loadplan.databases.base import DatabaseError
from loadplan.model.files import FileOptions
from loadplan.scenarios.files import FILE, LINE, PROBLEM, FileError, normalised
from loadplan.scenarios.files.columns import matching, present
from loadplan.scenarios.files.formats import settled
from loadplan.scenarios.files.literals import JSON, JSON_SCALAR
from loadplan.scenarios.files.numbers import is_number
from loadplan.scenarios.mappings.definition import File, FileMapping
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.sources import ORIGIN, open_files, origin, watched
from loadplan.scenarios.session import Session


class FileCopy:
    def __init__(self, mapping: FileMapping, source: File, session: Session, target: Path) -> None:
        self.mapping, self.source, self.session, self.target = mapping, source, session, target
        self.written = settled(mapping.target.options, target, target.name)
        self.ignored = {normalised(name): pa.string() for name in mapping.ignore}
        self.bare: set[str] = set()  # columns of text that JSON takes without quotes

    def rows(self) -> pa.RecordBatchReader:
        stores_values = self.written.format in ("excel", "parquet")
        reader = self._open({} if stores_values else self._text_types(), infer=stores_values)
        shape = Shape({}, self.mapping.ignore, self.session, "")
        names = shape.outputs([name for name in reader.schema.names if name not in ORIGIN])
        schema = pa.schema((name, JSON if name in self.bare else reader.schema.field(name).type) for name in names)

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in reader:
                for row in batch.filter(batch[PROBLEM].is_valid()).slice(0, 1).select(ORIGIN).to_pylist():
                    raise DatabaseError(f"{origin(row[FILE], row[LINE])}: {row[PROBLEM]}")
                yield batch.select(names).cast(schema)

        return pa.RecordBatchReader.from_batches(schema, batches())

    def _open(
        self, types: Mapping[str, pa.DataType], infer: bool, options: FileOptions | None = None
    ) -> pa.RecordBatchReader:
        source = replace(self.source, options=options or self.source.options)
        return open_files(source, self.session, {**types, **self.ignored}, without=self.target, infer=infer)

    def _text_types(self) -> dict[str, pa.DataType]:
        """The types that the columns are read as, for CSV, TSV or JSON Lines."""
        options, is_json = self.source.options, self.written.format == "jsonl"
        # CSV does not say which values JSON should have as numbers.
        needs_numbers = is_json and self._may_be_csv()
        numbers, dates, zones = (
            bool(getattr(options, key) or getattr(self.written, key)) for key in ("decimal", "date_format", "timezone")
        )
        guessed = {}
        if numbers or dates or zones or needs_numbers:
            # Doubt about a kind of value that is not converted must not fail the step.
            if not numbers and not needs_numbers:
                options = replace(options, decimal=".")
            if not dates and not zones:
                options = replace(options, date_format="YYYY-MM-DD")
            guessed = _types(self._open({}, True, options))
        converted = {
            name: kind
            for name, kind in guessed.items()
            if (numbers and is_number(kind))
            or (dates and pa.types.is_date(kind))
            or ((dates or zones) and pa.types.is_timestamp(kind))
        }
        if not is_json:
            return converted
        reader = self._open(converted, infer=False)
        texts = [name for name, kind in _types(reader).items() if kind == pa.string()]
        if needs_numbers:
            typed = {name for name in texts if is_number(guessed[name]) or guessed[name] == pa.bool_()}
            self.bare = self._spelled_as_json(reader, typed)
        return converted | {name: JSON for name in texts if name not in self.bare}

    def _may_be_csv(self) -> bool:
        try:
            return settled(self.source.options, Path(self.source.path), self.source.path).format in ("csv", "tsv")
        except FileError:  # the pattern does not tell
            return True

    def _spelled_as_json(self, reader: pa.RecordBatchReader, names: set[str]) -> set[str]:
        """Those of the columns in which every value is a number or a boolean as JSON spells it."""
        for batch in watched(reader, self.session) if names else ():
            names = {name for name in names if present(matching(batch[name], JSON_SCALAR)) == present(batch[name])}
        return names


def _types(reader: pa.RecordBatchReader) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in reader.schema if field.name not in ORIGIN}
