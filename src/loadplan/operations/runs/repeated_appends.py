"""An append does not run again until a step has moved its watermark table, or cleared or reloaded its source."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from loadplan.compiler.compiler import Target
from loadplan.model.errors import RefusedError
from loadplan.model.states import BRANCH_NOT_TAKEN, OK
from loadplan.operations.runs.append_history import MAX_INSTANCES, History, is_part
from loadplan.operations.runs.commands import choices, finish_command, listed, mark_command, restart_again, run_command
from loadplan.operations.runs.consumed_input import Execution, InputFlow, Repeat, rows_of
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.lone_loaders import unmoved_refusal
from loadplan.operations.runs.requests import Restart
from loadplan.operations.runs.unmoved_values import append_ahead_of_value, moved_values
from loadplan.operations.runs.unprepared_appends import earlier_append, unprepared_appends
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Instance, StepRecord
from loadplan.repository.repository import Repository
from loadplan.repository.writer import text_digest


def refuse_repeated_appends(reader: WorkloadReader, launch: Launch, own: Workload, history: History) -> None:
    """For a new run. Unfinished instances have rules of their own, and abandoned ones hold nothing back."""
    if not any(loader.effect.doubles for loader in own.remaining):
        return
    plans = list(whole_plans(reader, launch, own, history))
    known = {plan.instance.plan for plan in plans}
    for plan in plans:
        _refuse_repeat(reader, launch, own, plan, history, is_other=False)
    for target in _sharing_plans(reader.workspace.repository, own, history):
        if target.name not in known and (other := reader.of_whole_plan(launch, target)):
            _refuse_repeat(reader, launch, own, other, history, is_other=True)


def _refuse_repeat(
    reader: WorkloadReader, launch: Launch, own: Workload, plan: Workload, history: History, *, is_other: bool
) -> None:
    """`plan` tells which steps the launch's appends rely on. If it `is_other`, the launch is no part of it."""
    repository = reader.workspace.repository
    flow = InputFlow(plan, {name for names in launch.programs.readers.values() for name in names})
    planned = list(executions_of(own.remaining, own, plan))
    unprepared = [] if plan is own else list(unprepared_appends(plan, own, planned))
    alike = list(_with_same_input(planned)) if is_other else planned
    unprepared = [each for each in unprepared if isinstance(each.missing, str) or alike[each.at].step]

    def past(instances: list[Instance]) -> list[Execution]:
        workloads = (reader.beside(launch, each) for each in instances)
        return past_executions(repository, filter(None, workloads), flow, counts_unfinished=False)

    if flow.may_repeat(alike):
        # Any plan may have done the missing step's work for a launch that does not belong to this one.
        instances = _relevant(repository, plan, history, takes_all=is_other)
        repeats = flow.repeats(past(instances), alike)
        if repeated := [each for each in repeats if not (is_other and _runs_again(own, each, instances))]:
            raise RefusedError(_explain(repository, launch, plan, repeated, is_other=is_other))
    moved = {} if plan is own else moved_values(plan)
    earlier = past(_relevant(repository, plan, history, takes_all=True)) if unprepared or moved else []
    staging = {table for loader in plan.remaining for table in loader.effect.replaces}
    stagers = [each for each in earlier if each.loader.effect.writes & staging]
    if ahead := append_ahead_of_value(moved, own, stagers, alike):
        raise unmoved_refusal(launch, ahead[0].name, ahead[1], plan.instance.plan)
    if found := [(e, each.missing) for each in unprepared if (e := earlier_append(plan, each, earlier, planned))]:
        raise RefusedError(_explain_unprepared(launch, plan, found))


def _with_same_input(planned: list[Execution]) -> Iterator[Execution]:
    """Steps have input of their own after one whose tables cannot be seen, or if they ignore one of the plan's."""
    is_fetched = False
    for each in planned:
        loader, step = each.loader, each.step
        is_fetched |= loader.effect.is_unseen and not step
        is_alike = step and step.effect.sources <= loader.effect.sources and step.limits <= loader.limits
        yield each if is_alike and not is_fetched else each._replace(step=None)


def _runs_again(own: Workload, repeat: Repeat, earlier: list[Instance]) -> bool:
    """A plan that has run since takes its input from elsewhere. Nothing outside is expected to move a watermark."""
    has_run = any(each.plan == own.instance.plan and each.id >= repeat.first.workload.instance.id for each in earlier)
    return has_run and (repeat.verb != "move" or any(each.effect.is_unseen for each in own.remaining))


