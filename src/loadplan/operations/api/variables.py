"""Listing and changing kept values. A variable is written NAME, PLAN:NAME or FILE:NAME."""

from typing import TYPE_CHECKING

from loadplan.operations.api.base import Base

if TYPE_CHECKING:
    from loadplan.operations.variables import KeptVariable


class KeptVariables(Base):
    def variables(self, *, context: str | None = None, db: str | None = None) -> "list[KeptVariable]":
        """The variables with `keep`, and the values that renamed or removed ones have left."""
        from loadplan.operations.variables import Variables

        context = context or self.context
        with self._workspace() as workspace:
            return Variables(workspace, context, db).listing(is_filtered=bool(context or db))

    def set_variable(
        self, name: str, value: str | int | float | bool | None, *, context: str | None = None, db: str | None = None
    ) -> "KeptVariable":
        """Store a kept value, which then describes its databases as they are now."""
        from loadplan.operations.variables import Variables

        with self._workspace() as workspace:
            return Variables(workspace, context or self.context, db).set(name, value)

    def move_variable(self, old: str, new: str, *, context: str | None = None, db: str | None = None) -> "KeptVariable":
        """Give a kept value, with its history, to a variable that has none."""
        from loadplan.operations.variables import Variables

        with self._workspace() as workspace:
            return Variables(workspace, context or self.context, db).move(old, new)

    def reset_variable(self, name: str, *, context: str | None = None, db: str | None = None) -> "KeptVariable":
        """Forget a kept value and its history, so that the next run starts from the default."""
        from loadplan.operations.variables import Variables

        with self._workspace() as workspace:
            return Variables(workspace, context or self.context, db).reset(name)
