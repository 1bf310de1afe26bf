"""Types, spellings and columns are decided once, and hold on later nights."""

import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import parquet


def night(bench, keys, content=None, status="done", file="in.csv", name="m"):
    """Loads the file into t, and returns the step's error."""
    if content is not None:
        bench.write(file, content)
    source = "" if "from:" in keys else f"from: {{file: {file}}}, "
    bench.write(f"scenarios/{name}.yaml", f"mapping: {{{source}into: t, {keys}}}\n")
    step = bench.project.run(name, fresh=True).step(name)
    assert step.status == status, step.error
    return step.error


def types_of(bench):
    return [row[1] for row in bench.query("describe t")]


@pytest.mark.parametrize("ignore", ["", ", ignore: [code]"])
def test_a_hash_key_is_the_same_on_every_night(on, ignore):
    bench, keys = on("duckdb"), f"mode: merge, key: hk, columns: {{hk: md5(cast(code as varchar))}}{ignore}"
    night(bench, keys, "code,name\n1.1,a\n2.2,b\n")
    night(bench, keys, "code,name\n1.1,A\n2.25,c\n")
    assert bench.column("select name from t order by 1") == ["A", "b", "c"]


def test_an_input_keeps_its_type_through_edits_until_the_table_is_dropped(on):
    bench, keys = on("duckdb"), "columns: {v: cast(n * 2 as varchar)}, ignore: [n]"
    night(bench, keys, "n\n1.5\n")
    night(bench, keys, "n\n2\n", file="moved.csv", name="renamed")
    assert bench.column("from t") == ["3.000000", "4.000000"]
    bench.query("drop table t")
    night(bench, keys, "n\n2\n")
    assert "the type that its first values had" in night(bench, keys, "n\n2.5\n", "error")
    night(bench, keys + ", types: {n: 'decimal(9,1)'}")
    assert bench.column("from t") == ["4", "5.0"]


def test_spellings_hold_for_later_nights_of_their_own_source(on):
    bench = on("sqlite")
    night(bench, "", "day;n\n13/02/2024;0,5\n")
    night(bench, "", "day;n\n01/02/2024;1.234\n")
    assert bench.query("select * from t") == [("2024-02-13", 0.5), ("2024-02-01", 1234)]
    assert "have 'DD/MM/YYYY'" in night(bench, "", "day;n\n01/02/2024;1\n02/13/2024;1\n", "error")
    assert "no other value settles it" in night(bench, "", "day;n\n01/02/2024;1\n", "error", file="us.csv")
    night(bench, "from: {file: in.csv, date_format: MM/DD/YYYY}")
    assert bench.column("select day from t")[2:] == ["2024-01-02", "2024-02-13"]


def test_codes_and_lists_stay_text(on):
    bench = on("duckdb")
    night(bench, "", 'version,parts,amount\n1.1,"1,2","1,234.5"\n1.10,"10,11",2\n')
    assert bench.query("from t") == [("1.1", "1,2", 1234.5), ("1.10", "10,11", 2)]


def test_no_rows_and_only_nulls_decide_nothing(warehouse):
    keys = "columns: {total: 'n * 2 + coalesce(extra, 0)'}, checks: {c: 'extra is null or extra > 0'}"
    for rows in ("", "1,,,5\n", "2,0.25,31.01.2024,10\n"):
        night(warehouse, keys, "id,extra,day,n\n" + rows)
    assert [(*row[:2], row[2] and str(row[2]), *row[3:]) for row in warehouse.query("select * from t order by id")] == [
        (1, None, None, 5, 10),
        (2, 0.25, "2024-01-31", 10, 20.25),
    ]
    assert "day: 'x' is not a date" in night(warehouse, keys, "id,extra,day,n\n3,,x,1\n", "error")


