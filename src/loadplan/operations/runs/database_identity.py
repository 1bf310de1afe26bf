"""Whether a database is the one in which an instance did its work. An address alone cannot tell.

A run that can be restarted swaps its receipts for one mark when it ends. One that was cut off leaves its receipts.
Either moves with the data, so a replica or a moved file has them, and an empty database or an older backup does not.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from loadplan.compiler.compiler import Compiler
from loadplan.databases.base import DatabaseError, Impatient, Watcher
from loadplan.databases.marks import read_marks
from loadplan.databases.pool import Pool
from loadplan.model.errors import InvalidError, RefusedError, collecting, some
from loadplan.model.topology import UnresolvedError
from loadplan.operations.runs.commands import choices
from loadplan.operations.runs.launch import Launch, default_database
from loadplan.operations.runs.load_marks import CLOSED, PASSED_OVER, RUN, tokens_of
from loadplan.operations.runs.targets import TargetDatabase, target_for
from loadplan.operations.workspace import Workspace
from loadplan.repository.databases import FinishedSession, RunDatabase, RunDatabases
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository

PATIENCE_SECONDS = 10  # for a locked file


def shares_database(repository: Repository, instance: Instance, launch: Launch) -> bool:
    """Whether the launch may write a database that the stored instance has. True when unsure.

    A database is asked only if its address has changed.
    """
    rows = RunDatabases(repository.store).of(instance.id)
    if not rows or not launch.targets:  # of format 1, or with no database at all
        is_override = any(target.is_override for target in launch.targets)
        return instance.arguments.db == launch.instance.arguments.db or not is_override
    if {row.address for row in rows} & {target.address for target in launch.targets}:
        return True
    own = {target.key: target.address for target in launch.targets if not target.is_override}
    if any(is_relocated(repository, row, own.get((row.context, row.connection), "")) for row in rows):
        return True
    with closing(Pool()) as pool:
        return any(_may_have_moved(repository, instance, rows, target, pool) for target in launch.targets)


def is_relocated(repository: Repository, row: RunDatabase, address: str) -> bool:
    """Whether the connection's file has been moved to `address`, or copied there together with the repository.

    Marks cannot tell, since an instance that is done leaves none.
    """
    old, new, location = Path(row.address), Path(address), Path(repository.store.location)
    if row.is_override or old == new or not (old.is_absolute() and new.is_absolute() and new.exists()):
        return False
    if is_gone(row.address):
        return True
    folder = next((each for each in new.parents if location.is_relative_to(each)), None)
    if not folder or old.is_relative_to(folder):
        return False
    inner = new.relative_to(folder).parts
    return old.parts[-len(inner) :] == inner


def _may_have_moved(
    repository: Repository, instance: Instance, rows: list[RunDatabase], target: TargetDatabase, pool: Pool
) -> bool:
    # A copy has the same marks, so with --db only a file that has left its old place counts.
    rows = [row for row in rows if not (row.is_override or target.is_override) or is_gone(row.address)]
    same = [row for row in rows if (row.context, row.connection) == target.key]
    if not rows or not target.takes_marks:
        return bool(same)
    try:
        if read_marks(pool[target.connection], Impatient(PATIENCE_SECONDS), _prefixes(rows)):
            return True
    except DatabaseError:
        return bool(same)
    has_left_traces = (row.state == "marked" or _receipts(_sessions(repository, instance, row), row) for row in same)
    return bool(same) and not any(has_left_traces)


def is_gone(address: str) -> bool:
    """Whether it is the path of a file that has been moved or deleted."""
    return Path(address).is_absolute() and not Path(address).exists()


# Restarts


def check_databases(workspace: Workspace, launch: Launch, compiler: Compiler) -> None:
    """For a restart. It skips the finished steps, so each database must have what they did."""
    is_local = not launch.programs.routes
    launch.targets = _with_earlier_targets(workspace.repository, launch.instance, compiler, launch.targets, is_local)
    if not launch.passes_over:
        with collecting(launch.reasons):
            _refuse_copy(workspace.repository, launch, compiler)
        _refuse_other_database(workspace, launch)


def _refuse_copy(repository: Repository, launch: Launch, compiler: Compiler) -> None:
    """A copy has the same marks. Finishing the instance there would leave the original half loaded."""
    instance, given = launch.instance, launch.options.db
    if not given:
        return
    then, now = (default_database(compiler, instance.context, db) for db in (instance.arguments.db, given))
    used = {row.address for row in RunDatabases(repository.store).of(instance.id) if row.state != "unchanged"}
    if then and then != now and now not in used and not is_gone(then):
        mend = "If it is the same database under another address, add --force."
        raise RefusedError(f"instance {instance.id} did its earlier work in {then}, and --db names another. {mend}")


def lost_work(workspace: Workspace, instance: Instance, compiler: Compiler) -> str | None:
    """Why its restart would be refused, as after a restore. None if the databases have its work, or cannot be asked."""
    repository = workspace.repository
    is_local = not any(each.agent for each in repository.sessions(instance.id))
    with suppress(DatabaseError, InvalidError):
        for target in _with_earlier_targets(repository, instance, compiler, [], is_local):
            if problem := missing_work(repository, instance, target, workspace.pool, Impatient(1)):
                return problem
    return None


def _with_earlier_targets(
    repository: Repository, instance: Instance, compiler: Compiler, known: list[TargetDatabase], is_local: bool
) -> list[TargetDatabase]:
    """The remaining steps may not use all the databases that the finished steps have."""
    targets = {target.key: target for target in known}
    for row in RunDatabases(repository.store).of(instance.id):
        if not (target := targets.get((row.context, row.connection))):
            try:
                connection = compiler.programs.topology(row.context or None).connection(row.connection)
            except (UnresolvedError, InvalidError):  # nothing that remains can use it
                continue
            target = targets[row.context, row.connection] = target_for(compiler, row.context or None, connection)
            target.is_local = is_local
        target.is_override = row.is_override  # the instance stays with the kept values that it began with
        if row.state == "marked":
            target.is_certain = target.is_local = True
        elif row.state is None and _receipts(_sessions(repository, instance, row), row):
            target.is_certain = True
    return list(targets.values())


def _refuse_other_database(workspace: Workspace, launch: Launch) -> None:
    instance, repository, pool = launch.instance, workspace.repository, workspace.pool
    for target in launch.targets:
        try:
            problem = missing_work(repository, instance, target, pool, Impatient(PATIENCE_SECONDS))
        except DatabaseError as error:
            cause = launch.secrets.mask(str(error))
            raise RefusedError(
                f"cannot tell whether {target} has the work of instance {instance.id}: {cause}\n"
                "Restart once the database can be reached. If that can never be, add --force."
            ) from None
        if problem:
            from loadplan.operations.runs.abandoning import leaving_choice

            problem += (
                ", so a restart could skip steps that never ran there. Point the connection at the database that has "
                "that work. If the repository was restored, a run that it does not know may have finished the load. "
                "If this database has that work and none of the remaining steps' rows, add --force."
            )
            lead = "If it has none of the load or all of it, leave the instance, and then run the plan anew"
            raise RefusedError(choices(problem, [leaving_choice(workspace, instance)], lead))


def missing_work(
    repository: Repository,
    instance: Instance,
    target: TargetDatabase,
    pool: Pool,
    watcher: Watcher,
    *,
    is_pruned: bool = True,
) -> str | None:
    """Why the database may lack some of the instance's finished work. Raises DatabaseError if it cannot be read.

    An instance that is done removes its traces. Without `is_pruned`, its last run has not come to that.
    """
    rows = RunDatabases(repository.store).of(instance.id)
    done = [row.run for row in rows if row.is_done and (is_pruned or row.run < rows[-1].run)]
    rows = [
        replace(row, state="unmarked") if row.run <= max(done, default=0) and row.state != "unchanged" else row
        for row in rows
    ]
    rows = [row for row in rows if (row.context, row.connection) == target.key and row.state != "unchanged"]
    sessions = {row: _sessions(repository, instance, row) for row in rows}
    if not (rows := [row for row in rows if row.state or sessions[row]]):
        return None
    receipts = {row: _receipts(sessions[row], row) for row in rows if row.state is None}
    has_moved = rows[-1].address != target.address
    can_ask = target.takes_marks and (has_moved or any(row.state == "marked" or receipts.get(row) for row in rows))
    found = {}
    try:
        found = read_marks(pool[target.connection], watcher, _prefixes(rows)) if can_ask else {}
    except DatabaseError:
        if target.is_local:  # or it may be one that only agents can reach
            raise
        can_ask = False
    if any(found.get(CLOSED + row.owner) == PASSED_OVER for row in rows):
        return f"a run with --fresh has passed over instance {instance.id} in {target}"
    tokens = {"-".join(token.split("-")[:2]) for token in found}
    for row in (row for row in rows if can_ask and RUN + row.owner not in found):
        steps = [step for token, step in receipts.get(row, {}).items() if token not in tokens]
        if row.state == "marked" or steps:
            work = f"what {some(steps)} did in" if steps else "the work of"
            return f"{target} has no trace of {work} run {row.run} of instance {instance.id}"
    if has_moved and not found:
        return (
            f"instance {instance.id} did its earlier work in {rows[-1].address}, and {target} may be another database"
        )
    return None


def _sessions(repository: Repository, instance: Instance, row: RunDatabase) -> list[FinishedSession]:
    if row.state is not None:
        return []
    sessions = RunDatabases(repository.store).finished_sessions(instance.id, row.run)
    return [
        each for each in sessions if row.connection in (each.connection, each.checkpoint and each.checkpoint.connection)
    ]


def _receipts(sessions: Iterable[FinishedSession], row: RunDatabase) -> dict[str, str]:
    """The tokens of the sessions that have left a receipt, with their steps. A flow's last task may have failed."""
    return {
        last.token: each.step
        for each in sessions
        if each.is_whole
        and (last := each.checkpoint)
        and last.transaction is not None
        and last.database == row.address
        and (each.rows or not last.part)
    }


def _prefixes(rows: Iterable[RunDatabase]) -> Iterator[str]:
    for owner in dict.fromkeys(row.owner for row in rows):
        yield from tokens_of(owner)
