"""Finds rows that may not be data. Such a row differs from the others, and its place or a label sets it apart."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import takewhile
from statistics import median_low
from typing import NamedTuple

Cells = Sequence[str]  # trimmed, and empty for null
NULL_WORDS = ("NULL", "null", "Null", "N/A", "n/a", "NA", "#N/A", "None", "NaN", "nan", "\\N", "-")
_VALUE = re.compile(r"[-+(.,\u2212$€£¥₹ ]*\d[\d\WTZeE]*")
_RULER = re.compile(r"[-=_+*~:|\s\u2500-\u257f]+")
_LETTERS = re.compile(r"[^\W\d]{3}")
_DATE = re.compile(r"\d{4}[-/]\d\d?\b|\d\d?([-./ ])(?:\d\d?|[^\W\d]{3,})\1\d\d|[^\W\d]{3,} \d\d?, \d{4}")
_KEY = re.compile(r"[^\W\d][\w/#-]*\d\w*")  # such as INV-7
LABEL = r"(?i)total|totaal|gesamt|summen?\b|\b(?:sum|suma|somme)\b"  # only ever one sign among others
BARE_LABEL = r"(?i)^\s*(?:(?:grand |sub[- ]?)?(?:total(?:s|es?)?|totaal)|gesamt(?:summe)?|summe|sum|suma|somme)\b"
# A balance that is no sum, and has no column of its own, differs from a payment only in its text.
BARE_BALANCE = r"(?i)^\s*(?:(?:opening|closing|beginning|ending) balance|(?:balance )?(?:brought|carried) forward)\b"
_COUNT_LABEL = re.compile(r"(?i)(?:(?:record|row)s?[ _]?count|(?:total|number of|no\.? of) (?:record|row)s)[\s:]*")
_TRAILER_LABEL = re.compile(r"(?i)(?:trailer|trl|footer|eof|end(?: of file)?|count|records|rows|lines)[\s:]*")
_EDGE = 5  # the most rows above or below the data
_FEW = 3  # rows of values that make a row of names above them doubtful
_MANY = 10  # rows that must agree before one odd cell is enough


class Kind(Enum):
    EMPTY = auto()
    VALUE = auto()  # a number, a date or a time
    NULL_WORD = auto()
    CODE = auto()  # such as 221B, which may stand among numbers as well as among words
    WORD = auto()
    PHRASE = auto()


@lru_cache(4096)  # a sample's cells are judged many times
def kind_of(cell: str) -> Kind:
    if not cell:
        return Kind.EMPTY
    if cell in NULL_WORDS:
        return Kind.NULL_WORD
    if _VALUE.fullmatch(cell) or cell.lstrip("+-").lower() in ("inf", "infinity"):
        return Kind.VALUE
    if not _LETTERS.search(cell) and any(map(str.isdigit, cell)):
        return Kind.CODE
    return Kind.PHRASE if " " in cell else Kind.WORD


def is_ruler(row: Cells) -> bool:
    return bool(_RULER.fullmatch("".join(row))) and max(map(len, row)) > 1 and (all(row) or max(map(len, row)) > 3)


def is_row_count(row: Cells, count: int) -> bool:
    """Such as `(3 rows)` below three rows, in any language."""
    return not any(row[1:]) and bool(re.fullmatch(rf"\({count} \w+\)|{count} \w+ \D+\.", row[0]))


def is_notice(rows: Sequence[Cells]) -> bool:
    """For all rows of a file: whether they are blank, or only such as `No records found` in any language."""

    def says_nothing(row: Cells) -> bool:
        texts = {cell for cell in row if cell and (cell not in NULL_WORDS or len(row) == 1)}
        if len(texts) != 1:
            return not texts
        (text,) = texts
        is_word = kind_of(text) is Kind.WORD and "" in row and len(row) > 2 and not _KEY.fullmatch(text)
        is_phrase = kind_of(text) is Kind.PHRASE and not _DATE.match(text)
        return len(rows) < min(len(row), _FEW + 1) and (is_word or is_phrase)

    return all(map(says_nothing, rows))


def is_filler(row: Cells, is_repeated: bool) -> bool:
    """For a row without its first cell: whether it has two signs of a template's unused row."""
    text = "".join(row)
    has_only_zeros = "0" in text and not re.search(r"[^\W0]", text)
    return bool(text) and sum([has_only_zeros, is_repeated, row.count("") > 1]) > 1


