"""Who gets the next free slot."""

from collections import Counter
from collections.abc import Iterator, Mapping
from heapq import heappop, heappush

from msgspec import Struct

from loadplan.engine.nodes import Node, in_order
from loadplan.model.states import SUCCEEDED


class Claim(Struct, frozen=True):
    """A share of something that only so many sessions can use at once."""

    resource: str  # as it reads after "waits for"
    limit: int
    amount: int = 1


Claims = tuple[Claim, ...]


class Slots:
    def __init__(self, total: int) -> None:
        self.total = total
        self._queues: dict[Claims, list[tuple[tuple[int, float, int], Node]]] = {}
        self._queued: dict[Node, Claims] = {}
        self._held: dict[Node, Claims] = {}
        self._used: Counter[str] = Counter()

    def request(self, node: Node, claims: Claims) -> None:
        self._queued[node] = claims
        heappush(self._queues.setdefault(claims, []), (node.rank, node))

    def withdraw(self, node: Node) -> None:
        del self._queued[node]

    def release(self, node: Node) -> None:
        for claim in self._held.pop(node, ()):
            self._used[claim.resource] -= claim.amount

    def grant(self) -> Iterator[Node]:
        # What a better-ranked step waits for is kept for it, or one that needs a file alone would never get it.
        reserved: set[str] = set()
        while self._queued and len(self._held) < self.total and (node := self._best(reserved)):
            claims = self._queued[node]
            if short := self._short(claims):
                reserved.update(short)
                continue
            self._held[node] = self._queued.pop(node)
            for claim in claims:
                self._used[claim.resource] += claim.amount
            yield node

    def reason(self, node: Node) -> str:
        claims = self._queued[node]
        if len(self._held) >= self.total and not self._short(claims):
            return f"waits for a free slot (the limit is {self.total})"
        return f"waits for {(self._short(claims) or [claims[-1].resource])[0]}"

    def _short(self, claims: Claims) -> list[str]:
        return [claim.resource for claim in claims if self._used[claim.resource] + claim.amount > claim.limit]

    def _best(self, reserved: set[str]) -> Node | None:
        best = None
        for claims, queue in self._queues.items():
            while queue and self._queued.get(queue[0][1]) != claims:
                heappop(queue)
            if queue and (best is None or queue[0][0] < best[0]) and not any(c.resource in reserved for c in claims):
                best = queue[0]
        return best[1] if best else None


def measure_chains(node: Node, durations: Mapping[str, float], after: float = 0) -> None:
    """Set each step's longest chain of remaining work. `after` is the chain that follows `node`."""
    for child in reversed(in_order(node.children)):
        measure_chains(child, durations, max((follower.chain for follower, _ in child.followers), default=after))
    own = 0 if node.state.status in SUCCEEDED else durations.get(node.name, 0)
    node.chain = max((child.chain for child in node.children), default=after + own)


def longest_chain(root: Node, durations: Mapping[str, float]) -> list[Node]:
    """The leaves that bound the run's length from below, in order."""
    measure_chains(root, durations)
    chain, node = [], root
    while True:
        while first := [child for child in node.children if not child.predecessors]:
            node = max(first, key=lambda child: child.chain)
        chain += [node] * (node.step.is_leaf and node.name in durations)
        if not (last := next((each for each in (node, *node.ancestors()) if each.followers), None)):
            return chain
        node = max((follower for follower, _ in last.followers), key=lambda follower: follower.chain)
