"""Tables that are emptied, filled and read in one run."""

import pytest

CLEAR = "delete from stage"
FILL = "insert into stage select * from source"
LOAD = "insert into fact select * from stage"


def prepare(bench):
    bench.query("create table source as select 2 as i", "create table stage as select 1 as i", "create table fact (i)")
    return bench


def test_the_first_line_offered_keeps_rows_that_came_from_outside(on, graph):
    bench = prepare(on("sqlite"))
    graph.write(clear=CLEAR, fill=FILL, load=LOAD).obey()
    graph.run()
    assert (bench.column("select i from fact order by i"), bench.column("select i from stage")) == ([1, 2], [])


@pytest.mark.parametrize(
    "scripts",
    [
        {"clear": f"-- loadplan: {{readers: after}}\n{CLEAR}", "fill": FILL, "load": LOAD},
        {"clear": CLEAR, "fill": f"-- loadplan: {{needs: [clear]}}\n{FILL}", "load": LOAD},
        {"1_clear": CLEAR, "2_fill": FILL, "3_load": LOAD},
        {"fill": f"{CLEAR}; {FILL}", "load": LOAD},
        {"clear": CLEAR, "fill": FILL, "load": f"delete from fact; {LOAD}"},
    ],
)
def test_the_emptying_goes_first_if_that_is_shown_or_no_reader_keeps_rows(on, graph, scripts):
    bench = prepare(on("sqlite"))
    graph.write(**scripts).run()
    assert bench.column("select i from fact") == [2]


@pytest.mark.parametrize(
    ("scripts", "loaded"),
    [
        ([FILL, LOAD, CLEAR, f"{FILL} union all select 3", LOAD, CLEAR], [1, 2, 2, 3]),
        ([CLEAR, FILL, LOAD, CLEAR, f"{FILL} union all select 3", LOAD], [2, 2, 3]),
        ([f"{CLEAR}; {FILL}", LOAD, f"{CLEAR}; insert into stage values (3)", LOAD], [2, 3]),
    ],
)
def test_numbers_may_use_a_stage_twice(on, graph, scripts, loaded):
    bench = prepare(on("sqlite"))
    graph.write(**{f"{number}_step": text for number, text in enumerate(scripts, 7)}).run()
    assert bench.column("select i from fact order by i") == loaded


def test_numbers_that_clear_rows_unread_are_refused(on, graph):
    prepare(on("sqlite"))
    graph.write(**{f"{number}_step": text for number, text in enumerate([FILL, CLEAR, FILL, LOAD, CLEAR])})
    assert "the numbers put" in graph.refusal()
