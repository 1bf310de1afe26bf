"""Runs that meet the half-finished work of an instance, or rows that are staged for another plan."""

import shutil

import pytest
from support.increments import choose

from loadplan import RefusedError

GATE = "gate"
CLEAR, FILL = "delete from tgt", "insert into tgt select id from src"
NEW = "select id from src where id > (select v from wm)"
MOVE = "update wm set v = (select max(id) from tgt)"
BY_VARIABLE = "variables: {lo: {type: number, refresh: select v from wm}}\nrefresh: [lo]\n"
BY_DAY = "variables: {load_date: {independent: true}}\n"
LOAD_DAY = "insert into tgt select id from src where day = ${load_date} and done = 0"


@pytest.fixture
def dw(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (id int)" for name in ("tgt", "stg", "mart", "log")))
    bench.query("create table src (id integer primary key, day text, done int default 0)")
    bench.query("create table wm (v int)", "insert into wm values (0)")
    bench.ids = lambda table="tgt": sorted(bench.column(f"select id from {table}"))
    arrive(bench, 1, 2)
    return bench


def arrive(dw, *ids):
    dw.query(*(f"insert into src (id, day) values ({each}, '2026-03-0{each}')" for each in ids))


def plan(dw, name, *scripts, head=""):
    gate = "shell: test ! -e broken, reads: [], writes: []"
    bodies = (gate if sql == GATE else f'sql: "{sql}"' for sql in scripts)
    dw.plan(f"{head}steps: [{', '.join(f'{{name: s{at}, {body}}}' for at, body in enumerate(bodies))}]", name)


def run(dw, name, **variables):
    assert dw.project.run(name, variables=variables).status == "done"


def fail(dw, name, **variables):
    broken = dw.write("broken", "")
    assert dw.project.run(name, variables=variables).status == "error"
    broken.unlink()


def refusal(call, *arguments, **options):
    with pytest.raises(RefusedError) as caught:
        call(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "full", [[CLEAR, GATE, FILL, MOVE], [CLEAR, FILL, GATE, MOVE], [f"{CLEAR}; {FILL}", GATE, MOVE]]
)
@pytest.mark.parametrize(
    ("head", "nightly"),
    [
        ("", [f"insert into tgt {NEW}", f"{MOVE} where true"]),
        ("", [f"insert into tgt {NEW}", MOVE]),
        ("", [f"insert into tgt {NEW}; update wm set v = (select max(id) from src)"]),
        ("", [f"delete from stg; insert into stg {NEW}", "insert into tgt select id from stg", MOVE]),
        (BY_VARIABLE, ["insert into tgt select id from src where id > ${lo}", MOVE]),
    ],
)
def test_a_nightly_load_waits_for_a_failed_reload(dw, full, head, nightly):
    plan(dw, "nightly", *nightly, head=head)
    plan(dw, "full", *full)
    run(dw, "nightly")
    arrive(dw, 3)
    fail(dw, "full")
    choose(dw, refusal(dw.project.run, "nightly"), "finish it first")
    arrive(dw, 4)
    run(dw, "nightly")
    assert dw.ids() == [1, 2, 3, 4]


def test_a_load_waits_for_a_window_that_is_deleted_and_not_reloaded(dw):
    plan(dw, "nightly", f"insert into tgt {NEW} and done = 0", "update wm set v = (select max(id) from src)")
    window = "id in (select id from src where day >= '2026-03-02')"
    plan(dw, "window", f"delete from tgt where {window}", GATE, f"{FILL} where {window}", MOVE)
    run(dw, "nightly")
    arrive(dw, 3)
    fail(dw, "window")
    choose(dw, refusal(dw.project.run, "nightly"), "finish it first")
    run(dw, "nightly")
    assert dw.ids() == [1, 2, 3]


def test_a_mart_is_not_built_from_an_emptied_table(dw):
    plan(dw, "full", CLEAR, GATE, FILL)
    plan(dw, "mart", "delete from mart; insert into mart select id from tgt")
    fail(dw, "full")
    choose(dw, refusal(dw.project.run, "mart"), "finish it first")
    run(dw, "mart")
    assert dw.ids("mart") == [1, 2]


@pytest.mark.parametrize(
    ("failing", "other"),
    [
        ([CLEAR, FILL, GATE, MOVE], ["delete from mart; insert into mart select id from tgt"]),
        ([GATE, CLEAR, FILL], ["delete from mart; insert into mart select id from tgt"]),
        (["insert into log values (1)", FILL, GATE, "insert into log values (2)"], ["insert into log values (3)"]),
        ([FILL, GATE, "insert into mart select id from src"], ["insert into log select id from src"]),
        (
            ["delete from stg; insert into stg select -id from src", GATE, "insert into tgt select abs(id) from stg"],
            ["update stg set id = -id"],
        ),
    ],
)
def test_a_run_that_counts_as_before_or_after_goes_ahead(dw, failing, other):
    plan(dw, "failing", *failing)
    plan(dw, "other", *other)
    fail(dw, "failing")
    run(dw, "other")
    assert (dw.project.restart(1).status, dw.ids()) == ("done", [1, 2])


def test_a_reload_that_was_passed_over_can_begin_again(dw):
    plan(dw, "nightly", f"insert into tgt {NEW}", f"{MOVE} where true", head="unfinished: ignore\n")
    plan(dw, "full", CLEAR, GATE, FILL, MOVE)
    run(dw, "nightly")
    fail(dw, "full")
    arrive(dw, 3)
    run(dw, "nightly")
    choose(dw, refusal(dw.project.restart, 2), "load all rows anew")
    assert dw.ids() == [1, 2, 3]


@pytest.mark.parametrize(
    ("clean_up", "holds"),
    [
        ("delete from src where day <= ${load_date}", True),
        ("delete from src where day = ${load_date} or id < 2", True),
        ("delete from src where day = date(${load_date}, '-1 day')", True),
        ("delete from src where done = 0", True),
        ("update src set done = 1 where day <= ${load_date}", True),
        ("delete from src where day = ${load_date}", False),
        ("delete from src where day >= ${load_date} and day < date(${load_date}, '+1 day')", False),
        ("update src set done = 1 where day = ${load_date}", False),
    ],
)
def test_an_independent_date_takes_only_its_own_rows(dw, clean_up, holds):
    plan(dw, "daily", GATE, LOAD_DAY, clean_up, head=BY_DAY)
    fail(dw, "daily", load_date="2026-03-01")
    if holds:
        assert "loaded the rows of src" in refusal(run, dw, "daily", load_date="2026-03-02")
    else:
        run(dw, "daily", load_date="2026-03-02")
    assert (dw.project.restart(1).status, dw.ids()) == ("done", [1] if holds else [1, 2])


KEPT = """variables: {lo: {type: number, default: 0, keep: latest, refresh: select max(id) from src}}
steps:
  - {name: stage, sql: "delete from stg; insert into stg select id from src where id > ${lo}"}
  - {name: move, refresh: [lo], serial: []}
"""
ADVANCE = "update wm set v = coalesce((select max(id) from stg), v)"


@pytest.mark.parametrize("has_loaded", [False, True])
@pytest.mark.parametrize(
    "staging",
    [
        ["delete from stg", f"insert into stg {NEW}", ADVANCE],
        [f"delete from stg; insert into stg {NEW}; {ADVANCE}"],
        ["drop table stg; create table stg as select id from src", "delete from src"],
        ["delete from stg; insert into stg select id from src where done = 0", "update src set done = 1"],
        KEPT,
    ],
)
def test_a_batch_is_not_replaced_before_another_plan_has_loaded_it(dw, staging, has_loaded):
    dw.plan(staging, "stage") if staging is KEPT else plan(dw, "stage", *staging)
    plan(dw, "load", "insert into tgt select id from stg")
    for name in ("stage", "load") if has_loaded else ():
        run(dw, name)
    arrive(dw, 3)
    run(dw, "stage")
    arrive(dw, 4)
    choose(dw, refusal(dw.project.run, "stage"), "load them first")
    for name in ("stage", "load", "stage", "stage"):  # the last replaces an empty batch
        run(dw, name)
    assert dw.ids() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("fill", "reader"),
    [
        ("select id from src", "insert into tgt select id from stg"),
        (NEW, f"{CLEAR}; insert into tgt select id from stg"),
    ],
)
def test_a_full_copy_or_a_batch_that_nobody_collects_may_be_replaced(dw, fill, reader):
    plan(dw, "stage", f"delete from stg; insert into stg {fill}", ADVANCE)
    plan(dw, "load", reader)
    run(dw, "stage")
    run(dw, "stage")


