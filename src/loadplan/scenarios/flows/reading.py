"""A text file as a task's source. Its fields are found by position, and nothing about them is inferred."""

import codecs
import csv
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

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
        for key in ("delimiter", "quote"):
            if (mark := getattr(spec, key)) is not None and (len(mark) != 1 or mark in "\r\n"):
                yield (key,), f'{key} is one character. Write a tab as "\\t".'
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
        spec = self.spec
        encoding = "utf-8-sig" if codecs.lookup(spec.encoding).name == "utf-8" else spec.encoding
        try:
            with self.path.open(encoding=encoding, newline="") as file:
                for line, record in self._records(islice(file, spec.skip, None)):
                    at = f"{self.name}:{spec.skip + line}"
                    yield {name.lower(): self._value(record, field, at, name) for name, field in spec.fields.items()}
        except OSError as error:
            raise DatabaseError(f"cannot read {self.name}: {error.strerror}.") from None
        except UnicodeError:
            raise DatabaseError(f"{self.name} is not {spec.encoding}. Give the source its 'encoding'.") from None

    def _records(self, lines: Iterable[str]) -> Iterator[tuple[int, str | list[str]]]:
        spec = self.spec
        if not spec.delimiter:
            yield from ((number, text) for number, line in enumerate(lines, 1) if (text := line.rstrip("\r\n")))
            return
        quoting: Any = csv.QUOTE_MINIMAL if spec.quote else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=spec.delimiter, quotechar=spec.quote, quoting=quoting, strict=True)
        try:
            yield from ((reader.line_num, record) for record in reader if record)
        except csv.Error as error:
            raise DatabaseError(f"{self.name}:{spec.skip + reader.line_num}: {error}. Look at its quotes.") from None

    def _value(self, record: str | list[str], field: FieldSpec, at: str, name: str) -> Value:
        start = (field.position or 1) - 1
        if isinstance(record, list) and start >= len(record):
            raise DatabaseError(f"{at}: {name} is field {field.position}, and this row has only {len(record)}.")
        text = "".join(record[start : start + (field.width or 1)])
        if not (text if field.type == "text" else (text := text.strip())):
            return None
        try:
            if field.type == "number" and self.spec.decimal == ",":
                return parse(text.translate(str.maketrans(",.", ".,")), "number")
            return datetime.strptime(text, field.format) if field.format else parse(text, field.type)
        except ValueError as error:
            raise DatabaseError(f"{at}: {name}: {error}") from None
