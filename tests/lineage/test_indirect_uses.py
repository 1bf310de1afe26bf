"""Tables and sequences that a script uses without naming them. The names of the scripts suggest the wrong order."""

import pytest

TABLE = "create table t (x int)"
FILL = "insert into t values (1), (2)"
COUNT = "create table o as select count(*) as n from t"
COUNTS = "returns bigint immutable language sql as 'select count(*) from public.t'"
LONG = "a" * 70

# What the database holds, the script that must go first, the one that must go second, and what it then puts in o.n.
POSTGRESQL = {
    "setval": ("create sequence s", "select setval('s', 100)", "create table o as select nextval('s') n", 101),
    "a serial column": (
        "create table o (y int, n serial)",
        "alter sequence o_n_seq restart with 7",
        "insert into o (y) values (1)",
        7,
    ),
    "an identity column": (
        "create table o (y int, n int generated always as identity)",
        "select setval(pg_get_serial_sequence('o', 'n'), 6)",
        "insert into o values (1)",
        7,
    ),
    "a sequence set from the numbers that were loaded": (
        "create table t (x serial); create table o (n int)",
        FILL,
        "insert into o select setval('t_x_seq', max(x)) from t",
        2,
    ),
    "a capital umlaut": (
        "create table UMSÄTZE (x int); create view t as table UMSÄTZE",
        "insert into UMSÄTZE values (1)",
        COUNT,
        1,
    ),
    "a long name": (
        f"create table {LONG} (x int); create view t as table {LONG}",
        f"insert into {LONG} values (1)",
        COUNT,
        1,
    ),
    "a default": (
        f"{TABLE}; create function f() {COUNTS}; create table o (y int, n bigint default f())",
        FILL,
        "insert into o (y) values (1)",
        2,
    ),
    "a generated column": (
        f"{TABLE}; create function f(int) {COUNTS}; create table o (y int, n bigint generated always as (f(y)) stored)",
        FILL,
        "insert into o values (1)",
        2,
    ),
    "a domain's check": (
        f"{TABLE}; create function f(int) {COUNTS}; create domain d int check (f(value) > 0); create table o (n d)",
        FILL,
        "insert into o values (1)",
        1,
    ),
    "an operator": (
        f"{TABLE}; create function f(int, int) {COUNTS};"
        "create operator ### (leftarg = int, rightarg = int, function = f)",
        FILL,
        "create table o as select 1 ### 1 as n",
        2,
    ),
    "an aggregate": (
        f"{TABLE}; create function f(bigint, int) {COUNTS}; create aggregate a(int) (sfunc = f, stype = bigint)",
        FILL,
        "create table o as select a(1) n",
        2,
    ),
    "a cast": (
        f"{TABLE}; create type e as enum ('a'); create function f(e) {COUNTS};"
        "create cast (e as bigint) with function f",
        FILL,
        "create table o as select 'a'::e::bigint n",
        2,
    ),
    "a function written as a column": (
        f"{TABLE}; create table d as select 1 y; create function f(d) {COUNTS}",
        FILL,
        "create table o as select d.f n from d",
        2,
    ),
    "an overload in a later schema": (
        f"{TABLE}; create schema s; create function s.f(text) returns int return 0; create function f(int) {COUNTS}",
        FILL,
        "set search_path = s, public; create table public.o as select f(1) n",
        2,
    ),
    "a renamed function": (
        "create function f() returns int return 1; create function g() returns int return 2",
        "drop function f; alter function g rename to f",
        "create table o as select f() n",
        2,
    ),
    "a policy": (
        f"{TABLE}; create table d as select 1 y; alter table d enable row level security;"
        "create policy p on d using (y in (select x from t)); create role policy_reader;"
        "grant select on d, t to policy_reader; grant create on schema public to policy_reader",
        FILL,
        "set role policy_reader; create table o as select count(*) n from d; reset role",
        1,
    ),
    "inherit": (f"{TABLE}; create table k as select 1 x", "alter table k inherit t", COUNT, 1),
    "attach": (
        f"{TABLE} partition by list (x); create table k as select 1 x",
        "alter table t attach partition k default",
        COUNT,
        1,
    ),
    "on commit drop": (TABLE, FILL, f"begin; create temp table t (x int) on commit drop; commit; {COUNT}", 2),
    "set local": (f"{TABLE}; create schema s", FILL, f"begin; set local search_path = s; commit; {COUNT}", 2),
}
SEQUENCE_DEFAULT = "create sequence s; create table o (y int, n int default nextval({}))"
CASES = {
    **{name: ("postgresql", *case) for name, case in POSTGRESQL.items()},
    "a sequence on MariaDB": ("mariadb", SEQUENCE_DEFAULT.format("s"), "do setval(s, 6)", "insert o (y) values (1)", 7),
    "a macro called on a column": (
        "duckdb",
        f"{TABLE}; create macro m(y) as (select count(*) from t)",
        FILL,
        "create table o as select y.m() n from (select 1 y)",
        2,
    ),
}


