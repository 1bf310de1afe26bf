"""What a step inherits, and which properties fit which kind of step."""

from msgspec import Struct

from loadplan.compiler.scopes import name_problem
from loadplan.model.errors import Mistakes, Place, closest, unknown
from loadplan.model.specs import Header, PlanSpec, Properties, StepSpec
from loadplan.model.tree import Scope
from loadplan.model.values import canonical
from loadplan.model.variables import Variable, mentioned

KINDS = ("run", "sql", "shell", "python", "serial", "parallel", "graph", "case", "plan")
_LEAVES = ("run", "sql", "shell", "python")
PASSED_DOWN = ("keywords", "priority", "context", "agent", "connection")
_ONLY_ON = {
    **dict.fromkeys(("reads", "writes", "layer", "transaction"), _LEAVES),
    "when": ("case",),
    "else": ("case",),
    "exclude": ("graph",),
    "max_errors": ("parallel", "for_each"),
    "max_parallel": ("parallel", "graph", "for_each"),
}
RESTART_TYPES = {
    **dict.fromkeys(_LEAVES, ("new_session", "failed_step", "failed_task")),
    **dict.fromkeys(("serial", "plan", "case"), ("from_failure", "all_children")),
    **dict.fromkeys(("parallel", "graph"), ("failed_children", "all_children")),
}


class Setting(Struct, frozen=True):
    """Where in a plan a step stands."""

    plans: tuple[PlanSpec, ...]  # the plan, and those included down to here
    plan_names: tuple[str, ...]
    scope: str = ""
    context: str | None = None
    prefix: str = ""  # of names in an included plan
    suffix: str = ""  # of names in a for_each copy
    depth: int = 0
    in_handler: bool = False
    bound: frozenset[str] = frozenset()  # variables that a step above sets or refreshes
    keywords: tuple[str, ...] = ()
    priority: int = 0
    agent: str | None = None
    connection: str | None = None


def kind_of(spec: StepSpec, mistakes: Mistakes) -> str | None:
    """None if that cannot be told."""
    written = spec.written()
    kinds = [kind for kind in KINDS if getattr(spec, kind) is not None or kind in written]
    if len(kinds) != 1:
        if kinds:
            mend = "Give each a list item of its own, starting with '- '."
            mistakes.add(spec.place(kinds[1]), f"a step is of one kind, but this has {' and '.join(kinds)}. {mend}")
        elif not spec.flawed:
            mistakes.add(spec.place(), f"this step does nothing. Give it one of: {', '.join(KINDS)}.")
        return None
    kind = kinds[0]
    if kind in (*_LEAVES, "case", "plan") and not (getattr(spec, kind) or "").strip():
        if not spec.flawed:
            mistakes.add(
                spec.place(kind), f"'{kind}' has no value. Give it one; if it is on the next lines, indent it."
            )
        return None
    for key in written.keys() & _ONLY_ON.keys():
        if kind not in _ONLY_ON[key] and not (spec.for_each and "for_each" in _ONLY_ON[key]):
            mistakes.add(spec.place(key), f"'{key}' belongs on {' or '.join(_ONLY_ON[key])} steps, not on {kind}.")
    return kind


def stating(key: str, spec: Properties, under: Properties | None) -> Properties:
    """Of a step and what lies under it (its script's header, or an included plan), the one whose `key` counts."""
    return under if under and getattr(spec, key) is None else spec


def overlay(spec: StepSpec, under: Properties) -> dict[str, object]:
    """The properties that `under` states and the step does not."""
    fields = Header.__struct_fields__ if isinstance(under, Header) else Properties.__struct_fields__
    stated = (key for key in under.written() if key in fields)
    return {key: getattr(under, key) for key in stated if getattr(spec, key) is None}


def check_set(name: str, template: str | None, scope: Scope, place: Place, mistakes: Mistakes) -> bool:
    """Whether `name` can be set to `template`."""
    variables = scope.variables
    problem = name_problem(name)
    if not problem and name not in variables:
        problem = unknown("variable", name, variables, "Declare it under variables.")
    for other in mentioned(template or "") if not problem else ():
        if other not in variables:
            problem = unknown("variable", other, variables, "Declare it under variables.")
        elif variables[other].secret:
            problem = f"'{other}' is secret, and what a step sets is stored. Use ${{{other}}} where it is needed."
    if not problem and variables[name].secret:
        problem = (
            f"'{name}' is secret, and what a step sets is stored. Give it a default of ${{env.NAME}}, or use --var."
        )
    if not problem and "${" not in (template or ""):
        try:
            canonical(template, variables[name].type)
        except ValueError as error:
            problem = f"{name}: {error}"
    if problem:
        mistakes.add(place, problem)
    return not problem


def declare_loop_variable(name: str, scope: Scope) -> None:
    """A for_each variable is text unless declared. One that looks like a typing mistake stays unknown."""
    if name not in scope.variables and not closest(name, scope.variables, cutoff=0.8):
        scope.variables[name] = Variable()
