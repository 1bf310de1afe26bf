"""The types of variables. A value is held as canonical text, and parsed where it is used."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Literal

TypeName = Literal["text", "number", "date", "timestamp", "boolean"]
Value = str | int | Decimal | date | datetime | bool | None
Values = Mapping[str, str | None]

# `${name}` or `${name:%Y%m%d}`; a doubled dollar sign makes it plain text.
PLACEHOLDER = re.compile(r"(?P<escape>\$)?\$\{ *(?P<name>[^\W\d]\w*(?:\.[\w-]+)?) *(?::(?P<format>%[^}]{0,200}+))?\}")

_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hour": 3600, "d": 86400, "day": 86400}


def parse_boolean(text: str) -> bool:
    if (truth := _TRUTH.get(text.strip().lower())) is None:
        raise ValueError(f"'{text}' is not a boolean. Write true or false.")
    return truth


def parse_duration(text: str) -> float:
    number = r"([0-9]{1,9}(?:\.[0-9]+)?)"
    part = f"{number} *(ms|second|sec|s|minute|min|m|hour|h|day|d)s? *"
    if re.fullmatch(number, spelled := text.strip().lower()):
        return float(spelled)
    # Among several parts each needs its unit: 1h30 is not an hour and thirty seconds.
    if not re.fullmatch(f"(?:{part})++", spelled):
        raise ValueError(f"'{text}' is not a duration. Write it as 90, 90s, 5m, 2h or 7d.")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(part, spelled))


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{round(seconds, 2 if seconds < 10 else 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def _number(text: str) -> int | Decimal:
    if not re.fullmatch(r"[-+]?([0-9]{1,400}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?", text.strip()):
        raise ValueError(f"'{text}' is not a number. Write it as 1234.5, with no thousands separator.")
    number = Decimal(text)
    # 1.0 stays a decimal, or a division by it would round in SQL.
    return int(number) if "." not in text and number == number.to_integral_value() else number


def _timestamp(text: str) -> datetime:
    # Only the year-first order is safe: 01/02/2027 is two different days.
    iso = re.sub(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)", lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", text.strip())
    iso = re.sub(r"(?<=\d)(?: +|T)(\d\d?):", lambda hour: f" {hour[1]:0>2}:", iso, count=1)
    moment = None
    if re.match(r"\d{4}-?\d\d-?\d\d([ Tt_]|$)", iso):  # Python would take the +02:00 after a date as its time
        with suppress(ValueError):
            moment = datetime.fromisoformat(iso)
    if not moment:
        raise ValueError(f"'{text}' is not a date. Write a real day, year first: 2027-03-31 or 2027-03-31 02:30:00.")
    return moment


def _date(text: str) -> date:
    moment = _timestamp(text)
    if moment.time() != time():
        raise ValueError(f"'{text}' has a time of day. Give a date, or make the variable a timestamp.")
    return moment.date()


def _text(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("the text holds a NUL character or bytes that are not UTF-8. Remove them.")
    return text


_PARSERS: dict[TypeName, Callable[[str], Value]] = {
    "text": _text,
    "number": _number,
    "date": _date,
    "timestamp": _timestamp,
    "boolean": parse_boolean,
}


def parse(text: str | None, type_name: TypeName) -> Value:
    """Raises ValueError with a message for the user."""
    return None if text is None else _PARSERS[type_name](text)


def is_lower(text: str | None, other: str, type_name: TypeName) -> bool:
    """Null is lower than any value. Text has an order only if both are numbers or times, as SQLite holds them."""
    if not text:
        return bool(other)
    with suppress(ValueError):
        if type_name in ("number", "text"):
            return _number(text) < _number(other)
    with suppress(ValueError):
        ours, theirs = _timestamp(text), _timestamp(other)
        if ours.tzinfo and theirs.tzinfo:
            return ours < theirs
        return ours.replace(tzinfo=None) < theirs.replace(tzinfo=None)
    return False


def to_text(value: object, pattern: str | None = None) -> str:
    if pattern and isinstance(value, date):
        return value.strftime(pattern)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return "" if value is None else str(value)


def canonical(value: object, type_name: TypeName) -> str | None:
    """The text under which a typed, given or fetched value is held."""
    return None if value is None else to_text(parse(to_text(value), type_name))
