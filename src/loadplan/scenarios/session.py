"""One execution of a scenario: what its thread and the runner know of each other."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from loadplan.model.secrets import Secrets
from loadplan.model.states import Checkpoint, Progress, Task
from loadplan.model.values import Values
from loadplan.model.variables import Variables
from loadplan.scenarios.output import Output


class CancelledError(Exception):
    """The session gave way to a stop, a timeout or a cancel."""


class Host(Protocol):
    """What a session needs of its runner. Called from the session's thread."""

    folder: Path
    secrets: Secrets
    owner: str  # marks the run's processes

    def waits(self, session: "Session", reason: str | None) -> None: ...

    def save(self, session: "Session", checkpoint: Checkpoint) -> None:
        """Returns once the checkpoint is durable."""


class Session:
    def __init__(self, host: Host, values: Values, variables: Variables, resume: Progress | None = None) -> None:
        self.host, self.values, self.variables, self.resume = host, values, variables, resume
        self.checkpoint: Checkpoint | None = None  # of a SQL session that is recorded; the latest that is durable
        self.output = Output(host.secrets)
        self.tasks: deque[Task] = deque()  # new or changed, until the runner takes them
        self.stopping = False  # start nothing new
        self.cancelled = False  # end what is running, too
        self.interrupted = False  # a cancel found work to end
        self._interrupt: Callable[[], None] | None = None
        self._lock = threading.Lock()
        self._reason: str | None = None

    def log(self, text: str) -> None:
        self.output.write(text + "\n")

    def wait(self, seconds: float, reason: str) -> None:
        if self.cancelled or (self.stopping and not self._interrupt):
            raise CancelledError
        self.waits(reason)
        time.sleep(seconds)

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
            threading.Thread(target=self._keep_interrupting, daemon=True).start()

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
        while True:
            with self._lock:
                if not self._interrupt:
                    return
                self.interrupted = True
                self._interrupt()
            time.sleep(0.05)
