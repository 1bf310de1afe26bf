"""A run for an older load date does not set a watermark table back. The next run would append rows again."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product

from loadplan.databases.base import DatabaseError, Watcher
from loadplan.databases.inquiry import Inquiry
from loadplan.model.errors import RefusedError
from loadplan.model.values import Value, canonical, is_lower
from loadplan.model.variables import mentioned, typed
from loadplan.operations.runs.commands import choices, listed, restart_again, run_command
from loadplan.operations.runs.consumers import Change, actions_of, changes_of
from loadplan.operations.runs.dated_steps import date_variables
from loadplan.operations.runs.followers import tables_read
from loadplan.operations.runs.launch import Launch, inquire
from loadplan.operations.workspace import Workspace
from loadplan.scenarios.program import Program
from loadplan.sql.conditions import Choice, names_in, stored_values
from loadplan.sql.placeholders import parse_template, render
from loadplan.sql.statements import Statement


def refuse_falling_watermark(workspace: Workspace, launch: Launch, watcher: Watcher) -> None:
    """The table itself is asked, so a watermark that was set back by hand stops no run."""
    tree, programs = launch.engine.tree, launch.programs.steps
    dates = date_variables(tree)

    def is_dated(text: str) -> bool:
        return not dates.isdisjoint(mentioned(text))

    local = [name for target in launch.targets if target.is_local for name in target.steps if name in programs]
    dated = {name for name in local if is_dated(programs[name].text)}
    if launch.passes_over or not dated:
        return
    from loadplan.operations.runs.clean_ups import doubling_steps
    from loadplan.operations.runs.input_consumers import Consumer, consumers_of, own_inputs_consumed
    from loadplan.operations.runs.workload_reader import WorkloadReader

    own = WorkloadReader.of(workspace, launch).of_launch(launch)
    on = {each.name for each in own.loaders}
    doubling, falls, targets = doubling_steps(own.loaders, on), [], []
    movers = consumers_of(tree.root, own.loaders, on, in_graphs=True)
    for at, loader in enumerate(own.loaders):
        moved = sorted(own_inputs_consumed(loader) & loader.limits)
        movers += (Consumer(at, loader, table, "move", [loader.name]) for table in moved)
    for mover in movers:
        step, readers = mover.step, [each for each in own.loaders if each.name in mover.readers]
        appended = [table for each in readers if each.name in doubling for table in sorted(each.effect.appends)]
        if mover.verb != "move" or not appended or step.name not in dated or step.name not in own.open_steps:
            continue
        program, variables = programs[step.name], tree.scopes[step.step.scope].variables
        code = [*(each.text for each in readers), *(each.refresh or "" for each in variables.values())]
        writers = (each.effect.program for each in own.loaders if mover.table in each.effect.deletes)
        actions, table = [action for each in writers if each for action in actions_of(each)], mover.table.name.lower()
        deletes = [each for each in changes_of(actions, table, is_changed=False) if not each.rows.assigned]
        known = {name for name in mentioned(program.text) if step.values.get(name) is not None}
        values = typed(known, step.values, variables) | program.schemas
        with inquire(workspace, launch, watcher) as inquiry:
            for old, new in _falls(inquiry, program, values, table, names_in(" ".join(code)), is_dated, deletes):
                falls.append(f"{step.name} would set {mover.table} back from {old} to {new}")
                targets += appended
    if falls:
        problem = f"{listed(falls)}, so the next run would append the rows between the two again."
        again = f"{restart_again(launch.instance, launch.options)} --force" if launch.after else None
        repair = f"only after you have deleted the rows beyond the older value from {listed(targets)}"
        line = again or f"{run_command(launch.instance)} --fresh", repair
        raise RefusedError(choices(problem, [line], "Leave out this date, or type"))


def _falls(
    inquiry: Inquiry,
    program: Program,
    values: dict[str, Value],
    table: str,
    read: set[str],
    is_dated: Callable[[str], bool],
    deletes: list[Change],
) -> Iterator[tuple[str, str | None]]:
    """`read` has the names in the readers' code. A table that cannot be read is left for its steps to report."""
    if not (program.script and (connection := program.connection)):
        return
    dialect = connection.dialect

    def sql(query: str) -> str:
        return render(parse_template(query, dialect), values, dialect)

    def columns_of(target: str) -> list[str]:
        return [each.lower() for each in inquiry.result(connection, sql(f"select * from {target} where 1 = 0")).columns]

    for statement in (each for each in program.script.statements if is_dated(each.text)):
        with suppress(DatabaseError, KeyError, ValueError):
            for rows, stored, offered in stored_values(statement, dialect, columns_of):
                # A subquery may read what the run has yet to load.
                own = {name: value for name, value in stored.items() if name in read and not tables_read(value)}
                joined = "" if tables_read(rows.target) - {"dual"} else rows.target
                dated = [name for name, value in own.items() if rows.table == table and is_dated(value + joined)]
                fixed = {name: value for name, value in offered.items() if name in read and not is_dated(value)}
                for column, (alias, source) in product(dated, _replaced(statement, rows, fixed, deletes)):
                    found = inquiry.rows(connection, sql(f"select {alias}.{column}, {own[column]} from {source}"))
                    pairs = ((canonical(old, "text"), canonical(new, "text")) for old, new in found)
                    yield from [(old, new) for old, new in pairs if old and is_lower(new, old, "text")][:1]


def _replaced(write: Statement, rows: Choice, row: dict[str, str], deletes: list[Change]) -> Iterator[tuple[str, str]]:
    """An alias and a FROM clause for the old rows. The new row's constants tell them from those of other loads."""
    keys = (f"{name} = {value}" for name, value in row.items() if re.fullmatch(r"'[^']*'|\d+|\$\{\w+\}", value))
    where = " and ".join(["1 = 1", *keys])
    if write.matches("(?:INSERT OR )?REPLACE") and not deletes:
        # Its key is not known. Several rows are a history, to which it adds.
        where += f" and (select count(*) from {rows.target} where {where}) = 1"
    for each in [change.rows for change in deletes if change.is_exact] if write.action == "insert" else [rows]:
        chosen = each if each.target else rows
        yield chosen.alias, f"{chosen.target} where {where} and ({each.condition or '1 = 1'})"
