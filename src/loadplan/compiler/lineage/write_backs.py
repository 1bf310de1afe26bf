"""Finds the steps that copy values out of a table, for another step to write them back unchanged."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from loadplan.compiler.lineage.footprints import FILLING_ROLES, Footprint, Role
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.reach import walk

M = TypeVar("M", bound=Hashable)
_ROWS = "*"  # in place of a column's name


class Column(NamedTuple):
    table: Key
    name: str


class WriteBacks(Generic[M]):
    """To write back a copy has a purpose only if the table has lost those values in between."""

    def __init__(self, footprints: Mapping[M, Footprint], writers: Mapping[Key, Mapping[M, Role]]) -> None:
        self._footprints, self._writers = footprints, writers
        self.savers = cache(self._find_savers)

    def _find_savers(self, key: Key) -> dict[M, set[M]]:
        """Each step that makes such a copy of the table, with the steps that write it back."""
        found: dict[M, set[M]] = {}
        writers = self._writers[key]
        for restorer, role in writers.items() if len(writers) > 1 else ():
            if role in ("append", "merge", "change"):
                names = self._footprints[restorer].overwritten.get(key, set()) - {_ROWS}
                for name in names if role == "change" else {*names, _ROWS}:
                    for saver in self._savers_of(restorer, Column(key, name)):
                        found.setdefault(saver, set()).add(restorer)
        return found

    def _savers_of(self, restorer: M, target: Column) -> Iterator[M]:
        def copies(column: Column) -> Iterator[tuple[M, Column]]:
            for member, role in self._writers.get(column.table, {}).items() if column.table != target.table else ():
                if role in FILLING_ROLES and column.name not in self._footprints[member].computed:
                    yield from ((member, origin) for origin in self._origins(member, column))

        for column in walk(self._origins(restorer, target), lambda each: (origin for _, origin in copies(each))):
            yield from (member for member, origin in copies(column) if origin == target)

    def _origins(self, member: M, column: Column) -> Iterator[Column]:
        footprint = self._footprints[member]
        sources = footprint.sources()
        for source in (source for source in sources if source != column.table):
            if column.name == _ROWS:
                if not footprint.only_looks_up(source) and not footprint.summarizes():
                    yield Column(source, _ROWS)
                continue
            taken = footprint.columns(source, "value") | footprint.columns(source, "unclear")
            if len(sources) == 1:
                taken |= footprint.selected
            names = footprint.origins_of(column.name) | {column.name}
            yield from (Column(source, name) for name in names if name in taken or "*" in taken)
