import time
from datetime import datetime

import pytest
from support.listener import listener
from support.workbench import until

from loadplan.scheduler.scheduler import Scheduler

__all__ = ["listener"]


class Driver:
    """Real schedulers, whose clock and ticks are the test's. Runs keep the real time."""

    def __init__(self, bench):
        self.bench, self.project, self.schedulers = bench, bench.project, []
        self.now = None  # None is the real time

    def clock(self):
        return self.now or time.time()

    def start(self, at=None, project=None, **options):
        self.now = datetime.fromisoformat(f"{at}Z").timestamp() if at else self.now
        self.schedulers.append(Scheduler(project or self.project, **options))
        self.schedulers[-1].clock = self.clock
        self.tick()

    def stop(self):
        while self.schedulers:
            self.schedulers.pop().close()

    def tick(self):
        for scheduler in self.schedulers:
            scheduler._next_round = 0
            scheduler.tick()

    def go_to(self, at):
        """As if the schedulers had been awake all the while."""
        self.now = datetime.fromisoformat(f"{at}Z").timestamp() if isinstance(at, str) else at
        for scheduler in self.schedulers:
            scheduler._ticked = self.now
        self.tick()

    def set_clock(self, at):
        """The clock jumps, and no time passes."""
        self.now = datetime.fromisoformat(f"{at}Z").timestamp()
        self.tick()

    def until(self, condition):
        return until(lambda: self.tick() or condition())

    def settle(self):
        """Until nothing is under way. Returns the fires' dates and states, oldest first."""
        self.until(lambda: all(fire.state not in ("due", "running") for fire in self.project.fires(limit=5000)))
        self.tick()
        return [(fire.load_date, fire.state) for fire in reversed(self.project.fires(limit=5000))]

    def alerts(self):
        return [alert.kind for alert in reversed(self.project.alerts())]


@pytest.fixture
def driver(bench, caplog):
    driving = Driver(bench)
    yield driving
    bench.write("g", "")  # the gate, at which a failed test would leave a detached run waiting
    driving.stop()
    assert [record.getMessage() for record in caplog.get_records("call") if record.exc_info] == []


@pytest.fixture
def shared(bench, new_repository, monkeypatch):
    """A repository of each kind in turn, which several projects can share."""
    monkeypatch.setenv("LOADPLAN_REPOSITORY", new_repository("shared"))
    bench.write("loadplan.yaml", "name: shop")
