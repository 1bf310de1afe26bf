"""Splits delimited text into fields. Arrow parses each block; this adds strict quoting and true line numbers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from loadplan.scenarios.files.columns import FileError
from loadplan.scenarios.files.text import LONGEST_ROW, count_lines

ESCAPED_NULL = "\\N"
_ESCAPES = {"\\": "\\", "0": "\0", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "Z": "\x1a"}
_CODED = re.compile(rb"(\\[\\0bfnrtvZN])")
_PAIR = re.compile(r"\\(.)")


class Dialect(NamedTuple):
    delimiter: str
    quote: str = ""
    escape: bool = False
    skip_spaces: bool = False
    nulls: Sequence[str] = ()


class Ragged(NamedTuple):
    """A row with another number of fields than was asked for."""

    position: int  # among the rows of its block
    width: int
    text: str


class Block(NamedTuple):
    fields: list[pa.Array]  # null in empty lines and in ragged rows
    lines: pa.Array
    ragged: list[Ragged]


class CsvParser:
    def __init__(self, name: str, dialect: Dialect) -> None:
        self.name, self.dialect = name, dialect
        # Arrow needs ASCII, so any other mark is swapped with a control character, and swapped back in the values.
        unused = (each for each in "\x1c\x1d\x1e\x1f" if each not in (dialect.delimiter, dialect.quote))
        marks = {each: next(unused) for each in (dialect.delimiter, dialect.quote) if not each.isascii()}
        self.swaps = str.maketrans(marks | {control: mark for mark, control in marks.items()})
        self.delimiter, self.quote = dialect.delimiter.translate(self.swaps), dialect.quote.translate(self.swaps)

        quote, delimiter = f"\\x{ord(self.quote or chr(0)):02x}", f"\\x{ord(self.delimiter):02x}"
        ends = f"{delimiter}\\r\\n"
        slash, pair = (r"\\", r"|\\[\s\S]") if dialect.escape else ("", "")
        start = f"(?:[^{quote}{ends}{slash}]{pair})"
        quoted, bare = f"{quote}(?:[^{quote}{slash}]|{quote}{quote}{pair})*", f"{start}(?:[^{ends}{slash}]{pair})*"
        self.well_quoted = f"^(?:(?:{quoted}{quote}|{bare})?[{ends}])*$"
        # Python's engine is slower than Arrow's, but tells where the match stops.
        quoted = f"{quote}(?:[^{quote}{slash}]++|{quote}{quote}{pair})*+"
        bare = f"{start}(?:[^{ends}{slash}]++{pair})*+"
        field = f"(?:{quoted}{quote}|{bare})?+"
        fields = f"(?:{field}{delimiter})*+"
        self.whole_rows = f"(?:{fields}{field}[\\r\\n])*+".encode()  # not compiled, as most files need none of them
        self.open_row = f"{fields}(?:{quoted}|{bare})".encode()
        self.spaces = f"(?<![^{ends}]) *+({quoted}(?:{quote}|\\Z)|{bare})?".encode()

    def records(self, blocks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, Sequence[str | None]]]:
        """Each row but the empty lines, however many fields it has, after the number of its first line."""
        width = 1
        for line, data in self.split(blocks):
            block, texts = self.parse(data, line, width), data.splitlines()
            rows = _rows(block)
            by_width = defaultdict(list)
            for row in block.ragged:
                by_width[row.width].append(row)
            for count, group in by_width.items():
                again = self._read("".join(f"{row.text}\n" for row in group).encode(), line, count)
                for row, cells in zip(group, _rows(self._decoded(again)), strict=True):
                    rows[row.position] = cells
            numbered = zip(block.lines.to_pylist(), rows, strict=True)
            yield from ((number, row) for number, row in numbered if texts[number - line])
            width = len(rows[-1])  # so that most rows of the next block are parsed once

    def split(self, blocks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        """Turns blocks of whole lines into blocks of whole rows, each after the number of its first line."""
        rest, line = b"", 0
        for start, block in blocks:
            if self.swaps:
                block = block.decode().translate(self.swaps).encode()
            data, line = rest + block, line if rest else start
            if self.dialect.skip_spaces:
                data = re.sub(self.spaces, rb"\1", data)
            end = self._end_of_rows(data)
            if end:
                yield line, data[:end]
            if rest := data[end:]:
                line += count_lines(data[:end])
                if len(rest) > LONGEST_ROW or not re.fullmatch(self.open_row, rest):
                    break
        if rest:
            raise FileError(f"{self.name}:{line}: {self._unreadable(rest)}")

    def _end_of_rows(self, data: bytes) -> int:
        """Arrow would accept a stray quote, and let it swallow the rows up to the next one."""
        if not self.may_span_lines(data) or pc.match_substring_regex(pa.scalar(data), self.well_quoted).as_py():
            return len(data)
        match = re.match(self.whole_rows, data)
        return match.end() if match else 0

    def may_span_lines(self, data: bytes) -> bool:
        return bool(self.quote and self.quote.encode() in data) or (self.dialect.escape and b"\\" in data)

    def _unreadable(self, rest: bytes) -> str:
        if self.dialect.escape and (not self.quote or self.quote.encode() not in rest):
            return "the row ends in a backslash, and no line completes it. Double the backslash, or remove escape."
        fault = "a quote in this row is not closed, or text follows its closing quote."
        if not self.dialect.escape and f"\\{self.quote}".encode() in rest[:10_000]:
            return f"{fault} If the file writes a quote as \\{self.dialect.quote}, set escape: backslash."
        if len(rest) <= LONGEST_ROW and re.fullmatch(self.open_row, rest):
            fault = "a quote in this row is never closed. If the file is cut short, fetch it again."
        return f"{fault} Double the quotes inside a field, or set quote: none if the file does not quote fields."

    def parse(self, data: bytes, line: int, width: int) -> Block:
        """`data` and `line` come from `split`."""
        if self.dialect.escape:
            # Arrow only removes the backslash. These are escaped once more, so that they reach `_decoded` whole.
            parts = _CODED.split(data)
            parts[1::2] = [code.replace(b"\\", b"\\\\") for code in parts[1::2]]
            data = b"".join(parts)
        return self._decoded(self._read(data, line, width))

    def _read(self, data: bytes, line: int, width: int) -> Block:
        ragged: list[Ragged] = []

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            ragged.append(Ragged(row.number - 1, row.actual_columns, row.text))
            return "skip"

        keys = [str(at) for at in range(width)]
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=self.quote or False,
                escape_char="\\" if self.dialect.escape else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=["", *self.dialect.nulls, *([ESCAPED_NULL] if self.dialect.escape else [])],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            ),
        )
        fields = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        count = len(table) + len(ragged)
        if ragged:
            is_ragged = pc.is_in(pa.arange(0, count), pa.array([row.position for row in ragged]))
            order = pc.if_else(is_ragged, None, pc.subtract(pc.cumulative_sum(pc.invert(is_ragged).cast("int64")), 1))
            fields = [each.take(order) for each in fields]
        lines = pa.arange(line, line + count)
        if self.may_span_lines(data) and count_lines(data) != count:
            breaks = reduce(pc.add, (pc.count_substring_regex(each, "\r\n|\r|\n").fill_null(0) for each in fields))
            if ragged:
                inside = pa.array([count_lines(row.text.encode()) for row in ragged], breaks.type)
                breaks = pc.replace_with_mask(breaks, is_ragged, inside)
            lines = pc.add(lines, pc.subtract(pc.cumulative_sum(breaks), breaks))
        return Block(fields, lines, ragged)

    def _decoded(self, block: Block) -> Block:
        if not (self.swaps or self.dialect.escape):
            return block
        return block._replace(fields=[self._values(each) for each in block.fields])

    def _values(self, values: pa.Array) -> pa.Array:
        if self.swaps:
            values = pa.array([text and text.translate(self.swaps) for text in values.to_pylist()], pa.string())
        if self.dialect.escape and (coded := pc.match_substring(values, "\\").fill_null(False)).true_count:
            texts = values.filter(coded).to_pylist()
            plain = [_PAIR.sub(lambda pair: _ESCAPES.get(pair[1], pair[1]), text) for text in texts]
            values = pc.replace_with_mask(values, coded, pa.array(plain, pa.string()))
        return values


def _rows(block: Block) -> list[tuple[str | None, ...]]:
    return list(zip(*(each.to_pylist() for each in block.fields), strict=True))
