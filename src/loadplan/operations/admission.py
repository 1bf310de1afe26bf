"""Whether a run may begin: the rules on concurrency and on unfinished work."""

from loadplan.model.errors import RefusedError
from loadplan.model.states import STOPPED, UNKNOWN_OUTCOME
from loadplan.operations.launch import Launch
from loadplan.repository.records import Instance, Run, StepRecord
from loadplan.repository.repository import Repository


class UnfinishedError(RefusedError):
    """An earlier instance failed after doing some work."""

    def __init__(self, message: str, resumable: int | None = None) -> None:
        super().__init__(message)
        self.resumable = resumable  # the instance, if the plan asks for it to be restarted first


def locks(launch: Launch) -> set[str]:
    """Two runs in one context conflict if they share one of these. Each reads after "both"."""
    tree, project = launch.engine.tree, launch.instance.project
    names = {f"are runs of {tree.plan} in {project}", *(f"name the lock {lock}" for lock in tree.locks)}
    for step in tree.root.walk():
        if step.scenario and (program := launch.programs.steps.get(step.name)):
            inferred = program.script.writes if program.script else True
            if inferred if step.writes is None else step.writes:
                names.add(f"run the scenario {step.scenario} of {project}")
    return names


def obstacle(repository: Repository, launch: Launch, run: Run) -> str | None:
    """What the run has to wait for, if anything. Raises if it is refused. Call it inside a transaction."""
    concurrency = launch.engine.tree.concurrency
    if concurrency != "allow" and (rival := repository.rival(run, launch.instance.context)):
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
    latest = repository.latest_like(instance)
    if launch.passes_over or not latest or latest.id == instance.id:
        return
    if launch.after and latest.id > instance.id:
        raise RefusedError(
            f"instance {instance.id} was passed over: instance {latest.id} of {instance.plan} started after it, "
            f"and may have loaded the same rows. To restart it all the same, add --force."
        )
    run = repository.latest_run(latest)
    if policy == "ignore" or run.status != "error":
        return
    steps = [step for step in repository.steps(run) if step.is_loader]
    if any(map(_did_work, steps)):
        by_a_person = run.return_code == STOPPED or any(step.state.return_code == UNKNOWN_OUTCOME for step in steps)
        resumable = latest.id if policy == "resume" and not by_a_person else None
        raise UnfinishedError(_refusal(latest, run), resumable)


def _did_work(step: StepRecord) -> bool:
    state = step.state
    return state.status in ("done", "done_previously") or bool(state.progress) or state.return_code == UNKNOWN_OUTCOME


def _refusal(instance: Instance, run: Run) -> str:
    how = "was stopped" if run.return_code == STOPPED else "failed"
    return (
        f"instance {instance.id} of {instance.plan} {how} after doing some of its work, "
        "which a new run would repeat. Choose:\n"
        f"  loadplan restart {instance.id}   finish it\n"
        f"  loadplan run {instance.plan} --fresh   leave it, and start from the beginning"
    )
