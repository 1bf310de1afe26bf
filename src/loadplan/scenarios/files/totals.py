"""Finds rows of totals by arithmetic: a number equals the sum of the rows above it, too exactly to be chance.

Each sum that matches has a weight, the decimal logarithm of the odds against a coincidence. So 1, 2, 3 is data, and
12.37, 45.11, 57.48 is not. Floats are exact enough here, since no value that is loaded comes from them.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import reduce
from itertools import pairwise, permutations
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.scenarios.files.numbers import read_numbers
from loadplan.scenarios.files.shapes import LABEL, NULL_WORDS

_LAST_ROWS = 3  # an average or a count may follow the totals
_MOST_ADDED = 5  # rows such as tax and shipping
_ENOUGH = 2.7  # odds of 500 to 1
_GAP = 1.3  # the weight of a column that is empty in just the rows of totals
_LABELLED = 2.5
_SLIGHT = 0.3
_NOISE = 1e-11
_WIDEST = 8  # columns that are combined with each other
_NEAR_ROWS = 200  # Python searches this many sums in the time of one search by Arrow


class Table(NamedTuple):
    numbers: Sequence[pa.Array]  # floats, with 0 for an empty cell
    gaps: Sequence[pa.Array]  # for each column, whether the cell is empty
    labelled: pa.Array

    def reversed(self) -> "Table":
        return Table([each[::-1] for each in self.numbers], [each[::-1] for each in self.gaps], self.labelled[::-1])


def as_floats(values: pa.Array, mark: str) -> pa.Array:
    """With 0 for what is no number."""
    try:
        found = (values if mark == "." else pc.replace_substring(values, ".", "x")).cast(pa.float64())
    except pa.ArrowInvalid:
        text = pc.replace_substring_regex(values, r"\p{Sc}|\s", "")
        # A sheet's own numbers have a point, whatever its text has.
        found = pc.coalesce(read_numbers(text, mark), read_numbers(text, ".")).cast(pa.float64())
    return pc.if_else(pc.less(pc.abs(found), 1e100), found, 0.0).fill_null(0.0)


def has_label(columns: Sequence[pa.Array]) -> pa.Array:
    return reduce(pc.or_, (pc.match_substring_regex(each, LABEL).fill_null(False) for each in columns))


class TotalScreen:
    """Tells at little cost whether a chunk of a long file may hold a column's first total."""

    def __init__(self, mark: str) -> None:
        self.mark = mark
        self.size = 0.0  # at most the sum of the absolute values so far
        self.sum: float | None = 0.0  # None once a chunk was passed over

    def may_start_with_total(self, values: pa.Array) -> bool:
        """For the first chunk."""
        numbers = as_floats(values, self.mark)
        self.size, self.sum = pc.sum(pc.abs(numbers)).as_py(), pc.sum(numbers).as_py()
        return bool(self.size > abs(numbers[0].as_py()) > self.size / 3)

    def may_hold_total(self, values: pa.Array) -> bool:
        """For each later chunk."""
        if (pc.max(pc.binary_length(values)).as_py() or 0) < len(str(int(self.size / 2))):
            self.sum = None
            return False
        numbers = as_floats(values, self.mark)
        sizes = pc.cumulative_sum(pc.abs(numbers), start=self.size)
        self.size = sizes[-1].as_py()
        suspects = pc.greater(pc.multiply(pc.abs(numbers), 3), sizes)
        if self.sum is not None:
            sums = pc.cumulative_sum(numbers, start=self.sum)
            self.sum = sums[-1].as_py()
            suspects = pc.and_(suspects, _equals_all_above(numbers, sums))
        return bool(suspects.true_count)


def find_totals(table: Table, is_whole: bool) -> set[int]:
    """The positions of the rows of totals. Unless `is_whole`, more rows follow those of the table."""
    found = _below_their_rows(table, is_whole)
    if is_whole and not found:
        last = len(table.labelled) - 1
        found = {last - at for at in _below_their_rows(table.reversed(), is_whole, rows_after=0)}
    return found


def added_between(table: Table, totals: Sequence[int]) -> Iterator[int]:
    """The positions of the few rows between two totals, unless one of these is their own sum."""
    columns = [_floats(each) for each in table.numbers]
    for start, end in pairwise(totals):
        if 0 < end - start - 1 <= _MOST_ADDED:
            sums = [(sum(each[start + 1 : end]), each[at]) for each in columns for at in (start, end)]
            matches = [math.isclose(total, stated, rel_tol=0.002) for total, stated in sums if total]
            if matches and not any(matches):
                yield from range(start + 1, end)


