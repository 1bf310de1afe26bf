"""A serial plan whose last step clears the table that the earlier ones load, with no `readers` line."""

import pytest

from loadplan import RefusedError

PLAIN = "steps: [{run: load}, {run: copy}, {run: clear}]"
TOLERANT = "steps: [{parallel: [{run: load}, {run: copy}], max_errors: 1}, {run: clear}]"
STAGE = "{name: stage, sql: delete from stage; insert into stage select n from land}"
STAGED = STAGE + ", {name: append, sql: insert into facts select n from stage}"


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int)" for name in ("land", "stage", "facts", "archive")))
    bench.query("insert into land values (1)")
    bench.write("scenarios/load.sql", "insert into facts select n from land")
    bench.write("scenarios/copy.sql", "insert into archive select n from land")
    bench.write("scenarios/clear.sql", "delete from land")
    return bench


def rows(bench):
    return [bench.column(f"select n from {table} order by n") for table in ("land", "facts", "archive")]


def off(plan, *names):
    for name in names:
        plan = plan.replace(f"run: {name}", f"run: {name}, enabled: false")
    return plan


@pytest.mark.parametrize("clear", ["delete from land", "delete from land where n < 9"])
@pytest.mark.parametrize(
    ("plan", "restart"),
    [(TOLERANT, {"failed_only": True}), (PLAIN.replace("load", "load, on_error: ignore"), {"redo": ["load"]})],
)
def test_rows_wait_for_a_loader_whose_failure_was_let_pass(shop, clear, plan, restart):
    shop.write("scenarios/clear.sql", clear)
    shop.write("scenarios/load.sql", "insert into facts select missing from land")
    if "redo" in restart:  # which also repeats the steps after it
        plan = plan.replace("{run: copy}, ", "").replace("[", "[{run: copy}, ")
    assert "load has not succeeded" in shop.run(plan).step("clear").error
    assert rows(shop) == [[1], [], [1]]
    shop.write("scenarios/load.sql", "insert into facts select n from land")
    assert shop.project.restart(1, **restart).status == "done"
    assert rows(shop) == [[], [1], [1]]


def test_rows_wait_for_a_load_by_way_of_another_table(shop):
    shop.query("drop table stage")
    plan = f"steps: [{{name: both, serial: [{STAGED}], on_error: ignore}}, {{run: clear}}]"
    assert shop.run(plan).status == "error"
    assert rows(shop) == [[1], [], []]


def test_a_failed_step_that_loads_nothing_from_the_table_holds_nothing_back(shop):
    shop.write("scenarios/copy.sql", "insert into archive select missing from stage")
    assert shop.run(TOLERANT).status == "warning"
    assert rows(shop) == [[], [1], []]


def test_a_loader_is_not_repeated_after_the_clean_up(shop):
    assert shop.run(TOLERANT).status == "done"
    with pytest.raises(RefusedError, match="load needs land as it was before clear ran"):
        shop.project.restart(1, redo=["load"])
    assert rows(shop) == [[], [1], [1]]


@pytest.mark.parametrize("plan", [PLAIN, f"steps: [{STAGED}, {{run: copy, enabled: false}}, {{run: clear}}]"])
def test_the_clean_up_is_not_switched_off_alone(shop, plan):
    with pytest.raises(RefusedError, match="would load the same rows twice"):
        shop.run(off(plan, "clear"))
    assert rows(shop) == [[1], [], []]


def test_loaders_are_switched_off_together(shop):
    with pytest.raises(RefusedError, match="copy is switched off"):
        shop.run(off(PLAIN, "copy"))
    assert shop.run(off(PLAIN, "load", "copy")).status == "done"
    assert rows(shop) == [[1], [], []]
    shop.run(PLAIN)
    assert rows(shop) == [[], [1], [1]]


def test_a_loader_that_leaves_out_known_rows_needs_no_clean_up(shop):
    shop.write("scenarios/load.sql", "insert into facts select n from land where n not in (select n from facts)")
    for _ in range(2):
        assert shop.run(off(PLAIN, "copy", "clear")).status == "done"
    assert rows(shop) == [[1], [1], []]


@pytest.mark.parametrize(("name", "expected"), [("clear", [[2], [2], [2]]), ("copy", [[], [2], []])])
def test_a_table_that_each_run_reloads_leaves_the_switches_free(shop, name, expected):
    fill = "[{name: fill, sql: delete from land; insert into land values (2)}, "
    assert shop.run(off(PLAIN.replace("[", fill), name)).status == "done"
    assert rows(shop) == expected


def test_ignore_tables_lifts_the_rule(shop):
    steps = off(PLAIN, "copy").removeprefix("steps: ")
    assert shop.run(f"steps: [{{name: all, ignore_tables: [land], serial: {steps}}}]").status == "done"
    assert rows(shop) == [[], [1], []]


def test_a_step_that_rebuilds_the_table_is_no_clean_up(shop):
    shop.write("scenarios/clear.sql", "drop table land; create table land as select 2 as n")
    assert shop.run(off(PLAIN, "copy")).status == "done"
    assert rows(shop) == [[2], [1], []]
