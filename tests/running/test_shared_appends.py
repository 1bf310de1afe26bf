"""A second or renamed plan, or a lone scenario, does not append what another plan has loaded."""

import pytest

from loadplan import RefusedError

ABOVE = "select n from source where n > (select hi from marks)"
SCRIPTS = {
    "load": f"insert into facts {ABOVE}",
    "move": "update marks set hi = (select max(n) from facts)",
    "stage": "delete from stage; insert into stage select n from land",
    "stage_other": "delete from stage; insert into stage select n + 10 from land",
    "append": "insert into facts select n from stage",
    "take": "insert into facts select n from land",
    "clear": "delete from land",
    "empty": "delete from facts",
    "purge": "delete from facts where n < 0",
    "clear_part": "delete from facts where n = ${part}",
    "take_part": "insert into facts select n from source where n = ${part}",
    "load_by": "insert into facts select n from source where n > ${loaded}",
    "stage_by": "delete from stage; insert into stage select n from source where n > ${loaded}",
    "load_kept": "insert into facts select n from source where n > ${kept}",
    "stage_kept": "delete from stage; insert into stage select n from source where n > ${kept}",
    "load_day": "insert into facts select n from days where day = ${load_date}",
    "stage_day": "delete from stage; insert into stage select n from days where day = ${load_date}",
    "gate": "select json(text) from gate",
}
VARIABLES = """
variables:
  part: {type: number, default: 1}
  loaded: {type: number, default: 0, refresh: select max(n) from facts}
  kept: {type: number, default: 0, keep: latest, refresh: select max(n) from facts}
"""
ADVANCE = ", {name: advance, refresh: [kept], serial: []}"
AGAIN = "append them again"


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int)" for name in ("source", "land", "stage", "facts")))
    bench.query("create table gate (text text)", "create table marks (hi int)", "insert into marks values (0)")
    bench.write("loadplan.yaml", (bench.folder / "loadplan.yaml").read_text() + VARIABLES)
    for name, text in SCRIPTS.items():
        bench.write(f"scenarios/{name}.sql", text)
    arrive(bench, 1)
    return bench


def arrive(bench, n):
    bench.query(f"insert into source values ({n})", "delete from land", f"insert into land values ({n})")


def steps(names, *, inline=False):
    form = "{{name: {0}, sql: '{1}'}}" if inline else "{{run: {0}}}"
    return ", ".join(form.format(name, SCRIPTS[name]) for name in names.split())


def run(bench, plan, text=None, head="", **options):
    if text:
        bench.write(f"plans/{plan}.yaml", f"{head}\nsteps: [{text}]")
    return bench.project.run(plan, **options).status


def rows(bench):
    return bench.column("select n from facts order by n")


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize(
    ("whole", "part"),
    [
        ("stage append", "append"),
        ("empty take", "take"),
        ("stage empty append", "append"),
        ("clear_part take_part", "take_part"),
    ],
)
def test_a_part_of_a_finished_load_does_not_run_elsewhere(shop, whole, part, inline):
    run(shop, "nightly", steps(whole, inline=inline))
    with pytest.raises(RefusedError, match=AGAIN):
        run(shop, "second", steps(part, inline=inline))
    with pytest.raises(RefusedError, match=AGAIN):
        run(shop, part)
    assert rows(shop) == [1]


@pytest.mark.parametrize("whole", ["load move", "take clear"])
@pytest.mark.parametrize("how", ["renamed", "copied", "part"])
def test_another_plan_does_not_repeat_an_append_whose_follower_was_passed_over(shop, whole, how):
    loader, follower = whole.split()
    shop.query("insert into gate values ('{')")
    text = f"{{on_error: ignore, serial: [{steps(f'{loader} gate {follower}', inline=True)}]}}"
    assert run(shop, "nightly", text) == "warning"
    shop.query("delete from gate")
    if how == "renamed":
        (shop.folder / "plans/nightly.yaml").unlink()
    with pytest.raises(RefusedError, match=AGAIN):
        run(shop, "second", steps(loader) if how == "part" else text)
    run(shop, follower)
    arrive(shop, 2)
    run(shop, "second")
    assert rows(shop) == [1, 2]


def test_a_second_plan_does_not_run_twice_without_the_watermark_step(shop):
    run(shop, "nightly", steps("load move"))
    run(shop, "second", steps("load"))
    arrive(shop, 2)
    run(shop, "second")
    with pytest.raises(RefusedError, match=AGAIN):
        run(shop, "second")
    run(shop, "move")
    run(shop, "second")
    assert rows(shop) == [1, 2]


@pytest.mark.parametrize("load", ["load_by", "stage_by append"])
def test_a_loader_does_not_go_by_the_default_of_a_bound_that_its_plan_refreshes(shop, load):
    run(shop, "nightly", steps(load), "refresh: [loaded]")
    arrive(shop, 2)
    with pytest.raises(RefusedError, match=AGAIN):
        run(shop, "second", steps(load))
    run(shop, "second", variables={"loaded": "1"})
    arrive(shop, 3)
    run(shop, "second", steps(load), "refresh: [loaded]")
    assert rows(shop) == [1, 2, 3]


