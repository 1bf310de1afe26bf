"""A relative path to a database must mean one file to all of an instance's steps."""

import sqlite3
from contextlib import closing

import pytest
from support.workbench import statuses

from loadplan import RefusedError

FILL = "create table if not exists t (n); insert into t values (1)"


def steps(*agents):
    return f"steps: [{', '.join(f'{{name: s{n}, sql: {FILL!r}, agent: {each}}}' for n, each in enumerate(agents))}]"


def rows(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("select count(*) from t").fetchone()[0]


def use(fleet, path="dw.db"):
    fleet.bench.use(f"sqlite:///{path}")
    fleet.configure()


def test_steps_in_different_folders_are_refused_before_any_work(fleet):
    use(fleet)
    fleet.start("a", "b")
    for agents in (["etl"], ["one", "two"], ["one", "local"]):
        with pytest.raises(RefusedError, match=r"the database dw\.db is .*/a/dw\.db for agent a, but"):
            fleet.run(steps(*agents))
    fleet.bench.write("scenarios/py.py", "def main(session):\n    session.connection().execute('delete from t')")
    with pytest.raises(RefusedError, match="split between two files"):
        fleet.run(f"steps: [{{name: s, sql: {FILL!r}, agent: one}}, {{run: py, agent: two}}]")
    assert (fleet.bench.project.runs(), list(fleet.home("a").glob("*.db"))) == ([], [])
    assert (fleet.run(steps("one", "one")).status, rows(fleet.home("a") / "dw.db")) == ("done", 2)

    use(fleet, "../shared.db")
    assert fleet.run(steps("one", "two", "local", "etl")).status == "done"
    assert rows(fleet.home("shared.db")) == 4


def test_an_agent_that_first_starts_during_the_run_checks_for_itself(fleet):
    use(fleet)
    runner = fleet.launch(steps("local", "one"))
    fleet.bench.wait_for("s0", "done")
    fleet.start("a")
    assert runner.wait() == 1
    report = fleet.bench.project.status()
    assert statuses(report) == {"s0": "done", "s1": "error"}
    assert "split between two files" in report.error
    assert not (fleet.home("a") / "dw.db").exists()


def test_a_restart_keeps_to_the_file_that_the_instance_began_with(fleet):
    use(fleet)
    fleet.start("a", "b")
    plan = f"agent: one\nsteps: [{{name: a, sql: {FILL!r}}}, {{name: b, sql: insert into t select * from late}}]"
    assert fleet.run(plan).status == "error"
    for agent in ("two", "local"):
        with pytest.raises(RefusedError, match="split between two files"):
            fleet.bench.project.restart("p", agent=agent)
