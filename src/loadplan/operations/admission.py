"""Whether a run may begin: the rules on concurrency and on unfinished work."""

import shlex
from itertools import chain

from loadplan.model.errors import RefusedError
from loadplan.model.states import STOPPED, UNKNOWN_OUTCOME
from loadplan.operations.keeping import refuse_stale_values
from loadplan.operations.launch import Launch
from loadplan.operations.status import restart_command
from loadplan.repository.records import Instance, Run, StepRecord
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
    latest = repository.latest_like(instance)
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
        by_a_person = run.return_code == STOPPED or any(step.state.return_code == UNKNOWN_OUTCOME for step in steps)
        resumable = latest.id if policy == "resume" and not by_a_person else None
        restart = restart_command(latest, repository.tree(latest), records, repository.marks(latest))
        raise UnfinishedError(_refusal(latest, run, restart), resumable)


def _did_work(step: StepRecord) -> bool:
    state = step.state
    changed = (
        state.status in ("done", "done_previously")
        or state.counts.rows
        or state.progress
        or state.return_code == UNKNOWN_OUTCOME
    )
    return step.is_loader and step.kind != "wait" and bool(changed)


def _refusal(instance: Instance, run: Run, restart: str) -> str:
    how = "was stopped" if run.return_code == STOPPED else "failed"
    return (
        f"instance {instance.id} of {instance.plan} {how} after doing some of its work, "
        "which a new run would repeat. Choose:\n"
        f"  {restart}   finish it\n"
        f"  {_run_command(instance)} --fresh   leave it, and start from the beginning"
    )


def _run_command(instance: Instance) -> str:
    """With all its arguments: pasted without its context, it would load another database."""
    arguments, words = instance.arguments, ["loadplan", "run", instance.arguments.folder or instance.plan]
    given = [f"{name}={value or ''}" for name, value in arguments.variables.items()] + [
        f"{name}=..." for name in arguments.secrets
    ]
    single = {"--context": instance.context, "--db": "URL" if arguments.db_has_password else arguments.db}
    single["--version"] = str(arguments.version or "")
    several = {"--var": given, "--select": arguments.select, "--exclude": arguments.exclude}
    words += [word for option, value in single.items() if value for word in (option, value)]
    return shlex.join(
        [*words, *(word for option, values in several.items() for value in values for word in (option, value))]
    )
