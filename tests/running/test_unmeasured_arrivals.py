"""A watermark or clean-up step that is corrected, redone or run alone after its loader has finished."""

import pytest
from support.increments import choose

from loadplan import RefusedError

APPEND = "insert into fact select n from src"
ABOVE = APPEND + " where n > (select n from mark)"
MOVE = "update mark set n = (select max(n) from src)"
CLEAR = "delete from src"
PAIRS = [(ABOVE, MOVE), (APPEND, CLEAR), (APPEND + " where loaded = 0", "update src set loaded = 1 where loaded = 0")]
PLAN = "steps: [{run: load}, {run: follow}]"


def shop(on, load, follow, plan=PLAN):
    bench = on("sqlite")
    bench.query("create table src (n int, loaded int default 0)", "create table fact (n int)")
    bench.query("create table mark (n int)", "insert into mark values (0)", "insert into src (n) values (1), (2)")
    bench.write("scenarios/load.sql", load)
    bench.write("scenarios/follow.sql", follow)
    bench.plan(plan)
    return bench


def arrive(bench):
    bench.query("insert into src (n) values (3), (4)")


def loaded_after_next_run(bench):
    assert bench.run().status == "done"
    return bench.column("select n from fact order by n")


def reload(bench, report):
    assert "fact what load added" in report.step("follow").error
    assert "loadplan restart 1 --redo load " in report.step("follow").error
    bench.query("delete from fact")
    assert bench.project.restart(1, redo=["load"], force=True).status == "done"


@pytest.mark.parametrize(
    ("load", "wrong", "right"),
    [
        (ABOVE, MOVE.replace("max(n)", "max(typo)"), MOVE),
        (ABOVE, MOVE.replace("src", "typo"), MOVE),
        (APPEND, "delete from typo", CLEAR),
        (APPEND, CLEAR + " where n > typo()", CLEAR + " where n > 2"),
    ],
)
def test_a_corrected_step_does_not_take_new_rows(on, load, wrong, right):
    bench = shop(on, load, wrong)
    assert bench.run().status == "error"
    arrive(bench)
    bench.write("scenarios/follow.sql", right)
    reload(bench, bench.project.restart(1))
    assert bench.column("select n from fact order by n") == [1, 2, 3, 4]


def test_a_corrected_refresh_does_not_pass_new_rows(on):
    plan = """
variables: {loaded_to: {type: number, default: 0, keep: latest, refresh: select max(typo) from src}}
steps: [{run: load}, {name: follow, refresh: [loaded_to], serial: []}]
"""
    bench = shop(on, APPEND + " where n > ${loaded_to}", "select 1", plan)
    assert bench.run().status == "error"
    arrive(bench)
    bench.plan(plan.replace("typo", "n"))
    reload(bench, bench.project.restart(1))
    assert loaded_after_next_run(bench) == [1, 2, 3, 4]


def test_an_unchanged_row_count_lets_a_corrected_watermark_move(on):
    bench = shop(on, ABOVE, MOVE.replace("max(n)", "max(typo)"))
    bench.run()
    bench.write("scenarios/follow.sql", MOVE)
    assert bench.project.restart(1).status == "done"
    assert loaded_after_next_run(bench) == [1, 2]


def test_force_goes_on_without_a_reading(on):
    bench = shop(on, APPEND, "delete from typo")
    bench.run()
    bench.write("scenarios/follow.sql", CLEAR)
    error = bench.project.restart(1).step("follow").error
    assert "cannot tell whether rows have arrived" in error
    summary = bench.start("status", "1").communicate()[0]
    assert "restart 1 --force" in summary
    assert "To go on" not in summary
    choose(bench, error, "run this step as it is")
    assert loaded_after_next_run(bench) == [1, 2]


@pytest.mark.parametrize(("load", "follow"), PAIRS)
def test_a_redone_step_does_not_take_new_rows(on, load, follow):
    bench = shop(on, load, follow)
    bench.run()
    assert bench.project.restart(1, redo=["follow"], force=True).status == "done"
    arrive(bench)
    error = bench.project.restart(1, redo=["follow"], force=True).step("follow").error
    assert "keep the rows that are loaded" in error
    choose(bench, error, "run load again")
    assert loaded_after_next_run(bench) == [1, 2, 3, 4]


@pytest.mark.parametrize(("load", "follow"), PAIRS)
def test_the_step_does_not_run_without_its_loader(on, load, follow):
    check = "{name: check, shell: test -e fixed, reads: [], writes: []}"
    bench = shop(on, load, follow, f"steps: [{{run: load}}, {check}, {{run: follow}}]")
    bench.run()
    arrive(bench)
    bench.write("fixed", "")
    with pytest.raises(RefusedError, match="loadplan restart 1 "):
        bench.project.run("follow")
    reload(bench, bench.project.restart(1))
    assert loaded_after_next_run(bench) == [1, 2, 3, 4]


def test_a_watermark_from_the_target_may_move_alone(on):
    bench = shop(on, ABOVE, MOVE.replace("src", "typo"))
    bench.run()
    arrive(bench)
    bench.write("scenarios/follow.sql", MOVE.replace("src", "fact"))
    assert bench.project.run("follow").status == "done"
    bench.project.mark_done(1, "follow")
    assert bench.project.restart(1).status == "done"
    assert loaded_after_next_run(bench) == [1, 2, 3, 4]
