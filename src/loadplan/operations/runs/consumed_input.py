"""Which steps give an append new input, and whether a series of steps appends the same input twice.

An append's input is renewed by the step that moves its watermark table, clears its landing table or reloads its
staging table. Each such table has a version, which a step hands on to the tables that it stages rows in.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Literal, NamedTuple

from loadplan.compiler.lineage.names import Key
from loadplan.operations.runs.clean_ups import doubling_steps
from loadplan.operations.runs.commands import added_rows
from loadplan.operations.runs.input_consumers import Verb, consumers_of
from loadplan.operations.runs.workloads import Loader, Workload


class Execution(NamedTuple):
    """A step that has run, has been marked done, or is about to run."""

    loader: Loader
    step: Loader | None  # the one in the plan that does the same work
    workload: Workload
    takes_rows: bool  # a repeat of it would load rows twice


class Repeat(NamedTuple):
    first: Execution
    second: Execution
    table: Key
    missing: Loader  # it should have changed the table between the two
    verb: Verb | Literal["reload"]  # how


class InputFlow:
    """Of a whole plan. The steps in `by_kept_value` have a guard of their own."""

    def __init__(self, plan: Workload, by_kept_value: Collection[str] = ()) -> None:
        self.plan, loaders = plan, plan.remaining
        self.followers: dict[Loader, set[Key]] = defaultdict(set)  # with the tables that they consume
        self._renewers: dict[Key, Loader] = {}
        self._markers: dict[tuple[str, Key], Loader] = {}  # by reader, since each may have a flag of its own
        self._marked = defaultdict[tuple[Loader, Key], set[str]](set)  # the readers whose rows a step marks
        self._gates: dict[Loader, list[Key]] = {}  # a step takes the same rows until one of these tables changes
        self._stagers: dict[Loader, set[Key]] = {}
        on, cleared = {loader.name for loader in loaders}, set[Key]()
        watermarks, landings = defaultdict[str, set[Key]](set), defaultdict[str, set[Key]](set)
        for each in consumers_of(plan.tree.root, loaders, on, in_graphs=True):
            self.followers[each.step].add(each.table)
            if each.does_nothing_else or each.table not in self._renewers:
                self._renewers[each.table] = each.step
            if each.verb == "clear":
                cleared.add(each.table)
            for name in each.readers:
                (watermarks if each.verb == "move" else landings)[name].add(each.table)
                if each.verb == "mark":
                    self._markers[name, each.table] = each.step
                    self._marked[each.step, each.table].add(name)
        staged: set[Key] = set()
        tracked: set[Key] = set()  # staged from a landing table, or by a watermark
        for loader in loaders:
            effect, name = loader.effect, loader.name
            inputs = set(effect.inputs)
            gates = (watermarks[name] & (effect.sources | loader.limits)) or inputs & (
                (landings[name] - staged) | tracked
            )
            staged |= effect.replaces
            if name not in by_kept_value:
                # Beside an input from outside the plan, a reloaded table may only be looked up.
                found = sorted(gates or (inputs if inputs <= staged else ()))
                self._gates[loader] = sorted(found, key=loader.row_sources().__contains__, reverse=True)
            self._stagers[loader] = (effect.writes - effect.clears) & (staged | cleared)
            filled = self._stagers[loader] & staged
            tracked = (tracked - effect.replaces) | (filled if gates else set())
            self._renewers |= {table: loader for table in filled if table not in self.followers.get(loader, ())}
        self._watermarks = {table for tables in watermarks.values() for table in tables}
        doubling = doubling_steps(loaders, on)
        self.appenders = {loader for loader, gates in self._gates.items() if gates and loader.name in doubling}

    def may_repeat(self, planned: list[Execution]) -> bool:
        """Whether these steps would repeat an append if they had just run without their followers."""
        earlier = (
            each._replace(takes_rows=True)
            for each in planned
            if each.step in self.appenders or each.step not in self.followers
        )
        return bool(self.first_repeat(earlier, planned))

    def first_repeat(self, earlier: Iterable[Execution], planned: Iterable[Execution]) -> Repeat | None:
        return next(self.repeats(earlier, planned), None)

    def repeats(self, earlier: Iterable[Execution], planned: Iterable[Execution]) -> Iterator[Repeat]:
        """Each planned append that would take the input of an earlier one."""
        refilled: dict[Key, tuple[Repeat, int]] = {}  # by a repeat, with the position of the append that it repeats
        versions: dict[Key, frozenset[Hashable]] = {}
        marks: dict[tuple[str, Key], int] = {}  # when each reader's rows were last marked
        taken: dict[Loader, list[tuple[frozenset[Hashable], int]]] = defaultdict(list)
        executions = [*((each, False) for each in earlier), *((each, True) for each in planned)]
        for at, (execution, is_planned) in enumerate(executions):
            step, effect = execution.step, execution.loader.effect
            for appender in [each for each in taken if _undoes(execution, each)]:
                del taken[appender]
            if not step:  # such as a script that repairs the watermark
                versions |= {table: frozenset([(table, at)]) for table in effect.writes}
                continue
            gates = [
                _after_mark(versions.get(table, frozenset([table])), marks.get((step.name, table)))
                for table in self._gates.get(step, ())
            ]
            batch = gates[0] if len(gates) == 1 else frozenset([tuple(gates) if gates and all(gates) else at])
            if step in self.appenders and is_planned:
                for other, then in reversed(taken[step]):
                    first = executions[then][0]
                    causes = (refilled[each] for each in self._gates[step] if each in refilled)
                    if repeat := next((cause for cause, since in causes if since < then), None):
                        repeat = repeat._replace(first=first, second=execution)
                    elif batch & other and self._select_alike(step, first.loader, execution.loader):
                        table, renewer = self._cause(step, {each.step for each, _ in executions[then:at]})
                        repeat = Repeat(first, execution, table, renewer, self._verb(renewer, table))
                    if repeat:
                        refilled |= dict.fromkeys(effect.appends - self._watermarks, (repeat, then))
                        yield repeat
                        break
            elif step in self.appenders and execution.takes_rows:
                taken[step].append((batch, at))
            versions |= dict.fromkeys(effect.replaces, frozenset())
            for table in self._stagers.get(step, ()):
                versions[table] = versions.get(table, frozenset([table])) | batch
            for table in self.followers.get(step, ()):
                if readers := self._marked.get((step, table)):
                    marks |= {(name, table): at for name in readers}
                else:
                    versions[table] = frozenset([(table, at)])

    def _cause(self, appender: Loader, since: Collection[Loader | None]) -> tuple[Key, Loader]:
        """The nearest table before the append that no step has renewed, with the step that should have."""
        readers, found = [appender], []
        for reader in readers:
            for table in self._gates.get(reader, ()):
                renewer = self._markers.get((reader.name, table)) or self._renewers[table]
                if renewer not in since:
                    return table, renewer
                found.append((table, renewer))
                stagers = (each for each, tables in self._stagers.items() if table in tables)
                readers += [each for each in dict.fromkeys((renewer, *stagers)) if each not in readers]
        return found[-1]

    def _verb(self, renewer: Loader, table: Key) -> Verb | Literal["reload"]:
        if table in renewer.effect.clears:
            return "clear"
        return "move" if table in self._watermarks else "mark" if (renewer, table) in self._marked else "reload"

    def _select_alike(self, step: Loader, first: Loader, second: Loader) -> bool:
        """Another date or a refreshed value may choose other rows, but not in place of a watermark."""
        return not self._watermarks.isdisjoint(self._gates[step]) or select_alike(first, second)


def rows_of(loaders: Iterable[Loader], did: str = "added") -> str:
    """As in "deleted from fact what load added"."""
    return added_rows(((each.name, each.effect.appends) for each in loaders), did)


def _after_mark(version: frozenset[Hashable], mark: int | None) -> frozenset[Hashable]:
    return version if mark is None else frozenset((each, mark) for each in version)


def select_alike(first: Loader, second: Loader) -> bool:
    return all(name in first.values and first.values[name] == second.values.get(name) for name in second.selects_by)


def _undoes(execution: Execution, appender: Loader) -> bool:
    """The plan's own deletes from a target remove old rows. One from outside the plan is taken for a repair."""
    effect = execution.loader.effect
    return appender.effect.appends <= (effect.replaces if execution.step else effect.replaces | effect.clears)
