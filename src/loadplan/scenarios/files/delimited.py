"""CSV and TSV for mappings: finds the delimiter and the header, and names the fields."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from loadplan.model.errors import plural
from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import NULL, Chunk, FileError, Marks, Source, column_nulls, first, shown
from loadplan.scenarios.files.csv_parser import ESCAPED_NULL, CsvParser, Dialect, Ragged
from loadplan.scenarios.files.headers import SAMPLE_ROWS, VALUE, Header, Row, find_header, unnamed
from loadplan.scenarios.files.marks import NUMBER, has_only_marks, may_hold_mark, needlessly_quoted, needs_mark
from loadplan.scenarios.files.non_data import data_rows
from loadplan.scenarios.files.skipping import refuse_skipped_table
from loadplan.scenarios.files.text import blocks, count_lines, from_line

_SAMPLE_BYTES = 120_000  # under the csv module's limit for one field
# Excel's way to state the delimiter. A program that saves the file again may quote or pad the line.
_SEP_LINE = re.compile(r'(?i)("?)sep=(?P<delimiter>[^"\r\n])\1(?:(?P=delimiter)| )*(?:\r\n?|\n)')


def open_delimited(path: Path, name: str, options: FileOptions, known: Collection[str]) -> Source:
    if options.header and not any(block.strip() for _, block in blocks(path, name, options.encoding)):
        return Source(name, [], lambda: iter(()))
    top = (options.skip or 0) + 1
    sample = b""
    for _, block in from_line(blocks(path, name, options.encoding), top):
        if len(sample := sample + block) > _SAMPLE_BYTES:
            break
    text = sample[:_SAMPLE_BYTES].decode(errors="ignore")  # the cut may fall inside a character
    if options.skip is None and (stated := _SEP_LINE.match(text)):
        options = replace(options, delimiter=options.delimiter or stated["delimiter"])
        top, text = 2, text[stated.end() :]

    def rows(delimiter: str) -> list[Row]:
        found = list(islice(_rows(text, top, delimiter, options), SAMPLE_ROWS))
        return found[:-1] if len(sample) > _SAMPLE_BYTES and len(found) > 1 else found

    delimiter = options.delimiter or _delimiter({each: rows(each) for each in ",;\t|"}, f"{name}:{top}")
    found = rows(delimiter)
    if options.skip:
        skipped = [row for line, each in _skipped(path, name, options) for row in _rows(each, line, delimiter, options)]
        refuse_skipped_table(skipped, found, name, options, known)
    is_one_column = all(len(row.cells) <= 1 for row in found)
    names_end = _end_of_quoted_names(text, delimiter, options.quote) if options.header else 0
    may_have_marks = has_only_marks(text[names_end:], delimiter, options.quote, options.common_nulls)
    has_null_rows = bool(names_end) and may_have_marks  # a file that quotes its values too has not marked its header
    if has_null_rows and is_one_column:  # a blank line under the header does not make it a title
        options = replace(options, skip=top - 1)
    is_open = options.skip is None and not options.delimiter
    if is_open and options.header and delimiter == "," and _has_decimal_commas(found):
        raise FileError(
            f"{name}:{top}: this may be one column of numbers with commas. If so, set delimiter: tab. "
            "If this line is a title, set skip: 1."
        )
    header = find_header(found, name, options, known, top)
    if is_open and _may_be_one_column(found, header, known):
        raise FileError(
            f"{name}:{top}: this may be a title or the header. Set skip: 1 for a title, "
            "or delimiter: tab for a file of one column."
        )
    body = [row for row in found if row.line >= header.data_line]
    later = [cell for row in body for cell in row.cells[1:] if cell.strip()]
    if options.skip_spaces is None and sum(cell.startswith(" ") for cell in later) > max(0.8 * len(later), 1):
        raise FileError(
            f"{name}:{body[0].line}: a space follows each delimiter. Set skip_spaces: true to drop these spaces, "
            "or false to keep them in the text."
        )
    reader = _Reader(path, name, options, delimiter, header, has_null_rows)
    reader.may_have_marks = may_have_marks
    reader.quotes_all = bool(names_end) and not (may_have_marks or is_one_column)
    names = [each for each in header.names if each]
    source = Source(name, names, reader.chunks, delimiter=delimiter, titles=header.titles, marks=reader.marks)
    return data_rows(source, header, options)


def _skipped(path: Path, name: str, options: FileOptions) -> Iterator[tuple[int, str]]:
    """The last such lines, one by one: a title need not close its quotes."""
    skip = options.skip or 0
    start = max(skip - SAMPLE_ROWS, 0) + 1
    rest = from_line(blocks(path, name, options.encoding), start)
    lines = (line[:_SAMPLE_BYTES].decode(errors="ignore") for _, block in rest for line in block.splitlines())
    return zip(range(start, skip + 1), lines, strict=False)


def _end_of_quoted_names(text: str, delimiter: str, quote: str) -> int:
    """0 unless the first line has only quoted names, which spreadsheets never write when they pad with empty rows."""
    if not quote:
        return 0
    mark, between = re.escape(quote), re.escape(delimiter)
    field = f"{mark}(?:[^{mark}]|{mark}{mark})++{mark}"
    header = re.match(rf"{field}(?:{between}{field})*+[\r\n]", text)
    return header.end() if header else 0


def _has_decimal_commas(rows: list[Row]) -> bool:
    """Whether one name stands above numbers such as 1,5, which a comma has split."""
    lines = [",".join(row.cells) for row in rows[1:] if row.filled]
    is_split = any(len(row.cells) > 1 for row in rows[1:]) and len(rows[0].cells) == 1
    return is_split and all(re.fullmatch(r"[-+]?[\d.]+(?:,\d+)?", line.strip()) for line in lines)


def _may_be_one_column(rows: list[Row], header: Header, known: Collection[str]) -> bool:
    """Its header would look like a title, and its first value like a header. Only known names or numbers tell."""
    if len(rows) < 2 or len(rows[0].cells) != 1 or header.data_line != rows[1].next_line or not rows[1].filled:
        return False
    has_numbers = any(VALUE.fullmatch(cell.strip()) for row in rows for cell in row.cells)
    return bool(rows[0].filled) and not has_numbers and not any(name in known for name in header.names)


def _rows(text: str, top: int, delimiter: str, options: FileOptions) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quotechar=options.quote or None,
        escapechar="\\" if options.escape == "backslash" else None,
        skipinitialspace=bool(options.skip_spaces),
    )
    line = top
    for cells in reader:
        yield Row(line, top + reader.line_num, cells)
        line = top + reader.line_num


def _delimiter(samples: dict[str, list[Row]], place: str) -> str:
    """The one that splits the most rows into the same number of fields."""
    scores = {}
    for delimiter, rows in samples.items():
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        scores[delimiter] = max(widths.values(), default=0)
    best, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    if scores[best] == scores[second] > 0:
        raise FileError(f"{place}: both {best!r} and {second!r} could separate the fields. Set delimiter.")
    return best


def _are_rows(cells: list[str], delimiter: str) -> bool:
    """Whether each line of a row is a whole row by itself, with numbers and dates in the same columns."""
    text = delimiter.join(cells)
    rows = [line.split(delimiter) for line in re.split("[\r\n]+", text)]
    if any(len(row) != len(cells) for row in rows):
        return False
    values = [at for at, cell in enumerate(cells) if VALUE.fullmatch(cell)]
    if f"{delimiter} " in text or any(row[at] and not VALUE.fullmatch(row[at]) for row in rows for at in values):
        return False
    filled = [{at for at, cell in enumerate(row) if re.search(r"\w", cell)} for row in rows]
    if len(rows) > 2:
        return all(len(each) > 1 for each in filled)
    return all(each.issuperset(values or range(len(cells))) for each in filled)  # two lines may split evenly by chance


class _Reader:
    def __init__(
        self, path: Path, name: str, options: FileOptions, delimiter: str, header: Header, has_null_rows: bool
    ) -> None:
        self.null_row = delimiter * (len(header.names) - 1) if has_null_rows else None
        self.path, self.name, self.options, self.header = path, name, options, header
        self.quotes_all = False  # so an empty row may be written as "",""
        self.padding = f"{delimiter} \t"
        self.marks, self.may_have_marks, self.searched = Marks(), False, 0  # the last block that was, by its line
        escape = options.escape == "backslash"
        self.parser = CsvParser(
            name, Dialect(delimiter, options.quote, escape, bool(options.skip_spaces), options.common_nulls)
        )
        self.own_nulls: dict[tuple[str, ...], list[int]] = defaultdict(list)  # the fields that have those words
        for column, words in column_nulls(options).items():
            if column in header.names:
                self.own_nulls[tuple(words)].append(header.names.index(column))

    def chunks(self) -> Iterator[Chunk]:
        lines = from_line(blocks(self.path, self.name, self.options.encoding), self.header.data_line)
        return (self._parse(data, line) for line, data in self.parser.split(lines))

    def _parse(self, data: bytes, line: int) -> Chunk:
        fields, lines, ragged = self.parser.parse(data, line, len(self.header.names))
        for words, positions in self.own_nulls.items():
            if any(pc.is_in(fields[at], pa.array(words, pa.string())).true_count for at in positions):
                again = self._with_nulls(words, data, line)
                fields = [again[at] if at in positions else each for at, each in enumerate(fields)]
        if self.options.escape is None and ESCAPED_NULL not in self.options.common_nulls and b"\\" in data:
            self._refuse_escaped_null(data, line, fields, lines)
        may_span_lines = len(fields) > 1 and self.parser.may_span_lines(data)
        if not self.options.all_data and may_span_lines and count_lines(data) > len(lines):
            self._refuse_stray_quotes(fields, lines)
        if self.may_have_marks and line > self.searched and self.options.quote.encode() in data:
            self._find_marks(data, line)
        problems = self._problems(fields)
        if ragged:
            is_ragged = pc.is_in(pa.arange(0, len(lines)), pa.array([row.position for row in ragged]))
            reasons = pa.array([self._ragged(row) for row in ragged], pa.string())
            problems = pc.replace_with_mask(problems, is_ragged, reasons)
        if all(each.null_count or (self.quotes_all and pc.equal(each, "").true_count) for each in fields):
            filled = (pc.not_equal(each, "") if self.quotes_all else each.is_valid() for each in fields)
            keep = reduce(pc.or_kleene, filled, problems.is_valid()).fill_null(False)
            has_null_words = self.options.nulls or self.parser.dialect.escape
            if keep.false_count and (has_null_words or self.null_row is not None):
                texts = pa.array(data.splitlines()).take(pc.subtract(lines, line)).cast(pa.string())
                if has_null_words:  # a row of them is not an empty row
                    keep = pc.or_(keep, pc.not_equal(pc.utf8_trim(texts, self.padding + self.options.quote), ""))
                if self.null_row is not None:
                    keep = pc.or_(keep, pc.equal(texts, self.null_row))
            if keep.false_count:
                lines, problems, *fields = (each.filter(keep) for each in [lines, problems, *fields])
        columns = {name: each for name, each in zip(self.header.names, fields, strict=True) if name}
        chunk = Chunk(columns, lines, problems if problems.null_count < len(problems) else None)
        if ragged and ragged[-1].width < len(fields) and data.rstrip(b"\r\n").endswith(ragged[-1].text.encode()):
            chunk.short_end = [cell.strip('" ') for cell in ragged[-1].text.split(self.parser.delimiter)]
        return chunk

    def _find_marks(self, data: bytes, line: int) -> None:
        self.searched = line
        if not may_hold_mark(data, self.options.quote):
            return
        quoted = needlessly_quoted(data.decode(), self.parser.delimiter, self.options.quote, self.options.common_nulls)
        self.marks.is_export |= bool(needs_mark(quoted).true_count)
        if len(numbers := quoted.filter(pc.match_substring_regex(quoted, NUMBER))):
            still_text = zip(self.header.names, self._with_nulls(numbers.to_pylist(), data, line), strict=True)
            self.marks.columns.update(name for name, values in still_text if pc.is_in(values, numbers).true_count)

    def _with_nulls(self, words: Sequence[str], data: bytes, line: int) -> list[pa.Array]:
        """Parses the block again, as only a field without quotes turns into null."""
        parser = CsvParser(self.name, self.parser.dialect._replace(nulls=[*self.options.common_nulls, *words]))
        return parser.parse(data, line, len(self.header.names)).fields

    def _refuse_escaped_null(self, data: bytes, line: int, fields: list[pa.Array], lines: pa.Array) -> None:
        """A file that writes null as \\N escapes other characters too, which would otherwise load as they stand."""
        if ESCAPED_NULL.encode() not in data:
            return
        pairs = zip(fields, self._with_nulls([ESCAPED_NULL], data, line), strict=True)
        differs = reduce(pc.or_, (pc.and_(one.is_valid(), other.is_null()) for one, other in pairs))
        if differs.true_count:
            raise FileError(
                f"{self.name}:{lines[first(differs)]}: \\N is null in files with backslash escapes, such as MySQL's. "
                "Set escape: backslash, or escape: none to keep every backslash as text."
            )

    def _refuse_stray_quotes(self, fields: list[pa.Array], lines: pa.Array) -> None:
        """Two of them in one column make a valid field of the rows in between."""
        delimiter = self.parser.dialect.delimiter
        for values in fields if self.options.quote else ():
            breaks = pc.count_substring_regex(values, "[\r\n]+")
            is_even = pc.equal(pc.count_substring(values, delimiter), pc.multiply(breaks, len(fields) - 1))
            for at in pc.indices_nonzero(pc.and_(is_even, pc.greater(breaks, 0))).to_pylist():
                if _are_rows([each[at].as_py() or "" for each in fields], delimiter):
                    raise FileError(
                        f"{self.name}:{lines[at]}: a quote opens in this row, and its field takes in lines that look "
                        f"like rows: {shown(values[at])}. Set quote: none if the file does not quote fields. "
                        "If this is one value, set all_data: true."
                    )

    def _ragged(self, row: Ragged) -> str | None:
        if not row.text.strip(self.padding):
            return None
        reason = f"the row has {plural(row.width, 'field')}, not {len(self.header.names)}: {shown(row.text)}"
        if self.options.escape is None and (f"\\{self.parser.delimiter}" in row.text or row.text.endswith("\\")):
            return f"{reason} (if its backslash is an escape, set escape: backslash)"
        return reason

    def _problems(self, fields: list[pa.Array]) -> pa.Array:
        problems = pa.nulls(len(fields[0]), pa.string())
        for at, name in enumerate(self.header.names):
            if not name:
                has_value = pc.not_equal(pc.utf8_trim_whitespace(fields[at]), "")
                problems = pc.coalesce(problems, pc.if_else(has_value, unnamed(at), NULL))
        return problems
