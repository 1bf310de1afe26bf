"""An append that runs without what its plan does first: clearing its target, or refreshing its watermark."""

from collections.abc import Iterator
from typing import NamedTuple

from loadplan.compiler.lineage.names import Key
from loadplan.operations.runs.clean_ups import doubling_steps
from loadplan.operations.runs.consumed_input import Execution, select_alike
from loadplan.operations.runs.workloads import Loader, Workload


class Unprepared(NamedTuple):
    at: int  # among the planned executions
    missing: Loader | str  # the step that clears its target, or the variable that is left at its default


def unprepared_appends(plan: Workload, own: Workload, planned: list[Execution]) -> Iterator[Unprepared]:
    doubling = doubling_steps(own.remaining, set(own.open_steps))
    moved = {table for loader in plan.remaining for table in loader.effect.writes}
    staged: dict[Key, str] = {}  # with the variable whose default has chosen its rows
    for at, (loader, step, _, _) in enumerate(planned):
        effect = loader.effect
        unread = (step.limits - loader.limits) & moved if step else None
        bound = _default_bound(own, loader) if unread else None
        bound = bound or next((staged[table] for table in effect.inputs if table in staged), None)
        staged = {table: name for table, name in staged.items() if table not in effect.replaces}
        staged |= dict.fromkeys(effect.writes, bound) if bound else {}
        if step and loader.name in doubling and (missing := bound or _clearer(plan, step)):
            yield Unprepared(at, missing)


def earlier_append(
    plan: Workload, found: Unprepared, earlier: list[Execution], planned: list[Execution]
) -> Execution | None:
    """The one whose rows it would append again."""
    second, missing = planned[found.at], found.missing
    effect, since = second.loader.effect, list[Execution]()
    for first in reversed([*earlier, *planned[: found.at]]):
        if first.step is second.step and isinstance(missing, str) and first.takes_rows:
            return first
        if first.step is second.step and isinstance(missing, Loader) and select_alike(first.loader, second.loader):
            was_cleared = any(each.step is missing and each.workload is first.workload for each in earlier)
            is_repeat = was_cleared and first.takes_rows and _has_same_input(plan, missing, first, second, since)
            return first if is_repeat else None
        if effect.appends <= first.loader.effect.deletes and _may_undo(first, second):
            return None
        since.append(first)
    return None


def _default_bound(own: Workload, loader: Loader) -> str | None:
    variables = own.tree.scopes[loader.step.scope].variables
    for name in sorted((loader.selects_by & variables.keys()).difference(own.instance.arguments.variables)):
        if variables[name].refresh and name in loader.values and loader.values[name] == variables[name].default:
            return name
    return None


def _clearer(plan: Workload, step: Loader) -> Loader | None:
    """It empties the target, or deletes by a value that chooses the step's rows. Other deletes remove old rows."""
    targets = step.effect.appends
    for each in plan.remaining[: plan.remaining.index(step)]:
        is_for_step = targets <= each.effect.replaces or each.chooses_by & step.selects_by
        if targets <= each.effect.makes_room and is_for_step:
            return each
    return None


def _may_undo(delete: Execution, append: Execution) -> bool:
    """Not a delete of another date or region."""
    ours, theirs = delete.loader, append.loader
    names = ours.chooses_by & theirs.selects_by & ours.values.keys() & theirs.values.keys()
    return all(ours.values[name] == theirs.values[name] for name in names)


def _has_same_input(
    plan: Workload, clearer: Loader, first: Execution, second: Execution, since: list[Execution]
) -> bool:
    """Input from outside is taken to be new on another date: the plan may be one that sets the table up."""
    effect = second.loader.effect
    writers = [each for each in since if not each.loader.effect.writes.isdisjoint(effect.inputs)]
    if any(not each.step for each in writers):
        return False
    staged = {table for loader in plan.remaining for table in loader.effect.replaces}
    is_stale = bool(effect.inputs) and staged.issuperset(effect.inputs) and not writers
    is_same_date = first.workload.values.get("load_date") == second.workload.values.get("load_date")
    return is_stale or is_same_date or not effect.appends <= clearer.effect.replaces
