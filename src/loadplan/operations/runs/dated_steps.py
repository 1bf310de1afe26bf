"""Which steps load by the load date, and which of them double their rows if they run twice for one date."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from loadplan.compiler.lineage.names import Key
from loadplan.model.tree import Tree
from loadplan.model.variables import BUILT_IN, mentioned
from loadplan.operations.runs.dated_writes import Risks, carried_variables, optional_steps, risks_of
from loadplan.operations.runs.signatures import short_digest
from loadplan.sql.conditions import without_comments

if TYPE_CHECKING:
    from loadplan.operations.runs.workloads import Loader, Workload

_ECHO = re.compile(r"\s*echo\b[^\n;&|<>`(]*\s*")


class DatedStep(NamedTuple):
    loader: "Loader"
    tables: dict[Key, tuple[str, str]]  # for each that keeps its rows: digests of the work, by its code and by its file
    doubled: list[Key]  # those that a second run would append the same rows to
    chain: list["Loader"]  # the steps that fill its staging tables, and then itself
    day: str | None = None  # of its rows, if an earlier run has staged them
    consumed: dict[Key, str | None] = {}  # as in `Risks`
    risks: Callable[[], dict["Loader", Risks]] = dict  # of all steps; reading them takes time
    is_chosen: bool = True  # the date chooses its rows, so no run for another date makes up for it
    deletes_first: bool = False  # by the date, though its statements may not show that those are the same rows

    @property
    def adds_its_date(self) -> bool:
        """A mapping that replaces or merges appends only its rejects, which are a log of its runs."""
        program = self.loader.effect.program
        mode = getattr(program.bulk, "mode", "append") if program and program.language == "mapping" else "append"
        return self.is_chosen and not self.deletes_first and mode == "append"


def only_prints(loader: "Loader") -> bool:
    return loader.effect.is_unseen and bool(_ECHO.fullmatch(loader.text))


def selects_one(loader: "Loader", name: str) -> bool:
    """Whether another value of the variable gives it other rows, and none of the same."""
    code, value = " ".join(without_comments(loader.text).lower().split()), re.escape(f"${{{name.lower()}}}")
    is_equality = len(re.findall(rf"(?<![<>!])= ?'?{value}", code)) == len(re.findall(value, code)) > 0
    return is_equality and name in loader.selects_by and not re.search(r"\bor\b", code)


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
        optional, emptied = optional_steps(workload.tree.root), dict[Key, list[str]]()
        for loader in workload.loaders:
            for table in loader.effect.replaces:
                emptied.setdefault(table, []).append(loader.name)
        running = workload.running
        self.staging = emptied.keys() - {
            table
            for each in workload.loaders
            for table in each.effect.repeats & emptied.keys()
            if not any(
                optional[name] <= optional[each.name] and (name in running or each.name not in running)
                for name in emptied[table]
            )
        }
        self._carried = carried_variables(workload.tree)
        self._deleted = {table for each in workload.loaders for table in each.effect.deletes}
        self.filled = {table for each in workload.loaders for table in each.effect.writes - each.effect.clears}
        effects = [each.effect for each in workload.loaders]
        self.refilled = {key for each in effects for key in each.upserts | each.writes - each.clears - each.updates}

    def dated(self) -> Iterator[DatedStep]:
        workload, day = self._workload, self._workload.values.get("load_date")
        # Reading the statements takes time, and only a delete can make an append safe.
        has_delete = any(each.effect.repeats & self._deleted - self.staging for each in workload.loaders)
        running = {*workload.running, *workload.marked}
        read_risks = cache(lambda: risks_of(workload, self.dates, running))
        risks = read_risks() if has_delete else {}
        dated = (each for each in workload.loaders if each.reads & self.dates and each.name in running)
        deleted_by_date = {key for each in dated for key in each.effect.deletes}
        for loader, chain, appended in self.walk():
            is_dated = any(each.reads & self.dates for each in chain) and loader.values.get("load_date") == day
            if is_dated and (tables := loader.effect.writes - loader.effect.clears - self.staging):
                # The date may only label the rows. They are the same again unless the run has staged or changed them.
                sources = loader.effect.sources - loader.effect.appends
                is_snapshot = bool(sources) and sources.isdisjoint(self.filled)
                is_steady = not any(map(self.moves_on, chain))
                is_chosen = is_steady and any(each.selects_by & self.dates for each in chain)
                is_cleared = loader in risks and not (appended or risks[loader].windows)
                is_cleared &= loader.effect.repeats - self.staging <= deleted_by_date
                appended = sorted(risks[loader].doubles - self.staging) if loader in risks else appended
                doubled = appended if is_chosen or (is_snapshot and is_steady) else []
                found = risks[loader].consumed if loader in risks else {}
                consumed = {key: name for key, name in found.items() if key not in self.refilled}
                digests = {table: self.digests(table, chain) for table in tables}
                yield DatedStep(loader, digests, doubled, chain, None, consumed, read_risks, is_chosen, is_cleared)

    def order_digests(self) -> Iterator[tuple["Loader", Key, set[str]]]:
        """Of each step and table, by its code and by its file. Another region, say, has an order of its own."""
        workload = self._workload
        for loader, chain, _ in self.walk():
            values = {
                (name, each.values[name])
                for each in chain
                for name in (each.reads & each.values.keys()) - self.dates - BUILT_IN.keys()
                if name in workload.independent or selects_one(each, name)
                if (variable := workload.tree.scopes[each.step.scope].variables.get(name)) and not variable.secret
            }
            file = f"{workload.instance.project} {loader.file or (loader.step.place.file, loader.name)}"
            for table in loader.effect.writes:
                work = table.schema, table.name, sorted(values)
                yield loader, table, {short_digest(work, each) for each in (*loader.code, file)}

    def misdated_appends(self) -> Iterator[tuple["Loader", Key, str]]:
        """Those that are not shown to add the rows of their own date alone, each with how it chooses them."""
        workload, varying, is_hidden = self._workload, set[Key](), False
        risks = risks_of(workload, self.dates, workload.open_steps)
        for loader, chain, _ in self.walk():
            effect, by_date = loader.effect, any(each.selects_by & self.dates for each in chain)
            is_hidden |= effect.is_unseen and not only_prints(loader)  # it may give any table other rows for each date
            is_varied = is_hidden or any(each.effect.sources & varying for each in chain)
            is_dated = any(each.reads & self.dates for each in chain)
            if loader.step.writes or effect.is_unseen:
                varying |= effect.writes
            elif loader.name in workload.open_steps and (by_date or not any(map(self.moves_on, chain))):
                risk, bounds = risks[loader], sorted(name for each in chain for name in self.bounds(each))
                undated = risk.undated if is_dated else risk.doubles if effect.sources else set()
                for tables, how in (
                    (effect.appends if bounds else set(), f"by ${{{min(bounds, default='')}}} as well as the date"),
                    (risk.windows, "by the clock, or by a condition that is not confined to one day"),
                    (set() if is_varied else undated, "without using the load date"),
                ):
                    yield from ((loader, table, how) for table in sorted(tables - self.staging - effect.carries))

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
        is_consumed = any(table in self._deleted and table not in self.filled for table in loader.effect.sources)
        return bool(self.bounds(loader) or is_consumed or loader.limits & self.filled - self.staging)

    def bounds(self, loader: "Loader") -> frozenset[str]:
        """The kept or refreshed variables that choose its rows, and that do not follow from the date."""
        return loader.selects_by - (self.dates - self._carried) - loader.values.keys() - {"load_timestamp"}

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