def has_one_text(row: Cells) -> bool:
    """Whether several cells start with the same word, and no cell with another, as in `All regions,All products`."""
    return len(words(row)) > 1 == len({cell.split()[0] for cell in words(row)})


def words(row: Cells) -> list[str]:
    return [cell for cell in row if kind_of(cell) in (Kind.WORD, Kind.PHRASE)]


def _is_date_or_key(cell: str) -> bool:
    return bool(_DATE.match(cell) or _KEY.fullmatch(cell))


def has_own_key(row: Cells, neighbour: Cells, dates: bool = True) -> bool:
    """Whether the row has a date, a key or the next id. A subtotal lacks them, or repeats those of its neighbour."""
    if all(cell.isdecimal() and len(cell) < 20 for cell in (row[0], neighbour[0])):
        own, other = int(row[0]), int(neighbour[0])
        if 0 < own - other <= max(other / 10, 1):
            return True
    is_key = _is_date_or_key if dates else _KEY.fullmatch
    # A much shorter one may name a group, as a month does.
    return any(
        one != other and is_key(one) and is_key(other) and abs(len(one) - len(other)) < 3
        for one, other in zip(row, neighbour, strict=True)
    )


def is_header_of_table(row: Cells, above: Iterable[Cells]) -> bool:
    """For a row after an empty one: whether it has only names, also where the rows above have numbers or dates."""
    if _filled(row) < 2 or Kind.VALUE in map(kind_of, row) or row[0].endswith(":"):
        return False
    return bool(words([row[at] for at in Shape(list(above), len(row)).values]))


def has_only_names(row: Cells) -> bool:
    """Whether the row could be a header."""
    return bool(words(row)) and all(kind_of(cell) in (Kind.WORD, Kind.PHRASE, Kind.CODE) for cell in row)


def has_label(row: Cells) -> bool:
    """Whether the first text is such as `Total` or `Prepared by:`."""
    text = next((cell for cell in row if kind_of(cell) in (Kind.WORD, Kind.PHRASE)), "")
    return text.endswith(":") or bool(re.search(LABEL, text))


def is_bare(label: str, cell: str, row: Cells) -> bool:
    """Whether the cell is only that label, or adds just a group: one after a colon, or another cell of the row."""
    if not (found := re.match(label, cell)):
        return False
    rest = cell[found.end() :].strip()
    return rest.startswith(":") or rest.strip(" -():") in ("", *row)


def may_be_name(row: Cells) -> bool:
    """Whether a row's label is only part of its text, as in `Total Wine & More`."""
    return has_label(row) and not (words(row)[0].endswith(":") or is_bare(BARE_LABEL, words(row)[0], row))


class Places(NamedTuple):
    """The lines of the rows that stand where titles, totals and notes do."""

    top: set[int]
    end: set[int]
    apart: set[int]  # with a label, after an empty row, or at an edge and emptier than most rows
    last: set[int]  # those of them that no ordinary row follows
    set_off: set[int]  # after an empty row


def places(rows: Mapping[int, Cells], top: Sequence[int], end: Sequence[int], set_off: set[int]) -> Places:
    """`top` and `end` hold lines from each edge inwards."""
    usual = median_low([row.count("") for row in rows.values()] or [0])
    labelled = {line for line, row in rows.items() if has_label(row)}

    def is_irregular(line: int) -> bool:
        return line in labelled or rows[line].count("") > usual or is_ruler(rows[line])

    first, last = (list(takewhile(is_irregular, lines[:_EDGE])) for lines in (top, end))
    # Two columns leave a row little room to differ, so one more row counts as the edge.
    more = 2 if any(len(row) == 2 for row in rows.values()) else 1
    set_off = set_off | {line for line in last if any(line > each for each in set_off.intersection(last))}
    apart = {*labelled, *set_off, *first, *last}
    return Places(set(top[: len(first) + more]), set(end[: len(last) + more]), apart, set(last), set_off)


