"""Agents and runners that die, pause or lose the repository. AGENT_TROUBLES=300 makes the harness long."""

import os
import random
import shutil
import signal
import time
from contextlib import suppress

import pytest
from support.workbench import gate, is_alive, until

from loadplan import LoadplanError

TROUBLES = int(os.environ.get("AGENT_TROUBLES", 8))
HELD = "select pg_advisory_xact_lock(7)"


@pytest.fixture
def blocker(fleet):
    """A connection whose lock holds a script at HELD."""
    fleet.bench.query("create table t (n int)")
    with fleet.bench.connect() as connection:
        connection.execute("select pg_advisory_lock(7)")
        yield connection


def reach_lock(fleet):
    until(
        lambda: fleet.bench.column("select 1 from pg_locks where not granted and locktype = 'advisory' and objid = 7")
    )


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_sql_is_taken_over_after_what_had_committed(fleet, blocker, fate):
    fleet.start("a", lease=2)
    script = f"begin; insert into t values (1); commit; begin; insert into t values (2); {HELD}; commit"
    runner = fleet.launch(f"agent: etl\nsteps: [{{name: s, sql: '{script}'}}]")
    reach_lock(fleet)
    fleet.signal("a", fate)
    if fate == signal.SIGTERM:
        until(lambda: fleet.agent("a").status == "draining")
        fleet.signal("a", fate)
    until(lambda: "to settle what a left: no such agent" in (fleet.step("s").reason or ""))
    fleet.start("b")
    until(lambda: len(fleet.sessions()) == 2)
    blocker.close()
    assert runner.wait() == 0
    if fate == signal.SIGSTOP:
        fleet.signal("a", signal.SIGCONT)
        until(lambda: "s was taken from this agent" in fleet.log("a"))
    assert fleet.sessions() == [("s", "a", "LOST"), ("s", "b", "0")]
    assert (fleet.step("s").inserts, fleet.step("s").attempts) == (2, 1)
    assert fleet.bench.column("select n from t order by n") == [1, 2]


def test_a_commit_that_the_agent_never_reported_is_not_repeated(fleet, blocker):
    fleet.bench.query(
        "create function hold() returns trigger language plpgsql as "
        "'begin perform pg_advisory_xact_lock(7); return null; end'",
        "create constraint trigger hold after insert on t initially deferred for each row execute function hold()",
    )
    fleet.start("a", lease=2)
    runner = fleet.launch("agent: etl\nsteps: [{name: s, sql: insert into t values (1)}]")
    reach_lock(fleet)  # in its COMMIT
    fleet.signal("a", signal.SIGSTOP)
    blocker.close()
    fleet.start("b")
    assert runner.wait() == 0
    assert fleet.sessions() == [("s", "a", "0")]
    assert fleet.bench.column("select n from t") == [1]


def test_a_lost_shell_step_is_left_to_a_person_and_its_processes_are_ended(fleet):
    fleet.start("a")
    runner = fleet.launch(
        "agent: etl\nsteps: [{name: s, shell: 'echo $$ >> HERE/pid; sleep 600', retry: {attempts: 3}}]"
    )
    until(lambda: fleet.bench.lines("pid"))
    fleet.signal("a", signal.SIGKILL)
    fleet.start("a")  # at once, long before the lease is over
    assert runner.wait() == 1
    assert fleet.sessions() == [("s", "a", "UNKNOWN_OUTCOME")]
    until(lambda: not is_alive(fleet.bench.lines("pid")[0]))


def test_a_stop_does_not_wait_for_an_agent_that_may_never_come(fleet, blocker):
    fleet.start("a", lease=1)
    runner = fleet.launch(f"agent: one\nsteps: [{{name: s, sql: 'insert into t values (1); {HELD}'}}]")
    reach_lock(fleet)
    fleet.signal("a", signal.SIGKILL)
    fleet.bench.project.stop(1, immediate=True)
    assert runner.wait() == 1
    assert fleet.step("s").return_code == "UNKNOWN_OUTCOME"
    blocker.close()
    assert fleet.bench.project.restart(1, agent="local").status == "done"
    assert fleet.bench.column("select n from t") == [1]


