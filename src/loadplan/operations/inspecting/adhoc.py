"""Work on a database outside any run: a user's query, or a test of a connection."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any

from loadplan.compiler.programs import ProgramReader
from loadplan.compiler.scopes import ScopeBuilder
from loadplan.databases.base import DatabaseError, Impatient
from loadplan.databases.folder import working_in
from loadplan.databases.pool import Pool
from loadplan.model.errors import InvalidError, Place
from loadplan.model.secrets import Secrets
from loadplan.model.states import OK, Checkpoint
from loadplan.model.topology import MEMORY, Connection, Topology, UnresolvedError
from loadplan.operations.reports import ConnectionCheck
from loadplan.operations.workspace import Workspace
from loadplan.scenarios.executor import Executor
from loadplan.scenarios.session import Session

CHECK_SECONDS = 10  # how long a test waits for a locked file or a full pool


class _NoRunner:
    """Stands in for a runner. It stores nothing, and does not wait for a database that is taken."""

    owner = run_owner = "visit"

    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self.folder, self.secrets = folder, secrets

    def waits(self, session: Session, reason: str | None) -> None:
        if reason and "DuckDB" in reason:
            raise DatabaseError(f"{reason.replace('waits for', 'cannot open')}. Try again when that has ended.")

    def save(self, session: Session, checkpoint: Checkpoint) -> None:
        pass

    def load_date_at(self, timestamp: str) -> str | None:
        return None


def query(
    workspace: Workspace, text: str, name: str | None, context: str | None, db: str | None
) -> tuple[list[str], list[Any]]:
    """The columns and rows of the last statement."""
    files = workspace.files
    reader = ProgramReader(files, files.scenarios, db)
    reader.topology(context)
    scope = ScopeBuilder(files).build((), context)
    program = reader.sql(text, Place("query"), name, scope)
    files.mistakes.raise_any()
    assert program
    values = {name: variable.default for name, variable in scope.variables.items()} | {"context": context}
    secrets = Secrets([*reader.secrets(), *(each.default for each in scope.variables.values() if each.secret)])
    with working_in(workspace.folder), closing(Executor(workspace.pool)) as executor:
        outcome, result = executor.query(
            program, Session(_NoRunner(workspace.folder, secrets), values, scope.variables), None
        )
    if outcome.return_code != OK:
        raise InvalidError(secrets.mask(outcome.error or "the query was cancelled."))
    rows = (
        [[secrets.mask(cell) if isinstance(cell, str) else cell for cell in row] for row in result.rows]
        if result
        else []
    )
    return result.columns if result else [], rows


def check_named(folder: Path, topology: Topology, name: str) -> ConnectionCheck:
    """It only connects. One that cannot be resolved is a failed check too."""
    try:
        return check_connection(folder, topology.connection(name), [], writes=False)
    except UnresolvedError as error:
        return ConnectionCheck(name, "", False, str(error))


def check_connection(folder: Path, connection: Connection, schemas: list[str], writes: bool) -> ConnectionCheck:
    """Connect, and if the plans write there, try creating a table in a transaction that is rolled back."""
    secrets = Secrets(connection.secrets)

    def found(ok: bool, message: str) -> ConnectionCheck:
        return ConnectionCheck(connection.name, connection.shown_url, ok, secrets.mask(message))

    if connection.path and connection.path != MEMORY and not Path(connection.path).exists():
        if dict(connection.options).get("read_only", "").lower() == "true":
            return found(False, f"{connection.path} does not exist, and a read-only connection does not create it")
        if (parent := Path(connection.path).parent).is_dir() and os.access(parent, os.W_OK):
            return found(True, "the file does not exist yet; the first run creates it")
        return found(False, f"cannot create {connection.path}: its folder is missing or read-only")
    try:
        session = Session(_NoRunner(folder, secrets), {}, {})
        watcher = session if connection.dialect == "duckdb" else Impatient(CHECK_SECONDS)
        with working_in(folder), closing(Pool()) as pool, pool[connection].client(watcher) as client:
            client.verify()
            denied = client.denied(schemas) if writes else []
            denied += pool[connection].receipts.denied(client) if writes and connection.receipts else []
    except DatabaseError as error:
        return found(False, str(error))
    return found(
        not denied, f"connected, but {'; '.join(denied)}" if denied else "connected" + ", and may write" * writes
    )
