"""Which steps load by the load date, and which of them double their rows if they run twice for one date."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from loadplan.compiler.lineage.names import Key
from loadplan.model.tree import Tree
from loadplan.model.variables import BUILT_IN, mentioned
from loadplan.operations.runs.dated_writes import risks_of
from loadplan.operations.runs.signatures import short_digest

if TYPE_CHECKING:
    from loadplan.operations.runs.workloads import Loader, Workload


class DatedStep(NamedTuple):
    loader: "Loader"
    tables: dict[Key, tuple[str, str]]  # for each that keeps its rows: digests of the work, by its code and by its file
    doubled: list[Key]  # those that a second run would append the same rows to
    chain: list["Loader"]  # the steps that fill its staging tables, and then itself
    day: str | None = None  # of its rows, if an earlier run has staged them


def date_variables(tree: Tree) -> set[str]:
    """`load_date`, and the variables that are computed from it."""
    formulas = [(name, each.refresh) for scope in tree.scopes.values() for name, each in scope.variables.items()]
    formulas += [each for step in tree.steps() for each in step.set]
    inputs, names = {(name, used) for name, text in formulas for used in mentioned(text or "")}, {"load_date"}
    while more := {name for name, used in inputs if used in names} - names:
        names |= more
    return names


class DatedSteps:
    """A step is judged together with those that fill its staging tables."""

    def __init__(self, workload: "Workload") -> None:
        self._workload, self.dates = workload, date_variables(workload.tree)
        self.staging = {table for each in workload.loaders for table in each.effect.replaces}
        self._deleted = {table for each in workload.loaders for table in each.effect.deletes}
        self.filled = {table for each in workload.loaders for table in each.effect.writes - each.effect.clears}

    def dated(self) -> Iterator[DatedStep]:
        workload, day = self._workload, self._workload.values.get("load_date")
        # Reading the statements takes time, and only a delete can make an append safe.
        has_delete = any(each.effect.repeats & self._deleted - self.staging for each in workload.loaders)
        running = {*workload.open_steps, *workload.work, *workload.marked}
        risks = risks_of(workload, self.dates, running) if has_delete else {}
        for loader, chain, appended in self.walk():
            is_dated = any(each.reads & self.dates for each in chain) and loader.values.get("load_date") == day
            if is_dated and (tables := loader.effect.writes - loader.effect.clears - self.staging):
                # The date may only label the rows. They are the same again unless the run has staged or changed them.
                sources = loader.effect.sources - loader.effect.appends
                is_snapshot = bool(sources) and sources.isdisjoint(self.filled)
                by_date = is_snapshot or any(each.selects_by & self.dates for each in chain)
                appended = sorted(risks[loader].doubles - self.staging) if loader in risks else appended
                doubled = appended if by_date and not any(map(self.moves_on, chain)) else []
                yield DatedStep(loader, {table: self.digests(table, chain) for table in tables}, doubled, chain)

    def undated_appends(self) -> Iterator[tuple["Loader", Key]]:
        """Those that append the same rows whatever the load date is."""
        varying: set[Key] = set()
        for loader, _, appended in self.walk():
            effect = loader.effect
            if effect.is_unseen:  # it may give any table other rows for each date
                return
            has_outside_input = loader.step.writes or any(not table.database for table in effect.sources)
            if loader.reads & self.dates or effect.sources & varying or has_outside_input or self.moves_on(loader):
                varying |= effect.writes
            elif appended and effect.sources and loader.name in self._workload.open_steps:
                yield loader, appended[0]

    def walk(self) -> Iterator[tuple["Loader", list["Loader"], list[Key]]]:
        """Each loader, itself with the steps that feed it, and the tables that it appends to with no delete before."""
        feeders: dict[Key, list[Loader]] = {}
        deleted = set(self.staging)
        for loader in self._workload.loaders:
            effect = loader.effect
            chain = [*dict.fromkeys(each for table in effect.sources for each in feeders.get(table, ())), loader]
            for table in effect.writes & self.staging:
                earlier = [] if table in loader.may_replace else feeders.get(table, [])
                feeders[table] = earlier + ([] if table in effect.clears else chain)
            deleted |= effect.deletes - effect.purges
            yield loader, chain, sorted(effect.repeats - deleted)

    def moves_on(self, loader: "Loader") -> bool:
        """Whether its next run takes other rows: it goes by a watermark, or the plan removes its input."""
        bounds = loader.selects_by - self.dates - loader.values.keys() - {"load_timestamp"}
        is_consumed = any(table in self._deleted and table not in self.filled for table in loader.effect.sources)
        return bool(bounds or is_consumed or loader.limits & self.filled - self.staging)

    def digests(self, table: Key, chain: list["Loader"]) -> tuple[str, str]:
        """One outlasts a rename and the other an edit. The table's database may move, so it is left out."""
        scopes = self._workload.tree.scopes
        values = {
            (name, each.values[name])
            for each in chain
            for name in (each.reads & each.values.keys()) - self.dates - BUILT_IN.keys()
            if (variable := scopes[each.step.scope].variables.get(name)) and not variable.secret
        }
        sources = {
            source._replace(database="") if source.database == table.database else source
            for each in chain
            for source in each.effect.sources
        }
        work = table.schema, table.name, sorted(map(tuple, sources)), sorted(values)
        code = sorted(digest for each in chain for digest in each.code)
        files = sorted(each.file or f"{each.step.place.file} {each.name}" for each in chain)
        return short_digest(work, code), short_digest(work, self._workload.instance.project, files)
