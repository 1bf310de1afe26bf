"""Names, for_each, included plans, headers and inheritance."""

import pytest
import yaml


def names(bench, plan=None):
    if plan:
        bench.plan(plan)
    return [step.name for step in bench.project.show("p").steps][1:]


def properties(bench, name):
    return next(step.properties for step in bench.project.show("p").steps if step.name == name)


def test_default_names_are_numbered(bench):
    bench.write("scenarios/a.sh", "true")
    plan = "steps: [{run: a}, {serial: [{run: a}]}, {serial: []}, {name: b, run: a}, {run: a}]"
    assert names(bench, plan) == ["a", "serial", "a#2", "serial#2", "b", "a#3"]


def test_yaml_that_means_what_it_says_is_accepted(bench):
    report = bench.run("""
        description: it's the load #1, isn't it
        variables:
        steps:
          - &first
            name: a  #first
            shell: echo "a" >> trace  # it's a "test"
          - <<: *first
            name: 007
          - name: c
            shell: echo
              -n c
              >> trace
    """)
    assert [step.name for step in report.steps] == ["root_step", "a", "007", "c"]
    assert bench.lines() == ["a", "a", "c"]


def test_a_plan_written_by_a_yaml_library(bench):
    words = " ".join(f"word{n}" for n in range(40))
    steps = [{"name": "a", "shell": f"echo {words} >> trace"}, {"name": "b", "sql": "-- note\nselect 1 -- x\n, 2"}]
    bench.use("sqlite:///db")
    assert bench.run(yaml.safe_dump({"steps": steps})).status == "done"
    assert bench.lines() == [words]


def test_for_each_over_two_variables_and_a_container(bench):
    bench.run("""
        variables: {tag: {}}
        steps:
          - name: each
            for_each: {region: [NO, 001], shard: [a, b]}
            max_parallel: 1
            set: {tag: "${region}-${shard}"}
            serial: [{name: load, shell: echo $step_name $tag >> trace}]
    """)
    assert bench.lines() == ["load[NO,a] NO-a", "load[NO,b] NO-b", "load[001,a] 001-a", "load[001,b] 001-b"]


def test_for_each_limits_go_to_the_step_that_can_use_them(bench):
    bench.plan("steps: [{name: g, graph: [], for_each: {x: [a, b]}, max_errors: 1, max_parallel: 3}]")
    assert (properties(bench, "g"), properties(bench, "g[a]")["max_parallel"]) == ({"max_errors": 1}, 3)


def test_for_each_gives_an_included_plan_its_typed_and_required_variable(bench):
    bench.plan("variables: {n: {type: number, required: true}}\nsteps: [{name: a, shell: echo $n >> trace}]", "sub")
    bench.run("steps: [{plan: sub, for_each: {n: [01, 2]}, max_parallel: 1}]")
    assert bench.lines() == ["1", "2"]
    assert names(bench) == ["sub", "sub[01]", "sub[01].a", "sub[2]", "sub[2].a"]


def test_a_plan_included_twice_with_its_variables(bench):
    bench.plan("variables: {v: {default: own}}\nsteps: [{name: a, shell: echo $step_name $v >> trace}]", "sub")
    bench.run("steps: [{plan: sub}, {plan: sub, set: {v: set}}]")
    bench.run(variables={"v": "given"})
    assert bench.lines() == ["sub.a own", "sub#2.a set", "sub.a given", "sub#2.a set"]


def test_an_included_plan_keeps_its_handlers_and_root_properties(bench):
    bench.plan(
        """
        exception: alert
        retry: {attempts: 2}
        steps: [{name: a, shell: echo try >> trace; false}]
        exceptions: {alert: [{name: page, shell: echo inner $error_step >> trace}]}
        """,
        "sub",
    )
    report = bench.run("""
        steps: [{plan: sub, exception: alert}]
        exceptions: {alert: [{name: page, shell: echo outer >> trace}]}
    """)
    assert (report.status, bench.lines()) == ("error", ["try", "try", "inner sub.a", "outer"])


def test_a_handler_may_use_a_plan_or_script_that_names_a_handler(bench):
    bench.write("scenarios/s.sh", "# loadplan: {exception: other}\necho s >> trace")
    bench.plan("exception: x\nsteps: [{run: s}]\nexceptions: {x: []}", "sub")
    bench.run("exception: alert\nsteps: [{name: a, shell: 'false'}]\nexceptions: {alert: [{plan: sub}]}")
    assert bench.lines() == ["s"]


def test_a_script_that_names_a_handler_runs_by_itself(bench):
    bench.write("scenarios/s.sh", "# loadplan: {exception: alert}\necho s >> trace")
    assert (bench.project.run("s").status, bench.lines()) == ("done", ["s"])


def test_a_handler_in_an_included_plan_has_no_handler(bench):
    bench.plan("steps: []\nexceptions: {x: [{name: a, shell: ls, exception: x}]}", "sub")
    bench.plan("steps: [{plan: sub}]")
    assert "sub.yaml:2: a handler's steps have no handlers" in bench.cli("show", "p", code=2).stderr


def test_a_circle_of_includes_is_one_mistake(bench):
    bench.plan("steps: [{plan: p}]", "q")
    [mistake] = bench.mistakes("steps: [{plan: q}]")
    assert "plans/q.yaml:1: a plan cannot include itself: p includes q includes p" in mistake


def test_the_step_wins_over_the_header_and_that_over_what_is_inherited(bench):
    bench.write("scenarios/stated.sh", "# loadplan: {priority: 2, timeout: 1h 30m}\ntrue")
    bench.write("scenarios/silent.sh", "true")
    bench.plan("priority: 1\nsteps: [{run: silent}, {run: stated}, {name: own, run: stated, priority: 3}]")
    assert [properties(bench, name)["priority"] for name in ("silent", "stated", "own")] == [1, 2, 3]
    assert properties(bench, "own")["timeout"] == 5400


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("s.sql", "--loadplan:{priority: 4}\nselect 1"),
        ("s.sql", "\ufeff-- about\r\n\r\n-- Loadplan: priority: 4\r\nselect 1"),
        ("s.sql", "/* loadplan: {priority: 4} */ \nselect 1"),
        ("s.sql", "/*\n  loadplan: {priority: 4}\n*/\nselect 1"),
        ("s.sql", "-- loadplan {priority: 4}\nselect 1;\n-- loadplan: runs this every night"),
        ("s.sh", "#!/bin/sh\n# loadplan: {layer: x}\n# loadplan: {priority: 4}\ntrue"),
        ("s.py", "'''About.'''\n# loadplan: {priority: 4}\ndef main(): pass"),
    ],
)
def test_headers_as_people_write_them(bench, file, text):
    bench.write(f"scenarios/{file}", text.encode())
    bench.plan("steps: [{run: s}]")
    assert properties(bench, "s") == {"priority": 4}


def test_a_restart_reads_code_again_and_keeps_the_tree(bench):
    bench.write("scenarios/s.sh", "echo old >> trace")
    plan = """
        steps: [{{name: gone, shell: "true"}}, {{name: alert, shell: "{code}"}}, {{run: s{more}}}]
        exceptions: {{alert: []}}
    """
    assert bench.run(plan.format(code="false", more="")).status == "error"
    bench.write("scenarios/s.sh", "echo new >> trace")
    bench.plan(plan.format(code="echo fixed >> trace", more=", enabled: false").replace("gone", "fresh"))
    result = bench.cli("restart", "p")
    assert bench.lines() == ["fixed", "new"]
    assert "added fresh; removed gone; changed s" in result.stdout + result.stderr
