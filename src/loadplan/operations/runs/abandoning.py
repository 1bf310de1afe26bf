"""Whether the next run would lose an instance's rows, or load them twice, once that instance is abandoned."""

from collections.abc import Iterator
from typing import NamedTuple

from loadplan.model.errors import RefusedError, some
from loadplan.operations.runs.commands import choices, finish_command
from loadplan.operations.runs.consumed_input import InputFlow
from loadplan.operations.runs.holds import standing_of
from loadplan.operations.runs.repeated_appends import executions_of, past_executions
from loadplan.operations.runs.unloaded_rows import describe_follower, loads_of_staged_rows
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository


class Harm(NamedTuple):
    problem: str
    repair: str  # what a person can do against it by hand
    is_loss: bool


class Harms(list[Harm]):
    @property
    def has_loss(self) -> bool:
        return any(each.is_loss for each in self)

    @property
    def condition(self) -> str:
        return f"only after you have {', and '.join(each.repair for each in self)}"

    def added_to(self, problem: str) -> str:
        return " ".join([problem, *(each.problem for each in self)]).lstrip()

    def abandon_choice(self, instance: Instance) -> tuple[str, str]:
        command = f"loadplan abandon {instance.id}"
        return (f"{command} --force", self.condition) if self else (command, "give up its remaining steps")


class Abandoning:
    """Its answers are kept, so that asking again inside a transaction is quick."""

    def __init__(self, reader: WorkloadReader) -> None:
        self._reader = reader
        self._known: dict[tuple[Workload, ...], Harms] = {}

    def harms(self, instance: Instance) -> Harms:
        reader = self._reader
        if not (own := reader.of_instance(instance)) or not own.finished:
            return Harms()
        later = reader.since(instance)
        if (key := (own, *later)) not in self._known:
            harms = Harms()
            if plan := reader.of_present_plan(instance):
                harms += (*_lost_rows(own, later), *_doubled_rows(reader.workspace.repository, own, later, plan))
            self._known[key] = harms
        return self._known[key]


def refuse_harmful_abandon(workspace: Workspace, instance: Instance) -> None:
    if harms := Abandoning(WorkloadReader(workspace)).harms(instance):
        finish = finish_command(workspace.repository, instance), "finish it, which loads each row once"
        raise RefusedError(choices(harms.added_to(""), [finish, harms.abandon_choice(instance)]))


def _lost_rows(own: Workload, later: list[Workload]) -> Iterator[Harm]:
    standing = standing_of(own, later)
    finished = {each.name for each in standing.finished}
    ran = finished | {each.name for each in standing.undone}
    for loader, (follower, table) in loads_of_staged_rows(own.tree.root, own.loaders, ran, with_guarded=True):
        if loader in standing.undone and follower.name in finished:
            staged = some(map(str, loader.effect.inputs))
            problem = (
                f"{loader.name} has not loaded the rows in {staged}, and the next run would lose them: "
                f"{follower.name}, which {describe_follower(follower, table)}, has run."
            )
            yield Harm(problem, f"loaded the rows in {staged} yourself", is_loss=True)
            return


def _doubled_rows(repository: Repository, own: Workload, later: list[Workload], plan: Workload) -> Iterator[Harm]:
    flow = InputFlow(plan)
    earlier = past_executions(repository, [own, *later], flow, counts_unfinished=True)
    earlier = [each._replace(takes_rows=each.takes_rows and each.workload is own) for each in earlier]
    if repeat := flow.first_repeat(earlier, executions_of(plan.remaining, plan, plan)):
        loader, targets = repeat.first.loader, some(sorted(map(str, repeat.first.loader.effect.appends)))
        problem = (
            f"{loader.name} has appended rows to {targets}, and the next run would append them again: "
            f"{repeat.missing.name}, which {describe_follower(repeat.missing, repeat.table)}, has not run."
        )
        yield Harm(problem, f"deleted from {targets} what {loader.name} added", is_loss=False)
