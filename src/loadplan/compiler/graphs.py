"""A graph's children: which are in it, and which wait for which."""

from collections.abc import Callable, Collection, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from msgspec.structs import replace

from loadplan.compiler.properties import Setting
from loadplan.compiler.selectors import Edges, Index, Member, glob, is_closure, is_pattern
from loadplan.model.errors import Mistakes, Place
from loadplan.model.project import Catalog
from loadplan.model.specs import Header, StepSpec
from loadplan.model.tree import Need, Step

Build = Callable[[StepSpec, Setting], Step | None]


class Graphs:
    """Builds the graphs of one plan. `select` and `exclude` come from the command line, and apply to all of them."""

    def __init__(self, catalog: Catalog, mistakes: Mistakes, select: Sequence[str], exclude: Sequence[str]) -> None:
        self.catalog, self.mistakes, self.select, self.exclude = catalog, mistakes, select, exclude
        self._unmatched = dict.fromkeys(
            [*select, *exclude], "it selects among a graph's steps, and the plan has no graph."
        )

    def children(self, spec: StepSpec, setting: Setting, build: Build) -> tuple[Step, ...]:
        graph = _Graph(self.catalog, self.mistakes, spec, setting)
        members = graph.gather(build)
        if not setting.in_handler and (self.select or self.exclude):
            members = self._narrow(members, graph.edges)
        for member in members:
            member.step = member.step or build(StepSpec.at(member.place, run=member.name), setting)
        return graph.connect(members)

    def _narrow(self, members: list[Member], edges: Edges) -> list[Member]:
        index, found = Index(members), {}
        for selector in (*self.select, *self.exclude):
            found[selector] = index.find(selector, edges)
            if found[selector]:
                self._unmatched.pop(selector, None)
            elif selector in self._unmatched:
                self._unmatched[selector] = index.complaint(selector)
        kept = {member for selector in self.select for member in found[selector]} if self.select else set(members)
        kept -= {member for selector in self.exclude for member in found[selector]}
        return [member for member in members if member in kept]

    def finish(self) -> None:
        for selector, complaint in self._unmatched.items():
            self.mistakes.add(Place("--select" if selector in self.select else "--exclude", 0), complaint)


