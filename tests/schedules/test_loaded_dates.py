"""A run that loadplan starts does not repeat an append by load date that its database has."""

import shlex
import shutil

import pytest

from loadplan import RefusedError

DAYS = [f"2020-03-0{day}" for day in "123"]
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
    driver.start("2020-03-01 12:00")
    driver.go_to("2020-03-02 02:30")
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
    driver.go_to("2020-03-03 02:30")
    driver.settle()
    assert rows(dw) == [2, 3]


def test_a_schedule_that_is_moved_later_and_a_script_that_is_edited(dw, driver):
    dw.plan(STEPS + DAILY)
    fire_once(driver)
    driver.stop()
    dw.write("scenarios/fact.sql", APPEND.replace("where", "where n > 0 and"))
    dw.plan(STEPS + DAILY.replace("02:30", "04:00"))
    driver.start("2020-03-02 03:00")
    driver.go_to("2020-03-02 04:00")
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


@pytest.mark.parametrize("clear", ["delete from more;", ""])
def test_a_redo_upstream(dw, driver, clear):
    dw.write("scenarios/fact.sql", f"delete from fact; {APPEND}")
    dw.write("scenarios/more.sql", f"{clear} insert into more select n from fact")
    dw.write("plans/m.yaml", "steps: [{run: more}]\nschedules: [{after: p}]")
    driver.start()
    dw.run(**SECOND)
    driver.tick()
    driver.settle()
    dw.query("update src set n = n * 10")
    done = dw.cli("restart", "1", "--redo", "fact", code=0 if clear else 3)
    if not clear:
        assert "loadplan restart 2 --redo '*'" in done.stderr
        assert rows(dw) == [2]
        done = dw.cli(*shlex.split(done.stderr.rpartition("  loadplan ")[2], comments=True))
    driver.tick()
    driver.settle()
    output = done.stdout + done.stderr
    assert f"m has run for {DAYS[1]} after this instance" in output
    if not clear:
        assert rows(dw, "more") == [2]
        command = shlex.split(output.rpartition("  loadplan ")[2].splitlines()[0])
        dw.cli(*command, code=3)
        dw.query("delete from more")
        dw.cli(*command, "--force")
    assert rows(dw, "more") == [20]


HOURLY = "schedules: [{hourly: {minute: 30}, between: ['02:00', '04:00'], timezone: UTC}]"
STAMP = "insert into fact select n from (select n, ${load_date} as stamp from src where n in (2, 4))"


def test_an_hourly_schedule_does_not_append_the_rows_of_its_date_again(dw, driver):
    dw.run(STEPS + HOURLY, **SECOND)
    assert (fire_once(driver), rows(dw)) == ([(DAYS[1], "refused")], [2])


