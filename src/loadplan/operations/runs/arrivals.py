"""Sets up a run's check for rows that arrive between two of its steps, and words the way forward when some have."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, partial

from msgspec.structs import replace

from loadplan.compiler.lineage.names import database_of
from loadplan.compiler.observed.accesses import by_table
from loadplan.engine.engine import Engine, Setup
from loadplan.engine.nodes import Node
from loadplan.engine.restart import with_dependents
from loadplan.model.errors import plural, some
from loadplan.model.states import NEW_ROWS, SUCCEEDED
from loadplan.operations.runs.append_history import is_part
from loadplan.operations.runs.commands import added_rows, choices, listed, restart_again, run_command
from loadplan.operations.runs.followers import kept_by_refresh
from loadplan.operations.runs.last_runs import LastRuns
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.marked_loaders import restaged_loaders
from loadplan.operations.runs.redo import doubled_tables
from loadplan.operations.runs.repeated_steps import Consumption
from loadplan.operations.runs.requests import Restart
from loadplan.operations.runs.watches import Watches
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.observations import Observations
from loadplan.repository.readings import Readings, readings_of
from loadplan.repository.records import Instance
from loadplan.runner.arrivals import ArrivalCheck, Arrived, Point, Watch

_TAKES = ("removes", "marks", "passes")
_HARMS = {
    "removes": "would remove them",
    "marks": "would mark them as loaded",
    "passes": "would move the watermark past them",
    "exceeds": "has no upper limit, so both this run and the next would load them",
    "diverges": "would load other rows than that one, although they share a watermark",
}


class Arrivals:
    def __init__(self, workspace: Workspace, launch: Launch) -> None:
        self.workspace, self.launch = workspace, launch
        self._reader = WorkloadReader.of(workspace, launch)
        # The loaders that this run leaves out, each with its plan, and whether its rows still await the second step.
        self._absent: dict[Point, tuple[Workload, Loader, bool]] = {}

    @cached_property
    def own(self) -> Workload:
        return self._reader.of_launch(self.launch)

    @cached_property
    def _watches(self) -> Watches:
        return self._watches_of(self.own, self.launch.engine)

    @cached_property
    def consumption(self) -> Consumption:
        # A step that this run is holding back already has a session, but has not begun.
        last = self.launch.after.number if self.launch.after else 0
        history = self.workspace.repository.sessions(self.launch.instance.id) if last else []
        sessions = {each.step: each.id for each in history if each.run_number <= last and each.return_code != NEW_ROWS}
        processes = (each.name for each in self.own.loaders if self._is_process(each))
        return Consumption(self.own, self._watches, {name: sessions.get(name, 0) for name in processes})

    def _is_process(self, loader: Loader) -> bool:
        program = self.launch.programs.steps.get(loader.name)
        return bool(program and any(part.language in ("shell", "python") for part in program.walk()))

    def _watches_of(self, workload: Workload, engine: Engine) -> Watches:
        db = self.launch.options.db or self.launch.instance.arguments.db
        return Watches(workload, engine.root, self._reader.compiler(workload.instance, db).programs)

    def check(self, earlier: Readings, unfinished: list[Instance]) -> ArrivalCheck | None:
        """--force alone accepts the rows that have arrived since `earlier`, but not those that arrive in this run."""
        watches, borrowed = self._with_histories(list(self._watches)), list(self._watches_for(unfinished))
        elsewhere: Readings = {}
        if is_part(self.launch.instance):
            self._add_whole_plans(watches, borrowed, elsewhere)
        if not (watches or borrowed):
            return None
        options = self.launch.options
        accepts = self.launch.passes_over and not (isinstance(options, Restart) and options.redo)
        readings = {} if accepts else earlier | self._readings_of_marked() | elsewhere
        worked = {loader.name for loader in self.own.finished}  # not those that were skipped
        firsts = () if accepts else (watch.first for watch in watches)
        begun = {first for first in firsts if first.variable or first.node.name in worked or first in self._absent}
        return ArrivalCheck(watches, borrowed, readings, begun, self._explain)

    def _add_whole_plans(self, watches: list[Watch], borrowed: list[Watch], readings: Readings) -> None:
        """A part of a plan measures for the steps that it leaves out, and is held by the loaders that it leaves out."""
        runs, store = LastRuns(self._reader, self.launch, self.own), self.workspace.repository.store
        for plan, own in runs.plans():
            whole, last = self._watches_of(plan, Engine(plan.tree, Setup({}))), cache(partial(runs.of, plan=plan))
            for watch in whole.after_loaders():
                first, second = watch.first.node.name, watch.second.name
                if first in own:
                    borrowed.append(replace(watch, first=Point(self._watches.nodes[own[first].name])))
                elif second in own and not whole.is_restaged(watch):
                    loaded, taken = last(whole.loaders[first]), last(whole.loaders[second])
                    is_pending = bool(loaded and not (taken and taken.session > loaded.session))
                    stored = readings_of(store, loaded.instance.id) if loaded else {}
                    readings |= {(first, k): v for (step, k), v in stored.items() if loaded and step == loaded.step}
                    watch.first.node.state.status = "done"  # in its own instance
                    self._absent[watch.first] = plan, whole.loaders[first], is_pending
                    point = Point(self._watches.nodes[own[second].name])
                    watches.append(replace(watch, second=point, rerun=None if is_pending else "same"))

    def _with_histories(self, watches: list[Watch]) -> list[Watch]:
        # A step that ran before one of its loaders is redone only once its rows are put back, so the readings hold.
        early = {
            (each.second, each.table)
            for each in watches
            if each.first.node.name in self.own.open_steps and each.first.node.name not in self.own.work
        }
        return [each if (each.second, each.table) in early else self._with_history(each) for each in watches]

    def _with_history(self, watch: Watch) -> Watch:
        work, loaders = self.own.work, self._watches.loaders
        first, second = watch.first.node.name, watch.second.node.name
        if self.launch.after and first in loaders:
            watch = replace(watch, only_appends=self._watches.doubles(loaders[first]))
        if watch.harm not in _TAKES or watch.second.variable or second not in work or not work[second].is_whole:
            return watch
        if first in work and work[first].session >= work[second].session:
            return watch
        return replace(watch, rerun="same" if len(loaders[second].code) == 1 else "edited")

    def _watches_for(self, unfinished: list[Instance]) -> Iterator[Watch]:
        """This run may do a step of theirs, which is then marked done. They will need its reading."""
        for other in filter(None, (self._reader.beside(self.launch, instance) for instance in unfinished)):
            twins = {ours.name: theirs for ours, theirs in other.twins_in(self.own).items()}
            for watch in self._watches_of(other, Engine(other.tree, Setup({}))) if twins else ():
                for twin in twins.get(watch.first.name, ()):
                    yield replace(watch, first=Point(self._watches.nodes[twin.name]))

    def _readings_of_marked(self) -> Readings:
        """From the instance that has last run each step. Without one, the reading of its failed attempt stands."""
        runs = [
            (other.work[twin.name].session, other.instance.id, twin.name, loader.name)
            for other in (self._reader.since(self.launch.instance, self.launch) if self.own.marked else ())
            for loader, twins in self.own.twins_in(other).items()
            for twin in twins
            if loader.name in self.own.marked and twin.name in other.work and other.work[twin.name].is_whole
        ]
        found: Readings = {}
        for _, instance, theirs, ours in sorted(runs):
            stored = readings_of(self.workspace.repository.store, instance)
            found |= {(ours, measure): value for (step, measure), value in stored.items() if step == theirs}
        return found

    def followers_in(self, other: Workload) -> Iterator[tuple[Loader, Loader, str]]:
        """Another instance's loaders, each with a step that then removes, marks or passes the rows of a table."""
        watches = self._watches_of(other, Engine(other.tree, Setup({})))
        for watch in watches.after_loaders():
            if not watch.second.variable:  # a kept variable holds back other runs by itself
                yield watches.loaders[watch.first.name], watches.loaders[watch.second.name], watch.table

    def refresh_again(self) -> None:
        """For a restart: forget each next watermark that no work has gone by yet, and that a loader would exceed."""
        for refresh in dict.fromkeys(watch.first for watch in self._watches.before_loaders()):
            name, node = refresh.variable or "", refresh.node
            if name in (node.state.values or ()) and not self._bound_to(refresh):
                names = self._watches.derived_from(name)
                for state in (each.state for each in self._watches.reach(refresh)):
                    if state.values and state.status not in SUCCEEDED:
                        state.values = {each: value for each, value in state.values.items() if each not in names}
                self.launch.notes.append(f"The restart refreshes '{name}' again, as a loader reads the rows above it.")

    def _bound_to(self, refresh: Point) -> list[Node]:
        """The steps whose committed work holds only with the present value of this refresh."""
        name, loaders = refresh.variable or "", self._watches.loaders
        names, kept = self._watches.derived_from(name), kept_by_refresh(self.own.tree, refresh.node.step, name)
        return [
            node
            for node in self._watches.reach(refresh)
            if node.state.progress or (node.state.status in SUCCEEDED and node.state.absorbed in (None, "marked done"))
            if node is refresh.node
            or kept.intersection(node.state.values or ())
            or (node.name in loaders and names & loaders[node.name].selects_by)
        ]

    def _explain(self, arrived: Arrived) -> str:
        watch = max(arrived, key=lambda each: arrived[each] or 0)
        first = watch.first
        if absent := [each for each in arrived if each.first in self._absent]:
            return self._explain_absent(absent, arrived)
        if lines := dict.fromkeys(line for each in arrived for line in self._undeclared_appends(each)):
            problem = f"not run: {watch.table} has new rows since {first.name} read it, and this step {_harm(watch)}."
            restart = self._restart(repeat=False, failed_only=bool(watch.second.node.state.progress))
            return choices(
                "\n".join([problem, *lines, "The restart checks the order with that line."]),
                [(restart, "go on")],
                "Then type",
            )
        since = f"'{first.variable}' was refreshed" if first.variable else f"{first.name} read it"
        if watch.reader is not None:
            since = "this step's committed statements read it"
        if rows := arrived[watch]:
            problem = (
                f"not run: {watch.table} has gained {_gain(watch, rows)} since {since}, "
                f"and this step {_harm(watch)}. A restart with --force accepts that."
            )
            return self._with_advice(problem, arrived, "To load the new rows")
        problem = (
            f"not run: loadplan cannot tell whether rows have arrived in {watch.table} since {since}, "
            f"as it has no measurement from then that fits this step. If some have, this step {_harm(watch)}."
        )
        force = f"{self._restart(repeat=False, failed_only=bool(watch.second.node.state.progress))} --force"
        checked = choices(problem, [(force, "run this step as it is")], "If you have checked that none have, type")
        return self._with_advice(f"{checked}\nOtherwise they need loading.", arrived, "To load them")

    def _undeclared_appends(self, watch: Watch) -> Iterator[str]:
        """The plan's own rows count as arrivals if only the witness knows of them, so a repeat would fail again."""
        names = watch.first.node.name, watch.second.node.name
        between = {node.name: node.step for node in self._watches.between(*names)[1:-1]}
        for seen, stands in Observations(self.workspace.repository.store).of_instance(self.launch.instance.id):
            if not (stands and watch.connection and (step := between.get(seen.step))):
                continue
            loader, touched = (
                self._watches.loaders.get(step.name),
                by_table(seen.touches, database_of(watch.connection)),
            )
            for key, accesses in touched.items():
                is_known = loader and key in loader.effect.writes
                if str(key) == watch.table and accesses & {"append", "write"} and not is_known:
                    yield (
                        f"  The database reports that {step.name} adds rows to {key}, which it does not declare. "
                        f"Give it 'writes: {json.dumps([*(step.writes or ()), watch.table])}' in {step.place.file}."
                    )

    def _explain_absent(self, held: list[Watch], arrived: Arrived) -> str:
        watch = max(held, key=lambda each: arrived[each] or 0)
        (plan, loader, _), rows = self._absent[watch.first], arrived[watch]
        gained = f"has gained {_gain(watch, rows)}" if rows else "may have gained rows"
        problem = (
            f"not run: {loader.name} of {plan.instance.plan} is not in this run, and {watch.table} {gained} "
            f"that it has not read. This step {_harm(watch)}."
        )
        pending = [each for _, each, is_pending in self._absent.values() if is_pending]
        run, effect = run_command(plan.instance), "then load them"
        if doubled := dict(doubled_tables(pending)):
            run += " --fresh"
            rows_added = added_rows([(each.name, tables) for each, tables in doubled.items()], "last added")
            effect += f", once you have deleted {rows_added}"
        lines = [
            (f"loadplan abandon {self.launch.instance.id}", "give up this run"),
            (run, effect),
            (f"{self._restart(repeat=False)} --force", "or run this step as it is"),
        ]
        return choices(problem, lines)

    def _restart(self, redo: Iterable[str] = (), *, repeat: bool, failed_only: bool = False) -> str:
        instance = self.launch.instance
        db = self.launch.options.db if instance.arguments.db_has_password else None
        request = Restart(instance=instance.id, db=db, repeat=repeat, failed_only=failed_only)
        return restart_again(instance, request, redo)

    def _with_advice(self, problem: str, arrived: Arrived, lead: str) -> str:
        firsts = dict.fromkeys(each.first for each in arrived)
        behind = [node for each in firsts for node in (self._bound_to(each) if each.variable else [each.node])]
        consumed = self.consumption.during_run(with_dependents(behind))
        is_lost = any(each.lost for each in consumed)
        if not is_lost and all(each.rerun == "same" for each in arrived):  # they no longer find the rows they loaded
            redo = list(dict.fromkeys(node.name for node in behind))
            line = f"{self._restart(redo, repeat=False)} --force", f"run {some(redo)} again"
            return choices(problem, [line], f"{lead}, keep the rows that are loaded, and type")
        if consumed and not any(each.connection or each.rerun for each in arrived):
            lead = f"{consumed[0].describe()}, so keep its rows. Move the new files elsewhere, and type"
            return choices(problem, [(self._restart(repeat=False), "then put them back for the next run")], lead)
        held = [each for each in arrived if each.harm in _TAKES]
        takers = [node for each in held for node in self._watches.already_taken(each)]
        takers += (each.second.node for each in held if each.rerun)
        names = {node.name for node in behind}
        if not any(doubled_tables(loader for loader in self.own.loaders if loader.name in names)):
            takers = []  # the loaded rows stay, so the loader need not read them again
        fed = [each for found in consumed for each in found.fed if each.name in self.own.work]
        if is_lost or any(doubled_tables(dict.fromkeys(fed))):
            takers += (self._watches.nodes[each.consumer.name] for each in consumed)
        return self._way_forward(problem, lead, list(dict.fromkeys(behind + takers)), list(dict.fromkeys(takers)))

    def _way_forward(self, problem: str, lead: str, behind: list[Node], to_undo: list[Node]) -> str:
        """`behind` are the steps that have to start over. `to_undo` have taken rows that these must read again."""
        marks = defaultdict[Node, list[Node]](list)
        for node in behind:
            marks[node] += (each for each in (node, *node.ancestors()) if each.state.absorbed == "marked done")
        finished = [each for node in behind if node.state.status in SUCCEEDED for each in marks[node] or [node]]
        partial = [node for node in behind if node.state.progress and node.state.status not in SUCCEEDED]
        command = self._restart(dict.fromkeys(node.name for node in finished), repeat=bool(partial))
        repeated = {node.name for node in with_dependents(finished) if node.state.status in SUCCEEDED}
        if partial:  # --repeat holds for all such steps
            repeated |= {name for name, node in self._watches.nodes.items() if node.state.progress}
        restaged = {each.name for each in restaged_loaders(self.own, repeated)}
        repeated -= {*self.own.marked} - restaged - {each.name for node in finished for each in node.walk()}
        has_marks = any(marks.values()) or bool(restaged & repeated)
        doubled = dict(doubled_tables(loader for loader in self.own.loaders if loader.name in repeated))
        effect = f"run {some(node.name for node in behind)} again" if behind else "it refreshes the value again"
        if has_marks:  # or the restart would ask to mark them once more
            command += " --force"
        elif doubled and not partial:
            effect = "it asks you to confirm that those rows are deleted"
        undo = f"undo what {listed(node.name for node in to_undo)} did to the source or the watermark"
        if not doubled and to_undo:
            line = command.removesuffix(" --force") + " --force", effect
            return choices(problem, [line], f"{lead}, first {undo}, or the staged rows are lost. Then type")
        if not doubled:
            return choices(problem, [(command, effect)], lead)
        rows = added_rows((each.name, tables) for each, tables in doubled.items())
        also = ", also by hand or in another instance" if has_marks else ""
        first = f"first {undo}. Only if you can, " if to_undo else ""
        lead = f"To load each row once, {first}delete {rows}{also}"
        return choices(problem, [(command, effect)], f"{lead}, and then type")


def _gain(watch: Watch, rows: int) -> str:
    return plural(rows, "row") if watch.connection else "new or changed files"


def _harm(watch: Watch) -> str:
    return _HARMS[watch.harm] if watch.is_exact else _HARMS[watch.harm].replace("would", "may", 1)