def test_a_lone_scenario_does_not_go_by_such_a_default(shop):
    run(shop, "nightly", steps("load_by"), "refresh: [loaded]")
    with pytest.raises(RefusedError, match="--var loaded="):
        run(shop, "load_by")
    run(shop, "empty")
    run(shop, "load_by")
    assert rows(shop) == [1]


@pytest.mark.parametrize(
    ("whole", "second", "expected"),
    [
        ("take", "take", [1, 2, 2]),
        ("purge take", "take", [1, 2, 2]),
        ("load move", "load move", [1, 2]),
        ("stage append", "stage_other append", [1, 12, 12]),
        ("stage append", "empty append", [1]),
        ("empty take", "empty take", [2]),
    ],
)
def test_plans_that_share_an_append_run_again(shop, whole, second, expected):
    run(shop, "nightly", steps(whole))
    arrive(shop, 2)
    assert [run(shop, "second", steps(second)), run(shop, "second")] == ["done", "done"]
    assert rows(shop) == expected


def test_another_part_is_appended_without_its_delete(shop):
    run(shop, "nightly", steps("clear_part take_part"))
    arrive(shop, 2)
    run(shop, "take_part", variables={"part": "2"})
    run(shop, "clear_part")
    run(shop, "take_part")
    assert rows(shop) == [1, 2]


def test_a_third_plan_may_reload_the_staging_table(shop):
    run(shop, "nightly", steps("stage append"))
    run(shop, "third", steps("stage_other"))
    run(shop, "second", steps("append"))
    assert rows(shop) == [1, 11]


@pytest.mark.parametrize(
    "text", ["{name: fetch, shell: 'true'}, {run: append}", "{ignore_tables: [stage], serial: [{run: append}]}"]
)
def test_a_second_plan_may_get_its_input_from_outside(shop, text):
    run(shop, "nightly", steps("stage append"))
    shop.query("update stage set n = 2")
    run(shop, "second", text)
    assert rows(shop) == [1, 2]


@pytest.mark.parametrize("load", ["load_kept", "stage_kept append"])
def test_a_second_plan_does_not_append_ahead_of_a_kept_value(shop, load):
    run(shop, "nightly", steps(load, inline=True) + ADVANCE)
    arrive(shop, 2)
    with pytest.raises(RefusedError, match="nightly would load them again"):
        run(shop, "second", steps(load, inline=True))
    run(shop, "second", steps(load, inline=True) + ADVANCE)
    arrive(shop, 3)
    run(shop, "nightly")
    assert rows(shop) == [1, 2, 3]


def test_lone_scenarios_do_not_append_ahead_of_a_kept_value(shop):
    run(shop, "nightly", steps("stage_kept append") + ADVANCE)
    arrive(shop, 2)
    run(shop, "stage_kept")
    with pytest.raises(RefusedError, match="nightly would load them again"):
        run(shop, "append")
    run(shop, "nightly")
    assert rows(shop) == [1, 2]


@pytest.mark.parametrize("load", ["load_day", "stage_day append"])
def test_a_renamed_plan_does_not_append_a_loaded_date_again(shop, load):
    shop.query("create table days as select 1 as n, '2024-01-01' as day union select 2, '2024-01-02'")
    first, second = ({"load_date": day} for day in ("2024-01-01", "2024-01-02"))
    run(shop, "nightly", steps(load, inline=True), variables=first)
    (shop.folder / "plans/nightly.yaml").rename(shop.folder / "plans/second.yaml")
    with pytest.raises(RefusedError, match="appends to facts for 2024-01-01"):
        run(shop, "second", variables=first)
    run(shop, "second", variables=second)
    assert rows(shop) == [1, 2]
    shop.query("delete from facts where n = 2")
    run(shop, "second", variables=second, fresh=True)
    assert rows(shop) == [1, 2]


def test_a_plan_and_its_lone_scenario_do_not_both_append_a_date(shop):
    shop.query("create table days as select 1 as n, '2024-01-01' as day")
    day = {"load_date": "2024-01-01"}
    run(shop, "nightly", steps("load_day"), variables=day)
    with pytest.raises(RefusedError, match=AGAIN):
        run(shop, "load_day", variables=day)
    run(shop, "empty")
    run(shop, "load_day", variables=day)
    with pytest.raises(RefusedError, match=AGAIN):
        run(shop, "nightly", variables=day)
    assert rows(shop) == [1]


def test_each_kind_of_repository_finds_the_plan_that_moves_a_watermark(kept):
    tables = "create table source as select 1 as n; create table facts (n int); create table marks as select 0 as hi"
    run(kept, "setup", f"{{name: setup, sql: '{tables}'}}")
    run(kept, "nightly", steps("load move", inline=True))
    run(kept, "arrive", "{name: arrive, sql: insert into source values (2)}")
    run(kept, "second", steps("load", inline=True))
    with pytest.raises(RefusedError, match=AGAIN):
        run(kept, "second")
    assert kept.json("sql", "select n from facts order by n", "--connection", "db") == [{"n": 1}, {"n": 2}]