def test_a_column_that_something_else_has_filled_keeps_its_type(on):
    bench = on("duckdb")
    night(bench, "", "id,v\n1,\n")
    bench.query("update t set v = 'x'")
    night(bench, "", "id,v\n2,1.5\n")
    assert bench.column("select v from t") == ["x", "1.5"]


def test_a_query_without_values_decides_nothing_and_its_scale_stays(on, postgresql):
    bench = on("duckdb")
    bench.write(
        "loadplan.yaml", f"connections: {{db: '{bench.url}', pg: '{postgresql.url()}'}}\nvariables: {{v: {{}}}}"
    )
    query = "select nullif(${v}, 'none')::numeric as n"
    mapping = f'{{from: {{connection: pg, sql: "{query}"}}, into: t, columns: {{s: n::varchar}}}}'
    bench.write("scenarios/m.yaml", f"mapping: {mapping}")
    for value in ("none", "1.5", "1.50"):
        assert bench.project.run("m", variables={"v": value}).status == "done"
    assert bench.query("from t") == [(None, None), *[(Decimal("1.5"), "1.500000")] * 2]


def test_parquet_of_another_type_gives_the_same_text(on):
    bench = on("duckdb")
    for values in ([1], [1.0]):
        parquet.write_table(pa.table({"n": values}), bench.folder / "in.parquet")
        night(bench, "columns: {v: cast(n + 1 as varchar)}, ignore: [n]", file="in.parquet")
    assert bench.column("from t") == ["2", "2"]


@pytest.mark.parametrize("source", ["{file: in.csv}", "{sql: \"select 1 as a, 2 as b, '2024-01-31' as c\"}"])
def test_types_are_stated(on, source):
    bench = on("duckdb")
    keys = f"from: {source}, columns: {{d: b + 1}}, types: {{A: text, b: 'decimal(12,2)', c: date, d: double}}"
    night(bench, keys, "a,b,c\n1,2,20240131\n")
    assert types_of(bench) == ["VARCHAR", "DECIMAL(12,2)", "DATE", "DOUBLE"]
    assert bench.query("from t") == [("1", 2, date(2024, 1, 31), 3)]
    assert "types: unknown column 'e'" in night(bench, keys.replace("A:", "e:"), status="error")


def test_expressions_give_what_they_gave_before_types_were_stored(on):
    """The table and the values are those of format 1 on its second night."""
    bench = on("duckdb")
    bench.query("create table t (code decimal(38,6), a varchar, b varchar, c varchar, d decimal(18,2))")
    columns = "{a: cast(code as varchar), b: cast(v as varchar), c: cast(price * 2 as varchar), d: cost * 2}"
    for _ in range(2):
        night(bench, f"columns: {columns}, ignore: [v, price, cost]", "code,v,price,cost\n1.1,1.1,1.25,1.50\n")
    assert bench.query("select a, b, c, d from t") == [("1.100000", "1.1", "2.50", 3)] * 2


@pytest.mark.parametrize("is_query", [False, True])
def test_a_column_that_has_gone_fails_unless_it_is_optional(on, is_query):
    bench, keys = on("sqlite"), "from: {sql: select * from s}, " * is_query + "mode: merge, key: id, ignore: [junk]"
    bench.query("create table s as select 1 as id, 5 as amount, 0 as junk")
    night(bench, keys, "id,amount,junk\n1,5,0\n")
    bench.query("drop table s", "create table s as select 1 as id")
    assert "add 'optional: [amount]'" in night(bench, keys, "id\n1\n", "error")
    assert bench.query("select * from t") == [(1, 5)]
    night(bench, keys + ", optional: [amount]")
    assert bench.query("select * from t") == [(1, None)]


def test_new_columns_fail_or_are_ignored_or_added(warehouse):
    night(warehouse, "", "id\n1\n")
    assert "new_columns: add" in night(warehouse, "", "id,n\n2,5\n", "error")
    night(warehouse, "new_columns: ignore")
    night(warehouse, "new_columns: add", "id,n\n3,5\n")
    assert warehouse.query("select * from t order by id") == [(1, None), (2, None), (3, 5)]


