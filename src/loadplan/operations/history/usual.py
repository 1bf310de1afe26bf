"""What is usual for a plan's steps."""

from collections.abc import Iterable
from typing import TypeVar

from loadplan.model.tree import Tree
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository

INSTANCES = 5  # the latest ones before the one in hand
N = TypeVar("N", int, float)


def medians(samples: Iterable[tuple[str, N | None]], least: int = 1) -> dict[str, N]:
    """Of the steps that have at `least` so many samples."""
    by_step: dict[str, list[N]] = {}
    for step, sample in samples:
        if sample is not None:
            by_step.setdefault(step, []).append(sample)
    return {step: sorted(each)[(len(each) - 1) // 2] for step, each in by_step.items() if len(each) >= least}


def usual_seconds(repository: Repository, instance: Instance, tree: Tree) -> dict[str, float]:
    """For every leaf, or for none if the plan has no history. A new step is taken to be a middling one."""
    known = medians((step, seconds) for step, seconds, _ in repository.history(instance, INSTANCES))
    if not known:
        return {}
    middling = sorted(known.values())[len(known) // 2]
    return {step.name: known.get(step.name, middling) for step in tree.root.walk() if step.is_leaf}
