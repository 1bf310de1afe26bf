"""Conversions that would drop or guess part of a value on any database, such as its date or its zone."""

import json
import re

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port, is_exact_number, is_float
from loadplan.scenarios.files.numbers import exact_limit, is_whole
from loadplan.scenarios.mappings.lookups import is_text

_NUMBER, _MOMENT, _TIME, _ZONED_TIME = "number", "date or timestamp", "time", "time with zone"
# By name, since Arrow has no type for some of them, such as time(2).
_FAMILIES = {
    _NUMBER: r"boolean|u?(tiny|small|medium|big|huge)?int(eger)?|numeric|decimal|real|float|double( precision)?",
    _MOMENT: r"date(time)?|timestamp(tz|_\w+| with(out)? time zone)?",
    _TIME: r"time(_ns| without time zone)?",
    _ZONED_TIME: r"time with time zone",
}
_CLOCK = "[0-9]+:[0-9]+(:[0-9]+([.][0-9]{{1,{places}}}0*)?)?"


def _family(column: Column) -> str | None:
    """None for text, and for types that only the database knows."""
    name = re.sub(r"\([-\d, ]+\)| unsigned| zerofill", "", column.type.lower())
    return next((family for family, pattern in _FAMILIES.items() if re.fullmatch(pattern, name)), None)


def _has_zone(column: Column) -> bool:
    return bool(getattr(column.kind, "tz", None)) or column.type.lower().endswith("with time zone")


def _is_moment(column: Column) -> bool:
    if column.kind is None:
        return _family(column) == _MOMENT
    return bool(pa.types.is_timestamp(column.kind) or pa.types.is_date(column.kind))


def are_unrelated(source: Column, target: Column) -> bool:
    """Whether a cast between them would drop or invent a part of each value."""
    if source.type == target.type:
        return False
    families = {_family(source), _family(target)}
    return len(families) == 2 and None not in families


def conversion_error(name: str, source: Column, target: Column) -> DatabaseError:
    return DatabaseError(
        f"{name} has the type {source.type.lower()}, which does not convert exactly to its column's "
        f"{target.type.lower()}. Cast or convert {name} in the query or under columns, or change the column's type."
    )


def refuse_a_guessed_zone(port: Port, name: str, source: Column, target: Column) -> None:
    """The database would take its session's, which differs from machine to machine."""
    if not (_is_moment(source) and _is_moment(target)) or _has_zone(source) == _has_zone(target):
        return
    if _has_zone(source):
        clash = "has a zone, but the target's column has none. To store it in UTC"
    else:
        clash = "has no zone, but the target's column has. If it is in UTC"
    expression = json.dumps(port.at_utc(name, source), ensure_ascii=False)
    raise DatabaseError(f"{name} {clash}, add this line:\ncolumns: {{{name}: {expression}}}")


def is_nan(port: Port, value: str, column: Column) -> str | None:
    """A condition, if the column can hold NaN. Those databases take it for equal to itself, and above all numbers."""
    if port.dialect == "postgresql" and re.fullmatch(r"numeric[^[]*", column.type):
        return f"{value} = 'NaN'"
    return f"{value} = 'NaN'" if is_float(column) and port.dialect in ("duckdb", "postgresql") else None


def misread(port: Port, value: str, source: Column, target: Column) -> str | None:
    """A condition for text that a database would take, but with a loss or a guess.

    Examples are 007 as a number, 01/02/2024 as a date, and 10:00+05 as a time. So is a float that has lost digits.
    """
    if is_float(source) and is_whole(target.kind):
        return f"abs({value}) >= {exact_limit(source.kind)}"
    if is_float(source) and is_text(target):
        return is_nan(port, value, source)
    if source.kind not in (None, pa.string()) or source.type == target.type:
        return None
    text = port.text(value)
    if is_exact_number(target.kind) and target.type.startswith("bit("):  # the server would read bits as decimal digits
        return port.matches(text, "^ *(0[0-9]+|1[01]+) *$")
    if re.fullmatch(r"(date|ts|tstz)(multi)?range", target.type):  # a bound that does not start with its year
        return port.matches(text, '[[(,][ "]*[0-9][0-9]?[-/.][0-9]')
    if is_whole(target.kind):
        return f"{text} like '0_%' and {text} not like '0.%'"
    if port.converts_times and (pattern := _spelling(target)):
        return f"not {port.matches(text, f'^ *({pattern}) *$')}"
    if target.kind is not None and _is_moment(target):
        return f"{text} not like '____-%' and {text} not like '%infinity'"
    return None


def _spelling(target: Column) -> str | None:
    """A pattern for text that has no part which a time or a timestamp without a zone lacks."""
    clock = _CLOCK.format(places=9 if getattr(target.kind, "unit", None) == "ns" else 6)
    if _family(target) == _TIME:
        return f"-?{clock}"
    if _is_moment(target) and not _has_zone(target):
        return f"[0-9]{{4}}-[0-9]+-[0-9]+([ T]{clock})?( [(]?BC[)]?)?|-?infinity"
    return None
