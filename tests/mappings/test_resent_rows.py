"""Rows that come again after a purge, a correction, a rename, or in another spelling."""

import pytest
from support.nights import night

MERGE, SCD2 = "mode: merge, key: [id]", "mode: scd2, key: [id]"


def rows(numbers):
    return "id,n,v\n" + "".join(f"{n},c{n % 7},{n * 37 % 101 + 1}\n" for n in numbers)


def count(bench, where="t"):
    return bench.column(f"select count(*) from {where}")[0]


def run(bench, mapping):
    bench.write("scenarios/m.yaml", f"mapping: {{{mapping}}}")
    return bench.project.run("m", fresh=True)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("'${load_date}'", "'${load_date}'"),
        ("(select max(sk) from dim)", "(select max(sk) from dim)"),
        ("v + 1", "v + 2"),
    ],
)
def test_a_purge_and_another_computed_value_do_not_let_a_file_load_again(warehouse, before, after):
    keys = "from: {{file: '{}*.csv'}}, columns: {{extra: {}}}".format
    warehouse.query("create table dim (sk int)", "insert into dim values (1)")
    night(warehouse, keys("a", before), rows(range(30)), file="a.csv")
    night(warehouse, keys("b", before), rows(range(30, 60)), file="b.csv")
    warehouse.query("delete from t where id < 30", "insert into dim values (2)")
    assert "still has rows of b.csv" in night(warehouse, keys("b", after), status="error")
    night(warehouse, keys("a", after))
    assert warehouse.column("select id from t order by 1") == list(range(60))


@pytest.mark.parametrize(("size", "bad"), [(2, [1]), (3, [0]), (200, [199]), (16, range(8))])
def test_a_file_is_known_once_its_rejected_rows_are_corrected(on, size, bad):
    bench, keys = on("sqlite"), "checks: {p: id >= 0}, rejects: {table: r}"
    night(bench, keys, rows(-1 - n if n in bad else n for n in range(size)), "warning")
    assert "still has rows" in night(bench, keys, rows(range(size)), "error", "all.csv")
    night(bench, keys, rows(bad), file="corrected.csv")
    assert bench.column("select id from t order by 1") == list(range(size))


def test_updated_rows_are_found_after_a_purge(warehouse):
    night(warehouse, "", rows(range(30)), file="a.csv")
    night(warehouse, "", rows(range(30, 60)), file="b.csv")
    warehouse.query("delete from t where id < 30", "update t set n = 'done'")
    assert "still has rows of b.csv" in night(warehouse, "", status="error", file="b.csv")
    night(warehouse, "", file="a.csv")
    assert warehouse.column("select id from t order by 1") == list(range(60))


def test_rolling_files_that_overlap_stop(on):
    bench = on("duckdb")
    night(bench, "", rows(range(700)))
    assert "still has rows" in night(bench, "", rows(range(100, 800)), "error")
    night(bench, "", rows(range(700, 800)))
    assert count(bench) == 800


@pytest.mark.parametrize("change", ["update u set v = 0", "delete from u where id = 1"])
def test_a_file_is_known_after_its_table_is_renamed(warehouse, change):
    night(warehouse, "", rows(range(20)))
    warehouse.query("alter table t rename to u", change)
    stored = count(warehouse, "u")
    assert "still has rows" in run(warehouse, "from: {file: in.csv}, into: u").error
    warehouse.write("new.csv", rows(range(20, 25)))
    assert run(warehouse, "from: {file: new.csv}, into: u").error is None
    assert "still has rows" in run(warehouse, "from: {file: in.csv}, into: u").error
    assert count(warehouse, "u") == stored + 5


def test_one_file_loads_into_two_tables(warehouse):
    night(warehouse, "", rows(range(20)))
    warehouse.query("create table u (id int, n text, v int)", "insert into u values (99, 'x', 1)")
    for table in "uw":
        assert run(warehouse, f"from: {{file: in.csv}}, into: {table}").error is None
    assert [count(warehouse, table) for table in "tuw"] == [20, 21, 20]


