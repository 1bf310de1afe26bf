"""Whether a run may begin: the rules on concurrency and on unfinished work."""

import shlex
from itertools import chain

import msgspec
from msgspec.structs import replace

from loadplan.model.errors import RefusedError
from loadplan.model.states import STOPPED, UNKNOWN_OUTCOME, Progress
from loadplan.operations.history.status import restart_command
from loadplan.operations.runs.keeping import refuse_stale_values
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.requests import SCHEDULER
from loadplan.repository.records import Arguments, Instance, Run, StepRecord, to_json
from loadplan.repository.repository import Repository


class UnfinishedError(RefusedError):
    """An earlier instance failed after doing some work."""

    def __init__(self, message: str, resumable: int | None = None) -> None:
        super().__init__(message)
        self.resumable = resumable  # the instance, if the plan asks for it to be restarted first


def locks(launch: Launch) -> set[str]:
    """Two runs conflict if they share one of these. Each reads after "both"."""
    tree, project, context = launch.engine.tree, launch.instance.project, launch.instance.context
    names = {
        (f"are runs of {tree.plan} in {project}", context),
        *((f"name the lock {lock}", context) for lock in tree.locks),
    }
    for step in tree.root.walk():
        program = launch.programs.steps.get(step.name) if step.scenario else None
        if program and (program.writes if step.writes is None else step.writes):
            names.add((f"run {program.place.file} of {project}", program.topology.context))
    return {f"{name} (context {context})" if context else name for name, context in names}


def obstacle(repository: Repository, launch: Launch, run: Run) -> str | None:
    """What the run has to wait for, if anything. Raises if it is refused. Call it inside a transaction."""
    concurrency = launch.engine.tree.concurrency
    if concurrency != "allow" and (rival := repository.rival(run)):
        lock, plan, instance = rival
        if concurrency == "wait":
            return f"waits for instance {instance} of {plan}: both {lock}"
        raise RefusedError(
            f"instance {instance} of {plan} is still running, and both {lock}. "
            f"Wait for it, type 'loadplan stop {instance}', or give the plan 'concurrency: wait'."
        )
    check_earlier_work(repository, launch)
    return None


def check_earlier_work(repository: Repository, launch: Launch) -> None:
    instance, policy = launch.instance, launch.engine.tree.unfinished
    if launch.passes_over:
        return
    latest = _latest_like(repository, instance)
    if launch.after:
        if latest and latest.id > instance.id:
            raise RefusedError(
                f"instance {instance.id} was passed over: instance {latest.id} of {instance.plan} started after it, "
                f"and may have loaded the same rows. To restart it all the same, add --force."
            )
        refuse_stale_values(repository, launch)
    if not latest or latest.id == instance.id:
        return
    run = repository.latest_run(latest)
    if policy == "ignore" or run.status != "error":
        return
    records = repository.steps(run)
    steps = [step for step in records if step.is_loader]
    # A restart that starts steps afresh forgets, in its own run, that they had once succeeded.
    earlier = (repository.run(latest.id, number) for number in range(1, run.number))
    if any(map(_did_work, chain(steps, *(repository.steps(each) for each in earlier if each)))):
        resumes = policy == "resume" or (policy is None and launch.options.fire)
        is_free = resumes and not needs_a_person(repository, run, asks_receipts=launch.options.fire)
        resumable = latest.id if is_free else None
        restart = restart_command(latest, repository.tree(latest), records, repository.marks(latest))
        raise UnfinishedError(_refusal(latest, run, restart, instance), resumable)


def needs_a_person(repository: Repository, run: Run, *, asks_receipts: bool = False) -> bool:
    """Whether a failed run may be restarted only by one: a person stopped it, or a step's outcome is unknown.

    With `asks_receipts`, not for a receipt that is yet to be read: whoever closed the run may have lacked a password.
    """
    unknown = {
        step.name for step in repository.steps(run) if step.is_loader and step.state.return_code == UNKNOWN_OUTCOME
    }
    if unknown and asks_receipts:
        sessions = repository.sessions(run.instance_id, run.number)
        unknown -= {each.step for each in sessions if each.checkpoint and not each.checkpoint.doubt}
    return bool(unknown) or (run.return_code == STOPPED and run.stopped_by != SCHEDULER)


def with_date(work: str, day: str | None) -> str:
    """A schedule's work has none: if each night were other work, last night's failure would be run over."""
    arguments = msgspec.json.decode(work, type=Arguments)
    arguments.variables.pop("load_date", None)
    return to_json(replace(arguments, variables=arguments.variables | ({"load_date": day} if day else {})))


def _is_dated(instance: Instance) -> bool:
    return "load_date" in instance.arguments.variables and instance.work != with_date(instance.work, None)


def _latest_like(repository: Repository, instance: Instance) -> Instance | None:
    """A scheduled instance, and one that a person gave the same date, do the same work."""
    latest, is_dated = repository.latest_like(instance), _is_dated(instance)
    dated = instance if is_dated else latest
    if not (day := dated and dated.arguments.variables.get("load_date")):
        return latest
    twin = repository.latest_like(replace(instance, work=with_date(instance.work, None if is_dated else day)))
    is_later = twin and twin.arguments.variables.get("load_date") == day and (not latest or twin.id > latest.id)
    return twin if is_later else latest


def _did_work(step: StepRecord) -> bool:
    state = step.state
    changed = (
        state.status in ("done", "done_previously")
        or state.counts.rows
        or _has_worked(state.progress)
        or state.return_code == UNKNOWN_OUTCOME
    )
    return step.is_loader and step.kind != "wait" and bool(changed)


def _has_worked(progress: Progress | None) -> bool:
    return bool(progress and (not progress.at or progress.has_worked or _has_worked(progress.inner)))


def _refusal(instance: Instance, run: Run, restart: str, refused: Instance) -> str:
    how = "was stopped" if run.return_code == STOPPED else "failed"
    return (
        f"instance {instance.id} of {instance.plan} {how} after doing some of its work, "
        "which a new run would repeat. Choose:\n"
        f"  {restart}   finish it\n"
        f"  {_run_command(instance, _is_dated(refused))} --fresh   leave it, and start from the beginning"
    )


def _run_command(instance: Instance, with_its_date: bool) -> str:
    """With all its arguments: pasted without its context, it would load another database."""
    arguments, words = instance.arguments, ["loadplan", "run", instance.arguments.folder or instance.plan]
    values = {name: value for name, value in arguments.variables.items() if name != "load_date" or with_its_date}
    given = [f"{name}={value or ''}" for name, value in values.items()] + [f"{name}=..." for name in arguments.secrets]
    single = {"--context": instance.context, "--db": "URL" if arguments.db_has_password else arguments.db}
    single["--version"] = str(arguments.version or "")
    several = {"--var": given, "--select": arguments.select, "--exclude": arguments.exclude}
    words += [word for option, value in single.items() if value for word in (option, value)]
    return shlex.join(
        [*words, *(word for option, values in several.items() for value in values for word in (option, value))]
    )
