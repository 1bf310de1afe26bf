"""Variables that keep their value from one run to the next."""

from typing import TYPE_CHECKING

from loadplan.model.errors import Mistakes, RefusedError
from loadplan.model.parent_runs import parent_owners
from loadplan.model.tree import Kept, Tree
from loadplan.model.variables import mentioned
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.watermarks import flow_bindings, reads
from loadplan.operations.workspace import Workspace
from loadplan.repository.kept_values import KeptValues, ValueKey
from loadplan.repository.records import Instance, Run
from loadplan.repository.repository import Repository

if TYPE_CHECKING:
    from loadplan.operations.runs.kept_values import RunValues


def run_values(workspace: Workspace, launch: Launch) -> "RunValues | None":
    """None if it has no kept variable."""
    if not any(each.keep for scope in launch.engine.tree.scopes.values() for each in scope.variables.values()):
        return None
    from loadplan.operations.runs.kept_values import RunValues

    return RunValues(workspace, launch)


def value_key(launch: Launch, kept: Kept) -> ValueKey:
    context, home, name = kept
    overrides = (each.address for each in launch.targets if each.is_override and each.context == (context or ""))
    return ValueKey(launch.instance.project, context or "", next(overrides, ""), home, name)


def value_locks(launch: Launch) -> set[str]:
    """A run that is given a variable's value, and stores none, does not use the kept one."""
    given = launch.engine.setup.given
    return {value_key(launch, kept).lock for kept, use in launch.kept.items() if use.is_bound or kept[2] not in given}


def wait_for_values(repository: Repository, launch: Launch, run: Run) -> str | None:
    """What a run that may overlap others has to wait for all the same."""
    locks = value_locks(launch) if launch.engine.tree.concurrency == "allow" else set()
    for lock, plan, instance in blocking_rivals(repository, launch, run) if locks else ():
        if lock in locks:
            return f"waits for instance {instance} of {plan}: both {lock}"
    return None


def blocking_rivals(repository: Repository, launch: Launch, run: Run) -> list[tuple[str, str, int]]:
    """A run shares the locks and kept values of its parent runs, which may be waiting for it.

    Raises if both store a value, or are runs of one plan.
    """
    rivals, owners = repository.rivals(run), parent_owners()
    live = repository.live_runs() if rivals and owners else []
    if not (parents := {each.instance_id: each.owner for each in live if each.owner in owners}):
        return rivals
    values = {value_key(launch, kept).lock: kept for kept in launch.kept}
    for lock, plan, instance in (rival for rival in rivals if rival[2] in parents):
        if kept := values.get(lock):
            tracking = KeptValues(repository.store).tracking(value_key(launch, kept))
            if launch.kept[kept].is_bound and tracking and tracking.writer == parents[instance]:
                raise RefusedError(
                    f"instance {instance} of {plan} starts this run, and both store the kept value of '{kept[2]}'. "
                    "Give each a variable of its own, or remove 'keep' from the variable."
                )
        elif plan == launch.instance.plan and launch.engine.tree.concurrency != "allow":
            parent = repository.instance(instance)
            if parent and parent.project == launch.instance.project:
                raise RefusedError(
                    f"instance {instance} of {plan} starts this run of the same plan, which cannot wait for it. "
                    "Start it with --detach, or give the plan 'concurrency: allow'."
                )
    # A run that is waiting may be waiting for the parent.
    passed = {*parents, *(each.instance_id for each in live if each.status == "waiting")}
    return [rival for rival in rivals if rival[2] not in passed]


def refuse_stale_values(repository: Repository, launch: Launch) -> None:
    """A restart goes on from the values that its instance began with, so it would load again what others have."""
    if moved := moved_value(repository, launch, launch.instance, launch.engine.tree):
        raise RefusedError(f"{moved}, and may have loaded the same rows. To restart it all the same, add --force.")


def moved_value(repository: Repository, launch: Launch, instance: Instance, tree: Tree) -> str | None:
    """Says who has changed a kept value that the launch uses, since the instance with this tree began."""
    kept = KeptValues(repository.store)
    tracked = kept.all_tracking() if launch.kept else {}
    for scope in tree.scopes.values() if instance.load_timestamp is not None else ():
        for name in (name for name in scope.variables if scope.kept(name) in launch.kept and _uses(launch, name)):
            key = value_key(launch, scope.kept(name))
            heirs = [other for other, tracking in tracked.items() if key in tracking.former]
            if heirs:  # a variable that has its first name again is no rival of the one that the instance began with
                frozen = repository.tree(instance).scopes.values()
                own = {value_key(launch, each.kept(other)) for each in frozen for other in each.variables}
                heirs = heirs if key in own else [other for other in heirs if other not in own]
            for stored in filter(None, map(kept.value, (key, *heirs))):
                if stored.instance != instance.id and stored.value != scope.variables[name].default:
                    mover = f"instance {stored.instance}" if stored.instance else "someone"
                    return f"{mover} has moved '{name}' to {stored.value} since instance {instance.id} read it"
    return None


def _uses(launch: Launch, name: str) -> bool:
    """A project's variable may be the business of other plans alone."""
    steps = launch.engine.tree.steps()
    is_bound = any(name in step.binds or name in mentioned(str(step.set)) for step in steps)
    return is_bound or any(name in (*reads(each), *flow_bindings(each)) for each in launch.programs.all())


def check_selection(tree: Tree, mistakes: Mistakes) -> None:
    """For a run of only some loaders. A watermark that they share is wrong whether it moves or stays."""
    own = {
        step.name
        for graph in tree.steps()
        if graph.kind == "graph"
        for child in graph.children
        for step in child.walk()
    }
    for step in (step for step in tree.steps() if step.name not in own):
        variables = tree.scopes[step.scope].variables
        for name in (name for name in step.binds if name in variables and variables[name].keep):
            cause = f"this step keeps '{name}' for all loaders, so those that --select or --exclude leave out"
            mistakes.add(
                step.place, f"{cause} would miss rows. Run the whole plan, or keep a variable for each loader."
            )
