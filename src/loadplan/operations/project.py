"""The Python API. The command line is a thin layer over it.

Each method imports its operation when called, so that a command pays only for what it uses.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from loadplan.model.errors import InvalidError
from loadplan.model.project import find_project
from loadplan.operations import status as reading
from loadplan.operations.reports import (
    BundleReport,
    CheckReport,
    Deployment,
    Event,
    FileChange,
    PlanOutline,
    Preview,
    PurgeReport,
    RepositoryKind,
    RunReport,
    RunSummary,
    SessionReport,
    VersionReport,
    WindowReport,
)
from loadplan.operations.requests import NewRun, Restart
from loadplan.operations.workspace import InstanceRef, Workspace


class CommonOptions(TypedDict, total=False):
    variables: Mapping[str, Any]
    jobs: int | None
    db: str | None
    agent: str | None
    log_level: int | None
    version: int | None


class RunOptions(CommonOptions, total=False):
    context: str | None
    select: Sequence[str]
    exclude: Sequence[str]
    fresh: bool


class RestartOptions(CommonOptions, total=False):
    failed_only: bool
    repeat: bool
    force: bool


class Project:
    """A project's folder. Every call reads its files as they are then.

    A call raises InvalidError for a wrong call or an invalid project, and RefusedError where the state of the loads
    does not allow it; in both cases nothing has run. A run that fails raises nothing: see its report's `status`.
    """

    def __init__(
        self, folder: str | os.PathLike[str] | None = None, context: str | None = None, *, name: str | None = None
    ) -> None:
        """With no folder: the nearest one upwards that has a loadplan.yaml, or else the current one.

        `context` is the default of every call, and then a plan's name means its latest instance in that context.
        A folder with no project in it works from the repository's current version; `name` says of which project.
        """
        self.context, self.name = context, name
        self.folder = Path(folder).resolve() if folder is not None else find_project(Path.cwd()) or Path.cwd()
        if not self.folder.is_dir():
            raise InvalidError(f"there is no folder {folder}. Name the one that holds loadplan.yaml.")

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    def _workspace(self) -> Workspace:
        return Workspace(self.folder, self.context, self.name)

    @classmethod
    def init(cls, folder: str | os.PathLike[str] = ".", example: str = "starter") -> "Project":
        """Write a new project."""
        from loadplan.operations.scaffold import init

        init(Path(folder).resolve(), example)
        return cls(folder)

    def check(
        self,
        plan: str | None = None,
        *,
        context: str | None = None,
        db: str | None = None,
        connect: bool = False,
        version: int | None = None,
    ) -> CheckReport:
        """Find every mistake in one plan or in all. With `connect`, also try the connections."""
        from loadplan.operations.checking import check

        with self._workspace() as workspace:
            workspace.use_version(version)
            return check(workspace, plan, context or self.context, db, connect)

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
        from loadplan.operations.checking import show

        with self._workspace() as workspace:
            workspace.use_version(version)
            return show(workspace, plan, context or self.context, db, _listed(select), _listed(exclude))

    def run(
        self,
        target: str,
        *,
        detach: bool = False,
        on_event: Callable[[Event], None] | None = None,
        **options: Unpack[RunOptions],
    ) -> RunReport:
        """Start a new instance of a plan, scenario or folder, and wait for its end unless `detach`."""
        return self._start(_new_run(target, self.context, options), detach, on_event)

    def restart(
        self,
        instance: int | str,
        *,
        detach: bool = False,
        on_event: Callable[[Event], None] | None = None,
        **options: Unpack[RestartOptions],
    ) -> RunReport:
        """Add a run to a failed instance, which does whatever has not succeeded."""
        return self._start(Restart(instance=instance, **options), detach, on_event)

    def preview_run(self, target: str, **options: Unpack[RunOptions]) -> Preview:
        """What `run` would do, and why."""
        return self._preview(_new_run(target, self.context, options))

    def preview_restart(self, instance: int | str, **options: Unpack[RestartOptions]) -> Preview:
        """What `restart` would do, and why."""
        return self._preview(Restart(instance=instance, **options))

    def _start(self, request: NewRun | Restart, detach: bool, on_event: Callable[[Event], None] | None) -> RunReport:
        if detach:
            from loadplan.operations.detaching import start_detached

            return start_detached(self.folder, self.context, self.name, request, on_event)
        from loadplan.operations.running import start

        with self._workspace() as workspace:
            return start(workspace, request, on_event)

    def _preview(self, request: NewRun | Restart) -> Preview:
        from loadplan.operations.preview import preview

        with self._workspace() as workspace:
            return preview(workspace, request)

    def stop(self, instance: int | str, *, immediate: bool = False) -> RunReport:
        """Ask a run to stop. It returns at once; the run ends when its work has."""
        from loadplan.operations.control import stop

        with self._workspace() as workspace:
            return reading.status(workspace, stop(workspace, instance, "immediate" if immediate else "normal"))

    def mark_done(self, instance: int | str, step: str) -> RunReport:
        """Let restarts of the instance skip a step that failed, was blocked or did not run."""
        from loadplan.operations.control import mark_done

        with self._workspace() as workspace:
            return reading.status(workspace, mark_done(workspace, instance, step))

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

    def purge(self, plan: str | None = None, *, days: float | None = None, dry_run: bool = False) -> PurgeReport:
        """Remove instances older than `days`, or than each plan's keep_log_days."""
        from loadplan.operations.purging import purge

        with self._workspace() as workspace:
            return purge(workspace, plan, days, dry_run)

    def export(self, file: str | os.PathLike[str], *, version: int | None = None) -> BundleReport:
        """Write the project's definitions, or a stored version, as one bundle."""
        from loadplan.operations.versions import export

        with self._workspace() as workspace:
            return export(workspace, Path(file), version)

    def import_bundle(self, file: str | os.PathLike[str]) -> Deployment:
        """Store a bundle as the current version of its project."""
        from loadplan.operations.versions import import_bundle

        with self._workspace() as workspace:
            return import_bundle(workspace, Path(file))

    def deploy(self) -> Deployment:
        """Store the folder's files as the current version."""
        from loadplan.operations.versions import deploy

        with self._workspace() as workspace:
            return deploy(workspace)

    def versions(self) -> list[VersionReport]:
        """Oldest first."""
        from loadplan.operations.versions import listing

        with self._workspace() as workspace:
            return listing(workspace)

    def compare_versions(self, first: int, second: int) -> list[FileChange]:
        """The files that differ."""
        from loadplan.operations.versions import compare

        with self._workspace() as workspace:
            return compare(workspace, first, second)

    def rollback(self, version: int) -> Deployment:
        """Make a stored version the current one."""
        from loadplan.operations.versions import rollback

        with self._workspace() as workspace:
            return rollback(workspace, version)

    def unpack(self, source: int | str | os.PathLike[str], folder: str | os.PathLike[str]) -> BundleReport:
        """Write the files of a stored version or a bundle into an empty or a new folder."""
        from loadplan.operations.versions import unpack

        with self._workspace() as workspace:
            return unpack(workspace, source if isinstance(source, int) else Path(source), Path(folder))

    def repository_kind(self, kind: RepositoryKind | None = None) -> RepositoryKind:
        """The repository's kind, after setting it if one is given. It holds for all of its projects."""
        from loadplan.operations.versions import repository_kind

        with self._workspace() as workspace:
            return repository_kind(workspace, kind)

    def status(self, instance: InstanceRef = None, *, run: int | None = None) -> RunReport:
        """A run of an instance: by default the latest run of the latest instance."""
        with self._workspace() as workspace:
            return reading.status(workspace, instance, run)

    def report(self, instance: InstanceRef = None, *, run: int | None = None) -> WindowReport:
        """Where a run's time went, and how long the load would take with more slots or as a graph."""
        from loadplan.operations.window import report

        with self._workspace() as workspace:
            return report(workspace, instance, run)

    def runs(self, plan: str | None = None, *, keyword: str | None = None, limit: int = 50) -> list[RunSummary]:
        """Newest first."""
        with self._workspace() as workspace:
            return reading.runs(workspace, plan, keyword, limit)

    def logs(
        self,
        instance: InstanceRef = None,
        step: str | None = None,
        *,
        run: int | None = None,
        keyword: str | None = None,
    ) -> list[SessionReport]:
        """The sessions of an instance, oldest first, with their code, tasks and output."""
        from loadplan.operations.logs import Logs

        with self._workspace() as workspace:
            return Logs(workspace, instance, step, run, keyword).read()

    def follow(
        self,
        instance: InstanceRef = None,
        step: str | None = None,
        *,
        run: int | None = None,
        keyword: str | None = None,
    ) -> Iterator[SessionReport]:
        """Like `logs`, but yields a session again whenever it changes, until the run has ended."""
        from loadplan.operations.logs import Logs

        with self._workspace() as workspace:
            yield from Logs(workspace, instance, step, run, keyword).follow()

    def sql(
        self, query: str, *, connection: str | None = None, context: str | None = None, db: str | None = None
    ) -> list[dict[str, Any]]:
        """Rows with lower-case keys: from a connection, or else from the repository's views."""
        with self._workspace() as workspace:
            if connection or db:
                from loadplan.operations import adhoc

                columns, rows = adhoc.query(workspace, query, connection, context or self.context, db)
            else:
                columns, rows = workspace.repository.store.query(query)
        keys: list[str] = []
        for column in map(str.lower, columns):
            while column in keys:
                column += "_"
            keys.append(column)
        return [dict(zip(keys, row, strict=True)) for row in rows]


def _listed(selectors: Sequence[str]) -> list[str]:
    return [selectors] if isinstance(selectors, str) else list(selectors)


def _new_run(target: str, context: str | None, options: RunOptions) -> NewRun:
    options["select"], options["exclude"] = _listed(options.get("select", ())), _listed(options.get("exclude", ()))
    options["context"] = options.get("context") or context
    return NewRun(target=target, **options)
