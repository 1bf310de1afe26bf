"""Builds a tree from a plan: includes and for_each unfolded, inheritance applied, and every name settled."""

from collections import Counter
from collections.abc import Callable
from itertools import product
from math import prod
from typing import Any, cast, get_args

from msgspec.structs import replace

from loadplan.compiler.graphs import Graphs
from loadplan.compiler.properties import (
    PASSED_DOWN,
    RESTART_TYPES,
    Setting,
    check_set,
    declare_loop_variable,
    kind_of,
    overlay,
    stating,
)
from loadplan.compiler.scopes import ScopeBuilder, first_line
from loadplan.model.errors import Place, unknown
from loadplan.model.project import Catalog, ProjectFiles
from loadplan.model.specs import PlanSpec, Properties, StepSpec, WhenSpec
from loadplan.model.tree import ROOT, Condition, Kind, Operator, Scope, Step, Tree
from loadplan.model.values import canonical, to_text

MAX_STEPS = 1_000_000
MAX_DEPTH = 100
MAX_NAME = 500


class TreeBuilder:
    def __init__(self, files: ProjectFiles, catalog: Catalog, graphs: Graphs) -> None:
        self.files, self.catalog, self.graphs, self.mistakes = files, catalog, graphs, files.mistakes
        self.scopes: dict[str, Scope] = {}
        self.handlers: dict[str, Step] = {}
        self._scope_builder = ScopeBuilder(files)
        self._names: dict[str, Place] = {}
        self._repeats: Counter[str] = Counter()

    def build(self, name: str, plan: PlanSpec, context: str | None) -> Tree:
        self.scopes[""] = self._scope_builder.build((plan,), context)
        self._names[ROOT] = plan.place()
        root = Step(ROOT, "serial", plan.place())
        inside = self._apply(root, "serial", plan, None, Setting((plan,), (name,), context=context))
        self._fill_plan(root, plan, inside)
        settings = plan.description, plan.concurrency, tuple(plan.lock), plan.unfinished, plan.log_level
        return Tree(name, root, self.scopes, self.handlers, *settings)

    def steps(self, specs: list[StepSpec] | None, setting: Setting) -> tuple[Step, ...]:
        for spec in specs or ():
            if spec.needs is not None:
                mend = "Put the steps under 'graph:', or order them with 'serial:'."
                self.mistakes.add(spec.place("needs"), f"'needs' works only between the children of a graph. {mend}")
        return tuple(step for spec in specs or () if (step := self.step(spec, setting)))

    def step(self, spec: StepSpec, setting: Setting) -> Step | None:
        if not (kind := kind_of(spec, self.mistakes)):
            return None
        if setting.depth > MAX_DEPTH or len(self._names) > MAX_STEPS:
            self.mistakes.add(spec.place(), f"a plan has at most {MAX_STEPS:,} steps, nested {MAX_DEPTH} deep.")
            self.mistakes.raise_any()
        under = self._under(spec, kind, setting)
        if not spec.name and kind in ("sql", "shell", "python") and not spec.flawed:
            self.mistakes.add(
                spec.place(), f"an inline {kind} step needs a name, by which a restart finds it. Add one."
            )
        name = self._name(spec.name, spec.run or spec.plan or kind, spec.place("name"), setting)
        if spec.for_each is not None:
            return self._for_each(name, kind, spec, under, setting)
        return self._single(name, kind, spec, under, setting)

    def _under(self, spec: StepSpec, kind: str, setting: Setting) -> Properties | None:
        """The header of the step's scenario, or the plan that it includes."""
        if spec.run in self.catalog.files:
            return self.catalog[spec.run].header
        if spec.plan in setting.plan_names:
            chain = " includes ".join((*setting.plan_names, spec.plan))
            self.mistakes.add(spec.place(kind), f"a plan cannot include itself: {chain}.")
        elif spec.plan in self.files.plan_files:
            return self.files.plan(spec.plan)
        elif spec.plan:
            self.mistakes.add(spec.place(kind), unknown("plan", spec.plan, self.files.plan_files))
        elif spec.run:
            mend = f"Add it as a .sql, .sh or .py file under {self.files.shown(self.catalog.folders[0])}/."
            self.mistakes.add(spec.place(kind), unknown("scenario", spec.run, self.catalog.files, mend))
        return None

    def _name(self, stated: str | None, default: str, place: Place, setting: Setting) -> str:
        name = base = f"{setting.prefix}{stated or default}{setting.suffix}"
        if stated and name in self._names:
            self.mistakes.add(place, f"the name '{name}' is also used at {self._names[name]}. Rename one of the steps.")
        if len(name) > MAX_NAME or not name.isprintable():
            self.mistakes.add(place, f"a step's name is one line of at most {MAX_NAME} printable characters.")
        while name in self._names:
            self._repeats[base] += 1
            name = f"{base}#{self._repeats[base] + 1}"
        self._names[name] = place
        return name

    def _single(self, name: str, kind: str, spec: StepSpec, under: Properties | None, setting: Setting) -> Step:
        step = Step(name, cast(Kind, "serial" if kind == "plan" else kind), spec.place())
        if isinstance(under, PlanSpec):
            self._include(step, spec, under, setting)
            return step
        merged = replace(spec, **overlay(spec, under)) if under and under.origin else spec
        inside = self._apply(step, kind, merged, (spec, under), setting)
        if step.is_leaf:
            self._fill_leaf(step, merged, inside)
        elif kind == "graph":
            step.children = self.graphs.children(spec, inside, self.step)
        elif kind == "case":
            self._fill_case(step, spec, inside)
        else:
            step.children = self.steps(spec.serial or spec.parallel, inside)
        if kind in ("parallel", "graph"):
            self._set_limits(step, spec)
        return step

    def _apply(
        self,
        step: Step,
        kind: str,
        spec: Properties,
        sources: tuple[Properties, Properties | None] | None,
        setting: Setting,
        handlers_of: Setting | None = None,
    ) -> Setting:
        """Give `step` the properties that any step can have, and return the setting of its children."""

        def place(key: str, *keys: str | int) -> Place:
            return (stating(key, *sources) if sources else spec).place(key, *keys)

        setting = self._inherit(step, spec, setting, place)
        scope = self.scopes[setting.scope]
        step.enabled, step.timeout = spec.enabled is not False, spec.timeout
        step.ignore_error, step.only_if_clean = spec.on_error == "ignore", spec.only_if == "clean"
        if spec.timeout is not None and spec.timeout <= 0:
            self.mistakes.add(
                place("timeout"), "a timeout of 0 would cancel the step at once. For no limit, remove it."
            )
        if spec.retry:
            step.attempts, step.delay = spec.retry.attempts, spec.retry.delay or 0
            if not spec.retry.node("attempts") and not spec.retry.flawed:
                self.mistakes.add(place("retry"), "retry needs 'attempts', which counts the first: {attempts: 3}.")
        if spec.restart and spec.restart not in RESTART_TYPES[kind]:
            choices = " or ".join(RESTART_TYPES[kind])
            self.mistakes.add(place("restart"), f"a {kind} step restarts with {choices}, not {spec.restart}.")
        step.restart = spec.restart
        if spec.exception:
            step.exception = self._handler_key(spec.exception, place("exception"), handlers_of or setting)
        if spec.set:
            step.set = tuple(
                (n, v) for n, v in spec.set.items() if check_set(n, v, scope, place("set", n), self.mistakes)
            )
        for index, name in enumerate(spec.refresh or ()):
            if name not in scope.variables:
                self.mistakes.add(place("refresh", index), unknown("variable", name, scope.variables, "Declare it."))
            elif not scope.variables[name].refresh:
                mend = "Add 'refresh: select ...' where it is declared."
                self.mistakes.add(place("refresh", index), f"variable '{name}' has no refresh query. {mend}")
            elif name not in step.refresh:
                step.refresh += (name,)
        if step.is_leaf:
            return setting
        return replace(setting, depth=setting.depth + 1, bound=setting.bound.union(spec.set or (), step.refresh))

    def _inherit(self, step: Step, spec: Properties, setting: Setting, place: Callable[[str], Place]) -> Setting:
        project = self.files.spec
        stated: dict[str, Any] = {}
        if spec.keywords is not None:
            stated["keywords"] = tuple(spec.keywords)
        if spec.priority is not None:
            stated["priority"] = spec.priority
        for key, names in (("connection", "connections"), ("agent", "agents")):
            if (name := getattr(spec, key)) is not None:
                known = {known for owner in (project, *project.contexts.values()) for known in getattr(owner, names)}
                if name in known:
                    stated[key] = name
                else:
                    self.mistakes.add(place(key), unknown(key, name, known, f"Add it under {names} in loadplan.yaml."))
        if stated:
            setting = replace(setting, **stated)
        if spec.context is not None and spec.context not in project.contexts:
            self.mistakes.add(
                place("context"), unknown("context", spec.context, project.contexts, "Add it to loadplan.yaml.")
            )
        elif spec.context is not None:
            setting = self._rescope(step, replace(setting, context=spec.context))
        step.scope, step.keywords, step.priority = setting.scope, setting.keywords, setting.priority
        return setting

    def _rescope(self, step: Step, setting: Setting) -> Setting:
        """On entering another plan or context: defaults that differ there apply, unless a step above gave a value."""
        key, outer = f"{'>'.join(setting.plan_names)}@{setting.context or ''}", self.scopes[setting.scope].variables
        if key not in self.scopes:
            self.scopes[key] = self._scope_builder.build(setting.plans, setting.context)
        inner = self.scopes[key].variables
        for name, variable in outer.items():
            if inner.setdefault(name, variable).type != variable.type:
                self.mistakes.add(
                    inner[name].place or step.place, f"'{name}' is a {variable.type} outside this plan. Use one type."
                )
        changed = (name for name in inner if name not in outer or inner[name].default != outer[name].default)
        step.defaults += tuple(name for name in changed if name not in setting.bound)
        return replace(setting, scope=key)

    def _fill_leaf(self, step: Step, spec: StepSpec, setting: Setting) -> None:
        step.connection, step.agent, step.transaction = setting.connection, setting.agent, spec.transaction is not False
        step.reads = None if spec.reads is None else tuple(spec.reads)
        step.writes = None if spec.writes is None else tuple(spec.writes)
        step.scenario, step.layer = spec.run, spec.layer
        if spec.run is None:
            step.code, step.place = getattr(spec, step.kind), first_line(spec, step.kind)
        elif "/" in spec.run and not spec.layer:
            step.layer = spec.run.partition("/")[0]

    def _set_limits(self, step: Step, spec: StepSpec) -> None:
        step.max_parallel = spec.max_parallel
        if step.kind == "parallel":
            step.max_errors = len(step.children) if spec.max_errors == "all" else spec.max_errors or 0
            if self.files.spec.parallel_restart == "all_children":
                step.restart = step.restart or "all_children"

    # for_each

    def _for_each(self, name: str, kind: str, spec: StepSpec, under: Properties | None, setting: Setting) -> Step:
        """A parallel step that keeps the step's place and switch. The copies keep the rest."""
        loops, scope = spec.for_each or {}, self.scopes[setting.scope]
        for variable, values in loops.items():
            declare_loop_variable(variable, scope)
            if repeated := [value for value, times in Counter(values).items() if times > 1]:
                self.mistakes.add(spec.place("for_each", variable), f"'{repeated[0]}' is listed twice. Keep one.")
        if not loops or prod(map(len, loops.values())) > MAX_STEPS:
            message = f"for_each takes lists such as {{region: [EU, US]}}, that make at most {MAX_STEPS:,} steps."
            self.mistakes.add(spec.place("for_each"), message)
            loops = {"": []}
        whole = StepSpec(origin=spec.origin, enabled=spec.enabled, only_if=spec.only_if, priority=spec.priority)
        each = replace(spec, enabled=None, only_if=None)
        if spec.restart and spec.restart not in RESTART_TYPES[kind]:
            whole.restart, each.restart = spec.restart, None
        step = Step(name, "parallel", spec.place())
        inside, children = self._apply(step, "parallel", whole, None, setting), []
        for chosen in product(*loops.values()):
            label, bound = f"[{','.join(chosen)}]", dict(zip(loops, chosen, strict=True))
            if all(check_set(n, v, scope, spec.place("for_each", n), self.mistakes) for n, v in bound.items()):
                own = stating("set", spec, under).set or {}
                copy = replace(each, set={**bound, **{n: v for n, v in own.items() if n not in bound}})
                copy_name = self._name(name + label, "", spec.place(), Setting((), ()))
                children.append(
                    self._single(copy_name, kind, copy, under, replace(inside, suffix=inside.suffix + label))
                )
        step.children = tuple(children)
        # On a parallel or graph step the limits are that step's own.
        self._set_limits(step, StepSpec() if kind in ("parallel", "graph") else spec)
        return step

    # Cases

    def _fill_case(self, step: Step, spec: StepSpec, setting: Setting) -> None:
        variables, step.variable = self.scopes[setting.scope].variables, spec.case
        if spec.case not in variables:
            bare = (spec.case or "").strip("${}")
            self.mistakes.add(spec.place("case"), unknown("variable", spec.case or "", variables, f"Declare '{bare}'."))
        for when in spec.when or ():
            branch = self._branch("when", when.name, when.place(), when.steps, setting)
            branch.enabled, branch.condition = when.enabled, self._condition(when, step, setting)
            step.children += (branch,)
        if spec.else_ is not None:
            step.children += (self._branch("else", None, spec.place("else"), spec.else_, setting),)

    def _branch(self, kind: Kind, name: str | None, place: Place, specs: list[StepSpec], setting: Setting) -> Step:
        step = Step(self._name(name, kind, place, setting), kind, place, scope=setting.scope, priority=setting.priority)
        step.children = self.steps(specs, replace(setting, depth=setting.depth + 1))
        return step

    def _condition(self, when: WhenSpec, case: Step, setting: Setting) -> Condition | None:
        stated: dict[Operator, Any] = {
            name: getattr(when, "in_" if name == "in" else name) for name in get_args(Operator)
        }
        stated = {name: operand for name, operand in stated.items() if operand is not None}
        if len(stated) != 1:
            if not when.flawed:
                choices = ", ".join(get_args(Operator))
                self.mistakes.add(
                    when.place(), f"a When has exactly one of {choices}. Null matches only 'is_null: true'."
                )
            return None
        [(operator, operand)] = stated.items()
        variable = self.scopes[setting.scope].variables.get(case.variable or "")
        type_name = "boolean" if operator == "is_null" else variable.type if variable else "text"
        try:
            operands = operand if isinstance(operand, list) else [operand]
            return Condition(operator, tuple(to_text(canonical(each, type_name)) for each in operands))
        except ValueError as error:
            self.mistakes.add(when.place(operator), f"{case.variable} is a {type_name}, and {error}")
            return None

    # Included plans and handlers

    def _include(self, step: Step, spec: StepSpec, plan: PlanSpec, setting: Setting) -> None:
        """A root with a handler, retry or the like of its own stays a step, inside the one that includes it."""
        plans, names = (*setting.plans, plan), (*setting.plan_names, spec.plan or "")
        passed_down = {key: getattr(stating(key, spec, plan), key) for key in PASSED_DOWN}
        entered = self._rescope(step, replace(setting, plans=plans, plan_names=names))
        inside = self._apply(step, "plan", replace(spec, **passed_down), (spec, plan), entered, handlers_of=setting)
        inside, root = replace(inside, prefix=f"{step.name}.", suffix=""), step
        if any(key in Properties.__struct_fields__ and key not in PASSED_DOWN for key in plan.written()):
            root = Step(self._name(ROOT, "", plan.place(), inside), "serial", plan.place())
            step.children = (root,)
            inside = self._apply(root, "serial", replace(plan, **dict.fromkeys(PASSED_DOWN)), None, inside)
        self._fill_plan(root, plan, inside)

    def _fill_plan(self, root: Step, plan: PlanSpec, inside: Setting) -> None:
        root.children = self.steps(plan.steps, inside)
        for name, specs in plan.exceptions.items() if not inside.in_handler else ():
            handler = Step(inside.prefix + name, "exception", plan.place("exceptions", name), scope=inside.scope)
            handler.children = self.steps(specs, replace(inside, in_handler=True))
            self.handlers[handler.name] = handler

    def _handler_key(self, name: str, place: Place, setting: Setting) -> str | None:
        plan = setting.plans[-1]
        if name not in plan.exceptions:
            self.mistakes.add(
                place, unknown("exception", name, plan.exceptions, "Add it under 'exceptions:' in the plan.")
            )
        elif setting.in_handler and place.file == plan.place().file and not setting.prefix:
            self.mistakes.add(place, "a handler's steps have no handlers. Remove 'exception' here.")
        return None if setting.in_handler else setting.prefix + name
