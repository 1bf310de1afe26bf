"""Removes old history, but never what a restart or a forecast needs."""

import time
from collections import Counter
from collections.abc import Mapping

from loadplan.model.errors import InvalidError, unknown
from loadplan.operations.history import usual
from loadplan.operations.reports import PurgeReport
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import InstanceAge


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
    for plan, limit in days.items():
        before = time.time() - limit * 86400
        ages = repository.instance_ages(workspace.project, plan)
        restartable, recent = _still_needed(ages)
        staying: set[tuple[str | None, str]] = set()
        for age in ages:
            work = age.context, age.work
            if age.end is None or age.end > before or age.id == spare:
                pass
            elif workspace.context not in (None, age.context):
                continue
            elif age.id in restartable:
                report.kept_for_restart.append(age.id)
            # While an older instance stays, the one that passed it over must, or the older would count as unfinished.
            elif age.id in recent or work in staying:
                if dry_run or repository.drop_logs(age.id, before):
                    report.logs_removed.append(age.id)
                continue
            elif dry_run or repository.drop_instance(age.id, before):
                report.removed.append(age.id)
                continue
            if age.status == "error" and age.admitted:
                staying.add(work)
    if report.removed and not dry_run:
        repository.drop_unused_texts()
    return report


def _still_needed(ages: list[InstanceAge]) -> tuple[set[int], set[int]]:
    """The instances that can be restarted without --force, and those that forecasts and v_lastload draw on."""
    admitted = [age for age in ages if age.admitted]
    latest = {(age.context, age.work): age for age in admitted}
    seen: Counter[str | None] = Counter()
    recent = set()
    for age in reversed(admitted):
        seen[age.context] += 1
        if seen[age.context] <= usual.INSTANCES or age.is_last_load:
            recent.add(age.id)
    return {age.id for age in latest.values() if age.status in ("error", "warning")}, recent
