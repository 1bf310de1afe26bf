"""Compares a source's columns with those of its last load."""

from collections.abc import Sequence
from hashlib import sha256

from msgspec import Struct

from loadplan.databases.base import DatabaseError
from loadplan.model.errors import some
from loadplan.scenarios.files import normalised
from loadplan.scenarios.mappings.definition import HISTORY, File, TableMapping
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.target import Target


class _Record(Struct):
    columns: list[str] = []
    spellings: dict[str, str] = {}


class SourceColumns:
    """Several sources may load one table. Each is known by its pattern or query, before variables are filled in."""

    def __init__(self, mapping: TableMapping, shape: Shape, target: Target) -> None:
        self._mapping, self._shape, self._target = mapping, shape, target
        source = mapping.source
        written = source.path if isinstance(source, File) else source.written
        self._entry = f"source {sha256(written.encode()).hexdigest()[:32]}"
        self._record = target.state.get(self._entry, _Record) or _Record()
        self.spellings = self._record.spellings  # to which reading adds
        self.optional = [normalised(name) for name in mapping.optional]

    def complete(self, present: Sequence[str], place: str) -> list[str]:
        """The source's columns, then the absent ones that are read as null. Raises if another one has gone."""
        absent = [name for name in self.optional if name not in present and self._is_wanted(name)]
        names = [*present, *absent]
        if gone := [name for name in self._record.columns if name not in names and self._is_needed(name)]:
            raise DatabaseError(
                f"{place} lacks {some(gone)}, which it had at the last load. Nothing was loaded. "
                f"To read null there, add 'optional: [{', '.join(gone)}]'."
            )
        if self._target.state.problem and (unfilled := self._unfilled(names)):
            raise self._target.cannot_remember(
                f"whether {place} had {some(unfilled)}", f"ignore: [{', '.join(unfilled)}]"
            )
        self._record.columns = list(present)
        return names

    def complete_json(self, present: Sequence[str]) -> list[str]:
        """A key that no row has is null, just as in a row that is alone in lacking it."""
        shape = self._shape
        stated = [name for name in map(normalised, self._mapping.types) if name not in shape.given]
        used = [name for name in shape.ignore if shape.is_mentioned(name)]
        known = [*self._record.columns, *self.optional, *stated, *used]
        self._record.columns = [*dict.fromkeys([*self._record.columns, *present])]
        names = [*present, *filter(self._is_wanted, known)]
        return [*dict.fromkeys([*names, *self._unfilled(names)])]

    def save(self) -> None:
        self._target.state.put(self._entry, self._record)

    def _is_needed(self, name: str) -> bool:
        is_loaded = name in (self._target.columns or ()) and name not in (*self._shape.ignore, *self._shape.given)
        return is_loaded or self._shape.is_mentioned(name)

    def _is_wanted(self, name: str) -> bool:
        return self._target.columns is None or self._is_needed(name)

    def _unfilled(self, names: Sequence[str]) -> list[str]:
        """The target's columns that neither the mapping nor the database gives a value."""
        filled = {*names, *self._shape.given, *self._shape.ignore, *(HISTORY if self._mapping.mode == "scd2" else ())}
        return [
            name
            for name, column in (self._target.columns or {}).items()
            if name not in filled and not column.has_default and not column.required
        ]