class Shape:
    """What the columns hold, as a sample of rows shows. Rows that may be no data are left out of the sample."""

    def __init__(self, sample: Sequence[Cells], width: int) -> None:
        self.has_labels = False  # whether rows of data have words such as Total
        rows = [row for row in sample if not is_ruler(row)]
        # A row with a single cell tells nothing about the other columns.
        rows = [row for row in rows if _filled(row) > 1] or rows
        kinds = [[kind_of(cell) for cell in row] for row in rows]
        counts = [Counter(row[at] for row in kinds) for at in range(width)]
        self.values = {at for at, seen in enumerate(counts) if 0 < seen[Kind.VALUE] >= _texts(seen) + seen[Kind.CODE]}
        self.filled = {at for at, seen in enumerate(counts) if seen[Kind.EMPTY] * 2 <= len(rows)}
        # The columns' kinds must hold for every row that is not set apart by them.
        usual = [row for row in kinds if not self._is_mostly_odd(row)]
        counts = [Counter(row[at] for row in usual) for at in range(width)]
        self.has_phrases = {at for at, seen in enumerate(counts) if seen[Kind.PHRASE]}
        self.most_spaces = [max((row[at].count(" ") for row in rows), default=0) for at in range(width)]
        fewest = 2 if len(usual) != 1 else 1
        self.values = {at for at in self.values if counts[at][Kind.VALUE] >= fewest and _texts(counts[at]) < 2}
        self.filled = {at for at in self.filled if not counts[at][Kind.EMPTY]}
        self.most_values = max((counts[at][Kind.VALUE] for at in self.values), default=0)
        self.complete = set(self.filled)  # narrowed by every later row of data
        self.longest = [max((len(row[at]) for row in rows), default=0) for at in range(width)]
        self.keys = {at for at in range(width) if sum(_is_date_or_key(row[at]) for row in rows) * 2 > len(rows)}
        self.seen, self.firsts = {cell for row in rows for cell in row}, {row[0] for row in rows}
        self.texts = {at for at, seen in enumerate(counts) if _texts(seen) and not seen[Kind.VALUE]}
        self.size, self.is_table = len(usual), any(_filled(row) > 1 for row in rows)

    def _odd(self, row: Sequence[Kind]) -> tuple[int, int]:
        """How many cells hold text in a column of values, and how many are empty in a column that is filled."""
        texts = sum(row[at] in (Kind.WORD, Kind.PHRASE) for at in self.values)
        return texts, sum(row[at] is Kind.EMPTY for at in self.filled)

    def _is_mostly_odd(self, row: Sequence[Kind]) -> bool:
        texts, gaps = self._odd(row)
        has_value = any(row[at] is Kind.VALUE for at in self.values)
        return texts > 0 and texts + gaps >= max(2, len(row) / 2 if has_value else 0)

    def see_gaps(self, gaps: Sequence[int], rows: Mapping[int, Cells], apart: Collection[int]) -> None:
        """`gaps` counts each column's empty cells in a part of the file, and `rows` are some of that part."""
        others = [row for line, row in rows.items() if line in apart or _filled(row) == 1]
        self.complete = {at for at in self.complete if gaps[at] <= sum(not row[at] for row in others)}

    def misfits(self, rows: Mapping[int, Cells], where: Places) -> set[int]:
        """The lines of those rows that may not be data."""
        found = set()
        notes: dict[int, bool] = {}
        lone_cells = sum(_filled(row) == 1 for row in rows.values())
        for line, row in rows.items():
            is_at_edge = line in where.top or line in where.end
            if (is_ruler(row) and (len(row) > 1 or is_at_edge)) or self._is_summary(row, line, where):
                found.add(line)
            elif not self.size:
                continue
            elif self._has_odd_text(row, line, where):
                found.add(line)
            elif _filled(row) == 1 and words(row) and not self.starts_with_key(row):
                is_heading = line not in where.last and self._is_among_full_rows(row, lone_cells)
                notes[line] = is_heading or self._is_note(row, is_at_edge)
        # Where many rows have a single cell that fits its column, such rows are data.
        # A tie counts as data in a table of two columns, where one is often optional.
        if sum(notes.values()) * 2 >= len(notes) + (len(self.filled) < 3):
            found.update(line for line, is_note in notes.items() if is_note)
        return found

    def _is_summary(self, row: Cells, line: int, where: Places) -> bool:
        """Whether the row is set apart, and lacks what every row of data has."""
        if line not in where.apart:
            return False
        key = min(self.filled, default=0)  # an id or a date, if its column holds values
        if key in self.values and kind_of(row[key]) is Kind.VALUE:
            return False
        gaps = {at for at in self.complete if not row[at]}
        if self.starts_with_key(row) and not has_label(row):
            return False
        # Empty rows also divide data into groups. A row that starts one has values, and more than a name.
        starts_group = line not in where.last and len(gaps) == 1 and self._has_value(row) and len(words(row)) > 1
        if line in where.set_off and gaps and not starts_group:
            return True
        if has_label(row) and self.has_labels:
            return bool(gaps) and line in where.last
        if has_label(row):
            # A table of names and numbers has no cell to leave empty.
            return bool(gaps) or (line in where.last and len(words(row)) == 1 < _filled(row))
        if gaps and self.size >= _MANY and self._is_name_and_numbers(row):
            return True
        lacks_much = key in gaps & self.values or len(gaps) >= max(2, len(self.filled) / 2)
        has_odd_phrase = any(kind_of(cell) is Kind.PHRASE and at not in self.has_phrases for at, cell in enumerate(row))
        return lacks_much and bool(words(row)) and (self.size >= _MANY or (has_odd_phrase and _filled(row) > 1))

    def is_trailer(self, row: Cells, count: int, others: Collection[str]) -> bool:
        """For the last row, below `count` rows: whether it states their number, as `TRAILER,30` does.

        `others` are cells of those rows. A word among them, such as an event `end`, is no label after the first cell.
        """
        label, *rest = [cell for cell in row if cell] or [""]
        stated = {int(cell) for cell in rest if cell.isdecimal() and len(cell) < 20}
        if not stated or _COUNT_LABEL.fullmatch(label):
            return bool(stated)
        labels = [label, *(cell for cell in rest if count and cell not in others)]
        has_count = any(0 <= each - count <= 2 for each in stated)  # the header and the trailer may be counted
        if has_count and any(_TRAILER_LABEL.fullmatch(each) or _COUNT_LABEL.fullmatch(each) for each in labels):
            return True
        lacks_key = 0 in self.keys and not _is_date_or_key(row[0])
        is_odd = lacks_key or any(not row[at] for at in self.complete)
        return is_odd and count >= _FEW and rest == [str(count)] and words(row) == [label]

    def starts_with_key(self, row: Cells) -> bool:
        return 0 in self.keys and _is_date_or_key(row[0])

    def starts_with_id(self, row: Cells) -> bool:
        """Whether the row starts with a key, a date or a number, as the rows of data do."""
        is_number = kind_of(row[0]) is Kind.VALUE and not _is_date_or_key(row[0])
        return self.starts_with_key(row) or (is_number and 0 in self.values - self.keys)

    def _is_name_and_numbers(self, row: Cells) -> bool:
        """As a summary is, whatever it is called: one text that no row of data has, numbers, and no date or key."""
        if len(texts := words(row)) != 1 or texts[0] in self.seen or any(_is_date_or_key(row[at]) for at in self.keys):
            return False
        return self._has_value(row)

    def _has_value(self, row: Cells) -> bool:
        return any(kind_of(row[at]) is Kind.VALUE for at in self.values)

    def _is_among_full_rows(self, row: Cells, lone_cells: int) -> bool:
        """For a row with one cell, of which there are `lone_cells`. Headings are fewer than the rows below them."""
        is_new = self.seen.isdisjoint(filter(None, row))
        return is_new and len(self.complete) == len(row) > 2 and lone_cells < self.size

    def _has_odd_text(self, row: Cells, line: int, where: Places) -> bool:
        """Whether text stands for values. Among the data, that counts only in place of the row's id or date."""
        kinds = [kind_of(cell) for cell in row]
        if line in where.top and self._is_heading(row, kinds, is_first=line == min(where.top)):
            return True
        is_apart = line in where.apart or line in where.top or line in where.end
        return self._is_mostly_odd(kinds) and (is_apart or (0 in self.values and kinds[0] in (Kind.WORD, Kind.PHRASE)))

    def is_unlike(self, row: Cells) -> bool:
        """For a row that the user expects to be no data, so that less evidence is needed than for a misfit.

        Data can have gaps and wrong values too, so they do not count in a row that starts as data does.
        """
        kinds = [kind_of(cell) for cell in row]
        is_lone_text = _filled(row) == 1 < len(row) and Kind.VALUE not in kinds
        if not self.size:
            return is_ruler(row) or is_lone_text or not any(row)
        texts, gaps = self._odd(kinds)
        is_mostly_empty = gaps >= max(len(self.filled) / 2, 1 if is_lone_text else 2)
        is_odd = texts > 0 or (is_mostly_empty and (is_lone_text or not (row[0] and self.may_start(row))))
        return is_ruler(row) or (is_odd and not self.starts_with_id(row))

    def may_start(self, fields: Cells) -> bool:
        """Whether a row of data may start with these fields, of which the last may be cut short."""
        if not any(fields) or has_label(fields) or is_ruler(fields):
            return False
        if fields[0] not in self.firsts and _TRAILER_LABEL.fullmatch(fields[0]):
            return False
        if any(kind_of(cell) in (Kind.WORD, Kind.PHRASE) for at, cell in enumerate(fields) if at in self.values):
            return False
        if 0 in self.values or any(cell.startswith(fields[0]) for cell in self.firsts):
            return True
        # A trailer, such as `EOF` or `T,2`, is spelled unlike the first column or has a count in a column of text.
        has_count = any(kind_of(cell) is Kind.VALUE for at, cell in enumerate(fields) if at in self.texts)
        return not has_count and any(_is_spelled_like(fields[0], cell) for cell in self.firsts)

    def _is_heading(self, row: Cells, kinds: Sequence[Kind], is_first: bool) -> bool:
        """Units or names above a table's only column of values."""
        units = words([row[at] for at in self.values])
        if not units or any(kinds[at] is Kind.VALUE for at in self.values):
            return False
        if any(not cell[0].isalnum() for cell in row if cell):
            return True
        is_enough = self.size >= _MANY or (is_first and self.most_values >= _FEW and has_only_names(row))
        return is_enough and not any(letter.isdigit() for word in units for letter in word)

    def _is_note(self, row: Cells, is_at_edge: bool) -> bool:
        at, text = next((at, cell) for at, cell in enumerate(row) if cell)
        is_phrase = kind_of(text) is Kind.PHRASE
        if not self.is_table:
            return is_phrase and is_at_edge and at in self.values
        if not (gaps := len(self.filled - {at})):
            return False
        if is_phrase and (at not in self.has_phrases or len(text) > 1.5 * self.longest[at]):
            return gaps > 1 or is_at_edge
        is_long = text.count(" ") > self.most_spaces[at] or len(text) > 2 * self.longest[at] + 2
        return is_at_edge and gaps > 1 and (is_long or self.size >= _MANY)


def _is_spelled_like(start: str, cell: str) -> bool:
    return start.count(" ") <= cell.count(" ") and start.isupper() == cell[: len(start)].isupper()


def _filled(row: Cells) -> int:
    return len(row) - row.count("")


def _texts(seen: Counter[Kind]) -> int:
    return seen[Kind.WORD] + seen[Kind.PHRASE]
