"""Rows that arrive after their loader, and before an UPDATE or DELETE, or the rest of its own script, takes them."""

import pytest
from support.increments import choose

LOAD = "insert into fact select n from src"
PENDING = LOAD + " where loaded = 0"
FLAG = "update src set loaded = 1 where loaded = 0"
CHECK = "{name: check, shell: test -e fixed, reads: [], writes: []}"
HEAD = "variables: {day: {type: number, default: 10}, newest: {type: number, refresh: select max(n) from src}}\n"


def shop(bench, load, follow, steps=f"{{run: load}}, {CHECK}, {{run: follow}}"):
    bench.query("create table src (n int, loaded int default 0, d int default 10)")
    bench.query(*(f"create table {name} (n int)" for name in ("fact", "stg", "mark")), "insert into mark values (0)")
    bench.query("insert into src (n) values (1), (2)")
    bench.write("scenarios/load.sql", load)
    bench.write("scenarios/follow.sql", follow)
    bench.plan(f"{HEAD}steps: [{steps}]")
    return bench


def fail_and_restart(bench, day=10, **options):
    assert bench.run().status == "error"
    bench.query(f"insert into src (n, d) values (3, {day})")
    bench.write("fixed", "")
    return bench.project.restart(1, **options)


def rows(bench, table):
    return bench.column(f"select n from {table} order by n")


def reload(bench, report, step="follow"):
    error = report.step(step).error
    assert "src has gained 1 row since" in error
    assert "fact what load added" in error
    bench.query("delete from fact")
    return error


@pytest.mark.parametrize(
    ("dialect", "load", "follow"),
    [
        ("postgresql", PENDING, FLAG),
        ("mariadb", LOAD + " s where s.d = ${day}", "delete from src where src.d <= ${day} -- done"),
        ("sqlite", PENDING, "update src as s set loaded = 1"),
        ("sqlite", LOAD + " where d between ${day} - 1 and ${day}", "delete from src where n > 0"),
        ("sqlite", LOAD, "delete from src where n <= (select max(n) from src)"),
    ],
)
def test_new_rows_are_loaded_before_they_are_marked_or_deleted(on, dialect, load, follow):
    bench = shop(on(dialect), load, follow)
    reload(bench, fail_and_restart(bench))
    assert bench.project.restart(1, redo=["load"], force=True).status == "done"
    assert (rows(bench, "fact"), rows(bench, "src where loaded = 0")) == ([1, 2, 3], [])


def test_rows_that_pass_through_staging(on):
    stage = "{name: stage, sql: delete from stg; insert into stg select n from src where loaded = 0}"
    steps = f"{stage}, {{run: load}}, {CHECK}, {{run: follow}}"
    bench = shop(on("sqlite"), "insert into fact select n from stg", FLAG, steps)
    assert "would mark them" in fail_and_restart(bench).step("follow").error
    assert rows(bench, "src where loaded = 0") == [1, 2, 3]


def test_a_row_for_a_later_load_is_not_marked(on):
    bench = shop(on("sqlite"), PENDING + " and d <= ${day}", FLAG)
    assert fail_and_restart(bench, day=11).return_code == "NEW_ROWS"
    assert 3 in rows(bench, "src where loaded = 0")


def test_a_limit_that_is_refreshed_after_the_loader(on):
    steps = f"{{run: load}}, {CHECK}, {{run: follow, refresh: [newest]}}"
    bench = shop(on("sqlite"), LOAD, "delete from src where n <= ${newest}", steps)
    assert fail_and_restart(bench).return_code == "NEW_ROWS"
    assert rows(bench, "src") == [1, 2, 3]


def test_a_finished_step_that_has_marked_the_rows_must_be_undone_too(on):
    steps = f"{{run: load}}, {{name: flag, sql: {FLAG}}}, {CHECK}, {{run: follow}}"
    bench = shop(on("sqlite"), PENDING, "delete from src", steps)
    error = reload(bench, fail_and_restart(bench))
    assert "undo what flag did" in error
    assert "--redo load --redo flag" in error
    bench.query("update src set loaded = 0")
    assert bench.project.restart(1, redo=["load", "flag"], force=True).status == "done"
    assert rows(bench, "fact") == [1, 2, 3]


@pytest.mark.parametrize(
    ("load", "follow", "day"),
    [
        (PENDING, "update src set loaded = 1 where n in (select n from fact)", 10),
        (PENDING, "update src set loaded = 1 where loaded = 0 and n <= 2", 10),
        (PENDING, "update src set loaded = 1 where n <= 2; delete from src where loaded = 1", 10),
        (LOAD, "update src set d = 0 where d > 0", 10),
        (LOAD + " where d = ${day}", "delete from src where d < ${day} - 5", 1),
    ],
)
def test_a_statement_that_takes_no_row_from_the_loader_is_not_held(on, load, follow, day):
    bench = shop(on("sqlite"), load, follow)
    assert fail_and_restart(bench, day).status == "done"
    assert (rows(bench, "fact"), 3 in rows(bench, "src where loaded = 0")) == ([1, 2], day == 10)


def half_done(bench, load, rest):
    """The script fails after its first commit, and a row arrives."""
    shop(bench, f"{load};\ncommit;\n{rest}", "select 1", "{run: load}")
    assert bench.run().status == "error"
    bench.query("create table log (n int)", "insert into src (n) values (3)")
    return bench.project.restart(1, failed_only=True)


@pytest.mark.parametrize(
    ("load", "follow"),
    [
        (LOAD + " where n > (select n from mark)", "update mark set n = (select max(n) from src)"),
        (PENDING, FLAG),
        (LOAD, "delete from src"),
    ],
)
def test_a_script_does_not_resume_past_new_rows(on, load, follow):
    bench = on("sqlite")
    report = half_done(bench, load, f"delete from log;\n{follow}")
    choose(bench, reload(bench, report, "load"), "run load again")
    assert bench.run().status == "done"
    assert rows(bench, "fact") == [1, 2, 3]


def test_a_script_resumes_once_it_has_marked_its_rows(on):
    bench = on("sqlite")
    assert half_done(bench, PENDING, f"{FLAG};\ncommit;\ndelete from log").status == "done"
    assert bench.run().status == "done"
    assert rows(bench, "fact") == [1, 2, 3]
