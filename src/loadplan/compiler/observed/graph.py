"""Orders one graph again with what its steps were seen to do, and compares that with the order that is running."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import combinations

from msgspec import Struct
from msgspec.structs import replace

from loadplan.compiler.lineage.declarations import is_among
from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import ROUTINE, Key
from loadplan.compiler.lineage.ordering import Ambiguity
from loadplan.compiler.observed.accesses import Allowed, allowed_by, as_verbs
from loadplan.compiler.order import Order, between
from loadplan.compiler.order_errors import OrderErrors, choice, need_to_add
from loadplan.compiler.reader_guards import check_selection, earlier_readers
from loadplan.compiler.reloads import PlannedGraph, Reloads
from loadplan.compiler.selectors import Edges, Member, reach
from loadplan.compiler.sequences import Sequences
from loadplan.model.errors import Mistakes, Place
from loadplan.model.touches import Access, adds_no_rows
from loadplan.model.tree import Need, Step
from loadplan.sql.lineage.uses import READS

Verbs = dict[Key, list[str]]
# The news of a declared read that did not happen. Like an index, the step then waits but settles no order of rows.
UNREAD = ["annotate"]
UNWRITTEN: list[str] = []  # the news of a trigger's write that did not happen


class GraphInputs(Struct, eq=False):
    """All that a graph's order was found from."""

    footprints: Mapping[Member, Footprint]
    declared: Edges
    sequences: Sequences
    run_by: Mapping[Member, list[Member]]
    planned: set[Member]  # before any selection
    steps: Mapping[Member, Step]
    switched_on: set[Member]
    ignore_tables: list[str]
    whole: PlannedGraph | None  # None in a handler


class Findings(Struct):
    """What the rules say of some footprints, and where the running order falls short of that."""

    edges: Edges  # that settle the order of rows
    lacking: Edges
    errors: set[str]
    earlier_readers: Mapping[Member, Mapping[Key, list[Member]]]
    stated: set[tuple[Member, Member]] = set()  # the pairs that a `readers` line puts in order
    presumed: set[tuple[Member, Member]] = set()  # dynamic SQL that is only taken to fill a table, with a reader

    def may_follow(self, then: Member) -> list[Member]:
        """Those that only a `readers` line puts before it. That line was chosen for the readers that were known."""
        return [first for first in self.lacking[then] if (first, then) in self.stated]

    def may_clean_up(self, then: Member) -> list[Member]:
        """Those that go before it only because a declared write counts as filling a table."""
        return [first for first in self.lacking[then] if (first, then) in self.presumed - self.stated]


class _Errors(OrderErrors):
    """A `readers` line is about the tables that a step is known to write, so only `needs` helps with the others."""

    def readers(self, undecided: list[Ambiguity[Member]], *, are_all: bool, is_stage: bool) -> None:
        for each in undecided:
            super().readers([each], are_all=False, is_stage=is_stage)


