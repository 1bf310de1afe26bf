"""From PostgreSQL to PostgreSQL, where rows whose types agree pass as a binary COPY."""

import psycopg
import pytest

VALUES = {
    "numeric(12,2)": ["-0.10", "NaN"],
    "numeric": ["1.10", "1e-60"],
    "double precision": ["-0", "5e-324"],
    "date": ["0044-03-15 BC", "infinity"],
    "timestamp(2) with time zone": ["2024-10-27 00:30:00.12+00", "-infinity"],
    "interval": ["-1 mon +2 days 00:00:00.000001", "25:00:00"],
    "text": ['é😀\n"\\.', ""],
    "character(3)": ["a", ""],
    "bytea": [r"\x00ff", r"\x"],
    "json": ['{"a":  1, "a": 2}', "null"],
    "integer[]": ["[0:1]={1,NULL}", "{}"],
}
# Shows which COPY loads the table t.
LOG_STATEMENTS = """
    create table log (statement text);
    create function note() returns trigger language plpgsql as
        'begin insert into log values (current_query()); return null; end';
    create trigger note after insert on t execute function note()
"""


@pytest.fixture
def db(on, postgresql):
    bench = on("postgresql")
    bench.other = postgresql.new_database()
    bench.write("loadplan.yaml", f"connections:\n  db: {bench.url}\n  other: {bench.other}\n")
    return bench


def load(bench, query, keys=""):
    bench.write("scenarios/m.yaml", f'mapping: {{from: {{connection: other, sql: "{query}"}}, into: t, {keys}}}')
    return bench.project.run("m").step("m")


def was_binary(bench):
    return ["format binary" in statement for statement in bench.column("select statement from log")] == [True]


def test_every_value_arrives_as_it_is(db):
    columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(VALUES))
    as_text = "select t::text from t order by 1"
    with psycopg.connect(db.other, autocommit=True) as source:
        source.execute(f"create table t ({columns})")
        for row in (*zip(*VALUES.values(), strict=True), [None] * len(VALUES)):
            source.execute(f"insert into t values ({', '.join(['%s'] * len(row))})", row)
        expected = source.execute(as_text).fetchall()
    db.query(f"create table t ({columns})", LOG_STATEMENTS)
    report = load(db, "select * from t")
    assert (report.error, report.inserts, db.query(as_text), was_binary(db)) == (None, 3, expected, True)


def test_columns_match_by_name(db):
    db.query('create table t ("B" int, a int not null, c text, d int default 9)', "insert into t values (0, 0)")
    db.query(LOG_STATEMENTS)
    query = "select 1 as a, 2 as b, 'x'::varchar(3) as old, 4 as d"
    report = load(db, query, "mode: replace, columns: {c: old}, ignore: [d]")
    assert (report.inserts, report.deletes, db.query("table t"), was_binary(db)) == (1, 1, [(2, 1, "x", 9)], True)


@pytest.mark.parametrize(
    ("value", "type_", "keys"),
    [
        ("1.255::numeric(12,3)", "numeric(12,2)", ""),
        ("'ab  '::text", "varchar(2)", ""),
        ("'ab  '::varchar(4)", "varchar(2)", ""),
        ("timestamp '2024-01-01 10:00:00.5'", "timestamp(0)", ""),
        ("timestamp '2024-01-01 10:00:00'", "timestamptz", ""),
        ("1.5::float8", "bigint", ""),
        ("-1", "integer", "checks: {positive: v > 0}"),
        ("'x'::text", "text", "types: {v: integer}"),
    ],
)
def test_no_check_is_skipped(db, value, type_, keys):
    db.query(f"create table t (v {type_})")
    assert (load(db, f"select {value} as v", keys).status, db.query("table t")) == ("error", [])


@pytest.mark.parametrize("has_trigger", [False, True])
def test_a_null_that_must_not_arrive_names_its_row(db, has_trigger):
    db.query("create table t (v int not null)", "insert into t values (0)")
    if has_trigger:
        db.query(
            "create function fill() returns trigger language plpgsql as 'begin new.v = 1; return new; end'",
            "create trigger fill before insert on t for each row execute function fill()",
        )
    report = load(db, "select nullif(n, 20000) as v from generate_series(1, 30000) n", "mode: replace")
    assert "row 20000 of the query: v is null" in report.error
    assert db.column("table t") == [0]


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ("select 1 / (50000 - n) as v from generate_series(1, 50000) n", "division by zero"),
        ("select 1 as v where false", "allow_empty"),
    ],
)
def test_a_source_that_fails_or_is_empty_replaces_nothing(db, query, error):
    db.query("create table t (v int)", "insert into t values (7)")
    assert error in load(db, query, "mode: replace").error
    assert db.column("table t") == [7]


def test_rows_that_a_trigger_sends_elsewhere_are_no_empty_source(db):
    db.query(
        "create table t (v int); create table part () inherits (t)",
        "create function route() returns trigger language plpgsql as "
        "'begin insert into part values (new.v); return null; end'",
        "create trigger route before insert on t for each row execute function route()",
    )
    assert (load(db, "select 1 as v", "mode: replace").error, db.column("table t")) == (None, [1])


def test_text_from_a_connection_in_another_encoding(db):
    db.write("loadplan.yaml", f"connections:\n  db: {db.url}\n  other: {db.other}?client_encoding=latin1\n")
    db.query("create table t (v text)")
    assert load(db, "select chr(195) || chr(169) as v").error is None  # whose bytes are é in UTF-8
    assert db.column("table t") == ["Ã©"]
