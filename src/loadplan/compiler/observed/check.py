"""Says what each step of a run is expected to touch, and judges what it touches besides."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence

from loadplan.compiler.lineage.names import Key, database_of
from loadplan.compiler.lineage.survey import Survey
from loadplan.compiler.lineage.tracing import Lineage
from loadplan.compiler.observed.accesses import by_table, key_of, table_of
from loadplan.compiler.observed.confirmations import Confirmations
from loadplan.compiler.observed.graph import UNREAD, UNWRITTEN, GraphInputs, ObservedGraph, Verbs, fixes
from loadplan.compiler.observed.history import History, is_done
from loadplan.compiler.selectors import Member
from loadplan.engine.engine import Engine
from loadplan.model.errors import some
from loadplan.model.project import STATE_FOLDER
from loadplan.model.topology import UnresolvedError
from loadplan.model.touches import Expected, Observation
from loadplan.model.tree import Step
from loadplan.scenarios.program import Program, Programs
from loadplan.sql.lineage.uses import READS

Membership = tuple[ObservedGraph, Member]

MOST_FIXES = 10
_OR_DECLARE = "Or declare the table under 'reads' or 'writes' in each step that hides its use of it."


class ObservedOrder:
    """One run's OrderCheck. Only one thread may use it at a time."""

    def __init__(self, graphs: Sequence[GraphInputs], engine: Engine, programs: Programs, lineage: Lineage) -> None:
        running = {step.name: step for step in engine.tree.steps() if step.kind != "exception"}
        self._programs, self._nodes = programs, {node.name: node for node in engine.nodes}
        self._running, self._scopes, self._reader = running, engine.tree.scopes, lineage.programs
        self._memberships: dict[str, list[Membership]] = {}  # of each step, in every graph around it
        for graph in (ObservedGraph(inputs, running) for inputs in graphs):
            for member, top in graph.steps.items():
                for step in top.walk():
                    self._memberships.setdefault(step.name, []).append((graph, member))
        self._held: dict[Member, str] = {}  # would do harm if they ran now; each with the reason
        self._asked: set[str] = set()  # steps that are watched from start to end, and have touched nothing more
        self._confirmations = self._earlier_confirmations(graphs, lineage.survey)

    # What is expected

    def expected(self, step: Step, program: Program, is_whole: bool) -> Expected | None:
        if not (memberships := self._memberships.get(step.name)):
            return None
        if held := next((self._held[member] for _, member in memberships if member in self._held), None):
            return Expected(objection=held)
        parts = list(program.walk())
        if not (connections := {each.connection for each in parts if each.connection and each.script}):
            return None
        if self._confirmations and is_whole and _is_planned(program):
            if step.name in self._confirmations.steps:
                return None
            self._asked.add(step.name)
        allowed, *others = (graph.allowed(member) for graph, member in memberships)
        for other in others:
            allowed = {key: accesses & other[key] for key, accesses in allowed.items() if key in other}
        tables = {
            each.name: tuple((table_of(key, database), accesses) for key, accesses in allowed.items())
            for each, database in zip(connections, map(database_of, connections), strict=True)
        }
        is_unseen = any(graph.footprints[member].unseen for graph, member in memberships)
        fills, reads = [], []
        # A script with several transactions may empty a table in one and fill it in the next.
        if step.writes and is_whole and program.connection and _is_one_transaction(program):
            merged = (key for graph, member in memberships for key in graph.merged(member))
            fills = [table_of(key, database_of(program.connection)) for key in merged]
        if step.reads and is_whole and program.connection and _is_checked_once(program):
            database = database_of(program.connection)
            own = (graph.assumed_reads(member) for graph, member in memberships if graph.steps[member].is_leaf)
            reads = [table_of(key, database) for keys in own for key in keys if key.database == database]
        return Expected(tables, is_unseen or _declares(step, parts), fills=tuple(fills), reads=tuple(reads))

    def _earlier_confirmations(self, graphs: Sequence[GraphInputs], survey: Survey) -> Confirmations | None:
        """If all of a run's code is seen, its text and the catalogs at its start decide what each statement uses."""
        programs = self._programs.all()
        footprints = [footprint for inputs in graphs for footprint in inputs.footprints.values()]
        if (
            not any(map(_is_planned, programs))
            or survey.missing
            or self._programs.routes
            or any(footprint.unseen for footprint in footprints)
            or any(each.language in ("shell", "python") or ":name}" in each.text for each in programs)
            or any(each.declares for each in programs)
            or any(_declares(step, ()) for step in self._running.values())
        ):
            return None
        code = sorted(f"{each.text}{each.schemas}{each.connection and each.connection.identity}" for each in programs)
        expected = (repr((each.verbs, each.ignored)) for each in footprints)
        catalog = sorted(map(repr, survey.facts()))
        return Confirmations(survey.folder / STATE_FOLDER, (*code, *expected, *catalog))

    def confirm(self, succeeded: Iterable[str]) -> None:
        if self._confirmations:
            self._confirmations.add(self._asked.intersection(succeeded))

    # What is seen besides

    def review(self, seen: Observation) -> str | None:
        self._asked.discard(seen.step)
        news = self._news(seen)
        problems = [line for (graph, member), verbs in news.items() for line in self._problems(graph, member, verbs)]
        if not problems or seen.is_committed:
            for (graph, member), verbs in news.items():
                graph.accept(member, verbs)
        if not problems:
            return None
        shared = {
            key: verbs
            for (graph, member), found in news.items()
            for key, verbs in found.items()
            if verbs != UNWRITTEN and graph.sharers(member, {key: verbs})
        }
        summary = f"the database reports that {seen.step} {_describe(shared)}, which the order does not allow for."
        return "\n  ".join([summary, *problems])

    def _news(self, seen: Observation) -> dict[Membership, Verbs]:
        database, memberships = self._database(seen), self._memberships[seen.step]
        accesses, unread = by_table(seen.touches, database), {key_of(table, database) for table in seen.unread}
        found = {(graph, member): graph.news(member, accesses, unread) for graph, member in memberships}
        return {membership: verbs for membership, verbs in found.items() if verbs}

    def _database(self, seen: Observation) -> str:
        """A restart has not read the code of the steps that are done."""
        program = self._programs.steps.get(seen.step)
        for each in program.walk() if program else ():
            if each.connection and each.connection.name == seen.connection:
                return database_of(each.connection)
        try:
            context = self._scopes[self._running[seen.step].scope].context
            return database_of(self._reader.topology(context).connection(seen.connection))
        except UnresolvedError:  # the project has lost that connection, so no other step can be using it
            return seen.connection

    def _problems(self, graph: ObservedGraph, member: Member, news: Verbs) -> list[str]:
        if not (sharers := graph.sharers(member, news)):
            return []
        findings, history = graph.findings({member: news}), History(graph, self._nodes)
        if fixes(findings) and fixes(together := graph.refuse(member, news)):
            findings = together
        lines = fixes(findings)[:MOST_FIXES]
        for key, reader in history.readers_behind(member, news, findings):
            lines.append(f"{reader.name} reads {key} before it, and has not succeeded. Let it succeed first.")
        if not lines:
            return []
        reason = f"not run: it shares a table with {member.name}, and their order is wrong. See the error of that step."
        held = {*findings.lacking, *(sharers if findings.errors else ())}
        held.update(*map(findings.may_follow, findings.lacking), *map(findings.may_clean_up, findings.lacking))
        self._held |= dict.fromkeys(held - {member}, reason)
        if findings.lacking:
            lines.append(_OR_DECLARE)
        if early := [graph.steps[each].name for each in findings.lacking if each != member and history.has_begun(each)]:
            lines.append(f"{some(early)} started too early, so the restart will need: {_redo(early)}")
        for key, other in history.removers(news, sharers):
            lines.append(
                f"{other.name} may have removed rows from {key} that {member.name} needs. Put them back first."
            )
        return lines

    # A restart

    def resume(self, earlier: Iterable[tuple[Observation, bool]], redo: Callable[[list[str]], str]) -> str | None:
        involved: dict[ObservedGraph, set[Member]] = {}
        for seen, stands in earlier:
            for graph, member in self._memberships.get(seen.step, ()):
                involved.setdefault(graph, set()).add(member)
            node = self._nodes.get(seen.step) if seen.step in self._memberships else None
            if stands and node and (is_done(node) or node.state.progress):
                for (graph, member), verbs in self._news(seen).items():
                    graph.accept(member, verbs)
        for graph, members in involved.items():
            findings = graph.findings()
            if lines := fixes(findings)[:MOST_FIXES]:
                cause = "the order does not allow for the tables that the database saw in an earlier run."
                return "\n  ".join([cause, *lines])
            if stale := dict(History(graph, self._nodes).stale(findings, members)):
                then, first = next(iter(stale.items()))
                cause = f"{then} ran before {first}, and must run after it. Its rows may be wrong until it runs again"
                return f"{cause}{redo([*stale])}"
        return None


def _is_planned(program: Program) -> bool:
    """A script on a database whose witness reads plans, so that what it reports does not depend on the rows."""
    return bool(program.script and not program.bulk and program.connection and program.connection.path)


def _is_one_transaction(program: Program) -> bool:
    script = program.script
    return bool(script and not program.bulk and sum(map(script.changes, script.units())) == 1)


def _is_checked_once(program: Program) -> bool:
    """So that the witness gives one account of all that it reads."""
    script = program.script
    return bool(script and not program.bulk and sum(unit.mode != "preparation" for unit in script.units()) == 1)


def _declares(step: Step, programs: Iterable[Program]) -> bool:
    return step.reads is not None or step.writes is not None or any(each.declares for each in programs)


def _redo(steps: Iterable[str]) -> str:
    return " ".join(f"--redo {shlex.quote(name)}" for name in steps)


def _describe(news: Mapping[Key, list[str]]) -> str:
    tables: dict[str, list[str]] = {"writes": [], "reads": [], "does not read": []}
    for key, verbs in news.items():
        does = "does not read" if verbs == UNREAD else "reads" if READS.issuperset(verbs) else "writes"
        tables[does].append(str(key))
    return " and ".join(f"{does} {some(names)}" for does, names in tables.items() if names)
