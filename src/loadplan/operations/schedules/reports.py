"""What the operations on schedules and alerts return."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from loadplan.model.errors import Mistake
from loadplan.model.specs import AlertKind
from loadplan.model.states import RunStatus
from loadplan.repository.fires import FireState


class FireTime(Struct):
    """One that is yet to come, or would have."""

    plan: str
    at: datetime  # in the schedule's zone
    schedule: int
    context: str | None
    deadline: datetime | None


class FireReport(Struct):
    """One that has come."""

    plan: str
    schedule: int | None  # None if it has since been edited or removed
    context: str | None
    at: datetime
    load_date: str
    state: FireState
    reason: str | None  # why it waits, failed, was missed or was refused
    instance: int | None
    status: RunStatus | None  # of that instance's latest run, which may be a person's restart
    resumes: int | None  # the unfinished instance that goes first
    deadline: datetime | None
    late_since: datetime | None  # before the deadline, if a forecast said so


class ScheduleReport(Struct):
    plan: str  # or a scenario
    number: int
    description: str
    place: str
    timezone: str
    context: str | None
    agent: str | None
    active: bool
    switched_by: str | None  # who overrode its file, or switched off the whole plan
    switched_at: datetime | None
    plan_enabled: bool
    next: datetime | None
    last: FireReport | None


class BrokenPlan(Struct):
    plan: str
    mistakes: list[Mistake]


class Timetable(Struct):
    schedules: list[ScheduleReport]
    broken: list[BrokenPlan]  # their schedules are missing from the list, or their runs will be refused
    version: int | None = None  # that they come from, if not from the checkout


class SchedulePreview(Struct):
    description: str
    timezone: str
    times: list[datetime]


class DeliveryReport(Struct):
    to: str  # where the URL is written
    state: Literal["pending", "sent", "failed"]
    tries: int
    sent_at: datetime | None
    error: str | None


class AlertReport(Struct):
    id: int
    kind: AlertKind
    plan: str
    context: str | None
    instance: int | None
    run: int | None
    title: str
    body: str
    at: datetime
    deliveries: list[DeliveryReport]
    may_quote_data: bool = False  # its body was stored by format 1, with whole errors
