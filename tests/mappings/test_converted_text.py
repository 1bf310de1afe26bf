"""Text that the database converts must not be read against the file's options."""

import json
import re
from datetime import date

import pytest
from support.nights import night

COMMA, DAY_FIRST, BERLIN = "decimal: ','", "date_format: DD/MM/YYYY", "timezone: Europe/Berlin"
IN_UTC = "set timezone = 'UTC'"


def load(bench, option, sql, cell, status="done", types="types: {v: text}"):
    source = f"from: {{file: in.csv, {option}}}, mode: replace, ignore: [v]"
    return night(bench, f"{source}, {types}, columns: {{x: {json.dumps(sql)}}}", f"id;v\n1;{cell}\n2;\n", status)


def follow_advice(bench, option, sql, cell):
    error = load(bench, option, sql, cell, "error")
    assert re.search("in.csv:2: x: .* without regard to", error), error
    types = re.search('Add "(.*?)"', error)
    sql = json.loads(re.search(r'expression as (".*")', error)[1])
    load(bench, option, sql, cell, types=types[1] if types else "types: {v: text}")


def first(bench, value="x"):
    return bench.column(f"select {value} from t where id = 1")[0]


@pytest.mark.parametrize(
    ("sql", "cell"),
    [
        ("cast(nullif(v, '') as decimal(12,2))", "1.250"),
        ("cast(nullif(trim(_source.v), '') as decimal(12,2)) * 1", "1.250"),
        ("case when id = 2 then null when v <> '' then cast(v as decimal(12,2)) end", "1.250"),
        ("cast(nullif(replace(v, ',', '.'), '') as decimal(12,2))", "1.250"),
        ("nullif(replace(v, ' EUR', ''), '')", "1.250 EUR"),
        ("nullif(replace(v, ' EUR', ''), '')", "1.250,00 EUR"),
        ("(select cast(nullif(v, '') as decimal(12,2)))", "1.250"),
    ],
)
def test_a_number(warehouse, sql, cell):
    warehouse.query("create table t (id int, x decimal(12,2))")
    follow_advice(warehouse, COMMA, sql, cell)
    assert first(warehouse) == 1250


@pytest.mark.parametrize(
    ("engine", "sql"),
    [
        ("postgresql", "nullif(v, '')::numeric(12,2)"),
        ("postgresql", "float8(nullif(v, ''))"),
        ("postgresql", "(string_to_array(v, ' '))[1]::double precision"),
        ("duckdb", "try_cast(string_split(v, ' ')[1] as double)"),
        ("duckdb", "('0' || v)[2:]::double"),
        ("sqlite", "trim(v) * 1"),
        ("sqlite", "round(v, 2)"),
        ("mariadb", "convert(nullif(v, ''), double)"),
        ("mariadb", "0 + nullif(v, '')"),
    ],
)
def test_each_databases_own_conversions(on, engine, sql):
    bench = on(engine)
    follow_advice(bench, COMMA, sql, "1.250")
    assert first(bench) == 1250


def test_a_number_that_the_expression_respells_loads(warehouse):
    plain = "cast(nullif(replace(replace(v, '.', ''), ',', '.'), '') as decimal(12,3))"
    for sql in (plain, f"case when v like '%,%' then {plain} else cast(nullif(v, '') as decimal(12,3)) end"):
        load(warehouse, COMMA, sql, "1,250")
        assert first(warehouse) == 1.25


def test_text_stays_text(warehouse):
    load(warehouse, f"{COMMA}, {DAY_FIRST}, {BERLIN}", "case when v <> 'a' then upper(v) end", "1.250 03/01/2026")
    assert first(warehouse) == "1.250 03/01/2026"


def test_a_column_that_is_named_twice_or_has_stored_numbers(on):
    bench = on("duckdb")
    follow_advice(bench, COMMA, "cast(case when v = '' then null else v end as double)", "1.250")
    assert first(bench) == 1250
    keys = f"from: {{file: in.jsonl, {COMMA}}}, types: {{v: text}}, columns: {{x: 'trim(v)::double'}}, ignore: [v]"
    assert 'Add "types' in night(bench, keys, '{"id": 1, "v": 1.125}\n', "error", "in.jsonl")


def test_a_lookup(on):
    bench = on("postgresql")
    bench.query("create table fx as select date '2026-01-03' as day, 7 as rate")
    follow_advice(bench, DAY_FIRST, "(select rate from fx where day = cast(nullif(v, '') as date))", "03/01/2026")
    assert first(bench) == 7


