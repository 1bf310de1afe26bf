"""A restart keeps the frozen tree, but takes today's code, and the order that follows from it."""

from collections.abc import Container, Mapping

from msgspec.structs import asdict, replace

from loadplan.compiler.selectors import reach
from loadplan.model.errors import some
from loadplan.model.tree import Need, Step, Tree
from loadplan.model.variables import Variable

# These are how a leaf's code runs, so a fix to them takes effect too.
_CODE = (
    *("kind", "scenario", "version", "code", "settings", "wait", "place", "connection", "transaction", "agent"),
    *("reads", "writes", "readers"),
)


def take_current_code(frozen: Tree, current: Tree, renamed: Mapping[str, str]) -> list[str]:
    """Update `frozen` in place, and say how the plan differs from it otherwise. Renamed steps keep their names."""
    is_same = (frozen.root, frozen.handlers) == (current.root, current.handlers)
    now, then = ({}, {}) if is_same else (_by_name(current), _by_name(frozen))
    now |= {old: replace(now.pop(new), name=old) for old, new in renamed.items()}
    for name, step in then.items():
        if (new := now.get(name)) and new.is_leaf and step.is_leaf:
            for field in _CODE:
                setattr(step, field, getattr(new, field))
        elif new:
            step.agent, step.ignore_tables = new.agent, new.ignore_tables
    for key, scope in frozen.scopes.items():
        declared = current.scopes[key].variables if key in current.scopes else {}
        for name, variable in scope.variables.items():
            if (today := declared.get(name)) and today.refresh:
                variable = replace(variable, refresh=today.refresh, connection=today.connection, place=today.place)
            if today and variable.secret:
                variable = replace(variable, default=today.default, written=today.written, unset_env=today.unset_env)
            scope.variables[name] = replace(variable, independent=today.independent) if today else variable
        # A mended script may use a variable that was declared for it.
        declared = declared or _after_rename(key, frozen, current)
        scope.variables |= {name: today for name, today in declared.items() if name not in scope.variables}
    differences = {
        "added": [name for name in now if name not in then],
        "removed": [name for name in then if name not in now],
        "changed": [
            name
            for name, step in then.items()
            if name in now and (step.children or step != now[name]) and _shape(step, now) != _shape(now[name], then)
        ],
    }
    return [f"{how} {some(names, 10)}" for how, names in differences.items() if names]


def _after_rename(key: str, frozen: Tree, current: Tree) -> dict[str, Variable]:
    """The variables of the only new scope that can have taken its place. A scope's key names its plans."""
    found = [
        scope.variables
        for other, scope in current.scopes.items()
        if other not in frozen.scopes
        and (other.count(">"), scope.context) == (key.count(">"), frozen.scopes[key].context)
    ]
    return found[0] if len(found) == 1 else {}


def _by_name(tree: Tree) -> dict[str, Step]:
    """A handler may share its name with a step."""
    return {f"exception {step.name}" if step.kind == "exception" else step.name: step for step in tree.steps()}


def _shape(step: Step, other_tree: dict[str, Step]) -> dict[str, object]:
    shape = asdict(step) | dict.fromkeys((*_CODE[1:], "needs", "after_readers"))
    children = [child.name for child in step.children if child.name in other_tree]
    shape["children"] = sorted(children) if step.kind == "graph" else children
    return shape


def take_current_order(frozen: Tree, current: Tree, renamed: Mapping[str, str]) -> set[tuple[str, str]]:
    """Give the graphs of `frozen` today's edges. Returns the new ones that block, as (step, what it needs)."""
    graphs = {step.name: step for step in current.root.walk() if step.kind == "graph"}
    old_names, added = {new: old for old, new in renamed.items()}, set()
    steps = {step.name: step for step in frozen.root.walk()}
    for new in current.root.walk() if not current.provisional else ():
        if step := steps.get(old_names.get(new.name, new.name)):
            step.after_readers = tuple(old_names.get(name, name) for name in new.after_readers)
    for graph in frozen.root.walk():
        if graph.kind != "graph" or graph.name not in graphs:
            continue
        children = {child.name: child for child in graph.children}
        today = {
            old_names.get(child.name, child.name): [replace(n, step=old_names.get(n.step, n.step)) for n in child.needs]
            for child in graphs[graph.name].children
        }
        needs = {name: _nearest(name, today, children) if name in today else {} for name in children}
        for name, child in children.items():
            for need in child.needs:
                # Today's code says nothing of a step that has left the plan, nor of what only a catalog shows.
                is_open = current.provisional or name not in today or need.step not in today
                if is_open and need.step not in needs[name] and name not in reach([need.step], needs):
                    needs[name][need.step] = need
        for name, child in children.items():
            before = {need.step for need in child.needs if need.blocks}
            added |= {(name, other) for other, need in needs[name].items() if need.blocks and other not in before}
            child.needs = tuple(needs[name].values())
    return added


def _nearest(name: str, needs: Mapping[str, list[Need]], inside: Container[str]) -> dict[str, Need]:
    """Order that passes through a step which was added since still holds."""
    found: dict[str, Need] = {}
    agenda, seen = list(needs[name]), set()
    for need in agenda:
        if need.step in inside:
            if need.step not in found or (need.blocks and not found[need.step].blocks):
                found[need.step] = need
        elif (need.step, need.blocks) not in seen:
            seen.add((need.step, need.blocks))
            why = f"by way of {need.step}, which is left out"
            agenda += [Need(each.step, why, each.blocks and need.blocks) for each in needs[need.step]]
    return found
