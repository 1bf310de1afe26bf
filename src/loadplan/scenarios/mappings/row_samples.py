"""Recognises a file by a sample of its parsed rows, whatever its format and whatever other rows it has gained."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import compress, groupby
from math import prod
from typing import Literal
from zlib import crc32

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from loadplan.scenarios.files import FILE, LINE
from loadplan.scenarios.files.numbers import is_number
from loadplan.scenarios.mappings.canonical_rows import CanonicalRows, first_text

Relation = Literal[
    "has the same content as", "begins with", "has the rows of", "shares rows with", "differs only in a date from"
]
Batches = Iterable[pa.RecordBatch]
SAME: Relation = "has the same content as"
REDATED: Relation = "differs only in a date from"
_SIZE = 16
_CONCLUSIVE = 12  # So many sampled rows do not each occur exactly once by chance.
FEW = 3  # Fewer may match by chance, even among distinct rows.
_VARIETY = 1000  # possible rows for each row of a file, from which a few are not equal by chance
_LEVELS = _ROUGH, _FINE, _EXACT = range(3)  # of a digest. Each is dearer, and gets only the rows that pass the last.
_INT, _NOTHING = pa.uint64(), pa.scalar(b"", pa.binary())
_ZERO, _ONE, _HALF, _DROPPED, _ROUNDING = (pa.scalar(each, _INT) for each in (0, 1, 32, 12, 2**11))


class Sample(Struct, array_like=True):
    """Of one file. It holds no values, since the table's readers may differ from those of the stored state."""

    rows: int
    checksum: int  # of all rows, in any order
    positions: list[int]
    digests: list[list[int]]  # for each level
    canonical: "Sample | None" = None  # of the rows in their canonical form, if that differs
    undated: int | None = None  # a digest of the file without the dates that all its rows share


class RowSearch:
    """Samples each file of a stream, and finds which earlier files, and which others of the stream, it repeats.

    It compares rows as they are, and also in their canonical form, in which fewer of them are distinct.
    """

    def __init__(self, earlier: Mapping[str, Sample], columns: Sequence[str], keys: Collection[str] = ()) -> None:
        self._exact = _Search(earlier, columns, None)
        self._canonical = _Search({name: each.canonical or each for name, each in earlier.items()}, columns, keys)
        self.samples, self.repeats, self.copies = self._exact.samples, self._exact.repeats, self._exact.copies
        self.stamps, self.days, self.redated = self._canonical.stamps, self._canonical.days, self._canonical.redated

    def read(self, batches: Batches, again: Callable[[], Batches] | None) -> Iterator[pa.RecordBatch]:
        """`again` gives the same rows. It is called only if a file may be part of one that came before it."""
        yield from self._exact.read(self._canonical.read(batches, again), again)
        self.repeats.update(self._canonical.repeats | self.repeats)
        self.copies.update(self._canonical.copies | self.copies)
        for name, sample in self._canonical.samples.items():
            self.samples[name].canonical = None if sample == self.samples[name] else sample

    def is_unchanged(self, name: str, earlier: Sample) -> bool:
        own = self.samples[name]
        return (own.canonical or own).checksum == (earlier.canonical or earlier).checksum

    def leave_out(self, name: str, lines: Collection[int]) -> None:
        """Takes rejected rows out of a file's sample, unless it would be left empty."""
        if any(kept := [line not in lines for line in self._exact.lines[name]]):
            for each in filter(None, (self.samples[name], self.samples[name].canonical)):
                each.positions, *each.digests = (list(compress(e, kept)) for e in (each.positions, *each.digests))


