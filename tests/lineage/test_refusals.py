"""Where the order cannot be told, the error shows a line, and that line settles it."""

import pytest

T, FILL = "create table t (i int)", "insert into t values (1)"
RIVALS = [
    (FILL, "update t set i = 2"),
    (FILL, "delete from t where i = 1"),
    (FILL, "with x as (delete from t returning i) insert into u table x"),
    (FILL, "insert into u table t; truncate t"),
    (FILL, "delete from v"),
    (f"delete from t; {FILL}", f"truncate t; {FILL}"),
    ("create table t as select 1", "create table t as select 2"),
    ("create table t as select 1", "truncate t"),
    ("create table t as select 1", "drop table t"),
]


@pytest.mark.parametrize(("a", "b"), RIVALS)
def test_writers_whose_order_matters(on, graph, a, b):
    on("duckdb")
    graph.write(a=a, b=b, view="create view v as from t where i > 5").plan("[a, b]")
    assert "so their order matters, but nothing tells it" in graph.obey()
    assert graph.edges() in ({"a>b"}, {"b>a"})


@pytest.mark.parametrize(("a", "b"), RIVALS)
def test_an_ignored_table_orders_nothing(on, graph, a, b):
    on("duckdb")
    graph.write(a=a, b=b, view="create view v as from t").plan("[a, b]", "ignore_tables: [T]")
    assert graph.edges() <= {"a>b"}  # its creator


def test_an_ignored_table_is_still_created_first(warehouse, graph):
    graph.write(z=f"{T}; {FILL}", a="update t set i = 2", b="update t set i = 2").plan(more="ignore_tables: [t]")
    assert graph.edges() == {"z>a", "z>b"}
    graph.run()


def test_a_schema_that_one_script_drops_and_another_creates(on, graph):
    on("duckdb")
    assert "the schema s" in graph.write(a="drop schema s cascade", b="create schema s").obey()
    assert len(graph.edges()) == 1


def test_an_order_through_other_tables_settles_writers(on, graph):
    on("sqlite")
    graph.write(z=f"{FILL}; create table u (i)", m="create table v as select * from u", a="update t set i = 1 from v")
    assert graph.edges() == {"z>m", "m>a", "z~a"}


def test_each_pair_of_many_writers_is_settled(on, graph):
    on("sqlite")
    graph.write(a=FILL, b="update t set i = 2", c=FILL, d="update t set i = 3")
    for _ in range(5):
        graph.obey()
    assert graph.edges() == {"a>b", "b>c", "a>d", "b>d", "c>d"}


def test_the_line_keeps_the_needs_that_a_script_has(on, graph):
    on("sqlite")
    changes = "-- loadplan: {needs: [z]}\nupdate t set i = 2"
    graph.write(**{"z": "select 1", "a, b": changes, "e": changes})
    assert 'needs: [z, "a, b"]' in graph.obey()
    assert graph.edges() == {"z>a, b", "z>e", "a, b>e"}


@pytest.mark.parametrize("size", [2, 3, 5])
def test_a_cycle(on, graph, size):
    on("sqlite")
    graph.write(**{"abcde"[n]: f"insert into t{n} select * from t{(n + 1) % size}" for n in range(size)})
    assert "a is after b, which writes t1" in graph.obey()
    assert {"a>b", "b>a"} & graph.edges() == {"a>b"}


def test_a_reader_that_alone_creates_its_table_still_waits_for_its_rows(on, graph):
    on("sqlite")
    assert graph.write(a="create table if not exists t (i); select * from t", z=FILL).edges() == {"z>a"}


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [
        ("m.sql", "do $$ begin execute 'insert into ' || 'u table t'; end $$", "it builds SQL as it runs (EXECUTE)"),
        ("m.sql", "call dynamic()", "in dynamic(), it builds SQL"),
        ("m.sql", "call nowhere()", "neither the project nor the database has the procedure nowhere"),
        ("m.sql", 'table "t_${plan_name}"', "a variable is part of a name"),
        ("m.sql", "set search_path = ${plan_name}", "a variable is part of its search path"),
        ("m.sh", "#!/bin/sh\ntrue", "it is a shell script"),
        ("m.py", "def main(): pass", "it is a Python script"),
    ],
)
def test_a_script_whose_tables_cannot_be_seen(on, graph, file, text, reason):
    bench = on("postgresql")
    bench.query("create procedure dynamic() language plpgsql as 'begin execute current_user; end'")
    path = bench.write(f"scenarios/{file}", text)
    assert reason in graph.write(z=T, a="table u").obey()
    path.write_text(path.read_text().replace("TABLE", "T", 1).replace("TABLE", "public.u"))
    assert graph.edges() == {"z>m", "m>a"}


def test_needs_speak_for_their_own_script_only(bench, graph):
    bench.write("scenarios/a.sh", "# loadplan: {needs: [], writes: []}\ntrue")
    bench.write("scenarios/b.sh", "true")
    graph.plan("[{name: s, serial: [{run: a}, {run: b}]}, {name: x, shell: 'true', needs: []}]")
    assert graph.refusal().startswith("scenarios/b.sh:1: cannot tell which tables s uses")
    steps = "{name: s, serial: [{run: a}, {run: b, reads: [], writes: [o.csv]}]}"
    graph.plan(f"[{steps}, {{name: x, shell: 'true', reads: [o.csv], writes: []}}]")
    assert graph.edges() == {"s>x"}


def test_a_step_that_does_not_run_is_not_refused(on, graph):
    on("sqlite").write("scenarios/x.sh", "true")
    graph.write(a=FILL, b="update t set i = 2").plan("[a, {run: b, enabled: false}, {run: x, enabled: false}]")
    assert graph.edges() == {"a~b"}
    graph.plan()
    assert graph.edges(exclude=["b", "x"]) == set()


def test_a_script_that_only_defines_macros_uses_no_table(on, graph):
    bench = on("duckdb")
    bench.write("scenarios/job.sh", "# loadplan: {needs: [macros]}\ntrue")
    assert graph.write(macros="create or replace macro twice(x) as 2 * x").edges() == {"macros>job"}
    graph.run()
    assert bench.column("select twice(2)") == [4]
    assert "cannot tell which tables job uses" in graph.write(report="create table t as select twice(1)").refusal()


def test_a_variable_in_the_body_of_a_macro_is_a_matter_for_its_callers(on, graph):
    bench = on("duckdb")
    bench.query("create table sales as select 1 as i")
    bench.plan("variables: {source: {default: sales}}\nsteps: [{graph: ['*']}]")
    graph.write(macros="create or replace macro rows_in() as table from ${source:name}", other="select * from sales")
    graph.run()
    assert bench.column("from rows_in()") == [1]
    assert "cannot tell which tables report uses" in graph.write(report="create table t as from rows_in()").refusal()
