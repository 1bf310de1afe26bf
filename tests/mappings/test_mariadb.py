"""What is particular to MariaDB as a target, and to sources that are read through a cursor."""

from decimal import Decimal
from itertools import count
from signal import SIGKILL

import pytest
from support.launcher import Launch


def step(bench, mapping):
    bench.write("scenarios/m.yaml", f"mapping: {mapping}\n")
    return bench.project.run("m").step("m")


def test_the_tables_that_it_creates_do_not_commit_its_rows(on):
    bench = on("mariadb")
    bench.write("in.csv", "id,v\n1,a\n2,\n")
    mapping = "{from: {file: in.csv}, into: t, checks: {has: v is not null}, rejects: {table: r}}"
    bench.write("scenarios/m.yaml", f"mapping: {mapping}")
    for point in count(1):
        bench.query("drop table if exists t, r")
        if Launch(bench.folder, "run", "m", trap=(point, SIGKILL)).wait() == 0:
            break
        if any(run.status == "error" for run in bench.project.runs(limit=1)):
            bench.project.restart("m")
            assert (bench.column("select id from t"), bench.column("select id from r")) == ([1], ["2"])
    assert point > 4


def test_keys_are_equal_when_the_target_says_so_and_values_only_when_they_are_the_same(on):
    bench = on("mariadb")
    bench.query("create table t (k varchar(9), v varchar(9)) collate utf8mb4_general_ci", "insert t values ('a', 'x')")
    bench.write("in.csv", "k,v\nA,X\nb,1\nB,2\n")
    report = step(bench, "{from: {file: in.csv}, into: t, mode: merge, key: k, rejects: {table: r, max: 2}}")
    assert (report.inserts, report.updates, report.errors, bench.query("select * from t")) == (0, 1, 2, [("a", "X")])
    assert step(bench, "{from: {file: in.csv}, into: made, mode: merge, key: k}").inserts == 3


def test_a_lenient_server_cuts_nothing(on):
    bench = on("mariadb")
    bench.query("create table t (v tinytext)")
    bench.use(f"{bench.url}{'&' if '?' in bench.url else '?'}sql_mode=NO_ENGINE_SUBSTITUTION")
    bench.write("in.csv", f"v\nshort\n{'x' * 300}\n")
    assert "in.csv:3: v: " in step(bench, "{from: {file: in.csv}, into: t}").error
    assert bench.query("select * from t") == []


@pytest.mark.parametrize(
    ("value", "arrives"),
    [
        ("time '-25:00:00.5'", "-25:00:00.500000"),
        ("18446744073709551615", Decimal(2**64 - 1)),
        ("x'00ff'", b"\0\xff"),
        ("cast(1.5 as float)", "Cast it to double"),
        ("cast('x' as integer)", "would not arrive"),
    ],
)
def test_a_value_leaves_exactly_or_not_at_all(on, mariadb, value, arrives):
    bench = on("duckdb")
    bench.write("loadplan.yaml", f"connections:\n  db: {bench.url}\n  shop: {mariadb.new_database()}\n")
    report = step(bench, f'{{from: {{connection: shop, sql: "select {value} as v"}}, into: t}}')
    assert arrives in (report.error or bench.column("from t"))


def test_the_last_row_of_a_source_through_sqlalchemy_can_widen_a_column(on, postgresql):
    bench = on("duckdb")
    other = postgresql.new_database().replace("://", "+psycopg://") + "?adapter=sqlalchemy"
    bench.write("loadplan.yaml", f"connections:\n  db: {bench.url}\n  other: {other}\n")
    query = "select case when n < 25000 then n else 0.125 end as v from generate_series(1, 25000) n"
    assert step(bench, f"{{from: {{connection: other, sql: '{query}'}}, into: t}}").inserts == 25000
    assert bench.query("select min(v), max(v) from t") == [(Decimal("0.125"), 24999)]


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ("int auto_increment primary key", "0"),
        ("binary(4)", "ab"),
        ("char(5) collate utf8mb4_nopad_bin", "ab  "),
        ("set('a','b')", '"b,a"'),
        ("bit(8)", "5"),
        ("year", "2024"),
    ],
)
@pytest.mark.parametrize("key", ["v", "n"])
def test_a_value_that_the_server_stores_in_its_own_form_merges_once(on, type_, value, key):
    bench = on("mariadb")
    bench.query(f"create table t (v {type_}, n int)")
    bench.write("in.csv", f"v,n\n{value},1\n")
    reports = [step(bench, f"{{from: {{file: in.csv}}, into: t, mode: merge, key: {key}}}") for _ in range(2)]
    assert [(each.inserts, each.updates) for each in reports] == [(1, 0), (0, 0)]


@pytest.mark.parametrize(
    ("type_", "good", "bad"),
    [
        ("time", "10:00:00", "10:00:00.5"),
        ("datetime(2)", "2024-01-01 10:00:00.12", "2024-01-01 10:00:00.129"),
        ("double(9,2)", "1.23", "1.2399"),
        ("enum('a','b')", "a", "zz"),
        ("mediumint", "1", "9000000"),
        ("year", "2024", "24"),
        ("bit(2)", "3", "4"),
    ],
)
def test_a_value_that_does_not_fit_is_a_bad_row(on, type_, good, bad):
    bench = on("mariadb")
    bench.query(f"create table t (v {type_})")
    bench.write("in.csv", f"v\n{good}\n{bad}\n")
    assert "in.csv:3: v: " in step(bench, "{from: {file: in.csv}, into: t}").error
    report = step(bench, "{from: {file: in.csv}, into: t, rejects: {table: r}}")
    assert (report.inserts, report.errors) == (1, 1)


def test_quotients_and_bits(on):
    bench = on("mariadb")
    bench.query("create table t (a decimal(18,4), b bit(8))")
    bench.write("in.jsonl", '{"n": 10, "b": "5"}')
    assert step(bench, "{from: {file: in.jsonl}, into: t, columns: {a: n / 3}}").inserts == 1
    step(bench, "{from: {sql: select * from t}, into: {file: out.csv}}")
    assert [line.replace('"', "") for line in bench.lines("out.csv")] == ["a,b", "3.3333,5"]
