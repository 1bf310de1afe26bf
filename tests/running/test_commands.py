import os
import pty
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from support.workbench import gate, until

from loadplan import InvalidError, RefusedError


@pytest.fixture
def load(on):
    bench = on("duckdb", "variables: {n: {type: number, default: 2}}")
    bench.write("scenarios/stage/a.sql", "create table a as select * from range(${n})")
    bench.write("scenarios/stage/b.sql", "-- b\ncreate table b as\nselect *\nfrom missing;\n")
    bench.write("scenarios/mart.sql", "-- loadplan: {needs: [stage/*]}\ncreate table m as from a")
    bench.plan("steps: [{name: load, graph: ['*']}, {name: after, shell: 'true'}]")
    return bench


def test_show_spells_durations_as_plans_do(bench):
    bench.plan("steps: [{name: a, shell: 'true', timeout: 4h, retry: {attempts: 2, delay: 90}}]")
    shown = bench.cli("show", "p").stdout
    assert "timeout: 4h" in shown
    assert "delay=90s" in shown


def test_a_failed_run_ends_with_the_step_the_line_and_what_to_type(load):
    ending = load.cli("run", "p", code=1).stdout.partition("p: instance 1, run 1: error (FAILED)")[2]
    assert "stage/b failed (FAILED)\n  scenarios/stage/b.sql:4: Catalog Error" in ending
    assert "Blocked by that: mart" in ending
    assert ending.endswith("loadplan restart 1\n")


def test_json_has_the_documented_keys_and_is_the_same_from_status(load):
    report = load.json("run", "p", code=1)
    assert report == load.json("status", "p")
    expected = {"instance": 1, "run": 1, "plan": "p", "context": None, "status": "error", "return_code": "FAILED"}
    assert report.items() >= (expected | {"failed_or_blocked": 2, "variables": {"n": 2}}).items()
    assert all(report[key] for key in ("global_id", "started_by", "agent", "start", "end", "error"))
    steps = {step["name"]: step for step in report["steps"]}
    counts = {"rows": 2, "inserts": 2, "updates": 0, "deletes": 0, "errors": 0}
    assert (
        steps["stage/a"].items()
        >= {"kind": "run", "parent": "load", "return_code": "0", "error": None, **counts}.items()
    )
    assert steps["root_step"].items() >= counts.items()
    assert (steps["mart"]["status"], steps["mart"]["needs"]) == ("blocked", ["stage/a", "stage/b"])
    outline = [(step["name"], step["kind"], step["parent"], step["needs"]) for step in load.json("show", "p")["steps"]]
    assert outline == [(step["name"], step["kind"], step["parent"], step["needs"]) for step in report["steps"]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "q"], "unknown plan, scenario or folder 'q'"),
        (["run"], "Missing argument"),
        (["run", "p", "--var", "m=1"], "unknown variable 'm'"),
        (["run", "p", "--var", "n=1,5"], "is not a number"),
        (["run", "p", "--var", "n"], "NAME=VALUE"),
        (["run", "p", "--jobs", "0"], "from 1 to 512"),
        (["run", "p", "--context", "prod"], "unknown context"),
        (["run", "p", "--agent", "far"], "unknown agent"),
        (["run", "p", "--detach", "--select", "nothing"], "matches nothing"),
        (["restart", "7"], "there is no instance 7"),
        (["status", "p"], "has not run yet"),
        (["stauts"], "Did you mean 'status'"),
        (["sql", "delete from lp_runs"], "can only be read"),
        (["sql", "selec"], "syntax error"),
        (["status", "--project", "nowhere"], "there is no folder"),
    ],
)
def test_a_wrong_call_exits_2_with_one_json_document_and_writes_nothing(load, words, message):
    assert message in load.json(*words, code=2)["error"]
    assert not (load.folder / ".loadplan").exists()


def test_commands_work_from_a_subfolder_and_from_elsewhere(load, tmp_path):
    load.cli("run", "a.sql", cwd=load.folder / "scenarios/stage")
    assert load.column("select count(*) from a") == [2]
    assert load.json("--project", load.folder, "runs", cwd=tmp_path)[0]["plan"] == "stage/a"


def test_logs_show_each_statement_and_the_error(load):
    load.run()
    shown = load.cli("logs", "p", "load", "--code").stdout
    assert "scenarios/stage/a.sql:1  create table a as select * from range(2)  (done" in shown
    assert "range(${n})" in shown
    assert "scenarios/stage/b.sql:4: Catalog Error" in shown


