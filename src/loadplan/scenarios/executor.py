"""Runs programs of any language, and holds what their sessions share: connections and worker processes."""

import time
from datetime import datetime

from msgspec.structs import replace

from loadplan.databases.base import Client, DatabaseError, Impatient, Result
from loadplan.databases.pool import Pool
from loadplan.model.errors import LoadplanError
from loadplan.model.states import CANCELLED, FAILED, OK, UNKNOWN_COUNTS, UNKNOWN_OUTCOME, WRONG_ORDER, Outcome
from loadplan.model.topology import FILE_DIALECTS
from loadplan.model.values import canonical
from loadplan.model.variables import typed
from loadplan.scenarios.acceptance import CheckFailedError
from loadplan.scenarios.observer import WrongOrderError
from loadplan.scenarios.program import Program
from loadplan.scenarios.python import Workers
from loadplan.scenarios.refreshing import refreshed_value
from loadplan.scenarios.session import CancelledError, Session
from loadplan.scenarios.shell import run_shell
from loadplan.scenarios.sql import ROWS_SHOWN, SqlSession
from loadplan.scenarios.transactions import SETTLE_SECONDS
from loadplan.scenarios.watermarks import WatermarkCheck

MESSAGE_CHARACTERS = 10_000  # handlers get it in their environment


