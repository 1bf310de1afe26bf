"""The order of a graph: what `needs` declares, together with what its scripts' tables call for."""

from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise, product
from typing import get_args

from loadplan.compiler.comments import Claim, claims, share_a_table
from loadplan.compiler.lineage.footprints import FILLING_ROLES, Footprint
from loadplan.compiler.lineage.moves import moves
from loadplan.compiler.lineage.names import ROUTINE, Key
from loadplan.compiler.lineage.ordering import Ambiguity, Edge, Strength, Tables
from loadplan.compiler.lineage.table_objects import TableObjects
from loadplan.compiler.order_errors import OrderErrors
from loadplan.compiler.reach import tangled
from loadplan.compiler.selectors import Edges, Member, reach
from loadplan.compiler.sequences import IncludeOrder, NumberOrder, Sequences
from loadplan.model.errors import Mistakes
from loadplan.model.tree import Need

_RANK = {strength: rank for rank, strength in enumerate(get_args(Strength))}
_GIVES_WAY = frozenset({"numbers", "lifetime", "default", "wish"})


class Order:
    def __init__(
        self, footprints: Mapping[Member, Footprint], declared: Edges, sequences: Sequences, mistakes: Mistakes
    ) -> None:
        self.tables = Tables(footprints)
        self.errors = OrderErrors(self.tables, mistakes)
        self.declared = {member: declared[member] for member in footprints}
        self._includes, self._numbers = IncludeOrder(sequences), NumberOrder(footprints)
        self._objects = TableObjects(
            self.tables, self._is_listed, lambda first, then: first in reach([then], self.declared)
        )
        self._stand_ins: dict[Member, list[Member]] = {}
        self._has_unknown_readers = False  # a step has been asked to declare its reads
        self._build(idle=())

    def _is_listed(self, first: Member, then: Member) -> bool:
        by_includes = self._includes.says(first, then)
        return bool(by_includes or (self._numbers.says(first, then) and not self._includes.says(then, first)))

    def _build(self, idle: Collection[Member]) -> None:
        self.edges: Edges = {member: dict(needs) for member, needs in self.declared.items()}
        self._derived: list[Edge[Member]] = []  # all of `edges` that `needs` did not give, strongest first
        inferred = self._includes.applied_to(chain(self.tables.edges(idle), self._objects.edges))
        listed = (each.edges(self.tables, self._objects) for each in (self._includes, self._numbers))
        found = chain(self._numbers.applied_to(inferred, self.tables), *listed)
        for edge in sorted(found, key=lambda edge: (not edge.blocks, _RANK[edge.strength])):
            if edge.first is not edge.then and edge.first not in self.edges[edge.then]:
                self.edges[edge.then][edge.first] = Need("", edge.why, edge.blocks)
                self._derived.append(edge)
        self._overruled: list[Edge[Member]] = []  # edges by the numbers that would have closed a cycle
        if tangle := tangled(self.edges):
            self._untangle(tangle)
            self._derived = [edge for edge in self._derived if edge.first in self.edges[edge.then]]
        for absent, runners in self._stand_ins.items():
            self.stand_in(absent, runners)

    def _untangle(self, tangle: set[Member]) -> None:
        """In a cycle, `needs` beats what was inferred, and that beats the weaker edges."""
        weak = [edge for edge in self._derived if edge.strength in _GIVES_WAY and {edge.first, edge.then} <= tangle]
        for edge in weak:
            del self.edges[edge.then][edge.first]
        declaring = [member for member in self.edges if member in tangle and self.declared[member]]
        # Edges that `needs` alone contradict go first, or they would lead the search below to drop sound ones.
        for member in declaring:
            self._drop_contradictions(member, self.declared)
        # What a line states gives way only if the cycle is still there without the inferred edges.
        stated = {(edge.first, edge.then) for edge in self._derived if edge.strength == "stated"}
        for spared, member in product((stated, ()) if stated else ((),), declaring):
            needs, self.edges[member] = self.edges[member], {}
            self._drop_contradictions(member, self.edges, spared)
            self.edges[member] = needs
        for edge in weak:
            if edge.then not in self.edges[edge.first] and edge.then not in reach([edge.first], self.edges):
                self.edges[edge.then][edge.first] = Need("", edge.why, edge.blocks)
            elif edge.strength == "numbers":
                self._overruled.append(edge)

    def _drop_contradictions(
        self, member: Member, followed: Edges, spared: Collection[tuple[Member, Member]] = ()
    ) -> None:
        """Remove the derived edges that put `member` before a step which its needs lead to along `followed`."""
        for earlier in reach(self.declared[member], followed):
            if member not in self.declared[earlier] and (member, earlier) not in spared:
                self.edges[earlier].pop(member, None)

    def stand_in(self, absent: Member, runners: list[Member]) -> None:
        """Other members run the code of one that is left out, so whatever needs it must wait for them."""
        self._stand_ins[absent] = runners
        self.edges[absent] = self.edges[absent] | dict.fromkeys(runners, Need(""))

    def among(self, members: list[Member], switched_on: Collection[Member], *, sure: bool) -> Edges:
        """The needs of the members that are in the run. Unless `sure` of the catalogs, no open order is an error."""
        if idle := {edge.then for edge in self.tables.clearing_edges if edge.then not in switched_on}:
            self._build(idle - self._stand_ins.keys())
        needs = between(members, self.edges)
        self._check_declarations(members, switched_on, sure)
        try:
            ordered = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            self.errors.cycle(error.args[1], needs, self.declared)
            return {}
        rivals = list(self.tables.rivals(ordered))
        if sure and self._agrees_with(self._numbered_signs(), switched_on):
            self._check_open_pairs(ordered, rivals, switched_on)
            self._agrees_with(self._other_signs(), switched_on)
        for key, writers in rivals:
            # All follow one order of the whole graph, so running them one at a time can close no cycle.
            for first, then in pairwise(writers):
                needs[then].setdefault(first, Need("", f"which also writes {key}; either may go first", blocks=False))
        return needs

    def _check_declarations(self, members: list[Member], switched_on: Collection[Member], sure: bool) -> None:
        footprints = self.tables.footprints
        users = [each for each in members if not all(key.name.endswith(ROUTINE) for key in footprints[each].verbs)]
        for member in (member for member in members if member in switched_on):
            footprint = footprints[member]
            for place, message in footprint.unknown if sure else ():
                self.errors.mistakes.add(place, message)
            if not footprint.unseen or (len(members) == 1 and member.step and member.step.children):
                continue
            missing = set(footprint.undeclared)
            # What one script of a container states in its header says nothing of the others.
            if member.needs is not None and not member.in_header:
                missing.discard("reads")
            # Where no other step uses a table, `writes` could order nothing.
            if "reads" not in missing and users in ([], [member]):
                missing.clear()
            if missing:
                self.errors.unseen(member, missing)
                self._has_unknown_readers |= "reads" in missing

    def _numbered_signs(self) -> Iterator[Claim]:
        """The numbers that an inferred edge contradicts, or else a way through scripts that have no number."""
        inferred = [edge for edge in self._derived if edge.strength == "inferred"]
        earlier: dict[Member, list[Member]] = {}
        for edge in inferred if self._overruled else ():
            earlier.setdefault(edge.then, []).append(edge.first)
        pairs = [(edge.then, edge.first) for edge in inferred if self._numbers.expects(edge.then, edge.first)]
        for low, high in pairs or (edge[:2] for edge in self._overruled if edge.then in reach([edge.first], earlier)):
            if self._numbers.expects(low, high):
                yield Claim(low, high, high, f"the numbers put {low.name} first")

    def _other_signs(self) -> Iterator[Claim]:
        yield from claims(self.tables.footprints)
        for first, then, _, strength, _, _, key in self._derived:  # `then` may be a writer that also reads the table
            if key and strength == "inferred" and self.tables.old_rows.is_meant_to_go_first(first, then, key):
                yield Claim(then, first, then, f"{then.name} seems to need the old rows of {key}")

    def _agrees_with(self, signs: Iterator[Claim], switched_on: Collection[Member]) -> bool:
        """Reports each sign that the order contradicts or leaves open, unless a line, include or number decides."""
        stated = {member: [*needs] for member, needs in self.declared.items()}
        for edge in (edge for edge in self._derived if edge.strength == "stated"):
            stated[edge.then].append(edge.first)
        footprints, asked = self.tables.footprints, {frozenset(each[:2]) for each in self.tables.ambiguities}
        agrees = True
        for claim in (each for each in signs if each.first in switched_on and each.then in switched_on):
            first, then = claim[:2]
            if self._is_listed(then, first) or then in reach([first], stated):
                continue
            is_shared = share_a_table(footprints[first], footprints[then]) and frozenset((first, then)) not in asked
            is_reversed = then in reach([first], self.edges)
            if is_reversed or (is_shared and first not in reach([then], self.edges)):
                need = self.edges[first].get(then, Need("", "by way of other steps"))
                self.errors.against_sign(claim, need.why if is_reversed else None)
                agrees = False
        return agrees

    def _is_unconfirmed(self, first: Member, then: Member, switched_on: Collection[Member]) -> bool:
        return first in switched_on and then in switched_on and first not in reach([then], self.declared)

    def decided(self) -> Edges:
        """The edges that settle the order of rows. A wish holds only by chance, so it settles nothing."""
        edges = {member: dict(needs) for member, needs in self.edges.items()}
        for edge in (edge for edge in self._derived if edge.strength in ("default", "wish") or not edge.settles):
            del edges[edge.then][edge.first]
        return edges

    def _check_open_pairs(
        self, ordered: list[Member], rivals: list[tuple[Key, list[Member]]], switched_on: Collection[Member]
    ) -> None:
        pairs = [
            (key, list(self._must_be_ordered(key, [writer for writer in writers if writer in switched_on])))
            for key, writers in rivals
        ]
        ambiguities = [
            each for each in self.tables.ambiguities if each.writer in switched_on and each.reader in switched_on
        ]
        conflicts = [(key, a, b) for key, a, b in self.tables.conflicts if a in switched_on and b in switched_on]
        changes = [pair for pair in self._objects.pairs if pair[0].step in switched_on and pair[1] in switched_on]
        if not ambiguities and not conflicts and not changes and not any(listed for _, listed in pairs):
            return
        paths, reported = _Paths(between(ordered, self.decided()), ordered), set()
        for change, other in changes:
            if not (paths.leads(change.step, other) or paths.leads(other, change.step)):
                self.errors.table_object(change, other)
        for key, listed in pairs:
            for first, then in listed:
                if not paths.leads(first, then) or self._clears_unread_rows(key, first, then, paths, switched_on):
                    self.errors.writers(key, first, then)
                    reported |= {first, then}
                    break
            else:
                self._check_overwritten(key, listed, switched_on)
        asked = {key for key, listed in pairs if any(reported.issuperset(pair) for pair in listed)}
        for key, first, then in conflicts:
            if key not in asked and not (paths.leads(first, then) or paths.leads(then, first)):
                self.errors.writers(key, first, then)
                asked.add(key)
            elif key.name.endswith(ROUTINE) and key not in asked:
                pair = (first, then) if paths.leads(first, then) else (then, first)
                self._check_overwritten(key, [pair], switched_on)
        certain = _Paths(between(ordered, self._without_presumed_clearing()), ordered)
        # The line that orders the writers often settles the readers too.
        by_writer: dict[Member, list[Ambiguity[Member]]] = {}
        moved = set(self._check_moves(paths, switched_on))
        for each in (each for each in ambiguities if each.writer not in reported and each not in moved):
            by_writer.setdefault(each.writer, []).append(each)
        for writer, found in by_writer.items():
            undecided = [
                each
                for each in found
                if not paths.leads(each.reader, writer)
                and not (certain if self.tables.may_clean_up(writer, each.key) else paths).leads(writer, each.reader)
            ]
            if undecided and (tie := self._tie_by_other_table(undecided, paths)):
                self.errors.split(*tie, is_stage=self.tables.is_stage(tie[0], switched_on))
            elif undecided:
                is_stage = all(self.tables.is_stage(each, switched_on) for each in undecided)
                self.errors.readers(undecided, are_all=self._are_all_readers(undecided, paths), is_stage=is_stage)
            for each in (each for each in found if paths.leads(writer, each.reader)):
                self._check_copy(each, ordered, paths, switched_on)

    def _check_moves(self, paths: "_Paths", switched_on: Collection[Member]) -> Iterator[Ambiguity[Member]]:
        """Gives the pairs that are not to be asked about one by one, since the answers could split a move."""
        for move in (move for move in moves(self.tables) if all(each in switched_on for each in move[:3])):
            copier, deleter, reader, source, target = move
            is_outside = paths.leads(deleter, reader) or paths.leads(reader, copier) or paths.leads(deleter, copier)
            if not is_outside and not (self._is_listed(copier, reader) and self._is_listed(reader, deleter)):
                if paths.leads(copier, deleter):
                    self.errors.move(move, self.declared)
                yield from (Ambiguity(deleter, reader, source), Ambiguity(copier, reader, target))

    def _without_presumed_clearing(self) -> Edges:
        """That other steps wait for a clean-up does not show that the rows which it clears can be thrown away."""
        edges, tables = self.decided(), self.tables
        written = {(each.writer, each.key) for each in tables.ambiguities}
        clearers = {writer for writer, key in written if tables.may_clean_up(writer, key)}
        for edge in (edge for edge in self._derived if edge.strength == "inferred" and edge.first in clearers):
            if not self._numbers.says(edge.first, edge.then):
                edges[edge.then].pop(edge.first, None)
        return edges

    def _tie_by_other_table(
        self, undecided: list[Ambiguity[Member]], paths: "_Paths"
    ) -> tuple[Ambiguity[Member], Key] | None:
        """A table that is not in question, and for which the writer must go before one of these readers."""
        writer, asked = undecided[0].writer, {each.key for each in undecided}
        for edge in (edge for edge in self._derived if edge.first is writer and edge.strength == "inferred"):
            for each in undecided if edge.key and edge.key not in asked else ():
                is_tied = edge.then is each.reader or paths.leads(edge.then, each.reader)
                if edge.key and is_tied and self.tables.may_clean_up(writer, each.key):
                    return each, edge.key
        return None

    def _clears_unread_rows(
        self, key: Key, filler: Member, clearer: Member, paths: "_Paths", switched_on: Collection[Member]
    ) -> bool:
        """`readers: before` puts a clean-up after the fill, which is right only if a reader runs in between."""
        tables = self.tables
        if tables.side(clearer, key) != "before" or not tables.clears(clearer, key):
            return False
        readers = [reader for reader in tables.readers.get(key, ()) if reader not in (filler, clearer)]
        if tables.writers[key][filler] not in FILLING_ROLES or not readers:
            return False
        are_all_earlier = all(paths.leads(reader, filler) for reader in readers)
        return are_all_earlier and self._is_unconfirmed(filler, clearer, switched_on)

    def _are_all_readers(self, undecided: list[Ambiguity[Member]], paths: "_Paths") -> bool:
        """Whether a `readers` line would move no others. It leaves an earlier writer of the table where it is."""
        if self._has_unknown_readers:
            return False
        writer, named = undecided[0].writer, {(each.reader, each.key) for each in undecided}
        if any(self.tables.old_rows.may_back_up(*each) for each in undecided):
            return False  # the table's next reader will want the new rows
        return all(
            (reader, key) in named or (reader in self.tables.writers[key] and paths.leads(reader, writer))
            for reader, key in self.tables.readers_moved_by_a_line(writer)
        )

    def _check_copy(
        self, pair: Ambiguity[Member], ordered: list[Member], paths: "_Paths", switched_on: Collection[Member]
    ) -> None:
        """A copy that is made between the load of its original and a comparison of the two leaves no difference."""
        copier, old_rows = pair.writer, self.tables.old_rows
        if not (original := old_rows.copied_table(copier)):
            return
        roles = self.tables.writers.get(original, {})
        inferred = {edge.first for edge in self._derived if edge.then is copier and edge.strength == "inferred"}
        loads = [each for each in ordered if each in inferred and roles.get(each) in FILLING_ROLES]
        # Where the reader also has the original's original, the numbers may count generations of copies.
        sources = self.tables.footprints[pair.reader].sources()
        is_numbered = (
            self._numbers.says(load, copier) and old_rows.copied_table(load) not in sources for load in loads
        )
        if not loads or any(is_numbered) or not all(self._is_unconfirmed(load, copier, switched_on) for load in loads):
            return
        has_twin = any(paths.leads(loads[-1], other) for other in old_rows.other_copiers(*pair))
        # Of equal copies only one is asked about at a time, since its answer may settle the others.
        if old_rows.equal_table(*pair) or (has_twin and self.errors.mistakes.is_new("copies", original, pair.reader)):
            first = next(each for each in ordered if each is loads[0] or roles.get(each) in ("empty", "reset"))
            self.errors.equal_tables(pair, original, first, loads[-1])

    def _check_overwritten(self, key: Key, pairs: list[tuple[Member, Member]], switched_on: Collection[Member]) -> None:
        """A reader waits for all writers, but gets only the last one's rows if that replaces an earlier one's."""
        roles = self.tables.writers[key]
        for first, then in pairs:
            replaces_rows = roles[first] in FILLING_ROLES and roles[then] in ("rebuild", "reload")
            if not replaces_rows and not (self.tables.defines(first, key) and self.tables.defines(then, key)):
                continue
            inferred = {edge.then for edge in self._derived if edge.first is then and edge.strength == "inferred"}
            for reader in self.tables.readers.get(key, ()):
                is_open = reader in inferred and reader not in roles and not self._numbers.says(then, reader)
                if is_open and self._is_unconfirmed(then, reader, switched_on):
                    self.errors.overwritten(key, first, then, reader)

    def _must_be_ordered(self, key: Key, writers: list[Member]) -> Iterator[tuple[Member, Member]]:
        """If each of these pairs is in order, so are all writers whose order matters."""
        barrier: list[Member] = []  # the latest writer that commutes with none
        since: list[Member] = []
        for then in (writer for writer in writers if not self.tables.is_indifferent(writer, key)):
            if self.tables.commutes(then, key):
                yield from ((first, then) for first in barrier)
                since.append(then)
            else:
                yield from ((first, then) for first in since or barrier)
                barrier, since = [then], []


