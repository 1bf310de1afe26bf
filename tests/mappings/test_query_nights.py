"""What a row of a query on another connection becomes does not depend on the query's other rows."""

import json
import random
from decimal import Decimal

import pyarrow as pa
import pytest
from openpyxl import load_workbook
from pyarrow import parquet
from support.workbench import Workbench

# A source's type, its values in SQL, and the text that they become. Each would suggest another type for its column.
COLUMNS = {
    "postgresql": [
        ("numeric", {"1001": "1001", "1002.5": "1002.5", "1.10": "1.10", "'NaN'": "NaN", "1e40": f"1{'0' * 40}"}),
        ("char(8)", {"'AB'": "AB", "' A B'": " A B", "''": ""}),
    ],
    "sqlite": [
        ("numeric", {"1001": "1001", "1002.5": "1002.5", "'n/a'": "n/a", f"{2**60 + 1}": f"{2**60 + 1}"}),
        ("datetime", {"'2024-01-01T10:00:00'": "2024-01-01T10:00:00", "'2024-01-02'": "2024-01-02", "''": ""}),
        ("decimal(9,2)", {"5": "5", "5.5": "5.5", "5.125": "5.125"}),
        ("boolean", {"1": "1", "0": "0", "2": "2"}),
        ("", {"1": "1", "1.0": "1.0", "'01'": "01"}),
    ],
}
TARGETS = ["duckdb", "sqlite", "postgresql", "mariadb"]


@pytest.fixture
def pair(on, request, tmp_path):
    """pair("sqlite", "duckdb") is a source, and a project that has it as "src"."""
    with Workbench(tmp_path / "source") as source:

        def connect(source_dialect, dialect, on_connect=None):
            bench = on(dialect)
            is_file = source_dialect == "sqlite"
            source.use(
                f"sqlite:///{tmp_path}/s.db" if is_file else request.getfixturevalue(source_dialect).new_database()
            )
            own = {"url": source.url} | ({"on_connect": on_connect} if on_connect else {})
            bench.write("loadplan.yaml", json.dumps({"connections": {"db": bench.url, "src": own}}))
            return source, bench

        yield connect


def step(bench, rest="into: t", sql="select * from s", status="done", connection="src"):
    bench.write("scenarios/m.yaml", f'mapping: {{from: {{connection: {connection}, sql: "{sql}"}}, {rest}}}')
    found = bench.project.run("m", fresh=True).step("m")
    assert found.status == status, found.error
    return found


def filled(source, dialect):
    """The rows of the table s, as text."""
    columns = COLUMNS[dialect]
    source.query(f"create table s (id integer, {', '.join(f'c{n} {c[0]}' for n, c in enumerate(columns))})")
    rows = [[[*values, "null"][number % (len(values) + 1)] for _, values in columns] for number in range(6)]
    source.query(*(f"insert into s values ({number}, {', '.join(row)})" for number, row in enumerate(rows)))
    return [(n, *(values.get(v) for v, (_, values) in zip(row, columns, strict=True))) for n, row in enumerate(rows)]


def nights(seed):
    ids = random.Random(seed).sample(range(6), 6)
    return [f"select * from s where id in ({', '.join(map(str, each))})" for each in ([0], ids[:2], ids[2:], ids)]


@pytest.mark.parametrize("dialect", TARGETS)
@pytest.mark.parametrize("source_dialect", COLUMNS)
def test_text_is_each_values_own_spelling(pair, source_dialect, dialect):
    source, bench = pair(source_dialect, dialect)
    rows = filled(source, source_dialect)
    bench.query(f"create table t (id integer, {', '.join(f'c{n} varchar(60)' for n in range(len(rows[0]) - 1))})")
    for sql in nights(dialect):
        assert step(bench, "into: t, mode: merge, key: id", sql).updates == 0
    assert bench.query("select * from t order by id") == rows


