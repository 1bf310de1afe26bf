"""Reads backfills."""

from datetime import UTC, date, datetime

from loadplan.operations.arguments import within
from loadplan.operations.backfills.reports import BackfillDay, BackfillReport, BackfillSummary
from loadplan.operations.reports import moment
from loadplan.operations.workspace import MissingError, Workspace
from loadplan.repository.backfills import Backfill, BackfillDate, Backfills
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository

MAX_LISTED = 10_000


def backfills_of(workspace: Workspace) -> Backfills:
    return Backfills(workspace.repository.store, workspace.project)


def find(workspace: Workspace, number: int) -> Backfill:
    if not (0 < number < 2**63 and (backfill := backfills_of(workspace).get(number))):
        raise MissingError(f"there is no backfill {number}. 'loadplan backfills' lists them.")
    return backfill


def recent(workspace: Workspace, plan: str | None, limit: int) -> list[BackfillSummary]:
    stored = backfills_of(workspace)
    found = stored.recent(plan, workspace.context, within("the limit", limit, 1, MAX_LISTED))
    return [summary(stored, each) for each in found]


def open_summaries(workspace: Workspace) -> list[BackfillSummary]:
    stored = backfills_of(workspace)
    return [summary(stored, each) for each in stored.open() if workspace.context in (None, each.context)]


def summary_beside(stored: Backfills, instance: Instance) -> BackfillSummary | None:
    """Of the backfill that a reader of this instance must know about: a plan that is green may still lack dates."""
    key = instance.plan, instance.context
    waiting = [each for each in stored.open() if each.instance_id == instance.id or (each.plan, each.context) == key]
    backfill = waiting[-1] if waiting else stored.that_ran(instance.id)
    return summary(stored, backfill) if backfill else None


def summary(stored: Backfills, backfill: Backfill) -> BackfillSummary:
    (total, loaded, left), reason = stored.count_dates(backfill), backfill.reason
    run = Repository(stored.store).run(backfill.instance_id or 0) if backfill.state in ("error", "blocked") else None
    if run and run.status != "error":
        reason = f"instance {run.instance_id} has been restarted, and the backfill continues after it"
    return BackfillSummary(
        backfill.id,
        backfill.plan,
        backfill.context,
        date.fromisoformat(backfill.first),
        date.fromisoformat(backfill.last),
        backfill.state,
        reason,
        date.fromisoformat(backfill.load_date) if backfill.load_date else None,
        backfill.instance_id,
        total,
        loaded,
        total - loaded - left,
        backfill.started_by,
        datetime.fromtimestamp(backfill.start, UTC),
        moment(backfill.end),
    )


def day_report(day: BackfillDate) -> BackfillDay:
    return BackfillDay(date.fromisoformat(day.load_date), day.action or "run", day.instance_id, day.status)


def report(workspace: Workspace, number: int) -> BackfillReport:
    repository, stored = workspace.repository, backfills_of(workspace)
    with repository.transaction("read"):
        backfill = find(workspace, number)
        days = list(map(day_report, stored.dates(backfill)))
        for day in days:
            if day.instance and day.status in (None, "error") and (run := repository.run(day.instance)):
                day.status = run.status
        error = None if backfill.state in ("running", "done") else backfill.reason
        return BackfillReport(backfill.plan, "error" if error else "done", days, error, summary(stored, backfill))
