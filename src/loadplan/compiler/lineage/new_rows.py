"""Follows rows from table to table, to tell whether a step brings any that its target did not have already."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cache, cached_property
from typing import Generic, TypeVar

from loadplan.compiler.lineage.footprints import FILLS, TEMPORARY, Footprint, Role
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.reach import tangled, walk

M = TypeVar("M", bound=Hashable)
_NO_TABLE = Key("", "", "")  # the origin of rows from a function, a variable or code that is not seen


class NewRows(Generic[M]):
    def __init__(self, footprints: Mapping[M, Footprint], writers: Mapping[Key, Mapping[M, Role]]) -> None:
        self._footprints, self._writers = footprints, writers
        self._origins = cache(lambda member, key: {*_origins(footprints[member], key)})
        self.come_from = cache(self._find_whether_they_come_from)

    def _find_whether_they_come_from(self, writer: M, key: Key) -> bool:
        """Whether it fills the table from a source that does not derive from that table. Constants are no source."""
        tables = walk(self._origins(writer, key), lambda table: () if table == key else self._inputs[table])
        return any(
            not (table == key or self._is_work_table(writer, table) or self._derives(table, key)) for table in tables
        )

    def _is_work_table(self, writer: M, table: Key) -> bool:
        """Whether it holds only what the plan has put there for this writer."""
        own = self._footprints[writer]
        is_made = table in own.renames and not {"create", "reset", "rebuild"}.isdisjoint(self._writers[table].values())
        return is_made or own.verbs.get(table, [""])[0] in ("create", "drop", "empty")

    def _derives(self, table: Key, key: Key) -> bool:
        return key in self._on_cycles and key in walk([table], self._inputs.__getitem__)

    @cached_property
    def _inputs(self) -> dict[Key, set[Key]]:
        inputs = {
            key: {k for member in each for k in self._origins(member, key)} for key, each in self._writers.items()
        }
        return {origin: set() for origins in inputs.values() for origin in origins} | inputs

    @cached_property
    def _on_cycles(self) -> set[Key]:
        """Usually none, which saves a search for each table."""
        return tangled({key: origins - {key} for key, origins in self._inputs.items()})


def _origins(footprint: Footprint, key: Key) -> Iterator[Key]:
    """The tables and files that the step's inserts into this one take values from, also through temporary tables."""

    def direct(table: Key) -> Iterator[Key]:
        flows = footprint.flows.get(table, [])
        if len(flows) < sum(verb in FILLS for verb in footprint.verbs.get(table, ())):  # as for a mapping
            sources = set() if table in footprint.declared_writes else {*footprint.sources()} - {table}
            flows = [*flows, frozenset(sources)]
        for read in flows:
            if read is not None or footprint.uses_variables():
                tables = (read or frozenset[Key]()) - footprint.draws
                yield from {each for each in tables if not footprint.only_tests(each)} or tables or [_NO_TABLE]

    found = walk(direct(key), lambda table: direct(table) if table[:2] == ("", TEMPORARY) else ())
    return (table for table in found if table[:2] != ("", TEMPORARY))
