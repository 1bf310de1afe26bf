"""Child sessions: scenarios that another starts without waiting. Each is an instance, started in its parent's name."""

import time
from collections.abc import Iterator
from pathlib import Path

from loadplan.model.errors import LoadplanError, plural, some
from loadplan.model.states import LIVE, UNKNOWN_OUTCOME
from loadplan.operations.project import Project
from loadplan.operations.runs.detaching import start_detached
from loadplan.operations.runs.requests import NewRun

_POLL_SECONDS = 0.25


def start_child(folder: Path, parent: str, plan: str, context: str | None, values: dict[str, str]) -> int:
    request = NewRun(target=plan, context=context, variables=values)
    return start_detached((folder, context, None, parent), request, None, is_child=True).instance


def wait_for_children(folder: Path, parent: str, fail_at: int | None) -> None:
    """It fails if that many have, or without a number if all have. A child that was restarted counts as it is now."""
    project, failed = Project(folder), []
    children = sorted({*_children(project, parent)})
    for instance in children:
        while (child := project.status(instance)).status in LIVE:
            time.sleep(_POLL_SECONDS)
        print(f"{child.plan}: instance {instance}: {child.status}", flush=True)
        if any(step.return_code == UNKNOWN_OUTCOME and step.status == "error" for step in child.steps):
            raise LoadplanError(f"nobody knows if instance {instance} took effect. Settle it, then restart this one.")
        failed += [str(instance)] * (child.status == "error")
    if failed and len(failed) >= (fail_at or len(children)):
        raise LoadplanError(
            f"{len(failed)} of {plural(len(children), 'child session')} failed. See instance {some(failed, 10)}."
        )


def _children(project: Project, parent: str) -> Iterator[int]:
    after = None
    while True:
        page = project.audit(actor=parent, after=after)
        yield from (entry.instance for entry in page.entries if entry.instance)
        if not (after := page.next):
            return