@pytest.mark.parametrize("mode", ["merge", "scd2", "append"])
@pytest.mark.parametrize("edited", ["key: [k], columns: {k: id + 100}", "key: [j], columns: {k: id + 0, j: id + 0}"])
def test_a_new_definition_of_the_key_stops_once(warehouse, mode, edited):
    night(warehouse, f"mode: {mode}, key: [k], columns: {{k: id + 0}}", rows(range(20)))
    keys = f"mode: {mode}, new_columns: add, {edited}"
    assert "--accept key_definition" in night(warehouse, keys, rows(range(20, 30)), "error")
    assert count(warehouse) == 20
    assert warehouse.project.restart(2, accept="key_definition").status == "done"
    night(warehouse, keys, rows(range(30, 40)))
    assert count(warehouse) == 40


def test_an_edit_that_keeps_the_keys_loads(warehouse):
    for expression in ("id + 0", "id * 1"):
        night(warehouse, f"mode: merge, key: [k], columns: {{k: {expression}}}", rows(range(20)))
    night(warehouse, "mode: merge, key: [k], columns: {k: id + 100}", rows(range(20)), file="b.csv", name="other")
    assert count(warehouse) == 40


@pytest.mark.parametrize("keys", [MERGE, "mode: merge, key: [k], columns: {k: \"id || '.'\"}"])
@pytest.mark.parametrize("other", ["Jose\u0301", "C-001\u200b", "C-\u00ad001", "\uff23-001", "Jos\u200d\u00e9"])
def test_invisible_differences_respell_a_key(on, keys, other):
    bench = on("sqlite")
    night(bench, keys, "id,v\nJos\u00e9,1\nC-001,2\nC-002,3\n")
    assert "key_spellings" in night(bench, keys, f"id,v\nC-002,4\n{other},5\n", "error")
    night(bench, keys, "id,v\nRen\u00e9,6\n")
    assert count(bench) == 4


def test_a_stored_key_may_have_the_invisible_character(on):
    bench = on("sqlite")
    night(bench, MERGE, "id,v\nJose\u0301,1\nAnna,2\n")
    assert r"'Jose\u0301'" in night(bench, MERGE, "id,v\nJos\u00e9,3\n", "error")
    assert "is 'Jose'" in night(bench, MERGE, "id,v\nJose,3\n", "error")
    assert count(bench) == 2
    bench.project.restart(3, accept="key_spellings")
    assert count(bench) == 3


@pytest.mark.parametrize(("pattern", "ids"), [("in/**/*.csv", [1, 3]), ("in/_temporary/*/*", [2])])
def test_patterns_skip_unfinished_work_unless_they_name_it(on, pattern, ids):
    bench = on("sqlite")
    for number, name in enumerate(["a/part.csv", "_temporary/0/part.csv", "_part.csv", ".staging/part.csv"], 1):
        bench.write(f"in/{name}", rows([number]))
    night(bench, f"from: {{file: '{pattern}'}}")
    assert bench.column("select id from t order by id") == ids


@pytest.mark.parametrize("target", ["all.csv", "all.jsonl", "all.parquet"])
def test_an_export_stops_for_a_copied_file(on, target):
    bench, mapping = on("sqlite"), f"from: {{file: 'in/*.csv'}}, into: {{file: {target}}}"
    bench.write("in/a.csv", rows(range(20)))
    bench.write("in/b.csv", rows(range(10)))
    assert "the export would load those rows twice" in run(bench, mapping).error
    assert not (bench.folder / target).exists()
    assert bench.project.restart(1, accept="new_files").status == "done"
    assert run(bench, f"{mapping}, allow_repeats: true").error is None
    bench.write("in/b.csv", rows(range(20, 30)))
    assert run(bench, mapping).error is None
    night(bench, "", file=target)
    assert count(bench) == 30


def test_the_rejects_table_is_not_the_target_under_another_name(warehouse):
    night(warehouse, "", rows([1]))
    own = {"mariadb": "database()", "sqlite": "'main'"}.get(warehouse.dialect, "current_schema()")
    keys = f"checks: {{p: id > 2}}, rejects: {{table: {warehouse.column(f'select {own}')[0]}.t}}"
    assert "cannot go into the target" in night(warehouse, keys, rows([2, 3, 4]), "error")
    assert warehouse.query("select * from t") == [(1, "c1", 38)]


