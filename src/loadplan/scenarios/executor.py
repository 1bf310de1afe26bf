"""Runs programs of any language, and holds what their sessions share: connections and worker processes."""

from datetime import datetime

from loadplan.databases.base import DatabaseError, Result
from loadplan.databases.pool import Pool
from loadplan.model.states import CANCELLED, FAILED, OK, UNKNOWN_COUNTS, Outcome
from loadplan.model.topology import FILE_DIALECTS
from loadplan.model.values import canonical
from loadplan.model.variables import typed
from loadplan.scenarios.program import Program
from loadplan.scenarios.python import Workers
from loadplan.scenarios.refreshing import refreshed_value
from loadplan.scenarios.session import CancelledError, Session
from loadplan.scenarios.shell import run_shell
from loadplan.scenarios.sql import ROWS_SHOWN, SqlSession


class Executor:
    """Its methods block, and are called from many threads at once."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._workers = Workers()
        self._processes: set[Session] = set()

    def run(self, program: Program, session: Session) -> Outcome:
        if program.problem:
            return Outcome(FAILED, program.problem, progress=session.resume)
        if program.script:
            return self.query(program, session, ROWS_SHOWN)[0]
        self._processes.add(session)
        try:
            typed(program.uses, session.values, session.variables)
            self._pool.let_go()  # the step may want a DuckDB file that we hold
            return run_shell(program, session) if program.language == "shell" else self._workers.run(program, session)
        except ValueError as error:
            return Outcome(FAILED, f"{program.place}: {error}")
        except CancelledError:
            return Outcome(CANCELLED)
        finally:
            self._processes.discard(session)

    def query(self, program: Program, session: Session, keep: int | None) -> tuple[Outcome, Result | None]:
        """Run a SQL program, and also return its last statement's result, with that many rows."""
        assert program.script
        assert program.connection
        try:
            values = typed(program.uses, session.values, session.variables) | program.schemas
            sql = SqlSession(program.script, values, self._pool[program.connection], session, keep)
        except (ValueError, DatabaseError) as error:
            resume = session.resume
            return Outcome(
                FAILED, f"{program.place}: {error}", resume.counts if resume else UNKNOWN_COUNTS, resume
            ), None
        outcome = sql.run()
        if self._processes:
            self._pool.let_go()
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
            with self._pool[program.connection].client(session) as client:
                return Outcome(), canonical(client.now(), "timestamp")
        except DatabaseError as error:
            return Outcome(FAILED, f"cannot read load_timestamp from the default connection: {error}"), None

    def close(self) -> None:
        self._workers.close()
