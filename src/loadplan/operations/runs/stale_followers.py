"""The plans that have followed an instance with `after`, and whose rows a restart of that instance makes stale."""

import time
from collections.abc import Iterator

from loadplan.model.errors import RefusedError
from loadplan.operations.runs.commands import choices, restart_again
from loadplan.operations.runs.repetition import Repetition
from loadplan.operations.runs.requests import Restart
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.workspace import Workspace
from loadplan.repository.fires import Fire, Fires
from loadplan.repository.records import Instance, Run


def refuse_stale_followers(
    workspace: Workspace, instance: Instance, request: Restart, other: RefusedError | None
) -> None:
    """For a restart without --force. The --force of an `other` refusal would pass over this one, so both are shown."""
    if not (stale := [f"{ran}. {fix}" for _, ran, fix in _followers(workspace, instance.id) if fix]):
        return
    text = "\n".join(["The restart would leave stale rows in plans that are not safe to run again.", *stale])
    if other:
        other.args = (f"{other}\n{text}",)
        raise other
    raise RefusedError(
        choices(text + "\nFirst", [(f"{restart_again(instance, request)} --force", "restart it")], "type")
    )


def fire_again(workspace: Workspace, run: Run) -> Iterator[str]:
    """Fires those that may run for any date twice. Yields a note on each plan."""
    fires = Fires(workspace.repository.store, workspace.project)
    is_first = fires.succeeded_at(run.instance_id) == run.end
    for fire, ran, fix in () if is_first else _followers(workspace, run.instance_id):
        if not fix:
            same = {key: getattr(fire, key) for key in ("project", "plan", "schedule", "context", "load_date", "chain")}
            with workspace.repository.transaction():
                fires.add(
                    Fire(**same, slot=f"{fire.slot} run {run.number}", at=time.time(), stop_after=fire.stop_after)
                )
        yield f"{ran}, and its rows are now stale. {fix or 'Its schedule will run it again.'}"


def _followers(workspace: Workspace, number: int) -> Iterator[tuple[Fire, str, str | None]]:
    """Each with what it has done, and with how to bring it up to date unless its schedule can."""
    repository, reader = workspace.repository, WorkloadReader(workspace)
    fires = Fires(repository.store, workspace.project)
    armed = {key[:2] for key in fires.armed()}
    for fire in fires.following(number):
        instance, is_ours = repository.instance(fire.instance_id), fire.project == workspace.project
        plan = instance and is_ours and (fire.plan, fire.schedule) in armed and reader.of_present_plan(instance)
        name = fire.plan if is_ours else f"{fire.project}:{fire.plan}"
        ran = f"{name} has run for {fire.load_date} after this instance"
        if plan and not (repetition := Repetition(plan)).unsafe() and not any(repetition.overwrites()):
            yield fire, ran, None
        elif instance:
            command = restart_again(instance, Restart(instance=instance.id), ["*"])
            yield fire, ran, f"After the restart, type{'' if is_ours else ' in its project'}:\n  {command}"
        else:
            yield fire, ran, f"After the restart, delete its rows, and run it with --var load_date={fire.load_date}."
