"""Scripts on real databases: the edges that they get, and that they then run."""

import random
from string import ascii_lowercase

import pytest

ALL, PG, DUCK, LITE = ("duckdb", "sqlite", "postgresql"), ("postgresql",), ("duckdb",), ("sqlite",)
SCHEMAS = PG + DUCK
T, U = "create table t (i int)", "create table u (i int)"
FILL, COPY = "insert into t values (1)", "create table copied as select * from t"
ADDS = "language plpgsql as $$ begin insert into u select * from t; end $$"
PARTS = [
    f"{T} partition by list (i)",
    "create table t1 partition of t for values in (1)",
    "create table t2 partition of t default",
]
CLEANS = "-- loadplan: {readers: after}\n"
CASES = []


def case(name, dialects, edges, before=(), **scripts):
    """`before` makes what is only in the database."""
    CASES.extend(pytest.param(each, before, scripts, {*edges.split()}, id=f"{name}-{each}") for each in dialects)


case("statements", ALL, "z>a z>b", z=f"{T}; {FILL}; {U}", a=COPY, b="select 1; select * from u")
case(
    "cte",
    ALL,
    "z>b",
    z=T,
    a="with t as (select 1) select * from t",
    b="create table b as select * from (with t as (select 1) select * from t) x where exists (select * from t)",
)
case("qualified cte", SCHEMAS, "z>a", z="create schema s; create table s.t (i int)", a="with t as (table s.t) table t")
case("letter case", ALL, "z>a", z="CREATE TABLE T (i int)", a='select * from "t"')
case("quoted case", PG, "y>a z>b", y='create table "T" (i int)', z=T, a='table "T"', b="table T")
case("quoted case", DUCK + LITE, "z>a", z='create table "T" (i int)', a=COPY)
case("schemas", SCHEMAS, "y>b z>a", ["create schema s"], y="create table s.t (i int)", z=T, a=COPY, b="table s.t")
case("default schema", PG, "z>a", z="create table public.t (i int)", a=COPY)
case("default schema", DUCK + LITE, "z>a", z="create table main.t (i int)", a=COPY)
case(
    "search path",
    SCHEMAS,
    "z>a",
    ["create schema s", "create schema r"],
    z="create table s.t (i int)",
    y=T,
    a="set search_path = 'r'; set search_path = 's'; select * from t",
)
case(
    "new schema on the path",
    PG,
    "z>m m>a z>a",
    z="create schema s",
    m=f"set search_path = s, public; {T}",
    a="table s.t",
)
case("temporary", ALL, "", z=T, a=f"create temp table t (i int); {FILL}; {COPY}", b="create temp table t (i int)")
case("temporary copy", ALL, "z>a", [T], z=FILL, a="create temp table t as select * from t; select * from t")
case(
    "view past a temporary",
    PG,
    "y>a z>a z>y",
    [T],
    z=FILL,
    y="create view v as table t",
    a="create temp table t (); table v",
)
case(
    "stored views",
    ALL,
    "z>a",
    [T, "create view v as select * from t", "create view w as select * from v"],
    z=FILL,
    a="select * from w",
)
case("view in a script", ALL, "z>v v>a z>a", z=T, v="create view v as select * from t", a="select * from v")
case(
    "replaced view",
    SCHEMAS,
    "y>v v>a y>a",
    [T, U, "create view v as select * from t"],
    z=FILL,
    y="insert into u values (1)",
    v="create or replace view v as select * from u",
    a="select * from v",
)
case("write to a view", PG, "z>a", [T, "create view v as table t"], z="insert into v values (1)", a=COPY)
case("stored macro", DUCK, "z>a", [T, "create macro m() as table from t"], z=FILL, a="from m()")
case("macro", DUCK, "z>m z>a m>a", z=T, m="create macro m() as (select max(i) from t)", a="select m()")
case(
    "trigger",
    LITE,
    "z>a",
    [T, U, "create trigger x after insert on t begin insert into u values (new.i); end"],
    z=FILL,
    a="select * from u",
)
case(
    "trigger",
    PG,
    "z>a",
    [
        T,
        U,
        "create function f() returns trigger language plpgsql as 'begin insert into u values (1); return new; end'",
        "create trigger x after insert on t for each row execute function f()",
    ],
    z=FILL,
    a="table u",
)
case("rule", PG, "z>a", [T, U, "create rule r as on insert to t do insert into u values (1)"], z=FILL, a="table u")
KEYS = ["create table t (i int primary key)", "create table u (i int references t (i))"]
case("stored foreign key", ALL, "z>a", KEYS, z=FILL, a="insert into u values (1)")
GRANDCHILD = [KEYS[0], "create table u (i int primary key references t)", "create table v (i int references u)"]
case("truncate cascade", PG, "z>a", GRANDCHILD, z=f"{CLEANS}truncate t cascade", a="table v")
case("foreign key", ALL, "z>a", z=KEYS[0], a=KEYS[1])
case("into a partition", PG, "z>a", PARTS, z="insert into t1 values (1)", a=COPY, b="table t2")
case("into its table", PG, "z>a", PARTS, z=FILL, a="table t1")
case("emptied partition", PG, "z>a", PARTS, z="truncate t1", a=FILL)
case(
    "emptied partitions",
    PG,
    "z>a z>b",
    PARTS,
    z="truncate t",
    a="insert into t1 values (1)",
    b="insert into t2 values (2)",
)
case(
    "refresh",
    PG,
    "z>m m>a",
    [T, "create materialized view m as table t"],
    z=FILL,
    m="refresh materialized view m",
    a="table m",
)
case("create, refresh", PG, "z>a", z="create materialized view m as select 1", a="refresh materialized view m")
case(
    "attached",
    DUCK + LITE,
    "z>a",
    z="attach 'other.db' as x; create table x.t (i int)",
    y=T,
    a="attach 'other.db' as y; select * from y.t",
)
case(
    "files",
    DUCK,
    "z>a z>b z>c",
    z="copy (select 1 as i) to 'o1.csv'",
    y="copy (select 1 as i) to 'other.parquet'",
    a="from './o1.csv'",
    b="from read_csv('o*.csv')",
    c="from read_csv('o' || 1 || '.csv')",
)
case("folder", DUCK, "z>a", z="copy (select 1 i, 2 j) to 'o' (format csv, partition_by i)", a="from 'o/*/*.csv'")
case("copy to", SCHEMAS, "z>m m>a", [T, U], z=FILL, m="\\copy t to 'o.csv'", a="\\copy u from 'o.csv'")
case("delete in a cte", PG, "z>a", [T], z=f"{CLEANS}with x as (delete from t where i = 1 returning i) table x", a=COPY)
case(
    "rename",
    ALL,
    "z>m m>a",
    [T],
    z="create table fresh as select 1 as i",
    m="-- loadplan: {needs: [z]}\ndrop table t; alter table fresh rename to t",
    a=COPY,
)
case("index", ALL, "z>m z>a", [T], z=FILL, m="create index x on t (i)", a=COPY)
case("creator first", ALL, "z>m m>a z>a z>b a>b", z=T, m="delete from t", a=FILL, b=COPY)
case("appenders", ALL, "z>a z>b a~b", z=T, a=FILL, b=FILL)
ENSURE = "create table if not exists t (i int)"
case("ensuring appender", ALL, "z>a", z=f"{ENSURE}; {FILL}", a=FILL)
case("ensuring reader", ALL, "z>a", z=f"{ENSURE}; {FILL}", a=f"{ENSURE}; {COPY}")
case("ensured with its index", ALL, "z>a", z=f"{ENSURE}; create index if not exists x on t (i)", a=FILL)
case("reads what it writes", ALL, "z>a", z=T, a="insert into t select i + 1 from t")
case("stored procedure", PG, "z>m m>a", [T, U, f"create procedure p() {ADDS}"], z=FILL, m="call p()", a="table u")
case(
    "nested routines",
    PG,
    "z>m m>a",
    [T, U, f"create function f() returns void {ADDS}", "create procedure p() language sql as 'select f()'"],
    z=FILL,
    m="do $$ begin call p(); end $$",
    a="table u",
)
case("procedure", PG, "y>m z>m m>a", [T, U], z=FILL, y=f"create procedure p() {ADDS}", m="call p()", a="table u")
case(
    "recursion",
    PG,
    "z>a",
    [T, f"create procedure p(n int) language plpgsql as 'begin {FILL}; if n > 0 then call p(n - 1); end if; end'"],
    z="call p(1)",
    a=COPY,
)
case(
    "overloads",
    PG,
    "y>m m>a",
    [T, U, f"create procedure p() {ADDS}", "create procedure p(n int) language sql as 'select 1'"],
    y="create or replace procedure p(n int) language sql as 'select 2'",
    m="call p()",
    a="table u",
)
case("type", SCHEMAS, "z>a", z="create type mood as enum ('x')", a="create table t (m mood)")
case(
    "schema dropped",
    SCHEMAS,
    "z>m z>a m>a",
    z="drop schema if exists s cascade",
    m="create schema if not exists s",
    a="create table s.t (i int)",
)


