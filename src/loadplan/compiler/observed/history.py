"""What a graph's steps have done so far in this instance, as far as a wrong order makes that matter."""

from collections.abc import Collection, Iterator, Mapping
from math import inf

from loadplan.compiler.lineage.footprints import FILLING_ROLES
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.observed.graph import Findings, ObservedGraph, Verbs
from loadplan.compiler.selectors import Member, reach
from loadplan.engine.nodes import Node
from loadplan.model.states import OK, SUCCEEDED

_REMOVES_ROWS = frozenset({"delete", "empty", "drop"})


def is_done(node: Node) -> bool:
    return node.state.status in SUCCEEDED and node.state.start is not None


class History:
    def __init__(self, graph: ObservedGraph, nodes: Mapping[str, Node]) -> None:
        self._graph, self._nodes = graph, nodes

    def _tree_of(self, member: Member) -> list[Node]:
        """Empty for a member that is not in the run, or is in a handler."""
        step = self._graph.steps.get(member)
        top = self._nodes.get(step.name) if step else None
        return list(top.walk()) if top else []

    def has_begun(self, member: Member) -> bool:
        return any(node.state.start is not None for node in self._tree_of(member) if node.step.is_leaf)

    def readers_behind(self, writer: Member, news: Verbs, findings: Findings) -> Iterator[tuple[Key, Member]]:
        """A step that goes after a table's readers may run only if they have all succeeded."""
        for key, readers in findings.earlier_readers.get(writer, {}).items():
            for reader in readers if key in news else ():
                states = [node.state for node in self._tree_of(reader)]
                has_gap = any(state.absorbed in ("ignored", "tolerated") for state in states)
                if has_gap or (states and states[0].status == "skipped"):
                    yield key, reader

    def removers(self, news: Verbs, others: Collection[Member]) -> Iterator[tuple[Key, Member]]:
        """Those that have begun, and only take rows out of a table that the news reads."""
        for other in filter(self.has_begun, others):
            footprint = self._graph.footprints[other]
            for key, role in footprint.roles().items():
                removes = role not in FILLING_ROLES and not _REMOVES_ROWS.isdisjoint(footprint.verbs[key])
                if removes and "read" in news.get(key, ()):
                    yield key, other

    def stale(self, findings: Findings, involved: set[Member]) -> Iterator[tuple[str, str]]:
        """Steps whose work stands, each with one that should have ended before that work began."""
        edges, steps = findings.edges, self._graph.steps
        ends = {member: self._end_of(member) for member in edges}
        after_involved = reach(involved, _reversed(edges))
        for then in (member for member in edges if member in after_involved):
            if (began := min(self._starts_of_work(then), default=inf)) == inf:
                continue
            late = (first for first in reach(edges[then], edges) if ends[first] > began)
            if first := next((each for each in late if then in involved or each in involved), None):
                yield steps[then].name, steps[first].name

    def _starts_of_work(self, member: Member) -> Iterator[float]:
        for node in (node for node in self._tree_of(member) if node.step.is_leaf):
            state = node.state
            if state.absorbed != "marked done" and (state.progress or (is_done(node) and state.return_code == OK)):
                yield state.start or 0

    def _end_of(self, member: Member) -> float:
        """Of work that may be out of order: what is still to run, and what committed before a step was marked done."""
        nodes = self._tree_of(member)
        if nodes and nodes[0].state.status not in SUCCEEDED:
            return inf
        marked = (node.state for node in nodes if node.state.absorbed == "marked done")
        return max((state.end or 0 for state in marked if state.progress), default=-inf)


def _reversed(edges: Mapping[Member, Collection[Member]]) -> dict[Member, list[Member]]:
    followers: dict[Member, list[Member]] = {}
    for then, firsts in edges.items():
        for first in firsts:
            followers.setdefault(first, []).append(then)
    return followers
