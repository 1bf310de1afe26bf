"""The plans and scenarios that one leads to, as their files tell it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Literal, TypeVar

from loadplan.model.errors import Mistake
from loadplan.model.scenarios import PackageStepSpec, PartSpec, ScenarioSpec
from loadplan.model.specs import Header, PlanSpec, StepSpec

T = TypeVar("T")
Named = tuple[Literal["plan", "scenario"], str]


def reached(starts: Iterable[Named], leads_to: Callable[[Named], Iterable[Named]]) -> list[Named]:
    return list(walk(starts, leads_to))


def walk(starts: Iterable[T], leads_to: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """These, and all that they lead to. It is lazy, so that a search can stop early."""
    found = list(seen := dict.fromkeys(starts))
    for each in found:
        yield each
        found += (new := dict.fromkeys(other for other in leads_to(each) if other not in seen))
        seen |= new


def tangled(edges: Mapping[T, Collection[T]]) -> set[T]:
    """What is left once all that cannot be on a cycle is peeled off both ends. Usually nothing."""
    core = _peeled(edges)
    followers: dict[T, list[T]] = {member: [] for member in core}
    for member in core:
        for other in edges[member]:
            followers[other].append(member)
    return _peeled(followers)


def _peeled(edges: Mapping[T, Collection[T]]) -> set[T]:
    """Without those that nothing points to, again and again."""
    pointers = Counter(other for others in edges.values() for other in others)
    peeled = [member for member in edges if not pointers[member]]
    for member in peeled:
        for other in edges[member]:
            pointers[other] -= 1
            if not pointers[other]:
                peeled.append(other)
    return edges.keys() - peeled


def named_by(spec: PlanSpec | Header) -> list[Named]:
    """Without what steps name that are switched off."""
    if isinstance(spec, PlanSpec):
        return list(_named_by_steps([*spec.steps, *(step for steps in spec.exceptions.values() for step in steps)]))
    return [each for part in _parts(spec) for each in _named(part.run, part.starts)]


def todos(spec: Header) -> list[Mistake]:
    return [Mistake(p.place("todo").file, p.place("todo").line, p.todo) for p in _parts(spec) if p.todo is not None]


def _named(scenario: str | None, plan: str | None) -> Iterator[Named]:
    if scenario:
        yield "scenario", scenario
    if plan:
        yield "plan", plan


def _parts(spec: Header) -> Iterator[PartSpec]:
    for part in (*(spec.procedure or ()), *(spec.package or ())) if isinstance(spec, ScenarioSpec) else ():
        yield part
        yield from (part.procedure or ()) if isinstance(part, PackageStepSpec) else ()


def _named_by_steps(steps: list[StepSpec]) -> Iterator[Named]:
    for step in (step for step in steps if step.enabled is not False):
        yield from _named(step.run, step.plan)
        branches = [each for when in step.when or () if when.enabled for each in when.steps]
        yield from _named_by_steps([*(step.serial or ()), *(step.parallel or ()), *branches, *(step.else_ or ())])
