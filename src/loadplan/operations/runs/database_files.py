"""Keeps an instance to one file for each relative DuckDB or SQLite path, wherever its steps run."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from loadplan.model.agents import LOCAL
from loadplan.model.database_files import WorkingFolder, disagreement, relative_path
from loadplan.model.errors import RefusedError
from loadplan.model.topology import Connection
from loadplan.operations.workspace import Workspace
from loadplan.repository.database_files import DatabaseFiles
from loadplan.repository.records import Run
from loadplan.scenarios.program import Program

if TYPE_CHECKING:
    from loadplan.operations.runs.launch import Launch

_ASKS_FOR_CONNECTION = re.compile(r"""\.connection\(\s*(?:name\s*=\s*)?(?:["']([^"']+)["'])?""")


def relative_paths(program: Program) -> set[str]:
    return {path for part in program.walk() for each in connections_of(part) if (path := relative_path(each))}


def connections_of(program: Program) -> Iterator[Connection]:
    if program.connection and program.text:  # the clock's query has no text, and reads no table
        yield program.connection
    if program.language == "python" and (names := _ASKS_FOR_CONNECTION.findall(program.text)):
        known = program.topology.connections()
        default = program.connection.name if program.connection else next(iter(program.topology.connection_names), "")
        yield from (known[name or default] for name in names if (name or default) in known)


def refuse_split_files(workspace: Workspace, launch: "Launch") -> None:
    """Before any work. An agent that has never started cannot be judged here, so each also checks for itself."""
    if not workspace.is_on_postgresql or not (users := _users(launch)):
        return
    stored = DatabaseFiles(workspace.repository.store)
    folders = stored.folders() | {LOCAL: WorkingFolder.here(LOCAL, workspace.state_folder())}
    bound = stored.of(launch.instance.id)
    for relative, agents in users.items():
        files = [folders[agent].locate(relative) for agent in sorted(agents) if agent in folders]
        for file in files:
            first = bound.get(relative, files[0])
            # A restart of local work on another machine is judged by what the file itself holds.
            if not first.is_same(file) and {first.folder.agent, file.folder.agent} != {LOCAL}:
                raise RefusedError(disagreement(relative, first, file))


def bind_local_files(workspace: Workspace, launch: "Launch", run: Run) -> None:
    if not workspace.is_on_postgresql:
        return
    for relative in (relative for relative, agents in _users(launch).items() if LOCAL in agents):
        file = WorkingFolder.here(LOCAL, workspace.state_folder()).locate(relative)
        DatabaseFiles(workspace.repository.store).bind(run.id, relative, file)


def _users(launch: "Launch") -> dict[str, set[str]]:
    """The physical agents that may open each relative path."""
    programs, work = launch.programs, set[tuple[Program, tuple[str, ...]]]()
    for step in launch.engine.tree.steps():
        refreshes = ((name, programs.refreshes.get((step.scope, name))) for name in step.refresh)
        for refresh, program in ((None, programs.steps.get(step.name)), *refreshes):
            if program:
                route = programs.route(step, refresh)
                work.add((program, route.members if route else (LOCAL,)))
    users: defaultdict[str, set[str]] = defaultdict(set)
    for program, agents in work:
        for relative in relative_paths(program):
            users[relative].update(agents)
    return users
