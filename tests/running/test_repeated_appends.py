"""An append whose watermark table was not moved, or whose source was not cleared or reloaded, does not run again."""

import pytest

from loadplan import RefusedError

ABOVE = "select n from source where n > (select hi from marks)"
GATE = "select json(text) from gate"
SCRIPTS = {
    "load": f"insert into facts {ABOVE}",
    "load_new": f"insert into facts {ABOVE} and n not in (select n from facts)",
    "upsert": f"insert or replace into keyed {ABOVE}",
    "stage": f"delete from stage; insert into stage {ABOVE}",
    "append": "insert into facts select n from stage",
    "move": "update marks set hi = (select max(n) from source)",
    "take": "insert into facts select n from land",
    "clear": "delete from land",
    "mart": GATE,
    "other": "select 1",
    "repair": "update marks set hi = (select max(n) from facts)",
}
LOADS = {
    "watermark": ("{run: load}", "move"),
    "staged": ("{run: stage}, {run: append}", "move"),
    "landing": ("{run: take}", "clear"),
}
IGNORED = "steps: [{name: all, on_error: ignore, serial: [%s, {run: mart}, {run: %s}]}]"
TOLERATED = "steps: [{max_errors: 1, parallel: [{name: a, serial: [%s, {run: mart}, {run: %s}]}, {run: other}]}]"
PLAIN = "steps: [%s, {run: mart}, {run: %s}]"
GRAPH = "steps: [{graph: [stage, append, {run: move, readers: before}]}]"


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int)" for name in ("source", "land", "stage", "facts")))
    bench.query("create table keyed (n int primary key)", "create table gate (text text)")
    bench.query("create table marks (hi int)", "insert into marks values (0)")
    for name, text in SCRIPTS.items():
        bench.write(f"scenarios/{name}.sql", text)
    arrive(bench, 1)
    return bench


def arrive(bench, n):
    bench.query(f"insert into source values ({n})", f"insert into land values ({n})")


def run_with_failure(bench, plan=None):
    bench.query("insert into gate values ('{')")
    report = bench.run(plan)
    bench.query("delete from gate")
    return report


def rows(bench, table="facts"):
    return bench.column(f"select n from {table} order by n")


@pytest.mark.parametrize("load", LOADS)
def test_an_ignored_failure_before_the_follower_holds_back_the_next_run(shop, load):
    shop.run(IGNORED % LOADS[load])
    arrive(shop, 2)
    assert run_with_failure(shop).status == "warning"
    arrive(shop, 3)
    with pytest.raises(RefusedError, match=f"{LOADS[load][1]} has not run since"):
        shop.run()
    shop.query("delete from facts where n = 2")
    shop.run(fresh=True)
    arrive(shop, 4)
    shop.run()
    assert rows(shop) == [1, 2, 3, 4]


@pytest.mark.parametrize("load", LOADS)
def test_a_restart_makes_up_for_a_tolerated_failure(shop, load):
    assert run_with_failure(shop, TOLERATED % LOADS[load]).status == "warning"
    with pytest.raises(RefusedError, match="restart 1 --failed-only"):
        shop.run()
    shop.project.restart(1, failed_only=True)
    arrive(shop, 2)
    shop.run()
    assert rows(shop) == [1, 2]


@pytest.mark.parametrize(
    ("load", "loader", "follower"),
    [("watermark", "load", "move"), ("watermark", "load", "repair"), ("landing", "take", "clear")],
)
def test_a_loader_that_ran_alone_waits_for_its_follower(shop, load, loader, follower):
    shop.plan(PLAIN % LOADS[load])
    shop.project.run(loader)
    for target in ("p", loader):
        with pytest.raises(RefusedError, match="would append them again"):
            shop.project.run(target)
    shop.project.run(follower)
    arrive(shop, 2)
    shop.run()
    assert rows(shop) == [1, 2]


def test_a_selection_does_not_append_the_staged_rows_again(shop):
    shop.run(GRAPH)
    arrive(shop, 2)
    with pytest.raises(RefusedError, match="stage has not run since to reload"):
        shop.run(select=["append+"])
    shop.run(select=["stage"])
    shop.run(select=["append+"])
    shop.project.run("move")
    shop.run()
    assert rows(shop) == [1, 2]


@pytest.mark.parametrize("load", LOADS)
def test_marking_a_follower_done_needs_force(shop, load):
    follower = LOADS[load][1]
    run_with_failure(shop, PLAIN % LOADS[load])
    with pytest.raises(RefusedError, match="next run would append the same rows again"):
        shop.project.mark_done(1, follower)
    shop.query(SCRIPTS[follower])
    shop.project.mark_done(1, follower, force=True)
    shop.project.restart(1)
    arrive(shop, 2)
    shop.run()
    assert rows(shop) == [1, 2]


def test_a_follower_that_has_run_alone_is_marked_without_force(shop):
    shop.write("scenarios/move.sql", SCRIPTS["repair"])  # it passes no row that has arrived since the loader
    run_with_failure(shop, PLAIN % LOADS["watermark"])
    shop.project.run("move")
    shop.project.mark_done(1, "move")
    shop.project.restart(1)
    shop.run()
    assert rows(shop) == [1]


@pytest.mark.parametrize(("loader", "table"), [("load_new", "facts"), ("upsert", "keyed")])
def test_a_loader_that_may_be_repeated_is_not_held_back(shop, loader, table):
    run_with_failure(shop, IGNORED % (f"{{run: {loader}}}", "move"))
    arrive(shop, 2)
    shop.project.run(loader)
    shop.run()
    assert rows(shop, table) == [1, 2]


def test_an_append_of_no_rows_holds_nothing_back(shop):
    shop.run(IGNORED % LOADS["watermark"])
    run_with_failure(shop)
    arrive(shop, 2)
    shop.run()
    assert rows(shop) == [1, 2]


def test_a_watermark_may_move_between_staging_and_the_append(shop):
    run_with_failure(shop, "steps: [{run: stage}, {run: move}, {run: append}, {run: mart, on_error: ignore}]")
    arrive(shop, 2)
    shop.run()
    assert rows(shop) == [1, 2]
