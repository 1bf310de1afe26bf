"""A server with 1,000 schedules: its idle cost, and the time from a fire time to the first step."""

import socket
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from harness import LOADPLAN, in_megabytes, print_table, table_of, under, write

SCHEDULES, IDLE_SECONDS, FIRES = 1000, 60, 10
ZONES = ("America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago")
FORMS = ("yearly: '{0:%m-%d}'", "monthly: {0.day}", "weekly: {0:%a}", "cron: '30 2 {0.day} * *'")


def project(folder, schedules):
    """One plan and one script for each schedule. None is due in the next days."""
    files, day = {"loadplan.yaml": f"name: {folder.name}"}, datetime.fromtimestamp(time.time() + 3 * 86400)
    for number in range(schedules):
        schedule = f"{FORMS[number % 4].format(day)}, timezone: {ZONES[number // 4 % 4]}, deadline: 4h"
        files[f"plans/p{number}.yaml"] = f"steps: [{{run: s{number}}}]\nschedules: [{{{schedule}}}]"
        files[f"scenarios/s{number}.sh"] = "true"
    return write(folder, files)


def latencies(folder, fires):
    """By the step's own clock."""
    first = int(time.time()) + 35  # after the slowest look at the files
    start, end = (f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}" for at in (first, first + 2 * fires - 1))
    schedule = f"{{every: 2s, timezone: UTC, from: {start}, until: {end}, missed: all}}"
    steps = "[{name: first, shell: date +%s.%N >> began}]"
    write(folder, {"began": "", "plans/timed.yaml": f"steps: {steps}\nschedules: [{schedule}]"})
    while len(lines := (folder / "began").read_text().split()) < fires:
        time.sleep(1)
    time.sleep(1)
    return [float(line) - (first + 2 * number) for number, line in enumerate(lines)]


def measure(url=None):
    with TemporaryDirectory() as scratch:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            command = [LOADPLAN, "serve", "--port", str(probe.getsockname()[1])]
        folder = project(Path(scratch), SCHEDULES)
        server = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            time.sleep(10)
            before = sum(server.cpu_times()[:4])
            time.sleep(IDLE_SECONDS)
            share, memory = (sum(server.cpu_times()[:4]) - before) / IDLE_SECONDS, server.memory_info().rss / 1e6
            seconds = latencies(folder, FIRES)
        finally:
            server.terminate()
            server.wait()
    yield under(f"Fire time to first step, worst of {FIRES}", max(seconds), 0.5)
    yield under(f"An idle server with {SCHEDULES:,} schedules: memory", memory, 150, in_megabytes)
    yield under("Its share of a core", share, 0.01, "{:.2%}".format)


if __name__ == "__main__":
    print_table(table_of(measure()))
