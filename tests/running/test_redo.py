"""--redo of an instance after later ones. Following the advice leaves each row once."""

import pytest
from support.increments import choose

from loadplan import RefusedError

STAGE = "delete from stage; insert into stage select n, day from source where "
APPEND = "insert into facts select n, day from stage"
FROM_TARGET = "variables: {lo: {type: number, default: 0, refresh: select max(n) from facts}}\nrefresh: [lo]\n"
KEPT = """variables:
  lo: {type: number, default: 0, keep: latest}
  hi: {type: number, refresh: select max(n) from source}
refresh: [hi]
"""
ADVANCE = ", {name: advance, set: {lo: '${hi}'}, serial: []}"


def three_nights(bench, condition, load=APPEND, head="", tail=""):
    bench.query(*(f"create table {name} (n int, day text)" for name in ("source", "stage", "facts", "copies")))
    bench.query("create table marks as select 0 as hi")
    bench.write("scenarios/stage.sql", STAGE + condition)
    bench.write("scenarios/load.sql", load)
    bench.plan(f"{head}steps: [{{run: stage}}, {{run: load}}{tail}]")
    for number in (1, 2, 3):
        night(bench, number)
    return bench


def night(bench, number):
    bench.query(f"insert into source values ({number}, '2025-01-0{number}')")
    assert bench.project.run("p", variables={"load_date": f"2025-01-0{number}"}).status == "done"


def refused(bench, *redo):
    with pytest.raises(RefusedError) as caught:
        bench.project.restart(2, redo=redo)
    return str(caught.value)


def is_exact_after_next_night(bench):
    night(bench, 4)
    return bench.column("select n from facts order by n") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "plan",
    [
        {"condition": "day = ${load_date}"},
        {"condition": "n > ${lo} and n <= ${hi}", "head": KEPT, "tail": ADVANCE},
        {"condition": "n between ${lo} + 1 and ${hi}", "head": KEPT, "tail": ADVANCE},
    ],
)
def test_a_replaced_stage_is_filled_again_before_force_is_offered(on, plan):
    bench = three_nights(on("sqlite"), **plan)
    first = refused(bench, "load")
    assert "--redo load --redo stage" in first
    assert "--force" not in first
    second = refused(bench, "load", "stage")
    assert "instance 3" not in second.partition(" Also: ")[0]  # its rows need not be deleted
    bench.query("delete from facts where n = 2")
    choose(bench, second, "run it again")
    assert is_exact_after_next_night(bench)


@pytest.mark.parametrize(
    "plan",
    [
        {"condition": "n > ${lo}", "head": FROM_TARGET},
        {"condition": "${lo} < n and n < 100", "head": FROM_TARGET},
        {"condition": "n > (select coalesce(max(n), 0) from facts)"},
    ],
)
def test_without_an_upper_limit_the_rows_of_later_instances_are_named(on, plan):
    bench = three_nights(on("sqlite"), **plan)
    message = refused(bench, "stage")
    assert "added in instance 3. Delete those too" in message
    bench.query("delete from facts where n >= 2")
    choose(bench, message, "run it again")
    assert is_exact_after_next_night(bench)


def test_so_they_are_if_a_watermark_table_is_to_be_restored(on):
    tail = ", {name: move, sql: 'update marks set hi = (select max(n) from stage)'}"
    bench = three_nights(on("sqlite"), "n > (select hi from marks)", tail=tail)
    message = refused(bench, "stage")
    assert "added in instance 3. Delete those too" in message
    bench.query("delete from facts where n >= 2", "update marks set hi = 1")
    choose(bench, message, "restored marks")
    assert is_exact_after_next_night(bench)


def test_an_input_without_a_filter_must_be_the_instances_own(on):
    bench = three_nights(on("sqlite"), "true")
    assert "has the rows of instance 2, and no later ones" in refused(bench, "stage")


def test_every_repeated_append_is_named(on):
    tail = ", {name: copy, sql: insert into copies select * from stage}"
    message = refused(three_nights(on("sqlite"), "day = ${load_date}", tail=tail), "stage")
    assert "load appends to facts" in message
    assert "copy appends to copies" in message


@pytest.mark.parametrize("deleted", ["day = ${load_date}", "n in (select n from stage)"])
def test_a_loader_that_deletes_its_own_rows_first_needs_no_force(on, deleted):
    bench = three_nights(on("sqlite"), "day = ${load_date}", f"delete from facts where {deleted}; {APPEND}")
    assert "--redo load --redo stage" in refused(bench, "load")
    assert bench.project.restart(3, redo=["stage"]).status == "done"
    if "load_date" in deleted:
        assert bench.project.restart(2, redo=["stage"]).status == "done"
    else:  # a later date may have the same keys
        choose(bench, refused(bench, "stage"), "with its own load_date")
    assert is_exact_after_next_night(bench)


def test_a_purge_makes_no_room(on):
    load = f"delete from facts where day < date(${{load_date}}, '-1 year'); {APPEND}"
    assert "may load its rows twice" in refused(three_nights(on("sqlite"), "day = ${load_date}", load), "stage")
