"""A backfill gives each date its own rows, and no repeat of a date deletes their only copy."""

import pytest

from loadplan import RefusedError
from tests.schedules.test_date_order import DAY, DAYS, DELETE, INSERT, ROWS, STAGE, UNSTAGE, backfill, prepared, rows

TAKE = "insert into tgt select * from src where"
OPEN_STAGE = STAGE.replace("day =", "day >=")
KEPT = "variables: {lo: {type: date, default: 2020-01-01, keep: latest}}\n"
ADVANCE = "steps: [{run: s0}, {name: advance, set: {lo: '${load_date}'}, serial: []}]"
CLEAN = f"delete from src where {DAY}"


@pytest.mark.parametrize(
    "script",
    [
        f"{TAKE} day >= ${{load_date}}",
        f"{TAKE} day <= ${{load_date}}",
        f"{TAKE} day between date(${{load_date}}, '-1 day') and ${{load_date}}",
        f"{TAKE} {DAY} or id = 1",
        f"{TAKE} day >= ${{month}}",
        f"{TAKE} {DAY} and day > date('now', '-3 day')",
        f"{TAKE} {DAY} union all select * from src",
        f"{TAKE} id in (select id from src where day <= ${{load_date}})",
        f"{INSERT} insert into tgt select * from src",
        f"{DELETE} {TAKE} day >= ${{load_date}}",
        f"{DELETE} insert into tgt select * from src",
        f"{OPEN_STAGE}|{UNSTAGE}",
        f"{STAGE.replace('${load_date}', 'current_date')}|{DELETE}{UNSTAGE}",
        f"insert into stg select * from src where {DAY}|{UNSTAGE}",
        f"insert into tgt select s.* from src s left join stg o on o.id = s.id and o.{DAY}",
        "insert into tgt select id, ${load_date}, v from src where day >= ${load_date}",
        "update tgt set v = v + (select sum(v) from src where day <= ${load_date})",
        "-- loadplan: {into: tgt, mode: append}\nselect * from src where day >= ${load_date}",
    ],
)
def test_rows_that_other_dates_may_take_too(on, script):
    dw = prepared(on("sqlite"), script)
    with pytest.raises(RefusedError, match="same rows for several dates"):
        backfill(dw, 0, 2)
    assert rows(dw) == []


@pytest.mark.parametrize(
    "script",
    [
        f"{STAGE}|{UNSTAGE}",
        f"{TAKE} day like ${{load_date}} || '%'".replace("||", "¦"),
        f"{TAKE} id in (select id from src where {DAY})",
        f"{TAKE} day > date(${{load_date}}, '-1 day') and day <= ${{load_date}}",
        f"{TAKE} day <= ${{load_date}} and id not in (select id from tgt)",
        f"delete from tgt where day >= ${{load_date}}; {TAKE} day >= ${{load_date}}",
        "insert into tgt select max(id), ${load_date}, min(v) from src where day <= ${load_date}",
    ],
)
def test_rows_of_their_own_date(on, script):
    dw = prepared(on("sqlite"), script)
    dw.write("scenarios/s0.sql", script.split("|")[0].replace("¦", "||"))
    assert (backfill(dw, 0, 2).status, rows(dw)) == ("done", ROWS)


@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("condition", ["day <= ${load_date}", DAY])
def test_dates_below_a_kept_bound(on, condition, last):
    dw = prepared(on("sqlite"), f"{TAKE} day > ${{lo}} and {condition}")
    dw.run(KEPT + ADVANCE, variables={"load_date": DAYS[2]})
    with pytest.raises(RefusedError) as refusal:
        backfill(dw, 0, last)
    assert "take the rows" not in str(refusal.value)


@pytest.mark.parametrize(
    ("delete", "steps"),
    [
        (DELETE, "[{run: s0, on_error: ignore}, {run: s1}]"),
        (DELETE, "[{name: a, serial: [{run: s0}], on_error: ignore}, {run: s1}]"),
        (DELETE, "[{name: a, parallel: [{run: s0}], max_errors: 1}, {run: s1}]"),
        ("delete from tgt", "[{run: s0, on_error: ignore}, {run: s1}]"),
    ],
)
def test_a_delete_whose_failure_is_passed_over(on, delete, steps):
    dw = prepared(on("sqlite"), f"{delete}|{INSERT}")
    dw.plan(f"steps: {steps}")
    backfill(dw, 0, 0)
    dw.query("create trigger locked before delete on tgt begin select raise(abort, 'locked'); end")
    backfill(dw, 0, 0)
    with pytest.raises(RefusedError, match="twice"):
        dw.project.restart(1, redo=["s*"])
    assert rows(dw) == ROWS[:1]


