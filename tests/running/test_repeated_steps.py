"""A finished step is not repeated, or its instance abandoned, if a batch would be lost or doubled."""

import pytest
from support.increments import choose, refusal

from loadplan import RefusedError

SCRIPTS = {
    "above": "delete from stage; insert into stage select n from source where n > (select hi from marks)",
    "move": "update marks set hi = coalesce((select max(n) from stage), hi)",
    "take": "delete from stage; insert into stage select n from source",
    "clear": "delete from source",
    "take_and_clear": "delete from stage; insert into stage select n from source; delete from source",
    "load": "insert into facts select n from stage",
    "load_new": "insert into facts select n from stage where n not in (select n from facts)",
    "upsert": "delete from facts where n in (select n from stage); insert into facts select n from stage",
    "direct": "insert into facts select n from source",
    "copy": "insert into copies select n from source",
}
STAGINGS = ["{run: take}, {run: clear}", "{run: above}, {run: move}", "{run: take_and_clear}"]
GATE = "{name: gate, shell: test -e open, writes: []}"
FAILS_ONCE = "{name: gate, shell: 'test -e open || { touch open; exit 1; }', writes: []}"
ARCHIVE = "{name: archive, writes: ['in/*.csv'], shell: 'for f in in/*.csv; do mv $f out/; test -e open; done'}"


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int)" for name in ("source", "stage", "facts", "copies")))
    bench.query("create table marks as select 0 as hi", "insert into source values (1)")
    for name, text in SCRIPTS.items():
        bench.write(f"scenarios/{name}.sql", text)
    return bench


def fail(bench, plan):
    assert bench.run(plan).status == "error"
    bench.write("open", "")
    bench.query("insert into source values (2)")


def facts(bench):
    return bench.column("select n from facts order by n")


