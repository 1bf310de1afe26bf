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
    choose(shop, message, "deleted from facts what load last added")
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


@pytest.mark.parametrize("staging", STAGINGS)
@pytest.mark.parametrize(("head", "fresh"), [("", False), ("", True), ("unfinished: ignore\n", False)])
def test_no_new_run_gives_up_staged_rows(shop, staging, head, fresh):
    fail(shop, f"{head}steps: [{staging}, {GATE}, {{run: load}}]")
    message = refused(shop.run, fresh=fresh)
    assert "would lose them" in message
    assert "--fresh" not in message
    choose(shop, message, "finish it")
    shop.run()
    assert facts(shop) == [1, 2]


@pytest.mark.parametrize(("head", "fresh"), [("", True), ("unfinished: ignore\n", False)])
def test_another_plan_replaces_staged_rows_only_after_a_forced_abandon(shop, head, fresh):
    fail(shop, f"steps: [{STAGINGS[0]}, {GATE}, {{run: load}}]")
    shop.plan(f"{head}steps: [{{name: wipe, sql: delete from stage}}]", "q")
    message = refused(shop.project.run, "q", fresh=fresh)
    shop.query(SCRIPTS["load"])
    choose(shop, message, "loaded the rows in stage yourself")
    assert shop.project.run("q", fresh=fresh).status == shop.run().status == "done"
    assert facts(shop) == [1, 2]


def test_a_refusal_says_that_starting_anew_would_double_rows(shop):
    fail(shop, f"steps: [{{run: direct}}, {GATE}, {{run: clear}}]")
    message = refusal(shop)
    assert "abandon 1 --force   # only after you have deleted from facts" in message
    shop.query("delete from facts")
    choose(shop, message.replace("loadplan abandon", ""), "deleted from facts")
    assert facts(shop) == [1, 2]


KEPT = """
variables: {hi: {type: number, default: 0, keep: latest, refresh: select max(n) from stage}}
steps:
  - {name: pick, sql: 'delete from stage; insert into stage select n from source where n > ${hi}'}
"""
UNLOADED = [
    (f"steps: [{{run: above}}, {GATE}, {{run: load}}, {{run: move}}]", "load"),
    (f"steps: [{STAGINGS[0]}, {GATE}, {{run: load}}]", "load"),
    (f"{KEPT}  - {GATE}\n  - run: load\n  - {{name: advance, refresh: [hi], serial: []}}", "load"),
]


@pytest.mark.parametrize(("plan", "step"), [*UNLOADED, (f"steps: [{GATE}, {{run: direct}}, {{run: clear}}]", "direct")])
def test_a_loader_is_not_marked_while_its_rows_would_be_lost(shop, plan, step):
    fail(shop, plan)
    choose(shop, refused(shop.project.mark_done, 1, step), "once the error is fixed")
    shop.run()
    assert facts(shop) == [1, 2]


@pytest.mark.parametrize(("plan", "step"), UNLOADED)
def test_a_loader_is_marked_once_its_target_has_the_rows(shop, plan, step):
    fail(shop, plan)
    shop.query(SCRIPTS[step])
    shop.project.mark_done(1, step)
    assert shop.project.restart(1).status == shop.run().status == "done"
    assert facts(shop) == [1, 2]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_the_rows_of_a_marked_loader_are_looked_for_in_other_databases_too(on, dialect):
    bench = on(dialect)
    bench.query(
        "create table source (n int)", "create table facts (n int, loaded_on date)", "insert into source values (1)"
    )
    load = "insert into facts (n) select n from source"
    bench.run(f"steps: [{GATE}, {{name: load, sql: {load}}}, {{name: clear, sql: delete from source}}]")
    assert "would be lost" in refused(bench.project.mark_done, 1, "load")
    bench.query(load)
    assert bench.project.mark_done(1, "load").step("load").marked_done_by


@pytest.mark.parametrize("steps", ["{run: direct}, %s, {run: clear}", "{run: above}, {run: load}, %s, {run: move}"])
@pytest.mark.parametrize("is_retry", [False, True])
def test_all_children_does_not_repeat_an_append_before_its_clean_up(shop, steps, is_retry):
    retry, gate = ("retry: {attempts: 2}, ", FAILS_ONCE) if is_retry else ("", GATE)
    shop.run(f"steps: [{{restart: all_children, {retry}serial: [{steps % gate}]}}]")
    if not is_retry:
        shop.write("open", "")
        choose(shop, refused(shop.project.restart, 1), "go on")
    assert (shop.project.status(1).status, facts(shop)) == ("done", [1])


def test_all_children_repeats_an_append_after_its_clean_up(shop):
    fail(shop, f"restart: all_children\nsteps: [{{run: direct}}, {{run: clear}}, {GATE}]")
    assert shop.project.restart(1).status == "done"
    assert facts(shop) == [1, 2]


def test_the_refusal_after_a_lone_loader_offers_its_clean_up(shop):
    shop.run("steps: [{run: direct}, {run: clear}]")
    shop.query("insert into source values (2)")
    shop.project.run("direct")
    choose(shop, refusal(shop), "run clear first")
    assert (shop.run().status, facts(shop)) == ("done", [1, 2])


def test_the_refusal_after_an_ignored_archive_failure_offers_that_step(shop):
    shop.write("scenarios/files.yaml", "mapping: {from: {file: 'in/*.csv'}, into: facts}")
    shop.write("in/1.csv", "n\n1\n")
    shop.run("steps: [{run: files}, {name: archive, shell: mv in/*.csv out/, on_error: ignore}]")
    shop.write("out/.keep", "")
    choose(shop, refusal(shop), "run archive first")
    shop.write("in/2.csv", "n\n2\n")
    assert (shop.run().status, facts(shop)) == ("done", [1, 2])
