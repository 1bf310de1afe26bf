"""Keeps `replace` from changing other tables through their foreign keys."""

from loadplan.databases.bulk.base import Port, Reference
from loadplan.model.states import FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.session import Session

NO_CASCADE = "no_cascade"


def refuse_cascades(port: Port, table: str, session: Session) -> None:
    """Call it before the table is changed. Inserting the same keys again does not undo a key's action."""
    reached = [each for each in port.delete_actions(table) if _has_rows(port, table, each)]
    if not reached:
        return
    keys = ", ".join(dict.fromkeys(f"{each.table} (on delete {each.action.lower()})" for each in reached))
    problem = f"replace deletes all rows of {table}, so foreign keys would delete or change rows of {keys}."
    advice = (
        "Nothing was changed. To update the rows in place, write 'mode: merge' with a key.\n"
        "If the rows that refer to them are loaded anew as well, delete those in an earlier step.\n"
        "To let the foreign keys act this once"
    )
    fail_unless_accepted(session, FailedCheck(NO_CASCADE, table), problem, advice)


def _has_rows(port: Port, table: str, key: Reference) -> bool:
    if not key.is_readable:
        return True
    matches = " and ".join(f"_parent.{port.quote(other)} = _child.{port.quote(own)}" for own, other in key.columns)
    return bool(port.run(f"select 1 from {key.table} as _child join {table} as _parent on {matches} limit 1"))
