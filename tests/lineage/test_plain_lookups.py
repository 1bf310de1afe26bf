"""Beside its source, a table is waited for only by a plain lookup of columns that stay as they are."""

import pytest

UPSERT = "insert into dim (id, v) select id, v from stage where true on conflict (id) do update set v = excluded.v"
JOIN = "from stage s left join dim d on d.id = s.id"
BOOK = "insert into dim (id, v) select id, v from stage on conflict do nothing"


def prepare(bench):
    bench.query(
        "create table stage (id int, v int)",
        "create table dim (id int primary key, v int, number int default 7)",
        "create table result (n int)",
        "insert into dim (id, v) values (1, 10), (2, 20)",
        "insert into stage values (1, 10), (2, 21), (3, 30)",
    )
    return bench


def result(bench):
    return bench.column("select n from result where n is not null order by n")


def run_with_readers_first(graph):
    assert "{readers: before}' at the top of scenarios/a.sql" in graph.obey()
    graph.run()


@pytest.mark.parametrize("writer", [UPSERT, UPSERT.replace("= excluded.v", "= dim.v + excluded.v")])
@pytest.mark.parametrize(
    ("reader", "rows"),
    [
        (f"select d.v {JOIN}", [10, 20]),
        (f"select coalesce(d.v, 0) {JOIN}", [0, 10, 20]),
        ("select (select v from dim where id = s.id) from stage s", [10, 20]),
        ("select old from stage left join (select id, v as old from dim) using (id)", [10, 20]),
        (f"select d.number {JOIN} and d.v <> 21", [7, 7]),
        ("select count(*) from stage; insert into result select -count(*) from dim", [-2, 3]),
    ],
)
def test_any_other_use_is_asked_about(on, graph, writer, reader, rows):
    bench = prepare(on("sqlite"))
    run_with_readers_first(graph.write(a=writer, z=f"insert into result {reader}"))
    assert result(bench) == rows


@pytest.mark.parametrize(
    ("writer", "body", "rows"),
    [
        (BOOK, "insert into result select id from stage where not is_known(id);", [3]),
        (UPSERT, "insert into result select old_value(id) from stage;", [10, 20]),
        (
            UPSERT,
            "select count(*) into a from stage; select count(*) into b from dim; insert into result values (a - b);",
            [1],
        ),
        (
            UPSERT,
            "for r in select * from stage loop select v into a from dim where id = r.id;"
            "if a is distinct from r.v then insert into result values (r.id); end if; end loop;",
            [2, 3],
        ),
    ],
)
def test_functions_and_variables_hide_nothing(on, graph, writer, body, rows):
    bench = prepare(on("postgresql"))
    bench.query(
        "create function is_known(i int) returns bool language sql as 'select exists (select from dim where id = i)'",
        "create function old_value(i int) returns int language sql as 'select v from dim where id = i'",
    )
    run_with_readers_first(graph.write(a=writer, z=f"do $$ declare a int; b int; r record; begin {body} end $$"))
    assert result(bench) == rows


@pytest.mark.parametrize(
    "move", ["delete from mark; insert into mark select max(id) from stage", "insert into mark select id from stage"]
)
@pytest.mark.parametrize("extract", ["create table delta as {}", "copy ({}) to 'delta.csv'"])
def test_an_extract_is_taken_before_its_watermark_moves(on, graph, move, extract):
    bench = prepare(on("duckdb"))
    bench.query("create table mark as select 1 as id")
    path = str(bench.folder / "delta.csv")
    query = "select id from stage where id > (select max(id) from mark)"
    run_with_readers_first(graph.write(a=move, z=extract.format(query).replace("delta.csv", path)))
    delta = f"'{path}'" if "copy" in extract else "delta"
    assert bench.column(f"select id from {delta} order by id") == [2, 3]


@pytest.mark.parametrize(
    "dimension",
    [
        UPSERT,
        "update dim set v = s.v from stage s where s.id = dim.id;"
        "insert into dim (id, v) select id, v from stage where id not in (select id from dim)",
    ],
)
@pytest.mark.parametrize("table", ["dim", "dim_view"])
def test_a_star_schema_needs_no_line(on, graph, dimension, table):
    bench = prepare(on("sqlite"))
    bench.query("create table fact (id int, number int, v int)", "create view dim_view as select * from dim")
    graph.write(
        z=dimension,
        fact=f"insert into fact select s.id, d.number, s.v from stage s join {table} d using (id)",
        a="delete from result; insert into result select f.number + d.v from fact f join dim d using (id)",
    ).run()
    assert result(bench) == [17, 28, 37]


def test_a_fact_looks_up_the_current_version(on, graph):
    bench = prepare(on("sqlite"))
    bench.query("create table versions (number integer primary key, id int, v int, is_current int)")
    bench.query("insert into versions values (1, 2, 20, 1)")
    graph.write(
        z="update versions set is_current = 0 where id in (select id from stage);"
        "insert into versions (id, v, is_current) select id, v, 1 from stage order by id",
        a="insert into result select d.number from stage s join versions d on d.id = s.id and d.is_current = 1",
    ).run()
    assert result(bench) == [2, 3, 4]


def test_a_merged_fact_looks_up_a_key(on, graph):
    bench = prepare(on("duckdb"))
    bench.query("alter table result add id int")
    fact = (
        f"merge into result r using (select s.id, d.number {JOIN}) x on r.id = x.id "
        "when matched then update set n = x.number when not matched then insert values (x.number, x.id)"
    )
    graph.write(z=UPSERT, a=fact).run()
    assert result(bench) == [7, 7, 7]


def test_a_list_of_columns_after_an_alias_hides_nothing(on, graph):
    bench = prepare(on("duckdb"))
    reader = "insert into result select d.old from stage s left join dim as d (id, old) on d.id = s.id"
    run_with_readers_first(graph.write(a=UPSERT, z=reader))
    assert result(bench) == [10, 20]
