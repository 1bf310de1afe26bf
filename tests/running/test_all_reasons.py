"""A refusal that offers --force or --fresh shows all that the option would pass over."""

import shutil

import pytest
from support.increments import choose, is_exact, night, prepared, refusal

from loadplan import RefusedError

GATE = "{name: gate, shell: 'test ! -e broken', reads: [], writes: []}"
STAGED = f"""
steps:
  - {{name: stage, sql: "delete from stage; insert into stage select * from source where day = ${{load_date}}"}}
  - {GATE}
  - {{name: load, sql: insert into target select * from stage}}
"""
LOOK_BACK = """
steps:
  - name: load
    sql: |
      delete from target where day >= date(${load_date}, '-1 day');
      insert into target select * from source where day >= date(${load_date}, '-1 day') and day <= ${load_date}
"""


def with_days(bench, plan):
    bench.query(*(f"create table {name} (n int, day text)" for name in ("source", "stage", "target")))
    bench.query(*(f"insert into source values ({n}, '2025-01-0{n}')" for n in (1, 2, 3)))
    bench.plan(plan)
    return bench


def load(bench, day):
    return bench.project.run("p", variables={"load_date": f"2025-01-0{day}"}).status


def fail(bench, day):
    bench.write("broken", "")
    assert load(bench, day) == "error"
    (bench.folder / "broken").unlink()


def refused(bench, instance, **options):
    with pytest.raises(RefusedError) as caught:
        bench.project.restart(instance, **options)
    return str(caught.value)


def test_a_stage_that_holds_another_date_is_filled_again(on):
    bench = with_days(on("sqlite"), STAGED)
    fail(bench, 1)
    bench.project.abandon(1)
    assert [load(bench, 2), load(bench, 3)] == ["done", "done"]
    message = refused(bench, 1)
    assert "was abandoned" in message
    assert "has removed rows from stage" in message
    assert "restart 1 --force" not in message
    choose(bench, message.replace("--redo stage --force   #", "--redo stage --force   # this"), "this")
    assert is_exact(bench)


def test_a_single_reason_still_offers_force(on):
    bench = with_days(on("sqlite"), STAGED)
    fail(bench, 1)
    bench.project.abandon(1)
    choose(bench, refused(bench, 1), "later runs may have loaded")
    assert bench.column("select n from target") == [1]


def test_a_redo_that_would_delete_later_days_offers_only_the_backfill(on):
    bench = with_days(on("sqlite"), LOOK_BACK)
    assert [load(bench, day) for day in (1, 2, 3)] == ["done"] * 3
    message = refused(bench, 1, redo=["load"])
    assert "--force" not in message
    bench.query("insert into source values (4, '2025-01-01')")
    choose(bench, message, "in order")
    assert is_exact(bench)


def test_a_redo_tells_that_the_database_is_older_than_its_kept_value(on):
    bench = prepared(on("sqlite"))
    night(bench)
    file = bench.url.removeprefix("sqlite:///")
    shutil.copy(bench.folder / file, bench.folder / "backup")
    night(bench)
    night(bench)
    shutil.copy(bench.folder / "backup", bench.folder / file)
    message = refused(bench, 3, redo=["load"])
    assert "load appends to target" in message
    assert "'loaded_to' is kept at 4" in message
    assert "loadplan abandon" not in message


def test_fresh_tells_of_the_order_of_dates_too(on):
    bench = with_days(on("sqlite"), f"{LOOK_BACK}  - {GATE}")
    fail(bench, 3)
    message = refusal(bench, variables={"load_date": "2025-01-01"})
    assert "instance 1 of p failed" in message
    assert "has been loaded for 2025-01-03" in message


def test_abandon_warns_of_the_rows_that_the_run_would_repeat(on):
    append = "{name: load, sql: 'insert into target select * from source where day = ${load_date}'}"
    bench = with_days(on("sqlite"), f"steps: [{append}, {GATE}]")
    fail(bench, 1)
    message = refusal(bench, variables={"load_date": "2025-01-01"})
    assert "steps; then run again only after you have deleted from target what load added" in message


@pytest.mark.parametrize("has_arrived", [False, True])
def test_a_watermark_moves_alone_if_the_target_has_the_restaged_rows(on, has_arrived):
    bench = with_days(on("sqlite"), "steps: [{run: stage}, {run: load}, {run: move}]")
    bench.query("create table marks as select 0 as hi")
    staging = "delete from stage; insert into stage select * from source where n > (select hi from marks)"
    bench.write("scenarios/stage.sql", staging)
    bench.write("scenarios/load.sql", "insert into target select * from stage")
    bench.write("scenarios/move.sql", "update marks set hi = coalesce((select max(n) from stage), hi)")
    bench.project.run("p")
    bench.query("insert into source values (4, '2025-01-04')")
    bench.project.run("stage")
    bench.project.run("load")
    if has_arrived:
        bench.query("insert into source values (5, '2025-01-05')")
    bench.project.run("stage")
    if has_arrived:
        assert "would miss the staged rows" in refusal(bench, "move")
    else:
        assert [bench.project.run(name).status for name in ("move", "p")] == ["done", "done"]
        assert is_exact(bench)
