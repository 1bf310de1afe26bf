"""SQL sessions: a script's units, one after another, with an exact account of what has committed."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from functools import reduce
from itertools import chain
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
    Counts,
    Outcome,
    Progress,
    Receipt,
    Task,
)
from loadplan.model.values import Value, to_text
from loadplan.scenarios.copying import client_copy
from loadplan.scenarios.resuming import cannot_resume
from loadplan.scenarios.session import CancelledError, Session
from loadplan.scenarios.transactions import Guard
from loadplan.sql.placeholders import render, written_line
from loadplan.sql.script import Script, Unit
from loadplan.sql.statements import ROW_CHANGES, Statement, savepoint

ROWS_SHOWN = 20
CONFLICTS_WITHOUT_RIVAL = 7
TRANSACTION_HINT = "The script runs as one transaction. If it must not, add '-- loadplan: {transaction: false}'."
OWN_TRANSACTION_HINT = "It may pass outside this transaction: try a COMMIT before it."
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
        self.guard = Guard(database, session)
        self.progress = session.resume  # what has committed
        self.last: Result | None = None
        self.keep = keep  # rows of each result
        self._fingerprints = enumerate(script.fingerprints(), 1)
        self._fingerprint = 0, ""
        self._settings: list[Statement] = []  # those that have run
        self._open: list[Task] = []  # done, but not yet committed
        self._savepoints: list[tuple[str, int]] = []  # each with the number of open tasks before it

    @property
    def committed(self) -> int:
        return self.progress.statements if self.progress else 0

    @property
    def counts(self) -> Counts:
        return self.progress.counts if self.progress else NO_ROWS

    def run(self) -> Outcome:
        try:
            with self.database.client(self.session) as client:
                self.session.waits(None)
                self.guard.sign(client)
                self._restore_settings(client)
                for unit in self.script.units_from(self.committed):
                    if self.session.stopping:
                        raise CancelledError
                    self._run_unit(client, unit)
        except StatementError as error:
            if not error.unknown:
                return self._outcome(CANCELLED if self.session.cancelled else FAILED, str(error))
            unsettled = self.guard.book is not None
            advice = "a restart will read its receipt" if unsettled else "look at the data before a restart"
            message = f"{error}\nThe work may or may not have committed: {advice}."
            return Outcome(UNKNOWN_OUTCOME, message, UNKNOWN_COUNTS, self.progress, unsettled)
        except DatabaseError as error:
            return self._outcome(CANCELLED if self.session.interrupted else FAILED, str(error))
        except CancelledError:
            return self._outcome(CANCELLED, None)
        return Outcome(OK, None, self.counts)

    def _outcome(self, return_code: str, error: str | None) -> Outcome:
        return Outcome(return_code, error, self.counts, self.progress)

    def _progress_after(self, unit: Unit) -> Progress:
        """If the open tasks commit."""
        done = [task.counts for task in self._open if task.status == "done"]
        changed = any(counts.rows != 0 or counts.deletes is None for counts in done)
        changed |= bool(self.progress and self.progress.changed_rows)
        # Nothing resumes after the last statement, and a long script's fingerprint is not free.
        while self._fingerprint[0] < unit.stop < len(self.script.statements):
            self._fingerprint = next(self._fingerprints)
        return Progress(unit.stop, self._fingerprint[1], changed, reduce(add, done, self.counts))

    def _restore_settings(self, client: Client) -> None:
        if problem := self.session.resume and cannot_resume(self.script, self.session.resume):
            raise DatabaseError(f"cannot resume: {problem}")
        for number in self.script.lasting_settings(self.committed) if self.committed else ():
            self._execute(client, number)
        self._open.clear()

    def _run_unit(self, client: Client, unit: Unit) -> None:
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
                self.session.log(f"{error}\nRolled back, to run again.")
                if not error.cause.once:
                    self.database.wait_for_rival(self.session, pause)
                pause = min(pause * 2, 2)
        self.session.waits(None)
        if self.progress or self.script.changes(unit):  # what is harmless to repeat is not worth resuming after
            self.progress = self._progress_after(unit)
        self._open.clear()

    def _attempt(self, client: Client, unit: Unit) -> None:
        statements, changes = self.script.statements[unit.start : unit.stop], self.script.changes(unit)
        escaping = next((each for each in statements if self.database.may_escape(client, each)), None)
        if escaping or (changes and unit.mode != "transaction"):
            place = (escaping or statements[0]).place
            self.guard.before_doubtful_work(f"the statement at {place} is outside our transaction", self.progress)
        elif changes:
            # Earlier settings count too: after a USE, a name means another database.
            self.guard.before_transaction(
                client, unit, self._rendered(chain(self._settings, statements)), self.progress
            )
        else:
            self.guard.before_harmless_work(self.progress)
        if unit.mode == "transaction":
            self._transaction(client, unit, changes, watched=escaping is not None)
            return
        [statement] = statements
        if statement.action in ("commit", "rollback"):
            return  # there is no transaction for it to end
        collides = unit.mode == "preparation" and statement.matches("CREATE|PRAGMA|INSTALL|LOAD|ATTACH")
        try:
            with self.database.preparing(self.session) if collides else nullcontext():
                self._execute(client, unit.start)
        except StatementError as error:
            # A procedure or a DO block can commit some of its work and then fail.
            partial = self.database.may_commit_part(statement) and not error.cause.rejected
            error.unknown = changes and (error.cause.lost or partial)
            raise

    def _rendered(self, statements: Iterable[Statement]) -> Iterator[str]:
        for statement in statements:
            with suppress(ValueError):  # which is reported when its turn comes
                yield render(statement.template, self.values, self.script.dialect)

    def _transaction(self, client: Client, unit: Unit, changes: bool, watched: bool) -> None:
        """If `watched`, something in it may escape the transaction, so a failure must prove that nothing did."""
        statements = self.script.statements[unit.start : unit.stop]
        first, last = statements[0], statements[-1]
        own_begin, own_end = first.action == "begin", last.action in ("commit", "rollback")
        writes = any(statement.action not in ("read", "echo", "begin", "commit") for statement in statements)
        place = first.place
        self._savepoints.clear()
        try:
            client.begin(first.text if own_begin else None, writes=writes)
            if watched:
                client.watch()
            for number in range(unit.start + own_begin, unit.stop - own_end):
                self._execute(client, number)
                self._follow_savepoints(self.script.statements[number])
            place = last.place
            with self.session.interruptible(client.interrupt):
                if changes:
                    is_last = unit.stop == len(self.script.statements)
                    self.guard.leave_receipt(client, Receipt(self._progress_after(unit), is_last))
        except (DatabaseError, StatementError, CancelledError) as error:
            cause = error.cause if isinstance(error, StatementError) else error
            place = error.place if isinstance(error, StatementError) else place
            escaped = watched and not client.is_intact()
            self._roll_back(client)
            if isinstance(cause, CancelledError) and not escaped:
                raise
            cause = cause if isinstance(cause, DatabaseError) else DatabaseError("it was cancelled.")
            if cause.needs_commit and self._could_commit_first(unit):
                cause = DatabaseError(
                    f"{cause}\n{OWN_TRANSACTION_HINT if own_end else TRANSACTION_HINT}", line=cause.line
                )
            raise StatementError(place, cause, unknown=escaped) from None
        if last.action == "rollback":
            self._roll_back(client)
        else:
            self._commit(client, place, changes, watched)

    def _commit(self, client: Client, place: Place, changes: bool, watched: bool) -> None:
        try:
            with (
                self.session.interruptible(client.interrupt)
                if client.commit_can_be_cancelled and not watched
                else nullcontext()
            ):
                client.commit()
        except CancelledError:
            self._roll_back(client)
            raise
        except DatabaseError as error:
            client.rollback()
            committed = None if watched else changes and self.guard.has_committed(client, error)
            if committed:
                self.session.log(f"COMMIT reported an error, but the receipt shows that it took effect: {error}")
                return
            if committed is not None:
                self._undo(0)
            cause = DatabaseError(f"at COMMIT: {error}", conflict=error.conflict and not error.lost)
            raise StatementError(place, cause, unknown=committed is None) from None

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
            self._settings += [statement] * (statement.action == "setting")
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
