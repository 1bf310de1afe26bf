"""A script that computes a load's input from that load's own target."""

import pytest

ABOVE = "select id from source where id > (select id from mark)"
LOAD = f"insert into target {ABOVE}"
HIGHEST = "select coalesce(max(id), 0) as id from target"
MARK = f"delete from mark; insert into mark {HIGHEST}"
KINDS = [
    (MARK, LOAD),
    (f"update mark set id = ({HIGHEST})", LOAD),
    (f"drop table mark; create table mark as {HIGHEST}", LOAD),
    ("delete from mark; insert into mark select id from target", LOAD.replace(">", "not in")),
    (MARK, "insert into target select m.id + 1 from source s, mark m where s.id not in (select id from target)"),
]


def prepare(bench, mark):
    bench.query(*(f"create table {name} (id int)" for name in ("source", "stage", "target", "mark")))
    bench.query("insert into source values (1), (2), (3)", "insert into target values (1), (2)")
    bench.query("insert into mark values (1)" if mark == "stale" else "insert into mark values (2), (1)")
    return bench


def two_nights(bench, graph):
    graph.run()
    bench.query("insert into source values (4)")
    graph.run()
    return sorted(bench.column("select id from target"))


@pytest.mark.parametrize(("mark", "load"), KINDS)
def test_the_first_choice_computes_the_input_before_the_load(on, graph, mark, load):
    bench = prepare(on("sqlite"), "stale")
    assert "{readers: after}' at the top of scenarios/z.sql" in graph.write(z=mark, a=load).obey()
    assert two_nights(bench, graph) == [1, 2, 3, 4]


@pytest.mark.parametrize(("side", "stored", "last"), [("after", "stale", 3), ("before", "current", 4)])
@pytest.mark.parametrize("is_staged", [False, True])
def test_both_answers_work(on, graph, side, stored, last, is_staged):
    bench = prepare(on("sqlite"), stored)
    graph.write(mark=MARK, load=LOAD)
    if is_staged:
        graph.write(
            stage=f"delete from stage; insert into stage {ABOVE}", load="insert into target select * from stage"
        )
    assert "do not tell which goes first" in graph.refusal()
    graph.write(mark=f"-- loadplan: {{readers: {side}}}\n{MARK}")
    assert (two_nights(bench, graph), bench.column("select id from mark")) == ([1, 2, 3, 4], [last])


@pytest.mark.parametrize(("side", "stored"), [("after", "stale"), ("before", "current")])
def test_a_replaced_table(on, graph, side, stored):
    bench = prepare(on("duckdb"), stored)
    mark = f"create or replace table mark as {HIGHEST}"
    graph.write(mark=mark, load=LOAD.replace("id from mark", "max(id) from mark"))
    assert "do not tell which goes first" in graph.refusal()
    graph.write(mark=f"-- loadplan: {{readers: {side}}}\n{mark}")
    assert two_nights(bench, graph) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("scripts", "stored"),
    [
        ({"1_mark": MARK, "2_load": LOAD}, "stale"),
        ({"2_mark": MARK, "1_load": LOAD}, "current"),
        ({"mark": MARK, "load": f"-- loadplan: {{needs: [mark]}}\n{LOAD}"}, "stale"),
        ({"mark": f"-- loadplan: {{needs: [load]}}\n{MARK}", "load": LOAD}, "current"),
    ],
)
def test_numbers_and_needs_decide(on, graph, scripts, stored):
    bench = prepare(on("sqlite"), stored)
    assert two_nights(bench, graph.write(**scripts)) == [1, 2, 3, 4]


def test_a_step_in_between_goes_before_the_load_only_by_needs(on, graph):
    bench = prepare(on("sqlite"), "stale")
    graph.write(
        load=LOAD, top="delete from stage; insert into stage select * from target", mark=MARK.replace("target", "stage")
    )
    assert "do not tell which goes first" in graph.refusal()
    graph.write(mark=f"-- loadplan: {{readers: after}}\n{MARK.replace('target', 'stage')}")
    assert "in a cycle" in graph.refusal()
    graph.write(load=f"-- loadplan: {{needs: [top]}}\n{LOAD}")
    assert two_nights(bench, graph) == [1, 2, 3, 4]


def test_known_rows_may_be_deleted_before_the_load(on, graph):
    bench = prepare(on("sqlite"), "stale")
    graph.write(a="insert into target select * from source", z="delete from source where id in (select id from target)")
    graph.obey()
    assert two_nights(bench, graph) == [1, 2, 3, 4]
