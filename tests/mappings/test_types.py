"""Types, spellings and columns are decided once, and hold on later nights."""

import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import parquet
from support.nights import next_date, night


def types_of(bench):
    return [row[1] for row in bench.query("describe t")]


@pytest.mark.parametrize("ignore", ["", ", ignore: [code]"])
def test_a_hash_key_is_the_same_on_every_night(on, ignore):
    bench, keys = on("duckdb"), f"mode: merge, key: hk, columns: {{hk: md5(cast(code as varchar))}}{ignore}"
    night(bench, keys, "code,name\n1.1,a\n2.2,b\n")
    night(bench, keys, "code,name\n1.1,A\n2.25,c\n")
    assert bench.column("select name from t order by 1") == ["A", "b", "c"]


def test_an_input_keeps_its_type_through_edits_until_the_table_is_dropped(on):
    bench, keys = on("duckdb"), "columns: {v: cast(n * 2 as varchar)}, ignore: [n]"
    night(bench, keys, "n\n1.5\n")
    night(bench, keys, "n\n2\n", file="moved.csv", name="renamed")
    assert bench.column("from t") == ["3.000000", "4.000000"]
    bench.query("drop table t")
    night(bench, keys, "n\n2\n")
    assert "the type that its first values had" in night(bench, keys, "n\n2.5\n", "error")
    night(bench, keys + ", types: {n: 'decimal(9,1)'}")
    assert bench.column("from t") == ["4", "5.0"]


def test_spellings_hold_for_later_nights_of_their_own_source(on):
    bench = on("sqlite")
    night(bench, "", "day;n\n13/02/2024;0,5\n")
    night(bench, "", "day;n\n01/02/2024;1.234\n")
    assert bench.query("select * from t") == [("2024-02-13", 0.5), ("2024-02-01", 1234)]
    assert "have 'DD/MM/YYYY'" in night(bench, "", "day;n\n01/02/2024;1\n02/13/2024;1\n", "error")
    assert "no other value settles it" in night(bench, "", "day;n\n01/02/2024;1\n", "error", file="us.csv")
    night(bench, "from: {file: in.csv, date_format: MM/DD/YYYY}")
    assert bench.column("select day from t")[2:] == ["2024-01-02", "2024-02-13"]


def test_an_order_of_day_and_month_holds_only_for_its_separator(on):
    bench = on("sqlite")
    night(bench, "", "id,d\n1,01/31/2024\n")
    assert "no other value settles it" in night(bench, "", "id,d\n2,01.02.2024\n", "error")
    night(bench, "", "id,d\n2,01.02.2024\n3,13.02.2024\n")
    night(bench, "", "id,d\n4,03.04.2024\n5,03/04/2024\n6,2024-05-06\n")
    days = ["01-31", "02-01", "02-13", "04-03", "03-04", "05-06"]
    assert bench.column("select d from t order by id") == [f"2024-{day}" for day in days]


@pytest.mark.parametrize("rule", ["types: {n: integer}", "checks: {c: n <> 'x'}"])
@pytest.mark.parametrize(
    ("settling", "ambiguous", "value"), [("13/01/2024", "01/02/2024", "2024-02-01"), ("0,5", "1.250", 1250)]
)
def test_a_rejected_row_settles_no_spelling(on, rule, settling, ambiguous, value):
    bench, keys = on("sqlite"), f"from: {{file: in.csv, all_data: true}}, {rule}, rejects: {{table: r, max: 9}}"
    head = f"id;v;n\n1;{settling};x\n"
    assert "set aside settle nothing" in night(bench, keys, f"{head}2;{ambiguous};5\n", "error")
    night(bench, keys, head, "warning")
    assert "no other value settles it" in night(bench, keys, f"id;v;n\n2;{ambiguous};5\n", "error")
    night(bench, keys, f"{head}2;{ambiguous};5\n3;{settling};6\n", "warning")
    night(bench, keys, f"{head}4;{ambiguous};5\n", "warning")
    assert bench.column("select v from t where id <> 3") == [value, value]


def test_a_short_year_is_offered_each_order_that_reads_it(on):
    bench = on("sqlite")
    assert "date_format to DD-MM-YY or YY-MM-DD." in night(bench, "", "id,d\n1,24-01-15\n", "error")
    night(bench, "from: {file: in.csv, date_format: YY-MM-DD}")
    assert bench.column("select d from t") == ["2024-01-15"]


