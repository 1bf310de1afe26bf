"""Files that come again, keys that several files have, and dates that come out of order."""

import gzip
import random
import re

import pytest
from support.nights import night

from loadplan.scenarios.mappings import appended_files

ROWS = "id,price,note,day\n1,5.00,,2024-01-01\n2,1.50,é,2024-01-02\n"


def load(bench, keys, day="2024-03-01", path="*.csv", **files):
    bench.write("scenarios/m.yaml", f"mapping: {{from: {{file: '{path}'}}, into: t, {keys}}}")
    for name, text in files.items():
        bench.write(f"{name}.csv", text)
    return bench.project.run("m", variables={"load_date": day}, fresh=True)


def ids(bench):
    return bench.column("select id from t order by 1")


@pytest.mark.parametrize("keys", ["", "key: [id]", "columns: {seen: '${load_timestamp}'}"])
def test_a_file_is_not_appended_twice(warehouse, keys):
    assert load(warehouse, keys, a=ROWS).status == "done"
    error = load(warehouse, keys, "2024-03-02", b="id,price,note,day\n3,1,x,2024-01-03\n").error
    assert "t still has rows of a.csv, which" in error
    assert ids(warehouse) == [1, 2]
    (warehouse.folder / "a.csv").unlink()
    assert warehouse.project.restart(2).status == "done"
    assert ids(warehouse) == [1, 2, 3]


def test_a_repeat_can_be_allowed_once_or_always(on):
    bench = on("sqlite")
    load(bench, "", a="id\n1\n")
    assert load(bench, "").error.endswith("--accept new_files")
    assert bench.project.restart(2, accept="new_files").status == "done"
    assert load(bench, "").status == "error"
    assert load(bench, "allow_repeats: true").status == "done"
    assert ids(bench) == [1, 1, 1]


def test_a_file_loads_again_once_its_rows_are_gone(warehouse):
    load(warehouse, "", a=ROWS)
    warehouse.query("delete from t")
    assert load(warehouse, "").status == "done"
    assert load(warehouse, "", path="b.csv", b=ROWS.replace("\n1,", "\n8,").replace("\n2,", "\n9,")).status == "done"
    warehouse.query("delete from t where id < 8")
    assert load(warehouse, "", path="a.csv").status == "done"
    assert ids(warehouse) == [1, 2, 8, 9]
    warehouse.query("delete from t where id > 2")
    assert "still has rows" in load(warehouse, "", path="a.csv").error


def test_changed_rows_are_not_gone(warehouse):
    load(warehouse, "", a=ROWS)
    warehouse.query("update t set note = 'done'")
    assert "still has rows" in load(warehouse, "", "2024-03-02").error
    assert ids(warehouse) == [1, 2]


def test_a_grown_or_corrected_file_is_not_appended(warehouse):
    assert load(warehouse, "", a="id\n1\n").status == "done"
    assert "before it grew" in load(warehouse, "", "2024-03-02", a="id\n1\n2\n").error
    assert "with other content" in load(warehouse, "", a="id\n3\n1\n").error
    assert ids(warehouse) == [1]


def test_one_path_may_bring_new_rows_several_times_a_day(warehouse):
    for number in (1, 2, 3):
        assert load(warehouse, "", a=f"id\n{number}\n").status == "done"
    assert ids(warehouse) == [1, 2, 3]


def test_a_file_without_rows_may_grow(on):
    bench = on("sqlite")
    assert load(bench, "", a="id\n", b="id\n1\n").status == "done"
    assert load(bench, "", path="a.csv", a="id\n2\n").status == "done"
    assert ids(bench) == [1, 2]


def test_a_file_that_is_compressed_again_is_known(on):
    bench = on("sqlite")
    for day, status in ((1, "done"), (2, "error")):
        bench.write("a.csv.gz", gzip.compress(b"id\n1\n", mtime=day))
        assert load(bench, "", f"2024-03-0{day}", path="a.csv.gz").status == status
    assert ids(bench) == [1]


def test_a_file_is_known_under_any_name(warehouse):
    assert load(warehouse, "", a=ROWS).status == "done"
    warehouse.write("a.csv.gz", gzip.compress(ROWS.encode()))
    warehouse.write("b.csv", ROWS)
    warehouse.write("c.csv", f"{ROWS}3,1,x,2024-01-03\n")
    for path in ("a.csv.gz", warehouse.folder / "a.csv", "b.csv", "c.csv"):
        assert "still has rows" in load(warehouse, "", "2024-03-02", path).error
    assert ids(warehouse) == [1, 2]


