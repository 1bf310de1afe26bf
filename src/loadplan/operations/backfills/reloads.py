"""A date that has been loaded is passed over only if loading it again is unsafe, and its rows still stand."""

from datetime import date
from functools import cached_property, partial

from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.databases.marks import read_marks
from loadplan.model.errors import some
from loadplan.model.states import DATE_ORDER
from loadplan.model.variables import BUILT_IN
from loadplan.operations.backfills.given_dates import GivenDates
from loadplan.operations.backfills.partial_loads import PartialLoads, is_in_own_database, staging_steps
from loadplan.operations.backfills.status import backfills_of
from loadplan.operations.runs.clean_ups import doubling_steps
from loadplan.operations.runs.commands import added_rows, choices, run_command
from loadplan.operations.runs.dated_steps import DatedStep, DatedSteps, date_variables, only_prints, selects_one
from loadplan.operations.runs.last_runs import LastRuns
from loadplan.operations.runs.load_marks import LAST_DATES, LastDates
from loadplan.operations.runs.redo import doubled_tables
from loadplan.operations.runs.repetition import Overwrite, Repetition
from loadplan.operations.runs.step_marks import is_emptied
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.repository.backfills import BackfillDate
from loadplan.repository.load_dates import accepted_before_date
from loadplan.scenarios.mappings.definition import TableMapping
from loadplan.sql.conditions import names_in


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

    @cached_property
    def last_date(self) -> str:
        """For which the databases say that the loader of `overwrite` last ran, in any plan. Empty for none."""
        work = self.overwrite[:2] if self.overwrite else ()
        digests = {
            e
            for loader, table, found in DatedSteps(self.plan).order_digests()
            if (loader, table) == work
            for e in found
        }
        read = partial(read_marks, prefixes=[LAST_DATES])
        marks = [self.lost.ask(e.connection, self.backfill.first, read) for e in self.launch.targets if e.takes_marks]
        last = max((day for e in marks for key, day in LastDates(e).days.items() if key in digests), default="")
        return last if work and last and not is_emptied(self.workspace, self.launch, work[1]) else ""

    @property
    def is_repeatable(self) -> bool:
        dates = date_variables(self.plan.tree)
        return not self.unsafe and any(each.reads & dates and not only_prints(each) for each in self.plan.remaining)

    def has_finished(self, loaded: BackfillDate) -> bool:
        """Whether this backfill has been at the date, and no attempt of its own has followed that load."""
        own = backfills_of(self.workspace).date(self.backfill, loaded.load_date)
        return bool(own and own.action and (own.instance_id or 0) <= (loaded.instance_id or 0))

    def if_outdated(self, loaded: BackfillDate) -> BackfillDate:
        """Its rows may be missing from its tables, or its loaders may have been given other values."""
        day, when = loaded.load_date, date.fromisoformat(loaded.load_date)
        instance = self.workspace.repository.instance(loaded.instance_id)
        old = self.reader.of_instance(instance) if instance else None
        marks, changed, marked = self._marks(day), self._changed_values(old) if old else {}, self._marked(day)
        named = names_in("\n".join(each.text for each in (old or self.plan).loaders))
        stale = {loader for loader in changed if loader.effect.is_unseen}
        absent = set()  # none of the rows that these would load is there
        idle = marked - {s.loader for s in self.dated for t in s.tables if any(e.has_rows(s, t, when) for e in marks)}
        for step in self.dated:
            lacking = {table for table in step.doubled if any(each.lacks(step, table) for each in marks)}
            unknown = {table.name.lower() for table in set(step.doubled) - self._present(step, day)}
            appends = set(step.doubled) - step.loader.effect.updates
            if (appends and step.loader in idle) or any(each.was_emptied(step, when) for each in marks):
                is_absent = not any(each.doubled_tables(step, when) for each in marks)
            elif lacking or (step.loader not in marked and unknown & names_in(step.loader.text) - named):
                is_absent = lacking == set(step.doubled)
            elif step.loader not in marked and not changed.keys().isdisjoint(step.chain):
                is_absent = any(selects_one(each, name) for each in step.chain for name in changed.get(each, ()))
            else:
                continue
            stale.add(step.loader)
            absent |= {step.loader} if is_absent else set()
        if stale and self.unsafe <= absent:
            return BackfillDate(day, "run")
        # A step that was run again by itself, and still found no rows, has none to load.
        loads = self._loads(self._instances(day, None)) if stale & idle else {}
        stale -= {each for each in idle & loads.keys() if instance and loads[each].instance.id > instance.id}
        if not stale:
            return loaded
        needed = stale.union(*(step.chain for step in self.dated if step.loader in stale))
        if stale <= absent and self.unsafe.isdisjoint(needed - stale):
            return self._with_dependents(loaded, needed) or loaded
        name = min(each.name for each in stale)
        self.advice[day] = f"{day} was loaded by {name} with other values or tables, or some of its rows are missing."
        return BackfillDate(day, "partial", loaded.instance_id, "error")

    def if_input_grew(self, loaded: BackfillDate) -> BackfillDate:
        """A selection may have loaded more of the date's rows, and left out the steps that read them."""
        has_several = len({each.id for each in self._instances(loaded.load_date, None)} | {loaded.instance_id}) > 1
        return (has_several and self._with_dependents(loaded, set())) or loaded

    def _with_dependents(self, loaded: BackfillDate, needed: set[Loader]) -> BackfillDate | None:
        """The date lacks those, and the steps that have not run since their sources got rows. None if it is whole."""
        repository, day = self.workspace.repository, loaded.load_date
        loads, staging = self._loads(self._instances(day, None)), staging_steps(self.plan)
        numbers = {each.instance.id for each in loads.values()}
        empty = {each.id for number in numbers for each in repository.sessions(number) if each.counts.rows == 0}
        idle = staging | {each for each, load in loads.items() if load.session in empty}
        loads = {each: load for each, load in loads.items() if each not in needed}
        dated = {each for step in self.dated for each in step.chain}
        runs = LastRuns(self.reader, self.launch, self.plan)
        for loader in {*self._missing(loads, needed, idle)} - dated - needed:  # its run for any date has read them
            if not loader.reads & date_variables(self.plan.tree) and (last := runs.of(loader, self.plan)):
                loads[loader] = replace(loads[loader], session=last.session)
        if not (missing := self._missing(loads, needed, idle)):
            return None
        doubled = [(each.name, tables) for each, tables in doubled_tables(missing) if each in self.unsafe - needed]
        first = f", only after you have deleted {added_rows(doubled)} for {day}" if doubled else ""
        return self._partial(day, loaded.instance_id, {}, missing, first)

    def if_filled(self, entry: BackfillDate, new: int | None) -> BackfillDate:
        """Something else, such as a full reload, may have put the date's rows in a table that the plan appends to."""
        day = entry.load_date
        found = {table for step in self.dated for table in self._present(step, day)}
        for other in filter(None, map(self.reader.of_instance, self._instances(day, new) if found else ())):
            if other.instance.plan == self.backfill.plan:  # its rows are accounted for, or are for other values
                same = set() if other.instance.is_open else {theirs for _, theirs in self.shared(other)}
                found -= {table for each in other.finished if each not in same for table in each.effect.repeats}
        if not found or self.backfill.arguments.force:
            return entry
        self.advice[day] = (
            f"{min(found)} has rows of {day} that {self.backfill.plan} has not loaded, and an append could double "
            "them. If they are complete, leave the date out of the range. If not, delete them. If they come from "
            "another source, add --force."
        )
        return BackfillDate(day, "partial", entry.instance_id, "error")

    def _present(self, step: DatedStep, day: str) -> set[Key]:
        return {key for key in step.doubled for each in self._marks(day) if each.empty.get((step.loader, key)) is False}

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
        again = self._missing({each: loads[each] for each in loads.keys() - needed}, needed, staging_steps(self.plan))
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

    def _changed_values(self, old: Workload) -> dict[Loader, set[str]]:
        """The variables that each loader uses, and that had another value in that instance."""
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