@pytest.mark.parametrize("dialect", TARGETS)
@pytest.mark.parametrize("source_dialect", COLUMNS)
def test_a_typed_column_and_an_expression_take_the_same_rows_on_any_night(pair, source_dialect, dialect):
    source, bench = pair(source_dialect, dialect)
    source.query(
        "create table s (id integer, n numeric, m numeric)",
        "insert into s values (0, 1, 0.5), (1, 2.5, 1), (2, 2.125, 1), (3, 'NaN', 1), (4, 4, 'NaN'), (5, null, 2.25)",
    )
    bench.query("create table t (id integer, n decimal(9,2), twice decimal(9,2))")
    rest = "into: t, mode: merge, key: id, columns: {twice: m * 2}, rejects: {table: r, max: 100%}"
    for sql in nights(dialect):
        bench.write("scenarios/m.yaml", f'mapping: {{from: {{connection: src, sql: "{sql}"}}, {rest}}}')
        last = bench.project.run("m").step("m")
    assert (last.inserts, last.updates, last.errors) == (0, 0, 3)
    assert bench.query("select * from t order by id") == [(0, 1, 1), (1, 2.5, 2), (5, None, 4.5)]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "xlsx"])
@pytest.mark.parametrize("source_dialect", COLUMNS)
def test_a_row_is_written_alike_beside_any_others(pair, source_dialect, ending):
    source, bench = pair(source_dialect, "sqlite")
    filled(source, source_dialect)

    def written(sql):
        step(bench, f"into: {{file: out.{ending}}}", sql)
        if ending == "xlsx":
            return set(load_workbook(bench.folder / "out.xlsx").active.values)
        return set((bench.folder / f"out.{ending}").read_text().splitlines())

    *parts, whole = map(written, nights(ending))
    assert set().union(*parts) == whole
    first = {"csv": "0,1001,", "jsonl": '{"id":0,"c0":1001,', "xlsx": "(0, 1001, "}[ending]
    assert any(str(row).startswith(first) for row in whole)


def test_a_numeric_has_one_type_in_parquet(pair):
    source, bench = pair("postgresql", "sqlite")
    source.query("create table s (n numeric)")
    bench.query("create table t (n text)")
    bench.write("scenarios/back.yaml", "mapping: {from: {file: out.parquet}, into: t, mode: merge, key: n}")
    for value in ("1001", "1002.5"):
        source.query(f"insert into s values ({value})")
        step(bench, "into: {file: out.parquet}")
        assert parquet.read_schema(bench.folder / "out.parquet").types == [pa.decimal128(38, 20)]
        assert bench.project.run("back").step("back").inserts == 1
    assert sorted(map(Decimal, bench.column("select n from t"))) == [1001, Decimal("1002.5")]
    assert "Cast n in the query" in step(bench, "into: {file: out.parquet}", "select 1e30 n", "error").error


@pytest.mark.parametrize("is_created", [False, True])
def test_sqlite_gets_sqlites_values_as_they_stand(pair, is_created):
    source, bench = pair("sqlite", "sqlite")
    table = "create table s (id datetime, n numeric, v)"
    source.query(table, "insert into s values ('2024-01-01T10:00:00', 0.1 + 0.2, 1)")
    if not is_created:
        bench.query(table)
        source.query("insert into s values ('2024-01-02 10:00', 'n/a', '1'), ('2024-01-03', 7, x'00ff')")
    for _ in range(2):
        step(bench, "into: s, mode: merge, key: id")
    assert bench.query("select * from s order by id") == source.query("select * from s order by id")


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_a_stray_value_from_sqlite_makes_only_its_row_bad(pair, dialect):
    source, bench = pair("sqlite", dialect)
    rows = ["1, '2024-01-01T10:00'", "'', null", "'1,234', null", "1.5, null", "2, '2024-01-01 10:00Z'", "3, 5"]
    source.query("create table s (n integer, at_ datetime)", *(f"insert into s values ({row})" for row in rows))
    bench.query("create table t (n integer, at_ timestamp)")
    assert step(bench, "into: t, rejects: {table: r, max: 100%}", status="warning").errors == 5
    assert bench.query("select n, cast(at_ as text) from t") == [(1, "2024-01-01 10:00:00")]


@pytest.mark.parametrize("into", ["t", "{file: out.csv}"])
@pytest.mark.parametrize("dialect", ["postgresql", "mariadb"])
def test_a_query_whose_writes_would_be_rolled_back_is_refused(pair, dialect, into):
    source, bench = pair(dialect, "sqlite")
    body = {
        "postgresql": "language sql as 'update s set n = n + 1 returning n'",
        "mariadb": "begin update s set n = n + 1; return 1; end",
    }
    source.query("create table s (n numeric)", "insert into s values (1)")
    source.query(f"create function take() returns numeric {body[dialect]}")
    assert "read only" in step(bench, f"into: {into}", "select take() n", "error").error.lower().replace("-", " ")
    assert source.column("select n from s") == [1]
    assert not bench.query("select 1 from sqlite_master where name = 't'")
    assert not (bench.folder / "out.csv").exists()


