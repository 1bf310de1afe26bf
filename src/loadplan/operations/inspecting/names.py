"""The names in a project, for a shell to complete. It compiles nothing, writes nothing and calls no server."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from loadplan.model.errors import LoadplanError
from loadplan.model.project import Catalog, find_project
from loadplan.model.specs import StepSpec
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Instance
from loadplan.repository.searching import Filter, Search

RECENT_RUNS = 20


class Names(Workspace):
    def __init__(self, folder: str | None) -> None:
        super().__init__(Path(folder).expanduser().resolve() if folder else find_project(Path.cwd()) or Path.cwd())

    def recover(self) -> None:
        """That is left to a command which was really entered."""

    def examples(self) -> list[str]:
        from loadplan.operations.scaffold import examples

        return examples()

    def plans(self) -> list[str]:
        return list(self.checkout.plan_files)

    def scenarios(self, target: str | None = None) -> list[str]:
        """Those of `target`, if it is a folder."""
        if target and target not in self.checkout.plan_files and Path(target).is_dir():
            return list(Catalog(self.checkout, [Path(target).resolve()], only_scenarios=False).files)
        return list(self.checkout.scenarios.files)

    def contexts(self) -> list[str]:
        return list(self.checkout.spec.contexts)

    def kept_variables(self) -> list[str]:
        from loadplan.operations.runs.value_origins import declared_variables

        return [name for _, name in declared_variables(self.checkout)]

    def connections(self) -> list[str]:
        spec = self.checkout.spec
        return [*spec.connections, *(name for each in spec.contexts.values() for name in each.connections)]

    def agents(self) -> list[str]:
        """Logical and physical."""
        spec = self.checkout.spec
        routes = [*spec.agents.items(), *(route for each in spec.contexts.values() for route in each.agents.items())]
        return [name for logical, physical in routes for name in (logical, *physical)]

    def instances(self) -> list[str]:
        """The plans that have run, then the latest numbers."""
        if self.is_on_postgresql:
            return self.plans()
        recent = Search(self.repository.store).runs(Filter(self.project), None, RECENT_RUNS)
        return [*sorted(self.repository.plans(self.project)), *(str(each.run.instance_id) for each in recent)]

    def steps(self, ref: str) -> list[str]:
        """Those of the instance, and those that the plan's file names."""
        instance = self._local_instance(ref)
        ran = self.repository.steps(self.repository.latest_run(instance)) if instance else []
        written = self.checkout.plan(ref).steps if ref in self.checkout.plan_files else []
        return [*(step.name for step in ran), *self._named_in(written)]

    def _local_instance(self, ref: str) -> Instance | None:
        with suppress(LoadplanError):
            return None if self.is_on_postgresql else self.instance(ref)
        return None

    def _named_in(self, steps: Iterable[StepSpec | str]) -> Iterator[str]:
        from loadplan.compiler.selectors import glob

        for step in steps:
            if isinstance(step, str):
                yield from glob(step, self.scenarios())
                continue
            if name := step.name or step.run or step.plan:
                yield name
            yield from self._named_in(step.children())
