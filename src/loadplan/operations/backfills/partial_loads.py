"""Dates that some of a plan's loaders have loaded: through a selection, alone, or in a run that left others out."""

from collections.abc import Callable, Collection, Mapping
from datetime import date
from functools import cached_property, partial

from msgspec import Struct
from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.model.errors import RefusedError, some
from loadplan.model.states import MARKABLE, SWITCHED_OFF
from loadplan.operations.backfills.lost_dates import LostDates
from loadplan.operations.backfills.status import backfills_of
from loadplan.operations.runs.commands import choices, run_command
from loadplan.operations.runs.database_identity import shares_database
from loadplan.operations.runs.dated_steps import DatedStep, DatedSteps, only_prints
from loadplan.operations.runs.former_projects import code_run_by
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.requests import NewRun
from loadplan.operations.runs.running import prepare
from loadplan.operations.runs.step_marks import StepMarks, read_step_marks
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.schedules.loaded import counts_for_date
from loadplan.operations.workspace import Workspace
from loadplan.repository.backfills import Backfill, BackfillDate
from loadplan.repository.fires import Fires
from loadplan.repository.records import Arguments, Instance
from loadplan.repository.repository import Repository


class _Load(Struct):
    """What an instance has done of one loader's work."""

    instance: Instance
    session: float
    is_whole: bool


def omitted_steps(repository: Repository, instance: Instance) -> set[str]:
    """The leaves that were switched off, or lost to a failure, and that nobody has marked done."""
    return {
        step.name
        for step in repository.steps(repository.latest_run(instance))
        if step.is_loader and (state := step.state).absorbed != "marked done"
        if state.absorbed or state.status in MARKABLE or (state.reason or "").startswith(SWITCHED_OFF)
    }


def is_in_own_database(repository: Repository, instance: Instance) -> bool:
    return counts_for_date(repository, replace(instance, arguments=replace(instance.arguments, select=(), exclude=())))


def may_double(loader: Loader) -> bool:
    return loader.effect.doubles or loader.effect.is_unseen


def staging_steps(workload: Workload) -> set[Loader]:
    """Those that write only tables which the plan replaces, and fills for another step."""
    read = {table for each in workload.loaders for table in each.effect.sources - each.effect.writes}
    staging = (DatedSteps(workload).staging & read) - {table for each in workload.loaders for table in each.limits}
    return {each for each in workload.loaders if not each.effect.is_unseen and each.effect.writes <= staging}


