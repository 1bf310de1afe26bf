"""A file source. ODI writes it as a query, with the file's layout in a comment."""

import codecs
import re

from loadplan.odi.importing.exports import number
from loadplan.odi.importing.rendering import Document, stated
from loadplan.odi.importing.texts import GapError, Side, Texts
from loadplan.odi.manifest import Row

MARK = "$$SNPS_START_KEY"
_MEND = "Write it as a mapping."
_SELECT = re.compile(
    r"\s*select\s(?>(.*?)\sfrom\s+)(?:<\?.*?\?>|[^\s<])++(?:\s+\w+)?\s*(?:where[\s(]*1\s*=\s*1[\s)]*)?", re.I | re.S
)
_COLUMN = re.compile(r'\s*(?:\w+\.)?"?([^\s"(]+)"?(?:\s+(?:as\s+)?(\w+))?\s*', re.IGNORECASE)
_TYPES = {"STRING": None, "NUMERIC": "number", "DATE": "timestamp"}
_JAVA_DATES = {"yyyy": "%Y", "MM": "%m", "MMM": "%b", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S", "SSS": "%f"}


def file_source(texts: Texts, text: str, side: Side) -> Document:
    query, _, layout = text.partition(f"/*{MARK}")
    layout, _, rest = layout.partition("$$SNPS_END_KEY*/")
    table, *columns = (_settings(part) for part in layout.split("SNP$CRDWG_COL"))
    if not (select := _SELECT.fullmatch(query + rest)) or table.get("FILE_FORMAT") not in ("D", "F"):
        raise GapError(f"it filters the rows of a file, or the file's format is unknown. {_MEND}")
    if _characters(table.get("FILE_SEP_LINE", "")) not in ("\n", "\r\n", "\r") or any(
        "REC_CODE_LIST" in c for c in columns
    ):
        raise GapError(f"the file's records are not lines of one kind. {_MEND}")
    is_fixed, fields = table["FILE_FORMAT"] == "F", {}
    by_name = {column.get("COL_NAME", "").lower(): column for column in columns}
    for item in select[1].split(","):
        if not (match := _COLUMN.fullmatch(item)) or match[1].lower() not in by_name:
            raise GapError(f"it computes {item.strip()[:60]} while it reads a file. Do that in the target's statement.")
        fields[match[2] or match[1]] = _field(by_name[match[1].lower()], is_fixed)
    delimiter, quote = _characters(table.get("FILE_SEP_FIELD", "")), table.get("FILE_ENC_FIELD")
    decimal = {
        column.get("DEC_SEP") or table.get("FILE_DEC_SEP", ".")
        for column in columns
        if column.get("TYPE_NAME") == "NUMERIC"
    }
    if (not is_fixed and (len(delimiter) != 1 or len(quote or '"') != 1)) or decimal not in ({"."}, {","}, set()):
        raise GapError(f"the file's separator, quote or decimal mark is not one character. {_MEND}")
    if any(column.get("ACTION_ON_ERROR", "NULL") != "NULL" for column in columns):
        texts.notes["A bad row of a file fails its task. ODI set it aside in a .bad file, or loaded a null."] = None
    return stated(
        file=texts.plain(table.get("LOAD_FILE", ""), side),
        encoding=_encoding(texts, side),
        delimiter=None if is_fixed else delimiter,
        quote=None if is_fixed else quote,
        skip=number(table, "FILE_FIRST_ROW") or None,
        decimal="," if decimal == {","} else None,
        fields=fields,
    )


def _settings(part: str) -> Row:
    pairs = (each.strip("\r\n").partition("=") for each in part.split("SNP$CR"))
    return {key: value for key, _, value in pairs if value}


def _characters(spelled: str) -> str:
    """0x000D0x000A since 11g, 0D0A before."""
    codes = re.findall(r"0x([0-9A-Fa-f]{4})" if "0x" in spelled else r"[0-9A-Fa-f]{2}", spelled)
    return "".join(chr(int(code, 16)) for code in codes)


def _field(column: Row, is_fixed: bool) -> Document:
    kind, position = column.get("TYPE_NAME", "").upper(), number(column, "LINE_OFFSET" if is_fixed else "ORDER")
    width = number(column, "LENGTH") if is_fixed else None
    if kind not in _TYPES or position < 1 or (width is not None and width < 1):
        raise GapError(f"the file's column {column.get('COL_NAME')} is binary, or has no position. {_MEND}")
    spelling = column.get("FORMAT") or column.get("COL_FORMAT") if kind == "DATE" else None
    if spelling and (
        "'" in spelling or {run[0] for run in re.finditer(r"([A-Za-z%])\1*", spelling)} - _JAVA_DATES.keys()
    ):
        raise GapError(f"the date format {spelling} has no counterpart. Give the field a strftime format.")
    pattern = spelling and re.sub(r"([A-Za-z])\1*", lambda run: _JAVA_DATES[run[0]], spelling)
    return stated(position=position, width=width, type=_TYPES[kind], format=pattern)


def _encoding(texts: Texts, side: Side) -> str:
    """The default of ODI's file driver is Latin-1."""
    named = {site.server.encoding or "latin-1" for site in texts.sites.of(side.schema or "") if site.server}
    try:
        [encoding] = {codecs.lookup(name).name for name in named or ("latin-1",)}
    except (LookupError, ValueError):
        raise GapError(
            f"the file's encoding is unknown, or differs between contexts: {', '.join(sorted(named))}."
        ) from None
    return encoding
