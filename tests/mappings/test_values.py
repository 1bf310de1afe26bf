"""A value arrives exactly or its row is bad, also where only the database can tell."""

import json
import uuid

import pyarrow as pa
import pytest
from pyarrow import parquet
from support.nights import next_date

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
TYPES = {
    "duckdb": ["create type mood as enum ('ok')"],
    "postgresql": ["create type mood as enum ('ok')", "create domain positive as int check (value > 0)"],
}
# A type, a good value, that value as the database spells it, and a bad one.
VALUES = {
    "duckdb": [
        ("uuid", UUID.upper(), UUID, "nope"),
        ("mood", "ok", "ok", "sad"),
        ("json", {"a": [1, None]}, '{"a":[1,null]}', "{a"),
        ("int[]", [1, None], "[1, NULL]", [1.5]),
        ("int[]", "{1,NULL}", "[1, NULL]", ["x"]),
        ("int[2]", [1, 2], "[1, 2]", [1]),
        ("mood[]", ["ok"], "[ok]", ["sad"]),
        (
            "struct(a decimal(3,1), b date[])",
            {"A": 1.5, "b": ["2024-01-31"]},
            "{'a': 1.5, 'b': [2024-01-31]}",
            {"c": 1},
        ),
        ("map(int, text)", {"1": "x"}, "{1=x}", [[1, "x"], [1, "y"]]),
        ("interval", "1 year 2 days", "1 year 2 days", "soon"),
    ],
    "postgresql": [
        ("uuid", UUID.upper(), UUID, "nope"),
        ("mood", "ok", "ok", "sad"),
        ("positive", 1, "1", -1),
        ("inet", "10.0.0.1/8", "10.0.0.1/8", "10.0.0.256"),
        ("jsonb", {"a": [1, None]}, '{"a": [1, null]}', {"a": "\0"}),
        ("text", "a", "a", "a\0b"),
        ("int[]", [[1], [None]], "{{1},{NULL}}", [1.5]),
        ("int[]", "{1}", "{1}", [[1], [2, 3]]),
        ("text[]", ['a"\\', "NULL", None], '{"a\\"\\\\","NULL",NULL}', {"a": 1}),
        ("date[]", "{2024-01-31}", "{2024-01-31}", '{"2024-01-31 10:00"}'),
        ("jsonb[]", [[1], {}], '{[1],"{}"}', ["{"]),
        ("interval day", "2 days", "2 days", "2 days 03:00"),
        ("tsquery", "a", "'a'", "a &"),
    ],
    "mariadb": [
        ("uuid", UUID.upper(), UUID, "nope"),
        ("inet6", "::1", "::1", "::g"),
        ("json", {"a": [1, None]}, '{"a":[1,null]}', "{a"),
        ("set('a','b')", "a,b", "a,b", "a,c"),
        ("varchar(9) character set latin1", "é", "é", "я"),
        ("tinytext", "a", "a", "a" * 256),
        ("binary(2)", "\\x6162", "ab", "\\xffffff"),
        ("timestamp null", "2024-01-31 10:00:00", "2024-01-31 10:00:00", "1950-01-31 10:00:00"),
        ("double", 1.5, "1.5", "inf"),
    ],
    "sqlite": [("real", 1.5, "1.5", "nan"), ("decimal(30,20)", 0.5, "0.5", "0.12345678901234567891")],
}


def step(bench, mapping):
    bench.write("scenarios/m.yaml", f"mapping: {mapping}\n")
    return bench.project.run("m", variables=next_date(), fresh=True).step("m")


def texts(bench, names, table="t"):
    text = "char" if bench.dialect == "mariadb" else "text"
    return bench.query(f"select {', '.join(f'cast({name} as {text})' for name in names)} from {table}")


def write_records(bench, records):
    bench.write("in.jsonl", "".join(json.dumps(each) + "\n" for each in records).encode())


