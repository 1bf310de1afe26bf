"""Keeps the versions of an scd2 table in the order of their loads."""

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Merge, Port
from loadplan.model.errors import plural
from loadplan.model.states import DATE_ORDER, FailedCheck
from loadplan.model.values import to_text
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.mappings.date_spellings import by_value
from loadplan.scenarios.mappings.definition import VALID_FROM, VALID_TO
from loadplan.scenarios.mappings.state import TargetState
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import literal

_ENTRY = "latest load date"
_TIMESTAMP = Column("", "timestamp", pa.timestamp("us"))
_PLACES = {"s": 0, "ms": 3}


def moment_in(port: Port, moment: datetime, column: Column) -> str:
    """SQL for the moment, cut to what the column holds. The database might round it up, past the next load's."""
    if column.kind == pa.date32() and port.converts_times:
        return literal(moment.date(), port.dialect)
    stated = re.match(r"(?:timestamp|datetime)\((\d)\)", column.type)  # Arrow has no type for most of these
    places = int(stated[1]) if stated else _PLACES.get(getattr(column.kind, "unit", ""), 6)
    excess = moment.microsecond % 10 ** max(6 - places, 0)
    return literal(moment.replace(microsecond=moment.microsecond - excess), port.dialect)


def date_advice(latest: date | str) -> str:
    return (
        f"To load this date, restart with the command below. Then, for each later date up to {latest}, oldest first, "
        "run only this mapping and the steps that stage its rows. In a graph: --select +STEP --var load_date=DATE. "
        "The whole plan would repeat its appends.\n"
        f"If these rows are not older, start a new run with a load_date of {latest} or later.\n"
        "Marking this step done, or disabling it in a backfill, keeps the newer values but loses the keys that only "
        "this date has.\n"
        "To store the older values until you load the later dates again"
    )


class VersionOrder:
    """The table's latest load date is stored, since valid_from tells when a load ran and not what date it loaded."""

    def __init__(
        self,
        port: Port,
        merge: Merge,
        is_closed: str,
        columns: Mapping[str, Column],
        state: TargetState,
        session: Session,
    ) -> None:
        """`is_closed` is a condition on _old."""
        self._port, self._merge, self._table, self._state, self._session = port, merge, merge.table, state, session
        self._start, self._end = columns[VALID_FROM], columns[VALID_TO]
        self._is_closed = is_closed

    def check_timestamp(self, moment: datetime) -> None:
        """No version may end before it starts, or start before its key's last one has ended."""
        port, table = self._port, self._table
        start, end = (by_value(port, f"_old.{port.quote(each.name)}", each) for each in (self._start, self._end))
        now = literal(moment, port.dialect)
        if port.run(f"select 1 from {table} as _old where {start} > {now} limit 1"):
            raise self._too_early(VALID_FROM, moment)
        if self._has_closed_version(f"{end} > {now}"):
            raise self._too_early(VALID_TO, moment)
        if self._start.type != self._end.type and self._count_replaced(
            f"{start} > {port.cast(moment_in(port, moment, self._end), _TIMESTAMP, self._end)}"
        ):
            raise DatabaseError(
                f"a version in {self._table} would end before it starts, because {VALID_TO} is {self._end.type} "
                f"and {VALID_FROM} is {self._start.type}. Give both the same type."
            )

    def check_and_store_date(self, later_keys: Callable[[date], str]) -> None:
        """An earlier date may not replace the version of a key that a later date may have had.

        `later_keys` takes the table's latest date, and gives a condition for such keys.
        """
        if not self._port.run(f"select 1 from ({self._merge.rows}) as _new limit 1"):
            return
        day, latest = date.fromisoformat(str(self._session.values["load_date"])), self._latest_date()
        is_later = later_keys(latest) if latest else "false"
        if latest and day < latest:
            if not (replaced := self._count_replaced(f"({is_later})")):
                self._state.put(_ENTRY, latest)
                return
            problem = (
                f"{self._table} has been loaded for {latest}, and this load is for the earlier date {day}. "
                f"Its older values would replace {plural(replaced, 'current version')}."
            )
            advice = f"Nothing was changed, since scd2 cannot put a version before a later one.\n{date_advice(latest)}"
            fail_unless_accepted(self._session, FailedCheck(DATE_ORDER, self._table), problem, advice)
        self._state.put(_ENTRY, day)

    def _too_early(self, column: str, moment: datetime) -> DatabaseError:
        return DatabaseError(
            f"{self._table} has a version whose {column} is after this load's timestamp, {to_text(moment)}. "
            f"Nothing was changed. Start a new run, or correct {column} if it lies in the future."
        )

    def _has_closed_version(self, condition: str) -> bool:
        """Of a key in this load. A current version does not count, since it may end at a date such as 9999-12-31."""
        port, key = self._port, self._merge.key
        closed = f"select 1 from {self._table} as _old where {self._is_closed} and {condition}"
        if not port.run(f"{closed} limit 1"):
            return False
        keys = f"select {', '.join(key)} from ({self._merge.rows}) as _new"
        return bool(port.run(f"{closed} and {port.among([f'_old.{name}' for name in key], keys)} limit 1"))

    def _latest_date(self) -> date | None:
        port, stored = self._port, self._state.get(_ENTRY, date)
        if not port.run(f"select 1 from {self._table} limit 1"):  # an emptied table starts anew
            return None
        return stored or self._date_of_newest_version()

    def _date_of_newest_version(self) -> date | None:
        """The load date of the instance that made it. If none is known, the day on which it starts."""
        port = self._port
        [(text,)] = port.run(f"select {port.text(f'max({port.quote(self._start.name)})')} from {self._table}")
        try:
            start = datetime.fromisoformat(text or "").replace(tzinfo=None)
        except ValueError:  # null, or a placeholder such as -infinity
            return None
        day = self._session.host.load_date_at(to_text(start))
        return date.fromisoformat(day) if day else start.date()

    def _count_replaced(self, condition: str = "true") -> int:
        merge = self._merge
        if not merge.differs:
            return 0
        pairs = f"({merge.rows}) as _new join {self._table} as _old on {merge.matches}"
        return int(self._port.run(f"select count(*) from {pairs} where ({merge.differs}) and {condition}")[0][0])
