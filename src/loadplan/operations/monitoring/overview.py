"""The state of a project's loads at a glance."""

from datetime import UTC, datetime

from loadplan.model.states import CANCELLED, STOPPED
from loadplan.operations.history.status import run_summary
from loadplan.operations.monitoring.arguments import within
from loadplan.operations.monitoring.outlook import expected_end
from loadplan.operations.monitoring.plans import folder_of, head_of, runnable_files
from loadplan.operations.monitoring.reports import FailedRun, Failure, LiveRun, Overview, PlanCard, Result
from loadplan.operations.monitoring.sessions import failed_task
from loadplan.operations.workspace import Workspace
from loadplan.repository.monitoring import FailedStep, Monitor
from loadplan.repository.records import Run
from loadplan.repository.repository import Repository

MOST_FAILED, MOST_RECENT = 20, 100


def overview(workspace: Workspace, recent: int) -> Overview:
    repository, project, context = workspace.repository, workspace.project, workspace.context
    monitor, files = Monitor(repository.store), runnable_files(workspace)
    results: dict[str, list[Result]] = {plan: [] for plan in files.plan_files}
    with repository.transaction("read"):
        live = [(each, monitor.loaders_by_status(each.run)) for each in monitor.live_runs(project, context)]
        unmended = monitor.unmended_runs(project, context)
        failed = [FailedRun(run_summary(*each), failure_of(repository, each.run)) for each in unmended[:MOST_FAILED]]
        rows = monitor.recent_results(project, context, within("recent", recent, 1, MOST_RECENT))
        switches = monitor.switches(project)
    for plan, instance, number, its_context, status, start, end in rows:
        result = Result(instance, number, its_context, status, datetime.fromtimestamp(start, UTC), end and end - start)
        results.setdefault(plan, []).append(result)

    def card(plan: str) -> PlanCard:
        head = head_of(files, plan).spec if plan in files.plan_files else None
        switch = switches.get(plan)
        enabled, off_by = (switch.enabled, switch.off_by) if switch else (not head or head.enabled is not False, None)
        description = head.description if head else None
        return PlanCard(plan, folder_of(plan), description, bool(head), enabled, off_by, results[plan])

    running = [LiveRun(run_summary(*each), loaders, expected_end(workspace, each.run)) for each, loaders in live]
    return Overview(project, running, failed, len(unmended) - len(failed), list(map(card, sorted(results))))


def failure_of(repository: Repository, run: Run) -> Failure | None:
    """Follows the error down from the root, so it passes over failures that were ignored or tolerated."""
    children: dict[str | None, list[FailedStep]] = {}
    for step in Monitor(repository.store).failed_steps(run) if run.status == "error" else ():
        children.setdefault(step.parent, []).append(step)
    origin = None
    while failed := children.get(origin.name if origin else None):
        origin = min(failed, key=lambda step: (step.return_code in (CANCELLED, STOPPED), step.end or 0))
    if not origin:
        return None
    task = failed_task(repository, origin.session_id) if origin.session_id else None
    where = (task.number, task.place) if task else (None, None)
    return Failure(origin.name, origin.return_code, origin.error, origin.session_id, *where)
