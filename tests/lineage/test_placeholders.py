"""Inserts that skip known keys, where the first to insert a key decides its row."""

import pytest

NEW = "where not exists (select 1 from dim d where d.id = s.id)"
MERGE = "merge into dim using {} s on dim.id = s.id when not matched then insert {}"
REAL = f"insert into dim select id, name from customers s {NEW}"


def prepare(bench):
    bench.query(
        "create table dim (id int primary key, name varchar(9))",
        "create table customers as select 1 as id, 'Ann' as name",
        "create table orders as select 1 as id union all select 2",
    )
    return bench


@pytest.mark.parametrize(
    ("database", "placeholder", "real"),
    [
        ("sqlite", f"insert into dim select id, 'unknown' from orders s {NEW}", REAL),
        ("sqlite", f"insert into dim select distinct id, cast(null as text) as name from orders s {NEW}", REAL),
        ("sqlite", f"insert into dim (id) select id from orders s {NEW}", REAL),
        ("sqlite", f"insert into dim select id, 'unknown ' || id from orders s {NEW}", REAL),
        ("sqlite", f"insert into dim select * from (select id, '?' as name from orders) s {NEW}", REAL),
        ("sqlite", f"with s as (select id, '?' name from orders) insert into dim select id, name from s {NEW}", REAL),
        ("sqlite", "create temp table t as select id, 0 from orders; insert or ignore into dim select * from t", REAL),
        ("sqlite", "insert or ignore into dim values (1, '?'), (2, '?')", REAL),
        (
            "sqlite",
            "insert or ignore into dim (name, id) select '?', id from orders",
            "insert or ignore into dim select * from customers",
        ),
        (
            "sqlite",
            "insert or ignore into dim (name, id) select '?', id from orders",
            "insert or ignore into dim (id, name) select id, name from customers",
        ),
        ("duckdb", "insert into dim select id, null from orders on conflict do nothing", REAL),
        ("duckdb", "insert or ignore into dim by name select id from orders", REAL),
        ("duckdb", MERGE.format("orders", "values (s.id, '?')"), MERGE.format("customers", "values (s.id, s.name)")),
        ("duckdb", MERGE.format("orders", "(id) values (s.id)"), REAL),
        ("mariadb", "insert ignore into dim select id, '?' from orders", REAL),
    ],
)
def test_the_first_line_offered_puts_placeholders_last(on, graph, database, placeholder, real):
    bench = prepare(on(database))
    assert "The first to insert a key decides its row" in graph.write(a=placeholder, b=real).obey()
    graph.run()
    assert bench.column("select name from dim where id = 1") == ["Ann"]
    assert bench.column("select id from dim order by id") == [1, 2]


def test_numbers_order_placeholders(on, graph):
    bench = prepare(on("sqlite"))
    graph.write(**{"10_stub": "insert or ignore into dim select id, '?' from orders", "9_real": REAL}).run()
    assert bench.column("select name from dim order by id") == ["Ann", "?"]


@pytest.mark.parametrize(
    "insert",
    [
        "insert into hub select md5(id::text), id, ${{load_timestamp}}, '{0}' from {0} anti join hub using (id)",
        "insert or ignore into hub (hash, id, source, loaded) select md5(id::text), id, '{0}', now() from {0}",
        "merge into hub using {0} s on hub.id = s.id when not matched then "
        "insert values (md5(s.id::text), s.id, current_timestamp, '{0}')",
    ],
)
def test_the_loaders_of_a_hub_commute(on, graph, insert):
    bench = prepare(on("duckdb"))
    bench.query("create table hub (hash text primary key, id int, loaded timestamp, source text)")
    assert graph.write(a=insert.format("orders"), b=insert.format("customers")).edges() in ({"a~b"}, {"b~a"})
    graph.run()
    assert bench.column("select id from hub order by id") == [1, 2]


@pytest.mark.parametrize(
    "insert",
    [
        "insert into status select id, '{1}' from {0} on conflict do nothing",
        "insert or ignore into status (source, id) select '{1}', id from {0}",
        "insert or ignore into status by name select '{1}' as source, id from {0}",
        "insert into status select id, '{1}' from {0} anti join status using (id)",
        "insert or ignore into status select id, s from (select id, '{1}' as s from {0})",
        "insert or ignore into status with q as (select id, '{1}' as s from {0}) select * from q",
        "insert or ignore into status select id, case when id > 0 then '{1}' end from {0}",
        "insert or ignore into status values (0, ''), (1, '{1}')",
        "merge into status using {0} s on status.id = s.id when not matched then insert values (s.id, '{1}')",
    ],
)
def test_inserts_of_different_constants_need_an_order(on, graph, insert):
    bench = prepare(on("duckdb"))
    bench.query("create table status (id int primary key, source text)")
    graph.write(a=insert.format("orders", "open"), b=insert.format("customers", "open")).edges()
    graph.write(b=insert.format("customers", "closed"))
    assert "To run b before a, if the row of b is right for a key that both have" in graph.refusal()
    graph.write(a="-- loadplan: {needs: [b]}\n" + insert.format("orders", "open")).run()
    assert bench.column("select source from status where id = 1") == ["closed"]


def test_a_constant_in_a_hub_that_is_no_record_source_needs_an_order(on, graph):
    prepare(on("sqlite")).query("create table hub (id int primary key, is_active int, rsrc text)")
    insert = "insert or ignore into hub select id, {1}, '{0}' from {0}"
    graph.write(a=insert.format("orders", 1), b=insert.format("customers", 1)).edges()
    assert "their other columns may differ" in graph.write(b=insert.format("customers", 0)).refusal()


@pytest.mark.parametrize("columns", ["*", "id, name"])
def test_two_sources_of_the_same_columns_need_an_order(on, graph, columns):
    bench = prepare(on("sqlite"))
    bench.query("create table leads as select 1 as id, 'Anne' as name")
    insert = f"insert or ignore into dim select {columns} from"
    assert "their other columns may differ" in graph.write(a=f"{insert} leads", b=f"{insert} customers").refusal()
    graph.write(a=f"-- loadplan: {{needs: [b]}}\n{insert} leads").run()
    assert bench.column("select name from dim") == ["Ann"]


@pytest.mark.parametrize(
    "query",
    [
        "select hk, id, load_date, record_source from {}",
        "select md5(id || '|' || part), id, part, '{0}' from {0}",
        "select id, part, now(), '{0}' from {0} s where not exists (from known where id = s.id and part = s.part)",
    ],
)
def test_keys_with_a_load_date_and_a_source_commute(on, graph, query):
    bench = on("duckdb")
    row = "select md5('{0}') as hk, {0} as id, 'x' as part, now() as load_date, 'y' as record_source"
    bench.query(f"create table crm as {row.format(1)}", f"create table erp as {row.format(2)}")
    bench.query("create table known (id text primary key, part text, c text, rsrc text)")
    graph.write(**{name: f"insert or ignore into known {query.format(name)}" for name in ("crm", "erp")}).run()
    assert bench.column("select count(*) from known") == [2]
