"""Which steps give an append new input, and whether a series of steps appends the same input twice.

An append's input is renewed by the step that moves its watermark table, clears its landing table or reloads its
staging table. Each such table has a version, which a step hands on to the tables that it stages rows in.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

from loadplan.compiler.lineage.names import Key
from loadplan.operations.runs.clean_ups import after_readers, doubling_steps
from loadplan.operations.runs.watermark_tables import only_moves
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
    is_watermark: bool


class InputFlow:
    """Of a whole plan. The steps in `by_kept_value` have a guard of their own."""

    def __init__(self, plan: Workload, by_kept_value: Collection[str] = ()) -> None:
        self.plan, loaders = plan, plan.remaining
        self.followers: dict[Loader, set[Key]] = defaultdict(set)  # with the tables that they move or clear
        self._renewers: dict[Key, Loader] = {}
        self._gates: dict[Loader, list[Key]] = {}  # a step takes the same rows until one of these tables changes
        self._stagers: dict[Loader, set[Key]] = {}
        on = {loader.name for loader in loaders}
        watermarks, landings = defaultdict[str, set[Key]](set), defaultdict[str, set[Key]](set)
        for at, table, readers in after_readers(plan.tree.root, loaders, on, in_graphs=True):
            clears = table in loaders[at].effect.clears
            self.followers[loaders[at]].add(table)
            if clears or only_moves(loaders[at], table) or table not in self._renewers:
                self._renewers[table] = loaders[at]
            for name in readers:
                (landings if clears else watermarks)[name].add(table)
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
                self._gates[loader] = sorted(gates or (inputs if inputs <= staged else ()))
            self._stagers[loader] = filled = (effect.writes - effect.clears) & staged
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
        """The first planned append that would take the input of an earlier one."""
        versions: dict[Key, frozenset[Hashable]] = {}
        taken: dict[Loader, list[tuple[frozenset[Hashable], int]]] = defaultdict(list)
        executions = [*((each, False) for each in earlier), *((each, True) for each in planned)]
        for at, (execution, is_planned) in enumerate(executions):
            step, effect = execution.step, execution.loader.effect
            for appender in [each for each in taken if _undoes(execution, each)]:
                del taken[appender]
            if not step:  # such as a script that repairs the watermark
                versions |= {table: frozenset([(table, at)]) for table in effect.writes}
                continue
            gates = [versions.get(table, frozenset([table])) for table in self._gates.get(step, ())]
            batch = gates[0] if len(gates) == 1 else frozenset([tuple(gates) if gates and all(gates) else at])
            if step in self.appenders and is_planned:
                for other, then in reversed(taken[step]):
                    first = executions[then][0]
                    if batch & other and self._select_alike(step, first.loader, execution.loader):
                        table = self._cause(step, {each.step for each, _ in executions[then:at]})
                        return Repeat(first, execution, table, self._renewers[table], table in self._watermarks)
            elif step in self.appenders and execution.takes_rows:
                taken[step].append((batch, at))
            versions |= dict.fromkeys(effect.replaces, frozenset())
            for table in self._stagers.get(step, ()):
                versions[table] = versions.get(table, frozenset([table])) | batch
            versions |= {table: frozenset([(table, at)]) for table in self.followers.get(step, ())}
        return None

    def _cause(self, appender: Loader, since: Collection[Loader | None]) -> Key:
        """The nearest table before the append that no step has renewed."""
        tables = list(self._gates[appender])
        for table in tables:
            if (renewer := self._renewers[table]) not in since:
                return table
            tables += [each for each in self._gates.get(renewer, ()) if each not in tables]
        return tables[-1]

    def _select_alike(self, step: Loader, first: Loader, second: Loader) -> bool:
        """Another date or a refreshed value may choose other rows, but not in place of a watermark."""
        return not self._watermarks.isdisjoint(self._gates[step]) or select_alike(first, second)


def select_alike(first: Loader, second: Loader) -> bool:
    return all(name in first.values and first.values[name] == second.values.get(name) for name in second.selects_by)


def _undoes(execution: Execution, appender: Loader) -> bool:
    """The plan's own deletes from a target remove old rows. One from outside the plan is taken for a repair."""
    effect = execution.loader.effect
    return appender.effect.appends <= (effect.replaces if execution.step else effect.replaces | effect.clears)
