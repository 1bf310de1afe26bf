"""A restart keeps the frozen tree, but takes today's code."""

from msgspec.structs import asdict, replace

from loadplan.model.errors import some
from loadplan.model.tree import Step, Tree

# These are how a leaf's code runs, so a fix to them takes effect too.
_CODE = ("kind", "scenario", "version", "code", "settings", "wait", "place", "connection", "transaction", "agent")


def take_current_code(frozen: Tree, current: Tree) -> list[str]:
    """Update `frozen` in place, and say how the plan differs from it otherwise."""
    is_same = (frozen.root, frozen.handlers) == (current.root, current.handlers)
    now, then = ({}, {}) if is_same else (_by_name(current), _by_name(frozen))
    for name, step in then.items():
        if (new := now.get(name)) and new.is_leaf and step.is_leaf:
            for field in _CODE:
                setattr(step, field, getattr(new, field))
        elif new:
            step.agent = new.agent
    for key, scope in frozen.scopes.items():
        declared = current.scopes[key].variables if key in current.scopes else {}
        for name, variable in scope.variables.items():
            if (today := declared.get(name)) and today.refresh:
                variable = replace(variable, refresh=today.refresh, connection=today.connection, place=today.place)
            if today and variable.secret:
                variable = replace(variable, default=today.default, written=today.written, unset_env=today.unset_env)
            scope.variables[name] = variable
        # A mended script may use a variable that was declared for it.
        scope.variables |= {name: today for name, today in declared.items() if name not in scope.variables}
    ordered = not current.provisional
    differences = {
        "added": [name for name in now if name not in then],
        "removed": [name for name in then if name not in now],
        "changed": [
            name
            for name, step in then.items()
            if name in now
            and (step.children or step != now[name])
            and _shape(step, now, ordered) != _shape(now[name], then, ordered)
        ],
    }
    return [f"{how} {some(names, 10)}" for how, names in differences.items() if names]


def _by_name(tree: Tree) -> dict[str, Step]:
    """A handler may share its name with a step."""
    return {f"exception {step.name}" if step.kind == "exception" else step.name: step for step in tree.steps()}


def _shape(step: Step, other_tree: dict[str, Step], ordered: bool) -> dict[str, object]:
    shape = asdict(step) | dict.fromkeys(_CODE[1:])
    shape["children"] = [child.name for child in step.children if child.name in other_tree]
    shape["needs"] = {need.step for need in step.needs if need.step in other_tree and need.blocks and ordered}
    return shape