def rolled_up(cells: Mapping[str, pa.Array], numbers: Mapping[str, pa.Array]) -> set[int]:
    """The positions of rows that leave a cell empty, and sum the rows that fill it and agree in the other groups."""
    names, empty = list(cells), pa.array(["", *NULL_WORDS, None])
    blank = pa.repeat("", len(cells[names[0]]))
    found: set[int] = set()
    weight = _GAP
    for at, name in enumerate(names[:_WIDEST]):
        gaps = pc.is_in(cells[name], empty)
        # Numbers on its left may be groups, as years are.
        keys = [each for each in names if each != name and (each not in numbers or each in names[:at])]
        amounts = [numbers[each] for each in numbers if each != name and each not in keys][-_WIDEST:]
        if not (amounts and gaps.true_count and gaps.false_count):
            continue
        groups = pc.binary_join_element_wise(*(cells[each].fill_null("") for each in keys), blank, "\0")
        details = pc.and_not(pc.is_in(groups, groups.filter(gaps)), gaps)
        if pc.count_distinct(groups.filter(details)).as_py() * 2 <= gaps.true_count:
            continue
        for values in amounts:
            sums = {each: _Sum() for each in groups.filter(gaps).to_pylist()}
            for group, value in zip(*(each.filter(details).to_pylist() for each in (groups, values)), strict=True):
                sums[group].add([value])
            weights = {row: sums[groups[row].as_py()].weight(values[row].as_py()) for row in positions(gaps)}
            matches = {row: each + _SLIGHT for row, each in weights.items() if each is not None}
            # Only repeats of single rows are no sums.
            if len(matches) * 2 > len(weights) and max(matches.values()) > _SLIGHT:
                found.update(matches)
                weight += sum(matches.values())
    return found if weight >= _ENOUGH else set()


def is_closing_balance(numbers: Sequence[pa.Array]) -> bool:
    """Whether the last row sums three or more above it, perhaps with another column added or taken away."""
    sums = [pc.sum(each[:-1]).as_py() for each in numbers]
    for at, values in enumerate(numbers):
        last, others = values[-1].as_py(), [0, *sums[:at], *sums[at + 1 :]]
        # Digits beyond the tolerance are no evidence: 7.35e-16 would match any sum of 0.
        is_rare = len(f"{abs(last):.6f}".replace(".", "").strip("0")) > 3 and last not in _floats(values)[:-1]
        if is_rare and len(values) > 3 and any(abs(abs(last - sums[at]) - abs(each)) < 1e-6 for each in others):
            return True
    return False


def running_balance(numbers: Mapping[int, Sequence[float]]) -> tuple[int, ...]:
    """A column that changes from row to row by one other column or by the difference of two, and then those."""
    columns = list(numbers)[-_WIDEST:]
    fits: dict[tuple[int, ...], tuple[int, int]] = {}
    steps = {at: [abs(after - before) for before, after in pairwise(numbers[at])] for at in columns}
    changes = {
        moves: [abs(first - sum(rest)) for first, *rest in zip(*(numbers[at] for at in moves), strict=True)]
        for moves in (*permutations(columns, 1), *permutations(columns, 2))
    }
    for balance, *moves in (*permutations(columns, 2), *permutations(columns, 3)):
        amounts = changes[tuple(moves)]
        for moved in (amounts[1:], amounts[:-1]):  # the newest row is the last or the first
            pairs = [(step, amount) for step, amount in zip(steps[balance], moved, strict=True) if amount]
            matches = [amount for step, amount in pairs if abs(step - amount) < 1e-6]
            if len(set(matches)) > 1 and len(matches) * 4 > len(pairs) * 3:
                # Debits alone fit a statement too, but then a credit would seem to change nothing.
                fits[balance, *moves] = max(fits.get((balance, *moves), (0, 0)), (len(matches), len(moves)))
    return max(fits, key=fits.__getitem__, default=())


def _below_their_rows(table: Table, is_whole: bool, rows_after: int = _LAST_ROWS - 1) -> set[int]:
    size = len(table.labelled)
    columns = [_Column(each) for each in table.numbers]
    has_number = reduce(pc.or_, (pc.not_equal(each, 0) for each in table.numbers))
    found: set[int] = set()
    # Rows that share an empty column, or a label, and that mostly hold sums.
    for mask, weight in [*((each, _GAP) for each in table.gaps), (table.labelled, _LABELLED)]:
        if not 0 < mask.true_count < size:
            continue
        numbered = pc.and_(mask, has_number)
        start = pc.index(numbered, True).as_py()
        summed = [column for column in columns if start in column.running_totals]
        if summed and (rows := _confirmed(summed, positions(numbered), weight)):
            found.update(rows, positions(pc.and_not(mask, has_number)))  # the latter are headings of groups
    if found or not is_whole:
        return found
    # With nothing to set them apart, the totals must account for every row.
    for end in range(size - 1, max(size - 2 - rows_after, 1), -1):
        chains: dict[tuple[int, ...], list[_Column]] = {}
        for column in columns:
            for chain in column.chains(end):
                chains.setdefault(chain, []).append(column)
        for chain, summed in chains.items():
            if found := _confirmed(summed, chain, 0):
                return found | set(range(end, size))
    return found


