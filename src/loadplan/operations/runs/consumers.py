"""What a step does to a table that a loader has read, statement by statement.

Any change of that table counts as taking its rows. Reading the statement can only narrow down which rows those are.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from loadplan.model.variables import mentioned
from loadplan.operations.runs.followers import tables_changed, tables_emptied, tables_filled, tables_read
from loadplan.runner.arrivals import Chosen, Position
from loadplan.scenarios.flows.calling import Call
from loadplan.scenarios.flows.flow import Flow
from loadplan.scenarios.program import Program
from loadplan.sql.conditions import Choice, assignments, changed_rows, goes_by_age, lasting_terms, names_in, read_rows
from loadplan.sql.statements import Statement

_FILTER = re.compile(r"(?is)\b(?:where|on|having)\b[^;]*")


class Action(NamedTuple):
    """A statement of a step, or a part of it that has none."""

    position: Position
    text: str
    statement: Statement | None
    program: Program  # that holds it

    @property
    def dialect(self) -> str:
        return self.program.script.dialect if self.program.script else ""

    @property
    def is_opaque(self) -> bool:
        """Whether its text may not name the tables that it uses."""
        return self.statement.action == "opaque" if self.statement else not self.program.bulk

    @property
    def may_load(self) -> bool:
        return not self.statement or self.statement.action in ("insert", "merge", "create_as", "opaque")

    @property
    def may_write(self) -> bool:
        return self.may_load or bool(tables_changed(self.text) | tables_emptied(self.text))

    def fills(self, table: str) -> bool:
        is_merge = bool(self.statement and self.statement.matches("MERGE"))
        return table in tables_filled(self.text) and (not is_merge or "insert" in names_in(self.text))


class Change(NamedTuple):
    rows: Choice
    action: Action
    is_exact: bool  # if not, the condition is the action's whole text, and no query can count its rows


def actions_of(program: Program, position: Position = (), *, has_positions: bool = True) -> Iterator[Action]:
    """In the order of the code. The parts of a task that a source feeds share one position."""

    def inner(step: str | int) -> Position:
        return (*position, step) if has_positions else position

    if program.bulk:
        yield Action(position, "\n;".join(part.text for part in program.walk()), None, program)
    elif program.script:
        yield from (Action(inner(at), each.text, each, program) for at, each in enumerate(program.script.statements))
    elif isinstance(program.routine, Flow):
        for part in program.routine.parts:
            for each in part.programs():
                yield from actions_of(each, inner(part.name), has_positions=has_positions and each is part.program)
    elif program.parts:
        for each in program.parts:
            yield from actions_of(each, position, has_positions=has_positions and isinstance(program.routine, Call))
    else:
        yield Action(position, program.text, None, program)


def changes_of(actions: Sequence[Action], table: str, *, is_changed: bool) -> list[Change]:
    """`is_changed` says that the step's footprint has more than appends to the table."""
    found = []
    for action in actions:
        if not (statement := action.statement):
            continue
        if (rows := changed_rows(statement, action.dialect)) and rows.table == table:
            found.append(Change(rows, action, True))
        elif table in tables_emptied(action.text) and not (statement.action == "delete" or action.fills(table)):
            found.append(Change(Choice(table, table, None), action, statement.action != "opaque"))
        elif table in tables_changed(action.text) | tables_emptied(action.text) or (
            statement.action == "merge" and table in tables_filled(action.text)
        ):
            assigned = () if "delete" in names_in(action.text) else assignments(action.text, action.dialect)
            found.append(Change(Choice(table, table, action.text, frozenset(assigned)), action, False))
    if found or not is_changed or any(each.program.bulk or each.fills(table) for each in actions):
        return found
    # A process, a routine, a trigger or a view changes it.
    suspects = [each for each in actions if each.is_opaque] or [each for each in actions if each.may_write]
    return [Change(Choice(table, table, each.text), each, False) for each in suspects]


def has_filter(code: str) -> bool:
    return "where" in names_in(code)


def takes_input(change: Change, loading_code: str) -> bool:
    """A purge by age does not. An UPDATE does so only if it sets a column by which the loader chooses its rows."""
    rows = change.rows
    if goes_by_age(rows.condition or "") and (change.is_exact or not rows.assigned):
        return False
    if not rows.assigned:
        return True
    if rows.table not in names_in(loading_code):  # a view hides the loader's condition
        return not rows.assigned.isdisjoint(names_in(rows.condition or ""))
    return not rows.assigned.isdisjoint(names_in(" ".join(_FILTER.findall(loading_code))))


def chosen_rows(change: Change, loading: Sequence[Action], unsettled: Collection[str]) -> Chosen:
    """Those of its rows that the loader would take. `unsettled` variables may change between the two."""
    rows = change.rows
    condition = rows.condition if change.is_exact else None
    filters = [(rows.alias, condition)] if condition else []
    readers = [each for each in loading if rows.table in tables_read(each.text)]
    reader = readers[0] if len(readers) == 1 and (rows.condition or rows.assigned) else None
    read = read_rows(reader.statement, reader.dialect) if reader and reader.statement else None
    if reader and read and read.table == rows.table:
        terms = lasting_terms(read.condition, reader.dialect) if read.condition else ()
        if settled := [f"({term})" for term in terms if not any(name in unsettled for name in mentioned(term))]:
            filters.insert(0, (read.alias, " and ".join(settled)))
    if not filters:
        return Chosen()
    schemas = tuple(item for each in (*readers, change.action) for item in each.program.schemas.items())
    return Chosen(tuple(filters), not any(name in unsettled for name in mentioned(condition or "")), schemas)