@pytest.mark.parametrize(("later", "expected"), [("5.50", [None, 5.5, None]), ("a", ["", "a", ""])])
def test_empty_text_decides_no_type(warehouse, later, expected):
    night(warehouse, "", '"id","c"\n"1",""\n')
    night(warehouse, "", f'"id","c"\n"2","{later}"\n"3",""\n')
    assert warehouse.column("select c from t order by id") == expected


def test_a_parquet_timestamp_is_the_same_text_in_every_unit(on):
    bench = on("duckdb")
    bench.query("create table t (v text)")
    moments = [datetime(2024, 1, 10), datetime(2024, 1, 10, 0, 0, 10, 500000)]
    for unit in ("ns", "ms"):
        parquet.write_table(pa.table({"v": pa.array(moments, pa.timestamp(unit))}), bench.folder / "in.parquet")
        night(bench, "allow_repeats: true", file="in.parquet")
    assert bench.column("select v from t") == ["2024-01-10 00:00:00", "2024-01-10 00:00:10.5"] * 2


def test_spellings_belong_to_the_values_of_variables_but_not_to_dates(on):
    bench = on("sqlite")
    variables = "{region: {}, day: {type: date}}"
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}'}}\nvariables: {variables}")
    bench.write("scenarios/m.yaml", "mapping: {from: {file: '${region}_${day}.csv'}, into: t, allow_repeats: true}")
    for number, (region, value, status) in enumerate(
        [
            ("de", "13/02/2024", "done"),
            ("us", "01/02/2024", "error"),
            ("us", "02/14/2024", "done"),
            ("de", "01/02/2024", "done"),
            ("us", "01/02/2024", "done"),
        ],
        start=1,
    ):
        bench.write(f"{region}_2024-03-0{number}.csv", f"d\n{value}\n")
        values = {"region": region, "day": f"2024-03-0{number}"}
        assert bench.project.run("m", variables=values, fresh=True).status == status
    assert bench.column("select d from t") == ["2024-02-13", "2024-02-14", "2024-02-01", "2024-01-02"]


@pytest.mark.parametrize(
    ("kind", "own", "neutral", "other"),
    [("date", "13/02/2024", "03/03/2024", "02/14/2024"), ("decimal(9,2)", "0,5", "3", "2.5")],
)
def test_a_file_of_another_spelling_fails_but_one_stray_value_is_a_bad_row(on, kind, own, neutral, other):
    bench, keys = on("sqlite"), "from: {file: '*.csv', all_data: true}, rejects: {table: r}"
    bench.query(f"create table t (id integer, v {kind})")
    foreign = f"id;v\n2;{neutral}\n3;{neutral}\n4;{other}\n"
    bench.write("a.csv", f"id;v\n1;{own}\n")
    assert f"b.csv:4: v: '{other}' needs" in night(bench, keys, foreign, "error", file="b.csv")
    night(bench, keys, "id;v\n", file="b.csv")
    assert f"a.csv:4: v: '{other}' needs" in night(bench, keys, foreign, "error", file="a.csv")
    assert bench.column("select id from t") == [1]
    night(bench, keys, f"id;v\n5;{own}\n6;{own}\n7;{other}\n", "warning", file="a.csv")
    assert bench.column("select id from t") == [1, 5, 6]


@pytest.mark.parametrize(
    "keys",
    [
        "key: code",
        "key: k, columns: {k: code}",
        "key: k, columns: {k: md5(cast(code as varchar))}",
        "key: k, columns: {k: hash(code)}, ignore: [code]",
    ],
)
def test_two_spellings_of_a_key_never_merge(on, keys):
    bench = on("duckdb")
    for rows in ("", "1.1,a\n", "1.10,b\n", "1.1,c\n"):
        stops = rows == "1.10,b\n"
        night(bench, f"mode: merge, {keys}", "code,name\n" + rows, "error" if stops else "done")
        if stops:
            assert bench.project.restart(3, accept="key_spellings").status == "done"
    assert bench.column("select name from t order by 1") == ["b", "c"]


def test_a_key_that_is_used_as_a_number_needs_a_stated_type(on):
    bench, keys = on("duckdb"), "mode: merge, key: size, checks: {c: size > 0}"
    assert "types: {size: 'decimal(38,6)'}" in night(bench, keys, "size,name\n1.1,a\n", "error")
    for rows in ("1.1,a\n", "1.10,b\n"):
        night(bench, keys + ", types: {size: 'decimal(38,6)'}", "size,name\n" + rows)
    assert bench.query("from t") == [(Decimal("1.1"), "b")]


