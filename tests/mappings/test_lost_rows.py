"""A mapping does not silently replace, drop or alter rows."""

import pyarrow as pa
import pytest
from openpyxl import Workbook, load_workbook
from pyarrow import parquet
from support.nights import night

from loadplan.model.errors import InvalidError

TABLE, FILE = "t, mode: replace", "{file: o.csv}"


def mappings(bench, **targets):
    for n, (name, into) in enumerate(targets.items()):
        bench.write(f"scenarios/{name}.yaml", f"mapping: {{from: {{sql: select {n} as n}}, into: {into}}}")


def test_an_export_does_not_erase_another_sheet(on):
    bench = on("duckdb")
    mappings(bench, a="{file: o.xlsx, sheet: A}", b="{file: o.xlsx, sheet: B}")
    assert [bench.project.run("a").status for _ in range(2)] == ["done", "done"]
    assert "has the sheet 'A'" in bench.project.run("b").error
    assert load_workbook(bench.folder / "o.xlsx").sheetnames == ["A"]


@pytest.mark.parametrize("kind", ["serial", "parallel"])
@pytest.mark.parametrize(
    ("a", "b"), [(TABLE, TABLE), (TABLE, "main.T, mode: replace"), (FILE, "{file: ./o.csv}"), (TABLE, None)]
)
def test_two_steps_do_not_replace_one_target(on, kind, a, b):
    bench = on("duckdb")
    mappings(bench, a=a, **({"b": b} if b else {}))
    if not b:
        bench.write("scenarios/b.sql", "create or replace table t as select 1 as n")
    with pytest.raises(InvalidError, match="a and b both replace"):
        bench.run(f"steps:\n  - {kind}: [{{run: a}}, {{run: b}}]\n")


@pytest.mark.parametrize(("into", "source"), [(TABLE, "t"), (FILE, "read_csv('o.csv')"), (FILE, "read_csv('*.csv')")])
def test_a_target_is_replaced_again_after_its_reader(on, into, source):
    bench = on("duckdb")
    mappings(bench, a=into, b=into)
    bench.write("scenarios/r.sql", f"create table kept as select * from {source}")
    assert bench.run("steps: [{run: a}, {run: r}, {run: b}]").status == "done"
    assert bench.column("select n from kept") == [0]


def test_paths_with_other_values_are_other_files(on):
    bench = on("duckdb")
    mappings(bench, a="{file: '${v}.csv'}")
    steps = ", ".join(f"{{name: {v}, run: a, set: {{v: {v}}}}}" for v in ("p", "q"))
    assert bench.run(f"variables: {{v: {{default: z}}}}\nsteps: [{steps}]").status == "done"
    assert sorted(path.name for path in bench.folder.glob("*.csv")) == ["p.csv", "q.csv"]


ROUTES = ["", "mode: replace", "key: id", "checks: {c: id > 0}", "from: {sql: select * from s}"]


@pytest.mark.parametrize("keys", ROUTES)
@pytest.mark.parametrize("column", ["text unique on conflict ignore", "text unique on conflict replace", "varchar(3)"])
def test_sqlite_stores_every_row_as_declared(on, keys, column):
    bench = on("sqlite")
    bench.query(f"create table t (id int, v {column})", f"create table s (id int, v {column.split()[0]})")
    bench.query("insert into s values (1, 'abcdef'), (2, 'abcdef')")
    error = night(bench, keys, "id,v\n1,abcdef\n2,abcdef\n", "error")
    assert ("UNIQUE" if "unique" in column else "does not fit varchar(3)") in error.replace("VARCHAR", "varchar")
    assert bench.query("select * from t") == []
    bench.query("update s set v = 'äö' || id")
    night(bench, keys, "id,v\n1,äö1\n2,äö2\n")
    assert bench.column("select v from t order by id") == ["äö1", "äö2"]


@pytest.mark.parametrize(("type_", "form"), [("interval", "{}"), ("interval(3)", "{}"), ("interval[]", '{{""{}""}}')])
def test_postgresql_does_not_split_a_number_in_an_interval(on, type_, form):
    bench = on("postgresql")
    bench.query(f"create table t (d {type_})")
    for text in ("1,5 hours", "1;5 hours", "1 200 hours", ",5 hours", "1 day 2,5 minutes"):
        assert "in.csv:2" in night(bench, "", f'd\n"{form.format(text)}"\n', "error")
    good = ["1.5 hours", "1 day, 2:00:00", "1 02:00:00", "P1DT2H", "@ 1 day 2 hours ago", "1-2 3 4:05:06", "1 day,2h"]
    night(bench, "", "d\n" + "".join(f'"{form.format(text)}"\n' for text in good))
    assert bench.column("select count(*) from t") == [len(good)]


def test_a_message_names_sql_types(on):
    bench = on("duckdb")
    bench.query("create table t (a time, b int[])")
    assert "does not fit time" in (error := night(bench, "", 'a,b\nx,"[""y""]"\n', "error"))
    assert "does not fit integer[]" in error
    assert "time64" not in error
    parquet.write_table(pa.table({"a": [["x"]], "b": [[1]]}), bench.folder / "in.parquet")
    assert "list<" not in night(bench, "", None, "error", "in.parquet")


@pytest.mark.parametrize("target", ["o.csv", "o.parquet", "o.jsonl", "o.xlsx"])
@pytest.mark.parametrize(("value", "is_cut"), [(4111111111111110, True), (1.23456789012346e18, True), (6.02e23, False)])
def test_an_export_refuses_a_number_that_a_sheet_has_cut(on, target, value, is_cut):
    bench, book = on("duckdb"), Workbook()
    for row in (["id", "v"], [value, 1e-7]):
        book.active.append(row)
    book.save(bench.folder / "in.xlsx")
    bench.write("scenarios/m.yaml", f"mapping: {{from: {{file: in.xlsx}}, into: {{file: {target}}}}}")
    assert ("in.xlsx:2: id" in (bench.project.run("m").error or "")) == is_cut
    assert (bench.folder / target).exists() != is_cut
