"""What a run of a stored version needs of its working folder."""

from collections.abc import Iterator

from loadplan.model.project import ProjectFiles
from loadplan.model.version_cache import VersionCache
from loadplan.operations.runs.launch import Launch
from loadplan.operations.workspace import Workspace
from loadplan.scenarios.stored_code.references import referenced
from loadplan.scenarios.stored_code.working_copies import conflict


def check_working_folder(workspace: Workspace, launch: Launch) -> None:
    """Refuses, before any work, a shell step that would meet another copy of one of its version's files."""
    files = workspace.files
    if launch.after and (first := workspace.repository.run(launch.instance.id, 1)):
        for cache in _caches(files):  # what the earlier runs wrote is data too
            cache.data_since = min(cache.data_since, first.start)
    for program in launch.programs.here():
        if program.language == "shell" and program.cache:
            problem = conflict(program.cache, referenced(program.cache, program.text))
            if problem:
                files.mistakes.add(program.place, problem)
    files.mistakes.raise_any()


def _caches(files: ProjectFiles) -> Iterator[VersionCache]:
    if files.cache:
        yield files.cache
    for pinned in files.pinned.values():
        yield from _caches(pinned)
