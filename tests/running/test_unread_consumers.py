"""A step that changes a loader's source or watermark in a way that no query can count, judged by the loaded rows."""

import shlex
import sys

import pytest
from support.increments import choose

LOAD = "insert into fact select n from src where n not in (select n from fact)"
PENDING = LOAD + " and loaded = 0"
SINCE = LOAD + " and at_time > (select at_time from mark)"
MERGE = "merge into src using batch on true when matched and loaded = 0 then update set loaded = 1"
NOW = "update mark set at_time = now()"
CHECK = "{name: check, shell: test -e fixed, reads: [], writes: []}"
STEPS = f"steps: [{{run: load}}, {CHECK}, {{run: follow}}]"
LATEST = "variables: {latest: {type: timestamp, refresh: select localtimestamp}}\n"
KEPT = "variables: {since: {type: timestamp, default: 2020-01-01, keep: latest, refresh: select localtimestamp}}\n"
CLEAN = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript('delete from src')"


def shop(bench, load, follow, plan=STEPS):
    bench.query("create table src (n int, loaded int default 0, at_time timestamp default current_timestamp)")
    bench.query("create table fact (n int)", "create table batch (id int)", "insert into batch values (1)")
    bench.query("create table mark (at_time timestamp, changed timestamp)")
    bench.query("insert into mark (at_time) values ('2020-01-01')", "insert into src (n) values (1), (2)")
    bench.write("scenarios/load.sql", load)
    bench.write("scenarios/follow.sql", follow)
    bench.plan(plan)
    return bench


def restart(bench, change="insert into src (n) values (3)", **options):
    assert bench.run().status == "error"
    if change:
        bench.query(change)
    bench.write("fixed", "")
    return bench.project.restart(1, **options)


def loaded_after_next_run(bench):
    assert bench.project.status(1).status == bench.run().status == "done"
    return bench.column("select n from fact order by n")


CASES = [
    ("postgresql", PENDING, MERGE, STEPS),
    ("postgresql", PENDING, "update src set loaded = 1 from batch where loaded = 0", STEPS),
    ("postgresql", LOAD, "delete from src using batch where batch.id = 1", STEPS),
    ("sqlite", LOAD, "with seen as (select n from src) delete from src where n in (select n from seen)", STEPS),
    ("mariadb", LOAD, "delete from src limit 1000", STEPS),
    ("mariadb", LOAD, "delete s from src s join batch b on b.id = 1", STEPS),
    ("postgresql", SINCE, NOW, STEPS),
    ("postgresql", SINCE.replace("(select at_time", "(select max(at_time)"), "insert into mark values (now())", STEPS),
    ("postgresql", SINCE, "update mark set at_time = (select max(at_time + interval '0s') from src)", STEPS),
    (
        "postgresql",
        SINCE,
        "update mark set at_time = ${latest}",
        LATEST + STEPS.replace("run: follow", "run: follow, refresh: [latest]"),
    ),
    (
        "postgresql",
        LOAD + " and at_time > ${since}",
        "select 1",
        KEPT + STEPS.replace("run: follow", "name: follow, serial: [], refresh: [since]"),
    ),
]


@pytest.mark.parametrize(("dialect", "load", "follow", "plan"), CASES)
def test_new_rows_are_loaded_first(on, dialect, load, follow, plan):
    bench = shop(on(dialect), load, follow, plan)
    choose(bench, restart(bench).step("follow").error, "run load again")
    assert loaded_after_next_run(bench) == [1, 2, 3]


@pytest.mark.parametrize(("dialect", "load", "follow", "plan"), CASES)
def test_a_restart_goes_on_if_nothing_arrived(on, dialect, load, follow, plan):
    bench = shop(on(dialect), load, follow, plan)
    assert restart(bench, "").status == "done"
    assert loaded_after_next_run(bench) == [1, 2]


