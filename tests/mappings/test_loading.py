import random
from datetime import datetime
from decimal import Decimal

import pytest

DIALECTS = ["duckdb", "sqlite", "postgresql", "mariadb"]


def run(bench, mapping, status="done", **options):
    """Returns the step's report."""
    bench.write("scenarios/m.yaml", f"mapping: {mapping}\n")
    [step] = [each for each in bench.project.run("m", **options).steps if each.is_leaf]
    assert step.status == status, step.error
    return step


def spelled(bench, sql):
    """As MariaDB has it, if that is the database."""
    if bench.dialect not in ("mysql", "mariadb"):
        return sql
    return sql.replace('"', "`").replace(" as text)", " as char)").replace(" timestamp", " datetime(6)")


def counts(step):
    return step.inserts, step.updates, step.deletes, step.errors


def test_a_file_makes_its_table_and_arrives_exactly(warehouse):
    warehouse.write("in.csv", 'Id,Zip Code,Amount,At,Note\n1,007,10.10,2024-01-31 10:00:00.123456,""\n2,010,0.05,,\n')
    assert counts(run(warehouse, "{from: {file: in.csv}, into: t}")) == (2, 0, 0, 0)
    rows = warehouse.query(
        spelled(warehouse, 'select id, zip_code, amount, cast("at" as text), note from t order by id')
    )
    assert [(*row[:2], Decimal(str(row[2])), *row[3:]) for row in rows] == [
        (1, "007", Decimal("10.10"), "2024-01-31 10:00:00.123456", ""),
        (2, "010", Decimal("0.05"), None, None),
    ]
    assert counts(run(warehouse, "{from: {file: in.csv}, into: t, allow_repeats: true}")) == (2, 0, 0, 0)
    assert counts(run(warehouse, "{from: {file: in.csv}, into: t, mode: replace}")) == (2, 0, 4, 0)


def test_columns_are_matched_renamed_and_computed(warehouse):
    warehouse.configure('variables: {tag: {default: "o\'; --"}}')
    warehouse.query(spelled(warehouse, 'create table t ("Name" text, total integer, tag text, id integer)'))
    warehouse.write("in.csv", "ID,Full Name,qty,price,junk\n1,007,2,3,x\n")
    mapping = "{from: {file: in.csv}, into: t, columns: {name: Full Name, total: qty * price, tag: '${tag}'}%s}"
    assert "t has no column 'junk'" in run(warehouse, mapping % "", "error").error
    run(warehouse, mapping % ", ignore: [junk]")
    assert warehouse.query("select * from t") == [("007", 6, "o'; --", 1)]


@pytest.mark.parametrize("extra", ["", ", key: id"])
@pytest.mark.parametrize(("row", "reason"), [("2,1.005", "amount: '1.005'"), ("2,", "amount is null")])
def test_one_bad_row_loads_nothing(warehouse, extra, row, reason):
    warehouse.query("create table t (id integer, amount decimal(9,2) not null)", "insert into t values (9, 9)")
    warehouse.write("in.csv", f"id,amount\n1,1.00\n{row}\n")
    error = run(warehouse, f"{{from: {{file: in.csv}}, into: t, mode: replace{extra}}}", "error").error
    assert f"in.csv:3: {reason}" in error
    assert warehouse.column("select id from t") == [9]


def test_bad_rows_are_set_aside_up_to_the_limit(warehouse):
    warehouse.query("create table lands (code text)", "insert into lands values ('fr'), (null)")
    warehouse.query("create table t (id integer, age integer, land text, mail text)")
    rows = ["1,5,fr,a", "2,,fr,b", "3,5,xx,c", "4,5,,d", "5,5,fr,e", "5,6,fr,f", ",5,fr,g", "6,x,fr,h", "7,5,fr,"]
    warehouse.write("in.csv", "\n".join(["id,age,land,mail", *rows, "8,5,fr,z", "9,0,fr,z"]))
    mapping = """{from: {file: in.csv}, into: t, mode: merge, key: id, rejects: {table: bad, max: %s}, checks: {
        born: age > 0, known: {columns: land, references: lands(code)}, m: {not_null: mail}, u: {unique: mail}}}"""
    assert "Bad rows: 9 of 11" in run(warehouse, mapping % "80%", "error").error
    assert counts(run(warehouse, mapping % 9, "warning")) == (2, 0, 0, 9)
    assert warehouse.column("select id from t order by id") == [1, 4]
    found = warehouse.query("select reject_file, reject_line, id, substr(reject_reason, 1, 20) from bad order by 2")
    assert found == [
        ("in.csv", 3, "2", "fails born"),
        ("in.csv", 4, "3", "fails known"),
        ("in.csv", 6, "5", "duplicate key (id)"),
        ("in.csv", 7, "5", "duplicate key (id)"),
        ("in.csv", 8, None, "null key (id)"),
        ("in.csv", 9, "6", "age: 'x' is not a wh"),
        ("in.csv", 10, "7", "fails m"),
        ("in.csv", 11, "8", "fails u"),
        ("in.csv", 12, "9", "fails born; fails u"),
    ]


