"""Columns that are renamed or lost, values that a cast would change, and rows that refer to their own table."""

import pytest
from support.nights import night


def test_the_first_advice_for_a_renamed_column_keeps_its_values(on):
    bench, keys = on("sqlite"), "mode: merge, key: [id], new_columns: ignore"
    night(bench, keys, "id,email\n1,a@x\n")
    line = night(bench, keys, "id,E-Mail\n1,b@x\n", "error").split("add '")[1].split("'")[0]
    night(bench, f"{keys}, {line}")
    assert bench.query("select * from t") == [(1, "b@x")]


def test_an_edited_path_must_still_have_the_columns(on):
    bench = on("sqlite")
    night(bench, "mode: replace", "id,z\n1,k\n")
    bench.write("moved.csv", "id\n1\n")
    assert "lacks z" in night(bench, "from: {file: moved.csv}, mode: replace", status="error")
    assert bench.query("select * from t") == [(1, "k")]
    night(bench, "from: {file: moved.csv}, mode: replace, optional: [z]")
    assert bench.query("select * from t") == [(1, None)]


def test_a_new_column_is_not_hidden_by_a_rename(on):
    bench, keys = on("sqlite"), "columns: {name: company}"
    night(bench, keys, "company\nA\n")
    assert "ignore: [name]" in night(bench, keys, "company,name\nB,Bob\n", "error")
    night(bench, f"{keys}, ignore: [name]")
    assert bench.column("select name from t order by 1") == ["A", "B"]


@pytest.mark.parametrize("value", ["12A", "unknown", "1e3", "9223372036854775808"])
def test_sqlite_casts_only_numbers_to_numbers(on, value):
    bench, keys = on("sqlite"), "types: {code: text}, columns: {n: 'cast(trim(code) as integer)'}"
    night(bench, keys, "code\n007\n")
    assert f"in.csv:3: SQLite would cast '{value}'" in night(bench, keys, f"code\n1\n{value}\n", "error")
    night(
        bench, keys.replace("'cast(trim(code) as integer)'", "'case when length(code) = 1 then cast(code as int) end'")
    )
    assert bench.column("select n from t order by 1") == [None, 1, 7]


def test_a_parent_may_come_in_the_same_load_unless_it_is_bad(warehouse):
    keys = "checks: {known: {columns: [boss], references: t(id)}}, rejects: {table: r}"
    night(warehouse, keys, "id,boss\n2,1\n1,\n")
    night(warehouse, keys, "id,boss\n3,2\n4,3\n5,9\n6,5\n", "warning")
    assert warehouse.column("select id from t order by 1") == [1, 2, 3, 4]
    assert warehouse.column("select reject_reason from r") == ["fails known"] * 2
    error = night(warehouse, keys.replace("t(id)", "t(idd)"), "id,boss\n7,1\n", "error")
    assert "unknown column 'idd'. Did you mean 'id'?" in error


@pytest.mark.parametrize("source", ["{file: in.csv}", "{sql: select * from s}"])
@pytest.mark.parametrize(
    ("type_", "value", "check"),
    [
        ("decimal(9,2)", "replace(a, '$', '')", "n > 0"),
        ("decimal(9,2)", "replace(a, '$', '')", "n / 20 > 0"),
        ("int", "substr(a, 2)", "n > '0'"),
        ("real", "b", "_source.n / 20 > 0"),
        ("numeric", "substr(a, 2)", "n > 0"),
        ("text", "length(a)", "n = '3' and a <> '$-9'"),
    ],
)
def test_sqlite_checks_values_as_the_target_stores_them(on, source, type_, value, check):
    bench = on("sqlite")
    bench.query(f"create table t (id int, n {type_})", "create table s (id int, a text, b text)")
    bench.query("insert into s values (1, '$10', '10'), (2, '$-9', '-9'), (3, '$0', '0')")
    keys = f'from: {source}, ignore: [a, b], columns: {{n: "{value}"}}, checks: {{c: "{check}"}}'
    night(bench, f"{keys}, rejects: {{table: r, max: 2}}", "id,a,b\n1,$10,10\n2,$-9,-9\n3,$0,0\n", "warning")
    assert bench.column("select id from t") == [1]


@pytest.mark.parametrize(
    "value", ["date(substr(ts, 1, 10))", "strftime('%Y', ts)", "'d' || DATE(datetime(ts), '+1 day')", "julianday(ts)"]
)
def test_a_date_that_sqlite_cannot_read_makes_its_row_bad(on, value):
    bench, keys = on("sqlite"), f'types: {{ts: text}}, columns: {{d: "{value}"}}'
    error = night(bench, keys, "id,ts\n1,2024-01-31 10:00\n2,31/01/2024 10:00\n3,\n", "error")
    assert "in.csv:3: SQLite's" in error
    night(bench, f"{keys}, rejects: {{table: r}}", status="warning")
    assert bench.query("select id, d is null from t order by 1") == [(1, 0), (3, 1)]


@pytest.mark.parametrize(
    "value",
    [
        "coalesce(date(ts), date(replace(ts, '/', '-')))",
        "case when date(ts) is null then replace(ts, '/', '-') else date(ts) end",
    ],
)
def test_an_expression_may_handle_a_date_that_sqlite_cannot_read(on, value):
    bench = on("sqlite")
    night(bench, f'types: {{ts: text}}, columns: {{d: "{value}"}}', "ts\n2024-01-31\n2024/01/31\n")
    assert bench.column("select d from t") == ["2024-01-31"] * 2
