"""The database's marks judge a load date, whichever plan, scenario or address a run comes by."""

import shutil

import pytest
from support.increments import choose, refusal

from loadplan import RefusedError

DAYS = [f"2020-03-0{day}" for day in "1234"]
DAY = "day = ${load_date}"
APPEND = f"insert into tgt select * from src where {DAY}"
STAGE = f"delete from stg; insert into stg select * from src where {DAY}"
UPSERT = f"insert into dim select 1, v from src where {DAY} on conflict (id) do update set v = excluded.v"


def prepared(bench, *scripts):
    bench.query(*(f"create table {table} (v int, day date)" for table in ("src", "tgt", "stg")))
    bench.query("create table dim (id int primary key, v int)")
    bench.query(*(f"insert into src values ({n}, '{day}')" for n, day in enumerate(DAYS, 1)))
    for at, script in enumerate(scripts):
        bench.write(f"scenarios/s{at}.sql", script)
    for name in ("p", "copy"):
        bench.plan(f"steps: [{', '.join(f'{{run: s{at}}}' for at in range(len(scripts)))}]", name)
    bench.plan("steps: [{plan: p}]", "outer")
    return bench


def dated(at):
    return {"variables": {"load_date": DAYS[at]}}


def rows(bench, table="tgt"):
    return bench.column(f"select v from {table} order by v")


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_an_older_date_overwrites_by_no_route(on, dialect):
    dw = prepared(on(dialect), UPSERT)
    dw.run(**dated(0)), dw.run(**dated(2))
    for target in ("p", "s0", "copy", "outer"):
        assert f"has been loaded for {DAYS[2]}" in refusal(dw, target, **dated(1))
    with pytest.raises(RefusedError, match="has been loaded for"):
        dw.project.backfill("copy", DAYS[0], DAYS[0])
    assert rows(dw, "dim") == [3]
    dw.project.run("copy", **dated(3))
    assert rows(dw, "dim") == [4]


def test_a_failed_run_counts_for_the_order(on):
    dw = prepared(on("sqlite"), UPSERT, "select * from missing")
    dw.project.abandon(dw.run(**dated(2)).instance)
    assert "has been loaded for" in refusal(dw, "s0", **dated(1))


def test_each_region_has_its_own_order(on):
    dw = prepared(on("sqlite"), UPSERT.replace("1, v", "v % 2, v").replace(DAY, f"{DAY} and v % 2 = ${{odd}}"))
    dw.plan("variables: {odd: {type: number}}\nsteps: [{run: s0}]")
    for at, odd in ((3, 0), (0, 1)):
        dw.run(variables={"load_date": DAYS[at], "odd": odd})
    assert rows(dw, "dim") == [1, 4]


@pytest.mark.parametrize(
    ("scripts", "table"),
    [
        ([APPEND], "tgt"),
        ([STAGE, "insert into tgt select * from stg"], "tgt"),
        ([f"insert into tgt select sum(v), day from src where {DAY} group by day"], "tgt"),
        ([UPSERT.replace("excluded.v", "dim.v + excluded.v")], "dim"),
    ],
)
def test_a_date_is_not_added_twice(on, scripts, table):
    dw = prepared(on("sqlite"), *scripts)
    dw.run(**dated(0))
    for target in ("p", "copy", "outer"):
        assert f"deleted from {table}" in refusal(dw, target, **dated(0))
    dw.query(f"delete from {table}")
    dw.run(**dated(0))
    assert rows(dw, table) == [1]


@pytest.mark.parametrize(
    ("script", "loaded"),
    [
        (f"delete from tgt where {DAY}; {APPEND}", [1]),
        ("insert into tgt select count(*), ${load_date} from src", [4, 4]),
    ],
)
def test_a_date_that_is_replaced_or_only_a_stamp_runs_again(on, script, loaded):
    dw = prepared(on("sqlite"), script)
    dw.run(**dated(0)), dw.run(**dated(0))
    assert rows(dw) == loaded


def restored(bench):
    dw = prepared(bench, STAGE, "insert into tgt select * from stg")
    dw.run(**dated(0))
    shutil.copy(dw.folder / "db.sqlite", dw.folder / "backup")
    dw.run(**dated(1)), dw.run(**dated(2))
    shutil.copy(dw.folder / "backup", dw.folder / "db.sqlite")
    return dw


@pytest.mark.parametrize("target", ["p", "copy", "outer"])
def test_the_run_after_a_restore_offers_the_backfill(on, target):
    dw = restored(on("sqlite"))
    choose(dw, refusal(dw, target, **dated(3)), "load them again")
    dw.project.run(target, **dated(3))
    assert rows(dw) == [1, 2, 3, 4]


def test_lost_dates_are_given_up_once(on):
    dw = restored(on("sqlite"))
    dw.run(**dated(1))
    choose(dw, refusal(dw, **dated(3)), "go on without")
    assert (dw.run().status, rows(dw)) == ("done", [1, 2, 4])


def test_the_dates_of_a_copy_are_not_missed_in_the_original(on):
    dw = prepared(on("sqlite"), APPEND)
    dw.run(**dated(0))
    shutil.copy(dw.folder / "db.sqlite", copy := dw.folder / "copy.sqlite")
    dw.run(**dated(1), db=f"sqlite:///{copy}"), dw.run(**dated(2)), dw.run(**dated(3), db=f"sqlite:///{copy}")
    assert rows(dw) == [1, 3]