@pytest.mark.parametrize(
    ("script", "schedule", "loaded"),
    [
        (f"delete from fact where n in (select n from src where day = ${{load_date}}); {APPEND}", DAILY, [2, 4]),
        (APPEND.replace(";", " and n not in (select n from fact)"), DAILY, [2, 4]),
        (f"{APPEND} delete from src where day = ${{load_date}}", DAILY, [2, 4]),
        (STAMP, HOURLY, [2, 2, 4]),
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


AS_OF = "delete from fact; insert into fact select n from src where day <= ${load_date};"
LOOK_BACK = (
    "delete from dated where day >= date(${load_date}, '-1 day');"
    "insert into dated select * from src where day between date(${load_date}, '-1 day') and ${load_date};"
)
UPSERT = "insert into latest select 1, n from src where day = ${load_date} on conflict (id) do update set n = "
PARTITION = "delete from dated where day = ${load_date}; insert into dated select * from src where day = ${load_date};"
LAST = {"variables": {"load_date": DAYS[2]}}


def load_last_date(dw, script):
    dw.query("create table dated (n int, day date)", "create table latest (id int primary key, n int)")
    dw.write("scenarios/fact.sql", script)
    assert dw.run(**LAST).status == "done"


@pytest.mark.parametrize(
    ("script", "table", "loaded"),
    [(AS_OF, "fact", [1, 2, 3]), (LOOK_BACK, "dated", [1, 2, 3]), (UPSERT + "excluded.n", "latest", [3])],
    ids=["as of", "look-back", "upsert"],
)
def test_an_earlier_date_does_not_undo_a_later_one(dw, script, table, loaded):
    load_last_date(dw, script)
    with pytest.raises(RefusedError, match=f"Use --to {DAYS[2]}"):
        dw.project.backfill("p", DAYS[0], DAYS[1])
    assert (dw.project.backfills(), backfill(dw).status, rows(dw, table)) == ([], "done", loaded)


def test_a_gap_is_filled_if_each_date_has_its_own_rows(dw):
    load_last_date(dw, PARTITION)
    assert (dw.project.backfill("p", DAYS[0], DAYS[0]).status, rows(dw, "dated")) == ("done", [1, 3])


@pytest.mark.parametrize(
    "script",
    [
        UPSERT + "latest.n + excluded.n",
        "update latest set n = n + (select n from src where day = ${load_date})",
        "delete from dated where day = ${load_date}; insert into dated select n, ${load_date} from src",
        f"{PARTITION} delete from src where day = ${{load_date}}",
        f"delete from fact where n is null; {APPEND}",
    ],
    ids=["adds up", "updates", "snapshot", "consumes its input", "deletes other rows"],
)
def test_what_is_not_safe_to_repeat_is_passed_over(dw, script):
    load_last_date(dw, script)
    assert [day.action for day in dw.project.backfill("p", DAYS[2], DAYS[2]).days] == ["skip"]


def test_a_rebuild_beside_an_append_is_not_left_at_an_earlier_date(dw):
    dw.plan("steps: [{run: fact}, {run: more}]")
    load_last_date(dw, AS_OF)
    with pytest.raises(RefusedError, match="more is not safe to repeat"):
        backfill(dw)
    dw.cli("disable", "p", "fact")
    assert (backfill(dw).status, rows(dw), rows(dw, "more")) == ("done", [1, 2, 3], [1, 2, 3])


def test_resuming_repeats_no_finished_date(dw):
    dw.plan("steps: [{name: t, shell: 'test ! -e $load_date', reads: [], writes: []}, {run: fact}]")
    load_last_date(dw, PARTITION)
    broken = dw.write(DAYS[1], "")
    assert backfill(dw).status == "error"
    broken.unlink()
    assert [day.action for day in backfill(dw, dry_run=True).days] == ["skip", "restart", "run"]
    assert [day.instance for day in backfill(dw).days] == [2, 3, 4]


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql"])
def test_an_emptied_table_has_lost_all_its_dates(on, dialect):
    dw = prepared(on(dialect))
    backfill(dw)
    dw.query("delete from fact")
    dw.run(**SECOND)
    assert ([day.action for day in backfill(dw).days], rows(dw)) == (["run", "skip", "run"], [1, 2, 3])


def test_one_of_two_tables_is_emptied(dw):
    dw.run("steps: [{run: fact}, {run: more}]", **SECOND)
    dw.query("delete from more")
    report = backfill(dw)
    assert (report.backfill.state, rows(dw), rows(dw, "more")) == ("incomplete", [1, 2, 3], [1, 3])
    dw.cli(*shlex.split(report.error.splitlines()[-1], comments=True)[1:])
    assert (backfill(dw).status, rows(dw), rows(dw, "more")) == ("done", [1, 2, 3], [1, 2, 3])


def test_a_schedule_loads_an_emptied_table(dw, driver):
    dw.run(STEPS + DAILY, **SECOND)
    dw.query("delete from fact")
    assert (fire_once(driver), rows(dw)) == ([(DAYS[1], "done")], [2])


def test_rows_that_another_plan_has_moved_on_still_count(dw):
    dw.write("plans/m.yaml", "steps: [{name: a, sql: 'insert into more select n from fact; delete from fact'}]")
    dw.run(**SECOND)
    dw.project.run("m")
    assert (backfill(dw).status, rows(dw), rows(dw, "more")) == ("done", [1, 3], [2])


@pytest.mark.parametrize(("operator", "state", "loaded"), [("=", "done", [1, 2]), ("<=", "incomplete", [1])])
def test_a_default_that_has_changed(dw, operator, state, loaded):
    dw.query(f"update src set day = '{DAYS[1]}'")
    dw.write("scenarios/fact.sql", APPEND.replace(";", f" and n {operator} ${{k}}"))
    dw.run("variables: {k: {type: number, default: 1}}\n" + STEPS, **SECOND)
    dw.plan("variables: {k: {type: number, default: 2}}\n" + STEPS)
    for _ in range(2):
        assert (dw.project.backfill("p", DAYS[1], DAYS[1]).backfill.state, rows(dw)) == (state, loaded)


def test_a_value_that_is_only_printed(dw):
    dw.run("variables: {note: {default: a}}\nsteps: [{run: fact}, {name: say, shell: echo $note}]", **SECOND)
    assert (backfill(dw, variables={"note": "b"}).status, rows(dw)) == ("done", [1, 2, 3])


@pytest.mark.parametrize("is_selection", [False, True])
def test_rows_that_were_staged_and_appended_by_hand(dw, driver, is_selection):
    dw.write("scenarios/stage.sql", "delete from stage;" + APPEND.replace("fact", "stage"))
    dw.write("scenarios/fact.sql", "insert into fact select n from stage")
    dw.plan("steps: [{graph: [stage, fact]}]\n" + DAILY)
    for name, options in ("stage", SECOND), ("fact", {}):
        dw.project.run("p", select=[name], **options) if is_selection else dw.project.run(name, **options)
    assert (fire_once(driver), rows(dw)) == ([(DAYS[1], "refused")], [2])
    assert (backfill(dw).status, rows(dw)) == ("done", [1, 2, 3])
