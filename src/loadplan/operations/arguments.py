"""Filters and page sizes as people type them."""

import re
from collections.abc import Collection
from datetime import date, datetime, timedelta

from loadplan.model.errors import InvalidError, unknown
from loadplan.model.values import canonical

Moment = str | date | datetime | None
MAX_NUMBER = 2**31 - 1


def within(name: str, value: int, least: int, most: int = MAX_NUMBER) -> int:
    if not least <= value <= most:
        raise InvalidError(f"{name} must be from {least} to {most:,}.")
    return value


def one_of(name: str, text: str | None, choices: Collection[str]) -> str | None:
    by_spelling = {choice.lower(): choice for choice in choices}
    if text and not (text := by_spelling.get((typed := text).strip().lower().replace("_", " "))):
        raise InvalidError(unknown(name, typed, choices))
    return text or None


def seconds_of(name: str, moment: Moment, *, whole_day: bool = False) -> float | None:
    """A time with no zone is this machine's. With `whole_day`, a date means the end of that day."""
    if not (text := str(moment or "").strip()):
        return None
    try:
        is_date = ":" not in text
        parsed = datetime.fromisoformat((canonical(text, "date") or "") if is_date else text)
        return (parsed + timedelta(days=is_date and whole_day)).timestamp()
    except (ValueError, OverflowError):
        raise InvalidError(f"{name}: '{text}' is not a time. Write 2027-03-01, or 2027-03-01 02:30.") from None


def numbers_in(cursor: str, count: int) -> list[int]:
    if not re.fullmatch(r"\.".join(["[0-9]{1,18}"] * count), cursor):
        raise InvalidError("after takes the `next` of an earlier page. Leave it out to start from the first.")
    return list(map(int, cursor.split(".")))
