import msgspec
import pytest
from support.workbench import gate, until

from loadplan import InvalidError
from loadplan.operations.monitoring import outlook
from loadplan.operations.monitoring.board import board_of

PLAN = """
description: Nightly
keywords: [daily]
keep_log_days: 7
variables:
  region: {default: EU, description: Where}
  token: {secret: true}
  last: {type: date, default: 2020-01-01, refresh: select '2021-01-01'}
steps:
  - name: load
    graph: [make, fill]
  - case: region
    when: [{equals: US, steps: [{name: flaky, shell: 'echo $token; test -e fixed', exception: alert, timeout: 1m}]}]
exceptions:
  alert: [{name: page, sql: insert into t values (9)}]
"""


def by_name(answer):
    return {row.name: row for row in answer.steps}


def test_a_restarted_run(shop):
    shop.write("scenarios/make.sql", "create table t (a int)")
    shop.write("scenarios/fill.sql", "insert into t values (1), (2)")
    project, given = shop.project, {"region": "US", "token": "hunter2hunter2"}
    shop.run(PLAN, variables=given)
    first = project.run_steps()
    rows = by_name(first)
    assert (rows["page"].in_handler, rows["alert"].parent) == (True, rows["flaky"].id)
    assert {name: row.rows for name, row in rows.items()} == {s.name: s.rows for s in project.status().steps}
    assert (rows["fill"].subject, rows["case"].subject, rows["root_step"].inserts) == ("fill", "region", 2)
    assert rows["when"].subject == "equals US"
    assert first.loaders == {"done": 2, "error": 1}

    shop.write("fixed", "")
    project.restart(1, variables={"token": given["token"]})
    detail, answer = project.run_detail(), project.run_steps(since=first.cursor)
    assert answer.whole
    assert [run.status for run in detail.runs] == ["error", "done"]
    assert (detail.settings.keywords, detail.settings.keep_log_days, detail.given) == (["daily"], 7, list(given))
    assert [(each.name, each.type, each.value, each.refresh) for each in detail.variables] == [
        ("region", "text", "US", None),
        ("token", "text", "***", None),
        ("last", "date", "2020-01-01", "select '2021-01-01'"),
    ]
    fill, flaky = by_name(answer)["fill"], by_name(answer)["flaky"]
    assert (fill.status, fill.session_status, fill.session_run, flaky.session_run) == ("done_previously", "done", 1, 2)
    assert project.run_detail(run=1).failure.step == "flaky"

    step = project.step_detail(1, "flaky")
    assert (step.properties["timeout"], step.properties["shell"]) == (60, "echo $token; test -e fixed")
    assert [(each.run, each.status) for each in step.sessions] == [(2, "done"), (1, "error")]
    assert project.session_output(flaky.session_id).text == "***\n"
    [edge] = project.dependencies().edges
    assert (edge.first, edge.then, edge.why) == (rows["make"].id, fill.id, project.show("p").steps[fill.id].why["make"])
    assert project.timeline(run=1).critical_path == project.report(run=1).critical_path != []
    assert [step.name for step in project.timeline().critical_path] == ["flaky"]
    both = sum((run.end - run.start).total_seconds() for run in detail.runs)
    assert project.overview().plans[0].recent[0].seconds == pytest.approx(both, abs=0.001)
    assert b"hunter2" not in msgspec.json.encode([detail, answer, step])
    with pytest.raises(InvalidError, match="Did you mean 'flaky'"):
        project.step_detail(1, "flakey")


def test_changes_add_up_to_the_whole(shop):
    shop.plan(f"""
        steps:
          - {{name: make, sql: create table t (a int)}}
          - {{name: one, shell: 'echo hé; {gate("one")}; echo ho'}}
          - name: inner
            serial: [{{name: fill, sql: insert into t values (1)}}, {{name: two, shell: '{gate("two")}'}}]
          - {{name: end, shell: exit 1, exception: alert}}
          - {{name: never, sql: select 1}}
        exceptions:
          alert: [{{name: page, sql: select 1}}]
    """)
    project, process, held, cursor = shop.project, shop.start("run", "p"), {}, None

    def catch_up():
        nonlocal cursor
        answer = project.run_steps(since=cursor)
        held.update(by_name(answer))
        cursor = answer.cursor
        board_of.cache_clear()
        assert held == by_name(project.run_steps())
        return answer

    shop.reach("one")
    until(lambda: project.session_output(2).text)
    assert catch_up().whole
    assert (catch_up().changed, catch_up().steps) == (False, [])
    assert project.step_detail(1, "end").reason == "waits for one" == project.status().step("end").reason
    assert msgspec.structs.astuple(project.session_output(2)) == ("hé\n", 3, False, False)
    shop.write("one", "")
    shop.reach("two")
    assert set(by_name(catch_up())) == {"root_step", "one", "inner", "fill", "two"}
    assert held["root_step"].inserts == 1
    assert msgspec.structs.astuple(project.session_output(2, offset=3)) == ("ho\n", 6, True, False)
    shop.write("two", "")
    process.wait()
    assert not catch_up().whole
    assert held["page"].status == "done"
    project.mark_done(1, "end")
    marked = catch_up()
    assert (marked.changed, [mark.step for mark in marked.marks]) == (True, ["end"])


def test_a_watcher_learns_that_the_runner_died(shop):
    shop.plan(f"steps: [{{name: a, shell: '{gate('a')}'}}]")
    process = shop.start("run", "p")
    shop.reach("a")
    cursor = shop.project.run_steps().cursor
    process.kill()
    process.wait()
    answer = shop.project.run_steps(since=cursor)
    assert (answer.run.return_code, by_name(answer)["a"].status) == ("LOST", "error")


def test_a_large_plan_is_replayed_once_and_aside(bench, monkeypatch):
    replays, work_out = [], outlook._work_out
    monkeypatch.setattr(outlook, "FEW_LOADERS", 1)
    monkeypatch.setattr(outlook, "_work_out", lambda *arguments: replays.append(1) or work_out(*arguments))
    bench.run("steps: [{name: a, shell: 'true'}, {name: b, shell: 'true'}]")
    until(lambda: bench.project.timeline().as_of)
    assert [step.name for step in bench.project.timeline(wait=True).critical_path] == ["a", "b"]
    assert replays == [1]


def test_a_session_in_pages(shop):
    script = "".join(f"select {number};\n" for number in range(1, 8))
    shop.script(script)
    project = shop.project
    first, last = project.session_tasks(1, limit=4), project.session_tasks(1, after=4, limit=3)
    assert [task.code for task in first.tasks + last.tasks] == script.strip(";\n").split(";\n")
    assert (first.next, last.next, project.session(1).tasks) == (4, None, 7)
    assert project.session_code(1).text == script
    with pytest.raises(InvalidError, match="no session"):
        project.session(10**30)
