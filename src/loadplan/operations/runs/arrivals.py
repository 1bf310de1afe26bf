"""Sets up a run's check for rows that arrive between two of its steps, and words the way forward when some have."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from loadplan.engine.engine import Engine, Setup
from loadplan.engine.nodes import Node
from loadplan.engine.restart import with_dependents
from loadplan.model.errors import plural, some
from loadplan.model.states import SUCCEEDED
from loadplan.operations.runs.commands import choices, restart_again
from loadplan.operations.runs.followers import kept_by_refresh
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.redo import doubled_tables
from loadplan.operations.runs.requests import Restart
from loadplan.operations.runs.watches import Watches
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.readings import Readings, readings_of
from loadplan.repository.records import Instance
from loadplan.runner.arrivals import ArrivalCheck, Point, Watch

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
        self._reader = WorkloadReader(workspace, launch.options.db)

    @cached_property
    def _own(self) -> Workload:
        return self._reader.of_launch(self.launch)

    @cached_property
    def _watches(self) -> Watches:
        return self._watches_of(self._own, self.launch.engine)

    def _watches_of(self, workload: Workload, engine: Engine) -> Watches:
        db = self.launch.options.db or self.launch.instance.arguments.db
        return Watches(workload, engine.root, self._reader.compiler(workload.instance, db).programs)

    def check(self, earlier: Readings, unfinished: list[Instance]) -> ArrivalCheck | None:
        """--force alone accepts the rows that have arrived since `earlier`, but not those that arrive in this run."""
        watches, borrowed = list(self._watches), list(self._watches_for(unfinished))
        if not (watches or borrowed):
            return None
        options = self.launch.options
        accepts = self.launch.passes_over and not (isinstance(options, Restart) and options.redo)
        readings = {} if accepts else earlier | self._readings_of_marked()
        return ArrivalCheck(watches, borrowed, readings, self.workspace.pool, self._explain)

    def _watches_for(self, unfinished: list[Instance]) -> Iterator[Watch]:
        """This run may do a step of theirs, which is then marked done. They will need its reading."""
        for other in filter(None, (self._reader.beside(self.launch, instance) for instance in unfinished)):
            twins = {ours.name: theirs for ours, theirs in other.twins_in(self._own).items()}
            for watch in self._watches_of(other, Engine(other.tree, Setup({}))) if twins else ():
                for twin in twins.get(watch.first.name, ()):
                    yield replace(watch, first=Point(self._watches.nodes[twin.name]))

    def _readings_of_marked(self) -> Readings:
        """From the instance that has last run each step. Without one, the reading of its failed attempt stands."""
        runs = [
            (other.work[twin.name].session, other.instance.id, twin.name, loader.name)
            for other in (self._reader.since(self.launch.instance, self.launch) if self._own.marked else ())
            for loader, twins in self._own.twins_in(other).items()
            for twin in twins
            if loader.name in self._own.marked and twin.name in other.work and other.work[twin.name].is_whole
        ]
        found: Readings = {}
        for _, instance, theirs, ours in sorted(runs):
            stored = readings_of(self.workspace.repository.store, instance)
            found |= {(ours, measure): value for (step, measure), value in stored.items() if step == theirs}
        return found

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
        names, kept = self._watches.derived_from(name), kept_by_refresh(self._own.tree, refresh.node.step, name)
        return [
            node
            for node in self._watches.reach(refresh)
            if node.state.progress or (node.state.status in SUCCEEDED and node.state.absorbed in (None, "marked done"))
            if node is refresh.node
            or kept.intersection(node.state.values or ())
            or (node.name in loaders and names & loaders[node.name].selects_by)
        ]

    def _explain(self, arrived: dict[Watch, int]) -> str:
        watch = max(arrived, key=arrived.__getitem__)
        first = watch.first
        since = f"'{first.variable}' was refreshed" if first.variable else f"{first.name} read it"
        if watch.reader is not None:
            since = "this script's committed statements read it"
        problem = (
            f"not run: {watch.table} has gained {plural(arrived[watch], 'row')} since {since}, "
            f"and this step {_HARMS[watch.harm]}. A restart with --force accepts that."
        )
        firsts = dict.fromkeys(each.first for each in arrived)
        behind = [node for each in firsts for node in (self._bound_to(each) if each.variable else [each.node])]
        held = (each for each in arrived if each.harm in ("removes", "marks", "passes"))
        takers = [node for each in held for node in self._watches.already_taken(each)]
        names = {node.name for node in behind}
        if not any(doubled_tables(loader for loader in self._own.loaders if loader.name in names)):
            takers = []  # the loaded rows stay, so the loader need not read them again
        return self._way_forward(problem, list(dict.fromkeys(behind + takers)), list(dict.fromkeys(takers)))

    def _way_forward(self, problem: str, behind: list[Node], to_undo: list[Node]) -> str:
        """`behind` are the steps that have to start over. `to_undo` have taken rows that these must read again."""
        instance, marks = self.launch.instance, defaultdict[Node, list[Node]](list)
        for node in behind:
            marks[node] += (each for each in (node, *node.ancestors()) if each.state.absorbed == "marked done")
        finished = [each for node in behind if node.state.status in SUCCEEDED for each in marks[node] or [node]]
        partial = [node for node in behind if node.state.progress and node.state.status not in SUCCEEDED]
        db = self.launch.options.db if instance.arguments.db_has_password else None
        names = list(dict.fromkeys(node.name for node in finished))
        command = restart_again(instance, Restart(instance=instance.id, db=db, repeat=bool(partial)), names)
        repeated = {node.name for node in with_dependents(finished) if node.state.status in SUCCEEDED}
        if partial:  # --repeat holds for all such steps
            repeated |= {name for name, node in self._watches.nodes.items() if node.state.progress}
        doubled = dict(doubled_tables(loader for loader in self._own.loaders if loader.name in repeated))
        effect = f"run {some(node.name for node in behind)} again" if behind else "it refreshes the value again"
        if any(marks.values()):  # or the restart would ask to mark them once more
            command += " --force"
        elif doubled and not partial:
            effect = "it asks you to confirm that those rows are deleted"
        if not doubled:
            return choices(problem, [(command, effect)], "To load the new rows")
        tables = some(sorted({str(table) for each in doubled.values() for table in each})) or "their targets"
        also = ", also by hand or in another instance" if any(marks.values()) else ""
        lead = f"To load each row once, delete from {tables} what {some(each.name for each in doubled)} added{also}"
        if to_undo:
            lead += f", undo what {some(node.name for node in to_undo)} did to the source or the watermark"
        return choices(problem, [(command, effect)], f"{lead}, and then type")
