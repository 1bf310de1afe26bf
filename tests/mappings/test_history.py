"""No mapping rewrites an scd2 table's versions, or several rows for one key, unless that is accepted."""

from datetime import datetime

import pytest

SCD2 = "mode: scd2, key: id"


def load(bench, keys, rows):
    bench.write("in.csv", rows and f"id,v\n{rows}")
    bench.write("scenarios/m.yaml", f"mapping: {{from: {{file: in.csv}}, into: t, {keys}}}")
    return bench.project.run("m", fresh=True)


def history(bench):
    for rows in ("1,a\n", "1,b\n"):
        assert load(bench, SCD2, rows).status == "done"


def values(bench):
    return bench.column("select v from t order by v")


def test_other_modes_stay_out_of_an_scd2_table(warehouse):
    history(warehouse)
    for keys, rows in (
        ("mode: merge, key: id", "1,x\n"),
        ("mode: append", "1,x\n"),
        ("mode: replace", "1,x\n"),
        ("mode: replace, allow_empty: true", ""),
    ):
        assert "holds the versions of scd2" in load(warehouse, keys, rows).error
    assert values(warehouse) == ["a", "b"]


def test_an_accepted_mode_runs_until_scd2_loads_the_table_again(on):
    bench, keys = on("sqlite"), "mode: replace, columns: {is_current: 'true'}"
    history(bench)
    assert load(bench, keys, "1,x\n").error.endswith("restart 3 --accept keeps_history")
    assert bench.project.restart(3, accept="keeps_history").status == "done"
    assert load(bench, keys, "1,y\n").status == "done"
    assert load(bench, SCD2, "1,z\n").status == "done"
    assert load(bench, keys, "1,x\n").status == "error"
    assert values(bench) == ["y", "z"]


def test_closed_versions_show_a_history_of_which_nothing_is_stored(on):
    bench = on("sqlite")
    history(bench)
    bench.query("delete from _loadplan_mappings")
    for keys in ("mode: replace", "mode: append", "mode: merge, key: id"):
        assert "holds the versions of scd2" in load(bench, keys, "2,x\n").error
    assert values(bench) == ["a", "b"]
    bench.write("scenarios/copy.yaml", "mapping: {from: {sql: select * from t}, into: copied, mode: replace}")
    assert [bench.project.run("copy").status for _ in range(2)] == ["done", "done"]
    assert bench.column("select v from copied order by v") == ["a", "b"]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql", "mariadb", "mysql"])
def test_a_merge_stops_at_a_key_with_several_rows(on, dialect):
    bench, keys = on(dialect), "mode: merge, key: id"
    bench.query("create table t (id text, v text)", "insert into t values ('k', 'a'), ('k', 'b'), ('m', 'c')")
    assert load(bench, keys, "m,d\n").status == "done"
    assert "has 2 rows with the key" in load(bench, keys, "k,x\nm,y\n").error
    assert values(bench) == ["a", "b", "d"]
    assert bench.project.restart(2, accept="one_match").status == "done"
    assert values(bench) == ["x", "x", "y"]


@pytest.mark.parametrize(
    ("dialect", "collation"),
    [("duckdb", "nocase"), ("sqlite", "nocase"), ("mysql", "utf8mb4_unicode_ci"), ("mariadb", "latin1_general_ci")],
)
def test_rows_share_a_key_under_its_collation(on, dialect, collation):
    bench = on(dialect)
    bench.query(
        f"create table t (id text collate {collation}, n int, v text)",
        "insert into t values ('k', 1, 'a'), ('K', 1, 'b')",
    )
    assert "has 2 rows" in load(bench, "mode: merge, key: [id, n], columns: {n: '1'}", "k,x\n").error
    assert values(bench) == ["a", "b"]


def test_scd2_stops_at_rows_that_are_neither_current_nor_closed(on):
    bench = on("duckdb")
    bench.query(
        "create table t (id int, v text, valid_from timestamp, valid_to timestamp, is_current boolean)",
        "insert into t (id, v) values (1, 'a')",
    )
    assert "is_current holds null" in load(bench, SCD2, "1,a\n").error
    assert values(bench) == ["a"]


def test_a_version_does_not_start_before_the_last_one_has_ended(warehouse):
    history(warehouse)
    warehouse.query("update t set valid_to = '2999-01-01 00:00:00' where v = 'b'")
    assert load(warehouse, SCD2, "1,b\n").status == "done"
    warehouse.query("update t set is_current = false")
    assert load(warehouse, SCD2, "2,c\n").status == "done"
    assert "whose valid_to is after" in load(warehouse, SCD2, "1,x\n").error
    warehouse.query("update t set valid_from = valid_to where v = 'b'")
    assert "whose valid_from is after" in load(warehouse, SCD2, "1,x\n").error
    assert values(warehouse) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("dialect", "type_", "length"),
    [
        ("mysql", "datetime", 19),
        ("mysql", "timestamp", 19),
        ("mysql", "datetime(2)", 22),
        ("mysql", "date", 10),
        ("postgresql", "timestamp(0)", 19),
        ("postgresql", "timestamptz(1)", 21),
        ("duckdb", "timestamp_s", 19),
    ],
)
def test_a_coarse_column_does_not_round_the_load_time_up(on, dialect, type_, length):
    bench, letters = on(dialect), "abcdef"
    bench.query(f"create table t (id int, v text, valid_from {type_}, valid_to {type_}, is_current boolean)")
    reports = [load(bench, SCD2, f"1,{value}\n") for value in letters]
    assert [report.error for report in reports] == [None] * len(letters)
    starts = [datetime.fromisoformat(report.load_timestamp[:length]) for report in reports]
    rows = bench.query("select valid_from, valid_to from t order by v")
    stored = [tuple(each and datetime.fromisoformat(str(each)).replace(tzinfo=None) for each in row) for row in rows]
    assert stored == list(zip(starts, [*starts[1:], None], strict=True))


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql", "mariadb", "mysql"])
def test_scd2_stops_at_a_key_with_several_current_rows(on, dialect):
    bench, current = on(dialect), "select v from t where valid_to is null order by v"
    assert load(bench, "mode: scd2, key: [id, v]", "1,a\n1,b\n2,c\n").status == "done"
    for value in "de":  # closed versions do not count
        assert load(bench, SCD2, f"2,{value}\n").status == "done"
    assert "has 2 current rows with the key" in load(bench, SCD2, "1,a\n").error
    assert bench.column(current) == ["a", "b", "e"]
    assert bench.project.restart(4, accept="one_match").status == "done"
    assert bench.column(current) == ["a", "e"]
