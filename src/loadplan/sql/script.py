"""A script: its statements, grouped into the units that commit together."""

import re
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Literal

from msgspec import Struct

from loadplan.model.errors import Mistakes, Place
from loadplan.model.tree import Settings
from loadplan.sql.placeholders import SCHEMA_PREFIX, TWICE, Hole, holes
from loadplan.sql.reading import ScriptReader
from loadplan.sql.statements import (
    ROW_CHANGES,
    SETS_AUTOCOMMIT,
    Statement,
    commits_by_itself,
    is_preparation,
    is_session_setting,
    refuses_transaction,
    savepoint,
)
from loadplan.sql.tokens import words

# These are not sent as written, so a statement that follows one with no semicolon between would be lost.
_BOUNDARY = re.compile(
    r"(?:COMMIT|END|ROLLBACK|ABORT)(?: WORK| TRAN| TRANSACTION(?: \w+)?)?(?: AND NO CHAIN)?"
    r"|(?:BEGIN|START)(?:[ ,]+(?:WORK|TRANSACTION|DEFERRED|IMMEDIATE|EXCLUSIVE|ISOLATION|LEVEL|SERIALIZABLE|REPEATABLE"
    r"|READ|COMMITTED|UNCOMMITTED|WRITE|ONLY|NOT|DEFERRABLE|TRAN|WITH CONSISTENT SNAPSHOT))*+(?:(?<=TRANSACTION) \w+)?"
)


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
    repeated: frozenset[str] = frozenset()  # the files that it includes more than once
    sets_constants: bool = False  # which the files that it includes may use
    with_commands: frozenset[str] = frozenset()  # the files with a line that is neither SQL nor known to be harmless

    def holes(self) -> Iterator[tuple[Statement, Hole]]:
        for statement in self.statements:
            copy = statement.copy
            for template in (statement.template, copy.target, *copy.folders) if copy else (statement.template,):
                for hole in holes(template):
                    yield statement, hole

    @property
    def writes(self) -> bool:
        return any(map(_changes, self.statements))

    def changes(self, unit: Unit) -> bool:
        """Whether it matters if the unit has run."""
        own = self.statements[unit.start : unit.stop]
        return unit.mode != "preparation" and own[-1].action != "rollback" and any(map(_changes, own))

    def fingerprints(self) -> Iterator[str]:
        """Of the first statement, the first two, and so on. They are blind to comments and layout."""
        digest = sha256()
        for statement in self.statements:
            if statement.action != "echo":
                digest.update(" ".join(token.text for token in words(statement.text, self.dialect)).encode())
            if copy := statement.copy:
                paths = [[p.name if isinstance(p, Hole) else p for p in path] for path in (copy.target, *copy.folders)]
                digest.update(repr(paths).encode())
            digest.update(b";")
            yield digest.hexdigest()[:16]

    def lasting_settings(self, count: int) -> list[int]:
        """Which of the first statements are settings that would still hold after them."""
        kept: list[int] = []
        for unit in self.units():
            if self.statements[unit.stop - 1].action == "rollback" and self.dialect == "postgresql":
                continue  # only there does a rollback undo settings
            kept += range(unit.start, min(unit.stop, count))
        return [n for n in kept if is_session_setting(self.statements[n]) or self.statements[n].matches("DETACH")]

    def units_from(self, start: int) -> list[Unit]:
        return [Unit(unit.mode, max(unit.start, start), unit.stop) for unit in self.units() if unit.stop > start]

    def units(self) -> list[Unit]:
        statements, start, stop = self.statements, 0, len(self.statements)
        units = []
        while start < stop and is_preparation(statements[start], self.dialect):
            units.append(Unit("preparation", start, start + 1))
            start += 1
        end = stop
        while end > start and statements[end - 1].action in ("maintain", "setting", "echo"):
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
        closes = self.atomic or any(statement.matches(SETS_AUTOCOMMIT) for statement in self.statements)
        for at in range(start, len(self.statements)):
            statement = self.statements[at]
            if statement.action in ("commit", "rollback") and (begun or closes):
                yield Unit("transaction", start, at + 1)
                start, begun = at + 1, False
            elif not begun and self._stands_alone(statement):
                begun = statement.action == "begin"
                yield from self._one_by_one(start, at if begun else at + 1)
                start = at if begun else at + 1
        yield from self._one_by_one(start, len(self.statements))

    def _one_by_one(self, start: int, stop: int) -> Iterator[Unit]:
        # In a transaction of its own, a row change that reports an error is sure to have left nothing behind.
        for at in range(start, stop):
            plain = self.statements[at].action in ROW_CHANGES and self.statements[at].action != "opaque"
            plain = plain and not self._stands_alone(self.statements[at])
            yield Unit("transaction" if plain else "autocommit", at, at + 1)


