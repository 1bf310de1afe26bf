"""Unfinished work that a database holds, and that the repository does not have on record as unfinished there.

The repository may be new or restored, or the database a backup or a copy from the middle of a load.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.databases.base import DatabaseError, Impatient, Watcher
from loadplan.databases.marks import write_marks
from loadplan.databases.receipts import NoReceiptError
from loadplan.model.errors import RefusedError, some
from loadplan.operations.runs.commands import choices, listed, restart_again, run_command
from loadplan.operations.runs.database_identity import shares_database
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.load_marks import CLOSED, FINISHED, OPEN, PASSED_OVER, OpenWork, read_open_work
from loadplan.operations.runs.signatures import Signer, code_digest
from loadplan.operations.runs.targets import TargetDatabase
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.databases import RunDatabases
from loadplan.repository.records import Instance


class UnrecordedWork:
    def __init__(self, workspace: Workspace, launch: Launch, target: TargetDatabase, watcher: Watcher) -> None:
        self.workspace, self.launch, self.target, self.watcher = workspace, launch, target, watcher
        self.reader = WorkloadReader.of(workspace, launch)

    def check(self, found: dict[str, OpenWork]) -> dict[str, str]:
        """Raises if the run would repeat some of it. Returns the owners whose marks are to be closed, with why."""
        repository, launch, closing = self.workspace.repository, self.launch, {}
        for owner, work in found.items():
            instance = repository.instance(RunDatabases(repository.store).instance_of(owner))
            if instance and instance.id == launch.instance.id:
                continue
            if instance and instance.abandoned_by:
                closing[owner] = PASSED_OVER
            elif instance and instance.is_open and shares_database(repository, instance, launch):
                continue  # the repository's own rules apply
            elif instance and not instance.is_open and not self._has_marked_its_end(instance, owner):
                closing[owner] = FINISHED
            elif repeated := self._repeated(work, instance):
                if launch.passes_over:
                    closing[owner] = PASSED_OVER
                elif owner in read_open_work(self.workspace.pool[self.target.connection], self.watcher):
                    raise self._refusal(work, instance, repeated)  # it has not just finished
        return closing

    def close(self, reasons: dict[str, str]) -> None:
        """Receipts stay: their run may have yet to be recovered."""
        marks = {CLOSED + owner: reason for owner, reason in reasons.items()}
        old = (*marks, *(OPEN + owner for owner in reasons))
        with suppress(DatabaseError, NoReceiptError):
            database = self.workspace.pool[self.target.connection]
            write_marks(database, Impatient(1), marks, lambda token: token.startswith(old))

    def _has_marked_its_end(self, instance: Instance, owner: str) -> bool:
        """If not, its marks are only left over from a process that died at the very end."""
        rows = RunDatabases(self.workspace.repository.store).of(instance.id)
        since = min((row.run for row in rows if row.owner == owner), default=0)
        rows = [row for row in rows if row.run >= since and row.dates_origin]
        return any(
            (row.context, row.connection) == self.target.key or row.address == self.target.address for row in rows
        )

    def _repeated(self, work: OpenWork, instance: Instance | None) -> list[Loader]:
        """The run's loaders that would add the rows of that work again."""
        launch = self.launch
        signer = Signer(launch.instance.project, launch.engine.tree)
        steps = {step.name: step for step in launch.engine.tree.steps() if step.name in launch.programs.steps}

        def is_signed(name: str, values: dict[str, str]) -> bool:
            step, program = steps[name], launch.programs.steps[name]
            return signer.signature(step, program, code_digest(step, program.text), values) in work.signatures

        if not instance and not any(is_signed(name, {}) for name in steps):  # spares reading their tables
            return []
        same = {each for each in self._own.remaining if each.name in steps and is_signed(each.name, dict(each.values))}
        same.update(self._edited_since(work, instance) if instance else ())
        return [loader for loader in self._doubling() if loader in same]

    def _edited_since(self, work: OpenWork, instance: Instance) -> Iterator[Loader]:
        """The instance's history knows its steps under other code and names too."""
        launch = self.launch
        # Its tables are compared as those of this run's database.
        if old := self.reader.of_instance(instance, replace(instance.arguments, db=launch.instance.arguments.db)):
            signer = Signer(instance.project, old.tree)
            for theirs, twins in old.twins_in(self._own).items():
                for twin in (each for each in twins if theirs.name in old.work and each.name in launch.programs.steps):
                    program = launch.programs.steps[twin.name]
                    if any(signer.signature(theirs.step, program, code, {}) in work.signatures for code in theirs.code):
                        yield twin

    @cached_property
    def _own(self) -> Workload:
        return self.reader.of_launch(self.launch)

    def _doubling(self) -> Iterator[Loader]:
        """Not those whose tables the run replaces first, nor those that a kept value's mark speaks for."""
        readers = {name for use in self.launch.kept.values() if use.is_bound for name in use.readers}
        replaced: set[Key] = set()
        selected: set[Key] = set()  # filled by a kept value
        for loader in self._own.remaining:
            effect = loader.effect
            if loader.name in readers or not selected.isdisjoint(effect.sources):
                selected |= effect.writes
            elif effect.is_unseen or (effect.doubles and not effect.appends <= replaced):
                yield loader
            replaced |= effect.replaces

    def _refusal(self, work: OpenWork, instance: Instance | None, repeated: list[Loader]) -> RefusedError:
        launch, target = self.launch, self.target
        tables = sorted({str(table) for loader in repeated for table in loader.effect.appends})
        risk = f"{some([each.name for each in repeated])} could load the same rows twice"
        risk += f" into {listed(tables)}" if tables else ""
        if instance and target.is_override:
            problem = (
                f"{target} was copied while instance {instance.id} of {instance.plan} was unfinished, so {risk}. "
                "Copy it again when no load is unfinished."
            )
        elif instance:
            problem = (
                f"{target} holds only a part of instance {instance.id} of {instance.plan}, as a backup from the middle "
                f"of that load would, so {risk}. Restore a backup from a time when no load was unfinished."
            )
        else:
            problem = (
                f"{target} holds a part of a load that has not finished ({work.description or 'running or cut off'}), "
                f"so {risk}. This repository has no record of that load. "
                "If another folder or repository has, finish the load from there with 'loadplan restart'."
            )
        again = f"{run_command(launch.instance)} --fresh"
        if launch.after:
            again = f"{restart_again(launch.instance, launch.options)} --force"
        lines = [(again, "once you have deleted that load's rows, or if they do no harm")]
        return RefusedError(choices(problem, lines, "Or"))
