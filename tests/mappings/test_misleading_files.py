"""Files whose values, records or names would load without an error, but not as they are meant."""

import pyarrow as pa
import pytest
from openpyxl import Workbook
from pyarrow import parquet
from support.nights import night

NAN = float("nan")
MERGE = "mode: merge, key: [id]"


def save_parquet(bench, file="in.parquet", **columns):
    parquet.write_table(pa.table(columns), bench.write(file, ""))


def save_ids(bench, value, number_format="General"):
    book = Workbook()
    for row in (["id", "v"], [value, "a"], [12, "b"]):
        book.active.append(row)
    book.active["A2"].number_format = number_format
    book.save(bench.write("in.xlsx", ""))


def export(bench, source):
    bench.write("scenarios/e.yaml", f"mapping: {{from: {{{source}}}, into: {{file: out.csv}}}}\n")
    return bench.project.run("e", fresh=True).step("e").error


def test_a_replaced_header_must_stay(on):
    bench, keys = on("sqlite"), "from: {file: in.csv, columns: [id, net, tax]}"
    night(bench, keys, "Nr,Netto,MwSt\n1,100,19\n")
    night(bench, keys, "NR,netto,tax\n2,200,38\n")
    moved = "Nr,MwSt,Netto\n3,57,300\n"
    night(bench, keys, "Nr,Netto,tax\n4,400,76\n")
    assert "names net has the header 'mwst', but it had 'netto' at the last load" in night(bench, keys, moved, "error")
    night(bench, "from: {file: in.csv, columns: [id, net, tax], header: false, skip: 1}", "A,B,C\n3,300,57\n")
    assert bench.query("select net, tax from t order by id") == [(100, 19), (200, 38), (300, 57), (400, 76)]


def test_moved_fields_load_once_columns_follows_them(on):
    bench = on("sqlite")
    night(bench, "from: {file: in.csv, columns: [id, net, tax]}", "Nr,Netto,MwSt\n1,100,19\n")
    night(bench, "from: {file: in.csv, columns: [id, tax, net]}", "Nr,MwSt,Netto\n2,38,200\n")
    assert bench.query("select net, tax from t order by id") == [(100, 19), (200, 38)]


def test_the_files_of_a_pattern_have_one_replaced_header(on):
    bench, source = on("sqlite"), "file: 'in/*.csv', columns: [id, net, tax]"
    bench.write("in/a.csv", "Nr,Netto,MwSt\n1,100,19\n")
    bench.write("in/b.csv", "Nr,MwSt,Netto\n2,38,200\n")
    assert "in an earlier file" in night(bench, f"from: {{{source}}}", status="error")
    assert "in an earlier file" in export(bench, source)


@pytest.mark.parametrize(("id_", "v"), [(NAN, 1.0), (1.0, NAN), (1.2345678901234568e18, 1.0)])
def test_a_float_that_is_no_text_is_bad(on, id_, v):
    bench, keys = on("duckdb"), f"from: {{file: in.parquet}}, {MERGE}"
    save_parquet(bench, id=["1"], v=["a"])
    night(bench, keys)
    save_parquet(bench, id=[id_], v=[v])
    assert "in.parquet:1: " in night(bench, keys, status="error")
    assert bench.query("select * from t") == [("1", "a")]


def test_nan_is_null_if_nulls_says_so_and_harmless_where_unused(on):
    bench = on("sqlite")
    bench.query("create table t (id text, v text)")
    save_parquet(bench, id=[1.0, 2.5], v=[NAN, 3.0], other=[NAN, NAN])
    night(bench, "from: {file: in.parquet, nulls: {v: [NaN]}}, ignore: [other]")
    keys = "from: {file: in.jsonl}"
    assert "nulls: {v: [NaN]}" in night(bench, keys, '{"id": "3", "v": NaN}\n', "error", "in.jsonl", "j")
    night(bench, keys, '{"id": "3", "v": "NaN"}\n', file="in.jsonl", name="j")
    assert bench.query("select * from t order by id") == [("1", None), ("2.5", "3"), ("3", "NaN")]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_nan_is_no_key_or_text_and_fails_checks(on, dialect):
    bench, content = on(dialect), "id,v\n1,1.5\n2,nan\n"
    bench.query("create table t (id int, v float8, w text)")
    for keys in ("checks: {c: v > 0}", "checks: {c: v is null or v > 0}", "checks: {c: {not_null: [v]}}", "key: [v]"):
        assert "v is NaN" in night(bench, keys, content, "error")
    query = "from: {sql: \"select 'NaN'::float8 as w\"}"
    assert "does not fit" in night(bench, query, status="error", name="q")
    night(bench, "checks: {c: v = 'NaN' or v > 0, d: id > 0}", content)
    assert bench.column("select id from t order by id") == [1, 2]