def _changes(statement: Statement) -> bool:
    return statement.action in ROW_CHANGES or statement.action == "define"


def read_script(
    text: str,
    start: Place,
    dialect: str,
    folder: Path,
    mistakes: Mistakes,
    atomic: bool = True,
    settings: Settings = (),
) -> Script:
    reader = ScriptReader(folder, dialect, mistakes)
    for place, part in (*settings, (start, text)):
        reader.read(part, place)
    with_commands = frozenset(reader.cut_short.union(each.file for each in mistakes.found))
    found = frozenset(reader.repeated), bool(reader.constants), with_commands
    script = Script(dialect, reader.statements, atomic, reader.included, *found)
    _check_transactions(script, mistakes)
    if dialect == "mysql":
        _check_prepared_text(script, mistakes)
    return script


def _check_prepared_text(script: Script, mistakes: Mistakes) -> None:
    """Dynamic SQL is built in a user variable by one statement, and run by another."""
    outlines = [statement.outline for statement in script.statements if "@" in statement.outline]
    texts = {name for each in outlines for name in re.findall(r"(?:PREPARE \w+ FROM|EXECUTE IMMEDIATE) (@\w+)", each)}
    for statement in script.statements if texts else ():
        if texts.intersection(re.findall(r"@\w+", statement.outline)) and not statement.matches("EXECUTE"):
            for name in {hole.name for hole in holes(statement.template) if not hole.name.startswith(SCHEMA_PREFIX)}:
                mistakes.add(statement.place, f"${{{name}}} is refused here: {TWICE} Pass it with EXECUTE ... USING.")


def _check_transactions(script: Script, mistakes: Mistakes) -> None:
    begin, savepoints = None, False
    for statement in script.statements:
        savepoints |= statement.outline.startswith("SAVEPOINT")
        ends = statement.action in ("commit", "rollback")
        if statement.matches(r".* AND CHAIN|\w+ PREPARED" if ends else "PREPARE TRANSACTION ''"):
            mistakes.add(statement.place, "chained and prepared transactions are not supported. Write COMMIT; BEGIN;")
        elif (ends or statement.action == "begin") and not _BOUNDARY.fullmatch(statement.outline):
            mistakes.add(statement.place, f"{statement.outline.split()[0]} runs into the text after it. Add a ';'.")
        elif begin and commits_by_itself(statement, script.dialect):
            message = f"this statement would commit the transaction begun on line {begin.line}. COMMIT before it."
            mistakes.add(statement.place, message)
        elif script.dialect == "mssql" and statement.matches(r"(?!BEGIN \w+$|.*\bCOMMIT\b).*\bBEGIN TRAN(?:SACTION)?"):
            mistakes.add(statement.place, "this batch leaves a transaction open. Put BEGIN TRANSACTION between two GO.")
        if statement.action == "begin" and begin:
            mistakes.add(statement.place, f"the transaction begun on line {begin.line} is still open. COMMIT it first.")
        elif statement.action == "begin":
            begin = statement.place
        elif ends:
            begin = None
    if begin:
        mistakes.add(begin, "this transaction is never committed, so its work would be lost. Add COMMIT.")
    for unit in script.units() if savepoints and not begin else ():
        if unit.mode == "autocommit" and savepoint(statement := script.statements[unit.start], script.dialect):
            mistakes.add(statement.place, "a savepoint needs a transaction. Put BEGIN and COMMIT around it.")