def test_an_absent_json_key_is_null_but_defaults_and_ignored_columns_stay(warehouse):
    warehouse.query("create table t (id integer, w text, kept text, made varchar(9) default 'd')")
    warehouse.query("insert into t values (1, 'w', 'k', 'm')")
    night(warehouse, "mode: merge, key: id, ignore: [kept, debug]", '{"id": 1}\n{"id": 2}', file="in.jsonl")
    assert warehouse.query("select * from t order by id") == [(1, None, "k", "m"), (2, None, None, "d")]


@pytest.mark.parametrize("dialect", ["postgresql", "mariadb"])
def test_an_account_that_can_store_nothing_is_asked_for_what_would_be_stored(request, on, dialect):
    bench = on(dialect)
    database = bench.url.rpartition("/")[2]
    user = f"loader_{database}"
    role = f"{user}@localhost" if dialect == "mariadb" else user
    bench.query("create table t (v integer, w integer)", f"create user {role}", f"grant select, insert on t to {role}")
    if dialect == "mariadb":
        bench.query(f"grant create temporary tables on {database}.* to {role}")
    bench.write("loadplan.yaml", f"connections: {{db: '{request.getfixturevalue(dialect).url(database, user)}'}}")
    keys = "columns: {v: n * 2}"
    assert '"ignore: [w]"' in night(bench, keys, "n\n1\n", "error")
    assert "types: {n: 'bigint'}" in night(bench, keys + ", ignore: [w]", status="error")
    night(bench, keys + ", ignore: [w], types: {n: bigint}")
    assert bench.query("select * from t") == [(2, None)]


def test_a_first_night_without_rows_leaves_history_and_rejects_usable(warehouse):
    warehouse.query("create table lands (code integer)", "insert into lands values (7)")
    keys = "mode: scd2, key: id, rejects: {table: r}, checks: {known: {columns: land, references: lands(code)}}"
    for rows in ("", "1,\n", "1,7\n"):
        night(warehouse, keys, "id,land\n" + rows)
    assert warehouse.query("select id, land from t order by is_current") == [(1, None), (1, 7)]
    assert warehouse.query("select * from r") == []


def test_parallel_first_loads_all_append(warehouse):
    warehouse.query("create table t (v bigint)")
    warehouse.write("in.csv", "n\n1\n")
    warehouse.write("scenarios/m.yaml", "mapping: {from: {file: in.csv}, into: t, columns: {v: n + 1}}")
    report = warehouse.run("steps:\n  - parallel:\n" + "".join(f"      - {{name: m{n}, run: m}}\n" for n in range(4)))
    assert report.status == "done", [step.error for step in report.steps]
    assert warehouse.column("select v from t") == [2] * 4


def test_an_attached_database_keeps_its_own_state(on):
    bench = on("duckdb")
    settings = {"url": bench.url, "on_connect": f"attach if not exists '{bench.folder}/other.duckdb' as other"}
    bench.write("loadplan.yaml", json.dumps({"connections": {"db": settings}}))
    bench.write("scenarios/m.yaml", "mapping: {from: {file: in.csv}, into: other.t}")
    for day in ("13/02/2024", "01/02/2024"):
        bench.write("in.csv", f"day\n{day}\n")
        assert bench.project.run("m").status == "done"
    bench.use("duckdb:///other.duckdb")
    assert bench.column("from t") == [date(2024, 2, 13), date(2024, 2, 1)]


def test_a_view_on_an_undecided_column_stops_the_load(on):
    bench = on("postgresql")
    night(bench, "", "id,v\n1,\n")
    bench.query("create view w as select v from t")
    assert "t.v has its first values, but cannot become bigint" in night(bench, "", "id,v\n2,5\n", "error")
    night(bench, "types: {v: text}")
    assert bench.column("select v from w order by 1") == ["5", None]
