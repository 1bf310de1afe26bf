"""A text file as a task's source. Its fields are found by position, and nothing about them is inferred."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from loadplan.databases.base import DatabaseError
from loadplan.model.errors import unknown
from loadplan.model.scenarios import FieldSpec, SourceSpec
from loadplan.model.values import Value, parse
from loadplan.model.variables import ROW, interpolate
from loadplan.scenarios.session import Session


class FileSource(Struct, frozen=True):
    spec: SourceSpec

    def mistakes(self, used: Iterable[str]) -> Iterator[tuple[tuple[str, ...], str]]:
        """Each with the keys under which it is written. `used` are the columns that the task needs."""
        spec = self.spec
        if spec.sql:
            yield ("sql",), "a source is a query or a file, not both."
        marks = {"delimiter": spec.delimiter, "quote": None if spec.quote == "none" else spec.quote}
        for key, mark in marks.items():
            if mark is not None and (len(mark) != 1 or mark in "\r\n\0"):
                yield (key,), f'{key} is one character. Write a tab as "\\t".'
        if spec.delimiter and spec.delimiter == spec.quote:
            yield ("quote",), "delimiter and quote must differ."
        if spec.escape == "backslash" and (not spec.delimiter or "\\" in marks.values()):
            yield ("escape",), "escape needs a delimiter, and neither it nor the quote can be a backslash."
        try:
            codecs.lookup(spec.encoding)
        except LookupError:
            yield ("encoding",), f"unknown encoding '{spec.encoding}'. Write it as utf-8 or cp1252."
        for name, field in spec.fields.items():
            if not field.position or bool(field.width) == bool(spec.delimiter):
                yield (
                    ("fields", name),
                    "a field has 'position', and also 'width' if and only if the file has no delimiter.",
                )
        for name in (name.removeprefix(ROW) for name in used):
            if name.lower() not in map(str.lower, spec.fields):
                yield ("fields",), f"the source has an {unknown('column', name, spec.fields, 'Add it under fields.')}"

    def rows(self, session: Session) -> "Rows":
        name = interpolate(self.spec.file or "", session.values, session.variables)
        return Rows(self.spec, session.host.folder / name, name)


class Rows(Struct, frozen=True):
    """Read anew for each pass, so that a file need not fit in memory."""

    spec: SourceSpec
    path: Path
    name: str

    def __iter__(self) -> Iterator[dict[str, Value]]:
        for line, record in self._records():
            at = f"{self.name}:{line}"
            yield {name.lower(): self._value(record, field, at, name) for name, field in self.spec.fields.items()}

    def _records(self) -> Iterator[tuple[int, Sequence[str | None]]]:
        """A row's fields, or its text if the widths are fixed."""
        from loadplan.scenarios.files import FileError
        from loadplan.scenarios.files.csv_parser import CsvParser, Dialect
        from loadplan.scenarios.files.text import blocks, from_line

        spec = self.spec
        lines = from_line(blocks(self.path, self.name, spec.encoding), spec.skip + 1)
        try:
            if spec.delimiter:
                dialect = Dialect(
                    spec.delimiter,
                    "" if spec.quote in (None, "none") else str(spec.quote),
                    escape=spec.escape == "backslash",
                )
                yield from CsvParser(self.name, dialect).records(lines)
                return
            for start, block in lines:
                yield from ((line, text.decode()) for line, text in enumerate(block.splitlines(), start) if text)
        except FileError as error:
            raise DatabaseError(str(error)) from None

    def _value(self, record: Sequence[str | None], field: FieldSpec, at: str, name: str) -> Value:
        start = (field.position or 1) - 1
        if self.spec.delimiter and start >= len(record):
            raise DatabaseError(f"{at}: {name} is field {field.position}, and this row has only {len(record)}.")
        text = "".join(each or "" for each in record[start : start + (field.width or 1)])
        if not (text if field.type == "text" else (text := text.strip())):
            return None
        try:
            if field.type == "number" and self.spec.decimal == ",":
                return parse(text.translate(str.maketrans(",.", ".,")), "number")
            return datetime.strptime(text, field.format) if field.format else parse(text, field.type)
        except ValueError as error:
            raise DatabaseError(f"{at}: {name}: {error}") from None