class _Graph:
    def __init__(self, catalog: Catalog, mistakes: Mistakes, spec: StepSpec, setting: Setting) -> None:
        self.catalog, self.mistakes, self.spec, self.setting = catalog, mistakes, spec, setting
        self.edges: Edges = {}
        self._known: list[Member] = []  # those listed, and scenarios that selectors or needs may reach
        self._scenarios: set[str] = set()
        self._index = Index(())
        self._unbuilt: set[str | None] = set()  # names of steps whose own mistake is already noted
        self._considered: set[str] = set()

    def gather(self, build: Build) -> list[Member]:
        """The members that the graph's own items and exclusions leave."""
        items = self.spec.graph or []
        written = {id(item): self._written(item, build) for item in items if isinstance(item, StepSpec)}
        for item in items:
            if isinstance(item, str):
                self._consider(item)
        self._declared_needs()
        members: dict[Member, None] = {}
        for position, item in enumerate(items):
            found = self._find(item, "graph", position) if isinstance(item, str) else [written[id(item)]]
            members.update((member, None) for member in found if member)
        for member in members:
            for selector, place in member.needs or () if not member.in_header else ():
                if (found := self._index.find(selector)) and not any(other in members for other in found):
                    self.mistakes.add(place, f"'{selector}' is not in this graph. Add it, or remove it from needs.")
        for position, selector in enumerate(self.spec.exclude or ()):
            for member in self._find(selector, "exclude", position):
                members.pop(member, None)
        return list(members)

    def _find(self, selector: str, *keys: str | int) -> list[Member]:
        if not (found := self._index.find(selector, self.edges)):
            self._consider("*")  # for a better suggestion, or an exclusion of something that was never selected
            if keys[0] != "exclude" or not self._index.find(selector):
                self._complain(selector, self.spec.place(*keys))
        return found

    def _complain(self, selector: str, place: Place, key: str = "") -> None:
        if selector not in self._unbuilt and self.mistakes.is_new(place, selector):
            thorough = self.mistakes.may_suggest(len(self._known))
            self.mistakes.add(place, key + (self._index if thorough else Index(())).complaint(selector))

    def _add(self, member: Member) -> Member:
        self._known.append(member)
        self._index.add(member)
        self.edges[member] = {}
        return member

    def _written(self, spec: StepSpec, build: Build) -> Member | None:
        """A step written out in the graph. It stands in for its scenarios, should a selector match them too."""
        if not (step := build(spec, self.setting)):
            self._unbuilt.add(spec.name)
            return None
        leaves = [each for each in step.walk() if each.is_leaf]
        scenarios = dict.fromkeys(leaf.scenario for leaf in leaves if leaf.scenario)
        self._scenarios.update(scenarios)
        name = step.name.removeprefix(self.setting.prefix).removesuffix(self.setting.suffix)
        in_header = spec.needs is None
        needs = self._header_needs(scenarios, step.is_leaf) if in_header else _needs(spec)
        layers = tuple({leaf.layer for leaf in leaves if leaf.layer})
        keywords = tuple({keyword for each in (step, *leaves) for keyword in each.keywords})
        return self._add(
            Member(name, spec.place(), tuple({name, *scenarios}), layers, keywords, needs, step, in_header)
        )

    def _header_needs(self, scenarios: Collection[str], is_leaf: bool) -> list[tuple[str, Place]] | None:
        """A container waits for whatever its scripts need from outside it."""
        stated = [_needs(self.catalog[name].header) for name in scenarios if name in self.catalog.files]
        if all(needs is None for needs in stated):
            return None
        return [need for needs in stated for need in needs or () if is_leaf or need[0] not in scenarios]

    def _consider(self, selector: str) -> None:
        """Read the scenarios that `selector` could match. The others are not this graph's business."""
        files = self.catalog.files
        if selector in self._considered or not (selector in files or is_pattern(selector) or is_closure(selector)):
            return
        self._considered.add(selector)
        anywhere = is_closure(selector) or ":" in selector
        for name in [selector] if selector in files else files if anywhere else glob(selector, files):
            if name not in self._scenarios:
                self._scenarios.add(name)
                scenario = self.catalog[name]
                header = scenario.header
                layers = (header.layer,) if header.layer else (name.partition("/")[0],) if "/" in name else ()
                keywords = self.setting.keywords if header.keywords is None else tuple(header.keywords)
                self._add(Member(name, Place(scenario.file), (name,), layers, keywords, _needs(header), in_header=True))

    def _declared_needs(self) -> None:
        for member in self._known:  # which grows as needs reach further
            for selector, place in member.needs or ():
                if not (found := self._index.find(selector)) or is_pattern(selector):
                    self._consider(selector)
                    found = self._index.find(selector)
                if not found:
                    self._complain(selector, place, "needs: ")
                for other in found:
                    if other is not member or not (is_pattern(selector) or len(found) > 1):
                        self.edges[member][other] = Need("", f"named in needs at {place}")

    def connect(self, members: list[Member]) -> tuple[Step, ...]:
        """Give each member's step its needs. Order that passes through a member left out still holds."""
        inside = {member: member.step for member in members if member.step}
        needs = {member: self._nearest(member, inside) for member in inside}
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            cycle: list[Member] = error.args[1]
            links = "".join(f"\n  {b.name} is after {a.name}: {needs[b][a].why}" for a, b in pairwise(cycle))
            self.mistakes.add(cycle[0].place, f"these steps wait for each other. Break the circle:{links}")
            return tuple(inside.values())
        for member, step in inside.items():
            step.needs = tuple(replace(need, step=inside[other].name) for other, need in needs[member].items())
        return tuple(inside.values())

    def _nearest(self, member: Member, inside: dict[Member, Step]) -> dict[Member, Need]:
        found = {other: need for other, need in self.edges[member].items() if other in inside}
        stack = [(other, need.blocks) for other, need in self.edges[member].items() if other not in inside]
        seen = set(stack)
        while stack:
            absent, blocks = stack.pop()
            for other, need in self.edges[absent].items():
                link = other, blocks and need.blocks
                if other not in inside and link not in seen:
                    seen.add(link)
                    stack.append(link)
                elif (
                    other in inside and other is not member and not (other in found and found[other].blocks >= link[1])
                ):
                    found[other] = Need("", f"by way of {absent.name}, which is left out", link[1])
        return found


def _needs(header: Header) -> list[tuple[str, Place]] | None:
    return None if header.needs is None else [(need, header.place("needs", at)) for at, need in enumerate(header.needs)]
