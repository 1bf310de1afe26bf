"""Work that no receipt can speak for."""

import pytest
from support.proxy import Proxy
from support.workbench import is_alive, statuses, until

from loadplan import RefusedError

STUBBORN = "trap '' TERM; setsid sleep 600 & echo $$ $! > pids.new; mv pids.new pids; sleep 600"
FUNCTION = """
import os, pathlib, subprocess, time

def main():
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    pathlib.Path("pids.new").write_text(f"{os.getpid()} {child.pid}")
    os.rename("pids.new", "pids")
    time.sleep(600)
"""


@pytest.mark.parametrize(("file", "text"), [("s.sh", STUBBORN), ("s.py", FUNCTION)], ids=["shell", "python"])
def test_a_process_is_ended_and_only_a_person_repeats_it(bench, monkeypatch, file, text):
    monkeypatch.setattr("loadplan.scenarios.processes.GRACE_SECONDS", 0.1)
    bench.write(f"scenarios/{file}", text)
    bench.plan("unfinished: resume\nsteps: [{run: s, retry: {attempts: 3}, on_error: ignore}]")
    runner = bench.start("run", "p")
    pids = until(lambda: bench.lines("pids"))[0].split()
    runner.kill()
    runner.wait()
    assert bench.project.status().step("s").return_code == "UNKNOWN_OUTCOME"
    assert [is_alive(pid) for pid in pids] == [False, False]
    with pytest.raises(RefusedError, match="a new run would repeat"):
        bench.run()


def test_receipts_switched_off(db, crash):
    bench = db("duckdb", receipts=False)
    crash("after target", "insert into t values (1)")
    step = bench.project.status().step("s")
    assert (step.return_code, "receipts: false" in step.error) == ("UNKNOWN_OUTCOME", True)
    assert bench.column("select table_name from duckdb_tables()") == ["t"]


@pytest.mark.parametrize(
    "steps",
    [
        "{run: s, retry: {attempts: 3, delay: 0}}",
        "{run: s, on_error: ignore}",
        "{parallel: [{run: s}], max_errors: 5}",
        "{serial: [{run: s}], retry: {attempts: 3, delay: 0}, on_error: ignore}",
    ],
)
def test_nothing_absorbs_an_unknown_outcome(db, steps):
    bench = db("postgresql")
    bench.write("scenarios/s.sql", "do $$ begin insert into t values (1); commit; end $$")
    with Proxy(bench.url) as proxy:
        bench.reconnect(url=proxy.url)
        proxy.cut("insert into t", "answered")
        report = bench.run(f"steps: [{steps}, {{name: next, sql: insert into t values (2)}}]")
    assert (report.status, report.return_code, bench.rows()) == ("error", "UNKNOWN_OUTCOME", [1])
    assert statuses(report) == {"s": "error", "next": "not_run"}
