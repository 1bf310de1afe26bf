"""A script: its statements, grouped into the units that commit together."""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Literal

from msgspec import Struct

from loadplan.model.errors import Mistakes, Place
from loadplan.sql.placeholders import Hole, holes
from loadplan.sql.reading import ScriptReader
from loadplan.sql.statements import ROW_CHANGES, Statement, is_preparation, is_session_setting, refuses_transaction
from loadplan.sql.tokens import words


class Unit(Struct, frozen=True, gc=False):
    """Statements from `start` up to `stop`. Only a transaction holds more than one."""

    mode: Literal["transaction", "autocommit", "preparation"]
    start: int
    stop: int


class Script(Struct, frozen=True):
    dialect: str
    statements: list[Statement]
    atomic: bool  # not marked `transaction: false`
    included: dict[str, str]

    def holes(self) -> Iterator[tuple[Statement, Hole]]:
        for statement in self.statements:
            for hole in holes(statement.template + statement.copy.target if statement.copy else statement.template):
                yield statement, hole

    @property
    def writes(self) -> bool:
        return any(s.action in ROW_CHANGES or s.action == "define" for s in self.statements)

    def fingerprints(self) -> Iterator[str]:
        """Of the first statement, the first two, and so on. They are blind to comments and layout."""
        digest = sha256()
        for statement in self.statements:
            if statement.action != "echo":
                digest.update(" ".join(token.text for token in words(statement.text, self.dialect)).encode())
            digest.update(b";")
            yield digest.hexdigest()[:16]

    def lasting_settings(self, count: int) -> list[int]:
        """Which of the first statements are settings that would still hold after them."""
        kept = (
            unit for unit in self.units() if unit.start < count and self.statements[unit.stop - 1].action != "rollback"
        )
        numbers = (number for unit in kept for number in range(unit.start, min(unit.stop, count)))
        return [n for n in numbers if is_session_setting(self.statements[n]) or self.statements[n].matches("DETACH")]

    def units_from(self, start: int) -> list[Unit]:
        return [Unit(unit.mode, max(unit.start, start), unit.stop) for unit in self.units() if unit.stop > start]

    def units(self) -> list[Unit]:
        statements, start, stop = self.statements, 0, len(self.statements)
        units = []
        while start < stop and is_preparation(statements[start]):
            units.append(Unit("preparation", start, start + 1))
            start += 1
        end = stop
        while end > start and statements[end - 1].action in ("maintain", "echo"):
            end -= 1
        # A trailing ANALYZE stays in the transaction; whatever follows a VACUUM cannot.
        end = next((at for at in range(end, stop) if self._stands_alone(statements[at])), stop)
        if self.atomic and start < end and not any(map(self._stands_alone, statements[start:end])):
            units.append(Unit("transaction", start, end))
            start = end
        return units + list(self._as_written(start))

    def _stands_alone(self, statement: Statement) -> bool:
        return statement.action in ("begin", "commit", "rollback") or refuses_transaction(statement, self.dialect)

    def _as_written(self, start: int) -> Iterator[Unit]:
        """The script's own transactions. A COMMIT with no BEGIN closes what came since the last boundary."""
        begun = False
        for at in range(start, len(self.statements)):
            statement = self.statements[at]
            if statement.action in ("commit", "rollback") and (begun or self.atomic):
                yield Unit("transaction", start, at + 1)
                start, begun = at + 1, False
            elif not begun and self._stands_alone(statement):
                begun = statement.action == "begin"
                yield from _one_by_one(start, at if begun else at + 1)
                start = at if begun else at + 1
        yield from _one_by_one(start, len(self.statements))


def _one_by_one(start: int, stop: int) -> Iterator[Unit]:
    return (Unit("autocommit", at, at + 1) for at in range(start, stop))


def read_script(text: str, start: Place, dialect: str, folder: Path, mistakes: Mistakes, atomic: bool = True) -> Script:
    reader = ScriptReader(folder, dialect, mistakes)
    reader.read(text, start)
    begin = None
    for statement in reader.statements:
        if statement.action == "begin" and begin:
            mistakes.add(statement.place, f"the transaction begun on line {begin.line} is still open. COMMIT it first.")
        elif statement.action == "begin":
            begin = statement.place
        elif statement.action in ("commit", "rollback"):
            begin = None
            if statement.matches(r".* AND CHAIN|\w+ PREPARED"):
                mistakes.add(
                    statement.place, "chained and prepared transactions are not supported. Write COMMIT; BEGIN;"
                )
    if begin:
        mistakes.add(begin, "this transaction is never committed, so its work would be lost. Add COMMIT.")
    return Script(dialect, reader.statements, atomic, reader.included)
