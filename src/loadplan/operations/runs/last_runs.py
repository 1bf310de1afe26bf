"""When each step of a plan has last run: in the plan, in a selection or alone."""

from functools import cached_property
from typing import NamedTuple

from loadplan.operations.runs.append_history import MAX_INSTANCES, History, by_instance, is_part
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.repeated_appends import executions_of, whole_plans
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.repository.records import Instance
from loadplan.repository.unfinished import places_since


class LastRun(NamedTuple):
    session: int
    instance: Instance
    step: str  # its name there


class LastRuns:
    """For one launch. Code and history are read only when asked for."""

    def __init__(self, reader: WorkloadReader, launch: Launch, own: Workload) -> None:
        self._reader, self._launch, self._own = reader, launch, own

    @cached_property
    def _history(self) -> History:
        places = places_since(self._reader.workspace.repository, self._own.instance.project, None)
        return by_instance(each for each in sorted(places) if each[0] != self._own.instance.id)

    def plans(self) -> list[tuple[Workload, dict[str, Loader]]]:
        """The whole plans that it is a part of, each with the launch's loaders by their names there."""
        own = self._own
        loaders = list(dict.fromkeys((*own.finished, *own.remaining)))
        if not is_part(own.instance):
            return [(own, {each.name: each for each in loaders})]
        return [
            (plan, {each.step.name: each.loader for each in executions_of(loaders, own, plan) if each.step})
            for plan in (whole_plans(self._reader, self._launch, own, self._history) if loaders else ())
        ]

    def of(self, step: Loader, plan: Workload) -> LastRun | None:
        """Of a step of one of those plans. Only runs that committed all their work count."""
        file = step.file or step.step.place.file
        numbers = [number for number, files in self._history.items() if file in files][-MAX_INSTANCES:]
        instances = filter(None, map(self._reader.workspace.repository.instance, numbers))
        found = (
            LastRun(work.session, other.instance, each.loader.name)
            for other in filter(None, (self._reader.beside(self._launch, instance) for instance in instances))
            for each in executions_of(other.finished, other, plan)
            if each.step is step and (work := other.work.get(each.loader.name)) and work.is_whole
        )
        return max(found, key=lambda each: each.session, default=None)
