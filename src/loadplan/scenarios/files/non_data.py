"""The rows of a CSV file or a sheet that are not data. Only options drop them.

A row that a label and a sum, or its characters, prove to be no data is bad. Any other that is detected is only doubted.
"""

import re
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, pairwise, takewhile

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from loadplan.model.files import FileOptions
from loadplan.scenarios.files import totals
from loadplan.scenarios.files.columns import (
    NULL,
    Chunk,
    FileError,
    Source,
    is_within,
    listed,
    normalised,
    present,
    shown,
)
from loadplan.scenarios.files.headers import Header, with_repeats_marked
from loadplan.scenarios.files.numbers import read_numbers
from loadplan.scenarios.files.row_index import without_index
from loadplan.scenarios.files.shapes import (
    BARE_BALANCE,
    BARE_LABEL,
    Cells,
    Shape,
    has_label,
    has_one_text,
    has_only_names,
    has_own_key,
    is_bare,
    is_filler,
    is_header_of_table,
    is_notice,
    is_row_count,
    is_ruler,
    may_be_name,
    places,
    words,
)

Chunks = Callable[[], Iterator[Chunk]]
_HEAD_ROWS, _HEAD_BYTES = 2000, 8 << 20  # all of these are searched for totals
_SAMPLE = 100  # rows that show what the columns hold
_WIDEST = 4  # columns of numbers that are held in memory to check a long file's totals
_HEADERS = 3  # rows under the header that a message offers in its place
_TOTAL, _MISFIT = "seems to hold totals", "is unlike the other rows"
_BELOW_TOTAL, _BALANCE = "stands below the last total", "seems to hold a balance"
_TRAILER, _NOTICE = "seems to count the rows", "seems to be a note in place of data"
_FILLER = "seems to be an unused row of a template"
_CUT = "the file may be cut short: fetch it again"
_FILTER = "remove it, or set that too and reject the row with a check"


def data_rows(table: Source, header: Header, options: FileOptions) -> Source:
    table, header = without_index(table, header)
    if options.columns and options.header:
        own = {name: normalised(cell) for name, cell in zip(header.names, header.cells, strict=False) if name}
        table = replace(table, replaced=own)
    mark = partial(with_repeats_marked, header=header, file=table.name, all_data=bool(options.all_data))
    source = replace(table, chunks=lambda: map(mark, table.chunks()))
    chunks = _Trimmer(source, options).chunks if options.subheader or options.footer else source.chunks
    chunks = partial(_with_rows, chunks)
    if not (options.all_data == "always" or options.footer == 0) and source.columns:
        chunks = _Detector(replace(source, chunks=chunks), options, source if options.footer else None).chunks
    return replace(source, chunks=chunks)


def _with_rows(chunks: Chunks) -> Iterator[Chunk]:
    return (chunk for chunk in chunks() if len(chunk.lines))


