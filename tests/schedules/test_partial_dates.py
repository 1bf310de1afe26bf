"""A backfill neither repeats nor hides a date that only some loaders have loaded."""

import shlex

import pytest

from loadplan import RefusedError

DAY, NEXT = "2020-03-01", "2020-03-02"
ON_DAY = {"variables": {"load_date": DAY}}
GRAPH = "steps: [{graph: ['*']}]"


@pytest.fixture
def dw(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (day text)" for name in ("a", "b", "src")))
    bench.query(f"insert into src values ('{DAY}'), ('{NEXT}')")
    for name in "ab":
        bench.write(f"scenarios/{name}.sql", f"insert into {name} select day from src where day = ${{load_date}}")
    bench.plan(GRAPH)
    bench.days = lambda: [sorted(bench.column(f"select day from {name}")) for name in "ab"]
    bench.backfill = lambda: bench.project.backfill("p", DAY, NEXT)
    return bench


def finish(dw):
    """The backfill passes over the first date, and its advice completes that."""
    report = dw.backfill()
    assert ([day.action for day in report.days], report.backfill.state) == (["partial", "run"], "incomplete")
    assert (report.status, dw.days()) == ("error", [[DAY, NEXT], [NEXT]])
    dw.cli(*shlex.split(report.error.splitlines()[-1], comments=True)[1:])
    assert (dw.backfill().status, dw.days()) == ("done", [[DAY, NEXT]] * 2)


@pytest.mark.parametrize(("target", "options"), [("p", {"select": ["a"]}), ("a", {})])
def test_a_date_that_a_selection_or_a_scenario_began(dw, target, options):
    dw.project.run(target, **options, **ON_DAY)
    finish(dw)


def test_a_part_that_can_be_repeated_is_no_obstacle(dw):
    dw.write("scenarios/a.sql", "insert into a select day from src where day not in (select day from a)")
    dw.project.run("a", **ON_DAY)
    assert (dw.backfill().status, dw.days()) == ("done", [[DAY, NEXT]] * 2)


def test_a_loader_that_was_switched_off(dw):
    dw.run("steps: [{run: a}, {run: b, enabled: false}]", **ON_DAY)
    assert dw.project.backfill("p", DAY, DAY).status == "done"  # the plan still does without it
    dw.plan("steps: [{run: a}, {run: b}]")
    finish(dw)


def test_a_loader_that_an_operator_switched_off(dw):
    dw.cli("disable", "p", "b")
    dw.run(**ON_DAY)
    dw.cli("enable", "p", "b")
    finish(dw)


@pytest.mark.parametrize(
    "steps", ["[{run: a}, {run: b, on_error: ignore}]", "[{parallel: [{run: a}, {run: b}], max_errors: 1}]"]
)
def test_a_loader_whose_failure_was_let_pass(dw, steps):
    dw.query("alter table b rename to away")
    assert dw.run(f"steps: {steps}", **ON_DAY).status == "warning"
    dw.query("alter table away rename to b")
    finish(dw)


def test_a_date_of_which_nothing_was_loaded_is_loaded_anew(dw):
    dw.run("steps: [{run: a, enabled: false}]", **ON_DAY)
    dw.plan("steps: [{run: a}]")
    assert (dw.backfill().status, dw.days()) == ("done", [[DAY, NEXT], []])


@pytest.mark.parametrize(("target", "options"), [("p", {"select": ["a"]}), ("a", {})])
def test_a_purge_keeps_that_a_date_was_begun(dw, monkeypatch, target, options):
    monkeypatch.setattr("loadplan.operations.history.usual.INSTANCES", 0)
    dw.project.run(target, **options, **ON_DAY)
    dw.project.run(target, variables={"load_date": "2020-01-01"})  # the last load is never purged
    assert dw.project.purge(days=0).removed == [1]
    assert (dw.backfill().status, dw.days()) == ("error", [[DAY, NEXT], [NEXT]])


def test_a_date_that_was_loaded_before_the_project_was_renamed(dw, monkeypatch):
    monkeypatch.setenv("LOADPLAN_REPOSITORY", f"sqlite:///{dw.folder}/shared.db")
    dw.configure("name: old")
    dw.run(**ON_DAY)
    dw.configure("name: new")
    assert [day.action for day in dw.project.backfill("p", DAY, NEXT, dry_run=True).days] == ["skip", "run"]
    dw.query("delete from _loadplan_receipts")
    with pytest.raises(RefusedError, match="Was this project renamed"):
        dw.backfill()
    assert (dw.project.backfill("p", NEXT, NEXT).status, dw.days()) == ("done", [[DAY, NEXT]] * 2)
