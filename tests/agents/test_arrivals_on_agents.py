"""Rows that arrive between a loader and its clean-up, when either of them runs on an agent."""

import pytest
from support.increments import choose

PLAN = """
steps:
  - {name: load, FIRST sql: insert into fact select n from src where n not in (select n from fact)}
  - {name: check, shell: test -e HERE/fixed, reads: [], writes: []}
  - {name: clear, SECOND sql: delete from src}
"""
AGENT = "agent: one,"


@pytest.mark.parametrize(("first", "second"), [(AGENT, AGENT), (AGENT, ""), ("", AGENT)])
@pytest.mark.parametrize("arrives", [True, False])
def test_a_restart_is_held_only_if_rows_have_arrived(fleet, first, second, arrives):
    bench = fleet.bench
    bench.query("create table src (n int)", "create table fact (n int)", "insert into src values (1), (2)")
    fleet.start("a", limit=1)
    assert fleet.run(PLAN.replace("FIRST", first).replace("SECOND", second)).step("check").status == "error"
    bench.write("fixed", "")
    if arrives:
        bench.query("insert into src values (3)")
        error = bench.project.restart(1).step("clear").error
        assert "src has gained 1 row since load read it" in error
        choose(bench, error, "run load again")
    else:
        assert bench.project.restart(1).status == "done"
    assert bench.column("select n from fact order by n") == ([1, 2, 3] if arrives else [1, 2])
    assert bench.column("select n from src") == []


def test_a_step_on_an_agent_does_not_set_a_watermark_table_back(fleet):
    bench = fleet.bench
    bench.query(*(f"create table {name} (n int)" for name in ("src", "fact", "marks")))
    bench.query("insert into src values (1), (2)", "insert into marks values (0)")
    fleet.start("a", limit=1)
    plan = """
steps:
  - {name: load, sql: insert into fact select n from src where n > (select n from marks)}
  - {name: move, agent: one, sql: update marks set n = (select max(n) from src)}
"""
    assert fleet.run(plan).status == "done"
    bench.query("delete from src where n = 2")
    assert "back from 2 to 1" in fleet.run(plan).step("move").error
    assert bench.project.restart(2, force=True).status == "warning"
    assert bench.column("select n from marks") == [2]


def test_a_step_on_an_agent_does_not_double_rows(fleet):
    bench = fleet.bench
    bench.query(*(f"create table {name} (n int)" for name in ("src", "fact", "marks")))
    bench.query("insert into src values (1), (2)", "insert into marks values (0)", "insert into fact values (1)")
    fleet.start("a", limit=1)
    plan = """
steps:
  - {name: load, agent: one, sql: insert into fact select n from src where n > (select n from marks)}
  - {name: move, sql: update marks set n = (select max(n) from src)}
"""
    assert fleet.run(plan).step("load").return_code == "DOUBLED_ROWS"
    assert bench.column("select n from fact") == [1]
