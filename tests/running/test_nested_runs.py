"""Runs that a step starts, and the kept values that they share with its run."""

import pytest
from support.workbench import gate, until

CHILD = "concurrency: allow\nsteps: [{name: note, shell: 'echo $n >> trace'}]"


@pytest.fixture
def nested(on):
    bench = on("sqlite", "variables: {n: {type: number, default: 0, keep: latest}}")
    bench.plan(CHILD, "child")
    return bench


def parent(command):
    return f"steps: [{{name: advance, set: {{n: 5}}, serial: []}}, {{name: start, shell: '{command}', timeout: 60s}}]"


@pytest.mark.parametrize("concurrency", ["allow", "wait"])
def test_a_child_and_a_grandchild_read_the_value_that_their_parent_has_stored(nested, concurrency):
    nested.plan(CHILD.replace("allow", concurrency), "child")
    nested.plan("steps: [{name: start, shell: loadplan run child}]", "middle")
    assert nested.run(parent("loadplan run child; loadplan run middle")).status == "done"
    assert nested.lines() == ["5", "5"]


def test_a_child_passes_a_run_that_waits_for_its_parent(nested):
    nested.plan(CHILD.replace("$n", "other $n"), "other")
    nested.plan(parent(gate("go") + "; loadplan run child"))
    runners = [nested.start("run", "p")]
    nested.reach("go")
    runners.append(nested.start("run", "other"))
    until(lambda: len(nested.project.runs()) == 2)
    nested.write("go", "")
    assert ([runner.wait() for runner in runners], nested.lines()) == ([0, 0], ["5", "other 5"])


def test_a_child_that_stores_its_parents_value_is_refused(nested):
    nested.plan("concurrency: allow\nsteps: [{name: move, set: {n: 7}, serial: []}]", "child")
    assert "both store the kept value of 'n'" in nested.run(parent("loadplan run child")).error
    assert nested.project.sql("select value from v_variables") == [{"value": "5"}]


def test_a_detached_run_waits_for_the_run_that_started_it(nested):
    nested.plan(parent(f"loadplan run child --detach; {gate('go')}"))
    runner = nested.start("run", "p")
    nested.reach("go")
    assert "both use the kept value" in nested.project.status(2).reason
    nested.write("go", "")
    assert runner.wait() == 0
    until(lambda: nested.project.status(2).status == "done")


def test_a_child_may_fill_the_table_that_its_parent_loads_from(nested):
    nested.query("create table stage (i int)", "create table fact (i int)")
    nested.plan("steps: [{name: stage, sql: delete from stage; insert into stage values (1)}]", "child")
    report = nested.run("""
        steps:
          - {name: start, shell: loadplan run child}
          - {name: load, sql: insert into fact select * from stage}
    """)
    assert (report.error, nested.column("select * from fact")) == (None, [1])


@pytest.mark.parametrize("shared", ["lock", "scenario"])
def test_a_child_shares_the_locks_of_its_parent(nested, shared):
    nested.query("create table fact (plan text)")
    nested.write("scenarios/note.sql", "insert into fact values (${plan_name})")
    nested.write("scenarios/own.sql", "insert into fact values (${plan_name})")
    lock, scenario = ("lock: [dw]\n", "own") if shared == "lock" else ("", "note")
    nested.plan(f"{lock}concurrency: wait\nsteps: [{{run: {scenario}}}]", "child")
    report = nested.run(f"{lock}steps: [{{run: note}}, {{name: start, shell: loadplan run child, timeout: 20s}}]")
    assert (report.error, nested.column("select * from fact")) == (None, ["p", "child"])


def test_a_child_passes_a_run_that_wants_its_lock_and_waits_for_its_parent(nested):
    nested.query("create table fact (plan text)")
    for name, locks in (("child", "b"), ("other", "a, b")):
        step = f"{{name: note, sql: insert into fact values ('{name}')}}"
        nested.plan(f"lock: [{locks}]\nconcurrency: wait\nsteps: [{step}]", name)
    nested.plan(f"lock: [a]\nsteps: [{{name: start, shell: '{gate('go')}; loadplan run child', timeout: 20s}}]")
    runners = [nested.start("run", "p")]
    nested.reach("go")
    runners.append(nested.start("run", "other"))
    until(lambda: len(nested.project.runs()) == 2)
    nested.write("go", "")
    assert ([runner.wait() for runner in runners], nested.column("select * from fact")) == ([0, 0], ["child", "other"])


def test_a_plan_that_starts_itself_is_refused(nested):
    nested.query("create table fact (i int)")
    steps = "[{name: note, sql: insert into fact values (1)}, {name: start, shell: loadplan run p, timeout: 20s}]"
    assert "cannot wait for it" in nested.run(f"concurrency: wait\nsteps: {steps}").error
    assert nested.column("select * from fact") == [1]
