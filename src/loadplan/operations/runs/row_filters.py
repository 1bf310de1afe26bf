"""The values by which a step chooses its rows, and whether another instance's step has chosen the same rows."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from loadplan.compiler.lineage.names import Key
from loadplan.model.tree import Step
from loadplan.operations.runs.workloads import Filter, Loader, Workload
from loadplan.repository.records import StepRecord

Filters = frozenset[Filter]
Values = Mapping[str, str | None]


def set_filters(workload: Workload, records: list[StepRecord]) -> None:
    """Gives each loader the filters of its own code."""
    tree, taken = workload.tree, _taken_values(workload, records)
    unwritten = {key.name for each in workload.remaining for key in each.effect.writes - each.effect.clears}
    for loader in (each for each in workload.loaders if each.chooses_by or each.selects_by_instance):
        variables, own = tree.scopes[loader.step.scope].variables, taken[loader.name]
        values = {name: own.get(name, loader.values.get(name)) for name in loader.chooses_by}
        fixed = {name for name, value in values.items() if name in loader.values and loader.values[name] == value}
        has_watermark = False
        for name in (values.keys() - fixed) & variables.keys():
            if variables[name].keep and name not in own:
                values[name], has_watermark = variables[name].default, True
            # A value that comes from a table which the load has yet to write is the same for the next run.
            has_watermark |= not unwritten.isdisjoint(re.findall(r"\w+", (variables[name].refresh or "").lower()))
        is_exact = fixed == loader.chooses_by == loader.selects_by
        loader.filters = frozenset(
            Filter(name, value, is_exact, has_watermark and name not in fixed)
            for name, value in values.items()
            if value is not None
        )
        if loader.selects_by_instance:  # a new run stamps rows of its own, so it misses none by this value
            loader.filters |= {Filter("instance_id", str(workload.instance.id), is_exact=False, is_caught_up=True)}


def _taken_values(workload: Workload, records: list[StepRecord]) -> dict[str, Values]:
    """For each step, what it has had from `set` and `refresh`: its own, of the steps around it, or handed on."""
    recorded = {record.name: record.state.values for record in records}
    taken: dict[str, Values] = {}

    def visit(step: Step, outer: Values) -> Values:
        """Returns the values that it hands on."""
        own, variables = recorded.get(step.name) or {}, workload.tree.scopes[step.scope].variables
        taken[step.name] = inner = {**outer, **own} if own else outer
        handed = {name: value for name, value in own.items() if name in variables and variables[name].hand_on}
        for child in step.children:
            if from_child := visit(child, inner):
                handed |= from_child
                inner = inner if step.kind in ("parallel", "graph") else {**inner, **from_child}
        return handed

    visit(workload.tree.root, {"load_timestamp": workload.instance.load_timestamp})
    return taken


class _Staging:
    """Passes filters on through the tables that hold one load's rows at a time."""

    def __init__(self, workload: Workload) -> None:
        self._tables: dict[Key, Filters] = {
            table: frozenset() for loader in workload.loaders for table in loader.effect.replaces
        }
        self._unseen: dict[int, Filters] = {}  # by instance: of its steps that may have written anything

    def run(self, loader: Loader, instance: int) -> Filters:
        effect = loader.effect
        sources = self._tables if effect.is_unseen else effect.sources
        filters = loader.filters.union(*(self._tables.get(table, ()) for table in sources))
        filters |= self._unseen.get(instance, frozenset())
        if effect.is_unseen and effect.writes.isdisjoint(self._tables):
            self._unseen[instance] = frozenset(each._replace(is_exact=False) for each in filters)
        for table in effect.writes & self._tables.keys():
            self._tables[table] = filters if table in effect.replaces else filters | self._tables[table]
        return filters


def planned_filters(workload: Workload) -> dict[Loader, Filters]:
    """Each loader's own, and those of the steps that feed it."""
    staging = _Staging(workload)
    return {loader: staging.run(loader, workload.instance.id) for loader in workload.loaders}


def applied_filters(workload: Workload, others: Iterable[Workload]) -> dict[Loader, Filters]:
    """Of the steps that have run. One that ran alone took the rows that any instance had last staged."""
    staging = _Staging(workload)
    ran = [(each, loader) for each in (workload, *others) for loader in each.loaders if loader.name in each.work]
    ran.sort(key=lambda pair: pair[0].work[pair[1].name].session)
    return {loader: staging.run(loader, each.instance.id) for each, loader in ran}


def differing(ours: Filters, theirs: Filters) -> str | None:
    """A variable by which both choose their rows, and whose value in `ours` they lack."""
    names, values = {each.name for each in theirs}, {each[:2] for each in theirs}
    return min((each.name for each in ours if each.name in names and each[:2] not in values), default=None)


class UncoveredRows(NamedTuple):
    loader: Loader
    filter: Filter
    is_certain: bool  # if not, the new run takes its value only when it has begun


def uncovered_rows(old: Workload, remaining: Iterable[Loader], new: Workload) -> UncoveredRows | None:
    """A remaining step whose rows the new run is not known to load."""
    planned = planned_filters(old)
    bound = {name for step in new.tree.steps() for name in step.binds}
    startup = {name: value for name, value in new.values.items() if name not in bound}
    values = {*startup.items(), *(each[:2] for loader in new.remaining for each in loader.filters)}
    for loader in remaining:
        for each in sorted(planned[loader]):
            if not each.is_caught_up and each[:2] not in values:
                return UncoveredRows(loader, each, each.name in (dict(values) if each.is_exact else startup))
    return None
