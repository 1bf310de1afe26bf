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
        self._rations: dict[str, tuple[int, str]] = {}

    def ration(self, resource: str, limit: int, why: str) -> list[Node]:
        """Set a limit that changes while the run goes. Returns the steps whose reason for waiting has changed."""
        earlier, self._rations[resource] = self._rations.get(resource), (limit, why)
        if not earlier or earlier[1] == why:
            return []
        return [node for node, claims in self._queued.items() if any(each.resource == resource for each in claims)]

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
                # What waits for an agent keeps nothing else from others: that agent may not be running at all.
                reserved.update([each for each in short if each in self._rations] or short)
                continue
            self._held[node] = self._queued.pop(node)
            for claim in claims:
                self._used[claim.resource] += claim.amount
            yield node

    def reason(self, node: Node) -> str:
        claims = self._queued[node]
        if len(self._held) >= self.total and not self._short(claims):
            return f"waits for a free slot (the limit is {self.total})"
        resource = (self._short(claims) or [claims[-1].resource])[0]
        return f"waits for {resource}" + (f": {self._rations[resource][1]}" if resource in self._rations else "")

    def _short(self, claims: Claims) -> list[str]:
        return [claim.resource for claim in claims if self._used[claim.resource] + claim.amount > self._limit(claim)]

    def _limit(self, claim: Claim) -> int:
        return self._rations[claim.resource][0] if claim.resource in self._rations else claim.limit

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
