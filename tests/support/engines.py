"""Builds trees without files, and drives an engine by hand."""

from copy import copy

from loadplan.engine.engine import Engine, Setup
from loadplan.engine.restart import Resumption
from loadplan.model.errors import Place
from loadplan.model.states import CANCELLED, FAILED, NO_ROWS, OK, Outcome, Progress
from loadplan.model.tree import ROOT, Condition, Need, Scope, Step, Tree
from loadplan.model.variables import BUILT_IN, Variable

PLACE = Place("plan.yaml")
CLOCK = "2027-03-01 02:00:00"
VARIABLES = {
    **BUILT_IN,
    "region": Variable(default="EU", refresh="select", nullable=True),
    "label": Variable(nullable=True),
    "size": Variable("number", "10", refresh="select"),
    "token": Variable(refresh="select", secret=True),
}


def step(kind, name, *children, needs=(), set=None, **properties):
    """A child may be a name, for a plain leaf. So may a need, for one that blocks."""
    return Step(
        name,
        kind,
        PLACE,
        tuple(leaf(child) if isinstance(child, str) else child for child in children),
        needs=tuple(Need(need) if isinstance(need, str) else need for need in needs),
        set=tuple((set or {}).items()),
        **properties,
    )


def leaf(name, **properties):
    return step("sql", name, **properties)


def serial(name, *children, **properties):
    return step("serial", name, *children, **properties)


def parallel(name, *children, **properties):
    return step("parallel", name, *children, **properties)


def graph(name, *children, **properties):
    return step("graph", name, *children, **properties)


def case(name, variable, *branches, **properties):
    return step("case", name, *branches, variable=variable, **properties)


def when(name, operator, operands, *children, **properties):
    return step("when", name, *children, condition=Condition(operator, tuple(operands.split())), **properties)


def plan(*children, handlers=None, **properties):
    tops = {name: step("exception", name, *steps) for name, steps in (handlers or {}).items()}
    return Tree("plan", serial(ROOT, *children, **properties), {"": Scope(None, VARIABLES)}, tops)


def committed(statements, changed_rows=True):
    return Progress(statements, "fingerprint", changed_rows, NO_ROWS)


def setup(var=None, **options):
    defaults = {name: variable.default for name, variable in VARIABLES.items()}
    return Setup(defaults | (var or {}), set(var or ()), **options)


class Run:
    """Stands in for the runner. Like it, it learns of a step's state only through `Decisions.changed`."""

    def __init__(self, tree, earlier=None, mode="default", marks=(), **options):
        self.tree, self.options, self.number = tree, options, earlier.number + 1 if earlier else 1
        self.engine = Engine(tree, setup(**options))
        if earlier:
            self.resumption = Resumption(mode, f"run {earlier.number}", dict.fromkeys(marks, "ann"))
            self.engine.resume({name: copy(state) for name, state in earlier.states.items()}, self.resumption)
        self.states = {node.name: copy(node.state) for node in self.engine.nodes}
        self.working, self.cancels, self.timers = {}, {}, []
        self.started, self.values, self.resumed, self.refreshed = [], {}, {}, []
        self.now = 0

    def __getitem__(self, name):
        return self.states[name]

    def statuses(self, names):
        return " ".join(self[name].status for name in names.split())

    def decide(self):
        self.now += 1
        decisions = self.engine.decide(self.now)
        self.states.update((node.name, copy(node.state)) for node in decisions.changed)
        self.cancels.update((c.node.name, c.immediate) for c in decisions.cancels if c.node.name in self.working)
        self.timers += decisions.timers
        for start in decisions.starts:
            name = start.node.name
            assert name not in self.working
            self.working[name] = start
            self.cancels.pop(name, None)
            if not start.refresh:
                self.started.append(name)
                self.values[name], self.resumed[name] = start.values, start.node.state.progress
        return decisions

    def begin(self):
        self.decide()
        if ROOT in self.working:
            self.end(ROOT, value=CLOCK)
        return self

    def report(self, name, code=OK, value=None, progress=None):
        start = self.working.pop(name)
        outcome = Outcome(code, None if code == OK else f"{name} broke", progress=progress)
        if start.refresh:
            self.refreshed.append((name, start.refresh))
            self.engine.refresh_ended(start.node, outcome, value)
        else:
            self.engine.session_ended(start.node, outcome)

    def end(self, name, code=OK, **details):
        self.report(name, code, **details)
        self.decide()
        return self

    def fail(self, name, **details):
        return self.end(name, FAILED, **details)

    def fire(self, name, seconds):
        timer = next(timer for timer in self.timers if (timer.node.name, timer.seconds) == (name, seconds))
        self.timers.remove(timer)
        self.engine.timer_fired(timer)
        self.decide()
        return self

    def stop(self, immediate=False):
        self.engine.stop(immediate=immediate)
        self.decide()
        return self

    def finish(self, failing="", fetched="US", gives_way=True):
        """End the sessions, oldest first. Pauses without a delay pass, and no timeout does."""
        self.begin()
        while not self.engine.ended:
            if self.working:
                name = next(iter(self.working))
                code = CANCELLED if gives_way and self.cancels.get(name) else FAILED if name in failing.split() else OK
                self.end(name, code, value=fetched)
            else:
                self.fire(next(timer.node.name for timer in self.timers if not timer.seconds), 0)
        return self

    def restart(self, mode="default", marks="", **options):
        return Run(self.tree, self, mode, marks.split(), **self.options | options)