class _Search:
    def __init__(self, earlier: Mapping[str, Sample], columns: Sequence[str], keys: Collection[str] | None) -> None:
        """Without `keys`, it takes the rows as they are."""
        self.samples: dict[str, Sample] = {}  # by file
        self.stamps: dict[str, list[str]] = {}  # by file, its export stamps
        self.repeats: dict[str, tuple[str, Relation]] = {}  # by the name of an earlier sample
        self.copies: dict[str, tuple[str, Relation]] = {}  # by file, the one that has its rows too
        self.days: dict[str, list[str]] = {}  # by file, the columns with one date in all rows
        self.redated: dict[str, tuple[str, Relation]] = {}  # like `repeats`, for files that are equal without those
        self.lines: dict[str, list[int]] = {}  # of each sample's rows
        self._earlier, self._columns, self._keys, self._known = earlier, columns, keys, dict(earlier)
        self._wanted: list[set[int]] = [set() for _ in _LEVELS]
        self._arrays: dict[int, pa.Array] = {}  # of the wanted digests
        self._owners = defaultdict[int, list[str]](list)
        for name, sample in earlier.items():
            self._look_for(name, sample)

    def read(self, batches: Batches, again: Callable[[], Batches] | None) -> Iterator[pa.RecordBatch]:
        total, holders, is_incomplete = Counter[int](), dict[str, str](), False
        for name, own in groupby(filter(len, batches), lambda batch: batch[FILE][0].as_py()):
            file, form = _File(), None
            for batch in own:
                rows = batch.select(self._columns)
                if self._keys is not None:
                    rows = (form := form or CanonicalRows(rows, self._keys)).of(rows)
                file.add(rows, batch[LINE], self._is_wanted)
                yield batch
            self.stamps[name] = form.stamps if form else []
            if form and not form.is_valid:
                continue
            sample, self.lines[name] = file.sample()
            total.update(file.counts)
            if form and form.days:
                sample.undated = file.digest_without(list(form.days))
                self.days[name] = list(form.days)
                for other in (other for other, each in self._earlier.items() if each.undated == sample.undated):
                    self.redated[other] = name, REDATED
            for other in dict.fromkeys(each for digest in file.counts for each in self._owners[digest] if each != name):
                found = self.repeats if other in self._earlier else self.copies
                known = self._known[other]
                holders.setdefault(other, name)
                if relation := file.relation(sample, known):
                    if relation == SAME or other not in found:
                        found[other] = name, relation
                elif other in self.samples and known.rows > sample.rows:
                    old, new = known.digests[_EXACT], sample.digests[_EXACT]
                    is_incomplete |= old[0] == new[0] or old[-1] == new[-1] or file.is_distinct()
            if name not in self.samples:
                self.samples[name] = self._known[name] = sample
                self._look_for(name, sample)
        for other in holders.keys() & self._earlier.keys():  # its rows may be spread over several files
            if _is_held(self._earlier[other], total, lambda: False):
                self.repeats.setdefault(other, (holders[other], "has the rows of"))
        if is_incomplete and again:
            deque(self.read(again(), None), maxlen=0)

    def _look_for(self, name: str, sample: Sample) -> None:
        for wanted, digests in zip(self._wanted, sample.digests, strict=True):
            wanted.update(digests)
        for digest in sample.digests[_EXACT]:
            self._owners[digest].append(name)
        self._arrays.clear()

    def _is_wanted(self, digests: pa.Array, level: int) -> pa.Array:
        wanted = self._wanted[level]
        if len(wanted) > len(digests):  # Arrow builds its hash table anew for each call
            return pa.array(map(wanted.__contains__, digests.to_pylist()), pa.bool_())
        if level not in self._arrays:
            self._arrays[level] = pa.array(wanted, _INT)
        return pc.is_in(digests, self._arrays[level])


