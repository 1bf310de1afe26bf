"""The command line and Python against a server, and live events."""

import json
import re
import signal
from contextlib import ExitStack
from datetime import date
from decimal import Decimal

import pytest
from support.workbench import gate, statuses, until

from loadplan import InvalidError, Notice, RefusedError
from loadplan.operations.designing.reports import Edit

FAILING = """
variables: {day: {type: date, default: 2027-01-01}}
steps:
  - {name: "a/b#2", shell: 'echo "$day\u2028"', timeout: 90, keywords: [k, l]}
  - {name: c, shell: test -e mended}
"""
GATED = f"steps: [{{name: a, shell: 'echo early; {gate('a')}; echo late'}}, {{name: b, shell: 'true'}}]"


def ending(output):
    """What follows the lines of progress, without what differs between any two runs."""
    return re.sub(r"[\d.]+ ?m?s\b|\d+", "", "\n".join(re.findall(r"(?m)^(?!\d\d:).+", output)))


def test_commands_print_and_exit_as_they_do_on_the_machine(server, bench, tmp_path):
    bench.plan(FAILING)
    far = {"env": server.env(), "cwd": tmp_path}
    here = bench.cli("run", "p", code=1).stdout
    assert "Refused: " in bench.cli("run", "p", code=3, **far).stderr
    there = bench.cli("run", "p", "--fresh", code=1, **far).stdout
    assert ending(there) == ending(here) != ""
    assert re.findall(r"(?m)^\S+ (?:done|error) +(\S+)", there) == ["a/b#2", "c", "root_step"]
    for command in (
        ["status"],
        ["logs", "p", "a/b#2", "-f"],
        ["show", "p"],
        ["restart", "2", "--dry-run"],
        ["runs", "--json"],
    ):
        assert bench.cli(*command, **far).stdout == bench.cli(*command).stdout
    assert bench.json("run", "p", "--var", "day=x", code=2, **far) == bench.json("run", "p", "--var", "day=x", code=2)
    token = {"LOADPLAN_TOKEN": server.tokens["viewer"]}
    assert f"restart 2 --server {server.url}" in bench.cli("--server", server.url, "status", env=token).stdout
    assert "takes the role operator" in bench.cli("restart", "2", "--server", server.url, env=token, code=3).stderr
    bench.write("mended", "")
    assert bench.json("restart", "p", **far) == bench.json("status")
    assert "needs a token" in bench.cli("runs", "--server", server.url, env={"LOADPLAN_TOKEN": ""}, code=2).stderr
    server.stop()
    assert "cannot reach" in bench.cli("runs", code=1, **far).stderr


def test_the_client_has_the_methods_of_a_project(server, on):
    bench = on("duckdb", "contexts: {prod: {}}")
    bench.plan(FAILING)
    client, project = server.client(), bench.project
    assert client.run("p", variables={"day": date(2027, 3, 1)}, context="prod", select=()).variables == {
        "day": "2027-03-01"
    }
    assert server.client(context="prod").runs("p", limit=1) == project.runs()
    assert client.logs(1, "c") == project.logs(1, "c") != []
    assert client.executions(since=date(2020, 1, 1), limit=1) == project.executions(limit=1)
    assert client.run_steps(1) == project.run_steps(1)
    assert client.check() == project.check()
    assert [each.name for each in client.check(connect=True).connections] == ["db"]
    saved = client.save_plan("p", client.read_plan("p").stamp, [Edit("set", ["description"], "Far")])
    assert saved.source == project.read_plan("p")
    assert client.show("p").description == "Far"
    assert client.disable("p", "c") is None
    assert (client.repository_kind(), client.repository_kind("execution")) == ("development", "execution")
    exact = "select 12345678901234567890.10 as n"
    assert client.sql(exact, connection="db") == [{"n": Decimal("12345678901234567890.10")}]
    assert [(each.actor, each.action) for each in client.audit(limit=1).entries] == [("admin", "sql on db")]
    assert server.client("viewer").sql("select plan from v_runs") == [{"plan": "p"}]
    with pytest.raises(RefusedError, match="role designer"):
        server.client("operator").sql(exact, connection="db")
    with pytest.raises(InvalidError, match="Leave out --db"):
        client.sql(exact, db="sqlite:///x.db")


def test_a_load_and_its_follower_outlive_the_server(server, bench):
    bench.plan(GATED)
    follower = bench.start("run", "p", env=server.env())
    bench.reach("a")
    next(line for line in follower.stdout if "running  a" in line)
    assert server.stop() == 0
    next(line for line in follower.stdout if "out of sight" in line)
    bench.write("a", "")
    bench.wait_for("root_step", "done")
    server.start()
    assert ("done     b" in follower.stdout.read(), follower.wait()) == (True, 0)


def test_ctrl_c_stops_the_servers_run(server, bench):
    bench.plan(GATED)
    follower = bench.start("run", "p", env=server.env("operator"))
    for expected in ("running  a", "Stopping: running steps finish"):
        next(line for line in follower.stdout if expected in line)
        follower.send_signal(signal.SIGINT)
    assert follower.wait() == 1
    assert bench.project.status().return_code == "STOPPED"
    assert [each.action for each in bench.project.audit(actor="operator").entries] == [
        "stop immediate",
        "stop normal",
        "run",
    ]


