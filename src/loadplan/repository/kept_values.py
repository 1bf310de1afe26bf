"""The values of variables with `keep`, and which databases each describes."""

from collections.abc import Collection

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from loadplan.repository.records import Run, to_json
from loadplan.repository.store import Store

NO_MARK = ""  # as a stamp


class ValueKey(Struct, frozen=True, order=True):
    project: str
    context: str  # "" for none
    db: str  # the address of the database that --db named, or "" for the project's own
    home: str  # the file that declares the variable
    name: str

    @property
    def lock(self) -> str:
        """It reads after "both"."""
        where = [f"context {self.context}"] * bool(self.context) + [self.db] * bool(self.db)
        return f"use the kept value {self} of {self.project}{''.join(f' ({each})' for each in where)}"

    def __str__(self) -> str:
        return f"{self.home}:{self.name}"


class StoredValue(Struct, frozen=True):
    value: str | None
    instance: int  # 0 if no run has stored it
    at: float


class Placement(Struct):
    """A value's mark in the database of one connection."""

    address: str
    stamps: list[str]  # the database has one of these; there are several while a new mark may be on its way

    @property
    def is_marked(self) -> bool:
        return NO_MARK not in self.stamps


class Lag(Struct, frozen=True):
    """An instance has succeeded, and has left the value behind rows that are loaded."""

    instance: int
    step: str  # which would append those rows again
    reached: str | None  # the value before the instance moved it back; None if it did not move


class LowerBound(Struct, frozen=True):
    """Loaders take the rows above the value, so a run may lower it only in these ways."""

    resets: list[tuple[str, str | None]]  # a step, and the value that the plan states for it
    removers: list[list[str]]  # for each table that has those rows: the steps that remove them
    is_given: bool  # by --var, so its default limits nothing

    def may_fall(self, step: str, value: str | None, succeeded: Collection[str]) -> bool:
        is_removed = bool(self.removers) and all(any(each in succeeded for each in steps) for steps in self.removers)
        return is_removed or (step, value) in self.resets


class Level(Struct, frozen=True):
    """A lower bound, and a table's highest value when the two last agreed."""

    bound: str | None  # None also if the rows are to be compared before each run
    highest: str  # as a SQL literal


class LastLoad(Struct, frozen=True):
    """A loader has appended to a table by the value."""

    database: str
    table: str
    at: float
    left_at: str | None = None  # the value when runs began to move it without this loader


class Tracking(Struct, omit_defaults=True):
    series: str = ""  # random. It stays through renames, and copies of the database share it.
    serial: int = 0  # of the latest mark
    writer: str = ""  # the owner of the run that may write the next
    loading: int | None = None  # the instance that may have loaded rows which the value does not account for
    code: str = ""  # a digest of the steps that use it
    tables: list[str] | None = None  # that those steps write; None if unknown
    placements: dict[str, Placement] = {}  # by connection
    former: list[ValueKey] = []  # that it has taken its value from
    is_confirmed: bool = False  # an operator has given the value, also for databases that have no placement yet
    lag: Lag | None = None
    lower_bound: LowerBound | None = None  # as the writer's plan uses it
    filters: dict[str, list[str]] = {}  # the variables that chose the rows which it describes, with their values
    levels: dict[str, Level] = {}  # by connection, table and column
    loads: dict[str, LastLoad] = {}  # by a digest of the loader


class KeptValues:
    """Verbs that change something belong inside a transaction."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def value(self, key: ValueKey) -> StoredValue | None:
        return next((StoredValue(*row) for row in self.store.rows("kept_value", asdict(key))), None)

    def values(self) -> dict[ValueKey, StoredValue]:
        """The latest of each variable, in all projects."""
        return {ValueKey(*row[:5]): StoredValue(*row[5:]) for row in self.store.rows("kept_values")}

    def key_for(self, run: Run, context: str, home: str, name: str) -> ValueKey:
        project, db = self.store.rows("place_of_kept_values", {"id": run.id, "context": context})[0]
        return ValueKey(project, context, db, home, name)

    def add(self, key: ValueKey, stored: StoredValue, step: str, *, keeps_history: bool) -> None:
        if not keeps_history:
            self.drop(key)
        fields = {"value": stored.value, "at": stored.at, "instance_id": stored.instance, "step": step}
        self.store.change("add_kept_value", asdict(key) | fields)

    def drop(self, key: ValueKey) -> None:
        self.store.change("drop_kept_values", asdict(key))

    def move(self, old: ValueKey, new: ValueKey) -> None:
        """With its history. The caller tracks it under the new key."""
        self.store.change(
            "move_kept_values", asdict(old) | {"new_context": new.context, "new_home": new.home, "new_name": new.name}
        )
        self.untrack(old)

    def tracking(self, key: ValueKey) -> Tracking | None:
        rows = self.store.rows("value_tracking", asdict(key))
        return msgspec.json.decode(rows[0][0], type=Tracking) if rows else None

    def all_tracking(self) -> dict[ValueKey, Tracking]:
        rows = self.store.rows("all_value_tracking")
        return {ValueKey(*row[:5]): msgspec.json.decode(row[5], type=Tracking) for row in rows}

    def track(self, key: ValueKey, tracking: Tracking) -> None:
        self.store.change("set_value_tracking", asdict(key) | {"tracking": to_json(tracking)})

    def untrack(self, key: ValueKey) -> None:
        self.store.change("drop_value_tracking", asdict(key))

    def user(self, keys: Collection[ValueKey]) -> tuple[str, str, int] | None:
        """The lock, plan and instance of a live run that uses one of these."""
        locks = {key.lock for key in keys}
        holders = self.store.rows("lock_holders") if locks else ()
        return next((tuple(holder) for holder in holders if holder[0] in locks), None)