class PartialLoads:
    """What it has read is kept, so that asking again inside a transaction is quick."""

    def __init__(self, workspace: Workspace, backfill: Backfill, request: Callable[[], NewRun]) -> None:
        self.workspace, self.backfill, self._request = workspace, backfill, request
        self.reader = WorkloadReader(workspace)
        self.lost = LostDates(workspace, backfill.context)
        self.advice: dict[str, str] = {}  # for each date that it has found to be loaded in part
        self._step_marks: dict[str, list[StepMarks]] = {}

    @cached_property
    def launch(self) -> Launch:
        return prepare(self.workspace, self._request())

    @cached_property
    def plan(self) -> Workload:
        return self.reader.of_launch(self.launch)

    @cached_property
    def dated(self) -> list[DatedStep]:
        return [each for each in DatedSteps(self.plan).dated() if each.loader.name in self.plan.open_steps]

    def _marks(self, day: str) -> list[StepMarks]:
        if day not in self._step_marks:
            targets = self.launch.targets if self.dated else []
            read = partial(read_step_marks, self.workspace, self.launch, self.dated, stores=False, day=day)
            self._step_marks[day] = [self.lost.ask(each.connection, day, read) for each in targets if each.takes_marks]
        return self._step_marks[day]

    def _marked(self, day: str) -> set[Loader]:
        """The loaders that the databases say have run for the date."""
        marks, when = self._marks(day), date.fromisoformat(day)
        return {step.loader for step in self.dated if any(each.has_run(step, when) for each in marks)}

    def by_steps(self, day: str, new: int | None) -> BackfillDate | None:
        """None unless the databases say that a run would double rows."""
        when = date.fromisoformat(day)
        if not any(each.doubled_tables(step, when) for each in self._marks(day) for step in self.dated):
            return None
        loads = self._loads(self._instances(day, new))
        if missing := self._missing(loads, {step.loader for step in self.dated} - self._marked(day)):
            return self._partial(day, None, loads, missing)
        return BackfillDate(day, "skip", None, "done")

    def _added_since(self, old: Workload) -> set[Loader]:
        """The loaders by date that it lacked. One of its own that is gone may have done their work."""
        gone = set(old.loaders).difference(old.twins_in(self.plan))
        if any(each.effect.is_unseen for each in gone):
            return set()
        written, known = {table for each in gone for table in each.effect.writes}, self.plan.twins_in(old)
        return {each.loader for each in self.dated if each.loader not in known and written.isdisjoint(each.tables)}

    def after_success(self, loaded: BackfillDate, new: int | None) -> BackfillDate | None:
        """What stands of a date whose whole instance has succeeded. None if that has loaded nothing."""
        repository, day = self.workspace.repository, loaded.load_date
        instance = repository.instance(loaded.instance_id)
        if not instance:
            return loaded
        omitted = omitted_steps(repository, instance)
        if not (omitted or self.dated):
            return loaded
        if not (workload := self.reader.of_instance(instance)):
            return loaded
        pairs = self.plan.twins_in(workload).items()
        gaps = {ours for ours, theirs in pairs for each in theirs if each.name in omitted}
        gaps = (gaps | self._added_since(workload)) - self._marked(day)
        if gaps.isdisjoint(self.plan.remaining):
            return loaded
        others = self._instances(day, new)
        if live := self._live(day, others):
            return live
        if not (loads := self._loads(others)):
            return None
        if not (missing := self._missing(loads, gaps)):
            return loaded
        return self._partial(day, instance.id, loads, missing)

    def without_success(self, day: str, new: int | None) -> BackfillDate | None:
        """None if a run of the whole plan would repeat nothing that matters."""
        instances = self._instances(day, new)
        if live := self._live(day, instances):
            return live
        self._refuse_date_of_former_project(day)
        for name, load in backfills_of(self.workspace).purged_loads_of_date(self.backfill.context, day):
            for loader in (each for each in self.plan.remaining if each.step.scenario == name and may_double(each)):
                if _have_same_values(loader, load.given) and not self.lost.is_lost(load.instance_id, day):
                    return BackfillDate(day, "partial", load.instance_id, "error")
        loads = self._loads(instances)
        if not any(may_double(e) and e.name in self.plan.open_steps for e in loads.keys() - staging_steps(self.plan)):
            return None
        last = max(load.instance.id for load in loads.values())
        if not (missing := self._missing(loads, set(self.plan.remaining) - self._marked(day))):
            return BackfillDate(day, "skip", last, "done")
        return self._partial(day, last, loads, missing)

    def refuse_unmarked_date(self, day: str, number: int) -> None:
        """Before a date is passed over. Its mark may have gone with its rows or without them."""
        if lacking := self.lost.lacking(number, day):
            problem = (
                f"instance {number} has loaded {day}, but the connection {some(lacking)} has no mark of that, so it "
                "may be empty or an older backup. Look at the data. If it has that date's rows, leave the date out of "
                "the range."
            )
            lines = [(self.command_for(day), "if no database has them; then run the backfill again")]
            raise RefusedError(choices(problem, lines, "Or type"))

    def by_marks(self, entry: BackfillDate) -> BackfillDate:
        """Before a date is loaded. A repository that is new or restored does not know all the earlier loads."""
        day, extents = entry.load_date, self.lost.marked(self.backfill.arguments, entry.load_date)
        if not (having := [name for name, extent in extents.items() if extent != "none"]):
            return entry
        problem = f"the connection {some(having)} has the mark of a load for {day} that this repository does not know"
        if entry.instance_id:
            problem += f", so a restart of instance {entry.instance_id} could load the same rows twice."
            lines = [(f"loadplan abandon {entry.instance_id}", "then run the backfill again")]
            raise RefusedError(choices(problem, lines, "Type"))
        if lacking := [name for name in extents if name not in having]:
            problem += (
                f", and {some(lacking)} has none. Look at the data. If it is whole, leave the date out of the range."
            )
            lines = [(self.command_for(day), "once you have deleted that date's rows; then run the backfill again")]
            raise RefusedError(choices(problem, lines, "Or type"))
        if "part" in extents.values():
            self.advice[day] = f"{day} was loaded without some steps, by a run that this repository does not know."
            return BackfillDate(day, "partial", None, "error")
        return BackfillDate(day, "skip", None, "done")

    def command_for(self, day: str) -> str:
        instance = self.plan.instance
        arguments = replace(instance.arguments, variables=instance.arguments.variables | {"load_date": day})
        return run_command(replace(instance, arguments=arguments))

    def _partial(
        self, day: str, instance: int | None, loads: dict[Loader, _Load], missing: list[Loader], first: str = ""
    ) -> BackfillDate:
        problem = f"{day} lacks the work of {some([each.name for each in missing])}."
        # To run one of them a second time, a person must first look at its rows.
        runs = self._runs_of(missing, day) if loads.keys().isdisjoint(missing) else []
        lines = [(run_command(each), f"load it{first}") for each in runs]
        self.advice[day] = choices(problem, lines, "Type") if lines else problem
        return BackfillDate(day, "partial", instance, "error")

    def _runs_of(self, loaders: list[Loader], day: str) -> list[Instance]:
        """That run just these, as the plan would. Empty if no command can."""
        instance, tree, dated = self.plan.instance, self.plan.tree, {"load_date": day}
        in_graphs = {each.name for step in tree.root.walk() if step.kind == "graph" for each in step.children}
        if in_graphs.issuperset(each.name for each in self.plan.remaining):
            names, variables = tuple(each.name for each in loaders), instance.arguments.variables | dated
            return [replace(instance, arguments=replace(instance.arguments, select=names, variables=variables))]
        runs = []
        for loader in loaders:
            step, scope = loader.step, tree.scopes[loader.step.scope]
            has_settings = step.connection or step.agent or step.version or step.settings or not step.transaction
            has_values = loader.effect.is_unseen or loader.reads & scope.variables.keys() - {"load_date"}
            is_plain = scope.context == instance.context and not (has_settings or has_values)
            if not (step.scenario and is_plain) or step.scenario in self.workspace.files.plan_files:
                return []
            runs.append(replace(instance, plan=step.scenario, arguments=Arguments("scenario", variables={**dated})))
        return runs

    def _refuse_date_of_former_project(self, day: str) -> None:
        """A shared repository takes a renamed project for a new one, and not every loader leaves a mark."""
        repository, backfill = self.workspace.repository, self.backfill
        numbers = backfills_of(self.workspace).instances_in_other_projects(backfill.plan, backfill.context, day)
        for old in (each for each in map(repository.instance, numbers) if each and each.day == day):
            ran = code_run_by(repository, old)
            marked = self._marked(day)
            for loader in (each for each in self.plan.remaining if each not in marked):
                is_same = ran & loader.code and _have_same_values(loader, old.values)
                if is_same and may_double(loader) and shares_database(repository, old, self.launch):
                    problem = (
                        f"instance {old.id} of the project {old.project} has run the code of {loader.name} for {day} "
                        f"in the same database. Was this project renamed? Name it {old.project} again for this "
                        "backfill, or leave that date out of the range."
                    )
                    command = self.command_for(day)
                    raise RefusedError(choices(problem, [(command, "if that is another project's load")], "Or type"))

    def _instances(self, day: str, new: int | None) -> list[Instance]:
        """Of any plan, scenario or selection."""
        repository, backfill = self.workspace.repository, self.backfill
        fires = Fires(repository.store, backfill.project)
        found = (
            repository.instance(number)
            for plan in repository.plans(backfill.project)
            for number in fires.instances_of_date(plan, backfill.context, day)
            if number != new
        )
        own = (each for each in found if each and each.day == day and is_in_own_database(repository, each))
        return [each for each in own if each.is_open or not self.lost.is_lost(each.id, day)]

    def _live(self, day: str, instances: list[Instance]) -> BackfillDate | None:
        for instance in instances:
            if self.workspace.repository.latest_run(instance).end is None:
                workload = self.reader.of_instance(instance)
                if workload and self.shared(workload):
                    return BackfillDate(day, "wait", instance.id)
        return None

    def shared(self, other: Workload) -> list[tuple[Loader, Loader]]:
        """The plan's loaders, each with one of `other` that loads the same rows."""
        is_part = other.instance.plan == self.backfill.plan or len(other.twins_in(self.plan)) == len(other.loaders)
        return [
            (ours, theirs)
            for ours, twins in self.plan.twins_in(other).items()
            for theirs in twins
            if (is_part or "load_date" in ours.reads) and _have_same_values(ours, theirs.values)
        ]

    def _loads(self, instances: list[Instance]) -> dict[Loader, _Load]:
        """The latest whole load of each loader, or else the latest that it began."""
        found: list[tuple[Loader, _Load]] = []
        for other in filter(None, map(self.reader.of_instance, instances)):
            omitted = omitted_steps(self.workspace.repository, other.instance)
            for ours, theirs in self.shared(other):
                if work := other.work.get(theirs.name):
                    is_whole = theirs.name in other.marked or (work.is_whole and theirs.name not in omitted)
                    found.append((ours, _Load(other.instance, work.session, is_whole)))
                elif theirs.name in other.marked:
                    found.append((ours, _Load(other.instance, 0, True)))
        return dict(sorted(found, key=lambda each: (each[1].is_whole, each[1].session)))

    def _missing(self, loads: dict[Loader, _Load], wanted: set[Loader], idle: Collection[Loader] = ()) -> list[Loader]:
        """The wanted loaders that have not run whole, and those that ran before a step not `idle` filled a source."""
        missing: list[Loader] = []
        filled: dict[Key, float] = {}  # by which session
        for loader in (each for each in self.plan.remaining if not only_prints(each)):
            load = loads.get(loader)
            session = load.session if load else 0.0
            is_early = bool(session) and any(filled.get(table, 0) > session for table in loader.effect.sources)
            if is_early or (loader in wanted and not (load and load.is_whole)):
                missing.append(loader)
                session = float("inf")
            elif loader in idle:
                continue
            filled |= {table: max(session, filled.get(table, 0)) for table in loader.effect.writes}
        return missing


def _have_same_values(loader: Loader, values: Mapping[str, str | None]) -> bool:
    names = (loader.values.keys() & values.keys()) - {"load_date"}
    return all(loader.values[name] == values[name] for name in names if loader.effect.is_unseen or name in loader.reads)
