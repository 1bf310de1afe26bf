"""Builds a tree from a plan, with its includes and for_each copies unfolded."""

from collections import Counter
from copy import copy
from itertools import product
from typing import cast

from msgspec.structs import replace

from loadplan.compiler.conditions import read_condition
from loadplan.compiler.graphs import Graphs
from loadplan.compiler.kinds import RESTART_TYPES, kind_of
from loadplan.compiler.limits import MAX_DEPTH, MAX_STEPS, check_limits, check_size
from loadplan.compiler.names import Names
from loadplan.compiler.properties import PASSED_DOWN, PropertyReader, Setting, can_set
from loadplan.compiler.scopes import first_line
from loadplan.model.decoding import INTERNAL_FIELDS
from loadplan.model.errors import InvalidError, Place
from loadplan.model.project import Catalog, ProjectFiles
from loadplan.model.specs import Header, PlanSpec, Properties, StepSpec
from loadplan.model.tree import ROOT, Kind, Step, Tree, Wait

_HEADER_KEYS = frozenset(Header.__struct_fields__) - INTERNAL_FIELDS
_ROOT_KEYS = frozenset(Properties.__struct_fields__) - INTERNAL_FIELDS - {*PASSED_DOWN}


class TreeBuilder:
    """Builds one tree."""

    def __init__(
        self, files: ProjectFiles, catalog: Catalog, graphs: Graphs, plan: PlanSpec, context: str | None
    ) -> None:
        self.files, self.catalog, self.graphs, self.mistakes = files, catalog, graphs, files.mistakes
        self.plan, self.context = plan, context
        self.names = Names(files.mistakes)
        self.properties = PropertyReader(files, plan, context)
        self.handlers: dict[str, Step] = {}
        self._circular: set[tuple[Place, str]] = set()
        self._version: int | None = None  # of the pinned plan or scenario that is being built

    def build(self, name: str) -> Tree:
        plan, setting = self.plan, Setting((self.plan,), (name,), context=self.context)
        self._circular = check_size(self.files, name, plan)
        root = Step(self.names.default(ROOT, plan.place()), "serial", plan.place())
        self._link_handler(root, plan, setting)
        self._fill_plan(root, plan, self.properties.apply(root, plan, setting))
        settings = plan.description, plan.concurrency, tuple(plan.lock), plan.unfinished, plan.log_level
        logging = plan.keep_log_days, plan.log_sessions, plan.log_steps
        return Tree(name, root, self.properties.settled_scopes(), self.handlers, *settings, *logging)

    def steps(self, specs: list[StepSpec] | None, setting: Setting) -> tuple[Step, ...]:
        built = []
        for spec in specs or ():
            if spec.needs is not None:
                mend = "Put the steps under 'graph:', or order them with 'serial:'."
                self.mistakes.add(spec.place("needs"), f"'needs' works only between the children of a graph. {mend}")
            if step := self.step(spec, setting):
                built.append(step)
        return tuple(built)

    def step(self, spec: StepSpec, setting: Setting) -> Step | None:
        if not (kind := kind_of(spec, self.mistakes)):
            return None
        if setting.depth > MAX_DEPTH or len(self.names) > MAX_STEPS:
            check_limits(len(self.names), setting.depth, spec.place(), self.mistakes)
        name = self._name(spec.name, spec.run or spec.plan or kind, spec.place("name"), setting)
        if not (builder := self._pinned(spec) if spec.version else self):
            return None
        if spec.run:
            spec = builder._with_header(spec, spec.run)
        if spec.for_each is not None:
            return builder._for_each(name, kind, spec, setting)
        return builder._single(name, kind, spec, setting)

    def _pinned(self, spec: StepSpec) -> "TreeBuilder | None":
        """A builder of the same tree that reads another version's files. None for a mistake that is noted."""
        assert spec.version
        try:
            if self.files.pins is not None and spec.version not in self.files.pins:
                raise InvalidError(f"the bundle does not say what version {spec.version} is. Export it again.")
            version = self.files.pins[spec.version] if self.files.pins else spec.version
            reader = self.graphs.lineage.programs.at_version(version)
        except InvalidError as error:
            self.mistakes.add(spec.place("version"), str(error))
            return None
        if (spec.run and spec.run not in reader.catalog.files) or (
            spec.plan and spec.plan not in reader.files.plan_files
        ):
            self.mistakes.add(spec.place("version"), f"version {spec.version} has no '{spec.run or spec.plan}'.")
            return None
        builder = copy(self)
        builder.files, builder.catalog, builder._version = reader.files, reader.catalog, version
        builder.graphs = self.graphs.reading(reader)
        return builder

    def _name(self, stated: str | None, default: str, place: Place, setting: Setting) -> str:
        claim = self.names.stated if stated else self.names.default
        return claim(setting.full_name(stated or default), place)

    def _single(self, name: str, kind: str, spec: StepSpec, setting: Setting) -> Step:
        step = Step(name, cast(Kind, "serial" if kind == "plan" else kind), spec.place())
        self._link_handler(step, spec, setting)
        if kind == "plan":
            self._include(step, spec, setting)
            return step
        inside = self.properties.apply(step, spec, setting)
        step.ignore_tables = tuple(spec.ignore_tables or ())
        if step.is_leaf:
            _fill_leaf(step, spec, inside)
            step.version = self._version
            if step.readers == "before":
                self.graphs.guarded.setdefault(name, ())
            if kind == "sql":
                self.graphs.lineage.inline.append((step, self.properties.scopes[step.scope]))
        elif kind == "graph":
            step.children = self.graphs.children(name, spec, inside, self.step, self.properties.scopes)
        elif kind == "case":
            self._fill_case(step, spec, inside)
        else:
            step.children = self.steps(spec.serial or spec.parallel, inside)
        if kind in ("parallel", "graph"):
            self._set_limits(step, spec)
        return step

    def _with_header(self, spec: StepSpec, scenario: str) -> StepSpec:
        files = self.catalog.files
        if scenario in files:
            header = self.catalog[scenario].header
            return spec.over(header, header.written().keys() & _HEADER_KEYS) if header.origin else spec
        if meant := _name_in_path(scenario, files):
            self.mistakes.add(spec.place("run"), f"a scenario's name is not its file's path. Did you mean '{meant}'?")
        else:
            folders = " or ".join(f"{self.files.shown(folder)}/" for folder in self.catalog.folders)
            mend = f"Add it as a .sql, .sh, .py or .yaml file under {folders or 'a folder listed in scenarios'}."
            self.mistakes.add_unknown(spec.place("run"), "scenario", scenario, files, mend)
        return spec

    def _set_limits(self, step: Step, spec: StepSpec) -> None:
        step.max_parallel = spec.max_parallel
        if step.kind == "parallel":
            step.max_errors = len(step.children) if spec.max_errors == "all" else spec.max_errors or 0
            if self.files.spec.parallel_restart == "all_children":
                step.restart = step.restart or "all_children"

    # for_each

    def _for_each(self, name: str, kind: str, spec: StepSpec, setting: Setting) -> Step:
        """A parallel step that keeps the step's place and switch. The copies keep the rest."""
        whole = StepSpec(origin=spec.origin, enabled=spec.enabled, only_if=spec.only_if, priority=spec.priority)
        each = replace(spec, enabled=None, only_if=None)
        # What the step's own kind has no use for is meant for the parallel step.
        if spec.restart not in RESTART_TYPES["serial" if kind == "plan" else kind]:
            whole.restart, each.restart = spec.restart, None
        whole.max_errors = None if kind == "parallel" else spec.max_errors
        whole.max_parallel = None if kind in ("parallel", "graph") else spec.max_parallel
        step = Step(name, "parallel", spec.place())
        inside = self.properties.apply(step, whole, setting)
        loops, copies = self._loops(spec, setting), []
        for chosen in product(*loops.values()) if loops else ():
            label, values = f"[{','.join(chosen)}]", dict[str, str | None](zip(loops, chosen, strict=True))
            one = replace(each, set=values | (spec.set or {}) | values)  # first, as its own set may use them
            copy_name = self.names.stated(name + label, step.place)
            copies.append(self._single(copy_name, kind, one, replace(inside, suffix=inside.suffix + label)))
        step.children = tuple(copies)
        self._set_limits(step, whole)
        return step

    def _loops(self, spec: StepSpec, setting: Setting) -> dict[str, list[str]]:
        """The usable values of each variable."""
        if not spec.for_each:
            self.mistakes.add(spec.place("for_each"), "for_each takes lists, such as {region: [EU, US]}.")
        loops: dict[str, list[str]] = {}
        scope = self.properties.scopes[setting.scope]
        for variable, values in (spec.for_each or {}).items():
            self.properties.declare_loop_variable(variable, scope)
            place, times = spec.place("for_each", variable), Counter(values)
            if len(times) < len(values):
                self.mistakes.add(place, f"'{times.most_common(1)[0][0]}' is listed twice. Keep one.")
            loops[variable] = [value for value in times if can_set(variable, value, scope, place, self.mistakes)]
        return loops

    # Cases

    def _fill_case(self, step: Step, spec: StepSpec, setting: Setting) -> None:
        variables, name = self.properties.scopes[setting.scope].variables, spec.case or ""
        if name.strip("${} ") in variables and name not in variables:
            self.mistakes.add(spec.place("case"), f"case takes the bare name. Write 'case: {name.strip('${} ')}'.")
        elif name not in variables:
            self.mistakes.add_unknown(spec.place("case"), "variable", name, variables, "Declare it under variables.")
        type_name, branches = variables[name].type if name in variables else "text", []
        for when in spec.when or ():
            branch = self._branch("when", when.name, when.place(), when.steps, setting)
            branch.enabled, branch.condition = when.enabled, read_condition(when, name, type_name, self.mistakes)
            branches.append(branch)
        if spec.else_ is not None:
            branches.append(self._branch("else", None, spec.place("else"), spec.else_, setting))
        step.variable, step.children = name, tuple(branches)

    def _branch(self, kind: Kind, name: str | None, place: Place, specs: list[StepSpec], setting: Setting) -> Step:
        step = Step(self._name(name, kind, place, setting), kind, place, scope=setting.scope, priority=setting.priority)
        step.children = self.steps(specs, replace(setting, depth=setting.depth + 1))
        return step

    # Included plans and handlers

    def _include(self, step: Step, spec: StepSpec, setting: Setting) -> None:
        """A root with a handler, retry or the like of its own stays a step, inside the one that includes it."""
        if not (plan := self._included(spec, spec.plan or "")):
            return
        name = (
            f"{spec.plan}#{self._version}" if self._version else spec.plan or ""
        )  # versions differ in their variables
        setting = replace(setting, plans=(*setting.plans, plan), plan_names=(*setting.plan_names, name))
        inside = self.properties.apply(step, spec.over(plan, PASSED_DOWN), self.properties.enter_scope(step, setting))
        inside, root = replace(inside, prefix=f"{step.name}.", suffix=""), step
        self.properties.note_required(inside)
        if plan.written().keys() & _ROOT_KEYS:
            root = Step(self.names.stated(inside.full_name(ROOT), plan.place()), "serial", plan.place())
            step.children = (root,)
            self._link_handler(root, plan, inside)
            inside = self.properties.apply(root, replace(plan, **dict.fromkeys(PASSED_DOWN)), inside)
        self._fill_plan(root, plan, inside)

    def _included(self, spec: StepSpec, name: str) -> PlanSpec | None:
        """None if it cannot be built, for a mistake that is noted."""
        known = self.files.plan_files
        if name in known:
            plan = self.files.plan(name)
            return None if (spec.place("plan"), name) in self._circular or plan.lost("variables") else plan
        if meant := _name_in_path(name, known):
            self.mistakes.add(spec.place("plan"), f"a plan's name is not its file's path. Did you mean '{meant}'?")
        else:
            self.mistakes.add_unknown(spec.place("plan"), "plan", name, known, f"Add plans/{name}.yaml.")
        return None

    def _fill_plan(self, root: Step, plan: PlanSpec, inside: Setting) -> None:
        root.children = self.steps(plan.steps, inside)
        for name, specs in plan.exceptions.items() if not inside.in_handler else ():
            handler = Step(inside.prefix + name, "exception", plan.place("exceptions", name), scope=inside.scope)
            handler.children = self.steps(specs, replace(inside, handler_file=handler.place.file))
            self.handlers[handler.name] = handler

    def _link_handler(self, step: Step, spec: Properties, setting: Setting) -> None:
        """Handlers have no handlers. A script or plan that one uses may name its own, as it is used elsewhere too."""
        if spec.exception is None:
            return
        plan, place = setting.plans[-1], spec.place("exception")
        if place.file == setting.handler_file:
            self.mistakes.add(place, "a handler's steps have no handlers. Remove 'exception' here.")
        elif setting.in_handler or plan.lost("exceptions") or not plan.written():  # a script run by itself has none
            return
        elif spec.exception in plan.exceptions:
            step.exception = setting.prefix + spec.exception
        else:
            mend = f"Add it under 'exceptions:' in {plan.place().file}."
            self.mistakes.add_unknown(place, "exception", spec.exception, plan.exceptions, mend)


