"""What a later night may not change: keys, quotients, columns kept by hand, nested values and the text of bad rows."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import parquet
from support.nights import night


def parquet_night(bench, keys, status="done", **columns):
    parquet.write_table(pa.table(columns), bench.folder / "in.parquet")
    return night(bench, keys, status=status, file="in.parquet")


def test_loading_an_input_of_a_key_too_leaves_the_key(on):
    bench, keys = on("duckdb"), "mode: merge, key: hk, columns: {hk: \"md5(id || '-' || ts)\"}"
    bench.query("create table t (hk text, v text)")
    night(bench, keys, "id,ts,v\n1,2024-01-31T10:00:00,a\n")
    bench.query("alter table t add column ts timestamp")
    assert "types: {ts: 'text'}" in night(bench, keys, status="error")
    night(bench, keys + ", types: {ts: text}")
    assert bench.query("select v, ts from t") == [("a", datetime(2024, 1, 31, 10))]


def test_altering_the_column_of_an_input_leaves_the_key(on):
    bench, keys = on("duckdb"), "mode: merge, key: hk, columns: {hk: md5(cast(n as text))}"
    bench.query("create table t (hk text, n decimal(9,1), v text)")
    night(bench, keys, "n,v\n1.5,a\n")
    bench.query("alter table t alter n type decimal(12,3)")
    night(bench, keys, "n,v\n1.5,b\n")
    assert "State another under types" in night(bench, keys, "n,v\n1.25,c\n", "error")
    assert bench.query("select n, v from t") == [(Decimal("1.5"), "b")]


@pytest.mark.parametrize("first", [pa.int64(), pa.uint8()])
@pytest.mark.parametrize("key", ["cast(id as text)", "cast(id + 0 as text)", "id"])
def test_a_key_outlasts_the_type_of_its_parquet_column(on, first, key):
    bench, keys = on("duckdb"), f"mode: merge, key: hk, columns: {{hk: {key}}}"
    bench.query("create table t (hk text, v text)")
    parquet_night(bench, keys, id=pa.array([1], first), v=["a"])
    parquet_night(bench, keys, id=[Decimal("1.00")], v=["b"])
    assert "in.parquet:1: id: '1.50'" in parquet_night(bench, keys, "error", id=[Decimal("1.50")], v=["c"])
    assert bench.query("from t") == [("1", "b")]


@pytest.mark.parametrize("connection", ["db", "other"])
def test_a_key_outlasts_the_type_of_a_query(on, connection):
    bench = on("duckdb")
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}', other: 'duckdb:///other.duckdb'}}")

    def load(id_, value):
        source = f"{{connection: {connection}, sql: \"select {id_} as id, '{value}' as v\"}}"
        rest = "into: {table: t, connection: db}, mode: merge, key: hk, columns: {hk: id::text}, ignore: [id]"
        bench.write("scenarios/m.yaml", f"mapping: {{from: {source}, {rest}}}")
        return bench.project.run("m", fresh=True).step("m").error

    assert not load("1", "a")
    if connection == "db":
        assert "Cast id to integer in the query" in load("1.00", "b")
    assert not load("1.00::integer" if connection == "db" else "1.00", "b")
    assert bench.query("select hk, v from t") == [("1", "b")]


def test_an_edit_of_types_that_changes_a_key_stops(on):
    bench, keys = on("duckdb"), "mode: merge, key: hk, columns: {hk: cast(n + 0 as text)}, ignore: [n]"
    night(bench, keys, "n,v\n1,a\n")
    night(bench, keys + ", types: {n: integer}", "n,v\n1,b\n")
    error = night(bench, keys + ", types: {n: 'decimal(9,2)'}", "n,v\n1,c\n", "error")
    assert "types: {n: 'integer'}" in error
    assert bench.query("select hk, v from t") == [("1", "b")]
    bench.query("update t set hk = '1.00'")
    assert bench.project.restart("m", accept="key_types").status == "done"
    night(bench, keys + ", types: {n: 'decimal(9,2)'}", "n,v\n1,d\n")
    assert bench.query("select hk, v from t") == [("1.00", "d")]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql", "mariadb", "mysql"])
def test_a_new_version_keeps_the_columns_that_are_not_loaded(on, dialect):
    warehouse = on(dialect)
    if dialect == "duckdb":
        warehouse.query("create sequence s")
    surrogate = {
        "duckdb": "integer default nextval('s')",
        "sqlite": "integer primary key",
        "postgresql": "integer generated always as identity",
    }.get(dialect, "integer auto_increment primary key")
    stored = "" if dialect == "duckdb" else "stored"
    warehouse.query(
        f"create table t (sk {surrogate}, id integer, name varchar(9), note text, tier varchar(9) default 'no(ne)', "
        "points decimal(5,2) default -1.5, badge integer, code integer unique, "
        f"twice integer generated always as (id * 2) {stored}, loaded_at timestamp default current_timestamp, "
        "valid_from timestamp(6) null, valid_to timestamp(6) null, is_current boolean)",
        f"create unique index u on t ({'badge' if dialect == 'mariadb' else '(badge + 1)'})",
    )
    night(warehouse, "mode: scd2, key: id", "id,name\n1,a\n2,same\n")
    by_hand = "note = 'n', tier = 'gold', points = 7, badge = 5, code = 6, loaded_at = '2001-01-01 00:00:00'"
    warehouse.query(f"update t set {by_hand} where id = 1")
    night(warehouse, "mode: scd2, key: id, ignore: [note]", "id,name,note\n1,b,x\n2,same,x\n3,new,x\n")
    columns = "id, name, note, tier, points, badge, code, twice, loaded_at > '2002-01-01', is_current"
    assert warehouse.query(f"select {columns} from t order by id, sk") == [
        (1, "a", "n", "gold", 7, 5, 6, 2, False, False),
        (1, "b", "n", "gold", 7, None, None, 2, True, True),
        (2, "same", None, "no(ne)", -1.5, None, None, 4, True, True),
        (3, "new", None, "no(ne)", -1.5, None, None, 6, True, True),
    ]
    assert len(set(warehouse.column("select sk from t"))) == 4


def test_sqlite_divides_a_whole_decimal_as_a_decimal(on):
    bench = on("sqlite")
    columns = "{a: amt / qty, b: 'cast(qty * -amt / 4 as text)', c: cast(amt as integer) / 2, d: 11 / (amt - 1)}"
    keys = f"columns: {columns}, checks: {{c: amt / 2 > 2}}"
    night(bench, keys, "amt,qty\n5.50,2\n5.00,2\n6.00,2\n")
    assert bench.query("select a, b, c, round(d, 2) from t") == [
        (2.75, "-2.75", 2, 2.44),
        (2.5, "-2.5", 2, 2.75),
        (3, "-3", 3, 2.2),
    ]


@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
@pytest.mark.parametrize(("type_", "expected"), [("'decimal(38,6)'", 2.5), ("bigint, qty: bigint", 2)])
def test_a_guess_never_decides_a_quotient(on, dialect, type_, expected):
    bench, keys = on(dialect), "columns: {unit: 'case when qty > 0 then amt / qty end', half: amt / 2.0}"
    bench.query("create table t (unit numeric(12,2), half numeric(12,2))")
    night(bench, keys, "amt,qty\n10,2\n3,0\n")
    for amount in ("5.00", "5"):
        error = night(bench, keys, f"amt,qty\n{amount},2\n", "error")
        assert "in.csv:2: a division" in error
        assert "types: {amt: 'decimal(38,6)'}" in error
    night(bench, f"{keys}, types: {{amt: {type_}}}")
    assert bench.query("select * from t") == [(5, 5), (None, 1.5), (expected, 2.5)]


def test_a_declared_integer_is_divided_as_one_unless_it_is_written_with_a_fraction(on):
    bench, keys = on("sqlite"), "columns: {half: n / 2}"
    bench.query("create table t (n integer, half real)")
    night(bench, keys, "n\n5\n")
    assert "a division" in night(bench, keys, "n\n5.00\n", "error")
    assert bench.query("select * from t") == [(5, 2)]


@pytest.mark.parametrize(
    ("first", "fitting", "lossy"),
    [
        ({"city": "Wien"}, {"city": "Graz", "zip": None}, {"city": "Linz", "zip": "4020"}),
        ([1], [2.0], [1.5]),
        ([date(2024, 1, 1)], [datetime(2024, 1, 2)], [datetime(2024, 1, 1, 10)]),
        ([{"a": [1]}], [{"a": [2.0]}], [{"a": [2.5]}]),
    ],
)
def test_nested_parquet_values_arrive_exactly_or_are_bad(on, first, fitting, lossy):
    bench = on("duckdb")
    parquet_night(bench, "", id=[1], o=[first])
    error = parquet_night(bench, "", "error", id=[2, 3], o=[fitting, lossy])
    assert "in.parquet:2: o: '" in error
    assert "Alter the column's type" in error
    parquet_night(bench, "rejects: {table: r}", "warning", id=[2, 3], o=[fitting, lossy])
    assert bench.column("select id from t") == [1, 2]
    assert bench.query("select id, o is not null from r") == [("3", True)]


@pytest.mark.parametrize("key", ["key: id", "checks: {one: {unique: id}}"])
def test_a_key_that_a_bad_row_shares_is_bad(warehouse, key):
    warehouse.query("create table t (id integer, v integer, w varchar(2))")
    rows = "id,v,w\n1,7,a\n1,x,a\n2,1,a\n2,1,long\nx,1,a\n3,1,a\n"
    night(warehouse, f"{key}, rejects: {{table: r, max: 9}}", rows, "warning")
    assert warehouse.column("select id from t") == [3]


def test_a_computed_key_that_does_not_fit_is_equal_to_no_other(warehouse):
    warehouse.query("create table t (k integer)")
    keys = "key: k, columns: {k: n * 1}, types: {n: double}, rejects: {table: r}"
    night(warehouse, keys, "n\n2\n1.5\n", "warning")
    assert warehouse.column("select k from t") == [2]


def test_rejects_have_the_text_of_the_file(warehouse):
    warehouse.query("create table t (id integer, n decimal(9,3), day date, land varchar(9), twice integer)")
    keys = "columns: {id: nr, land: upper(land), twice: nr * 2}, checks: {c: n > 2}, rejects: {table: r, max: 9}"
    warehouse.write("b.csv", "nr;n;day;land\n4;0,5;;fr\n5;9;;fr\n")
    rows = "nr;n;day;land\n1;2,5;31.01.2024;at\n2;1,50;31.01.2024;at\n3;x;30.02.2024;\n"
    night(warehouse, f"from: {{file: '*.csv', all_data: true}}, {keys}", rows, "warning", file="a.csv")
    assert warehouse.query("select id, n, day, land, twice, reject_file, reject_line from r order by id") == [
        ("2", "1,50", "31.01.2024", "at", "4", "a.csv", 3),
        ("3", "x", "30.02.2024", None, "6", "a.csv", 4),
        ("4", "0,5", None, "fr", "8", "b.csv", 2),
    ]