class ObservedGraph:
    def __init__(self, inputs: GraphInputs, running: Mapping[str, Step]) -> None:
        """A restart keeps its steps, so `running` may lack some that the graph has now, or have their old names."""
        self._inputs, self.footprints = inputs, dict(inputs.footprints)
        self.steps = {member: running[step.name] for member, step in inputs.steps.items() if step.name in running}
        if renamed := [(member, step) for member, step in inputs.steps.items() if member not in self.steps]:
            taken = {step.name for step in inputs.steps.values()}
            by_code = {(each.scenario, each.place): each for each in running.values() if each.name not in taken}
            self.steps |= {
                member: found for member, step in renamed if (found := by_code.get((step.scenario, step.place)))
            }
        self._patterns = [pattern.lower() for pattern in inputs.ignore_tables]
        self._allowed: dict[Member, Allowed] = {}
        self._refused: dict[Member, Verbs] = {}  # the news of the steps that have failed for it

    def allowed(self, member: Member) -> Allowed:
        if member not in self._allowed:
            self._allowed[member] = allowed_by(self.footprints[member])
        return self._allowed[member]

    def merged(self, member: Member) -> list[Key]:
        """The tables that it is taken to fill in an unknown way, as with a declared write."""
        return [key for key, verbs in self.footprints[member].verbs.items() if _only_merges(verbs)]

    def assumed_reads(self, member: Member) -> list[Key]:
        """The tables that only a declaration says it reads, and that another member writes."""
        footprint = self._inputs.footprints[member]
        tables = (key for key in footprint.reads() if key in footprint.declared_reads and ROUTINE not in key.name)
        return [key for key in tables if self.sharers(member, {key: ["read"]})]

    def news(self, member: Member, seen: Mapping[Key, set[Access]], unread: Collection[Key]) -> Verbs:
        """Where the member's footprint is wrong."""
        allowed = self.allowed(member)
        extra = {key: accesses.difference(allowed.get(key, ())) for key, accesses in seen.items()}
        unfilled = {key: seen[key] for key in self.merged(member) if adds_no_rows(seen.get(key, ()))}
        extra |= unfilled
        news = {key: as_verbs(found) for key, found in extra.items() if found and not is_among(key, self._patterns)}
        footprint = self.footprints[member]
        # A declared write is taken to set off the table's insert triggers.
        unwritten = (key for key in footprint.roles() if footprint.via.get(key) in unfilled and key not in seen)
        unused = {key: UNWRITTEN for key in unwritten if key.database and key not in footprint.declared_writes}
        return unused | {key: UNREAD for key in self.assumed_reads(member) if key in unread} | news

    def accept(self, member: Member, news: Verbs) -> None:
        self.footprints[member] = _extended(self.footprints[member], news)
        self._allowed.pop(member, None)
        self._refused.pop(member, None)
        for key in news:
            self._users.setdefault(key, set()).add(member)

    def sharers(self, member: Member, news: Verbs) -> set[Member]:
        """The other members that use one of these tables, if they or this one write it."""
        return {
            other
            for key, verbs in news.items()
            for other in self._users.get(key, set()) - {member}
            if not READS.issuperset((*verbs, *self.footprints[other].verbs[key]))
        }

    @cached_property
    def _users(self) -> dict[Key, set[Member]]:
        users: dict[Key, set[Member]] = {}
        for member, footprint in self.footprints.items():
            for key in footprint.verbs:
                users.setdefault(key, set()).add(member)
        return users

    def refuse(self, member: Member, news: Verbs) -> Findings:
        """The findings with the news of all refused steps, so that their errors' lines can be pasted together."""
        self._refused[member] = news
        return self.findings(self._refused)

    def findings(self, news: Mapping[Member, Verbs] | None = None) -> Findings:
        """With this news too. What the code alone gives rise to is left out: that is the compiler's matter."""
        changed = {member: _extended(self.footprints[member], verbs) for member, verbs in (news or {}).items()}
        found, known = self._find(self.footprints | changed), self._of_the_code
        lacking = {
            then: new
            for then, needs in found.lacking.items()
            if (new := {first: need for first, need in needs.items() if first not in known.lacking.get(then, ())})
        }
        return replace(found, lacking=lacking, errors=found.errors - known.errors)

    @cached_property
    def _of_the_code(self) -> Findings:
        return self._find(self._inputs.footprints)

    def _order(self, footprints: Mapping[Member, Footprint], mistakes: Mistakes) -> Order:
        order = Order(footprints, self._inputs.declared, self._inputs.sequences, mistakes)
        order.errors = _Errors(order.tables, mistakes)
        for absent, runners in self._inputs.run_by.items():
            order.stand_in(absent, runners)
        return order

    def _lacking_in_plan(self, footprints: Mapping[Member, Footprint], mistakes: Mistakes) -> Edges:
        """Judges the graph as it is without the selection, and the reloads that the selection splits."""
        if not (whole := self._inputs.whole) or not whole.left_out:
            return {}
        running = {name for name, member in whole.members.items() if member in self._inputs.switched_on}
        members = [member for name, member in whole.members.items() if name in running or name in whole.left_out]
        order, planned = self._order(footprints, mistakes), self._order(self._inputs.footprints, Mistakes())
        if not order.among(members, set(members), sure=True):  # a cycle
            return {}
        leaves = tuple(Step(name, "run", whole.members[name].place) for name in running)
        graphs = {"": PlannedGraph(order, whole.members, whole.left_out)}
        Reloads(Step("", "graph", Place(""), leaves), graphs, {"", *running}, lambda _: {}).check(mistakes)
        return self._not_among(_only_blocking(between(members, order.decided())), _only_blocking(planned.edges))

    def _find(self, footprints: Mapping[Member, Footprint]) -> Findings:
        inputs, mistakes, members = self._inputs, Mistakes(), list(self.steps)
        order = self._order(footprints, mistakes)
        if not (needs := order.among(members, inputs.switched_on, sure=True)):  # a cycle
            return Findings({}, {}, {each.message for each in mistakes.found}, {})
        earlier = earlier_readers(order, inputs.planned)
        check_selection(order, earlier, inputs.steps, mistakes)
        edges = _only_blocking(between([member for member in members if member in inputs.switched_on], order.decided()))
        lacking = self._not_among(edges, self._blocking)
        for then, firsts in self._lacking_in_plan(footprints, mistakes).items():
            lacking[then] = lacking.get(then, {}) | firsts
        for key, first, then in self._overlapping(order, needs):
            lacking.setdefault(then, {}).setdefault(first, Need("", f"which also writes {key}"))
        stated = {(edge.first, edge.then) for edge in order.tables.as_stated()}
        pairs = ((first, then) for then, firsts in lacking.items() for first in firsts)
        presumed = {(first, then) for first, then in pairs if _is_taken_to_fill(footprints[first], footprints[then])}
        return Findings(edges, lacking, {each.message for each in mistakes.found}, earlier, stated, presumed)

    def _overlapping(self, order: Order, needs: Edges) -> Iterator[tuple[Key, Member, Member]]:
        """Writers whose order is free must still run one at a time, if one looks at what the table holds."""
        footprints, original = order.tables.footprints, self._inputs.footprints
        for key, writers in order.tables.rivals(member for member in needs if member in self._inputs.switched_on):
            if all(footprints[each].verbs.get(key) == original[each].verbs.get(key) for each in writers):
                continue
            waits_for = {each: reach([each], self._waiting) for each in writers if order.tables.commutes(each, key)}
            for first, then in combinations(waits_for, 2):
                looks = footprints[first].reads_rows(key) or footprints[then].reads_rows(key)
                if looks and first not in waits_for[then] and then not in waits_for[first]:
                    yield (key, then, first) if then in reach([first], needs) else (key, first, then)

    @staticmethod
    def _not_among(edges: Edges, running: Mapping[Member, Collection[Member]]) -> Edges:
        lacking: Edges = {}
        for then, firsts in edges.items():
            if indirect := [first for first in firsts if first not in running[then]]:
                before = reach([then], running)
                lacking[then] = {first: firsts[first] for first in indirect if first not in before}
        return {then: firsts for then, firsts in lacking.items() if firsts}

    @cached_property
    def _blocking(self) -> dict[Member, set[Member]]:
        return self._running_edges(only_blocking=True)

    @cached_property
    def _waiting(self) -> dict[Member, set[Member]]:
        return self._running_edges(only_blocking=False)

    def _running_edges(self, *, only_blocking: bool) -> dict[Member, set[Member]]:
        members = {step.name: member for member, step in self.steps.items()}
        return {
            member: {members[n.step] for n in step.needs if n.step in members and (n.blocks or not only_blocking)}
            for member, step in self.steps.items()
        }