def refused(call, *arguments, **options):
    with pytest.raises(RefusedError) as caught:
        call(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize("staging", STAGINGS)
@pytest.mark.parametrize("restart", ["from_failure", "all_children"])
def test_staged_rows_are_not_replaced_before_they_are_loaded(shop, staging, restart):
    fail(shop, f"restart: {restart}\nsteps: [{staging}, {GATE}, {{run: load_new}}]")
    redo = [staging[6:].partition("}")[0]] if restart == "from_failure" else []
    choose(shop, refused(shop.project.restart, 1, redo=redo), "go on")
    shop.run()
    assert facts(shop) == [1, 2]


@pytest.mark.parametrize("staging", STAGINGS)
def test_a_retry_goes_on_from_the_failure(shop, staging):
    steps = f"{staging}, {FAILS_ONCE}, {{run: load}}"
    plan = f"steps: [{{restart: all_children, retry: {{attempts: 2}}, serial: [{steps}]}}]"
    assert shop.run(plan).status == "done"
    assert facts(shop) == [1]


@pytest.mark.parametrize("load", ["load_new", "upsert"])
def test_staging_is_repeated_once_its_rows_are_loaded(shop, load):
    fail(shop, f"restart: all_children\nsteps: [{STAGINGS[0]}, {{run: {load}}}, {GATE}]")
    assert shop.project.restart(1).status == "done"
    assert facts(shop) == [1, 2]


def test_staging_is_repeated_while_its_input_is_there(shop):
    fail(shop, f"steps: [{{run: above}}, {GATE}, {{run: load}}, {{run: move}}]")
    assert shop.project.restart(1, redo=["above"]).status == "done"
    assert facts(shop) == [1, 2]


def test_a_finished_load_keeps_its_rows(shop):
    shop.run("steps: [{run: above}, {run: load}, {run: move}]")
    shop.query("insert into source values (2)")
    message = refused(shop.project.restart, 1, redo=["above"])
    assert "keep the rows" in message
    choose(shop, message, "arrived since")
    assert facts(shop) == [1, 2]


def test_the_advice_on_new_rows_names_the_watermark_that_has_moved(shop):
    shop.query("create table other as select 101 as n", "create table others as select 0 as hi")
    more = "insert into stage select n from other where n > (select hi from others)"
    shop.write("scenarios/above.sql", f"{SCRIPTS['above']}; {more}")
    shop.write("scenarios/early.sql", "update others set hi = (select max(n) from other)")
    shop.write("scenarios/move.sql", "update marks set hi = (select max(n) from source)")
    fail(shop, f"steps: [{{run: above}}, {{run: early}}, {GATE}, {{run: move}}, {{run: load}}]")
    error = shop.project.restart(1).step("move").error
    assert "first undo what early did" in error
    shop.query("update others set hi = 0")
    choose(shop, error, "again")
    assert facts(shop) == [1, 2, 101]


def test_the_rows_of_files_that_are_archived_in_part_stay(shop):
    shop.write("scenarios/files.yaml", "mapping: {from: {file: 'in/*.csv'}, into: facts}")
    for name, text in {"in/1.csv": "n\n1\n", "in/2.csv": "n\n2\n", "out/.keep": ""}.items():
        shop.write(name, text)
    fail(shop, f"steps: [{{run: files}}, {ARCHIVE}]")
    shop.write("in/3.csv", "n\n3\n")
    error = shop.project.restart(1).step("archive").error
    assert "keep the rows" in refused(shop.project.restart, 1, redo=["files"])
    (shop.folder / "in/3.csv").unlink()
    choose(shop, error, "put them back")
    shop.write("in/3.csv", "n\n3\n")
    shop.run()
    assert facts(shop) == [1, 2, 3]


@pytest.mark.parametrize(("stage", "follow"), [("above", "move"), ("take", "clear")])
def test_staging_the_same_input_again_does_not_renew_it(shop, stage, follow):
    shop.run(f"steps: [{{run: {stage}}}, {{run: load}}, {{run: {follow}}}]")
    shop.query("insert into source values (2)")
    for scenario in (stage, "load", stage):
        shop.project.run(scenario)
    message = refusal(shop)
    shop.query("delete from facts where n = 2")
    choose(shop, message, "deleted them from facts")
    assert facts(shop) == [1, 2]


def test_the_advice_on_a_lone_clean_up_counts_the_loader_that_has_run(shop):
    shop.run("steps: [{run: direct}, {run: copy}, {run: clear}]")
    shop.query("insert into source values (2)")
    shop.project.run("direct")
    error = shop.project.run("clear").step("clear").error
    choose(shop, error, "give up")
    shop.query("delete from facts where n = 2")
    choose(shop, error, "deleted from facts what direct")
    assert facts(shop) == shop.column("select n from copies order by n") == [1, 2]


@pytest.mark.parametrize(
    ("steps", "harm"),
    [
        *((f"{each}, {GATE}, {{run: load}}", "would lose them") for each in STAGINGS),
        (f"{{run: above}}, {{run: load}}, {GATE}, {{run: move}}", "would append them again"),
    ],
)
def test_abandoning_says_what_the_next_run_would_do(shop, steps, harm):
    fail(shop, f"steps: [{steps}]")
    message = refused(shop.project.abandon, 1)
    assert harm in message
    choose(shop, message, "finish it")
    shop.run()
    assert facts(shop) == [1, 2]


def test_abandoning_is_forced_after_the_repair(shop):
    fail(shop, f"steps: [{{run: direct}}, {GATE}, {{run: clear}}]")
    shop.query("delete from facts")
    choose(shop, refused(shop.project.abandon, 1), "deleted from facts")
    shop.run()
    assert facts(shop) == [1, 2]


@pytest.mark.parametrize(
    "steps",
    [
        f"{{run: above}}, {GATE}, {{run: load}}, {{run: move}}",
        f"{{run: above}}, {{run: load_new}}, {GATE}, {{run: move}}",
        f"{{run: above}}, {{run: load}}, {{run: move}}, {GATE}",
    ],
)
def test_abandoning_needs_no_force_if_the_next_run_is_right(shop, steps):
    fail(shop, f"steps: [{steps}]")
    shop.project.abandon(1)
    shop.run()
    assert facts(shop) == [1, 2]
