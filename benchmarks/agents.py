"""Dispatch to agents on this machine. Arguments: POSTGRESQL_URL"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from harness import LOADPLAN, over, print_table, scratch_database, table_of, under, write

from loadplan import Project

NAMES, STEPS = ("a", "b", "c"), 2000
JOBS = "import time\n\ndef nothing():\n    pass\n\ndef clock(session):\n    session.log(time.time())\n"


def plan(shape, function, steps):
    leaves = "".join(f'      - {{name: step{number}, python: "jobs:{function}"}}\n' for number in range(steps))
    return f"agent: etl\nsteps:\n  - {shape}:\n{leaves}"


def figures(project):
    project.run("chain")
    # From the moment that the run decides on a step to the first line of its function.
    waits = [float(each.output) - each.start.timestamp() for each in project.logs()]
    yield under("Dispatch to an idle agent, median", median(waits), 0.02)
    yield over("Sessions a second on three agents", STEPS / median(project.run("fan").seconds for _ in range(3)), 150)


def measure(url):
    with TemporaryDirectory() as scratch, scratch_database(url) as repository:
        settings = f"name: bench\nrepository: {repository}\nmax_sessions: 12\nagents: {{etl: {list(NAMES)}}}"
        plans = {"plans/chain.yaml": plan("serial", "clock", 300), "plans/fan.yaml": plan("parallel", "nothing", STEPS)}
        project = Project(write(Path(scratch, "project"), {"loadplan.yaml": settings, "jobs.py": JOBS, **plans}))
        project.deploy()
        where = {"cwd": scratch, "env": os.environ | {"LOADPLAN_REPOSITORY": repository}, "stderr": subprocess.DEVNULL}
        agents = [psutil.Popen([LOADPLAN, "agent", name, "--max-sessions", "4"], **where) for name in NAMES]
        try:
            while sum(each.status == "serving" for each in project.agents()) <= len(NAMES):
                time.sleep(0.1)
            yield from figures(project)
        finally:
            for agent in agents:
                agent.terminate()
            psutil.wait_procs(agents)


if __name__ == "__main__":
    print_table(table_of(measure(*sys.argv[1:])))
