"""An Excel date cell has no spelling of its own. In a key, it shows midnight if the column's first value did."""

from dataclasses import replace

import pyarrow.compute as pc

from loadplan.scenarios.files.columns import Chunk, matching, present
from loadplan.scenarios.mappings.state import TargetState

_ENTRY = "midnights in keys"
_MIDNIGHTS = {"": r"\d{4}-\d\d?-\d\d?", " 00:00:00": r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"}


class KeyDates:
    def __init__(self, state: TargetState, names: list[str], is_new: bool) -> None:
        self._state, self._names = state, names
        self._midnights = {} if is_new else state.get(_ENTRY, dict[str, str | None]) or {}

    def with_cells_respelled(self, chunk: Chunk) -> Chunk:
        columns = dict(chunk.columns)
        for name in columns.keys() & self._names:
            if name not in self._midnights and len(head := columns[name].drop_null()[:1]):
                found = (
                    each for each, form in _MIDNIGHTS.items() if head.type == "string" and present(matching(head, form))
                )
                self._midnights[name] = next(found, None)
            if name in chunk.stored and (time := self._midnights.get(name)) is not None:
                days = pc.replace_substring_regex(columns[name], r"^(\d{4}-\d\d-\d\d)(?: 00:00:00)?$", rf"\1{time}")
                columns[name] = pc.if_else(chunk.stored[name], days, columns[name])
        return replace(chunk, columns=columns)

    def save(self) -> None:
        if self._midnights:
            self._state.put(_ENTRY, self._midnights)
