"""Editing the project's files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from loadplan.operations.api.base import Base
from loadplan.operations.designing.reports import Designs, Draft, Edit, Merge, PlanUsage, PlanView, Saved, Source

if TYPE_CHECKING:
    from loadplan.operations.designing.designer import Designer


class Designing(Base):
    """A change needs the `stamp` that the file had when it was read.

    One that would keep a plan from running raises InvalidError with the mistakes, unless it is made by `force`.
    """

    def designs(self) -> Designs:
        """The plans and scenarios, and why they cannot be changed here, if so."""
        with self._designer() as designer:
            return designer.designs()

    def read_plan(self, name: str) -> Source:
        """A plan's file, as text and as a document."""
        with self._designer() as designer:
            return designer.read("plan", name)

    def view_plan(self, name: str) -> PlanView:
        """A plan's document with its secret values and alert URLs masked, for those who may not read its file."""
        with self._designer() as designer:
            return designer.view(name)

    def check_plan(self, name: str, edits: Sequence[Edit] = (), *, text: str | None = None) -> Draft:
        """What a save would write, and its mistakes. The edits apply to `text`, or else to the file."""
        with self._designer() as designer:
            return designer.check("plan", name, text, edits)

    def merge_plan(self, name: str, base: str, text: str) -> Merge:
        """Join a draft's `text` with what was done to the file since it held `base`. Nothing is written."""
        with self._designer() as designer:
            return designer.merge("plan", name, base, text)

    def create_plan(self, name: str, text: str = "steps: []\n", *, force: bool = False) -> Saved:
        """Write a new plan. Slashes in its name make folders."""
        with self._designer() as designer:
            return designer.create("plan", name, text, force)

    def save_plan(
        self, name: str, stamp: str, edits: Sequence[Edit] = (), *, text: str | None = None, force: bool = False
    ) -> Saved:
        """Write what `check_plan` shows. Lines that no edit concerns stay as they are."""
        with self._designer() as designer:
            return designer.save("plan", name, stamp, text, edits, force)

    def plan_usage(self, name: str) -> PlanUsage:
        """What refers to a plan, and what the repository holds of it."""
        with self._designer() as designer:
            return designer.usage(name)

    def rename_plan(self, name: str, new_name: str, stamp: str, *, force: bool = False) -> Source:
        """Rename or move a plan, with its history, switches and kept values."""
        with self._designer() as designer:
            return designer.rename(name, new_name, stamp, force)

    def delete_plan(self, name: str, stamp: str, *, force: bool = False) -> Saved:
        """Delete a plan's file, and return what it held. Its history stays."""
        with self._designer() as designer:
            return designer.delete("plan", name, stamp, force)

    def read_scenario(self, name: str) -> Source:
        """A scenario's file."""
        with self._designer() as designer:
            return designer.read("scenario", name)

    def check_scenario(self, name: str, text: str) -> Draft:
        """The mistakes that this text would have in the plans that use it, or else by itself."""
        with self._designer() as designer:
            return designer.check("scenario", name, text)

    def merge_scenario(self, name: str, base: str, text: str) -> Merge:
        """As `merge_plan`."""
        with self._designer() as designer:
            return designer.merge("scenario", name, base, text)

    def create_scenario(self, name: str, text: str, *, force: bool = False) -> Saved:
        """Write a new SQL script, in the first folder of scenarios."""
        with self._designer() as designer:
            return designer.create("scenario", name, text, force)

    def save_scenario(self, name: str, stamp: str, text: str, *, force: bool = False) -> Saved:
        """Replace a SQL script's text."""
        with self._designer() as designer:
            return designer.save("scenario", name, stamp, text, (), force)

    def delete_scenario(self, name: str, stamp: str, *, force: bool = False) -> Saved:
        """Delete a SQL script, and return what it held."""
        with self._designer() as designer:
            return designer.delete("scenario", name, stamp, force)

    def plan_schema(self) -> dict[str, Any]:
        """The JSON Schema of a plan's file, for forms."""
        from loadplan.model.schema import json_schema

        return json_schema("plan")

    @contextmanager
    def _designer(self) -> Iterator["Designer"]:
        from loadplan.operations.designing.designer import Designer

        with self._workspace() as workspace:
            yield Designer(workspace)
