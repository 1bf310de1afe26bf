"""Whether a procedure or package can go on where it stopped."""

from itertools import takewhile
from typing import TYPE_CHECKING

from loadplan.model.states import (
    Progress,
)
from loadplan.scenarios.resuming import lost_temporary
from loadplan.sql.lineage.uses import READS

if TYPE_CHECKING:
    from loadplan.scenarios.flows.flow import Flow, Part

_FILLS = {"append", "merge", "change", "delete", "create", "ensure"}
_UNDOES = {"merge", "change", "delete", "empty", "drop", "create"}


def cannot_resume(flow: "Flow", progress: Progress) -> str | None:
    parts = {part.name: part for part in flow.parts}
    if progress.at not in parts:
        return f"it stood at '{progress.at}', which it no longer has. Put that back."
    if progress.is_torn and progress.at == progress.failed:
        cause = f"{progress.at} had committed some rows when it failed, and other steps have run since."
        return f"{cause} If those undid them, it may start over."
    if problem := _undone(flow, progress) if flow.is_package else _added(flow, progress):
        return problem
    program = parts[progress.at].program
    if progress.inner and (problem := program.cannot_resume(progress.inner) if program else "it is no longer work."):
        return f"in {progress.at}, {problem}"
    done, rest = (
        [s for part in flow.parts if (part.name in progress.passed) == side for s in part.statements()]
        for side in (True, False)
    )
    if place := lost_temporary(done, rest):
        return f"the temporary object made at {place} ended with its session, and later statements need it."
    return None


def _added(flow: "Flow", progress: Progress) -> str | None:
    earlier = takewhile(lambda name: name != progress.at, (part.name for part in flow.parts))
    if new := next((name for name in earlier if name not in progress.passed), None):
        return f"'{new}' is new, and stands before {progress.at}, where it goes on. Make it part of that task."
    return None


def _undone(flow: "Flow", progress: Progress) -> str | None:
    """A clean-up may have thrown away what the failed step is to go on from."""
    if progress.at != progress.failed or progress.at not in progress.passed:
        return None
    parts, turn = {part.name: part for part in flow.parts}, progress.passed.index(progress.at)
    before, since = (
        [parts[name] for name in names if name in parts]
        for names in (progress.passed[:turn], progress.passed[turn + 1 :])
    )
    filled = {table: part.name for part in before for table in _tables(part, _FILLS)}
    needed = _tables(parts[progress.at], _FILLS | READS) if parts[progress.at].statements() else filled.keys()
    for part in since:
        if table := min(_tables(part, _UNDOES) & filled.keys() & needed, default=None):
            return f"{part.name} has since changed {table}, which {filled[table]} had filled. It must start over."
    return None


def _tables(part: "Part", verbs: set[str]) -> set[str]:
    from loadplan.sql.lineage.commands import find_uses

    uses = (
        use for script in part.scripts() for each in script.statements for use in find_uses(each.text, script.dialect)
    )
    return {use.name[-1] for use in uses if use.verb in verbs}
