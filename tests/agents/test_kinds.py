"""Each kind of work on an agent, and taken over from one."""

import signal

import pytest
from support.proxy import Proxy
from support.workbench import statuses, until

HELD = "select pg_advisory_xact_lock(7)"
SCENARIOS = {
    "procedure.yaml": f"""
        procedure:
          - {{name: first, sql: "insert into t values ('procedure', 1)"}}
          - {{name: second, sql: "insert into t values ('procedure', 2); {HELD}"}}
        """,
    "fed.yaml": f"""
        procedure:
          - name: rows
            source: {{sql: "select generate_series(1, 2) as n"}}
            sql: "insert into t values ('fed', ${{row.n}}); {HELD} where ${{row.n}} = 2"
        """,
    "package.yaml": f"""
        package:
          - {{name: next, increment: page}}
          - {{name: load, sql: "insert into t values ('package', ${{page}}); {HELD} where ${{page}} = 2"}}
          - {{name: more, evaluate: page, less_than: 2, on_true: next, on_false: end}}
        """,
    "mapping.yaml": f"""
        mapping:
          from: {{connection: db, sql: "select 'mapping' as kind, generate_series(1, 2) as n from ({HELD}) held"}}
          into: t
          mode: append
        """,
    "marked.sql": f"insert into t select 'marked', generate_series(1, ${{mark}}); {HELD}",
    "refreshed.sql": "insert into t select 'refreshed', generate_series(1, ${slow})",
    "temporary.sql": f"""
        begin; create temp table work as select 2 as n; insert into t values ('temporary', 1); commit;
        begin; {HELD}; insert into t select 'temporary', n from work; commit
        """,
}


def waiting(fleet):
    return len(fleet.bench.column("select 1 from pg_locks where not granted and locktype = 'advisory' and objid = 7"))


def test_every_kind_is_taken_over_with_no_row_doubled_or_lost(fleet):
    bench = fleet.bench
    bench.query("create table t (kind text, n int)")
    for file, text in SCENARIOS.items():
        bench.write(f"scenarios/{file}", text)
    fleet.start("a", limit=8, lease=2)
    with bench.connect() as blocker:
        blocker.execute("select pg_advisory_lock(7)")
        runner = fleet.launch(
            f"""
            agent: etl
            variables:
              page: {{type: number, default: 0}}
              mark: {{type: number, default: 0, keep: history, refresh: select 2}}
              slow: {{type: number, refresh: "select 2 from ({HELD}) held"}}
            steps:
              - parallel:
                  - {{run: procedure}}
                  - {{run: fed}}
                  - {{run: package}}
                  - {{run: mapping}}
                  - {{run: marked, refresh: [mark]}}
                  - {{run: temporary}}
                  - {{run: refreshed, refresh: [slow]}}
            """
        )
        until(lambda: waiting(fleet) == 7 or runner.poll() is not None)
        assert runner.poll() is None, runner.communicate()
        fleet.signal("a", signal.SIGSTOP)  # worse than a kill: its transactions stay open, and it comes back
        fleet.start("b", limit=8)
        until(lambda: sum(code == "LOST" for _, _, code in fleet.sessions()) == 6)
    fleet.signal("a", signal.SIGCONT)
    assert runner.wait() == 1
    until(lambda: fleet.log("a").count("was taken from this agent") == 7)
    rows = dict(bench.query("select kind, array_agg(n order by n) from t group by kind"))
    kinds = "procedure", "fed", "package", "mapping", "marked", "refreshed"
    assert rows == {**{kind: [1, 2] for kind in kinds}, "temporary": [1]}
    assert [name for name, status in statuses(bench.project.status()).items() if status != "done"] == ["temporary"]
    assert "temporary object" in fleet.step("temporary").error
    assert bench.project.sql("select value from v_variables") == [{"value": "2"}]


