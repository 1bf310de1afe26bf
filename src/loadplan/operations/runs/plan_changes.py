"""Changes to a plan after which the remaining steps of an instance would not find their input, or pass over rows."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key, database_of
from loadplan.model.errors import RefusedError
from loadplan.model.topology import UnresolvedError
from loadplan.operations.runs.commands import choices, restart_again, run_command
from loadplan.operations.runs.holds import overlaps
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.missed_rows import missed_rows
from loadplan.operations.runs.offered_restarts import Offer, offer_redo
from loadplan.operations.runs.row_filters import differing
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace


class _Need(NamedTuple):
    cause: str
    table: Key | None = None  # that the added step fills for a remaining one


def refuse_added_steps(workspace: Workspace, launch: Launch) -> None:
    """A restart keeps the steps that it started with, so one that they now need has to run apart."""
    reader, instance = WorkloadReader.of(workspace, launch), launch.instance
    own = reader.of_launch(launch)
    if not (present := reader.of_present_plan(instance)) or not (needed := _needed_steps(own, present)):
        return
    later = reader.since(instance, launch)
    done = {
        loader
        for other in later
        for loader, twins in present.twins_in(other).items()
        for twin in twins
        if twin.name in other.work and other.work[twin.name].is_whole and not differing(loader.filters, twin.filters)
    }
    pending = {loader.name for loader in own.remaining} - {loader.name for loader in overlaps(own, later)}
    first: list[Loader] = []  # the added steps that must run, with the remaining ones that fill their sources
    sources: set[Key] = set()
    for loader in reversed(present.loaders):
        is_stale = loader in needed and (loader not in done or _has_pending_input(loader, present, pending))
        if is_stale or (loader.name in pending and not sources.isdisjoint(loader.effect.writes)):
            first.insert(0, loader)
            sources |= loader.effect.sources
    if not (added := [loader for loader in first if loader in needed]):
        return
    name, (cause, table) = added[-1].name, needed[added[-1]]
    restart = restart_again(instance, launch.options)
    problem = f"{name} was added after instance {instance.id} began, so a restart leaves it out. But {cause}."
    would_double = any(loader in done and loader.effect.doubles for loader in added)
    runs = [] if would_double else _run_commands(launch, present, first, added, workspace.files.spec.variables)
    lines = [*((each, "run this first") for each in runs), (restart, "then finish the rest")] if runs else []
    if not (
        runs or table or own.advanced or any(each.effect.doubles or each.effect.is_unseen for each in own.finished)
    ):
        lines.append((f"{run_command(instance)} --fresh", "start again, with the plan as it is now"))
    values = ", ".join(f"{each}={value}" for each, value in _values_for(launch, present, added[-1]).items() if value)
    by_hand = f"once you have loaded the rows of {name}{f' for {values}' if values else ''}, or if it needs none"
    lines.append((f"{restart} --force", f"if {table} has the rows that it needs" if table else by_hand))
    raise RefusedError(choices(problem, lines))


def without_added_steps(reader: WorkloadReader, old: Workload, new: Workload) -> Workload:
    """`new` without the steps that it runs on behalf of the unfinished `old`, whose restart asks for them."""
    arguments = new.instance.arguments
    is_part = arguments.kind == "scenario" or (arguments.select and new.instance.plan == old.instance.plan)
    if not is_part or not (present := reader.of_present_plan(old.instance)):
        return new
    twins = present.twins_in(new)
    names = {twin.name for loader in _needed_steps(old, present) for twin in twins.get(loader, ())}
    is_only_those = all(loader.name in names for loader in new.remaining) and not new.advances
    return replace(new, open_steps=set(new.open_steps) - names, uses=set() if is_only_those else new.uses)


def _needed_steps(own: Workload, present: Workload) -> dict[Loader, _Need]:
    """The added steps whose rows it would pass over, or that write a table for one of those or a remaining step."""
    known, twins = {step.name for step in own.tree.root.walk()}, present.twins_in(own)
    readers: dict[Key, str] = {}
    added = {loader for loader in present.remaining if loader.name not in known and loader not in twins}
    added -= _renamed(own, present, added)
    needed = {loader: _Need(cause) for loader, cause in missed_rows(own, present, added).items()} if added else {}
    for loader in reversed(present.remaining):
        if loader in added:
            if tables := loader.effect.writes & readers.keys():
                needed[loader] = _Need(f"{readers[min(tables)]} reads {min(tables)}, which it writes", min(tables))
            elif loader not in needed:
                continue
        elif not any(each.name in own.open_steps for each in (loader, *twins.get(loader, ()))):
            continue
        readers |= dict.fromkeys(loader.effect.sources, loader.name)
    return needed


def _renamed(own: Workload, present: Workload, added: set[Loader]) -> set[Loader]:
    """Those that are the only new step with the tables of a finished one which the plan has lost."""
    names, twins = {step.name for step in present.tree.root.walk()}, own.twins_in(present)
    lost = {each.outline() for each in own.finished if each.name not in {*names, *own.open_steps} and each not in twins}
    counts = Counter(each.outline() for each in added)
    return {each for each in added if each.outline() in lost and counts[each.outline()] == 1}


def _has_pending_input(loader: Loader, present: Workload, pending: set[str]) -> bool:
    earlier = present.loaders[: present.loaders.index(loader)]
    return any(each.name in pending and each.effect.writes & loader.effect.sources for each in earlier)


def _values_for(launch: Launch, present: Workload, loader: Loader) -> dict[str, str | None]:
    """Of the variables that it reads and the plan keeps, sets or refreshes. None if the instance has no value yet."""
    variables = present.tree.scopes[loader.step.scope].variables
    bound = {name for step in present.tree.steps() for name in step.binds}
    kept = {name for name, variable in variables.items() if variable.keep}
    known = (
        {name: launch.values.get(name) for name in kept} | (launch.engine.root.state.values or {}) | {**loader.values}
    )
    names = loader.reads & variables.keys() & (bound | kept)
    return {name: known.get(name) for name in sorted(names) if not variables[name].secret}


def _run_commands(
    launch: Launch, present: Workload, loaders: list[Loader], added: list[Loader], declared: Collection[str]
) -> list[str]:
    """Empty if one of them can be neither selected nor run alone. `declared` has the project's variables."""
    instance, arguments = launch.instance, launch.instance.arguments
    if (day := instance.day) and "load_date" not in arguments.variables:
        arguments = replace(arguments, variables={**arguments.variables, "load_date": day})
    graphs = [step for step in present.tree.root.walk() if step.kind == "graph"]
    members = {child.name for graph in graphs for child in graph.children}
    inside = {step.name for graph in graphs for step in graph.walk()}
    # A selection runs the steps outside the graphs too, and cannot move a shared kept value.
    is_selectable = not launch.kept and all(each.name in inside for each in present.remaining)
    if is_selectable and all(each.name in members for each in loaders):
        selection = replace(arguments, select=tuple(each.name for each in loaders), exclude=())
        return [run_command(replace(instance, arguments=selection))]
    commands, variables = [], present.tree.variables()
    for loader in loaders:
        values = _values_for(launch, present, loader)
        is_known = all(value and name in declared for name, value in values.items())
        is_held = loader not in added and any(variables[name].keep for name in values)
        if not loader.step.scenario or loader.step.connection or not is_known or is_held:
            return []
        alone = replace(arguments, variables={**arguments.variables, **values}, folder=None, select=(), exclude=())
        commands.append(run_command(replace(instance, plan=loader.step.scenario, arguments=alone)))
    return commands


