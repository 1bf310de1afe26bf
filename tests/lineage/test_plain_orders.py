"""Graphs with only one sensible order run with no line added. Their nearest doubtful neighbours still stop."""

import pytest

RESET, COPY = "drop table if exists t; create table t (n int)", "create table m as select * from t"
DECLARES = "-- loadplan: {reads: [], writes: [t]}\n"


def test_check_takes_the_exclusion_that_it_advises(on, graph):
    bench = on("duckdb")
    graph.write(a="create table t (i int)", b="select * from t", odd="frobnicate t")
    assert "--exclude odd" in bench.cli("check", "p", code=2).stderr
    assert "No mistakes" in bench.cli("check", "p", "--exclude", "odd").stdout
    assert "No mistakes" in bench.cli("check", "p", "--select", "a").stdout
    assert "one plan or folder" in bench.cli("check", "--exclude", "odd", code=2).stderr


def test_a_schema_is_reset_before_its_routines_are_defined(on, graph):
    bench = on("postgresql")
    graph.write(
        z="drop schema if exists lay cascade; create schema lay",
        y="create table lay.t (n int)",
        b="create or replace procedure lay.fill() language plpgsql as $$ begin insert into lay.t values (1); end $$",
        a="call lay.fill()",
    )
    for _ in range(2):
        graph.run()
        assert bench.column("select n from lay.t") == [1]


def test_a_table_is_recreated_before_a_dynamic_insert(on, graph):
    bench = on("postgresql")
    fill = "do $$ begin execute format('insert into %I values (1)', 't'); end $$"
    graph.write(z=RESET, b=DECLARES + fill, a=COPY).run()
    assert bench.column("select n from m") == [1]


@pytest.mark.parametrize("more", ["", "execute 'insert into log values (' || 1 || ')';"])
def test_a_table_is_not_recreated_ahead_of_a_dynamic_update(on, graph, more):
    on("postgresql")
    update = f"do $$ begin execute format('update %I set n = 2', 't'); {more} end $$"
    assert "their order matters" in graph.write(z=RESET, b=DECLARES + update, a=COPY).refusal()


def test_the_first_choice_does_not_clear_rows_that_no_step_has_read(on, graph):
    bench = on("postgresql")
    fill = "do $$ declare q text := 'insert into t values (1)'; begin execute q; end $$"
    graph.write(z=RESET, b=DECLARES + fill).obey()
    graph.run()
    assert bench.column("select n from t") == [1]


def test_a_database_is_dropped_unless_another_connection_may_use_it(on, graph):
    bench = on("postgresql")
    graph.write(
        z="drop database if exists scratch with (force); create schema lay", a="create table lay.t as select 1 n"
    )
    graph.run()
    assert bench.column("select n from lay.t") == [1]
    other = bench.url.rpartition("/")[0] + "/scratch"
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}', other: '{other}'}}")
    assert "it drops a database, which another connection" in graph.refusal()


def test_a_table_is_recreated_before_a_script_that_only_shows_it(on, graph):
    on("duckdb")
    graph.write(z=RESET, a="select count(*) from t")
    for _ in range(2):
        graph.run()
    assert graph.write(z="-- loadplan: {readers: before}\n" + RESET).edges() == {"a>z"}


def test_numbers_may_show_a_table_before_it_is_recreated(on, graph):
    on("duckdb")
    assert graph.write(**{"1_look": "select count(*) from t", "2_reset": RESET}).edges() == {"1_look>2_reset"}


@pytest.mark.parametrize("reader", [COPY, "copy t to 'out.csv'", "-- loadplan: {reads: [t], writes: []}\nfrobnicate"])
def test_a_table_is_not_recreated_ahead_of_a_reader_that_may_store_its_rows(on, graph, reader):
    on("duckdb")
    assert "do not tell which goes first" in graph.write(z=RESET, a="select count(*) from t", b=reader).refusal()


def test_a_list_of_codes_that_its_script_shows_is_no_copy(on, graph):
    bench = on("duckdb")
    bench.query("create table src as select 1 id, 'a' code")
    graph.write(
        z="create or replace table codes (code text, lvl int); insert into codes values ('a', 7); select * from codes",
        a="create or replace table m as select s.id, c.lvl from src s join codes c on s.code = c.code",
    ).run()
    assert bench.column("select lvl from m") == [7]
