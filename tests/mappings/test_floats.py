"""A typed number arrives in a floating-point column as that number, or its row is bad."""

from decimal import Decimal

import pyarrow as pa
import pytest
from openpyxl import Workbook
from pyarrow import parquet
from support.nights import night

REJECTS = "rejects: {table: r, max: 9}"


def load(bench, values, keys=REJECTS):
    parquet.write_table(pa.table({"id": range(len(values)), "v": values}), bench.folder / "in.parquet")
    night(bench, keys, status="warning" if keys == REJECTS else "done", file="in.parquet")
    return bench.column("select id from t order by id")


@pytest.mark.parametrize(("dialect", "real"), [("duckdb", "real"), ("postgresql", "real"), ("mariadb", "float")])
def test_a_double_is_not_rounded_into_a_real(on, dialect, real):
    bench = on(dialect)
    bench.query(f"create table t (id int, v {real})")
    assert load(bench, [0.10000000149011612, None, -2.5, 0.1, 1234567.89, 16777217.0, 1e300, 1e-300]) == [0, 1, 2]
    assert bench.column("select count(*) from r where reject_reason like '%would be rounded%'") == [5]
    assert load(bench, [1 / 3], f"mode: replace, columns: {{v: cast(v as {real})}}") == [0]


def test_a_real_takes_doubles_that_are_not_finite(on):
    bench = on("duckdb")
    bench.query("create table t (id int, v real)")
    load(bench, [float("nan"), float("-inf")], keys="")
    assert bench.column("select v::text from t order by id") == ["nan", "-inf"]


def test_an_array_of_reals_arrives_unchanged(on):
    bench = on("postgresql")
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}', other: '{bench.url}'}}")
    bench.query(
        "create table s (id int, v real[])",
        "create table t (id int, v real[])",
        "insert into s values (1, '{0.1,NaN,-Infinity,NULL,123456792,3.4e38,1e-45,-0}'), (2, '{{1,2},{3,4}}'), "
        "(3, '[0:1]={1,2}'), (4, '{}'), (5, null)",
    )
    source = "from: {connection: other, sql: select * from s}"
    bench.write("scenarios/m.yaml", f"mapping: {{{source}, into: {{connection: db, table: t}}, mode: merge, key: id}}")
    assert bench.project.run("m").error is None
    assert bench.query("select v::text from t order by id") == bench.query("select v::text from s order by id")


def test_a_decimal_is_not_rounded_into_a_double(on):
    bench = on("duckdb")
    bench.query("create table t (id int, v double)")
    numbers = ["0.1", "0.30000000000000004", "0.12345678901234567891", "1234567890123456.78"]
    assert load(bench, [*map(Decimal, numbers), None]) == [0, 1, 4]
    assert bench.column("select v from t order by id") == [0.1, 0.30000000000000004, None]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_an_element_is_not_rounded(on, dialect):
    bench = on(dialect)
    bench.query("create table t (id int, v real[])")
    assert load(bench, [[0.1, None], [0.5, 1234567.89], [float("nan")]]) == [0, 2]


@pytest.mark.parametrize(
    ("type_", "value", "keys"),
    [("real", "v", ""), ("real", "v", "types: {v: real}, "), ("real[]", "array[v]", "")],
)
@pytest.mark.parametrize("source", ["db", "other"])
def test_a_querys_double_is_not_rounded(on, source, type_, value, keys):
    bench = on("postgresql")
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}', other: '{bench.url}'}}")
    bench.query(f"create table t (v {type_})")
    query = f"select {value} as v from (values (0.5::float8), (1234567.89)) as s (v)"
    own = f"from: {{connection: {source}, sql: '{query}'}}, into: {{connection: db, table: t}}"
    bench.write("scenarios/m.yaml", f"mapping: {{{own}, {keys}{REJECTS}}}")
    assert bench.project.run("m").step("m").errors == 1
    assert bench.column("select v from t") in ([0.5], [[0.5]])


@pytest.mark.parametrize("whole", ["bigint", "decimal(20,0)"])
def test_a_float_that_may_have_lost_digits_is_no_whole_number(warehouse, whole):
    warehouse.query(f"create table t (id int, v {whole})")
    assert load(warehouse, [2.0**53 - 1, 1e15, 2.0**53, -1234567890123456789.0]) == [0, 1]
    assert load(warehouse, pa.array([None, None, 2.0**24 - 1, 2.0**24], pa.float32())) == [0, 0, 1, 1, 2]
    rows = "id,v\n5,1234567890123456789\n6,1.23457E+15\n7,1.2345678901234568e+18\n8,1.5e+3\n"
    night(warehouse, REJECTS, rows, "warning")
    found = warehouse.column("select v from t where v is not null order by v")
    assert found == [1500, 2**24 - 1, 10**15, 2**53 - 1, 1234567890123456789]
    assert warehouse.column("select count(*) from r where reject_reason like '%lost its last digits%'") == [5]


def test_a_querys_float_that_may_have_lost_digits_is_no_whole_number(warehouse):
    warehouse.query("create table s (v double precision)", "create table t (v bigint)")
    warehouse.query("insert into s values (9007199254740991), (1234567890123456789)")
    night(warehouse, f"from: {{sql: select v from s}}, {REJECTS}", status="warning")
    assert warehouse.column("select v from t") == [2**53 - 1]


@pytest.mark.parametrize("kind", ["text", "decimal(18,2)", "bigint"])
def test_a_shortened_number_is_bad_in_any_column_but_a_float(on, kind):
    bench = on("duckdb")
    bench.query(f"create table t (id int, v {kind}, mass double, note text)")
    rows = "id,v,mass,note,unused\n1,4012345678901,6.02E+23,about 5E+12 cells,5E+12\n2,4.01235E+12,1,x,y\n"
    night(bench, f"{REJECTS}, ignore: [unused]", rows, "warning")
    assert bench.query("select id, mass, note from t") == [(1, 6.02e23, "about 5E+12 cells")]
    assert bench.column("select v from r") == ["4.01235E+12"]


def test_the_noise_of_a_sheets_subtraction_is_dropped(on):
    bench, book = on("duckdb"), Workbook()
    bench.query("create table t (id int, v decimal(9,3))")
    book.active.append(["id", "v"])
    cells = [(100.1 - 100, "0.00"), (1234567.1 - 1234567, "#,##0.00"), (100.001 - 100, "0.0%"), (0.125, "0.00")]
    for at, (value, number_format) in enumerate([*cells, (1 / 3, "0.00"), (1e-9 / 3, "0.00")]):
        book.active.append([at, value])
        book.active.cell(at + 2, 2).number_format = number_format
    book.save(bench.folder / "in.xlsx")
    night(bench, REJECTS, status="warning", file="in.xlsx")
    assert bench.column("select v::text from t order by id") == ["0.100", "0.100", "0.001", "0.125"]
