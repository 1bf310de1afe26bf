"""Decides from a column's own values whether 1.234 is a thousand and whether 01/02/2024 is in January."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.model.files import FileOptions
from loadplan.scenarios.files import dates, numbers
from loadplan.scenarios.files.columns import NULL, Chunk, FileError, Source, first, matching, present, shown

_OUTNUMBERED = 3  # ambiguous numbers for each one that would make thousands of them
CONTESTED = "contested"  # starts the key of a spelling that a whole file has contradicted
_SEPARATED = r"\d\d?[{}]\d\d?[-/.]\d{{4}}.*"  # a date whose first separator is one of those
_PADDING = " \t\r\n\u00a0"


class AmbiguityError(FileError):
    """A column can be read in more than one way."""


def cells(chunk: Chunk, column: str) -> tuple[pa.Array, pa.Array | None]:
    """The column's trimmed text, in two parts: what a person spelled, and what the file stores typed."""
    values = chunk.columns[column]
    if values.type != pa.string():
        return pa.nulls(len(values), pa.string()), values.cast(pa.string())
    values = pc.utf8_trim(values, _PADDING)
    if (empty := pc.equal(values, "")).true_count:
        values = pc.if_else(empty, NULL, values)
    if (stored := chunk.stored.get(column)) is None or not stored.true_count:
        return values, None
    return pc.if_else(stored, NULL, values), pc.if_else(stored, values, NULL)


@dataclass
class Spelling:
    """One of two conventions, for one column. A value that reads in only one way settles it for good."""

    source: Source
    column: str
    option: str  # that states the convention
    read: Callable[[pa.Array, str], pa.Array]
    choices: Sequence[str]
    mend: str
    neutral: str | None  # values that read as they are, either way
    suspect: str  # values that may read both ways
    unreadable: str | None = None  # values that only an option can settle
    opposite: Callable[[pa.Array], pa.Array] | None = None  # reads in the convention that the option rules out
    separator: str = ""  # of the dates that it covers; the rest if empty
    by_separator: "Sequence[Spelling]" = ()  # 01/31/2024 says nothing about 01.02.2024
    doubtful: str | None = None  # the first value that depended on the choice
    contradicted: str | None = None
    file_differs: bool = False  # the whole file has the other convention, and not just a few bad rows
    is_confirmed: bool = False  # by a value of this file
    seen: Counter[str] = field(default_factory=Counter)  # while choosing a decimal mark

    @property
    def _key(self) -> str:
        return f"{self.option}{self._scope(self.source)} of {self.column}"

    def _scope(self, source: Source) -> str:
        """A decimal mark in a file of semicolons says nothing about a file of commas."""
        return (source.delimiter or "") if self.option == "decimal" else self.separator

    @property
    def _is_contested(self) -> bool:
        return f"{CONTESTED} {self._key}" in self.source.spellings

    @property
    def chosen(self) -> str | None:
        return self.source.spellings.get(self._key) if len(self.choices) > 1 else None

    def rewrite(self, values: pa.Array, lines: pa.Array) -> pa.Array:
        """Plain text, with null for what cannot be read."""
        if self.neutral and not self.chosen and present(matching(values, self.neutral)) == present(values):
            return values
        if len(self.choices) == 1:
            return self._as_stated(values, lines)
        parts = [(each, each._own(values)) for each in (self, *self.by_separator)]
        return pc.coalesce(*(each._settled(own, lines) if present(own) else own for each, own in parts))

    def _as_stated(self, values: pa.Array, lines: pa.Array) -> pa.Array:
        """A value in the opposite convention is only a bad row if no value of the file reads in both ways."""
        found = self.read(values, self.choices[0])
        if not self.opposite or self.contradicted or present(found) == present(values):
            return found
        self.contradicted = self._example(pc.and_(found.is_null(), self.opposite(values).is_valid()), values, lines)
        for chunk in self.source.chunks() if self.contradicted else ():
            for name in (name for name, each in chunk.columns.items() if each.type == pa.string()):
                text = cells(chunk, name)[0]
                differ = pc.not_equal(self.read(text, self.choices[0]), self.opposite(text))
                if differ.true_count:
                    raise AmbiguityError(
                        f"{self.contradicted} contradicts the stated {self.option}, so {shown(text[first(differ)])} "
                        f"({name}, line {chunk.lines[first(differ)]}) may be misread. Correct the file, or change "
                        f"{self.option} if the sender has changed it. Give each sender's files their own pattern."
                    )
        return found

    def _own(self, values: pa.Array) -> pa.Array:
        """Null for the dates that another spelling covers."""
        if self.separator:
            return matching(values, _SEPARATED.format(self.separator))
        if marks := "".join(each.separator for each in self.by_separator):
            return pc.if_else(matching(values, _SEPARATED.format(marks)).is_valid(), NULL, values)
        return values

    def _cells(self, chunk: Chunk) -> pa.Array:
        return self._own(cells(chunk, self.column)[0])

    def _settled(self, values: pa.Array, lines: pa.Array) -> pa.Array:
        self._find_doubt(values, lines)
        if not self.chosen and not self._choose(values) and self.doubtful:
            self.seen.clear()
            alike = (
                each for each in self.source.group or [self.source] if self._scope(each) == self._scope(self.source)
            )
            sources = (source for source in alike if self.column in source.columns)
            any(self._choose(self._cells(chunk)) for source in sources for chunk in source.chunks())
        choice, other = self.choices[:: -1 if self.chosen == self.choices[1] else 1]
        found = self.read(values, choice)
        if present(found) < present(values):
            rest = pc.if_else(found.is_null(), values, NULL)
            if not self.contradicted and (example := self._example(self.read(rest, other).is_valid(), values, lines)):
                self.contradicted = example
                # Chunks that needed only a cast have not been looked at.
                any(self._find_doubt(self._cells(each), each.lines) for each in self.source.chunks())
                self.file_differs = bool(self.chosen) and self._readable(other) >= self._readable(choice)
            if self.unreadable and present(short := matching(rest, self.unreadable)):
                example = self._example(short.is_valid(), rest, lines)
                parts = [matching(self._cells(chunk), self.unreadable).unique() for chunk in self.source.chunks()]
                formats = " or ".join(dates.short_year_formats(pa.concat_arrays([short, *parts]).drop_null()))
                raise AmbiguityError(f"{example} has a year of two digits. Set date_format to {formats}.")
        if self.file_differs:
            self.source.spellings[f"{CONTESTED} {self._key}"] = other
        if self.doubtful and (self.contradicted or not self.chosen):
            why = "too few other values settle it" if self.seen["settling"] else "no other value settles it"
            if self.contradicted and self.chosen:
                why = f"the column is mixed ({self.contradicted}): earlier values or loads have {self.chosen!r}"
            elif self.contradicted and not self.seen["settling"]:
                why = f"the column is mixed ({self.contradicted})"
            raise AmbiguityError(f"{self.doubtful} can be read in two ways, and {why}. {self.mend}")
        if self.file_differs:
            raise AmbiguityError(
                f"{self.contradicted} needs {self.option} {other!r}, but earlier values or loads have {choice!r}. "
                f"Give each sender's files their own pattern, or set {self.option} if all have changed."
            )
        if self.doubtful and not self.is_confirmed and self._is_contested:
            if self._readable(choice) <= self._readable(other):
                raise AmbiguityError(
                    f"{self.doubtful} can be read in two ways, and earlier files have had both {choice!r} and "
                    f"{other!r}. {self.mend}"
                )
            self.is_confirmed = True
        return found

    def takes_points(self) -> bool:
        """Whether a point is known to be the decimal mark."""
        return list(self.choices) == ["."] or (self.chosen == "." and not self._is_contested)

    def _readable(self, choice: str) -> int:
        """How many of the file's values can be read in that way."""
        return sum(present(self.read(self._cells(chunk), choice)) for chunk in self.source.chunks())

    def _find_doubt(self, values: pa.Array, lines: pa.Array) -> bool:
        if not self.doubtful and present(suspects := matching(values, self.suspect)):
            differ = pc.not_equal(*(self.read(suspects, choice) for choice in self.choices))
            self.doubtful = self._example(differ, values, lines)
        return bool(self.doubtful)

    def _choose(self, values: pa.Array) -> bool:
        one, other = (present(self.read(values, choice)) for choice in self.choices)
        choice = self.choices[one < other]
        is_outnumbered = self.option == "decimal" and self._is_outnumbered(values, choice, abs(one - other))
        if one != other and not is_outnumbered:
            self.source.spellings[self._key] = choice
        return bool(self.chosen)

    def _is_outnumbered(self, values: pa.Array, mark: str, settling: int) -> bool:
        """`1,5` among many such as `1.250` may be a slip. `1.250,5` is not, as it shows what the point means."""
        self.seen["settling"] += settling
        for each in self.choices:
            self.seen[each] += pc.match_substring(matching(values, self.suspect), each).true_count
        other = "." if mark == "," else ","
        if self.seen[other] < _OUTNUMBERED * self.seen["settling"] or not settling:
            return False
        grouped = pc.if_else(pc.match_substring(values, other), values, NULL)
        return present(self.read(grouped, mark)) <= present(self.read(grouped, other))

    def _example(self, mask: pa.Array, values: pa.Array, lines: pa.Array) -> str | None:
        if not mask.true_count:
            return None
        at = first(mask)
        return f"{self.source.name}:{lines[at]}: {self.column}: {shown(values[at])}"


