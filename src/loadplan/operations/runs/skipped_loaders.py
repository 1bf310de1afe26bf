"""Loaders that a run may pass without loading, and the steps and kept values that must not go on without them."""

import re
from collections import defaultdict
from typing import TYPE_CHECKING

from loadplan.compiler.compiler import Target
from loadplan.compiler.lineage.names import Key
from loadplan.engine.nodes import Node
from loadplan.engine.readers import Reload
from loadplan.model.errors import RefusedError
from loadplan.model.states import SUCCEEDED
from loadplan.model.tree import Kept
from loadplan.model.variables import mentioned
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.watermarks import refuse_some_off
from loadplan.operations.workspace import Workspace

if TYPE_CHECKING:
    from loadplan.operations.runs.workloads import Loader

_ROW_COUNT = re.compile(r"\s*select\s+count\([*1]\)[^;]*?\bfrom\s+(?:\S+\.)?(\w+)[\s;]*")


def guard_skipped_loaders(workspace: Workspace, launch: Launch) -> None:
    """Sets the engine's guards and clean-ups' readers, and adds loaders of staged rows to `programs.readers`.

    It reads no code for a plan that cannot pass a loader.
    """
    engine = launch.engine
    retried = (node for node in engine.nodes if node.children and node.step.attempts > 1)
    if any(each.step.restart == "all_children" for node in retried for each in node.walk()):
        from loadplan.operations.runs.arrivals import Arrivals

        engine.setup.may_repeat = Arrivals(workspace, launch).consumption.may_retry
    may_skip = any(n.step.ignore_error or n.step.max_errors or not engine.is_enabled(n.step) for n in engine.nodes)
    readers = {name for names in launch.programs.readers.values() for name in names}
    arguments = launch.instance.arguments
    is_partial = bool(arguments.select or arguments.exclude) and any(n.step.refresh for n in engine.nodes if n.children)
    may_branch = readers and any(node.step.is_leaf and _questions(launch, node) for node in engine.nodes)
    if not (may_skip or is_partial or may_branch):
        return
    from loadplan.operations.runs.clean_ups import guard_clean_ups
    from loadplan.operations.runs.failed_stages import needed_stages
    from loadplan.operations.runs.refreshed_bounds import guard_refreshed_bounds
    from loadplan.operations.runs.unloaded_rows import guard_unloaded_rows
    from loadplan.operations.runs.workload_reader import WorkloadReader

    reader = WorkloadReader.of(workspace, launch)
    workload = reader.of_launch(launch)
    loaders, nodes = workload.loaders, {node.name: node for node in engine.nodes}
    on = {node.name for node in engine.nodes if _is_on(launch, node)}
    if may_skip and not (launch.after and launch.passes_over):
        appends, others = _reloads(loaders, nodes, readers, launch), needed_stages(workload, on)
        engine.setup.reloads = {name: appends.get(name, []) + others.get(name, []) for name in appends | others}
        _refuse_switched_off(launch, nodes)
    if may_skip:
        guard_clean_ups(launch, loaders, on, readers)
        if not (launch.after and launch.passes_over):
            guard_unloaded_rows(launch, loaders, on)
    if not (launch.after and launch.passes_over):
        target = Target(arguments.kind, launch.instance.plan, arguments.folder)
        # A restart has the steps that its instance began with, whatever the plan has now.
        whole = reader.of_whole_plan(launch, target) if is_partial and not launch.after else None
        guard_refreshed_bounds(launch, whole or workload, on, readers)
    if readers and (may_skip or may_branch):
        final = _final_loaders(launch, loaders, nodes)
        _guard_staged_rows(launch, final, nodes)
        engine.setup.substitutes = _substitutes(_conditional(launch, loaders, nodes, readers, final), loaders, nodes)


def _guard_staged_rows(launch: Launch, final: dict[Kept, list[str]], nodes: dict[str, Node]) -> None:
    """A step that only stages rows can take them again, so the value may stay while all its loaders are off."""
    readers = launch.programs.readers
    done = {name for name, node in nodes.items() if node.state.status in SUCCEEDED}
    on = {name for name, node in nodes.items() if _is_on(launch, node)} | done
    for kept, names in final.items():
        readers[kept] = list(dict.fromkeys((*readers[kept], *names)))
        if (use := launch.kept.get(kept)) and (binders := (use.binders & on) - done):
            refuse_some_off(names, on, min(binders), kept[2])


def _final_loaders(launch: Launch, loaders: list["Loader"], nodes: dict[str, Node]) -> dict[Kept, list[str]]:
    """For each kept value: the steps that append or merge its rows, directly or from tables that the plan replaces."""
    direct: dict[str, set[Kept]] = defaultdict(set)
    for kept, names in launch.programs.readers.items():
        for name in names:
            direct[name].add(kept)
    staged: dict[Key, set[Kept]] = defaultdict(set)  # the values that have chosen the table's rows
    clearers: dict[Key, Node] = {}
    found = defaultdict(list)
    read = {table for loader in loaders for table in loader.effect.sources - loader.effect.writes}
    filled = {table for loader in loaders for table in loader.effect.writes - loader.effect.clears}
    for loader in loaders:
        effect, node, sources = loader.effect, nodes[loader.name], loader.effect.sources
        if effect.is_unseen and loader.step.reads is None:
            sources = sources | {table for table in clearers if table not in read or loader.names(table)}
        values = direct[loader.name].union(*(staged[table] for table in sources))
        for table in effect.replaces:
            clearers[table] = node
            if _is_on(launch, node) and not _branches(node):
                staged[table].clear()
        replaced = {each for each in effect.writes & clearers.keys() if _runs_with(launch, clearers[each], node)}
        named = set(filter(loader.names, read - filled)) if effect.is_unseen and values else set()
        for table in replaced | named | (loader.may_replace - effect.replaces):
            staged[table] |= values
        if (effect.merges and effect.writes - replaced) or effect.is_unseen:
            for kept in values:
                found[kept].append(loader.name)
    return found


