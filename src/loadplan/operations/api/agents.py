"""Listing and testing agents."""

from typing import TYPE_CHECKING

from loadplan.operations.api.base import Base

if TYPE_CHECKING:
    from loadplan.operations.inspecting.agents import AgentReport, AgentTest


class Agents(Base):
    def agents(self, *, context: str | None = None) -> "list[AgentReport]":
        """The physical agents that the context names, and all that have ever registered."""
        from loadplan.operations.inspecting.agents import listing

        with self._workspace() as workspace:
            workspace.context = context or self.context
            return listing(workspace)

    def test_agents(self, name: str | None = None, *, context: str | None = None) -> "list[AgentTest]":
        """Have an agent, a logical agent's members, or all agents try the context's connections from their machines."""
        from loadplan.operations.inspecting.agents import test

        with self._workspace() as workspace:
            workspace.context = context or self.context
            return test(workspace, name)
