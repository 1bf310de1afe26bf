"""A restart does not go on unasked with rows that were staged from a file which has changed since."""

import glob
from collections.abc import Iterator, Mapping
from pathlib import Path

from loadplan.model.errors import RefusedError, some
from loadplan.model.files import matching_names
from loadplan.model.states import FailedCheck
from loadplan.model.variables import interpolate, mentioned
from loadplan.operations.runs.commands import choices, restart_again
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.offered_restarts import offer_redo
from loadplan.operations.runs.requests import STAGED_ROWS, Restart
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.scenarios.mappings.definition import File, TableMapping


def check_staged_files(workspace: Workspace, launch: Launch) -> None:
    request = launch.options
    assert isinstance(request, Restart)
    reader = WorkloadReader.of(workspace, launch)
    workload = reader.of_launch(launch)
    programs = reader.compiler(launch.instance, request.db or launch.instance.arguments.db).programs
    ends = {each.id: each.end for each in workspace.repository.sessions(launch.instance.id)}
    changed: dict[str, list[str]] = {}
    for loader in _awaited_stagers(workload):
        scope = workload.tree.scopes[loader.step.scope]
        program, end = programs.leaf(loader.step, scope), ends.get(workload.work[loader.name].session)
        mapping = program.bulk if program else None
        if not (end and isinstance(mapping, TableMapping) and isinstance(mapping.source, File)):
            continue
        path = mapping.source.path
        names = set(mentioned(path))
        # Without a variable in the path, a new match or a new run's file is taken for the next delivery.
        if not names <= loader.values.keys() or (not names and (request.precedes_run or glob.has_magic(path))):
            continue
        pattern = interpolate(path, loader.values, scope.variables, glob.escape)
        if files := _written_after(workspace.folder, pattern, end):
            changed[loader.name] = files
    if STAGED_ROWS in request.accept:
        accepted = {step: (FailedCheck(STAGED_ROWS, files[0]),) for step, files in changed.items()}
        launch.engine.setup.accepted = {**launch.engine.setup.accepted, **accepted}
    elif changed:
        raise RefusedError(_refusal(workspace, launch, changed))


def _awaited_stagers(workload: Workload) -> Iterator[Loader]:
    """Finished steps that replaced a table whose rows remaining steps read, also by way of other tables."""
    awaited: set[object] = set()
    for loader in reversed(workload.loaders):
        effect = loader.effect
        is_open, is_awaited = loader.name in workload.open_steps, not awaited.isdisjoint(effect.writes)
        if is_open or (is_awaited and loader.name in workload.work):
            awaited = (awaited - effect.replaces) | effect.sources
            if not is_open and effect.replaces and loader.name not in workload.marked:
                yield loader


def _written_after(folder: Path, pattern: str, moment: float) -> list[str]:
    """A file that is gone, or on another machine, tells nothing."""
    names = matching_names(str(Path(pattern).expanduser()), folder)
    return sorted(name for name in names if (folder / name).is_file() and (folder / name).stat().st_mtime > moment)


def _refusal(workspace: Workspace, launch: Launch, changed: Mapping[str, list[str]]) -> str:
    step, files = min(changed.items())
    instance, request = launch.instance, launch.options
    problem = f"{some(files)} has changed since {step} staged it, and the remaining steps would load the old rows."
    redo = offer_redo(workspace, launch, sorted(changed), "if it was corrected")
    lines = [
        *redo.lines,
        (f"{restart_again(instance, request)} --accept {STAGED_ROWS}", "if it is the next delivery: keep the old rows"),
    ]
    return choices(problem + redo.obstacle, lines)
