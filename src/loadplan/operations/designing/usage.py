"""What depends on a plan: other plans, and its instances."""

from loadplan.model.project import ProjectFiles
from loadplan.operations.designing.reports import PlanUsage, Reference
from loadplan.operations.heads import head_of
from loadplan.operations.workspace import Workspace
from loadplan.repository.monitoring import Monitor
from loadplan.repository.unfinished import unfinished_runs


def references(files: ProjectFiles, name: str) -> list[Reference]:
    found = []
    for plan, file in files.plan_files.items():
        head = head_of(files, plan)
        lines = (place.line for included, pin, place in head.includes if included == name and not pin)
        found += [Reference(plan, "includes it", file, line) for line in lines]
        afters = (each["after"] for each in head.schedules if "after" in each)
        lines = (after.line for after in afters if after.value in (name, f"{files.name}:{name}"))
        found += [Reference(plan, "runs after it", file, line) for line in lines]
    return [each for each in found if each.plan != name]


def dependants(files: ProjectFiles, name: str) -> list[str]:
    """The plans that include it, at any depth."""
    included = {plan: {each for each, pin, _ in head_of(files, plan).includes if not pin} for plan in files.plan_files}
    found = [name]
    for inner in found:
        found += [plan for plan, names in included.items() if inner in names and plan not in found]
    return found[1:]


def usage(workspace: Workspace, files: ProjectFiles, name: str) -> PlanUsage:
    repository, project, plans = workspace.repository, workspace.project, {name, *dependants(files, name)}
    monitor = Monitor(repository.store)
    return PlanUsage(
        references(files, name),
        len(repository.instance_ages(project, name)),
        [each.run.instance_id for each in monitor.live_runs(project, None) if each.plan in plans],
        [each.run.instance_id for each in unfinished_runs(workspace.repository, project) if each.plan in plans],
        sorted(repository.switches(project, name)),
    )
