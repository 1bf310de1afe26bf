"""Whether a run that has succeeded leaves a kept value behind its rows, so that the next would load them again."""

from typing import TYPE_CHECKING

from loadplan.compiler.lineage.names import Key
from loadplan.engine.engine import Engine, Setup
from loadplan.engine.nodes import Node
from loadplan.model.states import OK
from loadplan.model.values import TypeName, parse
from loadplan.operations.runs.commands import listed
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.workloads import Loader
from loadplan.operations.workspace import Workspace
from loadplan.repository.kept_values import KeptValues, Lag
from loadplan.repository.records import Instance

if TYPE_CHECKING:
    from loadplan.operations.runs.value_lookup import Finding


def unrecorded_lag(workspace: Workspace, launch: Launch, finding: "Finding") -> Lag | None:
    """Of the run before this one, if that has succeeded and has yet to record it, or was killed before it could."""
    repository = workspace.repository
    instance = repository.instance(finding.value.tracking.loading)
    if not instance or instance.plan != launch.instance.plan:
        return None
    if (run := repository.latest_run(instance)).status not in ("done", "warning"):
        return None
    engine = Engine(launch.engine.tree, Setup({}, switches=launch.engine.setup.switches))
    states = {record.name: record.state for record in repository.steps(run)}
    for node in engine.nodes:
        node.state = states.get(node.name, node.state)
    return find_lag(workspace, launch, finding, engine, instance)


def find_lag(
    workspace: Workspace, launch: Launch, finding: "Finding", engine: Engine, instance: Instance
) -> Lag | None:
    """`engine` has the states in which `instance` has left the launch's steps."""
    key, use = finding.value.key, finding.use
    nodes = {node.name: node for node in engine.root.walk()}
    readers = [nodes[name] for name in use.readers if name in nodes and _has_loaded(nodes[name])]
    if not readers:
        return None
    stored, first = KeptValues(workspace.repository.store).value(key), min(readers, key=lambda node: node.position)
    if stored and stored.instance == instance.id:
        variable = launch.engine.tree.scopes[first.step.scope].variables[key.name]
        reached = finding.stored.value if finding.stored and key.name in engine.setup.given else None
        if not _is_before(stored.value, reached, variable.type):
            return None
    else:
        # A value that is set ahead of its readers is a setting, such as a rate, and no record of their progress.
        binders = [nodes[name] for name in use.binders if name in nodes]
        binders = [each for each in binders if each.position >= first.position or each in first.ancestors()]
        if not any(_was_held_back(launch, each, key.name) for each in binders):
            return None
        reached = None
    from loadplan.operations.runs.workload_reader import WorkloadReader

    loaders = WorkloadReader(workspace, launch.options.db).of_launch(launch).loaders
    with_staged = launch.programs.readers[launch.engine.tree.scopes[first.step.scope].kept(key.name)]
    found = appenders_of([each for each in loaders if _has_loaded(nodes[each.name])], set(with_staged))
    return Lag(instance.id, listed(each.name for each in found), reached) if found else None


def _has_loaded(node: Node) -> bool:
    state = node.state
    if any(each.state.absorbed == "marked done" for each in (node, *node.ancestors())):
        return True
    return bool(state.counts.rows) or (state.counts.rows is None and state.return_code == OK)


def _was_held_back(launch: Launch, binder: Node, name: str) -> bool:
    """Unlike one on a branch that the plan did not take."""
    line = binder, *binder.ancestors()
    return name in (binder.state.values or {}) or any(
        each.state.absorbed or not launch.engine.is_enabled(each.step) for each in line
    )


def _is_before(value: str | None, other: str | None, type_name: TypeName) -> bool:
    try:
        return bool(parse(value, type_name) < parse(other, type_name))  # type: ignore[operator]
    except (TypeError, ValueError):  # one is null, or of an earlier type
        return False


def appenders_of(loaders: list[Loader], readers: set[str]) -> list[Loader]:
    """Of the rows that the readers take, also by way of other tables, to a table that no step clears first."""
    filled: set[Key] = set()
    cleared: set[Key] = set()
    found = []
    for loader in loaders:
        effect = loader.effect
        cleared |= effect.makes_room
        if loader.name in readers or not filled.isdisjoint(effect.sources):
            if effect.is_unseen or (effect.doubles and not effect.appends <= cleared):
                found.append(loader)
            filled |= effect.writes
    return found
