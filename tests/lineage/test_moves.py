"""A reader of two tables does not run between the copy and the deletion of rows that move from one to the other."""

import pytest

from loadplan import InvalidError

BOTH = "select * from fact union all select * from arch"
COPY, PURGE = "insert into arch select * from fact where d < 2", "delete from fact where d < 2"
TOTAL = f"insert into rep select sum(amt) from ({BOTH})"


@pytest.fixture
def bench_with_rows(on):
    bench = on("sqlite")
    bench.query("create table fact as select 10 as amt, 1 as d union all select 20, 2", "create table rep (s int)")
    bench.query("create table arch (amt int, d int)", f"create view everything as {BOTH}")
    return bench


def obey_all(graph):
    for _ in range(4):
        try:
            return graph.edges()
        except InvalidError:
            graph.obey()
    return graph.edges()


@pytest.mark.parametrize("names", [("archive", "purge"), ("01_archive", "02_purge")])
@pytest.mark.parametrize(
    ("copy", "purge", "total"),
    [
        (COPY, PURGE, TOTAL),
        (COPY, PURGE, "insert into rep select sum(amt) from everything"),
        (COPY, PURGE, "insert into rep select (select sum(amt) from fact) + (select total(amt) from arch)"),
        (COPY, PURGE, "insert into rep select sum(amt) + (select total(amt) from arch) from fact"),
        (COPY, "delete from fact where d in (select d from arch)", TOTAL),
        (COPY, f"-- loadplan: {{readers: before}}\n{PURGE}", TOTAL),
        ("insert into arch select * from fact", "delete from fact", TOTAL),
    ],
)
def test_the_first_offers_count_moved_rows_once(bench_with_rows, graph, names, copy, purge, total):
    obey_all(graph.write(**{names[0]: copy, names[1]: purge}, total=total))
    graph.run()
    assert bench_with_rows.column("select s from rep") == [30]


def test_needs_do_not_split_a_move(bench_with_rows, graph):
    graph.write(archive=COPY, total=f"-- loadplan: {{needs: [archive]}}\n{TOTAL}")
    refusal = graph.write(purge=f"-- loadplan: {{needs: [total]}}\n{PURGE}").refusal()
    assert "it would get those rows twice" in refusal
    assert "First remove total from the needs of purge." in refusal


def test_numbers_may_split_a_move(bench_with_rows, graph):
    graph.write(**{"1_archive": COPY, "2_total": TOTAL, "3_purge": PURGE}).run()
    assert bench_with_rows.column("select s from rep") == [40]


@pytest.mark.parametrize(
    ("check", "found"),
    [
        ("select count(*) from fact join arch using (d)", [2]),
        ("select (select count(*) from fact) - (select count(*) from arch)", [0]),
        ("select count(*) from fact union all select count(*) from arch", [2, 2]),
    ],
)
def test_a_check_of_the_copy_runs_in_between(bench_with_rows, graph, check, found):
    graph.write(load="insert into arch select * from fact", clear="-- loadplan: {readers: before}\ndelete from fact")
    graph.write(check=f"-- loadplan: {{needs: [load]}}\ninsert into rep {check}").run()
    assert bench_with_rows.column("select s from rep") == found


@pytest.mark.parametrize(
    "dedupe",
    [
        "delete from arch where rowid not in (select min(rowid) from arch group by d)",
        "delete from arch where exists (select 1 from arch b where b.d = arch.d and b.rowid < arch.rowid)",
        "create temp table t as select distinct * from arch; delete from arch; insert into arch select * from t",
    ],
)
def test_duplicates_are_removed_after_the_load_and_before_the_readers(bench_with_rows, graph, dedupe):
    bench_with_rows.query("insert into fact select * from fact")
    graph.write(load="insert into arch select * from fact", dedupe=dedupe)
    obey_all(graph.write(total="insert into rep select sum(amt) from arch"))
    graph.run()
    assert bench_with_rows.column("select s from rep") == [30]
