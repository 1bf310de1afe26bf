"""One execution of a scenario: what its thread and the runner know of each other."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from loadplan.databases.base import Client, Database
from loadplan.model.feeds import FileFeed
from loadplan.model.increments import Increment
from loadplan.model.secrets import Secrets
from loadplan.model.states import FAILED, UNKNOWN_COUNTS, Checkpoint, FailedCheck, Frame, Outcome, Progress, Task
from loadplan.model.values import Value, Values
from loadplan.model.variables import Variables
from loadplan.model.watermarks import WatermarkTable
from loadplan.scenarios.observer import Observer
from loadplan.scenarios.output import Output
from loadplan.scenarios.watermarks import WatermarkCheck
from loadplan.sql.statements import Statement

TASK_CHARACTERS = 100_000  # the session's code is always kept whole


class CancelledError(Exception):
    """The session gave way to a stop, a timeout or a cancel."""


class Host(Protocol):
    """What a session needs of its runner or agent. Called from the session's thread."""

    folder: Path
    secrets: Secrets
    owner: str  # marks the run's processes
    run_owner: str  # differs from `owner` on an agent

    def waits(self, session: "Session", reason: str | None) -> None: ...

    def save(self, session: "Session", checkpoint: Checkpoint) -> None:
        """Returns once the checkpoint is durable."""

    def load_date_at(self, timestamp: str) -> str | None:
        """Of the instance that has this load_timestamp, if the repository knows one."""


class Carried(Struct):
    """What a session's finished scripts have left on a connection, for the scripts after them."""

    settings: list[tuple[Statement, str]] = []  # each with the SQL that ran
    temporary: list[Statement] = []
    lost: list[Statement] = []  # which made temporary objects on a connection that has since been closed
    is_stale: bool = False  # the settings must be made again

    def drop(self) -> None:
        self.lost, self.temporary, self.is_stale = self.lost + self.temporary, [], True


class Session:
    def __init__(self, host: Host, values: Values, variables: Variables, resume: Progress | None = None) -> None:
        self.host, self.values, self.variables, self.resume = host, values, variables, resume
        self.checkpoint: Checkpoint | None = None  # of a SQL session that is recorded; the latest that is durable
        self.accepted: tuple[FailedCheck, ...] = ()  # by `restart --accept`
        self.feeds: tuple[FileFeed, ...] = ()  # of a mapping that stages files
        self.watermarks: tuple[WatermarkTable, ...] = ()  # that the step writes
        self.watermark_checks: list[WatermarkCheck] = []  # of those, while it runs
        self.increments: tuple[Increment, ...] = ()  # that the step appends to, or reads for
        self.observer = Observer()
        self.output = Output(host.secrets)
        self.tasks: deque[Task] = deque()  # new or changed, until the runner takes them
        self.stopping = False  # start nothing new
        self.cancelled = False  # end what is running, too
        self.interrupted = False  # a cancel found work to end
        self.frames: tuple[Frame, ...] = ()  # the procedures and packages around the work in hand
        self.part: tuple[str, int | None] | None = None  # its name there, and its log level
        self.rows_left: deque[tuple[int, dict[str, Value]]] | None = None  # of a fed task, for its next attempt
        self.carried: defaultdict[Database, Carried] = defaultdict(Carried)
        self._tasks = 0
        self._held: dict[Database, tuple[Client, ExitStack]] | None = None
        self._interrupt: Callable[[], None] | None = None
        self._lock = threading.Lock()
        self._reason: str | None = None

    def log(self, text: str) -> None:
        self.output.write(text + "\n")

    def begin_task(self, place: str, code: str, level: int, number: int | None = None) -> Task:
        """`number` is its statement's, if the session is one script."""
        self._tasks += 1
        name, stated = self.part or (None, None)
        task = Task(
            self._tasks if name or not number else number, place, code, time.time(), level=stated or level, name=name
        )
        self.tasks.append(task)
        return task

    def take_tasks(self, log_level: int) -> list[Task]:
        """Those that have changed since the last call, as they are to be stored."""
        tasks, mask = {}, self.host.secrets.mask
        while self.tasks:
            task = self.tasks.popleft()
            tasks[task.number] = task
        kept = (task for task in tasks.values() if task.level <= log_level or task.status == "error")
        return [
            replace(task, code=mask(task.code)[:TASK_CHARACTERS], error=task.error and mask(task.error))
            for task in kept
        ]

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """For a query on the side, which has no receipt and nothing to resume."""
        kept, self.checkpoint, self.resume = (self.checkpoint, self.resume), None, None
        try:
            yield
        finally:
            self.checkpoint, self.resume = kept

    @contextmanager
    def holding_connections(self) -> Iterator[None]:
        """Inside the block, scripts on one connection share their settings and temporary tables."""
        outer, self._held = self._held, {} if self._held is None else self._held
        try:
            yield
        finally:
            if outer is None:
                self.release_connections()
                self._held = None
                self.carried.clear()

    @property
    def is_holding(self) -> bool:
        return self._held is not None

    def release_connections(self, which: Callable[[Database, Client], bool] = lambda database, client: True) -> None:
        for database, (client, stack) in list((self._held or {}).items()):
            if self._held and which(database, client):
                del self._held[database]
                self.carried[database].drop()
                stack.close()

    def client(self, database: Database) -> AbstractContextManager[Client]:
        if self._held is None:
            return database.client(self)
        if database not in self._held:
            stack = ExitStack()
            self._held[database] = stack.enter_context(database.client(self)), stack
        return nullcontext(self._held[database][0])

    def wait(self, seconds: float, reason: str) -> None:
        self.raise_if_cancelled()
        self.waits(reason)
        time.sleep(seconds)

    def raise_if_cancelled(self) -> None:
        if self.cancelled or (self.stopping and not self._interrupt):
            raise CancelledError

    def waits(self, reason: str | None) -> None:
        if reason != self._reason:
            self._reason = reason
            self.host.waits(self, reason)

    def save(self, checkpoint: Checkpoint) -> None:
        if checkpoint != self.checkpoint:
            self.host.save(self, checkpoint)
            self.checkpoint = checkpoint

    def cancel(self, *, immediate: bool) -> None:
        self.stopping = True
        if immediate and not self.cancelled:
            self.cancelled = True
            try:
                threading.Thread(target=self._keep_interrupting, daemon=True).start()
            except RuntimeError:  # no thread is to be had; the caller's must not wait for the work to end
                self._interrupt_once()

    @contextmanager
    def interruptible(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Work that an immediate cancel ends by calling `interrupt`. It is never called once the block is left."""
        with self._lock:
            if self.cancelled:
                raise CancelledError
            self._interrupt = interrupt
        try:
            yield
        finally:
            with self._lock:
                self._interrupt = None

    def _keep_interrupting(self) -> None:
        # A cancel that arrives just before a statement starts is lost, so it is repeated.
        while self._interrupt_once():
            time.sleep(0.05)

    def _interrupt_once(self) -> bool:
        with self._lock:
            if not self._interrupt:
                return False
            self.interrupted = True
            self._interrupt()
            return True


def without_thread(session: Session, threads: int) -> Outcome:
    """Of a session that could not begin. What earlier attempts committed still stands."""
    message = (
        f"not started: the system gives this process no more than {threads} threads for sessions. "
        "Restart with a lower --jobs, or raise 'ulimit -v' and 'ulimit -u'."
    )
    return Outcome(FAILED, message, session.resume.counts if session.resume else UNKNOWN_COUNTS, session.resume)
