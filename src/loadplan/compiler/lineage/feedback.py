"""Finds the steps that compute a load's input from that load's own target, as a watermark may be computed."""

from collections.abc import Hashable, Iterator
from functools import cache
from typing import Generic, TypeVar

from loadplan.compiler.lineage.footprints import REPLACING_ROLES, Role
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.old_rows import OldRows
from loadplan.compiler.reach import walk

M = TypeVar("M", bound=Hashable)


class Feedback(Generic[M]):
    """A target keeps its rows between runs, so such a step works both before the load and after it."""

    def __init__(self, old_rows: OldRows[M]) -> None:
        self._footprints, self._writers = old_rows.footprints, old_rows.writers
        self._readers_of_its_rows = old_rows.readers_of_its_rows
        self._reads_of_targets = cache(self._find_reads_of_targets)

    def reads(self, writer: M, readers: list[M]) -> list[tuple[M, M, Key]]:
        """Each load, step and target by which the rows of these readers come back to the writer."""
        if not (found := self._reads_of_targets(writer)):
            return []
        later = set(walk(readers, lambda member: self._readers_of_its_rows(member) if member != writer else ()))
        return [(load, step, key) for load, step, key in found if load in later and load != writer]

    def _find_reads_of_targets(self, writer: M) -> list[tuple[M, M, Key]]:
        """By the writer itself, or by the steps that rebuild its inputs."""
        steps = walk([writer], lambda step: (each for each, _, role in self._inputs(step) if role in REPLACING_ROLES))
        return [
            (load, step, key) for step in steps for load, key, role in self._inputs(step) if role in ("append", "merge")
        ]

    def _inputs(self, member: M) -> Iterator[tuple[M, Key, Role]]:
        footprint = self._footprints[member]
        for key in filter(footprint.reads_rows, footprint.reads()):
            yield from ((writer, key, role) for writer, role in self._writers.get(key, {}).items())