@pytest.mark.parametrize(("dialect", "before", "scripts", "edges"), CASES)
def test_order(on, graph, dialect, before, scripts, edges):
    bench = on(dialect)
    if before:
        bench.query(*before)
    assert graph.write(**scripts).edges() == edges
    graph.run()


def test_a_logical_schema_is_its_physical_one(on, graph):
    on("duckdb", "schemas: {x: s}\ncontexts: {prod: {schemas: {x: r}}}")
    graph.write(z="create table ${schema.x}.t (i int)", a="from s.t", b="from r.t")
    assert graph.edges() == {"z>a"}
    assert graph.edges(context="prod") == {"z>b"}


@pytest.mark.parametrize(
    ("dialect", "other"),
    [
        ("duckdb", "{url: 'URL', on_connect: use s}"),
        ("postgresql", "{url: 'URL', on_connect: set search_path = s}"),
        ("postgresql", "URL?options=-csearch_path%3Ds"),
    ],
)
def test_two_connections_to_one_database_have_their_own_search_paths(on, graph, dialect, other):
    bench = on(dialect)
    bench.query("create schema s")
    bench.configure(f"  other: {other.replace('URL', bench.url)}\n#")
    graph.write(z="create table s.t (i int)", y=T, a=f"-- loadplan: {{connection: other}}\n{COPY}")
    assert graph.edges() == {"z>a"}
    graph.run()


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_another_database_is_the_same_only_where_it_is_attached(on, graph, dialect):
    on(dialect, f"  other: {dialect}:///other.db\n#")
    graph.write(z=f"-- loadplan: {{connection: other}}\n{T}", a=COPY, b="attach 'other.db' as o; select * from o.t")
    assert graph.edges() == {"z>b"}


