"""The properties that any step can have, and what it inherits from the steps above it."""

from msgspec import Struct
from msgspec.structs import replace

from loadplan.compiler.kinds import RESTART_TYPES
from loadplan.compiler.scopes import ScopeBuilder, name_problem
from loadplan.model.agents import LOCAL
from loadplan.model.errors import Mistakes, Place, closest
from loadplan.model.project import ProjectFiles
from loadplan.model.specs import PlanSpec, Properties
from loadplan.model.tree import Scope, Step
from loadplan.model.values import PLACEHOLDER, canonical
from loadplan.model.variables import BUILT_IN, Variable

PASSED_DOWN = ("keywords", "priority", "context", "agent", "connection")
_DECLARE = "Declare it under variables."


class Setting(Struct, frozen=True):
    """Where in a plan a step stands."""

    plans: tuple[PlanSpec, ...]  # the plan, and those included down to here
    plan_names: tuple[str, ...]
    scope: str = ""
    context: str | None = None
    prefix: str = ""  # of names in an included plan
    suffix: str = ""  # of names in a for_each copy
    depth: int = 0
    handler_file: str | None = None  # inside a handler: the file that it is written in
    bound: frozenset[str] = frozenset()  # variables that a step above sets or refreshes
    keywords: tuple[str, ...] = ()
    priority: int = 0
    agent: str | None = None
    connection: str | None = None

    @property
    def in_handler(self) -> bool:
        return self.handler_file is not None

    def full_name(self, name: str) -> str:
        return f"{self.prefix}{name}{self.suffix}"


