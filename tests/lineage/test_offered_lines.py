"""A line or command that an error offers must do what the error says, and no more."""

import pytest

from loadplan import RefusedError


def test_a_readers_line_is_offered_with_the_readers_of_all_its_tables(on, graph):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (i int)" for name in ("landing", "stage", "fact", "mart")))
    graph.write(
        tidy="delete from landing; delete from stage where i < 0",
        load="insert into fact select * from landing",
        report="insert into mart select * from stage",
    )
    refusal = graph.obey()
    assert "tidy empties landing, and load reads it. tidy changes stage, and report reads it." in refusal
    offer = "To run load, report before tidy, if landing gets rows from outside the plan"
    assert f"{offer}: Add the line '-- loadplan: {{readers: before}}'" in refusal
    assert graph.edges() == {"load>tidy", "report>tidy"}


def test_a_merge_that_ran_too_early_is_not_simply_run_again(on, graph):
    bench = on("sqlite")
    bench.query("create table stage as select 1 as i", "create table dimension (i int primary key)")
    graph.write(merge="insert or replace into dimension select i from stage", reload="select * from absent")
    instance = bench.run().instance
    bench.query("create table source as select 2 as i")
    graph.write(reload="delete from stage; insert into stage select * from source")
    with pytest.raises(RefusedError, match="merge changed dimension too early"):
        bench.project.restart(instance, redo=["merge"])
    bench.query("delete from dimension")
    assert bench.project.restart(instance, redo=["merge"], force=True).status == "done"
    assert bench.column("select i from dimension") == [2]


DECLARED = "-- loadplan: {reads: [], writes: [fact]}\n"


@pytest.mark.parametrize(
    ("body", "is_asked"),
    [
        ("execute format('truncate %I', t)", False),
        ("execute 'truncate table ' || quote_ident(t) || ';'", False),
        ("execute concat('delete from ', t, ' where i > 0')", True),
        ("t := 'truncate ' || t; execute t", True),
    ],
)
def test_a_declared_write_that_may_empty_a_table_goes_before_its_load(on, graph, body, is_asked):
    bench = on("postgresql")
    procedure = f"create procedure wipe(t text) language plpgsql as $$begin {body}; end$$"
    bench.query("create table landing as select 1 as i", "create table fact as select 7 as i", procedure)
    graph.write(wipe=f"{DECLARED}call wipe('fact')", load="insert into fact select * from landing")
    if is_asked:
        assert "wipe loads" not in graph.obey()
    graph.run()
    assert bench.column("select i from fact") == [1]


def test_dynamic_sql_that_empties_and_fills_a_table_goes_before_its_reader(on, graph):
    bench = on("postgresql")
    bench.query("create table fact as select 7 as i")
    body = "execute format('truncate %I', 'fact'); execute format('insert into %I values (1)', 'fact')"
    graph.write(load=f"{DECLARED}do $$begin {body}; end$$", copy="create table mart as select * from fact").run()
    assert bench.column("select i from mart") == [1]


def test_rows_that_are_staged_after_the_readers_are_not_cleared_unread(on, graph):
    bench = on("sqlite")
    bench.query("create table source as select 2 as i", "create table stage as select 1 as i", "create table fact (i)")
    graph.write(
        load="insert into fact select * from stage",
        clear="-- loadplan: {readers: before}\ndelete from stage",
        fill="-- loadplan: {needs: [load]}\ninsert into stage select * from source",
    )
    offer = "To run clear before fill, if clear clears or prepares stage for fill"
    assert f"Choose one:\n  {offer}: Change its needs to 'needs: [load, clear]'" in graph.refusal()
    graph.write(fill="-- loadplan: {needs: [load, clear]}\ninsert into stage select * from source")
    assert bench.run().status == "done"
    assert (bench.column("select i from fact"), bench.column("select i from stage")) == ([1], [2])
