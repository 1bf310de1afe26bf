"""A stamp of the run is no change to a row of scd2."""

import pytest
from support.nights import night

SCD2 = "mode: scd2, key: [id]"


def test_only_a_changed_row_gets_a_version_with_new_stamps(warehouse):
    columns = "{seen: '${load_timestamp}', clock: current_timestamp, run: \"'run ${instance_id}'\"}"
    for content in ("id,v\n1,a\n2,a\n", "id,v\n1,a\n2,b\n"):
        night(warehouse, f"{SCD2}, columns: {columns}", content)
    assert warehouse.column("select run from t order by id, valid_from") == ["run 1", "run 1", "run 2"]


@pytest.mark.parametrize(
    "query",
    [
        "select id, ${load_timestamp} as seen from s",
        "with w as (select id from s) select cast(now() as timestamp) as seen, w.*, uuid() as sk from w",
        "select 1 as id, '${load_date}' as seen",
    ],
)
def test_a_query_may_give_the_stamp(on, query):
    bench = on("duckdb")
    bench.query("create table s as select 1 as id")
    bench.write("scenarios/m.yaml", f'mapping: {{from: {{sql: "{query}"}}, into: t, {SCD2}}}')
    for day in ("2024-01-01", "2024-01-02"):
        assert bench.project.run("m", variables={"load_date": day}).step("m").status == "done"
    assert bench.column("select id from t") == [1]


def test_a_value_that_also_depends_on_the_row_is_compared(warehouse):
    keys = f"{SCD2}, ignore: [due], columns: {{late: 'case when due < ${{load_timestamp}} then 1 else 0 end'}}"
    for due in ("2999-01-01", "2001-01-01"):
        night(warehouse, keys, f"id,due\n1,{due}\n")
    assert warehouse.column("select late from t order by valid_from") == [0, 1]


@pytest.mark.parametrize("name", ["uuid", "today", "zone", "curdate"])
def test_a_column_that_is_named_like_a_function_is_compared(on, name):
    bench = on("sqlite")
    for value in "ab":
        night(bench, f"{SCD2}, columns: {{v: {name}}}", f"id,{name}\n1,{value}\n")
    assert bench.column("select v from t order by valid_from") == ["a", "b"]


def test_merge_renews_a_stamp(warehouse):
    for _ in range(2):
        night(warehouse, "mode: merge, key: [id], columns: {run: '${instance_id}'}", "id\n1\n")
    assert warehouse.column("select run from t") == [2]