class _File:
    def __init__(self) -> None:
        self.counts = Counter[int]()  # of the wanted rows, by their exact digests
        self._rows = self._checksum = 0
        self._head: pa.RecordBatch = None
        self._taken: list[pa.RecordBatch] = []
        self._places: list[tuple[int, int]] = []  # the position and the line of those
        self._found: list[pa.RecordBatch] = []  # the position and the digest of each wanted row

    def add(self, batch: pa.RecordBatch, lines: pa.Array, is_wanted: Callable[[pa.Array, int], pa.Array]) -> None:
        start, self._rows, picked = self._rows, self._rows + len(batch), _spread(len(batch))
        self._head = self._head or batch[:1000]
        self._taken.append(batch.take(pa.array(picked, _INT)))
        self._places += ((start + at, lines[at].as_py()) for at in picked)
        positions = pa.arange(start, self._rows)
        for level in _LEVELS:
            digests = _digests(batch, level, is_whole=level == _ROUGH)
            if level == _ROUGH:
                self._checksum += pc.sum(digests).as_py()
                digests = pc.shift_right(digests, _HALF)
            if not (mask := is_wanted(digests, level)).true_count:
                return
            batch, positions = batch.filter(mask), positions.filter(mask)
        self._found.append(pa.record_batch([positions, found := digests.filter(mask)], ["position", "digest"]))
        self.counts.update({each["values"]: each["counts"] for each in found.value_counts().to_pylist()})

    def sample(self) -> tuple[Sample, list[int]]:
        picked = _spread(len(self._places))
        rows = pa.concat_batches(self._taken).take(pa.array(picked, _INT))
        digests = [_digests(rows, level).to_pylist() for level in _LEVELS]
        positions, lines = ([self._places[at][part] for at in picked] for part in (0, 1))
        return Sample(self._rows, self._checksum % 2**64, positions, digests), lines

    def digest_without(self, constants: list[str]) -> int:
        """Of the first rows and the checksum, which is a sum over columns."""
        own = _digests(self._head[:1].select(constants), _ROUGH, is_whole=True)[0].as_py()
        digests = _digests(self._head[:100].drop_columns(constants), _EXACT).to_pylist()
        return crc32(repr((self._rows, (self._checksum - own * self._rows) % 2**64, digests)).encode())

    def is_distinct(self) -> bool:
        """Whether its first rows all differ, as they do if a column identifies them."""
        return len(_digests(self._head, _EXACT).unique()) == len(self._head)

    def relation(self, own: Sample, other: Sample) -> Relation | None:
        """Where rows have few distinct values, any large file has the sampled ones. Then only their places count."""
        digests = other.digests[_EXACT]
        if not all(map(self.counts.get, digests)):
            is_shared = _is_held(other, self.counts, self.is_distinct) or self._overlaps(other)
            return "shares rows with" if is_shared else None
        is_same = (own.rows, own.checksum) == (other.rows, other.checksum)
        is_telling = other.rows <= _SIZE or len(set(digests)) >= FEW
        if self._has_at(other, 0) and (is_same or is_telling):
            return SAME if own.rows == other.rows else "begins with"
        if _is_held(other, self.counts, self.is_distinct):
            return SAME if is_same else "has the rows of"
        is_end = is_telling and other.rows > 1 and self._has_at(other, own.rows - other.rows)
        return "has the rows of" if is_end and (other.rows >= FEW or self.is_distinct()) else None

    def _overlaps(self, other: Sample) -> bool:
        """A few shared rows count if the columns vary too much for chance, or if the files share a stretch of rows."""
        shared = {d: at for at, d in zip(other.positions, other.digests[_EXACT], strict=True) if self.counts[d]}
        if len(shared) < FEW or max(self.counts[each] for each in shared) > 1 or not self.is_distinct():
            return False
        values = [len(_as_integers(column, _EXACT).unique()) for column in self._head.columns]
        if values.count(len(self._head)) > 1 or prod(values) >= _VARIETY * self._rows:
            return True
        positions, digests = pa.Table.from_batches(self._found).columns
        starts = {positions[digests.index(pa.scalar(d, _INT)).as_py()].as_py() - at for d, at in shared.items()}
        return len(starts) == 1 and len(shared) == sum(0 <= min(starts) + at < self._rows for at in other.positions)

    def _has_at(self, other: Sample, start: int) -> bool:
        positions, digests = pa.Table.from_batches(self._found).columns
        for position, digest in zip(other.positions, other.digests[_EXACT], strict=True):
            at = bisect_left(positions, start + position, key=lambda each: each.as_py())
            if at == len(positions) or (positions[at].as_py(), digests[at].as_py()) != (start + position, digest):
                return False
        return True


