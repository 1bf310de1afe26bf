"""The loop that `serve` and `agent` host."""

import logging
import threading
import time

from loadplan.model.errors import LoadplanError
from loadplan.operations.project import Project
from loadplan.operations.workspace import Workspace

log = logging.getLogger("loadplan.scheduler")


class Scheduler:
    def __init__(self, project: Project, *, agent: str | None = None, url: str | None = None) -> None:
        """`agent` is the physical agent that hosts it. Alerts link to `url` unless the project states its own."""
        self.project, self.agent, self.url = project, agent, url
        self.last_tick: float | None = None

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set."""
        while not stop.is_set():
            try:
                with Workspace(self.project.folder, name=self.project.name) as workspace:
                    workspace.recover()
                self.last_tick = time.time()
            except LoadplanError as error:
                log.warning("%s", error)
            stop.wait(5)
