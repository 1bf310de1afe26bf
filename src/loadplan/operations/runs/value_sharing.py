"""One kept value cannot say how far the rows of several regions are loaded: each would skip some of its own."""

import re
from collections import defaultdict
from itertools import pairwise

from loadplan.engine.nodes import Node
from loadplan.model.errors import RefusedError
from loadplan.model.tree import Kept
from loadplan.model.variables import mentioned
from loadplan.operations.runs.dated_steps import date_variables
from loadplan.operations.runs.value_bounds import Bounds
from loadplan.operations.runs.workloads import Loader


def filter_values(bounds: Bounds, kept: Kept) -> dict[str, list[str]]:
    """The variables that choose the rows which the value describes, each with its values in this run."""
    found, dates = defaultdict(set), date_variables(bounds.launch.engine.tree)
    for loader in bounds.loaders_of(kept):
        # A row limit, an overlap, or another bound of the same column leaves no gap below the value.
        columns = re.findall(rf"(\w+)\s*>=?\s*\$\{{{kept[2]}\}}", loader.text)
        ranges = rf"(?i)\b(?:{'|'.join(['limit', *columns])})\s*(?:[<>]=?)?(?:[\s+-]*\$\{{\w+\}})+"
        limits = {*mentioned(loader.text)}.difference(mentioned(re.sub(ranges, "", loader.text)))
        # A variable that only picks a branch, as between a full load and a delta, need not mean other rows.
        variables = bounds.launch.engine.tree.scopes[loader.step.scope].variables
        filtering = bounds.derivations.inputs(loader.selects_by)
        choosing = {n for n in _choosing_variables(bounds, kept, loader) if n in filtering or variables[n].independent}
        for name in (loader.values.keys() & choosing) - dates - limits:
            if not re.match(r"\d{4}-\d\d-\d\d", loader.values[name]):
                found[name].add(loader.values[name])
    return {name: sorted(values) for name, values in found.items()}


def refuse_storing_copies(bounds: Bounds, kept: Kept) -> None:
    """For the copies of a for_each, or a plan that is included twice with other values."""
    binders = [bounds.nodes[name] for name in bounds.launch.kept[kept].binders if name in bounds.nodes]
    if len(binders) < 2:
        return
    choosing = {name for loader in bounds.loaders_of(kept) for name in _choosing_variables(bounds, kept, loader)}
    inputs = bounds.derivations.inputs([kept[2]])
    for first, second in pairwise(sorted(binders, key=lambda node: node.position)):
        lines = [first, *first.ancestors()], [second, *second.ancestors()]
        common = [node for node in lines[0] if node in lines[1]]
        own = [line[: -len(common)] for line in lines]
        ours, theirs = map(_set_along, own)
        differing = [name for name in sorted(choosing & ours.keys() & theirs.keys()) if ours[name] != theirs[name]]
        if not differing or common[0].step.kind == "case":
            continue
        steps = [node.step for line in own for node in line]
        is_in_package = kept[2] not in first.step.binds
        has_own_limit = is_in_package or any(inputs.intersection(step.refresh) for step in steps)
        may_pass_one = common[0].step.max_errors or any(step.ignore_error or step.max_errors for step in steps)
        if has_own_limit or may_pass_one:
            raise RefusedError(
                f"{first.step.place}: {first.name} and {second.name} both store '{kept[2]}', for other values of "
                f"'{differing[0]}'. It has only one value, so rows would be lost. Load them all up to the same limit, "
                "and store that in one step after them. Or keep a variable for each."
            )


def _set_along(line: list[Node]) -> dict[str, str | None]:
    return {name: template for node in reversed(line) for name, template in node.step.set}


def _choosing_variables(bounds: Bounds, kept: Kept, loader: Loader) -> set[str]:
    """Dates, and the limits that become the kept value, mark ranges that follow each other. Those can share it."""
    node, variables = bounds.nodes[loader.name], bounds.launch.engine.tree.scopes[loader.step.scope].variables
    names = bounds.derivations.inputs({*loader.selects_by, *(each.step.variable or "" for each in node.ancestors())})
    names -= {kept[2], *(name for _, text in bounds.launch.kept[kept].templates for name in mentioned(text or ""))}
    return {name for name in names & variables.keys() if variables[name].type not in ("date", "timestamp")}
