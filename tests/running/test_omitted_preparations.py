"""A step whose result is only right just after another one does not run without it."""

import pytest
from support.increments import choose, edit, refusal

from loadplan import RefusedError

RELOAD = "delete from t; insert into t select n from src"
REBUILD = "create or replace table t as from src"
FILL = "insert into land select n from src"
PUBLISH = "delete from f; insert into f select n from land"
DOUBLE = "update t set n = n * 2"
APPEND = "insert into f select n from t"
OTHER = "create or replace table u as from src"
NEED_THE_FIRST = [
    ([RELOAD, DOUBLE], "t", [2, 4]),
    ([REBUILD, DOUBLE], "t", [2, 4]),
    (["delete from t where n > 0; insert into t from src", "update t set n = n + 10"], "t", [11, 12]),
    ([RELOAD, APPEND], "f", [1, 2]),
    ([REBUILD, "create or replace table u as from t", "insert into f from u"], "f", [1, 2]),
    ([REBUILD, "insert into f values (0); update f set n = n + (select sum(n) from t)"], "f", [3]),
    ([FILL, PUBLISH, "delete from land"], "f", [1, 2]),
    ([FILL, "create or replace table f as from land", "truncate land"], "f", [1, 2]),
    ([FILL, f"{PUBLISH}; delete from land"], "f", [1, 2]),
    ([FILL, PUBLISH, "create or replace table land (n int)"], "f", [1, 2]),
    ([FILL, "insert into land values (3)", PUBLISH, "delete from land"], "f", [1, 2, 3]),
    ([REBUILD, "insert into f select n from t join src using (n)"], "f", [1, 2]),
    ([REBUILD, OTHER, "insert into f select n from t left join u using (n)"], "f", [1, 2]),
    ([REBUILD, OTHER, "insert into f select n from u union all select n from t"], "f", [1, 1, 2, 2]),
    ([REBUILD, OTHER, "insert into f from u; insert into f select n from t join u using (n)"], "f", [1, 1, 2, 2]),
]


@pytest.fixture
def shop(on):
    bench = on("duckdb")
    bench.query(*(f"create table {name} (n int)" for name in ("src", "t", "land", "f")))
    bench.query("insert into src values (1), (2)", "insert into t from src")
    return bench


def write(bench, scripts, items="['*']"):
    for at, text in enumerate(scripts, 1):
        bench.write(f"scenarios/{at}_s.sql", text)
    bench.plan(f"steps: [{{graph: {items}}}]")


def rows(bench, table):
    return bench.column(f"select n from {table} order by n")


@pytest.mark.parametrize(("scripts", "table", "expected"), NEED_THE_FIRST)
def test_a_selection_needs_the_step_that_prepares_it(shop, scripts, table, expected):
    write(shop, scripts)
    with pytest.raises(RefusedError, match="1_s is not in this run"):
        shop.run(exclude=["1_s"])
    shop.run()
    with pytest.raises(RefusedError, match="1_s"):
        shop.run(exclude=["1_s"])
    assert rows(shop, table) == expected


@pytest.mark.parametrize(("scripts", "table", "expected"), [NEED_THE_FIRST[at] for at in (0, 3, 6)])
def test_it_may_follow_a_run_of_that_step_once(shop, scripts, table, expected):
    write(shop, scripts)
    shop.run(select=["1_s"])
    shop.run(exclude=["1_s"])
    with pytest.raises(RefusedError, match="1_s"):
        shop.project.run("2_s")
    assert rows(shop, table) == expected


@pytest.mark.parametrize("scripts", [[RELOAD, DOUBLE], [FILL, PUBLISH, "delete from land"]])
def test_that_step_cannot_be_switched_off_alone(shop, scripts):
    write(shop, scripts, "['*', {run: 1_s, enabled: false}]")
    with pytest.raises(RefusedError, match="1_s is switched off"):
        shop.run()
    assert rows(shop, "t") == [1, 2]


@pytest.mark.parametrize(
    ("script", "table"),
    [
        ("create or replace table f as from t", "f"),
        (f"delete from f; {APPEND}", "f"),
        (f"{APPEND} except from f", "f"),
        ("merge into f using t on f.n = t.n when matched then update set n = t.n when not matched then insert", "f"),
        ("update t set n = 1 where n is null", "t"),
    ],
)
def test_a_step_that_may_be_repeated_runs_alone(shop, script, table):
    write(shop, [RELOAD, script])
    for _ in range(2):
        shop.run(select=["2_s"])
    assert rows(shop, table) == [1, 2]


