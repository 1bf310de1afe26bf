"""One run of a tree.

Events only join the agenda; `decide` works it off. So a stop is seen before the failures that came with it, and a
long line of skipped steps costs no recursion.
"""

from collections import deque
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from heapq import heapify, heappop, heappush
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from loadplan.engine import binding, containers, readers
from loadplan.engine.nodes import Failure, Family, Node, Timer, grow
from loadplan.engine.restart import Resumption, repeated_by_retry
from loadplan.engine.slots import Claims, Slots, measure_chains
from loadplan.model.feeds import FileFeed
from loadplan.model.increments import Increment
from loadplan.model.states import (
    BRANCH_NOT_TAKEN,
    CANCELLED,
    FAILED,
    LOST,
    OK,
    STOPPED,
    SUCCEEDED,
    FailedCheck,
    Outcome,
    Status,
    StepState,
)
from loadplan.model.tree import Scope, Step, Tree
from loadplan.model.values import Values, format_duration
from loadplan.model.watermarks import WatermarkTable

MAX_TAKEOVERS = 5  # a step may be what kills its agents
NOT_CLEAN = "not run: only_if is clean, and"
_TRY_AGAIN = "'restart --failed-only' tries that again."
_PASS_OR_RELOAD = "While that stands, no restart runs this step: mark it done to go on without it, or start a new run."


class Start(Struct, frozen=True):
    """Take a slot: to refresh one variable, or else to run the leaf's session."""

    node: Node
    values: Values
    refresh: str | None


class Cancel(Struct, frozen=True):
    node: Node
    immediate: bool


class Decisions(Struct):
    """`changed` must be durable before anything in `starts` begins."""

    changed: dict[Node, None] = {}
    starts: list[Start] = []
    cancels: list[Cancel] = []
    timers: list[Timer] = []


class Setup(Struct):
    """What a run starts from, besides its tree."""

    values: Values
    given: Collection[str] = ()  # variables that --var set, which beats refresh
    slots: int = 8
    claims: Callable[[Step, str | None], Claims] = lambda step, refresh: ()
    durations: Mapping[str, float] = {}
    switches: Mapping[str, bool] = {}  # operators' overrides of `enabled`
    reloads: Mapping[str, list[readers.Reload]] = {}  # that each loading step needs, in a plan that may pass them
    followers: Mapping[str, list[str]] = {}  # for a loader of staged rows: the steps that move or clear their source
    substitutes: Mapping[str, list[str]] = {}  # for a kept value's loader in a branch: other branches' steps like it
    may_repeat: Callable[[list[Node]], bool] = lambda nodes: True  # if not, a retry goes on from the failure
    accepted: Mapping[str, tuple[FailedCheck, ...]] = {}  # by step: the failures that pass in this run
    feeds: Mapping[str, tuple[FileFeed, ...]] = {}  # by mapping: the steps that append the rows of its files
    watermarks: Mapping[str, tuple[WatermarkTable, ...]] = {}  # by the step that writes them
    increments: Mapping[str, tuple[Increment, ...]] = {}  # by the step that checks them


