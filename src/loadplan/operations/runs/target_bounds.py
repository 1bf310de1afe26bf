"""Loaders of one table do not each take its highest value as their bound: the first would move it for the second."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from loadplan.model.errors import RefusedError
from loadplan.operations.runs.followers import highest_values, tables_filled
from loadplan.operations.runs.launch import Launch
from loadplan.operations.workspace import Workspace

if TYPE_CHECKING:
    from loadplan.compiler.lineage.names import Key
    from loadplan.operations.runs.workloads import Loader


def refuse_rival_bounds(workspace: Workspace, launch: Launch) -> None:
    """For a new run. It reads no lineage unless the text has a max() of a table that several steps fill."""
    programs = launch.programs
    maxima = {table for each in programs.all() for _, table in highest_values(each)}
    parts = (part for each in programs.steps.values() for part in each.walk()) if maxima else ()
    if all(count < 2 for count in Counter(t for part in parts for t in tables_filled(part.text) & maxima).values()):
        return
    from loadplan.operations.runs.workload_reader import WorkloadReader

    loaders = WorkloadReader.of(workspace, launch).of_launch(launch).remaining
    for table, loader, rival in _rivals(launch, [each for each in loaders if each.name in programs.steps]):
        raise RefusedError(
            f"{loader.step.place}: {loader.name} would skip rows: it takes only those above the highest value in "
            f"{table}, which {rival.name} raises too. Give each step the highest value of its own rows, as in "
            f"(select max(id) from {table} where origin = 'shop'). If they read the same source, you can instead "
            "refresh one variable for both on a step around them."
        )


def _rivals(launch: Launch, loaders: list["Loader"]) -> Iterator[tuple["Key", "Loader", "Loader"]]:
    """A table, a loader that goes by the highest value of all its rows, and another that reads its bound apart."""
    nodes = {node.name: node for node in launch.engine.nodes}
    bounded: dict[Key, list[Loader]] = defaultdict(list)
    for loader in (each for each in loaders if each.effect.merges):
        for table in loader.limits & (loader.effect.writes - loader.effect.replaces):
            bounded[table].append(loader)

    def exclude_each_other(one: "Loader", other: "Loader") -> bool:
        above = set(nodes[other.name].ancestors())
        return next(each for each in nodes[one.name].ancestors() if each in above).step.kind == "case"

    for table, group in bounded.items():
        for loader in group:
            queries = (launch.programs.refreshes.get((loader.step.scope, name)) for name in loader.selects_by)
            code = filter(None, (launch.programs.steps[loader.name], *queries))
            if any(name == table.name.lower() for each in code for _, name in highest_values(each)):
                for other in group:
                    is_shared = any(key == table for _, key in loader.refreshed_limits & other.refreshed_limits)
                    if not (is_shared or _take_same_rows(loader, other) or exclude_each_other(loader, other)):
                        yield table, loader, other


def _take_same_rows(one: "Loader", other: "Loader") -> bool:
    return one.code == other.code and all(one.values.get(name) == other.values.get(name) for name in one.reads)
