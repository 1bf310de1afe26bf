"""Removes old history, but never what a restart or a forecast needs."""

import time
from collections import Counter
from collections.abc import Mapping

from loadplan.model.errors import InvalidError, unknown
from loadplan.operations.history import usual
from loadplan.operations.reports import PurgeReport
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import InstanceAge
from loadplan.repository.unfinished import instances_since, unfinished_runs


def purge(workspace: Workspace, plan: str | None, days: float | None, dry_run: bool) -> PurgeReport:
    """With no `days`, each plan's keep_log_days decides."""
    files, known = workspace.files, workspace.repository.plans(workspace.project)
    if plan and plan not in known and plan not in files.plan_files:
        raise InvalidError(unknown("plan", plan, {*known, *files.plan_files}))
    if days is not None and not days >= 0:
        raise InvalidError("--days must be 0 or more.")
    limits = {
        name: files.plan(name).keep_log_days if days is None and name in files.plan_files else days
        for name in ([plan] if plan else known)
    }
    files.mistakes.raise_any()
    if known and all(limit is None for limit in limits.values()):
        fact = f"{plan} does not say" if plan else "no plan says"
        raise InvalidError(f"{fact} how long to keep its history. Add keep_log_days, or pass --days N.")
    return purge_older(workspace, {name: limit for name, limit in limits.items() if limit is not None}, dry_run)


def purge_older(workspace: Workspace, days: Mapping[str, float], dry_run: bool = False, spare: int = 0) -> PurgeReport:
    repository, report = workspace.repository, PurgeReport([], [], [])
    unfinished = [repository.instance(each.run.instance_id) for each in unfinished_runs(repository, workspace.project)]
    # A restart looks at these to tell whether others have loaded its rows.
    evidence = {number for each in unfinished if each for number in instances_since(repository, each)}
    for plan, limit in days.items():
        before = time.time() - limit * 86400
        ages = repository.instance_ages(workspace.project, plan)
        restartable, recent = _still_needed(ages)
        restartable.update(each.id for each in unfinished if each)
        for age in ages:
            if age.end is None or age.end > before or age.id == spare or workspace.context not in (None, age.context):
                continue
            if age.id in restartable:
                report.kept_for_restart.append(age.id)
            elif age.id in recent or age.id in evidence:
                if dry_run or repository.drop_logs(age.id, before):
                    report.logs_removed.append(age.id)
            elif dry_run or _drop(workspace, age.id, before):
                report.removed.append(age.id)
    if report.removed and not dry_run:
        repository.drop_unused_texts()
    return report


def _drop(workspace: Workspace, instance: int, before: float) -> bool:
    from loadplan.operations.backfills.dates import remember_load

    remember_load(workspace, instance)
    return workspace.repository.drop_instance(instance, before)


def _still_needed(ages: list[InstanceAge]) -> tuple[set[int], set[int]]:
    """The latest instances if they have failures to retry, and those that forecasts and v_lastload draw on."""
    admitted = [age for age in ages if age.admitted]
    latest = {age.context: age for age in admitted}
    seen: Counter[str | None] = Counter()
    recent = set()
    for age in reversed(admitted):
        seen[age.context] += 1
        if seen[age.context] <= usual.INSTANCES or age.is_last_load:
            recent.add(age.id)
    return {age.id for age in latest.values() if age.status == "warning"}, recent
