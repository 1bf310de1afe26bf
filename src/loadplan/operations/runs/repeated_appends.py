"""An append does not run again until a step has moved its watermark table, or cleared or reloaded its source."""

from collections.abc import Iterable, Iterator

from loadplan.compiler.compiler import Target
from loadplan.model.errors import RefusedError, some
from loadplan.model.states import BRANCH_NOT_TAKEN, OK
from loadplan.operations.runs.append_history import MAX_INSTANCES, History, is_part
from loadplan.operations.runs.commands import choices, finish_command, mark_command, run_command
from loadplan.operations.runs.consumed_input import Execution, InputFlow, Repeat
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository


def refuse_repeated_appends(reader: WorkloadReader, launch: Launch, own: Workload, history: History) -> None:
    """For a new run. Unfinished instances have rules of their own, and abandoned ones hold nothing back."""
    if not any(loader.effect.doubles for loader in own.remaining):
        return
    repository = reader.workspace.repository
    by_kept_value = {name for names in launch.programs.readers.values() for name in names}
    for plan in whole_plans(reader, launch, own, history):
        flow = InputFlow(plan, by_kept_value)
        planned = list(executions_of(own.remaining, own, plan))
        if not flow.may_repeat(planned):
            continue
        workloads = (reader.beside(launch, each) for each in _relevant(repository, plan, history))
        earlier = _past_executions(repository, filter(None, workloads), flow, counts_unfinished=False)
        if repeat := flow.first_repeat(earlier, planned):
            raise RefusedError(_explain(repository, launch, plan, repeat))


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
    earlier = _past_executions(repository, [own, *reader.since(instance)], flow, counts_unfinished=True)
    rest = executions_of((each for each in own.remaining if each.name not in skipped), own, plan)
    earlier += (each._replace(takes_rows=True) for each in rest)
    repeat = flow.first_repeat(earlier, executions_of(plan.remaining, plan, plan))
    if repeat and any(each.step is repeat.missing for each in marked):
        problem = (
            f"{repeat.missing.name} {_verb(repeat)}s {repeat.table} after {repeat.second.loader.name}. "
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
    instances, targets = [launch.instance], []
    if launch.instance.arguments.kind == "scenario":
        files = {loader.file for loader in own.loaders}
        numbers = [number for number, ran in history.items() if not files.isdisjoint(ran)][-MAX_INSTANCES:]
        instances = [each for each in map(reader.workspace.repository.instance, numbers) if each]
        targets = [Target("plan", name, None) for name in reader.workspace.files.plan_files]
    targets += (Target(each.arguments.kind, each.plan, each.arguments.folder) for each in instances)
    return filter(
        None, (reader.of_whole_plan(launch, each) for each in dict.fromkeys(targets) if each.kind != "scenario")
    )


def _relevant(repository: Repository, plan: Workload, history: History) -> list[Instance]:
    """The last ones that ran the plan's steps, and the lone scenarios among them, which may be repairs."""
    files = {loader.file or loader.step.place.file for loader in plan.loaders}
    sharing = [number for number, ran in history.items() if not files.isdisjoint(ran)][-5 * MAX_INSTANCES :]
    later = (repository.instance(number) for number in history if sharing and number >= sharing[0])
    return [each for each in later if each and (each.id in sharing or each.arguments.kind == "scenario")]


def executions_of(loaders: Iterable[Loader], workload: Workload, plan: Workload) -> Iterator[Execution]:
    twins = {} if workload is plan else workload.twins_in(plan)
    for loader in loaders:
        steps = [loader] if workload is plan else twins.get(loader, [])
        step = next((each for each in steps if each.name == loader.name), next(iter(steps), None))
        yield Execution(loader, step, workload, takes_rows=False)


def _past_executions(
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


def _verb(repeat: Repeat) -> str:
    effect = repeat.missing.effect
    return "clear" if repeat.table in effect.clears else "move" if repeat.is_watermark else "reload"


def _explain(repository: Repository, launch: Launch, plan: Workload, repeat: Repeat) -> str:
    instance, loader, verb = repeat.first.workload.instance, repeat.second.loader, _verb(repeat)
    problem = (
        f"{loader.name} appended rows in instance {instance.id} of {instance.plan}, and {repeat.missing.name} "
        f"has not run since to {verb} {repeat.table}. So this run would append them again."
    )
    lines = []
    if verb == "reload" and is_part(launch.instance):
        lines.append((run_command(plan.instance), f"run all of {plan.instance.plan}"))
    elif any(step.state.absorbed == "tolerated" for step in repository.steps(repository.latest_run(instance))):
        lines.append((f"loadplan restart {instance.id} --failed-only", "finish that load first"))
    repair = {"move": f"moved {repeat.table} up to those rows", "clear": f"deleted those rows from {repeat.table}"}
    undo = f"deleted them from {some(sorted(map(str, loader.effect.appends)))}"
    first = f"{repair[verb]}, or {undo}" if verb in repair else f"reloaded {repeat.table}"
    return choices(problem, [*lines, (f"{run_command(launch.instance)} --fresh", f"only after you have {first}")])
