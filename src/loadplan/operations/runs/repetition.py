"""Which loaders may run again for a date, and which depend on the order of dates. Doubt counts against them."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.engine.engine import Engine
from loadplan.operations.runs.dated_steps import DatedSteps, date_variables, only_prints
from loadplan.operations.runs.dated_writes import carried_variables, risks_of
from loadplan.operations.runs.input_consumers import own_inputs_consumed
from loadplan.operations.runs.watermark_tables import loads_with_movers
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.sql.conditions import names_in


class Overwrite(NamedTuple):
    loader: Loader
    table: Key
    is_read: bool  # it changes no later rows, but those depend on the rows that the table had

    def problem(self, day: str, later: str) -> str:
        harm = f"may overwrite or delete those rows when it runs for {day}"
        if self.is_read:
            harm = f"goes by what earlier runs have left, so it has to run for {day} before the later dates"
        return f"{self.loader.step.place}: {self.table} has been loaded for {later}, and {self.loader.name} {harm}."


class Repetition:
    def __init__(self, plan: Workload, dates: Collection[str] = ()) -> None:
        self._plan, self._steps = plan, DatedSteps(plan)
        self._walk = [each for each in self._steps.walk() if each[0].name in plan.open_steps]
        self._risks = risks_of(plan, self._steps.dates, plan.open_steps)
        self._steps.dates.update(dates)

    def unsafe(self) -> set[Loader]:
        """Those whose second run for a date could double rows, or lose some."""
        found, staging = set(), self._steps.staging
        for loader, chain, _ in self._walk:
            effect = loader.effect
            if effect.is_unseen or loader.step.writes:
                found |= set() if only_prints(loader) else {loader}
                continue
            kept = effect.writes - effect.clears - staging
            # The date only labels today's rows, which must not take the place of those that it had then.
            is_snapshot = self._uses_date(chain) and not any(each.selects_by & self._steps.dates for each in chain)
            has_risk = kept & self._risks[loader].changes or (kept and is_snapshot and effect.sources)
            is_carried = self._uses_date(chain) and self._own_targets(loader, chain) & staging
            if has_risk or is_carried or self._risks[loader].doubles - staging or self._steps.moves_on(loader):
                found.add(loader)
        return found

    def overwrites(self) -> Iterator[Overwrite]:
        """Those that must run in the order of the dates. A mapping that merges checks that itself."""
        dated = [each for each, chain, _ in self._walk if self._uses_date(chain)]
        appended = {table for each in dated for table in each.effect.repeats} - self._steps.staging
        merged = {table for each in dated for table in self._risks[each].columns} - self._steps.staging
        derived = {table for each in dated for table in each.effect.writes - each.effect.clears}
        for at, (loader, chain, _) in enumerate(self._walk):
            effect = loader.effect
            if loader.step.writes or effect.is_unseen:
                continue
            if not self._uses_date(chain):
                if any(derived & each.effect.sources - each.effect.writes for each in chain):
                    derived |= effect.writes - effect.clears
                    yield from (Overwrite(loader, table, True) for table in sorted(self._bounded(loader, chain)))
                continue
            yield from (Overwrite(loader, table, True) for table in sorted(self._own_targets(loader, chain)))
            has_bound = any(each.selects_by & self._steps.dates for each in chain) and any(
                self._steps.bounds(each) & carried_variables(self._plan.tree) for each in chain
            )
            # A merged table in which it only looks values up is taken for a dimension.
            history = appended | merged.difference(*(each.effect.lookups for each in chain))
            if has_bound or (effect.writes - effect.clears and self._carried_over(loader, chain, history)):
                yield from (Overwrite(loader, table, True) for table in sorted(effect.writes - self._steps.staging))
            later = [each.effect for each, _, _ in self._walk[at + 1 :] if not only_prints(each)]
            passed_on = effect.consults if (effect.makes_room | effect.upserts) - self._steps.staging else set()
            tables = {
                table
                for table in (effect.writes & self._steps.staging) - effect.clears - effect.sources - passed_on
                if table.database and not any(each.is_unseen or table in each.sources for each in later)
            }
            tables |= self._overwritten(loader, chain) & self._steps.filled
            yield from (Overwrite(loader, table, False) for table in sorted(tables) if table.database)

    def is_stage(self, table: Key, writers: Collection[str]) -> bool:
        """Whether these steps fill the table anew for a later step, and may do so for any date."""
        at = next((at for at, (each, _, _) in enumerate(self._walk) if each.name in writers), len(self._walk))
        is_read = any(table in each.effect.sources for each, _, _ in self._walk[at + 1 :])
        return is_read and table in self._steps.staging and all(each.table != table for each in self.overwrites())

    def date_watermarks(self) -> Iterator[tuple[list[Loader], set[Key]]]:
        """The steps of each load that goes on from a stored load date, with the table that holds it, if any."""
        loaders, kept = self._plan.loaders, self._steps.dates & carried_variables(self._plan.tree)
        dated = {each for each, chain, _ in self._walk if self._uses_date(chain)}
        stored = {key for each in dated if not each.effect.inputs for key in each.effect.writes - each.effect.clears}
        for table, chain, movers in loads_with_movers(loaders, {each.name for each in loaders}):
            if any(loaders[at] in dated for at in movers) and table not in chain[-1].effect.appends:
                yield chain, {table}
        for loader, chain, _ in self._walk:
            own = loader.limits & (stored | (own_inputs_consumed(loader) if loader in dated else set()))
            if own or any(each.selects_by & kept for each in chain):
                yield chain, {*own}

    def in_any_order(self) -> set[Loader]:
        """Those that go by the date, and may run for any date at any time."""
        dated = {
            loader
            for loader, chain, _ in self._walk
            if self._uses_date(chain) and all(table.database for table in loader.effect.writes)
            if not self._overwritten(loader, chain)
        }
        return dated - self.unsafe() - {each.loader for each in self.overwrites()}

    def _overwritten(self, loader: Loader, chain: list[Loader]) -> set[Key]:
        risks = self._risks[loader]
        return risks.overwrites - self._steps.staging - (set() if self._uses_date(chain[:-1]) else risks.recomputes)

    def _bounded(self, loader: Loader, chain: list[Loader]) -> set[Key]:
        """The targets of a step without the date that goes on from where it got to, and so passes over older rows."""
        carried, filled = carried_variables(self._plan.tree), self._steps.filled - self._steps.staging
        filled |= {table for each in self._plan.loaders for table in each.effect.positions}
        for each in chain:
            bounds = each.limits - (each.effect.limits - each.effect.consults)  # and not only known keys
            if each.selects_by & carried or bounds & filled:
                return loader.effect.writes - loader.effect.clears - self._steps.staging
        return self._own_targets(loader, chain)

    def _own_targets(self, loader: Loader, chain: list[Loader]) -> set[Key]:
        """The tables that it fills from what earlier runs have left in them, also by a stage or a variable."""
        effect = loader.effect
        return self._carried_over(loader, chain, effect.writes - effect.clears - (effect.updates - effect.appends))

    def _carried_over(self, loader: Loader, chain: list[Loader], targets: set[Key]) -> set[Key]:
        """Those of the `targets` from which it may take the rows of other dates."""
        found, replaced = set[Key](), set[Key]()
        for each in self._plan.loaders:
            if each in chain:
                variables = self._plan.tree.scopes[each.step.scope].variables
                queried = names_in(" ".join(variables[name].refresh or "" for name in each.reads & variables.keys()))
                read = {table for table in targets if table.name.lower() in queried}
                read |= self._risks[each].consults if each in self._risks else set()
                found |= (read & targets) - replaced - (each.effect.replaces - each.effect.sources)
            if each is loader:
                break
            replaced |= each.effect.replaces
        return found

    def _uses_date(self, chain: list[Loader]) -> bool:
        return any(each.reads & self._steps.dates for each in chain)


def unsafe_in_restart(plan: Workload, engine: Engine) -> set[str]:
    """A variable that one step has bound, and does not bind again, stands for the date of the instance's rows."""
    binders = Counter(name for node in engine.nodes for name in node.step.binds)
    kept = {name for node in engine.nodes for name in node.state.values or () if binders[name] == 1}
    kept -= carried_variables(plan.tree) | date_variables(plan.tree)
    loaders = [replace(each, values={**dict.fromkeys(kept, ""), **each.values}) for each in plan.loaders]
    for each in (each for each in loaders if each.selects_by <= each.values.keys()):
        each.limits = each.effect.limits  # the tables of a refresh are not read again
    return {each.name for each in Repetition(replace(plan, loaders=loaders), kept).unsafe()}
