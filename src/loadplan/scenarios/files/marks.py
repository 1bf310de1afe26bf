"""How an exported CSV file marks text that would read as a number or as the label of a total: with needless quotes.

Other programs quote all fields, or all text. So quotes are marks only in a file whose rows have no other needless ones.
"""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.scenarios.files.shapes import LABEL

# Numbers whose plain spelling is another: (5), 12-, 1'000, and 1.234 where a point separates thousands.
_DIGITS = r"[\d.']*\d[\d.']*"
NUMBER = rf"^(?:\({_DIGITS}\)|{_DIGITS}-|\x{{2212}}{_DIGITS}|[-+]?[1-9]\d{{0,2}}(?:\.\d{{3}}|'\d{{3}}[\d.']*)+)$"


def needs_mark(text: pa.Array) -> pa.Array:
    return pc.or_(pc.match_substring_regex(text, NUMBER), pc.match_substring_regex(text, LABEL))


def has_only_marks(text: str, delimiter: str, quote: str, nulls: Collection[str]) -> bool:
    return bool(quote) and not needs_mark(needlessly_quoted(text, delimiter, quote, nulls)).false_count


def may_hold_mark(data: bytes, quote: str) -> bool:
    """A quick test, which a block fails if all its quoted fields hold a delimiter."""
    mark = f"\\x{ord(quote):02x}"
    return bool(pc.match_substring_regex(pa.scalar(data), rf"{mark}[^{mark},;|\t\r\n]+{mark}").as_py())


def needlessly_quoted(text: str, delimiter: str, quote: str, nulls: Collection[str]) -> pa.Array:
    """The distinct values of such fields."""
    mark, between = re.escape(quote), re.escape(delimiter)
    quoted = re.findall(f"(?<![^{between}\r\n]){mark}((?:[^{mark}]++|{mark}{mark})*+){mark}", text)
    needs_quotes = re.compile(rf"^$|^[ \ufeff]|[{mark}{between},;|\t\r\n\\]")
    return pa.array([each for each in set(quoted).difference(nulls) if not needs_quotes.search(each)], pa.string())
