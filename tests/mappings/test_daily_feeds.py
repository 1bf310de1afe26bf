"""Daily files that come again, overlap or bring something new, each beside the nearest load that must run."""

import random
import re

import pytest
from support.nights import night

STAMP = "columns: {taken: '${load_date}'}"


def load(bench, day, path, keys="", text=None, name=None):
    date = f"2026-12-{day:02}"
    bench.write("scenarios/m.yaml", f"mapping: {{from: {{file: '{path}'}}, into: t, {keys}}}")
    if text:
        bench.write(name or path.replace("${load_date}", date).replace("*", "a"), text)
    return bench.project.run("m", variables={"load_date": date}, fresh=True).error


def rows(numbers, head="id,v", row="{0},x{0}"):
    return "\n".join([head, *map(row.format, numbers), ""])


def count(bench):
    return bench.column("select count(*) from t")[0]


@pytest.mark.parametrize("key", ["", "key: id"])
@pytest.mark.parametrize(
    ("path", "keys"), [("${load_date}.csv", ""), ("${load_date}/*.csv", ""), ("a.csv", f"{STAMP},")]
)
def test_a_path_loads_once_for_a_date(warehouse, path, keys, key):
    assert not load(warehouse, 1, path, keys + key, rows(range(4)))
    assert not load(warehouse, 2, path, keys + key, rows(range(10, 14)))
    assert "for 2026-12-01 too" in load(warehouse, 1, path, keys + key, rows(range(20, 24)))
    warehouse.query("delete from t where id < 4")
    assert not load(warehouse, 1, path, keys + key)
    assert warehouse.column("select id from t order by id") == [*range(10, 14), *range(20, 24)]


def test_a_purge_of_another_date_does_not_let_a_snapshot_load_again(warehouse):
    for day in (1, 2):
        assert not load(warehouse, day, "a.csv", STAMP, rows(range(4), row=f"{{0}},d{day}"))
    warehouse.query("delete from t where v = 'd1'")
    assert "still has rows" in load(warehouse, 2, "a.csv", STAMP, rows(range(4)))
    assert count(warehouse) == 4


def test_a_snapshot_may_have_a_folder_for_each_date(warehouse):
    for day in (1, 2):
        assert not load(warehouse, day, "${load_date}/*.csv", STAMP, rows(range(4)))
    assert "still has rows" in load(warehouse, 2, "${load_date}/*.csv", STAMP)
    assert not load(warehouse, 2, "${load_date}/b*.csv", STAMP, rows(range(4, 8)))
    assert count(warehouse) == 12


@pytest.mark.parametrize("start", [50, 80])
@pytest.mark.parametrize(("row", "is_shuffled"), [("{0},x{0}", False), ("{0},x{0}", True), ("{0},open", False)])
def test_a_few_shared_rows_are_an_overlap(on, start, row, is_shuffled):
    bench, later = on("duckdb"), list(range(start, start + 100))
    if is_shuffled:
        random.Random(1).shuffle(later)
    night(bench, "", rows(range(100), row=row))
    assert "still has rows" in night(bench, "", rows(later, row=row), "error", "b.csv")
    night(bench, "", rows(range(100, 200), row=row), file="b.csv")
    assert count(bench) == 200


def test_quantities_that_recur_are_no_overlap(on):
    bench, chance = on("sqlite"), random.Random(1)
    for _ in range(15):
        night(bench, "", "sku,q\n" + "".join(f"A{n},{chance.randint(1, 8)}\n" for n in range(60)))
    assert count(bench) == 900


@pytest.mark.parametrize("keys", ["new_columns: add", "optional: [w]"])
@pytest.mark.parametrize("gains", [True, False])
def test_files_are_compared_in_the_columns_that_both_have(warehouse, keys, gains):
    first, second = [("id,v", "{0},x{0}"), ("id,v,w", "{0},x{0},q")][:: 1 if gains else -1]
    night(warehouse, keys, rows(range(4), *first))
    keys += ", ignore: [w]" * (not gains and "add" in keys)
    assert "still has rows" in night(warehouse, keys, rows(range(4), *second), "error", "b.csv")
    night(warehouse, keys, rows(range(4, 8), *second), file="b.csv")
    assert count(warehouse) == 8


