"""A leaf's code, read and checked, and where it runs."""

from msgspec import Struct

from loadplan.model.errors import Place
from loadplan.model.project import Language
from loadplan.model.topology import Connection, Topology
from loadplan.model.tree import Step
from loadplan.sql.script import Script


class Program(Struct, frozen=True, eq=False):
    language: Language
    place: Place  # of its first line
    text: str  # all of its code, as a session records it
    topology: Topology
    connection: Connection | None  # of a shell or Python step, only if it names one
    uses: tuple[str, ...] = ()  # variables that it is known to need
    script: Script | None = None
    schemas: dict[str, str] = {}  # those that the script uses, as "schema.NAME"
    path: str | None = None  # of a shell or Python scenario
    function: str | None = None  # module:function
    problem: str | None = None  # why it must fail without starting


class Programs(Struct):
    """All the code that a run may need."""

    steps: dict[str, Program] = {}
    refreshes: dict[tuple[str, str], Program] = {}  # by scope and variable; load_timestamp's has no script

    def of(self, step: Step, refresh: str | None) -> Program:
        return self.refreshes[step.scope, refresh] if refresh else self.steps[step.name]
