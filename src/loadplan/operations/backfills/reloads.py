"""A date that has been loaded is passed over only if loading it again is unsafe, and its rows still stand."""

from datetime import date
from functools import cached_property

from loadplan.compiler.lineage.names import Key
from loadplan.model.errors import some
from loadplan.model.states import DATE_ORDER
from loadplan.model.variables import BUILT_IN
from loadplan.operations.backfills.given_dates import GivenDates
from loadplan.operations.backfills.partial_loads import PartialLoads, is_in_own_database
from loadplan.operations.backfills.status import backfills_of
from loadplan.operations.runs.clean_ups import doubling_steps
from loadplan.operations.runs.commands import choices, run_command
from loadplan.operations.runs.dated_steps import date_variables, only_prints
from loadplan.operations.runs.redo import doubled_tables
from loadplan.operations.runs.repetition import Overwrite, Repetition, selects_one
from loadplan.operations.runs.workloads import Loader
from loadplan.repository.backfills import BackfillDate
from loadplan.repository.load_dates import accepted_before_date
from loadplan.scenarios.mappings.definition import TableMapping


class Reloads(PartialLoads):
    @cached_property
    def given_dates(self) -> GivenDates:
        return GivenDates(self)

    @cached_property
    def _repetition(self) -> Repetition:
        return Repetition(self.plan)

    @cached_property
    def unsafe(self) -> set[Loader]:
        return self._repetition.unsafe()

    @cached_property
    def overwrite(self) -> Overwrite | None:
        return next(self._repetition.overwrites(), None)

    @property
    def is_repeatable(self) -> bool:
        dates = date_variables(self.plan.tree)
        return not self.unsafe and any(each.reads & dates and not only_prints(each) for each in self.plan.remaining)

    def has_finished(self, loaded: BackfillDate) -> bool:
        """Whether this backfill has been at the date, and no attempt of its own has followed that load."""
        own = backfills_of(self.workspace).date(self.backfill, loaded.load_date)
        return bool(own and own.action and (own.instance_id or 0) <= (loaded.instance_id or 0))

    def if_outdated(self, loaded: BackfillDate) -> BackfillDate:
        """Its tables may have been emptied since, or its loaders given other values."""
        day, when = loaded.load_date, date.fromisoformat(loaded.load_date)
        marks, changed, marked = self._marks(day), self._changed_values(loaded.instance_id), self._marked(day)
        stale = {loader for loader in changed if loader.effect.is_unseen}
        absent = set()  # none of the rows that these would load is there
        for step in self.dated:
            if any(each.was_emptied(step, when) for each in marks):
                is_absent = not any(each.doubled_tables(step, when) for each in marks)
            elif step.loader not in marked and not changed.keys().isdisjoint(step.chain):
                is_absent = any(selects_one(each, name) for each in step.chain for name in changed.get(each, ()))
            else:
                continue
            stale.add(step.loader)
            absent |= {step.loader} if is_absent else set()
        if not stale:
            return loaded
        if self.unsafe <= absent:
            return BackfillDate(day, "run")
        missing = [each for each in self.plan.remaining if each in stale]
        if stale <= absent and all(len(step.chain) == 1 for step in self.dated if step.loader in stale):
            return self._partial(day, loaded.instance_id, {}, missing)
        self.advice[day] = f"{day} was loaded by {missing[0].name} with other values, or its table was emptied since."
        return BackfillDate(day, "partial", loaded.instance_id, "error")

    def if_cleared(self, loaded: BackfillDate) -> BackfillDate:
        """A later instance may have deleted the date's rows, and not loaded them again."""
        day, since = loaded.load_date, loaded.instance_id or 0
        instances = self._instances(day, None)
        purged = backfills_of(self.workspace).purged_loads(self.backfill.plan, self.backfill.context, day)
        unknown = [each.instance_id for each in purged if each.status == "error" and each.instance_id > since]
        if not (unknown or any(each.id > since for each in instances)):
            return loaded
        loads, cleared = self._loads(instances), dict[Key, tuple[float, int]]()
        for loader in self.plan.remaining:
            effect, load = loader.effect, loads.get(loader)
            for table in sorted((effect.writes - effect.clears) & cleared.keys()):
                session, number = cleared[table]
                if not (load and load.is_whole and (load.session > session or not load.session)):
                    problem = (
                        f"instance {number} began to load {day} again, and {loader.name} has not refilled {table}."
                    )
                    lines = (
                        []
                        if doubling_steps(self.plan.remaining, {*self.plan.open_steps})
                        else [(self.command_for(day), "load it")]
                    )
                    self.advice[day] = choices(problem, lines, "Type") if lines else problem
                    return BackfillDate(day, "partial", number, "error")
            for table in (effect.makes_room & effect.clears) - effect.replaces:
                if unknown:
                    cleared[table] = float("inf"), max(unknown)
                elif load and load.instance.id > since:
                    cleared[table] = load.session, load.instance.id
        return loaded

    def if_overwritten(self, loaded: BackfillDate) -> BackfillDate:
        """An earlier date may have been allowed to put its values in place of this one's."""
        day = loaded.load_date
        if not (sessions := self._overwriting_sessions(day)):
            return loaded
        loads = self._loads(self._instances(day, None))
        if not (stale := {each for each, at in sessions.items() if each not in loads or loads[each].session < at}):
            return loaded
        needed = stale.union(*(step.chain for step in self.dated if step.loader in stale))
        again = [each for each in self.plan.remaining if each in needed]
        problem = f"{day} needs {some(sorted(each.name for each in stale))} again, after an earlier date's values."
        is_safe = all(self._appends_only_rejects(each) for each, _ in doubled_tables(again))
        runs = self._runs_of(again, day) if is_safe else []
        lines = [(run_command(each), "load it") for each in runs]
        self.advice[day] = choices(problem, lines, "Type") if lines else problem
        return BackfillDate(day, "partial", loaded.instance_id, "error")

    def _appends_only_rejects(self, loader: Loader) -> bool:
        program = self.launch.programs.steps.get(loader.name)
        return bool(program and isinstance(program.bulk, TableMapping) and program.bulk.mode != "append")

    def _overwriting_sessions(self, day: str) -> dict[Loader, int]:
        """For each loader, the last that ran for an earlier date with `--accept date_order`."""
        repository, backfill = self.workspace.repository, self.backfill
        found: dict[Loader, int] = {}
        for number, step in accepted_before_date(repository.store, backfill.project, DATE_ORDER, day):
            instance = repository.instance(number)
            if not (instance and instance.context == backfill.context and is_in_own_database(repository, instance)):
                continue
            if (other := self.reader.of_instance(instance)) and (work := other.work.get(step)):
                for ours in (ours for ours, theirs in self.shared(other) if theirs.name == step):
                    found[ours] = max(work.session, found.get(ours, 0))
        return {loader: session for loader, session in found.items() if loader.name in self.plan.open_steps}

    def _changed_values(self, number: int | None) -> dict[Loader, set[str]]:
        """The variables that each loader uses, and that had another value in that instance."""
        instance = self.workspace.repository.instance(number)
        if not (old := self.reader.of_instance(instance) if instance else None):
            return {}
        changed = {}
        for ours, twins in self.plan.twins_in(old).items():
            variables = self.plan.tree.scopes[ours.step.scope].variables
            used = {name for name in variables if name in ours.reads or name.lower() in ours.words}
            names = {
                name
                for name in (used & ours.values.keys()) - date_variables(self.plan.tree) - BUILT_IN.keys()
                if not (variables[name].secret or variables[name].keep or variables[name].refresh)
                if all(each.values.get(name, ours.values[name]) != ours.values[name] for each in twins)
            }
            if names and not only_prints(ours):
                changed[ours] = names
        return changed
