"""How fast the HTTP API reads, and what watchers cost a run: python benchmarks/server.py [POSTGRESQL_URL]"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median, quantiles

import httpx
import psutil
from harness import print_table, scratch_database, write

from loadplan import Project

SIZES = {"STEPS": 500, "RUNS": 40, "WATCHERS": 20, "READS": 100}
STEPS, RUNS, WATCHERS, READS = (int(os.environ.get(k, v)) for k, v in SIZES.items())
PATHS = [
    "/health",
    "/session",
    "/overview",
    "/executions",
    "/runs/status",
    "/logs?step=s1",
    "/plans/outline?plan=p",
    "/audit",
    "/metrics",
]


def plan(steps):
    return "steps:\n" + "".join(f"  - {{name: s{number}, sql: select 1}}\n" for number in range(steps))


def read_times(http):
    for path in PATHS:
        times = [http.get(path).raise_for_status().elapsed.total_seconds() * 1000 for _ in range(READS)]
        yield f"`{path}`", f"{median(times):.1f} ms", f"{quantiles(times, n=20)[-1]:.1f} ms"


def run_once(http, watchers):
    """Returns its instance. The watchers leave their events unread, so that only the work of the server counts."""
    number = http.post("/runs", json={"target": "long"}).raise_for_status().json()["instance"]
    with ExitStack() as stack:
        for path in ["/events", f"/runs/steps/events?instance={number}"] * watchers:
            stack.enter_context(http.stream("GET", path))
        while not http.get("/runs?limit=1").json()[0]["end"]:
            time.sleep(0.5)
    return number


def main(stack):
    repository = f"repository: {stack.enter_context(scratch_database(sys.argv[1]))}\n" if sys.argv[1:] else ""
    files = {"loadplan.yaml": f"name: bench\n{repository}connections: {{db: 'sqlite:///db.sqlite'}}"}
    files |= {"plans/p.yaml": plan(STEPS), "plans/long.yaml": plan(10 * STEPS)}
    project = Project(write(Path(stack.enter_context(tempfile.TemporaryDirectory())), files))
    for _ in range(RUNS):
        project.run("p")
    project.add_user("bench", "admin")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "loadplan", "serve", "--port", str(port)]
    headers = {"Authorization": f"Bearer {project.add_token('bench').token}"}
    server = stack.enter_context(subprocess.Popen(command, cwd=project.folder, stderr=subprocess.DEVNULL))
    stack.callback(server.terminate)
    http = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}/api", headers=headers, timeout=120))
    while server.poll() is None:
        with suppress(httpx.ConnectError):
            http.get("/health")
            break
        time.sleep(0.1)
    print(f"Idle: {psutil.Process(server.pid).memory_info().rss / 2**20:.0f} MB. {RUNS} runs of {STEPS} steps.")
    print_table([("Read", "Median", "95th percentile"), *read_times(http)])
    laps = [[project.status(run_once(http, watchers)).seconds for watchers in (0, WATCHERS)] for _ in range(5)]
    alone, watched = map(median, zip(*laps, strict=True))
    print(f"{10 * STEPS} steps: {alone:.2f} s alone, {watched:.2f} s with {WATCHERS} watchers.")


if __name__ == "__main__":
    with ExitStack() as resources:
        main(resources)