class _Trimmer:
    """Drops the rows that `subheader` and `footer` count. A file may come without them, so each must be unlike data."""

    def __init__(self, source: Source, options: FileOptions) -> None:
        self.source, self.options = source, options
        self.needs_check = not options.always_drop and bool(source.columns)  # until a pass is complete
        self.short_end: tuple[int, Cells] = (0, ())  # the last line, and its fields if it has too few

    def chunks(self) -> Iterator[Chunk]:
        subheader, footer = self.options.subheader, self.options.footer or 0
        top: list[Chunk] = []
        held: list[Chunk] = []
        sample: list[Cells] = []

        def kept(chunk: Chunk) -> Chunk:
            if self.needs_check and len(sample) < _SAMPLE:
                sample.extend(_cells(chunk, range(min(_SAMPLE, len(chunk.lines)))).values())
            return chunk

        for chunk in self.source.chunks():
            if len(chunk.lines):
                self.short_end = (chunk.lines[-1].as_py(), chunk.short_end)
            if subheader:
                top.append(_part(chunk, slice(subheader)))
                chunk, subheader = _part(chunk, slice(subheader, None)), max(subheader - len(chunk.lines), 0)
            held.append(chunk)
            while held and sum(len(each.lines) for each in held[1:]) >= footer:
                yield kept(held.pop(0))
        if held and (rows := sum(len(each.lines) for each in held) - footer) > 0:
            yield kept(_part(held[0], slice(rows)))
            held[0] = _part(held[0], slice(rows, None))
        if self.needs_check:
            self._refuse_data({"subheader": top, "footer": held}, sample)
            self.needs_check = False

    def _refuse_data(self, dropped: dict[str, list[Chunk]], sample: list[Cells]) -> None:
        shape, labels_are_usual = Shape(sample, len(self.source.columns)), any(map(has_label, sample))

        def is_named(row: Cells) -> bool:
            # Below fewer than two rows no sum is found, so only a cell before the label speaks for data.
            can_tell = len(sample) > 1 or bool(row[0] and not has_label(row[:1]))
            return can_tell and may_be_name(row) and (shape.starts_with_id(row) or all(row[at] for at in shape.filled))

        suspects = {
            line: (option, row)
            for option, chunks in dropped.items()
            for chunk in chunks
            for line, row in _cells(chunk, range(len(chunk.lines))).items()
            if not shape.is_unlike(row) and (labels_are_usual or not has_label(row) or is_named(row))
        }
        line, row = self.short_end
        if self.options.footer and shape.may_start(row):
            raise FileError(
                f"{self.source.name}:{line}: 'footer: {self.options.footer}' would drop this row, but it starts like "
                f"data: {shown(', '.join(row))}. {_CUT.capitalize()}. If the row is not data, set always_drop: true."
            )
        if not suspects:
            return
        # Only sums tell a row of totals that has no label, and they cost another pass.
        detector = _examined(self.source, self.options)
        named = {line for line, (_, row) in suspects.items() if is_named(row)}
        found = detector.found.keys() - (named - detector.computed)
        # Rows below a total that is kept may be a group whose own total was cut off.
        if not any(detector.last_total in chunk.lines.to_pylist() for chunk in dropped["footer"]):
            found -= detector.below_total
        if lines := suspects.keys() - found:
            line = min(lines)
            option, row = suspects[line]
            headers = _as_header({line: row}, self.options) if option == "subheader" else ""
            drop = f"{headers}always_drop: true keeps {listed(self.source.columns)}" if headers else ""
            raise FileError(
                f"{self.source.name}:{line}: '{option}: {getattr(self.options, option)}' would drop this row, "
                f"but it looks like data: {shown(', '.join(row))}. If it is data, the file may be incomplete: fetch "
                f"it again, or lower {option}. If it is not, {drop or 'set always_drop: true'}."
            )


def _examined(source: Source, options: FileOptions) -> "_Detector":
    options = structs.replace(options, all_data=False)
    detector = _Detector(replace(source, chunks=partial(_with_rows, source.chunks)), options)
    deque(detector.chunks(), maxlen=0)
    return detector


def _as_header(rows: dict[int, Cells], options: FileOptions) -> str:
    """For rows under the header: the option that makes each the header, if it can be one, and the columns then."""
    if options.columns:
        return ""
    instead = " instead of subheader" if options.subheader else ""
    return "".join(
        f"skip: {line - 1}{instead} gives the columns {listed(row)}, or "
        for line, row in rows.items()
        if has_only_names(row)
    )


def _part(chunk: Chunk, rows: slice) -> Chunk:
    columns, stored = ({name: each[rows] for name, each in part.items()} for part in (chunk.columns, chunk.stored))
    problems = None if chunk.problems is None else chunk.problems[rows]
    has_end = rows.stop is None or rows.stop >= len(chunk.lines)
    return Chunk(columns, chunk.lines[rows], problems, stored, short_end=chunk.short_end if has_end else ())


