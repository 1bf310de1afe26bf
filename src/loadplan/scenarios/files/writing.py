"""Writes a stream to a file, which appears whole or not at all."""

import codecs
import gzip
import os
import re
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from loadplan.databases.bulk.base import as_json
from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import FileError, first, shown
from loadplan.scenarios.files.dates import percent_codes
from loadplan.scenarios.files.formats import settled
from loadplan.scenarios.files.numbers import is_number, without_exponents
from loadplan.scenarios.files.text import is_gzip
from loadplan.scenarios.files.workbooks import DIGITS

_ROWS = 20_000
_GROUP_BYTES = 32 << 20
_SHEET_ROWS, _CELL_LENGTH = 1_048_576, 32_767
_JSON = msgspec.json.Encoder(decimal_format="number")


class _UnwritableError(Exception):
    """A value that the format cannot hold."""


def write_file(reader: pa.RecordBatchReader, path: Path, options: FileOptions) -> int:
    """Returns the number of rows."""
    options = settled(options, path, path.name)
    rows = 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        for batch in reader:
            rows += len(batch)
            yield from (batch.slice(start, _ROWS) for start in range(0, len(batch), _ROWS))

    schema = pa.schema(field.remove_metadata() for field in reader.schema)
    write = {"parquet": _parquet, "excel": _workbook}.get(str(options.format), _text)
    temporary = path.with_name(f".{uuid4().hex}.tmp")  # hidden, so that no pattern matches it
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("xb") as file:
                if path.exists():
                    temporary.chmod(path.stat().st_mode)
                packed: Any = gzip.GzipFile(path.name, "wb", 6, file, mtime=0) if is_gzip(path) else nullcontext(file)
                with packed as target:
                    write(schema, batches(), target, options)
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
    except UnicodeEncodeError as error:
        letter = shown(error.object[error.start])
        raise FileError(f"{path.name}: {options.encoding} cannot hold {letter}. Set encoding to utf-8.") from None
    except (_UnwritableError, OSError) as error:
        raise FileError(f"{path.name}: cannot be written: {error}") from None
    return rows


def _parquet(schema: pa.Schema, batches: Iterator[pa.RecordBatch], file: IO[bytes], options: FileOptions) -> None:
    with parquet.ParquetWriter(file, schema) as writer:
        group, size = [], 0
        for batch in batches:
            group.append(batch)
            if (size := size + batch.nbytes) > _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _text(schema: pa.Schema, batches: Iterator[pa.RecordBatch], file: IO[bytes], options: FileOptions) -> None:
    encoder = codecs.getincrementalencoder(options.encoding)()
    if options.format != "jsonl" and options.header:
        file.write(encoder.encode(_csv(pa.record_batch([[name] for name in schema.names], schema.names), options)))
    for batch in batches:
        file.write(encoder.encode(_jsonl(batch) if options.format == "jsonl" else _csv(batch, options)))


def _plain(values: pa.Array, name: str) -> pa.Array:
    """Text that loses nothing. Lists and structs become JSON."""
    if pa.types.is_nested(values.type):
        return as_json(values)
    try:
        text = values.cast(pa.string())
        return without_exponents(text) if pa.types.is_decimal(values.type) else text
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise _UnwritableError(f"{name} is {values.type}. Cast it to text, or write Parquet.") from None


def _csv(batch: pa.RecordBatch, options: FileOptions) -> str:
    delimiter, quote = options.delimiter or ",", options.quote
    # Other delimiters are quoted as well, so that a reader need not be told which one is used.
    special = "".join(f"\\x{ord(each):02x}" for each in f"{delimiter}{quote}\r\n" + (",;\t|" if quote else ""))
    fields = []
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        text = _plain(values, name)
        if options.decimal == "," and is_number(values.type):
            text = pc.replace_substring(text, ".", ",")
        if options.date_format and (pa.types.is_date(values.type) or pa.types.is_timestamp(values.type)):
            text = _respelled(values, text, options.date_format)
        risky = pc.or_(pc.match_substring_regex(text, f"[{special}]"), pc.is_in(text, pa.array(["", *options.nulls])))
        if risky.true_count:
            if not quote:
                raise _UnwritableError(f"{name}: {shown(text[first(risky)])} needs quotes. Remove quote: none.")
            quoted = pc.binary_join_element_wise(quote, pc.replace_substring(text, quote, quote * 2), quote, "")
            text = pc.if_else(risky, quoted, text)
        fields.append(text.fill_null(options.nulls[0] if options.nulls else ""))
    lines = pc.binary_join_element_wise(*fields, delimiter)
    return f"{pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), chr(10))[0].as_py()}\n"


def _respelled(values: pa.Array, text: pa.Array, date_format: str) -> pa.Array:
    codes = percent_codes(date_format)
    if re.search("%[^YmdbB]", codes):
        raise _UnwritableError("date_format would lose digits. Give the date alone, with YYYY; the time follows it.")
    return pc.binary_join_element_wise(pc.strftime(values, codes), pc.utf8_slice_codeunits(text, 10), "")


def _jsonl(batch: pa.RecordBatch) -> str:
    columns = []
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        kind = values.type
        native = is_number(kind) or pa.types.is_boolean(kind) or pa.types.is_nested(kind)
        cells = (values if native else _plain(values, name)).to_pylist()
        if pa.types.is_floating(kind):  # JSON has no number for these, and null would hide them
            cells = [each if each is None or each - each == 0 else str(each) for each in cells]
        columns.append(cells)
    names = batch.schema.names
    return _JSON.encode_lines([dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]).decode()


def _workbook(schema: pa.Schema, batches: Iterator[pa.RecordBatch], file: IO[bytes], options: FileOptions) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    try:
        sheet = book.create_sheet(options.sheet or "Sheet1")
    except ValueError as error:
        raise _UnwritableError(f"{error}. Change sheet.") from None

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        value = re.sub("[\0-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4}_)", lambda code: f"_x{ord(code[0]):04X}_", value)
        if len(value) > _CELL_LENGTH:
            raise _UnwritableError(f"{shown(value)} is longer than a cell's {_CELL_LENGTH:,} characters. Write CSV.")
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"  # or =1+1 would be a formula
        return text

    rows = int(options.header)
    try:
        if options.header:
            sheet.append([cell(name) for name in schema.names])
        for batch in batches:
            if (rows := rows + len(batch)) > _SHEET_ROWS:
                raise _UnwritableError(f"a sheet holds {_SHEET_ROWS:,} rows. Write CSV or Parquet.")
            for row in zip(*map(_sheet_values, batch.columns, schema.names), strict=True):
                sheet.append([cell(value) for value in row])
    finally:
        book.save(file)  # also removes openpyxl's own temporary file


def _sheet_values(values: pa.Array, name: str) -> list[Any]:
    """Excel's own numbers and dates where they hold the value exactly, and text elsewhere."""
    kind, text = values.type, _plain(values, name)
    if is_number(kind):
        digits = pc.binary_length(pc.replace_substring_regex(text, r"^[-0.]+|\.0*$|\.", ""))
        exact = pc.and_(pc.less_equal(digits, DIGITS), pc.match_substring_regex(text, r"\d$"))
    elif pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and not kind.tz):
        exact = pc.and_(pc.greater(text, "1901"), pc.match_substring_regex(text, r"^\d{4}-[^.]*(\.\d{0,3}0*)?$"))
    else:
        return list((values if pa.types.is_boolean(kind) else text).to_pylist())
    native = pc.if_else(exact, values, pa.scalar(None, kind)).to_pylist()
    return [spelled if value is None else value for value, spelled in zip(native, text.to_pylist(), strict=True)]
