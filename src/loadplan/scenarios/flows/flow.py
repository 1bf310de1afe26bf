"""A procedure or package, as it was read. A procedure is a package with no links."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from loadplan.model.conditions import Condition
from loadplan.model.errors import Place
from loadplan.model.states import (
    END,
    FAIL,
    Outcome,
    Progress,
)
from loadplan.scenarios.flows.resuming import cannot_resume
from loadplan.scenarios.flows.walk import Walk
from loadplan.scenarios.program import Program
from loadplan.scenarios.session import Session
from loadplan.sql.script import Script
from loadplan.sql.statements import ROW_CHANGES, Statement

if TYPE_CHECKING:
    from loadplan.scenarios.executor import Executor


class Part(Struct):
    """A procedure's task or a package's step. It has a program, or else works on variables."""

    name: str
    place: Place
    on_success: str
    on_failure: str = FAIL
    on_false: str = END
    attempts: int = 1
    delay: float = 0
    retries_whole: bool = False
    max_visits: int = 1
    log_level: int | None = None
    program: Program | None = None
    set: tuple[tuple[str, str | None], ...] = ()
    refresh: tuple[tuple[str, Program], ...] = ()
    increment: str | None = None
    by: int = 1
    evaluate: tuple[str, Condition] | None = None

    def programs(self) -> Iterator[Program]:
        yield from filter(None, (self.program, *(query for _, query in self.refresh)))

    def scripts(self) -> Iterator[Script]:
        return (inner.script for each in self.programs() for inner in each.walk() if inner.script)

    def statements(self) -> list[Statement]:
        return [statement for script in self.scripts() for statement in script.statements]

    @property
    def may_load(self) -> bool:
        programs = (inner for each in self.programs() for inner in each.walk())
        return any(each.language in ("shell", "python") for each in programs) or any(
            statement.action in ROW_CHANGES for statement in self.statements()
        )


class Flow(Struct, frozen=True):
    parts: tuple[Part, ...]
    is_package: bool
    is_called: bool = False  # with values of its own: see `Call`

    def run(self, executor: "Executor", session: Session) -> Outcome:
        outer = session.values, session.resume, session.frames, session.part
        try:
            with session.holding_connections():
                return Walk(self, executor, session).run()
        finally:
            session.values, session.resume, session.frames, session.part = outer

    def cannot_resume(self, progress: Progress) -> str | None:
        return cannot_resume(self, progress)
