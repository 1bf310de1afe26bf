"""A loader whose bound was refreshed before a step moves that watermark belongs with the step, wherever it stands."""

from collections.abc import Collection, Iterator

from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.review import lines_to_steps, relative_order
from loadplan.model.errors import RefusedError
from loadplan.model.states import SUCCEEDED
from loadplan.operations.runs.clean_ups import doubling_steps
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.watermark_tables import loads_with_movers
from loadplan.operations.runs.workloads import Loader, Workload


def guard_refreshed_bounds(launch: Launch, plan: Workload, on: set[str], by_kept_value: Collection[str]) -> None:
    """Adds to `setup.followers`, and refuses a run with only some of these steps. `plan` has the unselected too."""
    engine = launch.engine
    present = {node.name for node in engine.nodes}
    runs = on | {node.name for node in engine.nodes if node.state.status in SUCCEEDED}
    doubling = doubling_steps(plan.loaders, runs).difference(by_kept_value)
    followers = dict(engine.setup.followers)

    def refusal(missing: str, harm: str, table: Key) -> RefusedError:
        state, fix = ("switched off", "Switch them on or off") if missing in present else ("not selected", "Run them")
        return RefusedError(f"{missing} is {state}{harm}. {fix} together.")

    for table, chain, movers, sharing in _loads_by_refresh(plan, runs):
        off = [name for name in chain if name not in runs]
        if early := [name for name, is_early in sharing.items() if is_early and name in runs]:
            if off:
                raise refusal(off[0], f", and would miss the rows that {early[0]} moves {table} past", table)
            followers |= {name: [*followers.get(name, ()), *early] for name in chain}
        if not off and chain[-1] in doubling:
            if runs.isdisjoint(movers):
                harm = f", so {table} stays as it is and {chain[-1]} would load the same rows twice"
                raise refusal(next(iter(sharing)), harm, table)
            followers |= {name: [*followers.get(name, ()), chain[-1]] for name in sharing}
    engine.setup.followers = followers


def _loads_by_refresh(plan: Workload, runs: set[str]) -> Iterator[tuple[Key, list[str], list[str], dict[str, bool]]]:
    """A watermark, the steps of a load, all its movers, and those that run after the load's bound is refreshed.

    Each of those comes with whether it may run before the load.
    """
    lines = dict(lines_to_steps(plan.tree.root))
    certain = {name for name in runs & lines.keys() if all(step.kind != "case" for step, _ in lines[name])}

    def follows_refresh(mover: Loader, loader: Loader, table: Key) -> bool:
        ours, theirs = lines[loader.name], lines[mover.name]
        fork = next((step for (step, at), (_, other) in zip(ours, theirs, strict=False) if at != other), None)
        is_inside = any((step.name, table) in loader.refreshed_limits for step, _ in theirs)
        return is_inside and fork is not None and fork.kind != "case"

    for table, chain, positions in loads_with_movers(plan.loaders, certain):
        movers = [plan.loaders[at] for at in positions]
        sharing = {
            each.name: relative_order(lines[chain[0].name], lines[each.name]) != "before"
            for each in movers
            if each not in chain and follows_refresh(each, chain[0], table)
        }
        if sharing:
            yield table, [each.name for each in chain], [each.name for each in movers], sharing
