"""A schedule, read from what the user wrote."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, tzinfo
from hashlib import sha256
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from loadplan.model import calendars
from loadplan.model.calendars import MonthDay
from loadplan.model.cron import read_cron
from loadplan.model.decoding import Spec
from loadplan.model.errors import Mistakes, Place
from loadplan.model.specs import HourlySpec, Missed, ScheduleSpec
from loadplan.model.values import parse_duration

FORMS = ("on_startup", "once", "hourly", "daily", "weekly", "monthly", "yearly", "every", "cron", "after")
MAX_SCHEDULES = 200  # of one plan
DAY = 86400
_SWITCH = ("true", "yes", "on")
T = TypeVar("T")


class Timing(Struct, omit_defaults=True):
    """All that decides the fire times, however it was spelled. Times and dates are on the zone's wall clock."""

    form: str
    timezone: str | None = None
    times: tuple[time, ...] = ()
    once: datetime | None = None
    weekdays: tuple[int, ...] = ()
    monthdays: tuple[MonthDay, ...] = ()
    yeardays: tuple[tuple[int, int], ...] = ()
    every: float = 0
    cron: str = ""
    after: str = ""
    start: datetime | None = None
    until: datetime | None = None
    between: tuple[time, time] | None = None
    except_weekdays: tuple[int, ...] = ()
    except_monthdays: tuple[MonthDay, ...] = ()
    countries: tuple[str, ...] = ()
    holidays: tuple[date, ...] = ()
    yearly_holidays: tuple[tuple[int, int], ...] = ()

    @property
    def zone(self) -> tzinfo:
        return calendars.zone(self.timezone)


class Repeat(Struct, frozen=True):
    count: int | None
    interval: float
    span: float | None


class Schedule(Struct):
    number: int  # its place in the list, from 1
    place: Place
    timing: Timing
    active: bool  # as its file says
    context: str | None
    agent: str | None
    variables: dict[str, str | None]  # as written, so with ${env.NAME}
    missed: Missed
    deadline: time | float | None
    attempts: int
    delay: float
    stop_after: float | None
    repeat: Repeat | None
    identity: str = ""  # "WHEN-WHAT": two digests, which outlast reordering and edits of the other keys

    def is_kin_of(self, identity: str) -> bool:
        """Whether one edit can have made it of that one: it fires at the same times, or starts the same work."""
        return not {*self.identity.split("-")[:2]}.isdisjoint(identity.split("-")[:2])

    def upstream(self, project: str) -> tuple[str, str]:
        """The project and the plan that `after` names."""
        other, _, plan = self.timing.after.rpartition(":")
        return other.strip() or project, plan.strip()


def read_schedules(specs: list[ScheduleSpec], mistakes: Mistakes) -> list[Schedule]:
    """Those without a mistake."""
    if len(specs) > MAX_SCHEDULES:
        mistakes.add(specs[MAX_SCHEDULES].place(), f"there are over {MAX_SCHEDULES} schedules. Merge some with lists.")
        return []
    schedules: dict[str, Schedule] = {}
    for number, spec in enumerate(specs, 1):
        if schedule := _Reader(spec, mistakes).read(number):
            work = schedule.context, schedule.agent, schedule.variables
            schedule.identity = f"{_digest(schedule.timing)}-{_digest(work)}"
            while schedule.identity in schedules:
                schedule.identity += "-again"
            schedules[schedule.identity] = schedule
    return list(schedules.values())


def _digest(value: object) -> str:
    return sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:12]


