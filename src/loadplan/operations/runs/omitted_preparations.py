"""A step whose result is only right just after another one, which a selection or a switch leaves out."""

from collections.abc import Collection, Iterator
from datetime import date

from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.model.errors import RefusedError
from loadplan.operations.runs.commands import choices, run_command
from loadplan.operations.runs.dated_steps import DatedSteps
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
        raise _refusal(launch, plan, omitted, harm)
    _refuse_stage_of_other_date(launch, plan, on, runs)


def _refusal(launch: Launch, plan: Workload, omitted: Loader, harm: str, select: tuple[str, ...] = ()) -> RefusedError:
    """It suggests the steps in `select`, or else the whole plan."""
    is_off, whole = omitted.name not in plan.open_steps, plan.instance
    command = run_command(replace(whole, arguments=replace(whole.arguments, select=select)) if select else whole)
    effect = f"run {omitted.name} too" if select else f"run all of {whole.plan}"
    first = command, f"once {omitted.name} is switched on" if is_off else effect
    fresh = f"{run_command(launch.instance)} --fresh", f"only if you have just done the work of {omitted.name}"
    problem = f"{omitted.name} {'is switched off' if is_off else 'is not in this run'}. Without it, {harm}."
    return RefusedError(choices(problem, [first, fresh]))


def _refuse_stage_of_other_date(launch: Launch, plan: Workload, on: Collection[str], runs: LastRuns) -> None:
    """A stage that is reloaded by the load date holds only the date of its last load."""
    steps, day, arguments = DatedSteps(plan), launch.instance.day or str(date.today()), launch.instance.arguments
    chains = {loader: chain for loader, chain, _ in steps.walk()}
    for loader, chain in ((each, chain) for each, chain in chains.items() if each.name in on):
        effect, uses_date = loader.effect, bool(loader.reads & steps.dates)
        is_asked = "load_date" in arguments.variables and effect.repeats and all(map(plan.remaining.count, chain))
        # A date that only labels the staged rows matters to a step that chooses or deletes rows by it.
        by_label = uses_date and (loader.selects_by & steps.dates or effect.deletes - effect.replaces)
        dated = {each for each in chain if (each.reads if by_label else each.selects_by) & steps.dates}
        read = {table for each in chain if each.name in on for table in each.effect.sources}
        for omitted in (each for each in chain if each.name not in on and (uses_date or is_asked)):
            stagers = [omitted] if omitted in dated else dated.intersection(chains[omitted])
            if not (stagers and (tables := omitted.effect.writes & read)):
                continue
            last, loads = runs.of(omitted, plan), [runs.of(each, plan) for each in stagers]
            others = (runs.of(each, plan) for each in chains if each.effect.replaces & tables and each not in chain)
            is_latest = last and all(each.session <= last.session for each in (*loads, *others) if each)
            if not (is_latest and all(each and each.instance.day == day for each in loads)):
                harm = f"{loader.name} would read {min(tables)}, which was not last loaded for {day}"
                filled = {table for each in chain[:-1] for table in each.effect.writes}
                clearers = (each for each in plan.loaders[: plan.loaders.index(loader)] if each.effect.clears & filled)
                names = tuple(dict.fromkeys([*(each.name for each in (*clearers, *chain)), *on]))
                raise _refusal(launch, plan, omitted, harm, names if arguments.select else ())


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