@pytest.mark.parametrize(("dialect", "held", "first", "second", "expected"), CASES.values(), ids=CASES)
def test_the_order_is_found(graph, on, dialect, held, first, second, expected):
    on(dialect)
    graph.bench.query(*held.split(";"))
    graph.write(z=first, a=second)
    assert graph.edges() == {"z>a"}
    graph.run()
    assert graph.bench.column("select n from o") == [expected]


def with_foreign_key(bench, action):
    bench.query(
        "create table p (id int primary key, name text)",
        f"create table t (x int, foreign key (x) references p (id) {action})",
        "insert into p values (1, 'a'), (2, 'b')",
        FILL,
    )


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql", "mariadb"])
@pytest.mark.parametrize(
    ("action", "write"),
    [("on delete cascade", "delete from p where id = 1"), ("on update set null", "update p set id = 3 where id = 1")],
)
def test_a_foreign_keys_action_is_a_write(graph, on, dialect, action, write):
    on(dialect)
    with_foreign_key(graph.bench, action)
    enforce = "pragma foreign_keys = on;" if dialect == "sqlite" else ""
    graph.write(z=f"-- loadplan: {{readers: after}}\n{enforce}{write}", a=COUNT.replace("*", "x"))
    assert graph.edges() == {"z>a"}
    graph.run()
    assert graph.bench.column("select n from o") == [1]


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql", "mariadb"])
def test_a_write_that_sets_off_no_action_or_trigger_gives_no_order(graph, on, dialect):
    on(dialect)
    with_foreign_key(graph.bench, "on delete cascade on update cascade")
    if dialect == "postgresql":
        graph.bench.query("create function f() returns trigger language plpgsql as 'begin delete from t; end'")
    body = "execute function f()" if dialect == "postgresql" else "begin delete from t; end"
    graph.bench.query(f"create trigger g after delete on p for each row {body}")
    assert graph.write(z="update p set name = 'c'; insert into p values (3, 'd')", a=COUNT).edges() == set()


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql", "mariadb"])
def test_a_watermark_under_a_stored_view_is_not_advanced_first(graph, on, dialect):
    on(dialect)
    view = "create view fresh as select x from t where x > (select coalesce(max(v), 0) from w)"
    graph.bench.query(TABLE, FILL, "create table w (v int)", "create table o (n int)", view)
    graph.write(a="insert into w select max(x) from t", z="insert into o select x from fresh")
    assert "readers: before" in graph.refusal()


def test_scripts_that_only_draw_from_a_sequence_need_no_order(graph, on):
    on("postgresql")
    graph.bench.query("create sequence s")
    assert graph.write(**{name: f"create table {name} as select nextval('s')" for name in "ab"}).edges() == set()


@pytest.mark.parametrize(
    ("held", "drop"),
    [
        ("create table u (x int); create materialized view t as table u", "drop table u cascade"),
        ("create type e as enum ('a'); create table t (x int, y e)", "drop type e cascade"),
        ("create table u (x int) partition by list (x); create table t partition of u default", "drop table u"),
        (f"{TABLE} partition by list (x); create table u partition of t default", "alter table t detach partition u"),
    ],
)
def test_a_reader_is_ordered_with_a_statement_that_takes_its_table_along(graph, on, held, drop):
    on("postgresql")
    graph.bench.query(held)
    graph.write(z=f"-- loadplan: {{readers: after}}\n{drop}", a=COUNT)
    assert graph.edges() == {"z>a"}


def test_rebuilds_that_drop_each_others_views_keep_their_order(graph, on):
    on("postgresql")
    rebuild = "drop materialized view if exists {0} cascade; create materialized view {0} as {1}"
    graph.write(z=rebuild.format("t", "select 1 n"), a=rebuild.format("o", "table t"))
    for _ in range(2):
        graph.run()
    assert graph.bench.column("select n from o") == [1]


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("\\copy t to program 'cat'", "it copies through a program"),
        ("drop owned by someone", "does not understand the statement that starts with 'drop owned by'"),
    ],
)
def test_what_cannot_be_seen_is_refused(graph, on, sql, reason):
    on("postgresql")
    assert reason in graph.write(a=sql, b="select 1").refusal()
