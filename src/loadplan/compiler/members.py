"""Which steps a graph may hold: those written out in it, and the scenarios that its selectors and needs reach."""

from collections.abc import Callable, Collection
from functools import lru_cache

from loadplan.compiler.properties import Setting
from loadplan.compiler.selectors import Edges, Index, Member, glob, is_closure, is_pattern
from loadplan.model.errors import Mistakes, Place
from loadplan.model.project import Catalog
from loadplan.model.specs import Header, StepSpec
from loadplan.model.tree import Need, Step

Build = Callable[[StepSpec, Setting], Step | None]


class Candidates:
    def __init__(self, catalog: Catalog, mistakes: Mistakes, spec: StepSpec, setting: Setting, build: Build) -> None:
        self.catalog, self.mistakes, self.spec, self.setting = catalog, mistakes, spec, setting
        self.declared: Edges = {}  # by `needs`
        self._known: list[Member] = []
        self._scenarios: set[str] = set()
        self._index = Index(())
        self._unbuilt: set[str | None] = set()  # names of steps whose own mistake is already noted
        self._considered: set[str] = set()
        self._items = [item if isinstance(item, str) else self._written(item, build) for item in spec.graph or ()]
        for item in self._items:
            if isinstance(item, str):
                self._consider(item)
        self._declared_needs()

    def named(self) -> set[Member]:
        """Those that the graph asks for by name, and not by a pattern."""
        found = (
            self._index.find(item) if isinstance(item, str) else [item]
            for item in self._items
            if item and not (isinstance(item, str) and is_pattern(item))
        )
        return {member for members in found for member in members}

    def listed(self, edges: Edges) -> list[Member]:
        """Those that the graph's own items and exclusions leave."""
        members: dict[Member, None] = {}
        for position, item in enumerate(self._items):
            found = self._find(item, edges, "graph", position) if isinstance(item, str) else [item]
            members.update((member, None) for member in found if member)
        for member in members:
            for selector, place in member.needs or () if not member.in_header else ():
                if (others := self._index.find(selector)) and not any(other in members for other in others):
                    self.mistakes.add(place, f"'{selector}' is not in this graph. Add it, or remove it from needs.")
        for position, selector in enumerate(self.spec.exclude or ()):
            for member in self._find(selector, edges, "exclude", position):
                members.pop(member, None)
        return list(members)

    def _find(self, selector: str, edges: Edges, *keys: str | int) -> list[Member]:
        if not (found := self._index.find(selector, edges)):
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
        self.declared[member] = {}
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
                        self.declared[member][other] = _named_at(place)


@lru_cache(1)  # the needs of one line share it
def _named_at(place: Place) -> Need:
    return Need("", f"named in needs at {place}")


def _needs(header: Header) -> list[tuple[str, Place]] | None:
    return None if header.needs is None else [(need, header.place("needs", at)) for at, need in enumerate(header.needs)]
