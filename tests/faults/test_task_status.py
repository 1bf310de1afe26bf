"""A task is done, with its rows, only if the target has them."""

from signal import SIGKILL

import pytest
from support.workbench import until

each_database = pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
WAIT = "select pg_advisory_xact_lock(11)"


def tasks(bench):
    """Of the inserts. The view and the API must agree."""
    found = bench.project.sql("select status, inserts from v_tasks where code like 'insert%' order by start_time")
    logged = [task for session in bench.project.logs() for task in session.tasks if task.code.startswith("insert")]
    shown = [(row["status"], row["inserts"]) for row in found]
    assert shown == [(t.status, t.inserts) for t in logged]
    return shown


def kill_while_waiting(bench, step):
    with bench.connect() as blocker:
        blocker.execute("select pg_advisory_lock(11)")
        bench.plan(f"steps: [{step}]")
        runner = bench.start("run", "p")
        until(lambda: bench.project.sql(f"select 1 from v_tasks where status = 'running' and code = '{WAIT}'"))
        runner.send_signal(SIGKILL)
        runner.wait()
        return tasks(bench)


@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_a_kill_rolls_back_the_open_transaction_only(db, ending):
    bench = db("postgresql")
    script = f"begin; insert into t values (1); commit; begin; insert into t values (2); {WAIT}; {ending}"
    assert kill_while_waiting(bench, f"{{name: s, sql: '{script}'}}") == [("done", 1), ("rolled_back", 0)]
    assert bench.rows() == [1]


def test_a_kill_in_a_procedure_leaves_its_earlier_tasks_done(db):
    bench = db("postgresql")
    bench.write(
        "scenarios/s.yaml",
        f"procedure: [{{name: a, sql: insert into t values (1)}}, {{name: b, sql: insert into t values (2); {WAIT}}}]",
    )
    assert kill_while_waiting(bench, "{run: s}") == [("done", 1), ("rolled_back", 0)]
    assert bench.rows() == [1]


def test_without_a_receipt_the_task_is_unknown(db):
    bench = db("postgresql", receipts=False)
    assert kill_while_waiting(bench, f"{{name: s, sql: insert into t values (1); {WAIT}}}") == [("unknown", None)]


@each_database
@pytest.mark.parametrize(("moment", "rows"), [("before target", []), ("after target", [1])])
def test_the_receipt_decides_for_all_but_what_a_savepoint_undid(db, crash, dialect, moment, rows):
    bench = db(dialect)
    crash(moment, "insert into t values (1); savepoint a; insert into t values (2); rollback to a")
    assert tasks(bench) == [("done", 1) if rows else ("rolled_back", 0), ("rolled_back", 0)]
    assert bench.rows() == rows


@each_database
def test_each_failed_attempt_is_rolled_back(db, dialect):
    bench = db(dialect)
    bench.run("steps: [{name: s, sql: insert into t values (1); select * from absent, retry: {attempts: 2, delay: 0}}]")
    assert (tasks(bench), bench.rows()) == ([("rolled_back", 0)] * 2, [])


def test_a_write_that_may_have_escaped_a_rollback_is_unknown(db):
    bench = db("mariadb")
    bench.query("create procedure publish() commit")
    bench.script("insert into t values (1); call publish(); select * from absent")
    assert (tasks(bench), bench.rows()) in (([("unknown", None)], [1]), ([("done", 1)], [1]))
