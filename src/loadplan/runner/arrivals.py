"""Holds back a step if rows have arrived in a table since another step, which has to see the same rows, read it.

The table is measured just before the first step, so a row that arrives in between counts as new although it is loaded.
Measuring afterwards would lose such a row.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from hashlib import sha256
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from loadplan.databases.base import DatabaseError
from loadplan.engine.nodes import Node
from loadplan.model.states import CANCELLED, FAILED, NEW_ROWS, SUCCEEDED, Outcome, Progress
from loadplan.model.topology import Connection
from loadplan.model.variables import assigned, typed
from loadplan.repository.readings import Readings
from loadplan.runner.journal import Work
from loadplan.scenarios.executor import own_fault
from loadplan.scenarios.measuring import NULL, RejectedQueryError
from loadplan.scenarios.session import CancelledError, Session
from loadplan.sql.placeholders import holes, parse_template, render

Measurer = Callable[[Connection | None, str], str]  # runs a query where the step runs


# What the second step would do: remove the new rows, mark them as loaded, move a watermark past them, load them
# although the next watermark is below them, or load them although a loader with the same watermark has not.
Harm = Literal["removes", "marks", "passes", "exceeds", "diverges"]


Position = tuple[str | int, ...]  # inside a step: the names of tasks, and then the number of a statement


def has_committed(progress: Progress | None, position: Position, *, in_part: bool = False) -> bool:
    if not progress or not position:
        return bool(progress) and in_part
    if isinstance(head := position[0], int):
        return not progress.at and head < progress.statements
    if head == progress.at and not (in_part and head in progress.passed):
        return has_committed(progress.inner, position[1:], in_part=in_part)
    return head in progress.passed


class Point(NamedTuple):
    """A step's session, or its refresh of a variable."""

    node: Node
    variable: str | None = None

    @property
    def name(self) -> str:
        return f"{self.node.name} ${{{self.variable}}}" if self.variable else self.node.name


class Chosen(NamedTuple):
    """The rows of a table that are counted."""

    filters: tuple[tuple[str, str], ...] = ()  # each an alias and a condition, which may have placeholders
    is_settled: bool = True  # its variables have their values when the first step begins
    schemas: tuple[tuple[str, str], ...] = ()


class Watch(Struct, frozen=True):
    """A table in which `second` has to find the same rows as `first`. They may be statements of one script."""

    first: Point
    second: Point
    harm: Harm
    connection: Connection | None  # None for files
    table: str  # for messages
    quoted: str  # for SQL; of files, the patterns that the first step reads and the second writes, a line each
    column: str | None  # of the watermark
    position: Position = ()  # of the second step's statement that takes the rows
    reader: Position | None = None  # within one step, that of the statement that loads them
    is_exact: bool = True  # if not, the second step may well leave new rows alone
    chosen: Chosen = Chosen()
    only_appends: bool = False  # the first step expects new rows, not changed ones
    rerun: Literal["same", "edited"] | None = None  # the second step has run since the first, with this code or other

    @property
    def measure(self) -> str:
        rows = self.quoted
        for at, (alias, condition) in enumerate(self.chosen.filters):
            rows = f"{f'(select * from {rows})' if at else rows} {alias} where {condition}"
        return f"{f'max({self.column})' if self.column else 'count(*)'} from {rows}"

    @property
    def key(self) -> tuple[str, str]:
        """A condition may be too long for the repository's index."""
        return self.first.name, sha256(self.measure.encode()).hexdigest() if self.chosen.filters else self.measure

    @property
    def unfiltered(self) -> "Watch":
        return replace(self, chosen=Chosen())

    @property
    def row_count(self) -> "Watch":
        return replace(self, chosen=Chosen(), column=None)

    def query(self, session: Session) -> str:
        """The measure, with the session's values. Raises ValueError if it lacks one."""
        if not self.connection:
            return assigned(self.quoted, session.values, session.variables) or ""
        if not self.chosen.filters:
            return self.measure
        template, schemas = parse_template(self.measure, self.connection.dialect), dict(self.chosen.schemas)
        names = {hole.name for hole in holes(template)} - schemas.keys()
        if unknown := [name for name in names if name not in session.variables]:
            raise ValueError(f"'{unknown[0]}' has no value here")
        return render(template, typed(names, session.values, session.variables) | schemas, self.connection.dialect)


Arrived = dict[Watch, int | None]  # the numbers of new rows, or above 0 for new files; None if no reading tells


