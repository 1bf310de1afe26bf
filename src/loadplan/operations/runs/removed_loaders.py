"""A loader that a plan has lost since its last run, while the step that takes its rows away is still there."""

from collections.abc import Collection, Iterator

from loadplan.model.errors import RefusedError
from loadplan.operations.runs.append_history import run_with_more_steps
from loadplan.operations.runs.arrivals import Arrivals
from loadplan.operations.runs.commands import choices, run_command
from loadplan.operations.runs.effects import lasting_effects
from loadplan.operations.runs.input_consumers import consumers_of
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.unloaded_rows import loads_of_staged_rows
from loadplan.operations.runs.value_bounds import Derivations
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload


def refuse_removed_loaders(
    reader: WorkloadReader, launch: Launch, own: Workload, plan: Workload, on: Collection[str]
) -> None:
    """For a new run of the steps `on` of a plan. If the loader came back later, it would not find these rows."""
    previous = run_with_more_steps(reader.workspace.repository, plan.instance, plan.tree)
    if not (previous and (old := reader.beside(launch, previous))):
        return
    names, twins = {each.name for each in plan.loaders}, old.twins_in(plan)
    kept = {each for each in old.loaders if each in twins or each.name in names}
    known = {each.name for each in kept}.union(twin.name for found in twins.values() for twin in found)
    # A new step that writes the same table has taken over.
    taken_over = {table for each in plan.loaders if each.name not in known for table in each.effect.writes}
    lasting = lasting_effects([each.effect for each in old.loaders])
    removed = {
        each
        for at, each in enumerate(old.loaders)
        if each not in kept and (at in lasting or each.effect.is_unseen) and each.effect.writes.isdisjoint(taken_over)
    }
    for loader, taker, does in _takers(reader, launch, old, own) if removed else ():
        if loader in removed and (taker is None or any(each.name in on for each in (taker, *twins.get(taker, ())))):
            subject = taker.name if taker else "the plan"
            problem = (
                f"{loader.name} is no longer in {plan.instance.plan}, and {subject} {does}. "
                f"If {loader.name} comes back, it will have missed this run's rows."
            )
            command = run_command(plan.instance)
            lines = [
                (command, f"once you have put {loader.name} back"),
                (f"{command} --fresh", "if it is gone for good; later runs do not ask"),
            ]
            raise RefusedError(choices(problem, lines))


def _takers(
    reader: WorkloadReader, launch: Launch, old: Workload, own: Workload
) -> Iterator[tuple[Loader, Loader | None, str]]:
    """Each loader with a step that takes its rows, or with None if a kept value passes them."""
    by_name = {each.name: each for each in old.loaders}
    for each in consumers_of(old.tree.root, old.loaders, set(by_name), in_graphs=True):
        yield from ((by_name[name], each.step, f"still changes {each.table}") for name in each.readers)
    for loader, (taker, table) in loads_of_staged_rows(old.tree.root, old.loaders, set(by_name), with_guarded=True):
        yield loader, taker, f"still changes {table}"
    for loader, taker, name in Arrivals(reader.workspace, launch).followers_in(old):
        yield loader, taker, f"still takes the rows of {name}"
    derivations = Derivations(old.tree)
    for _, _, name in sorted(own.advances, key=str):
        names = derivations.outputs(name)
        for loader in (each for each in old.loaders if names & each.selects_by):
            yield loader, None, f"still moves '{name}'"
