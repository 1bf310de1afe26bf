"""A run for an older load date does not set a watermark table back. The next run would append rows again."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from loadplan.databases.base import DatabaseError, Watcher
from loadplan.model.errors import RefusedError
from loadplan.model.values import Value, canonical, is_lower
from loadplan.model.variables import mentioned, typed
from loadplan.operations.runs.commands import choices, listed, restart_again, run_command
from loadplan.operations.runs.dated_steps import date_variables
from loadplan.operations.runs.launch import Launch, inquire
from loadplan.operations.workspace import Workspace
from loadplan.scenarios.program import Program
from loadplan.sql.conditions import assignments, changed_rows, names_in
from loadplan.sql.placeholders import parse_template, render


class _Update(NamedTuple):
    table: str
    column: str
    query: str  # for the present value and the next, in the rows that it changes


def refuse_falling_watermark(workspace: Workspace, launch: Launch, watcher: Watcher) -> None:
    """The table itself is asked, so a watermark that was set back by hand stops no run."""
    tree, programs = launch.engine.tree, launch.programs.steps
    dates = date_variables(tree)
    local = [name for target in launch.targets if target.is_local for name in target.steps if name in programs]
    updates = {name: found for name in local if (found := list(_dated_updates(programs[name], dates)))}
    if launch.passes_over or not updates:
        return
    from loadplan.operations.runs.clean_ups import doubling_steps
    from loadplan.operations.runs.input_consumers import consumers_of
    from loadplan.operations.runs.workload_reader import WorkloadReader

    own = WorkloadReader.of(workspace, launch).of_launch(launch)
    on = {each.name for each in own.loaders}
    doubling, falls, targets = doubling_steps(own.loaders, on), [], []
    for mover in consumers_of(tree.root, own.loaders, on, in_graphs=True):
        step, readers = mover.step, [each for each in own.loaders if each.name in mover.readers]
        appended = [table for each in readers if each.name in doubling for table in sorted(each.effect.appends)]
        if mover.verb != "move" or not appended or step.name not in updates or step.name not in own.open_steps:
            continue
        program, variables = programs[step.name], tree.scopes[step.step.scope].variables
        code = [*(each.text for each in readers), *(each.refresh or "" for each in variables.values())]
        for update in updates[step.name]:
            names = set(mentioned(update.query)) - program.schemas.keys()
            is_read = update.table == mover.table.name.lower() and update.column in names_in(" ".join(code))
            if is_read and names <= step.values.keys():
                values = typed(names, step.values, variables) | program.schemas
                for old, new in _falls(workspace, launch, program, update.query, values, watcher):
                    falls.append(f"{step.name} would set {mover.table} back from {old} to {new}")
                    targets += appended
    if falls:
        problem = f"{listed(falls)}, so the next run would append the rows between the two again."
        again = f"{restart_again(launch.instance, launch.options)} --force" if launch.after else None
        repair = f"only after you have deleted the rows beyond the older value from {listed(targets)}"
        line = again or f"{run_command(launch.instance)} --fresh", repair
        raise RefusedError(choices(problem, [line], "Leave out this date, or type"))


def _dated_updates(program: Program, dates: set[str]) -> Iterator[_Update]:
    if not (program.script and program.connection):
        return
    dialect = program.connection.dialect
    for statement in (each for each in program.script.statements if each.action == "update"):
        if dates.isdisjoint(mentioned(statement.text)) or not (rows := changed_rows(statement, dialect)):
            continue
        for column, value in assignments(statement.text, dialect).items():
            # A subquery may read what the run has yet to load.
            if not dates.isdisjoint(mentioned(value)) and "select" not in names_in(value):
                query = f"select {column}, {value} from {rows.target} where {rows.condition or '1 = 1'}"
                yield _Update(rows.table, column, query)


def _falls(
    workspace: Workspace, launch: Launch, program: Program, query: str, values: dict[str, Value], watcher: Watcher
) -> list[tuple[str, str | None]]:
    """Empty if the table cannot be read, which its steps will report."""
    if connection := program.connection:
        with suppress(DatabaseError, ValueError), inquire(workspace, launch, watcher) as inquiry:
            dialect = connection.dialect
            rows = inquiry.rows(connection, render(parse_template(query, dialect), values, dialect))
            pairs = ((canonical(old, "text"), canonical(new, "text")) for old, new in rows)
            return [(old, new) for old, new in pairs if old and is_lower(new, old, "text")][:1]
    return []
