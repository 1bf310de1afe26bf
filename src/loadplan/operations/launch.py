"""Gets a new run, or a restart, ready: everything is read and checked, and nothing is written."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from loadplan.compiler.compiler import Compiler, Target, find_target, switched_on
from loadplan.compiler.lineage.survey import Survey
from loadplan.compiler.thawing import take_current_code
from loadplan.databases.base import Watcher
from loadplan.engine.engine import Engine, Setup
from loadplan.engine.nodes import Node
from loadplan.engine.restart import Mode, Resumption
from loadplan.model.errors import InvalidError, Mistakes, Place, RefusedError, unknown
from loadplan.model.secrets import Secrets
from loadplan.model.specs import MAX_SESSIONS
from loadplan.model.states import SUCCEEDED
from loadplan.model.topology import Topology, UnresolvedError, split_password
from loadplan.model.tree import ROOT, Step, Tree
from loadplan.model.values import canonical
from loadplan.model.variables import BUILT_IN, no_value
from loadplan.operations.history import usual_seconds
from loadplan.operations.recovery import settle_later
from loadplan.operations.workspace import InstanceRef, Workspace
from loadplan.repository.records import Arguments, Instance, Run
from loadplan.runner.claims import ClaimBook
from loadplan.scenarios.program import Programs
from loadplan.scenarios.resuming import cannot_resume


class Options(Struct, frozen=True, kw_only=True):
    """What `run` and `restart` both take."""

    variables: Mapping[str, Any] = {}
    jobs: int | None = None
    db: str | None = None
    agent: str | None = None
    log_level: int | None = None


class NewRun(Options, frozen=True, kw_only=True):
    target: str
    context: str | None = None
    select: Sequence[str] = ()
    exclude: Sequence[str] = ()
    fresh: bool = False


class Restart(Options, frozen=True, kw_only=True):
    instance: InstanceRef
    failed_only: bool = False
    repeat: bool = False
    force: bool = False


class Launch(Struct):
    instance: Instance  # its id is 0 until it is stored
    engine: Engine
    values: dict[str, str | None]  # the engine's startup values; the run's numbers are added once it has them
    programs: Programs
    secrets: Secrets
    options: Options
    used_catalog: bool
    passes_over: bool  # --fresh or --force
    after: Run | None = None  # the run that it takes over from
    notes: list[str] = []


def prepare_new(workspace: Workspace, request: NewRun) -> Launch:
    files = workspace.files
    target = find_target(files, request.target)
    compiler, switches = Compiler(files, target, workspace.survey(), request.db), _switches(workspace, target.name)
    tree = compiler.tree(request.context, request.select, request.exclude, switches)
    if compiler.unreadable:
        files.mistakes.raise_any()
    variables, given = tree.variables(), _given(request.variables, tree, files.mistakes)
    values = {name: variable.default for name, variable in variables.items()} | given
    steps = list(switched_on(tree, switches))
    programs = compiler.programs.read(tree, steps)
    needed = _needed(steps, programs)
    for name, variable in variables.items():
        if values[name] is None and (variable.required or (variable.unset_env and name in needed)):
            message = (
                no_value(name, variable)
                if variable.unset_env
                else f"variable '{name}' is required. Pass --var {name}=VALUE."
            )
            files.mistakes.add(variable.place or tree.root.place, message)
    _check_options(compiler, request, request.context)
    files.mistakes.raise_any()

    db, password = split_password(request.db) if request.db else (None, None)
    arguments = Arguments(
        target.kind,
        target.folder,
        {name: value for name, value in given.items() if not variables[name].secret},
        tuple(sorted(name for name in given if variables[name].secret)),
        tuple(sorted(request.select)),
        tuple(sorted(request.exclude)),
        db,
        password is not None,
    )
    stored = {name: value for name, value in values.items() if value is not None and not variables[name].secret}
    instance = Instance(
        0,
        _uuid(),
        workspace.project,
        target.name,
        request.context,
        arguments,
        stored,
        "",
        _work(arguments, tree, compiler),
    )
    engine = Engine(tree, _setup(workspace, instance, tree, request, values, switches))
    launch = _launch(instance, engine, values, programs, compiler, request, passes_over=request.fresh)
    launch.notes = compiler.notes
    return launch


def prepare_restart(workspace: Workspace, request: Restart) -> Launch:
    if request.failed_only and request.repeat:
        raise InvalidError("--failed-only and --repeat contradict each other. Choose one.")
    repository, files = workspace.repository, workspace.files
    instance = workspace.instance(request.instance)
    earlier, arguments = repository.latest_run(instance), instance.arguments
    _check_restartable(instance, earlier, request)
    doubts = settle_later(repository, files, earlier, request.db)
    tree, notes = repository.tree(instance), []
    compiler, switches = (
        compiler_for(workspace, instance, workspace.survey(), request.db),
        _switches(workspace, instance.plan),
    )
    if not compiler.exists():
        notes.append(f"{instance.plan} is no longer in the project. The restart keeps the tree that it started with.")
    else:
        current = compiler.tree(instance.context, arguments.select, arguments.exclude, switches, order_matters=False)
        if (changes := take_current_code(tree, current)) and not tree.provisional:
            notes.append(
                f"The plan has changed ({'; '.join(changes)}). The restart keeps the tree that it started with."
            )

    variables, given = tree.variables(), _given(request.variables, tree, files.mistakes)
    for name, value in given.items():
        if not variables[name].secret and value != instance.values.get(name):
            mend = "A restart takes only secrets; for other values, start anew with 'run --fresh'."
            files.mistakes.add(Place(f"--var {name}", 0), f"an instance keeps its startup values. {mend}")
    values = {name: variable.default for name, variable in variables.items()} | dict.fromkeys(arguments.variables)
    values |= instance.values | given
    engine = Engine(tree, _setup(workspace, instance, tree, request, values, switches))
    mode: Mode = "failed_only" if request.failed_only else "repeat" if request.repeat else "default"
    marks = {step: mark.by for step, mark in repository.marks(instance).items()}
    resumption = Resumption(mode, f"run {earlier.number}", marks)
    engine.resume({record.name: record.state for record in repository.steps(earlier)}, resumption)
    if earlier.status == "warning" and engine.root.state.status in SUCCEEDED:
        raise RefusedError(
            f"instance {instance.id} has no tolerated failure to retry. Ignored failures count as settled."
        )

    steps = [*_may_run(engine.root, switches), *(step for top in tree.handlers.values() for step in top.walk())]
    programs = compiler.programs.read(tree, steps)
    for step in steps:
        if step.scenario and step.scenario not in compiler.catalog.files:
            files.mistakes.add(step.place, f"scenario '{step.scenario}' is gone. Put it back, or mark the step done.")
    _check_options(compiler, request, instance.context)
    files.mistakes.raise_any()
    _check_secrets(instance, tree, steps, programs, values, request)
    _check_database(instance, compiler, request)
    _check_doubts(doubts, steps, request)
    _check_progress(instance, engine, programs, resumption.undecided)
    launch = _launch(instance, engine, values, programs, compiler, request, passes_over=request.force)
    launch.after, launch.notes = earlier, notes
    return launch


def compiler_for(workspace: Workspace, instance: Instance, survey: Survey, db: str | None = None) -> Compiler:
    arguments = instance.arguments
    return Compiler(
        workspace.files, Target(arguments.kind, instance.plan, arguments.folder), survey, db or arguments.db
    )


def order_again(workspace: Workspace, launch: Launch, watcher: Watcher) -> Launch:
    """For a run that is about to begin, if a catalog could not be read or may have changed while it waited."""
    instance, setup, arguments = launch.instance, launch.engine.setup, launch.instance.arguments
    compiler = compiler_for(workspace, instance, workspace.survey(watcher), launch.options.db)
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
            if (program := programs.steps.get(step.name)) and program.connection in missing:
                problem = f"its order cannot be told without the catalog: {missing[program.connection]}"
                programs.steps[step.name] = replace(program, problem=problem)
    values = {name: variable.default for name, variable in tree.variables().items()} | launch.values
    engine, taken_over = Engine(tree, replace(setup, values=values)), {node.name: node for node in launch.engine.nodes}
    for node in engine.nodes:
        if earlier := taken_over.get(node.name):
            node.state, node.why = earlier.state, earlier.why
    again = _launch(instance, engine, values, programs, compiler, launch.options, launch.passes_over)
    again.after = launch.after
    return again


def _work(arguments: Arguments, tree: Tree, compiler: Compiler) -> str:
    """Arguments that only repeat the project's own settings do not make it other work."""
    variables, context = tree.variables(), tree.scopes[tree.root.scope].context
    given = {
        n: value for n, value in arguments.variables.items() if value != variables[n].default or variables[n].refresh
    }
    database = _default_database(compiler, context, arguments.db)
    db = None if database == _default_database(compiler, context, None) else database
    return msgspec.json.encode(
        Arguments(arguments.kind, arguments.folder, given, (), arguments.select, arguments.exclude, db),
        order="deterministic",
    ).decode()


