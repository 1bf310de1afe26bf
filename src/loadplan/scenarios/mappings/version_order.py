"""Keeps the versions of an scd2 table in the order of their loads."""

from collections.abc import Mapping
from datetime import date, datetime

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Merge, Port
from loadplan.model.errors import plural
from loadplan.model.states import FailedCheck
from loadplan.model.values import to_text
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.mappings.definition import VALID_FROM, VALID_TO
from loadplan.scenarios.mappings.state import TargetState
from loadplan.scenarios.session import Session

DATE_ORDER = "date_order"
_ENTRY = "latest load date"
_TIMESTAMP = Column("", "timestamp", pa.timestamp("us"))


class VersionOrder:
    """The table's latest load date is stored, since valid_from tells when a load ran and not what date it loaded."""

    def __init__(
        self, port: Port, merge: Merge, columns: Mapping[str, Column], state: TargetState, session: Session
    ) -> None:
        self._port, self._merge, self._table, self._state, self._session = port, merge, merge.table, state, session
        self._start, self._end = columns[VALID_FROM], columns[VALID_TO]

    def check_timestamp(self, moment: str) -> None:
        """No version may end before it starts. `moment` is SQL for the load's timestamp."""
        port, start = self._port, self._port.quote(self._start.name)
        if port.run(f"select 1 from {self._table} where {start} > {moment} limit 1"):
            raise DatabaseError(f"{self._table} has versions that start after this load's timestamp. Start a new run.")
        if self._start.type != self._end.type and self._count_replaced(
            f"_old.{start} > {port.cast(moment, _TIMESTAMP, self._end)}"
        ):
            raise DatabaseError(
                f"a version in {self._table} would end before it starts, because {VALID_TO} is {self._end.type} "
                f"and {VALID_FROM} is {self._start.type}. Give both the same type."
            )

    def check_and_store_date(self) -> None:
        """An earlier date may add keys, and repeat what is current. It may not replace a version."""
        if not self._port.run(f"select 1 from ({self._merge.rows}) as _new limit 1"):
            return
        day, latest = date.fromisoformat(str(self._session.values["load_date"])), self._latest_date()
        if latest and day < latest:
            if not (replaced := self._count_replaced()):
                self._state.put(_ENTRY, latest)
                return
            problem = (
                f"{self._table} has been loaded for {latest}, and this load is for the earlier date {day}. "
                f"It replaces {plural(replaced, 'current version')}."
            )
            advice = (
                "Nothing was changed. To keep the table as it is, mark this step done, or disable it during a "
                "backfill. To make these rows current all the same"
            )
            fail_unless_accepted(self._session, FailedCheck(DATE_ORDER, self._table), problem, advice)
        self._state.put(_ENTRY, day)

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
