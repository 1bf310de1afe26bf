"""Gets a restart ready, or says why it is refused."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from loadplan.compiler.compiler import Compiler
from loadplan.compiler.thawing import take_current_code, take_current_order
from loadplan.databases.base import Watcher
from loadplan.engine.engine import Engine
from loadplan.engine.nodes import Node
from loadplan.engine.restart import Mode, Resumption, open_nodes
from loadplan.model.errors import InvalidError, Mistake, Place, RefusedError, collecting, some
from loadplan.model.states import SUCCEEDED
from loadplan.model.tree import Step, Tree
from loadplan.operations.recovery import settle_later
from loadplan.operations.runs.accepting import accepted_checks
from loadplan.operations.runs.admission import needs_a_person
from loadplan.operations.runs.changed_tables import check_changed_tables
from loadplan.operations.runs.commands import choices, restart_again
from loadplan.operations.runs.database_identity import check_databases
from loadplan.operations.runs.launch import (
    Launch,
    assemble,
    check_options,
    compiler_for,
    engine_setup,
    finish_reading,
    given_values,
    needed_values,
    switches_of,
)
from loadplan.operations.runs.present_plan import present_tree
from loadplan.operations.runs.redo import (
    check_finished_steps,
    outdated_marks,
    overtaken_readers,
    refuse_restaging,
    select_redo,
    watermark_warnings,
)
from loadplan.operations.runs.requests import CHANGED_TABLES, STAGED_ROWS, Options, Restart
from loadplan.operations.runs.run_marks import check_open_work
from loadplan.operations.runs.skipped_loaders import guard_skipped_loaders
from loadplan.operations.runs.spreading import for_agents
from loadplan.operations.runs.stale_followers import refuse_stale_followers
from loadplan.operations.workspace import Workspace
from loadplan.repository.observations import Observations
from loadplan.repository.records import Instance, Run
from loadplan.scenarios.program import Programs


def prepare_restart(workspace: Workspace, request: Restart, reasons: list[RefusedError] | None = None) -> Launch:
    """With `reasons`, it adds to them the refusals that --force passes over."""
    if request.failed_only and request.repeat:
        raise InvalidError("--failed-only and --repeat contradict each other. Choose one.")
    repository, instance = workspace.repository, workspace.instance(request.instance)
    earlier = repository.latest_run(instance)
    _check_restartable(instance, earlier, request, reasons)
    version = instance.arguments.version if request.version is None else request.version
    workspace.choose_code(version, current=earlier.version is not None)
    is_second_success = not request.force and (request.redo or earlier.status == "warning")
    try:
        launch = for_agents(
            workspace, version, lambda: _prepare(workspace, request, instance, earlier, reasons=reasons)
        )
    except RefusedError as refusal:
        if is_second_success and reasons is None:
            refuse_stale_followers(workspace, instance, request, refusal)
        raise
    if is_second_success:
        with collecting(reasons):
            refuse_stale_followers(workspace, instance, request, None)
    return launch


def order_restart_again(workspace: Workspace, launch: Launch, watcher: Watcher) -> Launch:
    """For a restart that is about to begin, if a catalog could not be read before. Now it waits for one in use."""
    assert isinstance(launch.options, Restart)
    assert launch.after
    again = _prepare(workspace, launch.options, launch.instance, launch.after, watcher)
    again.values |= {name: launch.values[name] for name in ("instance_id", "run_number")}
    again.programs.brief, again.secrets = launch.programs.brief, launch.secrets
    return again


def _prepare(
    workspace: Workspace,
    request: Restart,
    instance: Instance,
    earlier: Run,
    watcher: Watcher | None = None,
    *,
    is_trial: bool = False,
    restaged: Collection[str] = (),
    reasons: list[RefusedError] | None = None,
) -> Launch:
    """A trial ends once it is known that the finished steps can stand. `restaged` steps lose their marks."""

    def allows(other: Restart) -> bool:
        if other == request:
            return False
        try:
            _prepare(workspace, other, instance, earlier, watcher, is_trial=True)
        except RefusedError:
            return False
        return True

    repository, files, arguments = workspace.repository, workspace.files, instance.arguments
    doubts = {} if watcher else settle_later(repository, files, earlier, request.db)
    notes = []
    compiler, switches = (
        compiler_for(workspace, instance, workspace.survey(watcher), request),
        switches_of(workspace, instance.plan),
    )
    if earlier.version and files.version != earlier.version:
        notes.append(
            f"The restart takes the code of version {files.version}. Run {earlier.number} had {earlier.version}."
        )
    tree = repository.tree(instance)
    stored_order = _order_of(tree)
    stored_connections = {step.name: step.connection for step in tree.root.walk()}
    new_needs, has_added = _take_present_plan(workspace, compiler, instance, tree, switches, notes)
    alerts = finish_reading(compiler, tree)

    variables, given = tree.variables(), given_values(request.variables, tree, files.mistakes)
    for name, value in given.items():
        if not variables[name].secret and value != instance.values.get(name):
            mend = "A restart takes only secrets; for other values, start a new run."
            files.mistakes.add(Place(f"--var {name}", 0), f"an instance keeps its startup values. {mend}")
    values = {name: variable.default for name, variable in variables.items()} | dict.fromkeys(arguments.variables)
    values |= instance.values | given
    engine = Engine(tree, engine_setup(workspace, instance, tree, request, values, switches))
    mode: Mode = "failed_only" if request.failed_only else "repeat" if request.repeat else "default"
    marks = {step: mark.by for step, mark in repository.marks(instance).items()}
    records = repository.steps(earlier)
    succeeded = {record.name for record in records if record.state.status in SUCCEEDED}
    redo = select_redo(engine, request.redo, records, files.mistakes) if request.redo else set()
    named = {*request.redo, *restaged} & marks.keys()
    unmarked = {each.name for node in engine.nodes if node.name in named for each in node.walk()}
    marks = {step: by for step, by in marks.items() if step not in unmarked}
    for record in (record for record in records if record.name in unmarked):
        record.state.absorbed = None
    resumption = Resumption(mode, f"run {earlier.number}", marks, redo)
    engine.resume({record.name: record.state for record in records}, resumption)
    if earlier.status == "warning" and not request.redo and engine.root.state.status in SUCCEEDED:
        raise RefusedError(
            f"instance {instance.id} has no tolerated failure to retry. Ignored failures count as settled."
        )

    remaining = [node.step for node in open_nodes(engine.root, switches)]
    if accepted := [name for name in request.accept if name not in (STAGED_ROWS, CHANGED_TABLES)]:
        failed = {record.name: record.state.failed_checks for record in records}
        failed = {step.name: failed.get(step.name, ()) for step in remaining}
        engine.setup.accepted = accepted_checks(accepted, failed, files.mistakes)
        notes += (
            f"The restart accepts {check.name} for {check.subject} in {step}."
            for step, checks in engine.setup.accepted.items()
            for check in checks
        )
    steps = [*remaining, *(step for top in tree.handlers.values() for step in top.walk())]
    files.mistakes.found |= set() if tree.provisional else _order_errors(remaining, compiler)
    programs = compiler.programs.read(tree, steps)
    for step in steps:
        if step.scenario and not compiler.programs.source(step):
            files.mistakes.add(step.place, f"scenario '{step.scenario}' is gone. Put it back, or mark the step done.")
    check_options(workspace, compiler, request, instance.context)
    files.mistakes.raise_any()
    _check_secrets(instance, tree, steps, programs, values, request)
    with collecting(reasons):
        _check_doubts(doubts, steps, request)
    if request.fire and needs_a_person(repository, earlier):  # no receipt could tell after all
        raise RefusedError(f"a step's outcome is unknown. Look at it, then type 'loadplan restart {instance.id}'.")
    _check_progress(instance, request, engine, programs, resumption.undecided)
    launch = assemble(instance, engine, values, programs, compiler, request, passes_over=request.force)
    launch.after, launch.notes, launch.alerts = earlier, notes, alerts
    launch.unmarked, launch.reasons, launch.is_trial = unmarked, reasons, is_trial
    if redo and marks and not restaged and (outdated := outdated_marks(workspace, launch, redo, marks)):
        return _prepare(
            workspace, request, instance, earlier, watcher, is_trial=is_trial, restaged=outdated, reasons=reasons
        )
    if (request.db or arguments.db) and not request.force:
        from loadplan.operations.runs.copy_runs import refuse_split_load

        with collecting(reasons):
            refuse_split_load(workspace, launch)
    with collecting(reasons):
        check_databases(workspace, launch, compiler)
    _check_observations(workspace, launch)
    with collecting(reasons):
        guard_skipped_loaders(workspace, launch)  # adds to the order
    launch.is_reordered = stored_order != _order_of(tree)
    launch.lacks_catalog = bool(compiler.survey.missing)
    if not request.force:
        with collecting(reasons):
            _check_connections(workspace, launch, stored_connections)
        try:
            with collecting(reasons):
                check_changed_tables(workspace, launch)
        except RefusedError:
            check_open_work(workspace, launch)  # after a restore of the repository, the database knows the cause
            raise
    overtaken = overtaken_readers(engine, records, new_needs)
    repeats = {node.name for node in engine.nodes if node.again and node.name in succeeded}
    if (redo or new_needs or overtaken or repeats) and not request.force:
        with collecting(reasons):
            check_finished_steps(workspace, launch, redo, new_needs, overtaken, allows)
    elif marks and repeats - redo:  # --force allows a repeat, but does not run the marked step
        from loadplan.operations.runs.workload_reader import WorkloadReader

        refuse_restaging(WorkloadReader.of(workspace, launch).of_launch(launch), launch, repeats - redo)
    launch.notes += watermark_warnings(workspace, launch) if request.force else ()
    if is_trial:
        return launch
    if has_added and not request.force:
        from loadplan.operations.runs.plan_changes import refuse_added_steps

        with collecting(reasons):
            refuse_added_steps(workspace, launch)
    ran = (compiler.catalog.files.get(step.scenario or "", "") for step in tree.root.walk() if step.name in succeeded)
    if not request.force and any(file.lower().endswith((".yaml", ".yml")) for file in ran):  # mappings of files
        from loadplan.operations.runs.staged_files import check_staged_files

        with collecting(reasons):
            check_staged_files(workspace, launch)
    if launch.kept and any(node.step.refresh and node.state.values for node in engine.nodes):
        from loadplan.operations.runs.arrivals import Arrivals

        Arrivals(workspace, launch).refresh_again()
    return launch


def _check_connections(workspace: Workspace, launch: Launch, stored: Mapping[str, str | None]) -> None:
    """`stored` has each step's `connection` as the instance began with it."""
    now = {name: program for name, program in launch.programs.steps.items() if program.connection and name in stored}
    used = {
        name: connection
        for name, program in now.items()
        if (connection := stored[name] or next(iter(program.topology.connection_names), None))
    }
    used |= {
        each.step: each.connection for each in workspace.repository.sessions(launch.instance.id) if each.connection
    }
    if len({*used.values(), *(program.connection.name for program in now.values() if program.connection)}) > 1:
        from loadplan.operations.runs.plan_changes import refuse_changed_connections

        refuse_changed_connections(workspace, launch, used)


