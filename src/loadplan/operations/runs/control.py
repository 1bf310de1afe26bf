"""What operators decide about runs and plans. Each decision is audited."""

from loadplan.compiler.compiler import Compiler, find_target
from loadplan.model.errors import InvalidError, RefusedError, unknown
from loadplan.model.states import MARKABLE, StopKind
from loadplan.model.tree import ROOT
from loadplan.operations.workspace import InstanceRef, Workspace
from loadplan.repository import unfinished
from loadplan.repository.fires import Fires
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository


def stop(workspace: Workspace, ref: InstanceRef, kind: StopKind, number: int | None = None) -> int:
    """Returns the instance's number at once; the runner does the stopping."""
    instance, repository = workspace.instance(ref), workspace.repository
    with repository.transaction():
        if isinstance(ref, str) and not ref.isdecimal():
            # The plan's latest instance may be a later one that has already ended.
            live = (repository.instance(run.instance_id) for run in repository.live_runs())
            mine = [
                each
                for each in live
                if each
                and (each.project, each.plan) == (instance.project, instance.plan)
                and workspace.context in (None, each.context)
            ]
            instance = max(mine, key=lambda each: each.id, default=instance)
        run = repository.latest_run(instance)
        if number not in (None, run.number):
            raise RefusedError(f"instance {instance.id} is at run {run.number}, not {number}, so nothing was stopped.")
        if not repository.request_stop(run, kind, workspace.actor):
            raise RefusedError(f"instance {instance.id} of {instance.plan} is not running: it ended {run.status}.")
        repository.audit(workspace.actor, f"stop {kind}", instance.project, instance.plan, instance.id)
    return instance.id


def mark_done(workspace: Workspace, ref: InstanceRef, name: str, force: bool = False) -> int:
    instance, repository = workspace.instance(ref), workspace.repository
    if not force:
        from loadplan.operations.runs.marked_loaders import refuse_skipped_loader
        from loadplan.operations.runs.repeated_appends import refuse_skipped_follower
        from loadplan.operations.runs.unfinished import refuse_stale_source

        _check_markable(repository, instance, name)
        refuse_stale_source(workspace, instance, name)
        refuse_skipped_follower(workspace, instance, name)
        refuse_skipped_loader(workspace, instance, name)
    with repository.transaction():
        _check_markable(repository, instance, name)
        repository.mark_done(instance, name, workspace.actor)
        repository.audit(workspace.actor, "mark-done", instance.project, instance.plan, instance.id, name)
    return instance.id


def _check_markable(repository: Repository, instance: Instance, name: str) -> None:
    run = repository.latest_run(instance)
    steps = {step.name: step for step in repository.steps(run)}
    if name not in steps:
        raise InvalidError(unknown("step", name, steps))
    if run.end is None:
        raise RefusedError(
            f"instance {instance.id} is still {run.status}. Wait for it, or stop it, and then mark the step."
        )
    if steps[name].in_handler:
        raise RefusedError(f"{name} belongs to a handler, which a restart does not resume. Mark the step that failed.")
    if (status := steps[name].state.status) not in MARKABLE:
        raise RefusedError(f"{name} is {status}. Only a step that is error, blocked or not_run can be marked done.")


def abandon(workspace: Workspace, ref: InstanceRef, force: bool = False) -> int:
    """Abandoning it a second time changes nothing."""
    repository, instance = workspace.repository, workspace.instance(ref)
    if not (force or instance.abandoned_by) and repository.latest_run(instance).status == "error":
        from loadplan.operations.runs.abandoning import refuse_harmful_abandon

        refuse_harmful_abandon(workspace, instance)
    with repository.transaction():
        instance = workspace.instance(instance.id)
        name, run = f"instance {instance.id} of {instance.plan}", repository.latest_run(instance)
        if run.end is None:
            raise RefusedError(f"{name} is still {run.status}. Type 'loadplan stop {instance.id}' first.")
        if run.status != "error":
            raise RefusedError(f"{name} ended {run.status}, so there is nothing to abandon.")
        if not instance.abandoned_by:
            unfinished.abandon(repository, instance, workspace.actor)
    return instance.id


def switch(workspace: Workspace, plan: str, name: str | None, enabled: bool) -> str:
    """Returns the plan's name. Enabling a step that its file enables too removes the override."""
    if workspace.runs_only_versions:  # the steps that will run, however a checkout has been edited
        workspace.choose_code(None, current=True)
    target, name = find_target(workspace.files, plan), name or ROOT
    steps = {
        step.name: step
        for step in Compiler(workspace.files, target, workspace.survey(servers=False))
        .tree(None, order_matters=False)
        .steps()
    }
    if name not in steps and name not in workspace.repository.switches(workspace.project, target.name):
        workspace.files.mistakes.raise_any()
        raise InvalidError(unknown("step", name, steps))
    as_written = steps[name].enabled if name in steps else True
    repository = workspace.writable_repository()
    with repository.transaction():
        repository.switch(
            workspace.project, target.name, name, None if enabled and as_written else enabled, workspace.actor
        )
        if name == ROOT and not enabled:  # so that switching it on again starts no past run
            Fires(repository.store, workspace.project).disarm(target.name)
        repository.audit(
            workspace.actor, "enable" if enabled else "disable", workspace.project, target.name, None, name
        )
    return target.name
