"""The project as a server holds it."""

from urllib.parse import urlsplit

from loadplan.operations.project import Project
from loadplan.operations.reuse import Reuse
from loadplan.operations.workspace import Workspace
from loadplan.repository.store import QueryLimits

QUERY_LIMITS = QueryLimits(seconds=10, size=50_000_000, hidden=frozenset({"v_audit", "lp_audit"}))


class _Reusing(Project):
    reuse: Reuse

    def _workspace(self) -> Workspace:
        return Workspace(*self._where, reuse=self.reuse)


class Served:
    def __init__(self, project: Project, url: str) -> None:
        """`url` is where users reach the server. Raises InvalidError if there is no project to serve."""
        self.url, self.address = url.rstrip("/"), urlsplit(url.rstrip("/"))
        self.folder, self._name, self.reuse = project.folder, project.name, Reuse(QUERY_LIMITS)
        with self.workspace() as workspace:
            workspace.need_project()
            workspace.writable_repository()
            self.name = workspace.project
            if not workspace.is_checkout:  # it stays the one that is served, whatever is imported later
                self._name = self.name

    def project(self, actor: str | None = None, context: str | None = None, *, is_viewer: bool = False) -> Project:
        """One that keeps the repository open between calls. It checks no role."""
        project = _Reusing(self.folder, context, name=self._name, actor=actor)
        project.reuse, project._is_viewer = self.reuse, is_viewer
        return project

    def workspace(self, actor: str | None = None, context: str | None = None, *, recovers: bool = True) -> Workspace:
        return Workspace(self.folder, context, self._name, actor, self.reuse, recovers=recovers)
