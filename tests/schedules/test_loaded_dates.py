"""A run that loadplan starts does not repeat an append by load date that its database has."""

import shlex
import shutil

import pytest

from loadplan import RefusedError

DAYS = [f"2040-03-0{day}" for day in "123"]
APPEND = "insert into fact select n from src where day = ${load_date};"
STEPS = "steps: [{run: fact}]\n"
DAILY = "schedules: [{daily: '02:30', timezone: UTC}]"
SECOND = {"variables": {"load_date": DAYS[1]}}


def prepared(bench):
    bench.query("create table src (n int, day date)", *(f"create table {t} (n int)" for t in ("fact", "more", "stage")))
    bench.query(*(f"insert into src values ({n}, '{day}')" for n, day in enumerate(DAYS, 1)))
    bench.write("scenarios/fact.sql", APPEND)
    bench.write("scenarios/more.sql", APPEND.replace("fact", "more"))
    bench.plan(STEPS)
    return bench


@pytest.fixture
def dw(on):
    return prepared(on("sqlite"))


def rows(bench, table="fact"):
    return bench.column(f"select n from {table} order by n")


def backfill(bench, plan="p", **options):
    return bench.project.backfill(plan, DAYS[0], DAYS[2], **options)


def fire_once(driver):
    driver.start("2040-03-01 12:00")
    driver.go_to("2040-03-02 02:30")
    return driver.settle()


@pytest.mark.parametrize(
    "steps",
    [
        STEPS,
        "steps: [{name: a, sql: 'delete from stage; insert into stage select n from src where day = ${load_date}'},"
        " {name: b, sql: insert into fact select n from stage}]\n",
        "variables: {d: {type: date, refresh: 'select ${load_date}'}}\nrefresh: [d]\n"
        "steps: [{name: a, sql: 'insert into fact select n from src where day = ${d}'}]\n",
        "steps: [{name: a, sql: delete from fact where n < 0}, {run: fact}]\n",
        "steps: [{name: a, sql: 'delete from fact where n <= 2 - 2; " + APPEND + "'}]\n",
    ],
    ids=["plain", "staged", "computed", "after a purge", "with a purge"],
)
def test_a_schedule_does_not_repeat_a_run_by_hand(dw, driver, steps):
    dw.run(steps + DAILY, **SECOND)
    assert fire_once(driver) == [(DAYS[1], "refused")]
    assert f"appends to fact for {DAYS[1]}" in dw.project.fires()[0].reason
    driver.go_to("2040-03-03 02:30")
    driver.settle()
    assert rows(dw) == [2, 3]


def test_a_schedule_that_is_moved_later_and_a_script_that_is_edited(dw, driver):
    dw.plan(STEPS + DAILY)
    fire_once(driver)
    driver.stop()
    dw.write("scenarios/fact.sql", APPEND.replace("where", "where n > 0 and"))
    dw.plan(STEPS + DAILY.replace("02:30", "04:00"))
    driver.start("2040-03-02 03:00")
    driver.go_to("2040-03-02 04:00")
    assert ([state for _, state in driver.settle()], rows(dw)) == (["done", "refused"], [2])


def test_a_run_that_was_finished_by_a_restart_counts(dw, driver):
    dw.run("steps: [{run: fact}, {name: t, shell: test -e fixed}]\n" + DAILY, **SECOND)
    dw.write("fixed", "")
    assert (fire_once(driver), rows(dw)) == ([(DAYS[1], "refused")], [2])
    assert dw.project.status(1).status == "done"


def test_a_second_run_upstream(dw, driver):
    dw.write("scenarios/fact.sql", f"delete from fact; {APPEND}")
    dw.write("plans/m.yaml", "steps: [{run: more}]\nschedules: [{after: p}]")
    driver.start()
    for _ in range(2):
        dw.run(**SECOND)
        driver.tick()
        fires = driver.settle()
    assert ([state for _, state in fires], rows(dw, "more")) == (["done", "refused"], [2])


@pytest.mark.parametrize(
    ("script", "schedule", "loaded"),
    [
        (f"delete from fact where n in (select n from src where day = ${{load_date}}); {APPEND}", DAILY, [2, 4]),
        (APPEND.replace(";", " and n not in (select n from fact)"), DAILY, [2, 4]),
        (f"{APPEND} delete from src where day = ${{load_date}}", DAILY, [2, 4]),
        (APPEND, "schedules: [{hourly: {minute: 30}, between: ['02:00', '04:00'], timezone: UTC}]", [2, 2, 4]),
    ],
    ids=["deletes first", "leaves rows out", "consumes its input", "hourly"],
)
def test_what_may_run_again_does(dw, driver, script, schedule, loaded):
    dw.write("scenarios/fact.sql", script)
    dw.run(STEPS + schedule, **SECOND)
    dw.query(f"insert into src values (4, '{DAYS[1]}')")
    assert (fire_once(driver), rows(dw)) == ([(DAYS[1], "done")], loaded)


def test_a_run_that_came_before_the_data_does_not_count(dw, driver):
    dw.query("delete from src")
    dw.run(STEPS + DAILY, **SECOND)
    dw.query(f"insert into src values (2, '{DAYS[1]}')")
    assert (fire_once(driver), rows(dw)) == ([(DAYS[1], "done")], [2])


def test_other_values_are_other_rows(dw):
    dw.write("scenarios/fact.sql", APPEND.replace("select n", "select n * ${k}"))
    dw.run("variables: {k: {type: number, default: 10}}\n" + STEPS, **SECOND)
    assert (backfill(dw, variables={"k": 1}).status, rows(dw)) == ("done", [1, 2, 3, 20])


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql", "mariadb"])
def test_a_backfill_after_the_loss_of_the_repository_and_renames(on, dialect):
    dw = prepared(on(dialect))
    dw.run(**SECOND)
    shutil.rmtree(dw.folder / ".loadplan")
    (dw.folder / "plans/p.yaml").unlink()
    (dw.folder / "scenarios/fact.sql").rename(dw.folder / "scenarios/sales.sql")
    dw.write("plans/m.yaml", "steps: [{run: sales}]")
    assert ([day.action for day in backfill(dw, "m").days], rows(dw)) == (["run", "skip", "run"], [1, 2, 3])


@pytest.mark.parametrize("context", [None, "prod"])
def test_a_date_that_lacked_a_loader(dw, context):
    dw.configure("contexts: {prod: {}}")
    dw.run(context=context, **SECOND)
    dw.plan("steps: [{run: fact}, {run: more}]")
    report = backfill(dw)
    assert (report.backfill.state, rows(dw), rows(dw, "more")) == ("incomplete", [1, 2, 3], [1, 3])
    dw.cli(*shlex.split(report.error.splitlines()[-1], comments=True)[1:])
    assert (backfill(dw).status, rows(dw), rows(dw, "more")) == ("done", [1, 2, 3], [1, 2, 3])


def test_a_backfill_of_an_append_that_ignores_the_date(dw):
    dw.write("scenarios/fact.sql", "insert into fact select n from src where day <> date(${load_timestamp})")
    with pytest.raises(RefusedError, match=r"fact.sql:1: .*\$\{load_date\}"):
        backfill(dw)
    assert (rows(dw), dw.project.backfills()) == ([], [])
