"""Writes CSV, TSV and JSON Lines."""

import codecs
import gzip
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.bulk.mixed import DIGITS, is_mixed, parts_of
from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import first, matching, shown
from loadplan.scenarios.files.csv_parser import ESCAPED_NULL
from loadplan.scenarios.files.dates import percent_codes
from loadplan.scenarios.files.formulas import guarded
from loadplan.scenarios.files.literals import (
    JSON_SCALAR,
    READS_AS_NULL,
    UnwritableError,
    as_json_text,
    as_text,
    each_column,
    header_cells,
    is_text,
    joined,
    json_objects,
    json_strings,
    null_rows,
    refuse,
)
from loadplan.scenarios.files.marks import needs_mark
from loadplan.scenarios.files.numbers import is_number
from loadplan.scenarios.files.text import LONGEST_ROW, is_gzip


def write_text(
    schema: pa.Schema,
    batches: Iterator[pa.RecordBatch],
    file: IO[bytes],
    path: Path,
    options: FileOptions,
    marks_text: bool,
) -> None:
    is_csv = options.format != "jsonl"
    header = _header(schema.names, options, quote_all=False) if is_csv and options.header else ""
    encoder, has_empty_row = codecs.getincrementalencoder(options.encoding)(), False
    with _packed(file, path, "wb") as target:
        target.write(encoder.encode(header))
        for batch in batches:
            if is_csv:
                fields = each_column(batch, partial(_fields, options=options, marks_text=marks_text))
                lines = pc.binary_join_element_wise(*fields, options.delimiter or ",")
                has_empty_row = has_empty_row or _has_empty_row(batch, options)
            else:
                lines = json_objects(schema.names, each_column(batch, partial(_json_cells, nulls=options.common_nulls)))
            too_long = pc.greater(pc.binary_length(lines), LONGEST_ROW)
            refuse(too_long, lines, f"is longer than {LONGEST_ROW >> 20} MB. Write Parquet.")
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_py()
            if not _survives(text, options.encoding):
                each_column(batch, lambda values: _check_encoding(_any_text(values), options.encoding))
                raise UnwritableError(f"{options.encoding} cannot hold a column name. Set encoding to utf-8.")
            target.write(encoder.encode(f"{text}\n"))
    if has_empty_row:
        old, new = (text.encode(options.encoding) for text in (header, _header(schema.names, options, quote_all=True)))
        _replace_start(file, path, len(old), new)


def _packed(file: IO[bytes], path: Path, mode: str) -> Any:
    return gzip.GzipFile(path.name, mode, 6, file, mtime=0) if is_gzip(path) else nullcontext(file)


def _replace_start(file: IO[bytes], path: Path, length: int, start: bytes) -> None:
    with TemporaryFile(dir=path.parent) as copy:
        file.seek(0)
        shutil.copyfileobj(file, copy)
        for each in (file, copy):
            each.seek(0)
        file.truncate()
        with _packed(copy, path, "rb") as source, _packed(file, path, "wb") as target:
            source.read(length)
            target.write(start)
            shutil.copyfileobj(source, target)


def _has_empty_row(batch: pa.RecordBatch, options: FileOptions) -> bool:
    """Spreadsheets pad a file with empty rows, so one is read as nulls only under a header whose names are quoted."""
    if any(options.common_nulls[:1]) or (options.escape == "backslash" and not options.common_nulls):
        return False
    if not (empty := null_rows(batch)).true_count:
        return False
    if not (options.header and options.quote):
        raise UnwritableError("it has only nulls, which would read as a gap. Set nulls, such as [NULL].", first(empty))
    return True


def _header(names: list[str], options: FileOptions, quote_all: bool) -> str:
    def cell(name: pa.Array) -> str:
        _check_encoding(name, options.encoding)
        field = str(_fields(name, options)[0].as_py())
        return options.quote + field + options.quote if quote_all and not field.startswith(options.quote) else field

    return (options.delimiter or ",").join(header_cells(names, cell)) + "\n"


def _survives(text: str, encoding: str) -> bool:
    """Some encodings write one character as another, as Shift JIS writes the yen sign as a backslash."""
    try:
        return encoding == "utf-8" or text.encode(encoding).decode(encoding) == text
    except UnicodeError:
        return False


def _check_encoding(text: pa.Array, encoding: str) -> None:
    for at, value in enumerate(text.to_pylist()):
        if value and not _survives(value, encoding):
            lost = next((each for each in value if not _survives(each, encoding)), value)
            raise UnwritableError(f"{shown(value)}: {encoding} cannot hold {shown(lost)}. Set encoding to utf-8.", at)