@pytest.mark.parametrize("fate", ["answered", "dropped"])
def test_an_agent_that_is_cut_off_from_the_repository_alone_doubles_nothing(fleet, fate):
    fleet.bench.query("create table t (n int)")
    script = "; ".join(f"begin; insert into t values ({n}); commit" for n in (1, 2, 3))
    with Proxy(fleet.repository) as proxy, fleet.bench.connect() as blocker:
        blocker.execute("select pg_advisory_lock(7)")
        fleet.start("a", lease=2, env={"LOADPLAN_REPOSITORY": proxy.url})
        runner = fleet.launch(f"agent: etl\nsteps: [{{name: s, sql: '{script.replace('(2)', f'(2); {HELD}')}'}}]")
        until(lambda: waiting(fleet))
        proxy.cut('"transaction":', fate, then_down=True)  # with the next checkpoint, whose row stays locked
        blocker.close()
        fleet.start("b")
        assert runner.wait(45) == 0  # its own lease counts, not the default of 60 s
        proxy.is_down = False
        until(lambda: "s was taken from this agent" in fleet.log("a"))
    assert fleet.sessions() == [("s", "a", "LOST"), ("s", "b", "0")]
    assert fleet.bench.column("select n from t order by n") == [1, 2, 3]


def test_handlers_pinned_versions_and_folders_run_on_agents(fleet):
    bench = fleet.bench
    bench.write("scenarios/say.sh", "echo old")
    bench.write("scenarios/dw/a.sql", "create table b as select * from c")
    bench.write("scenarios/dw/z.sql", "create table c as select 1 as n")
    fleet.deploy("steps: []")
    bench.write("scenarios/say.sh", "echo new")
    fleet.start("a")
    fleet.run(
        """
        agent: one
        exception: tell
        steps: [{name: pinned, run: say, version: 1}, {run: say}, {name: bad, shell: exit 4}]
        exceptions: {tell: [{name: page, shell: 'echo "$error_step $instance_id $plan_name $error_message"'}]}
        """
    )
    pinned, current, _, page = bench.project.logs()
    assert (pinned.output, current.output, page.agent) == ("old\n", "new\n", "a")
    assert page.output.startswith("bad 1 p plans/p.yaml:3: the script exited with code 4")
    bench.cli("run", "scenarios/dw", "--agent", "one")
    assert fleet.sessions() == [("z", "a", "0"), ("a", "a", "0")]
    assert " on a, " in bench.cli("logs", 2).stdout
    assert bench.project.sql("select distinct agent from v_sessions") == [{"agent": "a"}]


def test_what_an_agents_environment_holds_is_masked(fleet):
    fleet.configure("notify: ['${env.ALERT_URL}']")
    repository = fleet.repository.replace("postgres@", "postgres:repository-password@")
    env = {"ALERT_URL": "json://127.0.0.1:1/alert-token", "LOADPLAN_REPOSITORY": repository}
    fleet.start("a", env=env)
    step = "shell: 'echo $ALERT_URL $LOADPLAN_REPOSITORY'"
    fleet.deploy(f"steps: [{{name: far, agent: one, {step}}}, {{name: near, {step}}}]")
    fleet.bench.cli("run", "p", env=env)
    masked = f"*** {repository.replace('repository-password', '***')}\n"
    assert [each.output for each in fleet.bench.project.logs()] == [masked, masked]


def test_a_token_among_a_urls_options_is_not_shown(bench, postgresql, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    bench.use(f"{postgresql.url()}?access_token=${{env.TOKEN}}")  # an option that this driver refuses
    tested = bench.project.test_agents()
    assert tested[0].connections[0].url.endswith("?access_token=***")
    assert "hunter2" not in str(tested)


def test_each_python_step_runs_its_own_function_after_an_agent_could_not_read_a_step(fleet):
    bench, names = fleet.bench, [f"f{number}" for number in range(24)]
    locked = bench.url.replace("postgres@", "postgres:${env.ONLY_ELSEWHERE}@")
    bench.write(
        "loadplan.yaml", f"name: sales\nagents: {{one: [a]}}\nconnections: {{db: '{bench.url}', locked: '{locked}'}}"
    )
    bench.write("work.py", "".join(f"def {name}():\n    print('{name}', file=open('trace', 'a'))\n" for name in names))
    steps = [f"{{name: {name}, python: 'work:{name}', connection: db}}" for name in names]
    for at in range(21, 0, -3):
        steps.insert(at, f"{{name: locked{at}, sql: select 1, connection: locked, on_error: ignore}}")
    fleet.start("a", limit=1)
    assert fleet.run(f"agent: one\nsteps: [{', '.join(steps)}]").status == "warning"
    assert (fleet.home("a") / "trace").read_text().split() == names
