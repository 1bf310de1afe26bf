"""How an agent proves that it has its run's databases. Its environment, or its `localhost`, may name others.

The run leaves a mark in each server database that it writes, and the agent must find it. Without one, addresses count.
"""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from loadplan.databases.base import DatabaseError, Impatient, Watcher
from loadplan.databases.folder import connecting_in
from loadplan.databases.marks import change_marks, read_marks
from loadplan.databases.pool import Pool
from loadplan.databases.receipts import NoReceiptError
from loadplan.model.agents import Brief, ExpectedDatabase
from loadplan.model.database_files import relative_path
from loadplan.model.errors import RefusedError
from loadplan.model.topology import Connection
from loadplan.operations.runs.database_files import connections_of
from loadplan.operations.runs.launch import Launch
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Run
from loadplan.scenarios.program import Program


class AgentMarks:
    """Of one run. Each change also removes what a killed run of its instance has left."""

    def __init__(self, workspace: Workspace, launch: Launch, run: Run) -> None:
        self.workspace, self.launch = workspace, launch
        self._prefix = f"live-{launch.instance.global_id}-"
        self._token = self._prefix + run.owner
        self._marked: list[Connection] = []

    def leave(self) -> None:
        programs = self.launch.programs
        if not programs.brief:
            return
        steps = {step.name: step for step in self.launch.engine.tree.steps()}
        remote = {programs.of(steps[name], refresh) for name, refresh in programs.routes}
        used = {(context, each.name) for program in remote for context, each in _used(program)}
        databases = []
        for target in (each for each in self.launch.targets if each.key in used):
            connection, token = target.connection, None
            if target.takes_marks and not connection.path and self._change(connection, {self._token: "running"}):
                self._marked.append(connection)
                token = self._token
            if token or "${" not in target.address:  # or only the agents know where it is
                databases.append(ExpectedDatabase(*target.key, _address(connection), token))
        programs.brief = replace(programs.brief, databases=tuple(databases))

    def remove(self) -> None:
        for connection in self._marked:
            self._change(connection, {})

    def _change(self, connection: Connection, marks: dict[str, str]) -> bool:
        with suppress(DatabaseError, NoReceiptError), connecting_in(self.workspace.folder, connection):
            change_marks(self.workspace.pool[connection], Impatient(5), [self._prefix], lambda found: (marks, found))
            return True
        return False


def prove_databases(program: Program, brief: Brief, pool: Pool, watcher: Watcher, proven: set[Connection]) -> None:
    """On an agent. Raises RefusedError for another database than the run's, or DatabaseError if it cannot look."""
    expected = {(each.context, each.connection): each for each in brief.databases}
    for context, connection in _used(program):
        if connection in proven or connection.unset or not (own := expected.get((context, connection.name))):
            continue
        here = _address(connection)
        if own.mark and not read_marks(pool[connection], watcher, [own.mark]):
            raise RefusedError(
                f"{program.place}: '{connection.name}' is {here} here, which lacks the mark that the run has left in "
                f"{own.address}. Start the agent with the run's database in its environment, and with an account "
                "that may read the table of receipts."
            )
        if not own.mark and here != own.address:
            raise RefusedError(
                f"{program.place}: '{connection.name}' is {here} here, but {own.address} for the run. "
                "Give the agent and the run the same address for it."
            )
        proven.add(connection)


def _used(program: Program) -> Iterator[tuple[str, Connection]]:
    return ((part.topology.context or "", each) for part in program.walk() for each in connections_of(part))


def _address(connection: Connection) -> str:
    """Which file a relative path means is settled in `database_files`."""
    return relative_path(connection) or connection.identity
