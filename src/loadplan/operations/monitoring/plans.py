"""What plans and the topology say, for lists and forms. A plan is read once for each content that it has."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from loadplan.compiler.scopes import ScopeBuilder
from loadplan.model.composing import parse_yaml
from loadplan.model.decoding import decode
from loadplan.model.documents import Node, read_text
from loadplan.model.errors import InvalidError, Mistake, Mistakes, Place, unknown
from loadplan.model.project import ProjectFiles
from loadplan.model.secrets import MASK
from loadplan.model.specs import PlanSpec, StepSpec
from loadplan.model.topology import Topology, UnresolvedError
from loadplan.model.variables import BUILT_IN, Variable
from loadplan.operations.monitoring.reports import ContextForm, ContextReport, Resolved, StartForm, VariableReport
from loadplan.operations.reports import ConnectionCheck
from loadplan.operations.workspace import Workspace
from loadplan.repository.monitoring import Monitor


class Head(NamedTuple):
    spec: PlanSpec  # without its steps
    includes: list[tuple[str, int | None, Place]]  # plans, and the versions that they are pinned to
    schedules: list[dict[str, Node]]
    mistake: Mistake | None  # the first that the file shows by itself


def folder_of(plan: str) -> str:
    return plan.rpartition("/")[0]


def runnable_files(workspace: Workspace) -> ProjectFiles:
    """An execution repository runs its current version, whatever a checkout says."""
    if workspace.is_checkout and workspace.repository.is_execution():
        with suppress(InvalidError):  # it has none yet
            return workspace.version_files(None)
    return workspace.files


def head_of(files: ProjectFiles, plan: str) -> Head:
    """As much as can be read: a plan's mistakes are for `check` and `run` to tell."""
    file = files.plan_files[plan]
    return _head(file, read_text(files.folder / file, file, Mistakes()) or "")


@lru_cache(maxsize=4096)
def _head(file: str, text: str) -> Head:
    mistakes = Mistakes()
    plan = decode(parse_yaml(text, Place(file), mistakes), PlanSpec, file, mistakes)
    steps = _all_steps([*plan.steps, *(step for handler in plan.exceptions.values() for step in handler)])
    includes = [(str(step.plan), step.version, step.place("plan")) for step in steps if step.plan]
    listed = node.value if (node := plan.node("schedules")) and isinstance(node.value, list) else []
    kept = {key: getattr(plan, key) for key in ("description", "enabled", "variables", "log_level", "context")}
    schedules = [each.value for each in listed if isinstance(each.value, dict)]
    return Head(PlanSpec.at(plan.place(), **kept), includes, schedules, min(mistakes.found, default=None))


def _all_steps(steps: list[StepSpec]) -> Iterator[StepSpec]:
    for step in steps:
        yield step
        yield from _all_steps([each for each in step.children() if isinstance(each, StepSpec)])


def variable_report(name: str, variable: Variable, value: str | None) -> VariableReport:
    stated = {key: getattr(variable, key) for key in VariableReport.__struct_fields__[1:-1]}
    return VariableReport(name=name, value=MASK if variable.secret and value is not None else value, **stated)


def start_form(workspace: Workspace, plan: str) -> StartForm:
    files, repository = runnable_files(workspace), workspace.repository
    if plan not in files.plan_files and plan not in files.scenarios.files:
        raise InvalidError(unknown("plan or scenario", plan, [*files.plan_files, *files.scenarios.files]))
    lines = list(_lines(files, plan, (), set())) if plan in files.plan_files else [(PlanSpec(),)]
    spec, scopes = lines[0][0], ScopeBuilder(files)

    def form(context: str | None) -> ContextForm:
        variables: dict[str, VariableReport] = {}
        for line in lines:
            for name, each in scopes.build(line, spec.context or context).variables.items():
                if name not in variables and name not in BUILT_IN:
                    kept = each.keep and repository.kept_value(workspace.project, context, each.home, name)
                    variables[name] = variable_report(name, each, kept[0] if kept else each.default)
        return ContextForm(context, list(Topology(files.spec, files.home, context).agents), list(variables.values()))

    switch = Monitor(repository.store).switches(workspace.project).get(plan)
    off = switch.off_by if switch else None
    contexts = list(map(form, [None, *files.spec.contexts]))
    return StartForm(plan, spec.description, off, spec.log_level, files.spec.max_sessions, contexts)


def _lines(
    files: ProjectFiles, plan: str, above: tuple[PlanSpec, ...], seen: set[tuple[str, int | None]]
) -> Iterator[tuple[PlanSpec, ...]]:
    """The plan, and each that it includes with those that lead there."""
    if plan in files.plan_files and (plan, files.version) not in seen:
        seen.add((plan, files.version))
        head = head_of(files, plan)
        yield (line := (*above, head.spec))
        for included, pin, _ in head.includes:
            home = files.at_version((files.pins or {}).get(pin, pin)) if pin else files
            yield from _lines(home, included, line, seen)


def topology(workspace: Workspace) -> list[ContextReport]:
    files = runnable_files(workspace)
    files.mistakes.raise_any()

    def report(each: Topology) -> ContextReport:
        connections = [_resolved(name, lambda name: each.connection(name).shown_url) for name in each.connection_names]
        schemas = [_resolved(name, each.schema) for name in each.schemas]
        return ContextReport(each.context, connections, schemas, each.agents)

    return [report(Topology(files.spec, files.home, context)) for context in [None, *files.spec.contexts]]


def _resolved(name: str, resolve: Callable[[str], str]) -> Resolved:
    try:
        return Resolved(name, resolve(name), None)
    except UnresolvedError as error:
        return Resolved(name, None, str(error))


def try_connection(workspace: Workspace, name: str, context: str | None) -> ConnectionCheck:
    from loadplan.operations.inspecting.adhoc import check_connection

    files = runnable_files(workspace)
    files.mistakes.raise_any()
    names = Topology(files.spec, files.home, context)
    if name not in names.connection_names:
        raise InvalidError(unknown("connection", name, names.connection_names))
    try:
        return check_connection(files.home, names.connection(name), [], writes=False)
    except UnresolvedError as error:
        return ConnectionCheck(name, "", False, str(error))
