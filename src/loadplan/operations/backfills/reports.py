"""What the operations on backfills return."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct

from loadplan.model.backfills import BackfillAction, BackfillState
from loadplan.model.states import RunStatus

_RESULTS = {
    "skip": "loaded before",
    "wait": "being loaded",
    "leave": "left to a schedule, which has yet to fire it",
    "abandoned": "not loaded: abandoned after a part of its work",
    "partial": "loaded only in part",
}


class BackfillSummary(Struct):
    backfill: int
    plan: str
    context: str | None
    first: date
    last: date
    state: BackfillState
    reason: str | None
    load_date: date | None  # the date that it has come to
    instance: int | None  # that loads this date, or that holds it back
    dates: int
    loaded: int
    remaining: int  # neither loaded nor left to a schedule
    started_by: str
    start: datetime
    end: datetime | None


class BackfillDay(Struct):
    date: date
    action: BackfillAction
    instance: int | None
    status: RunStatus | None  # None if nothing has run for it

    def __str__(self) -> str:
        result = _RESULTS.get(self.action) or self.status or f"would {self.action}"
        return f"{self.date}  {result}{f'  (instance {self.instance})' * bool(self.instance)}"


class BackfillReport(Struct):
    plan: str
    status: Literal["done", "error"]  # error: it has halted, or ended, with dates that are not loaded
    days: list[BackfillDay]
    error: str | None
    backfill: BackfillSummary | None = None  # None in a dry run
