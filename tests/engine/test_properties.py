"""Random plans, failures, stops and restarts, judged by a ledger of what the sessions really did.

LOADPLAN_SEEDS=100000 hunts for longer. A failure names its seed.
"""

import os
from collections import Counter
from itertools import count
from random import Random

import pytest
from support.engines import CLOCK, Run, case, committed, leaf, plan, step, when

from loadplan.engine.simulation import Simulation
from loadplan.engine.slots import Claim
from loadplan.model.states import CANCELLED, FAILED, LIVE, OK, SUCCEEDED, UNKNOWN_OUTCOME
from loadplan.model.tree import ROOT, Need

SEEDS = int(os.environ.get("LOADPLAN_SEEDS", 3000))
BATCHES = 4
TIMEOUT_SECONDS = 60
CLAIMS = [(), (), (Claim("crm", 2),), (Claim("file", 3),), (Claim("file", 3, 3),), (Claim("crm", 2), Claim("file", 3))]


def random_plan(random):
    numbers = count()

    def properties(restarts):
        choices = [
            (0.07, "enabled", False),
            (0.15, "attempts", random.choice([2, 3])),
            (0.12, "exception", random.choice(["alert", "tidy"])),
            (0.12, "ignore_error", True),
            (0.15, "timeout", TIMEOUT_SECONDS),
            (0.06, "only_if_clean", True),
            (0.2, "priority", random.randint(-1, 2)),
            (0.1, "set", random.choice([{"region": "EU"}, {"region": "US"}, {"region": None}, {"size": "x"}])),
            (0.1, "refresh", random.choice([("region",), ("token", "region")])),
            (0.4, "restart", random.choice(restarts)),
        ]
        return {key: value for chance, key, value in choices if random.random() < chance}

    def some(depth):
        return [any_step(depth - 1) for _ in range(random.choice([0, 1, 2, 2, 3, 3, 4]))]

    def any_step(depth):
        kind = random.choice(["sql", "serial", "parallel", "parallel", "graph", "graph", "case"]) if depth else "sql"
        name = f"{kind}{next(numbers)}"
        if kind == "sql":
            return leaf(name, **properties(["new_session", "failed_task"]))
        if kind == "case":
            branches = [
                when(f"{name}.{value}", "equals", value, *some(depth), enabled=random.random() < 0.9)
                for value in ("EU", "US")
            ]
            branches += [step("else", f"{name}.else", *some(depth))] * random.randint(0, 1)
            return case(name, "region", *branches, **properties([None]))
        made = step(kind, name, *some(depth), **properties(["all_children"]))
        if kind != "serial":
            made.max_parallel = random.choice([None, None, 1, 2])
        if kind == "parallel":
            made.max_errors = random.choice([0, 0, 1, 9])
        if kind == "graph":
            order = random.sample(made.children, len(made.children))
            for index, child in enumerate(order):
                before = [
                    other for other in order[:index] if random.random() < (0.85 if other is order[index - 1] else 0.2)
                ]
                child.needs = tuple(Need(other.name, blocks=random.random() < 0.75) for other in before)
                if before and child is not order[-1] and random.random() < 0.3:
                    child.enabled = False  # one in the middle is the case worth seeing often
        return made

    steps = [any_step(random.randint(1, 3)) for _ in range(random.randint(1, 3))]
    handlers = {"alert": [any_step(0)], "tidy": [any_step(1), any_step(0)]}
    return plan(*steps, handlers=handlers, **properties(["all_children"]) | {"enabled": True})


def fetched(name):
    return CLOCK if name == ROOT else ["EU", "US", None][sum(name.encode()) % 3]


