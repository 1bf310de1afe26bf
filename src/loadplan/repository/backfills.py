"""The repository's verbs for backfills, in one project."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from loadplan.model.backfills import BackfillAction, BackfillState
from loadplan.model.states import RunStatus
from loadplan.model.values import TypeName
from loadplan.repository import owners
from loadplan.repository.databases import DatesMark
from loadplan.repository.records import Instance, to_json
from loadplan.repository.scoped import Scoped
from loadplan.repository.store import Store


class BackfillArguments(Struct, frozen=True, omit_defaults=True):
    """How its runs are started. It holds no secret."""

    folder: str | None = None
    schedule: int | None = None
    variables: dict[str, str | None] = {}  # those that were given
    defaults: dict[str, str | None] = {}
    types: dict[str, TypeName] = {}
    secrets: dict[str, str | None] = {}  # the given ones, each with its ${env.NAME} if a schedule gives it
    jobs: int | None = None
    agent: str | None = None
    former_plans: list[str] = []  # the names that its plan has had
    series: list[str] = []  # how the tokens of its dates' marks start, under each of the plan's names
    targets: list[tuple[str, str]] = []  # the context and connection of each database that gets those marks
    force: bool = False


class Backfill(Struct, kw_only=True):
    """In the order of lp_backfills' columns."""

    id: int = 0
    project: str
    plan: str
    context: str | None
    first: str
    last: str
    arguments: BackfillArguments
    state: BackfillState = "running"
    reason: str | None = None
    load_date: str | None = None
    instance_id: int | None = None
    started_by: str
    start: float
    end: float | None = None
    owner: str = ""
    lock: str = ""
    agent: str = ""
    lease: float = 0
    seen_at: float = 0


class BackfillDate(Struct, frozen=True):
    load_date: str
    action: BackfillAction | None = None
    instance_id: int | None = None
    status: RunStatus | None = None


class PurgedLoad(Struct, frozen=True):
    instance_id: int
    status: RunStatus
    given: dict[str, str | None]
    marks: list[DatesMark]


def _purged_load(number: int, status: RunStatus, given: str, marks: str) -> PurgedLoad:
    return PurgedLoad(number, status, msgspec.json.decode(given), msgspec.json.decode(marks, type=list[DatesMark]))


def _backfill(row: Sequence[Any]) -> Backfill:
    fields = dict(zip(Backfill.__struct_fields__, row, strict=True))
    fields["arguments"] = msgspec.json.decode(fields["arguments"], type=BackfillArguments)
    return Backfill(**fields)


def interrupt_dead(store: Store) -> None:
    """Record which backfills have lost their process, in any project."""
    for lease_holds, *row in store.rows("running_backfills"):
        if not owners.is_held(store, backfill := _backfill(row), lease_holds):
            with store.transaction():
                backfills = Backfills(store, backfill.project)
                if backfills.get(backfill.id) == backfill:  # its last write may have landed since
                    backfills.move(backfill, "interrupted", reason="the process that ran it died")
            owners.forget(backfill.lock)