class Engine:
    def __init__(self, tree: Tree, setup: Setup) -> None:
        self.tree, self.setup = tree, setup
        self.nodes: list[Node] = []
        self.root = grow(tree.root, None, self.nodes)
        self.ended = False
        self.stopped = False
        self._slots = Slots(setup.slots)
        self._agenda: deque[Callable[[], None]] = deque([self._begin])
        self._decisions = Decisions()
        self._absorbed: dict[Node, str] = {}
        self._names = {node.name for node in self.nodes} if tree.handlers else set()
        self._repeats: dict[str, count[int]] = {}
        self._resumption: Resumption | None = None
        self._now = 0.0

    def resume(self, earlier: Mapping[str, StepState], resumption: Resumption) -> None:
        """Before the first `decide`: take over from an earlier run."""
        for node in self.nodes:
            node.state = earlier[node.name]
        resumption.apply(self.root)
        self._resumption = resumption
        # A failure of an earlier run comes before all of this one, wherever it stands in the tree.
        # A step that was marked without having failed counts only once the run gets to it.
        self._absorbed = {n: n.state.absorbed for n in self.nodes if n.state.absorbed and n.state.return_code}

    # Events

    def session_ended(self, node: Node, outcome: Outcome) -> None:
        self._agenda.append(partial(self._session_ended, node, outcome))

    def refresh_ended(self, node: Node, outcome: Outcome, value: str | None = None) -> None:
        self._agenda.append(partial(self._refresh_ended, node, outcome, value))

    def timer_fired(self, timer: Timer) -> None:
        self._agenda.append(partial(self._timer_fired, timer))

    def session_waits(self, node: Node, reason: str | None) -> None:
        if node.phase == "working":
            self._mark(node, "running", reason or node.running_reason)

    def ration(self, resource: str, limit: int, why: str) -> None:
        self._decisions.changed.update(dict.fromkeys(self._slots.ration(resource, limit, why)))

    def stop(self, *, immediate: bool) -> None:
        self.stopped = True
        self._agenda.appendleft(partial(self._halt, self.root, STOPPED, immediate))

    def decide(self, now: float) -> Decisions:
        self._now = now
        while self._agenda:
            self._agenda.popleft()()
        for node in self._slots.grant():
            self._start(node)
        decisions, self._decisions = self._decisions, Decisions()
        for node in decisions.changed:
            if node.phase == "queued":
                node.state.reason = self._slots.reason(node)
        return decisions

    # Into a step

    def _begin(self) -> None:
        if self.setup.durations:
            off = {each.name for node in self.nodes if not self.is_enabled(node.step) for each in node.walk()}
            measure_chains(self.root, {name: time for name, time in self.setup.durations.items() if name not in off})
        self._enter(self.root)

    def _enter(self, node: Node) -> None:
        step, parent = node.step, node.parent
        node.failure, node.halted, node.timed_out, node.deadline = None, None, False, None
        if node.state.status in SUCCEEDED:
            self._absorbed.update((each, each.state.absorbed) for each in node.walk() if each.state.absorbed)
        elif self.stopped or (parent and (parent.halted or (parent.family and parent.family.closed))):
            self._leave_out(node, "not_run", self._why_not_run(parent))
        elif not self.is_enabled(step):
            self._leave_out(node, "skipped", "switched off by an operator" if step.enabled else "switched off")
        elif node.blocked_by:
            self._leave_out(node, "blocked", f"needs {node.blocked_by}, which failed")
        elif step.only_if_clean and (other := self.absorbed_outside(node)):
            how = self._absorbed[other]
            mend = _TRY_AGAIN if how == "tolerated" else _PASS_OR_RELOAD
            self._turn_away(node, f"{NOT_CLEAN} {other.name} was {how}. {mend}")
            return
        elif node.name in self.setup.reloads and (problem := self._missed_reload(node)):
            self._turn_away(node, problem)
            return
        elif step.after_readers and (behind := readers.unfinished(self._readers_before(step))):
            if behind != self._readers_before(step) or any(each.state.status != "skipped" for each in behind):
                self._turn_away(node, readers.refusal(behind[0]))
                return
            self._leave_out(node, "skipped", f"switched off with its reader {behind[0].name}")
        else:
            if not step.is_leaf:
                self._start_clock(node)
            self._attempt(node)
            return
        self._left(node)

    def _turn_away(self, node: Node, message: str) -> None:
        node.state.start, node.state.attempt = self._now, node.step.attempts  # a retry would find the same
        self._fail(node, Failure(FAILED, message, node.name))

    def _missed_reload(self, node: Node) -> str | None:
        for each in self.setup.reloads[node.name]:
            if problem := readers.missed_reload(each, [self._by_name[n] for n in each.steps if n in self._by_name]):
                return problem
        return None

    def is_left_unloaded(self, leaf: Node) -> bool:
        """Whether a case has passed this loader of a kept value, and no other branch loads its tables."""
        names = self.setup.substitutes.get(leaf.name)
        if names is None or not readers.is_not_taken(leaf):
            return False
        return all(readers.is_not_taken(self._by_name[name]) for name in names if name in self._by_name)

    def _readers_before(self, step: Step) -> list[Node]:
        return [self._by_name[name] for name in step.after_readers if name in self._by_name]

    def increments_of(self, node: Node) -> tuple[Increment, ...]:
        """With how the other steps within their limits stand now."""
        found = []
        for each in self.setup.increments.get(node.name, ()):
            names = {*each.loads.writers, *each.loads.readers} & self._by_name.keys() - {node.name}
            found.append(replace(each, is_done={n: self._by_name[n].state.status in SUCCEEDED for n in names}))
        return tuple(found)

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.root.walk()}

    def absorbed_outside(self, node: Node) -> Node | None:
        """What a step let pass in an earlier run does not keep that same step from resuming."""
        return next((other for other in self._absorbed if node not in other.ancestors()), None)

    def is_enabled(self, step: Step) -> bool:
        return self.setup.switches.get(step.name, step.enabled)

    def _start_clock(self, node: Node) -> None:
        if node.state.start is None:
            node.state.start = self._now
        if node.step.timeout is not None and not node.deadline:
            node.deadline = self._set_timer(node, node.step.timeout)

    def _attempt(self, node: Node) -> None:
        node.state.attempt += 1
        self._bind(node)

    def _bind(self, node: Node) -> None:
        parent = node.parent
        # A handler's owner has no values if only_if turned it away.
        inherited = next((above.values for above in node.ancestors() if above.values), self.setup.values)
        if parent and node is parent.handler and parent.failure:
            inherited = {**inherited, "error_step": parent.failure.origin, "error_message": parent.failure.message}
        try:
            binding.bind(node, inherited, self._scope(node), self.setup.given)
        except ValueError as error:
            self._fail(node, Failure(FAILED, f"{node.step.place}: {error}", node.name))
        else:
            self._proceed(node)

    def _proceed(self, node: Node) -> None:
        if node.step.wait and not node.to_refresh:  # it holds no slot
            self._start(node)
        elif node.to_refresh or node.step.is_leaf:
            node.phase = "queued"
            node.state.queued = node.state.queued or self._now
            self._slots.request(node, self.setup.claims(node.step, node.next_refresh))
            self._mark(node, "queued")
        else:
            self._open(node)

    def _start(self, node: Node) -> None:
        node.phase = "working"
        self._start_clock(node)
        self._mark(node, "running", node.running_reason)
        self._decisions.starts.append(Start(node, binding.visible(node, self._scope(node)), node.next_refresh))

    def _refresh_ended(self, node: Node, outcome: Outcome, value: str | None) -> None:
        self._slots.release(node)
        if node.halted or node.timed_out:
            self._fail(node, containers.interruption(node))
        elif outcome.return_code != OK:
            self._fail(node, Failure(FAILED, outcome.error or "", node.name))
        else:
            name, node.to_refresh = node.to_refresh[0], node.to_refresh[1:]
            binding.keep(node, name, value, self._scope(node))
            if name != "load_timestamp":
                self._proceed(node)
                return
            if "load_date" not in self.setup.given:
                binding.keep(node, "load_date", value and value[:10], self._scope(node))
            self._bind(node)

    def _session_ended(self, node: Node, outcome: Outcome) -> None:
        self._slots.release(node)
        # A session that failed before it began reports no progress, but what it was to resume still stands.
        if outcome.return_code == OK or outcome.progress or not node.state.progress:
            node.state.counts, node.state.progress = outcome.counts, outcome.progress
        node.state.failed_checks = outcome.failed_checks
        # Work that committed is done, even if a cancel was on its way: calling it failed would repeat it.
        if outcome.values:
            node.state.values = {**(node.state.values or {}), **outcome.values}
        if outcome.return_code == OK and outcome.error:
            node.state.error = outcome.error
            if outcome.has_gap:  # unlike rejected rows, which are within the limit that their mapping sets
                node.state.absorbed = "ignored"
                self._absorb(node, "ignored")
            self._end(node, "warning")
        elif outcome.return_code == OK:
            self._end(node, "done", node.again and f"ran again: {node.again}")
        elif outcome.return_code == CANCELLED:
            self._fail(node, containers.interruption(node))
        elif outcome.return_code == LOST and not (node.halted or node.timed_out) and node.takeovers < MAX_TAKEOVERS:
            # Its agent died and its receipts have been read. That is no fault of the step, so it costs no attempt.
            node.takeovers, node.state.return_code = node.takeovers + 1, LOST
            self._retry(node)
            node.state.attempt -= 1
        else:
            self._fail(node, Failure(outcome.return_code, outcome.error or "", node.name))

    # Containers

    def _open(self, node: Node) -> None:
        children, reason = node.children, None
        if node.step.kind == "case":
            try:
                children, reason = self._choose(node)
            except ValueError as error:
                self._fail(node, Failure(FAILED, f"{node.step.place}: {error}", node.name))
                return
        for child in children:
            child.waiting_on, child.blocked_by = child.predecessors, None
        ready = [(child.rank, child) for child in children if not child.predecessors]
        heapify(ready)
        node.phase, node.why = "children", reason
        node.family = Family(ready)
        self._mark(node, "running", reason)
        self._advance(node, node.family)

    def _choose(self, node: Node) -> tuple[tuple[Node, ...], str]:
        scope, enabled = self._scope(node), [branch for branch in node.children if self.is_enabled(branch.step)]
        found = binding.describe(node, scope)
        if node.state.branch is None:
            node.state.branch = binding.first_match(node, enabled, scope)
            for branch in node.children:
                if branch.name != node.state.branch:
                    self._leave_out(branch, "skipped", f"{BRANCH_NOT_TAKEN}: {found}")
        chosen = tuple(branch for branch in node.children if branch.name == node.state.branch)
        return chosen, f"{found}: {f'takes {chosen[0].name}' if chosen else 'no branch matches'}"

    def _advance(self, node: Node, family: Family) -> None:
        limit = node.step.max_parallel or len(node.children)
        while family.ready and not family.closed and family.open < limit:
            family.open += 1
            self._agenda.append(partial(self._enter, heappop(family.ready)[1]))
        if not family.open:
            self._close(node, family)

    def _left(self, node: Node) -> None:
        """The step has ended, or was passed: tell its parent."""
        parent = node.parent
        if not parent:
            self.ended = True
        elif node is parent.handler:
            self._handler_ended(parent, node)
        elif family := parent.family:
            family.open -= 1
            if node.failure:
                self._child_failed(parent, family, node)
            # A step that is switched off keeps its place in the order, and hands on a failure before it.
            cause = (
                node.name if node.failure else node.blocked_by if node.state.status in ("blocked", "skipped") else None
            )
            for follower, blocks in node.followers:
                follower.blocked_by = follower.blocked_by or (cause if blocks else None)
                follower.waiting_on -= 1
                if not follower.waiting_on:
                    heappush(family.ready, (follower.rank, follower))
            self._advance(parent, family)

    def _child_failed(self, node: Node, family: Family, child: Node) -> None:
        family.failed.append(child)
        if not containers.over_limit(node, family):
            if child.failure and not child.failure.is_final:
                self._absorb(child, "tolerated")
        elif node.step.kind not in ("parallel", "graph"):
            family.closed = True
        elif node.step.kind == "parallel" and node.step.restart == "all_children" and not family.closed:
            family.closed = True
            for sibling in node.children:
                self._halt(sibling, CANCELLED, immediate=True, spare_handlers=True)

    def _close(self, node: Node, family: Family) -> None:
        if failure := containers.failure_of(node, family):
            self._fail(node, failure)
            return
        for child in family.failed:
            child.state.absorbed = "tolerated"
            self._decisions.changed[child] = None
        if family.failed:
            self._end(node, "warning", containers.tolerance(node, family))
        elif any(child.state.status == "warning" for child in node.children) or self._still_holds_failure(node):
            self._end(node, "warning")
        else:
            self._end(node, "done", node.why if node.step.kind == "case" else None)

    def _still_holds_failure(self, node: Node) -> bool:
        carried = (child for child in node.children if child.state.status == "done_previously")
        return any(each.state.absorbed == "tolerated" for child in carried for each in child.walk())

    def _why_not_run(self, node: Node | None) -> str:
        if self.stopped or not node:
            return "the run was stopped"
        if node.family and node.family.failed and not node.timed_out and not node.halted:
            return f"{node.family.failed[0].name} failed"
        return f"{node.name} {'timed out' if node.timed_out else 'was cancelled' if node.halted else 'failed'}"

    def _leave_out(self, top: Node, status: Status, reason: str) -> None:
        for node in top.walk():
            if node.state.status in ("waiting", "queued"):
                self._mark(node, status, reason)

    # Failures

    def _fail(self, node: Node, failure: Failure) -> None:
        step, state = node.step, node.state
        for child in node.children:
            if child.state.status == "waiting":
                self._leave_out(child, "not_run", self._why_not_run(node))
        node.failure, node.family, state.return_code = failure, None, failure.return_code
        state.error = failure.message if failure.origin == node.name else f"{failure.origin}: {failure.message}"
        if node.halted:
            self._end(node, "error")
        elif state.attempt < step.attempts and not node.timed_out and not failure.is_final:
            node.phase, node.pause = "delay", self._set_timer(node, step.delay)
            pause = f" in {format_duration(step.delay)}" if step.delay else ""
            self._mark(node, "waiting", f"attempt {state.attempt} of {step.attempts} failed; tries again{pause}")
        elif step.exception and not node.in_handler:
            node.phase, node.deadline = "handler", None
            node.handler = self._invoke(step.exception, node)
            self._mark(node, "running", f"failed; its handler {node.handler.name} runs")
            self._agenda.append(partial(self._enter, node.handler))
        else:
            self._give_up(node)

    def _retry(self, node: Node) -> None:
        earlier = node.state
        earlier.status = "error"
        may_repeat = self.setup.may_repeat(repeated_by_retry(node))
        Resumption.for_retry(earlier.attempt, self._resumption, may_repeat=may_repeat).apply(node)
        node.state.attempt, node.state.queued, node.state.start = earlier.attempt, earlier.queued, earlier.start
        node.failure = None
        for each in node.walk():
            if not each.state.absorbed:
                self._absorbed.pop(each, None)
            self._decisions.changed[each] = None
        self._attempt(node)

    def _invoke(self, handler: str, owner: Node) -> Node:
        first = len(self.nodes)
        top = grow(self.tree.handlers[handler], owner, self.nodes, in_handler=True)
        for node in (*self.nodes[first + 1 :], top):
            while node.name in self._names:
                node.name = f"{node.step.name}#{next(self._repeats.setdefault(node.step.name, count(2)))}"
            self._names.add(node.name)
        self._decisions.changed.update(dict.fromkeys(self.nodes[first:]))
        return top

    def _handler_ended(self, node: Node, handler: Node) -> None:
        node.handler = None
        if handler.state.status in SUCCEEDED:
            self._give_up(node)
        else:
            self._end(node, "error", f"its handler {handler.name} did not succeed")

    def _give_up(self, node: Node) -> None:
        if node.failure and not node.halted and (reason := self._unloaded_rows(node)):
            node.failure = replace(node.failure, leaves_rows=True)
            is_optional = node.step.ignore_error or (node.parent and node.parent.step.max_errors)
            self._end(node, "error", reason if is_optional else None)
        elif node.step.ignore_error and not node.halted and node.failure and not node.failure.is_final:
            node.failure, node.state.absorbed = None, "ignored"
            self._absorb(node, "ignored")
            self._end(node, "warning", "its failure was ignored")
        else:
            self._end(node, "error")

    def _unloaded_rows(self, failed: Node) -> str | None:
        for node in failed.walk() if self.setup.followers else ():
            names = self.setup.followers.get(node.name, ())
            if reason := readers.unloaded_rows(node, (self._by_name[name] for name in names)):
                return reason
        return None

    def _absorb(self, node: Node, how: str) -> None:
        if not node.in_handler:
            self._absorbed[node] = how

    # Timeouts and stops

    def _set_timer(self, node: Node, seconds: float) -> Timer:
        self._decisions.timers.append(timer := Timer(node, seconds))
        return timer

    def _timer_fired(self, timer: Timer) -> None:
        node = timer.node
        if timer is node.pause and node.phase == "delay":
            self._retry(node)
        elif timer is node.deadline:  # during a normal stop too, which would otherwise wait for ever on a hung step
            node.timed_out = True
            self._wind_up(node, CANCELLED, immediate=True, spare_handlers=False)

    def _halt(self, node: Node, code: str, immediate: bool, spare_handlers: bool = False) -> None:
        if node.phase != "idle" and not (spare_handlers and node.phase == "handler"):
            node.halted = node.halted or code
            self._wind_up(node, code, immediate, spare_handlers)

    def _wind_up(self, node: Node, code: str, immediate: bool, spare_handlers: bool) -> None:
        if node.phase == "working":
            self._decisions.cancels.append(Cancel(node, immediate))
        elif node.phase == "handler" and node.handler:
            self._halt(node.handler, code, immediate)
        elif node.phase == "children" and node.family:
            node.family.closed = True
            for child in node.children:
                self._halt(child, code, immediate, spare_handlers)
        elif node.phase in ("queued", "delay"):
            if node.phase == "queued":
                self._slots.withdraw(node)
            node.phase = "ending"
            self._agenda.append(partial(self._end_unstarted, node))

    def _end_unstarted(self, node: Node) -> None:
        """It was waiting for a slot or for its next attempt."""
        if node.state.start is None and not node.failure:
            node.phase = "idle"
            self._leave_out(node, "not_run", self._why_not_run(node.parent))
            self._left(node)
        else:
            self._fail(node, node.failure if node.failure and not node.timed_out else containers.interruption(node))

    # Bookkeeping

    def _end(self, node: Node, status: Status, reason: str | None = None) -> None:
        node.phase, node.family, node.deadline, node.pause = "idle", None, None, None
        node.state.end = self._now
        node.state.return_code = node.state.return_code or OK
        self._mark(node, status, reason)
        self._agenda.append(partial(self._left, node))

    def _mark(self, node: Node, status: Status, reason: str | None = None) -> None:
        node.state.status, node.state.reason = status, reason
        self._decisions.changed.pop(node, None)  # so that it is reported after the changes that led to it
        self._decisions.changed[node] = None

    def _scope(self, node: Node) -> Scope:
        return self.tree.scopes[node.step.scope]