class _Reader:
    def __init__(self, spec: ScheduleSpec, mistakes: Mistakes) -> None:
        self.spec, self.mistakes = spec, mistakes
        self.flawed = any(each.flawed for each in (spec, spec.repeat, spec.hourly) if isinstance(each, Spec))

    def wrong(self, key: str, message: str) -> None:
        self.mistakes.add(self.spec.place(key), f"{key}: {message}" if key else message)
        self.flawed = True

    def one(self, key: str, read: Callable[[Any], T], written: object) -> T | None:
        try:
            return None if written is None else read(written)
        except ValueError as error:
            self.wrong(key, str(error))
            return None

    def each(self, key: str, read: Callable[[str], T], texts: Sequence[str] | None) -> tuple[T, ...]:
        found: list[Any] = [self.one(key, read, part) for text in texts or () for part in text.split(",")]
        return tuple(sorted({value for value in found if value is not None}))

    def days(self, key: str, texts: Sequence[str] | None) -> tuple[int, ...]:
        groups = self.each(key, lambda text: tuple(calendars.weekdays(text)), texts)
        return tuple(sorted({day for group in groups for day in group}))

    def read(self, number: int) -> Schedule | None:
        spec = self.spec
        forms = [form for form in FORMS if getattr(spec, form) or (form == "every" and spec.every is not None)]
        if len(forms) != 1:
            if not self.flawed:
                found = f"This has {' and '.join(forms)}. " if forms else ""
                self.wrong("", f"a schedule has exactly one of: {', '.join(FORMS)}. {found}".strip())
            return None
        zone = self.one("timezone", lambda name: calendars.zone(name or None), spec.timezone or "")
        timing = Timing(forms[0], str(zone) if spec.timezone else None)
        self._form(timing)
        self._limits(timing)
        deadline = self.one("deadline", _deadline, spec.deadline)
        repeat = Repeat(spec.repeat.count, spec.repeat.interval or 0, spec.repeat.for_) if spec.repeat else None
        if repeat and repeat == Repeat(None, 0, None) and not self.flawed:
            self.wrong("repeat", "give it a count, an interval or a 'for'.")
        if spec.stop_after is not None and not spec.stop_after:
            self.wrong("stop_after", "it must be more than 0.")
        if self.flawed:
            return None
        return Schedule(
            number,
            spec.place(),
            timing,
            spec.active,
            spec.context,
            spec.agent,
            dict(spec.variables),
            "all" if timing.after and not spec.node("missed") else spec.missed,
            deadline,
            spec.attempts,
            spec.delay or 0,
            spec.stop_after,
            repeat,
        )

    def _form(self, timing: Timing) -> None:
        spec, form = self.spec, timing.form
        timing.times = self.each("at", calendars.time_of_day, spec.at_)
        timing.weekdays, timing.every = self.days("weekly", spec.weekly), float(spec.every or 0)
        timing.monthdays = self.each("monthly", calendars.month_day, spec.monthly)
        timing.yeardays = self.each("yearly", calendars.year_day, spec.yearly)
        timing.cron, timing.after = self.one("cron", read_cron, spec.cron) or "", str(spec.after or "")
        timing.once = self.one("once", calendars.moment, spec.once)
        takes_at = form in ("weekly", "monthly", "yearly", "every")
        if form == "hourly":
            written = spec.hourly.minute if isinstance(spec.hourly, HourlySpec) else spec.hourly
            minutes = self.each("hourly", calendars.minute, _unless_switch(written)) or (0,)
            timing.times = tuple(time(hour, minute) for hour in range(24) for minute in minutes)
        elif form == "daily":
            takes_at = not _unless_switch(spec.daily)
            timing.times = self.each("daily", calendars.time_of_day, _unless_switch(spec.daily)) or timing.times
        elif timing.once and (takes_at := len((spec.once or "").strip()) <= 10) and timing.times:
            timing.once = datetime.combine(timing.once, timing.times[0])
        elif form == "every" and not 1 <= timing.every <= 3660 * DAY:
            self.wrong("every", "it must be from 1s to 3660d.")
        elif form == "after" and not all(part.strip() for part in timing.after.rsplit(":", 1)):
            self.wrong("after", "write PLAN or PROJECT:PLAN.")
        if spec.at_ and not takes_at:
            self.wrong("at", f"this '{form}' already says when it fires. Remove 'at'.")
        elif spec.at_ and form in ("once", "every") and len(timing.times) > 1:
            self.wrong("at", f"with '{form}' it takes one time of day.")
        if form in ("daily", "weekly", "monthly", "yearly"):
            timing.times = timing.times or (time(),)

    def _limits(self, timing: Timing) -> None:
        spec = self.spec
        timing.start = self.one("from", calendars.moment, spec.from_)
        timing.until = self.one("until", lambda text: calendars.moment(text, day_ends=True), spec.until)
        timing.between = self.one("between", calendars.hours, spec.between)
        timing.except_weekdays = self.days("except_weekdays", spec.except_weekdays)
        timing.except_monthdays = self.each("except_monthdays", calendars.month_day, spec.except_monthdays)
        dates, yearly, countries = list[str](), list[str](), list[str]()
        for text in spec.holidays:
            is_code = re.fullmatch(r"[A-Za-z]{2,4}([-_/]\w+)?", text.strip()) or not re.search("[0-9]", text)
            (countries if is_code else dates if re.match(r"\s*[0-9]{4}", text) else yearly).append(text)
        timing.holidays = self.each("holidays", lambda text: calendars.moment(text).date(), dates)
        timing.yearly_holidays = self.each("holidays", calendars.year_day, yearly)
        timing.countries = self.each("holidays", _country, countries)


def _unless_switch(texts: Sequence[str] | None) -> list[str]:
    return [text for text in texts or () if text.lower() not in _SWITCH]


def _country(code: str) -> str:
    calendars.public_holidays(code := code.strip().upper())
    return code


def _deadline(text: str) -> time | float:
    with suppress(ValueError):
        return calendars.time_of_day(text)
    with suppress(ValueError):
        # A bare 6 may as well mean six o'clock.
        if re.search("[a-z]", text.lower()) and 0 < (seconds := parse_duration(text)) <= 366 * DAY:
            return seconds
    raise ValueError(f"'{text}' is neither a time of day nor a duration of up to 366d. Write it as 06:00 or 2h.")
