"""A step whose result is only right just after another one, which a selection or a switch leaves out."""

from collections.abc import Collection, Iterator

from loadplan.compiler.lineage.names import Key
from loadplan.model.errors import RefusedError
from loadplan.operations.runs.commands import choices, run_command
from loadplan.operations.runs.last_runs import LastRuns
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.workloads import Loader, Workload

Omission = tuple[Loader, Loader, str]  # the omitted step, the one since which it must have run, and the harm


def refuse_omitted_preparations(launch: Launch, plan: Workload, on: Collection[str], runs: LastRuns) -> None:
    """For a new run of the steps `on` of a plan."""
    for omitted, since, harm in (*_repeats(plan, on), *_empty_reads(plan, on)):
        prepared, used = runs.of(omitted, plan), runs.of(since, plan)
        is_by_hand = launch.instance.arguments.kind == "scenario" and not used
        if is_by_hand or (prepared and (not used or prepared.session > used.session)):
            continue
        is_off = omitted.name not in plan.open_steps
        whole = f"once {omitted.name} is switched on" if is_off else f"run all of {plan.instance.plan}"
        fresh = f"{run_command(launch.instance)} --fresh", f"only if you have just done the work of {omitted.name}"
        problem = f"{omitted.name} {'is switched off' if is_off else 'is not in this run'}. Without it, {harm}."
        raise RefusedError(choices(problem, [(run_command(plan.instance), whole), fresh]))


def _repeats(plan: Workload, on: Collection[str]) -> Iterator[Omission]:
    """Plain appends and updates from old values, whose target or source an omitted step starts afresh."""
    stale: dict[Key, Loader | None] = {}  # also a table that the run rebuilds from such a one
    reset: dict[Key, Loader] = {}  # the last step that removes rows or sets their values anew
    cleared: set[Key] = set()
    written = {table for loader in plan.loaders for table in loader.effect.writes}
    renewed = {table for loader in plan.loaders for table in loader.effect.sources} - written  # from outside the plan
    for loader in plan.loaders:
        effect, is_on = loader.effect, loader.name in on
        inputs = [table for table in effect.inputs if table not in effect.writes]
        # Which side of a join gives the rows is only a guess, so all count where the run renews none.
        sources = inputs if renewed.isdisjoint(inputs) else loader.row_sources()
        old = next((table for table in sources if table not in effect.writes and stale.get(table)), None)
        omitted = stale[old] if old and not (loader.selects_by or loader.limits) else None
        cleared |= effect.makes_room if is_on else set()
        for table in sorted(effect.repeats - cleared) if is_on and loader.step.writes is None else ():
            if omitted and omitted.name in plan.open_steps:  # the engine's `reloads` cover a switch
                yield omitted, loader, f"{loader.name} would load the old rows of {old} again"
            # A switch is the usual way to choose between a full load and an incremental one.
            if (first := reset.get(table)) and first.name not in on and table not in effect.appends:
                yield first, loader, f"{loader.name} would change the values of {table} a second time"
        reset |= dict.fromkeys((effect.makes_room - effect.clears | effect.replaces | effect.upserts), loader)
        stale |= dict.fromkeys(effect.replaces, omitted if is_on else loader)
        renewed |= effect.writes if is_on and not omitted else set()


def _empty_reads(plan: Workload, on: Collection[str]) -> Iterator[Omission]:
    """Readers of a table that the plan leaves empty at its end, without the steps that fill it."""
    last = {table: loader for loader in plan.remaining for table in loader.effect.writes}
    emptied = {table: each for table, each in last.items() if table in each.effect.clears & each.effect.replaces}
    fillers: dict[Key, list[Loader]] = {}
    for loader in plan.loaders:
        effect = loader.effect
        for table in sorted(effect.sources & fillers.keys()) if loader.name in on else ():
            absent = [each for each in fillers[table] if each.name not in on]
            if effect.deletes <= effect.clears & emptied.keys():  # it only adds rows, so any one filler will do
                absent = [each for each in absent if each.name in plan.open_steps and absent == fillers[table]]
            elif len(absent) < len(fillers[table]):  # a switch is the usual way to retire one of several
                absent = [each for each in absent if each.name in plan.open_steps]
            harm = f"{loader.name} would miss its rows in {table}, which {emptied[table].name} leaves empty"
            yield from ((each, emptied[table], harm) for each in absent)
        for table in (effect.writes - effect.clears - (effect.updates - effect.upserts)) & emptied.keys():
            fillers[table] = (
                [loader] if table in effect.replaces and loader.name in on else [*fillers.get(table, ()), loader]
            )
