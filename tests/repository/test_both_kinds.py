"""One suite for the SQLite and the PostgreSQL repository."""

import pytest
from support.workbench import gate, statuses, until

from loadplan import InvalidError, RefusedError
from loadplan.repository.store import view_names

LOAD = """
exception: alert
variables: {n: {type: number, refresh: select 2}}
steps:
  - {name: make, sql: create table if not exists t (n int), keywords: [setup]}
  - refresh: [n]
    graph:
      - {name: fill, sql: "insert into t values (${n}); -- 100% ünï:code ?", keywords: [Daily, big_one]}
      - {name: check, shell: echo checking $n; test -e mended, needs: [fill], writes: []}
      - {name: last, sql: select * from t, needs: [check]}
exceptions: {alert: [{name: page, shell: echo $error_step}]}
"""
HOLD = f'steps: [{{name: a, shell: "true"}}, {{name: hold, shell: "{gate("go")}; echo $instance_id >> trace"}}]'


def test_a_run_reads_back_as_it_was_and_restarts(kept):
    first = kept.run(LOAD)
    assert kept.project.status() == first
    assert statuses(first) == {"make": "done", "fill": "done", "check": "error", "last": "blocked", "page": "done"}
    kept.project.mark_done(1, "last")
    kept.write("mended", "")
    second = kept.project.restart("p")
    assert (second.status, second.step("fill").inserts, second.step("last").status) == ("done", 1, "done_previously")
    assert [session.output for session in kept.project.logs(1, "check")] == ["checking 2\n"] * 2
    assert kept.project.logs(1, "fill")[0].code.endswith("-- 100% ünï:code ?")
    assert [(run.run, run.status) for run in kept.project.runs("p")] == [(2, "done"), (1, "error")]
    assert [step.name for step in kept.project.report(1).critical_path][:2] == ["make", "fill"]


def test_every_view_can_be_read_and_nothing_written(kept):
    kept.run(LOAD)
    assert all(
        kept.json("sql", f"select * from {view}") for view in view_names() if view not in ("v_variables", "v_backfills")
    )
    assert kept.json("sql", "select * from v_variables") == []
    assert kept.query("select execution_result from v_lastload where load_object = 'last'") == [("Disabled",)]
    assert kept.project.sql("select number_of_failed_or_disabled_loaders as n from v_runs where plan like 'p%'") == [
        {"n": 2}
    ]
    for statement in ("delete from lp_audit", "commit; delete from lp_audit", "drop view v_runs"):
        with pytest.raises(InvalidError):
            kept.project.sql(statement)
    assert kept.column("select action from v_audit") == ["run"]


def test_switches(kept):
    kept.plan(LOAD)
    for change in (kept.project.disable, kept.project.enable, kept.project.disable):
        change("p", "check")
    assert kept.run().step("check").status == "skipped"


def test_keywords_filter_runs_and_logs(kept):
    kept.run(LOAD)
    kept.run("steps: []", fresh=True)
    assert [run["instance"] for run in kept.json("runs", "--keyword", "daily")] == [1]
    assert [session["step"] for session in kept.json("logs", "1", "--keyword", "BIG_ONE")] == ["fill"]
    assert kept.project.runs(keyword="big") == kept.project.runs(keyword="big%") == []


def test_simultaneous_first_commands_migrate_once_and_make_one_run(kept):
    kept.plan(HOLD)
    rivals = [kept.start("run", "p") for _ in range(4)]
    until(lambda: [rival.poll() for rival in rivals].count(None) == 1)
    kept.write("go", "")
    assert sorted(rival.wait() for rival in rivals) == [0, 3, 3, 3]
    assert kept.column("select count(*) from lp_format") == kept.column("select count(*) from lp_instances") == [1]


def test_a_dead_runner_frees_its_locks_at_once_and_a_waiting_run_notices(kept):
    kept.plan(f"concurrency: wait\nunfinished: ignore\n{HOLD}")
    first = kept.start("run", "p")
    kept.reach("go")
    second = kept.start("run", "p")
    until(lambda: len(kept.project.runs()) == 2)
    first.kill()
    until(lambda: kept.column("select return_code from v_runs where instance_id = 1") == ["LOST"])
    kept.write("go", "")
    assert (second.wait(), kept.lines(), kept.column("select count(*) from lp_locks")) == (0, ["2"], [0])


def test_a_stop_reaches_the_runner(kept):
    kept.plan(HOLD)
    runner = kept.start("run", "p")
    kept.reach("go")
    kept.project.stop("p", immediate=True)
    assert (runner.wait(), kept.project.status().return_code) == (1, "STOPPED")


def test_a_newer_format_is_refused(kept):
    kept.run("steps: []")
    kept.query("update lp_format set version = 99")
    with pytest.raises(RefusedError, match="format 99"):
        kept.project.status()


def test_the_schema_forbids_a_second_live_run(kept):
    kept.run(LOAD)
    kept.project.restart(1)
    with pytest.raises(Exception, match=r"(?i)unique"):
        kept.query("update lp_runs set status = 'running', ended_at = null")


@pytest.mark.parametrize(
    ("setting", "logged"),
    [
        ("log_sessions: always", {"good": 1, "bad": 1}),
        ("log_sessions: errors", {"bad": 1}),
        ("log_sessions: never", {}),
        ("log_steps: errors", {"good": 0, "bad": 1}),
        ("log_steps: never", {"good": 0, "bad": 0}),
    ],
)
def test_log_settings_cost_no_restart(kept, setting, logged):
    report = kept.run(
        f"{setting}\nsteps: [{{name: good, sql: create table t (n int)}}, {{name: bad, sql: select absent}}]"
    )
    assert {session.step: len(session.tasks) for session in kept.project.logs()} == logged
    assert sorted(kept.column("select step from v_sessions")) == sorted(logged)
    assert "no such column" in report.step("bad").error
    assert kept.project.restart(1).step("good").status == "done_previously"