def _take_present_plan(
    workspace: Workspace,
    compiler: Compiler,
    instance: Instance,
    tree: Tree,
    switches: Mapping[str, bool],
    notes: list[str],
) -> tuple[set[tuple[str, str]], bool]:
    """Returns the edges that the order has gained, and whether the plan has gained steps."""
    if not (present := present_tree(workspace.repository, compiler, instance, tree, switches)):
        notes.append(f"{instance.plan} is no longer in the project. The restart keeps the tree that it started with.")
        return set(), False
    now = present.compiler  # another one, if the plan has been renamed
    compiler.graphs, compiler.doubts, compiler.has_cycle = now.graphs, now.doubts, now.has_cycle
    changes = take_current_code(tree, present.tree, present.renamed)
    renamed = present.renamed | ({instance.plan: present.tree.plan} if present.tree.plan != instance.plan else {})
    if renamed:
        notes.append(f"The restart follows renames: {some((f'{a} to {b}' for a, b in renamed.items()), 10)}.")
    if tree.provisional:  # it has never begun, and is compiled anew before it does
        return set(), False
    if changes:
        notes.append(f"The plan has changed ({'; '.join(changes)}). The restart keeps the steps that it started with.")
    added = {step.name for step in present.tree.root.walk()} - {step.name for step in tree.root.walk()}
    return take_current_order(tree, present.tree, present.renamed), bool(added - {*present.renamed.values()})


