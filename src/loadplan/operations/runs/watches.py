"""Pairs of steps that have to find the same rows in a table, for a watermark or a clean-up to pass the loaded rows."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property

from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key, database_of
from loadplan.compiler.programs import ProgramReader
from loadplan.engine.nodes import Node, in_order
from loadplan.model.states import SUCCEEDED
from loadplan.operations.runs.consumers import Change, changes_of, chosen_rows, consumes
from loadplan.operations.runs.followers import (
    highest_values,
    highest_values_in,
    kept_by_refresh,
    tables_emptied,
    tables_filled,
    tables_read,
)
from loadplan.operations.runs.value_bounds import Derivations
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.runner.arrivals import Harm, Point, Watch
from loadplan.scenarios.program import Program
from loadplan.sql.conditions import goes_by_age, names_in
from loadplan.sql.statements import Statement

# Lineage knows tables, but not columns.
_LOWER_LIMIT = re.compile(r"(?i)\b([a-z_]\w*)[\"`]?\s*>=?\s*(?:\(|'?\$\{|\w+\s*[(.])")
_UPPER_LIMIT = re.compile(r"(?i)(\w+)[\"`]?\s*(?:<(?!>)|\bbetween\b)|\}'?\s*>=?\s*(?:\w+\.)?(\w+)")
_CONSTANT_ROWS = re.compile(r"(?i)\binto\s+[\w.\"`]*?(\w+)[\"`]?\s*(?:\([^()]*\)\s*)?\bvalues\b")


class Watches:
    """Those of a whole plan, whichever of its steps have run."""

    def __init__(self, workload: Workload, root: Node, code: ProgramReader) -> None:
        self.tree, self._code = workload.tree, code
        self.nodes = {node.name: node for node in _in_run_order(root)}
        self.loaders = {loader.name: loader for loader in workload.loaders}
        self._derivations = Derivations(self.tree)
        self.derived_from = cache(self._derivations.outputs)
        self._staging = {table for loader in workload.loaders for table in loader.effect.replaces}
        self._readers = defaultdict[Key, list[Loader]](list)
        for loader in workload.loaders:
            for table in loader.effect.inputs:
                self._readers[table].append(loader)
        self._chain = cache(self._find_chain)
        self._order = list(self.nodes.values())
        self._position = {name: at for at, name in enumerate(self.nodes)}
        self._changes = cache(self._find_changes)

    def __iter__(self) -> Iterator[Watch]:
        yield from self.after_loaders()
        yield from self._within_scripts()
        yield from self.before_loaders()
        yield from self._between_loaders()

    def after_loaders(self) -> Iterator[Watch]:
        """A step removes or marks rows of a loader's source, or moves its watermark to the source's highest value."""
        # By the table's name: the loaders that have read it since the plan itself last put rows there.
        readers = defaultdict[str, dict[tuple[Loader, Key], None]](dict)
        for node in self.nodes.values():
            for name, query, column, source in self._refreshed_maxima(node):
                kept = kept_by_refresh(self.tree, node.step, name)
                for loader, table in readers[source]:
                    if self._uses_kept(loader, node, kept):
                        yield from _watch(self._point(loader), Point(node, name), query, table, column, "passes")
            if not (step := self.loaders.get(node.name)):
                continue
            effect = step.effect
            if program := self._program(step):
                for emptied in sorted(effect.replaces & effect.clears):
                    for loader, table in readers[emptied.name.lower()]:
                        if table == emptied:
                            yield from _watch(self._point(loader), Point(node), program, table, None, "removes")
                for change in self._changes(step):
                    for loader, table in readers[change.rows.table]:
                        if table in effect.writes - effect.replaces - effect.appends:
                            yield from self._consumed(loader, self._statements(loader), step, change, table)
                for column, source in highest_values(program):
                    for loader, table in readers[source]:
                        if table in effect.sources and self._goes_by(loader, effect.writes):
                            yield from _watch(self._point(loader), Point(node), program, table, column, "passes")
            for table in effect.sources - effect.writes:
                readers[table.name.lower()][step, table] = None
            for table in effect.replaces | effect.appends:
                readers[table.name.lower()] = {each: None for each in readers[table.name.lower()] if each[1] != table}

    def _within_scripts(self) -> Iterator[Watch]:
        """The same, for two statements of a script that commits in between."""
        for step in self.loaders.values():
            program = self._program(step)
            if not program or not program.script or len(units := program.script.units()) < 2:
                continue
            statements, filled = program.script.statements, tables_filled(program.text)
            loads = {
                at: tables_read(each.text)
                for at, each in enumerate(statements)
                if each.action in ("insert", "merge", "create_as")
            }
            for table in sorted(each for each in step.effect.sources if each.name.lower() not in filled):
                readers = [at for at, read in loads.items() if table.name.lower() in read]
                through_view = [at for at, read in loads.items() if read - filled]
                if (reader := min(readers or through_view, default=None)) is not None:
                    start = next(unit.stop for unit in units if reader < unit.stop)
                    yield from (replace(each, reader=reader) for each in self._from(start, step, program, table))

    def _from(self, start: int, step: Loader, program: Program, table: Key) -> Iterator[Watch]:
        """The script's statements from `start` on that take the rows which its earlier ones have loaded."""
        statements, point, name = self._statements(step), self._point(step), table.name.lower()
        for at in range(start, len(statements)):
            text = statements[at].text
            if name in tables_emptied(text):
                yield from _watch(point, point, program, table, None, "removes", at)
            for column in (column for column, source in highest_values_in(text) if source == name):
                if self._goes_by(step, [each for each in step.effect.writes if each.name.lower() in names_in(text)]):
                    yield from _watch(point, point, program, table, column, "passes", at)
        for change in self._changes(step):
            if change.rows.table == name and change.statement is not None and change.statement >= start:
                yield from self._consumed(step, statements[: change.statement], step, change, table)

    def _consumed(
        self, loader: Loader, loading: list[Statement], step: Loader, change: Change, table: Key
    ) -> Iterator[Watch]:
        """An UPDATE or DELETE in `step` may take rows of the table that the `loading` statements have not seen."""
        if table in loader.limits and table not in loader.effect.inputs:  # a watermark table has no rows to load
            return
        rows, program = change.rows, change.program
        code = [
            *(each.text for each in loading),
            *(self._text(each) for each in self._chain(loader)[1:] if each is not step),
        ]
        if not (rows.condition or rows.assigned) or not program.script or not consumes(rows, ";".join(code)):
            return
        between = self._order[self._position[loader.name] : self._position[step.name] + 1]
        if goes_by_age(rows.condition or "") or self._follows_the_load(change, table, between):
            return
        chosen = chosen_rows(change, loading, program.script.dialect, self._unsettled(between))
        parts = (part for each in filter(None, (self._program(loader), program)) for part in each.walk())
        chosen = chosen._replace(schemas=tuple(item for part in parts for item in part.schemas.items()))
        first, second = self._point(loader), self._point(step)
        for watch in _watch(first, second, program, table, None, "marks" if rows.assigned else "removes"):
            yield replace(watch, statement=change.statement, chosen=chosen)

    def _follows_the_load(self, change: Change, table: Key, between: list[Node]) -> bool:
        """Whether it chooses its rows by what the steps from the loader up to its own have written."""
        names = names_in(change.rows.condition or "")
        steps = [self.loaders[node.name] for node in between if node.name in self.loaders]
        changes = [each for step in steps for each in self._changes(step)]
        earlier = changes[: next(at for at, each in enumerate(changes) if each is change)]
        if any(each.rows.table == change.rows.table and each.rows.assigned & names for each in earlier):
            return True
        for step in steps[:-1]:  # in a way that cannot be read, such as a MERGE
            is_read = any(each.rows.table == change.rows.table for each in self._changes(step))
            if names and table in step.effect.writes - step.effect.clears and not is_read:
                return True
        if "select" not in names or tables_read(change.rows.condition or "") == {change.rows.table}:
            return False
        written = {each for step in steps for each in step.effect.writes} - {table}
        return any(step.effect.is_unseen for step in steps) or any(
            each in steps[-1].effect.sources or each.name.lower() in names for each in written
        )

    def _unsettled(self, between: list[Node]) -> set[str]:
        """The variables that may have other values in the last of these steps than in the first."""
        first, last = between[0], between[-1]
        apart = {first, *first.ancestors()} ^ {last, *last.ancestors()}
        names = {name for node in (*apart, *between[1:]) for name in node.step.binds}
        if first.step.scope != last.step.scope:
            scopes = (self.tree.scopes[node.step.scope] for node in (first, last))
            names |= {name for scope in scopes for name in scope.variables} - {"load_date"}
        return names

    def _find_changes(self, loader: Loader) -> list[Change]:
        program = self._program(loader)
        return list(changes_of(program)) if program else []

    def _statements(self, loader: Loader) -> list[Statement]:
        program = self._program(loader)
        parts = program.walk() if program else ()
        return [each for part in parts if part.script and not part.bulk for each in part.script.statements]

    def already_taken(self, held: Watch) -> list[Node]:
        """The steps that have since removed, marked or passed the loader's rows, which it would not read again."""
        between = self._order[self._position[held.first.node.name] + 1 : self._position[held.second.node.name]]
        found = [
            node
            for node in between
            if node.state.status in SUCCEEDED and node.name in self.loaders
            if held.table in map(str, self.loaders[node.name].effect.writes)
        ]
        for watch in (*self.after_loaders(), *self._within_scripts()):
            state = watch.second.node.state
            committed = state.progress.statements if state.progress and not state.progress.at else 0
            has_run = state.status in SUCCEEDED or (watch.statement is not None and watch.statement < committed)
            if watch.first == held.first and has_run and not watch.second.variable:
                found.append(watch.second.node)
        return found

    def before_loaders(self) -> Iterator[Watch]:
        """A refresh takes the next watermark from a source, and then a loader appends with no upper limit."""
        for node in self.nodes.values():
            for name, _, column, source in self._refreshed_maxima(node):
                if not (kept := kept_by_refresh(self.tree, node.step, name)):
                    continue
                lower = {each for variable in kept for each in self.derived_from(variable)}
                upper = (self.derived_from(name) - lower) | {name}
                for loader in filter(None, (self.loaders.get(each.name) for each in self.reach(Point(node, name)))):
                    effect = loader.effect
                    if any(table.name.lower() == source for table in effect.replaces | effect.appends):
                        break
                    table = next((each for each in effect.inputs if each.name.lower() == source), None)
                    if table and self._uses_kept(loader, node, kept) and self.doubles(loader):
                        is_limited = any(upper & each.selects_by for each in self._chain(loader))
                        if not (is_limited or self._has_upper_limit(loader, column)):
                            yield from self._before(Point(node, name), loader, table, column, "exceeds")

    def _between_loaders(self) -> Iterator[Watch]:
        """Loaders of one source go by the highest value in the target of one of them, the leader."""
        written = {
            table for loader in self.loaders.values() for table in loader.effect.replaces | loader.effect.appends
        }
        leaders = defaultdict[str, dict[Key, Loader]](dict)  # by target and source
        for loader in self.loaders.values():
            for source in set(loader.effect.inputs) - loader.limits - written:
                for target in self._targets(loader):
                    leaders[target].setdefault(source, loader)
        pairs: dict[tuple[Loader, Loader, Key, str], None] = {}
        for column, target, variable, mover in self._maxima:
            for source, leader in leaders[target].items():
                for user in self._readers[source]:
                    is_user = user is not leader and self._takes(user, target, variable, mover)
                    if not (limits := self._limited_columns(user, source) if is_user else []):
                        continue
                    compared = column.strip('"`').lower()
                    compared = column if compared in limits else limits[0]
                    if self._has_upper_limit(user, compared) or self._has_upper_limit(leader, compared):
                        continue
                    if any(each.effect.merges for each in self._chain(user)):
                        pairs[user, leader, source, compared] = None
                    if self.doubles(user) or target in self._targets(user):
                        pairs[leader, user, source, compared] = None
        for first, second, source, column in pairs:
            yield from self._before(self._point(first), second, source, column, "diverges")

    @cached_property
    def _maxima(self) -> dict[tuple[str, str, str | None, Loader | None], None]:
        """Each column and table of a max(), with the variable or the step that takes it."""
        found: dict[tuple[str, str, str | None, Loader | None], None] = {}
        for node in self.nodes.values():
            found |= {(column, table, name, None): None for name, _, column, table in self._refreshed_maxima(node)}
            if (loader := self.loaders.get(node.name)) and (program := self._program(loader)):
                found |= {(column, table, None, loader): None for column, table in highest_values(program)}
        return found

    def _takes(self, user: Loader, target: str, variable: str | None, mover: Loader | None) -> bool:
        if variable:
            return bool(user.selects_by & self.derived_from(variable))
        if user is mover:
            return any(table.name.lower() == target for table in user.limits)
        stored_in = [table for table in mover.effect.writes if table.name.lower() != target] if mover else []
        return self._goes_by(user, stored_in)

    def reach(self, refresh: Point) -> list[Node]:
        """The steps that may see the value of this refresh, in an order in which they can run."""
        node = refresh.node
        if not self.tree.scopes[node.step.scope].variables[refresh.variable or ""].hand_on:
            return list(_in_run_order(node))
        return self._order[self._position[node.name] :]

    def _refreshed_maxima(self, node: Node) -> Iterator[tuple[str, Program, str, str]]:
        for name in node.step.refresh:
            if query := self._code.peek_refresh(name, self.tree.scopes[node.step.scope]):
                yield from ((name, query, column, table) for column, table in highest_values(query))

    def _uses_kept(self, loader: Loader, node: Node, names: Collection[str]) -> bool:
        ours, theirs = self.tree.scopes[loader.step.scope], self.tree.scopes[node.step.scope]
        return any(
            ours.kept(name) == theirs.kept(name) and loader.chooses_by & self.derived_from(name) for name in names
        )

    def _goes_by(self, loader: Loader, tables: Collection[Key]) -> bool:
        if not (loader.effect.sources | loader.limits).isdisjoint(tables):
            return True
        # Lineage does not follow a value through `set` or `hand_on`.
        words = set(re.findall(r"\w+", " ".join(map(self._derivations.code, loader.chooses_by)).lower()))
        return any(table.name.lower() in words for table in tables)

    def _find_chain(self, loader: Loader) -> list[Loader]:
        """The loader, and the steps that take its rows on from staging tables."""
        chain, seen = [loader], {loader}
        for each in chain:
            for table in (each.effect.writes - each.effect.clears) & self._staging:
                chain += (reader for reader in self._readers[table] if reader not in seen)
                seen.update(self._readers[table])
        return chain

    def _targets(self, loader: Loader) -> set[str]:
        return {table.name.lower() for each in self._chain(loader) for table in each.effect.writes - each.effect.clears}

    def doubles(self, loader: Loader) -> bool:
        """Whether a row that it reads in two loads ends up twice in a table."""
        return any(
            table.name.lower() not in _CONSTANT_ROWS.findall(self._text(each).lower())  # as a log does
            for each in self._chain(loader)
            for table in each.effect.repeats - each.effect.deletes - self._staging
        )

    def _limited_columns(self, loader: Loader, source: Key) -> list[str]:
        """Those with a lower limit, in statements that read `source` first. Further inputs count as lookups."""
        inputs = {table.name.lower() for table in loader.effect.inputs if table not in loader.limits}
        found = []
        for statement in self._text(loader).lower().split(";"):
            if next((word for word in re.findall(r"\w+", statement) if word in inputs), None) == source.name.lower():
                found += _LOWER_LIMIT.findall(statement)
        return found

    def _has_upper_limit(self, loader: Loader, column: str) -> bool:
        limited = (a or b for each in self._chain(loader) for a, b in _UPPER_LIMIT.findall(self._text(each).lower()))
        return column.strip('"`').lower() in limited

    def _point(self, loader: Loader) -> Point:
        return Point(self.nodes[loader.name])

    def _program(self, loader: Loader) -> Program | None:
        return self._code.leaf(loader.step, self.tree.scopes[loader.step.scope])

    def _text(self, loader: Loader) -> str:
        """Its present SQL, with that of its parts."""
        program = self._program(loader)
        return "\n;".join(part.text for part in program.walk() if part.script) if program else ""

    def _before(self, first: Point, loader: Loader, table: Key, column: str, harm: Harm) -> Iterator[Watch]:
        if program := self._program(loader):
            yield from _watch(first, self._point(loader), program, table, column, harm)


def _in_run_order(node: Node) -> Iterator[Node]:
    yield node
    for child in in_order(node.children):
        yield from _in_run_order(child)


def _watch(
    first: Point, second: Point, program: Program, table: Key, column: str | None, harm: Harm, at: int | None = None
) -> Iterator[Watch]:
    """`program` and the statement `at` are `second`'s. Yields nothing if its connections do not lead to the table."""
    connections = (part.connection for part in program.walk() if part.connection)
    if not (connection := next((each for each in connections if database_of(each) == table.database), None)):
        return
    names, quote = [table.schema, table.name], '"'
    if connection.dialect == "mysql":  # lineage folds names, but the server may not
        code = " ".join((*(part.text for part in program.walk()), *program.schemas.values(), connection.identity))
        spellings = {word.lower(): word for word in re.findall(r"\w+", re.sub(r"--.*", "", code))}
        names, quote = [spellings.get(name, name) for name in names], "`"
    quoted = ".".join(quote + name.replace(quote, quote * 2) + quote for name in names if name)
    statements = program.script.statements if program.script else []
    last = max((at for at, each in enumerate(statements) if table.name.lower() in each.text.lower()), default=None)
    yield Watch(first, second, harm, connection, str(table), quoted, column, last if at is None else at)