def _is_held(sample: Sample, counts: Counter[int], is_distinct: Callable[[], bool]) -> bool:
    found = [counts[digest] for digest in set(sample.digests[_EXACT])]
    is_most = max(found) == 1 and found.count(1) > found.count(0)  # if some recur too, they are there by chance
    return (all(found) or is_most) and (found.count(1) >= _CONCLUSIVE or (found.count(1) >= FEW and is_distinct()))


def _spread(length: int) -> list[int]:
    """Evenly, with the first and the last."""
    return sorted({at * (length - 1) // (_SIZE - 1) for at in range(_SIZE)})


def latest_dates(batch: pa.RecordBatch) -> dict[str, str]:
    """The highest value of each column that may hold dates, as text."""
    firsts = {name: first_text(batch[name][:1000].drop_null()) for name in batch.schema.names}
    dated = (name for name, text in firsts.items() if re.match(r"\d{4}-?[01]\d-?[0-3]\d", text))
    return {name: first_text(pa.repeat(pc.max(batch[name]), 1)) for name in dated}


def _digests(batch: pa.RecordBatch, level: int, *, is_whole: bool = False) -> pa.Array:
    """They are stored, so they must never change. The order of columns, and columns of nulls, make no difference."""
    total = pa.repeat(_ZERO, len(batch))
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        values = _as_integers(column, level)
        factor = pa.scalar(int.from_bytes(sha256(name.encode()).digest()[:8]) | 1, _INT)
        term = pc.multiply(pc.add(pc.bit_wise_xor(values, pc.shift_right(values, _HALF)), _ONE), factor)
        total = pc.add(total, term.fill_null(_ZERO) if term.null_count else term)
    return total if is_whole or level == _EXACT else pc.shift_right(total, _HALF)


def _as_integers(column: pa.Array, level: int) -> pa.Array:
    """Arrow has no hash function. Equal values give equal integers in a wider type too."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return _as_integers(column.storage, level)
    if pa.types.is_struct(kind):
        return _digests(pa.record_batch(column.flatten(), [field.name for field in kind]), level)
    if pa.types.is_nested(kind):  # a list or a map: the sum of its elements
        lists = column.cast(pa.large_list(kind.field(0)))
        elements = _digests(pa.record_batch([lists.values], ["element"]), level)
        sums = pa.concat_arrays([pa.repeat(_ZERO, 1), pc.cumulative_sum(elements)]).take(lists.offsets)
        return pc.if_else(lists.is_valid(), pc.subtract(sums[1:], sums[:-1]), _ZERO)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return column.cast(pa.timestamp("us"), safe=False).view(_INT)
    if pa.types.is_duration(kind):
        return column.cast(pa.duration("ns"), safe=False).view(_INT)
    if pa.types.is_interval(kind):  # a duration, read in the type of DuckDB's column
        spans = (each and ((each[0] * 30 + each[1]) * 86_400 * 10**9 + each[2]) % 2**64 for each in column.to_pylist())
        return pa.array(spans, _INT)
    if kind == pa.bool_() or is_number(kind):
        if level != _EXACT:  # rounded, since the last bits depend on a decimal's scale
            return pc.shift_right(pc.add(column.cast(pa.float64(), safe=False).view(_INT), _ROUNDING), _DROPPED)
        column = pc.replace_substring_regex(column.cast(pa.string()), r"\.0*$|(\.\d*[1-9])0+$", r"\1")
    text = (column if "binary" in str(kind) else column.cast(pa.string())).cast(pa.binary())
    if level == _ROUGH:
        return pc.binary_length(text).cast(_INT)
    if level == _FINE:
        ends = pc.binary_join_element_wise(pc.binary_slice(text, 0, 3), pc.binary_slice(text, -5, 2**31), _NOTHING)
        words = pc.ascii_lpad(ends.fill_null(_NOTHING).view(pa.string()), 8).buffers()[2]
        return pc.if_else(text.is_valid(), pa.Array.from_buffers(_INT, len(text), [None, words]), pa.scalar(None, _INT))
    encoded = text.dictionary_encode()
    return pa.array(map(crc32, encoded.dictionary.to_pylist()), _INT).take(encoded.indices)