def test_a_copy_in_one_load_is_not_appended(warehouse):
    error = load(warehouse, "", **{"a": "id\n1\n", "a (1)": "id\n1\n", "b": "id\n", "c": "id\n"}).error
    assert "a (1).csv and a.csv have the same content" in error
    (warehouse.folder / "a (1).csv").unlink()
    assert warehouse.project.restart(1).status == "done"
    (warehouse.folder / "a.csv").unlink()
    assert load(warehouse, "", d="id\n2\n").status == "done"
    assert ids(warehouse) == [1, 2]


def test_equal_bytes_load_where_they_make_other_rows(warehouse):
    assert load(warehouse, "", path="*/a.csv", **{"k=x/a": "id\n1\n", "k=y/a": "id\n1\n"}).status == "done"
    for name in "ab":
        assert load(warehouse, f"columns: {{k: \"'{name}'\"}}", path=f"{name}.csv", **{name: "id\n1\n"}).error is None
    assert "another name" in load(warehouse, "columns: {k: \"'b'\"}", path="c.csv", c="id\n1\n").error
    assert warehouse.column("select k from t order by k") == ["a", "b", "x", "y"]


def test_a_snapshot_may_have_its_date_in_its_name(warehouse):
    for day in ("2024-03-01", "2024-03-02"):
        assert load(warehouse, "columns: {taken: '${load_date}'}", day, "${load_date}.csv", **{day: ROWS}).error is None
    assert ids(warehouse) == [1, 1, 2, 2]


def test_append_does_not_repeat_a_key(warehouse):
    assert load(warehouse, "key: id", a="id\n1\n2\n").status == "done"
    assert load(warehouse, "key: id", a="id\n3\n").status == "done"
    assert "mode: merge" in load(warehouse, "key: id", "2024-03-02", a="id\n2\n4\n").error
    assert ids(warehouse) == [1, 2, 3]
    assert warehouse.project.restart(3, accept="new_keys").status == "done"
    assert ids(warehouse) == [1, 2, 2, 3, 4]


def test_a_date_in_a_computed_key_keeps_its_spelling(warehouse):
    joined = "a || d" if warehouse.dialect == "sqlite" else "concat(a, d)"
    keys = f'mode: merge, key: id, ignore: [a, d], columns: {{id: "{joined}"}}'
    warehouse.query("create table t (id varchar(20), v int)")
    night(warehouse, keys, "a,d,v\nx,2026-01-31,1\n")
    assert "in.csv:2: d is '31.01.2026'" in night(warehouse, keys, "a,d,v\nx,31.01.2026,2\n", "error")
    night(warehouse, keys, "a,d,v\nx,2026-01-31,3\n")
    assert warehouse.query("select id, v from t") == [("x2026-01-31", 3)]


def test_the_advice_widens_a_guessed_column(warehouse):
    night(warehouse, "", "id,v\n1,5\n")
    error = night(warehouse, "", "id,v\n2,5.5\n", "error")
    warehouse.query(*re.search(r"restart: (.*)\n.*rejects", error)[1].split("; "))
    night(warehouse, "")
    assert warehouse.column("select v from t order by id") == [5, 5.5]


def test_the_advice_keeps_the_values_of_a_vanished_column(on):
    bench, keys = on("sqlite"), "mode: merge, key: id"
    night(bench, keys, "id,v,w\n1,a,b\n")
    advice = re.search(r"with null. To keep them, add '(.*)'", night(bench, keys, "id,v\n1,c\n", "error"))[1]
    night(bench, f"{keys}, {advice}")
    assert bench.query("select v, w from t") == [("c", "b")]


def test_a_snapshot_loads_once_for_each_date(warehouse):
    keys = "columns: {taken: '${load_date}'}"
    assert load(warehouse, keys, path="a.csv", a=ROWS).status == "done"
    assert load(warehouse, keys, "2024-03-02", "a.csv").status == "done"
    assert "still has rows" in load(warehouse, keys, "2024-03-02", "a.csv").error
    assert "still has rows" in load(warehouse, keys, "2024-03-03", "*.csv").error
    assert ids(warehouse) == [1, 1, 2, 2]


def test_only_the_latest_files_are_stored(on, monkeypatch):
    monkeypatch.setattr(appended_files, "_MOST_FILES", 1)
    bench = on("sqlite")
    for number in range(5):
        assert load(bench, "", f"2024-03-1{number}", a=f"id\n{number}\n").status == "done"
    assert bench.column("select state ->> 0 from _loadplan_mappings where entry like 'appended%' order by 1") == [4, 5]


