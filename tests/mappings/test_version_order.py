"""In scd2, an earlier load date does not replace a later one."""

from datetime import date, timedelta

MAPPING = "mapping: {from: {file: 'in_${load_date}.csv'}, into: t, mode: scd2, key: id}"


def load(bench, day, rows):
    bench.write("scenarios/m.yaml", MAPPING)
    bench.write(f"in_{day}.csv", f"id,v\n{rows}")
    return bench.project.run("m", variables={"load_date": day}, fresh=True)


def current(bench):
    assert bench.column("select count(*) from t where valid_to < valid_from") == [0]
    return bench.column("select v from t where valid_to is null order by id")


def test_an_earlier_date_replaces_nothing_unless_it_is_accepted(warehouse):
    assert load(warehouse, "2024-03-01", "1,a\n").status == "done"
    assert load(warehouse, "2024-03-05", "1,a\n").status == "done"  # it changes no row, and counts all the same
    assert load(warehouse, "2024-03-02", "1,a\n2,new\n").status == "done"
    error = load(warehouse, "2024-03-03", "1,old\n3,other\n").error
    assert "loaded for 2024-03-05, and this load is for the earlier date 2024-03-03" in error
    assert "would replace 1 current version" in error
    assert "a load_date of 2024-03-05 or later" in error
    assert error.endswith("loadplan restart 4 --accept date_order")
    assert current(warehouse) == ["a", "new"]
    assert warehouse.project.restart(4, accept="date_order").status == "done"
    assert current(warehouse) == ["old", "new", "other"]
    assert load(warehouse, "2024-03-04", "1,b\n").status == "done"
    assert load(warehouse, "2024-03-04", "1,c\n").status == "done"
    assert current(warehouse) == ["c", "new", "other"]


def test_a_late_restart_replaces_nothing(on):
    bench = on("duckdb")
    assert load(bench, "2024-03-01", "1,a\n").status == "done"
    assert load(bench, "2024-03-02", "1,x\n1,y\n").status == "error"
    assert load(bench, "2024-03-03", "1,a\n").status == "done"
    bench.write("in_2024-03-02.csv", "id,v\n1,x\n")
    assert "earlier date" in bench.project.restart(2, force=True).error
    assert load(bench, "2024-03-04", "1,b\n").status == "done"
    assert "Start a new run" in bench.project.restart(2, force=True, accept="date_order").error
    assert current(bench) == ["b"]


def test_an_empty_source_sets_no_date_and_an_emptied_table_starts_anew(on):
    bench = on("sqlite")
    for day, rows in (("2024-03-05", "1,a\n"), ("2024-03-09", ""), ("2024-03-06", "1,b\n")):
        assert load(bench, day, rows).status == "done"
    bench.query("delete from t")
    for day, rows in (("2024-03-01", "1,c\n"), ("2024-03-02", "1,d\n")):
        assert load(bench, day, rows).status == "done"
    assert current(bench) == ["d"]


def test_without_a_stored_date_the_repository_tells_it(warehouse):
    assert load(warehouse, "2024-03-05", "1,a\n").status == "done"
    state = "_loadplan.mappings" if warehouse.dialect in ("postgresql", "duckdb") else "_loadplan_mappings"
    warehouse.query(f"delete from {state}")
    assert "loaded for 2024-03-05" in load(warehouse, "2024-03-04", "1,old\n").error
    assert load(warehouse, "2024-03-06", "1,b\n").status == "done"
    assert current(warehouse) == ["b"]


def test_a_table_that_another_tool_filled_goes_by_its_newest_version(on):
    bench = on("duckdb")
    bench.query(
        "create table t (id int, v text, valid_from date, valid_to date, is_current boolean)",
        "insert into t values (1, 'a', '2024-03-05', null, true)",
    )
    assert "loaded for 2024-03-05" in load(bench, "2024-03-04", "1,old\n").error
    assert load(bench, "2024-03-05", "1,b\n").status == "done"
    assert current(bench) == ["b"]


def test_a_coarser_valid_to_does_not_end_a_version_before_its_start(on):
    bench, day = on("duckdb"), date(2024, 3, 5)
    bench.query("create table t (id int, v text, valid_from timestamp, valid_to date, is_current boolean)")
    assert load(bench, day, "1,a\n").status == "done"
    report = load(bench, day + timedelta(1), "1,b\n")
    is_same_day = len({each.load_timestamp[:10] for each in map(bench.project.status, (1, 2))}) == 1
    assert ("Give both the same type" in (report.error or "")) == is_same_day
    assert current(bench) == ["a" if is_same_day else "b"]


def test_a_later_date_of_other_keys_is_no_obstacle(warehouse):
    for day, rows in (("01", "1,a\n"), ("05", "8,x\n9,y\n"), ("02", "1,b\n"), ("03", "1,c\n")):
        assert load(warehouse, f"2024-03-{day}", rows).error is None
    assert "earlier date" in load(warehouse, "2024-03-02", "1,b\n").error
    assert "earlier date" in load(warehouse, "2024-03-04", "1,d\n9,old\n").error
    assert current(warehouse) == ["c", "x", "y"]


def test_a_date_whose_keys_are_not_stored_may_have_had_any(on):
    bench = on("sqlite")
    load(bench, "2024-03-05", "1,a\n")
    bench.query("delete from _loadplan_mappings")
    for day in ("2024-03-05", "2024-03-06", "2024-03-02"):
        assert load(bench, day, "9,x\n").status == "done"
    assert "earlier date" in load(bench, "2024-03-04", "1,old\n").error
    assert current(bench) == ["a", "x"]
