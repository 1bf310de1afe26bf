"""What a new attempt does with the steps of an earlier one. A restart and a retry both start here."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from loadplan.engine.nodes import Node
from loadplan.model.errors import plural
from loadplan.model.states import CANCELLED, LOST, STOPPED, SUCCEEDED, TIMEOUT, UNKNOWN_OUTCOME, StepState

Mode = Literal["default", "failed_only", "repeat", "retry"]

_CLOCK = ("load_timestamp", "load_date")  # the root's values that last as long as the instance
_HOW_IT_ENDED = {
    STOPPED: "was stopped",
    CANCELLED: "was cancelled",
    TIMEOUT: "timed out",
    LOST: "was cut off",
    UNKNOWN_OUTCOME: "may or may not have taken effect",
}


class Resumption:
    """Rewrites the states below a step into those that the new attempt starts from."""

    def __init__(
        self, mode: Mode, earlier: str, marks: Mapping[str, str] | None = None, redo: Collection[str] = ()
    ) -> None:
        self.mode = mode
        self.repeats_nothing = mode == "failed_only"  # whatever the restart types say
        self.earlier = earlier  # such as "run 2"
        self.marks = marks or {}  # step to who marked it
        self.undecided: list[Node] = []  # partly committed scripts that a person must choose for
        self.redo = redo  # steps that start afresh, whatever they have done
        self._tolerating: set[Node] = set()
        self._above_redo: set[Node] = set()

    @classmethod
    def for_retry(cls, attempt: int, within: "Resumption | None", *, may_repeat: bool = True) -> "Resumption":
        """What --failed-only promises holds for the whole run, so for the retries in it too."""
        retry = cls("retry", f"attempt {attempt}")
        retry.repeats_nothing = not may_repeat or bool(within and within.repeats_nothing)
        return retry

    def apply(self, top: Node) -> None:
        self._top = top
        if self.mode == "failed_only":
            self._tolerating = tolerating(top, self.marks)
        if self.redo:
            self._above_redo = {above for node in top.walk() if node.name in self.redo for above in node.ancestors()}
        self._visit(top, None)

    def _visit(self, node: Node, afresh_for: Node | None) -> None:
        state = node.state
        if node.name in self.marks or state.absorbed == "marked done":
            self._carry(node)
            return
        if afresh_for:
            node.state = StepState(reason=f"{afresh_for.name} restarts all its children")
        elif node.name in self.redo:
            clock = {name: value for name, value in (state.values or {}).items() if name in _CLOCK and not node.parent}
            node.state = StepState(reason="--redo selects it, or a step before it", values=clock or None)
        elif state.status in SUCCEEDED and node in self._above_redo:
            node.state = StepState(reason="--redo selects a step in it", values=state.values, branch=state.branch)
        elif state.status in SUCCEEDED and node not in self._tolerating:
            self._carry(node)
            return
        elif node.step.is_leaf:
            node.state = self._reopen_leaf(node)
        else:
            node.state = StepState(reason=self._reason(state), values=state.values, branch=state.branch)
            if node.step.restart == "all_children" and state.status == "error" and not self.repeats_nothing:
                afresh_for = node
        node.why, node.again = node.state.reason, None
        if node.step.is_leaf and (state.status in ("done", "warning", "error", "done_previously") or state.progress):
            node.again = node.why if afresh_for or node.name in self.redo else f"it {node.why}"
        node.state.reason = node.running_reason
        for child in node.children:
            not_taken = node.state.branch not in (None, child.name)
            self._carry(child) if not_taken else self._visit(child, afresh_for)

    def _reopen_leaf(self, node: Node) -> StepState:
        state, stated = node.state, node.step.restart
        reason, progress = self._reason(state), state.progress
        if not progress:
            resumes = stated in ("failed_step", "failed_task") and self.mode != "repeat"
            return StepState(reason=reason, values=state.values if resumes else None)
        if self.mode == "default" and stated is None and progress.changed_rows:
            self.undecided.append(node)
        retried = self.mode == "retry" and (stated is None or node is self._top)
        committed = plural(progress.statements, "committed statement")
        if not (
            retried or self.repeats_nothing or (stated in ("failed_step", "failed_task") and self.mode != "repeat")
        ):
            repeated = f"all before {progress.at}" if progress.at else f"its {committed}"
            return StepState(reason=f"{reason}; starts over, repeating {repeated}")
        if stated == "failed_step" and progress.is_package and not (retried or self.repeats_nothing):
            progress = replace(progress, inner=None, is_torn=False)
        reason = f"{reason}; resumes {f'at {progress.at}' if progress.at else f'after its {committed}'}"
        return StepState(reason=reason, values=state.values, progress=progress, counts=progress.counts)

    def _reason(self, state: StepState) -> str:
        if state.status == "error":
            return f"{_HOW_IT_ENDED.get(state.return_code or '', 'failed')} in {self.earlier}"
        if state.status in SUCCEEDED:
            return f"holds a failure that was tolerated in {self.earlier}"
        return f"{'was blocked' if state.status == 'blocked' else 'did not run'} in {self.earlier}"

    def _carry(self, top: Node) -> None:
        """Nothing here runs again. The states keep their sessions, counts and times."""
        if self.mode == "retry":
            return
        for node in top.walk():
            state = node.state
            if node.name in self.marks:
                for inner in node.walk():
                    if inner.state.status not in SUCCEEDED:
                        inner.state.status, inner.state.absorbed = "done_previously", None
                        inner.state.error = None  # its session keeps that. only_if goes by the return code.
                        inner.state.reason = f"{node.name} was marked done by {self.marks[node.name]}"
                state.reason, state.absorbed = f"marked done by {self.marks[node.name]}", "marked done"
            elif state.status in ("done", "warning"):
                state.status = "done_previously"
                state.reason = (
                    f"its failure was ignored in {self.earlier}" if state.absorbed else f"done in {self.earlier}"
                )


def tolerating(top: Node, marks: Mapping[str, str]) -> set[Node]:
    """The steps that succeeded although they hold a tolerated failure. Ignored failures count as settled."""
    found: set[Node] = set()
    for node in top.walk():
        if node.state.absorbed == "tolerated":
            line = [node, *node.ancestors()]
            if not any(each.state.absorbed == "ignored" or each.name in marks for each in line):
                found.update(line)
    return found


def repeated_by_retry(top: Node) -> list[Node]:
    """The steps that `all_children` starts afresh if this failed step is tried again."""
    if top.state.status != "error":
        return []
    if top.step.restart == "all_children":
        return [each for child in top.children for each in child.walk()]
    return [each for child in top.children for each in repeated_by_retry(child)]


def open_nodes(root: Node, switches: Mapping[str, bool]) -> Iterator[Node]:
    """The steps that a run may enter, given the states that it starts from."""
    stack = [(root, False)]
    while stack:
        node, retried = stack.pop()  # a retry above it may run it again, though it has succeeded
        settled = node.state.absorbed == "marked done" or (node.state.status in SUCCEEDED and not retried)
        if not settled and switches.get(node.name, node.step.enabled):
            yield node
            stack.extend((child, retried or node.step.attempts > 1) for child in node.children)


def with_dependents(nodes: Iterable[Node]) -> set[Node]:
    """These steps, those that wait for them or for a step around them, and all inside either."""
    tops, seen = list(nodes), set[Node]()
    for top in tops:
        for node in (top, *top.ancestors()):
            if node in seen:
                break
            seen.add(node)
            tops += (follower for follower, blocks in node.followers if blocks)
    return {node for top in set(tops) for node in top.walk()}
