"""An append of rows that a kept value has chosen, in a run that leaves moving the value to another plan."""

from loadplan.compiler.lineage.names import Key
from loadplan.model.tree import Kept
from loadplan.operations.runs.clean_ups import doubling_steps
from loadplan.operations.runs.consumed_input import Execution
from loadplan.operations.runs.lone_loaders import steps_before_move
from loadplan.operations.runs.workloads import Loader, Workload


def moved_values(plan: Workload) -> dict[Kept, set[str]]:
    """Those that the plan stores, each with the steps that go by the value from before."""
    return {kept: {step.name for step in steps_before_move(plan.tree, kept)} for kept in sorted(plan.advances, key=str)}


def append_ahead_of_value(
    moved: dict[Kept, set[str]], own: Workload, earlier: list[Execution], planned: list[Execution]
) -> tuple[Loader, str] | None:
    """A planned append whose rows the plan would load again, and the variable."""
    doubling = doubling_steps(own.remaining, set(own.open_steps))
    staged: dict[Key, str] = {}  # with the variable that has chosen its rows and was not moved
    for at, execution in enumerate((*earlier, *planned)):
        loader, effect = execution.loader, execution.loader.effect
        inherited = next((staged[table] for table in effect.inputs if table in staged), None)
        name = (_unmoved_value(moved, execution) or inherited) if execution.step else None
        if name and at >= len(earlier) and loader.name in doubling:
            return loader, name
        staged = {table: each for table, each in staged.items() if table not in effect.replaces}
        if name and not effect.clears:
            staged |= dict.fromkeys(effect.writes, name)
    return None


def _unmoved_value(moved: dict[Kept, set[str]], execution: Execution) -> str | None:
    """A run that is given the value has been told which rows to load."""
    loader, step, workload, _ = execution
    scope = workload.tree.scopes[loader.step.scope]
    for kept, steps in moved.items():
        name = kept[2]
        if step and step.name in steps and name in loader.selects_by and name in scope.variables:
            is_bound = kept in workload.advances or any(name in each.binds for each in workload.tree.root.walk())
            if scope.kept(name) == kept and not is_bound and name not in workload.instance.arguments.variables:
                return name
    return None
