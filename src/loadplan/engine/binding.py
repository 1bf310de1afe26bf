"""Which value a step sees for each variable, and which branch a case takes."""

from collections.abc import Collection

from loadplan.engine.nodes import Node
from loadplan.model.tree import Scope, Step
from loadplan.model.values import Values, canonical
from loadplan.model.variables import interpolate, mentioned, typed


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
    if step.defaults or step.set or kept:
        defaults = {name: scope.variables[name].default for name in step.defaults if name not in given}
        node.values = {**inherited, **defaults, **kept}
        for name, template in step.set:
            if name not in kept:
                text = template and interpolate(template, visible(node, scope), scope.variables)
                try:
                    keep(node, name, canonical(text, scope.variables[name].type), scope)
                except ValueError as error:
                    raise ValueError(f"set {name}: {error}") from None
    if step.refresh:
        settled = {*given, *kept, *dict(step.set)}
        node.to_refresh = tuple(name for name in step.refresh if name not in settled)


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