def test_each_bad_value_is_set_aside_with_its_line(warehouse):
    types, good, spelled, bad = zip(*VALUES[warehouse.dialect], strict=True)
    names = [f"c{number}" for number in range(len(types))]
    listed = ", ".join(map("{} {}".format, names, types))
    warehouse.query(*TYPES.get(warehouse.dialect, ()), f"create table t (id int, {listed})")
    record = dict(zip(names, good, strict=True))
    records = [record | {"id": at, name: value} for at, (name, value) in enumerate(zip(names, bad, strict=True), 1)]
    write_records(warehouse, [record | {"id": 0}, *records])
    mapping = "{from: {file: in.jsonl}, into: t, mode: merge, key: id, rejects: {table: r, max: 100%}}"
    assert step(warehouse, mapping).error == f"{len(names)} rows rejected."
    assert texts(warehouse, names) == [spelled]
    found = warehouse.query("select reject_line, reject_reason from r order by 1")
    assert [(line, reason.partition(":")[0]) for line, reason in found] == list(enumerate(names, 2))
    write_records(warehouse, [record | {"id": 0}])
    assert step(warehouse, "{from: {file: in.jsonl}, into: t, mode: replace}").inserts == 1
    assert texts(warehouse, names) == [spelled]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql", "mariadb"])
def test_without_rejects_the_refused_row_is_named(on, dialect):
    bench = on(dialect)
    bench.query("create table t (u uuid)", f"insert into t values ('{UUID}')")
    bench.write("in.csv", f"u\n{UUID}\nzzz\naaa\n")
    assert "in.csv:3: u: 'zzz' does not fit uuid" in step(bench, "{from: {file: in.csv}, into: t, mode: replace}").error
    assert texts(bench, ["u"]) == [(UUID,)]


@pytest.mark.parametrize("connection", ["db", "other"])
def test_a_domain_refuses_a_querys_row(on, connection):
    bench = on("postgresql")
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}', other: '{bench.url}'}}")
    bench.query(*TYPES["postgresql"], "create table t (n positive)")
    source = f"{{connection: {connection}, sql: 'select 3 - n as n from generate_series(1, 3) n'}}"
    error = step(bench, f"{{from: {source}, into: {{table: t, connection: db}}}}").error
    assert "row 3 of the query: n: '0' does not fit positive" in error


def test_a_querys_text_that_is_no_date_is_set_aside(warehouse):
    warehouse.query("create table t (d date, x float)")
    query = "select '2024-01-31' as d, '1' as x union all select '2024-02-31', '1' union all select null, 'abc'"
    mapping = f'{{from: {{sql: "{query}"}}, into: t, mode: merge, key: d, rejects: {{table: r, max: 2}}}}'
    assert step(warehouse, mapping).error == "2 rows rejected."
    assert texts(warehouse, ["d"]) == [("2024-01-31",)]
    assert warehouse.column("select reject_line from r order by 1") == [2, 3]


def test_duckdb_rounds_no_element_of_its_own_querys_text(on):
    bench = on("duckdb")
    bench.query("create table t (v int[])")
    query = "select unnest(['[1, 2]', '[1.5]', '[x]']) as v"
    assert step(bench, f'{{from: {{sql: "{query}"}}, into: t, rejects: {{table: r, max: 2}}}}').errors == 2
    assert bench.column("from t") == [[1, 2]]


def test_arrays_intervals_and_bytes_go_from_duckdb_to_postgresql_and_back(on):
    bench = on("postgresql")
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}', duck: 'duckdb:///d.duckdb'}}")
    bench.query("create table t (a text[], n int[], i interval, b bytea, j jsonb, u uuid)")
    values = "['a,\"b}', null, ''] a, [[1], [2]] n, interval '-14 months 2 days 1.5 seconds' i, '\\x00\\xFF'::blob b"
    postgresql = bench.url
    bench.url, bench.dialect = "duckdb:///d.duckdb", "duckdb"
    bench.query(
        f"create table s as select {values}, {{'k': [1.5::double]}} j, uuid() u", "create table t as from s limit 0"
    )
    for source, table, target in [("duck", "s", "db"), ("db", "t", "duck")]:
        mapping = (
            f"{{from: {{connection: {source}, sql: select * from {table}}}, into: {{table: t, connection: {target}}}}}"
        )
        assert not step(bench, mapping).error
    assert bench.query("select count(*) from (from s intersect from t)") == [(1,)]
    bench.url, bench.dialect = postgresql, "postgresql"
    assert bench.query("select a, n, j from t") == [(['a,"b}', None, ""], [[1], [2]], {"k": [1.5]})]
    mapping = "{from: {connection: db, sql: select a as j from t}, into: {table: t, connection: again}}"
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}', again: '{bench.url}'}}")
    assert "Select to_json(j)" in step(bench, mapping).error


