"""The order of steps that drop, disable or create a table's indexes, constraints, triggers and defaults."""

from collections.abc import Callable, Iterator
from itertools import combinations, product
from typing import Generic, NamedTuple

from loadplan.compiler.lineage.footprints import TableObject
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.ordering import Edge, M, Tables

_DEFINING = frozenset({"ensure", "create", "reset", "rebuild", "drop", "drop_schema"})  # the table's own existence


class Change(NamedTuple, Generic[M]):
    """What a step leaves of an object."""

    step: M
    subject: TableObject
    action: str

    def __str__(self) -> str:
        is_switch, is_drop = self.subject.kind == "switch", self.action == "drop"
        verb = ("disables" if is_drop else "enables") if is_switch else ("drops" if is_drop else "creates")
        return f"{verb} {self.subject}"


class TableObjects(Generic[M]):
    """Where one step removes an object and another restores it, the table's loads go between the two."""

    def __init__(
        self, tables: Tables[M], is_listed: Callable[[M, M], object], is_needed: Callable[[M, M], bool]
    ) -> None:
        """Each function tells whether its first step goes first: by numbers or includes, and by `needs`."""
        self._tables, self._is_listed, self._is_needed = tables, is_listed, is_needed
        self.edges: list[Edge[M]] = []
        self.pairs: list[tuple[Change[M], M]] = []  # whose order decides rows, so that something must tell it
        by_table: dict[Key | None, list[Change[M]]] = {}
        for step, footprint in tables.footprints.items():
            for subject, actions in footprint.objects.items():
                if actions[-1] != "drop" or actions[0] == "drop":  # or else it is the step's own, and temporary
                    action = next((each for each in reversed(actions) if each != "alter"), "alter")
                    by_table.setdefault(subject.table, []).append(Change(step, subject, action))
        for changes in by_table.values():
            self._order(changes)

    def _order(self, changes: list[Change[M]]) -> None:
        """Those of one table."""
        drops = [each for each in changes if each.action == "drop"]
        creations = [each for each in changes if each.action in ("create", "ensure") and not self._defines_table(each)]
        around = [pair for pair in product(drops, creations) if _is_same(*pair) and self._goes_around_loads(*pair)]
        for drop, creation in around:
            self._before(drop, drop.step, creation.step, f"which {drop}")
            for table in (drop.subject.table, *creation.subject.parents) if not self._defines_table(drop) else ():
                self._put_between(drop, creation, table, changes)
        dropped = {drop for drop, _ in around}
        restored = {creation for drop, creation in around if not self._defines_table(drop)}
        for drop in (each for each in drops if each not in dropped and not self._defines_table(each)):
            for loader in self._loaders(drop.subject.table, drop, changes):
                self._before(drop, drop.step, loader, f"which {drop}", is_known=False)
        for creation in (each for each in creations if each not in restored and each.subject.reacts):
            if self._role(creation) in (None, "trigger"):
                for loader in self._loaders(creation.subject.table, creation, []):
                    self._before(creation, creation.step, loader, f"which {creation}")
        for creation, other in product(creations, changes):
            is_switch = (creation.subject.kind, other.subject.kind) == ("trigger", "switch")
            if creation not in restored and (is_switch or (other.action == "alter" and _is_same(creation, other))):
                self._before(creation, creation.step, other.step, f"which {creation}")
        for one, other in combinations(creations, 2):
            if (
                one.subject == other.subject
                and one.subject.kind == "trigger"
                and "create" in (one.action, other.action)
            ):
                self.pairs.append((one, other.step))

    def _goes_around_loads(self, drop: Change[M], creation: Change[M]) -> bool:
        return not (self._is_listed(creation.step, drop.step) or self._is_needed(creation.step, drop.step))

    def _put_between(self, drop: Change[M], creation: Change[M], table: Key | None, changes: list[Change[M]]) -> None:
        writers = self._tables.writers.get(table, {}) if table else {}
        # The two may also be part of a set-up that goes before all loads.
        may_set_up = drop.subject.kind == "trigger" and (
            self._is_listed(drop.step, creation.step) or not _DEFINING.isdisjoint({*writers.values()} - {"ensure"})
        )
        for loader in self._loaders(table, drop, changes):
            if loader != creation.step:
                self._before(drop, drop.step, loader, f"which {drop}")
        for loader in self._loaders(table, creation, changes):
            if table and loader != drop.step and not self._tables.needs_unique_key(loader, creation.step, table):
                why = f"which writes {table} while {drop.subject} is off"
                self._before(creation, loader, creation.step, why, is_known=not may_set_up)

    def _loaders(self, table: Key | None, change: Change[M], changes: list[Change[M]]) -> Iterator[M]:
        """Without the steps that change another of the table's objects in the same direction."""
        alike = {each.step for each in changes if (each.action == "drop") == (change.action == "drop")}
        for step, role in self._tables.writers.get(table, {}).items() if table else ():
            if role not in _DEFINING and role != "trigger" and step not in alike:
                yield step

    def _before(self, change: Change[M], first: M, then: M, why: str, *, is_known: bool = True) -> None:
        """Unless numbers or includes say otherwise. An order that decides rows, and is not known, is asked about."""
        decides_rows = change.subject.kind not in ("index", "other")
        if first == then:
            return
        if decides_rows:
            self.pairs.append((change, then if first == change.step else first))
        if not self._is_listed(then, first) and (is_known or not decides_rows):
            self.edges.append(Edge(first, then, why, "inferred" if decides_rows else "lifetime", settles=decides_rows))

    def _role(self, change: Change[M]) -> str | None:
        return self._tables.roles[change.step].get(change.subject.table) if change.subject.table else None

    def _defines_table(self, change: Change[M]) -> bool:
        """Then the object only comes or goes with its table."""
        return self._role(change) in _DEFINING


def _is_same(one: Change[M], other: Change[M]) -> bool:
    """An object with no name may be any of its kind."""
    names = one.subject.name, other.subject.name
    return one.step != other.step and one.subject.kind == other.subject.kind and (names[0] == names[1] or "" in names)
