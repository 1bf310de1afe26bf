"""What the form that starts a plan asks for."""

from collections.abc import Iterator

from loadplan.compiler.scopes import ScopeBuilder
from loadplan.model.errors import InvalidError, unknown
from loadplan.model.project import ProjectFiles
from loadplan.model.secrets import MASK
from loadplan.model.specs import PlanSpec
from loadplan.model.topology import Topology
from loadplan.model.variables import BUILT_IN, Variable
from loadplan.operations.heads import head_of, runnable_files
from loadplan.operations.monitoring.reports import ContextForm, StartForm, VariableReport
from loadplan.operations.workspace import Workspace
from loadplan.repository.monitoring import Monitor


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