@pytest.mark.parametrize(("dialect", "load", "follow", "plan"), [each for each in CASES if each[0] == "postgresql"])
def test_rows_that_arrive_within_the_run_are_loaded_first(on, dialect, load, follow, plan):
    arrival = "insert into src (n) select 3 except select n from src"
    outside = f"{{name: outside, ignore_tables: [src], serial: [{{name: arrive, sql: {arrival}}}]}}"
    bench = shop(on(dialect), load, follow, plan.replace(CHECK, outside))
    choose(bench, bench.run().step("follow").error, "run load again")
    assert bench.project.status(1).status == "done"
    assert bench.column("select n from fact order by n") == [1, 2, 3]


def test_the_present_time_does_not_pass_a_changed_row(on):
    bench = shop(on("postgresql"), "insert into fact select n from src where at_time > (select at_time from mark)", NOW)
    assert restart(bench, "update src set n = 3, at_time = now() where n = 2").return_code == "NEW_ROWS"
    assert str(bench.column("select at_time from mark")[0]) == "2020-01-01 00:00:00"


@pytest.mark.parametrize(
    ("load", "follow"),
    [
        (PENDING, "merge into src using fact on src.n = fact.n when matched then update set loaded = 1"),
        (PENDING, "merge into src using batch on true when matched then update set at_time = now()"),
        (LOAD, "delete from src using fact where fact.n = src.n"),
        (SINCE, "update mark set at_time = ${load_timestamp}, changed = now()"),
        (LOAD, "update mark set changed = now()"),
    ],
)
def test_a_step_that_keeps_to_the_loaded_rows_is_not_held(on, load, follow):
    bench = shop(on("postgresql"), load, follow)
    assert restart(bench).status == "done"
    assert loaded_after_next_run(bench) == [1, 2, 3]


@pytest.mark.parametrize("arrives", [True, False])
def test_a_shell_clean_up(on, arrives):
    bench = shop(on("sqlite"), LOAD, "select 1", STEPS.replace("run: follow", "run: clean"))
    command = shlex.join([sys.executable, "-c", CLEAN, bench.url.removeprefix("sqlite:///")])
    bench.write("scenarios/clean.sh", f"# loadplan: {{reads: [], writes: [src]}}\n{command}")
    report = restart(bench) if arrives else restart(bench, "")
    if arrives:
        choose(bench, report.step("clean").error, "run load again")
    assert loaded_after_next_run(bench) == ([1, 2, 3] if arrives else [1, 2])
    assert bench.column("select n from src") == []


def test_a_clean_up_in_a_stored_routine(on):
    bench = shop(on("postgresql"), LOAD, "call clean()")
    bench.query("create procedure clean() language sql as $$ delete from src $$")
    choose(bench, restart(bench).step("follow").error, "run load again")
    assert loaded_after_next_run(bench) == [1, 2, 3]


@pytest.mark.parametrize("arrives", [True, False])
@pytest.mark.parametrize(("load", "follow"), [(LOAD, "delete from src"), (PENDING, MERGE), (SINCE, NOW)])
def test_tasks_of_one_procedure(on, load, follow, arrives):
    bench = shop(on("postgresql"), load, follow, "steps: [{run: both}]")
    bench.write("scenarios/both.yaml", "procedure: [{run: load}, {name: check, shell: test -e fixed}, {run: follow}]")
    report = restart(bench, "insert into src (n) values (3)" if arrives else "", failed_only=True)
    if arrives:
        choose(bench, report.step("both").error, "run both again")
    assert loaded_after_next_run(bench) == ([1, 2, 3] if arrives else [1, 2])


def test_a_procedure_resumes_once_it_has_cleared_its_rows(on):
    bench = shop(on("sqlite"), LOAD, "delete from src", "steps: [{run: both}]")
    bench.write("scenarios/both.yaml", "procedure: [{run: load}, {run: follow}, {name: check, shell: test -e fixed}]")
    assert restart(bench, "insert into src (n) values (3), (4), (5)", failed_only=True).status == "done"
    assert loaded_after_next_run(bench) == [1, 2, 3, 4, 5]


