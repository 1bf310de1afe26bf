"""Where a run's time went, and what would shorten it."""

import time
from collections.abc import Iterator, Mapping
from heapq import heappop, heappush

from msgspec.structs import replace

from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.review import leaf_footprints
from loadplan.engine.simulation import Simulation
from loadplan.engine.slots import longest_chain
from loadplan.model.errors import LoadplanError
from loadplan.model.specs import MAX_SESSIONS
from loadplan.model.states import OK, StepState
from loadplan.model.tree import Need, Step, Tree
from loadplan.operations.history import usual
from loadplan.operations.history.forecast import Replay
from loadplan.operations.reports import StepTime, Unusual, WindowReport
from loadplan.operations.runs.launch import compiler_for
from loadplan.operations.workspace import InstanceRef, Workspace
from loadplan.repository.records import Instance, StepRecord

# A step is unusual if it is off by this factor, and by more than noise.
FACTOR, LEAST_SECONDS, LEAST_ROWS = 2, 0.25, 5
LEAST_LOADS = 2  # to tell the usual rows from, since a first load has all there are
MOST_LISTED = 10


class Window:
    """A run, played again with the times that its steps took."""

    def __init__(self, replay: Replay, records: list[StepRecord]) -> None:
        run, usual = replay.run, replay.usual
        loaders, now = {record.name: record.state for record in records if record.is_loader}, run.end or time.time()
        times = {name: _time(name, state, now) for name, state in loaders.items() if state.start or state.queued}
        self.times = times
        self.finished = {name: state for name, state in loaders.items() if name in times and state.return_code == OK}
        # Replays are of the whole load, so a step that has not finished counts with its usual time at least.
        self.seconds = usual | {
            name: max(each.seconds, 0 if name in self.finished else usual.get(name, 0)) for name, each in times.items()
        }
        self.tree = replay.tree()
        self.played = Simulation(replay.engine(self.tree, records, self.seconds, run.slots))
        self.work = {node.name: self.seconds.get(node.name, 0) for node in self.played.sessions}
        chain = longest_chain(replay.engine(self.tree, records, self.work, run.slots).root, self.work)
        self.critical_path = [
            StepTime(node.name, self.work[node.name], times[node.name].queued_seconds if node.name in times else 0)
            for node in chain
        ]


def report(workspace: Workspace, ref: InstanceRef, number: int | None) -> WindowReport:
    instance, repository = workspace.instance(ref), workspace.repository
    run = workspace.run(instance, number)
    records, replay = repository.steps(run), Replay(repository, instance, run)
    window = Window(replay, records)
    tree, simulation, times, path = window.tree, window.played, window.times, window.critical_path

    def load_time(tree: Tree, slots: int) -> float:
        return Simulation(replay.engine(tree, records, window.seconds, slots)).now

    more = sorted({min(run.slots * factor, MAX_SESSIONS) for factor in (2, 4)} - {run.slots})
    as_graph = _as_graph(workspace, instance, tree, [node.step for node in simulation.sessions], simulation)
    past = repository.history(instance, usual.INSTANCES)
    usual_seconds = usual.medians((step, taken) for step, taken, _ in past)
    usual_rows = usual.medians(((step, count) for step, _, count in past), LEAST_LOADS)
    rows = {name: state.counts.rows for name, state in window.finished.items()}
    return WindowReport(
        instance=instance.id,
        run=run.number,
        plan=instance.plan,
        status=run.status,
        slots=run.slots,
        seconds=None if run.end is None else run.end - run.start,
        work_seconds=sum(window.work.values()),
        critical_path=path,
        critical_seconds=sum(step.seconds for step in path),
        queued_seconds=sum(each.queued_seconds for each in times.values()),
        most_queued=sorted((t for t in times.values() if t.queued_seconds), key=lambda t: -t.queued_seconds)[
            :MOST_LISTED
        ],
        slower=sorted(_slower(times, usual_seconds), key=lambda step: step.usual - step.value),
        fewer_rows=sorted(_fewer(rows, usual_rows), key=lambda step: step.value - step.usual),
        seconds_with_slots={run.slots: simulation.now} | {slots: load_time(tree, slots) for slots in more},
        seconds_as_graph=load_time(as_graph, run.slots) if as_graph else None,
    )


