"""What a run and an agent say to each other. It is stored, so it holds no secret."""

from msgspec import Struct

from loadplan.model.feeds import FileFeed
from loadplan.model.increments import Increment
from loadplan.model.states import FailedCheck, Outcome, Progress
from loadplan.model.touches import Expected
from loadplan.model.tree import Scope, Step
from loadplan.model.watermarks import WatermarkTable

LOCAL = "local"  # the physical agent that is the run's own process


class Route(Struct, frozen=True):
    """A logical agent, and the physical ones that serve it in a context."""

    name: str
    members: tuple[str, ...]

    def __str__(self) -> str:
        return f"agent {self.name}" + ("" if self.members == (self.name,) else f" ({', '.join(self.members)})")


class ExpectedDatabase(Struct, frozen=True):
    """One that the run writes, as the run's own process sees it."""

    context: str  # "" for none
    connection: str
    address: str
    mark: str | None  # the token that the run has left there, if it could


class Brief(Struct, frozen=True):
    """What all of a run's orders share."""

    project: str
    plan: str
    version: int
    folder: str | None  # of a run of a folder of scripts
    db: str | None
    log_level: int
    scopes: dict[str, Scope]
    databases: tuple[ExpectedDatabase, ...] = ()


class Order(Struct, frozen=True, tag=True):
    """Run a leaf's session, or refresh one of a step's variables."""

    brief: str  # a digest
    step: Step
    refresh: str | None
    values: dict[str, str | None]
    resume: Progress | None
    expected: Expected | None = None
    accepted: tuple[FailedCheck, ...] = ()
    measure: tuple[str | None, str] | None = None  # in place of that work: a connection, and a query for one value
    feeds: tuple[FileFeed, ...] = ()
    watermarks: tuple[WatermarkTable, ...] = ()
    increments: tuple[Increment, ...] = ()


class Probe(Struct, frozen=True, tag=True):
    """Try a project's connections from the agent's machine."""

    project: str
    context: str | None


class Reply(Struct, frozen=True):
    outcome: Outcome
    value: str | None = None  # of a refresh, or a probe's findings
