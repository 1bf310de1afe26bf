"""An instance's loading steps, and which steps of two instances do the same work."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from msgspec import Struct

from loadplan.compiler.lineage.names import Key
from loadplan.model.tree import Kept, Step, Tree
from loadplan.operations.runs.effects import Effect
from loadplan.repository.records import Instance


class Work(Struct, frozen=True):
    """What a step's sessions have left in its targets."""

    run: int  # the id of the last one's run
    session: int
    is_whole: bool  # if not, part of it has committed, or nobody knows


class Filter(NamedTuple):
    """A value by which a step chooses its rows."""

    name: str
    value: str
    is_exact: bool  # another value means other rows; bounds that are kept or refreshed may overlap
    is_caught_up: bool  # the step goes by a watermark, so a later run takes the rows that this one has missed


class Loader(Struct, eq=False):
    """A leaf that loads rows."""

    step: Step
    effect: Effect
    code: set[str]  # digests of its code now, and as its sessions ran it
    file: str | None  # of its scenario
    site: Hashable  # stands for its tables if they cannot be seen
    values: Mapping[str, str]  # those that are known before it runs
    is_gone: bool  # the project no longer has it under this name
    calls: frozenset[str] = frozenset()  # the files of the scenarios that a procedure or package runs
    reads: frozenset[str] = frozenset()  # the names in its code that may be variables
    varying: frozenset[str] = frozenset()  # those among `reads` that may have another value in the next instance
    selects_by: frozenset[str] = frozenset()  # the variables that choose what it reads
    selects_by_instance: bool = False  # `instance_id` does so too
    words: frozenset[str] = frozenset()  # of its code, in lower case, if its tables cannot be seen
    chooses_by: frozenset[str] = frozenset()  # and those that may choose what it reads or changes
    filters: frozenset[Filter] = frozenset()
    text: str = ""  # its code, as it ran if it has finished
    limits: frozenset[Key] = frozenset()  # the tables that make it leave rows out, also through a variable
    refreshed_limits: frozenset[tuple[str, Key]] = frozenset()  # those that a container reads for it, with its name

    @property
    def name(self) -> str:
        return self.step.name

    @property
    def may_replace(self) -> set[Key]:
        """A header's `writes` does not say how."""
        return self.effect.writes if self.step.writes else self.effect.replaces

    def row_sources(self) -> list[Key]:
        """The tables whose rows it passes on. In a join, those after the first are taken to be looked up."""
        effect = self.effect
        if len(effect.sources) == 1:
            return list(effect.sources)
        if self.limits:
            return []
        if effect.is_one_query:
            return effect.inputs[:1]
        return [table for table in effect.inputs if table not in effect.lookups]

    def names(self, table: Key) -> bool:
        """Whether its code, whose tables cannot be seen, has the name of this table or file."""
        return PurePath(table.name).stem.lower() in self.words

    def identities(self) -> list[Hashable]:
        """Steps that share one of these have the same code, in some version."""
        return [*self.code, *([("file", self.file)] if self.file else [])]

    def shares_call(self, other: "Loader") -> bool:
        """Whether one of the two is a scenario that the other runs as a part."""
        return (self.file in other.calls or other.file in self.calls) and _share_tables(self, other)

    def outline(self) -> Hashable:
        """All that is left to know it by after it has been both renamed and edited."""
        if self.effect.is_unseen:
            return self.step.kind, self.name.rpartition(".")[2]
        return frozenset(self.effect.writes), frozenset(self.effect.sources)


class Workload(Struct, eq=False, dict=True):
    instance: Instance
    tree: Tree
    loaders: list[Loader]  # in an order in which they can run
    open_steps: Collection[str]  # that its next run may enter
    work: Mapping[str, Work]
    marked: Collection[str]
    values: Mapping[str, str]  # its startup values, with its load date
    databases: set[Hashable]
    uses: set[Kept]  # by its open steps
    advances: set[Kept]  # likewise
    advanced: set[Kept]  # by its finished steps, and not handed on
    handlers: list[tuple[str, Effect, int]]  # the handlers' steps that have done work, each with its session

    @cached_property
    def remaining(self) -> list[Loader]:
        return [loader for loader in self.loaders if loader.name in self.open_steps]

    @cached_property
    def finished(self) -> list[Loader]:
        """At least in part, or by hand."""
        return [loader for loader in self.loaders if loader.name in self.work or loader.name in self.marked]

    @cached_property
    def running(self) -> set[str]:
        """The steps that have run or will. Not those that are switched off, left out, or only marked done."""
        return {*self.open_steps, *self.work}

    @property
    def has_begun(self) -> bool:
        """Whether a step has done anything but wait, even one that loads no rows."""
        return any(step.name in self.work and not step.wait for step in self.tree.root.walk())

    @cached_property
    def independent(self) -> set[str]:
        return {name for scope in self.tree.scopes.values() for name, v in scope.variables.items() if v.independent}

    @cached_property
    def _by_key(self) -> dict[Hashable, list[Loader]]:
        found = defaultdict(list)
        for loader in self.loaders:
            for key in loader.identities():
                found[key].append(loader)
        return dict(found)

    @cached_property
    def _distinguishing(self) -> dict[Hashable, list[str]]:
        """For code that the plan runs several times, as with for_each: the variables that tell the copies apart."""
        return {
            key: [name for name, value in first.values.items() if any(o.values.get(name) != value for o in others)]
            for key, (first, *others) in self._by_key.items()
            if others
        }

    def twins_in(self, other: "Workload") -> dict[Loader, list[Loader]]:
        """Each of its loaders whose work `other` has too, with the loaders there."""
        twins: dict[Loader, dict[Loader, None]] = defaultdict(dict)
        for ours, theirs in self._pairs(other):
            if _share_tables(ours, theirs):
                twins[ours][theirs] = None
        return {ours: list(theirs) for ours, theirs in twins.items()}

    def _pairs(self, other: "Workload") -> Iterator[tuple[Loader, Loader]]:
        independent = self.independent | other.independent
        for key in self._by_key.keys() & other._by_key.keys():
            names = {*independent, *self._distinguishing.get(key, ()), *other._distinguishing.get(key, ())}
            yield from _agreeing(self._by_key[key], other._by_key[key], names)
        # Two scripts that both exist are two pieces of work, whatever their tables: one for each source system, say.
        unmatched = defaultdict(list)
        for theirs in other._unknown_to(self):
            unmatched[theirs.outline()].append(theirs)
        for ours in self._unknown_to(other):
            candidates = [theirs for theirs in unmatched.get(ours.outline(), ()) if ours.is_gone or theirs.is_gone]
            yield from _agreeing([ours], candidates, independent)

    def _unknown_to(self, other: "Workload") -> list[Loader]:
        return [loader for loader in self.loaders if other._by_key.keys().isdisjoint(loader.identities())]


def _agreeing(ours: list[Loader], theirs: list[Loader], names: set[str]) -> Iterator[tuple[Loader, Loader]]:
    """The pairs that are not known to differ in one of these variables. A for_each may have thousands of copies."""
    compared = sorted(name for name in names if all(name in each.values for each in (*ours, *theirs)))
    by_values = defaultdict(list)
    for loader in theirs:
        by_values[tuple(loader.values[name] for name in compared)].append(loader)
    for loader in ours:
        for twin in by_values.get(tuple(loader.values[name] for name in compared), ()):
            yield loader, twin


def _share_tables(ours: Loader, theirs: Loader) -> bool:
    if ours.effect.is_unseen or theirs.effect.is_unseen:
        return ours.site == theirs.site
    return not ours.effect.writes.isdisjoint(theirs.effect.writes)
