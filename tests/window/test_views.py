"""The repository's views, for one project and for two that share it."""

import pytest
from support.workbench import Workbench, gate, statuses

from loadplan import InvalidError, RefusedError

EVERY_ENDING = """
    variables: {mode: {default: delta}}
    exception: alert
    steps:
      - {name: loaded, sql: "create table t (n); insert into t values (1), (2)"}
      - {name: ignored, shell: "false", on_error: ignore}
      - {name: switched_off, shell: "true", enabled: false}
      - case: mode
        when: [{equals: full, steps: [{serial: [{name: untaken, shell: "true"}]}]}]
      - graph:
          - {name: bad, sql: insert into t select * from late}
          - {name: blocked, sql: create table u as select * from t}
      - {name: last, shell: "true"}
    exceptions:
      alert: [{name: page, shell: "true"}]
"""


def rows(bench, query):
    return [tuple(row.values()) for row in bench.project.sql(query)]


def results(bench):
    return dict(rows(bench, "select load_object, execution_result from v_lastload"))


def test_lastload_names_each_ending_and_follows_a_restart(on):
    bench = on("sqlite")
    bench.run(EVERY_ENDING)
    first = {"loaded": "Success", "ignored": "Failure", "switched_off": "Disabled"}
    assert results(bench) == first | {"bad": "Failure", "blocked": "Disabled", "last": "Not run"}
    why = dict(rows(bench, "select load_object, error_description from v_lastload"))
    assert (why["loaded"], why["blocked"]) == (None, "needs bad, which failed")
    assert "no such table: late" in why["bad"]

    bench.query("create table late as select 3 as n")
    bench.project.restart("p")

    second = first | dict.fromkeys(("bad", "blocked", "last"), "Success")
    assert results(bench) == second
    assert rows(bench, "select run_number, status, number_of_failed_or_disabled_loaders from v_runs order by 1")[0] == (
        1,
        "error",
        2,
    )
    assert rows(bench, "select count(distinct load_timestamp), count(*) from v_loader_history") == [(1, 12)]
    assert rows(bench, "select number_of_rows_inserted, run_number from v_lastload where load_object = 'loaded'") == [
        (2, 2)
    ]
    sessions = (
        "select step, run_number, status, inserts from v_sessions where step in ('loaded', 'bad') order by session_id"
    )
    assert rows(bench, sessions) == [("loaded", 1, "done", 2), ("bad", 1, "error", 0), ("bad", 2, "done", 1)]
    assert rows(bench, "select run_number, status from v_steps where step = 'page'") == [(1, "done")]


def test_lastload_shows_a_live_run_but_not_one_that_waits_its_turn(bench):
    bench.plan(f"concurrency: wait\nsteps: [{{name: a, shell: '{gate('open')}'}}, {{name: b, shell: 'true'}}]")
    bench.start("run", "p")
    bench.reach("open")
    bench.start("run", "p")
    bench.wait_for("a", "waiting")
    assert results(bench) == {"a": "Running", "b": "Not run"}
    assert rows(bench, "select distinct instance_id from v_lastload") == [(1,)]


def test_a_plan_that_was_refused_keeps_its_last_load(bench):
    bench.run("steps: [{name: a, shell: 'true'}, {name: b, shell: 'false'}]")
    with pytest.raises(RefusedError):
        bench.run()
    assert results(bench) == {"a": "Success", "b": "Failure"}


@pytest.fixture
def projects(tmp_path):
    """Both have a plan p with a step load."""
    with Workbench(tmp_path / "vault") as vault, Workbench(tmp_path / "mart") as mart:
        for bench in (vault, mart):
            bench.use("sqlite:///../dw.db", f"name: {bench.folder.name}\nrepository: ../control.db\n")
        vault.plan("steps: [{name: load, sql: 'create table if not exists hub (n); insert into hub values (1), (2)'}]")
        mart.plan("steps: [{name: load, sql: 'create table total as select sum(n) as n from hub'}]")
        yield vault, mart


def test_a_vault_and_then_a_mart_show_in_one_view(projects):
    vault, mart = projects
    vault.run()
    mart.run()
    assert mart.column("select n from total") == [3]
    lastload = "select project, instance_id, execution_result from v_lastload order by 2"
    assert rows(vault, lastload) == rows(mart, lastload) == [("vault", 1, "Success"), ("mart", 2, "Success")]
    assert [[run.instance for run in bench.project.runs()] for bench in projects] == [[1], [2]]


def test_neither_project_can_change_the_others_history(projects):
    vault, mart = projects
    assert mart.run().status == "error"
    before = rows(mart, "select * from v_steps")

    for attempt in (vault.project.restart, vault.project.stop, lambda number: vault.project.mark_done(number, "load")):
        with pytest.raises(InvalidError, match="belongs to the project 'mart'"):
            attempt(1)
    for statement in ("delete from lp_runs", "drop view v_lastload"):
        vault.cli("sql", statement, code=2)
    assert vault.run(fresh=True).status == "done"

    assert rows(mart, "select * from v_steps where project = 'mart'") == before
    assert mart.project.restart("p").status == "done"


def test_neither_project_can_change_the_others_switches(projects):
    vault, mart = projects
    mart.project.disable("p", "load")
    assert statuses(vault.run()) == {"load": "done"}
    vault.project.enable("p", "load")
    vault.project.disable("p")
    assert statuses(mart.run()) == {"load": "skipped"}
