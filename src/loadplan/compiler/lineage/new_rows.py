"""Follows rows from table to table, to tell whether a step brings any that its target did not have already."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cache, cached_property
from typing import Generic, TypeVar

from loadplan.compiler.lineage.footprints import FILLS, NO_TABLE, TEMPORARY, Footprint, Role
from loadplan.compiler.lineage.name_signs import suggests_retries
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.reach import tangled, walk

M = TypeVar("M", bound=Hashable)


class NewRows(Generic[M]):
    def __init__(self, footprints: Mapping[M, Footprint], writers: Mapping[Key, Mapping[M, Role]]) -> None:
        self._footprints, self._writers = footprints, writers
        self._origins = cache(lambda member, key: {*_origins(footprints[member], key)})
        self.come_from = cache(self._find_whether_they_come_from)

    def _find_whether_they_come_from(self, writer: M, key: Key) -> bool:
        """Whether it fills the table from a source that does not derive from that table. Constants are no source."""
        if self._requeues(writer, key):
            return False
        tables = walk(self._origins(writer, key), lambda table: () if table == key else self._inputs[table])
        return any(
            not (table == key or self._is_work_table(writer, table) or self._derives(table, key)) for table in tables
        )

    def advances(self, writer: M, reader: M, key: Key) -> bool:
        """Whether the table's next rows depend on its present ones, whatever else they come from, as a date's do."""
        own, footprint = self._footprints[writer], self._footprints[reader]
        if self._writers[key][writer] != "merge" or not _depends_on_itself(own, key):
            return False
        # An incremental load reads its target too. Its readers take the rows, or look values up by a key.
        is_one_value = key in footprint.carried or ((key, "ranked") in footprint.taken and footprint.sources() != [key])
        is_setting = footprint.only_tests(key) or (is_one_value and not footprint.may_match(key))
        return is_setting or not {"empty", "drop", "create", "delete"}.isdisjoint(own.verbs[key])

    def _requeues(self, writer: M, key: Key) -> bool:
        """Whether it reloads the table from its failed rows. If no step shows their origin, only a name tells."""
        origins = self._origins(writer, key)
        is_named = bool(origins) and all(map(suggests_retries, origins)) and not suggests_retries(key)
        is_unknown = is_named and all(self._inputs[each] <= {NO_TABLE} for each in origins)
        return is_unknown and self._writers[key][writer] == "reload" and not self._footprints[writer].summarizes()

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


def _depends_on_itself(footprint: Footprint, key: Key) -> bool:
    """Whether the step reads the table before it fills it, other than to copy its rows away, as for a backup."""
    verbs = footprint.verbs[key]
    flows = {table: [flow for flow in each if flow] for table, each in footprint.flows.items()}
    inputs = {*walk([key], lambda table: (source for flow in flows.get(table, ()) for source in flow))}
    copies = sum(key in flow for table in flows.keys() - inputs for flow in flows[table])
    last_fill = max((at for at, verb in enumerate(verbs) if verb in FILLS), default=0)
    return "bound" in verbs[:last_fill] or verbs[:last_fill].count("read") > copies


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
                yield from {each for each in tables if not footprint.only_tests(each)} or tables or [NO_TABLE]

    found = walk(direct(key), lambda table: direct(table) if table[:2] == ("", TEMPORARY) else ())
    return (table for table in found if table[:2] != ("", TEMPORARY))
