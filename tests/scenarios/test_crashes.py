"""A package with a procedure inside, killed before and after each of its commits."""

from itertools import count
from signal import SIGKILL

import pytest
from support.launcher import Launch

SETTINGS = "variables: {n: {type: number, default: 0, keep: latest}}"
INNER = """
procedure:
  - {name: one, sql: "insert into t values (${n} * 10 + 1); commit; insert into t values (${n} * 10 + 2); commit"}
  - {name: two, source: {sql: select 3 as k}, sql: "insert into t values (${n} * 10 + ${row.k})"}
"""
OUTER = """
package:
  - {name: next, increment: n}
  - {run: inner}
  - {name: more, evaluate: n, less_than: 2, on_true: next}
"""


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_each_row_arrives_once_and_the_kept_value_moves(on, dialect):
    bench = on(dialect, SETTINGS)
    bench.write("scenarios/inner.yaml", INNER)
    bench.write("scenarios/s.yaml", OUTER)
    for point in count(1):
        bench.query("drop table if exists t", "create table t (n int)")
        launch = Launch(bench.folder, "run", "s", "--var", "n=0", trap=(point, SIGKILL))
        if launch.wait() == 0:
            break
        if any(run.status == "error" for run in bench.project.runs(limit=1)):
            assert bench.project.restart("s", failed_only=True).status == "done"
        if rows := bench.column("select n from t order by n"):
            assert rows == [11, 12, 13, 21, 22, 23], launch.points
            kept = bench.project.sql("select value, instance_id from v_variables")
            assert kept == [{"value": "2", "instance_id": bench.project.status().instance}]
        else:
            assert "before target" not in launch.points
    assert point > 24


@pytest.mark.parametrize(("failing", "kept"), [("echo $n; false", []), ("false", [{"value": "5"}])])
def test_a_crash_does_not_move_a_kept_value_past_an_ignored_loader(on, failing, kept):
    bench = on("sqlite", SETTINGS)
    bench.query("create table t (n int)")
    bench.plan(f"""
        steps:
          - {{name: load, shell: "{failing}", on_error: ignore}}
          - {{name: advance, set: {{n: 5}}, sql: insert into t values (1)}}
    """)
    # Only the target's commits are counted: how many the repository gets depends on how long the shell step takes.
    for commit in count(1):
        launch = Launch(bench.folder, "run", "p", "--fresh", trap=(("after target", commit), SIGKILL))
        assert launch.wait() == -SIGKILL, launch.output
        if bench.column("select n from t"):
            break
    assert "receipt" in bench.project.status("p").step("advance").reason
    assert bench.project.restart("p").status == "done"
    assert (bench.project.sql("select value from v_variables"), bench.column("select n from t")) == (kept, [1])