def test_a_created_table_takes_parquets_other_types_every_night(warehouse):
    columns = {
        "u": pa.array([uuid.UUID(UUID).bytes], pa.binary(16)).cast(pa.uuid()),
        "d": pa.array([90], pa.duration("s")),
        "n": pa.array([[float("nan")]]),
    }
    parquet.write_table(pa.table(columns), warehouse.folder / "in.parquet")
    mapping = "{from: {file: in.parquet}, into: t}"
    assert step(warehouse, mapping).error is None
    assert "still has rows" in step(warehouse, mapping).error
    assert step(warehouse, mapping.replace("into: t", "into: t, allow_repeats: true")).error is None
    nested = "[nan]" if warehouse.dialect == "duckdb" else '["nan"]'
    assert texts(warehouse, columns) == [(UUID, "00:01:30", nested)] * 2


def test_a_nul_in_an_ignored_column_harms_no_row(on):
    bench = on("postgresql")
    write_records(bench, [{"id": 1, "note": "\0"}])
    assert step(bench, "{from: {file: in.jsonl}, into: t, mode: merge, key: id, ignore: [note]}").inserts == 1


@pytest.mark.parametrize(
    ("type_", "good", "bad"),
    [
        ("integer", "1", "'abc'"),
        ("integer", "1", "1.5"),
        ("real", "1.5", "'n/a'"),
        ("decimal(4,2)", "0.12", "0.125"),
        ("decimal(4,2)", "-99.99", "-100"),
        ("decimal(12,2)", "0.3", "0.1 + 0.2"),
        ("decimal(38,18)", "12.5", "1e-19"),
        ("timestamp", "'2024-01-31 10:00:00'", "'2024-02-31 10:00:00'"),
        ("text", "'a'", "x'ff'"),
    ],
)
def test_sqlite_does_not_trust_a_sources_declared_type(on, type_, good, bad):
    bench = on("sqlite")
    bench.query(f"create table s (v {type_})", f"create table t (v {type_})", f"insert into s values ({good}), ({bad})")
    assert "row 2 of the query: v: " in step(bench, "{from: {sql: select * from s}, into: t}").error
    assert step(bench, "{from: {sql: select * from s}, into: t, rejects: {table: r}}").errors == 1
    assert step(bench, "{from: {sql: select * from s limit 1}, into: t}").inserts == 1
    assert bench.query("select * from t") == bench.query("select * from s limit 1") * 2


LONG = "наименование_контрагента_по_договору_поставки_товаров_и_услуг_за_год"
ODD = [LONG, "a.b", 'say_"hi"', "100%s", "why?", "${x}", "a`b", "xmin", "n:1", "😀", "it's", "a\\b"]


@pytest.mark.parametrize("rest", ["", ", mode: merge, key: [id], rejects: {table: r}"])
def test_any_column_name_loads_every_night(warehouse, rest):
    for night in (1, 2):
        write_records(warehouse, [{"id": night} | {name: f"v{at}" for at, name in enumerate(ODD)}])
        assert not step(warehouse, f"{{from: {{file: in.jsonl}}, into: t{rest}}}").error
    assert not step(warehouse, f"{{from: {{sql: select * from t}}, into: copy{rest.replace('r}', 'r2}')}}}").error
    rows = [(night, *(f"v{at}" for at in range(len(ODD)))) for night in (1, 2)]
    assert warehouse.query("select * from t order by id") == warehouse.query("select * from copy order by id") == rows


@pytest.mark.parametrize("dialect", ["postgresql", "mariadb"])
def test_names_that_are_equal_once_cut(on, dialect):
    bench = on(dialect)
    bench.write("in.csv", f"{LONG}_1,{LONG}_2\na,b\nc,\n")
    assert "columns: {NEW_NAME: " in step(bench, "{from: {file: in.csv}, into: t}").error
    columns = f"columns: {{one: {LONG}_1, two: upper({LONG}_2)}}, ignore: [{LONG}_2], allow_repeats: true"
    mapping = f"{{from: {{file: in.csv}}, into: t, {columns}, checks: {{c: {LONG}_2 > ''}}, rejects: {{table: r}}}}"
    assert [step(bench, mapping).errors for _ in range(2)] == [1, 1]
    assert bench.query("select * from t") == [("a", "B")] * 2
    assert [{*row[:2]} for row in bench.query("select * from r")] == [{"c", None}] * 2


def test_a_name_that_means_two_columns_is_refused(on):
    bench = on("postgresql")
    bench.query('create table t ("Code" text, code text)')
    bench.write("in.csv", "Code\na\n")
    assert "'code' may mean either" in step(bench, "{from: {file: in.csv}, into: t}").error