class PropertyReader:
    """Gives steps their properties, and keeps the scopes that they open."""

    def __init__(self, files: ProjectFiles, plan: PlanSpec, context: str | None) -> None:
        self.mistakes = files.mistakes
        self._builder = ScopeBuilder(files)
        self.scopes = {"": self._builder.build((plan,), context)}
        self._required: set[str] = set()  # variables of included plans that no including step gives a value

    def apply(self, step: Step, spec: Properties, setting: Setting) -> Setting:
        """Returns the setting of the step's children."""
        setting = self._inherit(step, spec, setting)
        self._failure_rules(step, spec)
        self._values(step, spec, self.scopes[setting.scope])
        if step.is_leaf:
            return setting
        return replace(setting, depth=setting.depth + 1, bound=setting.bound.union(spec.set or (), step.refresh))

    def _inherit(self, step: Step, spec: Properties, setting: Setting) -> Setting:
        if spec.keywords is not None:
            setting = replace(setting, keywords=tuple(spec.keywords))
        if spec.priority is not None:
            setting = replace(setting, priority=spec.priority)
        if spec.connection is not None:
            self._builder.check_name("connection", spec.connection, spec.place("connection"))
            setting = replace(setting, connection=spec.connection)
        if spec.agent == LOCAL or (spec.agent and self._builder.check_name("agent", spec.agent, spec.place("agent"))):
            setting = replace(setting, agent=spec.agent)
        if spec.context is not None and self._builder.check_name("context", spec.context, spec.place("context")):
            setting = self.enter_scope(step, replace(setting, context=spec.context))
        step.scope, step.keywords, step.priority = setting.scope, setting.keywords, setting.priority
        step.agent = setting.agent
        return setting

    def _failure_rules(self, step: Step, spec: Properties) -> None:
        step.enabled, step.timeout, step.restart = spec.enabled is not False, spec.timeout, spec.restart
        step.ignore_error, step.only_if_clean = spec.on_error == "ignore", spec.only_if == "clean"
        if spec.timeout is not None and spec.timeout <= 0:
            self.mistakes.add(spec.place("timeout"), "a timeout of 0 cancels the step at once. For none, remove it.")
        if spec.retry:
            step.attempts, step.delay = spec.retry.attempts, spec.retry.delay or 0
            if not spec.retry.node("attempts") and not spec.retry.flawed:
                self.mistakes.add(spec.place("retry"), "retry needs 'attempts', which counts the first: {attempts: 3}.")
        if spec.restart and spec.restart not in RESTART_TYPES[step.kind]:
            choices = " or ".join(RESTART_TYPES[step.kind])
            self.mistakes.add(spec.place("restart"), f"a {step.kind} step restarts with {choices}, not {spec.restart}.")

    def _values(self, step: Step, spec: Properties, scope: Scope) -> None:
        if spec.set:
            step.set = tuple(
                pair for pair in spec.set.items() if can_set(*pair, scope, spec.place("set", pair[0]), self.mistakes)
            )
        for index, name in enumerate(spec.refresh or ()):
            if name not in scope.variables:
                self.mistakes.add_unknown(spec.place("refresh", index), "variable", name, scope.variables, _DECLARE)
            elif not scope.variables[name].refresh:
                mend = "Add 'refresh: select ...' where it is declared."
                if name not in self._builder.flawed:
                    self.mistakes.add(spec.place("refresh", index), f"variable '{name}' has no refresh query. {mend}")
            elif name not in step.refresh:
                step.refresh += (name,)

    def declare_loop_variable(self, name: str, scope: Scope) -> None:
        """A for_each variable is text unless declared. One that looks like a typing mistake stays unknown."""
        if name not in scope.variables:
            declared = [other for other, variable in scope.variables.items() if variable.place]
            if not (declared and closest(name, declared, cutoff=0.8)):
                scope.variables[name] = Variable()

    def enter_scope(self, step: Step, setting: Setting) -> Setting:
        """On entering another plan or context: defaults that differ there apply, unless a step above gave a value."""
        key, outer = f"{'>'.join(setting.plan_names)}@{setting.context or ''}", self.scopes[setting.scope].variables
        if key not in self.scopes:
            self.scopes[key] = self._builder.build(setting.plans, setting.context)
        inner = self.scopes[key].variables
        for name, variable in outer.items():
            is_declared = variable.place or name in BUILT_IN  # a for_each variable takes the type it is given inside
            if inner.setdefault(name, variable).type != variable.type and is_declared:
                place = inner[name].place or step.place
                self.mistakes.add(place, f"'{name}' is a {variable.type} outside this plan. Use one type.")
        changed = (
            name
            for name in inner
            if name not in outer or inner[name].default != outer[name].default or inner[name].keep
        )
        step.defaults += tuple(name for name in changed if name not in setting.bound and name not in step.defaults)
        return replace(setting, scope=key)

    def note_required(self, setting: Setting) -> None:
        """`setting` is that of a plan's steps. What the including step sets need not be given at the start."""
        declared = setting.plans[-1].variables
        self._required.update(name for name in declared if name not in setting.bound)

    def settled_scopes(self) -> dict[str, Scope]:
        at_start = self._required | {name for name, variable in self.scopes[""].variables.items() if variable.place}
        for scope in self.scopes.values():
            for name, variable in scope.variables.items():
                if variable.required and name not in at_start:
                    scope.variables[name] = replace(variable, required=False)
        return self.scopes


def can_set(name: str, template: str | None, scope: Scope, place: Place, mistakes: Mistakes) -> bool:
    if problem := name_problem(name):
        mistakes.add(place, problem)
        return False
    variables = scope.variables
    holes = [hole for hole in PLACEHOLDER.finditer(template or "") if not hole["escape"]]
    for each in (name, *(hole["name"] for hole in holes)):
        if each not in variables:
            mistakes.add_unknown(place, "variable", each, variables, _DECLARE)
            return False
        if variables[each].secret:
            mend = "Give it a default of ${env.NAME} or use --var, and name it only where it is needed."
            problem = f"'{each}' is secret, and what a step sets is stored. {mend}"
    for hole in holes:
        if hole["format"] and (type_name := variables[hole["name"]].type) not in ("date", "timestamp"):
            problem = f"only a date or timestamp takes a format, and '{hole['name']}' is a {type_name}."
    if not problem and not holes:
        try:
            canonical(template, variables[name].type)
        except ValueError as error:
            problem = f"{name}: {error}"
    if problem:
        mistakes.add(place, problem)
    return not problem
