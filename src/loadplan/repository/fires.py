"""The repository's verbs for schedules and their fire times, in one project."""

import os
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import asdict, replace

from loadplan.model.tree import ROOT
from loadplan.repository.records import to_json
from loadplan.repository.scoped import Scoped

FireState = Literal["due", "running", "done", "failed", "missed", "refused"]


def _new_key() -> str:
    return f"fire {os.urandom(16).hex()}"


class Fire(Struct, kw_only=True):
    """One fire time, and how far it has come. In the order of lp_fires' columns."""

    id: int = 0
    project: str
    plan: str
    schedule: str
    context: str
    slot: str
    at: float
    load_date: str
    state: FireState = "due"
    key: str = field(default_factory=_new_key)
    due: float = 0
    deadline: float | None = None
    watched: bool = False
    stop_after: float | None = None
    chain: str = "[]"
    reason: str | None = None
    instance_id: int | None = None
    resumes: int | None = None
    cycle: int = 1
    attempt: int = 1
    tries: int = 0
    began: float | None = None
    late_at: float | None = None
    early: bool = False


class Arming(Struct, frozen=True):
    """How far a schedule has come."""

    since: float
    recorded_to: float  # its fire times up to here are recorded
    rewound_from: float = 0  # `recorded_to`, when the clock was last set back


class ScheduleSwitch(Struct, frozen=True):
    schedule: str
    number: int
    siblings: list[str]
    active: bool
    by: str
    at: float


class Pulse(Struct, frozen=True):
    """It differs whenever a scheduler has something new to look at."""

    last_run: int | None
    last_audit: int | None
    last_fire: int | None
    live_runs: int
    version: int | None
    by_version: bool

    def has_same_settings(self, other: "Pulse") -> bool:
        return (self.last_audit, self.version, self.by_version) == (other.last_audit, other.version, other.by_version)


