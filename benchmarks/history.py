"""The console's reads, and `run`, `status` and v_lastload, with a million step rows of history.

Usage: python benchmarks/history.py [--rows N] [--steps N] [--rounds N] [--postgresql URL URL]
The two URLs are of empty databases: one gets the history, and the other none.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import msgspec
from harness import LOADPLAN, Contender, print_table, race, write

from loadplan import Project
from loadplan.operations.monitoring.board import board_of
from loadplan.operations.workspace import Workspace

SMALL_STEPS, STATEMENTS = 50, 100_000
COPIES = "with recursive copies (n) as (select 1 union all select n + 1 from copies where n < {})"


def plan_text(steps):
    """Parallel groups of 100, where one step in a thousand has a keyword."""
    lines = ["description: Loads everything", "steps:"]
    for number in range(steps):
        lines += [f"  - name: group{number // 100}", "    parallel:"] * (number % 100 == 0)
        lines += [f"      - {{name: step{number}, sql: select {number}{', keywords: rare' * (number % 1000 == 0)}}}"]
    return "\n".join([*lines, ""])


def build(folder, rows=1_000_000, steps=10_000, repository=None):
    """A project whose plans `big` and `sales/small` share that many step rows of history, and as many sessions.

    Each plan really runs once, as instances 1 and 2, and the rest are copies of those runs. Then `script`, which has
    ten statements for each of big's steps, fails at its last.
    """
    settings = "name: history\nconnections: {db: 'sqlite:///target.db'}\ncontexts: {prod: {}}\n"
    write(
        folder,
        {
            "loadplan.yaml": settings + f"repository: {repository}\n" * bool(repository),
            "plans/big.yaml": plan_text(steps),
            "plans/sales/small.yaml": plan_text(SMALL_STEPS),
            "scenarios/script.sql": "select 1;\n" * min(steps * 10, STATEMENTS) * bool(rows) + "select * from missing",
        },
    )
    project = Project(folder)
    for plan in ("big", "sales/small"):
        assert project.run(plan).status == "done"
    with Workspace(folder) as workspace:
        store = workspace.repository.store
        with store.transaction():
            for original, size in ((2, SMALL_STEPS), (1, steps)) if rows else ():
                _copy(store.driver, original, max(rows // 2 // size, 1))
        if repository:
            store.driver.execute("vacuum analyze")  # as the server would have by then
    assert project.run("script").status == "error"
    return project


def _copy(database, original, copies):
    """Of an instance with one run, which has the same id. They are an hour apart."""

    def insert(table, rows, **changes):
        columns = [column[0] for column in database.execute(f"select * from {table} limit 0").description]
        columns = [column for column in columns if column != "id"]
        changes |= {c: f"t.{c} - 3600 * ({last + copies + 1} - n)" for c in ("queued_at", "started_at", "ended_at")}
        values = ", ".join(changes.get(column, f"t.{column}") for column in columns)
        numbers = f"(select n + {last} as n from copies) c"
        database.execute(
            f"{COPIES.format(copies)} insert into {table} ({', '.join(columns)}) "
            f"select {values} from {numbers} cross join {table} t where {rows}"
        )

    def one(query):
        return database.execute(query).fetchone()

    (last,), (last_session,) = one("select max(id) from lp_runs"), one("select max(id) from lp_sessions")
    first, count = one(f"select min(id), count(*) from lp_sessions where run_id = {original}")
    insert("lp_instances", f"t.id = {original} order by n", global_id="t.global_id || n")
    insert("lp_runs", f"t.id = {original} order by n", instance_id="n", owner="t.owner || n")
    insert("lp_sessions", f"t.run_id = {original} order by n, t.id", run_id="n")
    session = f"t.session_id - {first} + {last_session + 1} + (n - {last + 1}) * {count}"
    insert("lp_steps", f"t.run_id = {original}", run_id="n", session_id=session)
    database.execute(f"update lp_latest_runs set run_id = {last + copies} where run_id = {original}")


def reads(project):
    cursor, session = project.run_steps("big").cursor, project.overview().failed[0].failure.session_id
    project.timeline("big", wait=True)
    return {
        "overview": project.overview,
        "executions": project.executions,
        "executions, failed": lambda: project.executions(status="error"),
        "executions, of an agent that ran none": lambda: project.executions(agent="nobody"),
        "sessions": project.sessions,
        "sessions, failed": lambda: project.sessions(status="error"),
        "sessions, by a rare keyword": lambda: project.sessions(keyword="rare", plan="big"),
        "sessions, by folder and date": lambda: project.sessions(folder="sales", until=time.strftime("%Y-%m-01")),
        "filter_values": project.filter_values,
        "last_load": project.last_load,
        "run_detail": lambda: project.run_detail("big"),
        "run_steps, first in its process": lambda: (board_of.cache_clear(), project.run_steps("big"))[1],
        "run_steps": lambda: project.run_steps("big"),
        "run_steps, unchanged": lambda: project.run_steps("big", since=cursor),
        "step_detail": lambda: project.step_detail("big", "step7"),
        "dependencies": lambda: project.dependencies("big"),
        "timeline": lambda: project.timeline("big"),
        "session": lambda: project.session(session),
        "session_tasks": lambda: project.session_tasks(session),
        "session_code": lambda: project.session_code(session),
        "start_form": lambda: project.start_form("big"),
        "topology": project.topology,
    }


def milliseconds(read):
    """With the answer's JSON."""
    start = time.perf_counter()
    msgspec.json.encode(read())
    return (time.perf_counter() - start) * 1000


def main():
    parser = argparse.ArgumentParser()
    for option, default in (("--rows", 1_000_000), ("--steps", 10_000), ("--rounds", 20)):
        parser.add_argument(option, type=int, default=default)
    parser.add_argument("--postgresql", nargs=2, default=[None, None])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        long = build(Path(scratch, "long"), options.rows, options.steps, options.postgresql[0])
        print(f"Built in {time.perf_counter() - start:.0f} s.", file=sys.stderr)
        none = build(Path(scratch, "none"), 0, options.steps, options.postgresql[1])
        table = [["Read", "Median, ms", "95th percentile, ms"]]
        for name, read in reads(long).items():
            times = [milliseconds(read) for _ in range(options.rounds)]
            table.append([name, f"{median(times):.1f}", f"{quantiles(times, n=20, method='inclusive')[-1]:.1f}"])
        print_table(table)
        table = [["Command", "No history, s", "With history, s", "Ratio"]]
        query = "select execution_result, count(*) from v_lastload group by 1"
        for words in (["run", "sales/small"], ["status", "big"], ["sql", query]):
            contenders = {each: Contender([LOADPLAN, *words], each.folder) for each in (none, long)}
            before, after = race(contenders, max(options.rounds // 3, 1)).values()
            table.append([" ".join(words), f"{before:.3f}", f"{after:.3f}", f"{after / before:.2f}"])
        print()
        print_table(table)


if __name__ == "__main__":
    main()