@pytest.mark.parametrize("mode", ["merge", "scd2"])
def test_an_update_in_a_second_file_is_not_rejected(warehouse, mode):
    keys = f"mode: {mode}, key: [id]"
    load(warehouse, keys, a="id,v\n1,old\n2,k\n3,j\n")
    error = load(warehouse, keys, b="id,v\n1,new\n").error
    assert "a.csv and b.csv both have the key (id) = (1)" in error
    assert "rejects" not in error
    assert load(warehouse, f"{keys}, rejects: {{table: r}}").error.endswith("--accept one_file")
    (warehouse.folder / "a.csv").unlink()
    assert warehouse.project.restart(3).status == "done"
    assert warehouse.column(f"select v from t where id = 1 {'and valid_to is null' * (mode == 'scd2')}") == ["new"]


def test_an_earlier_merge_does_not_change_the_rows_of_a_later_date(warehouse):
    keys = "mode: merge, key: [id]"
    assert load(warehouse, keys, "2024-03-05", a="id,v\n1,new\n").status == "done"
    assert load(warehouse, keys, "2024-03-02", a="id,v\n1,new\n2,b\n").status == "done"
    assert "earlier date 2024-03-03" in load(warehouse, keys, "2024-03-03", a="id,v\n1,old\n").error
    assert warehouse.column("select v from t order by id") == ["new", "b"]
    assert warehouse.project.restart(3, accept="date_order").status == "done"
    assert load(warehouse, keys, "2024-03-04", a="id,v\n1,next\n").status == "done"
    assert warehouse.column("select v from t order by id") == ["next", "b"]


def test_a_date_with_keys_of_its_own_can_be_corrected(warehouse):
    keys = "mode: merge, key: [id]"
    load(warehouse, keys, "2024-03-01", a="id,v\nm,1\n")
    load(warehouse, keys, "2024-03-02", a="id,v\na,2\nz,2\n")
    assert load(warehouse, keys, "2024-03-01", a="id,v\nm,3\n").status == "done"
    load(warehouse, keys, "2024-03-03", a="id,v\nm,4\n")
    assert "earlier date" in load(warehouse, keys, "2024-03-01", a="id,v\nm,5\n").error
    assert warehouse.column("select v from t order by id") == [2, 4, 2]


def test_a_key_with_the_date_is_never_out_of_order(warehouse):
    keys = "mode: merge, key: [id, taken], columns: {taken: '${load_date}'}"
    for day, rows in (("01", "1,a\n2,a\n"), ("02", "1,b\n"), ("02", "2,b\n"), ("01", "1,c\n")):
        assert load(warehouse, keys, f"2024-03-{day}", a=f"id,v\n{rows}").status == "done"
    assert warehouse.column("select v from t order by taken, id") == ["c", "a", "b", "b"]


def test_parallel_appends_of_other_files_all_load(warehouse):
    for day in range(2):
        for n in range(3):
            warehouse.write(f"{n}.csv", f"id\n{10 * day + n + 1}\n")
            warehouse.write(f"scenarios/m{n}.yaml", f"mapping: {{from: {{file: {n}.csv}}, into: t}}")
        report = warehouse.run("steps:\n  - parallel: [{run: m0}, {run: m1}, {run: m2}]\n")
        assert report.status == "done", [step.error for step in report.steps]
        assert ids(warehouse) == [10 * day + n for n in (1, 2, 3)]
        warehouse.query("delete from t")


def table(numbers, head="id,name,price\n"):
    return head + "".join(f"{n},name {n},{n}.50\n" for n in numbers)


@pytest.mark.parametrize("size", [3, 500])
@pytest.mark.parametrize(
    "changed",
    [
        lambda ids: table(ids).replace("\n", "\r\n"),
        lambda ids: table(ids, "Report of 2 March\n\nid,name,price\n"),
        lambda ids: table(ids).replace(",", ";").replace(".50", ".5"),
        lambda ids: table([900, 901, *ids]),
        lambda ids: table([900, *ids, 901]),
        lambda ids: table([*ids[:0:-1], 900, ids[0]]),
        lambda ids: "price,name,id\n" + "".join(f'{n}.50,"name {n}",{n}\n' for n in ids),
    ],
)
def test_a_file_is_known_by_its_rows(on, changed, size):
    bench, first = on("duckdb"), list(range(1, size + 1))
    assert load(bench, "", path="a.csv", a=table(first)).status == "done"
    assert "still has rows of b.csv" in load(bench, "", "2024-03-02", "b.csv", b=changed(first)).error
    for mode in ("append", "replace"):
        assert "would load those rows twice" in load(bench, f"mode: {mode}", "2024-03-02").error
    assert load(bench, "", "2024-03-02", "b.csv", b=changed([n + 1000 for n in first])).status == "done"
    assert [n for n in ids(bench) if n < 900] == first


