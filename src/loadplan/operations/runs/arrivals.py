"""Which tables a run watches for rows that arrive after their loaders, and what it says when some have."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from loadplan.compiler.lineage.names import Key, database_of
from loadplan.engine.nodes import Node, in_order
from loadplan.engine.restart import with_dependents
from loadplan.model.errors import plural, some
from loadplan.model.states import SUCCEEDED
from loadplan.operations.runs.commands import choices, restart_again
from loadplan.operations.runs.effects import Effect
from loadplan.operations.runs.followers import highest_values, kept_by_refresh
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.redo import doubled_tables
from loadplan.operations.runs.requests import Restart
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader
from loadplan.operations.workspace import Workspace
from loadplan.repository.readings import Readings
from loadplan.runner.arrivals import ArrivalCheck, Watch
from loadplan.scenarios.program import Program


def arrival_check(workspace: Workspace, launch: Launch, earlier: Readings) -> ArrivalCheck | None:
    """--force accepts the rows that have arrived since `earlier`, but not those that arrive during this run."""
    loaders = WorkloadReader(workspace, launch.options.db).of_launch(launch).loaders
    if not (watches := list(_watches(launch, {loader.name: loader.effect for loader in loaders}))):
        return None
    readings = {} if launch.passes_over else earlier
    return ArrivalCheck(watches, readings, workspace.pool, partial(_explain, launch, loaders))


def _watches(launch: Launch, effects: dict[str, Effect]) -> Iterator[Watch]:
    tree, programs = launch.engine.tree, launch.programs
    # By the table's name: the loaders that have read it since the plan itself last put rows there.
    readers = defaultdict[str, dict[tuple[Node, Key], None]](dict)
    for node in _in_run_order(launch.engine.root):
        step, effect = node.step, effects.get(node.name, Effect())
        for name in step.refresh:
            if (query := programs.refreshes.get((step.scope, name))) and (kept := kept_by_refresh(tree, step, name)):
                users = {user for each in kept for user in programs.readers.get(tree.scopes[step.scope].kept(each), ())}
                for column, source in highest_values(query):
                    for loader, table in readers[source]:
                        if loader.name in users:
                            yield from _watch(loader, node, name, query, table, column)
        if program := programs.steps.get(node.name):
            for emptied in sorted(effect.replaces & effect.clears):
                for loader, table in readers[emptied.name.lower()]:
                    if table == emptied:
                        yield from _watch(loader, node, None, program, table, None)
            for column, source in highest_values(program):
                for loader, table in readers[source]:
                    if table in effect.sources and _goes_by(launch, loader, effects[loader.name], effect.writes):
                        yield from _watch(loader, node, None, program, table, column)
        for table in effect.sources - effect.writes:
            readers[table.name.lower()][node, table] = None
        for table in effect.replaces | effect.appends:
            readers[table.name.lower()] = {each: None for each in readers[table.name.lower()] if each[1] != table}


def _in_run_order(node: Node) -> Iterator[Node]:
    yield node
    for child in in_order(node.children):
        yield from _in_run_order(child)


def _goes_by(launch: Launch, loader: Node, effect: Effect, tables: set[Key]) -> bool:
    """Whether it reads one of the tables, itself or through a variable that a step around it refreshes."""
    steps, scopes = (each.step for each in loader.ancestors()), launch.engine.tree.scopes
    queries = " ".join(scopes[step.scope].variables[name].refresh or "" for step in steps for name in step.refresh)
    words = set(re.findall(r"\w+", queries.lower()))
    return any(table in effect.sources or table.name.lower() in words for table in tables)


def _watch(
    loader: Node, follower: Node, refresh: str | None, program: Program, table: Key, column: str | None
) -> Iterator[Watch]:
    """None if the follower's connections do not lead to the table."""
    connections = (part.connection for part in program.walk() if part.connection)
    if not (connection := next((each for each in connections if database_of(each) == table.database), None)):
        return
    names, quote = [table.schema, table.name], '"'
    if connection.dialect == "mysql":  # lineage folds names, but the server may not
        code = " ".join((*(part.text for part in program.walk()), *program.schemas.values(), connection.identity))
        spellings = {word.lower(): word for word in re.findall(r"\w+", re.sub(r"--.*", "", code))}
        names, quote = [spellings.get(name, name) for name in names], "`"
    quoted = ".".join(quote + name.replace(quote, quote * 2) + quote for name in names if name)
    statements = program.script.statements if program.script else []
    last = max((at for at, each in enumerate(statements) if table.name.lower() in each.text.lower()), default=None)
    yield Watch(loader, follower, refresh, connection, str(table), quoted, column, last)


def _explain(launch: Launch, loaders: list[Loader], arrived: dict[Watch, int]) -> str:
    watch, instance = max(arrived, key=arrived.__getitem__), launch.instance
    harm = "move the watermark past them" if watch.column else "remove them"
    problem = (
        f"not run: {watch.table} has gained {plural(arrived[watch], 'row')} since {watch.loader.name} read it, "
        f"and this step would {harm}. A restart with --force accepts that loss."
    )
    behind = list(dict.fromkeys(each.loader for each in arrived))
    names = [node.name for node in behind]
    request = Restart(instance=instance.id, db=launch.options.db if instance.arguments.db_has_password else None)
    command = restart_again(instance, request, names)
    repeated = {node.name for node in with_dependents(behind) if node.state.status in SUCCEEDED}
    doubled = dict(doubled_tables(loader for loader in loaders if loader.name in repeated))
    if not doubled:
        return choices(problem, [(command, f"run {some(names)} again")], "To load the new rows")
    tables = some(sorted({str(table) for each in doubled.values() for table in each})) or "their targets"
    lead = (
        f"To load each row once, delete from {tables} what {some(each.name for each in doubled)} added, and then type"
    )
    return choices(problem, [(command, "it asks you to confirm that those rows are deleted")], lead)