def refuse_skipped_follower(workspace: Workspace, instance: Instance, step: str) -> None:
    """Before a step is marked done, which from then on counts as having moved or cleared its table."""
    reader, repository = WorkloadReader(workspace), workspace.repository
    if not (own := reader.of_instance(instance)) or not (plan := reader.of_present_plan(instance)):
        return
    skipped = {each.name for top in own.tree.root.walk() if top.name == step for each in top.walk()}
    flow = InputFlow(plan)
    marked = list(executions_of((each for each in own.remaining if each.name in skipped), own, plan))
    if not any(each.step in flow.followers for each in marked):
        return
    earlier = past_executions(repository, [own, *reader.since(instance)], flow, counts_unfinished=True)
    rest = executions_of((each for each in own.remaining if each.name not in skipped), own, plan)
    earlier += (each._replace(takes_rows=True) for each in rest)
    repeats = flow.repeats(earlier, executions_of(plan.remaining, plan, plan))
    if repeat := next((each for each in repeats if any(other.step is each.missing for other in marked)), None):
        problem = (
            f"{repeat.missing.name} {repeat.verb}s {repeat.table} after {repeat.second.loader.name}. "
            "Without it, the next run would append the same rows again."
        )
        lines = [
            (finish_command(repository, instance), f"run {step}, once its error is fixed"),
            (f"{mark_command(instance, step)} --force", "if you have done its work yourself"),
        ]
        raise RefusedError(choices(problem, lines))


def whole_plans(reader: WorkloadReader, launch: Launch, own: Workload, history: History) -> Iterable[Workload]:
    """The launch's own plan without its selection, or the plans and folders that have its lone scenario."""
    if not is_part(launch.instance):
        return [own]
    instance = launch.instance
    if instance.arguments.kind == "scenario":
        targets = [Target("plan", name, None) for name in reader.workspace.files.plan_files]
        targets += _sharing_plans(reader.workspace.repository, own, history)
        plans = (reader.of_whole_plan(launch, each, having=instance.plan) for each in dict.fromkeys(targets))
        return filter(None, plans)
    return filter(None, [reader.of_whole_plan(launch, _target(instance))])


def _target(instance: Instance) -> Target:
    return Target(instance.arguments.kind, instance.plan, instance.arguments.folder)


def _sharing_plans(repository: Repository, own: Workload, history: History) -> list[Target]:
    """The last plans and folders that have run one of its loaders."""
    instances = map(repository.instance, _sharing(own, history))
    targets = (_target(each) for each in instances if each and each.arguments.kind != "scenario")
    return list(dict.fromkeys(targets))[-MAX_INSTANCES:]


def _sharing(plan: Workload, history: History) -> list[int]:
    code = {key for each in plan.loaders for key in (each.file or each.step.place.file, text_digest(each.text))}
    return [number for number, ran in history.items() if not code.isdisjoint(ran)][-5 * MAX_INSTANCES :]


def _relevant(repository: Repository, plan: Workload, history: History, *, takes_all: bool) -> list[Instance]:
    """The last ones that ran the plan's steps, and those among them that may be repairs: lone scenarios, or all."""
    sharing = _sharing(plan, history)
    later = (repository.instance(number) for number in history if sharing and number >= sharing[0])
    taken = {*sharing, *list(history)[-5 * MAX_INSTANCES :]} if takes_all else set(sharing)
    return [each for each in later if each and (each.id in taken or each.arguments.kind == "scenario")]


def executions_of(loaders: Iterable[Loader], workload: Workload, plan: Workload) -> Iterator[Execution]:
    twins = {} if workload is plan else workload.twins_in(plan)
    for loader in loaders:
        steps = [loader] if workload is plan else twins.get(loader, [])
        step = next((each for each in steps if each.name == loader.name), next(iter(steps), None))
        yield Execution(loader, step, workload, takes_rows=False)


def past_executions(
    repository: Repository, workloads: Iterable[Workload], flow: InputFlow, *, counts_unfinished: bool
) -> list[Execution]:
    """In the order of their sessions. Steps that count as run come after the sessions of their instance."""
    found: list[tuple[int, Execution]] = []
    for workload in workloads:
        instance, sessions = workload.instance, repository.sessions(workload.instance.id)
        by_name = {each.loader.name: each for each in executions_of(workload.loaders, workload, flow.plan)}
        counts = counts_unfinished or not (instance.is_open or instance.abandoned_by)
        for session in (each for each in sessions if each.step in by_name):
            if session.return_code == OK or session.counts.rows:
                execution = by_name[session.step]._replace(takes_rows=counts and session.counts.rows != 0)
                found.append((session.id, execution))
        # A plan that passes a follower's branch has decided that it is not needed.
        records = repository.steps(repository.latest_run(instance))
        not_taken = {each.name for each in records if (each.state.reason or "").startswith(BRANCH_NOT_TAKEN)}
        for name, each in by_name.items() if sessions else ():
            if name in workload.marked or (name in not_taken and each.step in flow.followers):
                found.append((sessions[-1].id, each))
    return [execution for _, execution in sorted(found, key=lambda pair: pair[0])]