def test_the_watermark_of_another_load_in_the_same_table_may_move(on):
    load = LOAD + " and at_time > (select at_time from marks where name = 'a')"
    move = "{name: move, sql: \"update marks set at_time = now() where name = 'a'\"}"
    plan = STEPS.replace("{run: load}", "{run: load}, " + move)
    bench = shop(on("postgresql"), load, "update marks set at_time = now() where name = 'b'", plan)
    bench.query("create table marks as select 'a' as name, at_time from mark")
    assert restart(bench).status == "done"
    assert loaded_after_next_run(bench) == [1, 2, 3]


@pytest.mark.parametrize("written", ["inbox/*.csv", "inbox/"])
@pytest.mark.parametrize("arrives", [True, False])
def test_a_shell_clean_up_of_files(on, written, arrives):
    clean = f"name: follow, shell: rm inbox/*.csv, reads: [], writes: ['{written}']"
    load = LOAD.replace("src", "read_csv('inbox/*.csv')")
    bench = shop(on("duckdb"), load, "select 1", STEPS.replace("run: follow", clean))
    bench.write("inbox/a.csv", "n\n1\n2\n")
    assert bench.run().status == "error"
    bench.write("fixed", "")
    if arrives:
        bench.write("inbox/b.csv", "n\n3\n")
        choose(bench, bench.project.restart(1).step("follow").error, "run load again")
    else:
        assert bench.project.restart(1).status == "done"
    assert bench.column("select n from fact order by n") == ([1, 2, 3] if arrives else [1, 2])
    assert not list((bench.folder / "inbox").iterdir())


def test_rows_that_the_plan_has_merged_are_not_taken_for_arrivals(on):
    plan = STEPS.replace("{run: load}", "{run: load}, {name: more, sql: call more()}")
    bench = shop(on("postgresql"), LOAD, "delete from src using batch where n = batch.id", plan)
    merge = "merge into src using batch on n = 3 when not matched then insert (n) values (3)"
    bench.query(f"create procedure more() language sql as $$ {merge} $$")
    assert restart(bench, "").status == "done"
    assert loaded_after_next_run(bench) == [1, 2, 3]


def test_the_present_time_is_not_stored_without_the_loader(on):
    bench = shop(on("postgresql"), SINCE, NOW, "steps: [{run: load}, {run: follow}]")
    assert bench.run().status == bench.project.run("follow").status == "done"
    bench.query("insert into src (n) values (3)")
    assert bench.project.run("follow").return_code == "NEW_ROWS"
    assert loaded_after_next_run(bench) == [1, 2, 3]


def test_a_shell_step_that_moves_the_watermark(on):
    move = shlex.join([sys.executable, "-c", CLEAN.replace("delete from src", "update mark set at_time = datetime()")])
    bench = shop(on("sqlite"), SINCE, "select 1", STEPS.replace("run: follow", "run: move"))
    path = bench.url.removeprefix("sqlite:///")
    bench.write("scenarios/move.sh", f"# loadplan: {{reads: [], writes: [mark]}}\n{move} {path}")
    choose(bench, restart(bench).step("move").error, "run load again")
    assert loaded_after_next_run(bench) == [1, 2, 3]


def test_the_present_time_after_rows_that_pass_through_staging(on):
    stage = "delete from stage; insert into stage select n from src where at_time > (select at_time from mark)"
    plan = STEPS.replace("{run: load}", f"{{name: stage, sql: {stage}}}, {{run: load}}")
    bench = shop(on("postgresql"), LOAD.replace("src", "stage"), NOW, plan)
    bench.query("create table stage (n int)")
    choose(bench, restart(bench).step("follow").error, "run stage again")
    assert loaded_after_next_run(bench) == [1, 2, 3]


@pytest.mark.parametrize(("load", "follow"), [(PENDING, MERGE), (SINCE, NOW)])
def test_steps_of_a_graph(on, load, follow):
    bench = shop(on("postgresql"), load, "-- loadplan: {readers: before}\n" + follow)
    check = CHECK.replace("reads: []", "needs: [load]")
    bench.plan(f"steps: [{{graph: [{{run: load}}, {check}, {{run: follow, needs: [check]}}]}}]")
    choose(bench, restart(bench).step("follow").error, "run load again")
    assert loaded_after_next_run(bench) == [1, 2, 3]
