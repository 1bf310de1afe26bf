"""A query's value arrives exactly in a column of another type, or not at all."""

import json
from datetime import date, datetime
from decimal import Decimal

import pytest

SERVERS = ["postgresql", "mariadb", "mysql"]


def step(bench, sql, extra="", connection="db"):
    source = json.dumps({"sql": sql, "connection": connection})
    bench.write("scenarios/m.yaml", f"mapping:\n  from: {source}\n  into: {{table: t, connection: db}}\n  {extra}\n")
    return bench.project.run("m", fresh=True).step("m")


def with_source(bench, url="duckdb:///source.duckdb"):
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}', source: '{url}'}}")
    return bench


def load_pairs(bench, cases, connection):
    """Each case is a type, a value that fits and one that does not. Returns what arrived, and what was not refused."""
    names = [f"c{number}" for number in range(len(cases))]
    bench.query(f"create table t ({', '.join(f'{name} {case[0]}' for name, case in zip(names, cases, strict=True))})")
    rows = [[good for _, good, _ in cases]]
    rows += [[bad if n == at else good for n, (_, good, bad) in enumerate(cases)] for at in range(len(cases))]
    selects = (", ".join(f"{value} as {name}" for name, value in zip(names, row, strict=True)) for row in rows)
    sql = " union all ".join(f"select {each}" for each in selects)
    report = step(bench, sql, "rejects: {table: r, max: 100%}", connection)
    assert report.status != "error", report.error
    refused = {reason.partition(":")[0] for reason in bench.column("select reject_reason from r")}
    return bench.query("select * from t"), [
        case for name, case in zip(names, cases, strict=True) if name not in refused
    ]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", *SERVERS])
def test_numbers_and_booleans_are_not_rounded(on, dialect):
    cases = [
        ("double precision", "9007199254740992", "9007199254740993"),
        ("double precision", "0.1", "0.12345678901234567891"),
        ("boolean", "1", "0.5"),
    ]
    expected = (2**53, 0.1, True)
    if dialect != "sqlite":  # which has only doubles
        cases += [
            ("float4", "0.5", "1234567.89"),
            ("float4", "0.1", "0.1234567891"),
            ("float4", "0.5::double", "1234567.89::double"),
            ("float4", "16", "16777217"),
            ("float4", "'0.1'", "'16777217'"),
            ("double precision", "'0.1'", "'9007199254740993'"),
        ]
        expected += (0.5, pytest.approx(0.1), 0.5, 16, pytest.approx(0.1), 0.1)
    assert load_pairs(with_source(on(dialect)), cases, "source") == ([expected], [])


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", *SERVERS])
@pytest.mark.parametrize(
    ("type_", "spellings"),
    [
        ("float4", ["12345.67", "-19.99", "0", "0.1", "1.0000001", "0.100000024", "1.5e-7", "16777215"]),
        ("double", ["1234567.89", "0.30000000000000004", "0.7999999999999999", "-1.2345678901234568e-5"]),
    ],
)
def test_a_float_arrives_in_its_shortest_spelling(on, dialect, type_, spellings):
    bench = with_source(on(dialect))
    bench.query("create table t (n int, a text, b varchar(30), c decimal(38,24))")
    rows = ", ".join(f"({n}, '{each}'::{type_})" for n, each in enumerate([*spellings, "1e-30", "3e38"]))
    sql = f"select n, v as a, v as b, v as c from (values {rows}) as s(n, v)"
    report = step(bench, sql, "rejects: {table: r}", "source")
    assert report.errors == 2, report.error
    found = [[Decimal(str(each)) for each in row] for row in bench.query("select a, b, c from t order by n")]
    assert found == [[Decimal(each)] * 3 for each in spellings]