@pytest.mark.parametrize("kind", ["text", "json"])
def test_scd2_compares_json_by_value(warehouse, kind):
    history = "valid_from timestamp null, valid_to timestamp null, is_current boolean"
    warehouse.query(f"create table t (id int, a {kind}, v int, note text, {history})")
    same, first = '{"y":[1,2.0],"x":1}', [('{"x":1,"y":[1,2]}', 1)] * 5
    later = [(same, 1), (same, 2), ('{"x":1,"y":[2,1]}', 1), ('{"x":true,"y":[1,2]}', 1), ("null", 1)]
    for values in (first, later):
        lines = (f'{{"id":{n},"a":{a},"v":{v}}}\n' for n, (a, v) in enumerate(values))
        night(warehouse, SCD2, "".join(lines), file="in.jsonl")
    assert warehouse.column("select count(*) from t group by id order by id") == [1, 2, 2, 2, 2]


@pytest.fixture
def dimension(warehouse):
    moment = "datetime" if warehouse.dialect == "mariadb" else "timestamp"
    warehouse.query(
        f"create table t (id int, v int, note text, valid_from {moment}, valid_to {moment}, is_current boolean)",
        "insert into t values (1, 1, 'a', '2020-01-01', '9999-12-31', true)",
    )
    return warehouse


def test_scd2_follows_a_far_valid_to(dimension):
    for value in (2, 3):
        night(dimension, SCD2, f"id,v\n1,{value}\n2,5\n")
    assert dimension.query("select id, v from t where valid_to = '9999-12-31' order by 1") == [(1, 3), (2, 5)]
    assert [count(dimension, f"t where {each}") for each in ("true", "is_current", "valid_to is null")] == [4, 2, 0]


@pytest.mark.parametrize("row", ["null, true", "'9999-12-31', null", "'9999-12-31', false", "'2021-01-01', true"])
def test_scd2_stops_on_mixed_conventions(dimension, row):
    dimension.query(f"insert into t values (2, 1, 'a', '2020-01-01', {row})")
    night(dimension, SCD2, "id,v\n2,5\n", "error")
    assert count(dimension) == 2


def invoices(numbers, first="{at}", time="2026-02-21 10:{n}:17", code="0{n}"):
    row = f"{first},INV-{{n}},{time},{code},{{n}}.25\n"
    return "no,inv,ts,code,amt\n" + "".join(
        row.format(at=at, line=at + 1, n=n, half=n // 25) for at, n in enumerate(numbers)
    )


@pytest.mark.parametrize("first", ["{at}", "{line}"])
def test_a_row_counter_does_not_hide_an_overlap(on, first):
    bench = on("duckdb")
    night(bench, "", invoices(range(10, 40), first), file="a.csv")
    assert "still has rows" in night(bench, "", invoices(range(15, 49), first), "error", "b.csv")
    assert "twice" in night(bench, "from: {file: '*.csv'}, mode: replace", status="error")
    night(bench, "", invoices(range(40, 59), first), file="b.csv")
    assert count(bench) == 49


def test_ids_that_go_on_are_no_row_counter(on):
    bench = on("duckdb")
    for start in (1, 31, 61):
        night(bench, "", "id,who,fee\n" + "".join(f"{start + n},c{n},{n * 3 + 5}\n" for n in range(30)))
    assert count(bench) == 90


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"time": "2/21/2026 10:{n}"}),
        ({}, {"code": "{n}"}),
        ({"time": "2026-02-21 10:00:0{half}"}, {"time": "2026-02-22 11:30:1{half}"}),
    ],
)
def test_a_file_is_known_when_it_is_saved_or_exported_again(on, before, after):
    bench = on("duckdb")
    night(bench, "", invoices(range(10, 40), "7", **before))
    assert "same content" in night(bench, "", invoices(range(10, 40), "7", **after), "error")
    assert count(bench) == 30
