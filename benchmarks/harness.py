"""Times whole processes in turn, so that a machine whose speed drifts treats all contenders alike."""

import os
import subprocess
import sys
import time
from compileall import compile_dir
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

HERE = Path(__file__).resolve().parent
ENVIRONMENTS = Path(os.environ.get("BENCHMARK_ENVIRONMENTS", HERE / ".environments"))
LOADPLAN = str(Path(sys.executable).with_name("loadplan"))
PEERS = {
    "luigi": ["luigi==3.8.1"],
    "dbos": ["dbos==3.9.0"],
    "dbt": ["dbt-core==1.11.17", "dbt-duckdb==1.12.0", f"duckdb=={version('duckdb')}"],
    "sqlmesh": ["sqlmesh==0.236.4", "duckdb==1.5.6"],  # it does not take DuckDB 2
    "dlt": ["dlt[duckdb,parquet,postgres,sql-database]==1.31.0", "connectorx==0.4.6", f"duckdb=={version('duckdb')}"],
}
QUIET = {"DO_NOT_TRACK": "1", "RUNTIME__DLTHUB_TELEMETRY": "false"}


def program_of(peer, program="python"):
    """Each peer is installed on first use, in an environment of its own."""
    folder = ENVIRONMENTS / peer
    if not (folder / "bin" / program).exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *PEERS[peer]], check=True)
    return str(folder / "bin" / program)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@contextmanager
def scratch_database(url):
    """The URL of a new database on that PostgreSQL server, which is dropped afterwards."""
    import psycopg

    name = f"loadplan_benchmark_{os.urandom(4).hex()}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"create database {name}")
        try:
            yield urlsplit(url)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(f"drop database {name} with (force)")


@dataclass
class Contender:
    command: list
    folder: Path
    before: object = None  # called before each run, outside the timing
    env: dict = field(default_factory=dict)
    megabytes: float = 0  # the peak of its largest process, in any run

    def seconds(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.before:
            self.before()
        with (self.folder / "output.log").open("w") as log:
            start = time.perf_counter()
            env = os.environ | QUIET | self.env
            with subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log, env=env) as process:
                _, status, usage = os.wait4(process.pid, 0)
            taken, self.megabytes = time.perf_counter() - start, max(self.megabytes, usage.ru_maxrss / 1000)
        if status:
            sys.exit(f"{self.command} failed:\n{(self.folder / 'output.log').read_text()[-2000:]}")
        return taken


def race(contenders, rounds):
    """Median seconds by key, after one round that warms caches and creates each one's state."""
    compile_dir(Path(find_spec("loadplan").origin).parent, quiet=2)  # as pip does for the peers
    laps = [{key: contender.seconds() for key, contender in contenders.items()} for _ in range(rounds + 1)]
    return {key: median(lap[key] for lap in laps[1:]) for key in contenders}


@dataclass
class Result:
    """A line of the table. `margin` is how many times better loadplan is than `target` asks, so 1 just meets it."""

    work: str
    ours: str
    against: str
    found: str
    target: str
    margin: float


def shown(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def faster(work, ours, peer, theirs, times):
    found = f"{theirs / ours:.2f}x faster"
    return Result(work, shown(ours), f"{peer}, {shown(theirs)}", found, f"{times}x faster", theirs / ours / times)


def within(work, ours, floor, theirs, times):
    found = f"{ours / theirs:.2f}x as long"
    return Result(work, shown(ours), f"{floor}, {shown(theirs)}", found, f"at most {times}x", times * theirs / ours)


def under(work, ours, limit, show=shown):
    return Result(work, show(ours), "", "", f"under {show(limit)}", limit / ours if ours else float("inf"))


def over(work, ours, limit):
    return Result(work, f"{ours:,.0f}", "", "", f"at least {limit}", ours / limit)


def worst(what, results):
    """One line that stands for many."""
    results = list(results)
    least = min(results, key=lambda each: each.margin)
    return replace(least, work=f"The worst of {len(results)} {what}: {least.work}")


def in_megabytes(number):
    return f"{number:.0f} MB"


def table_of(results):
    rows = [(r.work, r.ours, r.against, r.found, r.target, "yes" if r.margin >= 1 else "**no**") for r in results]
    return [("Work", "loadplan", "Against", "Ratio", "Target", "Met"), *rows]


def markdown(rows):
    head, *body = ("| " + " | ".join(row) + " |" for row in rows)
    return "\n".join([head, "|" + "---|" * len(rows[0]), *body])


def print_table(rows):
    print(markdown(rows))
