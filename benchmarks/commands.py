"""The CPU time of each command that is not a run, on a small project and on one ten times its size.

Usage: python benchmarks/commands.py [SCRIPTS]    (in the large project; the default is 1,000)
"""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import LOADPLAN, print_table, table_of, within, worst, write

from loadplan import Project

SETTINGS = "name: commands\nconnections: {db: {url: 'sqlite:///target.db', on_connect: pragma synchronous = off}}\n"
GRAPH = "steps: [{graph: ['*']}]"
SCRIPT = "`check` of one script"
ROW = "insert into sales values (12345, 'a text with a ; in it', '2027-03-01', 99.5, 'and some more words'); -- why\n"


def warehouse(scripts):
    """Each script reads an earlier one's table. `graph` and `serial` run them all, and ten share a scheduled plan."""
    files = {"loadplan.yaml": SETTINGS, "plans/graph.yaml": GRAPH}
    for n in range(scripts):
        files[f"scenarios/s{n}.sql"] = f"delete from t{n + 1};\ninsert into t{n + 1} select id from t{n // 2};"
    files["plans/serial.yaml"] = "steps:\n" + "".join(f"  - run: s{n}\n" for n in range(scripts))
    files["plans/python.yaml"] = "steps:\n" + "".join(
        f"  - {{name: p{n}, python: 'job:main'}}\n" for n in range(scripts)
    )
    files["job.py"] = "def main():\n    print('loaded')\n"
    for n in range(0, scripts, 10):
        files[f"plans/part{n}.yaml"] = (
            f"steps: [{{graph: {[f's{n + i}' for i in range(10)]}}}]\nschedules: [daily: '02:30']"
        )
    return files


def command(folder, *arguments):
    """Its CPU seconds."""
    with subprocess.Popen([LOADPLAN, *arguments], cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"loadplan {' '.join(arguments)} failed")
    return usage.ru_utime + usage.ru_stime


def call(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def times(scratch, scripts):
    """Seconds by command."""
    folder = write(scratch / "project", warehouse(scripts))
    with closing(sqlite3.connect(folder / "target.db")) as target:
        target.executescript(f"begin; {''.join(f'create table t{n} (id int);' for n in range(scripts + 1))} commit")
    found = {f"`{line}`": command(folder, *line.split()) for line in ("check", "show graph", "schedules")}
    project = Project(folder)
    for plan in ("graph", "serial", "python", *["part0"] * (scripts // 50)):
        assert project.run(plan).status == "done"
    for line in ("status graph", "runs", "logs graph", "report graph", "report serial", "report python"):
        found[f"`{line}`"] = command(folder, *line.split())
    for method in (project.show, project.status, project.logs):
        found[f"`Project.{method.__name__}`"] = call(method, "graph")
    found["`export`"] = command(folder, "export", "../bundle.zip")
    found["`deploy`"] = command(folder, "deploy")
    (scratch / "server").mkdir()
    found["`import`"] = command(scratch / "server", "import", "../bundle.zip")
    found["`purge`"] = command(folder, "purge", "--days", "0")
    script = ROW * (scripts * 50_000 // len(ROW))
    write(scratch / "dump", {"loadplan.yaml": SETTINGS, "scenarios/dump.sql": script, "plans/p.yaml": GRAPH})
    found[SCRIPT] = command(scratch / "dump", "check")
    return found


def growth(scripts=1000):
    """Up to ten times as long is in step with the job."""
    with TemporaryDirectory() as scratch:
        small, large = (times(Path(scratch, str(size)), size) for size in (scripts // 10, scripts))
    for name in small:
        work = f"{name} of {scripts / 20:g} MB" if name == SCRIPT else f"{name} with {scripts:,} scripts"
        yield within(f"{work}, CPU time", large[name], "a tenth of that", small[name], 10)


def measure(url=None):
    results = list(growth())
    return [worst("other commands", results[:-1]), results[-1]]


if __name__ == "__main__":
    print_table(table_of(growth(*map(int, sys.argv[1:]))))
