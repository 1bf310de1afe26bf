"""A plan that stages rows for another one does not replace them before that has loaded them."""

from collections.abc import Iterator

from msgspec.structs import replace

from loadplan.compiler.compiler import Target
from loadplan.compiler.lineage.names import Key
from loadplan.model.errors import RefusedError
from loadplan.operations.runs.commands import choices, run_command
from loadplan.operations.runs.effects import Effect, awaited_tables
from loadplan.operations.runs.input_consumers import Staging
from loadplan.operations.runs.last_runs import LastRuns
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.unloaded_rows import loads_of_staged_rows
from loadplan.operations.runs.value_bounds import Derivations
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.repository.unfinished import places_of_other_plans, recent_instances


def refuse_unread_stage(reader: WorkloadReader, launch: Launch, own: Workload) -> None:
    """A plan that has skipped the batch before this one too counts only if no other has loaded this one."""
    repository, runs = reader.workspace.repository, LastRuns(reader, launch, own)
    for filler, table in _consumed_stages(own):
        last = runs.of(filler, own)
        if not last or last.instance.is_open or last.instance.abandoned_by:
            continue
        if any(each.id == last.session and each.counts.inserts == 0 for each in repository.sessions(last.instance.id)):
            continue
        previous = max(
            (each for each in recent_instances(repository, own.instance, 2) if each < last.instance.id), default=0
        )
        loads = [(plan, each, runs.of(each, plan)) for plan, each in _readers(reader, launch, table)]
        is_loaded = any(ran and ran.session > last.session for _, _, ran in loads)
        for plan, loader, ran in loads:
            if not is_loaded or (ran and previous < ran.instance.id and ran.session < last.session):
                problem = (
                    f"{loader.name} of {plan.instance.plan} has not loaded the rows that instance {last.instance.id} "
                    f"staged in {table}. This run would remove them, and no later run stages them again."
                )
                lines = [
                    (run_command(plan.instance), "load them first"),
                    (f"{run_command(launch.instance)} --fresh", "only if they are loaded, or not wanted"),
                ]
                raise RefusedError(choices(problem, lines))


def _consumed_stages(own: Workload) -> Iterator[tuple[Loader, Key]]:
    """The tables that it reloads with rows which it cannot read again, and does not load from itself."""
    staging, derivations, loaders = Staging(own.remaining), Derivations(own.tree), own.remaining
    kept = {each for _, _, name in own.advances for each in derivations.outputs(name)}
    by_value = {step for each in loaders if kept & each.selects_by for step in staging.chain(each)}
    last = {table: each for each in loaders for table in each.effect.writes - each.effect.updates}
    for table in sorted(staging.tables & last.keys()):
        filler = last[table]
        takers = (each.effect for each in staging.readers[table])
        if table in filler.effect.clears or any(
            each.appends - each.positions or each.upserts - each.positions for each in takers
        ):
            continue
        # The rules on followers need a step that loads the staged rows.
        effect = Effect(writes={Key("", "", "")}, sources={table}, inputs=[table], merges=True)
        sink = Loader(replace(filler.step, name=""), effect, set(), None, None, {}, is_gone=False)
        root = replace(own.tree.root, name="/", kind="serial", children=(own.tree.root, sink.step))
        pairs = loads_of_staged_rows(root, [*loaders, sink], {"", *own.open_steps}, with_guarded=True)
        if filler in by_value or any(each is sink for each, _ in pairs):
            yield filler, table


def _readers(reader: WorkloadReader, launch: Launch, table: Key) -> Iterator[tuple[Workload, Loader]]:
    """The project's plans, and the folders and scenarios that have run, which append or merge its present rows."""
    workspace, own = reader.workspace, launch.instance
    others = map(workspace.repository.instance, {each[0] for each in places_of_other_plans(workspace.repository, own)})
    targets = [Target("plan", name, None) for name in workspace.files.plan_files if name != own.plan]
    targets += (Target(each.arguments.kind, each.plan, each.arguments.folder) for each in others if each)
    for plan in filter(None, (reader.of_whole_plan(launch, each) for each in dict.fromkeys(targets))):
        if table in awaited_tables([each.effect for each in plan.remaining]):
            yield from [(plan, each) for each in plan.remaining if table in each.effect.inputs][:1]