@pytest.mark.parametrize("name", ["b.xlsx", "b.parquet", "b.jsonl"])
def test_a_file_is_known_in_another_format(warehouse, name):
    assert load(warehouse, "", a=ROWS).status == "done"
    warehouse.write("scenarios/copy.yaml", f"mapping: {{from: {{file: a.csv}}, into: {{file: {name}}}}}")
    assert warehouse.project.run("copy").status == "done"
    assert "under another name, with the same content" in load(warehouse, "", "2024-03-02", name).error
    assert ids(warehouse) == [1, 2]


def test_a_file_with_a_footer_is_known_once_it_has_grown(on):
    bench = on("sqlite")
    bench.write("scenarios/m.yaml", "mapping: {from: {file: a.csv, footer: 1}, into: t}")
    for day, rows, status in ((1, "1,10\n2,25\nTotal,35\n", "done"), (2, "1,10\n2,25\n3,7\nTotal,42\n", "error")):
        bench.write("a.csv", f"id,v\n{rows}")
        assert bench.project.run("m", variables={"load_date": f"2024-03-0{day}"}).status == status
    assert ids(bench) == [1, 2]


@pytest.mark.parametrize("mode", ["append", "replace"])
@pytest.mark.parametrize("grown", ["a", "c"])
def test_a_grown_copy_in_one_load_is_not_stored(on, mode, grown):
    bench = on("sqlite")
    error = load(bench, f"mode: {mode}", b=table([1, 2]), **{grown: table([1, 2, 3])}).error
    assert f"{grown}.csv begins with b.csv, so {mode} would load those rows twice" in error
    assert bench.project.restart(1, accept="new_files").status == "done"
    assert ids(bench) == [1, 1, 2, 2, 3]
    assert load(bench, "mode: replace, allow_repeats: true").status == "done"
    assert load(bench, "mode: replace", b=table([4, 5])).status == "done"
    assert ids(bench) == [1, 2, 3, 4, 5]


def test_a_file_is_known_in_parts_and_without_its_ignored_columns(on):
    bench = on("sqlite")
    assert load(bench, "ignore: [price]", path="all.csv", all=table(range(40))).status == "done"
    parts = {"p1": table(range(20)).replace(".50", ".75"), "p2": table(range(20, 40))}
    assert "still has rows" in load(bench, "ignore: [price]", "2024-03-02", "p?.csv", **parts).error
    assert ids(bench) == list(range(40))


def test_a_file_is_known_after_its_mapping_has_changed(warehouse):
    assert load(warehouse, "", a=table([1, 2])).status == "done"
    assert "still has rows" in load(warehouse, "ignore: [name]", "2024-03-02").error
    assert load(warehouse, "ignore: [name]", "2024-03-02", a=table([3])).status == "done"
    assert ids(warehouse) == [1, 2, 3]


def test_a_purge_of_other_rows_does_not_let_a_file_load_again(warehouse):
    load(warehouse, "", a=table([1, 2]), b=table([3, 4, 5]))
    warehouse.query("delete from t where id > 2")
    assert "still has rows of a.csv," in load(warehouse, "", "2024-03-02", "a.csv").error
    assert load(warehouse, "", "2024-03-02", "b.csv").status == "done"
    assert ids(warehouse) == [1, 2, 3, 4, 5]


def test_rows_that_are_equal_by_chance_load(on):
    bench, chance = on("sqlite"), random.Random(1)
    sales = [f"{item},{count}\n" for item in ("tea", "cake", "soup") for count in range(1, 5)]
    nights = [[0], [0, 5], [5, 7, 0], [3, 0, 5, 3], [7, 0, 1]]
    nights += [chance.choices(range(len(sales)), k=size) for size in (20, 20, 20, 300, 300, 5000)]
    for day, rows in enumerate(nights, 10):
        text = "item,n\n" + "".join(sales[at] for at in rows)
        assert load(bench, "", f"2024-03-{day}", f"{day}.csv", **{str(day): text}).error is None
    assert load(bench, "mode: replace").error is None
    assert bench.column("select count(*) from t") == [sum(map(len, nights))]
    assert "same content" in load(bench, "", "2024-03-30", f"{day}.csv").error
