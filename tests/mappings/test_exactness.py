"""Values and keys that a database would change without a word."""

import pyarrow as pa
import pytest
from pyarrow import parquet
from support.nights import next_date


def step(bench, mapping, csv=None):
    if csv:
        bench.write("in.csv", csv)
    bench.write("scenarios/m.yaml", f"mapping: {mapping}\n")
    return bench.project.run("m", variables=next_date(), fresh=True).step("m")


@pytest.mark.parametrize("source", ["{file: in.csv}", "{sql: \"select '007' as id, 'Bond' as v\"}"])
def test_007_does_not_overwrite_7(warehouse, source):
    step(warehouse, "{from: {file: in.csv}, into: t}", "id,v\n7,Ada\n0,Nil\n")
    assert "'007'" in step(warehouse, f"{{from: {source}, into: t, mode: merge, key: id}}", "id,v\n007,Bond\n").error
    assert warehouse.column("select v from t order by id") == ["Nil", "Ada"]


@pytest.mark.parametrize(("code", "number"), [("12E3", 12000), ("+4930123", 4930123), ("(030)", -30), ("-07", -7)])
def test_a_code_on_a_later_night_does_not_overwrite_a_number(on, code, number):
    bench, mapping = on("duckdb"), "{from: {file: in.csv}, into: t, mode: merge, key: id}"
    step(bench, mapping, f"id,v\n{number},first\n")
    assert f"in.csv:2: id: '{code}' may be a code" in step(bench, mapping, f"id,v\n{code},second\n").error
    assert bench.query("select id, v from t") == [(number, "first")]


def test_padded_numbers_load_through_a_cast(on):
    bench = on("duckdb")
    bench.query("create table t (n int)")
    assert step(bench, "{from: {file: in.csv}, into: t, columns: {n: n::int}}", "n\n007\n").inserts == 1


def test_what_only_makes_text_is_read_as_text(warehouse):
    warehouse.query("create table t (v text, size text)")
    columns = """{v: "trim(coalesce(v, '-'))", size: "case when n > 9 then 'big' else 'small' end"}"""
    step(warehouse, f"{{from: {{file: in.csv}}, into: t, columns: {columns}}}", "v,n\n1.1,10\n2.25,2\n")
    assert warehouse.query("select * from t order by v") == [("1.1", "big"), ("2.25", "small")]


def test_a_renamed_column_does_not_also_fill_its_namesake(warehouse):
    warehouse.query("create table t (id integer default -1, customer_id integer)")
    step(warehouse, "{from: {file: in.csv}, into: t, columns: {customer_id: id}}", "id\n500\n")
    assert warehouse.query("select * from t") == [(-1, 500)]


@pytest.mark.parametrize(
    ("type_", "good", "bad"),
    [
        ("code", "ABC", "ABCDEF"),
        ("cash", "0.12", "0.125"),
        ("varchar(3)[]", "{ABC}", "{ABCDEF}"),
        ("numeric(9,2)[]", "{0.12}", "{0.125}"),
        ("bit(2)", "10", "1011"),
        ("money", "0.12", "0.125"),
    ],
)
def test_postgresql_cuts_nothing(on, type_, good, bad):
    bench = on("postgresql")
    bench.query("create domain code as varchar(3)", "create domain cash as numeric(9,2)", f"create table t (v {type_})")
    assert step(bench, "{from: {file: in.csv}, into: t}", f"v\n{good}\n").inserts == 1
    assert "in.csv:2: v: " in step(bench, "{from: {file: in.csv}, into: t}", f"v\n{bad}\n").error


@pytest.mark.parametrize(
    "value", ["'infinity'::date", "'-infinity'::timestamp", "1::uhugeint", "'101'::bit", "'12:00:00+02'::timetz"]
)
def test_duckdbs_own_values_do_not_leave_as_others(on, value):
    mapping = f'{{from: {{sql: "select {value} as v"}}, into: {{file: out.csv}}}}'
    assert "Cast it to text" in step(on("duckdb"), mapping).error


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
@pytest.mark.parametrize(
    ("value", "words"), [("timestamptz '2024-01-01 10:00:00+02'", "has a zone"), ("'01/02/2024'::text", "does not fit")]
)
def test_neither_zone_nor_date_order_is_guessed(on, dialect, value, words):
    bench = on(dialect)
    bench.query("create table t (v timestamp)")
    assert words in step(bench, f'{{from: {{sql: "select {value} as v"}}, into: t}}').error


