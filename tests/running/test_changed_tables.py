"""Tables that something outside loadplan changes between a failed run and its restart."""

import shlex

import pytest
from support.workbench import gate

from loadplan import RefusedError

CHECK = "{name: check, sql: select * from late}"
KEPT = """
variables:
  lo: {type: number, default: 0, keep: latest}
  hi: {type: number, refresh: select max(id) from src}
refresh: [hi]
steps: [STEPS, {name: advance, set: {lo: "${hi}"}, serial: []}]
"""
NEW = "select id from src where id > ${lo} and id <= ${hi}"
STAGE = f'{{name: stage, sql: "delete from stg; insert into stg {NEW}"}}'
LOAD = "{name: load, sql: insert into tgt select id from stg}"
APPEND = f'{{name: load, sql: "insert into tgt {NEW}"}}'
BOUND = """
variables:
  lo: {type: number, default: 0, refresh: select max(id) from tgt}
refresh: [lo]
steps: [STEPS]
"""
ABOVE = '{name: load, sql: "insert into tgt select id from src where id > ${lo}"}'
STAGE_ABOVE = '{name: stage, sql: "delete from stg; insert into stg select id from src where id > ${lo}"}'


def fail_second_night(bench, plan, steps, new="(3), (4)"):
    bench.query(*(f"create table if not exists {name} (id int)" for name in ("src", "stg", "tgt", "late")))
    bench.query("insert into src values (1), (2)")
    assert bench.run(plan.replace("STEPS", ", ".join(steps))).status == "done"
    bench.query(f"insert into src values {new}", "drop table late")
    assert bench.run().status == "error"
    bench.query("create table late (id int)")


def ids(bench):
    return bench.column("select id from tgt order by id")


def suggestions(bench, **options):
    with pytest.raises(RefusedError) as caught:
        bench.project.restart(2, **options)
    return [shlex.split(line, comments=True)[1:] for line in str(caught.value).splitlines()[1:]]


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql", "mariadb"])
def test_an_emptied_staging_table_is_filled_again(on, dialect):
    fail_second_night(bench := on(dialect), KEPT, [STAGE, CHECK, LOAD])
    bench.query("delete from stg")
    bench.cli(*suggestions(bench)[0])
    assert ids(bench) == [1, 2, 3, 4]


def test_an_unlogged_table_is_filled_again_after_the_server_crashed(on, postgresql):
    bench = on("postgresql")
    bench.query("create unlogged table stg (id int)")
    fail_second_night(bench, KEPT, [STAGE, CHECK, LOAD], new="(3)")
    postgresql.stop()
    postgresql.start()
    bench.cli("restart", "2", code=3)
    bench.cli("restart", "2", "--redo", "stage")
    assert ids(bench) == [1, 2, 3]


@pytest.mark.parametrize("stage", [STAGE, f'{{name: stage, sql: "create or replace table stg as {NEW}"}}'])
def test_an_emptied_table_is_noticed_although_the_runner_died(on, stage):
    bench = on("duckdb")
    bench.query(*(f"create table {name} (id int)" for name in ("src", "stg", "tgt")), "insert into src values (1), (2)")
    bench.plan(KEPT.replace("STEPS", f"{stage}, {{name: pause, shell: '{gate('pause')}'}}, {LOAD}"))
    runner = bench.start("run", "p")
    bench.reach("pause")
    runner.kill()
    runner.wait()
    bench.query("delete from stg")
    with pytest.raises(RefusedError, match="stg is empty now"):
        bench.project.restart(1)


def test_an_append_whose_rows_are_gone_runs_again(on):
    fail_second_night(bench := on("duckdb"), KEPT, [APPEND, CHECK])
    bench.query("delete from tgt where id > 2")
    assert suggestions(bench)[0] == ["restart", "2", "--redo", "load"]
    bench.cli(*suggestions(bench, redo=["load"])[0])
    assert ids(bench) == [1, 2, 3, 4]


def test_a_redo_of_the_append_does_not_pass_over_its_emptied_source(on):
    fail_second_night(bench := on("sqlite"), KEPT, [STAGE, LOAD, CHECK])
    bench.query("delete from tgt where id > 2", "delete from stg")
    bench.cli(*suggestions(bench, redo=["load"])[0], "--force")
    assert ids(bench) == [1, 2, 3, 4]


