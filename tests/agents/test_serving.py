import signal
from contextlib import suppress

import duckdb
import pytest
from support.workbench import gate, is_alive, statuses, until

from loadplan import InvalidError, RefusedError


def held(name):
    return f"cd HERE; {gate(name)}"


def test_one_plan_spans_agents_that_have_no_checkout(fleet):
    bench = fleet.bench
    bench.write("scenarios/fill.sql", "create table t as select ${n} as n union select 0")
    bench.write("scenarios/greet.py", "def main(n, session):\n    session.log(f'n is {n}')")
    fleet.start("a", "b")
    report = fleet.run(
        """
        variables: {n: {type: number, refresh: select 41 + 1}}
        agent: one
        refresh: [n]
        steps:
          - run: fill
          - {run: greet, agent: two}
          - {name: where, shell: pwd, agent: two}
          - {name: here, shell: pwd, agent: local}
        """
    )
    assert (report.status, report.step("fill").inserts) == ("done", 2)
    assert sorted(bench.column("select n from t")) == [0, 42]
    fill, greet, where, here = bench.project.logs()
    assert [each.agent for each in (fill, greet, where, here)] == ["a", "b", "b", report.agent]
    assert [task.status for task in fill.tasks] == ["done"]
    assert (greet.output, where.output, here.output) == ("n is 42\n", f"{fleet.home('b')}\n", f"{bench.folder}\n")
    until(lambda: bench.column("select count(*) from _loadplan.receipts where token not like 'dates-%'") == [0])


def test_load_is_spread_and_no_agent_passes_its_limit(fleet):
    fleet.start("a", "b")
    step = f"{{name: s, for_each: {{i: [1, 2, 3, 4, 5, 6]}}, shell: '{held('go')}'}}"
    runner = fleet.launch(f"agent: etl\nsteps: [{step}]")
    until(lambda: fleet.step("s") and sorted(agent for _, agent, _ in fleet.sessions()) == ["a", "a", "b", "b"])
    waiting = fleet.step("s[5]")
    assert waiting.status == "queued"
    assert waiting.reason == "waits for agent etl (a, b, c): every session that it may run is taken"
    assert (fleet.agent("a").sessions, fleet.agent("c").status) == (2, "never started")
    fleet.bench.write("go", "")
    assert runner.wait() == 0


def test_a_step_with_no_live_agent_says_so_and_holds_up_nothing_else(fleet):
    plan = "steps: [{parallel: [{name: far, shell: 'true', agent: one}, {name: near, shell: 'true'}]}]"
    runner = fleet.launch(plan, "--jobs", 1)
    fleet.bench.wait_for("near", "done")
    assert "waits for agent one (a): no such agent is serving" in fleet.step("far").reason
    fleet.start("a")
    assert runner.wait() == 0


def test_the_agent_is_chosen_at_start_and_restart_and_by_context(fleet):
    fleet.configure("contexts: {prod: {agents: {one: [b]}}}")
    fleet.start("a", "b")
    plan = "agent: one\nsteps: [{name: s, shell: exit 3}]"
    assert fleet.run(plan, agent="two").step("s").return_code == "3"
    fleet.bench.project.restart(1)
    fleet.bench.project.restart(1, agent="a")
    assert [agent for _, agent, _ in fleet.sessions()] == ["b", "b", "a"]
    fleet.bench.run(context="prod")
    assert fleet.sessions() == [("s", "b", "3")]
    with pytest.raises(InvalidError, match="Did you mean 'two'"):
        fleet.bench.run(agent="twoo")


@pytest.mark.parametrize("how", ["stop", "timeout"])
def test_a_cancel_reaches_statements_and_processes_on_other_machines(fleet, how):
    bench = fleet.bench
    bench.query("create table t (n int)")
    fleet.start("a", "b")
    runner = fleet.launch(
        f"""
        agent: etl
        {"timeout: 3s" if how == "timeout" else ""}
        steps:
          - parallel:
              - {{name: sql, sql: "insert into t values (1); select pg_sleep(600)"}}
              - {{name: shell, shell: "echo begun; echo $$ > HERE/pid; sleep 600"}}
        """
    )
    if how == "stop":
        until(
            lambda: bench.project.runs() and [each.output for each in bench.project.logs(step="shell")] == ["begun\n"]
        )
        bench.project.stop(1, immediate=True)
    assert runner.wait() == 1
    assert bench.project.status().return_code == {"stop": "STOPPED", "timeout": "TIMEOUT"}[how]
    assert not any(map(is_alive, bench.lines("pid")))
    assert bench.column("select count(*) from t") == [0]
    assert bench.column(
        "select count(*) from pg_stat_activity where query like 'select pg_sleep%' and state = 'active'"
    ) == [0]


