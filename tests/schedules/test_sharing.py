"""Schedulers that have different files, machines or passwords."""

import psutil
import pytest
from support.workbench import Workbench, until

from loadplan import Project


def plan(bench, word, at, more=""):
    step = f"{{name: load, shell: 'echo {word} >> {bench.folder}/trace'}}"
    return f"steps: [{step}]\nschedules: [{{daily: '{at}', timezone: UTC, {more}}}]"


@pytest.fixture
def elsewhere(bench, tmp_path, monkeypatch):
    """The project as an agent has it."""
    monkeypatch.setenv("LOADPLAN_REPOSITORY", str(tmp_path / "shared.db"))
    bench.configure("name: shop")
    (tmp_path / "agent").mkdir()
    return Project(tmp_path / "agent", name="shop")


def pass_by(driver, *times):
    for at in times:
        driver.go_to(f"2040-03-{at}")
        driver.settle()


def test_beside_an_agent_an_edit_counts_once_it_is_deployed(shared, bench, driver, tmp_path):
    (tmp_path / "agent").mkdir()
    bench.plan(plan(bench, "old", "2:00"))
    bench.project.deploy()
    bench.plan(plan(bench, "new", "3:00"))
    driver.start("2040-03-01 00:00")
    driver.start(project=Project(tmp_path / "agent", name="shop"), agent="etl1")
    pass_by(driver, "01 00:01", "01 02:00", "01 03:00")
    assert bench.lines() == ["old"]
    listed = bench.cli("schedules")
    assert ("at 02:00" in listed.stdout, "Schedules run version 1." in listed.stderr) == (True, True)
    bench.project.deploy()
    pass_by(driver, "01 12:00", "02 02:00", "02 03:00")
    assert (bench.lines(), driver.alerts()) == (["old", "new"], [])


def test_of_two_checkouts_that_differ_only_the_later_fires(elsewhere, bench, driver, tmp_path):
    bench.plan(plan(bench, "old", "2:00"))
    driver.start("2040-03-01 00:00")
    with Workbench(tmp_path / "other") as other:
        other.configure("name: shop\nvariables: {region: {}}")
        other.plan(plan(bench, "new", "3:00", "variables: {region: US}"))
        driver.start(project=other.project)
        pass_by(driver, "01 02:00", "01 03:00")
    assert (bench.lines(), driver.alerts()) == (["new"], ["refused"])


@pytest.mark.parametrize("preferred", ["server", "named agent"])
def test_an_agent_stands_in_after_a_minute_but_not_with_a_database_file(elsewhere, bench, driver, preferred):
    bench.configure(
        "name: shop\nconnections: {db: 'sqlite:///dw.db'}\n" + "agents: {etl: [etl2]}" * (preferred != "server")
    )
    bench.plan(plan(bench, "ran", "2:00"))
    bench.plan("steps: [{name: s, sql: create table t (n int)}]\nschedules: [{daily: '2:00', timezone: UTC}]", "q")
    bench.project.deploy()
    driver.start("2040-03-01 00:00", url="http://console.example" if preferred == "server" else None)
    driver.stop()
    driver.start(project=elsewhere, agent="etl1")
    driver.go_to("2040-03-01 02:00")
    driver.go_to("2040-03-01 02:00:59")
    assert [fire.tries for fire in driver.schedulers[0]._board.fires.open()] == [0, 0]
    pass_by(driver, "01 02:01")
    assert (bench.lines(), list(elsewhere.folder.glob("*.db"))) == (["ran"], [])
    assert "no other machine has the file of db" in bench.project.fires("q")[0].reason


def test_a_run_that_another_project_closed_is_settled_by_its_next_attempt(elsewhere, on, driver, tmp_path):
    bench = on("postgresql", "name: shop")
    bench.query("create table t (n int)")
    bench.plan("""
        steps: [{name: s, sql: "insert into t values (1); select pg_sleep(600) where ${run_number} = 1"}]
        schedules: [{daily: '2:00', timezone: UTC, attempts: 2}]
    """)
    driver.start("2040-03-01 00:00")
    driver.go_to("2040-03-01 02:00")
    until(lambda: bench.column("select 1 from pg_stat_activity where query like 'select pg_sleep%'"))
    [run] = driver.schedulers[0]._board.repository.live_runs()
    psutil.Process(run.pid).kill()
    with Workbench(tmp_path / "other") as other:
        other.configure("name: other")
        until(lambda: other.project.runs() or not driver.schedulers[0]._board.repository.live_runs())
    assert bench.project.status().step("s").return_code == "UNKNOWN_OUTCOME"
    assert driver.settle() == [("2040-03-01", "done")]
    assert bench.column("select n from t") == [1]
