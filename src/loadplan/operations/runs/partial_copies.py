"""A copy that was made in the middle of a load has a part of its work, and no instance that could finish it there."""

from contextlib import suppress

from msgspec.structs import replace

from loadplan.databases.base import DatabaseError, Impatient
from loadplan.databases.marks import read_marks, write_marks
from loadplan.databases.receipts import NoReceiptError
from loadplan.model.errors import RefusedError
from loadplan.operations.runs.commands import choices, run_command
from loadplan.operations.runs.database_identity import PATIENCE_SECONDS, RUN_MARK, shares_database
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.targets import TargetDatabase
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.workspace import Workspace
from loadplan.repository.databases import RunDatabases
from loadplan.repository.records import Instance


def refuse_partial_copy(workspace: Workspace, launch: Launch) -> None:
    """For a new run under --db."""
    for target, _, instance, step in _repeated_work(workspace, launch):
        problem = (
            f"{target} was copied while instance {instance.id} of {instance.plan} was unfinished, so {step} could "
            "load its rows there twice. Copy it again when no load is unfinished."
        )
        line = f"{run_command(launch.instance)} --fresh", "run on this copy as it is"
        raise RefusedError(choices(problem, [line], "Or"))


def accept_partial_copy(workspace: Workspace, launch: Launch) -> None:
    """Under --fresh, so that later runs on the copy are not refused. The original's instance stays unfinished."""
    for target, mark, _, _ in _repeated_work(workspace, launch):
        with suppress(DatabaseError, NoReceiptError):
            write_marks(workspace.pool[target.connection], Impatient(PATIENCE_SECONDS), {}, mark.__eq__)


def _repeated_work(workspace: Workspace, launch: Launch) -> list[tuple[TargetDatabase, str, Instance, str]]:
    """Each with the mark of a failed run in another database, and a step that it may have finished by then."""
    repository, reader, found = workspace.repository, WorkloadReader(workspace, launch.options.db), []
    for target in (each for each in launch.targets if each.is_override and each.takes_marks):
        try:
            marks = read_marks(workspace.pool[target.connection], Impatient(PATIENCE_SECONDS), [RUN_MARK])
        except DatabaseError:  # its steps will say so
            continue
        for mark in marks:
            instance = repository.instance(RunDatabases(repository.store).failed_instance(mark.removeprefix(RUN_MARK)))
            if not instance or instance.abandoned_by:
                continue
            if instance.is_open and shares_database(repository, instance, launch):  # it holds the run back itself
                continue
            # Its tables are compared as those of the copy.
            if not (old := reader.of_instance(instance, replace(instance.arguments, db=launch.instance.arguments.db))):
                continue
            for ours, theirs in old.twins_in(reader.of_launch(launch)).items():
                if ours.name in old.work and any(each.effect.doubles or each.effect.is_unseen for each in theirs):
                    found.append((target, mark, instance, theirs[0].name))
                    break
    return found