def _only_blocking(edges: Edges) -> Edges:
    return {then: {first: need for first, need in needs.items() if need.blocks} for then, needs in edges.items()}


def fixes(findings: Findings) -> list[str]:
    """One paragraph for each line to add."""
    return [*sorted(findings.errors), *(_fix(then, findings) for then in findings.lacking)]


def _fix(then: Member, findings: Findings) -> str:
    needs = findings.lacking[then]
    lines = [f"{then.name} must run after {_reasons(needs.items())}. {need_to_add(then, *needs)}"]
    if reverse := [choice(then, first) for first in findings.may_follow(then)]:
        lines += ["Or, if 'readers' is not meant for this pair:", *reverse]
    if reverse := [choice(then, first) for first in findings.may_clean_up(then)]:
        lines += ["Or, if the declared write only tidies up after the load:", *reverse]
    return "\n  ".join(lines)


def _reasons(needs: Iterable[tuple[Member, Need]]) -> str:
    return ", and after ".join(f"{first.name}, {need.why}" for first, need in needs)


def _extended(footprint: Footprint, news: Verbs) -> Footprint:
    verbs = dict(footprint.verbs)
    for key, added in news.items():
        known = verbs.get(key, [])
        if _only_merges(known):  # that allows all else, so the news is that it does not fill the table
            known = [verb for verb in known if verb in READS]
        verbs[key] = UNREAD if added in (UNREAD, UNWRITTEN) else [*known, *added]
    line = footprint.readers_line
    sides = {key: line for key, added in news.items() if line and added != UNREAD and not READS.issuperset(added)}
    return replace(footprint, verbs=verbs, readers=sides | footprint.readers)


def _is_taken_to_fill(writer: Footprint, reader: Footprint) -> bool:
    shared = writer.declared_writes.intersection(reader.reads())
    return bool(writer.scripts) and any(_only_merges(writer.verbs.get(key, [])) for key in shared)


def _only_merges(verbs: list[str]) -> bool:
    return [verb for verb in verbs if verb not in READS] == ["merge"]