def test_a_query_runs_once(pair):
    source, bench = pair("postgresql", "duckdb")
    source.query(
        "create function runs() returns numeric language sql as $$ select "
        "set_config('my.runs', (coalesce(nullif(current_setting('my.runs', true), ''), '0')::int + 1)::text, true)"
        "::numeric $$"
    )
    for _ in range(2):
        step(bench, sql="select runs() n")
    assert bench.column("from t") == [1, 1]


@pytest.mark.parametrize("rest", ["", ", mode: merge, key: n"])
@pytest.mark.parametrize("dialect", ["postgresql", "mariadb"])
def test_a_query_on_the_targets_connection_writes_once_with_the_load(pair, dialect, rest):
    _, bench = pair("sqlite", dialect)
    body = "begin update s set n = n + 1; return (select n from s); end"
    body = f"language plpgsql as '{body}'" if dialect == "postgresql" else body
    bench.query("create table s (n int)", "insert into s values (0)", "create table t (n int)")
    bench.query(f"create function take() returns int {body}")
    step(bench, f"into: t{rest}", "select take() n", connection="db")
    assert bench.query("select s.n, t.n from s, t") == [(1, 1)]


def test_money_arrives_as_money(pair):
    source, bench = pair("postgresql", "postgresql")
    source.query("create table s (id int, m money)", "insert into s values (1, 1234.5), (2, -0.01)")
    bench.query("create table t (id int, m money)")
    step(bench)
    assert bench.query("select * from t order by id") == source.query("select * from s order by id")
    assert "does not fit money" in step(bench, sql="select '$1.005' m", status="error").error


@pytest.mark.parametrize("dialect", ["mariadb", "mysql"])
@pytest.mark.parametrize("zone", ["+02:00", "SYSTEM"])
def test_a_timestamp_keeps_its_instant(pair, dialect, zone):
    source, bench = pair(dialect, dialect, f"set time_zone = '{zone}'")
    source.query("create table s (ts timestamp null)", "insert into s values (from_unixtime(1700000000))")
    bench.query("create table t (ts timestamp null)")
    bench.write("scenarios/m.yaml", "mapping: {from: {connection: src, sql: select * from s}, into: t}")
    error = bench.project.run("m").step("m").error
    assert bench.column("select unix_timestamp(ts) from t") == ([] if error else [1700000000])
    assert not error or (zone != "SYSTEM" and "set time_zone = '+00:00'" in error)


@pytest.mark.parametrize("connection", ["src", "db"])
@pytest.mark.parametrize("dialect", ["mariadb", "mysql"])
def test_a_warning_of_the_query_fails_the_step(pair, dialect, connection):
    source, bench = pair(dialect, dialect)
    for each in (source, bench):
        each.query("create table s (id int, v varchar(9))", "insert into s values (1, '12,50')")
    bench.query("create table t (id int, v decimal(9,2))")
    sql = "select id, cast(v as decimal(9,2)) v from s"
    assert "12,50" in step(bench, "into: t, mode: merge, key: id", sql, "error", connection).error
    assert not bench.query("select * from t")


@pytest.mark.parametrize("type_", ["double", "decimal(9,2)"])
def test_a_code_from_sqlite_fits_no_column_of_numbers(pair, type_):
    source, bench = pair("sqlite", "duckdb")
    source.query("create table s (v)", "insert into s values (1.5), ('007'), ('0.5'), ('7')")
    bench.query(f"create table t (v {type_})")
    step(bench, "into: t, rejects: {table: r}", status="warning")
    assert (bench.column("select v from t order by 1"), bench.column("select reject_line from r")) == (
        [0.5, 1.5, 7],
        [2],
    )


def test_one_key_of_sqlite_does_not_become_two(pair):
    source, bench = pair("sqlite", "duckdb")
    source.query("create table s (k primary key, v int)", "insert into s values ('a', 1), (1, 2), (1.5, 3)")
    step(bench, merge := "into: t, mode: merge, key: k")
    source.query("replace into s values (1.0, 4)")
    assert "k: 1.0 would be another key" in step(bench, merge, status="error").error
    assert bench.column("select k from t order by 1") == ["1", "1.5", "a"]