def number_spelling(source: Source, column: str, options: FileOptions) -> Spelling:
    choices = [options.decimal] if options.decimal else [".", ","]
    suspect = r"\D?[1-9]\d{0,2}[.,]\d{3}(?:\D.*)?"
    mend = "Set decimal to '.' or ','."
    spelling = Spelling(source, column, "decimal", numbers.read_numbers, choices, mend, numbers.WHOLE, suspect)
    return replace(spelling, opposite=partial(numbers.read_numbers, mark="," if options.decimal == "." else "."))


def date_spelling(source: Source, column: str, options: FileOptions) -> Spelling:
    def read(values: pa.Array, order: str) -> pa.Array:
        return dates.read_dates(values, order, options.date_format, options.earliest_year)

    choices = dates.ORDERS[:1] if options.date_format else dates.ORDERS
    neutral = None if re.match("%Y.%d", dates.percent_codes(options.date_format or "")) else dates.ISO
    mend = f"Set date_format to {' or '.join(dates.ORDERS)}."
    suspect = _SEPARATED.format("-/.")
    spelling = Spelling(source, column, "date_format", read, choices, mend, neutral, suspect, dates.SHORT_YEAR)
    if swapped := dates.swapped_format(options.date_format or ""):
        spelling.opposite = lambda values: dates.read_dates(values, choices[0], swapped, options.earliest_year)
    return replace(spelling, by_separator=[replace(spelling, separator=mark, seen=Counter()) for mark in "-."])
