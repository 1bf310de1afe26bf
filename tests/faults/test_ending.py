"""Work that is blocked on a lock, or prints without end."""

import tracemalloc
from contextlib import closing

import pytest
from support.workbench import until

LOCKS = {
    "postgresql": ["begin", "lock table t"],
    "postgresql receipts": ["begin", "lock table _loadplan.receipts"],
    "mariadb": ["lock tables t write"],
    "sqlite": ["begin immediate"],
}
WAITERS = {
    "postgresql": "select 1 from pg_locks where not granted",
    "mariadb": "select 1 from information_schema.processlist where state like 'Waiting for table%'",
}


@pytest.mark.parametrize("how", ["TIMEOUT", "STOPPED"])
@pytest.mark.parametrize("lock", LOCKS)
def test_a_blocked_statement_has_ended_when_that_is_reported(db, lock, how):
    bench = db(lock.split()[0])
    bench.script("insert into t values (1)")

    def is_waiting():
        if bench.dialect == "sqlite":
            return "unlock" in (bench.project.status().step("s").reason or "")
        return bool(bench.query(WAITERS[bench.dialect]))

    # Otherwise the run itself would wait, to read the receipts before its first step.
    settings = "unfinished: ignore\n" if lock == "postgresql receipts" else ""
    with closing(bench.connect()) as rival:
        for statement in LOCKS[lock]:
            rival.cursor().execute(statement)
        if how == "TIMEOUT":
            bench.run(settings + "steps: [{run: s, timeout: 200ms}]")
        else:
            bench.plan(settings + "steps: [{run: s}]")
            runner = bench.start("run", "p")
            until(is_waiting)
            bench.project.stop("p", immediate=True)
            assert runner.wait() == 1
        assert (bench.project.status().step("s").return_code, is_waiting()) == (how, False)
    assert bench.rows() == [1]


def test_a_lock_on_the_receipts_does_not_hold_up_the_end_of_a_run(db):
    bench = db("postgresql")
    bench.write("scenarios/s.sql", "insert into t values (1)")
    with closing(bench.connect()) as rival:

        def lock_once_done(event):
            if getattr(event, "name", None) == "s" and event.status == "done":
                rival.execute("begin; lock table _loadplan.receipts")

        assert bench.run("steps: [{run: s}]", on_event=lock_once_done).status == "done"


@pytest.mark.parametrize(
    "step",
    [
        'shell: yes "the key is $key" | head -c 20000000 || true',
        "sql: copy (select repeat('the key is hunter2! ', 50) from generate_series(1, 20000)) to stdout",
    ],
    ids=["shell", "copy"],
)
def test_memory_stays_flat_however_much_a_step_prints(db, step):
    bench = db("postgresql")
    bench.plan(f"variables: {{key: {{secret: true}}}}\nsteps:\n  - name: s\n    {step}")
    tracemalloc.start()
    try:
        report = bench.run(variables={"key": "hunter2!"})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    output = bench.project.logs()[0].output
    assert (report.error, "output is capped" in output, "hunter2!" in output) == (None, True, False)
    assert peak < 10_000_000
