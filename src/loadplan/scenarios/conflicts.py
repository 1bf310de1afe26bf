"""Whether the loser of a write conflict is run again."""

from loadplan.databases.base import Database, DatabaseError
from loadplan.sql.script import Unit
from loadplan.sql.statements import Statement

CONFLICTS_WITHOUT_RIVAL = 7
_COPY_WITH_EFFECT = r"COPY .*\b(?:(?:FROM|TO) PROGRAM|APPEND)"


class Conflicts:
    """Those that one unit of a script has lost."""

    def __init__(self) -> None:
        self._pause, self._without_rival, self._message = 0.01, 0, ""

    def may_pass(self, error: DatabaseError, message: str, database: Database, ended: int) -> bool:
        """Whether another attempt could succeed. `ended` is the database's count from before this one."""
        is_repeated, self._message = error.once and message == self._message, message
        self._without_rival += not database.has_rival and database.ended == ended
        return error.conflict and not is_repeated and self._without_rival <= CONFLICTS_WITHOUT_RIVAL

    def next_pause(self) -> float:
        self._pause = min(self._pause * 2, 2)
        return self._pause


def why_not_again(unit: Unit, begun: list[Statement], database: Database) -> str | None:
    """What of the failed attempt may have outlasted it, so that another could double or lose rows."""
    for statement in begun:
        if unit.mode == "autocommit" and not database.is_atomic(statement):
            return "outside a transaction, part of its work may have taken effect."
        if (statement.copy and statement.copy.kind == "program") or statement.matches(_COPY_WITH_EFFECT):
            return f"a rollback does not undo what the COPY at {statement.place} did outside the database."
    return None
