import os
import signal

import psutil
import pytest
from support.listener import listener
from support.workbench import until

__all__ = ["listener"]


class Fleet:
    """Real agent processes, each in an empty folder of its own, and a project that they can serve."""

    def __init__(self, bench, repository):
        self.bench, self.repository, self.processes = bench, repository, {}

    def configure(self, settings="", agents="{etl: [a, b, c], one: [a], two: [b]}"):
        self.bench.configure(f"name: sales\nagents: {agents}\n{settings}")

    def start(self, *names, limit=2, lease=60, env=None):
        for name in names:
            home = self.home(name)
            home.mkdir(exist_ok=True)
            with (home.parent / f"{name}.log").open("a") as log:
                options = "--max-sessions", limit, "--lease", lease
                self.processes[name] = self.bench.start(
                    "agent", name, *options, cwd=home, env=env, stdout=log, stderr=log
                )
        for name in names:
            until(lambda name=name: self._is_serving(name))

    def _is_serving(self, name):
        assert self.processes[name].poll() is None, self.log(name)
        return (self.agent(name).pid, self.agent(name).status) == (self.processes[name].pid, "serving")

    def agent(self, name):
        return next(each for each in self.bench.project.agents() if each.name == name)

    def home(self, name):
        return self.bench.folder.parent / name

    def log(self, name):
        return (self.bench.folder.parent / f"{name}.log").read_text()

    def signal(self, name, number):
        self.processes[name].send_signal(number)
        if number == signal.SIGKILL:
            self.processes[name].wait()
        elif number == signal.SIGSTOP:
            until(lambda: psutil.Process(self.processes[name].pid).status() == psutil.STATUS_STOPPED)

    def deploy(self, plan):
        self.bench.plan(plan.replace("HERE", str(self.bench.folder)))
        self.bench.project.deploy()

    def run(self, plan, **options):
        self.deploy(plan)
        return self.bench.run(**options)

    def launch(self, plan, *options):
        self.deploy(plan)
        return self.bench.start("run", "p", *options)

    def step(self, name):
        return self.bench.project.runs() and self.bench.project.status().step(name)

    def sessions(self):
        return [(each.step, each.agent, each.return_code) for each in self.bench.project.logs()]


@pytest.fixture
def fleet(on, postgresql, monkeypatch):
    monkeypatch.setenv("LOADPLAN_REPOSITORY", repository := postgresql.new_database())
    fleet = Fleet(on("postgresql"), repository)
    fleet.configure()
    yield fleet
    for name, process in fleet.processes.items():
        process.kill()
        assert "Traceback" not in fleet.log(name)
        assert "failed unexpectedly" not in fleet.log(name)
    for process in psutil.process_iter(["cwd"]):  # the steps of killed agents
        if (process.info["cwd"] or "").startswith(str(fleet.bench.folder.parent)) and process.pid != os.getpid():
            process.kill()
