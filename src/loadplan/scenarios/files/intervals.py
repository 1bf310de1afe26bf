"""Intervals and durations as text that PostgreSQL and DuckDB read too: `14 months 2 days 03:00:00.5`."""

import re

import pyarrow as pa

INTERVAL = (
    r"(?:([-+]?\d{1,9}) years? ?)?(?:([-+]?\d{1,10}) mon(?:th)?s? ?)?(?:([-+]?\d{1,10}) days?,? ?)?"
    r"(?:([-+]?)(\d{1,10}):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,9}))?)?)?"
)
_SECOND = 10**9
_NANOSECONDS = {"s": _SECOND, "ms": 10**6, "us": 1000, "ns": 1}


def is_interval(kind: pa.DataType) -> bool:
    return bool(pa.types.is_interval(kind) or pa.types.is_duration(kind))


def clock_text(nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), _SECOND)
    sign, decimals = "-" if nanoseconds < 0 else "", f".{fraction:09}".rstrip("0") if fraction else ""
    return f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimals}"


def write_intervals(values: pa.Array) -> pa.Array:
    def text(value: int | tuple[int, int, int]) -> str:
        if isinstance(value, int):
            return clock_text(value * _NANOSECONDS[values.type.unit])
        months, days, nanoseconds = value
        parts = [f"{count} {unit}" for count, unit in ((months, "months"), (days, "days")) if count]
        return " ".join([*parts, clock_text(nanoseconds)] if nanoseconds or not parts else parts)

    plain = values.cast(pa.int64()) if pa.types.is_duration(values.type) else values
    return pa.array([None if each is None else text(each) for each in plain.to_pylist()], pa.string())


def read_intervals(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Null for what is no interval, or is finer than the microseconds that databases keep."""

    def parsed(text: str | None) -> int | tuple[int, int, int] | None:
        if not text or not (match := re.fullmatch(INTERVAL, text)):
            return None
        years, months, days, hours, minutes, seconds = (int(each or 0) for each in match.group(1, 2, 3, 5, 6, 7))
        nanoseconds = ((hours * 60 + minutes) * 60 + seconds) * _SECOND + int((match[8] or "").ljust(9, "0"))
        months, nanoseconds = months + 12 * years, -nanoseconds if match[4] == "-" else nanoseconds
        if pa.types.is_duration(kind):
            count, rest = divmod(nanoseconds + days * 86_400 * _SECOND, _NANOSECONDS[kind.unit])
            return None if months or rest or abs(count) >= 2**63 else count
        fits = max(abs(months), abs(days)) < 2**31 and abs(nanoseconds) < 2**63 and not nanoseconds % 1000
        return (months, days, nanoseconds) if fits else None

    return pa.array([parsed(each) for each in values.to_pylist()], kind)