def _any_text(values: pa.Array) -> pa.Array:
    if not is_mixed(values.type):
        return as_text(values)
    return pc.coalesce(pa.nulls(len(values), pa.string()), *map(as_text, parts_of(values).values()))


def _json_cells(values: pa.Array, nulls: Sequence[str]) -> pa.Array:
    cells = _json(values)
    if nulls:
        refuse(pc.is_in(cells, json_strings(pa.array(nulls))), _any_text(values), READS_AS_NULL)
    return cells


def _json(values: pa.Array) -> pa.Array:
    if not is_mixed(values.type):
        return as_json_text(values)
    cells = (
        pc.coalesce(matching(part, JSON_SCALAR), json_strings(part)) if name == DIGITS else as_json_text(part)
        for name, part in parts_of(values).items()
    )
    return pc.coalesce(pa.nulls(len(values), pa.string()), *cells)


def _mixed_fields(values: pa.Array, options: FileOptions, marks_text: bool) -> pa.Array:
    found = None
    for name, part in parts_of(values).items():
        own = _fields(part, options, marks_text, are_digits=name == DIGITS)
        found = own if found is None else pc.if_else(part.is_valid(), own, found)
    return _fields(pa.nulls(len(values), pa.string()), options) if found is None else found


def _fields(values: pa.Array, options: FileOptions, marks_text: bool = False, are_digits: bool = False) -> pa.Array:
    if is_mixed(values.type):
        return _mixed_fields(values, options, marks_text)
    kind, text, quote = pa.float64() if are_digits else values.type, as_text(values), options.quote
    if is_number(kind):
        text = pc.replace_substring(text, ".", ",") if options.decimal == "," else text
    elif pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        text = _respelled(text, options.date_format) if options.date_format else text
    else:
        text = guarded(text, options)
    if _is_plain(kind, options):
        return text.fill_null("")
    # Other delimiters are quoted as well, so that a reader need not be told which one is used.
    special = f"{options.delimiter or ','}{quote}\0\r\n" + (",;\t|" if quote else "")
    pattern = "[" + "".join(f"\\x{ord(each):02x}" for each in special) + "]"
    risky = pc.is_in(text, pa.array(["", *options.common_nulls, *([] if options.escape else [ESCAPED_NULL])]))
    if is_escaped := options.escape == "backslash":
        text = _escaped(text, options)
    if quote or not is_escaped:
        risky = pc.or_(risky, pc.match_substring_regex(text, pattern))
    if pa.types.is_string(kind):
        risky = pc.or_(risky, pc.starts_with(text, "\ufeff"))  # or the file's first would read as a byte-order mark
        risky = pc.or_(risky, pc.starts_with(text, " ")) if options.skip_spaces or quote else risky
    if marks_text and quote and is_text(kind):
        risky = pc.or_(risky, needs_mark(text))
    if risky.true_count:
        refuse(pc.match_substring(text, "\0"), text, "holds a NUL, which CSV cannot. Write JSON Lines or Parquet.")
        if not quote:
            refuse(risky, text, "needs quotes. Remove quote: none.")
        inner = text if is_escaped else pc.replace_substring(text, quote, quote * 2)
        text = pc.if_else(risky, joined(quote, inner, quote), text)
    return text.fill_null(options.common_nulls[0] if options.common_nulls else ESCAPED_NULL if is_escaped else "")


def _is_plain(kind: pa.DataType, options: FileOptions) -> bool:
    """A short cut for the commonest case: numbers and dates that cannot need quotes."""
    is_usual = options.delimiter in (None, ",", ";", "\t", "|") and options.quote == '"'
    is_respelled = options.common_nulls or options.escape or options.decimal or options.date_format
    return is_usual and not is_respelled and (is_number(kind) or pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def _escaped(text: pa.Array, options: FileOptions) -> pa.Array:
    mark = options.quote or options.delimiter or ","
    for plain, code in {"\\": "\\", "\0": "0", "\r": "r", "\n": "n", mark: mark}.items():
        text = pc.replace_substring(text, plain, f"\\{code}")
    return text


def _respelled(text: pa.Array, date_format: str) -> pa.Array:
    codes = percent_codes(date_format)
    if re.search("%[^YmdbB]", codes):
        raise UnwritableError("date_format would lose digits. Give the date alone, with YYYY; the time follows it.")
    days = pc.utf8_slice_codeunits(text, 0, 10).cast(pa.date32())
    return joined(pc.strftime(days, codes), pc.utf8_slice_codeunits(text, 10))
