"""A step as the engine holds it during one run."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from loadplan.model.states import FINAL, StepState
from loadplan.model.tree import Step
from loadplan.model.values import Values

Phase = Literal["idle", "queued", "working", "children", "delay", "handler", "ending"]


class Failure(Struct, frozen=True):
    return_code: str
    message: str
    origin: str  # the step where it began
    leaves_rows: bool = False  # staged ones that the next run would replace, so nothing may ignore or tolerate it

    @property
    def is_final(self) -> bool:
        """Nobody knows whether the work took effect, or the order is wrong. Only a person may decide about it."""
        return self.return_code in FINAL


class Timer(Struct, frozen=True, eq=False):
    node: "Node"
    seconds: float


class Node(Struct, eq=False):
    step: Step
    name: str  # differs from the step's when a handler is invoked again
    position: int
    parent: "Node | None"
    in_handler: bool
    state: StepState
    children: "tuple[Node, ...]" = ()
    followers: "tuple[tuple[Node, bool], ...]" = ()  # siblings that wait for it, and whether its failure blocks them
    predecessors: int = 0
    chain: float = 0  # seconds from its start to the end of the run, at best
    why: str | None = None  # why a restart runs it; for a case that has chosen, why that branch
    again: str | None = None  # for a leaf that had begun before, why it runs once more

    phase: Phase = "idle"
    values: Values | None = None
    to_refresh: tuple[str, ...] = ()
    waiting_on: int = 0
    blocked_by: str | None = None
    failure: Failure | None = None
    halted: str | None = None  # the return code of the stop or cancel that reached it
    timed_out: bool = False
    takeovers: int = 0
    deadline: Timer | None = None
    pause: Timer | None = None
    handler: "Node | None" = None
    family: "Family | None" = None

    def __repr__(self) -> str:
        return f"Node({self.name!r}, {self.state.status})"

    @property
    def rank(self) -> tuple[int, float, int]:
        """Who goes first: the highest priority, then the longest remaining chain, then plan order."""
        return -self.step.priority, -self.chain, self.position

    @property
    def next_refresh(self) -> str | None:
        return self.to_refresh[0] if self.to_refresh else None

    @property
    def running_reason(self) -> str | None:
        return self.again and f"runs again: {self.again}"

    def walk(self) -> Iterator["Node"]:
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node:
            yield node
            node = node.parent


class Family(Struct):
    """A container's children during one attempt."""

    ready: list[tuple[tuple[int, float, int], Node]]  # a heap
    open: int = 0
    failed: list[Node] = []
    closed: bool = False  # nothing more starts


def grow(step: Step, parent: Node | None, nodes: list[Node], in_handler: bool = False) -> Node:
    """Append a node for `step` and for each step below it to `nodes`, in plan order."""
    node = Node(step, step.name, len(nodes), parent, in_handler, StepState())
    nodes.append(node)
    if not step.children:
        return node
    node.children = children = tuple([grow(child, node, nodes, in_handler) for child in step.children])
    if step.kind == "graph":
        by_name = {child.name: child for child in children}
        followers: dict[str, list[tuple[Node, bool]]] = {}
        for child in children:
            child.predecessors = len(child.step.needs)
            for need in child.step.needs:
                followers.setdefault(need.step, []).append((child, need.blocks))
        for name, edges in followers.items():
            by_name[name].followers = tuple(edges)
    elif step.kind not in ("parallel", "case"):
        for before, after in pairwise(children):
            before.followers, after.predecessors = ((after, True),), 1
    return node


def in_order(children: tuple[Node, ...]) -> list[Node]:
    """Siblings, each after all that it waits for."""
    waiting = {child: child.predecessors for child in children}
    ordered = [child for child in children if not child.predecessors]
    for child in ordered:
        for follower, _ in child.followers:
            waiting[follower] -= 1
            if not waiting[follower]:
                ordered.append(follower)
    return ordered
