"""Cron expressions. One that Unix cron, Quartz, Spring and AWS would read in different ways is refused."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from cronsim import CronSim, CronSimError

_MACROS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0"}
_MACROS |= {"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *"}
_DAY_NAMES = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_DAY_NUMBER = re.compile(r"(?<![/#0-9])[0-9]+")  # not a step, and not the n of "nth"
_FORM = 'Write minute, hour, day, month and weekday, as "30 2 * * mon-fri".'


@lru_cache(4096)
def parsed_cron(expression: str) -> CronSim:
    return CronSim(expression, datetime.now(UTC))


def read_cron(text: str) -> str:
    """In one spelling. Raises ValueError with a message for the user."""
    fields = _MACROS.get(text.strip().lower(), text).upper().split()
    expression = " ".join(fields).replace("?", "*")
    try:
        parsed_cron(expression)
    except CronSimError as error:
        raise ValueError(f"'{text}' is not a cron expression: {str(error).lower()}. {_FORM}") from None
    if ambiguity := _ambiguity(fields):
        raise ValueError(f"'{text}' means different times in different kinds of cron: {ambiguity}")
    return expression


def is_periodic(expression: str) -> bool:
    """Whether it fires at intervals, and not at fixed times of day."""
    minute, hour = expression.split()[-5:-3]
    return minute.startswith("*") or hour.startswith("*") or len(parsed_cron(expression).hours) == 24


def _ambiguity(fields: list[str]) -> str | None:
    *times, day, month, weekday = fields
    if any("?" in field for field in (*times, month)) or any("?" in each != "?" for each in (day, weekday)):
        return f"'?' may stand only for the whole day or weekday, and a last field for the year is not read. {_FORM}"
    if any(re.fullmatch(r"\w+/[0-9]+", term) for term in weekday.split(",")):
        return "they end the week on different days. List the weekdays by name, as mon,wed,fri."
    # Quartz, which counts from Sunday as 1, requires a '?' and has no day 0.
    numbers = {int(number) for number in _DAY_NUMBER.findall(weekday)}
    if day == "?" and numbers and 0 not in numbers:
        if "L" in weekday:
            return "Quartz counts Sunday as 1, and Unix as 0. Name the day, as in 'monthly: last friday'."
        quartz, unix = (" ".join([*times, day, month, _named(weekday, sunday)]).lower() for sunday in (1, 0))
        return f'they number the weekdays differently. Write "{quartz}" if it is from Quartz, or else "{unix}".'
    # With five fields and no step over '*', POSIX says that either is enough.
    if {day, weekday}.isdisjoint({"*", "?"}) and (len(fields) == 6 or "*" in day + weekday):
        return (
            "some fire when both the day and the weekday match, and others when either does. "
            "For either, write two schedules. For both, write * as the weekday, and add 'except_weekdays'."
        )
    return None


def _named(weekdays: str, sunday: int) -> str:
    named = _DAY_NUMBER.sub(lambda number: _DAY_NAMES[(int(number[0]) - sunday) % 7], weekdays)
    # By name, Sunday can only begin a range.
    return re.sub(r"(?<!sun)-sun\b", "-sat,sun", named)
