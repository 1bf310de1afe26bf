"""What runs ask about backfills. Every run imports this, so it imports little."""

from collections.abc import Mapping
from typing import Any

from loadplan.operations.backfills.status import backfills_of
from loadplan.operations.reports import RunReport
from loadplan.operations.runs.events import Listener
from loadplan.operations.runs.requests import Options
from loadplan.operations.workspace import Workspace


def waits_for(workspace: Workspace, options: Options, rival: int) -> bool:
    """Whether a run waits for that instance, whatever its plan says. A schedule waits only for a backfill's."""
    return bool(options.backfill or (options.fire and backfills_of(workspace).that_ran(rival)))


def continue_backfills(
    workspace: Workspace, ended: RunReport, variables: Mapping[str, Any], listener: Listener | None
) -> RunReport:
    """After a run has ended, or its instance is abandoned."""
    if backfills_of(workspace).open():
        from loadplan.operations.backfills.continuation import continue_after

        continue_after(workspace, ended, variables, listener)
    return ended