def test_an_unfinished_instance_is_resumed_before_the_new_one(server, bench):
    bench.run(f"unfinished: resume\n{FAILING}")
    bench.write("mended", "")
    heard = []
    report = server.client().run("p", on_event=heard.append)
    assert (report.instance, statuses(report)) == (2, {"a/b#2": "done", "c": "done"})
    assert "resume it first" in next(event.text for event in heard if isinstance(event, Notice))
    assert [(run.instance, run.run, run.status) for run in bench.project.runs()][:2] == [(2, 1, "done"), (1, 2, "done")]


def test_a_backfill_goes_date_by_date_and_needs_no_server_once_it_has_begun(server, bench):
    bench.plan("steps: [{name: a, shell: 'test $load_date != 2027-01-02 || test -e mended'}]")
    command = "backfill", "p", "--from", "2027-01-01", "--to", "2027-01-03"
    days = bench.json(*command, env=server.env("operator"), code=1)["days"]
    assert [(day["instance"], day["status"]) for day in days] == [(1, "done"), (2, "error")]
    assert bench.cli(*command, "--dry-run", env=server.env()).stdout == bench.cli(*command, "--dry-run").stdout
    bench.plan(f"steps: [{{name: a, shell: '{gate('a')}'}}]")
    asked = server.http("operator").post(
        "/api/backfill", json={"plan": "p", "first": "2027-01-01", "last": "2027-01-03"}
    )
    assert [(day["action"], day["status"]) for day in asked.json()["days"]] == [
        ("skip", "done"),
        ("restart", "running"),
        ("run", None),
    ]
    assert (
        'remaining_dates{backfill="1",context="",plan="p",state="running"} 2.0'
        in server.http("viewer").get("/api/metrics").text
    )
    assert [each["state"] for each in bench.json("backfills", env=server.env("viewer"))] == ["running"]
    server.stop()
    bench.write("a", "")
    until(
        lambda: [(run.status, run.started_by) for run in bench.project.runs(limit=3)].count(("done", "operator")) == 2
    )


def test_a_backfill_is_resumed_and_abandoned_through_the_server(server, bench):
    bench.plan("steps: [{name: a, shell: 'test -e $load_date'}]")
    client = server.client()
    assert client.backfill("p", "2020-01-01", "2020-01-03").backfill.state == "error"
    bench.write("2020-01-01", "")
    client.restart(1)
    until(lambda: [(each.state, each.instance) for each in client.backfills()] == [("error", 2)])
    bench.write("2020-01-02", "")
    report = client.resume_backfill(1)
    assert [day.status for day in report.days] == ["done", "done", "error"]
    assert "exited with code 1" in report.error
    assert client.stop_backfill(1).backfill.state == "stopped"
    assert client.abandon_backfill(1).backfill.state == "abandoned"


def test_the_server_fires_schedules(serve, bench):
    bench.plan("schedules: [{on_startup: true}]\nsteps: [{name: a, shell: 'true'}]")
    client = serve().client("viewer")
    until(lambda: [run.status for run in client.runs()] == ["done"])
    assert client.fire_of(1).plan == client.schedules().schedules[0].plan == "p"


def events(response):
    for line in response.iter_lines():
        if line.startswith("event: "):
            name = line[7:]
        elif line.startswith("data: "):
            yield name, json.loads(line[6:])


def test_watchers_hear_of_steps_output_and_runs_as_they_change(either_repository, server, bench):
    bench.plan(GATED.replace("'true'", repr(gate("b"))))
    http = server.http("operator")
    with ExitStack() as stack:

        def watch(path):
            return events(stack.enter_context(http.stream("GET", f"/api{path}")))

        summaries = watch("/events")
        bench.project.run("p", detach=True)
        assert next(summaries)[1]["status"] == "running"
        sessions = watch("/logs/events?step=a")
        next(data for _, data in sessions if data["output"] == "early\n")
        watchers = [watch("/runs/events?instance=p") for _ in range(20)]
        assert {next(each)[0] for each in watchers} == {"run"}
        rows = watch("/runs/steps/events")
        assert len(next(rows)[1]["steps"]) == 3
        bench.write("a", "")
        assert "root_step" not in next(data for _, data in rows if data["steps"])["steps"][-1]
        for each in watchers:
            next(data for name, data in each if name == "step" and (data["name"], data["status"]) == ("a", "done"))
        bench.write("b", "")
        for each in watchers:
            *_, (_, report), (last, _) = each
            assert (report["status"], last) == ("done", "end")
        assert [data["output"] for name, data in sessions if name == "session"][-1] == "early\nlate\n"
        assert next(summaries)[1]["status"] == "done"
        assert [data["run"]["status"] for name, data in rows if name == "steps"][-1] == "done"


def test_a_watcher_hears_that_the_runner_died(server, bench):
    bench.plan(GATED)
    runner = bench.start("run", "p")
    bench.reach("a")
    with server.http("viewer").stream("GET", "/api/runs/events") as response:
        stream = events(response)
        next(stream)
        runner.kill()
        assert [data["return_code"] for name, data in stream if name == "run"][-1] == "LOST"
