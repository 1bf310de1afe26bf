from support.workbench import gate, until

SETTINGS = """
contexts: {prod: {}}
variables:
  last: {type: number, default: 0, keep: %s}
  newest: {type: number, refresh: select max(n) from source}
"""
PLAN = """
concurrency: wait
refresh: [newest]
steps:
  - {name: load, sql: "insert into target select n from source where n > ${last} and n <= ${newest}"}
  - name: advance
    set: {last: "${newest}"}
    serial: [{name: check, shell: "%s", on_error: %s}]
"""


def prepared(on, keep="latest", check="test ! -e broken", on_error="raise"):
    bench = on("sqlite", SETTINGS % keep)
    bench.query("create table source as select 1 as n", "create table target (n int)")
    bench.plan(PLAN % (check, on_error))
    return bench


def stored(bench):
    return [
        (row["context"], row["value"]) for row in bench.project.sql("select * from v_variables order by stored_time")
    ]


def test_a_watermark_moves_only_when_its_step_succeeds(on):
    bench = prepared(on)
    bench.run()
    bench.query("insert into source values (2)")
    broken = bench.write("broken", "")
    assert bench.run().variables["last"] == 1
    assert stored(bench) == [(None, "1")]
    broken.unlink()
    bench.project.restart(2)
    bench.run()
    assert (stored(bench), bench.column("select n from target")) == ([(None, "2")], [1, 2])


def test_history_is_kept_per_context_and_var_wins(on):
    bench = prepared(on, "history")
    bench.run()
    assert bench.run(context="prod").variables["last"] == 0
    assert bench.run(variables={"last": -5}).variables["last"] == -5
    assert stored(bench) == [(None, "1"), ("prod", "1"), (None, "1")]


def test_an_ignored_failure_moves_nothing(on):
    bench = prepared(on, check="false", on_error="ignore")
    assert (bench.run().status, stored(bench)) == ("warning", [])


def test_a_run_that_waited_sees_the_watermark_of_the_one_before_it(on):
    bench = prepared(on, check=gate("go"))
    runners = [bench.start("run", "p")]
    bench.reach("go")
    runners.append(bench.start("run", "p"))
    until(lambda: len(bench.project.runs()) == 2)
    bench.write("go", "")
    assert [runner.wait() for runner in runners] == [0, 0]
    assert bench.column("select n from target") == [1]
