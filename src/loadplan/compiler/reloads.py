"""A step that may remove rows from a table and the steps that then fill it are one reload, and run together."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from loadplan.compiler.lineage.declarations import is_among
from loadplan.compiler.lineage.footprints import FILLING_ROLES, Footprint
from loadplan.compiler.lineage.names import ROUTINE, Key
from loadplan.compiler.lineage.slices import are_disjoint
from loadplan.compiler.order import Order
from loadplan.compiler.selectors import Member, reach
from loadplan.model.errors import Mistakes, Place, some
from loadplan.model.tree import Step
from loadplan.sql.conditions import names_in, reads_the_clock, without_comments, without_deletes

_Trace = Callable[[list[Step]], Mapping[str, Footprint]]  # for the leaves that are no members of a graph
_REMOVES_ALL = {"empty": "empties", "reset": "recreates", "reload": "reloads", "rebuild": "rebuilds", "drop": "drops"}
_REMOVING_VERBS = frozenset({"delete", "empty", "drop"})
_REMOVING_CLAUSE = re.compile(r"(?i)\bthen\s+delete\b|\b(?:drop|truncate|detach|exchange)\s+partition\b")
_PURGE = re.compile(r"(?i)\bdelete\s+from\s+([^;()]+?)\s+where\s+(?:\w+\.)?\W?(\w+)\W?\s*<=?([^;<>=+]+)(?:;|\Z)")


class PlannedGraph:
    """A graph as it is without the selection."""

    def __init__(self, order: Order, members: Mapping[str, Member], left_out: Collection[str]) -> None:
        """`members` are by their steps' names. `left_out` are those that only the selection keeps from running."""
        self.order, self.members, self.left_out = order, members, left_out
        self._earlier: dict[str, Collection[Member]] = {}

    @cached_property
    def _needs(self) -> dict[Member, list[Member]]:
        needs = {member: list(found) for member, found in self.order.decided().items()}
        # The order has no edge from a clearing step to a fill that does not run.
        for edge in self.order.tables.clearing_edges:
            if edge.first not in needs[edge.then] and edge.then not in reach([edge.first], needs):
                needs[edge.then].append(edge.first)
        return needs

    def precedes(self, first: str, then: str) -> bool:
        if then not in self._earlier:
            self._earlier[then] = reach([self.members[then]], self._needs)
        return self.members[first] in self._earlier[then]


class _PlannedStep(NamedTuple):
    """A leaf, or a graph's member that is not in the tree."""

    name: str
    place: Place
    path: tuple[tuple[Step, str], ...]  # each container above it, with the child that leads to it
    is_left_out: bool = False  # it would run but for the selection


