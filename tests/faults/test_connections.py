"""Connections that break, and servers that are away."""

from signal import SIGKILL

import pytest
from support.proxy import Proxy
from support.workbench import gate, until

from loadplan import RefusedError

INSERT = "insert into t values (1)"
COMMIT = {"postgresql": "commit\0", "mariadb": "commit and no chain"}  # the word alone is in other statements too
RETRIED = "steps: [{run: s, retry: {attempts: 3, delay: 0}}]"
SLEEPERS = "select 1 from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'"
each_server = pytest.mark.parametrize("dialect", ["postgresql", "mariadb"])


@pytest.fixture
def proxy(db, dialect):
    bench = db(dialect)
    bench.write("scenarios/s.sql", INSERT)
    with Proxy(bench.url) as proxy:
        bench.reconnect(url=proxy.url)
        yield proxy


@each_server
@pytest.mark.parametrize(("fate", "attempts"), [("answered", 1), ("dropped", 2)])
def test_a_connection_lost_at_commit_doubles_nothing(bench, proxy, fate, attempts):
    proxy.cut(COMMIT[bench.dialect], fate)
    step = bench.run(RETRIED).step("s")
    assert (step.status, step.attempts, step.inserts, bench.rows(), proxy.cuts) == ("done", attempts, 1, [1], [])


@each_server
def test_a_retry_goes_on_after_a_commit_whose_answer_was_lost(bench, proxy):
    bench.write("scenarios/s.sql", f"begin; {INSERT}; commit; begin; insert into t values (2); commit")
    proxy.cut(COMMIT[bench.dialect], "answered")
    assert (bench.run(RETRIED).error, bench.rows(), proxy.cuts) == (None, [1, 2], [])


@each_server
def test_without_receipts_a_lost_commit_is_not_retried(bench, proxy):
    bench.reconnect(url=proxy.url, receipts=False)
    proxy.cut(COMMIT[bench.dialect], "answered")
    step = bench.run(RETRIED).step("s")
    assert (step.return_code, step.attempts, bench.rows()) == ("UNKNOWN_OUTCOME", 1, [1])


@each_server
@pytest.mark.parametrize("moment", ["before target", "after target"])
def test_a_server_that_is_down_at_recovery_is_asked_by_a_later_restart(bench, proxy, crash, moment):
    crash(moment, INSERT)
    proxy.is_down = True
    assert bench.project.status().step("s").return_code == "UNKNOWN_OUTCOME"
    with pytest.raises(RefusedError, match="may have committed"):
        bench.project.restart("p")
    with pytest.raises(RefusedError, match="some of its work"):
        bench.run()
    proxy.is_down = False
    assert (bench.project.restart("p").status, bench.rows()) == ("done", [1])


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_recovery_keeps_the_receipt_of_a_step_that_had_already_ended_in_doubt(bench, proxy):
    bench.write("scenarios/slow.sql", "insert into t select 2 from pg_sleep(600)")
    bench.plan(f"""
        steps:
          - parallel:
              - {{run: slow}}
              - serial: [{{name: gate, shell: "{gate("go")}"}}, {{run: s}}]
        """)
    runner = bench.start("run", "p")
    until(lambda: bench.query(SLEEPERS))
    proxy.cut(COMMIT[bench.dialect], "answered", then_down=True)
    bench.write("go", "")
    until(lambda: "lost its connection" in (bench.project.status().step("s").reason or ""))
    bench.project.stop("p")
    bench.wait_for("s", "error")
    runner.send_signal(SIGKILL)
    runner.wait()
    proxy.is_down = False
    bench.write("scenarios/slow.sql", "insert into t values (2)")
    assert (bench.project.restart("p").status, bench.rows()) == ("done", [1, 2])


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_a_statement_behind_a_lost_connection_is_ended_before_a_restart(bench, proxy):
    bench.write("scenarios/s.sql", f"do $$ begin perform pg_sleep(600); {INSERT}; commit; end $$")
    proxy.cut("pg_sleep", "sent")
    assert bench.run(RETRIED).return_code == "UNKNOWN_OUTCOME"
    until(lambda: bench.query(SLEEPERS))
    bench.write("scenarios/s.sql", "insert into t select count(*) from pg_stat_activity where wait_event = 'PgSleep'")
    assert (bench.project.restart("p").status, bench.rows()) == ("done", [0])


@pytest.mark.parametrize("is_down", [False, True])
@pytest.mark.parametrize("dialect", ["postgresql"])
def test_the_statement_of_a_dead_runner_is_ended_before_a_restart(bench, proxy, is_down):
    unwatched = "set client_connection_check_interval = 0"  # or the server would end it by itself
    bench.write("scenarios/s.sql", f"{unwatched}; do $$ begin perform pg_sleep(600); {INSERT}; commit; end $$")
    runner = bench.start("run", "s")
    until(lambda: bench.query(SLEEPERS))
    runner.kill()
    runner.wait()
    proxy.is_down = is_down
    assert bench.project.status().step("s").return_code == "UNKNOWN_OUTCOME"
    assert bool(bench.query(SLEEPERS)) == is_down
    proxy.is_down = False
    bench.write("scenarios/s.sql", INSERT)
    assert (bench.project.restart("s").status, bench.query(SLEEPERS), bench.rows()) == ("done", [], [1])
