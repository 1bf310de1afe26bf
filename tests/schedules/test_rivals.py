"""Three scheduler processes on the real clock, one of them killed again and again.

LOADPLAN_FIRES sets how many fire times there are.
"""

import os
import random
import subprocess
import sys
import time
from datetime import UTC, datetime

from support.workbench import until

FIRES = int(os.environ.get("LOADPLAN_FIRES", "3"))
HOST = """
import threading
from loadplan import Project
from loadplan.scheduler.scheduler import Scheduler
Scheduler(Project()).run(threading.Event())
"""


def test_each_fire_time_starts_one_instance(shared, bench, driver):
    first = int(time.time()) + 2
    window = [f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}" for at in (first, first + FIRES - 1)]
    bench.plan(f"""
        steps: [{{name: load, shell: 'echo $instance_id >> trace'}}]
        schedules: [{{every: 1s, timezone: UTC, from: {window[0]}, until: {window[1]}, missed: all}}]
    """)
    driver.now = first - 1
    driver.start()  # so that the processes may take as long to come up as they like
    driver.stop()

    def host():
        return subprocess.Popen([sys.executable, "-c", HOST], cwd=bench.folder)

    def is_over():
        return [fire.state for fire in bench.project.fires(limit=FIRES + 1)] == ["done"] * FIRES

    hosts, chance = [host() for _ in range(3)], random.Random(1)
    try:
        while time.time() < first + FIRES:
            # Most often while a run's process is coming up.
            time.sleep(1 - time.time() % 1 + chance.random() ** 2 / 2)
            victim = hosts.pop(chance.randrange(3))
            victim.kill()
            victim.wait()
            hosts.append(host())
        until(is_over, 100 + 3 * FIRES)
    finally:
        for each in hosts:
            each.kill()
            each.wait()
    numbers = [fire.instance for fire in reversed(bench.project.fires(limit=FIRES + 1))]
    assert list(map(int, bench.lines())) == numbers == sorted(set(numbers))
    assert [run.status for run in bench.project.runs(limit=2 * FIRES)] == ["done"] * FIRES


def test_a_run_outlives_a_caller_that_dies_while_it_starts(bench):
    bench.plan("steps: [{name: load, shell: 'sleep 0.3'}]")
    caller = """
import os, pickle, subprocess
from loadplan import Project
def die(child, request):
    child.stdin.write(request); child.stdin.close(); os._exit(0)
subprocess.Popen.communicate = die
Project().run("p", detach=True)
"""
    subprocess.run([sys.executable, "-c", caller], cwd=bench.folder, check=True)
    assert until(lambda: [run.status for run in bench.project.runs() if run.end]) == ["done"]
