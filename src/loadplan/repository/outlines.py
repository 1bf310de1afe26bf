"""The repository's verbs behind the views that bear ODI's names."""

import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any

from msgspec import Struct

from loadplan.model.tree import ROOT, Step, Tree
from loadplan.repository.records import Instance
from loadplan.repository.scoped import Scoped


class Aliases(Struct):
    """The names that things had before they were imported, by ours."""

    plans: Mapping[str, str]
    scenarios: Mapping[str, tuple[str, str]]  # with the version
    contexts: Mapping[str | None, str]
    variables: Mapping[str, str]


class Result(Struct, frozen=True):
    status: str  # ODI's letter
    return_code: str | None
    message: str | None


class Outlines(Scoped):
    def record(self, instance: Instance, tree: Tree, aliases: Aliases) -> None:
        """Of the tree that the instance has stored."""
        arguments = instance.arguments
        with self.store.transaction():
            digest = self._rows("tree_of_instance", id=instance.id)[0][0]
            outline = int(sha256(f"{digest} {self.project}".encode()).hexdigest()[:15], 16)
            if found := self._rows("root_of_outline", outline=outline):
                root = found[0][0]
            else:
                root = (numbers := self._number(tree))[ROOT]
                self.store.send_many("add_outline_step", ((outline, *row) for row in _rows(tree, numbers, aliases)))
            title = aliases.plans.get(instance.plan, instance.plan)
            context = aliases.contexts.get(instance.context, instance.context)
            place = (instance.id, self.project, outline, None if arguments.kind == "scenario" else root)
            self.store.send("save_outlined", (*place, title, context, arguments.session_name))

    def _number(self, tree: Tree) -> dict[str, int]:
        known = dict(self._rows("step_numbers", plan=tree.plan))
        new = ((self.project, tree.plan, key) for key in map(_key, tree.steps()) if key not in known)
        self.store.send_many("add_step_number", new)
        return dict(self._rows("step_numbers", plan=tree.plan))

    def run(self, instance: int, number: int) -> tuple[int, Result] | None:
        """Of a plan, with its number. 0 is the latest."""
        rows = self._rows("odi_run", instance=instance, run=number)
        return (rows[0][0], Result(*rows[0][1:])) if rows else None

    def session(self, number: int) -> tuple[int | None, Result] | None:
        """For a scenario that was started by itself: its instance, and how that stands after retries and restarts."""
        if rows := self._rows("odi_lone_run", session=number):
            return rows[0][0], Result(*rows[0][1:])
        return next(((None, Result(*row)) for row in self._rows("odi_session", session=number)), None)


def _key(step: Step) -> str:
    """A handler may share its name with a step, but no step's name has a line break."""
    return f"\n{step.name}" if step.kind == "exception" else step.name


def _rows(tree: Tree, numbers: dict[str, int], aliases: Aliases) -> Iterator[tuple[Any, ...]]:
    def row(step: Step, parent: int | None, ordinal: int) -> tuple[Any, ...]:
        title = re.sub(r"#\d+$", "", step.name) if tree.plan in aliases.plans else step.name  # ODI's may repeat
        scenario = aliases.scenarios.get(step.scenario or "", (step.scenario, None))
        variable = step.variable and aliases.variables.get(step.variable, step.variable)
        test = (step.condition.operator, ",".join(step.condition.operands)) if step.condition else (None, None)
        return (
            *(numbers[key := _key(step)], key[:200], key, parent, ordinal, title, step.kind, step.enabled, *scenario),
            *(step.restart, step.ignore_error, step.priority, round(step.timeout or 0), step.max_errors),
            *(",".join(step.keywords) or None, variable, *test),
        )

    yield row(tree.root, None, 0)
    yield from (row(handler, None, ordinal) for ordinal, handler in enumerate(tree.handlers.values()))
    for step in tree.steps():
        yield from (row(child, numbers[_key(step)], ordinal) for ordinal, child in enumerate(step.children))
