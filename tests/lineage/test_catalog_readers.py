"""A script that reads the catalog sees what all the others have done."""

import pytest

LOAD = "insert into fact select * from landing"


def prepare(bench):
    bench.query("create table landing as select 1 as i union all select 2", "create table fact as select 0 as i")
    bench.query("create table rep (s int)", "create table mart (s int)", "analyze")
    return bench


@pytest.mark.parametrize("analyze", ["analyze", "analyze fact"])
@pytest.mark.parametrize(
    ("database", "count"),
    [
        ("sqlite", "cast(stat as int) from sqlite_stat1 where tbl = 'fact'"),
        ("duckdb", "estimated_size from duckdb_tables() where table_name = 'fact'"),
        ("postgresql", "reltuples from pg_class where oid = 'fact'::regclass"),
    ],
)
def test_stored_statistics_follow_the_load_and_analyze(on, graph, database, count, analyze):
    bench = prepare(on(database))
    graph.write(load=LOAD, stats=analyze, counts=f"insert into rep select {count}")
    assert {"load>stats", "stats>counts"} <= graph.write(copy="insert into mart select * from rep").edges()
    graph.run()
    assert bench.column("select s from mart") == [3]


def test_a_load_that_tests_for_a_table_keeps_its_place(on, graph):
    bench = prepare(on("sqlite"))
    graph.write(load=f"{LOAD} where exists (select 1 from sqlite_master where name = 'landing')", stats="analyze")
    assert graph.write(other="insert into rep values (1)").edges() == {"load>stats", "other>stats"}
    graph.run()
    assert bench.column("select count(*) from fact") == [3]
