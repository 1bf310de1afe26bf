"""A leaf's code, read and checked, and where it runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from loadplan.model.agents import Brief, Route
from loadplan.model.errors import Place
from loadplan.model.states import Counts, Outcome, Progress
from loadplan.model.topology import Connection, Topology
from loadplan.model.touches import Expected, Observation
from loadplan.model.tree import Kept, Step
from loadplan.model.version_cache import VersionCache
from loadplan.scenarios.resuming import cannot_resume
from loadplan.sql.script import Script
from loadplan.sql.statements import Statement

if TYPE_CHECKING:
    from loadplan.databases.base import Client
    from loadplan.scenarios.executor import Executor
    from loadplan.scenarios.session import Session


class Routine(Protocol):
    """Work that is not one script: a procedure, a package, a wait. It may raise what `Executor.run` catches."""

    def run(self, executor: "Executor", session: "Session") -> Outcome: ...


class Bulk(Protocol):
    """Work of many statements that commits as one, with a receipt, as a SQL script does."""

    def prepare(self, executor: "Executor", session: "Session") -> "Callable[[Client], Counts]":
        """Do what belongs before the transaction, and return its body, which is called again after a conflict.

        Both raise DatabaseError to fail. Rows counted as errors make the step a warning.
        """


class Program(Struct, frozen=True, eq=False):
    language: Literal["sql", "shell", "python", "procedure", "package", "mapping", "wait"]
    place: Place  # of its first line
    text: str  # all of its code, as a session records it
    topology: Topology
    connection: Connection | None  # of a shell or Python step, only if it names one
    uses: tuple[str, ...] = ()  # variables that it is known to need
    script: Script | None = None
    schemas: dict[str, str] = {}  # those that the script uses, as "schema.NAME"
    columns: tuple[str, ...] = ()  # of a source, that the script uses, as "row.NAME"
    path: str | None = None  # of a shell or Python scenario
    function: str | None = None  # module:function
    root: str = ""  # of the code around it: the project's folder, or a version's
    cache: VersionCache | None = None  # of the version that a shell or Python step comes from
    routine: Routine | None = None
    bulk: Bulk | None = None  # what runs in place of the script's one statement
    parts: "tuple[Program, ...]" = ()  # those that its routine or bulk runs
    touches: tuple[tuple[str, str], ...] = ()  # for lineage: a verb, and a table or file that no SQL of its names
    declares: bool = False  # as a part, its header names all its tables, which are among its touches
    has_needs: bool = False  # as a part, its header names what it needs, which no graph reads there
    problem: str | None = None  # why it must fail without starting

    def walk(self) -> "Iterator[Program]":
        """Itself and all its parts."""
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def writes(self) -> bool:
        """Whether it may change anything."""
        return self.language != "wait" and any(
            each.script.writes if each.script else not each.parts for each in self.walk()
        )

    def cannot_resume(self, progress: Progress) -> str | None:
        if self.script and not self.bulk and not progress.at:
            return cannot_resume(self.script, progress)
        check = getattr(self.routine, "cannot_resume", None) if progress.at else None
        return check(progress) if check else "it is no longer the kind of scenario that it was."


def bulk_program(base: Program, bulk: Bulk, parts: tuple[Program, ...], statements: Sequence[Statement]) -> Program:
    """Its script is one statement that stands for the whole. It is logged, and tells adapters what is written."""
    assert base.connection
    riskiest = next((each for each in statements if each.action == "opaque"), statements[0])
    text = ";\n".join(each.text for each in statements)
    stand_in = Statement(
        base.place, text, riskiest.outline, [text], "opaque" if riskiest.action == "opaque" else "insert"
    )
    return replace(base, script=Script(base.connection.dialect, [stand_in], True, {}), bulk=bulk, parts=parts)


class OrderCheck(Protocol):
    """Compares a run's order with the tables that its steps really touch. An objection includes the line to add."""

    def expected(self, step: Step, program: Program, is_whole: bool) -> Expected | None:
        """None if the step need not be watched. `is_whole` is false for a refresh, and for a session that resumes."""

    def review(self, seen: Observation) -> str | None:
        """The objection, if the order is wrong for it."""

    def resume(self, earlier: Iterable[tuple[Observation, bool]], redo: Callable[[list[str]], str]) -> str | None:
        """Take over what earlier runs saw, each with whether its work stands. Returns why the restart must not go on.

        `redo` words the way to run those steps again.
        """

    def confirm(self, succeeded: Iterable[str]) -> None:
        """At the run's end."""


class Programs(Struct):
    """All the code that a run may need."""

    steps: dict[str, Program] = {}
    refreshes: dict[tuple[str, str], Program] = {}  # by scope and variable; load_timestamp's has no script
    routes: dict[tuple[str, str | None], Route] = {}  # by step and refreshed variable: the work that goes to agents
    brief: Brief | None = None  # if any does
    readers: dict[Kept, list[str]] = {}  # the leaves that go by each kept value, whether they will run or not
    order_check: OrderCheck | None = None  # if the run has a graph

    def route(self, step: Step, refresh: str | None) -> Route | None:
        return self.routes.get((step.name, refresh)) if self.routes else None

    def all_routes(self) -> set[Route]:
        return set(self.routes.values())

    def here(self) -> set[Program]:
        """Like `all`, without the leaves that go to agents."""
        own = (program for name, program in self.steps.items() if (name, None) not in self.routes)
        return {part for program in {*own, *self.refreshes.values()} for part in program.walk()}

    def all(self) -> set[Program]:
        """With their parts."""
        return {part for program in {*self.steps.values(), *self.refreshes.values()} for part in program.walk()}

    def of(self, step: Step, refresh: str | None) -> Program:
        return self.refreshes[step.scope, refresh] if refresh else self.steps[step.name]