def test_the_log_level_decides_which_tasks_are_kept(on):
    bench = on("sqlite")
    for level, kept in ((1, [4]), (2, [2, 4]), (5, [1, 2, 3, 4])):
        bench.script("create table t (n int); insert into t values (1); select 1; select nothing", log_level=level)
        assert [task.number for task in bench.project.logs()[0].tasks] == kept


def test_views(load):
    load.run()
    rows = load.json("sql", "select LOAD_OBJECT, EXECUTION_RESULT, NUMBER_OF_ROWS_INSERTED from V_LASTLOAD")
    assert {row["load_object"]: (row["execution_result"], row["number_of_rows_inserted"]) for row in rows} == {
        "stage/a": ("Success", 2),
        "stage/b": ("Failure", 0),
        "mart": ("Disabled", None),
        "after": ("Not run", None),
    }
    assert load.json("sql", "select max(range) as Most, 1.50 as d from a", "--connection", "db") == [
        {"most": 1, "d": 1.5}
    ]


def test_follow_prints_output_as_it_comes(bench):
    bench.plan(f'steps: [{{name: a, shell: "echo one; {gate("go")}; echo two"}}, {{name: b, shell: echo three}}]')
    assert bench.json("run", "p", "--detach")["status"] == "running"
    follower = bench.start("logs", "p", "--follow")
    assert any(line == "  | one\n" for line in follower.stdout)
    bench.write("go", "")
    assert [line for line in follower.stdout if "|" in line] == ["  | two\n", "  | three\n"]


def test_a_reader_that_goes_away_does_not_fail_the_load(bench):
    bench.plan(f'steps: [{{name: a, shell: "{gate("go")}"}}, {{name: b, shell: "true"}}]')
    reading, writing = os.pipe()
    runner = bench.start("run", "p", stdout=writing)
    for end in (reading, writing):
        os.close(end)
    bench.write("go", "")
    assert (runner.wait(), runner.stderr.read(), bench.project.status().status) == (0, "", "done")


def test_a_terminal_gets_a_live_tree_in_which_users_text_stays_text(bench):
    bench.plan(f"steps: [{{name: '[bold]a', shell: \"{gate('go')}; printf '\\\\033]0;title\\\\007'; exit 1\"}}]")
    screen, terminal = pty.openpty()
    runner = bench.start("run", "p", stdout=terminal, stderr=subprocess.STDOUT, env={"TERM": "xterm", "COLUMNS": "120"})
    os.close(terminal)
    seen = bytearray()
    until(lambda: seen.extend(os.read(screen, 9999)) or b"0/1 steps, 1 running" in seen)
    bench.write("go", "")
    with suppress(OSError):
        while data := os.read(screen, 9999):
            seen += data
    os.close(screen)
    assert runner.wait() == 1
    assert b"[bold]a" in seen
    assert b"\033]0;" not in seen


def test_check_connect_tests_rights(on, postgresql):
    bench = on("postgresql")
    bench.plan("steps: [{name: a, sql: create table t (n int)}]")
    assert bench.project.check(connect=True).connections[0].message == "connected, and may write"
    bench.query("create role reader login")
    bench.use(bench.url.replace("postgres@", "reader@"))
    with pytest.raises(InvalidError, match="may neither create nor change a table in the schema public"):
        bench.project.check(connect=True)
    bench.use(postgresql.url("missing"))
    assert "does not exist" in bench.cli("check", "--connect", code=2).stderr


def test_a_newer_or_damaged_repository_is_refused_and_left_alone(bench):
    bench.run("steps: []")
    path = bench.folder / ".loadplan/repository.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as repository:
        repository.execute("update lp_format set version = 99")
    with pytest.raises(RefusedError, match="format 99"):
        bench.run()
    path.write_bytes(b"not a database" * 100)
    assert "cannot use the repository" in bench.cli("run", "p", code=1).stderr
    assert path.read_bytes() == b"not a database" * 100


def test_checks_of_one_duckdb_file_do_not_collide(on):
    bench = on("duckdb")
    bench.query("select 1")
    bench.plan("steps: [{name: s, sql: create table t (n int)}]")
    with ThreadPoolExecutor(6) as threads:
        reports = list(threads.map(lambda _: bench.project.check(connect=True), range(18)))
    assert {report.connections[0].message for report in reports} == {"connected, and may write"}
