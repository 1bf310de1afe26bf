"""SQL sessions: a script's units, one after another, with an exact account of what has committed."""

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from functools import reduce
from itertools import islice
from operator import add

from loadplan.databases.base import Client, Database, DatabaseError, Result
from loadplan.model.errors import Place, plural
from loadplan.model.states import (
    CANCELLED,
    FAILED,
    NO_ROWS,
    OK,
    UNKNOWN_COUNTS,
    UNKNOWN_OUTCOME,
    Checkpoint,
    Outcome,
    Progress,
    Task,
)
from loadplan.model.values import Value, to_text
from loadplan.scenarios.copying import client_copy
from loadplan.scenarios.session import CancelledError, Session
from loadplan.sql.placeholders import render, written_line
from loadplan.sql.script import Script, Unit
from loadplan.sql.statements import ROW_CHANGES, Statement, savepoint

ROWS_SHOWN = 20
CONFLICTS_WITHOUT_RIVAL = 7
TRANSACTION_HINT = "The script runs as one transaction. If it must not, add '-- loadplan: {transaction: false}'."
OWN_TRANSACTION_HINT = "It may pass outside this transaction: try a COMMIT before it."
_TEMPORARY = re.compile(
    r"(?:CREATE (?:OR REPLACE )?(?:(?:GLOBAL |LOCAL )?TEMP(?:ORARY)? (?:RECURSIVE )?(?P<kind>\w+) (?:IF NOT EXISTS )?"
    r"(?:\w+ ?\. ?)?|\w+ (?:IF NOT EXISTS )?(?:PG_)?TEMP ?\. ?)|(?:SELECT|WITH) .*\bINTO TEMP(?:ORARY)? (?:TABLE )?)"
    r"(?P<name>\w+)"
)
_LEVELS = {**dict.fromkeys(ROW_CHANGES, 2), "define": 3, "read": 4, "maintain": 4}


class StatementError(Exception):
    def __init__(self, place: Place, cause: DatabaseError, unknown: bool = False) -> None:
        super().__init__(f"{place.down(cause.line)}: {cause}")
        self.place, self.cause, self.unknown = place, cause, unknown


