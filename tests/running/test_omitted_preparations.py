"""A step whose result is only right just after another one does not run without it."""

import pytest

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
