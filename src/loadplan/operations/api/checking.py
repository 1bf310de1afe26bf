"""Checking and showing plans."""

from collections.abc import Sequence

from loadplan.operations.api.base import Base, listed
from loadplan.operations.reports import (
    CheckReport,
    PlanOutline,
)


class Checking(Base):
    def check(
        self,
        plan: str | None = None,
        *,
        context: str | None = None,
        db: str | None = None,
        connect: bool = False,
        select: Sequence[str] = (),
        exclude: Sequence[str] = (),
        version: int | None = None,
    ) -> CheckReport:
        """Find every mistake in one plan or in all. With `connect`, also try the connections."""
        from loadplan.operations.inspecting.checking import check

        with self._workspace() as workspace:
            workspace.use_version(version)
            return check(workspace, plan, context or self.context, db, connect, listed(select), listed(exclude))

    def show(
        self,
        plan: str,
        *,
        context: str | None = None,
        db: str | None = None,
        select: Sequence[str] = (),
        exclude: Sequence[str] = (),
        version: int | None = None,
    ) -> PlanOutline:
        """The tree that a run would have."""
        from loadplan.operations.inspecting.checking import show

        with self._workspace() as workspace:
            workspace.use_version(version)
            return show(workspace, plan, context or self.context, db, listed(select), listed(exclude))