class SqlSession:
    def __init__(
        self, script: Script, values: Mapping[str, Value], database: Database, session: Session, keep: int | None
    ) -> None:
        self.script, self.values, self.database, self.session = script, values, database, session
        resume = session.resume
        self.committed = resume.statements if resume else 0
        self.changed_rows = resume.changed_rows if resume else False
        self.counts = resume.counts if resume else NO_ROWS
        self.progress = resume
        self.last: Result | None = None
        self.keep = keep  # rows of each result
        self._fingerprints = enumerate(script.fingerprints(), 1)
        self._open: list[Task] = []  # done, but not yet committed
        self._savepoints: list[tuple[str, int]] = []  # each with the number of open tasks before it

    def run(self) -> Outcome:
        try:
            with self.database.client(self.session) as client:
                self.session.waits(None)
                self._restore_settings(client)
                for unit in self.script.units_from(self.committed):
                    if self.session.stopping:
                        raise CancelledError
                    self._run_unit(client, unit)
        except StatementError as error:
            if error.unknown:
                message = f"{error}\nThe work may or may not have committed: look at the data before a restart."
                return self._outcome(UNKNOWN_OUTCOME, message)
            return self._outcome(CANCELLED if self.session.cancelled else FAILED, str(error))
        except DatabaseError as error:
            return self._outcome(CANCELLED if self.session.interrupted else FAILED, str(error))
        except CancelledError:
            return self._outcome(CANCELLED, None)
        return Outcome(OK, None, self.counts)

    def _outcome(self, return_code: str, error: str | None) -> Outcome:
        return Outcome(
            return_code, error, UNKNOWN_COUNTS if return_code == UNKNOWN_OUTCOME else self.counts, self._progress()
        )

    def _progress(self) -> Progress | None:
        if self.committed > (self.progress.statements if self.progress else 0):
            fingerprint = next(value for count, value in self._fingerprints if count == self.committed)
            self.progress = Progress(self.committed, fingerprint, self.changed_rows, self.counts)
        return self.progress

    def _restore_settings(self, client: Client) -> None:
        if problem := self.session.resume and cannot_resume(self.script, self.session.resume):
            raise DatabaseError(f"cannot resume: {problem}")
        for number in self.script.lasting_settings(self.committed) if self.committed else ():
            self._execute(client, number)
        self._open.clear()

    def _run_unit(self, client: Client, unit: Unit) -> None:
        if unit.mode != "preparation" and self._progress() is not self.session.resume:
            self.session.host.save(self.session, Checkpoint(self.progress))
        pause, alone, before = 0.02, 0, None
        while True:
            ended = self.database.ended
            try:
                self._attempt(client, unit)
                break
            except StatementError as error:
                # The unit rolled back whole, so running it again doubles nothing. A procedure may have committed.
                repeatable = unit.mode != "autocommit" or self.script.statements[unit.start].action != "opaque"
                repeatable &= not (error.cause.once and str(error) == before)
                before = str(error)
                alone += not self.database.has_rival and self.database.ended == ended
                if not error.cause.conflict or error.unknown or not repeatable or alone > CONFLICTS_WITHOUT_RIVAL:
                    raise
                self.session.log(f"{error}\nRolled back, to run again once the rival transaction has ended.")
                self.database.wait_for_rival(self.session, pause)
                pause = min(pause * 2, 2)
        self.session.waits(None)
        done = [task for task in self._open if task.status == "done"]
        self._open.clear()
        if unit.mode == "preparation" and not self.committed:
            return  # harmless to repeat, so not worth resuming after
        self.committed = unit.stop
        self.counts = reduce(add, (task.counts for task in done), self.counts)
        self.changed_rows |= any(task.counts.rows != 0 or task.counts.deletes is None for task in done)

    def _attempt(self, client: Client, unit: Unit) -> None:
        if unit.mode == "transaction":
            self._transaction(client, unit)
            return
        statement = self.script.statements[unit.start]
        if statement.action in ("commit", "rollback"):
            return  # there is no transaction for it to end
        collides = unit.mode == "preparation" and statement.matches("CREATE|PRAGMA|INSTALL|LOAD|ATTACH")
        try:
            with self.database.preparing(self.session) if collides else nullcontext():
                self._execute(client, unit.start)
        except StatementError as error:
            changes = unit.mode == "autocommit" and (statement.action in ROW_CHANGES or statement.action == "define")
            # A procedure or a DO block can commit some of its work and then fail.
            partial = self.database.may_commit_part(statement) and not error.cause.rejected
            error.unknown = changes and (error.cause.lost or partial)
            raise

    def _transaction(self, client: Client, unit: Unit) -> None:
        statements = self.script.statements[unit.start : unit.stop]
        first, last = statements[0], statements[-1]
        own_begin, own_end = first.action == "begin", last.action in ("commit", "rollback")
        writes = any(statement.action not in ("read", "echo", "begin", "commit") for statement in statements)
        place, sent = first.place, False
        self._savepoints.clear()
        try:
            client.begin(first.text if own_begin else None, writes=writes)
            for number in range(unit.start + own_begin, unit.stop - own_end):
                self._execute(client, number)
                self._follow_savepoints(self.script.statements[number])
            if self.session.cancelled:
                raise CancelledError
            if last.action == "rollback":
                self._roll_back(client)
            else:
                place, sent = last.place, True
                with self.session.interruptible(client.interrupt) if client.commit_can_be_cancelled else nullcontext():
                    client.commit()
        except BaseException as error:
            unknown = sent and writes and isinstance(error, DatabaseError) and error.lost
            if not unknown:
                self._roll_back(client)
            if isinstance(error, DatabaseError):
                raise StatementError(
                    place, DatabaseError(f"at COMMIT: {error}", conflict=error.conflict) if sent else error, unknown
                ) from None
            if isinstance(error, StatementError) and error.cause.needs_commit and self._could_commit_first(unit):
                hint = OWN_TRANSACTION_HINT if own_end else TRANSACTION_HINT
                cause = DatabaseError(f"{error.cause}\n{hint}", line=error.cause.line)
                raise StatementError(error.place, cause) from None
            raise

    def _could_commit_first(self, unit: Unit) -> bool:
        """A lone row change has a transaction to itself whatever the script says."""
        return unit.stop - unit.start > 1 or self.script.statements[unit.start].action in (
            "opaque",
            "define",
            "maintain",
        )

    def _follow_savepoints(self, statement: Statement) -> None:
        if not (found := savepoint(statement, self.script.dialect)):
            return
        verb, name = found
        if verb == "SAVEPOINT":
            self._savepoints.append((name, len(self._open)))
            return
        for at in reversed(range(len(self._savepoints))):
            if self._savepoints[at][0] == name:
                if verb == "ROLLBACK":
                    own = self._open.pop()
                    self._undo(self._savepoints[at][1])
                    self._open.append(own)
                del self._savepoints[at + (verb == "ROLLBACK") :]
                return

    def _roll_back(self, client: Client) -> None:
        client.rollback()
        self._undo(0)

    def _undo(self, kept: int) -> None:
        for task in self._open[kept:]:
            task.status, task.counts = "rolled_back", NO_ROWS
            self.session.tasks.append(task)
        del self._open[kept:]

    def _execute(self, client: Client, number: int) -> None:
        statement, session = self.script.statements[number], self.session
        try:
            sql = render(statement.template, self.values, self.script.dialect)
        except ValueError as error:
            raise StatementError(statement.place, DatabaseError(str(error))) from None
        if statement.action == "echo":
            session.log(sql)
            return
        task = Task(number + 1, str(statement.place), sql, time.time(), level=_LEVELS.get(statement.action, 5))
        session.tasks.append(task)
        try:
            if statement.copy:
                self.last = client_copy(client, sql, statement, self.values, session)
            else:
                with session.interruptible(client.interrupt):
                    self.last = client.execute(sql, statement, self.keep)
        except (DatabaseError, CancelledError) as error:
            task.status, task.error = "error", str(error) or "cancelled"
            if isinstance(error, DatabaseError):
                error.line = written_line(statement.template, self.values, error.line)
                raise StatementError(statement.place, error) from None
            raise
        else:
            task.status, task.counts = "done", self.last.counts
            self._open.append(task)
        finally:
            task.end = time.time()
            session.tasks.append(task)
        session.waits(None)
        if self.last.columns and self.keep == ROWS_SHOWN:
            session.log(_table(self.last))