def _fill_leaf(step: Step, spec: StepSpec, setting: Setting) -> None:
    step.connection, step.transaction = setting.connection, spec.transaction is not False
    step.reads = None if spec.reads is None else tuple(spec.reads)
    step.writes = None if spec.writes is None else tuple(spec.writes)
    step.scenario, step.layer, step.readers = spec.run, spec.layer, spec.readers
    if wait := spec.wait:
        step.code, step.place = wait.file or wait.sql, first_line(wait, "file" if wait.file else "sql")
        step.wait = Wait(bool(wait.file), 1 if wait.every is None else wait.every, wait.stable_for or 0)
        step.connection = wait.connection or step.connection
    elif spec.run is None:
        step.code, step.place = getattr(spec, step.kind), first_line(spec, step.kind)
    elif "/" in spec.run and not spec.layer:
        step.layer = spec.run.partition("/")[0]


def _name_in_path(path: str, known: dict[str, str]) -> str | None:
    """The name that someone meant who wrote a file's ending, or the folders above it."""
    parts = path.replace("\\", "/").split("/")[-20:]
    tails = ("/".join(parts[start:]) for start in range(len(parts)))
    names = (name for tail in tails for name in (tail, tail.rpartition(".")[0]) if name in known)
    return next((name for name in names if known[name].endswith(path.removeprefix("./")) or "\\" in path), None)
