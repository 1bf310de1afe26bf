"""When plans run, and whether."""

from loadplan.operations.api.base import Base


class Scheduling(Base):
    def enable(self, plan: str, step: str | None = None) -> None:
        """Switch a plan or a step on, whatever its file says."""
        self._switch(plan, step, enabled=True)

    def disable(self, plan: str, step: str | None = None) -> None:
        """Switch a step off for all later runs, or have later runs of the whole plan refused."""
        self._switch(plan, step, enabled=False)

    def _switch(self, plan: str, step: str | None, enabled: bool) -> None:
        from loadplan.operations.control import switch

        with self._workspace() as workspace:
            switch(workspace, plan, step, enabled)
