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
    assert "To run load, report before tidy: Add the line '-- loadplan: {readers: before}'" in refusal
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


def test_rows_that_are_staged_after_the_readers_are_not_cleared_unread(on, graph):
    bench = on("sqlite")
    bench.query("create table source as select 2 as i", "create table stage as select 1 as i", "create table fact (i)")
    graph.write(
        load="insert into fact select * from stage",
        clear="-- loadplan: {readers: before}\ndelete from stage",
        fill="-- loadplan: {needs: [load]}\ninsert into stage select * from source",
    )
    assert "Choose one:\n  To run clear before fill: Change its needs to 'needs: [load, clear]'" in graph.refusal()
    graph.write(fill="-- loadplan: {needs: [load, clear]}\ninsert into stage select * from source")
    assert bench.run().status == "done"
    assert (bench.column("select i from fact"), bench.column("select i from stage")) == ([1], [2])