@pytest.mark.parametrize("dialect", ["duckdb", *SERVERS])
def test_a_float_of_the_targets_own_connection_keeps_its_spelling(on, dialect):
    bench = on(dialect)
    bench.query("create table s (v float4)", "insert into s values (12345.67), (12345.678), (null)")
    bench.query("create table t (a varchar(9), b decimal(10,2))")
    assert step(bench, "select v as a, v as b from s", "rejects: {table: r}").errors == 1
    assert set(bench.query("select * from t")) == {("12345.67", Decimal("12345.67")), (None, None)}


def test_duckdbs_bits_and_long_integers_are_read_from_their_digits(on):
    bench, long = with_source(on("duckdb")), "9" * 50
    cases = [("bit", "'0101'", "'ab'"), ("bit", "'1'", "''"), ("bit[]", "['01']", "['2']")]
    assert load_pairs(bench, [*cases, ("bignum", f"'{long}'", "'1.5'")], "source")[1] == []
    assert bench.query("select columns(*)::text from t") == [("0101", "1", "[01]", long)]


@pytest.mark.parametrize("dialect", ["mariadb", "mysql"])
def test_a_string_of_bits_is_not_taken_for_a_decimal_number(on, dialect):
    cases = [("bit(16)", "'5'", "'1010'"), ("bit(16)", "'1'", "'0101'")]
    assert load_pairs(with_source(on(dialect)), cases, "source") == ([(b"\0\5", b"\0\1")], [])


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", *SERVERS])
def test_a_hugeint_of_39_digits_makes_its_row_bad(on, dialect):
    bench = with_source(on(dialect))
    sql = f"select unnest([1, 2, {2**127 - 1}, {-(10**38)}]::hugeint[]) as v"
    assert f"row 3 of the query: v: '{2**127 - 1}' has more than 38" in step(bench, sql, connection="source").error
    assert step(bench, sql, "rejects: {table: r}", "source").errors == 2
    assert bench.column("select v from t order by v") == [1, 2]


@pytest.mark.parametrize("dialect", ["duckdb", *SERVERS])
def test_text_loses_no_part_in_a_time_or_a_timestamp(on, dialect):
    cases = [
        ("time", "'10:00'", "'10:00:00+05'"),
        ("time", "'10:00:00'", "'2024-01-01 10:00:00'"),
        ("time", "'10:00:00.000'", "'10:00:00.0000001'"),
        ("time" if dialect == "duckdb" else "time(0)", "'10:00'", "'x'" if dialect == "duckdb" else "'10:00:00.5'"),
        ("timestamp null", "'2024-01-01T10:00:00'", "'2024-01-01 10:00:00+00:00'"),
    ]
    rows, missed = load_pairs(with_source(on(dialect)), cases, "source")
    assert ([list(map(str, row)) for row in rows], missed) == ([["10:00:00"] * 4 + ["2024-01-01 10:00:00"]], [])


@pytest.mark.parametrize("dialect", ["duckdb", *SERVERS])
def test_unrelated_types_name_the_column_and_the_cast_loads(on, dialect):
    bench = with_source(on(dialect))
    bench.query("create table t (v time)")
    sql = "select timestamp '2024-01-01 10:00:00' as v"
    assert "Cast or convert v in the query or under columns" in step(bench, sql, connection="source").error
    assert step(bench, sql, "columns: {v: cast(v as time)}", "source").inserts == 1
    assert list(map(str, bench.column("select v from t"))) == ["10:00:00"]


def test_postgresqls_own_types_are_not_cut(on):
    cases = [
        ('"char"', "'a'", "'abc'"),
        ("name", "'a'", "repeat('a', 64)"),
        ("int[]", "array[1.0]", "array[1.5]"),
        ("boolean", "1::bigint", "2::bigint"),
    ]
    assert load_pairs(on("postgresql"), cases, "db") == ([("a", "a", [1], True)], [])


@pytest.mark.parametrize(("value", "type_"), [("timetz '10:00+00'", "time"), ("1", "uuid")])
def test_postgresql_names_the_column_that_it_cannot_convert(on, value, type_):
    bench = on("postgresql")
    bench.query(f"create table t (v {type_})")
    assert "Cast or convert v" in step(bench, f"select {value} as v").error
    assert bench.query("select * from t") == []


