"""The databases that a run writes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from loadplan.compiler.compiler import Compiler
from loadplan.model.topology import MEMORY, Connection, Topology, UnresolvedError
from loadplan.scenarios.program import Program, Programs

if TYPE_CHECKING:
    from loadplan.operations.runs.dated_steps import DatedStep


class TargetDatabase(Struct):
    context: str  # "" for none
    connection: Connection
    is_override: bool  # --db has put it in place of the project's own
    is_local: bool = False  # a step on this machine uses it
    is_certain: bool = False  # if not, it is only the default of a shell or Python step
    is_for_python: bool = False  # a Python step has it as its default
    steps: list[str] = []
    dated_steps: "list[DatedStep]" = []  # the run's, as read before it begins
    order_digests: dict[str, set[str]] = {}  # by step, under which its last date is marked
    last_dates: dict[str, str] = {}  # by such a digest, as its marks had them at the last look
    needs_second_look: bool = False  # at its marks, when the run begins

    @property
    def key(self) -> tuple[str, str]:
        return self.context, self.connection.name

    @property
    def address(self) -> str:
        return self.connection.identity

    @property
    def takes_marks(self) -> bool:
        """Whether this process can look for marks there. An agent's file is not the one that has its path here."""
        connection = self.connection
        is_ours = not connection.unset and (self.is_local or not connection.path)
        return is_ours and connection.receipts and connection.path != MEMORY and (self.is_certain or self.is_for_python)

    def __str__(self) -> str:
        return f"'{self.connection.name}' ({self.address})"


def find_targets(programs: Programs, compiler: Compiler, keeping: set[str | None]) -> list[TargetDatabase]:
    """`keeping` has the contexts of its kept values, which describe the default database if it writes no other."""
    found: dict[tuple[str | None, str], TargetDatabase] = {}
    for step, program in programs.steps.items():
        for part, connection in _written(program):
            if not (target := found.get(key := (part.topology.context, connection.name))):
                target = found[key] = target_for(compiler, part.topology.context, connection)
            target.is_local |= (step, None) not in programs.routes
            target.is_certain |= bool(part.connection)
            target.is_for_python |= part.language == "python"
            if part.connection or part.language == "python":
                target.steps.append(step)
    for context in keeping - {context for context, _ in found}:
        if default := default_connection(compiler.programs.topology(context)):
            found[context, default.name] = target_for(compiler, context, default)
    if any(target.is_certain for target in found.values()):  # then a default that nothing names may be a source
        for target in found.values():
            target.is_for_python = False
    return list(found.values())


def target_for(compiler: Compiler, context: str | None, connection: Connection) -> TargetDatabase:
    own = None
    if is_replaced := compiler.programs.db and connection == default_connection(compiler.programs.topology(context)):
        own = default_connection(Topology(compiler.files.spec, compiler.files.home, context))
    is_override = bool(is_replaced) and (not own or own.identity != connection.identity)
    return TargetDatabase(context or "", connection, is_override)


def default_connection(topology: Topology) -> Connection | None:
    try:
        return topology.connection()
    except UnresolvedError:
        return None


def _written(program: Program) -> Iterator[tuple[Program, Connection]]:
    for part in program.walk() if program.writes else ():
        writes = part.script.writes if part.script else part.language in ("shell", "python")
        if writes and (connection := part.connection or default_connection(part.topology)):
            yield part, connection
