"""Under --db, a load's target and the record of what it has taken must both be in the database that --db names."""

from collections.abc import Iterator

from loadplan.compiler.lineage.names import Key, database_of
from loadplan.model.errors import RefusedError
from loadplan.model.topology import MEMORY, Topology
from loadplan.operations.runs.input_consumers import Staging, own_inputs_consumed
from loadplan.operations.runs.launch import Launch, other_database
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader
from loadplan.operations.workspace import Workspace


def refuse_split_load(workspace: Workspace, launch: Launch) -> None:
    """A project without connections has no other runs that could miss or repeat rows."""
    files, context = workspace.files, launch.instance.context
    if not (Topology(files.spec, files.home, context).connection_names and other_database(workspace, launch)):
        return
    given = Topology(files.spec, files.home, context, launch.options.db or launch.instance.arguments.db).connection()
    for problem in _problems(workspace, launch, {database_of(given), MEMORY}):
        fix = "Add a context to loadplan.yaml that names a copy of each, and run with --context in place of --db."
        fix += " If --db is the project's own database under another address, add --force." if launch.after else ""
        raise RefusedError(f"{problem} {fix}")


def _problems(workspace: Workspace, launch: Launch, inside: set[str]) -> Iterator[str]:
    own = WorkloadReader.of(workspace, launch).of_launch(launch)
    consumed = [(loader, table) for loader, table in _consumed(own.loaders) if loader.name in own.open_steps]
    outside = "outside the database that --db names, so the next run without --db"
    for loader, table in consumed:
        if table.database not in inside:
            yield f"{loader.step.place}: {loader.name} would change the input {table} {outside} could miss rows."
    staging, tables = Staging(own.loaders), {table for _, table in consumed}
    by_value = {name for use in launch.kept.values() if use.is_bound for name in use.readers}
    takers = (each for each in own.loaders if each.name in by_value or tables & (each.effect.sources | each.limits))
    loading = by_value | {step.name for each in takers for step in staging.chain(each) if step.effect.merges}
    unseen = {
        each.name for each in own.remaining if each.effect.is_unseen and each.step.kind not in ("shell", "python")
    }
    for target in (each for each in launch.targets if each.is_certain and database_of(each.connection) not in inside):
        for step in (each for each in own.tree.root.walk() if each.name in target.steps):
            if step.name in loading:
                yield f"{step.place}: {step.name} would load {target} {outside} would load the same rows again."
            if step.name in unseen:
                yield f"{step.place}: {step.name} may change input in {target} {outside} could miss rows."


def _consumed(loaders: list[Loader]) -> Iterator[tuple[Loader, Key]]:
    """The steps that clear, mark or move a table or file whose rows, from before the run, a step goes by."""
    found: dict[Key, int] = {}  # with the position of its first reader
    replaced: set[Key] = set()
    for at, loader in enumerate(loaders):
        effect, refreshed = loader.effect, {table for _, table in loader.refreshed_limits}
        for table in ((effect.sources | loader.limits) - replaced - effect.writes) | refreshed:
            found.setdefault(table, at)
        replaced |= effect.replaces
    limits = {table for each in loaders for table in each.limits - (each.effect.writes - each.effect.positions)}
    for at, loader in enumerate(loaders):
        effect = loader.effect
        removed = {table for table in effect.deletes if found.get(table, at) < at}
        changed = (effect.updates - effect.upserts) | effect.positions | (effect.writes & limits)
        yield from ((loader, t) for t in sorted(removed | (changed & found.keys()) | own_inputs_consumed(loader)))
