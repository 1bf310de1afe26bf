"""A date is loaded once the steps that read its rows have run after them. Staging alone loads nothing."""

import pytest
from support.increments import choose, is_exact

DATES = "2025-01-01", "2025-01-02"
LATE = {"load_date": DATES[1]}


def backfill(bench):
    return bench.project.backfill("p", *DATES).status


def with_tables(bench):
    bench.query(*(f"create table {name} (n int, day text)" for name in ("source", "stage", "target", "totals")))
    bench.query(f"insert into source values (1, '{DATES[0]}')")
    return bench


def with_late_day(bench, total):
    with_tables(bench)
    bench.write("scenarios/facts.sql", "insert into target select * from source where day = ${load_date}")
    bench.write("scenarios/total.sql", total)
    bench.plan("steps: [{graph: [facts, total]}]")
    assert backfill(bench) == "done"
    return bench


DAILY = "insert into totals select coalesce(sum(n), 0), ${load_date} from target where day = ${load_date}"


def test_a_total_must_follow_the_late_rows_of_its_day(on):
    bench = with_late_day(on("sqlite"), DAILY)
    bench.query(f"insert into source values (2, '{DATES[1]}')")
    bench.project.run("p", variables=LATE, select=["facts"])
    assert backfill(bench) == "error"
    bench.query(f"delete from totals where day = '{DATES[1]}'")
    bench.project.run("p", variables=LATE, select=["total"])
    assert backfill(bench) == "done"
    assert bench.column("select n from totals order by day") == [1, 2]


def test_the_advice_for_a_late_day_covers_its_total(on):
    bench = with_late_day(on("sqlite"), DAILY)
    bench.query(f"insert into source values (2, '{DATES[1]}')")
    advice = bench.cli("backfill", "p", "--from", DATES[0], "--to", DATES[1], code=1).stdout
    bench.query(f"delete from totals where day = '{DATES[1]}'")
    choose(bench, advice, "deleted from totals what total added")
    assert backfill(bench) == "done"
    assert bench.column("select n from totals order by day") == [1, 2]


def test_a_loader_that_again_finds_no_rows_leaves_the_total_right(on):
    bench = with_late_day(on("sqlite"), DAILY)
    bench.project.run("p", variables=LATE, select=["facts"])
    assert backfill(bench) == "done"


def test_a_total_of_all_dates_may_run_for_any(on):
    bench = with_late_day(on("sqlite"), "delete from totals; insert into totals select sum(n), null from target")
    bench.query(f"insert into source values (2, '{DATES[1]}')")
    bench.project.run("p", variables=LATE, select=["facts"])
    assert backfill(bench) == "error"
    bench.project.run("total")
    assert backfill(bench) == "done"
    assert bench.column("select n from totals") == [3]


@pytest.mark.parametrize("between", ["; ", '"}, {name: fill, sql: "'])
def test_a_date_that_was_only_staged_is_loaded(on, between):
    bench = with_tables(on("sqlite"))
    bench.query(f"insert into source values (2, '{DATES[1]}')")
    stage = f"delete from stage{between}insert into stage select * from source where day = ${{load_date}}"
    rest = "{name: gate, sql: select * from gate}, {name: load, sql: insert into target select * from stage}"
    bench.plan(f'steps: [{{name: stage, sql: "{stage}"}}, {rest}]')
    assert bench.project.run("p", variables={"load_date": DATES[0]}).status == "error"
    bench.project.abandon(1)
    bench.query("create table gate (n int)")
    assert backfill(bench) == "done"
    assert is_exact(bench)
