"""A restart after other plans have written its tables, and rows that an unfinished instance has claimed."""

import pytest
from support.increments import choose, is_exact, refusal

from loadplan import RefusedError

GATE = "{name: gate, shell: test ! -e broken, reads: [], writes: []}"
NEW = "select n from source where n > (select n from marks where name = 'a')"
STAGE = f'{{name: stage, sql: "delete from stage; insert into stage {NEW}"}}'
LOAD = "{name: load, sql: insert into target select n from stage}"
MOVE = """{name: move, sql: "update marks set n = coalesce((select max(n) from stage), n) where name = 'a'"}"""
RELOAD = "delete from target; insert into target select n from source"
TO_TOP = "update marks set n = (select max(n) from source) where name = 'a'"


@pytest.fixture
def dw(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int)" for name in ("stage", "target", "other")))
    bench.query("create table source (n int, batch text)", "insert into source values (1, null)")
    bench.query("create table marks (name text, n int)", "insert into marks values ('a', 0), ('b', 0)")
    return bench


def arrive_one(dw):
    dw.query("insert into source (n) select max(n) + 1 from source")


def fail(dw, plan):
    dw.write("broken", "")
    assert dw.run(plan).status == "error"
    (dw.folder / "broken").unlink()


def run_other(dw, *scripts):
    arrive_one(dw)
    steps = ", ".join(f'{{name: s{at}, sql: "{sql}"}}' for at, sql in enumerate(scripts))
    dw.write("plans/other.yaml", f"steps: [{steps}]")
    assert dw.project.run("other").status == "done"


def refused_restart(dw, instance=1, **options):
    with pytest.raises(RefusedError) as caught:
        dw.project.restart(instance, **options)
    return str(caught.value)


@pytest.mark.parametrize("way", ["abandon", "mark"])
@pytest.mark.parametrize(
    "scripts", [[f"{RELOAD}; {TO_TOP}"], [*RELOAD.split("; "), TO_TOP], [f"insert into target {NEW}", TO_TOP]]
)
def test_staged_rows_are_not_loaded_after_a_reload(dw, scripts, way):
    fail(dw, f"steps: [{STAGE}, {GATE}, {LOAD}, {MOVE}]")
    run_other(dw, *scripts)
    message = refused_restart(dw)
    if way == "abandon":
        choose(dw, message, "give up")
    else:
        choose(dw, message, "did this step's work")
        choose(dw, refused_restart(dw), "did this step's work")
        dw.project.restart(1)
    arrive_one(dw)
    assert dw.run().status == "done"
    assert is_exact(dw)


@pytest.mark.parametrize(
    "steps",
    [
        f"{GATE}, {{name: load, sql: insert into target select n from source}}",
        f'{STAGE}, {GATE}, {{name: load, sql: "delete from target; insert into target select n from stage"}}',
    ],
)
def test_other_loads_are_refused_after_a_reload(dw, steps):
    fail(dw, f"steps: [{steps}]")
    run_other(dw, RELOAD)
    assert "has since loaded target" in refused_restart(dw)
    assert is_exact(dw)


def test_a_restart_that_reads_the_moved_watermark_goes_on(dw):
    fail(dw, f"steps: [{GATE}, {STAGE}, {LOAD}, {MOVE}]")
    run_other(dw, RELOAD, TO_TOP)
    arrive_one(dw)
    assert dw.project.restart(1).status == "done"
    assert is_exact(dw)


def test_another_row_of_the_watermark_table_may_move(dw):
    fail(dw, f"steps: [{STAGE}, {GATE}, {LOAD}, {MOVE}]")
    run_other(dw, *(each.replace("'a'", "'b'") for each in (f"insert into other {NEW}", TO_TOP)))
    assert dw.project.restart(1).status == dw.run().status == "done"
    assert is_exact(dw)


@pytest.mark.parametrize("deleted", ["n <= 2", "true"])
def test_the_redo_of_an_older_instance_leaves_the_watermark_at_the_loaded_rows(dw, deleted):
    dw.plan("""
variables:
  lo: {type: number, refresh: "select n from marks where name = 'a'"}
  hi: {type: number, refresh: select max(n) from source}
refresh: [lo, hi]
steps:
  - {name: load, sql: "insert into target select n from source where n > ${lo} and n <= ${hi}"}
  - {name: move, sql: "update marks set n = ${hi} where name = 'a'"}
""")
    for _ in range(2):
        arrive_one(dw)
        dw.run()
    assert "sets it back" not in refused_restart(dw, 2, redo=["load"])
    assert "If move sets it back" in refused_restart(dw, redo=["load"])
    dw.query(f"delete from target where {deleted}")
    output = str(dw.cli("restart", "1", "--redo", "load", "--force"))
    assert ("did not set marks back from 3 to 2" in output) == (deleted != "true")
    dw.run()
    assert is_exact(dw)


def test_a_suggested_redo_has_the_force_that_it_needs(dw):
    copy = "{name: copy, sql: insert into other select n from stage}"
    fail(dw, f"steps: [{STAGE}, {copy}, {GATE}, {LOAD}]")
    arrive_one(dw)
    dw.query("delete from stage")
    message = refused_restart(dw)
    dw.query("delete from other")
    choose(dw, message, "only after you have deleted from other")
    assert is_exact(dw)
    assert dw.column("select n from other order by n") == [1, 2]


def claiming(value, condition):
    claim = f'{{name: claim, sql: "update source set batch = {value} where {condition}"}}'
    load = f'{{name: load, sql: "insert into target select n from source where batch = {value}"}}'
    return f"steps: [{{name: open, sql: insert into other select count(*) from other}}, {claim}, {GATE}, {load}]"


@pytest.mark.parametrize("value", ["${instance_id}", "${load_timestamp}", "(select max(n) from other)"])
def test_claimed_rows_are_not_given_up(dw, value):
    fail(dw, claiming(value, "batch is null"))
    assert "--fresh" not in refusal(dw)
    assert "claims rows in source" in refusal(dw, fresh=True)
    with pytest.raises(RefusedError):
        dw.project.abandon(1)
    dw.project.restart(1)
    assert is_exact(dw)


def test_rows_that_the_next_run_claims_again_may_be_given_up(dw):
    fail(dw, claiming("${instance_id}", "n not in (select n from target)"))
    assert dw.run(fresh=True).status == "done"
    assert is_exact(dw)
