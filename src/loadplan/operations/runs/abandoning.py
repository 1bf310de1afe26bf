"""Whether the next run would lose an instance's rows, or load them twice, once that instance is abandoned."""

from collections.abc import Iterator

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

Harm = tuple[str, str]  # what would happen, and what a person can do against it by hand


def refuse_harmful_abandon(workspace: Workspace, instance: Instance) -> None:
    reader, repository = WorkloadReader(workspace), workspace.repository
    if not (own := reader.of_instance(instance)) or not own.finished or not (plan := reader.of_present_plan(instance)):
        return
    later = reader.since(instance)
    if harms := [*_lost_rows(own, later), *_doubled_rows(repository, own, later, plan)]:
        repairs = ", and ".join(repair for _, repair in harms)
        lines = [
            (finish_command(repository, instance), "finish it, which loads each row once"),
            (f"loadplan abandon {instance.id} --force", f"only after you have {repairs}"),
        ]
        raise RefusedError(choices(" ".join(problem for problem, _ in harms), lines))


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
            yield problem, f"loaded the rows in {staged} yourself"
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
        yield problem, f"deleted from {targets} what {loader.name} added"