@pytest.mark.parametrize("steps", [[CHECK, ABOVE], [STAGE_ABOVE, CHECK, LOAD]])
@pytest.mark.parametrize("change", ["insert into tgt values (3)", "delete from tgt where id = 2"])
def test_a_bound_whose_table_has_moved_is_refreshed_again(on, steps, change):
    fail_second_night(bench := on("sqlite"), BOUND, steps)
    began = bench.json("status", "2")["load_timestamp"]
    bench.query(change)
    bench.cli(*suggestions(bench)[0])
    assert ids(bench) == [1, 2, 3, 4]
    assert bench.json("status", "2")["load_timestamp"] == began


@pytest.mark.parametrize(
    ("plan", "steps", "change", "expected"),
    [
        (KEPT, [STAGE, CHECK, LOAD], "delete from stg where id = 4", [1, 2, 3]),
        (KEPT, [STAGE, CHECK, LOAD], "update stg set id = 0 where id = 4", [0, 1, 2, 3]),
        (KEPT, [STAGE, CHECK, LOAD], "insert into src values (5)", [1, 2, 3, 4]),
        (KEPT, [STAGE, LOAD, CHECK], "delete from stg", [1, 2, 3, 4]),
        (KEPT, [APPEND, CHECK], "delete from tgt where id = 4", [1, 2, 3]),
        (BOUND, [CHECK, ABOVE], "delete from tgt where id = 1", [2, 3, 4]),
        (BOUND, [ABOVE, CHECK], "insert into src values (5)", [1, 2, 3, 4]),
    ],
)
def test_other_changes_hold_nothing_up(on, plan, steps, change, expected):
    fail_second_night(bench := on("sqlite"), plan, steps)
    bench.query(change)
    assert (bench.project.restart(2).status, ids(bench)) == ("done", expected)


def test_the_only_staged_row_may_be_deleted_if_its_reader_failed(on):
    load = "{name: load, sql: insert into tgt select id from stg where not exists (select 1 from late)}"
    fail_second_night(bench := on("sqlite"), KEPT, [STAGE, load], new="(3)")
    bench.query("delete from stg")
    assert (bench.project.restart(2).status, ids(bench)) == ("done", [1, 2])


def test_a_purge_of_old_rows_can_be_accepted(on):
    fail_second_night(bench := on("sqlite"), KEPT, [APPEND, CHECK])
    bench.query("delete from tgt where id <= 2")
    bench.cli(*suggestions(bench)[1])
    assert ids(bench) == [3, 4]


@pytest.mark.parametrize(("condition", "is_refused"), [("id > 2", True), ("id > 9", False)])
def test_staged_rows_that_another_instance_has_deleted_are_missed(on, condition, is_refused):
    fail_second_night(bench := on("sqlite"), KEPT, [STAGE, CHECK, LOAD])
    bench.write("plans/tidy.yaml", f"unfinished: ignore\nsteps: [{{name: t, sql: delete from stg where {condition}}}]")
    assert bench.project.run("tidy").status == "done"
    bench.cli(*(suggestions(bench)[0] if is_refused else ["restart", "2"]))
    assert ids(bench) == [1, 2, 3, 4]


@pytest.mark.parametrize(("choice", "expected"), [(0, [1, 2, 3, 4, 5, 6]), (1, [1, 2, 3, 4])])
def test_staged_rows_that_are_deleted_in_part_are_missed(on, choice, expected):
    fail_second_night(bench := on("sqlite"), KEPT, [STAGE, CHECK, LOAD], new="(3), (4), (5), (6)")
    bench.query("delete from stg where id > 4")
    bench.cli(*suggestions(bench)[choice])
    assert ids(bench) == expected


def test_staged_rows_may_be_deleted_in_part_if_their_reader_failed(on):
    load = "{name: load, sql: insert into tgt select id from stg where not exists (select 1 from late)}"
    fail_second_night(bench := on("sqlite"), KEPT, [STAGE, load], new="(3), (4), (5), (6)")
    bench.query("delete from stg where id > 4")
    assert "stg has lost 2 rows since stage added 4" in str(bench.cli("restart", "2"))
    assert ids(bench) == [1, 2, 3, 4]