class Backfills(Scoped):
    def add(self, backfill: Backfill, dates: Iterable[str]) -> None:
        """Gives it its id."""
        with self.store.transaction():
            fields = asdict(backfill) | {"arguments": to_json(backfill.arguments)}
            backfill.id = self._rows("add_backfill", **fields)[0][0]
            self.store.send_many("add_backfill_date", ((backfill.id, day) for day in dates))

    def get(self, number: int) -> Backfill | None:
        return next(map(_backfill, self._rows("backfill", id=number)), None)

    def recent(self, plan: str | None, context: str | None, limit: int) -> list[Backfill]:
        return list(map(_backfill, self._rows("recent_backfills", plan=plan, context=context or "", limit=limit)))

    def open(self) -> list[Backfill]:
        """Those that have dates left to load. Oldest first."""
        return list(map(_backfill, self._rows("open_backfills")))

    def that_ran(self, instance: int) -> Backfill | None:
        return next(map(_backfill, self._rows("backfill_that_ran", id=instance)), None)

    def take(self, backfill: Backfill, **ownership: Any) -> Backfill | None:
        """For a new owner. None if someone else has taken or moved it since it was read."""
        key = {"id": backfill.id, "old_owner": backfill.owner, "state": backfill.state}
        is_taken = self._change("take_backfill_if_unchanged", **key, **ownership)
        return replace(backfill, state="running", reason=None, end=None, **ownership) if is_taken else None

    def move(self, backfill: Backfill, state: BackfillState, **changes: Any) -> Backfill | None:
        """None if someone else has taken it, or changed its state, since it was read."""
        end = None if state == "running" else time.time()
        moved = replace(backfill, state=state, end=end, **{"reason": None, **changes})
        fields = asdict(moved) | {"arguments": None, "old_state": backfill.state}
        return moved if self._change("move_backfill_if_unchanged", **fields) else None

    def dates(self, backfill: Backfill) -> list[BackfillDate]:
        return [BackfillDate(*row) for row in self._rows("backfill_dates", id=backfill.id)]

    def date(self, backfill: Backfill, load_date: str) -> BackfillDate | None:
        return next((BackfillDate(*row) for row in self._rows("backfill_date", id=backfill.id, day=load_date)), None)

    def days_after(self, plan: str, backfill: Backfill, load_date: str) -> list[str]:
        """Those for which the plan has an instance in the backfill's context."""
        return [day for (day,) in self._rows("days_after", plan=plan, context=backfill.context or "", day=load_date)]

    def count_dates(self, backfill: Backfill) -> tuple[int, int, int]:
        """All, the loaded ones, and those left to a schedule."""
        total, loaded, left = self._rows("count_backfill_dates", id=backfill.id)[0]
        return total, loaded, left

    def save_date(self, backfill: Backfill, day: BackfillDate) -> None:
        self._change("save_backfill_date", id=backfill.id, **asdict(day))

    def begin_date(self, backfill: Backfill, day: BackfillDate, at: float) -> bool:
        """In the transaction that registers its run. False if the backfill is no longer this owner's to run."""
        is_owned = self.move(backfill, "running", load_date=day.load_date, instance_id=day.instance_id)
        return bool(is_owned) and self._change("begin_backfill_date", id=backfill.id, at=at, **asdict(day))

    def started_since(self, plan: str, context: str, load_date: str, since: float) -> list[tuple[Backfill, int]]:
        """Those that have started a run for that date since then, each with its instance."""
        rows = self._rows("backfills_of_date_since", plan=plan, context=context, load_date=load_date, since=since)
        return [(_backfill(row), instance) for instance, *row in rows]

    def instances_in_other_projects(self, plan: str, context: str | None, load_date: str) -> list[int]:
        """Also those that have not stored their date."""
        rows = self._rows("instances_in_other_projects", plan=plan, context=context or "", load_date=load_date)
        return [number for (number,) in rows]

    def add_purged_load(self, instance: Instance, plan: str, load: PurgedLoad) -> None:
        key = {"plan": plan, "context": instance.context or "", "load_date": instance.day}
        fields = asdict(load) | {"given": to_json(load.given), "marks": to_json(load.marks)}
        self._change("add_purged_load", **key, **fields)

    def purged_loads_of_date(self, context: str | None, load_date: str) -> list[tuple[str, PurgedLoad]]:
        """Each with its plan or scenario."""
        rows = self._rows("purged_loads_of_date", context=context or "", load_date=load_date)
        return [(plan, _purged_load(*row)) for plan, *row in rows]

    def purged_loads(self, plan: str, context: str | None, load_date: str) -> list[PurgedLoad]:
        rows = self._rows("purged_loads", plan=plan, context=context or "", load_date=load_date)
        return [_purged_load(*row) for row in rows]
