"""On SQLite, a date that another program has spelled matches by its value, or the step fails."""

import pytest
from support.nights import night

MERGE = "mode: merge, key: [id, ts]"


@pytest.fixture
def lite(on):
    return on("sqlite")


@pytest.mark.parametrize(
    ("type_", "stored", "given"),
    [
        ("datetime", "2026-01-01 10:00:00.000000", "2026-01-01 10:00:00.000000"),
        ("timestamp", "2026-01-01T10:00:00", "2026-01-01 10:00:00"),
        ("timestamp", "2026-01-01 10:00:00.5", "2026-01-01 10:00:00.500"),
        ("timestamp", "2026-01-01", "2026-01-01 00:00:00"),
        ("timestamptz", "2026-01-01 12:00:00.25+02:00", "2026-01-01T10:00:00.25Z"),
        ("date", "2026-01-01 00:00:00", "2026-01-01"),
    ],
)
def test_a_key_matches_by_value(lite, type_, stored, given):
    lite.query(f"create table t (id int, ts {type_}, v int)", f"insert into t values (1, '{stored}', 1)")
    content = f"id,ts,v\n1,{given},2\n2,{given},3\n"
    assert "already has the key" in night(lite, "key: [id, ts]", content, "error")
    for _ in range(2):
        night(lite, MERGE, content)
        assert lite.column("select v from t order by id") == [2, 3]
    assert lite.column("select ts from t where id = 1") == [stored]


def test_keys_that_differ_by_a_microsecond_stay_apart(lite):
    lite.query("create table t (id int, ts timestamp, v int)", "insert into t values (1, '2026-01-01T10:00:00', 1)")
    lite.query("insert into t values (1, 'unknown', 0)")
    night(lite, MERGE, "id,ts,v\n1,2026-01-01 10:00:00.000001,2\n")
    assert lite.column("select v from t order by v") == [0, 1, 2]


def test_a_key_that_cannot_be_matched_fails(lite):
    lite.query("create table t (id int, ts timestamp, v int)", "insert into t values (1, 1767261600, 1)")
    assert "t.ts has 1767261600" in night(lite, MERGE, "id,ts,v\n1,2026-01-01 10:00:00,2\n", "error")
    lite.query("update t set ts = '2026-01-01T10:00'", "insert into t values (1, '2026-01-01 10:00:00', 1)")
    assert "t spells one key in two ways" in night(lite, MERGE, status="error")
    assert lite.column("select v from t") == [1, 1]


def test_a_query_may_have_another_spelling_than_the_table(lite):
    lite.query("create table s (id int, ts timestamp, v int)", "insert into s values (1, '2026-01-01T10:00:00', 2)")
    night(lite, MERGE, "id,ts,v\n1,2026-01-01 10:00:00,1\n")
    night(lite, f"from: {{sql: select * from s}}, {MERGE}")
    assert lite.column("select v from t") == [2]
    lite.query("insert into s values (1, '2026-01-01 10:00', 3)")
    assert "the source spells one key" in night(lite, f"from: {{sql: select * from s}}, {MERGE}", status="error")


def test_scd2_compares_by_value(lite):
    keys = "mode: scd2, key: [id]"
    night(lite, keys, "id,ts\n1,2026-01-01 10:00:00\n2,2026-01-01 10:00:00\n")
    lite.query("update t set ts = replace(ts, ' ', 'T'), valid_from = replace(valid_from, ' ', 'T')")
    night(lite, keys, "id,ts\n1,2026-01-01 10:00:00\n2,2026-01-01 10:00:00.000001\n")
    assert lite.column("select id from t order by id") == [1, 2, 2]


def lookup(condition):
    return f'mode: replace, columns: {{n: "(select max(d.n) from d where {condition})"}}'


@pytest.fixture
def foreign(lite):
    lite.query(
        "create table d (c timestamp, day date, n int)",
        "insert into d values ('2026-01-01T10:00:00', '2026-01-01 00:00:00', 1)",
    )
    lite.write("in.csv", "id,ts\n1,2026-01-01T10:00:00\n")
    return lite


@pytest.mark.parametrize(
    "keys",
    [
        lookup("d.c = _source.ts"),
        lookup("_source.ts >= c and n > 0"),
        lookup("date(_source.ts) = d.day"),
        lookup("_source.ts between d.c and '2999-01-01'"),
        lookup("date(_source.ts) between '2000-01-01' and d.day and d.day between '2000-01-01' and date(ts)"),
        "checks: {known: 'ts in (select c from d)'}",
        "checks: {known: {columns: [ts], references: d(c)}}, rejects: {table: r, max: 100%}",
    ],
)
def test_a_lookup_that_the_spelling_would_mislead_fails(foreign, keys):
    assert "SQLite compares them as text" in night(foreign, keys, status="error")


@pytest.mark.parametrize(
    "keys",
    [
        lookup("datetime(d.c) = datetime(_source.ts)"),
        lookup("d.c = _source.ts") + ", types: {ts: text}",
        lookup("d.day <= _source.ts and d.c >= '2026-01-01'"),
        lookup("_source.ts between d.day and '2999-01-01'"),
    ],
)
def test_a_lookup_that_the_spelling_does_not_mislead_loads(foreign, keys):
    night(foreign, keys)
    assert foreign.column("select n from t") == [1]
