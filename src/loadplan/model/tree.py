"""A compiled plan. An instance stores it as JSON, so its fields are part of the repository's format."""

from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from loadplan.model.conditions import Condition as Condition
from loadplan.model.errors import Place
from loadplan.model.specs import Concurrency, Logging, Readers, RestartType, Unfinished
from loadplan.model.variables import Variable

ROOT = "root_step"
Kind = Literal[
    "serial", "parallel", "graph", "case", "when", "else", "exception", "run", "sql", "shell", "python", "wait"
]
LEAF_KINDS = frozenset({"run", "sql", "shell", "python", "wait"})

Settings = tuple[tuple[Place, str], ...]


class Wait(Struct, frozen=True):
    """The file's pattern or the query is the step's code."""

    is_file: bool
    every: float
    stable_for: float


class Need(Struct, frozen=True, omit_defaults=True, gc=False):
    """An edge of a graph: the sibling that goes first."""

    step: str
    why: str = ""
    blocks: bool = True  # False: it only has to end first, however it ends


class Scope(Struct, omit_defaults=True):
    """The variables that the steps of one plan see in one context."""

    context: str | None
    variables: dict[str, Variable]

    def kept(self, name: str) -> "Kept":
        return self.context, self.variables[name].home if name in self.variables else "", name


Kept = tuple[str | None, str, str]  # where a variable's value is stored: its context, home and name


class Step(Struct, omit_defaults=True, gc=False):
    name: str
    kind: Kind
    place: Place
    children: tuple["Step", ...] = ()
    enabled: bool = True
    restart: RestartType | None = None  # None: not stated, which matters for partly committed scripts
    timeout: float | None = None
    attempts: int = 1
    delay: float = 0
    exception: str | None = None
    ignore_error: bool = False
    only_if_clean: bool = False
    needs: tuple[Need, ...] = ()
    after_readers: tuple[str, ...] = ()  # leaves, anywhere in the plan, that must have succeeded before it runs
    ignore_tables: tuple[str, ...] = ()
    max_errors: int = 0
    max_parallel: int | None = None
    priority: int = 0
    keywords: tuple[str, ...] = ()

    scope: str = ""  # a key of Tree.scopes
    defaults: tuple[str, ...] = ()  # variables that take this scope's default here, unless given at the start
    set: tuple[tuple[str, str | None], ...] = ()
    refresh: tuple[str, ...] = ()
    variable: str | None = None  # of a case
    condition: Condition | None = None  # of a when

    scenario: str | None = None
    version: int | None = None  # the stored version that its code is pinned to
    code: str | None = None  # of an inline step
    wait: Wait | None = None
    settings: Settings = ()  # statements to run first, from a script that included this one and was left out
    connection: str | None = None  # None: the default
    transaction: bool = True
    agent: str | None = None
    layer: str | None = None
    reads: tuple[str, ...] | None = None
    writes: tuple[str, ...] | None = None
    readers: Readers | None = None

    @property
    def is_leaf(self) -> bool:
        return self.kind in LEAF_KINDS

    @property
    def binds(self) -> tuple[str, ...]:
        """The variables that it refreshes or sets."""
        return *self.refresh, *dict(self.set)

    def walk(self) -> Iterator["Step"]:
        """This step and all below it, in plan order."""
        stack = [self]
        while stack:
            step = stack.pop()
            yield step
            stack.extend(reversed(step.children))


class Tree(Struct, omit_defaults=True):
    plan: str
    root: Step
    scopes: dict[str, Scope]
    handlers: dict[str, Step] = {}
    description: str | None = None
    concurrency: Concurrency = "error"
    locks: tuple[str, ...] = ()
    unfinished: Unfinished | None = None
    log_level: int = 5
    keep_log_days: int | None = None
    log_sessions: Logging = "always"
    log_steps: Logging = "always"
    provisional: bool = False  # ordered without a catalog that it needs; it must be compiled again before it runs
    left_out: tuple[str, ...] = ()  # the names of the steps that --select and --exclude removed

    def steps(self) -> Iterator[Step]:
        """Every step, the handlers' too."""
        for top in (self.root, *self.handlers.values()):
            yield from top.walk()

    def variables(self) -> dict[str, Variable]:
        """Every variable of any scope. The outermost declaration wins."""
        merged: dict[str, Variable] = {}
        for scope in self.scopes.values():
            for name, variable in scope.variables.items():
                merged.setdefault(name, variable)
        return merged

    def freeze(self) -> str:
        """The JSON to store, which holds no secret's default."""
        scopes = {
            key: Scope(
                scope.context,
                {n: replace(v, default=None, written=None) if v.secret else v for n, v in scope.variables.items()},
            )
            for key, scope in self.scopes.items()
        }
        return msgspec.json.encode(replace(self, scopes=scopes)).decode()

    @staticmethod
    def thaw(frozen: str) -> "Tree":
        return msgspec.json.decode(frozen, type=Tree)