class Instance:
    """The oracle. It reads the plan, and the states that were reported, but nothing of the engine's own."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.tree = random_plan(random)
        self.steps = {each.name: each for each in self.tree.root.walk()}
        self.parents = {child.name: each for each in self.steps.values() for child in each.children}
        claims = {each.name: random.choice(CLAIMS) for each in self.tree.steps()}
        self.options = {
            "slots": random.choice([1, 2, 3, 8]),
            "claims": lambda step, refresh: claims[step.name],
            "durations": random.choice([{}, {name: random.randint(0, 9) for name in claims if "sql" in name}]),
            "var": random.choice([{}, {}, {"region": "US"}]),
        }
        self.marks = set()
        self.done = set()  # leaves whose work stands
        self.partly = {}  # leaves whose first statements stand
        self.ignored = set()

    def line(self, name):
        each = self.steps[name]
        while each:
            yield each
            each = self.parents.get(each.name)

    def region(self, name):
        for each in self.line(name):
            if "region" in dict(each.set):
                return dict(each.set)["region"]
            if "region" in each.refresh and not self.options["var"]:
                return fetched(each.name + "region")
        return self.options["var"].get("region", "EU")

    def path(self, each):
        if each.kind != "case":
            return each.children
        matching = (b for b in each.children if not b.condition or b.condition.operands == (self.region(each.name),))
        return [branch for branch in matching if branch.enabled][:1]

    def complete(self, each, tolerant=True):
        if not each.enabled or each.name in self.marks or each.name in self.ignored:
            return True
        if each.is_leaf:
            return each.name in self.done
        missing = sum(not self.complete(child, tolerant) for child in self.path(each))
        return missing <= (each.max_errors if tolerant else 0)

    def before(self, each):
        """The siblings that it follows, and whether each has to succeed."""
        parent = self.parents.get(each.name)
        if not parent or parent.kind in ("parallel", "case"):
            return
        if parent.kind != "graph":
            yield from ((other, True) for other in parent.children[: parent.children.index(each)])
        for need in each.needs:
            other = self.steps[need.step]
            yield other, need.blocks
            hands_on = need.blocks and not other.enabled and other.name not in self.marks
            yield from ((further, blocks and hands_on) for further, blocks in self.before(other))

    def reopen(self, each, states, mode, retried=None):
        """Strike from the ledger what the rules say runs again."""
        status = "error" if each is retried else states[each.name].status
        if each.name in self.marks or status in SUCCEEDED or mode == "failed_only":
            return
        if each.restart == "all_children" and status == "error":
            for inner in each.walk():
                self.done.discard(inner.name)
                self.ignored.discard(inner.name)
                self.partly.pop(inner.name, None)
        elif mode == "repeat" or (each.restart == "new_session" and each is not retried):
            self.partly.pop(each.name, None)
        for child in each.children:
            self.reopen(child, states, mode)

    def play(self):
        random, run = self.random, None
        for _ in range(5):
            mode = "default"
            if run:
                failed = run.engine.stopped or run[ROOT].status == "error"
                if not failed and run[ROOT].status != "warning":
                    return
                markable = [name for name in self.steps if run[name].status in ("error", "blocked", "not_run")]
                self.marks.update(random.sample(markable, min(len(markable), random.choice([0, 0, 1, 2]))))
                mode = random.choice(["default", "default", "failed_only", "repeat"]) if failed else "failed_only"
                if Run(self.tree, run, mode, self.marks, **self.options).resumption.undecided:
                    mode = random.choice(["failed_only", "repeat"])
                self.reopen(self.tree.root, run.states, mode)
            self.check_preview(run, mode)
            run = WatchedRun(self, run, mode)
            run.play(random.choice([0, 0.1, 0.3, 0.6]), random.choice([0, 0, 0.08]))

    def check_preview(self, earlier, mode):
        options = self.options | {"durations": {}}
        preview = Simulation(Run(self.tree, earlier, mode, self.marks, **options).engine)
        assert preview.engine.ended
        if not preview.open_cases():
            # A preview has every session succeed, even one that a cancel reaches.
            real = Run(self.tree, earlier, mode, self.marks, **options).finish(gives_way=False)
            assert [node.name for node in preview.sessions] == real.started


class WatchedRun(Run):
    def __init__(self, instance, earlier, mode):
        super().__init__(instance.tree, earlier, mode, instance.marks, **instance.options)
        self.instance, self.mode = instance, mode
        self.unknown, self.stopped = set(), False

    def play(self, failing, stopping):
        random = self.instance.random
        if random.random() < stopping:
            self.halt()
        self.watch()
        while not self.engine.ended:
            assert self.working or any(timer.seconds == 0 for timer in self.timers), "the run hangs"
            assert self.now < 50_000, "the run does not end"
            for _ in range(random.choice([1, 1, 2, 4])):
                due = [timer for timer in self.timers if timer.seconds == 0 or random.random() < failing / 4]
                if random.random() < stopping:
                    self.halt()
                elif due and (not self.working or random.random() < 0.5):
                    self.timers.remove(timer := random.choice(due))
                    self.engine.timer_fired(timer)
                elif self.working:
                    self.end_one(random.choice(list(self.working)), failing)
            self.watch()
        self.check_end()

    def halt(self):
        self.stopped = True
        self.engine.stop(immediate=self.instance.random.random() < 0.5)

    def end_one(self, name, failing):
        instance, random, start = self.instance, self.instance.random, self.working[name]
        code = random.choice([FAILED] * 7 + [UNKNOWN_OUTCOME]) if random.random() < failing else OK
        if name in self.cancels and random.random() < 0.7:
            code = CANCELLED
        progress = None
        if name in instance.steps and not start.refresh:
            if code == OK:
                instance.done.add(name)
                instance.partly.pop(name, None)
            elif random.random() < 0.3:
                progress = instance.partly[name] = committed(self.now)
            elif code != CANCELLED:  # a session that is cancelled before it begins reports nothing
                progress = instance.partly.get(name)
            if code == UNKNOWN_OUTCOME:
                self.unknown.add(name)
        value = CLOCK if start.refresh == "load_timestamp" else fetched(name + (start.refresh or ""))
        self.report(name, code, value, progress)

    def watch(self):
        instance, before = self.instance, dict(self.states)
        decisions = self.decide()
        assert self.states == {node.name: node.state for node in self.engine.nodes}, "a change was not reported"
        for name in (node.name for node in decisions.changed if node.name in instance.steps):
            each, was, state = instance.steps[name], before[name], self[name]
            if was.status == "waiting" and 0 < was.attempt < state.attempt:
                instance.reopen(each, before, "failed_only" if self.mode == "failed_only" else "retry", each)
            assert state.attempt <= each.attempts
        for name in (node.name for node in decisions.changed if node.name in instance.steps):
            if self[name].absorbed == "ignored":
                assert instance.steps[name].ignore_error
                assert not self.stopped or before[name].absorbed
                instance.ignored.add(name)
        assert not (self.stopped and decisions.starts)
        assert not self.stopped or self.working.keys() <= self.cancels.keys()
        for start in decisions.starts:
            assert start.values["size"] == "10", "a variable was lost on the way down"
            if start.node.name in instance.steps:
                self.check_start(start)
        self.check_limits()

    def check_start(self, start):
        instance, name = self.instance, start.node.name
        assert name not in instance.done, "finished work repeats"
        assert name not in self.unknown
        if not start.refresh:
            assert start.node.state.progress == instance.partly.get(name)
            assert start.values["region"] == instance.region(name)
        for each in instance.line(name):
            assert each.enabled
            assert each.name not in instance.marks
            assert each.name == ROOT or each in instance.path(instance.parents[each.name])
            for other, blocks in instance.before(each):
                assert not any(self[inner.name].status in LIVE or inner.name in self.working for inner in other.walk())
                assert not blocks or instance.complete(other), f"{name} starts without {other.name}"

    def check_limits(self):
        options, used = self.instance.options, Counter()
        assert len(self.working) <= options["slots"]
        for start in self.working.values():
            for claim in options["claims"](start.node.step, start.refresh):
                used[claim.resource] += claim.amount
                assert used[claim.resource] <= claim.limit
        for each in self.instance.steps.values():
            if each.max_parallel:
                assert sum(self[c.name].status in ("queued", "running") for c in each.children) <= each.max_parallel
        for node in self.engine.nodes:
            if node.state.status == "queued":
                assert node.state.reason.startswith("waits for")
                assert len(self.working) == options["slots"] or options["claims"](node.step, None), "a slot is idle"

    def check_end(self):
        instance, root = self.instance, self[ROOT]
        assert not self.working
        assert not self.engine._slots._held
        assert [name for name, state in self.states.items() if state.status in LIVE] == []
        for name in self.unknown:
            assert {(self[e.name].status, self[e.name].return_code) for e in instance.line(name)} == {
                ("error", UNKNOWN_OUTCOME)
            }
        if root.status in SUCCEEDED:
            assert instance.complete(instance.tree.root, tolerant=root.status != "done"), "a step was lost"
        for name, each in instance.steps.items():
            state = self[name]
            assert state.status != "error" or (state.error and state.return_code != OK)
            assert state.status not in ("skipped", "blocked", "not_run") or state.reason
            assert state.status != "not_run" or not state.error
            if (
                each.is_leaf
                and name in instance.done
                and not any(e.name in instance.marks for e in instance.line(name))
            ):
                assert state.status in ("done", "done_previously"), "finished work is not recorded"
            if state.status == "done" and state.reason and each.kind != "case":
                assert each.is_leaf
                assert state.reason.startswith("ran again: ")


@pytest.mark.parametrize("batch", range(BATCHES))
def test_the_rules_hold_for_random_plans(batch):
    for seed in range(batch, SEEDS, BATCHES):
        try:
            Instance(seed).play()
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