def test_an_unknown_quoted_name_is_no_text_on_sqlite(on):
    mapping = """{from: {file: in.csv}, into: t, checks: {named: '"Last Name" is not null'}}"""
    bench = on("sqlite")
    assert "no such column: Last Name" in step(bench, mapping, "Id,Surname\n1,\n").error
    assert "in.csv:2: fails named" in step(bench, mapping, "Id,Last Name\n1,\n").error


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_keys_follow_the_targets_collation_and_changes_do_not(on, dialect):
    bench = on(dialect)
    bench.query("create table t (k text collate nocase, v text collate nocase)", "insert into t values ('a', 'bob')")
    mapping = "{from: {file: in.csv}, into: t, mode: merge, key: k, rejects: {table: r, max: 2}}"
    assert step(bench, mapping, "k,v\nA,Bob\nb,p\nB,q\n").errors == 2
    assert bench.query("select * from t") == [("a", "Bob")]


def test_scd2_with_y_and_n(warehouse):
    warehouse.query("create table t (id int, v text, valid_from timestamp, valid_to timestamp, is_current char(1))")
    warehouse.query("insert into t values (1, 'a', '2020-01-01', null, 'Y'), (2, 'a', '2020-01-01', null, 'Y')")
    mapping = "{from: {file: in.csv}, into: t, mode: scd2, key: id}"
    step(warehouse, mapping, "id,v\n1,a\n2,b\n")
    assert warehouse.column("select is_current from t order by id, v") == ["Y", "N", "Y"]
    warehouse.query("update t set is_current = 'T' where id = 1")
    assert "holds 'T'" in step(warehouse, mapping).error


def test_a_file_is_not_its_own_source(bench):
    mapping = "{from: {file: '*.csv'}, into: {file: all.csv}}"
    assert [step(bench, mapping, "n\n1\n").inserts for _ in range(2)] == [1, 1]


def test_a_list_loads_into_the_table_that_its_first_night_made(warehouse):
    parquet.write_table(pa.table({"id": [1], "tags": [[1, 2]]}), warehouse.folder / "in.parquet")
    assert [step(warehouse, "{from: {file: in.parquet}, into: t, allow_repeats: true}").inserts for _ in range(2)] == [
        1,
        1,
    ]
    assert len(warehouse.query("select distinct tags from t")) == 1


@pytest.mark.parametrize(("mode", "status"), [("append", "done"), ("replace", "error")])
def test_empty_json_lines_add_nothing_and_empty_nothing(on, mode, status):
    bench = on("duckdb")
    bench.query("create table t as select 1 as n")
    bench.write("in.jsonl", "")
    assert step(bench, f"{{from: {{file: in.jsonl}}, into: t, mode: {mode}}}").status == status
    assert bench.column("from t") == [1]


@pytest.mark.parametrize("mode", ["append", "merge, key: id"])
def test_a_created_table_has_room_for_finer_decimals(warehouse, mode):
    mapping = f"{{from: {{file: in.csv}}, into: t, columns: {{cost: price}}, mode: {mode}}}"
    assert step(warehouse, mapping, "id,price,n\n1,10.5,0.5\n").inserts == 1
    assert step(warehouse, mapping, "id,price,n\n2,1.25,0.015625\n").inserts == 1
    assert warehouse.query("select cost, n from t order by id") == [(10.5, 0.5), (1.25, 0.015625)]


def test_a_numeric_of_no_scale_gets_room_and_a_declared_one_stays(on, postgresql):
    bench = on("duckdb")
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}', pg: '{postgresql.url()}'}}")
    step(bench, """{from: {connection: pg, sql: "select 1::numeric a, 1::numeric(9,2) b"}, into: t}""")
    assert [row[1] for row in bench.query("describe t")] == ["DECIMAL(38,6)", "DECIMAL(9,2)"]


