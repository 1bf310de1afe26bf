"""A run that is read, checked and ready to begin, and what new runs and restarts share on the way there."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from loadplan.compiler.compiler import Compiler, Target, switched_on
from loadplan.compiler.lineage.survey import Survey
from loadplan.compiler.programs import ProgramReader
from loadplan.databases.base import Watcher
from loadplan.databases.inquiry import Inquiry
from loadplan.databases.pool import missing_driver
from loadplan.engine.engine import Engine, Setup
from loadplan.model.agents import LOCAL
from loadplan.model.errors import InvalidError, Mistakes, Place, RefusedError, unknown
from loadplan.model.secrets import Secrets
from loadplan.model.specs import MAX_SESSIONS
from loadplan.model.topology import Topology, UnresolvedError
from loadplan.model.tree import ROOT, Kept, Step, Tree
from loadplan.model.values import canonical
from loadplan.model.variables import BUILT_IN
from loadplan.operations.history.usual import usual_seconds
from loadplan.operations.runs.requests import Options
from loadplan.operations.runs.targets import TargetDatabase, default_connection, find_targets
from loadplan.operations.runs.watermarks import KeptUse, guard_watermarks
from loadplan.operations.workspace import Workspace
from loadplan.repository.agents import Agents
from loadplan.repository.records import Instance, Run
from loadplan.runner.claims import ClaimBook
from loadplan.scenarios.program import Programs


class Launch(Struct):
    instance: Instance  # its id is 0 until it is stored
    engine: Engine
    values: dict[str, str | None]  # the engine's startup values; the run's numbers are added once it has them
    programs: Programs
    secrets: Secrets
    options: Options
    used_catalog: bool
    passes_over: bool  # --fresh or --force
    reader: ProgramReader  # that has read its programs
    after: Run | None = None  # the run that it takes over from
    notes: list[str] = []
    alerts: bool = False  # the plan or its project has someone to notify
    targets: list[TargetDatabase] = []
    kept: dict[Kept, KeptUse] = {}  # the kept variables that it uses
    unmarked: set[str] = set()  # the steps that were marked done, and that --redo names
    is_reordered: bool = False  # a restart whose order is no longer the stored one
    lacks_catalog: bool = False  # a restart whose present order could not be told in full
    reasons: list[RefusedError] | None = None  # if it is only asked for all its refusals, and will not run
    is_trial: bool = False  # a restart that is only asked whether it would be refused
    workloads: object = None  # its WorkloadReader, whose module is imported only when a check needs it


def inquire(workspace: Workspace, launch: Launch, watcher: Watcher) -> closing[Inquiry]:
    """Of the databases that it writes from this machine. An agent's file is not the one that has its path here."""
    local = {each.connection for each in launch.targets if each.is_local}
    return closing(Inquiry(workspace.folder, workspace.pool, watcher, local))


def compiler_for(workspace: Workspace, instance: Instance, survey: Survey, options: Options | None = None) -> Compiler:
    arguments, options = instance.arguments, options or Options()
    target = Target(arguments.kind, instance.plan, arguments.folder)
    return Compiler(workspace.files, target, survey, options.db or arguments.db, options.agent or arguments.agent)


def finish_reading(compiler: Compiler, tree: Tree) -> bool:
    """Returns whether there is anyone to alert. A large plan's specs are let go, as they outweigh its run."""
    files, target = compiler.files, compiler.target
    alerts = bool(files.spec.notify or (target.kind == "plan" and compiler.exists() and files.plan(target.name).notify))
    if not tree.provisional and not compiler.survey.consulted:  # or it may have to be ordered again
        files.forget_plans()
    return alerts


def order_again(workspace: Workspace, launch: Launch, watcher: Watcher) -> Launch:
    """For a run that is about to begin, if a catalog could not be read or may have changed while it waited."""
    instance, setup, arguments = launch.instance, launch.engine.setup, launch.instance.arguments
    compiler = compiler_for(workspace, instance, workspace.survey(watcher), launch.options)
    if not compiler.exists():
        raise InvalidError(
            f"{instance.plan} is no longer in the project, and its steps were never ordered. Put it back."
        )
    tree = compiler.tree(instance.context, arguments.select, arguments.exclude, setup.switches)
    programs = compiler.programs.read(tree, switched_on(tree, setup.switches))
    workspace.files.mistakes.raise_any()
    missing = compiler.survey.missing
    for graph in (step for step in tree.steps() if step.kind == "graph" and tree.provisional):
        for step in graph.walk():
            if (program := programs.steps.get(step.name)) and (
                gaps := [each.connection for each in program.walk() if each.connection in missing]
            ):
                problem = f"its order cannot be told without the catalog: {missing[gaps[0]]}"
                programs.steps[step.name] = replace(program, problem=problem)
    values = {name: variable.default for name, variable in tree.variables().items()} | launch.values
    engine, taken_over = Engine(tree, replace(setup, values=values)), {node.name: node for node in launch.engine.nodes}
    for node in engine.nodes:
        if earlier := taken_over.get(node.name):
            node.state, node.why = earlier.state, earlier.why
    again = assemble(instance, engine, values, programs, compiler, launch.options, launch.passes_over)
    again.targets = launch.targets
    again.after, again.alerts, programs.brief = launch.after, launch.alerts, launch.programs.brief
    return again


