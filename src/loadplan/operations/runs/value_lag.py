"""Whether a run that has succeeded leaves a kept value behind its rows, so that the next would load them again."""

from loadplan.compiler.lineage.names import Key
from loadplan.engine.nodes import Node
from loadplan.model.states import OK
from loadplan.model.values import TypeName, parse
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.value_lookup import Finding
from loadplan.operations.runs.workloads import Loader
from loadplan.operations.workspace import Workspace
from loadplan.repository.kept_values import KeptValues, Lag


def find_lag(workspace: Workspace, launch: Launch, finding: Finding) -> Lag | None:
    key, use, instance = finding.value.key, finding.use, launch.instance
    nodes = {node.name: node for node in launch.engine.root.walk()}
    readers = [nodes[name] for name in use.readers if name in nodes and _has_loaded(nodes[name])]
    if not readers:
        return None
    stored, first = KeptValues(workspace.repository.store).value(key), min(readers, key=lambda node: node.position)
    if stored and stored.instance == instance.id:
        variable = launch.engine.tree.scopes[first.step.scope].variables[key.name]
        reached = finding.stored.value if finding.stored and key.name in launch.engine.setup.given else None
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
    step = _first_appender([each for each in loaders if _has_loaded(nodes[each.name])], set(use.readers))
    return Lag(instance.id, step, reached) if step else None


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


def _first_appender(loaders: list[Loader], readers: set[str]) -> str | None:
    """Of the rows that the readers take, also by way of other tables, to a table that no step clears first."""
    filled: set[Key] = set()
    cleared: set[Key] = set()
    for loader in loaders:
        effect = loader.effect
        if loader.step.writes is None:  # a header does not say that it deletes
            cleared |= effect.deletes
        if loader.name in readers or not filled.isdisjoint(effect.sources):
            if effect.is_unseen or (effect.doubles and not effect.appends <= cleared):
                return loader.name
            filled |= effect.writes
    return None
