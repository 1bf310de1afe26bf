"""What an agent keeps for one run while it serves it: the code, the connections and the Python workers."""

import threading
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from loadplan.compiler.programs import ProgramReader, catalog_of
from loadplan.databases.pool import Pool
from loadplan.model.agents import Brief, Order
from loadplan.model.errors import InvalidError
from loadplan.model.project import ProjectFiles
from loadplan.model.secrets import Secrets
from loadplan.model.topology import Connection, UnsetEnvError, expand_env
from loadplan.model.values import canonical
from loadplan.model.variables import Variable
from loadplan.operations.runs.database_files import relative_paths
from loadplan.operations.schedules.alerting import mask_urls, recipients_for
from loadplan.operations.workspace import Workspace
from loadplan.scenarios.executor import Executor
from loadplan.scenarios.program import Program


class Visit:
    def __init__(self, home: Path, brief: Brief, claim_file: Callable[[str], None]) -> None:
        """`claim_file` raises RefusedError if a relative database path means another file here than for the run."""
        self._claim_file, self._claimed = claim_file, set[str]()
        self.brief, self.secrets, self.executor = brief, Secrets(), Executor(Pool())
        self.executor.shares_files = True
        self._workspace = Workspace(home, name=brief.project)
        self._lock = threading.RLock()
        self.proven: set[Connection] = set()  # to lead to the run's databases
        self._reader: ProgramReader | None = None
        self._files: ProjectFiles | None = None
        self.own_secrets: dict[str, dict[str, str | None]] = {}  # by scope
        for key, scope in brief.scopes.items():
            own = {name: _with_own_default(each) for name, each in scope.variables.items() if each.secret}
            scope.variables.update(own)
            self.own_secrets[key] = {name: each.default for name, each in own.items()}
            for each in own.values():
                self.secrets.add(each.default)

    @property
    def files(self) -> ProjectFiles:
        with self._lock:
            if not self._files:
                self._files = self._workspace.version_files(self.brief.version)
                self._workspace.mask_password(self.secrets)
                mask_urls(recipients_for(self._files.again(), self.brief.plan), self.secrets)
            return self._files

    def program(self, order: Order) -> Program:
        """Raises InvalidError, as for a password that this machine lacks."""
        with self._lock:
            if not (reader := self._reader):
                files = self.files.again()
                reader = ProgramReader(files, catalog_of(files, self.brief.folder), self.brief.db)
            self._reader = None  # one that has found a mistake does not report it a second time
            program = reader.program(order.step, self.brief.scopes[order.step.scope], order.refresh)
            reader.mistakes.raise_any()
            if not program:
                raise InvalidError(f"version {self.brief.version} has no scenario '{order.step.scenario}'.")
            self._reader = reader
            for secret in reader.secrets():
                self.secrets.add(secret)
            for relative in relative_paths(program) - self._claimed:
                self._claim_file(relative)
                self._claimed.add(relative)
            self._workspace.repository.store.close()  # it connects again if a pinned version is needed
            return program

    def close(self, receipts: str | None) -> None:
        """`receipts` is the prefix of those to prune."""
        self.executor.close()
        if receipts:
            self.executor.pool.prune_receipts(receipts)
        self.executor.pool.close()
        self._workspace.__exit__(None, None, None)


def _with_own_default(variable: Variable) -> Variable:
    try:
        default = canonical(variable.written and expand_env(variable.written), variable.type)
    except UnsetEnvError as error:
        return replace(variable, unset_env=error.name)
    except ValueError:
        return variable
    return replace(variable, default=default, unset_env=None)