@pytest.mark.parametrize("left", [None, "insert into log values (1)", "select 1"])
def test_an_append_that_was_moved_into_the_failed_script_is_not_repeated(dw, left):
    copy = "insert into mart select id from tgt"
    first = dw.write("scenarios/a.sql", FILL)
    dw.write("scenarios/b.sql", f"{copy} where typo")
    dw.run("steps: [{graph: ['*']}]")
    first.write_text(left) if left else first.unlink()
    dw.write("scenarios/b.sql", f"{FILL} where id > 0;\n{copy}")
    message = refusal(dw.project.restart, 1)
    dw.write("scenarios/b.sql", copy)
    choose(dw, message, "taken it out of b")
    assert dw.ids() == dw.ids("mart") == [1, 2]


@pytest.mark.parametrize("has_run", [False, True])
def test_an_append_that_the_remaining_step_always_had_is_not_taken_for_a_moved_one(dw, has_run):
    first, second = f"{FILL} where id = 1", f"{FILL} where id = 2"
    plan(dw, "p", first, *([f"{second}; select typo"] if has_run else [GATE, second]))
    fail(dw, "p")
    plan(dw, "p", "select 1", *([second] if has_run else [GATE, second]))
    assert (dw.project.restart(1).status, dw.ids()) == ("done", [1, 2])


@pytest.mark.parametrize("command", ["run", "abandon"])
def test_no_restart_comes_first_after_a_restore(dw, command):
    plan(dw, "nightly", f"insert into tgt {NEW}", GATE, MOVE)
    run(dw, "nightly")
    dw.query(f"vacuum into '{dw.folder}/backup'")
    arrive(dw, 3)
    fail(dw, "nightly")
    shutil.copy(dw.folder / "backup", dw.folder / "db.sqlite")
    arrive(dw, 3)
    message = refusal(getattr(dw.project, command), "nightly")
    assert message.splitlines()[1].startswith("  loadplan abandon 2 --force")
    choose(dw, message, "if no database has its work")
    run(dw, "nightly")
    assert dw.ids() == [1, 2, 3]
