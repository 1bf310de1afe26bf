"""What every format's reader yields, and the columns that are added to it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.model.errors import LoadplanError
from loadplan.model.files import FileOptions

FILE = "_loadplan_file"
LINE = "_loadplan_line"
PROBLEM = "_loadplan_problem"
NULL = pa.scalar(None, pa.string())


class FileError(LoadplanError):
    """Something is wrong with a file as a whole."""


@dataclass
class Chunk:
    """Some rows of a file, not yet converted."""

    columns: dict[str, pa.Array]
    lines: pa.Array
    problems: pa.Array | None = None
    # Cells that the file stores as numbers or dates. Their text is ours, so no spelling applies to it.
    stored: dict[str, pa.Array] = field(default_factory=dict)
    # Why a row may not be data. Such a row is neither loaded nor set aside, unless it is bad for another reason.
    doubts: pa.Array | None = None
    short_end: Sequence[str] = ()  # the fields of the last row, if it has too few


@dataclass
class Marks:
    """What a file says about its cells beyond their values, in the rows that have been read so far."""

    columns: set[str] = field(default_factory=set)  # that an export has marked as text
    summaries: set[int] = field(default_factory=set)  # the lines with a formula that aggregates its own column
    inexact: dict[str, set[int]] = field(default_factory=dict)  # by column, the lines of NaN and of cut numbers
    is_export: bool = False  # so a row that looks like a total may be a row of the table


@dataclass
class Source:
    """A file, which can be read any number of times."""

    name: str
    columns: list[str]
    chunks: Callable[[], Iterator[Chunk]]
    types: dict[str, pa.DataType] = field(default_factory=dict)  # those that the file declares
    is_json: bool = False  # keys may be left out, and a string is never taken for a number
    delimiter: str | None = None
    titles: Sequence[str] = ()  # the names of the columns as the file spells them
    replaced: dict[str, str] = field(default_factory=dict)  # the header's own name for each that `columns` gives
    # The line and the text of the first JSON record that has none of some keys.
    first_without: Callable[[Collection[str]], tuple[int, str] | None] = lambda keys: None
    marks: Marks = field(default_factory=Marks)
    # Both are shared by the files of a pattern, so that a value reads alike in whichever of them it stands.
    group: "list[Source]" = field(default_factory=list, repr=False, compare=False)
    spellings: dict[str, str] = field(default_factory=dict)  # those that values have settled


def normalised(name: str) -> str:
    return "_".join(name.lower().split())


def column_nulls(options: FileOptions) -> dict[str, Sequence[str]]:
    """The words that mean null in one column only."""
    given = options.nulls if isinstance(options.nulls, dict) else {}
    return {normalised(name): words for name, words in given.items()}


def null_words(options: FileOptions, column: str) -> Sequence[str]:
    return column_nulls(options).get(column, options.common_nulls)


def without(values: pa.Array, markers: Sequence[object]) -> pa.Array:
    """Null where a value is one of the markers."""
    if not markers or not (found := pc.is_in(values, pa.array(markers, values.type))).true_count:
        return values
    return pc.if_else(found, None, values)


def shown(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:60] + "...")


def listed(names: Iterable[str]) -> str:
    """A header's cells, as the columns that they would name."""
    return shown(", ".join(filter(None, map(normalised, names))))


def present(values: pa.Array) -> int:
    return int(len(values) - values.null_count)


def matching(values: pa.Array, pattern: str) -> pa.Array:
    """The values that match in full, with null for the others."""
    matches = pc.match_substring_regex(values, f"^(?:{pattern})$")
    return pc.if_else(matches, values, NULL) if matches.false_count else values


def is_within(values: pa.Array, low: str, high: str) -> bool:
    """Whether every character is known to be in that range of ASCII. It takes a hundredth of a pattern's time.

    A slice may give False for the texts around it, so False must only lead to a fuller test.
    """
    if not isinstance(values, pa.StringArray) or (data := values.buffers()[2]) is None:
        return False
    least, most = pc.min_max(pa.Array.from_buffers(pa.uint8(), data.size, [None, data])).as_py().values()
    return least is None or bool(ord(low) <= least and most <= ord(high))


def first(mask: pa.Array) -> int:
    return int(pc.index(mask, True).as_py())