DAYS = ["2020-03-01", "2020-03-02", "2020-03-03"]
FIRST, SECOND, THIRD = ({"load_date": day} for day in DAYS)
STAGE = "delete from stg; insert into stg select * from src where day = ${load_date}"
SLICE = "delete from f where day = ${load_date}; insert into f select * from stg"
TOTAL = "insert into tot select 1, sum(n) from stg where true on conflict (k) do update set n = tot.n + excluded.n"
COPY = "delete from mid; insert into mid select * from stg"
BY_DATE = [
    [STAGE, SLICE],
    [STAGE, f"{SLICE} where day = ${{load_date}}"],
    [STAGE, COPY, SLICE.replace("stg", "mid")],
    ["delete from stg", STAGE.partition("; ")[2], SLICE],
    ["drop table stg; create table stg as select * from src where day = ${load_date}", SLICE],
    [STAGE, SLICE.replace("* from stg", "s.* from src s join stg using (n)")],
    [STAGE, SLICE.replace("stg", "staged")],
]


@pytest.fixture
def daily(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int, day text)" for name in ("src", "stg", "mid", "f")))
    bench.query("create table tot (k int primary key, n int)", "create view staged as select * from stg")
    bench.query(*(f"insert into src values ({n}, '{day}')" for n, day in enumerate(DAYS, 1)))
    return bench


@pytest.mark.parametrize("scripts", BY_DATE)
def test_a_step_does_not_load_the_stage_of_another_date(daily, scripts):
    write(daily, scripts)
    last = f"{len(scripts)}_s"
    daily.run(variables=FIRST)
    daily.run(variables=SECOND)
    daily.run(variables=SECOND, select=[last])
    assert "was not last loaded for" in refusal(daily, select=[last])
    assert "was not last loaded for" in refusal(daily, last, variables=FIRST)
    choose(daily, refusal(daily, variables=FIRST, select=[last]), "too")
    assert rows(daily, "f") == [1, 2]


def test_a_copy_of_the_stage_must_be_made_after_it(daily):
    write(daily, BY_DATE[2])
    daily.run(variables=FIRST)
    daily.run(variables=SECOND, select=["1_s"])
    assert "2_s is not in this run" in refusal(daily, variables=SECOND, select=["3_s"])
    daily.run(select=["2_s"])
    daily.run(variables=SECOND, select=["3_s"])
    assert rows(daily, "f") == [1, 2]


def test_a_stage_that_was_emptied_since_holds_no_date(daily):
    write(daily, BY_DATE[3])
    daily.run(variables=FIRST)
    daily.run(select=["1_s"])
    assert "2_s is not in this run" in refusal(daily, variables=FIRST, select=["3_s"])
    assert rows(daily, "f") == [1]


def test_a_stage_of_all_dates_serves_any_date(daily):
    write(daily, ["delete from stg; insert into stg select * from src", f"{SLICE} where day = ${{load_date}}"])
    daily.run(variables=SECOND)
    daily.run(variables=FIRST, select=["2_s"])
    assert rows(daily, "f") == [1, 2]


def test_the_backfills_advice_for_a_running_total_gives_the_right_sum(daily):
    write(daily, [STAGE, SLICE, TOTAL])
    daily.run(variables=THIRD)
    backfill = "backfill", "p", "--from", DAYS[0], "--to"
    assert "run 1_s followed by 3_s for each date" in daily.cli(*backfill, DAYS[1], code=3).stderr
    edit(daily, "plans/p.yaml", "'*'", "'*', {run: 3_s, enabled: false}")
    daily.cli(*backfill, DAYS[2])
    edit(daily, "plans/p.yaml", ", {run: 3_s, enabled: false}", "")
    daily.query("delete from tot")
    assert "1_s is not in this run" in refusal(daily, variables=FIRST, select=["3_s"])
    for variables in (FIRST, SECOND, THIRD):
        daily.run(variables=variables, select=["1_s"])
        daily.run(variables=variables, select=["3_s"])
    assert (rows(daily, "f"), rows(daily, "tot")) == ([1, 2, 3], [6])


@pytest.mark.parametrize("is_read", [False, True])
def test_only_a_stage_is_rebuilt_alone_for_an_older_date(daily, is_read):
    write(daily, [STAGE, SLICE if is_read else SLICE.replace("stg", "src where day = ${load_date}")])
    daily.run(variables=THIRD)
    if is_read:
        daily.run(variables=FIRST, select=["1_s"])
    else:
        assert "may overwrite" in refusal(daily, variables=FIRST, select=["1_s"])
    assert rows(daily, "stg") == [1 if is_read else 3]


def test_a_folders_script_is_not_suggested_as_a_scenario(daily):
    daily.query("create table wm (n int)", "insert into wm values (0)")
    daily.write("sql/stg.sql", "delete from stg; insert into stg select * from src where n > (select n from wm)")
    daily.write("sql/f.sql", "insert into f select * from stg")
    daily.write("sql/wm.sql", "-- loadplan: {readers: before}\nupdate wm set n = (select max(n) from f)")
    for step in ("stg", "f"):
        daily.project.run("sql", select=[step])
    message = refusal(daily, "sql")
    assert "run wm" not in message
    daily.query("update wm set n = 3")
    choose(daily, message, "only after")
    assert rows(daily, "f") == [1, 2, 3]