def _default_database(compiler: Compiler, context: str | None, db: str | None) -> str | None:
    try:
        return Topology(compiler.files.spec, compiler.files.folder, context, db).connection().identity
    except UnresolvedError:
        return None


def _uuid() -> str:
    digits = os.urandom(16).hex()  # importing uuid costs more than a whole step
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def _given(raw: Mapping[str, Any], tree: Tree, mistakes: Mistakes) -> dict[str, str | None]:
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


def _switches(workspace: Workspace, plan: str) -> dict[str, bool]:
    switches = workspace.repository.switches(workspace.project, plan)
    if (whole := switches.get(ROOT)) and not whole.enabled:
        workspace.files.mistakes.raise_any()
        raise RefusedError(f"{plan} was switched off by {whole.by}. Switch it on with 'loadplan enable {plan}'.")
    return {step: switch.enabled for step, switch in switches.items()}


def _needed(steps: list[Step], programs: Programs) -> set[str]:
    """The variables whose startup value some step is known to use."""
    needed = {name for program in {*programs.steps.values(), *programs.refreshes.values()} for name in program.uses}
    needed.update(step.variable for step in steps if step.variable)
    return needed - {name for step in steps for name in (*step.refresh, *dict(step.set))}


def _check_options(compiler: Compiler, options: Options, context: str | None) -> None:
    mistakes = compiler.files.mistakes
    for option, value, most in (("--jobs", options.jobs, MAX_SESSIONS), ("--log-level", options.log_level, 5)):
        if value is not None and not 1 <= value <= most:
            mistakes.add(Place(option, 0), f"it must be from 1 to {most}.")
    if options.agent:
        compiler.programs.check_agent(options.agent, context, Place("--agent", 0))