def _explain(repository: Repository, launch: Launch, plan: Workload, repeats: list[Repeat], *, is_other: bool) -> str:
    repeat = repeats[0]
    instance, loader, verb = repeat.first.workload.instance, repeat.second.loader, repeat.verb
    problem = (
        f"{loader.name} appended rows in instance {instance.id} of {instance.plan}, and {repeat.missing.name} "
        f"has not run since to {verb} {repeat.table}. So this run would append them again."
    )
    lines, records = [], repository.steps(repository.latest_run(instance))
    if verb == "reload" and (is_other or is_part(launch.instance)):
        lines.append((run_command(plan.instance), f"run all of {plan.instance.plan}"))
    elif any(step.state.absorbed == "tolerated" for step in records):
        lines.append((f"loadplan restart {instance.id} --failed-only", "finish that load first"))
    elif verb != "reload" and (command := _follower_command(instance, records, plan, repeat.missing)):
        lines.append((command, f"run {repeat.missing.name} first, if nothing has arrived since"))
    first = ", and ".join(dict.fromkeys(map(_renewal, repeats)))
    if any(each.verb != "reload" for each in repeats):
        first += f", or deleted {rows_of([each.second.loader for each in repeats], 'last added')}"
    return choices(problem, [*lines, (f"{run_command(launch.instance)} --fresh", f"only after you have {first}")])


def _renewal(repeat: Repeat) -> str:
    """The missing step's work, done by hand."""
    clear = "deleted those rows from {}" if repeat.table.database else "moved the files with those rows out of {}"
    texts = {"move": "moved {} up to those rows", "mark": "marked those rows in {}", "reload": "reloaded {}"}
    return texts.get(repeat.verb, clear).format(repeat.table)


def _follower_command(instance: Instance, records: list[StepRecord], plan: Workload, follower: Loader) -> str | None:
    """None if it can neither be redone in the instance, nor run alone."""
    if any(each.name == follower.name and each.state.absorbed == "ignored" for each in records):
        return restart_again(instance, Restart(instance=instance.id), [follower.name])
    step, variables = follower.step, plan.tree.scopes[follower.step.scope].variables
    if plan.instance.arguments.folder:  # its scripts are not scenarios, and only a stage can stand in for a reader
        selection = replace(plan.instance.arguments, select=(follower.name,), exclude=())
        readers, sources = (each for each in plan.loaders if each.name in step.after_readers), follower.effect.sources
        may_run_alone = all(follower.effect.positions and sources and sources <= e.effect.replaces for e in readers)
        return run_command(replace(plan.instance, arguments=selection)) if may_run_alone else None
    if not step.scenario or step.connection or not follower.reads.isdisjoint(variables):
        return None
    arguments = replace(plan.instance.arguments, variables={}, secrets=(), folder=None, select=(), exclude=())
    return run_command(replace(plan.instance, plan=step.scenario, arguments=arguments))


def _explain_unprepared(launch: Launch, plan: Workload, found: list[tuple[Execution, Loader | str]]) -> str:
    first, missing = found[0]
    instance, name, command = first.workload.instance, plan.instance.plan, run_command(launch.instance)
    targets = listed(table for each, _ in found for table in sorted(each.loader.effect.appends))
    lines = [(run_command(plan.instance), f"run all of {name}")]
    if isinstance(missing, str):
        cause = f"leaves '{missing}' at its default, which {name} refreshes first"
        lines.append((f"{command} --var {missing}=...", "load the rows above that value"))
    else:
        cleared = listed(sorted(first.loader.effect.appends))
        cause = f"lacks {missing.name}, with which {name} first deletes from {cleared}"
    problem = (
        f"{first.loader.name} appended rows in instance {instance.id} of {instance.plan}. "
        f"This run {cause}, so it would append them again."
    )
    return choices(problem, [*lines, (f"{command} --fresh", f"only if none of this run's rows are in {targets}")])
