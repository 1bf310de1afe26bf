"""The order of a graph: what `needs` declares, together with what its scripts' tables call for."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.ordering import Edge, Tables
from loadplan.compiler.selectors import Edges, Member, reach
from loadplan.compiler.sequences import Sequences, as_included
from loadplan.model.errors import Mistakes
from loadplan.model.tree import Need

_OR_IGNORE = "If the table is a shared log or watermark, list it under the graph's ignore_tables."


class Order:
    def __init__(
        self, footprints: Mapping[Member, Footprint], declared: Edges, sequences: Sequences, mistakes: Mistakes
    ) -> None:
        self.tables, self.mistakes = Tables(footprints), mistakes
        self.declared = {member: declared[member] for member in footprints}
        self.edges: Edges = {member: dict(needs) for member, needs in self.declared.items()}
        wishes = []
        for edge in sorted(as_included(self.tables, sequences), key=lambda edge: edge.strength == "wish"):
            if edge.first is not edge.then and edge.first not in self.edges[edge.then]:
                self.edges[edge.then][edge.first] = Need("", edge.why)
                if edge.strength == "wish":
                    wishes.append(edge)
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

    def stand_in(self, absent: Member, runners: list[Member]) -> None:
        """Other members run the code of one that is left out, so whatever needs it must wait for them."""
        self.edges[absent] = self.edges[absent] | dict.fromkeys(runners, Need(""))

    def among(self, members: list[Member], switched_on: Collection[Member], *, sure: bool) -> Edges:
        """The needs of the members that are in the run. Unless `sure` of the catalogs, no writers are in doubt."""
        inside = set(members)
        needs = {member: self._nearest(member, inside) for member in members}
        for member in members:
            only_wraps = len(members) == 1 and member.step and member.step.children
            # What one script of a container states in its header says nothing of the others.
            is_stated = member.needs is not None and not member.in_header
            if self.tables.footprints[member].unseen and member in switched_on and not (is_stated or only_wraps):
                self._complain_of_unseen(member)
        try:
            ordered = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            self._complain_of_circle(error.args[1], needs)
            return {}
        rivals = list(self.tables.rivals(ordered))
        position = {member: at for at, member in enumerate(ordered)}
        for key, writers in rivals if sure else ():
            for first, then in self._must_be_ordered(key, [writer for writer in writers if writer in switched_on]):
                if not _leads_to(first, then, needs, position):
                    self._complain_of_writers(key, first, then)
                    break
        for key, writers in rivals:
            # All follow one order of the whole graph, so taking turns can close no circle.
            for first, then in pairwise(writers):
                needs[then].setdefault(first, Need("", f"which also writes {key}; either may go first", blocks=False))
        return needs

    def _must_be_ordered(self, key: Key, writers: list[Member]) -> Iterator[tuple[Member, Member]]:
        """If each of these pairs is in order, so are all writers whose order matters."""
        barrier: list[Member] = []  # the latest writer that commutes with none
        since: list[Member] = []
        for then in writers:
            if self.tables.commutes(then, key):
                yield from ((first, then) for first in barrier)
                since.append(then)
            else:
                yield from ((first, then) for first in since or barrier)
                barrier, since = [then], []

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

    def _complain_of_unseen(self, member: Member) -> None:
        place, reason = self.tables.footprints[member].unseen[0]
        mend = _line_to_add(member, "reads: [TABLE], writes: [TABLE]")
        if member.step and member.step.children:
            mend = f"Add 'reads: [TABLE], writes: [TABLE]' to the step of {member.name} that runs it."
        instead = f"'needs: [STEP]' on {member.name} does as well, or 'needs: []' if it needs nothing."
        if not member.step:
            instead += f"\n  If it is no part of the load, exclude it: --exclude {shlex.quote(member.name)}"
        self.mistakes.add(place, f"cannot tell which tables {member.name} uses: {reason}.\n  {mend}\n  {instead}")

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
    """With the needs that it has, since a second `needs` would be refused, or take their place."""
    names = [*(selector for selector, _ in member.needs or ()), first.name]
    listed = ", ".join(
        name if re.fullmatch(r"\w[\w/.-]*", name) else json.dumps(name, ensure_ascii=False) for name in names
    )
    if member.needs is None or (member.step and member.in_header):
        return _line_to_add(member, f"needs: [{listed}]")
    return (
        f"Change its needs to 'needs: [{listed}]' in {f'the step {member.name}' if member.step else member.place.file}."
    )


def _line_to_add(member: Member, entries: str) -> str:
    file = member.place.file
    if member.step:
        return f"Add '{entries}' to the step {member.name}."
    if file.lower().endswith((".yaml", ".yml")):
        lines = entries.replace("], ", "]' and '")
        return f"Add '{lines}' at the top of {file}."
    if file.lower().endswith(".sql"):
        return f"Add the line '-- loadplan: {{{entries}}}' at the top of {file}."
    return f"Add the line '# loadplan: {{{entries}}}' at the top of {file}, below any #! line."


def _leads_to(first: Member, then: Member, needs: Edges, position: Mapping[Member, int]) -> bool:
    """Whether `then` waits for `first`. No way between them passes through what is placed before `first`."""
    seen, stack = {then}, [then]
    while stack:
        if first in (earlier := needs[stack.pop()]):
            return True
        found = [other for other in earlier if other not in seen and position[other] > position[first]]
        seen.update(found)
        stack += found
    return False


def _tangle(edges: Edges) -> set[Member]:
    """What is left once all that cannot be on a circle is peeled off both ends. Usually nothing."""
    core = _peeled(edges)
    followers: dict[Member, list[Member]] = {member: [] for member in core}
    for member in core:
        for other in edges[member]:
            followers[other].append(member)
    return _peeled(followers)


def _peeled(edges: Mapping[Member, Collection[Member]]) -> set[Member]:
    """Without those that nothing points to, again and again."""
    pointers = Counter(other for others in edges.values() for other in others)
    peeled = [member for member in edges if not pointers[member]]
    for member in peeled:
        for other in edges[member]:
            pointers[other] -= 1
            if not pointers[other]:
                peeled.append(other)
    return edges.keys() - peeled