def _table(result: Result) -> str:
    lines = [" | ".join(map(to_text, row)) for row in (result.columns, *result.rows)]
    shown = f", of which the first {len(result.rows)} are shown" if result.total > len(result.rows) else ""
    return "\n".join([*lines, f"({plural(result.total, 'row')}{shown})"])


def cannot_resume(script: Script, progress: Progress) -> str | None:
    """Why the script cannot go on after its committed statements, if it cannot."""
    count = progress.statements
    if next(islice(script.fingerprints(), count - 1, None), None) != progress.fingerprint:
        return f"its first {plural(count, 'statement')} committed and have been edited since. Undo that edit."
    done, rest = script.statements[:count], script.statements[count:]
    if place := _lost_temporary(done, rest):
        return f"the temporary object made at {place} ended with its session, and later statements need it."
    computed = r"SET VARIABLE .*\bFROM|SELECT (?>.*?\bSET_CONFIG\b).*\bFROM"
    for statement in done:
        if statement.matches(computed) and re.search(r"(?i)getvariable|current_setting", _text(rest)):
            return f"the value set at {statement.place} came from a query, whose answer may have changed since."
    return None


def _text(statements: Iterable[Statement]) -> str:
    return " ".join(statement.text for statement in statements).upper()


def _lost_temporary(done: list[Statement], rest: list[Statement]) -> Place | None:
    made: dict[str, Place] = {}  # "_" stands for those that can be needed without being named in a way we can tell
    for statement in done:
        if (match := _TEMPORARY.match(statement.outline)) and "ON COMMIT DROP" not in statement.outline:
            made["_" if match["kind"] == "TRIGGER" else match["name"]] = statement.place
        elif match := re.match(
            r"DROP (?:TABLE|VIEW) (?:IF EXISTS )?(?:(?:PG_)?TEMP\.)?(?!_$)(\w+)$", statement.outline
        ):
            made.pop(match[1], None)
    named = {"_", *re.findall(r"\w+", _text(rest))} if made else set()
    return next((place for name, place in made.items() if name in named), None)
