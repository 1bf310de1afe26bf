"""Starting, stopping and restarting."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from loadplan.operations.api.base import Base, listed
from loadplan.operations.history import status as reading
from loadplan.operations.reports import (
    Event,
    Preview,
    RunReport,
)
from loadplan.operations.runs.requests import NewRun, Restart


class CommonOptions(TypedDict, total=False):
    variables: Mapping[str, Any]
    jobs: int | None
    db: str | None
    agent: str | None
    log_level: int | None
    version: int | None
    key: str | None


class RunOptions(CommonOptions, total=False):
    context: str | None
    select: Sequence[str]
    exclude: Sequence[str]
    fresh: bool
    keywords: Sequence[str]


class RestartOptions(CommonOptions, total=False):
    failed_only: bool
    repeat: bool
    force: bool
    redo: Sequence[str]
    accept: Sequence[str]


class Running(Base):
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
        return self._start(_restart(instance, options), detach, on_event)

    def preview_run(self, target: str, **options: Unpack[RunOptions]) -> Preview:
        """What `run` would do, and why."""
        return self._preview(_new_run(target, self.context, options))

    def preview_restart(self, instance: int | str, **options: Unpack[RestartOptions]) -> Preview:
        """What `restart` would do, and why."""
        return self._preview(_restart(instance, options))

    def _start(self, request: NewRun | Restart, detach: bool, on_event: Callable[[Event], None] | None) -> RunReport:
        if detach:
            from loadplan.operations.runs.detaching import start_detached

            return start_detached(self._where, request, on_event)
        from loadplan.operations.backfills.hooks import continue_backfills
        from loadplan.operations.runs.running import start

        with self._workspace() as workspace:
            return continue_backfills(workspace, start(workspace, request, on_event), request.variables, on_event)

    def _preview(self, request: NewRun | Restart) -> Preview:
        from loadplan.operations.runs.preview import preview

        with self._workspace() as workspace:
            return preview(workspace, request)

    def stop(self, instance: int | str, *, immediate: bool = False, run: int | None = None) -> RunReport:
        """Ask a run to stop. It returns at once; the run ends when its work has.

        With `run`, it is refused unless that is still the instance's latest.
        """
        from loadplan.operations.runs.control import stop

        with self._workspace() as workspace:
            return reading.status(workspace, stop(workspace, instance, "immediate" if immediate else "normal", run))

    def mark_done(self, instance: int | str, step: str, *, force: bool = False) -> RunReport:
        """Let restarts of the instance skip a step that failed, was blocked or did not run."""
        from loadplan.operations.runs.control import mark_done

        with self._workspace() as workspace:
            return reading.status(workspace, mark_done(workspace, instance, step, force))

    def abandon(self, instance: int | str, *, force: bool = False) -> RunReport:
        """Close a failed instance without finishing it. It then holds no run back, and needs no attention.

        It needs `force` if the next run would then lose rows, or load them twice.
        """
        from loadplan.operations.backfills.hooks import continue_backfills
        from loadplan.operations.runs.control import abandon

        with self._workspace() as workspace:
            report = reading.status(workspace, abandon(workspace, instance, force))
            return continue_backfills(workspace, report, {}, None)


def _restart(instance: int | str, options: RestartOptions) -> Restart:
    options["redo"], options["accept"] = listed(options.get("redo", ())), listed(options.get("accept", ()))
    return Restart(instance=instance, **options)


def _new_run(target: str, context: str | None, options: RunOptions) -> NewRun:
    options["select"], options["exclude"] = listed(options.get("select", ())), listed(options.get("exclude", ()))
    options["keywords"] = listed(options.get("keywords", ()))
    options["context"] = options.get("context") or context
    return NewRun(target=target, **options)
