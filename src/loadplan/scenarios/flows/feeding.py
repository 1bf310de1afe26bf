"""A task that runs once for each row of a query or a file."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from decimal import Decimal
from hashlib import blake2b
from itertools import islice
from math import isfinite
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from loadplan.databases.base import Client, DatabaseError
from loadplan.model.errors import unknown
from loadplan.model.frames import advanced, completed, stopped
from loadplan.model.states import CANCELLED, NO_ROWS, OK, Counts, Outcome, Progress
from loadplan.model.values import Value, to_text
from loadplan.model.variables import ROW, typed
from loadplan.scenarios.flows.reading import FileSource
from loadplan.scenarios.program import Program
from loadplan.scenarios.session import CancelledError, Session
from loadplan.sql.placeholders import holes, render
from loadplan.sql.statements import Statement, top_level
from loadplan.sql.tokens import words

if TYPE_CHECKING:
    from loadplan.scenarios.executor import Executor

Row = dict[str, Value]
ROWS_IN_A_STATEMENT = 500
_ROW = "row "  # starts the place of a progress
_CHANGED = (
    "cannot resume: the source's values have changed, so the rows that are done cannot be told. "
    "If all that it gives now are still to do, restart with --repeat."
)
_TAKES_MANY_ROWS = ("postgresql", "duckdb", "sqlite", "mysql")
_INEXACT = "this source cannot feed intervals, lists, structs or nanoseconds exactly. Cast them to text in its query."


class Feed(Struct, frozen=True):
    """The rows are fetched first, so that the target can be in the same database without seeing its own writes."""

    source: Program | FileSource
    target: Program

    def _rows(self, executor: "Executor", session: Session) -> Iterable[Row]:
        if isinstance(self.source, FileSource):
            return self.source.rows(session)
        with session.unrecorded():
            outcome, result = executor.query(self.source, session, None)
        if outcome.return_code == CANCELLED:
            raise CancelledError
        if outcome.return_code != OK or not result or not result.columns:
            raise DatabaseError(outcome.error or "the source's last statement must be a query.")
        if result.inexact and self.source.script and self.source.script.dialect == "duckdb":
            raise DatabaseError(_INEXACT)
        columns = [column.lower() for column in result.columns]
        if len({*columns}) < len(columns):
            raise DatabaseError("two of the source's columns have the same name. Rename one.")
        for name in self.target.columns:
            if name.removeprefix(ROW).lower() not in columns:
                raise DatabaseError(f"the source has an {unknown('column', name.removeprefix(ROW), columns)}")
        return [dict(zip(columns, map(_plain, row), strict=True)) for row in result.rows]

    def run(self, executor: "Executor", session: Session) -> Outcome:
        """For work other than SQL, which gets each column as row_NAME.

        The progress names the rows that are done by their values, since a query may give them in another order next
        time, or leave them out. Its last mark is that of the row that failed, which goes first.
        """
        values, progress = session.values, session.resume or Progress(0, "", False, Outcome().counts)
        marks = progress.fingerprint.split()
        failed, marks = marks[-1:], marks[:-1]
        try:
            if session.rows_left is None:
                rows = list(self._not_done(self._rows(executor, session), done := Counter(marks)))
                if rows and +done and not any(self._mark(row) in failed for _, row in rows):
                    raise DatabaseError(_CHANGED)
                session.rows_left = deque(sorted(rows, key=lambda each: self._mark(each[1]) not in failed))
            if self.target.routine and session.checkpoint:
                session.save(replace(session.checkpoint, doubt="no receipt tells which of a source's rows were done"))
            elif not self.target.routine:
                executor.make_way(self.target, session)
            left, torn = session.rows_left, progress.inner
            while left:
                number, row = left[0]
                marks.append(self._mark(row))
                inner, torn = torn if marks[-1:] == failed else None, None
                texts = {f"row_{name}": None if value is None else to_text(value) for name, value in row.items()}
                session.values = {**values, **progress.values, **texts}
                outcome = self._for_a_row(executor, session, inner)
                session.rows_left = left  # a scenario may have sources of its own
                if outcome.return_code != OK:
                    error = outcome.error and f"{outcome.error}\n(at row {number})"
                    progress = replace(progress, fingerprint=" ".join(marks), at=f"{_ROW}{number}")
                    return stopped(progress, replace(outcome, error=error, progress=outcome.progress or inner))
                # What a process did is not known, so a restart must not repeat it unasked.
                progress = replace(advanced(progress, outcome), changed_rows=True, has_worked=True)
                left.popleft()
        finally:
            session.values = values
        return completed(progress)

    def _for_a_row(self, executor: "Executor", session: Session, resume: Progress | None) -> Outcome:
        if session.stopping:
            return Outcome(CANCELLED)
        if not self.target.routine:
            return executor.run(self.target, session)
        with session.unrecorded():
            session.resume = resume
            return executor.run(self.target, session)

    def _mark(self, row: Row) -> str:
        """Of the columns that a scenario is given. A script may use any."""
        names = [name.removeprefix(ROW).lower() for name in self.target.columns] or row
        return blake2b(repr([row[name] for name in sorted(names)]).encode(), digest_size=8).hexdigest()

    def _not_done(self, rows: Iterable[Row], done: Counter[str]) -> Iterator[tuple[int, Row]]:
        for number, row in enumerate(rows, 1):
            done[mark := self._mark(row)] -= 1
            if done[mark] < 0:
                yield number, row

    def cannot_resume(self, progress: Progress) -> str | None:
        if not progress.at.startswith(_ROW):
            return "it had no source when it stopped."
        return self.target.cannot_resume(progress.inner) if progress.inner else None

    def prepare(self, executor: "Executor", session: Session) -> Callable[[Client], Counts]:
        """For SQL: all rows in one transaction."""
        assert self.target.script
        script, columns = self.target.script, self.target.columns
        values = typed(self.target.uses, session.values, session.variables) | self.target.schemas
        rows = self._rows(executor, session)

        def write(client: Client) -> Counts:
            total, each_row = (
                NO_ROWS,
                (values | {name: row[name.removeprefix(ROW).lower()] for name in columns} for row in rows),
            )
            for statement, sql in _statements(script.statements, each_row, script.dialect):
                with session.interruptible(client.interrupt), client.witness.watch(sql, statement):
                    total += client.execute(sql, statement, 1).counts
            return total

        return write


def _statements(
    statements: list[Statement], rows: Iterator[Mapping[str, Value]], dialect: str
) -> Iterator[tuple[Statement, str]]:
    try:
        if len(statements) == 1 and dialect in _TAKES_MANY_ROWS and _inserts_values(statements[0], dialect):
            [statement], head = statements, None
            while batch := [render(statement.template, row, dialect) for row in islice(rows, ROWS_IN_A_STATEMENT)]:
                head = head or _end_of_head(batch[0], dialect)
                yield statement, batch[0][:head] + "\n,".join(sql[head:] for sql in batch)
        else:
            yield from (
                (each, render(each.template, row, dialect))
                for row in rows
                for each in statements
                if each.action != "echo"
            )
    except ValueError as error:
        raise DatabaseError(str(error)) from None


def _inserts_values(statement: Statement, dialect: str) -> bool:
    """With one list of values that reads nothing, and is all that differs from row to row."""
    if not (statement.matches("INSERT INTO") and top_level(statement.outline).endswith(("VALUES ()", "VALUES()"))):
        return False
    head = _end_of_head(statement.text, dialect)
    return "SELECT" not in statement.outline and all(
        h.offset >= head or not h.name.startswith(ROW) for h in holes(statement.template)
    )


def _end_of_head(sql: str, dialect: str) -> int:
    return next(token.end for token in words(sql, dialect) if token.text.upper() == "VALUES")


def _plain(value: Any) -> Value:
    """As one of the kinds of value that have a literal. The target's column casts text back."""
    if isinstance(value, float):
        return Decimal(repr(value)) if isfinite(value) else str(value)
    if isinstance(value, Decimal) and not value.is_finite():
        return str(value)
    if isinstance(value, bytes | memoryview):
        raise DatabaseError("a source cannot feed binary values. Use a mapping, or encode them in the query.")
    if isinstance(value, dict | list | tuple | timedelta):
        raise DatabaseError(_INEXACT)
    return value if isinstance(value, Value) else str(value)