@pytest.mark.parametrize("size", [30, 3000])
@pytest.mark.parametrize("expression", ["trim(k)", "md5(k)", "'eu-' || k"])
def test_an_odd_new_key_loads_but_a_respelling_does_not(on, expression, size):
    bench, keys = on("duckdb"), f'mode: merge, key: h, columns: {{h: "{expression}"}}'
    known = rows(range(size), "k", "AB-{0}")
    night(bench, keys, known)
    night(bench, keys, f"{known}XY200\n")
    night(bench, keys, rows(range(5), "k", "{0}/Z"))
    assert "key_spellings" in night(bench, keys, known.replace("-", ""), "error")
    assert count(bench) == size + 6


def test_a_load_of_unseen_shapes_stops_behind_a_hash(warehouse):
    keys = f"mode: merge, key: h, columns: {{h: {'hex' if warehouse.dialect == 'sqlite' else 'md5'}(k)}}"
    night(warehouse, keys, rows(range(30), "k", "A{0}"))
    assert "key_spellings" in night(warehouse, keys, rows(range(30), "k", "EU/A{0}"), "error")
    assert count(warehouse) == 30


@pytest.mark.parametrize("mode", ["append", "merge", "scd2"])
def test_other_json_keys_load_if_no_stored_value_is_lost(warehouse, mode):
    keys = f"mode: {mode}, key: [id], new_columns: add"
    night(warehouse, keys, '{"id":1,"amount":5}\n{"id":2}\n', file="in.jsonl")
    night(warehouse, keys, '{"id":3,"term":"x"}\n', file="in.jsonl")
    if mode != "append":
        night(warehouse, keys, '{"id":2,"page":"y"}\n', file="in.jsonl")
        assert "renamed" in night(warehouse, keys, '{"id":1,"total":6}\n', "error", "in.jsonl")
    assert warehouse.query("select id, amount from t where amount is not null or term = 'x' order by 1") == [
        (1, 5),
        (3, None),
    ]


@pytest.mark.parametrize(
    ("first", "later"),
    [("3", "3.5"), ("3", "1" + "0" * 19), ("3.5", "3.12345678"), ("2026-01-01", "2026-01-01 10:00:00")],
)
def test_a_guess_that_is_too_narrow_rejects_no_row(warehouse, first, later):
    keys = "from: {file: in.csv, all_data: true}, rejects: {table: r, max: 9}"
    night(warehouse, keys, f"id,v\n1,{first}\n")
    night(warehouse, keys, f"id,v\n2,{first}\n3,oops\n", "warning")
    error = night(warehouse, keys, f"id,v\n4,{first}\n5,{later}\n6,oops\n", "error")
    warehouse.query(*re.search(r"restart: (.*)", error)[1].split("; "))
    night(warehouse, keys, status="warning")
    assert warehouse.column("select id from t order by 1") == [1, 2, 4, 5]


@pytest.mark.parametrize("used", ["", "columns: {w: v * 2}, ignore: [v],"])
def test_a_stated_type_rejects_what_a_guess_does_not(warehouse, used):
    keys = f"{used} rejects: {{table: r}}"
    night(warehouse, keys, "id,v\n1,3\n")
    error = night(warehouse, keys, "id,v\n2,3\n3,3.5\n", "error")
    night(warehouse, f"{keys}, {re.search(r'To keep it, add .(.*}).', error)[1]}", status="warning")
    assert warehouse.column("select id from t order by 1") == [1, 2]


