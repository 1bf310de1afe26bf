"""The state of a project's loads at a glance."""

from collections.abc import Iterator
from datetime import UTC, datetime

from loadplan.model.states import CANCELLED, STOPPED
from loadplan.operations.arguments import within
from loadplan.operations.backfills.status import open_summaries
from loadplan.operations.heads import folder_of, head_of, runnable_files
from loadplan.operations.history.status import run_summary
from loadplan.operations.monitoring.outlook import forecast
from loadplan.operations.monitoring.reports import FailedRun, Failure, LiveRun, Overview, PlanCard, Result
from loadplan.operations.monitoring.sessions import failed_task
from loadplan.operations.workspace import Workspace
from loadplan.repository.monitoring import FailedStep, Monitor
from loadplan.repository.records import Run
from loadplan.repository.repository import Repository
from loadplan.repository.unfinished import unfinished_runs

MOST_FAILED, MOST_RECENT = 20, 100


def overview(workspace: Workspace, recent: int) -> Overview:
    repository, project, context = workspace.repository, workspace.project, workspace.context
    monitor, files = Monitor(repository.store), runnable_files(workspace)
    results: dict[str, list[Result]] = {plan: [] for plan in files.plan_files}
    with repository.transaction("read"):
        live = [(each, monitor.loaders_by_status(each.run)) for each in monitor.live_runs(project, context)]
        unfinished = unfinished_runs(repository, project, context)
        failed = [FailedRun(run_summary(*each), failure_of(repository, each.run)) for each in unfinished[:MOST_FAILED]]
        rows = monitor.recent_results(project, context, within("recent", recent, 1, MOST_RECENT))
        switches = monitor.switches(project)
    for plan, instance, number, its_context, status, code, start, seconds in rows:
        result = Result(instance, number, its_context, status, code, datetime.fromtimestamp(start, UTC), seconds)
        results.setdefault(plan, []).append(result)

    def card(plan: str) -> PlanCard:
        head = head_of(files, plan) if plan in files.plan_files else None
        switch = switches.get(plan)
        stated = not head or head.spec.enabled is not False
        enabled, off_by = (switch.enabled, switch.off_by) if switch else (stated, None)
        description, mistake = (head.spec.description, head.mistake) if head else (None, None)
        return PlanCard(plan, folder_of(plan), description, bool(head), enabled, off_by, mistake, results[plan])

    running = []
    for each, loaders in live:
        ahead = forecast(workspace, each.run)
        running.append(LiveRun(run_summary(*each), loaders, ahead.expected_end, ahead.overdue))
    return Overview(
        project,
        running,
        failed,
        len(unfinished) - len(failed),
        list(map(card, sorted(results))),
        open_summaries(workspace),
    )


def failure_of(repository: Repository, run: Run) -> Failure | None:
    """Follows the error down from the root, so it passes over failures that were ignored or tolerated."""
    children: dict[str | None, list[FailedStep]] = {}
    for step in Monitor(repository.store).failed_steps(run) if run.status == "error" else ():
        children.setdefault(step.parent, []).append(step)

    def origins(parent: str | None) -> Iterator[FailedStep]:
        for step in sorted(children.get(parent, ()), key=lambda step: (_was_ended(step), step.end or 0)):
            yield from origins(step.name) if step.name in children else [step]

    if not (found := sorted(origins(None), key=_was_ended)):
        return None
    origin, others = found[0], sum(not _was_ended(step) for step in found[1:])
    task = failed_task(repository, origin.session_id) if origin.session_id else None
    number, place = (task.number, task.place) if task else (None, None)
    return Failure(origin.name, origin.return_code, origin.error, origin.session_id, number, place, others)


def _was_ended(step: FailedStep) -> bool:
    return step.return_code in (CANCELLED, STOPPED)
