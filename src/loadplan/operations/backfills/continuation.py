"""Continues halted backfills once what halted them is over, whether or not a scheduler is running."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from loadplan.model.errors import InvalidError, RefusedError
from loadplan.operations.backfills.dates import earlier_load
from loadplan.operations.backfills.driver import Driver
from loadplan.operations.backfills.reports import BackfillDay
from loadplan.operations.backfills.status import backfills_of, find, summary
from loadplan.operations.reports import Event, Notice, RunReport
from loadplan.operations.runs.events import Listener
from loadplan.operations.workspace import Workspace
from loadplan.repository.backfills import Backfill


def can_continue(workspace: Workspace, backfill: Backfill) -> bool:
    """Whether the date at which it failed is loaded now, or the instance that held it back is closed.

    One whose own instance was abandoned is stopped instead: that may mean to give up the date, or the whole range.
    """
    if backfill.state not in ("error", "blocked", "interrupted"):
        return False
    instance = workspace.repository.instance(backfill.instance_id)
    if backfill.state == "blocked":
        return not (instance and instance.is_open)
    day = backfill.load_date or backfill.first
    entry = earlier_load(workspace, backfill, day)
    if instance and instance.abandoned_by and not entry:
        reason = (
            f"instance {instance.id}, for {day}, was abandoned by {instance.abandoned_by}. "
            "Once resumed, the backfill loads that date anew, or passes over it if some rows were loaded."
        )
        backfills_of(workspace).move(backfill, "stopped", reason=reason)
    return bool(entry and entry.action == "skip")


def continue_after(
    workspace: Workspace, ended: RunReport, secrets: Mapping[str, Any], listener: Listener | None
) -> None:
    """A backfill that waited for this very run continues in this process, and any other in the background."""

    def tell(event: Event) -> None:
        if listener and isinstance(event, Notice):
            listener(event)

    def show(day: BackfillDay) -> None:
        if day.instance != ended.instance:
            tell(Notice(f"Backfill {backfill.id}: {day}"))

    stored, where = backfills_of(workspace), (workspace.folder, None, workspace.name, None)
    for backfill in stored.open():
        is_awaited = backfill.instance_id == ended.instance and ended.status != "error"
        is_for_a_scheduler = backfill.state == "interrupted" and backfill.instance_id != ended.instance
        if is_for_a_scheduler or not can_continue(workspace, backfill):
            continue
        workspace.pool.let_go()  # or its runs could be waiting for us
        tell(Notice(f"Backfill {backfill.id} of {backfill.plan} continues{' in the background' * (not is_awaited)}."))
        driver = Driver(where, backfill, secrets if ended.plan == backfill.plan else {}, is_automatic=True)
        with suppress(InvalidError, RefusedError):  # the backfill's state has it, and this run's own result stands
            driver.run(show, tell) if is_awaited else driver.detach()
        if is_awaited or backfill.plan == ended.plan:  # another plan's backfill does not decide this run's exit code
            ended.backfill = summary(stored, find(workspace, backfill.id))
    if ended.backfill:
        ended.backfill = summary(stored, find(workspace, ended.backfill.backfill))
