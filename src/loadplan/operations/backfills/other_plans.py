"""Which instances have done a plan's work under another name: as part of a larger plan, or before it was renamed."""

from collections.abc import Iterator

from msgspec.structs import replace

from loadplan.model.tree import Step
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository


def included_plans(repository: Repository, instance: Instance) -> dict[str, Step]:
    """By name, those that it runs in its own context and with its own values."""
    tree = repository.tree(instance)

    def search(step: Step, outer_scope: str) -> Iterator[tuple[str, Step]]:
        if step.set or "load_date" in step.refresh or tree.scopes[step.scope].context != instance.context:
            return
        if step.scope != outer_scope:  # a scope's key is "outer>inner@context"
            yield step.scope.removesuffix(f"@{instance.context or ''}").rpartition(">")[2], step
        for child in step.children:
            yield from search(child, step.scope)

    return {name: step for name, step in search(tree.root, tree.root.scope) if name != instance.plan}


def plans_run_by(repository: Repository, instance: Instance) -> set[str]:
    """Its own, and the included ones that it has finished or may be running now."""
    if not (included := included_plans(repository, instance)):
        return {instance.plan}
    run = repository.latest_run(instance)
    finished = {each.name for each in repository.steps(run) if each.state.status in ("done", "done_previously")}
    return {instance.plan, *(name for name, step in included.items() if run.end is None or step.name in finished)}


def former_names(workspace: Workspace, launch: Launch) -> list[str]:
    """The plans that the project no longer has, and that last ran the same loading steps with the same values."""
    repository, reader, names = workspace.repository, WorkloadReader(workspace), set[str]()
    for plan in repository.plans(workspace.project) if launch.instance.arguments.kind == "plan" else ():
        last = repository.latest_instance(workspace.project, plan, launch.instance.context)
        if not last or last.arguments.kind != "plan":
            continue
        tops = {plan: repository.tree(last).root, **included_plans(repository, last)}
        for name in tops.keys() - workspace.files.plan_files.keys():
            old = reader.of_instance(last, replace(last.arguments, db=None))  # a trial's tables, as the project's own
            steps = {step.name for step in tops[name].walk()}
            if old and _is_same_work(old, steps, reader.of_launch(launch)):
                names.add(name)
    return sorted(names)


def _is_same_work(old: Workload, steps: set[str], new: Workload) -> bool:
    """Loaders may have been added since, or left out of that run. The dates that it loaded count all the same."""
    given = {"load_date", *old.instance.arguments.variables, *new.instance.arguments.variables}

    def without_given(workload: Workload) -> Workload:
        loaders = [
            replace(each, values={name: value for name, value in each.values.items() if name not in given})
            for each in workload.loaders
        ]
        return replace(workload, loaders=loaders)

    def agree(ours: Loader, theirs: Loader) -> bool:
        return all(theirs.values.get(name, value) == value for name, value in ours.values.items())

    old = without_given(old)
    twins, loaders = old.twins_in(without_given(new)), [each for each in old.loaders if each.name in steps]
    return bool(loaders) and all(any(agree(ours, theirs) for theirs in twins.get(ours, ())) for ours in loaders)
