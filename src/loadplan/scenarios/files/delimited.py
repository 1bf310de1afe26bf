"""CSV and TSV. Arrow parses each block; this adds strict quoting and true line numbers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import reduce
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from loadplan.model.errors import plural
from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import NULL, Chunk, FileError, Source, shown
from loadplan.scenarios.files.footers import with_footer
from loadplan.scenarios.files.headers import REPEATED_HEADER, SAMPLE_ROWS, VALUE, Header, Row, find_header, unnamed
from loadplan.scenarios.files.text import LONGEST_ROW, blocks, count_lines

_SAMPLE_BYTES = 120_000  # under the csv module's limit for one field


def open_delimited(path: Path, name: str, options: FileOptions, known: Collection[str]) -> Source:
    top = (options.skip or 0) + 1
    sample = b""
    for _, block in _from_line(blocks(path, name, options.encoding), top):
        if len(sample := sample + block) > _SAMPLE_BYTES:
            break
    text = sample[:_SAMPLE_BYTES].decode(errors="ignore")  # the cut may fall inside a character

    def rows(delimiter: str) -> list[Row]:
        found = list(islice(_rows(text, top, delimiter, options), SAMPLE_ROWS))
        return found[:-1] if len(sample) > _SAMPLE_BYTES and len(found) > 1 else found

    delimiter = options.delimiter or _delimiter({each: rows(each) for each in ",;\t|"}, f"{name}:{top}")
    header = find_header(found := rows(delimiter), name, options, known)
    if options.skip is None and not options.delimiter and _may_be_one_column(found, header, known):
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
    reader = _Reader(path, name, options, delimiter, header)
    return with_footer(Source(name, [each for each in header.names if each], reader.chunks), options.footer)


def _may_be_one_column(rows: list[Row], header: Header, known: Collection[str]) -> bool:
    """Its header would look like a title, and its first value like a header. Only known names or numbers tell."""
    if len(rows) < 2 or len(rows[0].cells) != 1 or header.data_line != rows[1].next_line or not rows[1].filled:
        return False
    has_numbers = any(VALUE.fullmatch(cell.strip()) for row in rows for cell in row.cells)
    return bool(rows[0].filled) and not has_numbers and not any(name in known for name in header.names)


def _from_line(source: Iterator[tuple[int, bytes]], start: int) -> Iterator[tuple[int, bytes]]:
    for line, block in source:
        if line >= start:
            yield line, block
        elif rest := b"".join(block.splitlines(keepends=True)[start - line :]):
            yield start, rest


def _rows(text: str, top: int, delimiter: str, options: FileOptions) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quotechar=options.quote or None,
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


class _Reader:
    def __init__(self, path: Path, name: str, options: FileOptions, delimiter: str, header: Header) -> None:
        self.path, self.name, self.options, self.delimiter, self.header = path, name, options, delimiter, header
        self.padding = f"{delimiter} \t"
        quote, ends = f"\\x{ord(options.quote or chr(0)):02x}", f"\\x{ord(delimiter):02x}\\r\\n"
        quoted, bare = f"{quote}(?:[^{quote}]|{quote}{quote})*", f"[^{quote}{ends}][^{ends}]*"
        self.well_quoted = f"^(?:(?:{quoted}{quote}|{bare})?[{ends}])*$"
        # Python's engine is slower than Arrow's, but tells where the match stops.
        quoted = f"{quote}(?:[^{quote}]++|{quote}{quote})*+"
        field = f"(?:{quoted}{quote}|{bare}+)?+"
        fields = f"(?:{field}\\x{ord(delimiter):02x})*+"
        self.whole_rows = re.compile(f"(?:{fields}{field}[\\r\\n])*+".encode())
        self.spaces = re.compile(f"(?<![^{ends}]) *+({quoted}(?:{quote}|\\Z))?".encode())
        self.open_row = re.compile(f"{fields}{quoted}".encode())

    def chunks(self) -> Iterator[Chunk]:
        rest, line = b"", self.header.data_line
        for start, block in _from_line(blocks(self.path, self.name, self.options.encoding), line):
            data, line = rest + block, line if rest else start
            if self.options.skip_spaces:
                data = self.spaces.sub(rb"\1", data)
            end = self._end_of_rows(data)
            if end:
                yield self._parse(data[:end], line)
            if rest := data[end:]:
                line += count_lines(data[:end])
                if len(rest) > LONGEST_ROW or not self.open_row.fullmatch(rest):
                    break
        if rest:
            raise FileError(
                f"{self.name}:{line}: a quote in this row is not closed, or text follows its closing quote. "
                "Double the quotes inside a field, or set quote: none if the file does not quote fields."
            )

    def _end_of_rows(self, data: bytes) -> int:
        """Arrow would accept a stray quote, and let it swallow the rows up to the next one."""
        if not self.options.quote or self.options.quote.encode() not in data:
            return len(data)
        if pc.match_substring_regex(pa.scalar(data), self.well_quoted).as_py():
            return len(data)
        match = self.whole_rows.match(data)
        return match.end() if match else 0

    def _parse(self, data: bytes, line: int) -> Chunk:
        ragged: list[arrow_csv.InvalidRow] = []

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        keys = [str(at) for at in range(len(self.header.names))]
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=self.options.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=["", *self.options.nulls],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            ),
        )
        fields = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        problems = self._problems(fields)
        count = len(table) + len(ragged)
        if ragged:
            is_ragged = pc.is_in(pa.arange(1, count + 1), pa.array([row.number for row in ragged]))
            order = pc.if_else(is_ragged, None, pc.subtract(pc.cumulative_sum(pc.invert(is_ragged).cast("int64")), 1))
            fields = [each.take(order) for each in fields]
            reasons = pa.array([self._ragged(row) for row in ragged], pa.string())
            problems = pc.replace_with_mask(problems.take(order), is_ragged, reasons)
        lines = pa.arange(line, line + count)
        if self.options.quote and self.options.quote.encode() in data and count_lines(data) != count:
            breaks = reduce(pc.add, (pc.count_substring_regex(each, "\r\n|\r|\n").fill_null(0) for each in fields))
            if ragged:
                inside = pa.array([count_lines(row.text.encode()) for row in ragged], breaks.type)
                breaks = pc.replace_with_mask(breaks, is_ragged, inside)
            lines = pc.add(lines, pc.subtract(pc.cumulative_sum(breaks), breaks))
        if all(each.null_count for each in fields):
            keep = reduce(pc.or_, (each.is_valid() for each in [*fields, problems]))
            if self.options.nulls and keep.false_count:  # a row of words for null is not an empty row
                texts = pa.array(data.splitlines()).take(pc.subtract(lines, line)).cast(pa.string())
                keep = pc.or_(keep, pc.not_equal(pc.utf8_trim(texts, self.padding), ""))
            if keep.false_count:
                lines, problems, *fields = (each.filter(keep) for each in [lines, problems, *fields])
        columns = {name: each for name, each in zip(self.header.names, fields, strict=True) if name}
        return Chunk(columns, lines, problems if problems.null_count < len(problems) else None)

    def _ragged(self, row: arrow_csv.InvalidRow) -> str | None:
        if not row.text.strip(self.padding):
            return None
        return f"the row has {plural(row.actual_columns, 'field')}, not {row.expected_columns}: {shown(row.text)}"

    def _problems(self, fields: list[pa.Array]) -> pa.Array:
        problems = pa.nulls(len(fields[0]), pa.string())
        named = [(name, each) for name, each in zip(self.header.names, fields, strict=True) if name]
        if self.options.header and len(named) > 1:
            repeats = pa.repeat(True, len(problems))
            for name, each in reversed(named):  # from the last, as the first may carry a byte-order mark
                pattern = '^[\ufeff" ]*' + "[ _]+".join(map(re.escape, name.split("_"))) + '[" ]*$'
                repeats = pc.and_(repeats, pc.match_substring_regex(each, pattern, ignore_case=True))
                if not repeats.true_count:
                    break
            else:
                problems = pc.if_else(repeats, REPEATED_HEADER, NULL)
        for at, name in enumerate(self.header.names):
            if not name:
                problems = pc.coalesce(problems, pc.if_else(pc.not_equal(fields[at], ""), unnamed(at), NULL))
        return problems
