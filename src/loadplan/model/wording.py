"""A schedule in words."""

from datetime import time

from loadplan.model.calendars import MONTHS, WEEKDAYS, clock
from loadplan.model.cron import parsed_cron
from loadplan.model.errors import plural, some
from loadplan.model.schedules import DAY, Repeat, Schedule, Timing


def describe(schedule: Schedule) -> str:
    timing, repeat = schedule.timing, schedule.repeat
    holidays = [*timing.countries, *map(str, timing.holidays), *map(_year_day, timing.yearly_holidays)]
    left_out = [WEEKDAYS[day] for day in timing.except_weekdays] + list(map(str, timing.except_monthdays))
    left_out += [f"holidays ({some(holidays, 4)})"] if holidays else []
    deadline = schedule.deadline
    parts = [
        _form_in_words(timing) + (f" ({timing.timezone})" if timing.timezone else ""),
        timing.between and f"between {clock(timing.between[0])} and {clock(timing.between[1].replace(microsecond=0))}",
        left_out and f"except on {_listed(left_out)}",
        timing.start and f"from {timing.start}".removesuffix(" 00:00:00"),
        timing.until and f"until {timing.until}".removesuffix(" 23:59:59"),
        repeat and "repeated" + _repeat_in_words(repeat),
        schedule.attempts > 1 and f"with up to {schedule.attempts} attempts",
        schedule.stop_after and f"stopped after {_span(schedule.stop_after)}",
        isinstance(deadline, time) and f"due by {clock(deadline)}",
        isinstance(deadline, float) and f"due within {_span(deadline)}",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def _form_in_words(timing: Timing) -> str:
    at = f" at {_listed(list(map(clock, timing.times)))}" if timing.times else ""
    shorter = " (or the last of a shorter one)" * any(each.nth > 28 for each in timing.monthdays)
    if timing.form == "cron":
        words = parsed_cron(timing.cron).explain()
        return words[0].lower() + words[1:]
    return {
        "on_startup": "when a scheduler starts",
        "once": f"once, on {timing.once}",
        "hourly": f"every hour at minute {_listed([str(each.minute) for each in timing.times if not each.hour])}",
        "daily": f"every day{at}",
        "weekly": f"every {_listed([WEEKDAYS[day] for day in timing.weekdays])}{at}",
        "monthly": f"on {_listed(list(map(str, timing.monthdays)))} of each month{shorter}{at}",
        "yearly": f"every year on {_listed(list(map(_year_day, timing.yeardays)))}{at}",
        "every": f"every {_span(timing.every)}{at}",
        "after": f"after {timing.after} succeeds",
    }[timing.form]


def _repeat_in_words(repeat: Repeat) -> str:
    words = [
        repeat.count and f" to {plural(repeat.count, 'instance')} in all",
        repeat.span and f" for {_span(repeat.span)}",
        repeat.interval and f" with pauses of {_span(repeat.interval)}",
    ]
    return "".join(word for word in words if isinstance(word, str))


def _year_day(day: tuple[int, int]) -> str:
    return f"{day[1]} {MONTHS[day[0] - 1]}"


def _span(seconds: float) -> str:
    for size, unit in ((DAY, "day"), (3600, "hour"), (60, "minute")):
        if seconds and seconds % size == 0:
            return plural(int(seconds // size), unit)
    return f"{seconds:g} second{'s' * (seconds != 1)}"


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
