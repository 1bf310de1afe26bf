"""Times, days and zones as people write them. Each reader raises ValueError with a message for the user."""

import re
from calendar import monthrange
from collections.abc import Callable, Container
from contextlib import suppress
from datetime import date, datetime, time, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Struct

from loadplan.model.errors import unknown
from loadplan.model.values import parse

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5, "last": -1}
_RANGE = r"-|\u2013|\.\.|\bto\b"
YEARS = range(1970, 3000)


class MonthDay(Struct, frozen=True, order=True):
    """The nth day, workday or Tuesday of a month. -1 is the last."""

    nth: int
    unit: str = "day"

    def matches(self, day: date, is_workday: Callable[[date], bool]) -> bool:
        def counts(each: date) -> bool:
            return is_workday(each) if self.unit == "workday" else self.unit in ("day", WEEKDAYS[each.weekday()])

        if not counts(day):
            return False
        numbers = range(1, day.day + 1) if self.nth > 0 else range(day.day, monthrange(day.year, day.month)[1] + 1)
        return sum(counts(day.replace(day=number)) for number in numbers) == abs(self.nth)

    def within(self, day: date) -> "MonthDay":
        """In that day's month, where a day that it is too short for stands for its last."""
        return MonthDay(min(self.nth, monthrange(day.year, day.month)[1])) if self.unit == "day" else self

    def __str__(self) -> str:
        word = next((word for word, nth in _ORDINALS.items() if nth == self.nth), None)
        if word and (self.unit != "day" or self.nth < 0):
            return f"the {word} {self.unit}"
        return f"{self.unit} {self.nth}"


def time_of_day(text: str) -> time:
    spelled = {"midnight": "0:00", "noon": "12:00"}.get(text.strip().lower(), text.strip().lower())
    found = re.fullmatch(r"([0-9]{1,2})(?:[:.]([0-9]{2})(?::([0-9]{2}))?)? *(?:([ap])\.?m\.?)?", spelled)
    if found and (found[2] or found[4]) and (not found[4] or 1 <= int(found[1]) <= 12):
        hour = int(found[1]) % 12 + 12 * (found[4] == "p") if found[4] else int(found[1])
        with suppress(ValueError):
            return time(hour, int(found[2] or 0), int(found[3] or 0))
    raise ValueError(f"'{text}' is not a time of day. Write it as 02:30, from 00:00 to 23:59.")


def clock(moment: time) -> str:
    return moment.isoformat("seconds" if moment.second else "minutes")


def hours(texts: list[str]) -> tuple[time, time]:
    ends = [end.strip() for text in texts for end in re.split(rf"{_RANGE}|\band\b", text)]
    if len(ends) != 2:
        raise ValueError("it takes two times of day. Write [08:00, 18:00].")
    return time_of_day(ends[0]), time.max if ends[1] == "24:00" else time_of_day(ends[1])


def minute(text: str) -> int:
    if not re.fullmatch(r":?[0-5]?[0-9]", text.strip()):
        raise ValueError(f"'{text}' is not a minute of the hour. Write a number from 0 to 59.")
    return int(text.strip(" :"))


def _named(text: str, names: tuple[str, ...]) -> int | None:
    word = text.strip(" .").lower()
    found = [at for at, name in enumerate(names) if len(word) > 1 and f"{name.lower()}s".startswith(word)]
    return found[0] if len(found) == 1 else None


def _weekday(text: str) -> int:
    if (day := _named(text, WEEKDAYS)) is None:
        raise ValueError(unknown("day of the week", text, WEEKDAYS, "Write its name, such as mon."))
    return day


def weekdays(text: str) -> list[int]:
    """Monday is 0."""
    spelled = text.strip().lower()
    spelled = {"weekday": "mon-fri", "weekend": "sat-sun"}.get(spelled.removesuffix("s"), spelled)
    if len(ends := [end.strip() for end in re.split(_RANGE, spelled)]) != 2:
        return [_weekday(text if len(ends) > 1 else spelled)]
    first, last = map(_weekday, ends)
    return [(first + step) % 7 for step in range((last - first) % 7 + 1)]


def month_day(text: str) -> MonthDay:
    spelled = re.sub(r"^the |( of (the )?month)$", "", " ".join(text.lower().replace("_", " ").split()))
    word, _, rest = spelled.partition(" ")
    number = re.fullmatch(r"(-1|[0-9]{1,2})(?:st|nd|rd|th|\.)?", word)
    nth = int(number[1]) if number else _ORDINALS.get(word, 0)
    unit, most = None, 5
    if rest in ("", "day"):
        unit, most = "day", 31
    elif re.fullmatch(r"(work|working|business|week) ?day", rest):
        unit, most = "workday", 23
    elif (day := _named(rest, WEEKDAYS)) is not None:
        unit = WEEKDAYS[day]
    if not unit or not nth or nth > most:
        raise ValueError(f"'{text}' is not a day of the month. Write 15, last, second tuesday or last workday.")
    return MonthDay(nth, unit)


def year_day(text: str) -> tuple[int, int]:
    """The month and the day."""
    words = re.findall(r"[0-9]{1,4}|[a-z]{3,}", text.lower())
    if len(words) == 2:
        month, day = reversed(words) if words[1].isalpha() else words
        named = _named(month, MONTHS)
        # 01/02 and 01.02 are two different days, depending on who writes them.
        with suppress(ValueError):
            if named is not None or "-" in text or int(day) > 12:
                found = date(2000, int(month) if named is None else named + 1, int(day))
                return found.month, found.day
    raise ValueError(f"'{text}' is not a day of the year. Write the month first, as 12-31, or by name, as 31 dec.")


def moment(text: str, day_ends: bool = False) -> datetime:
    """A date by itself stands for its start, or with `day_ends` for its end."""
    found = parse(text, "timestamp")
    assert isinstance(found, datetime)
    if found.year not in YEARS:
        raise ValueError(f"'{text}' is out of range. The year must be from {YEARS[0]} to {YEARS[-1]}.")
    return datetime.combine(found, time(23, 59, 59)) if day_ends and len(text.strip()) <= 10 else found


@cache
def zone(name: str | None) -> tzinfo:
    """None is the host's."""
    if name is None:
        from tzlocal import get_localzone

        try:
            return get_localzone()
        except (LookupError, ValueError):
            raise ValueError("this host's time zone has no name. State one, such as 'timezone: UTC'.") from None
    with suppress(LookupError, ValueError, OSError):
        if len(name) < 100:  # each part of it is imported as a package
            return ZoneInfo(name)
    known = {each.lower(): each for each in available_timezones()}
    if found := known.get(name.strip().lower().replace(" ", "_")):
        return ZoneInfo(found)
    raise ValueError(unknown("time zone", name, known.values(), "Write it as Europe/Berlin or UTC."))


@cache
def public_holidays(code: str) -> Container[date]:
    from holidays import country_holidays

    country, _, region = re.sub("[_/ ]", "-", code.strip().upper()).partition("-")
    with suppress(NotImplementedError):
        if re.fullmatch("[A-Z]{2,4}", country):
            return country_holidays(country, subdiv=region or None)
    raise ValueError(f"no holidays are known for '{code}'. Write a country's code, as DE or US-NY, or a date.")
