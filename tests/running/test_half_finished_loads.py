"""Abandoning, marking and repeating steps do not leave a load half done."""

import pytest
from support.increments import arrive, prepared, refusal

from loadplan import RefusedError

GATE = "{name: gate, shell: test ! -e broken, reads: [], writes: []}"
KEPT = """
variables:
  lo: {type: number, default: 0, keep: latest}
  hi: {type: number, refresh: select max(n) from source}
refresh: [hi]
"""
FROM_TARGET = "variables: {lo: {type: number, refresh: 'select coalesce(max(n), 0) from target'}}\nrefresh: [lo]\n"
FROM_TABLE = "variables: {lo: {type: number, refresh: select v from w}}\nrefresh: [lo]\n"
MOVE = "{name: move, sql: update w set v = (select max(n) from target)}"
BOUNDS = {
    "kept": (KEPT, "${lo}", '{name: move, set: {lo: "${hi}"}, serial: []}'),
    "target": (FROM_TARGET, "${lo}", "{name: move, sql: select 1}"),
    "refreshed table": (FROM_TABLE, "${lo}", MOVE),
    "table": ("", "(select v from w)", MOVE),
}


@pytest.fixture
def dw(on):
    bench = prepared(on("sqlite"))
    bench.query("create table other (n int primary key)", "create table w (v int)", "insert into w values (0)")
    return bench


def plan(kind, first="insert into target", second="insert into other", *, gate_at=1):
    head, bound, move = BOUNDS[kind]
    rows = f"select n from source where n > {bound}"
    steps = [f'{{name: one, sql: "{first} {rows}"}}', f'{{name: two, sql: "{second} {rows}"}}', move]
    steps.insert(gate_at, GATE)
    return f"{head}steps: [{', '.join(steps)}]"


def fail(bench, text, *, has_new_rows=True):
    assert bench.run(text).status == "done"
    if has_new_rows:
        arrive(bench)
    broken = bench.write("broken", "")
    assert bench.run().status == "error"
    broken.unlink()


def rows(bench):
    return [bench.column(f"select n from {table} order by n") for table in ("target", "other")]


@pytest.mark.parametrize("second", ["insert into other", "insert or replace into other"])
@pytest.mark.parametrize("kind", BOUNDS)
def test_one_loader_of_a_bound_is_not_given_up(dw, kind, second):
    fail(dw, plan(kind, second=second))
    with pytest.raises(RefusedError, match="No value of it fits"):
        dw.project.abandon(2)
    assert "No value of it fits" in refusal(dw, fresh=True)
    dw.project.restart(2)
    assert rows(dw) == [[1, 2], [1, 2]]


@pytest.mark.parametrize(
    ("text", "has_new_rows"),
    [
        (plan("target", gate_at=2), True),
        (plan("target"), False),
        (plan("kept", "insert or replace into other", "insert into target"), True),
    ],
    ids=["both have finished", "no rows", "a merge has finished"],
)
def test_an_instance_is_abandoned_while_one_value_fits(dw, text, has_new_rows):
    fail(dw, text, has_new_rows=has_new_rows)
    dw.project.abandon(2)
    dw.run()
    assert rows(dw) == [dw.column("select n from source")] * 2


def test_no_value_is_offered_as_right_for_a_table_that_was_not_compared(dw):
    fail(dw, plan("kept", second="insert or replace into other"))
    dw.project.abandon(2, force=True)
    message = refusal(dw)
    assert "each row once" not in message
    assert "up to 2, and no more, are in other too" in message


@pytest.mark.parametrize("clear", ["delete from target", "delete from target where n in (select n from source)"])
@pytest.mark.parametrize("fill", ["insert into target", "insert or replace into target"])
def test_the_start_of_a_reload_is_not_marked_done(dw, clear, fill):
    fail(dw, f"steps: [{GATE}, {{name: clear, sql: {clear}}}, {{name: fill, sql: {fill} select n from source}}]")
    with pytest.raises(RefusedError, match="would add to the old rows"):
        dw.project.mark_done(2, "clear")
    dw.project.restart(2)
    assert rows(dw)[0] == [1, 2]


def test_a_clear_that_no_fill_follows_is_marked_done(dw):
    fail(
        dw, f"steps: [{GATE}, {{name: clear, sql: delete from other}}, {{name: b, sql: insert into target values (1)}}]"
    )
    dw.project.mark_done(2, "clear")
    assert dw.project.restart(2).status == "done"


@pytest.mark.parametrize(
    "value",
    [
        "date(v, '+1 day')",
        "coalesce(strftime('%Y-%m-%d', v, '+1 day'), v)",
        "(select date(v, '+1 day') from w)",
        "(select min(n) from source where n > w.v)",
        "not v",
        "substr(v, 2)",
    ],
)
def test_redo_does_not_advance_a_value_twice(dw, value):
    dw.query("update w set v = '2020-03-01'")
    dw.run(f'steps: [{{name: move, sql: "update w set v = {value}"}}]')
    before = dw.column("select v from w")
    with pytest.raises(RefusedError, match="changes are undone"):
        dw.project.restart(1, redo=["move"])
    assert dw.column("select v from w") == before


@pytest.mark.parametrize("value", ["upper(trim(v))", "coalesce((select max(n) from source), v)", "date('2020-03-01')"])
def test_redo_of_an_update_with_the_same_result(dw, value):
    dw.run(f'steps: [{{name: move, sql: "update w set v = {value}"}}]')
    before = dw.column("select v from w")
    assert (dw.project.restart(1, redo=["move"]).status, dw.column("select v from w")) == ("done", before)
