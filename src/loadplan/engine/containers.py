"""How a container ends, given how its children did."""

from loadplan.engine.nodes import Failure, Family, Node
from loadplan.model.errors import plural, some
from loadplan.model.states import CANCELLED, FAILED, STOPPED, SUCCEEDED, TIMEOUT, UNKNOWN_OUTCOME
from loadplan.model.values import format_duration


def over_limit(node: Node, family: Family) -> bool:
    if any(child.failure and child.failure.leaves_rows for child in family.failed):
        return True
    return len(family.failed) > (node.step.max_errors if node.step.kind == "parallel" else 0)


def failure_of(node: Node, family: Family) -> Failure | None:
    """None if it succeeded, perhaps by tolerating some failures."""
    failures = [child.failure for child in family.failed if child.failure]
    if final := [failure for failure in failures if failure.is_final]:
        return next((failure for failure in final if failure.return_code == UNKNOWN_OUTCOME), final[0])
    cut_short = any(child.state.status not in SUCCEEDED for child in node.children)
    if cut_short and node.timed_out:
        return interruption(node)
    causes = [failure for failure in failures if failure.return_code not in (CANCELLED, STOPPED)]
    if cut_short and node.halted and not causes:
        return interruption(node)
    if failures and (node.halted or over_limit(node, family)):
        first = (causes or failures)[0]
        return Failure(STOPPED if node.halted == STOPPED else FAILED, first.message, first.origin)
    return None


def interruption(node: Node) -> Failure:
    """The failure of a step that a timeout, a stop or a cancel ended early."""
    if node.timed_out:
        return Failure(TIMEOUT, f"timed out after {format_duration(node.step.timeout or 0)}", node.name)
    if node.halted == STOPPED:
        return Failure(STOPPED, "stopped before it finished", node.name)
    cause = next((above for above in node.ancestors() if above.timed_out or not above.halted), node)
    why = "timed out" if cause.timed_out else "failed, and will restart all its children"
    return Failure(CANCELLED, f"cancelled, because {cause.name} {why}", node.name)


def tolerance(node: Node, family: Family) -> str:
    return f"tolerated {plural(len(family.failed), 'failure')}: {some(child.name for child in family.failed)}"