def test_a_key_that_format_1_made_of_a_decimal_still_matches(on):
    bench = on("duckdb")
    bench.query("create table t as select hash(1.1::decimal(18,1)) as k, 'a' as name")
    night(bench, "mode: merge, key: k, columns: {k: hash(code)}, ignore: [code]", "code,name\n1.1,b\n")
    assert bench.column("select name from t") == ["b"]


def test_sqlite_types_an_undecided_column_without_changing_its_schema(on):
    bench = on("sqlite")
    night(bench, "", "n,code,id\n,,1\n")
    bench.query("create view w as select n, code from t", "create index i on t (n)")
    schema = bench.query("select sql from sqlite_master")
    for rows in ("5,007,2\n", "10,8,3\n"):
        night(bench, "", "n,code,id\n" + rows)
    assert "the type that its first values had" in night(bench, "", "n,code,id\n1.5,9,4\n", "error")
    assert bench.query("select * from w order by n") == [(None, None), (5, "007"), (10, "8")]
    assert bench.query("select sql from sqlite_master") == schema


def test_codes_and_lists_stay_text(on):
    bench = on("duckdb")
    night(bench, "", 'version,parts,amount\n1.1,"1,2","1,234.5"\n1.10,"10,11",2\n')
    assert bench.query("from t") == [("1.1", "1,2", 1234.5), ("1.10", "10,11", 2)]


def test_no_rows_and_only_nulls_decide_nothing(warehouse):
    keys = "columns: {total: 'n * 2 + coalesce(extra, 0)'}, checks: {c: 'extra is null or extra > 0'}"
    for rows in ("", "1,,,5\n", "2,0.25,31.01.2024,10\n"):
        night(warehouse, keys, "id,extra,day,n\n" + rows)
    assert [(*row[:2], row[2] and str(row[2]), *row[3:]) for row in warehouse.query("select * from t order by id")] == [
        (1, None, None, 5, 10),
        (2, 0.25, "2024-01-31", 10, 20.25),
    ]
    assert "day: 'x' is not a date" in night(warehouse, keys, "id,extra,day,n\n3,,x,1\n", "error")


def test_a_column_that_something_else_has_filled_keeps_its_type(on):
    bench = on("duckdb")
    night(bench, "", "id,v\n1,\n")
    bench.query("update t set v = 'x'")
    night(bench, "", "id,v\n2,1.5\n")
    assert bench.column("select v from t") == ["x", "1.5"]


def test_a_query_without_values_decides_nothing_and_its_scale_stays(on, postgresql):
    bench = on("duckdb")
    bench.write(
        "loadplan.yaml", f"connections: {{db: '{bench.url}', pg: '{postgresql.url()}'}}\nvariables: {{v: {{}}}}"
    )
    query = "select nullif(${v}, 'none')::numeric as n"
    mapping = f'{{from: {{connection: pg, sql: "{query}"}}, into: t, columns: {{s: n::varchar}}}}'
    bench.write("scenarios/m.yaml", f"mapping: {mapping}")
    for value in ("none", "1.5", "1.50"):
        assert bench.project.run("m", variables={"v": value}).status == "done"
    assert bench.query("from t") == [(None, None), *[(Decimal("1.5"), "1.500000")] * 2]


def test_parquet_of_another_type_gives_the_same_text(on):
    bench = on("duckdb")
    for values in ([1], [1.0]):
        parquet.write_table(pa.table({"n": values}), bench.folder / "in.parquet")
        night(bench, "columns: {v: cast(n + 1 as varchar)}, ignore: [n], allow_repeats: true", file="in.parquet")
    assert bench.column("from t") == ["2", "2"]


@pytest.mark.parametrize("source", ["{file: in.csv}", "{sql: \"select 1 as a, 2 as b, '2024-01-31' as c\"}"])
def test_types_are_stated(on, source):
    bench = on("duckdb")
    keys = f"from: {source}, columns: {{d: b + 1}}, types: {{A: text, b: 'decimal(12,2)', c: date, d: double}}"
    night(bench, keys, "a,b,c\n1,2,20240131\n")
    assert types_of(bench) == ["VARCHAR", "DECIMAL(12,2)", "DATE", "DOUBLE"]
    assert bench.query("from t") == [("1", 2, date(2024, 1, 31), 3)]
    assert "types: unknown column 'e'" in night(bench, keys.replace("A:", "e:"), status="error")