def _runs_with(launch: Launch, clearer: Node, node: Node) -> bool:
    """Whether it runs when `node` does, unlike a step that empties a table only for a full load."""
    if any(branch not in _branches(node) for branch in _branches(clearer)):
        return False
    if _is_on(launch, clearer):
        return True
    is_usual, is_node_usual = (all(each.step.enabled for each in (n, *n.ancestors())) for n in (clearer, node))
    return not _is_on(launch, node) and is_usual >= is_node_usual


def _reloads(
    loaders: list["Loader"], nodes: dict[str, Node], by_watermark: set[str], launch: Launch
) -> dict[str, list[Reload]]:
    """For each step that appends all rows of a source: the reloads that they pass on their way there."""
    clean_ups = {  # the last step that removes a table's rows and brings in no others
        table: each
        for each in loaders
        for table in each.effect.deletes
        if _is_on(launch, nodes[each.name]) and each.step.writes is None
        if table in each.effect.sources or not each.effect.sources
    }
    clearers: dict[Key, tuple[str, ...]] = {}
    upstream: dict[Key, list[Reload]] = {}
    cleared: set[Key] = set()
    read: set[Key] = set()  # since it was last replaced
    reused: set[Key] = set()  # replaced after this run has read it
    found = {}
    for loader in loaders:
        effect, reloads = loader.effect, list[Reload]()
        for table in loader.row_sources() if loader.name not in by_watermark else ():
            if table in clearers and (table in reused or table not in clean_ups):  # or no run leaves rows there
                reloads += [Reload(str(table), clearers[table]), *upstream.get(table, ())]
        cleared |= effect.makes_room
        if reloads and effect.doubles and not effect.appends <= cleared:
            found[loader.name] = reloads
        read |= effect.sources
        for table in effect.writes:
            if table in effect.replaces or loader.step.writes:
                if table in read:
                    read.remove(table)
                    reused.add(table)
                    clearers.pop(table, None)
                clearers[table], upstream[table] = (*clearers.get(table, ()), loader.name), reloads
            elif effect.merges:
                upstream.pop(table, None)
            if clean_ups.get(table) is loader:
                del clean_ups[table]
    return found


def _refuse_switched_off(launch: Launch, nodes: dict[str, Node]) -> None:
    """The engine stops an appender in a branch, once that is taken."""
    for name, reloads in launch.engine.setup.reloads.items():
        node = nodes[name]
        if node.state.status in SUCCEEDED or not _is_on(launch, node) or _branches(node):
            continue
        for table, steps, _ in (each for each in reloads if each.doubles):
            if not any(_is_on(launch, nodes[step]) or nodes[step].state.return_code for step in steps):
                raise RefusedError(
                    f"{steps[-1]} replaces {table}, and is switched off. Without it, {name} would load the same rows "
                    "twice. Switch them on or off together."
                )


def _is_on(launch: Launch, node: Node) -> bool:
    return all(launch.engine.is_enabled(each.step) for each in (node, *node.ancestors()))


def _branches(node: Node) -> list[Node]:
    """Those that it stands in, from the innermost."""
    return [each for each in node.ancestors() if each.step.kind in ("when", "else")]


def _questions(launch: Launch, node: Node) -> list[str]:
    """The queries of the cases that may pass it although it has rows. One with a kept value tests for new rows."""
    found = []
    for case in (each.step for each in node.ancestors() if each.step.kind == "case"):
        variables = launch.engine.tree.scopes[case.scope].variables
        if variable := variables.get(case.variable or ""):
            names = variables.keys() & mentioned(variable.refresh or "")
            if not any(variables[name].keep for name in names):
                found.append(variable.refresh or "")
    return found


def _conditional(
    launch: Launch, loaders: list["Loader"], nodes: dict[str, Node], direct: set[str], final: dict[Kept, list[str]]
) -> list["Loader"]:
    """The loaders that hold a value back if their branch is not taken.

    A count of the staging table tests for new rows too. That matters only if other loaders need the value to move.
    """
    staged = {name for names in final.values() for name in names} - direct
    shared = {name for names in final.values() if len(names) > 1 for name in names} - direct
    found = []
    for loader in loaders:
        effect = loader.effect
        if loader.name in staged or (loader.name in direct and effect.sources and effect.writes):
            counted = {table.name for table in effect.inputs} if loader.name in shared else set()
            counts = (_ROW_COUNT.fullmatch(query.lower()) for query in _questions(launch, nodes[loader.name]))
            if any(not count or count[1] not in counted for count in counts):
                found.append(loader)
    return found


def _substitutes(conditional: list["Loader"], loaders: list["Loader"], nodes: dict[str, Node]) -> dict[str, list[str]]:
    """For each: the steps of other branches that may load the tables which it feeds."""
    positions, found = {loader.name: at for at, loader in enumerate(loaders)}, {}
    for own in conditional:
        fed, branch = set(own.effect.writes), _branches(nodes[own.name])[0]
        for loader in loaders[positions[own.name] + 1 :]:
            if not fed.isdisjoint(loader.effect.sources):
                fed |= loader.effect.writes
        found[own.name] = [
            each.name
            for each in loaders
            if (branches := _branches(nodes[each.name])) and branch not in branches
            if each.effect.is_unseen or not fed or not fed.isdisjoint(each.effect.writes)
        ]
    return found