class Fires(Scoped):
    def _fires(self, name: str, **parameters: object) -> list[Fire]:
        return [Fire(**dict(zip(Fire.__struct_fields__, row, strict=True))) for row in self._rows(name, **parameters)]

    def pulse(self) -> Pulse:
        return Pulse(*self._rows("scheduler_pulse")[0])

    def go_by_version(self, seconds: float) -> None:
        """For that long, schedulers that have a checkout take their schedules from the current version too."""
        self._change("go_by_version", seconds=seconds)

    # Schedules

    def armed(self) -> dict[tuple[str, str, str], Arming]:
        """By plan, schedule and context."""
        return {(row[0], row[1], row[2]): Arming(*row[3:]) for row in self._rows("armed_schedules")}

    def arm(self, plan: str, schedule: str, context: str, at: float) -> Arming:
        """From then on, unless it is armed already."""
        with self.store.transaction():
            self._change("arm_schedule", plan=plan, schedule=schedule, context=context, at=at)
            return Arming(*self._rows("armed_schedule", plan=plan, schedule=schedule, context=context)[0])

    def rewind(self, plan: str, schedule: str, context: str, at: float) -> list[Fire]:
        """Forget its fire times after `at`. Returns those that have started a run, which stay."""
        key = {"plan": plan, "schedule": schedule, "context": context, "at": at}
        with self.store.transaction():
            self._change("rewind_schedule", **key)
            self._change("drop_unstarted_fires_after", **key)
            return self._fires("mark_fires_early", **key)

    def advance(self, plan: str, schedule: str, context: str, at: float) -> None:
        self._change("advance_schedule", plan=plan, schedule=schedule, context=context, at=at)

    def disarm(self, plan: str, schedule: str | None = None) -> None:
        """That schedule, or all of the plan's."""
        self._change("disarm_schedule", plan=plan, schedule=schedule)

    def switches(self) -> dict[str, list[ScheduleSwitch]]:
        found: dict[str, list[ScheduleSwitch]] = {}
        for plan, schedule, number, siblings, active, by, at in self._rows("schedule_switches"):
            switch = ScheduleSwitch(schedule, number, msgspec.json.decode(siblings), bool(active), by, at)
            found.setdefault(plan, []).append(switch)
        return found

    def replace_switches(self, plan: str, switches: Iterable[ScheduleSwitch]) -> None:
        with self.store.transaction():
            self._change("drop_schedule_switches", plan=plan)
            for each in switches:
                self._change("add_schedule_switch", plan=plan, **asdict(each) | {"siblings": to_json(each.siblings)})

    def plans_switched_off(self) -> dict[str, str]:
        """Each with who did it."""
        return dict(self._rows("plans_switched_off", step=ROOT))

    # Fire times

    def add(self, fire: Fire) -> bool:
        """False if it is recorded already."""
        return self._change("add_fire", **asdict(fire))

    def open(self) -> list[Fire]:
        return self._fires("open_fires")

    def overdue(self, now: float) -> list[Fire]:
        return self._fires("overdue_fires", now=now)

    def late(self) -> list[Fire]:
        """Those that were reported late, unless a later fire of their schedule is done or late."""
        return self._fires("late_fires")

    def recent(self, plan: str | None, context: str | None, since: float, limit: int) -> list[Fire]:
        return self._fires("recent_fires", plan=plan, context=context or "", since=since, limit=limit)

    def last(self, plan: str, schedule: str, context: str | None) -> Fire | None:
        return next(iter(self._fires("last_fire", plan=plan, schedule=schedule, context=context or "")), None)

    def since(self, plan: str, schedule: str, since: float) -> list[Fire]:
        return self._fires("fires_of_schedule_since", plan=plan, schedule=schedule, since=since)

    def of_instance(self, instance: int) -> Fire | None:
        return next(iter(self._fires("fire_of_instance", id=instance)), None)

    def following(self, instance: int) -> list[Fire]:
        """Of any project: those that its first success has fired, and that have begun."""
        return self._fires("begun_fires_of_slot", slot=f"instance {instance}")

    def claim(self, fire: Fire, until: float) -> bool:
        """Only so that not every scheduler starts a process. `begin` is what lets no second run through."""
        return self._change("claim_fire_if_due", key=fire.key, tries=fire.tries, until=until)

    def begin(self, key: str, instance: int, at: float) -> bool:
        """In the transaction that registers the run. False if the fire no longer wants it."""
        return self._change("begin_fire_if_due", key=key, instance_id=instance, at=at)

    def move(self, fire: Fire, state: FireState, **changes: Any) -> bool:
        """False if someone else has moved it since it was read."""
        moved = replace(fire, state=state, key=_new_key(), **{"reason": None, **changes})
        return self._change("move_fire_if_unchanged", old_key=fire.key, old_state=fire.state, **asdict(moved))

    def refuse_early(self, fire: Fire, reason: str) -> bool:
        """False unless that fire time was started while a clock was ahead."""
        return self._change("refuse_fire_if_early", **asdict(fire) | {"reason": reason})

    def settle_deadline(self, fire: Fire, late_at: float | None) -> bool:
        """False if someone else has."""
        return self._change("settle_deadline_if_watched", id=fire.id, late_at=late_at)

    def drop_older(self, before: float) -> None:
        self._change("drop_old_fires", before=before)

    # What has been loaded

    def plans_that_succeeded(self, since: float) -> set[tuple[str, str]]:
        """Each with its project, which may be another."""
        return set(self._rows("plans_that_succeeded", since=since))

    def successes(self, project: str, plan: str, since: float) -> list[tuple[int, float]]:
        """The instances that succeeded for the first time after `since`, and when."""
        return self._rows("first_successes", project=project, plan=plan, since=since)

    def succeeded_at(self, instance: int) -> float | None:
        at: float | None = self._rows("first_success_of_instance", id=instance)[0][0]
        return at

    def instances_of_date(self, plan: str, context: str | None, load_date: str) -> list[int]:
        """Also those that have not stored their date yet."""
        return [
            row[0] for row in self._rows("instances_of_date", plan=plan, context=context or "", load_date=load_date)
        ]