def _order_of(tree: Tree) -> list[object]:
    return [(step.needs, step.after_readers) for step in tree.root.walk()]


def _order_errors(remaining: list[Step], compiler: Compiler) -> set[Mistake]:
    """One about a script that will not run holds nothing up, unless it leaves a graph without any order."""
    files = compiler.catalog.files if compiler.doubts.found and not compiler.has_cycle else {}
    idle = set(files.values()) - {files.get(step.scenario or "") for step in remaining}
    return {doubt for doubt in compiler.doubts.found if doubt.file not in idle}


def refuse_abandoned(instance: Instance, request: Options) -> None:
    if instance.abandoned_by:
        problem = f"instance {instance.id} of {instance.plan} was abandoned by {instance.abandoned_by}."
        line = f"{restart_again(instance, request)} --force", "later runs may have loaded the same rows"
        raise RefusedError(choices(problem, [line], "To restart it all the same"))


def _check_observations(workspace: Workspace, launch: Launch) -> None:
    """No --force passes this: the database has shown that the order was wrong."""

    def redo(steps: list[str]) -> str:
        from loadplan.operations.runs.offered_restarts import offer_redo

        offer = offer_redo(workspace, launch, steps, "in the right order")
        return choices(f".{offer.obstacle}", offer.lines, "Type" if len(offer.lines) == 1 else "Choose")

    if check := launch.programs.order_check:
        earlier = Observations(workspace.repository.store).of_instance(launch.instance.id)
        if objection := check.resume(earlier, redo):
            raise RefusedError(objection)


