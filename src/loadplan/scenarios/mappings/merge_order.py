"""Keeps a merge for an earlier load date from changing rows that a later date has loaded.

Rows do not say which date loaded them, so each date's range and number of keys are stored. A load that
stores no keys may have loaded any row.
"""

from collections.abc import Collection, Mapping
from datetime import date
from uuid import uuid4

import pyarrow as pa
from msgspec import Struct

from loadplan.databases.bulk.base import Column, Merge, Port
from loadplan.model.errors import plural
from loadplan.model.states import DATE_ORDER, FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.mappings.state import TargetState, entry_for
from loadplan.scenarios.mappings.version_order import date_advice
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import literal

_MOST_DATES, _MOST_OUTDATED = 400, 100
_UNKEYED = "unkeyed load"


class _Day(Struct, array_like=True):
    ranges: list[tuple[int | str, int | str]] = []  # of each key column
    inserted: int = 0
    shares_keys: bool = False  # a load has found more or fewer of its keys than this date had inserted
    has_any_key: bool = False  # a load for this date has stored no ranges


class _Record(Struct):
    days: dict[str, _Day] = {}  # dates are ISO text, which sorts as they do
    columns: dict[str, str] = {}  # the latest date that has loaded each


class _Unkeyed(Struct):
    day: str
    columns: list[str]


def save_unkeyed_date(
    port: Port, table: str, state: TargetState, session: Session, columns: Collection[str], inserts: int
) -> None:
    """After a replace, or an append without a key. Each has its own entry, so that appends need not take turns."""
    if not inserts:
        return
    day, loads = str(session.values["load_date"]), state.all_of(_UNKEYED, _Unkeyed)
    is_earlier = any(each.day > day for each in loads.values())
    if is_earlier and not port.run(f"select 1 from {table} limit 1 offset {inserts}"):  # the later rows are gone
        state.exchange(list(loads), {})
        loads = {}
    if any(each.day >= day and set(each.columns).issuperset(columns) for each in loads.values()):
        return
    # Many at once, so that parallel loads seldom delete the same entry.
    covered = [entry for entry, each in loads.items() if each.day <= day and set(columns).issuperset(each.columns)]
    new = {entry_for(_UNKEYED, uuid4().hex): _Unkeyed(day, sorted(columns))}
    state.exchange(covered if len(covered) >= _MOST_OUTDATED else [], new)


class MergeOrder:
    def __init__(
        self,
        port: Port,
        merge: Merge,
        key: Mapping[str, Column],
        differs: Mapping[str, str],
        state: TargetState,
        session: Session,
    ) -> None:
        """`differs` has a condition on _old and _new for each loaded column outside the key."""
        self._port, self._merge, self._differs, self._state, self._session = port, merge, differs, state, session
        self._key = [key[name] for name in sorted(key)]
        self._entry = entry_for("merged dates", repr([(name, _is_integer(key[name])) for name in sorted(key)]))
        self._day = str(session.values["load_date"])
        stored = state.get(self._entry, _Record)
        self._record = stored if stored and port.run(f"select 1 from {merge.table} limit 1") else _Record()

    def check(self) -> None:
        record, day, table = self._record, self._day, self._merge.table
        later = {each: keys for each, keys in record.days.items() if each > day}
        unkeyed = {entry: each for entry, each in self._state.all_of(_UNKEYED, _Unkeyed).items() if each.day > day}
        if unkeyed and not self._port.run(f"select 1 from {table} limit 1"):  # an emptied table starts anew
            self._state.exchange(list(unkeyed), {})
            return
        later |= {each.day: _Day(shares_keys=True, has_any_key=True) for each in unkeyed.values()}
        columns = {name for name, latest in record.columns.items() if latest > day}
        columns.update(*(each.columns for each in unkeyed.values()))
        differs = [sql for name, sql in self._differs.items() if name in columns]
        if not later or not differs:
            return
        in_ranges = " or ".join(dict.fromkeys(map(self._in_ranges, later.values())))
        if not (changed := self._count(f"({' or '.join(differs)}) and ({in_ranges})")):
            return
        own = record.days.get(day, _Day())
        is_apart = not any(each.shares_keys for each in (own, *later.values()))
        if is_apart and self._count("true") == own.inserted == self._count(self._in_ranges(own)):
            return  # each date has keys of its own
        problem = (
            f"{table} has been loaded for {max(later)}, and this load is for the earlier date {day}. "
            f"It would change {plural(changed, 'row')} that a later date may have loaded."
        )
        advice = f"Nothing was changed. {date_advice(max(later))}"
        fail_unless_accepted(self._session, FailedCheck(DATE_ORDER, table), problem, advice)
        record.days = {each: keys for each, keys in record.days.items() if each <= day}
        self._state.exchange(list(unkeyed), {})

    def later_keys(self, latest: date) -> str:
        """For scd2, which knows its latest date: a condition on _new that a later date may have had the key."""
        days = self._record.days
        days.setdefault(str(latest), _Day(shares_keys=True, has_any_key=True))
        if len(days) >= _MOST_DATES and self._day < min(days):
            return "true"
        ranges = (self._in_ranges(keys) for each, keys in days.items() if each > self._day)
        return " or ".join(dict.fromkeys(ranges)) or "false"

    def save(self, inserts: int) -> None:
        record, day = self._record, self._day
        [(total,)] = self._port.run(f"select count(*) from ({self._merge.rows}) as _new")
        if not total or not self._differs:
            return
        own = record.days.get(day, _Day())
        ranges = [self._range(column, own.ranges[at] if own.ranges else ()) for at, column in enumerate(self._key)]
        shares_keys = own.shares_keys or total - inserts != own.inserted
        record.days[day] = _Day(ranges, own.inserted + inserts, shares_keys, own.has_any_key)
        record.days = dict(sorted(record.days.items())[-_MOST_DATES:])
        record.columns |= {name: max(day, record.columns.get(name, day)) for name in self._differs}
        self._state.put(self._entry, record)

    def _ordered(self, column: Column) -> str:
        """Not every type has an order, but its text does."""
        value = f"_new.{self._port.quote(column.name)}"
        return value if _is_integer(column) else f"substr({self._port.printable(value, column)}, 1, 40)"

    def _range(self, column: Column, earlier: tuple[int | str, ...]) -> tuple[int | str, int | str]:
        values = f"select {self._ordered(column)} as _value from ({self._merge.rows}) as _new"
        values += "".join(f" union all select {literal(each, self._port.dialect)}" for each in earlier)
        [(low, high)] = self._port.run(f"select min(_value), max(_value) from ({values}) as _values")
        return (int(low), int(high)) if _is_integer(column) else (low, high)

    def _in_ranges(self, keys: _Day) -> str:
        if keys.has_any_key:
            return "true"
        dialect = self._port.dialect
        return " and ".join(
            f"{self._ordered(column)} between {literal(low, dialect)} and {literal(high, dialect)}"
            for column, (low, high) in zip(self._key, keys.ranges, strict=True)
        )

    def _count(self, condition: str) -> int:
        merge = self._merge
        pairs = f"({merge.rows}) as _new join {merge.table} as _old on {merge.matches}"
        return int(self._port.run(f"select count(*) from {pairs} where {condition}")[0][0])


def _is_integer(column: Column) -> bool:
    return column.kind is not None and bool(pa.types.is_integer(column.kind))