def _setup(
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


def _launch(
    instance: Instance,
    engine: Engine,
    values: dict[str, str | None],
    programs: Programs,
    compiler: Compiler,
    options: Options,
    passes_over: bool,
) -> Launch:
    tree = engine.tree
    engine.setup.claims = ClaimBook(programs)
    values["plan_name"] = instance.plan
    secret = [(name, each) for scope in tree.scopes.values() for name, each in scope.variables.items() if each.secret]
    secrets = Secrets(
        [*compiler.programs.passwords(), *(text for n, each in secret for text in (values[n], each.default))]
    )
    return Launch(instance, engine, values, programs, secrets, options, compiler.survey.consulted, passes_over)


def _may_run(root: Node, switches: Mapping[str, bool]) -> Iterator[Step]:
    stack = [(root, False)]
    while stack:
        node, retried = stack.pop()  # a retry above it may run it again, though it has succeeded
        settled = node.state.absorbed == "marked done" or (node.state.status in SUCCEEDED and not retried)
        if not settled and switches.get(node.name, node.step.enabled):
            yield node.step
            stack.extend((child, retried or node.step.attempts > 1) for child in node.children)


def _check_restartable(instance: Instance, latest: Run, request: Restart) -> None:
    name = f"instance {instance.id} of {instance.plan}"
    if latest.end is None:
        raise RefusedError(f"{name} is still {latest.status}. Wait for it, or type 'loadplan stop {instance.id}'.")
    if latest.status == "done" or (latest.status == "warning" and not request.failed_only):
        retry = "To retry its tolerated failures, add --failed-only. " if latest.status == "warning" else ""
        raise RefusedError(
            f"{name} ended {latest.status}, so there is nothing to restart. {retry}To load again, use 'run'."
        )


def _check_secrets(
    instance: Instance,
    tree: Tree,
    steps: list[Step],
    programs: Programs,
    values: Mapping[str, str | None],
    request: Restart,
) -> None:
    needed, arguments = _needed(steps, programs), instance.arguments
    # A shell script hands its environment on to programs that we cannot read.
    opaque = any(program.language != "sql" for program in programs.steps.values())
    missing = [
        f"--var {name}=..."
        for name in arguments.secrets
        if name not in request.variables and (opaque or name in needed)
    ]
    for name, variable in tree.variables().items():
        if (
            variable.secret
            and variable.unset_env
            and values[name] is None
            and name in needed
            and name not in arguments.secrets
        ):
            missing.append(f"the environment variable {variable.unset_env}")
    if arguments.db_has_password and not request.db:
        missing.append(f"--db with the password for {arguments.db}")
    if missing:
        raise RefusedError(f"secrets are never stored, so this restart needs them again: {', '.join(missing)}")


def _check_database(instance: Instance, compiler: Compiler, request: Restart) -> None:
    if request.db and not request.force:
        then, now = (_default_database(compiler, instance.context, db) for db in (instance.arguments.db, request.db))
        if then not in (None, now):
            mend = "If it is the same database under another address, add --force."
            raise RefusedError(f"instance {instance.id} did its earlier work in {then}, and --db names another. {mend}")


def _check_doubts(doubts: Mapping[str, str], steps: list[Step], request: Restart) -> None:
    for step in steps if not request.force else ():
        if step.name in doubts:
            raise RefusedError(
                f"{step.name} may have committed, and its receipt cannot be read now: {doubts[step.name]}\n"
                "Restart once the database can be reached. If that can never be, look at the data, and then either "
                "mark the step done, or add --force to run it again."
            )


def _check_progress(instance: Instance, engine: Engine, programs: Programs, undecided: list[Node]) -> None:
    command = f"loadplan restart {instance.id}"
    if undecided := [node for node in undecided if node.name in programs.steps]:
        names = ", ".join(node.name for node in undecided)
        raise RefusedError(
            f"{names} failed after committing row changes, so starting over could double them. Choose:\n"
            f"  {command} --failed-only   go on after what committed\n"
            f"  {command} --repeat        run the whole script again"
        )
    for node in engine.nodes:
        if (progress := node.state.progress) and (program := programs.steps.get(node.name)):
            problem = cannot_resume(program.script, progress) if program.script else "it is no longer SQL."
            if problem:
                raise RefusedError(
                    f"{node.name} cannot resume: {problem} To run all of it again, type '{command} --repeat'."
                )
