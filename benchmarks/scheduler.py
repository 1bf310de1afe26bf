"""A scheduler with many schedules: its idle cost, and the time from a fire time to the first step.

Arguments: [SCHEDULES [IDLE_SECONDS [FIRES]]]. LOADPLAN_REPOSITORY chooses another repository than SQLite.
"""

import subprocess
import sys
import time
from compileall import compile_dir
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from harness import print_table, write

import loadplan

HOST = """
import threading
from loadplan import Project
from loadplan.scheduler.scheduler import Scheduler
scheduler = Scheduler(Project())
scheduler.tick()
print(flush=True)
scheduler.run(threading.Event())
"""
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


def main(schedules=1000, idle_seconds=60, fires=15):
    compile_dir(Path(loadplan.__file__).parent, quiet=2)
    with TemporaryDirectory() as scratch:
        folder, began = project(Path(scratch), schedules), time.perf_counter()
        host = psutil.Popen([sys.executable, "-c", HOST], cwd=folder, stdout=subprocess.PIPE)
        try:
            host.stdout.readline()
            start_up, before = time.perf_counter() - began, sum(host.cpu_times()[:4])
            time.sleep(idle_seconds)
            share, memory = (sum(host.cpu_times()[:4]) - before) / idle_seconds, host.memory_info().rss
            seconds = latencies(folder, fires)
        finally:
            host.kill()
    print_table(
        [
            (f"With {schedules:,} schedules", "Measured"),
            ("Start-up", f"{start_up:.2f} s"),
            ("Idle, of one core", f"{share:.2%}"),
            ("Idle, memory", f"{memory / 2**20:.0f} MB"),
            ("Fire time to first step, median", f"{median(seconds):.2f} s"),
            ("Fire time to first step, worst", f"{max(seconds):.2f} s"),
        ]
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
