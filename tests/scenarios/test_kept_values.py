import pytest
from support.workbench import gate, until

from loadplan import InvalidError, RefusedError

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
    bench.query("delete from target")
    bench.project.reset_variable("last", context="prod")
    assert bench.run(context="prod").variables["last"] == 0
    assert bench.run(variables={"last": -5}, fresh=True).variables["last"] == -5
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


@pytest.mark.parametrize(("task", "kept"), [("insert into late values (1)", []), ("drop table late", [(None, "1")])])
def test_a_failure_ignored_inside_a_procedure_holds_it_back_if_rows_are_missing(on, task, kept):
    bench = prepared(on)
    bench.write("scenarios/s.yaml", f"procedure: [{{name: a, sql: {task}, on_error: ignore}}]")
    report = bench.run("steps: [{name: advance, set: {last: 1}, serial: [{run: s}]}]")
    assert (report.status, stored(bench)) == ("warning", kept)


def test_some_loaders_cannot_move_the_watermark_of_all(on):
    bench = prepared(on)
    for name in "ab":
        bench.write(f"scenarios/{name}.sql", f"create table {name} as select n from source where n > ${{last}}")
    bench.plan('steps: [{name: g, graph: ["*"], set: {last: 1}}]')
    with pytest.raises(InvalidError, match="keeps 'last' for all loaders"):
        bench.run(select=["a"])


def test_a_restart_does_not_load_again_what_another_plan_has(on):
    bench = prepared(on)
    bench.write("plans/old.yaml", "steps: [{name: first, shell: test -e mended}, {plan: p}]")
    bench.project.run("old")
    bench.run("unfinished: ignore" + PLAN % ("true", "raise"))
    bench.write("mended", "")
    with pytest.raises(RefusedError, match="instance 2 has moved 'last' to 1"):
        bench.project.restart(1)
    assert bench.column("select n from target") == [1]


def test_a_kept_value_of_another_type_is_named(on):
    bench = prepared(on)
    bench.run()
    bench.write("loadplan.yaml", (bench.folder / "loadplan.yaml").read_text().replace("number, default: 0", "date"))
    bench.write("plans/q.yaml", "steps: [{name: a, set: {last: 2027-01-02}, serial: []}]")
    with pytest.raises(InvalidError, match="kept value of 'last' no longer fits"):
        bench.project.run("q")
    assert bench.project.status(2).status == "error"
    assert bench.project.run("q", variables={"last": "2027-01-01"}).status == "done"


def two_loaders(on, b="${last}", more=""):
    bench = prepared(on)
    bench.plan(f"""
        variables: {{since: {{type: number}}}}
        refresh: [newest]
        steps:
          - {{name: a, sql: "insert into target select n from source where n > ${{last}}"{more}}}
          - {{name: b, set: {{since: "${{last}}"}}, sql: "insert into target select -n from source where n > {b}"}}
          - {{name: advance, set: {{last: "${{newest}}"}}, serial: []}}
    """)
    return bench


@pytest.mark.parametrize("b", ["${last}", "${since}"])
def test_a_shared_watermark_does_not_move_without_one_of_its_loaders(on, b):
    bench = two_loaders(on, b)
    bench.project.disable("p", "b")
    with pytest.raises(RefusedError, match="b is switched off, and shares the kept value of 'last' with a"):
        bench.run()
    bench.project.enable("p", "b")
    bench.run()
    assert bench.column("select n from target") == [1, -1]


def test_a_watermark_waits_for_its_only_loader(on):
    bench = two_loaders(on, b="0")
    bench.project.disable("p", "a")
    assert (bench.run().status, stored(bench)) == ("done", [])
    bench.project.enable("p", "a")
    bench.project.disable("p", "b")
    bench.run()
    assert (bench.column("select n from target where n > 0"), stored(bench)) == ([1], [(None, "1")])


def test_a_kept_counter_moves_without_a_loader(on):
    bench = on("sqlite", "variables: {batch: {type: number, default: 0, keep: latest, refresh: 'select ${batch} + 1'}}")
    bench.run("refresh: [batch]\nsteps: [{name: a, shell: echo $batch}, {name: b, shell: echo $batch, enabled: false}]")
    assert stored(bench) == [(None, "1")]


def test_a_tolerated_failure_before_the_step_holds_it_back_until_it_is_mended(on):
    bench = prepared(on)
    load = '{name: load, shell: "test -e mended; echo $last"}'
    bench.run(f"steps: [{{parallel: [{load}], max_errors: 1}}, {{name: advance, set: {{last: 1}}, serial: []}}]")
    assert stored(bench) == []
    bench.write("mended", "")
    bench.project.restart(1, failed_only=True)
    assert stored(bench) == [(None, "1")]


@pytest.mark.parametrize(("keep", "values"), [("latest", ["2"]), ("history", ["1", "2"])])
def test_a_restart_does_not_store_an_earlier_value_again(on, keep, values):
    bench = prepared(on, keep)
    bench.run("""
        steps:
          - {name: first, set: {last: 1}, serial: []}
          - {name: load, shell: "test -e mended; echo $last"}
          - {name: second, set: {last: 2}, serial: []}
    """)
    bench.write("mended", "")
    assert bench.project.restart(1).status == "done"
    assert [value for _, value in stored(bench)] == values


def test_a_word_that_holds_its_name_is_no_use_of_a_variable(on):
    bench = prepared(on)
    bench.write("plans/old.yaml", "steps: [{name: first, shell: test -e lastly}, {name: q, sql: select 1 as last}]")
    bench.project.run("old")
    bench.run()
    bench.write("lastly", "")
    assert bench.project.restart(1).status == "done"