def refuse_changed_connections(workspace: Workspace, launch: Launch, used: dict[str, str]) -> None:
    """`used` has the connection through which each step ran, or was to run when the instance began."""
    own = WorkloadReader.of(workspace, launch).of_launch(launch)
    readers = {loader.name: launch.programs.steps.get(loader.name) for loader in own.remaining}
    filled: dict[str, dict[str, Loader]] = {}  # by the table's name, and then by the connection
    for loader in own.loaders:
        if not (program := readers.get(loader.name)):
            if loader.name in own.work and loader.name in used:
                for table in loader.effect.writes:
                    filled.setdefault(table.name, {})[used[loader.name]] = loader
            continue
        for table in sorted(loader.effect.sources):
            try:
                fillers = {
                    database_of(program.topology.connection(name)): (name, filler)
                    for name, filler in filled.get(table.name, {}).items()
                }
            except UnresolvedError:  # the connection was renamed
                continue
            if not fillers or table.database in fillers or not program.connection:
                continue
            name, filler = next(reversed(fillers.values()))
            has_moved = used.get(loader.name, program.connection.name) != program.connection.name
            present = filler.step.connection or program.topology.connection_names[0]
            follows = present != name and table in filler.effect.writes  # its connection has changed too
            if (has_moved or follows) and table.database == database_of(program.connection):
                restart = restart_again(launch.instance, launch.options)
                problem = (
                    f"{loader.name} now reads {table} through '{program.connection.name}', but {filler.name} filled "
                    f"that table through '{name}', which is another database. Put the connection back."
                )
                redo = offer_redo(workspace, launch, [filler.name], "to fill it there first") if follows else Offer([])
                force = (f"{restart} --force", "if that database has the same rows")
                raise RefusedError(choices(problem + redo.obstacle, [*redo.lines, force], "Or"))
        for table in loader.effect.replaces:
            filled.pop(table.name, None)