def test_the_sessions_of_a_dead_runner_are_recalled(fleet, blocker):
    fleet.start("a", limit=3)
    runner = fleet.launch(
        f"""
        agent: one
        steps:
          - parallel:
              - {{name: sql, sql: "insert into t values (1); {HELD}"}}
              - {{name: endless, shell: "echo $$ > HERE/pid; sleep 600"}}
              - {{name: finishing, shell: "cd HERE; {gate("go")}"}}
        """
    )
    reach_lock(fleet)
    fleet.bench.reach("go")
    until(lambda: fleet.bench.lines("pid"))
    runner.send_signal(signal.SIGSTOP)
    fleet.bench.write("go", "")
    until(lambda: fleet.agent("a").sessions == 2)
    runner.kill()
    runner.wait()
    report = fleet.bench.project.status()
    codes = {step.name: step.return_code for step in report.steps if step.is_leaf}
    assert (report.return_code, codes) == ("LOST", {"sql": "LOST", "endless": "UNKNOWN_OUTCOME", "finishing": "0"})
    assert not is_alive(fleet.bench.lines("pid")[0])
    assert fleet.bench.column("select n from t") == []


@pytest.fixture
def own_server(postgresql):
    server = type(postgresql)(postgresql.programs)
    yield server
    server.stop()
    shutil.rmtree(server.folder)


@pytest.mark.timeout(180 + 10 * TROUBLES)
def test_three_agents_finish_a_load_through_kills_pauses_and_server_crashes(own_server, fleet, monkeypatch):
    bench, chance, steps = fleet.bench, random.Random(int(os.environ.get("SEED", 1))), 12 * TROUBLES
    monkeypatch.setenv("LOADPLAN_REPOSITORY", own_server.new_database())
    bench.use(own_server.new_database())
    fleet.configure("max_sessions: 5\nlease: 30")
    bench.query("create table t (step int, part int, agent text, during tstzrange)")
    row = "${i}, PART, current_setting('my.agent'), tstzrange(now(), clock_timestamp())"
    write = f"begin; select pg_sleep(0.1); insert into t values ({row}); commit;"
    bench.write("scenarios/load.sql", "".join(write.replace("PART", part) for part in "12"))
    retry = "retry: {attempts: 50, delay: 0.3}"

    def start(name):
        fleet.start(name, lease=1.5, env={"PGOPTIONS": f"-c my.agent={name}"})

    for name in "abc":
        start(name)
    step = f"{{run: load, agent: etl, {retry}, for_each: {{i: {list(range(steps))}}}}}"
    assert fleet.launch(f"steps: [{step}]\nvariables: {{i: {{type: number}}}}", "--detach").wait() == 0
    for trouble in range(TROUBLES):
        time.sleep(chance.uniform(0.1, 0.5))
        name = chance.choice("abc")
        if trouble % 4 == 2:
            own_server.stop()
            own_server.start()
        elif trouble % 4 == 1:
            fleet.signal(name, signal.SIGSTOP)
            time.sleep(chance.uniform(1, 2.5))
            fleet.signal(name, signal.SIGCONT)
        else:
            fleet.signal(name, signal.SIGKILL)
            start(name)

    def ended():
        with suppress(LoadplanError):
            return bench.project.runs()[0].end

    until(ended, 60 + steps)
    report = bench.project.status()
    assert (report.status, report.step("root_step").inserts) == ("done", 2 * steps), report.error
    assert bench.query("select step, part from t order by 1, 2") == [(n, part) for n in range(steps) for part in (1, 2)]
    assert "LOST" in {code for _, _, code in fleet.sessions()}
    at_once = "select count(*) from t a join t b on b.during @> lower(a.during) {} group by a.step, a.part"
    assert max(bench.column(at_once.format("and a.agent = b.agent"))) == 2
    assert max(bench.column(at_once.format(""))) <= 5