@pytest.mark.parametrize("source", DIALECTS)
def test_a_query_arrives_exactly_from_any_database(warehouse, source, request):
    target = warehouse.url
    other = request.getfixturevalue(source).new_database() if source in DIALECTS[2:] else f"{source}:///other.db"
    warehouse.use(other)
    warehouse.query(
        spelled(warehouse, "create table s (id integer, amount decimal(12,3), seen timestamp, note text, ok boolean)"),
        "insert into s values (1, 123456789.125, '2024-01-31 10:00:00.000001', '', true), (2, null, null, null, null),"
        "(3, -0.001, '2024-01-31 00:00:00', '007,\"\n\\.', false)".replace("\\", "\\" * (1 + (source == "mariadb"))),
    )
    warehouse.use(target)
    warehouse.write("loadplan.yaml", f"connections:\n  db: {target}\n  other: {other}\n")
    for mode in ("append", "merge"):
        step = run(warehouse, f"{{from: {{connection: other, sql: select * from s}}, into: t, mode: {mode}, key: id}}")
    assert counts(step) == (0, 0, 0, 0)
    run(warehouse, "{from: {connection: other, sql: select * from s}, into: u}")
    for table in "tu":
        rows = warehouse.query(f"select amount, seen, note, ok from {table} order by id")
        assert [(amount and Decimal(str(amount)), seen and str(seen), *rest) for amount, seen, *rest in rows] == [
            (Decimal("123456789.125"), "2024-01-31 10:00:00.000001", "", True),
            (None, None, None, None),
            (Decimal("-0.001"), "2024-01-31 00:00:00", '007,"\n\\.', False),
        ]


def test_a_query_may_replace_the_table_that_it_reads(warehouse):
    run(warehouse, "{from: {sql: select 1 as n union all select 2}, into: t}")
    assert counts(run(warehouse, "{from: {sql: select n * 10 as n from t}, into: t, mode: replace}")) == (2, 0, 2, 0)
    assert warehouse.column("select n from t order by n") == [10, 20]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql", "mariadb"])
def test_a_query_is_never_rounded_or_cut(on, dialect):
    bench = on(dialect)
    for number, (type_, good, bad) in enumerate(
        [
            ("decimal(5,2)", "1.250", "1.255"),
            ("integer", "2.0", "2.5"),
            ("smallint", "1", "70000"),
            ("decimal(5,2)", "'1.250'", "'1.255'"),
            ("integer", "'1'", "'x'"),
            ("date", "timestamp '2024-01-01 00:00:00'", "timestamp '2024-01-01 10:00:00'"),
        ]
    ):
        bench.query(f"create table t{number} (v {type_})")
        query = f"select {good} as v union all select {bad}"
        mapping = f'{{from: {{sql: "{query}"}}, into: t{number}, key: v, rejects: {{table: r}}}}'
        assert counts(run(bench, mapping, "warning")) == (1, 0, 0, 1)


def test_a_query_becomes_a_file(warehouse):
    query = spelled(warehouse, "select 1 as a, '' as b, cast(null as text) as c")
    mapping = f'{{from: {{sql: "{query}"}}, into: {{file: out/x.csv}}, columns: {{d: a + 1}}}}'
    assert counts(run(warehouse, mapping)) == (1, 0, 0, 0)
    run(warehouse, "{from: {file: out/x.csv}, into: {file: x.parquet}}")
    run(warehouse, "{from: {file: x.parquet}, into: t}")
    assert warehouse.query("select * from t") == [(1, "", None, 2)]


@pytest.mark.parametrize("mode", ["merge", "scd2"])
def test_random_histories_agree_with_a_naive_model(warehouse, mode):
    history = ", valid_from timestamp, valid_to timestamp, is_current boolean" * (mode == "scd2")
    warehouse.query(spelled(warehouse, f"create table t (a integer, b text, x text, y integer{history})"))
    chance, current, closed, moments = random.Random(7), {}, [], []
    for turn in range(8):
        keys = chance.sample([(a, b) for a in range(6) for b in ("01", "1")], 8)
        rows = {key: (chance.choice([None, "", "p"]), chance.choice([None, 0])) for key in keys}
        cell = {None: "", "": '""'}
        lines = [",".join(str(cell.get(v, v)) for v in (*key, *row)) for key, row in rows.items()]
        warehouse.write("in.csv", "\n".join(["a,b,x,y", *lines]))
        new = [key for key in rows if key not in current]
        changed = [key for key in rows if key in current and current[key][0] != rows[key]]
        closed += [(*key, *current[key][0], current[key][1], turn, False) for key in changed]
        current |= {key: (rows[key], turn) for key in new + changed}
        step = run(warehouse, f"{{from: {{file: in.csv}}, into: t, mode: {mode}, key: [a, b]}}")
        assert counts(step) == (len(new) + len(changed) * (mode == "scd2"), len(changed), 0, 0)
        if mode == "merge":
            found, expected = warehouse.query("select * from t"), [(*k, *row) for k, (row, _) in current.items()]
        else:
            moments += warehouse.column("select max(valid_from) from t")
            assert datetime.fromisoformat(str(moments[-1]))
            turns = {None: None} | {moment: number for number, moment in enumerate(moments)}
            found = [(*r[:4], turns[r[4]], turns[r[5]], bool(r[6])) for r in warehouse.query("select * from t")]
            expected = closed + [(*key, *row, since, None, True) for key, (row, since) in current.items()]
        assert sorted(found, key=repr) == sorted(expected, key=repr)


