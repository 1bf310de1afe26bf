"""Which value a step sees for each variable, and which branch a case takes."""

from bisect import bisect_left
from collections.abc import Collection

from loadplan.engine.nodes import Node
from loadplan.model.states import SUCCEEDED
from loadplan.model.tree import Scope, Step
from loadplan.model.values import Values, canonical
from loadplan.model.variables import assigned, mentioned, typed


def bind(node: Node, inherited: Values, scope: Scope, given: Collection[str]) -> None:
    """Apply the step's defaults and `set`, and list what it still has to refresh. Raises ValueError for the user.

    Values that it kept from an earlier attempt stand, so a restart sees the same watermark.
    """
    step, kept = node.step, node.state.values or {}
    node.values, node.to_refresh = inherited, ()
    if node.parent is None and "load_timestamp" not in kept:
        # The root reads the load's clock first, as its set and refresh may use it. A restart keeps the reading.
        node.to_refresh = ("load_timestamp",)
        return
    handed = _handed_on(node, scope)
    if step.defaults or step.set or kept or handed:
        defaults = {name: scope.variables[name].default for name in step.defaults if name not in given}
        node.values = {**inherited, **defaults, **handed, **kept}
        for name, template in step.set:
            if name not in kept:
                text = _assigned(node, name, template, scope)
                try:
                    keep(node, name, canonical(text, scope.variables[name].type), scope)
                except ValueError as error:
                    raise ValueError(f"set {name}: {error}") from None
    if step.refresh:
        settled = {*kept, *dict(step.set)}
        wanted = (name for name in step.refresh if name not in given or scope.variables[name].refresh_wins)
        node.to_refresh = tuple(name for name in wanted if name not in settled)


def _assigned(node: Node, name: str, template: str | None, scope: Scope) -> str | None:
    values = visible(node, scope)
    try:
        return assigned(template, values, scope.variables)
    except ValueError:
        for used in mentioned(template or ""):
            if used in node.step.refresh and values.get(used) is None and not scope.variables[used].nullable:
                raise ValueError(
                    f"set {name}: variable '{used}' has no value yet, as a step's 'set' comes before its 'refresh'. "
                    f"Move 'refresh: [{used}]' to the step's parent, or the 'set' to a step inside this one."
                ) from None
        raise


def _handed_on(node: Node, scope: Scope) -> Values:
    """From the steps before it under its parent; what came before the parent is inherited.

    It is read from their states, so a restart finds it too.
    """
    parent, found = node.parent, dict[str, str | None]()
    names = [name for name, variable in scope.variables.items() if variable.hand_on]
    if not names or not parent or (parent.step.kind in ("parallel", "graph") and node is not parent.handler):
        return found
    for index in reversed(range(bisect_left(parent.children, node.position, key=lambda child: child.position))):
        before = parent.children[index]
        givers = [n for n in before.walk() if n.state.status in SUCCEEDED and n.step.scope == node.step.scope]
        seen = before.values if givers and givers[0] is before and before.state.status in ("done", "warning") else None
        for values in (*(giver.state.values or {} for giver in reversed(givers)), seen or {}):
            found = {name: values[name] for name in names if name in values} | found
        if seen:  # it had been handed all that came before it
            break
    return found


def keep(node: Node, name: str, value: str | None, scope: Scope) -> None:
    node.values = {**(node.values or {}), name: value}
    if not scope.variables[name].secret:
        node.state.values = {**(node.state.values or {}), name: value}


def visible(node: Node, scope: Scope) -> Values:
    return {**(node.values or {}), "step_name": node.name, "context": scope.context}


def first_match(case: Node, branches: list[Node], scope: Scope) -> str | None:
    """Raises ValueError if the case's variable has no value."""
    name = case.step.variable or ""
    value, type_name = typed([name], visible(case, scope), scope.variables)[name], scope.variables[name].type
    return next((b.name for b in branches if not b.step.condition or b.step.condition.matches(value, type_name)), None)


def describe(case: Node, scope: Scope) -> str:
    name = case.step.variable or ""
    value = visible(case, scope).get(name)
    return f"{name} is {'secret' if scope.variables[name].secret else 'null' if value is None else value}"


def depends_on(node: Node, name: str, refreshed: Collection[tuple[Node, str]]) -> bool:
    """Whether the value that `node` sees for `name` comes from one of these refreshes."""
    names = {name}
    for holder in (node, *node.ancestors()):
        if any((holder, each) in refreshed for each in names):
            return True
        if holder.values:  # else only_if turned it away before its set, and `node` is in its handler
            names = _before_set(holder.step, names)
    return False


def _before_set(step: Step, names: set[str]) -> set[str]:
    for name, template in reversed(step.set):
        if name in names:
            names = names - {name} | set(mentioned(template or ""))
    return names