class _Paths:
    def __init__(self, needs: Edges, ordered: list[Member]) -> None:
        self._needs, self._position = needs, {member: at for at, member in enumerate(ordered)}

    def leads(self, first: Member, then: Member) -> bool:
        """Whether `then` waits for `first`. No way between them passes through what is placed before `first`."""
        if first not in self._position:
            return False
        seen, stack, start = {then}, [then], self._position[first]
        while stack:
            if first in (earlier := self._needs[stack.pop()]):
                return True
            found = [other for other in earlier if other not in seen and self._position[other] > start]
            seen.update(found)
            stack += found
        return False


def between(members: list[Member], edges: Edges) -> Edges:
    inside = set(members)
    return {member: _nearest(member, inside, edges) for member in members}


def _nearest(member: Member, inside: set[Member], edges: Edges) -> dict[Member, Need]:
    """Order that passes through a member left out still holds."""
    found = {other: need for other, need in edges[member].items() if other in inside}
    absent = [other for other, need in edges[member].items() if other not in inside and need.blocks]
    seen = set(absent)
    for between in absent:
        for other in (other for other, need in edges[between].items() if need.blocks):
            if other not in inside and other not in seen:
                seen.add(other)
                absent.append(other)
            elif other in inside and other is not member and not (other in found and found[other].blocks):
                found[other] = Need("", f"by way of {between.name}, which is left out")
    return found