def _time(name: str, state: StepState, now: float) -> StepTime:
    """So far, if it is still queued or at work."""
    start = state.start or now
    return StepTime(name, max((state.end or now) - start, 0), max(start - (state.queued or start), 0))


def _slower(times: Mapping[str, StepTime], usual: Mapping[str, float]) -> Iterator[Unusual]:
    for name, each in times.items():
        if name in usual and each.seconds > max(usual[name] * FACTOR, usual[name] + LEAST_SECONDS):
            yield Unusual(name, each.seconds, usual[name])


def _fewer(rows: Mapping[str, int | None], usual: Mapping[str, int]) -> Iterator[Unusual]:
    for name, count in rows.items():
        if count is not None and count * FACTOR < usual.get(name, 0) and (not count or usual[name] >= LEAST_ROWS):
            yield Unusual(name, count, usual[name])


def _as_graph(
    workspace: Workspace, instance: Instance, tree: Tree, leaves: list[Step], played: Simulation
) -> Tree | None:
    """The same leaves, held only to the order that their tables call for. None if it is one graph already."""
    if len(leaves) < 2 or any(
        step.kind == "graph" and {*map(id, leaves)} <= {*map(id, step.children)} for step in tree.root.walk()
    ):
        return None
    compiler = compiler_for(workspace, instance, workspace.survey())
    try:
        footprints = leaf_footprints(compiler.lineage, tree, leaves)
    except LoadplanError:  # the project has changed too much to tell
        return None
    spans = {node.name: (node.state.start or 0, node.state.end or 0) for node in played.sessions}
    needs = _needs(leaves, footprints, spans)
    steps = {leaf.name: leaf for leaf in leaves}
    children = tuple(
        replace(
            steps.get(name) or Step(name, "serial", tree.root.place), needs=tuple(map(Need, before)), set=(), refresh=()
        )
        for name, before in needs.items()
    )
    return replace(tree, root=Step(tree.root.name, "graph", tree.root.place, children))


class _Ended:
    """Leaves that have ended, behind a chain of empty steps: an edge to each from each would take quadratic time."""

    def __init__(self, needs: dict[str, set[str]]) -> None:
        self.needs, self.latest = needs, set[str]()
        self.running: list[tuple[float, str]] = []

    def add(self, name: str, end: float) -> None:
        heappush(self.running, (end, name))

    def by(self, moment: float) -> set[str]:
        """What to wait for, to be after all that had ended by then. The moments must come in order."""
        while self.running and self.running[0][0] <= moment:
            self.latest.add(heappop(self.running)[1])
        if len(self.latest) > 1:
            self.needs[name := f"\0{len(self.needs)}"] = self.latest
            self.latest = {name}
        return set(self.latest)


def _needs(
    leaves: list[Step], footprints: Mapping[str, Footprint], spans: Mapping[str, tuple[float, float]]
) -> dict[str, set[str]]:
    """`leaves` are in the order they start. One whose tables cannot be seen stays after all that ended before it."""
    writer: dict[Key, str] = {}
    readers: dict[Key, list[str]] = {}
    needs: dict[str, set[str]] = {}
    every, unseen = _Ended(needs), _Ended(needs)
    for leaf in leaves:
        name, footprint = leaf.name, footprints[leaf.name]
        is_declared = leaf.reads is not None or leaf.writes is not None
        is_unseen = not is_declared and bool(footprint.unseen or not footprint.scripts)
        before = (every if is_unseen else unseen).by(spans[name][0])
        before.update(need.step for need in leaf.needs if need.step in needs)
        for key in (*footprint.reads(), *footprint.mentions, *footprint.wishes):
            before.update([writer[key]] if key in writer else ())
            readers.setdefault(key, []).append(name)
        for key in (key for key in footprint.roles() if key.name):
            before.update(readers.pop(key, ()), [writer[key]] if key in writer else ())
            writer[key] = name
        needs[name] = before - {name}
        for ended in (every, unseen) if is_unseen else (every,):
            ended.add(name, spans[name][1])
    return needs