class Executor:
    """Its methods block, and are called from many threads at once."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.shares_files = False  # an agent, or the run that it serves, may be waiting for a DuckDB file
        self._workers = Workers()
        self._processes: set[Session] = set()

    def carry_out(self, program: Program, session: Session, refresh: str | None) -> tuple[Outcome, str | None]:
        """A whole session, or the refresh of that variable with its value. It raises nothing."""
        if (expected := session.observer.expected) and expected.objection:
            return Outcome(WRONG_ORDER, expected.objection, progress=session.resume), None
        value = None
        try:
            outcome, value = (
                self.refresh(refresh, program, session) if refresh else (self._whole(program, session), None)
            )
        except CancelledError:
            outcome = Outcome(CANCELLED)
        except Exception as error:
            outcome = own_fault(error, session)
        session.output.close()
        if self.shares_files:
            self.let_go()
        if outcome.error:
            message = session.host.secrets.mask(outcome.error)[:MESSAGE_CHARACTERS].replace("\0", "")
            outcome = replace(outcome, error=message)
        return outcome, value

    def _whole(self, program: Program, session: Session) -> Outcome:
        """Work outside our transactions may set a watermark table back too, so each is read again at the end."""
        pairs = [(table, program.topology.connection(table.connection)) for table in session.watermarks]
        checks = {WatermarkCheck(table, connection.dialect): self.pool[connection] for table, connection in pairs}
        outcome, session.watermark_checks = Outcome(progress=session.resume), list(checks)
        try:
            for check, database in checks.items():
                with session.client(database) as client:
                    check.before_work(client)
            outcome = self.run(program, session)
            for check, database in checks.items():
                with database.client(Impatient(SETTLE_SECONDS)) as client:  # also after a stop
                    check.after_work(client, in_transaction=False)
                    if outcome.return_code == OK:
                        check.after_success(client)
        except CancelledError:
            return Outcome(CANCELLED, progress=session.resume)
        except DatabaseError as error:
            is_failed = outcome.return_code != OK
            return outcome if is_failed else replace(outcome, return_code=FAILED, error=f"{program.place}: {error}")
        if checks and self._processes:
            self.let_go()
        if outcome.return_code == OK and (notes := dict.fromkeys(check.note for check in checks if check.note)):
            return replace(outcome, error=" ".join(filter(None, (outcome.error, *notes))))
        return outcome

    def run(self, program: Program, session: Session) -> Outcome:
        if program.problem:
            return Outcome(FAILED, program.problem, progress=session.resume)
        if program.script:
            return self.query(program, session, ROWS_SHOWN)[0]
        try:
            typed(program.uses, session.values, session.variables)
            return program.routine.run(self, session) if program.routine else self._process(program, session)
        except WrongOrderError as error:
            return Outcome(WRONG_ORDER, f"{program.place}: {error}")
        except CheckFailedError as error:
            return Outcome(FAILED, f"{program.place}: {error}", failed_checks=error.checks)
        except DatabaseError as error:
            return Outcome(FAILED, f"{program.place.down(error.line)}: {error}")
        except (ValueError, LoadplanError) as error:
            return Outcome(FAILED, f"{program.place}: {error}")
        except CancelledError:
            return Outcome(CANCELLED)

    def _process(self, program: Program, session: Session) -> Outcome:
        self._processes.add(session)
        try:
            self.let_go()  # the step may want a DuckDB file that we hold
            run = run_shell if program.language == "shell" else self._workers.run
            if not program.cache:
                return run(program, session)
            from loadplan.scenarios.stored_code.processes import run_from_version

            return run_from_version(run, program, program.cache, session)
        finally:
            self._processes.discard(session)

    def run_part(self, program: Program, session: Session) -> Outcome:
        """Of a procedure or package."""
        if program.language not in ("shell", "python"):
            outcome = self.run(program, session)
            if outcome.return_code != OK:
                session.release_connections(lambda database, client: not _is_usable(client))
            return outcome
        self.make_way(program, session)
        task = session.begin_task(str(program.place), program.text, level=2)
        outcome = self.run(program, session)
        task.status, task.counts = "done" if outcome.return_code == OK else "error", outcome.counts
        task.error, task.end = outcome.error, time.time()
        session.tasks.append(task)
        return outcome

    def make_way(self, program: Program, session: Session) -> None:
        """A script may want a DuckDB file that earlier parts opened. We keep one only for its temporary tables."""
        session.release_connections(
            lambda database, client: (
                database.connection.dialect == "duckdb"
                and (database.connection == program.connection or not session.carried[database].temporary)
            )
        )

    def let_go(self) -> None:
        self.pool.let_go()

    def query(self, program: Program, session: Session, keep: int | None) -> tuple[Outcome, Result | None]:
        """Run a SQL program, and also return its last statement's result, with that many rows."""
        assert program.script
        assert program.connection
        try:
            values = typed(program.uses, session.values, session.variables) | program.schemas
            sql = SqlSession(program.script, values, self.pool[program.connection], session, keep)
            sql.body = program.bulk.prepare(self, session) if program.bulk else None
        except CancelledError:
            return Outcome(CANCELLED), None
        except (ValueError, LoadplanError) as error:
            resume = session.resume
            return Outcome(
                FAILED, f"{program.place}: {error}", resume.counts if resume else UNKNOWN_COUNTS, resume
            ), None
        outcome = sql.run()
        if self._processes:
            self.let_go()
        return outcome, sql.last

    def refresh(self, name: str, program: Program, session: Session) -> tuple[Outcome, str | None]:
        if not program.script:
            return self._read_clock(program, session)
        outcome, result = self.query(program, session, keep=1)
        if outcome.return_code != OK:
            return Outcome(outcome.return_code, f"cannot refresh {name}: {outcome.error}"), None
        try:
            value = refreshed_value(result, session.variables[name], program.script.dialect, session.host.secrets)
        except ValueError as error:
            return Outcome(FAILED, f"cannot refresh {name}: {program.place}: {error}"), None
        return outcome, value

    def _read_clock(self, program: Program, session: Session) -> tuple[Outcome, str | None]:
        if not program.connection or program.connection.dialect in FILE_DIALECTS:
            return Outcome(), canonical(datetime.now(), "timestamp")
        try:
            with self.pool[program.connection].client(session) as client:
                return Outcome(), canonical(client.now(), "timestamp")
        except DatabaseError as error:
            return Outcome(FAILED, f"cannot read load_timestamp from the default connection: {error}"), None

    def close(self) -> None:
        self._workers.close()


def own_fault(error: Exception, session: Session) -> Outcome:
    message = f"loadplan itself failed in this step ({type(error).__name__}: {error}). Please report it."
    return Outcome(UNKNOWN_OUTCOME, message, progress=session.resume, unsettled=bool(session.checkpoint))


def _is_usable(client: Client) -> bool:
    try:
        client.begin(writes=False)
    except (DatabaseError, CancelledError):
        return False
    client.rollback()
    return True
