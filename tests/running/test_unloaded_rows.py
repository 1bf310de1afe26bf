"""Staged rows whose watermark moves, or whose landing table is cleared, before or after they are loaded."""

import pytest
from support.increments import choose, refusal

SCRIPTS = {
    "above": "delete from stage; insert into stage select n from source where n > (select hi from marks)",
    "move": "update marks set hi = coalesce((select max(n) from stage), hi)",
    "take": "delete from stage; insert into stage select n from source",
    "clear": "delete from source",
    "clean": "delete from cleaned; insert into cleaned select n from stage",
    "load": "insert into facts select n from stage",
    "load_cleaned": "insert into facts select n from cleaned",
    "collect": "insert into stage select n from source where n > (select hi from marks)",
    "load_new": "insert into facts select n from stage where n not in (select n from facts)",
}
SCRIPTS["above_and_move"] = f"{SCRIPTS['above']}; {SCRIPTS['move']}"
SCRIPTS["take_and_clear"] = f"{SCRIPTS['take']}; {SCRIPTS['clear']}"
PLANS = [
    "steps: [{run: above_and_move}, {run: load, X}]",
    "steps: [{run: take_and_clear}, {run: load, X}]",
    "steps: [{run: above}, {run: move}, {run: load, X}]",
    "steps: [{run: take}, {run: clear}, {run: load, X}]",
    "steps: [{run: take}, {run: load, X}, {run: clear}]",
    "steps: [{run: above}, {parallel: [{run: load, X}, {run: move}]}]",
    "steps: [{run: above}, {run: move}, {serial: [{run: clean}, {run: load_cleaned}], X}]",
]
FAULT = "create trigger fault before insert on facts begin select raise(abort, 'full'); end"


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int)" for name in ("source", "stage", "cleaned", "facts")))
    bench.query("create table marks as select 0 as hi", "insert into source values (1)")
    for name, text in SCRIPTS.items():
        bench.write(f"scenarios/{name}.sql", text)
    return bench


def rows_after_another_night(bench):
    bench.query("insert into source values (2)")
    assert bench.run().status == "done"
    return bench.column("select n from facts order by n")


@pytest.mark.parametrize("plan", PLANS)
def test_their_loader_cannot_be_switched_off(shop, plan):
    shop.plan(plan.replace("X", "enabled: false"))
    assert "is switched off, and would miss" in refusal(shop)
    shop.plan(plan.replace("X", "enabled: true"))
    assert rows_after_another_night(shop) == [1, 2]


@pytest.mark.parametrize(
    "plan",
    [
        *(each.replace("X", "on_error: ignore") for each in PLANS),
        "steps: [{graph: [{run: above}, {run: move, readers: before}, {run: load, on_error: ignore}]}]",
        "steps: [{run: above}, {run: move}, {parallel: [{run: load}], max_errors: 1}]",
        "steps: [{serial: [{run: take}, {run: clear}, {run: load}], on_error: ignore}]",
    ],
)
def test_their_loaders_failure_is_not_let_pass(shop, plan):
    shop.query(FAULT)
    assert shop.run(plan).status == "error"
    shop.query("drop trigger fault")
    assert "loadplan restart 1" in refusal(shop)
    assert shop.project.restart(1).status == "done"
    assert rows_after_another_night(shop) == [1, 2]


def test_a_failure_before_the_watermark_has_moved_may_be_ignored(shop):
    shop.query("create trigger fault before update on marks begin select raise(abort, 'full'); end")
    plan = "steps: [{serial: [{run: above}, {run: move}, {run: load}], on_error: ignore}]"
    assert shop.run(plan).status == "warning"
    shop.query("drop trigger fault")
    assert rows_after_another_night(shop) == [1, 2]


@pytest.mark.parametrize(
    "plan",
    [
        "steps: [{run: collect}, {run: move}, {run: load_new, X}]",
        "steps: [{run: above, X}, {run: move}, {run: load, X}]",
    ],
)
def test_the_loader_may_be_off_while_its_rows_wait(shop, plan):
    assert shop.run(plan.replace("X", "enabled: false")).status == "done"
    shop.plan(plan.replace("X", "enabled: true"))
    assert rows_after_another_night(shop) == [1, 2]


@pytest.mark.parametrize("script", ["above_and_move", "take_and_clear"])
@pytest.mark.parametrize("is_selection", [False, True])
def test_a_part_of_the_plan_cannot_leave_their_loader_out(shop, script, is_selection):
    shop.plan(f"steps: [{{graph: [{{run: load}}, {{run: {script}}}]}}]")
    message = refusal(shop, select=[script]) if is_selection else refusal(shop, script)
    assert "load of p is not in this run" in message
    choose(shop, message, "run all of p")
    assert rows_after_another_night(shop) == [1, 2]


def test_they_may_be_staged_and_loaded_by_hand(shop):
    shop.plan("steps: [{run: above_and_move}, {run: load}]")
    choose(shop, refusal(shop, "above_and_move"), "only if you load them")
    assert shop.project.run("load").status == "done"
    assert rows_after_another_night(shop) == [1, 2]


def test_a_selection_with_their_loader_runs(shop):
    shop.plan("steps: [{graph: [{run: above_and_move}, {run: load}, {name: other, sql: select 1}]}]")
    assert shop.run(select=["+load"]).status == "done"
    assert rows_after_another_night(shop) == [1, 2]


def test_rows_that_can_be_staged_again_may_be_staged_alone(shop):
    shop.plan("steps: [{run: above}, {run: move}, {run: load}]")
    assert shop.project.run("above").status == "done"
    assert rows_after_another_night(shop) == [1, 2]
