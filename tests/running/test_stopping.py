import signal

import pytest
from support.workbench import gate, is_alive, statuses, until

from loadplan import RefusedError

PLAN = f"""
exception: alert
steps:
  - {{name: a, shell: echo a >> trace}}
  - name: b
    shell: echo $$ > pid; {gate("go")}; echo b >> trace
    retry: {{attempts: 3}}
    on_error: ignore
  - {{name: c, shell: echo c >> trace}}
exceptions:
  alert: [{{name: page, shell: echo page >> trace}}]
"""


@pytest.fixture
def runner(bench):
    bench.plan(PLAN)
    process = bench.start("run", "p")
    bench.reach("go")
    return process


def finish(bench, runner):
    assert runner.wait() == 1
    report = bench.project.status()
    assert (report.status, report.return_code) == ("error", "STOPPED")
    assert not is_alive(bench.lines("pid")[0])
    return report


@pytest.mark.parametrize("how", ["command", signal.SIGINT, signal.SIGHUP])
def test_a_normal_stop_lets_the_command_finish(bench, runner, how):
    bench.cli("stop", "p") if how == "command" else runner.send_signal(how)
    until(lambda: bench.project.status().stop == "normal")
    assert bench.project.status().status == "running"
    bench.write("go", "")
    assert statuses(finish(bench, runner)) == {"a": "done", "b": "done", "c": "not_run"}
    assert bench.project.restart("p").status == "done"
    assert bench.lines() == ["a", "b", "c"]


@pytest.mark.parametrize("how", ["command", "terminate", "interrupt twice"])
def test_an_immediate_stop_ends_it_and_runs_no_retry_ignore_or_handler(bench, runner, how):
    if how == "command":
        bench.cli("stop", "1", "--immediate")
    elif how == "terminate":
        runner.terminate()
    else:
        runner.send_signal(signal.SIGINT)
        until(lambda: bench.project.status().stop)
        runner.send_signal(signal.SIGINT)
    report = finish(bench, runner)
    assert statuses(report) == {"a": "done", "b": "error", "c": "not_run"}
    assert (report.step("b").return_code, report.step("b").attempts, bench.lines()) == ("STOPPED", 1, ["a"])


def test_a_live_run_says_what_each_step_waits_for(bench, runner):
    assert bench.project.status().step("c").reason == "waits for b"
    for refused in (lambda: bench.project.restart(1), lambda: bench.project.mark_done(1, "c")):
        with pytest.raises(RefusedError, match="still running"):
            refused()


def test_stopping_an_ended_run_is_refused(bench):
    bench.run("steps: []")
    assert "is not running" in bench.cli("stop", "1", code=3).stderr


def test_a_dead_runner_is_noticed_by_any_command(bench, runner):
    runner.kill()
    runner.wait()
    report = bench.project.status()
    assert (report.status, report.return_code) == ("error", "LOST")
    assert statuses(report) == {"a": "done", "b": "error", "c": "not_run"}
    assert report.step("b").return_code == "UNKNOWN_OUTCOME"
    assert not is_alive(bench.lines("pid")[0])
    bench.write("go", "")
    assert bench.project.restart(1).status == "done"
    assert bench.lines() == ["a", "b", "c"]


def test_an_error_in_a_listener_leaves_no_work_behind(bench):
    def listener(event):
        if getattr(event, "name", None) == "quick" and event.status == "done":
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        bench.run(
            f"""
            steps:
              - parallel:
                  - {{name: slow, shell: "echo $$ > pid; {gate("go")}"}}
                  - {{name: quick, shell: "until [ -e go.reached ]; do sleep 0.02; done"}}
            """,
            on_event=listener,
        )
    assert not is_alive(bench.lines("pid")[0])
    assert bench.project.status().return_code == "STOPPED"


def test_a_timeout_reaches_on_connect(on):
    bench = on("postgresql")
    settings = f"connections:\n  clock: sqlite:///x\n  db: {{url: '{bench.url}', on_connect: select pg_sleep(600)}}"
    bench.write("loadplan.yaml", settings)
    assert (
        bench.run("steps: [{name: a, sql: select 1, connection: db, timeout: 0.3}]").step("a").return_code == "TIMEOUT"
    )
