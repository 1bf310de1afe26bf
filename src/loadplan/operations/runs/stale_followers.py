"""The plans that have followed an instance with `after`, once a restart of that instance has succeeded again."""

import time
from collections.abc import Iterator

from loadplan.operations.runs.commands import restart_again
from loadplan.operations.runs.repetition import Repetition
from loadplan.operations.runs.requests import Restart
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.workspace import Workspace
from loadplan.repository.fires import Fire, Fires
from loadplan.repository.records import Run


def fire_again(workspace: Workspace, run: Run) -> Iterator[str]:
    """Fires those that may run for any date twice. Yields a note on each plan."""
    repository, reader = workspace.repository, WorkloadReader(workspace)
    fires = Fires(repository.store, workspace.project)
    armed, succeeded = {key[:2] for key in fires.armed()}, fires.succeeded_at(run.instance_id)
    for fire in fires.following(run.instance_id) if succeeded != run.end else ():
        instance, is_ours = repository.instance(fire.instance_id), fire.project == workspace.project
        plan = instance and is_ours and (fire.plan, fire.schedule) in armed and reader.of_present_plan(instance)
        name = fire.plan if is_ours else f"{fire.project}:{fire.plan}"
        stale = f"{name} has run for {fire.load_date} after this instance, and its rows are now stale."
        if plan and not (repetition := Repetition(plan)).unsafe() and not any(repetition.overwrites()):
            same = {key: getattr(fire, key) for key in ("project", "plan", "schedule", "context", "load_date", "chain")}
            with repository.transaction():
                fires.add(
                    Fire(**same, slot=f"{fire.slot} run {run.number}", at=time.time(), stop_after=fire.stop_after)
                )
            yield f"{stale} Its schedule will run it again."
        elif instance:
            command = restart_again(instance, Restart(instance=instance.id), ["*"])
            yield f"{stale} It is not run again by itself. Type{'' if is_ours else ' in its project'}:\n  {command}"
        else:
            yield f"{stale} Delete them, and run it with --var load_date={fire.load_date}."
