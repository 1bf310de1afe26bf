"""A step that clears a table, or moves a watermark, after the table's readers needs every one of them."""

from collections.abc import Iterable
from itertools import pairwise

from loadplan.engine.nodes import Node
from loadplan.model.states import SUCCEEDED


def unfinished(readers: Iterable[Node]) -> list[Node]:
    """Those whose work is still to do. A reader that a case passed over, or that was marked done, has none."""
    return [reader for reader in readers if not _has_finished(reader)]


def _has_finished(reader: Node) -> bool:
    line = [reader, *reader.ancestors()]
    if any(node.state.absorbed == "marked done" for node in line):
        return True
    for child, parent in pairwise(line):
        has_chosen = parent.state.branch is not None or parent.state.status in ("done", "done_previously")
        if parent.step.kind == "case" and has_chosen and parent.state.branch != child.name:
            return True
    return reader.state.status in SUCCEEDED - {"skipped"} and not reader.state.absorbed


def refusal(reader: Node) -> str:
    how = "is switched off" if reader.state.status == "skipped" else "has not succeeded"
    return (
        f"not run: it goes after the readers of its tables, and {reader.name} {how}, so rows would be lost. "
        f"Restart once {reader.name} can run, with --redo {reader.name} if its failure was ignored. "
        f"If {reader.name} needs none of those rows, mark it done."
    )
