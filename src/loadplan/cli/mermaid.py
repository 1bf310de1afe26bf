"""A plan as a Mermaid flowchart."""

import re
from collections.abc import Iterator
from itertools import pairwise

from loadplan.operations.reports import PlanOutline, StepOutline


def flowchart(outline: PlanOutline) -> Iterator[str]:
    """Containers are boxes around their steps. A dotted arrow only keeps two writers from overlapping."""
    ids = {step.name: f"s{number}" for number, step in enumerate(outline.steps)}
    children: dict[str | None, list[StepOutline]] = {}
    for step in outline.steps:
        children.setdefault(step.parent, []).append(step)

    def inside(container: StepOutline, indent: str) -> Iterator[str]:
        steps = children.get(container.name, [])
        for step in steps:
            if step.name not in children:
                yield f'{indent}{ids[step.name]}["{_text(step.name)}"]'
            elif len(steps) == 1 and container.parent is None:
                yield from inside(step, indent)
            else:
                yield f'{indent}subgraph {ids[step.name]}["{_text(step.name)}"]'
                yield from inside(step, indent + "  ")
                yield f"{indent}end"
        for step in steps:
            yield from (
                f"{indent}{ids[need]} {'-.->' if need in step.after else '-->'} {ids[step.name]}" for need in step.why
            )
        if container.kind not in ("parallel", "graph", "case"):
            yield from (f"{indent}{ids[first.name]} --> {ids[then.name]}" for first, then in pairwise(steps))

    yield "flowchart LR"
    yield from inside(outline.steps[0], "  ")


def _text(name: str) -> str:
    return re.sub(r"[^\w /.,\[\]-]", lambda found: f"#{ord(found[0])};", name)
