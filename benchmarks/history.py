"""`run`, `status` and v_lastload with a million step rows of history, against none. Arguments: [POSTGRESQL_URL]"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness import LOADPLAN, Contender, print_table, race, scratch_database, table_of, within, write

from loadplan import Project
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
    insert("lp_outlined", f"t.instance_id = {original}", instance_id="n")
    insert("lp_runs", f"t.id = {original} order by n", instance_id="n", owner="t.owner || n")
    insert("lp_sessions", f"t.run_id = {original} order by n, t.id", run_id="n")
    session = f"t.session_id - {first} + {last_session + 1} + (n - {last + 1}) * {count}"
    insert("lp_steps", f"t.run_id = {original}", run_id="n", session_id=session)
    database.execute(f"update lp_latest_runs set run_id = {last + copies} where run_id = {original}")


def measure(url=None):
    commands = {
        "`run`": ["run", "sales/small"],
        "`status`": ["status", "big"],
        "`v_lastload`": ["sql", "select execution_result, count(*) from v_lastload group by 1"],
    }
    for server in (None, url) if url else (None,):
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            folders = {rows: Path(scratch, str(rows)) for rows in (0, 1_000_000)}
            for rows, folder in folders.items():
                project = build(folder, rows, repository=server and stack.enter_context(scratch_database(server)))
                # Each run reads the code of unfinished instances. That cost does not depend on the history.
                project.abandon("script")
            for name, words in commands.items():
                none, long = race({rows: Contender([LOADPLAN, *words], at) for rows, at in folders.items()}, 9).values()
                work = f"{name} with a million step rows in {'PostgreSQL' if server else 'SQLite'}"
                yield within(work, long, "with none", none, 1.2)


if __name__ == "__main__":
    print_table(table_of(measure(*sys.argv[1:])))