@pytest.mark.parametrize("exists", [False, True])
def test_parallel_mappings_merge_into_one_table(warehouse, exists):
    if exists:
        warehouse.query("create table t (id bigint, v bigint)")
    warehouse.write("in.csv", "id,v\n" + "".join(f"{n},{n}\n" for n in range(3000)))
    warehouse.write(
        "scenarios/m.yaml", "mapping: {from: {file: in.csv}, into: t, mode: merge, key: id, rejects: {table: r}}"
    )
    report = warehouse.run("steps:\n  - parallel:\n" + "".join(f"      - {{name: m{n}, run: m}}\n" for n in range(4)))
    assert report.status == "done", [step.error for step in report.steps]
    assert warehouse.query("select count(*), count(distinct id) from t") == [(3000, 3000)]


def test_postgresql_types_survive_a_round_trip_through_duckdb(on):
    bench = on("postgresql")
    bench.write("loadplan.yaml", f"connections:\n  db: {bench.url}\n  duck: duckdb:///d.duckdb\n")
    bench.query(
        'create table s (id int, n numeric, z timestamptz, b bytea, u uuid, j json, f float8, "Mixed Case" varchar(3))',
        "insert into s values (1, 12345678901234567890.000000001, '2024-01-31 10:00:00.5+05:30', '\\x00ff', "
        """gen_random_uuid(), '{"a": 1}', 0.1::float8 + 0.2::float8, 'é')""",
        "insert into s values (2, 0.000000001, null, '', null, null, 'NaN', '')",
        "create table back (like s)",
    )
    run(bench, "{from: {sql: select * from s}, into: {connection: duck, table: t}}")
    back = "{from: {connection: duck, sql: select * from t}, into: back, mode: %s}"
    assert counts(run(bench, back % "append")) == (2, 0, 0, 0)
    assert counts(run(bench, back % "merge, key: id")) == (0, 0, 0, 0)
    query = 'select id, n, z, b, u, j, f::text, "Mixed Case" from %s order by id'
    assert bench.query(query % "back") == bench.query(query % "s")


@pytest.mark.parametrize("extra", ["", ", key: id"])
def test_text_is_never_cut(on, extra):
    bench = on("postgresql")
    bench.query("create table t (id integer, code varchar(3), n numeric)")
    bench.write("in.csv", "id,code\n1,abc\n2,abcd\n")
    error = run(bench, f"{{from: {{file: in.csv}}, into: t{extra}}}", "error").error
    assert "in.csv:3: code: 'abcd' does not fit character varying(3)" in error


def test_a_table_with_a_primary_key_is_replaced_and_merged(warehouse):
    warehouse.query("create table t (id integer primary key, v text, kept text default 'd')")
    warehouse.write("in.csv", "v,id\na,1\nb,2\n")
    for _ in range(2):
        run(warehouse, "{from: {file: in.csv}, into: t, mode: replace}")
    step = run(warehouse, "{from: {sql: \"select '2' as id, 5 as v -- note\"}, into: t, mode: merge, key: ID}")
    assert counts(step) == (0, 1, 0, 0)
    assert warehouse.query("select * from t order by id") == [(1, "a", "d"), (2, "5", "d")]


def test_a_few_rows_merge_into_many_by_the_collation_of_the_key(on):
    bench = on("duckdb")
    bench.query(
        "create table t (id text collate nocase, v int)",
        "insert into t select 'k' || n, 0 from range(100) as r(n) union all select null, 0",
    )
    bench.write("in.csv", "id,v\nK5,1\nk6,0\nk100,2\n")
    assert counts(run(bench, "{from: {file: in.csv}, into: t, mode: merge, key: id}")) == (1, 1, 0, 0)
    assert bench.query("select id, v from t where v > 0 order by v") == [("k5", 1), ("k100", 2)]


def test_sqlite_does_not_round_a_long_decimal(on):
    bench = on("sqlite")
    bench.write("in.csv", "n\n1234567890.1234567891\n")
    assert "SQLite would round" in run(bench, "{from: {file: in.csv}, into: t}", "error").error


@pytest.mark.parametrize("rows", [0, 300_000])
def test_a_stream_may_be_empty_or_refused_midway(warehouse, rows):
    warehouse.query("create table t (id integer check (id <> 5), pad text)")
    warehouse.write("in.csv", "id,pad\n" + "".join(f"{n},{'x' * 80}\n" for n in range(rows)))
    step = run(warehouse, "{from: {file: in.csv}, into: t}", "error" if rows else "done")
    assert not rows or "constraint" in step.error.lower()
    assert warehouse.query("select * from t") == []