def _joined(chunks: Sequence[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    return Chunk(
        {name: pa.concat_arrays([each.columns[name] for each in chunks]) for name in chunks[0].columns},
        pa.concat_arrays([each.lines for each in chunks]),
        pa.concat_arrays([_problems(each) for each in chunks]),
        {name: pa.concat_arrays([each.stored[name] for each in chunks]) for name in chunks[0].stored},
        short_end=chunks[-1].short_end,
    )


def _problems(chunk: Chunk) -> pa.Array:
    return pa.nulls(len(chunk.lines), pa.string()) if chunk.problems is None else chunk.problems


def _regrouped(chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, bool]]:
    """Each with whether it is the last. Short ones are joined, so that the first and the last have enough rows."""

    def is_short(group: Sequence[Chunk]) -> bool:
        sizes = (values.nbytes for each in group for values in each.columns.values())
        return sum(len(each.lines) for each in group) < _HEAD_ROWS and sum(sizes) < _HEAD_BYTES

    full: list[Chunk] = []
    growing: list[Chunk] = []
    for chunk in chunks:
        growing.append(chunk)
        if not is_short(growing):
            if full:
                yield _joined(full), False
            full, growing = growing, []
    if full or growing:
        yield _joined(full + growing), True


def _cells(chunk: Chunk, positions: Sequence[int]) -> dict[int, Cells]:
    """By line, without the rows that are bad already."""
    if not positions:
        return {}
    wanted = pa.array(positions, pa.int64())
    wanted = wanted.filter(_problems(chunk).take(wanted).is_null())
    columns = (pc.utf8_trim_whitespace(each.take(wanted)).fill_null("").to_pylist() for each in chunk.columns.values())
    return dict(zip(chunk.lines.take(wanted).to_pylist(), zip(*columns, strict=True), strict=True))


def _at_lines(chunks: Iterable[Chunk], lines: Sequence[int]) -> dict[int, Cells]:
    wanted, rows = pa.array(lines, pa.int64()), {}
    for chunk in chunks:
        rows.update(_cells(chunk, pc.indices_nonzero(pc.is_in(chunk.lines, wanted)).to_pylist()))
    return rows


class _Detector:
    """Examines a file during the first complete pass, and marks the same rows in every later one.

    A long file is not searched row by row. After its first chunk, only the last rows and those that stand out are
    examined, and it is read once more only if a number is large enough to be a total.
    """

    def __init__(self, source: Source, options: FileOptions, with_footer: Source | None = None) -> None:
        self.source, self.options, self.with_footer = source, options, with_footer
        self.found: dict[int, str] = {}  # the reason for each line
        self.doubted: set[int] = set()  # those of the lines that may as well be data
        self.lines: list[int] = []  # those lines, sorted
        self.computed: set[int] = set()  # the lines that hold a sum or a count of other rows
        self.examined = 0  # the last line that was
        self.rows = 0  # good ones, up to that line
        self.shape = Shape([], 0)
        self.sample: dict[int, Cells] = {}
        self.marks: dict[str, str] = {}  # the decimal mark of each column of numbers
        self.screens: dict[str, totals.TotalScreen] = {}  # for those that are not yet searched to the end
        self.ledger: tuple[int, ...] = ()  # the column of a running balance, then those that change it
        self.notes: set[int] = set()  # the lines of misfits that hold no number
        self.edges: dict[int, Cells] = {}  # the first and the last rows
        self.keyless: set[Cells] = set()  # rows without a first cell, until two differ
        self.last_total = 0  # the line of the last proven one, unless totals stand above their rows
        self.below_total: set[int] = set()  # the lines that are doubted only for following it

    def chunks(self) -> Iterator[Chunk]:
        for chunk, is_last in _regrouped(self.source.chunks()):
            if (last := chunk.lines[-1].as_py()) > self.examined:
                self._examine(chunk, is_last)
                self.examined = last
                self.lines = self.lines if len(self.lines) == len(self.found) else sorted(self.found)
            if self.found and bisect_left(self.lines, chunk.lines[0].as_py()) < bisect_right(self.lines, last):
                reasons = pa.array([self.found.get(line) for line in chunk.lines.to_pylist()], pa.string())
                is_doubted = pc.is_in(chunk.lines, pa.array(self.doubted, pa.int64()))
                problems = pc.coalesce(pc.if_else(is_doubted, NULL, reasons), _problems(chunk))
                chunk = replace(chunk, problems=problems, doubts=pc.if_else(is_doubted, reasons, NULL))
            yield chunk

    def _examine(self, chunk: Chunk, is_last: bool) -> None:
        size, is_first = len(chunk.lines), not self.examined
        self.rows += _problems(chunk).null_count
        sample = _cells(chunk, range(min(_SAMPLE, size))) if is_first else {}
        end = _cells(chunk, range(max(size - _SAMPLE // 10, 0), size)) if is_last else {}
        starts = _after_empty_rows(chunk)
        set_off = _cells(chunk, starts)
        self.sample |= sample
        if not self.options.all_data:
            self._refuse_second_table(chunk, starts, is_last)
        if is_first:
            self._learn_shape(chunk, sample, end, set(set_off))
        nulled = replace(chunk, columns={name: _empty_as_null(each) for name, each in chunk.columns.items()})
        rows = dict(sorted((sample | set_off | _cells(chunk, self._standing_out(nulled)) | end).items()))
        where = places(rows, list(sample), list(reversed(end)), set(set_off))
        self.shape.see_gaps(_gaps(nulled), rows, where.apart)
        misfits = self.shape.misfits(rows, where)
        is_known = is_first and is_last and (len(rows) == self.rows or _is_blank(chunk))
        notices = rows if is_known and is_notice(list(rows.values())) else {}
        counts = {line for line in list(end)[-1:] if is_row_count(end[line], self.rows - 1 - len(misfits - {line}))}
        misfits |= counts
        trailers = {line for line in list(end)[-1:] if self._is_trailer(line, rows, len(misfits - {line}))}
        misfits |= trailers
        # A total has a number. Rows without one would only hide which row is the last.
        self.notes |= {line for line in misfits if not any(map(str.isdigit, self._numeric_text(rows[line])))}
        sums = dict.fromkeys(self._summaries(chunk), False) | self._totals(chunk, is_first, is_last)
        proven = {*counts, *filter(sums.get, sums), *(line for line in misfits if is_ruler(rows[line]))}
        edge = {line: rows[line] for line in where.top | where.end}
        if is_last and end and has_label(end[max(end)]):  # there may be a total for each of many groups
            upwards = _cells(chunk, range(size - 1, -1, -1)[:_SAMPLE]).items()
            edge |= takewhile(lambda each: has_label(each[1]), upwards)
        balances = self._balances(chunk, rows, where.top | where.end, is_first) | self._bare_labels(edge, BARE_BALANCE)
        reasons = dict.fromkeys(balances, _BALANCE) | dict.fromkeys(self._bare_labels(edge, BARE_LABEL), _TOTAL)
        reasons |= {line: f"{_MISFIT}: {_shown(rows[line])}" for line in misfits}
        reasons |= dict.fromkeys(trailers, _TRAILER) | dict.fromkeys(sums, _TOTAL)
        reasons = {line: _notice(row) for line, row in notices.items()} | reasons
        reasons |= {line: f"{_FILLER}: {_shown(row)}" for line, row in self._fillers(chunk, reasons).items()}
        self.computed |= {*trailers, *sums}
        if is_last:
            self.below_total = self._below_last_total(chunk) - reasons.keys() - self.found.keys()
            reasons |= dict.fromkeys(self.below_total, _BELOW_TOTAL)
        if self.source.marks.is_export:
            proven = set()
        if self.options.all_data:
            reasons = {line: reason for line, reason in reasons.items() if line in proven}
        self.doubted |= reasons.keys() - self.found.keys()
        self.doubted -= proven
        self._record(chunk, reasons, is_first, is_last)

    def _is_trailer(self, line: int, rows: dict[int, Cells], misfits: int) -> bool:
        others = {cell for at, row in (self.sample | rows).items() if at != line for cell in row}
        return self.shape.is_trailer(rows[line], self.rows - 1 - misfits, others)

    def _summaries(self, chunk: Chunk) -> list[int]:
        """The lines that a formula shows to be totals. One with a date or a key may be a forecast."""
        rows = _at_lines([chunk], sorted(self.source.marks.summaries)) if self.source.marks.summaries else {}
        return [line for line, row in rows.items() if not self.shape.starts_with_key(row)]

    def _bare_labels(self, edge: dict[int, Cells], label: str) -> set[int]:
        """The lines at an edge with a cell such as `Total`, unless its column has such cells among the data."""
        self.edges |= edge
        found: set[int] = set()
        for at, name in enumerate(self.source.columns if edge else ()):
            lines = {line for line, row in self.edges.items() if is_bare(label, row[at], row)}
            if lines.isdisjoint(edge) or len(lines) == self.rows:
                continue
            inner = (
                is_bare(label, row[at], row) and line not in lines
                for chunk in self.source.chunks()
                for line, row in _cells(
                    chunk, totals.positions(pc.match_substring_regex(chunk.columns[name], label))
                ).items()
            )
            if not any(inner):
                found |= lines.intersection(edge)
        return found

    def _fillers(self, chunk: Chunk, reasons: dict[int, str]) -> dict[int, Cells]:
        """The first such rows. Where rows that differ lack their first cell, that gap is usual."""
        if len(self.keyless) > 1:
            return {}
        firsts = chunk.columns[self.source.columns[0]]
        positions = pc.indices_nonzero(pc.equal(firsts, "").fill_null(True))[:_SAMPLE].to_pylist()
        rows = {line: row for line, row in _cells(chunk, positions).items() if line not in reasons}
        self.keyless.update(rows.values())
        if not rows or len(self.keyless) > 1:
            return {}
        is_repeated = any(line + 1 == below for line, below in pairwise(rows))
        return rows if is_filler(rows[min(rows)], is_repeated) else {}

    def _balances(self, chunk: Chunk, rows: dict[int, Cells], edge: set[int], is_first: bool) -> set[int]:
        """The lines that state a running balance under a text of their own, without changing it."""
        if is_first:
            numbers = self._numbers(_part(chunk, slice(_SAMPLE // 5)))
            self.ledger = totals.running_balance(
                {self.source.columns.index(n): v.to_pylist() for n, v in numbers.items()}
            )
        if not self.ledger:
            return set()
        balance, *moves = self.ledger
        amounts = {line: "".join(row[at] for at in moves) for line, row in rows.items()}
        still = {line for line, text in amounts.items() if not (re.search("[1-9]", text) if line in edge else text)}
        usual = {text for line, row in rows.items() if line not in still for text in words(row)}
        return {line for line in still if rows[line][balance] and not usual.issuperset(words(rows[line]))}

    def _numbers(self, chunk: Chunk) -> dict[str, pa.Array]:
        return {name: totals.as_floats(chunk.columns[name], mark) for name, mark in self.marks.items()}

    def _below_last_total(self, chunk: Chunk) -> set[int]:
        """The first such lines of the last chunk."""
        if not self.last_total:
            return set()
        below = pc.indices_nonzero(pc.greater(chunk.lines, self.last_total))[:_SAMPLE].to_pylist()
        if below and self.with_footer and _examined(self.with_footer, self.options).last_total > self.last_total:
            return set()  # their total is in the footer
        return set(_cells(chunk, below))

    def _refuse_second_table(self, chunk: Chunk, starts: Sequence[int], is_last: bool) -> None:
        """Its header cannot just be a bad row, as the rows below it would then be loaded."""
        if not starts:
            return
        size = len(chunk.lines)
        rows = _cells(chunk, starts)
        lines = chunk.lines.take(pa.array(starts, pa.int64())).to_pylist()
        titles = [at for at, line in zip(starts, lines, strict=True) if sum(map(bool, rows.get(line, ()))) < 2]
        below_titles = _cells(chunk, [at + 1 for at in titles if at + 1 < size])
        for line, row in sorted((rows | below_titles).items()):
            if is_header_of_table(row, (each for at, each in self.sample.items() if at < line)):
                start = max(at for at, first in zip(starts, lines, strict=True) if first <= line)
                count = (self.options.footer or 0) + size - start
                footer = f"footer: {count}" if is_last else "footer"
                raise FileError(
                    f"{self.source.name}:{line}: this row seems to start another table: "
                    f"{_shown(row)}. Give each table its own file, or set skip: {line - 1} to "
                    f"read from here, or {footer} and always_drop: true to stop here. "
                    "If it is data, set all_data: true."
                )

    def _learn_shape(self, chunk: Chunk, sample: dict[int, Cells], end: dict[int, Cells], set_off: set[int]) -> None:
        where = places(sample | end, list(sample), list(reversed(end)), set_off)
        self.shape = Shape([row for line, row in sample.items() if line not in where.apart], len(chunk.columns))
        inner = [row for line, row in sample.items() if line not in where.last and has_label(row)]
        self.shape.has_labels = any(all(row[at] for at in self.shape.filled) for row in inner)
        self._find_numbers(chunk)

    def _numeric_text(self, row: Cells) -> str:
        return "".join(cell for name, cell in zip(self.source.columns, row, strict=True) if name in self.marks)

    def _find_numbers(self, chunk: Chunk) -> None:
        for name, values in chunk.columns.items():
            text = pc.replace_substring_regex(values.drop_null()[:_SAMPLE], r"\p{Sc}|\s", "")
            counts = {mark: present(read_numbers(text, mark)) for mark in self.options.decimal or ".,"}
            mark = max(counts, key=counts.__getitem__)
            if 0 < counts[mark] * 2 >= len(text):
                self.marks[name], self.screens[name] = mark, totals.TotalScreen(mark)

    def _standing_out(self, chunk: Chunk) -> list[int]:
        """The positions of rows that lack values, have text for a value, or start like a ruler."""
        columns = list(chunk.columns.values())
        masks = [] if is_within(columns[0], ".", "9") else [pc.starts_with(columns[0], each) for each in ("--", "==")]
        if self.shape.values and not is_within(columns[min(self.shape.values)], "\0", "9"):
            masks.append(pc.greater(columns[min(self.shape.values)], ":"))  # letters sort after digits
        gaps = [columns[at].is_null().cast(pa.int16()) for at in self.shape.filled if columns[at].null_count]
        if len(gaps) >= (half := max(len(self.shape.filled) // 2, 1)):
            masks.append(pc.greater_equal(reduce(pc.add, gaps), half))
        masks += [columns[at].is_null() for at in self.shape.complete if columns[at].null_count]
        # What many rows do is usual in this file, unless it is known to be a report.
        rare = [each for each in masks if each.true_count and (each.true_count <= _SAMPLE or self.found)]
        return list(pc.indices_nonzero(reduce(pc.or_kleene, rare)).to_pylist()) if rare else []

    def _totals(self, chunk: Chunk, is_first: bool, is_last: bool) -> dict[int, bool]:
        """The lines whose numbers are sums, each with whether a label proves it to be a total."""
        if not self.marks:
            return {}
        found = self._search(lambda: iter([chunk]), list(self.marks), is_last) if is_first else {}
        if is_first:
            rolled_up = totals.rolled_up(chunk.columns, self._numbers(chunk))
            found = dict.fromkeys(_cells(chunk, sorted(rolled_up)), False) | found
        if is_first and is_last:
            return found
        screen = totals.TotalScreen.may_start_with_total if is_first else totals.TotalScreen.may_hold_total
        suspects = [name for name, each in self.screens.items() if found or screen(each, chunk.columns[name])]
        for name in suspects:
            del self.screens[name]
        for at in range(0, len(suspects), _WIDEST):
            found |= self._search(self.source.chunks, suspects[at : at + _WIDEST], is_whole=True)
        return found

    def _search(self, chunks: Chunks, names: Sequence[str], is_whole: bool) -> dict[int, bool]:
        parts = []
        for chunk in chunks():
            columns = list(chunk.columns.values())
            texts = [each for name, each in chunk.columns.items() if name not in self.marks]
            keep = pc.and_not(_problems(chunk).is_null(), pc.is_in(chunk.lines, pa.array(self.notes, pa.int64())))
            arrays = [
                chunk.lines,
                totals.has_label([columns[0], *texts[:2]]),
                *(totals.as_floats(chunk.columns[name], self.marks[name]) for name in names),
                *(pc.equal(each, "").fill_null(True) for each in columns),
            ]
            parts.append([each.filter(keep) for each in arrays] if keep.false_count else arrays)
        lines, labelled, *rest = (pa.concat_arrays(each) for each in zip(*parts, strict=True))
        parts.clear()
        if len(lines) < 2:
            return {}
        gaps = rest[len(names) :]
        table = totals.Table(rest[: len(names)], gaps, labelled)
        found = sorted(totals.find_totals(table, is_whole))
        # A full row is a total only if its one text can be a label, perhaps in a language that we lack.
        if len(self.source.columns) - len(self.marks) != 1 or len(self.shape.values) > len(self.marks):
            is_marked = reduce(pc.or_, (labelled, *gaps))
            full = {lines[at].as_py(): at for at in found if not is_marked[at].as_py()}
            rows = _at_lines(chunks(), list(full)) if full else {}
            found = sorted(set(found) - {at for line, at in full.items() if not has_one_text(rows[line])})
        if is_whole and found in ([], [len(lines) - 1]) and totals.is_closing_balance(table.numbers):
            closing = _closing_balance(_at_lines(chunks(), [lines[at].as_py() for at in (0, 1, -2, -1)]))
            if closing and not labelled[-1].as_py():
                return dict.fromkeys(closing, False)
        if not found:
            return {}
        step = 1 if found[0] == 0 else -1  # towards the rows that are summed
        neighbours = {lines[at].as_py(): lines[min(at + step, len(lines) - 1)].as_py() for at in found}
        rows = _at_lines(chunks(), [*neighbours, *neighbours.values()])
        keyed = {line for line, other in neighbours.items() if has_own_key(rows[line], rows[other])}
        with_label = {lines[at].as_py(): at for at in found if labelled[at].as_py()}
        proven = {line: at for line, at in with_label.items() if line not in keyed}
        if step < 0:
            self.last_total = max([self.last_total, *proven])
        added = {lines[at].as_py() for at in totals.added_between(table, list(proven.values()))}
        return {line: line in proven for line in {*(neighbours.keys() - keyed), *with_label, *added}}

    def _record(self, chunk: Chunk, reasons: dict[int, str], is_first: bool, is_last: bool) -> None:
        """Adds to each reason the option that drops its row."""
        if missed := [line for line in reasons if line <= self.examined and line not in self.found]:
            raise FileError(
                f"{self.source.name}:{min(missed)}: this row {_TOTAL}. "
                f"If it is data, set all_data: {self._admitting(min(missed))}. If not, remove the totals from the file."
            )
        if not reasons and chunk.problems is None:
            return
        size, options = len(chunk.lines), self.options
        top = self._bad_run(chunk, reasons, range(size)) if is_first else []
        end = self._bad_run(chunk, reasons, range(size - 1, -1, -1)) if is_last else []
        # Both are named, since a closing balance is no longer a sum once the opening one is dropped.
        counts = {"subheader": top and options.subheader + len(top), "footer": end and (options.footer or 0) + len(end)}
        edges = " and ".join(f"{key}: {n}" for key, n in counts.items() if n and (len(top) < size or key == "footer"))
        drops = {line: f"set {edges} to drop it" for line, _ in chain(top, end)}
        if headers := _as_header(_cells(chunk, range(min(len(top), _HEADERS))), options):
            keep = f"subheader: {options.subheader + len(top)} keeps {listed(self.source.columns)}"
            drops |= {line: headers + keep for line, _ in top if len(top) < size}
        for line, reason in reasons.items():
            drop = drops.get(line, _FILTER if line in self.doubted else None)
            otherwise = f"; if not, {drop}" if drop else ""
            self.found[line] = f"this row {reason} (if it is data, set all_data: {self._admitting(line)}{otherwise})"
        for line, problem in chain(top, end) if len(top) < size else ():
            if problem and _is_ragged(chunk, line):
                cause = f"{_CUT}; " if chunk.short_end and end and line == end[0][0] else ""
                self.found[line] = f"{problem} ({cause}if it is not data, {drops[line]})"

    def _admitting(self, line: int) -> str:
        """The value of all_data that loads the row."""
        return "true" if line in self.doubted else "always"

    def _bad_run(self, chunk: Chunk, reasons: dict[int, str], positions: range) -> list[tuple[int, str | None]]:
        """The bad rows at one edge of the file, each with the problem that it had before."""
        problems = _problems(chunk)
        rows = ((chunk.lines[at].as_py(), problems[at].as_py()) for at in positions[:_SAMPLE])
        return list(takewhile(lambda row: row[0] in reasons or row[1], rows))


def _closing_balance(rows: dict[int, Cells]) -> list[int]:
    """Given two rows from each edge: the last unless it has a key, and the first if only it is worded alike."""
    first, second, above, last = rows.values()
    if has_own_key(last, above, dates=False):
        return []
    opening, closing, *others = ({*" ".join(words(row)).lower().split()} for row in (first, last, second, above))
    return [min(rows), max(rows)] if (opening & closing).difference(*others) else [max(rows)]


def _shown(row: Cells) -> str:
    return shown(", ".join(filter(None, row)))


def _notice(row: Cells) -> str:
    return f"{_NOTICE}: {_shown(row)}" if any(row) else "is blank, and the file has no data"


def _is_blank(chunk: Chunk) -> bool:
    return not any(pc.max(pc.binary_length(each)).as_py() for each in chunk.columns.values())


def _is_ragged(chunk: Chunk, line: int) -> bool:
    """Of a bad row: such a row has no cells."""
    at = pc.index(chunk.lines, line).as_py()
    return not any(each[at].is_valid for each in chunk.columns.values())


def _empty_as_null(values: pa.Array) -> pa.Array:
    """A file that quotes every field writes a gap as empty text."""
    lengths = pc.binary_length(values)
    return pc.if_else(pc.equal(lengths, 0), NULL, values) if pc.min(lengths).as_py() == 0 else values


def _gaps(chunk: Chunk) -> list[int]:
    """For each column, how many good rows have no value."""
    if chunk.problems is None or chunk.problems.null_count == len(chunk.lines):
        return [each.null_count for each in chunk.columns.values()]
    return [each.filter(chunk.problems.is_null()).null_count for each in chunk.columns.values()]


def _after_empty_rows(chunk: Chunk) -> list[int]:
    """The positions of such rows, unless there are many."""
    lines = chunk.lines
    if lines[-1].as_py() - lines[0].as_py() < len(lines):
        return []
    jumps = pc.indices_nonzero(pc.greater(pc.subtract(lines[1:], lines[:-1]), 1))
    if len(jumps) > min(_SAMPLE, len(lines) / 2):
        return []
    # A field with a line break also makes the line numbers jump.
    breaks = reduce(pc.or_kleene, (pc.match_substring(each.take(jumps), "\n") for each in chunk.columns.values()))
    return [at + 1 for at in jumps.filter(pc.invert(breaks.fill_null(False))).to_pylist()]
