"""A step on an agent commits only when its run has reviewed what the database saw."""

from support.workbench import statuses

PLAN = """
variables: {t: {default: t}}
steps:
  - graph:
      - {name: reader, agent: one, reads: [], writes: [], sql: 'insert into copy select count(*) from ${t:name}' NEEDS}
      - {name: writer, agent: two, reads: [], writes: [], sql: 'insert into ${t:name} values (1)'}
"""


def test_steps_on_two_agents_that_both_hide_a_table(fleet):
    bench = fleet.bench
    bench.query("create table t (n int)", "create table copy (n int)")
    fleet.start("a", "b")
    report = fleet.run(PLAN.replace("NEEDS", ""), jobs=1)
    assert statuses(report) == {"reader": "done", "writer": "error"}
    assert "Add 'needs: [writer]' to the step reader." in report.error
    assert bench.column("select n from t") == []
    assert fleet.run(PLAN.replace("NEEDS", ", needs: [writer]"), fresh=True).status == "done"
    assert bench.column("select n from copy order by n") == [0, 1]