@pytest.mark.parametrize("dialect", ["mariadb", "mysql"])
def test_members_keep_their_case(on, dialect):
    cases = [("enum('a','b')", "'a'", "'A'"), ("set('a','b''s')", "'a,b''s'", "'a,B''s'"), ("set('a')", "''", "'1'")]
    assert load_pairs(with_source(on(dialect)), cases, "source") == ([("a", "a,b's", "")], [])


def test_mysqls_json_rounds_no_number(on):
    bench = with_source(on("mysql"))
    good, bad = '[0.30000000000000004, 18446744073709551615, "1234567890.123456789"]', '{"a":1234567890.123456789}'
    assert load_pairs(bench, [("json", f"'{good}'", f"'{bad}'")], "source") == ([(good,)], [])
    assert "row 1 of the query: c0" in step(bench, f"select '{bad}' as c0", connection="source").error
    assert bench.column("select * from t") == [good]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", *SERVERS])
def test_booleans_are_0_and_1(on, dialect):
    bench = with_source(on(dialect))
    bench.query("create table t (a boolean, b bigint, c smallint, d decimal(3,1))")
    step(bench, "select n as a, n = 1 as b, n = 1 as c, n = 1 as d from range(2) as r(n)", connection="source")
    assert bench.query("select * from t order by b") == [(0, 0, 0, 0), (1, 1, 1, 1)]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
@pytest.mark.parametrize(("mode", "expected"), [("merge", ["30 days"]), ("scd2", ["1 mon", "30 days"])])
def test_a_month_differs_from_30_days(on, dialect, mode, expected):
    bench, keys = on(dialect), f"mode: {mode}\n  key: k"
    reports = [step(bench, f"select 1 as k, interval '{v}' as v", keys) for v in ("1 month", "30 days", "30 days")]
    assert [each.updates for each in reports] == [0, 1, 0]
    found = bench.column("select cast(v as text) from t order by 1")
    assert [each.replace("1 month", "1 mon") for each in found] == expected


@pytest.mark.parametrize("key", [1, 3])
def test_a_merge_into_sqlite_deletes_no_other_key(on, key):
    bench = on("sqlite")
    bench.query("create table t (k int primary key, u text unique on conflict replace)")
    bench.query("insert into t values (1, 'a'), (2, 'x')")
    assert "t.u" in step(bench, f"select {key} as k, 'x' as u", "mode: merge\n  key: k").error
    assert bench.query("select * from t order by k") == [(1, "a"), (2, "x")]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", *SERVERS])
def test_the_hint_for_a_zone_works(on, dialect):
    bench = with_source(on(dialect))
    bench.query(f"create table t (v {'timestamp' if dialect == 'postgresql' else 'datetime'})")
    sql = "select timestamptz '2024-01-01 10:00:00+05' as v"
    error = step(bench, sql, connection="source").error
    if dialect in ("mariadb", "mysql"):
        assert "v at time zone 'UTC'" in error
        step(bench, f"select v at time zone 'UTC' as v from ({sql})", connection="source")
    else:
        step(bench, sql, error.splitlines()[-1], "source")
    assert list(map(str, bench.column("select v from t"))) == [str(datetime(2024, 1, 1, 5))]


@pytest.mark.parametrize("dialect", ["mariadb", "mysql"])
def test_zero_dates_are_named_and_the_hint_works(on, dialect):
    source = on(dialect)
    source.query("set sql_mode = ''", "create table s (d date)", "insert into s values ('2024-01-31'), ('0000-00-00')")
    url = source.url
    bench, hint = with_source(on("duckdb"), url), "case when month(d) > 0 and day(d) > 0 then d end"
    error = step(bench, "select d from s", connection="source").error
    assert "zero date" in error
    assert hint in error
    step(bench, f"select {hint} as d from s", connection="source")
    assert bench.column("select d from t order by d") == [date(2024, 1, 31), None]
