"""Pairs of steps that have to find the same rows in a table, for a watermark or a clean-up to pass the loaded rows."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache, cached_property

from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key, database_of
from loadplan.compiler.programs import ProgramReader
from loadplan.engine.nodes import Node, in_order
from loadplan.model.states import SUCCEEDED
from loadplan.model.topology import Connection, UnresolvedError
from loadplan.model.variables import mentioned
from loadplan.operations.runs.consumers import Action, Change, actions_of, changes_of, chosen_rows, takes_input
from loadplan.operations.runs.followers import (
    highest_values,
    highest_values_in,
    kept_by_refresh,
    tables_changed,
    tables_filled,
    tables_read,
)
from loadplan.operations.runs.input_consumers import Staging
from loadplan.operations.runs.value_bounds import Derivations
from loadplan.operations.runs.watermark_tables import loads_with_movers
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.runner.arrivals import Harm, Point, Watch, has_committed
from loadplan.scenarios.program import Program
from loadplan.sql.conditions import assignments, names_in, reads_the_clock

# Lineage knows tables, but not columns.
LOWER_LIMIT = re.compile(r"(?i)\b([a-z_]\w*)[\"`]?\s*>=?\s*(?:\(|'?\$\{|\w+\s*[(.])")
_UPPER_LIMIT = re.compile(r"(?i)(\w+)[\"`]?\s*(?:<(?!>)|\bbetween\b)|\}'?\s*>=?\s*(?:\w+\.)?(\w+)")
_FIXED_LIMIT = re.compile(r"<=?\s*'?(?:\d|\$\{)")
_COMPARISON = re.compile(r"(?i)(?<![<-])>|<(?!>)|\bbetween\b")
_PLACEHOLDER = re.compile(r"\$\{[^}]*\}")
_CONSTANT_ROWS = re.compile(r"(?i)\binto\s+[\w.\"`]*?(\w+)[\"`]?\s*(?:\([^()]*\)\s*)?\bvalues\b")


class Watches:
    """Those of a whole plan, whichever of its steps have run."""

    def __init__(self, workload: Workload, root: Node, code: ProgramReader) -> None:
        self.tree, self._code = workload.tree, code
        self.nodes = {node.name: node for node in _in_run_order(root)}
        self.loaders = {loader.name: loader for loader in workload.loaders}
        self._derivations = Derivations(self.tree)
        self.derived_from = cache(self._derivations.outputs)
        staging = Staging(workload.loaders)
        self._staging, self._readers, self._chain = staging.tables, staging.readers, staging.chain
        self._order = list(self.nodes.values())
        self._position = {name: at for at, name in enumerate(self.nodes)}
        self._actions, self._changes = cache(self._find_actions), cache(self._find_changes)
        self._written = {table.name.lower() for loader in workload.loaders for table in loader.effect.writes}

    def __iter__(self) -> Iterator[Watch]:
        yield from self.after_loaders()
        yield from self._within_steps()
        yield from self.before_loaders()
        yield from self._between_loaders()

    def after_loaders(self) -> Iterator[Watch]:
        """A step changes a loader's source or its watermark, and nothing shows that it keeps to the loaded rows."""
        # The loaders that have read each table since the plan itself last put rows there.
        readers = defaultdict[Key, list[Loader]](list)
        users = defaultdict[str, dict[Loader, None]](dict)  # by a name that may be their watermark's table
        merged: set[tuple[Loader, Key]] = set()  # the plan has since merged rows into it

        def inputs(loader: Loader) -> list[Key]:
            return [table for table in sorted(loader.effect.sources) if loader in readers[table]]

        for node in self.nodes.values():
            for name in node.step.refresh:
                if kept := kept_by_refresh(self.tree, node.step, name):
                    for loader in dict.fromkeys(each for found in list(readers.values()) for each in found):
                        if self._uses_kept(loader, node, kept):
                            yield from self._refreshed(loader, Point(node, name), inputs(loader))
            if not (step := self.loaders.get(node.name)):
                continue
            effect, actions = step.effect, self._actions(step)
            for table in sorted(each for each in effect.writes if each.database):
                for loader in readers[table]:
                    found = self._consumed(loader, self._actions(loader), step, self._changes(step, table), table)
                    yield from (each for each in found if each.is_exact or (loader, table) not in merged)
            for file, path in effect.removed_files.items():
                yield from (self._removed_files(loader, file, step, path) for loader in readers[file])
            for loader in dict.fromkeys(each for table in sorted(effect.writes) for each in users[table.name.lower()]):
                yield from self._passed(loader, self._actions(loader), step, actions, inputs(loader))
            for table in effect.sources - effect.writes:
                readers[table].append(step)
            for name in self._limiting_names(step):
                users[name][step] = None
            for table in effect.writes:
                if table in effect.replaces | effect.appends:
                    readers[table] = []
                elif table in effect.upserts:
                    merged.update((loader, table) for loader in readers[table])

    def _removed_files(self, loader: Loader, read: Key, step: Loader, path: str) -> Watch:
        patterns = f"{_PLACEHOLDER.sub('*', read.name)}\n{path}"
        return Watch(self._point(loader), self._point(step), "removes", None, read.name, patterns, None, is_exact=False)

    def _within_steps(self) -> Iterator[Watch]:
        """The same, for two statements of a script, procedure or package that commits in between."""
        for step in self.loaders.values():
            program, actions = self._program(step), self._actions(step)
            if not program or len(actions) < 2 or (program.script and len(program.script.units()) < 2):
                continue
            filled = {name for each in actions for name in tables_filled(each.text) if each.fills(name)}
            loads = {at: tables_read(each.text) for at, each in enumerate(actions) if each.may_load}
            for table in sorted(each for each in step.effect.sources if each.name.lower() not in filled):
                readers = [at for at, read in loads.items() if table.name.lower() in read]
                hidden = [at for at, read in loads.items() if read - filled or actions[at].is_opaque]
                if (reader := min(readers or hidden, default=None)) is None:
                    continue
                start = reader + 1
                if program.script:
                    start = next(unit.stop for unit in program.script.units() if reader < unit.stop)
                later = actions[start:]
                changes = [each for each in self._changes(step, table) if each.action in later]
                found = [
                    watch
                    for change in changes
                    for watch in self._consumed(step, actions[: actions.index(change.action)], step, [change], table)
                ]
                found += self._passed(step, actions[:start], step, later, [table])
                yield from (replace(each, reader=actions[reader].position) for each in found)

    def _consumed(
        self, loader: Loader, loading: list[Action], step: Loader, changes: list[Change], table: Key
    ) -> Iterator[Watch]:
        """These changes in `step` may take rows of the table that the `loading` statements have not seen."""
        code = ";".join((*(each.text for each in loading), *self._later_code(loader, step)))
        between = self.between(loader.name, step.name) if changes else []
        for change in changes:
            rows = change.rows
            if rows.condition or rows.assigned:
                is_watermark = table in loader.limits and table not in loader.effect.inputs  # it has no rows to load
                if is_watermark or not takes_input(change, code):
                    continue
                if self._follows_the_load(change, table, loading, between):
                    continue
            chosen = chosen_rows(change, loading, self._unsettled(between))
            harm: Harm = "marks" if rows.assigned else "removes"
            for watch in self._watch(self._point(loader), self._point(step), table, None, harm):
                yield replace(watch, position=change.action.position, chosen=chosen, is_exact=change.is_exact)

    def _follows_the_load(self, change: Change, table: Key, loading: list[Action], between: list[Node]) -> bool:
        """Whether it chooses its rows by what the steps from the loader up to its own have written."""
        if not change.action.statement:
            return False
        condition = change.rows.condition or ""
        names, read = names_in(condition), tables_read(condition)
        steps = [self.loaders[node.name] for node in between if node.name in self.loaders]
        changes = [each for step in steps for each in self._changes(step, table)]
        earlier = changes[: next(at for at, each in enumerate(changes) if each is change)]
        # A marker that cannot be read has a watch of its own.
        if any(each.rows.assigned & names or (names and not each.action.statement) for each in earlier):
            return True
        if names and any(each.action.is_opaque for each in earlier):
            return True
        written = {each for step in steps[:-1] for each in step.effect.writes} - {table}
        if not change.is_exact:
            loaded = {each.name.lower() for each in written}.union(*(tables_filled(each.text) for each in loading))
            is_hidden = not read - {change.rows.table} <= self._written or change.action.is_opaque
            is_joined = not (loaded - {change.rows.table}).isdisjoint(names)
            return is_joined or (is_hidden and not written.isdisjoint(steps[-1].effect.sources))
        if "select" not in names or read == {change.rows.table}:
            return False
        return any(step.effect.is_unseen for step in steps) or any(
            each in steps[-1].effect.sources or each.name.lower() in names
            for each in written | (steps[-1].effect.writes - {table})
        )

    def _passed(
        self, loader: Loader, loading: list[Action], step: Loader, actions: list[Action], sources: list[Key]
    ) -> Iterator[Watch]:
        """These actions of `step` may move the loader's watermark past rows of its sources that it has not seen."""
        first, second = self._point(loader), self._point(step)
        written = {table.name.lower() for table in step.effect.writes} & self._limiting_names(loader)
        code = ";".join((*(each.text for each in loading), *map(self._derivations.code, loader.chooses_by)))
        marks = self._watermark_tables(loader, loading, step) if _COMPARISON.search(code) else set()
        for action in actions if written else ():
            names = written & names_in(action.text) if loader is step else written
            maxima = highest_values_in(action.text) if names and action.program.script else []
            found = [
                watch
                for column, name in maxima
                for table in sources
                if table.name.lower() == name and table in step.effect.sources
                for watch in self._watch(first, second, table, column, "passes")
            ]
            if not found and (value := self._new_value(action, actions, marks, code)) is not None:
                is_hidden = action.is_opaque and not self._reads_only_the_load(step, sources)
                if not self._is_fixed(value, loader, step.name, marks, is_hidden=is_hidden):
                    found += self._fingerprints(loader, second, [t for t in sources if t.name.lower() not in marks])
            yield from (replace(each, position=action.position) for each in found)

    def _refreshed(self, loader: Loader, refresh: Point, sources: list[Key]) -> Iterator[Watch]:
        """The same, for a refresh that gives a kept variable its value."""
        if not (query := self._code.peek_refresh(refresh.variable or "", self.tree.scopes[refresh.node.step.scope])):
            return
        maxima = [(c, table) for c, name in highest_values(query) for table in sources if table.name.lower() == name]
        for column, table in maxima:
            yield from self._watch(self._point(loader), refresh, table, column, "passes")
        if not (maxima or self._is_fixed(query.text, loader, refresh.node.name, set())):
            yield from self._fingerprints(loader, refresh, sources)

    def _watermark_tables(self, loader: Loader, loading: list[Action], step: Loader) -> set[str]:
        """Those that `step` writes, and that limit the loader's rows without being its target."""
        limits = {table.name.lower() for table in loader.limits | (loader.effect.sources & step.effect.positions)}
        limits |= tables_read(" ".join(map(self._derivations.code, loader.chooses_by)))
        own = self._targets(loader) if loader is not step else set[str]()
        targets = own.union(*(tables_filled(each.text) for each in loading))
        moved = (table for table in step.effect.writes - step.effect.clears if self._moves_its_row(step, table, loader))
        return ({table.name.lower() for table in moved} & limits) - targets

    def _moves_its_row(self, step: Loader, table: Key, loader: Loader) -> bool:
        """One table often has a row for each load."""
        return loader is step or step in self._movers.get((loader, table), (step,))

    @cached_property
    def _movers(self) -> dict[tuple[Loader, Key], set[Loader]]:
        loaders, found = list(self.loaders.values()), defaultdict[tuple[Loader, Key], set[Loader]](set)
        for table, chain, movers in loads_with_movers(loaders, self.loaders):
            found[chain[0], table].update(loaders[at] for at in movers)
        return found

    def _new_value(self, action: Action, actions: list[Action], marks: set[str], loading_code: str) -> str | None:
        """The code that gives one of these tables its watermark. None if the action does not write them."""

        def writes(each: Action) -> bool:
            return each.may_write and not marks.isdisjoint(tables_filled(each.text) | tables_changed(each.text))

        if not (writes(action) or (marks and action.is_opaque and not any(map(writes, actions)))):
            return None
        if not (action.statement and action.statement.action == "update"):
            return action.text
        used = names_in(loading_code)
        others = (value for name, value in assignments(action.text, action.dialect).items() if name not in used)
        text = action.text
        for value in others:  # such as the time of the last change
            text = text.replace(value.strip(), "", 1)
        return text

    def _reads_only_the_load(self, step: Loader, sources: list[Key]) -> bool:
        read = step.effect.sources - step.effect.writes
        return bool(read) and read.isdisjoint(sources) and {each.name.lower() for each in read} <= self._written

    def _is_fixed(self, code: str, loader: Loader, mover: str, marks: set[str], *, is_hidden: bool = False) -> bool:
        """Whether the watermark comes from what the load has written, or from values that the loader had."""
        unsettled = self._unsettled(self.between(loader.name, mover))
        names = names_in(code) if is_hidden else set(mentioned(code))
        is_shared = bool(names & loader.selects_by - {"load_date"}) and names.isdisjoint(unsettled)
        if is_shared and (is_hidden or not tables_read(code)):
            return True
        code = "\n;".join((code, *map(self._derivations.code, names & unsettled)))
        read = tables_read(code) - marks
        if is_hidden or (reads_the_clock(code) and not (read and "max" in names_in(code))):
            return False
        sources = {table.name.lower() for table in loader.effect.sources - self._staging}
        return (read <= self._written and read.isdisjoint(sources)) or bool(_FIXED_LIMIT.search(code))

    def _fingerprints(self, loader: Loader, second: Point, sources: list[Key]) -> Iterator[Watch]:
        """The count of each source, and the highest value of the column that the loader limits."""
        for table in (each for each in sources if each in loader.effect.inputs):
            for column in (None, *self._limited_columns(loader, table)[:1]):
                found = self._watch(self._point(loader), second, table, column, "passes")
                yield from (replace(each, is_exact=False) for each in found)

    def _limiting_names(self, loader: Loader) -> set[str]:
        """Lineage does not follow a value through `set` or `hand_on`, so its queries' words count as tables."""
        words = names_in(" ".join(map(self._derivations.code, loader.chooses_by)))
        return words | {table.name.lower() for table in loader.effect.sources | loader.limits}

    def _later_code(self, loader: Loader, step: Loader) -> Iterator[str]:
        return (self._text(each) for each in self._chain(loader)[1:] if each is not step)

    def between(self, first: str, last: str) -> list[Node]:
        return self._order[self._position[first] : self._position[last] + 1]

    def _unsettled(self, between: list[Node]) -> set[str]:
        """The variables that may have other values in the last of these steps than in the first."""
        first, last = between[0], between[-1]
        apart = {first, *first.ancestors()} ^ {last, *last.ancestors()}
        names = {name for node in (*apart, *between[1:]) for name in node.step.binds}
        if first.step.scope != last.step.scope:
            scopes = (self.tree.scopes[node.step.scope] for node in (first, last))
            names |= {name for scope in scopes for name in scope.variables} - {"load_date"}
        return names

    def _find_actions(self, loader: Loader) -> list[Action]:
        program = self._program(loader)
        return list(actions_of(program)) if program else []

    def _find_changes(self, step: Loader, table: Key) -> list[Change]:
        effect = step.effect
        is_reloaded = table in effect.replaces - effect.clears - effect.sources and not step.step.writes
        if table not in effect.writes or is_reloaded:
            return []  # a table that the plan reloads gets no rows from outside
        is_changed = table in effect.deletes or table not in effect.appends
        return changes_of(self._actions(step), table.name.lower(), is_changed=is_changed)

    def is_restaged(self, watch: Watch) -> bool:
        """Whether the plan replaces the table before its loader, so that its present rows are not needed."""
        before = (self.loaders.get(node.name) for node in self._order[: self._position[watch.first.node.name]])
        return any(watch.table in map(str, each.effect.replaces) for each in before if each)

    def already_taken(self, held: Watch) -> list[Node]:
        """The steps that have since removed, marked or passed the loader's rows, which it would not read again."""
        between = self._order[self._position[held.first.node.name] + 1 : self._position[held.second.node.name]]
        found = [
            node
            for node in between
            if node.state.status in SUCCEEDED and node.name in self.loaders
            if held.table in map(str, self.loaders[node.name].effect.writes)
        ]
        for watch in (*self.after_loaders(), *self._within_steps()):
            state = watch.second.node.state
            has_run = state.status in SUCCEEDED or has_committed(state.progress, watch.position)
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
        return not self._limiting_names(loader).isdisjoint(table.name.lower() for table in tables)

    def _targets(self, loader: Loader) -> set[str]:
        return {table.name.lower() for each in self._chain(loader) for table in each.effect.writes - each.effect.clears}

    def doubles(self, loader: Loader) -> bool:
        """Whether a row that it reads in two loads ends up twice in a table."""
        return any(
            table.name.lower() not in _CONSTANT_ROWS.findall(self._text(each).lower())  # as a log does
            for each in self._chain(loader)
            for table in each.effect.repeats - (each.effect.deletes - each.effect.purges) - self._staging
        )

    def _limited_columns(self, loader: Loader, source: Key) -> list[str]:
        """Those with a lower limit, in statements that read `source` first. Further inputs count as lookups."""
        inputs = {table.name.lower() for table in loader.effect.inputs if table not in loader.limits}
        found = []
        for statement in self._text(loader).lower().split(";"):
            if next((word for word in re.findall(r"\w+", statement) if word in inputs), None) == source.name.lower():
                found += LOWER_LIMIT.findall(statement)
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
        naming = [each.position for each in self._actions(loader) if table.name.lower() in each.text.lower()]
        for watch in self._watch(first, self._point(loader), table, column, harm):
            yield replace(watch, position=naming[-1] if naming else ())

    def _watch(self, first: Point, second: Point, table: Key, column: str | None, harm: Harm) -> Iterator[Watch]:
        """Yields nothing if no connection of the two steps leads to the table."""
        for point in (second, first):
            step, scope = point.node.step, self.tree.scopes[point.node.step.scope]
            program = self._code.peek_refresh(point.variable, scope) if point.variable else self._code.leaf(step, scope)
            if not program:
                continue
            connections = [part.connection for part in program.walk() if part.connection]
            if point is first:
                with suppress(UnresolvedError):  # a process declares its tables in the default connection
                    connections.append(program.topology.connection(step.connection))
            if connection := next((each for each in connections if database_of(each) == table.database), None):
                yield Watch(
                    first, second, harm, connection, str(table), quoted_name(table, program, connection), column
                )
                return


def _in_run_order(node: Node) -> Iterator[Node]:
    yield node
    for child in in_order(node.children):
        yield from _in_run_order(child)


def quoted_name(table: Key, program: Program, connection: Connection) -> str:
    names, quote = [table.schema, table.name], '"'
    if connection.dialect == "mysql":  # lineage folds names, but the server may not
        code = " ".join((*(part.text for part in program.walk()), *program.schemas.values(), connection.identity))
        spellings = {word.lower(): word for word in re.findall(r"\w+", re.sub(r"--.*", "", code))}
        names, quote = [spellings.get(name, name) for name in names], "`"
    return ".".join(quote + name.replace(quote, quote * 2) + quote for name in names if name)