class ArrivalCheck:
    """Called from the sessions' threads."""

    def __init__(
        self,
        watches: Collection[Watch],
        borrowed: Iterable[Watch],
        readings: Readings,
        earlier: Collection[Point],
        explain: Callable[[Arrived], str],
    ) -> None:
        """`borrowed` are only read, for other instances. `earlier` may have read their tables in an earlier run."""
        self._readings, self._explain = readings, explain
        self._measurers: dict[Session, Measurer] = {}
        self._begun: set[Point] = set()  # in this run
        # The first steps with work from an earlier run. A missing reading of theirs holds back the second step.
        self._inherited = {
            watch.first
            for watch in watches
            if watch.first in earlier and (self._has_read(watch) or watch.first.node.state.progress)
        }
        self._by_first = defaultdict[Point, dict[str, Watch]](dict)
        self._by_second = defaultdict[Point, list[Watch]](list)
        for watch in (*borrowed, *watches):
            for each in (watch, watch.unfiltered) if watch.chosen.is_settled else (watch.unfiltered,):
                self._by_first[watch.first][each.measure] = each
        for watch in watches:
            self._by_second[watch.second].append(watch)

    def concerns(self, work: Work) -> bool:
        point = Point(work.start.node, work.start.refresh)
        return point in self._by_first or point in self._by_second

    def before(self, work: Work, measurer: Measurer, save: Callable[[Readings], None]) -> Outcome | None:
        """The outcome, if the work must not begin. `save` returns once the readings are durable. Raises nothing."""
        point, session = Point(work.start.node, work.start.refresh), work.session
        self._measurers[session] = measurer
        try:
            if arrived := self._arrivals(self._by_second.get(point, ()), session):
                return Outcome(NEW_ROWS, self._explain(arrived), progress=session.resume)
            if not session.resume:
                self._inherited.discard(point)
            if readings := self._read(self._by_first.get(point, {}).values(), session):
                self._readings.update(readings)
                self._begun.add(point)
                save(readings)
        except CancelledError:
            return Outcome(CANCELLED, progress=session.resume)
        except DatabaseError as error:
            message = session.host.secrets.mask(f"not run: cannot check for new rows: {error}")
            return Outcome(CANCELLED if session.interrupted else FAILED, message, progress=session.resume)
        except Exception as error:
            return own_fault(error, session)
        finally:
            del self._measurers[session]
        return None

    def _read(self, watches: Iterable[Watch], session: Session) -> Readings:
        readings = {}
        for watch in watches:
            if session.resume and (watch.key in self._readings or watch.first in self._inherited):
                continue  # its committed part may have read the table
            if (value := self._measure(watch, session, may_fail=True)) is not None:
                readings[watch.key] = value
            elif watch.column and (value := self._measure(watch.row_count, session, may_fail=True)) is not None:
                readings[watch.row_count.key] = value  # for when the column's name has been corrected
        return readings

    def _arrivals(self, watches: Iterable[Watch], session: Session) -> Arrived:
        values: dict[tuple[Connection | None, str], str | None] = {}

        def now(watch: Watch) -> str | None:
            if (measured := (watch.connection, watch.measure)) not in values:
                values[measured] = self._measure(watch, session, may_fail=watch.key not in self._readings)
            return values[measured]

        found = {
            watch: self._new_rows(watch, now, session)
            for watch in watches
            if self._is_behind(watch, session.resume) and not has_committed(session.resume, watch.position)
        }
        return {watch: rows for watch, rows in found.items() if rows is None or rows > 0}

    def _is_behind(self, watch: Watch, resume: Progress | None) -> bool:
        """Whether the first step has read the table."""
        return self._has_read(watch) if watch.reader is None else has_committed(resume, watch.reader, in_part=True)

    def _new_rows(self, watch: Watch, now: Callable[[Watch], str | None], session: Session) -> int | None:
        is_inherited = watch.first in self._inherited
        takes_counted = watch.connection and not watch.column and (watch.harm == "removes" or watch.chosen.filters)
        if is_inherited and watch.rerun and takes_counted:
            # It has taken the rows that were counted, so the reading says nothing about those that are there now.
            left = now(watch)
            if not watch.is_exact and left != "0":
                return None
            is_known = left == "0" or (watch.rerun == "same" and watch.harm == "removes")
            return int(left) if left and is_known else None
        if (then := self._readings.get(watch.key)) is None:
            return self._by_row_count(watch, now) if is_inherited else self._excess(watch, now)
        if not watch.column:
            return int(now(watch) or 0) - int(then)
        if now(watch) == then:
            return 0
        where = "is not null" if then == NULL else f"> {then}"
        return int(self._select(watch, f"count(*) from {watch.quoted} where {watch.column} {where}", session) or 0)

    def _excess(self, watch: Watch, now: Callable[[Watch], str | None]) -> int:
        """A condition that could not be measured still chose no more than all rows."""
        then = self._readings.get(watch.row_count.key) if watch.chosen.filters else None
        return 0 if then is None else int(now(watch) or 0) - int(then)

    def _by_row_count(self, watch: Watch, now: Callable[[Watch], str | None]) -> int | None:
        """For a step whose own measure was not read in the earlier run, as when it has been corrected since."""
        if (value := now(watch)) == (NULL if watch.column else "0"):  # it would take no rows
            return 0
        if (then := self._readings.get(watch.row_count.key)) is None:
            return None
        if (excess := self._excess(watch, now)) > 0 or not watch.chosen.is_settled:
            return excess
        if (gained := int(now(watch.row_count) or 0) - int(then)) > 0:
            return None if watch.chosen.filters else gained
        # A changed row may raise a watermark. If the column cannot be read, the step fails by itself.
        is_serial = value is None or (watch.only_appends and value.isdigit())
        return 0 if not watch.column or is_serial else None

    def _has_read(self, watch: Watch) -> bool:
        """Whether the first step's work with its reading stands, or is under way."""
        state = watch.first.node.state
        if watch.first.variable:
            return watch.first.variable in (state.values or ())
        if state.status in SUCCEEDED:
            return state.absorbed in (None, "marked done")
        is_running = state.status == "running" and watch.first in self._begun
        return watch.harm == "diverges" and (is_running or bool(state.progress))

    def _measure(self, watch: Watch, session: Session, *, may_fail: bool) -> str | None:
        try:
            query = watch.query(session)
        except ValueError:  # the step that needs the value reports it
            return None
        return self._select(watch, query, session, may_fail=may_fail)

    def _select(self, watch: Watch, query: str, session: Session, *, may_fail: bool = False) -> str | None:
        """With `may_fail`, None if the database rejects the query: the loader may create the table or set a role."""
        try:
            return self._measurers[session](watch.connection, query)
        except RejectedQueryError as error:
            if not may_fail:
                raise
            session.log(f"Rows that arrive in {watch.table} after this step cannot be noticed: {error}")
            return None