def _check_restartable(instance: Instance, latest: Run, request: Restart, reasons: list[RefusedError] | None) -> None:
    name = f"instance {instance.id} of {instance.plan}"
    if latest.end is None:
        raise RefusedError(f"{name} is still {latest.status}. Wait for it, or type 'loadplan stop {instance.id}'.")
    if not request.force:
        with collecting(reasons):
            refuse_abandoned(instance, request)
    if not request.redo and (latest.status == "done" or (latest.status == "warning" and not request.failed_only)):
        retry = "To retry its tolerated failures, add --failed-only. " if latest.status == "warning" else ""
        raise RefusedError(
            f"{name} ended {latest.status}, so there is nothing to restart. {retry}"
            "To load again, use 'run', or add --redo STEP."
        )


def _check_secrets(
    instance: Instance,
    tree: Tree,
    steps: list[Step],
    programs: Programs,
    values: Mapping[str, str | None],
    request: Restart,
) -> None:
    needed, arguments = needed_values(tree, steps, programs), instance.arguments
    # A shell script hands its environment on to programs that we cannot read.
    opaque = any(program.language in ("shell", "python") for program in programs.here())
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


def _check_doubts(doubts: Mapping[str, str], steps: list[Step], request: Restart) -> None:
    for step in steps if not request.force else ():
        if step.name in doubts:
            raise RefusedError(
                f"{step.name} may have committed, and its receipt cannot be read now: {doubts[step.name]}\n"
                "Restart once the database can be reached. If that can never be, look at the data, and then either "
                "mark the step done, or add --force to run it again."
            )


def _check_progress(
    instance: Instance, request: Restart, engine: Engine, programs: Programs, undecided: list[Node]
) -> None:
    command = restart_again(instance, replace(request, failed_only=False, repeat=False))
    if undecided := [node for node in undecided if node.name in programs.steps]:
        names = ", ".join(node.name for node in undecided)
        raise RefusedError(
            f"{names} failed after committing row changes, so starting over could double them. Choose:\n"
            f"  {command} --failed-only   # go on after what committed\n"
            f"  {command} --repeat        # run the whole script again"
        )
    for node in engine.nodes:
        if (progress := node.state.progress) and (program := programs.steps.get(node.name)):
            problem = program.cannot_resume(progress)
            if problem:
                raise RefusedError(
                    f"{node.name} cannot resume: {problem} To run all of it again, type '{command} --repeat'."
                )
