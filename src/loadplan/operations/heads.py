"""What a plan's file says besides its steps. It is read once for each content that it has."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from loadplan.model.composing import parse_yaml
from loadplan.model.decoding import decode
from loadplan.model.documents import Node, read_text
from loadplan.model.errors import InvalidError, Mistake, Mistakes, Place
from loadplan.model.project import ProjectFiles
from loadplan.model.specs import PlanSpec, StepSpec
from loadplan.operations.workspace import Workspace


class Head(NamedTuple):
    spec: PlanSpec  # without its steps
    includes: list[tuple[str, int | None, Place]]  # plans, and the versions that they are pinned to
    schedules: list[dict[str, Node]]
    mistake: Mistake | None  # the first that the file shows by itself


def folder_of(plan: str) -> str:
    return plan.rpartition("/")[0]


def runnable_files(workspace: Workspace) -> ProjectFiles:
    """An execution repository runs its current version, whatever a checkout says."""
    if workspace.is_checkout and workspace.repository.is_execution():
        with suppress(InvalidError):  # it has none yet
            return workspace.version_files(None)
    return workspace.files


def head_of(files: ProjectFiles, plan: str) -> Head:
    """As much as can be read: a plan's mistakes are for `check` and `run` to tell."""
    file = files.plan_files[plan]
    return _head(file, read_text(files.folder / file, file, Mistakes()) or "")


@lru_cache(maxsize=4096)
def _head(file: str, text: str) -> Head:
    mistakes = Mistakes()
    plan = decode(parse_yaml(text, Place(file), mistakes), PlanSpec, file, mistakes)
    steps = _all_steps([*plan.steps, *(step for handler in plan.exceptions.values() for step in handler)])
    includes = [(str(step.plan), step.version, step.place("plan")) for step in steps if step.plan]
    listed = node.value if (node := plan.node("schedules")) and isinstance(node.value, list) else []
    kept = {key: getattr(plan, key) for key in ("description", "enabled", "variables", "log_level", "context")}
    schedules = [each.value for each in listed if isinstance(each.value, dict)]
    return Head(PlanSpec.at(plan.place(), **kept), includes, schedules, min(mistakes.found, default=None))


def _all_steps(steps: list[StepSpec]) -> Iterator[StepSpec]:
    for step in steps:
        yield step
        yield from _all_steps([each for each in step.children() if isinstance(each, StepSpec)])
