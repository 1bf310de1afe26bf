"""Looks at a project without running it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from loadplan.compiler.compiler import Compiler, Target, find_target
from loadplan.compiler.lineage.review import order_warnings
from loadplan.compiler.lineage.survey import Survey
from loadplan.compiler.programs import ProgramReader
from loadplan.model.errors import InvalidError, LoadplanError, Mistake
from loadplan.model.project import PROJECT_FILE
from loadplan.model.topology import Connection, UnresolvedError
from loadplan.model.tree import Step
from loadplan.operations.history.status import shown_values
from loadplan.operations.reports import CheckReport, PlanOutline, StepOutline
from loadplan.operations.scaffold import write_schemas
from loadplan.operations.schedules.checks import note_schedule_mistakes
from loadplan.operations.workspace import Workspace
from loadplan.scenarios.program import Program


def check(
    workspace: Workspace,
    plan: str | None,
    context: str | None,
    db: str | None,
    connect: bool,
    select: Sequence[str] = (),
    exclude: Sequence[str] = (),
) -> CheckReport:
    files = workspace.files
    if not plan and (select or exclude):
        raise InvalidError("--select and --exclude apply to one plan or folder. Name it after 'check'.")
    if not plan and not (files.folder / PROJECT_FILE).exists() and not files.plan_files:
        raise InvalidError(
            f"there is no {PROJECT_FILE} here or above. Go to a project, pass --project, or type 'loadplan init'."
        )
    targets = [find_target(files, plan)] if plan else [Target("plan", name) for name in files.plan_files]
    sizes, programs, survey = {}, set[Program](), workspace.survey(servers=connect)
    warnings: list[Mistake] = []
    notes: list[str] = []
    for target in targets:
        compiler = Compiler(files, target, survey, db)
        tree = compiler.tree(context, select, exclude)
        read = compiler.programs.read(tree, tree.steps())
        programs.update(each for each in read.all() if each.text)
        sizes[target.name] = sum(1 for _ in tree.root.walk())
        notes += compiler.notes + _gaps(survey) * any(step.kind == "graph" for step in tree.steps())
        warnings += order_warnings(compiler.lineage, tree)
    topology = ProgramReader(files, files.scenarios, db).topology(context)
    delegated = {each.connection.name for each in programs if each.connection and each.connection.unset}
    if not plan:
        for name in files.scenarios.files:
            files.scenarios[name]  # its header; the rest can only be checked against a plan's variables
        for name in set(topology.connection_names) - delegated:
            try:
                topology.connection(name)
            except UnresolvedError as error:
                if error.place and not error.may_be_unused:
                    files.mistakes.add(error.place, str(error))
    note_schedule_mistakes(workspace, files, targets[0] if plan else None)
    files.mistakes.raise_any()
    if not files.version and (files.folder / PROJECT_FILE).exists():
        with suppress(OSError, LoadplanError):  # a read-only checkout can be checked too
            write_schemas(workspace)
    report = CheckReport(sizes, len(files.scenarios.files), [], sorted(set(warnings)), list(dict.fromkeys(notes)))
    if connect:
        from loadplan.operations.inspecting.adhoc import check_connection

        used: dict[Connection, list[Program]] = {} if plan else {each: [] for each in topology.connections().values()}
        for program in programs:
            if program.connection:
                used.setdefault(program.connection, []).append(program)
        for connection, users in used.items():
            if connection.unset:
                command = "loadplan agents --test" + f" --context {context}" * bool(context)
                cause = connection.unset.message.partition(". ")[0].rstrip(".")
                report.notes.append(f"Not tried here: {cause}. Only agents use it, so type '{command}'.")
                continue
            writers = [program for program in users if program.script and program.script.writes]
            schemas = sorted({schema for program in writers for schema in program.schemas.values()})
            report.connections.append(check_connection(files.home, connection, schemas, bool(writers)))
        if failed := [f"connection '{each.name}': {each.message}" for each in report.connections if not each.ok]:
            raise InvalidError("\n".join(failed))
    return report


def show(
    workspace: Workspace, plan: str, context: str | None, db: str | None, select: list[str], exclude: list[str]
) -> PlanOutline:
    target = find_target(workspace.files, plan)
    compiler = Compiler(workspace.files, target, workspace.survey(), db)
    switches = workspace.repository.switches(workspace.project, target.name)
    tree = compiler.tree(context, select, exclude, {step: switch.enabled for step, switch in switches.items()})
    compiler.programs.read(tree, (step for graph in tree.steps() if graph.kind == "graph" for step in graph.walk()))
    workspace.files.mistakes.raise_any()
    parents = {child.name: step.name for step in tree.steps() for child in step.children}

    def outline(step: Step) -> StepOutline:
        properties, switch = _properties(step), switches.get(step.name)
        if switch:
            properties["switched by"] = switch.by
        why = {need.step: need.why for need in step.needs}
        enabled = switch.enabled if switch else step.enabled
        return StepOutline(
            step.name,
            step.kind,
            parents.get(step.name),
            list(why),
            [need.step for need in step.needs if not need.blocks],
            why,
            enabled,
            str(step.place),
            properties,
        )

    variables = tree.variables()
    values = shown_values({name: variable.default for name, variable in variables.items()}, variables)
    handlers = [outline(step) for handler in tree.handlers.values() for step in handler.walk()]
    return PlanOutline(
        tree.plan,
        tree.description,
        context,
        list(map(outline, tree.root.walk())),
        handlers,
        values,
        compiler.notes + _gaps(compiler.survey),
    )


def _gaps(survey: Survey) -> list[str]:
    return [
        f"The order leaves out what only the catalog of '{each.name}' knows: {why}"
        for each, why in survey.missing.items()
    ]


def _properties(step: Step) -> dict[str, Any]:
    stated = {
        "scenario": step.scenario if step.scenario != step.name else None,
        "case": step.variable,
        "when": step.condition and str(step.condition),
        "set": dict(step.set),
        "retry": step.attempts > 1 and {"attempts": step.attempts, "delay": step.delay},
        "on_error": step.ignore_error and "ignore",
        "only_if": step.only_if_clean and "clean",
        "transaction": not step.transaction and "false",
    }
    plain = (
        "version",
        "refresh",
        "restart",
        "timeout",
        "exception",
        "max_errors",
        "max_parallel",
        "priority",
        "connection",
        "agent",
        "keywords",
    )
    return {key: value for key, value in (stated | {key: getattr(step, key) for key in plain}).items() if value}
