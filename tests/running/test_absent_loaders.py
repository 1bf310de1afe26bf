"""A watermark or clean-up step in a run that lacks its loader: alone, or after the loader has left the plan."""

import pytest
from support.increments import choose, refusal

APPEND = "insert into fact select n from src"
ABOVE = " where n > (select n from mark)"
PAIRS = [
    (APPEND, "delete from src"),
    (APPEND + ABOVE, "update mark set n = (select max(n) from src)"),
    (APPEND + " where loaded = 0", "update src set loaded = 1 where loaded = 0"),
    (APPEND + " where loaded = 0", "update src set loaded = 1 from mark where loaded = 0"),
]
STAGE = "delete from stage; insert into stage select n from src"
STAGED = [(STAGE + ABOVE, "update mark set n = coalesce((select max(n) from stage), n)"), (STAGE, "delete from src")]
BOTH = "steps: [{run: load}, {run: copy}, {run: follow}]"


def shop(on, load, follow, plan="steps: [{run: load}, {run: follow}]"):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int)" for name in ("fact", "archive", "stage", "mark")))
    bench.query("create table src (n int, loaded int default 0)", "insert into mark values (0)")
    bench.write("scenarios/load.sql", load)
    bench.write("scenarios/copy.sql", load.replace("fact", "archive"))
    bench.write("scenarios/follow.sql", follow)
    bench.plan(plan)
    arrive(bench, 1)
    return bench


def arrive(bench, n):
    bench.query(f"insert into src (n) values ({n})")


def after_next_run(bench, table="fact"):
    assert bench.run().status == "done"
    return bench.column(f"select n from {table} order by n")


@pytest.mark.parametrize(("load", "follow"), PAIRS)
def test_the_step_runs_alone_only_while_nothing_has_arrived(on, load, follow):
    bench = shop(on, load, follow)
    assert bench.run().status == bench.project.run("follow").status == "done"
    arrive(bench, 2)
    report = bench.project.run("follow")
    assert report.return_code == "NEW_ROWS"
    choose(bench, report.step("follow").error, "give up")
    choose(bench, report.step("follow").error, "then load them")
    assert after_next_run(bench) == [1, 2]


@pytest.mark.parametrize(("load", "follow"), PAIRS)
@pytest.mark.parametrize("arrives", [True, False])
def test_the_step_runs_alone_after_its_loader_has(on, load, follow, arrives):
    bench = shop(on, load, follow)
    assert bench.project.run("load").status == "done"
    if arrives:
        arrive(bench, 2)
        error = bench.project.run("follow").step("follow").error
        assert "deleted from fact what load last added" in error
        bench.query("delete from fact")
        choose(bench, error, "give up")
        choose(bench, error, "then load them")
    else:
        assert bench.project.run("follow").status == "done"
        arrive(bench, 2)
    assert after_next_run(bench) == [1, 2]


def test_force_runs_the_step_without_its_loader(on):
    bench = shop(on, *PAIRS[0])
    choose(bench, bench.project.run("follow").step("follow").error, "run this step as it is")
    assert bench.column("select n from src") == []


@pytest.mark.parametrize(("stage", "follow"), STAGED)
@pytest.mark.parametrize("is_loaded", [True, False])
def test_staging_and_the_move_in_two_runs(on, stage, follow, is_loaded):
    bench = shop(on, APPEND.replace("src", "stage"), follow, "steps: [{run: stage}, {run: load}, {run: follow}]")
    bench.write("scenarios/stage.sql", stage)
    assert bench.run().status == "done"
    arrive(bench, 2)
    assert bench.project.run("stage").status == "done"
    if is_loaded:
        assert bench.project.run("load").status == bench.project.run("follow").status == "done"
    else:
        choose(bench, refusal(bench, "follow"), "run all of p")
    assert after_next_run(bench) == [1, 2]


@pytest.mark.parametrize(("load", "follow"), PAIRS)
def test_a_loader_is_not_left_out_for_one_night(on, load, follow):
    bench = shop(on, load, follow, BOTH)
    assert bench.run().status == "done"
    arrive(bench, 2)
    bench.plan(BOTH.replace("{run: copy}, ", ""))
    assert "copy is no longer in p" in refusal(bench)
    bench.plan(BOTH)
    assert after_next_run(bench, "archive") == [1, 2]


def test_a_kept_value_does_not_pass_a_removed_loader(on):
    head = "variables: {upto: {type: number, default: 0, keep: latest, refresh: select max(n) from src}}\n"
    plan = head + BOTH.replace("run: follow", "name: follow, serial: [], refresh: [upto]")
    bench = shop(on, APPEND + " where n > ${upto}", "select 1", plan)
    assert bench.run().status == "done"
    arrive(bench, 2)
    bench.plan(plan.replace("{run: copy}, ", ""))
    assert "copy is no longer in p" in refusal(bench)
    bench.plan(plan)
    assert after_next_run(bench, "archive") == [1, 2]


def test_a_loader_that_is_gone_for_good_is_confirmed_once(on):
    bench = shop(on, *PAIRS[0], BOTH)
    assert bench.run().status == "done"
    bench.plan(BOTH.replace("{run: copy}, ", ""))
    (bench.folder / "scenarios/copy.sql").unlink()
    choose(bench, refusal(bench), "gone for good")
    arrive(bench, 2)
    assert after_next_run(bench) == [1, 2]


def test_a_renamed_and_edited_loader_is_not_taken_for_a_removed_one(on):
    bench = shop(on, *PAIRS[0], BOTH)
    assert bench.run().status == "done"
    bench.write("scenarios/keep.sql", "insert into archive select n + 0 from src")
    bench.plan(BOTH.replace("copy", "keep"))
    arrive(bench, 2)
    assert after_next_run(bench, "archive") == [1, 2]


def test_a_clean_up_alone_does_not_pass_a_removed_loader(on):
    bench = shop(on, APPEND + " where n not in (select n from fact)", "delete from src", BOTH)
    assert bench.run().status == "done"
    arrive(bench, 2)
    bench.plan(BOTH.replace("{run: copy}, ", ""))
    assert bench.project.run("load").status == "done"
    assert "copy is no longer in p" in refusal(bench, "follow")
    bench.plan(BOTH)
    assert after_next_run(bench, "archive") == [1, 2]
