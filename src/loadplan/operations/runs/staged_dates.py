"""A selection or a lone scenario may append rows that an earlier run has staged. They belong to that run's date."""

from collections.abc import Iterator

from msgspec.structs import replace

from loadplan.operations.runs.dated_steps import DatedStep, DatedSteps
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.repeated_appends import whole_plans
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.repository.unfinished import recent_instances

_INSTANCES = 3  # of each plan and scenario, among which the staging is looked for


def staged_steps(reader: WorkloadReader, launch: Launch, own: Workload) -> Iterator[DatedStep]:
    """As the whole plan marks them, each under the launch's name for it."""
    if not any(each.effect.repeats and each.effect.sources for each in own.remaining):
        return
    for plan in whole_plans(reader, launch, own, {}):
        steps, twins = DatedSteps(plan), plan.twins_in(own)
        for step in (each for each in steps.dated() if each.doubled and each.loader in twins):
            stagers = [each for each in step.chain if each.reads & steps.dates and each not in twins]
            found = {each: _last_run(reader, launch, plan, each) for each in stagers}
            days = {theirs.values.get("load_date") if theirs else None for theirs in found.values()}
            if len(days) == 1 and (day := days.pop()):
                chain = [found.get(each) or each for each in step.chain]
                tables = {table: steps.digests(table, chain) for table in step.tables}
                yield DatedStep(
                    twins[step.loader][0],
                    tables,
                    step.doubled,
                    chain,
                    day,
                    is_chosen=step.is_chosen,
                    deletes_first=step.deletes_first,
                )


def _last_run(reader: WorkloadReader, launch: Launch, plan: Workload, stager: Loader) -> Loader | None:
    """None if another step has filled its table since."""
    repository, own = reader.workspace.repository, launch.instance
    names = repository.plans(own.project)
    numbers = {each for name in names for each in recent_instances(repository, replace(own, plan=name), _INSTANCES)}
    for instance in filter(None, map(repository.instance, sorted(numbers - {own.id}, reverse=True))):
        other = reader.beside(launch, instance)
        if other and (writers := [each for each in other.finished if each.effect.writes & stager.effect.writes]):
            return next((each for each in plan.twins_in(other).get(stager, ()) if each in writers), None)
    return None
