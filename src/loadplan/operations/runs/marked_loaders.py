"""A loader that is marked done without having run misses its rows for good, once their input is consumed."""

from collections.abc import Collection, Iterator
from contextlib import closing

from loadplan.compiler.lineage.names import Key, database_of
from loadplan.databases.base import DatabaseError, Impatient
from loadplan.databases.inquiry import Inquiry
from loadplan.model.errors import RefusedError, some
from loadplan.model.states import MARKABLE, UNKNOWN_OUTCOME
from loadplan.operations.runs.commands import choices, finish_command, mark_command
from loadplan.operations.runs.dated_steps import date_variables
from loadplan.operations.runs.holds import overlaps
from loadplan.operations.runs.unloaded_rows import describe_follower, followers_by_reader, loads_of_staged_rows
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Instance
from loadplan.sql.placeholders import quote_identifier


def refuse_skipped_loader(workspace: Workspace, instance: Instance, step: str) -> None:
    """Before a step is marked done."""
    reader, repository = WorkloadReader(workspace), workspace.repository
    if not (own := reader.of_instance(instance)):
        return
    skipped = {each.name for top in own.tree.root.walk() if top.name == step for each in top.walk()}
    records = repository.steps(repository.latest_run(instance))
    unknown = {each.name for each in records if each.state.return_code == UNKNOWN_OUTCOME}
    missing = {each.name for each in records if each.state.status in MARKABLE} & skipped
    on = {each.name for each in own.finished} | ({each.name for each in own.remaining} - missing)
    found = {
        loader: cause
        for loader, cause in _consumed_loads(own, on, missing)
        if loader.name in missing - unknown and loader in own.remaining
    }
    later = overlaps(own, reader.since(instance)) if found else {}
    for loader, cause in found.items():
        run = later.get(loader)
        if run and not run.differs_in and (run.work.is_whole or loader.name in run.by.marked):
            continue
        if not has_its_rows(reader, own, loader):
            problem = f"{loader.name} has not loaded its rows. Without it they would be lost, since {cause}."
            targets = some(sorted(map(str, loader.effect.writes))) or "its target"
            lines = [
                (finish_command(repository, instance), f"run {step}, once the error is fixed"),
                (f"{mark_command(instance, step)} --force", f"if you have put them in {targets}, or do not want them"),
            ]
            raise RefusedError(choices(problem, lines))


def restaged_loaders(own: Workload, repeated: Collection[str]) -> dict[Loader, Loader]:
    """The marked loaders whose input these steps fill again, each with the first step that does."""
    found: dict[Loader, Loader] = {}
    fillers: list[Loader] = []
    for loader in own.loaders:
        effect = loader.effect
        if loader.name in repeated and loader.name not in own.marked:
            fillers.append(loader)
        elif loader.name in own.marked and (effect.is_unseen or effect.writes - effect.clears):
            for filler in fillers:
                filled = filler.effect.writes - filler.effect.clears
                if filled & effect.sources or filler.effect.is_unseen or (filled and effect.is_unseen):
                    found[loader] = found.get(filler, filler)
                    fillers.append(loader)
                    break
    return found


def lost_by_repeat(own: Workload, repeated: Collection[str]) -> Iterator[tuple[Loader, Loader, str]]:
    """Those of `restaged_loaders` whose new rows no later run would take, each with its filler and the reason."""
    if restaged := restaged_loaders(own, repeated):
        missing = {each.name for each in restaged}
        on = {each.name for each in (*own.finished, *own.remaining)} - missing
        for loader, cause in _consumed_loads(own, on, missing):
            if loader in restaged:
                yield loader, restaged[loader], cause


def _consumed_loads(own: Workload, on: set[str], missing: set[str]) -> Iterator[tuple[Loader, str]]:
    """The steps whose rows no later run takes again if the steps `on` run, each with the reason."""
    root, loaders = own.tree.root, own.loaders
    pairs = list(loads_of_staged_rows(root, loaders, on, with_guarded=True))
    followers = followers_by_reader(root, loaders, on | missing)
    staged = {table for each in loaders for table in each.effect.replaces - each.effect.clears}
    for loader in (each for each in loaders if each.effect.merges):
        pairs += ((loader, each) for each in followers[loader.name] if each[1] not in staged & {*loader.effect.inputs})
    for loader, (follower, table) in pairs:
        if follower.name in on:
            yield loader, f"{follower.name} {describe_follower(follower, table)}"
    dates, replaced = date_variables(own.tree), {table for each in loaders for table in each.effect.replaces}
    by_date: set[Key] = set()
    for loader in loaders:
        effect = loader.effect
        inputs = [table for table in effect.inputs if table in by_date]
        if inputs and effect.merges:
            yield loader, f"the next date's run replaces {inputs[0]}"
        if inputs or dates & loader.selects_by:
            by_date |= (effect.writes - effect.clears) & replaced
    # Likewise for a watermark in a kept variable.
    binders = (each for each in root.walk() if each.name not in missing)
    kept = {name for each in binders for name in each.binds} & {name for _, _, name in own.advances | own.advanced}
    chosen: dict[Key, set[str]] = {}
    for loader in loaders if kept else ():
        effect = loader.effect
        names = (kept & loader.selects_by).union(*(chosen.get(table, ()) for table in effect.inputs))
        if names and effect.merges:
            yield loader, f"the instance advances '{min(names)}'"
        if loader.name in on:
            chosen |= dict.fromkeys((effect.writes - effect.clears) & staged, names)


def has_its_rows(reader: WorkloadReader, own: Workload, loader: Loader) -> bool:
    """Whether its one target holds every row of its one input. False if that cannot be told."""
    workspace, effect = reader.workspace, loader.effect
    inputs = [table for table in effect.inputs if table not in loader.limits]
    programs = reader.compiler(own.instance, own.instance.arguments.db).programs
    program = programs.leaf(loader.step, own.tree.scopes[loader.step.scope])
    if not (program and (connection := program.connection)) or len(inputs) != 1 or len(effect.writes) != 1:
        return False
    tables = [*inputs, *effect.writes]
    if any(table.database != database_of(connection) for table in tables):
        return False
    dialect = connection.dialect
    source, target = (".".join(quote_identifier(part, dialect) for part in table[1:] if part) for table in tables)
    try:
        with closing(Inquiry(workspace.folder, workspace.pool, Impatient())) as inquiry:
            queries = (f"select * from {table} where 1 = 0" for table in (source, target))
            ours, theirs = (set(inquiry.result(connection, query).columns) for query in queries)
            if not (ours <= theirs or theirs <= ours):
                return False
            columns = ", ".join(quote_identifier(name, dialect) for name in sorted(ours & theirs))
            lacking = f"select {columns} from {source} except select {columns} from {target}"
            return not inquiry.rows(connection, f"select count(*) from ({lacking}) q")[0][0]
    except DatabaseError:
        return False
