"""A step that clears a table, or moves a watermark, after the table's readers needs every one of them."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from loadplan.engine.nodes import Node
from loadplan.model.states import OK, SUCCEEDED


class Reload(NamedTuple):
    """A table, and the steps that replace its rows before another step loads from it."""

    table: str
    steps: tuple[str, ...]
    doubles: bool = True  # that step would append the old rows again; if not, only a failure holds it back


def unfinished(readers: Iterable[Node]) -> list[Node]:
    """Those whose work is still to do. A reader that a case passed over, or that was marked done, has none."""
    return [reader for reader in readers if not _has_finished(reader)]


def _has_finished(reader: Node) -> bool:
    line = [reader, *reader.ancestors()]
    if any(node.state.absorbed == "marked done" for node in line):
        return True
    return is_not_taken(reader) or (reader.state.status in SUCCEEDED - {"skipped"} and not reader.state.absorbed)


def is_not_taken(node: Node) -> bool:
    """Whether a case has chosen another branch than the one that it stands in."""
    for child, parent in pairwise((node, *node.ancestors())):
        has_chosen = parent.state.branch is not None or parent.state.status in ("done", "done_previously")
        if parent.step.kind == "case" and has_chosen and parent.state.branch != child.name:
            return True
    return False


def unloaded_rows(loader: Node, followers: Iterable[Node]) -> str | None:
    """Why the run needs the loader, if one of these steps, which share its watermark or source, has run or will."""
    for follower in followers if not _has_finished(loader) else ():
        is_to_come = follower.state.status in ("waiting", "queued", "running")
        if is_to_come or (follower.state.return_code == OK and not follower.state.absorbed):
            return f"cannot be ignored or tolerated: {follower.name} without {loader.name} would lose or double rows"
    return None


def missed_reload(reload: Reload, steps: list[Node]) -> str | None:
    """Why the table has an earlier load's rows, or lacks this one's."""
    steps = [step for step in steps if not is_not_taken(step)]
    if not reload.doubles:  # an earlier step may only have emptied it
        steps = [step for step in steps if step.state.status != "skipped"][-1:]
    if not steps or any(step.state.return_code == OK or _has_finished(step) for step in steps):
        return None
    last = steps[-1]
    cause = f"not run: {last.name} has not replaced {reload.table}, so this step would load the same rows twice."
    if not reload.doubles:
        cause = f"not run: {last.name} has not loaded {reload.table}, so this step would work from old or missing rows."
    if passed := next((each for each in (last, *last.ancestors()) if each.state.absorbed), None):
        fix = f"--redo {passed.name}" if passed.state.absorbed == "ignored" else "--failed-only"
        return (
            f"{cause} Restart with {fix} once {last.name} can run, or mark this step done to go on without its rows. "
            "To let both fail together, put them in one serial step that ignores the error."
        )
    if last.state.status == "skipped":
        return f"{cause} Switch them on or off together, or mark this step done."
    return None


def refusal(reader: Node) -> str:
    how = "is switched off" if reader.state.status == "skipped" else "has not succeeded"
    return (
        f"not run: it goes after the readers of its tables, and {reader.name} {how}, so rows would be lost. "
        f"Restart once {reader.name} can run, with --redo {reader.name} if its failure was ignored. "
        f"If {reader.name} needs none of those rows, mark it done."
    )