def test_sigterm_lets_sessions_finish_and_gives_new_ones_to_others(fleet):
    fleet.start("a")
    runner = fleet.launch(f"agent: etl\nsteps: [{{name: first, shell: '{held('go')}'}}, {{name: next, shell: 'true'}}]")
    fleet.bench.reach("go")
    fleet.signal("a", signal.SIGTERM)
    until(lambda: fleet.agent("a").status == "draining")
    fleet.start("b")
    fleet.bench.write("go", "")
    assert (runner.wait(), fleet.processes["a"].wait()) == (0, 0)
    assert fleet.sessions() == [("first", "a", "0"), ("next", "b", "0")]
    assert fleet.agent("a").status == "stopped"


def test_credentials_stay_on_the_agents_machine(fleet):
    bench = fleet.bench
    url, bench.url = bench.url, bench.url.replace("postgres@", "${env.DW_USER}:${env.DW_PASSWORD}@")
    fleet.configure("variables: {token: {secret: true, default: '${env.TOKEN}'}}")
    bench.url = url
    fleet.start("a", env={"DW_USER": "postgres", "DW_PASSWORD": "long-password", "TOKEN": "only-on-a"})
    fleet.start("b")
    plan = """
        steps:
          - {name: sql, sql: "create table t as select ${token} as token, ${load_timestamp} as at", agent: one}
          - {name: shell, shell: 'echo "$token $DW_PASSWORD"', agent: one}
        """
    assert fleet.run(plan).status == "done"
    assert bench.column("select token from t") == ["only-on-a"]
    assert bench.project.logs(step="shell")[0].output == "*** ***\n"
    with pytest.raises(RefusedError, match="never sent to an agent"):
        bench.run(variables={"token": "typed-here"})
    for checked in (["p"], []):
        said = bench.cli("check", *checked, "--connect").stdout
        assert "DW_USER is not set. Only agents use it, so type 'loadplan agents --test'." in said
    failed = fleet.run("steps: [{name: sql, sql: select 1, agent: two}]")
    assert "on agent b: loadplan.yaml:2: connection 'db': the environment variable DW_USER is not set" in failed.error
    with pytest.raises(InvalidError, match="DW_USER is not set"):
        bench.run("steps: [{name: sql, sql: select 1}]")
    tested = bench.cli("agents", "etl", "--test", code=1).stdout
    assert "a: ok: it answered" in tested
    assert "b: FAILED" in tested
    assert "c: FAILED: it has never started" in tested


def test_edits_that_agents_would_not_run_are_refused(fleet):
    bench = fleet.bench
    with pytest.raises(RefusedError, match="Type 'loadplan deploy'"):
        bench.run("steps: [{name: s, shell: exit 1, agent: one}]")
    fleet.start("a")
    bench.project.deploy()
    assert bench.run().status == "error"
    bench.plan("steps: [{name: s, shell: exit 0, agent: one}]")
    with pytest.raises(RefusedError, match="differ from version 1: plans/p"):
        bench.project.restart(1)
    bench.project.deploy()
    assert statuses(bench.project.restart(1)) == {"s": "done"}


def test_a_wait_takes_none_of_an_agents_sessions(fleet):
    fleet.start("a", limit=1)
    plan = "agent: one\nsteps: [{parallel: [{name: w, wait: {file: flag, every: 0.05}}, {name: s, shell: touch flag}]}]"
    assert fleet.run(plan).status == "done"


def test_a_duckdb_file_passes_between_a_run_and_its_agent(fleet):
    fleet.bench.use(f"duckdb:///{fleet.bench.folder.parent}/dw.duckdb")
    fleet.configure()
    fleet.start("a")
    steps = ", ".join(
        f"{{name: s{n}, sql: insert into t values ({n}), agent: {a}}}" for n, a in enumerate(["one", "local"] * 2)
    )
    assert fleet.run(f"steps: [{{name: make, sql: create table t (n int)}}, {steps}]").status == "done"

    def rows():
        with suppress(duckdb.IOException):  # the agent opens the file once more, to prune its receipts
            return fleet.bench.column("select n from t")

    assert until(rows) == [0, 1, 2, 3]


def test_one_name_has_one_process(fleet):
    fleet.start("a")
    assert "agent a is running as process" in fleet.bench.cli("agent", "a", code=3).stderr


@pytest.mark.parametrize(
    ("agents", "message"),
    [
        ("[a]", "only through a PostgreSQL repository"),
        ("[local, a]", "lists 'local' beside others"),
        ("[]", "no members"),
    ],
)
def test_what_cannot_reach_an_agent_is_a_mistake(bench, agents, message):
    bench.configure(f"agents: {{etl: {agents}}}")
    with pytest.raises(InvalidError, match=message):
        bench.run("steps: [{name: s, shell: 'true', agent: etl}]")
    assert "needs a PostgreSQL repository" in bench.cli("agent", "a", code=2).stderr
