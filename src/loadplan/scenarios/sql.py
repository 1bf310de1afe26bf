"""SQL sessions: a script's units, one after another, with an exact account of what has committed."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain

from msgspec.structs import replace

from loadplan.databases.base import Client, Database, DatabaseError, Result
from loadplan.model.errors import Place, plural
from loadplan.model.frames import finished
from loadplan.model.identity import Identity
from loadplan.model.states import (
    CANCELLED,
    FAILED,
    UNKNOWN_COUNTS,
    UNKNOWN_OUTCOME,
    WRONG_ORDER,
    Counts,
    Outcome,
    Receipt,
)
from loadplan.model.values import Value, to_text
from loadplan.scenarios.acceptance import CheckFailedError
from loadplan.scenarios.conflicts import Conflicts, why_not_again
from loadplan.scenarios.copying import client_copy
from loadplan.scenarios.increments import IncrementCheck
from loadplan.scenarios.ledger import Ledger
from loadplan.scenarios.observer import WrongOrderError
from loadplan.scenarios.resuming import cannot_resume, is_temporary, lost_temporary
from loadplan.scenarios.session import CancelledError, Session
from loadplan.scenarios.transactions import Guard
from loadplan.sql.placeholders import render, written_line
from loadplan.sql.script import Script, Unit
from loadplan.sql.statements import ROW_CHANGES, Statement, is_session_setting

ROWS_SHOWN = 20
TRANSACTION_HINT = "The script runs as one transaction. If it must not, add '-- loadplan: {transaction: false}'."
OWN_TRANSACTION_HINT = "It may pass outside this transaction: try a COMMIT before it."
ROLLED_BACK = "Its transaction was rolled back."
COMMITTED = "The statement ran outside a transaction, so its work has committed."
_BOUNDARIES = ("begin", "commit", "rollback")
_LEVELS = {**dict.fromkeys(ROW_CHANGES, 2), "define": 3, "read": 4, "maintain": 4}


class StatementError(Exception):
    def __init__(self, place: Place, cause: DatabaseError, unknown: bool = False) -> None:
        super().__init__(f"{place.down(cause.line)}: {cause}")
        self.place, self.cause, self.unknown = place, cause, unknown


class _ReconnectError(Exception):
    """The script must go on from its last commit on a new connection."""


@contextmanager
def _blaming(place: Place) -> Iterator[None]:
    """For statements of our own."""
    try:
        yield
    except DatabaseError as error:
        raise StatementError(place, error) from None


class SqlSession:
    def __init__(
        self, script: Script, values: Mapping[str, Value], database: Database, session: Session, keep: int | None
    ) -> None:
        self.script, self.values, self.database, self.session = script, values, database, session
        self.guard, self.ledger = Guard(database, session), Ledger(script, session)
        self.body: Callable[[Client], Counts] | None = None  # of a bulk program, whose statement only stands for it
        self.last: Result | None = None
        self.keep = keep  # rows of each result
        self._settings: list[tuple[Statement, str]] = []  # those that have run, each with its SQL
        self._conflicts = defaultdict[int, Conflicts](Conflicts)  # by the start of their unit
        self._reached = 0  # the statements before this one have been started

    def run(self) -> Outcome:
        try:
            while True:
                with suppress(_ReconnectError), self.session.client(self.database) as client:
                    with self.session.observer.watching(self.database, client):
                        self._run_on(client)
                    break
        except StatementError as error:
            if error.unknown:
                return self._unknown(error)
            if isinstance(error.cause, WrongOrderError):
                return self._outcome(WRONG_ORDER, str(error))
            if isinstance(error.cause, CheckFailedError):
                return replace(self._outcome(error.cause.return_code, str(error)), failed_checks=error.cause.checks)
            return self._outcome(CANCELLED if self.session.cancelled else FAILED, str(error))
        except DatabaseError as error:
            return self._outcome(CANCELLED if self.session.interrupted else FAILED, str(error))
        except CancelledError:
            return self._outcome(CANCELLED, None)
        return finished(self.ledger.progress)

    def _run_on(self, client: Client) -> None:
        self.session.waits(None)
        self.guard.before_script(client, self.script.writes)
        self._settings.clear()
        if self.session.is_holding:
            self._take_over(client)
        self._restore_settings(client)
        for unit in self.script.units_from(self.ledger.committed):
            if self.session.stopping:
                raise CancelledError
            self._run_unit(client, unit)
            if self.session.is_holding:
                self._hand_on(unit)

    def _take_over(self, client: Client) -> None:
        """From the earlier tasks of a procedure, if their connection has been closed or lost."""
        carried, statements = self.session.carried[self.database], self.script.statements
        if not any(map(is_temporary, statements)) and (place := lost_temporary(carried.lost, statements)):
            raise DatabaseError(
                f"the temporary object made at {place} ended when its connection closed. Use an ordinary table."
            )
        for statement, sql in carried.settings if carried.is_stale else ():
            with _blaming(statement.place):
                client.execute(sql, statement, 0)
        carried.is_stale = False

    def _hand_on(self, unit: Unit) -> None:
        carried, committed = self.session.carried[self.database], self.script.statements[unit.start : unit.stop]
        ran = {Identity(statement): sql for statement, sql in self._settings}
        carried.settings += (
            (each, ran[Identity(each)]) for each in committed if is_session_setting(each) and Identity(each) in ran
        )
        if temporary := list(filter(is_temporary, committed)):
            carried.temporary += temporary
            carried.lost = []

    def _outcome(self, return_code: str, error: str | None) -> Outcome:
        return Outcome(return_code, error, self.ledger.counts, self.ledger.progress)

    def _unknown(self, error: StatementError) -> Outcome:
        advice = "a restart will read its receipt" if self.guard.book else "look at the data before a restart"
        doubt = "Some of its work has" if isinstance(error.cause, WrongOrderError) else "The work may or may not have"
        message = f"{error}\n{doubt} committed: {advice}."
        # Behind a lost connection the statement may still be running, so a restart must end it first.
        unsettled = bool(self.guard.book) or error.cause.lost
        return Outcome(UNKNOWN_OUTCOME, message, UNKNOWN_COUNTS, self.ledger.progress, unsettled)

    def _restore_settings(self, client: Client) -> None:
        if problem := self.session.resume and cannot_resume(self.script, self.session.resume):
            raise DatabaseError(f"cannot resume: {problem}")
        for number in self.script.lasting_settings(self.ledger.committed) if self.ledger.committed else ():
            self._execute(client, number)
        self.ledger.open.clear()

    def _run_unit(self, client: Client, unit: Unit) -> None:
        conflicts = self._conflicts[unit.start]
        while True:
            ended, self._reached = self.database.ended, unit.start
            try:
                self._attempt(client, unit)
                break
            except StatementError as error:
                if error.unknown or not conflicts.may_pass(error.cause, str(error), self.database, ended):
                    raise
                begun = self.script.statements[unit.start : self._reached]
                is_stale = unit.mode == "transaction" and any(map(self.database.keeps_session_state, begun))
                if obstacle := why_not_again(unit, begun, self.database) or (is_stale and self._why_not_reconnect()):
                    cause = DatabaseError(f"{error.cause}\nIt was not run again: {obstacle}", line=error.cause.line)
                    raise StatementError(error.place, cause) from None
                self.session.log(f"{error}\nRolled back, to run again.")
                self.ledger.flush()
                if not error.cause.once:
                    self.database.wait_for_rival(self.session, conflicts.next_pause())
                if is_stale:
                    raise _ReconnectError from None
        self.session.waits(None)
        self.ledger.commit(unit)
        if unit.mode == "autocommit":
            self._check_order_afterwards(client, self.script.statements[unit.start].place)

    def _check_order_afterwards(self, client: Client, place: Place) -> None:
        try:
            self.session.observer.check(self.database, client, is_committed=True)
        except (DatabaseError, CancelledError) as error:
            self.ledger.keep_resumable()
            if isinstance(error, WrongOrderError):
                raise StatementError(place, error.with_fate(COMMITTED)) from None
            raise

    def _why_not_reconnect(self) -> str | None:
        if self.session.is_holding:
            return "a rollback does not undo what it set, and earlier tasks share its connection."
        return cannot_resume(self.script, self.ledger.progress) if self.ledger.progress else None

    def _attempt(self, client: Client, unit: Unit) -> None:
        statements, changes = self.script.statements[unit.start : unit.stop], self.script.changes(unit)
        escaping = next((each for each in statements if self.database.may_escape(client, each)), None)
        progress = self.ledger.progress
        if escaping or (changes and unit.mode != "transaction"):
            place = (escaping or statements[0]).place
            self.guard.before_doubtful_work(f"the statement at {place} is outside our transaction", progress)
        elif changes:
            # Earlier settings count too: after a USE, a name means another database.
            self.guard.before_transaction(
                client, unit, self._rendered(chain((each for each, _ in self._settings), statements)), progress
            )
        else:
            self.guard.before_harmless_work(progress)
        self.ledger.begin(unit)
        if unit.mode == "transaction":
            self._transaction(client, unit, changes, watched=escaping is not None)
        elif statements[0].action not in ("commit", "rollback"):  # there is no transaction for those to end
            self._alone(client, unit, changes)

    def _rendered(self, statements: Iterable[Statement]) -> Iterator[str]:
        for statement in statements:
            with suppress(ValueError):  # which is reported when its turn comes
                yield render(statement.template, self.values, self.script.dialect)

    def _alone(self, client: Client, unit: Unit, changes: bool) -> None:
        statement = self.script.statements[unit.start]
        collides = unit.mode == "preparation" and statement.matches("CREATE|PRAGMA|INSTALL|LOAD|ATTACH")
        try:
            with self.database.preparing(self.session) if collides else nullcontext():
                self._execute(client, unit.start)
        except StatementError as error:
            # A procedure or a DO block can commit some of its work and then fail.
            partial = self.database.may_commit_part(statement) and not error.cause.rejected
            error.unknown = changes and (error.cause.lost or partial)
            raise

    def _transaction(self, client: Client, unit: Unit, changes: bool, watched: bool) -> None:
        """If `watched`, something in it may escape the transaction, so a failure must prove that nothing did."""
        first, last = self.script.statements[unit.start], self.script.statements[unit.stop - 1]
        try:
            self._begin(client, unit, watched)
            for number in range(unit.start, unit.stop):
                if self.script.statements[number].action not in _BOUNDARIES:
                    with self._checking_increments(client, self.script.statements[number]):
                        self._execute(client, number)
                    self.ledger.follow_savepoints(self.script.statements[number])
            if last.action != "rollback":
                with _blaming(first.place), self.session.interruptible(client.interrupt):
                    self.session.observer.check(self.database, client)
                    for check in self.session.watermark_checks if changes else ():
                        if check.table.connection == self.database.connection.name:
                            check.after_work(client, in_transaction=True)
            if changes:
                receipt = Receipt(self.ledger.progress_after(unit), unit.stop == len(self.script.statements))
                with _blaming(last.place), self.session.interruptible(client.interrupt):
                    self.guard.leave_receipt(client, receipt)
        except StatementError as error:
            cause, escaped = self._hinted(error.cause, unit), self._abort(client, watched)
            if isinstance(cause, WrongOrderError) and not escaped:
                cause = cause.with_fate(ROLLED_BACK)
            raise StatementError(error.place, cause, escaped) from None
        except CancelledError:
            if self._abort(client, watched):
                raise StatementError(first.place, DatabaseError("it was cancelled."), unknown=True) from None
            raise
        if last.action == "rollback":
            self._abort(client)
        else:
            self._commit(client, last.place, changes, watched)

    @contextmanager
    def _checking_increments(self, client: Client, statement: Statement) -> Iterator[None]:
        checks = [
            IncrementCheck(each, client, self.script.dialect, self.values, self.session)
            for each in self.session.increments
            if statement.text in (each.statement, each.read and each.read.statement)
        ]
        for check in checks:
            with _blaming(statement.place), self.session.interruptible(client.interrupt), client.witness.ignoring():
                check.before(statement.text)
        yield
        for check in checks:
            with _blaming(statement.place), self.session.interruptible(client.interrupt):
                check.after(self.last.counts.inserts if self.last else None)

    def _begin(self, client: Client, unit: Unit, watched: bool) -> None:
        first, *_ = statements = self.script.statements[unit.start : unit.stop]
        writes = any(statement.action not in ("read", "echo", "begin", "commit") for statement in statements)
        with _blaming(first.place):
            client.begin(first.text if first.action == "begin" else None, writes=writes)
            client.witness.begin()
            if watched:
                client.watch()

    def _abort(self, client: Client, watched: bool = False) -> bool:
        """Roll back. Returns whether some of the work may have taken effect all the same."""
        escaped = watched and not client.is_intact()
        client.rollback()
        client.witness.forget()
        if not escaped:  # or its tasks stay in doubt
            self.ledger.roll_back()
        return escaped

    def _commit(self, client: Client, place: Place, changes: bool, watched: bool) -> None:
        can_cancel = client.commit_can_be_cancelled and not watched
        try:
            with self.session.interruptible(client.interrupt) if can_cancel else nullcontext():
                client.commit()
        except CancelledError:
            self._abort(client)
            raise
        except DatabaseError as error:
            client.rollback()
            committed = None if watched else changes and self.guard.has_committed(client, error)
            if committed:
                self.session.log(f"COMMIT reported an error, but the receipt shows that it took effect: {error}")
                return
            if committed is not None:
                self.ledger.roll_back()
            cause = DatabaseError(
                f"at COMMIT: {error}", conflict=error.conflict and not error.lost, once=error.once, lost=error.lost
            )
            raise StatementError(place, cause, unknown=committed is None) from None

    def _hinted(self, cause: DatabaseError, unit: Unit) -> DatabaseError:
        last = self.script.statements[unit.stop - 1]
        # A lone row change has a transaction to itself whatever the script says.
        is_lone = unit.stop - unit.start == 1 and last.action not in ("opaque", "define", "maintain")
        if is_lone or not cause.needs_commit:
            return cause
        hint = OWN_TRANSACTION_HINT if last.action in _BOUNDARIES else TRANSACTION_HINT
        return DatabaseError(f"{cause}\n{hint}", line=cause.line)

    def _execute(self, client: Client, number: int) -> None:
        statement, session = self.script.statements[number], self.session
        self._reached = number + 1
        try:
            sql = render(statement.template, self.values, self.script.dialect)
        except ValueError as error:
            raise StatementError(statement.place, DatabaseError(str(error))) from None
        if statement.action == "echo":
            session.log(sql)
            return
        task = session.begin_task(str(statement.place), sql, _LEVELS.get(statement.action, 5), number + 1)
        task.uncommitted = self.ledger.token
        try:
            if self.body:
                with client.witness.watch(""):
                    self.last = Result(self.body(client))
            elif statement.copy:
                with client.witness.watch(sql, statement):
                    self.last = client_copy(client, sql, statement, self.values, session)
            else:
                with session.interruptible(client.interrupt), client.witness.watch(sql, statement):
                    self.last = client.execute(sql, statement, self.keep)
        except (DatabaseError, CancelledError) as error:
            task.status, task.error, task.uncommitted = "error", str(error) or "cancelled", None
            if isinstance(error, DatabaseError):
                error.line = written_line(statement.template, self.values, error.line)
                raise StatementError(statement.place, error) from None
            raise
        else:
            task.status, task.counts = "done", self.last.counts
            self.ledger.open.append(task)
            self._settings += [(statement, sql)] * (statement.action == "setting")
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
