"""UPDATE and DELETE statements that may take rows away from a loader, and the query that counts those rows."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from loadplan.model.variables import mentioned
from loadplan.operations.runs.followers import tables_read
from loadplan.runner.arrivals import Chosen
from loadplan.scenarios.program import Program
from loadplan.sql.conditions import Choice, changed_rows, lasting_terms, names_in, read_rows
from loadplan.sql.statements import Statement

_FILTER = re.compile(r"(?is)\b(?:where|on|having)\b[^;]*")


class Change(NamedTuple):
    rows: Choice
    statement: int | None  # its number, if the step is one script
    program: Program  # that holds it


def changes_of(program: Program) -> Iterator[Change]:
    for part in program.walk():
        if part.script and not part.bulk:
            for at, statement in enumerate(part.script.statements):
                if rows := changed_rows(statement, part.script.dialect):
                    yield Change(rows, at if part is program else None, part)


def consumes(rows: Choice, loading_code: str) -> bool:
    """An UPDATE does so only if it sets a column by which the loader chooses its rows."""
    if not rows.assigned:
        return True
    if rows.table not in names_in(loading_code):  # a view hides the loader's condition
        return not rows.assigned.isdisjoint(names_in(rows.condition or ""))
    return not rows.assigned.isdisjoint(names_in(" ".join(_FILTER.findall(loading_code))))


def chosen_rows(change: Change, loading: Sequence[Statement], dialect: str, unsettled: Collection[str]) -> Chosen:
    """Those of its rows that the loader would take. `unsettled` variables may change between the two."""
    rows = change.rows
    filters = [(rows.alias, rows.condition)] if rows.condition else []
    readers = [each for each in loading if rows.table in tables_read(each.text)]
    if len(readers) == 1 and (read := read_rows(readers[0], dialect)) and read.table == rows.table:
        terms = lasting_terms(read.condition, dialect) if read.condition else ()
        if settled := [f"({term})" for term in terms if not any(name in unsettled for name in mentioned(term))]:
            filters.insert(0, (read.alias, " and ".join(settled)))
    is_settled = not any(name in unsettled for name in mentioned(rows.condition or ""))
    return Chosen(tuple(filters), is_settled)
