"""A graph's children: which are in it, and which wait for which."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING

from msgspec.structs import replace

from loadplan.compiler.includes import Includes
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.tracing import Lineage, Placed
from loadplan.compiler.members import Build, Candidates
from loadplan.compiler.programs import ProgramReader
from loadplan.compiler.properties import Setting
from loadplan.compiler.selectors import Edges, Index, Member, is_closure, is_pattern
from loadplan.model.errors import Mistakes, Place
from loadplan.model.specs import StepSpec
from loadplan.model.tree import Scope, Step

if TYPE_CHECKING:
    from loadplan.compiler.observed.graph import GraphInputs
    from loadplan.compiler.order import Order
    from loadplan.compiler.reloads import PlannedGraph


class Graphs:
    """Builds the graphs of one plan. `select` and `exclude` come from the command line, and apply to all of them."""

    def __init__(
        self,
        lineage: Lineage,
        select: Sequence[str],
        exclude: Sequence[str],
        switches: Mapping[str, bool],
        doubts: Mistakes,
    ) -> None:
        """`doubts` gets the mistakes that concern only the order."""
        self.lineage, self.select, self.exclude, self.switches, self.doubts = lineage, select, exclude, switches, doubts
        self.catalog, self.mistakes = lineage.programs.catalog, lineage.programs.mistakes
        self.notes: list[str] = []
        self.unordered: list[Place] = []  # of the graphs that have a cycle
        self.left_out: set[str] = set()  # the names of the steps that the selection removes
        self.inputs: list[GraphInputs] = []  # of each graph that has an order
        self.planned: dict[str, PlannedGraph] = {}  # by name
        self.guarded: dict[str, Collection[Key]] = {}  # steps that go after their readers, each with those tables
        self.cleared: dict[str, list[Key]] = {}  # steps that were inferred to clear those tables before they are filled
        self._scopes: dict[tuple[str, str], Scope] = {}
        self._unmatched = dict.fromkeys(
            [*select, *exclude], "it selects among a graph's steps, and the plan has no graph."
        )

    def reading(self, programs: ProgramReader) -> "Graphs":
        """For a pinned plan, whose graphs select among its own version's scenarios."""
        graphs = copy(self)
        graphs.lineage, graphs.catalog = Lineage(programs, self.lineage.survey), programs.catalog
        graphs.lineage.inline = self.lineage.inline
        return graphs

    def children(
        self, name: str, spec: StepSpec, setting: Setting, build: Build, scopes: Mapping[str, Scope]
    ) -> tuple[Step, ...]:
        from loadplan.compiler.drivers import Drivers
        from loadplan.compiler.observed.graph import GraphInputs
        from loadplan.compiler.order import Order

        candidates = Candidates(self.catalog, self.mistakes, spec, setting, build)
        placed = {member: self._placed(member, setting, scopes) for member in candidates.declared}
        index, named = Index(placed), candidates.named()
        plain = (each for each in self.select if not (setting.in_handler or is_pattern(each) or is_closure(each)))
        chosen = {member for name in plain for member in index.find(name)}
        excluded = {member for selector in spec.exclude or () for member in index.find(selector)}
        includes = Includes(self.lineage.programs, placed, candidates.declared, named, chosen, excluded)
        here = Step("", "graph", spec.place(), connection=setting.connection), scopes[setting.scope]
        footprints = self.lineage.footprints(includes.remaining(), here, spec.ignore_tables or ())
        order = Order(footprints, candidates.declared, includes.sequences, self.doubts)
        listed = candidates.listed(order.edges)
        members = includes.without_repeats(listed, self.notes)
        drivers = Drivers(includes, order, listed, named | chosen)
        for absent, runners in includes.run_by.items():
            order.stand_in(absent, runners)
        planned, excluded_drivers = set(members), set[Member]()
        if not setting.in_handler and (self.select or self.exclude):
            members, excluded_drivers = self._narrow(members, order.edges, includes)
            planned -= drivers.unwanted(set(members))
            for member in planned.difference(members):
                names = [each.name for each in member.step.walk()] if member.step else [setting.full_name(member.name)]
                self.left_out.update(names)
        steps = {}
        for member in members:
            if step := member.step or build(StepSpec.at(member.place, run=member.name), setting):
                steps[member] = step
                step.settings = placed[member][0][0].settings
        switched_on = {member for member, step in steps.items() if self.switches.get(step.name, step.enabled)}
        edges = order.among(list(steps), switched_on, sure=not self.lineage.survey.missing)
        drivers.check(switched_on, excluded_drivers, self.doubts)
        self.unordered += [spec.place()] if len(edges) < len(steps) else []
        for member, needs in edges.items():
            steps[member].needs = tuple(replace(need, step=steps[other].name) for other, need in needs.items())
        if not setting.in_handler:
            self._guard(order, planned, steps, switched_on)
            self._note_planned(name, order, planned, steps, setting)
        if len(planned) > 1:
            found = footprints, candidates.declared, includes.sequences, includes.run_by
            whole = None if setting.in_handler else self.planned[name]
            self.inputs.append(GraphInputs(*found, planned, steps, switched_on, spec.ignore_tables or [], whole))
        return tuple(steps.values())

    def _note_planned(
        self, graph: str, order: "Order", planned: set[Member], steps: Mapping[Member, Step], setting: Setting
    ) -> None:
        from loadplan.compiler.reloads import PlannedGraph

        members, left_out = {}, set()
        for member in (member for member in order.edges if member in planned):
            step = steps.get(member, member.step)
            members[name := step.name if step else setting.full_name(member.name)] = member
            is_enabled = step.enabled if step else self.catalog[member.name].header.enabled is not False
            if member not in steps and self.switches.get(name, is_enabled):
                left_out.add(name)
        self.planned[graph] = PlannedGraph(order, members, left_out)

    def _guard(
        self, order: "Order", planned: set[Member], steps: Mapping[Member, Step], switched_on: set[Member]
    ) -> None:
        from loadplan.compiler.reader_guards import (
            check_clearing_steps,
            check_selection,
            check_staged_loads,
            earlier_readers,
        )

        earlier = earlier_readers(order, planned)
        check_selection(order, earlier, steps, self.doubts)
        check_clearing_steps(order, earlier, steps, switched_on, self.doubts)
        if switched_on != planned:
            check_staged_loads(order, earlier, planned, switched_on, self.doubts)
        for writer in (writer for writer in earlier if writer in steps):
            readers = dict.fromkeys(reader for listed in earlier[writer].values() for reader in listed)
            steps[writer].after_readers = tuple(steps[reader].name for reader in readers if reader in steps)
            self.guarded[steps[writer].name] = earlier[writer].keys()
        for clearer in {edge.first for edge in order.tables.clearing_edges if edge.strength == "inferred"}:
            if clearer in steps:
                keys = [key for key, role in order.tables.roles[clearer].items() if role in ("empty", "reset")]
                self.cleared[steps[clearer].name] = keys

    def _placed(self, member: Member, setting: Setting, scopes: Mapping[str, Scope]) -> list[Placed]:
        """Its steps. A scenario is not built until it is known to run, so a sketch of its step stands in."""
        if member.step:
            return [(step, scopes[step.scope]) for step in member.step.walk()]
        header, scope = self.catalog[member.name].header, scopes[setting.scope]
        sketch = Step(
            member.name, "run", member.place, scenario=member.name, connection=header.connection or setting.connection
        )
        if header.origin:
            sketch.transaction, sketch.refresh = header.transaction is not False, tuple(header.refresh or ())
            sketch.readers = header.readers
            sketch.reads, sketch.writes = (
                None if names is None else tuple(names) for names in (header.reads, header.writes)
            )
            if header.context in self.lineage.programs.files.spec.contexts:
                scope = self._scopes.setdefault((setting.scope, header.context), replace(scope, context=header.context))
        return [(sketch, scope)]

    def _narrow(self, members: list[Member], edges: Edges, includes: Includes) -> tuple[list[Member], set[Member]]:
        """Also returns the excluded drivers. A driver that its scripts have replaced is matched if nothing else is."""
        index, found, excluded = Index(members), {}, set[Member]()
        replaced = Index(each for each in includes.sequences if each in includes.run_by)
        for selector in (*self.select, *self.exclude):
            found[selector] = index.find(selector, edges)
            drivers = replaced.find(selector) if selector in self.exclude and not found[selector] else []
            excluded.update(drivers)
            if found[selector] or drivers:
                self._unmatched.pop(selector, None)
            elif selector in self._unmatched:
                self._unmatched[selector] = index.complaint(selector)
        kept = {member for selector in self.select for member in found[selector]} if self.select else set(members)
        kept -= {member for selector in self.exclude for member in found[selector]}
        kept.difference_update(includes.only_run_by(excluded))
        return [member for member in members if member in kept], excluded

    def finish(self) -> None:
        for selector, complaint in self._unmatched.items():
            self.mistakes.add(Place("--select" if selector in self.select else "--exclude", 0), complaint)
