"""A serial plan with a step that moves a watermark in a table, with no `readers` line."""

import pytest

from loadplan import RefusedError

ABOVE = "select n from source where n > (select hi from marks%s)"
MOVE = "update marks set hi = (select max(n) from source)"
SCRIPTS = {
    "load": f"insert into facts {ABOVE % ''}",
    "joined": "insert into facts select n from source, (select min(hi) as hi from marks) m where n > m.hi",
    "by_variable": "insert into facts select n from source where n > ${since}",
    "stage": f"delete from stage; insert into stage {ABOVE % ''}",
    "append": "insert into facts select n from stage",
    "copy": f"insert into archive {ABOVE % ''}",
    "copy_and_move": f"insert into archive {ABOVE % ''}; {MOVE}",
    "move": MOVE,
    "move_to": "update marks set hi = ${top}",
    "rewrite": "delete from marks; insert into marks select 'facts', max(n) from source",
    **{f"load_{x}": f"insert into {x} " + ABOVE % f" where name = '{x}'" for x in ("facts", "archive")},
    **{f"move_{x}": f"{MOVE} where name = '{x}'" for x in ("facts", "archive")},
}
VARIABLES = """
variables:
  since: {type: number, refresh: select min(hi) from marks}
  top: {type: number, refresh: select max(n) from source}
  loaded: {type: number, default: 0, refresh: select max(n) from facts}
"""
PLANS = [
    "steps: [{run: load, X}, {run: move}]",
    "steps: [{run: load, X}, {run: rewrite}]",
    "steps: [{run: joined, X}, {run: move_to, refresh: [top]}]",
    "steps: [{run: by_variable, refresh: [since], X}, {run: move}]",
    "refresh: [since, top]\nsteps: [{run: by_variable, X}, {run: move_to}]",
]
STAGED = "steps: [{run: stage}, {run: append, X}, {run: move}]"
TOLERANT = "steps: [{parallel: [{run: load}, {run: copy}], max_errors: 1}, {run: move}]"


@pytest.fixture
def shop(on):
    bench = on("sqlite", VARIABLES)
    bench.query(*(f"create table {name} (n int)" for name in ("source", "stage", "facts", "archive")))
    bench.query("create table marks (name text, hi int)", "insert into marks values ('facts', 0), ('archive', 0)")
    bench.query("insert into source values (1)")
    for name, text in SCRIPTS.items():
        bench.write(f"scenarios/{name}.sql", text)
    return bench


def rows(bench, table="facts"):
    return bench.column(f"select n from {table} order by n")


@pytest.mark.parametrize("plan", PLANS)
def test_it_stays_while_its_only_loader_is_switched_off(shop, plan):
    for enabled in ("false", "true", "true"):
        assert shop.run(plan.replace("X", f"enabled: {enabled}")).status == "done"
    assert rows(shop) == [1]


@pytest.mark.parametrize("plan", [*PLANS, STAGED, TOLERANT])
def test_it_stays_after_a_failure_that_was_let_pass(shop, plan):
    shop.query("create trigger fault before insert on facts begin select raise(abort, 'full'); end")
    assert "has not succeeded" in shop.run(plan.replace("X", "on_error: ignore")).error
    assert shop.column("select hi from marks") == [0, 0]


def test_a_restart_makes_up_for_a_tolerated_loader(shop):
    shop.query("create trigger fault before insert on facts begin select raise(abort, 'full'); end")
    shop.run(TOLERANT)
    shop.query("drop trigger fault")
    assert shop.project.restart(1, failed_only=True).status == shop.run().status == "done"
    assert rows(shop) == rows(shop, "archive") == [1]


@pytest.mark.parametrize(
    ("plan", "problem"),
    [
        ("steps: [{run: load, X}, {run: copy}, {run: move}]", "load is switched off"),
        ("steps: [{run: load, X}, {run: copy_and_move}]", "load is switched off"),
        (STAGED, "append is switched off"),
        ("steps: [{run: load}, {run: move, X}]", "load would load the same rows twice"),
    ],
)
def test_its_steps_are_switched_together(shop, plan, problem):
    with pytest.raises(RefusedError, match=problem):
        shop.run(plan.replace("X", "enabled: false"))


@pytest.mark.parametrize(
    "steps",
    ["load_facts X, move_facts, load_archive, move_archive", "load_facts X, load_archive, move_facts, move_archive"],
)
def test_loaders_with_rows_of_their_own_do_not_wait_for_each_other(shop, steps):
    plan = "steps: [{run: " + steps.replace(", ", "}, {run: ").replace(" X", ", enabled: X") + "}]"
    assert shop.run(plan.replace("X", "false")).status == "done"
    assert (rows(shop), rows(shop, "archive")) == ([], [1])
    shop.run(plan.replace("X", "true"))
    assert rows(shop) == rows(shop, "archive") == [1]


def test_a_step_that_moves_it_may_be_off_if_another_does(shop):
    for _ in range(2):
        shop.run("steps: [{run: load}, {run: move}, {run: move_to, refresh: [top], enabled: false}]")
    assert rows(shop) == [1]


def test_a_report_that_collects_no_rows_holds_nothing_back(shop):
    for _ in range(2):
        shop.run("steps: [{run: load}, {run: stage, enabled: false}, {run: move}]")
    assert rows(shop) == [1]


SHARED = "refresh: [loaded]\nsteps: [{%s: [{run: lead, %s}, {run: follow, %s}]}]"


@pytest.fixture
def pair(shop):
    """Two loaders go by the highest value in the target of the first."""
    shop.write("scenarios/lead.sql", "insert into facts select n from source where n > ${loaded}")
    shop.write("scenarios/follow.sql", "insert into archive select n from source where n > ${loaded}")
    return shop


@pytest.mark.parametrize("kind", ["serial", "parallel", "graph"])
@pytest.mark.parametrize(
    ("lead", "follow", "problem"),
    [("", "enabled: false", "follow is switched off"), ("enabled: false", "", "follow would load the same rows twice")],
)
def test_loaders_with_one_refreshed_bound_are_switched_together(pair, kind, lead, follow, problem):
    with pytest.raises(RefusedError, match=problem):
        pair.run(SHARED % (kind, lead, follow))
    assert pair.run(SHARED % (kind, "enabled: false", "enabled: false")).status == "done"
    assert pair.run(SHARED % (kind, "", "")).status == "done"
    assert rows(pair) == rows(pair, "archive") == [1]


@pytest.mark.parametrize(("selected", "other"), [("lead", "follow"), ("follow", "lead")])
def test_loaders_with_one_refreshed_bound_are_selected_together(pair, selected, other):
    pair.run(SHARED % ("graph", "", ""))
    pair.query("insert into source values (2)")
    with pytest.raises(RefusedError, match=f"{other} is not selected"):
        pair.run(select=[selected])
    assert pair.run(select=[selected, other]).status == "done"
    assert rows(pair) == rows(pair, "archive") == [1, 2]


def test_the_failure_of_a_loader_whose_refreshed_bound_has_moved_is_not_ignored(pair):
    pair.query("create trigger fault before insert on archive begin select raise(abort, 'full'); end")
    assert pair.run(SHARED % ("serial", "", "on_error: ignore")).status == "error"
    pair.query("drop trigger fault")
    assert pair.project.restart(1).status == pair.run().status == "done"
    assert rows(pair) == rows(pair, "archive") == [1]


def test_a_loader_that_refreshes_its_bound_after_the_move_may_be_off(pair):
    assert pair.run(SHARED % ("serial", "", "refresh: [loaded], enabled: false")).status == "done"
    assert (rows(pair), rows(pair, "archive")) == ([1], [])
