"""A --var in place of a kept lower bound. The rows between the two values would be skipped, or loaded again."""

from msgspec.structs import replace

from loadplan.model.errors import RefusedError
from loadplan.model.tree import Kept
from loadplan.model.values import is_lower
from loadplan.operations.runs.commands import choices, listed, run_command
from loadplan.operations.runs.value_bounds import Bounds
from loadplan.operations.runs.value_lag import appenders_of
from loadplan.repository.kept_values import StoredValue


def refuse_given_bound(bounds: Bounds, kept: Kept, stored: StoredValue | None) -> None:
    """For a new run that stores the value. A first run may begin wherever it likes."""
    launch, name = bounds.launch, kept[2]
    instance, use = launch.instance, launch.kept[kept]
    if launch.after or launch.passes_over or name not in instance.arguments.variables or not use.is_bound:
        return
    if not (stored and stored.value and (bound := bounds.lower_bound(kept))):
        return
    given, type_name = instance.arguments.variables[name], bounds.variable(kept).type
    loaders = [each for each in bounds.loaders if each.name in launch.programs.steps and not each.effect.is_unseen]
    if given and is_lower(stored.value, given, type_name):
        harm, purpose = "no run would load the rows between the two", "if those rows are loaded, or not wanted"
    elif (
        is_lower(given, stored.value, type_name)
        and not bound.removers
        and (found := appenders_of(loaders, set(use.readers)))
    ):
        harm = f"{listed(each.name for each in found)} would append the rows between the two again"
        purpose = f"if you have deleted those rows from {listed(t for e in found for t in sorted(e.effect.appends))}"
    else:
        return
    others = {other: value for other, value in instance.arguments.variables.items() if other != name}
    usual = replace(instance, arguments=replace(instance.arguments, variables=others))
    lines = [(run_command(usual), f"go on from {stored.value}"), (f"{run_command(instance)} --fresh", purpose)]
    raise RefusedError(choices(f"'{name}' is kept at {stored.value}. With --var {name}={given or ''}, {harm}.", lines))
