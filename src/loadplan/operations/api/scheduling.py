"""When plans run, and whether."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from loadplan.model.errors import InvalidError
from loadplan.operations.api.base import Base
from loadplan.operations.workspace import InstanceRef

if TYPE_CHECKING:
    from loadplan.operations.schedules.reports import (
        AlertReport,
        FireReport,
        FireTime,
        SchedulePreview,
        Timetable,
    )
    from loadplan.operations.schedules.scheduling import Schedules


class Scheduling(Base):
    """A time without a zone is read on each schedule's own wall clock."""

    def enable(self, plan: str, step: str | None = None, *, schedule: int | None = None) -> None:
        """Switch a plan, a step or a schedule on, whatever its file says."""
        self._switch(plan, step, schedule, enabled=True)

    def disable(self, plan: str, step: str | None = None, *, schedule: int | None = None) -> None:
        """Switch a step or a schedule off, or have later runs of the whole plan refused."""
        self._switch(plan, step, schedule, enabled=False)

    def _switch(self, plan: str, step: str | None, schedule: int | None, enabled: bool) -> None:
        from loadplan.operations.runs.control import switch

        if schedule is None:
            with self._workspace() as workspace:
                switch(workspace, plan, step, enabled)
        elif step:
            raise InvalidError("name a step or a schedule, not both.")
        else:
            with self._schedules(plan) as schedules:
                schedules.switch(schedule, enabled)

    @contextmanager
    def _schedules(self, plan: str | None = None) -> Iterator["Schedules"]:
        from loadplan.operations.schedules.scheduling import Schedules

        with self._workspace() as workspace:
            yield Schedules(workspace, plan)

    def schedules(self, plan: str | None = None) -> "Timetable":
        """Each schedule with its state and its next and last fire, and the plans that mistakes keep from running."""
        with self._schedules(plan) as schedules:
            return schedules.timetable()

    def fire_times(
        self,
        plan: str | None = None,
        *,
        start: datetime | date | str | None = None,
        end: datetime | date | str | None = None,
        count: int = 10,
    ) -> list["FireTime"]:
        """The first `count` of the active schedules, from `start` (by default now) to `end`, both included."""
        with self._schedules(plan) as schedules:
            return schedules.times(start, end, count)

    def fires(
        self, plan: str | None = None, *, since: datetime | date | str | None = None, limit: int = 50
    ) -> list["FireReport"]:
        """What became of past fire times. Newest first."""
        with self._schedules(plan) as schedules:
            return schedules.history(since, limit)

    def fire_of(self, instance: InstanceRef) -> "FireReport | None":
        """The fire time that started an instance, with its deadline."""
        with self._schedules() as schedules:
            return schedules.fire_of(instance)

    def late(self) -> list["FireReport"]:
        """The loads that are past their deadline, or forecast to be, and have not succeeded since."""
        with self._schedules() as schedules:
            return schedules.late()

    def preview_schedule(
        self, schedule: Mapping[str, Any], *, start: datetime | date | str | None = None, count: int = 10
    ) -> "SchedulePreview":
        """Of a schedule that is in no file. It has the keys that a file's would."""
        from loadplan.operations.schedules.scheduling import preview

        return preview(schedule, start, count)

    def alerts(self, plan: str | None = None, *, limit: int = 50) -> list["AlertReport"]:
        """Newest first, with how each delivery stands."""
        from loadplan.operations.schedules.scheduling import alerts

        with self._workspace() as workspace:
            return alerts(workspace, plan, limit)
