"""A task that a source feeds does no row twice."""

import pytest

from loadplan import RefusedError

FAILS_ONCE = "if [ $row_n = 3 ] && mkdir once; then false; fi; echo $row_n >> trace"
RETRY = "retry: {attempts: 2}"


@pytest.fixture
def fed(on):
    bench = on("sqlite", "variables: {n: {type: number}}")
    bench.query("create table s (n)", "insert into s values (1), (2), (3), (1)", "create table t (n)")

    def run(work, step=""):
        bench.write("scenarios/s.yaml", f"procedure: [{{name: a, source: {{sql: select n from s}}, {work}}}]")
        return bench.run(f"steps: [{{run: s, {step}}}]").step("s")

    bench.feed = run
    return bench


def test_a_steps_retry_goes_on_at_the_row_that_failed(fed):
    assert fed.feed(f"shell: '{FAILS_ONCE}'", RETRY).status == "done"
    assert fed.lines() == ["1", "2", "3", "1"]


def test_a_restart_asks_and_knows_rows_in_any_order(fed):
    fed.feed(f"shell: '{FAILS_ONCE}'")
    with pytest.raises(RefusedError, match="--failed-only"):
        fed.project.restart(1)
    fed.query("delete from s", "insert into s values (10), (20), (30)")
    assert "values have changed" in fed.project.restart(1, failed_only=True).error
    fed.query("delete from s", "insert into s values (4), (3), (1)")
    fed.project.restart(1, failed_only=True)
    assert fed.lines() == ["1", "2", "3", "4"]


@pytest.mark.parametrize(("task", "step"), [(RETRY, ""), ("", RETRY)])
def test_rows_done_before_a_failure_count(fed, task, step):
    code = "def f(session, row_n):\n    row_n == '3' and not os.path.exists('x') and (os.mkdir('x'), 1 / 0)\n"
    fed.write("jobs.py", f"import os\n{code}    session.count(inserts=1)")
    assert fed.feed(f"python: 'jobs:f', {task}", step).inserts == 4


@pytest.mark.parametrize(("task", "step"), [(RETRY, ""), ("", RETRY)])
def test_a_called_scenario_goes_on_inside_the_row(fed, task, step):
    add = "{name: add, sql: 'insert into t values (${n})'}"
    fed.write("scenarios/child.yaml", f"procedure: [{add}, {{name: b, shell: '{FAILS_ONCE.replace('row_', '')}'}}]")
    assert fed.feed(f"run: child, with: {{n: '${{row.n}}'}}, {task}", step).inserts == 4
    assert fed.column("select n from t") == [1, 2, 3, 1]