@pytest.mark.parametrize("value", ["2026-12-04", "2026-12-01", "2026-12-05 00:1{0}:00", "20261204"])
def test_a_stamp_does_not_let_a_stale_file_load_again(warehouse, value):
    assert not load(warehouse, 4, "a.csv", STAMP, rows(range(4), row="{0}," + value))
    for day in (5, 20):
        assert "same content" in load(warehouse, day, "a.csv", STAMP)
    assert count(warehouse) == 4
    assert not load(warehouse, 5, "a.csv", STAMP, rows(range(5), row="{0}," + value))
    assert count(warehouse) == 9


@pytest.mark.parametrize(
    ("path", "keys", "value"),
    [("a.csv", "key: [taken, id]", "2026-12-01"), ("${load_date}.csv", "", "2026-12-01"), ("a.csv", "", "2026-10-01")],
)
def test_an_unchanged_snapshot_with_dates_loads(on, path, keys, value):
    bench = on("duckdb")
    for day in (1, 2, 3):
        assert not load(bench, day, path, f"{STAMP}, {keys}", rows(range(4), row="{0}," + value))
    assert count(bench) == 12


def test_a_stale_file_is_not_staged_for_a_later_stamp(on):
    bench = on("sqlite")
    bench.query("create table t (id int, taken date)")
    bench.write("load/stg.yaml", "mapping: {from: {file: in.csv}, into: stg, mode: replace}")
    bench.write("load/t.sql", "insert into t select id, ${load_date} from stg")
    for day, size, status in ((1, 4, "done"), (2, 5, "done"), (3, 5, "error")):
        bench.write("in.csv", rows(range(size), row="{0},2026-12-01"))
        assert bench.project.run("load", variables={"load_date": f"2026-12-0{day}"}).status == status
    assert count(bench) == 9


def exported(numbers, day, time=" 01:00:00"):
    return rows(numbers, "id,v,made", f"{{0}},x{{0}},2026-12-0{day}{time}")


@pytest.mark.parametrize("time", [" 01:00:00", "T00:00:07"])
def test_an_export_stamp_does_not_tell_files_apart(warehouse, time):
    assert not load(warehouse, 1, "*.csv", "", exported(range(30), 1, time))
    assert "same content" in load(warehouse, 2, "*.csv", "", exported(range(30), 2, time))
    assert "grew" in load(warehouse, 2, "*.csv", "", exported(range(40), 2, time))
    assert not load(warehouse, 2, "*.csv", "", exported(range(30, 60), 2, time))
    warehouse.query("delete from t where id < 30")
    assert "still has rows" in load(warehouse, 3, "*.csv", "", exported(range(30, 60), 3, time))
    assert count(warehouse) == 30


@pytest.mark.parametrize("day", [1, 2])
def test_two_exports_in_one_load_are_copies(on, day):
    bench = on("duckdb")
    bench.write("b.csv", exported(range(30), day))
    assert "same content" in load(bench, 1, "*.csv", "", exported(range(30), 1))
    assert not load(bench, 1, "*.csv", "", exported(range(30, 60), 1))
    assert count(bench) == 60


@pytest.mark.parametrize(
    ("keys", "size", "time"),
    [
        ("key: [id, made]", 4, " 01:00:00"),
        ("", 4, ""),
        ("", 4, " 00:00:00"),
        ("", 4, " 01:0{0}:00"),
        ("", 1, " 01:00:00"),
    ],
)
def test_other_times_tell_files_apart(on, keys, size, time):
    bench = on("duckdb")
    for day in (1, 2):
        assert not load(bench, day, "a.csv", keys, exported(range(size), day, time))
    assert count(bench) == 2 * size


def test_a_snapshot_with_its_date_in_the_key_loads_through_a_wildcard(warehouse):
    keys = f"{STAMP}, key: [taken, id]"
    for day, size in ((1, 4), (2, 4), (3, 5)):
        (warehouse.folder / f"{day - 1}.csv").unlink(missing_ok=True)
        assert not load(warehouse, day, "*.csv", keys, rows(range(size)), f"{day}.csv")
    assert "still has rows of 3.csv" in load(warehouse, 4, "*.csv", keys)
    assert count(warehouse) == 13
