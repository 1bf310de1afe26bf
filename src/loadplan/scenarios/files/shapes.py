"""Tells notes, rulers and units from data: their cells are of another kind than the rest of their columns."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto

Cells = Sequence[str]  # trimmed, and empty for null
NULL_WORDS = ("NULL", "null", "Null", "N/A", "n/a", "NA", "#N/A", "None", "NaN", "nan", "\\N", "-")
_VALUE = re.compile(r"[-+(.,\u2212$€£¥₹ ]*\d[\d\WTZeE]*")
_RULER = re.compile(r"[-=_+*~:|\s\u2500-\u257f]+")
_MANY = 10  # rows that must agree before one odd cell is enough


class Kind(Enum):
    EMPTY = auto()
    VALUE = auto()  # a number, a date or a time
    NULL_WORD = auto()
    WORD = auto()
    PHRASE = auto()


def kind_of(cell: str) -> Kind:
    if not cell:
        return Kind.EMPTY
    if cell in NULL_WORDS:
        return Kind.NULL_WORD
    if _VALUE.fullmatch(cell) or cell.lstrip("+-").lower() in ("inf", "infinity"):
        return Kind.VALUE
    return Kind.PHRASE if " " in cell else Kind.WORD


def is_ruler(row: Cells) -> bool:
    return bool(_RULER.fullmatch("".join(row))) and max(map(len, row)) > 1 and (all(row) or max(map(len, row)) > 3)


def is_row_count(row: Cells, count: int) -> bool:
    """Such as `(3 rows)` below three rows, in any language."""
    return not any(row[1:]) and bool(re.fullmatch(rf"\({count} \w+\)|{count} \w+ \D+\.", row[0]))


class Shape:
    """What the columns hold, as a sample of rows shows. Rows that may be no data are left out of the sample."""

    def __init__(self, sample: Sequence[Cells], width: int) -> None:
        rows = [row for row in sample if not is_ruler(row)]
        # A row with a single cell tells nothing about the other columns.
        rows = [row for row in rows if _filled(row) > 1] or rows
        kinds = [[kind_of(cell) for cell in row] for row in rows]
        counts = [Counter(row[at] for row in kinds) for at in range(width)]
        self.values = {at for at, seen in enumerate(counts) if 0 < seen[Kind.VALUE] >= _texts(seen)}
        self.filled = {at for at, seen in enumerate(counts) if seen[Kind.EMPTY] * 2 <= len(rows)}
        # The columns' kinds must hold for every row that is not set apart by them.
        usual = [row for row in kinds if not self._is_mostly_odd(row)]
        counts = [Counter(row[at] for row in usual) for at in range(width)]
        self.has_phrases = {at for at, seen in enumerate(counts) if seen[Kind.PHRASE]}
        fewest = 2 if len(usual) != 1 else 1
        self.values = {at for at in self.values if counts[at][Kind.VALUE] >= fewest and _texts(counts[at]) < 2}
        self.filled = {at for at in self.filled if not counts[at][Kind.EMPTY]}
        self.longest = [max((len(row[at]) for row in rows), default=0) for at in range(width)]
        self.size, self.is_table = len(usual), any(_filled(row) > 1 for row in rows)

    def _odd(self, row: Sequence[Kind]) -> tuple[int, int]:
        """How many cells hold text in a column of values, and how many are empty in a column that is filled."""
        texts = sum(row[at] in (Kind.WORD, Kind.PHRASE) for at in self.values)
        return texts, sum(row[at] is Kind.EMPTY for at in self.filled)

    def _is_mostly_odd(self, row: Sequence[Kind]) -> bool:
        texts, gaps = self._odd(row)
        has_value = any(row[at] is Kind.VALUE for at in self.values)
        return texts > 0 and texts + gaps >= max(2, len(row) / 2 if has_value else 0)

    def misfits(self, rows: Mapping[int, Cells], top: Collection[int], end: Collection[int]) -> set[int]:
        """The lines of those rows that do not fit. `top` and `end` hold the lines at the table's edges."""
        found = set()
        notes: dict[int, bool] = {}
        for line, row in rows.items():
            kinds = [kind_of(cell) for cell in row]
            is_at_edge = line in top or line in end
            if is_ruler(row) and (len(row) > 1 or is_at_edge):
                found.add(line)
            elif not self.size:
                continue
            elif self._is_mostly_odd(kinds) or (line in top and self._is_heading(row, kinds)):
                found.add(line)
            elif _filled(row) == 1 and (Kind.WORD in kinds or Kind.PHRASE in kinds):
                notes[line] = self._is_note(row, is_at_edge)
        # Where many rows have a single cell that fits its column, such rows are data.
        if sum(notes.values()) * 2 >= len(notes):
            found.update(line for line, is_note in notes.items() if is_note)
        return found

    def is_unlike(self, row: Cells) -> bool:
        """For a row that the user expects to be no data, so that less evidence is needed than for a misfit."""
        kinds = [kind_of(cell) for cell in row]
        is_lone_text = _filled(row) == 1 < len(row) and Kind.VALUE not in kinds
        if not self.size:
            return is_ruler(row) or is_lone_text or not any(row)
        texts, gaps = self._odd(kinds)
        is_mostly_empty = gaps >= max(len(self.filled) / 2, 1 if is_lone_text else 2)
        return is_ruler(row) or texts > 0 or is_mostly_empty

    def _is_heading(self, row: Cells, kinds: Sequence[Kind]) -> bool:
        """Units or names above a table's only column of values."""
        words = [row[at] for at in self.values if kinds[at] in (Kind.WORD, Kind.PHRASE)]
        if not words or any(kinds[at] is Kind.VALUE for at in self.values):
            return False
        if any(not cell[0].isalnum() for cell in row if cell):
            return True
        return self.size >= _MANY and not any(letter.isdigit() for word in words for letter in word)

    def _is_note(self, row: Cells, is_at_edge: bool) -> bool:
        at, text = next((at, cell) for at, cell in enumerate(row) if cell)
        is_phrase = kind_of(text) is Kind.PHRASE
        if not self.is_table:
            return is_phrase and is_at_edge and at in self.values
        if not (gaps := len(self.filled - {at})):
            return False
        if is_phrase and (at not in self.has_phrases or len(text) > 1.5 * self.longest[at]):
            return gaps > 1 or is_at_edge
        return is_at_edge and gaps > 1 and (is_phrase or self.size >= _MANY or len(text) > 2 * self.longest[at] + 2)


def _filled(row: Cells) -> int:
    return len(row) - row.count("")


def _texts(seen: Counter[Kind]) -> int:
    return seen[Kind.WORD] + seen[Kind.PHRASE]