def _confirmed(columns: Sequence["_Column"], rows: Sequence[int], weight: float) -> set[int]:
    """Those of the rows that are totals or follow one, unless the sums that match may well be chance."""
    totals: set[int] = set()
    for column in columns:
        weights = column.weights(rows)
        explained = set(weights)
        for at in rows:  # higher totals and averages follow a total
            if at - 1 in explained:
                explained.add(at)
        misses = len(rows) - len(explained)
        # One row of data may have the same gap. More count against the whole idea.
        if weights and misses <= len(weights) and (own := sum(weights.values()) - max(misses - 1, 0)) > 0:
            totals |= explained
            weight += own
    return totals if weight >= _ENOUGH else set()


def _equals_all_above(values: pa.Array, sums: pa.Array) -> pa.Array:
    """Roughly, as the first total of a column must. `sums` are cumulative."""
    return pc.less(pc.abs(pc.subtract(sums, pc.multiply(values, 2))), pc.multiply(pc.abs(values), 0.002))


def positions(mask: pa.Array) -> list[int]:
    return list(pc.indices_nonzero(mask).to_pylist())


class _Column:
    def __init__(self, values: pa.Array) -> None:
        self.values = _floats(values)
        self.sums_array = pc.cumulative_sum(values)
        self.sums = _floats(self.sums_array)
        self.running_totals = set(positions(_equals_all_above(values, self.sums_array)))

    def chains(self, end: int) -> Iterator[tuple[int, ...]]:
        """Ways to divide the rows up to `end` into groups that each end in their sum. Each is given by its totals."""
        if end in self.running_totals:
            yield (end,)
        if not self.running_totals:
            return
        if chain := self._subtotals(end):
            yield chain
        if math.isclose(self.sums[end], 3 * self.values[end], rel_tol=1e-9) and (chain := self._subtotals(end - 1)):
            yield (*chain, end)

    def _subtotals(self, end: int) -> tuple[int, ...]:
        rows = []
        while end > 0:
            rows.append(end)
            if end in self.running_totals:
                return tuple(reversed(rows)) if len(rows) > 1 else ()
            before = self.sums[end] - 2 * self.values[end]  # the running sum at the previous total
            noise = _NOISE * abs(self.sums[end])
            end = self._last_with_sum(before, noise, stop=end - 1)
        return ()

    def _last_with_sum(self, wanted: float, noise: float, stop: int) -> int:
        """The last row before `stop` with that running sum, or 0. The cost grows with its distance from `stop`."""
        start = max(stop - _NEAR_ROWS, 0)
        for at in reversed(range(start, stop)):
            if abs(self.sums[at] - wanted) <= noise:
                return at
        while start:
            start, stop = max(start - 8 * (stop - start), 0), start
            matches = pc.less_equal(pc.abs(pc.subtract(self.sums_array[start:stop], wanted)), noise)
            if matches.true_count:
                return start + positions(matches)[-1]
        return 0

    def weights(self, rows: Sequence[int]) -> Mapping[int, float]:
        """For each of the rows that equals the sum of the other rows since the one before, or of them all."""
        found, start = {}, 0
        everything = _Sum()
        for at in rows:
            group = _Sum()
            group.add(self.values[start:at])
            everything.add(self.values[start:at])
            weights = (each.weight(self.values[at]) for each in (group, everything))
            if matches := [each for each in weights if each is not None]:
                found[at] = max(matches)
            start = at + 1
        return found


class _Sum:
    def __init__(self) -> None:
        self.total = self.largest = 0.0
        self.count = 0
        self.distinct: set[float] = set()  # the first few

    def add(self, values: Sequence[float]) -> None:
        for value in filter(None, values):
            self.total, self.count = self.total + value, self.count + 1
            self.largest = max(self.largest, abs(value))
            if len(self.distinct) < 6:
                self.distinct.add(abs(value))

    def weight(self, stated: float) -> float | None:
        """None unless `stated` is this sum."""
        if not stated or not self.count:
            return None
        number = Decimal(f"{stated:.11g}").normalize()
        digits = len(number.as_tuple().digits)
        unit = 10.0 ** (number.adjusted() + 1 - digits)
        error = abs(stated - self.total)
        # The rows may have been rounded after they were summed.
        rounding = min(unit, 1) * math.sqrt(self.count) if digits > 3 and self.count > 2 else 0
        if error > max(rounding, _NOISE * abs(stated)):
            return None
        if self.count == 1 or abs(stated) == self.largest:  # it may only repeat a row
            return 0
        if self.count == 2 and max(self.distinct) / min(self.distinct) in (1, 2):  # as ids and multiples of a price go
            return _SLIGHT
        # The more rows there are, the less likely it is that one outweighs them all.
        orders = math.factorial(len(self.distinct)) if abs(stated) > self.largest else 1
        return max(digits + math.log10(orders / (1 + 2 * error / unit)), _SLIGHT)


def _floats(values: pa.Array) -> Sequence[float]:
    """Without a Python object for each value."""
    return memoryview(values.buffers()[1]).cast("d")[values.offset : values.offset + len(values)]