class Reloads:
    def __init__(self, root: Step, graphs: Mapping[str, PlannedGraph], running: Collection[str], trace: _Trace) -> None:
        self._graphs, self._running = graphs, running
        self._footprints: dict[str, Footprint] = {}
        self._steps = {step.name: step for step in self._walk(root, ())}
        others = [step for step in root.walk() if step.is_leaf and step.name not in self._footprints]
        self._footprints |= trace(others) if others else {}
        self._roles = {name: footprint.roles() for name, footprint in self._footprints.items()}

    def _walk(self, step: Step, path: tuple[tuple[Step, str], ...]) -> Iterator[_PlannedStep]:
        if graph := self._graphs.get(step.name):
            self._footprints |= {name: graph.order.tables.footprints[each] for name, each in graph.members.items()}
            present = {child.name for child in step.children}
            for name in (name for name in graph.members if name not in present):
                is_left_out = name in graph.left_out and step.name in self._running
                yield _PlannedStep(name, graph.members[name].place, (*path, (step, name)), is_left_out)
        if step.is_leaf:
            yield _PlannedStep(step.name, step.place, path)
        for child in step.children:
            yield from self._walk(child, (*path, (step, child.name)))

    def check(self, mistakes: Mistakes) -> None:
        users: dict[Key, list[str]] = {}
        for name, step in self._steps.items():
            ignored = [pattern.lower() for container, _ in step.path for pattern in container.ignore_tables]
            for key in self._footprints[name].verbs:
                if key.database and key.name and not key.name.endswith(ROUTINE) and not is_among(key, ignored):
                    users.setdefault(key, []).append(name)
        unseen = [name for name, step in self._steps.items() if step.is_left_out and self._is_unseen(name)]
        # A run that only removes rows was asked for empty tables.
        loads = any(self._loads(name) for name in self._steps if name in self._running)
        for key, names in users.items():
            for remover in (name for name in dict.fromkeys(names + unseen) if self._may_remove(name, key)):
                step, removal = self._steps[remover], self._removal(remover, key)
                does, would = f"{remover} {removal or 'may remove rows from'} {key}", "would" if removal else "could"
                if remover not in self._running:
                    fills = (each for each in names if each in self._running and self._doubles(each, key))
                    # A switch is the usual way to retire a loader, and outside a graph to choose an incremental load.
                    if not step.is_left_out:
                        fills = (each for each in fills if removal and self._share_graph(remover, each))
                    if doubling := [each for each in fills if self._refills(each, remover, key, names)]:
                        state = "is left out" if step.is_left_out else "is switched off"
                        fix = f"Select {remover} too." if step.is_left_out else "Switch them on or off together."
                        harm = f"Without it, {some(doubling)} {would} load the same rows twice."
                        mistakes.add(step.place, f"{does}, and {state}. {harm} {fix}")
                elif loads:
                    fills = (each for each in names if self._steps[each].is_left_out)
                    if absent := [each for each in fills if self._refills(each, remover, key, names)]:
                        harm = f"the selection leaves out {some(absent)}, whose rows {would} then be missing"
                        mistakes.add(step.place, f"{does}, and {harm}. Select {some(absent)} too.")

    def _removal(self, name: str, key: Key) -> str | None:
        """How its code shows that it removes rows."""
        deletes = not _REMOVING_VERBS.isdisjoint(self._footprints[name].verbs.get(key, ()))
        return _REMOVES_ALL.get(self._roles[name].get(key, "")) or ("deletes from" if deletes else None)

    def _is_unseen(self, name: str) -> bool:
        return "writes" in self._footprints[name].undeclared

    def _may_remove(self, name: str, key: Key) -> bool:
        footprint = self._footprints[name]
        if self._removal(name, key) or key in footprint.declared_writes or self._is_unseen(name):
            return True
        return key in self._roles[name] and any(map(_REMOVING_CLAUSE.search, footprint.scripts))

    def _spares(self, remover: str, fill: str, key: Key) -> bool:
        """Whether the code shows that it removes none of the fill's rows."""
        one, other = self._footprints[remover], self._footprints[fill]
        return are_disjoint(one, other, key) or _only_purges(one, other, key)

    def _loads(self, name: str) -> bool:
        return bool(self._footprints[name].sources()) or not FILLING_ROLES.isdisjoint(self._roles[name].values())

    def _doubles(self, name: str, key: Key) -> bool:
        """Whether it may add rows without looking for them in the table."""
        footprint = self._footprints[name]
        verbs = footprint.verbs[key]
        may_append = "append" in verbs or key in footprint.declared_writes
        return may_append and {"exclude", "bound"}.isdisjoint(verbs) and not self._deletes_first(name, key)

    def _deletes_first(self, name: str, key: Key) -> bool:
        """Whether it deletes rows and inserts them again. A delete after the insert, or by age, makes no room."""
        verbs = self._footprints[name].verbs[key]
        is_first = "delete" in verbs and "append" not in verbs[: verbs.index("delete")]
        return is_first and not self._spares(name, name, key)

    def _refills(self, fill: str, remover: str, key: Key, users: list[str]) -> bool:
        """Whether it puts back rows that the remover takes out, and not those of a later remover."""
        if self._roles[fill].get(key) not in ("append", "merge") or not self._precedes(remover, fill):
            return False
        between = [each for each in users if self._precedes(remover, each) and self._precedes(each, fill)]
        if self._roles[remover].get(key) in _REMOVES_ALL:
            # A work table may be filled and read several times.
            readers = [each for each in between if key in self._footprints[each].reads()]
            later = [each for each in between if self._roles[each].get(key) in _REMOVES_ALL]
            return not any(self._precedes(reader, each) for reader in readers for each in later)
        if self._deletes_first(fill, key) or self._spares(remover, fill, key):
            return False
        fills = [each for each in (remover, *between) if self._roles[each].get(key) in FILLING_ROLES]
        later = [each for each in between if self._removal(each, key) and not self._spares(each, fill, key)]
        return not any(self._precedes(first, each) for first in fills for each in later)

    def _parting(self, one: str, other: str) -> tuple[Step, str, str] | None:
        """The innermost container of both, with its two children that lead to them."""
        pairs = zip(self._steps[one].path, self._steps[other].path, strict=False)
        return next(((container, a, b) for (container, a), (_, b) in pairs if a != b), None)

    def _share_graph(self, one: str, other: str) -> bool:
        parting = self._parting(one, other)
        return bool(parting and parting[0].kind == "graph")

    def _precedes(self, first: str, then: str) -> bool:
        if not (parting := self._parting(first, then)):
            return False
        container, one, other = parting
        if container.kind == "graph":
            return self._graphs[container.name].precedes(one, other)
        names = [child.name for child in container.children]
        return container.kind not in ("parallel", "case") and names.index(one) < names.index(other)


def _only_purges(remover: Footprint, fill: Footprint, key: Key) -> bool:
    """Whether it only deletes by `column < limit`, with a limit from the clock or a variable that the fill lacks."""
    removals = [verb for verb in remover.verbs.get(key, ()) if verb in _REMOVING_VERBS]
    if removals != ["delete"] or ("purge", key) not in remover.notes:
        return False
    if key in remover.declared_writes | fill.declared_writes:
        return False
    found = _PURGE.findall(without_comments(";".join(remover.scripts)))
    if len(purges := [each[1:] for each in found if key.name.lower() in names_in(each[0])]) != 1:
        return False
    column, limit = (each.lower() for each in purges[0])
    if not _moves(limit) or not names_in(limit).isdisjoint({"and", "or", "select", "case", column}):
        return False
    code = without_deletes(";".join(fill.scripts)).lower()
    if re.search(rf"(?<!>)(?<!>=){re.escape(_squeezed(limit))}(?![\d.])", _squeezed(code)):
        return False
    # A fill that tests the column takes new rows only if it sets a lower limit that moves too.
    tested = {name for (_, how), names in fill.taken.items() if how == "condition" for name in names}
    names = tested & {column, *fill.origins_of(column)}
    starts = rf"\b(?:{'|'.join(map(re.escape, names))})\W?\s*(?:>=?|=|between\b)(.*?)(?=\band\b|;|\Z)"
    return not names or ("or" not in names_in(code) and any(map(_moves, re.findall(starts, code, re.S))))


def _moves(limit: str) -> bool:
    return "${" in limit or reads_the_clock(limit)


def _squeezed(text: str) -> str:
    return "".join(text.split())