def test_expressions_give_what_they_gave_before_types_were_stored(on):
    """The table and the values are those of format 1 on its second night."""
    bench = on("duckdb")
    bench.query("create table t (code decimal(38,6), a varchar, b varchar, c varchar, d decimal(18,2))")
    columns = "{a: cast(code as varchar), b: cast(v as varchar), c: cast(price * 2 as varchar), d: cost * 2}"
    for _ in range(2):
        night(
            bench,
            f"columns: {columns}, ignore: [v, price, cost], allow_repeats: true",
            "code,v,price,cost\n1.1,1.1,1.25,1.50\n",
        )
    assert bench.query("select a, b, c, d from t") == [("1.100000", "1.1", "2.50", 3)] * 2


@pytest.mark.parametrize("is_query", [False, True])
def test_a_column_that_has_gone_fails_unless_it_is_optional(on, is_query):
    bench, keys = on("sqlite"), "from: {sql: select * from s}, " * is_query + "mode: merge, key: id, ignore: [junk]"
    bench.query("create table s as select 1 as id, 5 as amount, 0 as junk")
    night(bench, keys, "id,amount,junk\n1,5,0\n")
    bench.query("drop table s", "create table s as select 1 as id")
    assert "add 'optional: [amount]'" in night(bench, keys, "id\n1\n", "error")
    assert bench.query("select * from t") == [(1, 5)]
    night(bench, keys + ", optional: [amount]")
    assert bench.query("select * from t") == [(1, None)]


def test_new_columns_fail_or_are_ignored_or_added(warehouse):
    night(warehouse, "", "id\n1\n")
    assert "new_columns: add" in night(warehouse, "", "id,n\n2,5\n", "error")
    night(warehouse, "new_columns: ignore")
    night(warehouse, "new_columns: add", "id,n\n3,5\n")
    assert warehouse.query("select * from t order by id") == [(1, None), (2, None), (3, 5)]


def json_night(bench, keys, *records, status="done"):
    content = "".join(json.dumps(record) + "\n" for record in records)
    return night(bench, keys, content, status, file="in.jsonl")


def test_a_json_key_is_null_only_once_it_has_been_seen(warehouse):
    warehouse.query("create table t (id integer, w text, kept text, made varchar(9) default 'd')")
    keys = "mode: merge, key: id, types: {kept: text}"
    json_night(warehouse, keys, {"id": 1, "w": "w"})
    warehouse.query("update t set kept = 'k', made = 'm'")
    json_night(warehouse, keys, {"id": 1}, {"id": 2})
    assert warehouse.query("select * from t order by id") == [(1, None, "k", "m"), (2, None, None, "d")]


def test_scd2_makes_no_version_for_a_column_that_json_has_never_had(on):
    bench, keys = on("duckdb"), "mode: scd2, key: id"
    json_night(bench, keys, {"id": 1})
    bench.query("alter table t add column kept text", "update t set kept = 'k'")
    json_night(bench, keys, {"id": 1})
    assert bench.query("select id, kept, is_current from t") == [(1, "k", True)]


@pytest.mark.parametrize(("line", "expected"), [("optional: [v]", [None, "new"]), ("ignore: [v]", ["old", "old"])])
@pytest.mark.parametrize("default", ["", "default 'old'"])
def test_a_new_json_key_stops_where_its_column_is_filled_otherwise(on, default, line, expected):
    bench, keys = on("sqlite"), "mode: merge, key: id"
    bench.query(f"create table t (id integer, v text {default}, unfilled text)")
    json_night(bench, keys, {"id": 1}, {"id": 2})
    bench.query("update t set v = 'old'")
    records = {"id": 1, "unfilled": "u"}, {"id": 2, "v": "new"}
    assert line in json_night(bench, keys, *records, status="error")
    assert bench.query("select v, unfilled from t") == [("old", None)] * 2
    json_night(bench, f"{keys}, {line}", *records)
    assert bench.query("select v, unfilled from t order by id") == list(zip(expected, ["u", None], strict=True))


@pytest.mark.parametrize(("line", "expected"), [("optional: [v]", None), ("ignore: [v]", "old")])
def test_an_absent_json_key_stops_the_first_load_of_a_table_that_format_1_filled(on, line, expected):
    bench, keys = on("sqlite"), "mode: merge, key: id"
    bench.query("create table t (id integer, v text, w text, unfilled text, made text not null default 'd')")
    bench.query("insert into t values (1, 'old', 'old', null, 'm')")
    assert line in json_night(bench, keys, {"id": 1, "w": "new"}, status="error")
    assert bench.query("select v, w from t") == [("old", "old")]
    json_night(bench, f"{keys}, {line}", {"id": 1, "w": "new"})
    assert bench.query("select v, w, made from t") == [(expected, "new", "m")]


