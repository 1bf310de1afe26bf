"""Checks whose failure an operator can let pass once, with `restart --accept NAME`."""

import shlex

from loadplan.databases.base import DatabaseError
from loadplan.model.states import FAILED, FailedCheck
from loadplan.scenarios.session import Session


class CheckFailedError(DatabaseError):
    def __init__(self, message: str, checks: tuple[FailedCheck, ...], return_code: str = FAILED) -> None:
        super().__init__(message)
        self.checks, self.return_code = checks, return_code


def fail_unless_accepted(
    session: Session, check: FailedCheck, problem: str, advice: str, return_code: str = FAILED
) -> None:
    """`advice` gives the other ways forward, and leads up to the command that accepts the failure."""
    if check in session.accepted:
        session.log(f"Accepted {check.name}: {problem}")
        return
    # What this restart has accepted is rolled back too, so the next one must be able to accept it again.
    checks = (*session.accepted, check)
    options = (word for name in dict.fromkeys(each.name for each in checks) for word in ("--accept", name))
    command = shlex.join(["loadplan", "restart", str(session.values["instance_id"]), *options])
    raise CheckFailedError(f"{problem}\n{advice}: {command}", checks, return_code)