@pytest.mark.parametrize("type_", ["text", "bigint"])
def test_an_id_that_a_sheet_has_made_a_number_is_bad(on, type_):
    bench, keys = on("sqlite"), f"from: {{file: in.xlsx}}, {MERGE}, types: {{id: {type_}}}"
    for cell in ([1234567890123450000], [4012888888881880], [12000, "0.00E+00"]):
        save_ids(bench, *cell)
        assert "in.xlsx:2: id: " in night(bench, keys, status="error")
    for value in (123456789012345, "4012888888881881"):
        save_ids(bench, value)
        night(bench, keys)
    assert sorted(map(int, bench.column("select id from t"))) == [12, 123456789012345, 4012888888881881]


@pytest.mark.parametrize("new_columns", ["ignore", "add"])
def test_a_record_without_a_loaded_key_fails(on, new_columns):
    bench, keys = on("sqlite"), f"ignore: [ok], new_columns: {new_columns}"
    night(bench, keys, '{"ok": 1, "id": 1, "v": "a"}\n', file="in.jsonl")
    for content in ('{"error": "rate limit"}\n', '{"ok": 1, "id": 2}\n{"ok": 0, "error": "rate limit"}\n'):
        assert "none of the keys that are loaded" in night(bench, keys, content, "error", "in.jsonl")
    night(bench, keys, '{"ok": 1, "id": 2}\n{"ok": 1, "v": "b"}\n', file="in.jsonl")
    assert bench.query("select * from t") == [(1, "a"), (2, None), (None, "b")]


def test_an_error_among_the_first_files_fails(on):
    bench = on("sqlite")
    bench.write("in/1.jsonl", '{"id": 1, "v": "a"}\n')
    bench.write("in/2.jsonl", '{"error": "rate limit"}\n')
    assert "in/2.jsonl:1: " in night(bench, "from: {file: 'in/*.jsonl'}", status="error")
    assert "in/2.jsonl:1: " in export(bench, "file: 'in/*.jsonl'")


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/hoodie.properties"])
def test_a_pattern_does_not_read_a_table_folder(on, log):
    bench, keys = on("sqlite"), "from: {file: 'in/data/**/*.parquet'}, mode: replace"
    save_parquet(bench, "in/data/day=1/p.parquet", id=[1])
    bench.write("in/metadata/notes.json", "{}")
    night(bench, keys)
    bench.write(f"in/{log}", "{}")
    assert "deleted and replaced rows" in night(bench, keys, status="error")


def test_a_file_in_another_letter_case_is_not_skipped(on):
    bench = on("sqlite")
    bench.write("in/a.csv", "id\n1\n")
    bench.write("in/B.CSV", "id\n2\n")
    assert "in/B.CSV: it matches" in night(bench, "from: {file: 'in/*.csv'}", status="error")
    for pattern, ids in (("*.[cC][sS][vV]", [1, 2]), ("*.[c]sv", [1]), ("a.csv", [1])):
        night(bench, f"from: {{file: 'in/{pattern}'}}, mode: replace")
        assert bench.column("select id from t order by id") == ids


def test_an_empty_key_is_bad_unless_it_is_meant(warehouse):
    bench, keys = warehouse, "mode: merge, key: [id, part]"
    for row in ('"",x,Cy', 'B," ",Cy'):
        assert "in.csv:3: empty key" in night(bench, keys, f"id,part,name\nA,x,Ann\n{row}\n", "error")
    night(bench, f"{keys}, columns: {{part: \"coalesce(part, '')\"}}", 'id,part,name\nA,x,Ann\nB,"",Cy\n')
    query = keys + ", from: {{sql: \"select '{}' as id, '' as part, 'Di' as name\"}}"
    night(bench, query.format("C"), name="q")
    assert "empty key" in night(bench, query.format(""), status="error", name="q")
    assert bench.column("select name from t order by id") == ["Ann", "Cy", "Di"]


def test_money_is_read_as_a_number(on):
    bench = on("postgresql")
    bench.query("create table t (id int, m money)")
    night(bench, "from: {file: in.csv, decimal: ','}", "id;m\n1;12,50\n2;1.250\n")
    night(bench, "from: {file: in.csv}", "id;m\n3;$1,234.50\n")
    assert bench.column("select m::numeric::float8 from t order by id") == [12.5, 1250, 1234.5]


@pytest.mark.parametrize(("one", "alike", "other"), [("31/01/2024", "01/02/2024", "01/30/2024"), ("1,5", "7", "2.5")])
def test_an_export_does_not_join_opposite_spellings(on, one, alike, other):
    bench = on("sqlite")
    bench.write("in/a.csv", f"id;v\n1;{one}\n")
    bench.write("in/b.csv", f"id;v\n2;{alike}\n")
    assert not export(bench, "file: 'in/*.csv'")
    bench.write("in/c.csv", f"id,v\n3,{other}\n")
    assert "in/c.csv: v needs" in export(bench, "file: 'in/*.csv'")
    assert not export(bench, "file: 'in/*.csv', text: [v]")