def test_text_is_made_alike_on_the_first_night_and_later(on):
    bench = on("duckdb")
    for _ in range(2):
        step(
            bench,
            """{from: {file: in.csv}, into: t, columns: {tag: "'v' || v"}, allow_repeats: true}""",
            "v\n1.1\n2.25\n",
        )
    assert bench.column("select tag from t") == ["v1.1", "v2.25"] * 2


def test_csv_to_csv_respells_only_on_request(bench):
    rows = "v,day,ok\n1.1,31.01.2024,TRUE\n1.10,01.02.2024,false\n2.25,,\n"
    step(bench, "{from: {file: in.csv}, into: {file: out.csv}}", rows)
    assert bench.lines("out.csv") == rows.splitlines()
    step(bench, "{from: {file: in.csv}, into: {file: out.csv, date_format: YYYY/MM/DD}}")
    assert "2024/01/31" in bench.lines("out.csv")[1]


@pytest.mark.parametrize(
    ("type_", "good", "stored", "bad"),
    [
        ("integer", "'12'", 12, "'twelve'"),
        ("integer", "2.0", 2, "2.5"),
        ("real", "'1.5'", 1.5, "'n/a'"),
        ("decimal(4,2)", "0.12", 0.12, "0.125"),
        ("decimal(4,2)", "99", 99, "100"),
        ("boolean", "1", 1, "2"),
        ("date", "'2024-01-31 00:00:00'", "2024-01-31", "'2024-01-31 10:00:00'"),
        ("date", "'2024-02-29'", "2024-02-29", "'2023-02-29'"),
        ("timestamp", "'2024-01-31 10:00:00'", "2024-01-31 10:00:00", "'2024-01-31 25:00:00'"),
    ],
)
def test_sqlite_holds_a_query_to_the_declared_types(on, type_, good, stored, bad):
    bench = on("sqlite")
    bench.query(f"create table t (v {type_})")
    query = f"select {good} as v union all select {bad} union all select null"
    assert step(bench, f'{{from: {{sql: "{query}"}}, into: t, rejects: {{table: r}}}}').errors == 1
    assert bench.column("select v from t") == [stored, None]


def test_a_row_of_totals_is_not_loaded(on):
    bench = on("duckdb")
    error = step(bench, "{from: {file: in.csv}, into: t}", "shop,n\na,1\nb,2\nTotal,3\n").error
    assert "in.csv:4: this row seems to hold totals" in error
    assert step(bench, "{from: {file: in.csv, footer: 1}, into: t}").inserts == 2


@pytest.mark.parametrize("rejects", ["", ", rejects: {table: r, max: 9}"])
def test_sqlite_does_not_turn_codes_into_numbers(on, rejects):
    bench = on("sqlite")
    bench.query("create table t (code string, amount numeric)")
    rows = "code,amount\n007,1\n1e5,1\n1.0,1\n1.10,1\nA7,1.50\n42,2\n"
    result = step(bench, f"{{from: {{file: in.csv}}, into: t{rejects}}}", rows)
    if rejects:
        assert bench.query("select * from t order by amount") == [("A7", 1.5), (42, 2)]
        assert bench.column("select code from r order by reject_line") == ["007", "1e5", "1.0", "1.10"]
    else:
        assert "in.csv:2: code: '007'" in result.error


def test_rejects_do_not_take_a_row_that_may_be_data(on):
    bench, rows = on("duckdb"), "shop,n\na,4.5\nb,7.5\nTotal,6.0\n"
    assert "in.csv:4: this row" in step(bench, "{from: {file: in.csv}, into: t, rejects: {table: r}}", rows).error
    keys = "into: t, rejects: {table: r, max: 1}, checks: {is_shop: shop <> 'Total'}"
    assert step(bench, f"{{from: {{file: in.csv, all_data: true}}, {keys}}}").inserts == 2
