"""A backfill as a server does it: in a process of its own, like every run."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from loadplan.model.errors import RefusedError
from loadplan.operations.project import Project
from loadplan.operations.reports import Event
from loadplan.operations.schedules.reports import BackfillReport
from loadplan.operations.workspace import Whereabouts


@wraps(Project.backfill)
def backfill(project: Project, **arguments: Any) -> BackfillReport:
    from loadplan.operations.runs.detaching import start_detached

    del arguments["on_event"]
    is_dry = arguments.pop("dry_run", False)
    report = project.backfill(**arguments, dry_run=True)
    first = next((day for day in report.days if day.action != "skip"), None)
    if first and not is_dry:
        started = start_detached(project._where, partial(_load, project._where, arguments), None)
        first.instance, first.status = started.instance, started.status
    return report


backfill.__doc__ = """Load each date that is not loaded yet, in order, up to the first that fails.

It answers once the first run is registered, with the dates that it will load. `dry_run` tells how far it has come."""


def _load(where: Whereabouts, arguments: dict[str, Any], listener: Callable[[Event], None]) -> None:
    folder, context, name, actor = where
    Project(folder, context, name=name, actor=actor).backfill(**arguments, on_event=listener)
    raise RefusedError("another backfill has just loaded these dates.")  # heard only if no run was announced
