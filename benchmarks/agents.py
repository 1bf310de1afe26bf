"""Dispatch to agents on this machine. Arguments: POSTGRESQL_URL [STEPS]"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import psutil
from harness import LOADPLAN, print_table, scratch_database, write

from loadplan import Project

NAMES = ("a", "b", "c")
JOBS = "import time\n\ndef nothing():\n    pass\n\ndef clock(session):\n    session.log(time.time())\n"


def plan(shape, function, steps):
    leaves = "".join(f'      - {{name: step{number}, python: "jobs:{function}"}}\n' for number in range(steps))
    return f"agent: etl\nsteps:\n  - {shape}:\n{leaves}"


def cpu(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure(project, agents, steps):
    project.run("chain")
    # From the moment that the run decides on a step to the first line of its function.
    waits = [1000 * (float(each.output) - each.start.timestamp()) for each in project.logs()]
    seconds = median(project.run("fan").seconds for _ in range(3))
    time.sleep(2)
    before = cpu(agents)
    time.sleep(20)
    return [
        ("Dispatch to an idle agent, median", f"{median(waits):.1f} ms"),
        ("The same, 95th percentile", f"{quantiles(waits, n=20)[-1]:.1f} ms"),
        ("Remote sessions a second, on 3 agents", f"{steps / seconds:.0f}"),
        ("An idle agent's memory", f"{agents[0].memory_info().rss / 1e6:.0f} MB"),
        ("An idle agent's share of a core", f"{100 * (cpu(agents) - before) / 20 / len(agents):.2f}%"),
    ]


def main(url, steps=2000):
    with TemporaryDirectory() as scratch, scratch_database(url) as repository:
        os.environ["LOADPLAN_REPOSITORY"] = repository
        files = {"loadplan.yaml": f"name: bench\nmax_sessions: 12\nagents: {{etl: {list(NAMES)}}}", "jobs.py": JOBS}
        files |= {
            "plans/chain.yaml": plan("serial", "clock", 300),
            "plans/fan.yaml": plan("parallel", "nothing", int(steps)),
        }
        project = Project(write(Path(scratch, "project"), files))
        project.deploy()
        agents = [
            psutil.Popen([LOADPLAN, "agent", name, "--max-sessions", "4"], cwd=scratch, stderr=subprocess.DEVNULL)
            for name in NAMES
        ]
        try:
            while sum(each.status == "serving" for each in project.agents()) <= len(NAMES):
                time.sleep(0.1)
            print_table([("Measure", "loadplan"), *measure(project, agents, int(steps))])
        finally:
            for agent in agents:
                agent.terminate()
            psutil.wait_procs(agents)


if __name__ == "__main__":
    main(*sys.argv[1:])