def test_a_second_json_source_leaves_the_columns_of_the_first(on):
    bench, keys = on("sqlite"), "mode: merge, key: id, new_columns: add"
    night(bench, keys, "id,a\n1,x\n")
    json_night(bench, keys, {"id": 1, "b": "y"})
    assert bench.query("select * from t") == [(1, "x", "y")]


@pytest.mark.parametrize("dialect", ["postgresql", "mariadb"])
def test_an_account_that_can_store_nothing_is_asked_for_what_would_be_stored(request, on, dialect):
    bench = on(dialect)
    database = bench.url.rpartition("/")[2]
    user = f"loader_{database}"
    role = f"{user}@localhost" if dialect == "mariadb" else user
    bench.query("create table t (v integer, w integer)", f"create user {role}", f"grant select, insert on t to {role}")
    if dialect == "mariadb":
        bench.query(f"grant create temporary tables on {database}.* to {role}")
    bench.write("loadplan.yaml", f"connections: {{db: '{request.getfixturevalue(dialect).url(database, user)}'}}")
    keys = "columns: {v: n * 2}"
    assert '"ignore: [w]"' in night(bench, keys, "n\n1\n", "error")
    assert "types: {n: 'bigint'}" in night(bench, keys + ", ignore: [w]", status="error")
    night(bench, keys + ", ignore: [w], types: {n: bigint}")
    assert bench.query("select * from t") == [(2, None)]


def test_a_first_night_without_rows_leaves_history_and_rejects_usable(warehouse):
    warehouse.query("create table lands (code integer)", "insert into lands values (7)")
    keys = "mode: scd2, key: id, rejects: {table: r}, checks: {known: {columns: land, references: lands(code)}}"
    for rows in ("", "1,\n", "1,7\n"):
        night(warehouse, keys, "id,land\n" + rows)
    assert warehouse.query("select id, land from t order by is_current") == [(1, None), (1, 7)]
    assert warehouse.query("select * from r") == []


def test_parallel_first_loads_all_append(warehouse):
    warehouse.query("create table t (v bigint)")
    warehouse.write("in.csv", "n\n1\n")
    warehouse.write(
        "scenarios/m.yaml", "mapping: {from: {file: in.csv}, into: t, columns: {v: n + 1}, allow_repeats: true}"
    )
    report = warehouse.run("steps:\n  - parallel:\n" + "".join(f"      - {{name: m{n}, run: m}}\n" for n in range(4)))
    assert report.status == "done", [step.error for step in report.steps]
    assert warehouse.column("select v from t") == [2] * 4


def test_an_attached_database_keeps_its_own_state(on):
    bench = on("duckdb")
    settings = {"url": bench.url, "on_connect": f"attach if not exists '{bench.folder}/other.duckdb' as other"}
    bench.write("loadplan.yaml", json.dumps({"connections": {"db": settings}}))
    bench.write("scenarios/m.yaml", "mapping: {from: {file: in.csv}, into: other.t}")
    for day in ("13/02/2024", "01/02/2024"):
        bench.write("in.csv", f"day\n{day}\n")
        assert bench.project.run("m", variables=next_date()).status == "done"
    bench.use("duckdb:///other.duckdb")
    assert bench.column("from t") == [date(2024, 2, 13), date(2024, 2, 1)]


def test_a_view_on_an_undecided_column_stops_the_load(on):
    bench = on("postgresql")
    night(bench, "", "id,v\n1,\n")
    bench.query("create view w as select v from t")
    error = night(bench, "", "id,v\n2,5\n", "error")
    assert "t.v was created as text because its source had only nulls. Its first values need bigint" in error
    assert "types: {v: 'text'}" in error
    assert bench.column("select id from t") == [1]
    night(bench, "types: {v: 'text'}")
    assert bench.column("select v from w order by 1") == ["5", None]


def test_a_decimal_mark_holds_only_for_its_delimiter(on):
    bench = on("sqlite")
    night(bench, "", "id;v\n1;1.250,50\n")
    assert "no other value settles it" in night(bench, "", "id,v\n2,1.250\n", "error")
    for rows in ("id,v\n2,1.250\n3,0.5\n", "id;v\n4;1.250\n", "id,v\n5,1.250\n"):
        night(bench, "", rows)
    assert bench.column("select v from t order by id") == [1250.5, 1.25, 0.5, 1250, 1.25]


def test_a_file_with_another_delimiter_settles_no_decimal_mark(on):
    bench = on("sqlite")
    bench.write("b.csv", "id;v\n1;1.250,50\n")
    assert "a.csv:2" in night(bench, "from: {file: '*.csv'}", "id,v\n2,1.250\n", "error", file="a.csv")
