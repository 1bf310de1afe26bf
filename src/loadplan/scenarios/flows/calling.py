"""A scenario that a task runs `with` values: it sees what it would if it were started alone."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from loadplan.model.errors import Place
from loadplan.model.states import Outcome, Progress
from loadplan.model.values import Values, canonical
from loadplan.model.variables import BUILT_IN, ROW, Variable, assigned
from loadplan.scenarios.flows.flow import Flow
from loadplan.scenarios.program import Program
from loadplan.scenarios.session import Session
from loadplan.scenarios.transactions import checkpoint_of_part

if TYPE_CHECKING:
    from loadplan.scenarios.executor import Executor

Given = tuple[tuple[str, str | None], ...]


class Call(Struct, frozen=True):
    """Kept variables are shared both ways, as they are between runs."""

    target: Program
    given: Given
    columns: tuple[str, ...]  # of a source, that the given values use
    defaults: Values  # the project's, which the running plan may hide

    def run(self, executor: "Executor", session: Session) -> Outcome:
        outer, variables = session.values, session.variables
        row = {name: outer[f"row_{name.removeprefix(ROW).lower()}"] for name in self.columns}
        known = {**variables, **dict.fromkeys(row, Variable())}
        given = {
            name: canonical(assigned(template, {**outer, **row}, known), variables[name].type)
            for name, template in self.given
        }
        own = (name for name, each in variables.items() if not (each.keep or each.secret or name in BUILT_IN))
        session.values = {**outer, **{name: self.defaults.get(name, variables[name].default) for name in own}, **given}
        try:
            checkpoint_of_part(session, self.target)
            return executor.run_part(self.target, session)
        finally:
            session.values = outer

    def cannot_resume(self, progress: Progress) -> str | None:
        return self.target.cannot_resume(progress)


def calling(target: Program, given: Given, columns: tuple[str, ...], defaults: Values, place: Place) -> Program:
    if isinstance(target.routine, Flow):
        target = replace(target, routine=replace(target.routine, is_called=True))
    routine = Call(target, given, columns, defaults)
    return Program("procedure", place, "", target.topology, None, columns=columns, routine=routine, parts=(target,))
