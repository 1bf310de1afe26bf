"""The order of a graph: what `needs` declares, together with what its scripts' tables call for."""

from collections import Counter
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.ordering import Edge, Tables
from loadplan.compiler.selectors import Edges, Member, reach
from loadplan.model.errors import Mistakes
from loadplan.model.tree import Need

_OR_IGNORE = "If the table is a shared log or watermark, list it under the graph's ignore_tables."


class Order:
    def __init__(self, footprints: Mapping[Member, Footprint], declared: Edges, mistakes: Mistakes) -> None:
        self.tables, self.mistakes = Tables(footprints), mistakes
        self.declared = {member: declared[member] for member in footprints}
        self.edges: Edges = {member: dict(needs) for member, needs in self.declared.items()}
        wishes = []
        for edge in self.tables.edges():
            if edge.first is not edge.then and edge.first not in self.edges[edge.then]:
                self.edges[edge.then][edge.first] = Need("", edge.why)
                wishes += [edge] * (edge.strength == "wish")
        if tangle := _tangle(self.edges):
            self._untangle(tangle, [wish for wish in wishes if wish.first in tangle and wish.then in tangle])

    def _untangle(self, tangle: set[Member], wishes: list[Edge[Member]]) -> None:
        """In a circle, `needs` beats what was inferred, and that beats a wish."""
        for wish in wishes:
            del self.edges[wish.then][wish.first]
        for member in (member for member in self.edges if member in tangle and self.declared[member]):
            needs, self.edges[member] = self.edges[member], {}
            for earlier in reach(self.declared[member], self.edges):
                if member not in self.declared[earlier]:
                    self.edges[earlier].pop(member, None)
            self.edges[member] = needs
        for wish in wishes:
            if wish.then not in reach([wish.first], self.edges):
                self.edges[wish.then][wish.first] = Need("", wish.why)

    def among(self, members: list[Member], switched_on: Collection[Member], *, sure: bool) -> Edges:
        """The needs of the members that are in the run. Unless `sure` of the catalogs, no writers are in doubt."""
        inside = set(members)
        needs = {member: self._nearest(member, inside) for member in members}
        for member in members:
            only_wraps = len(members) == 1 and member.step and member.step.children
            if member.needs is None and member in switched_on and not only_wraps:
                for place, reason in self.tables.footprints[member].unseen[:1]:
                    mend = _line_to_add(member, "reads: [TABLE], writes: [TABLE]")
                    instead = "'needs: [STEP]' does as well, or 'needs: []' if it needs nothing."
                    self.mistakes.add(
                        place, f"cannot tell which tables {member.name} uses: {reason}.\n  {mend}\n  {instead}"
                    )
        try:
            ordered = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            self._complain_of_circle(error.args[1], needs)
            return {}
        for key, writers in self.tables.rivals(ordered):
            running = [writer for writer in writers if writer in switched_on]
            if sure and (pair := self._unordered(key, running, needs)):
                self._complain_of_writers(key, *pair)
            # All follow one order of the whole graph, so taking turns can close no circle.
            for first, then in pairwise(writers):
                needs[then].setdefault(first, Need("", f"which also writes {key}; either may go first", blocks=False))
        return needs

    def _unordered(self, key: Key, writers: list[Member], needs: Edges) -> tuple[Member, Member] | None:
        """Two writers whose order matters, with nothing to decide it."""
        if all(self.tables.in_any_order(key, *pair) for pair in pairwise(writers)):
            return None
        binding = {member: [other for other, need in each.items() if need.blocks] for member, each in needs.items()}
        before: list[Member] = []  # the latest writer that all must follow, and those in any order since
        for then in writers:
            if doubtful := [first for first in before if not self.tables.in_any_order(key, first, then)]:
                earlier = needs[then] if all(first in binding[then] for first in doubtful) else reach([then], binding)
                if first := next((first for first in doubtful if first not in earlier), None):
                    return first, then
            before = [*before, then] if self.tables.in_any_order(key, then, then) else [then]
        return None

    def _nearest(self, member: Member, inside: set[Member]) -> dict[Member, Need]:
        """Order that passes through a member left out still holds."""
        found = {other: need for other, need in self.edges[member].items() if other in inside}
        absent = [other for other in self.edges[member] if other not in inside]
        seen = set(absent)
        for between in absent:
            for other in self.edges[between]:
                if other not in inside and other not in seen:
                    seen.add(other)
                    absent.append(other)
                elif other in inside and other is not member:
                    found.setdefault(other, Need("", f"by way of {between.name}, which is left out"))
        return found

    def _complain_of_circle(self, circle: list[Member], needs: Edges) -> None:
        links = "".join(f"\n  {b.name} is after {a.name}, {needs[b][a].why}" for a, b in pairwise(circle))
        mend = "Remove one of the needs."
        for first, then in pairwise(circle):
            if first not in self.declared[then]:
                mend = f"Say which goes first. For {then.name}: {_need_to_add(first, then)}\n  {_OR_IGNORE}"
        self.mistakes.add(circle[0].place, f"these steps wait for each other in a circle:{links}\n  {mend}")

    def _complain_of_writers(self, key: Key, first: Member, then: Member) -> None:
        if self.mistakes.is_new("order", first, then):
            does = f"{first.name} {self.tables.does(first, key)} {key} and {then.name} {self.tables.does(then, key)} it"
            mend = f"Say which goes first. For {first.name}: {_need_to_add(then, first)}"
            self.mistakes.add(
                then.place, f"{does}, so their order matters, but nothing tells it.\n  {mend}\n  {_OR_IGNORE}"
            )


def _need_to_add(member: Member, first: Member) -> str:
    is_plain = all(letter.isalnum() or letter in "/_-." for letter in first.name)
    return _line_to_add(member, f"needs: [{first.name if is_plain else repr(first.name)}]")


def _line_to_add(member: Member, entries: str) -> str:
    if member.step:
        return f"Add '{entries}' to the step {member.name}."
    mark = "--" if member.place.file.lower().endswith(".sql") else "#"
    return f"Add the line '{mark} loadplan: {{{entries}}}' at the top of {member.place.file}."


def _tangle(edges: Edges) -> set[Member]:
    """What is left once all that cannot be on a circle is peeled off. Usually nothing."""
    followers = Counter(other for needs in edges.values() for other in needs)
    peeled = [member for member in edges if not followers[member]]
    for member in peeled:
        for other in edges[member]:
            followers[other] -= 1
            if not followers[other]:
                peeled.append(other)
    return edges.keys() - peeled