def test_a_delete_that_is_passed_over_with_its_insert(on):
    dw = prepared(on("sqlite"), f"{DELETE}|{INSERT}")
    dw.plan("steps: [{name: a, serial: [{run: s0}, {run: s1}], on_error: ignore}]")
    backfill(dw, 0, 0)
    dw.query("update src set v = 100")
    assert (backfill(dw, 0, 0).status, rows(dw)) == ("done", [(1, 100)])


@pytest.mark.parametrize(
    ("dialect", "script"),
    [
        ("sqlite", f"{DELETE}{INSERT}|{CLEAN}"),
        ("duckdb", f"{DELETE}{INSERT}{CLEAN}"),
        ("sqlite", f"{DELETE}|{INSERT}|{CLEAN}"),
        ("sqlite", f"{STAGE}|{DELETE}{UNSTAGE}|{CLEAN}"),
    ],
)
def test_a_date_that_its_source_no_longer_has(on, dialect, script):
    dw, day = prepared(on(dialect), script), {"load_date": DAYS[0]}
    dw.run(variables=day)
    with pytest.raises(RefusedError) as refusal:
        dw.project.restart(1, redo=["s0"])
    assert "loadplan run" not in str(refusal.value)
    with pytest.raises(RefusedError, match="put all its rows back in src"):
        dw.run(variables=day)
    assert (backfill(dw, 0, 2).status, rows(dw)) == ("done", ROWS)
    dw.query(f"insert into src values (1, '{DAYS[0]}', 100)")
    dw.run(variables=day)
    assert rows(dw) == [(1, 100), *ROWS[1:]]


def test_a_date_whose_rows_are_marked_in_the_source(on):
    dw = prepared(on("sqlite"), f"{DELETE}{TAKE} {DAY} and v = 1; update src set v = 2 where {DAY}")
    dw.run(variables={"load_date": DAYS[0]})
    with pytest.raises(RefusedError, match="cannot read them again"):
        dw.run(variables={"load_date": DAYS[0]})
    assert rows(dw) == ROWS[:1]


def test_no_advice_deletes_from_a_source(on):
    dw = prepared(
        on("sqlite"), f"{TAKE} day <= ${{load_date}} and v = 1; update src set v = 2 where day <= ${{load_date}}"
    )
    dw.run(variables={"load_date": DAYS[1]})
    with pytest.raises(RefusedError, match="add any missing rows by hand"):
        backfill(dw, 0, 0)


@pytest.mark.parametrize(("script", "is_safe"), [(DELETE + INSERT, True), (INSERT, False)])
def test_a_redo_by_a_refreshed_date(on, script, is_safe):
    dw = prepared(on("sqlite"), script.replace("load_date", "d"))
    dw.query(f"insert into stg values (0, '{DAYS[0]}', 0)")
    dw.write("scenarios/next.sql", "update stg set day = date(${d}, '+1 day')")
    dw.run("variables: {d: {type: date, refresh: select day from stg}}\nrefresh: [d]\nsteps: [{run: s0}, {run: next}]")
    dw.query("update src set v = 100")
    dw.cli("restart", "1", "--redo", "s0", code=0 if is_safe else 3)
    assert rows(dw) == [(1, 100 if is_safe else 1)]


@pytest.mark.parametrize(("stage", "is_safe"), [(STAGE, True), (OPEN_STAGE, False)])
def test_a_shell_step_between_staging_and_loading(on, stage, is_safe):
    dw = prepared(on("sqlite"), f"{stage}|{UNSTAGE}")
    dw.plan("steps: [{run: s0}, {name: mail, shell: 'true'}, {run: s1}]")
    dw.cli("backfill", "p", "--from", DAYS[0], "--to", DAYS[2], code=0 if is_safe else 3)
    assert rows(dw) == (ROWS if is_safe else [])


@pytest.mark.parametrize(("file", "is_safe"), [("${load_date}", True), (DAYS[0], False)])
def test_a_file_for_each_date(on, file, is_safe):
    dw = prepared(on("duckdb"), f"insert into tgt select * from read_csv('{file}.csv')")
    for number, day in enumerate(DAYS, 1):
        dw.write(f"{day}.csv", f"id,day,v\n{number},{day},1\n")
    dw.cli("backfill", "p", "--from", DAYS[0], "--to", DAYS[2], code=0 if is_safe else 3)
    assert rows(dw) == (ROWS if is_safe else [])


def test_a_schedule_keeps_the_only_copy(on, driver):
    dw = prepared(on("sqlite"), f"{DELETE}{INSERT}{CLEAN}")
    dw.run("steps: [{run: s0}]\nschedules: [{daily: '02:30', timezone: UTC}]", variables={"load_date": DAYS[1]})
    driver.start("2020-03-01 12:00")
    driver.go_to("2020-03-02 02:30")
    assert (driver.settle(), rows(dw)) == ([(DAYS[1], "refused")], ROWS[1:2])