def test_definitions_outside_the_graph_count(on, graph):
    bench = on("postgresql")
    graph.write(
        tables=f"create schema s; create table s.t (i int); {U}",
        views="create view v as table s.t",
        z="insert into s.t values (1)",
        a="insert into u table v",
        b=f"set search_path = public, s; {COPY}",
    )
    bench.plan("steps: [{run: tables}, {run: views}, {graph: [a, b, z]}]")
    assert graph.edges() == {"z>a", "z>b"}
    graph.run()
    assert bench.query("select * from u, copied") == [(1, 1)]


def test_a_table_made_out_of_sight_may_be_anywhere_on_the_search_path(on, graph):
    on("postgresql").query("create schema s")
    assert graph.write(z="insert into s.t values (1)", a=f"set search_path = public, s; {COPY}").edges() == {"z>a"}


READS = [
    "select count(*) from {t}",
    "select count(*) from (select 1) x, {t} as t0",
    "select count(*) from (select 1 as k) x left join {t} on true",
    "select count(*) from (select 1) x where exists (select * from {t})",
    "with {other} as (select * from {t}) select count(*) from {other}",
    "select count(*) /* from {other} */ from {t} where 'from {other}' <> ''",
    "select count(*) from (values ('a', 'b'), ('{other}', 'c')) x, {t}",
]
WRITES = [
    "create table {t} as select {value} as n",
    "drop table if exists {t}; create table {t} (n int); insert into {t} select {value}",
    "create table if not exists {t} (n int); delete from {t}; insert into {t} (n) values ({value})",
    "create temp table work as select {value} as n; create table {t} as select * from work",
    "create table draft{i} as select {value} as n; alter table draft{i} rename to t{i}",
    "create table {t} as select 0 as n; update {t} set n = {value}",
]


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_get_exactly_their_edges(warehouse, graph, seed):
    chance, size = random.Random(seed), 25
    names, edges, counts = [f"s_x{c}" for c in chance.sample(ascii_lowercase, size)], set(), []
    schema = "public" if warehouse.dialect == "postgresql" else "main"

    def spelled(i):
        return chance.choice(["t{}", "T{}", '"t{}"', schema + ".t{}"]).format(i)

    for i in range(size):
        sources = chance.sample(range(i), min(i, chance.randrange(4)))
        others = [f"t{n}" for n in range(size) if n not in sources]
        reads = [f"({chance.choice(READS).format(t=spelled(n), other=chance.choice(others))})" for n in sources]
        graph.write(**{names[i]: chance.choice(WRITES).format(i=i, t=spelled(i), value=" + ".join(["0", *reads]))})
        edges |= {f"{names[n]}>{names[i]}" for n in sources}
        counts.append(sum(2 if "values" in read else 1 for read in reads))
    assert graph.edges() == edges
    graph.run()
    assert list(warehouse.query("select " + ", ".join(f"(select n from t{i})" for i in range(size)))[0]) == counts
