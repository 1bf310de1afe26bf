"""An unfinished instance whose plan or kept value has been changed since."""

import shlex

import pytest

from loadplan import RefusedError

PLAN = """
steps:
  - {name: stage, sql: "delete from stg; insert into stg select id from src where id > (select hi from wm)"}
  - {name: load, sql: insert into tgt select id from stg}
  - {name: check, sql: select * from late}
  - {name: move, sql: "update wm set hi = coalesce((select max(id) from stg), hi)"}
"""
MOVE = "update wm set hi = coalesce((select max(id) from stg), hi)"
KEPT = """
variables:
  lo: {type: number, default: 0, keep: latest}
  hi: {type: number, refresh: select max(id) from src}
refresh: [hi]
steps:
  - {name: load, sql: "insert into tgt select id from src where id > ${lo} and id <= ${hi}"}
  - {name: check, sql: select * from late}
  - {name: advance, set: {lo: "${hi}"}, serial: []}
"""


def fail(bench, plan):
    bench.query(*(f"create table {name} (id int)" for name in ("src", "stg", "tgt")), "create table wm (hi int)")
    bench.query("insert into src values (1)", "insert into wm values (0)")
    assert bench.run(plan).status == "error"
    bench.query("create table late (id int)", "insert into src values (2)")


def ids(bench):
    return bench.column("select id from tgt order by id")


@pytest.mark.parametrize("keeps_name", [False, True])
def test_a_plan_that_was_renamed_and_edited_is_judged_by_its_stored_steps(on, keeps_name):
    fail(bench := on("sqlite"), PLAN)
    bench.plan(PLAN.replace("select id from stg", "select stg.id from stg"), "renamed")
    (bench.folder / "plans/p.yaml").unlink()
    if keeps_name:
        bench.plan("steps: [{name: other, sql: select 1}]")
    assert "deleted from tgt what load added" in str(bench.cli("abandon", "1", code=3))
    bench.query("delete from tgt")
    bench.cli("abandon", "1", "--force")
    assert (bench.project.run("renamed").status, ids(bench)) == ("done", [1, 2])


def test_abandoning_needs_force_if_the_code_of_a_remaining_step_is_gone(on):
    (bench := on("sqlite")).write("scenarios/move.sql", MOVE)
    fail(bench, PLAN.replace(f'sql: "{MOVE}"', "run: move"))
    for file in ("plans/p.yaml", "scenarios/move.sql"):
        (bench.folder / file).unlink()
    assert "cannot tell" in str(bench.cli("abandon", "1", code=3))
    bench.cli("abandon", "1", "--force")


def test_a_removed_plan_that_has_only_staged_rows_is_abandoned(on):
    fail(bench := on("sqlite"), PLAN.replace("tgt select id from stg", "tgt select id from stg cross join late"))
    (bench.folder / "plans/p.yaml").unlink()
    bench.cli("abandon", "1")


@pytest.mark.parametrize("choice", [0, 1])
def test_each_suggestion_works_after_the_kept_value_was_set(on, choice):
    fail(bench := on("sqlite"), KEPT)
    bench.cli("variables", "set", "lo=1")
    with pytest.raises(RefusedError, match="has moved 'lo' to 1") as caught:
        bench.run()
    lines = str(caught.value).splitlines()[1:]
    assert len(lines) == 2
    bench.cli(*shlex.split(lines[choice], comments=True)[1:])
    assert (bench.run().status, ids(bench)) == ("done", [1, 2])
