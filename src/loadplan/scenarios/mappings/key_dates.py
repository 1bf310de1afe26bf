"""Notices when a date that goes into a key as text changes its spelling, which would give new keys."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.base import DatabaseError
from loadplan.scenarios.files import FILE, LINE
from loadplan.scenarios.files.columns import Chunk, first, matching, present, shown
from loadplan.scenarios.mappings.state import TargetState

_ENTRY = "spellings of dates in keys"
_NO_DATE = ""
_SPELLINGS = {
    **{f"2024{mark}01{mark}31": rf"\d{{4}}[{mark}]\d\d?[{mark}]\d\d?" for mark in "-/."},
    **{f"NN{mark}NN{mark}2024": rf"\d\d?[{mark}]\d\d?[{mark}]\d{{4}}" for mark in "-/."},
    "20240131": r"(?:19|20)\d\d[01]\d[0-3]\d",
    "2024-01-31 00:00:00": r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d",  # as an Excel cell is, if its format shows the time
}
_MIDNIGHTS = {"2024-01-31": "", "2024-01-31 00:00:00": " 00:00:00"}


class KeyDates:
    """A column's first value decides. Respelling later ones could change the keys that a table already has."""

    def __init__(self, state: TargetState, names: list[str], is_new: bool) -> None:
        self._state, self._names = state, names
        self._spellings = {} if is_new else state.get(_ENTRY, dict[str, str]) or {}

    def with_cells_respelled(self, chunk: Chunk) -> Chunk:
        """A date cell has no spelling of its own, so it shows midnight if the key does, whatever its format is."""
        columns = dict(chunk.columns)
        for name in chunk.stored.keys() & self._names:
            if (time := _MIDNIGHTS.get(self._spelling(name, columns[name]))) is not None:
                days = pc.replace_substring_regex(columns[name], r"^(\d{4}-\d\d-\d\d)(?: 00:00:00)?$", rf"\1{time}")
                columns[name] = pc.if_else(chunk.stored[name], days, columns[name])
        return replace(chunk, columns=columns)

    def checked(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for name in self._names:
                self._check(batch, name)
            yield batch

    def save(self) -> None:
        if self._spellings:
            self._state.put(_ENTRY, self._spellings)

    def _spelling(self, name: str, values: pa.Array) -> str:
        if name not in self._spellings and len(head := values.drop_null()[:1]):
            found = (each for each, pattern in _SPELLINGS.items() if present(matching(head, pattern)))
            self._spellings[name] = next(found, _NO_DATE)
        return self._spellings.get(name, _NO_DATE)

    def _check(self, batch: pa.RecordBatch, name: str) -> None:
        if not (own := self._spelling(name, batch[name])):
            return
        others = matching(batch[name], "|".join(pattern for each, pattern in _SPELLINGS.items() if each != own))
        if present(others):
            at = first(others.is_valid())
            raise DatabaseError(
                f"{batch[FILE][at]}:{batch[LINE][at]}: {name} is {shown(others[at])}, but the key has been made "
                f"from dates spelled as {own}. One date would give two keys. Nothing was loaded.\n"
                f"Correct the file. Or give {name} the earlier spelling in the key's expression, and add "
                f'"types: {{{name}: text}}".'
            )
