"""A table that is loaded with another mode or key than before."""

import pytest

MERGE = "mode: merge, key: id"


def load(bench, options, day, content):
    bench.write("scenarios/m.yaml", f"mapping: {{from: {{file: 'in_${{load_date}}.csv'}}, into: t, {options}}}")
    bench.write(f"in_2024-01-0{day}.csv", content)
    return bench.project.run("m", variables={"load_date": f"2024-01-0{day}"}, fresh=True).error


@pytest.mark.parametrize("later", ["mode: replace", "mode: append", "mode: append, key: id"])
def test_an_earlier_merge_does_not_change_what_another_mode_loaded(warehouse, later):
    assert load(warehouse, MERGE, 3, "id,v\n1,3\n") is None
    assert load(warehouse, later, 5, "id,v\n2,5\n") is None
    assert load(warehouse, MERGE, 2, "id,v\n2,5\n7,2\n") is None
    assert "loaded for 2024-01-05" in load(warehouse, MERGE, 3, "id,v\n2,3\n")
    assert warehouse.column("select v from t where id = 2") == [5]
    assert warehouse.project.restart(4, accept="date_order").status == "done"
    for day in (4, 5, 6):
        assert load(warehouse, MERGE, day, f"id,v\n2,{day}\n") is None
    assert warehouse.column("select v from t where id = 2") == [6]


@pytest.mark.parametrize("refill", ["mode: replace", "mode: append", MERGE])
def test_a_date_whose_rows_are_gone_is_no_obstacle(warehouse, refill):
    assert load(warehouse, "mode: replace", 5, "id,v\n1,5\n") is None
    if refill != "mode: replace":
        warehouse.query("delete from t")
    assert load(warehouse, refill, 2, "id,v\n1,2\n") is None
    assert load(warehouse, MERGE, 3, "id,v\n1,3\n") is None
    assert warehouse.column("select v from t") == [3]


def test_an_earlier_merge_changes_keys_that_a_later_append_lacked(on):
    bench = on("duckdb")
    for day in (2, 5):
        assert load(bench, "mode: append, key: id", day, f"id,v\n{day},7\n") is None
    assert load(bench, MERGE, 2, "id,v\n2,8\n") is None
    assert bench.column("select v from t order by id") == [8, 7]


@pytest.mark.parametrize("mode", ["append", "merge", "scd2"])
def test_a_key_that_gains_a_column_repeats_no_row(warehouse, mode):
    wider = f"mode: {mode}, key: [id, c], new_columns: add"
    assert load(warehouse, f"mode: {mode}, key: id", 1, "id,v\n1,1\n") is None
    assert load(warehouse, wider, 2, "id,c,v\n2,y,2\n") is None
    assert "--accept whole_keys" in load(warehouse, wider, 3, "id,c,v\n1,y,1\n")
    assert warehouse.column("select id from t order by id") == [1, 2]
    warehouse.query("update t set c = 'x' where c is null")
    if mode != "scd2":
        warehouse.query("insert into t (v) values (0)")  # a row for "unknown"
    assert load(warehouse, wider, 3, "id,c,v\n1,y,1\n") is None
    assert warehouse.column("select c from t where id = 1 order by c") == ["x", "y"]
