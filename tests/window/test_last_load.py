"""What v_lastload and its neighbours say after selections and marks, on each kind of repository."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest


@pytest.fixture
def shop(bench, new_repository, monkeypatch):
    monkeypatch.setenv("LOADPLAN_REPOSITORY", new_repository("shop"))
    bench.use("sqlite:///target.db", "name: shop")
    for name in "abc":
        bench.write(f"scenarios/{name}.sql", f"drop table if exists {name}; create table {name} as select 1 as n")
    bench.plan("unfinished: ignore\nsteps: [{graph: ['*']}]")
    return bench


def rows(bench, query):
    return [tuple(row.values()) for row in bench.project.sql(query)]


def loads(bench):
    found = rows(bench, "select load_object, instance_id from v_lastload order by 1")
    assert found == [(each.load_object, each.instance_id) for each in bench.project.last_load().loaders]
    return found


def test_a_selection_leaves_the_other_loaders_and_a_purge_spares_them(shop, monkeypatch):
    monkeypatch.setattr("loadplan.operations.history.usual.INSTANCES", 0)
    shop.run()
    shop.run(select=["a"])
    shop.run(exclude=["a", "c"])
    shop.run(select=["b"])
    assert shop.project.purge(days=0).removed == [3]
    assert loads(shop) == [("a", 2), ("b", 4), ("c", 1)]
    (shop.folder / "scenarios/c.sql").unlink()
    shop.run()
    assert loads(shop) == [("a", 5), ("b", 5)]
    assert shop.project.purge(days=0).removed == [1, 2, 4]


def test_a_selection_forgets_only_the_loaders_that_the_plan_has_lost(shop):
    shop.plan("steps: [{graph: ['*', {name: group, serial: [{name: inner, sql: select 1}]}]}]", "sub")
    shop.run("steps: [{plan: sub}]")
    (shop.folder / "scenarios/c.sql").unlink()
    shop.run(select=["a"])
    assert loads(shop) == [("sub.a", 2), ("sub.b", 1), ("sub.inner", 1)]


def test_a_restart_does_not_hide_a_later_load_behind_work_done_previously(shop):
    shop.write("scenarios/c.sql", "create table c as select * from late")
    shop.run()
    shop.run(select=["a"])
    shop.query("create table late (n)")
    assert shop.project.restart(1, force=True).status == "done"
    assert loads(shop) == [("a", 2), ("b", 1), ("c", 1)]


@pytest.mark.parametrize("marked", ["bad", "group"])
def test_a_marked_step_shows_its_mark_and_not_its_old_error(shop, marked):
    shop.run("steps: [{name: group, serial: [{run: a}, {name: bad, shell: exit 7}]}, {run: b}]")
    shop.project.restart("p")
    by = shop.project.mark_done("p", marked).step("bad").marked_done_by
    assert by
    last = "select execution_result, error_description, marked_done_by from v_lastload where load_object = 'bad'"
    assert rows(shop, last) == [("Failure", "plans/p.yaml:1: the script exited with code 7", by)]

    step = shop.project.restart("p").step("bad")

    assert (step.status, step.return_code, step.error, step.marked_done_by) == ("done_previously", None, None, by)
    assert rows(shop, last) == [("Success", step.reason, by)]
    assert f"marked done by {by}" in step.reason
    assert shop.project.status("p", run=1).step("bad").marked_done_by is None
    steps = "select return_code, marked_done_by from v_steps where step = 'bad' order by run_number"
    assert rows(shop, steps) == [("7", None), ("7", by), (None, by)]
    odi = "select distinct status, return_code, error_message from snp_lpi_step_log"
    assert rows(shop, f"{odi} where nb_run = 3 and marked_done_by is not null") == [("A", None, None)]
    assert {each.load_object: each.marked_done_by for each in shop.project.last_load().loaders} == {
        "a": None,
        "b": None,
        "bad": by,
    }


def results(bench):
    found = rows(bench, "select db, execution_result from v_lastload order by instance_id")
    return [(db and Path(db).name, result) for db, result in found]


@pytest.fixture
def copy(shop):
    """The URL of a database in which the load works. In the shop's own, it fails."""
    shop.write("sql/load.sql", "insert into late values (1)")
    shop.plan("steps: [{name: load, sql: insert into late values (1)}]")
    with closing(sqlite3.connect(shop.folder / "copy.db")) as database:
        database.execute("create table late (n int)")
    return f"sqlite:///{shop.folder}/copy.db"


def test_a_trial_on_a_copy_leaves_the_failure_and_shows_its_database(shop, copy):
    assert (shop.run().status, shop.run(db=copy).status) == ("error", "done")
    assert results(shop) == [(None, "Failure"), ("copy.db", "Success")]
    assert [bool(each.db) for each in shop.project.last_load().loaders] == [False, True]
    assert ["copy.db" in line for line in shop.cli("runs").stdout.splitlines()] == [False, True, False]
    assert "copy.db" in shop.cli("status", "2").stdout
    shop.query("create table late (n int)")
    shop.run(db=f"sqlite:///{shop.folder}/target.db", fresh=True)
    assert results(shop) == [("copy.db", "Success"), (None, "Success")]


def test_a_restart_after_a_fail_over_replaces_the_failure(shop, copy):
    shop.run()
    assert shop.project.restart(1, db=copy, force=True).status == "done"
    assert results(shop) == [("copy.db", "Success")]


def test_a_purge_spares_only_the_latest_of_the_copies(shop, copy, monkeypatch):
    monkeypatch.setattr("loadplan.operations.history.usual.INSTANCES", 0)
    shop.plan("steps: [{name: load, sql: select 1}]")
    for db in (None, copy.replace("copy.db", "old.db"), copy):
        shop.run(db=db)
    shop.project.purge(days=0)
    assert results(shop) == [(None, "Success"), ("copy.db", "Success")]


def test_a_folder_has_a_last_load_in_each_database(shop, copy):
    shop.write("loadplan.yaml", "name: shop")
    real = copy.replace("copy.db", "target.db")
    shop.cli("run", "sql", "--db", real, code=1)
    shop.cli("run", "sql", "--db", copy)
    assert results(shop) == [("target.db", "Failure"), ("copy.db", "Success")]
    shop.query("create table late (n int)")
    shop.cli("run", "sql", "--db", real, "--fresh")
    assert results(shop) == [("copy.db", "Success"), ("target.db", "Success")]
