"""Finds columns of dates that Excel has converted only in part."""

from collections.abc import Collection, Iterable, Iterator

import pyarrow.compute as pc

from loadplan.scenarios.files import dates
from loadplan.scenarios.files.columns import Chunk, FileError, first, matching, shown
from loadplan.scenarios.files.spelling import cells

_HIGH, _LOW = r"(?:1[3-9]|2\d|3[01])", r"(?:0?[1-9]|1[0-2])"  # only a day, and a day or a month
_ONE_WAY = rf"(?:{_HIGH}[-/.]{_LOW}|{_LOW}[-/.]{_HIGH})[-/.]\d\d(?:\d\d)?(?:[ ,T].*)?"


def unless_half_converted(chunks: Iterable[Chunk], file: str, names: Collection[str]) -> Iterator[Chunk]:
    """An Excel that expects the other order swaps day and month where it can, and leaves the other dates as text."""
    swappable: dict[str, str] = {}  # by column, the first such cell
    texts: dict[str, str] = {}
    sound: set[str] = set()  # the columns with a date cell that no swap can have made
    for chunk in chunks:
        for name in (chunk.stored.keys() & names) - sound:
            text, stored = cells(chunk, name)
            if name not in texts and (left := matching(text, _ONE_WAY).is_valid()).true_count:
                texts[name] = f"line {chunk.lines[first(left)]} has the text {shown(text[first(left)])}"
            if stored is None:
                continue
            stored = matching(stored, dates.ISO)
            month, day = (pc.utf8_slice_codeunits(stored, at, at + 2) for at in (5, 8))
            if pc.greater(day, "12").true_count:
                sound.add(name)
            elif name not in swappable and (differ := pc.not_equal(month, day)).true_count:
                swappable[name] = f"{file}:{chunk.lines[first(differ)]}: {name}: {shown(stored[first(differ)])}"
        yield chunk
    for name, cell in swappable.items():
        if name in texts and name not in sound:
            raise FileError(
                f"{cell} may have its day and month swapped: {texts[name]}, and no date cell has a day above 12. "
                "Load the file that Excel was given, or correct the column so that all its dates are date cells."
            )