@pytest.mark.parametrize(
    ("engine", "sql", "cell", "value"),
    [
        ("postgresql", "cast(nullif(v, '')::json ->> 'n' as float)", '"{""n"": 1.125}"', 1.125),
        ("postgresql", "v = any(array['a', v])", "1.250", True),
        ("duckdb", "cast([nullif(v, ''), '2'] as int[])[1]", "5", 5),
        ("mariadb", "day(date_add('2026-01-01', interval nullif(v, '') day))", "2", 3),
    ],
)
def test_other_syntax_loads(on, engine, sql, cell, value):
    bench = on(engine)
    load(bench, COMMA, sql, cell)
    assert first(bench) == value


def test_a_check(warehouse):
    keys = f"from: {{file: in.csv, {COMMA}}}, types: {{v: text}}, checks: {{small: 'cast(v as decimal(9,2)) < 9'}}"
    assert "check small: the database would convert" in night(warehouse, keys, "id;v\n1;1.250\n", "error")


@pytest.mark.parametrize(
    ("option", "cell"),
    [(DAY_FIRST, "03/01/2026"), ("date_format: DD/MM/YY", "03/01/26"), ("date_format: YYYY-DD-MM", "2026-03-01")],
)
@pytest.mark.parametrize("sql", ["date(nullif(v, ''))", "nullif(trim(v), '')"])
def test_a_date(warehouse, option, cell, sql):
    warehouse.query("create table t (id int, x date)")
    follow_advice(warehouse, option, sql, cell)
    assert str(first(warehouse)) == "2026-01-03"


@pytest.mark.parametrize(
    ("option", "sql", "cell"),
    [
        (DAY_FIRST, "case when v like '%/%' then to_date(v, 'DD/MM/YYYY') else nullif(v, '')::date end", "03/01/2026"),
        (DAY_FIRST, "coalesce(to_date(nullif(v, ''), 'DD/MM/YYYY'), nullif(v, '')::date)", "03/01/2026"),
        (DAY_FIRST, "cast(nullif(v, '') as date)", "2026-01-03"),
        ("date_format: MM/DD/YYYY", "cast(nullif(v, '') as date)", "01/03/2026"),
        ("date_format: DD-MON-YYYY", "cast(nullif(v, '') as date)", "03-Jan-2026"),
    ],
)
def test_a_date_that_the_database_reads_rightly_loads(on, option, sql, cell):
    bench = on("postgresql")
    load(bench, option, sql, cell)
    assert first(bench) == date(2026, 1, 3)


def test_joined_text_and_ranges(on):
    bench = on("postgresql")
    assert "to_date(" in load(bench, DAY_FIRST, "cast(nullif(v, '') || ' 10:00' as timestamp)", "03/01/2026", "error")
    bench.query("create table t (id int, v daterange)")
    keys = f"from: {{file: in.csv, {DAY_FIRST}}}"
    assert "without regard to" in night(bench, keys, "id;v\n1;[03/01/2026,04/01/2026)\n", "error")
    night(bench, keys, "id;v\n1;[2026-01-03,2026-01-04)\n")
    assert first(bench, "lower(v)") == date(2026, 1, 3)


@pytest.mark.parametrize("engine", ["postgresql", "duckdb"])
def test_a_time_zone(on, engine):
    bench, local = on(engine), "2026-01-05 10:00:00"
    bench.write("loadplan.yaml", f'connections: {{db: {{url: "{bench.url}", on_connect: "{IN_UTC}"}}}}')
    bench.query("create table t (id int, x timestamptz)")
    is_right = "x = timestamptz '2026-01-05 09:00:00+00'"
    for sql in ("cast(nullif(v, '') as timestamptz)", "nullif(v, '')::timestamp with time zone", "nullif(v, '')"):
        follow_advice(bench, BERLIN, sql, local)
        assert first(bench, is_right)
    assert "regard to timezone" in load(bench, BERLIN, "nullif(v, '')::timestamp::timestamptz", local, "error")
    assert "regard to timezone" in load(bench, BERLIN, "v::timestamptz", local, "error", "types: {v: timestamp}")
    for option, sql, cell in (
        (BERLIN, "nullif(v, '')::timestamp at time zone 'Europe/Berlin'", local),
        (BERLIN, "nullif(v, '')::timestamptz", f"{local}+01:00"),
        (BERLIN, "to_timestamp(nullif(v, '')::bigint)", "1767603600"),
        ("timezone: UTC", "nullif(v, '')::timestamptz", "2026-01-05 09:00:00"),
    ):
        load(bench, option, sql, cell)
        assert first(bench, is_right)


def test_an_offset_is_not_dropped(on):
    bench = on("postgresql")
    follow_advice(bench, BERLIN, "cast(nullif(v, '') as timestamp)", "2026-01-05 09:00:00Z")
    assert str(first(bench)) == "2026-01-05 10:00:00"
