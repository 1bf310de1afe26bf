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
    assert suggestions(bench)[0] == ["restart", "2", "--redo", "load", "--force"]
    bench.cli(*suggestions(bench)[0])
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


MARK = "steps: [STEPS]"
STAGE_NEW = "delete from stg; insert into stg select id from src where id > (select hi from wm)"
STAGE_BY_MARK = f'{{name: stage, sql: "{STAGE_NEW}"}}'
MOVE = '{name: move, sql: "update wm set hi = coalesce((select max(id) from stg), hi)"}'
LATE_REFRESH = """
variables: {lo: {type: number, default: 0, keep: latest, refresh: select max(id) from stg}}
steps: [STEPS, {name: move, refresh: [lo], serial: []}]
"""
STAGE_ALL = '{name: stage, sql: "delete from stg; insert into stg select id from src"}'
CLEAN = '{name: clean, sql: "delete from src where id in (select id from stg)"}'
FAILING_LOAD = "{name: load, sql: insert into tgt select id from stg where not exists (select 1 from late)}"


def with_watermark(bench):
    bench.query("create table wm (hi int)", "insert into wm values (0)", "create table other (id int)")
    return bench


@pytest.mark.parametrize(
    ("plan", "steps"),
    [
        (MARK, [STAGE_BY_MARK, LOAD, CHECK, MOVE]),
        (LATE_REFRESH, [STAGE_ABOVE, LOAD, CHECK]),
        (MARK, [STAGE_ALL, LOAD, CHECK, CLEAN]),
    ],
    ids=["watermark table", "kept value", "clean-up"],
)
@pytest.mark.parametrize("change", ["delete from stg", "insert into stg values (5)", "update stg set id = id + 1"])
def test_a_staging_table_that_changed_after_its_loader_cannot_be_accepted(on, plan, steps, change):
    fail_second_night(bench := with_watermark(on("sqlite")), plan, steps)
    bench.query("insert into src values (5)", change)
    assert suggestions(bench) == [["restart", "2", "--redo", "stage", "--force"], ["restart", "2", "--force"]]
    assert suggestions(bench, accept=["changed_tables"])
    confirmed = suggestions(bench, redo=["stage"])[0]
    bench.query("delete from tgt where id > 2")
    bench.cli(*confirmed)
    bench.query("insert into src values (6)")
    assert (bench.run().status, ids(bench)) == ("done", [1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize(
    ("first", "change", "expected"),
    [
        ("insert into other select id from stg", "delete from stg where id = 3", [1, 2, 4]),
        ("insert into other select count(*) from stg", "delete from stg where id = 4", [1, 2, 3]),
        ("insert into other select id from stg except select id from other", "delete from stg where id = 4", [1, 2, 3]),
    ],
)
def test_a_bad_row_may_be_deleted_although_another_step_has_read_it(on, first, change, expected):
    steps = [STAGE_BY_MARK, f'{{name: first, sql: "{first}"}}', FAILING_LOAD, MOVE]
    fail_second_night(bench := with_watermark(on("sqlite")), MARK, steps)
    bench.query(change)
    assert (bench.project.restart(2).status, ids(bench)) == ("done", expected)


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql", "mariadb"])
@pytest.mark.parametrize("steps", [[CHECK, APPEND], [STAGE, CHECK, LOAD]], ids=["direct", "staged"])
def test_a_loader_that_was_run_by_hand_is_marked_done(on, dialect, steps):
    fail_second_night(bench := on(dialect), KEPT, steps)
    bench.query("insert into tgt values (3), (4)")
    bench.cli(*suggestions(bench)[0])
    assert (bench.project.restart(2).status, ids(bench)) == ("done", [1, 2, 3, 4])


def test_a_purge_does_not_hide_a_load_by_hand(on):
    fail_second_night(bench := on("duckdb"), KEPT, [STAGE, CHECK, LOAD])
    bench.query("insert into tgt values (3), (4)", "delete from tgt where id <= 2")
    assert suggestions(bench)[0] == ["mark-done", "2", "load", "--force"]


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql", "mariadb"])
def test_a_target_that_was_created_and_loaded_by_hand_is_noticed(on, dialect):
    (bench := on(dialect)).query("create table src (id int)", "insert into src values (1)")
    assert bench.run("steps: [{name: load, sql: insert into tgt select id from src}]").status == "error"
    bench.query("create table tgt as select id from src")
    with pytest.raises(RefusedError, match="tgt has gained 1 row"):
        bench.project.restart(1)


def test_the_rows_of_others_in_a_target_can_be_accepted(on):
    fail_second_night(bench := on("sqlite"), KEPT, [CHECK, APPEND])
    bench.query("insert into tgt values (0)")
    bench.cli(*suggestions(bench)[1])
    assert ids(bench) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("ignored", "sql"),
    [
        ("", "insert into other values (1)"),
        ("", "insert into other select count(*) from tgt"),
        ("", "insert into other select id from tgt where id not in (select id from other)"),
        ("", "delete from other; insert into other select id from tgt"),
        ("other", "insert into other select id from tgt"),
    ],
)
def test_a_log_or_a_table_that_gets_no_row_twice_may_grow(on, ignored, sql):
    note = f'{{name: notes, ignore_tables: [{ignored}], serial: [{{name: note, sql: "{sql}"}}]}}'
    fail_second_night(bench := with_watermark(on("sqlite")), KEPT, [CHECK, APPEND, note])
    bench.query("insert into other values (9)")
    assert (bench.project.restart(2).status, ids(bench)) == ("done", [1, 2, 3, 4])


def test_another_plan_may_append_to_the_target(on):
    fail_second_night(bench := on("sqlite"), KEPT, [CHECK, APPEND])
    bench.write("plans/more.yaml", "steps: [{name: more, sql: insert into tgt values (0)}]")
    assert bench.project.run("more").status == "done"
    assert (bench.project.restart(2).status, ids(bench)) == ("done", [0, 1, 2, 3, 4])


RELOAD = '{name: reload, sql: "delete from stg; insert into stg select 9"}'


def offers_after_another_plan(bench, steps, command):
    bench.write("plans/other.yaml", f"unfinished: ignore\nsteps: [{steps}]")
    bench.project.run("other")
    with pytest.raises(RefusedError) as caught:
        bench.project.run("p") if command == "run" else bench.project.restart(2)
    return str(caught.value).splitlines()[1:]


def follow(bench, line):
    if "deleted from tgt what load wrote" in line:
        bench.query("delete from tgt where id > 2")
    bench.cli(*shlex.split(line, comments=True)[1:])


@pytest.mark.parametrize("command", ["run", "restart"])
@pytest.mark.parametrize("other", [RELOAD, STAGE_BY_MARK], ids=["other code", "same code"])
@pytest.mark.parametrize("steps", [[CHECK, LOAD, MOVE], [LOAD, CHECK, MOVE]], ids=["staged", "loaded"])
def test_the_restart_that_is_offered_after_another_plan_has_staged_is_accepted(on, steps, other, command):
    fail_second_night(bench := with_watermark(on("sqlite")), MARK, [STAGE_BY_MARK, *steps])
    follow(bench, offers_after_another_plan(bench, other, command)[0])
    assert (bench.run().status, ids(bench)) == ("done", [1, 2, 3, 4])


@pytest.mark.parametrize("steps", [[CHECK, LOAD, MOVE], [LOAD, CHECK, MOVE]], ids=["staged", "loaded"])
def test_another_plan_that_has_yet_to_load_its_staged_rows_is_finished_first(on, steps):
    fail_second_night(bench := with_watermark(on("sqlite")), MARK, [STAGE_BY_MARK, *steps])
    unload = "{name: unload, sql: insert into other select id from stg where not exists (select 1 from gate)}"
    first = offers_after_another_plan(bench, f"{RELOAD}, {unload}", "restart")[0]
    bench.query("create table gate (id int)")
    follow(bench, first)
    with pytest.raises(RefusedError) as caught:
        bench.project.restart(2)
    follow(bench, str(caught.value).splitlines()[1])
    assert (ids(bench), bench.column("select id from other")) == ([1, 2, 3, 4], [9])


MARK_LOADED = '{name: mark, sql: "update src set id = -id where id in (select id from stg)"}'
STAGE_UNMARKED = '{name: stage, sql: "delete from stg; insert into stg select id from src where id > 0"}'


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql", "mariadb"])
def test_a_loaded_key_that_was_changed_would_stay_in_the_source(on, dialect):
    fail_second_night(bench := on(dialect), MARK, [STAGE_ALL, LOAD, CHECK, CLEAN])
    bench.query("update stg set id = 0 where id = 3")
    assert suggestions(bench) == [["restart", "2", "--redo", "stage", "--force"], ["restart", "2", "--force"]]
    bench.query("update stg set id = 3 where id = 0")
    assert (bench.project.restart(2).status, bench.run().status, ids(bench)) == ("done", "done", [1, 2, 3, 4])


def test_a_clean_up_does_not_go_by_the_rows_that_another_plan_has_staged(on):
    fail_second_night(bench := on("sqlite"), MARK, [STAGE_ALL, LOAD, CHECK, CLEAN])
    follow(bench, offers_after_another_plan(bench, RELOAD, "restart")[0])
    assert (bench.run().status, ids(bench)) == ("done", [1, 2, 3, 4])


def test_a_deleted_row_that_another_loader_has_appended_must_leave_the_source_too(on):
    first = "{name: first, sql: insert into other select id from stg}"
    fail_second_night(bench := with_watermark(on("sqlite")), MARK, [STAGE_ALL, first, FAILING_LOAD, CLEAN])
    bench.query("delete from stg where id = 3")
    confirmed = suggestions(bench)[-1]
    bench.query("delete from src where id = 3")
    bench.cli(*confirmed)
    assert (bench.run().status, ids(bench)) == ("done", [1, 2, 4])
    assert bench.column("select id from other order by id") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("plan", "steps", "old", "new"),
    [
        (MARK, [STAGE_BY_MARK, FAILING_LOAD, MOVE], 4, 40),
        (MARK, [STAGE_BY_MARK, FAILING_LOAD, MOVE], 4, 0),
        (LATE_REFRESH, [STAGE_ABOVE, FAILING_LOAD], 3, 40),
        (MARK, [STAGE_ALL, FAILING_LOAD, CLEAN], 3, 0),
        (MARK, [STAGE_UNMARKED, FAILING_LOAD, MARK_LOADED], 3, 7),
    ],
)
@pytest.mark.parametrize("choice", ["stage again", "accept"])
def test_a_corrected_key_or_highest_value_has_to_match_the_source(on, plan, steps, old, new, choice):
    fail_second_night(bench := with_watermark(on("sqlite")), plan, steps)
    bench.query(f"update stg set id = {new} where id = {old}")
    redo, accept = suggestions(bench)
    if choice == "accept":
        bench.query(f"update src set id = {new} where id = {old}")
    bench.cli(*(accept if choice == "accept" else redo))
    expected = sorted({1, 2, 3, 4, new} - {old}) if choice == "accept" else [1, 2, 3, 4]
    assert (bench.run().status, ids(bench)) == ("done", expected)


@pytest.mark.parametrize("steps", [[STAGE_ALL, FAILING_LOAD, CLEAN], [STAGE_BY_MARK, FAILING_LOAD, MOVE]])
@pytest.mark.parametrize(
    ("repair", "expected"), [("update stg set v = 1", [1, 2, 3, 4]), ("delete from stg where id = 4", [1, 2, 3])]
)
def test_any_other_repair_of_a_staged_row_goes_ahead(on, steps, repair, expected):
    (bench := with_watermark(on("sqlite"))).query("create table stg (id int, v int)")
    fail_second_night(bench, MARK, [each.replace("into stg", "into stg (id)") for each in steps])
    bench.query(repair)
    assert (bench.project.restart(2).status, ids(bench)) == ("done", expected)
