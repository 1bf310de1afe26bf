"""Completes and checks the options for one file."""

from pathlib import Path
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from loadplan.model.files import FileFormat, FileOptions
from loadplan.scenarios.files.columns import FileError
from loadplan.scenarios.files.dates import format_pattern
from loadplan.scenarios.files.text import is_gzip

_ENDINGS: dict[str, FileFormat] = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".xlsx": "excel",
    ".xlsm": "excel",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}


def settled(options: FileOptions, path: Path, name: str) -> FileOptions:
    """The options with the format filled in, and characters in place of `tab` and `none`."""
    ending = (path.with_suffix("") if is_gzip(path) else path).suffix.lower()
    kind = options.format or _ENDINGS.get(ending)
    delimiter = "\t" if options.delimiter in ("tab", "\\t") else options.delimiter or ("\t" if kind == "tsv" else None)
    options = replace(options, format=kind, delimiter=delimiter, quote="" if options.quote == "none" else options.quote)
    try:
        if not kind and ending in (".xls", ".xlsb", ".ods"):
            raise ValueError(f"{ending} workbooks are not supported. Save it as .xlsx.")
        _check(options, path)
    except ValueError as error:
        raise FileError(f"{name}: {error}") from None
    return options


def _check(options: FileOptions, path: Path) -> None:
    if not options.format:
        raise ValueError("the name does not tell the format. Set format to csv, tsv, excel, jsonl or parquet.")
    if is_gzip(path) and options.format in ("excel", "parquet"):
        raise ValueError("gzip applies to CSV and JSON Lines only. This format is compressed already.")
    for key, value, word in (("delimiter", options.delimiter, "tab"), ("quote", options.quote, "none")):
        if value and (len(value) > 1 or not value.isascii() or value in "\r\n\0"):
            raise ValueError(f"{key} must be one ASCII character or {word}, not {value!r}.")
    if (options.footer or options.subheader) and options.format in ("jsonl", "parquet"):
        raise ValueError("footer and subheader apply to CSV and Excel only.")
    if options.escape == "backslash" and options.format not in ("csv", "tsv"):
        raise ValueError("escape applies to CSV only.")
    if options.escape == "backslash" and "\\" in (options.delimiter, options.quote):
        raise ValueError("with escape: backslash, neither delimiter nor quote can be a backslash.")
    if options.delimiter == options.quote:
        raise ValueError("delimiter and quote must differ.")
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {options.decimal!r}.")
    if options.date_format:
        format_pattern(options.date_format)
    try:
        "".encode(options.encoding)
    except LookupError:
        raise ValueError(f"unknown encoding '{options.encoding}'. Try utf-8, cp1252 or utf-16.") from None
    try:
        ZoneInfo(options.timezone or "UTC")
    except (LookupError, OSError, ValueError):
        raise ValueError(f"unknown timezone '{options.timezone}'. Write it like Europe/Paris or UTC.") from None
