"""How large a plan may be. It is measured before it is built, as a few lines of includes can make billions of steps."""

from collections.abc import Iterable
from math import prod

from loadplan.model.errors import Mistakes, Place
from loadplan.model.project import ProjectFiles
from loadplan.model.specs import PlanSpec, StepSpec

MAX_STEPS = 1_000_000
MAX_DEPTH = 100


def check_limits(steps: int, depth: int, place: Place, mistakes: Mistakes) -> None:
    """Raises InvalidError at once: going on would take the time or the stack that the limits protect."""
    if steps > MAX_STEPS:
        mistakes.add(place, f"this makes over {MAX_STEPS:,} steps, the limit for a plan. Split the load.")
    elif depth > MAX_DEPTH:
        mistakes.add(place, f"steps are nested over {MAX_DEPTH} deep here, counting included plans. Flatten them.")
    else:
        return
    mistakes.raise_any()


def check_size(files: ProjectFiles, name: str, plan: PlanSpec) -> set[tuple[Place, str]]:
    """Returns the includes that close a circle. Without them the plan is finite."""
    counter = _Counter(files)
    counter.plan(name, plan, 0)
    return counter.circular


class _Counter:
    """Counts a graph's selector as one step, so the builder checks the limits again."""

    def __init__(self, files: ProjectFiles) -> None:
        self.files = files
        self.sizes: dict[str, int] = {}
        self.open: list[str] = []
        self.circular: set[tuple[Place, str]] = set()

    def plan(self, name: str, plan: PlanSpec, depth: int) -> int:
        if name not in self.sizes:
            self.open.append(name)
            self.sizes[name] = sum(self.steps(specs, depth + 1) for specs in (plan.steps, *plan.exceptions.values()))
            self.open.pop()
        return self.sizes[name]

    def steps(self, specs: Iterable[StepSpec | str] | None, depth: int) -> int:
        total = 0
        for spec in specs or ():
            if isinstance(spec, str):
                total += 1
            elif (total := total + self.step(spec, depth)) > MAX_STEPS:
                check_limits(total, depth, spec.place(), self.files.mistakes)
        return total

    def step(self, spec: StepSpec, depth: int) -> int:
        if depth > MAX_DEPTH:
            check_limits(0, depth, spec.place(), self.files.mistakes)
        size = 1 + self.steps(spec.serial or spec.parallel or spec.graph or spec.else_, depth + 1)
        for when in spec.when or ():
            size += 1 + self.steps(when.steps, depth + 1)
        if spec.version:  # it was counted when it was stored, and cannot include a later one
            pass
        elif spec.plan in self.open:
            circle = [*self.open[self.open.index(spec.plan) :], spec.plan]
            if self.files.mistakes.is_new("circle", frozenset(circle)):  # each plan on it would report it again
                message = f"a plan cannot include itself: {' includes '.join(circle)}. Remove one of these steps."
                self.files.mistakes.add(spec.place("plan"), message)
            self.circular.add((spec.place("plan"), spec.plan))
        elif spec.plan in self.files.plan_files:
            size += self.plan(spec.plan, self.files.plan(spec.plan), depth)
        return 1 + size * prod(map(len, spec.for_each.values())) if spec.for_each else size