def default_database(compiler: Compiler, context: str | None, db: str | None) -> str | None:
    try:
        return Topology(compiler.files.spec, compiler.files.home, context, db).connection().identity
    except UnresolvedError:
        return None


def other_database(workspace: Workspace, launch: Launch) -> str:
    """The address that --db puts in place of the project's own database, or ""."""
    if not (db := launch.options.db or launch.instance.arguments.db):
        return ""
    files, context = workspace.files, launch.instance.context
    own, given = (default_connection(Topology(files.spec, files.home, context, each)) for each in (None, db))
    return given.identity if given and not (own and own.identity == given.identity) else ""


def given_values(raw: Mapping[str, Any], tree: Tree, mistakes: Mistakes) -> dict[str, str | None]:
    given, variables = {}, tree.variables()
    settable = [name for name in variables if name not in BUILT_IN or name == "load_date"]
    for name, value in raw.items():
        place = Place(f"--var {name}", 0)
        if name not in settable:
            message = unknown("variable", name, settable, "Declare it under variables.")
            mistakes.add(place, f"'{name}' is built in, and cannot be given." if name in BUILT_IN else message)
            continue
        variable = variables[name]
        try:
            empty = value == "" and variable.type != "text" and variable.nullable
            given[name] = None if empty else canonical(value, variable.type)
        except ValueError as error:
            mistakes.add(place, f"it is not a {variable.type}." if variable.secret else str(error))
    return given


def switches_of(workspace: Workspace, plan: str) -> dict[str, bool]:
    switches = workspace.repository.switches(workspace.project, plan)
    if (whole := switches.get(ROOT)) and not whole.enabled:
        workspace.files.mistakes.raise_any()
        raise RefusedError(f"{plan} was switched off by {whole.by}. Switch it on with 'loadplan enable {plan}'.")
    return {step: switch.enabled for step, switch in switches.items()}


def needed_values(tree: Tree, steps: list[Step], programs: Programs) -> set[str]:
    """The variables whose startup value some step is known to use. Agents have their own secrets."""
    needed = {name for program in programs.all() for name in program.uses}
    if programs.routes:
        needed -= {name for name, variable in tree.variables().items() if variable.secret}
        needed.update(name for program in programs.here() for name in program.uses)
    needed.update(step.variable for step in steps if step.variable)
    return needed - {name for step in steps for name in step.binds}


def check_drivers(programs: Programs, mistakes: Mistakes) -> None:
    for connection in dict.fromkeys(program.connection for program in programs.here() if program.script):
        if connection and (problem := missing_driver(connection.dialect)):
            mistakes.add(Place(f"connection {connection.name}", 0), problem)


def check_options(workspace: Workspace, compiler: Compiler, options: Options, context: str | None) -> None:
    mistakes = compiler.files.mistakes
    for option, value, most in (("--jobs", options.jobs, MAX_SESSIONS), ("--log-level", options.log_level, 5)):
        if value is not None and not 1 <= value <= most:
            mistakes.add(Place(option, 0), f"it must be from 1 to {most}.")
    if (
        options.agent
        and options.agent != LOCAL
        and not compiler.programs.topology(context).is_logical_agent(options.agent)
    ):
        # A name that no agent has ever had would be waited for without end.
        logical = compiler.programs.topology(context).agents
        known = {
            *logical,
            *(name for names in logical.values() for name in names),
            *Agents(workspace.repository.store).all(),
        }
        if options.agent not in known:
            mistakes.add(Place("--agent", 0), unknown("agent", options.agent, known, "'loadplan agents' lists them."))


def engine_setup(
    workspace: Workspace,
    instance: Instance,
    tree: Tree,
    options: Options,
    values: Mapping[str, str | None],
    switches: dict[str, bool],
) -> Setup:
    given = {*instance.arguments.variables, *instance.arguments.secrets, *options.variables}
    slots = options.jobs or workspace.files.spec.max_sessions
    has_choices = any(step.kind in ("parallel", "graph") for step in tree.root.walk())
    return Setup(
        values,
        given,
        slots,
        durations=usual_seconds(workspace.repository, instance, tree) if has_choices else {},
        switches=switches,
    )


def assemble(
    instance: Instance,
    engine: Engine,
    values: dict[str, str | None],
    programs: Programs,
    compiler: Compiler,
    options: Options,
    passes_over: bool,
) -> Launch:
    tree, kept = engine.tree, {}
    if any(variable.keep for scope in tree.scopes.values() for variable in scope.variables.values()):
        kept = guard_watermarks(engine, programs, compiler.programs)
    if compiler.graphs:
        from loadplan.compiler.observed.check import ObservedOrder

        programs.order_check = ObservedOrder(compiler.graphs, engine, programs, compiler.lineage)
    engine.setup.claims = ClaimBook(programs)
    values["plan_name"] = instance.plan
    secret = [(name, each) for scope in tree.scopes.values() for name, each in scope.variables.items() if each.secret]
    secrets = Secrets(
        [*compiler.programs.secrets(), *(text for n, each in secret for text in (values[n], each.default))]
    )
    used_catalog = compiler.survey.consulted
    launch = Launch(instance, engine, values, programs, secrets, options, used_catalog, passes_over, compiler.programs)
    launch.targets, launch.kept = find_targets(programs, compiler, {context for context, _, _ in kept}), kept
    return launch
