"""A bad project: every mistake once, with its line, its cause and its mend."""

import pytest

from loadplan import InvalidError

PROJECT = """
connections: {db: "sqlite:///db.sqlite"}
variables:
  region: {default: EU}
  n: {type: number, default: 1}
  token: {secret: true, default: x}
"""


@pytest.fixture
def project(bench):
    bench.write("loadplan.yaml", PROJECT)
    bench.write("scenarios/stage/orders.sql", "select 1")
    return bench


def only(mistakes, place, words):
    assert len(mistakes) == 1, mistakes
    assert mistakes[0].startswith(f"{place}: "), mistakes
    assert words in mistakes[0]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("{name: a, sql: select a, b, c from t}", "a comma ends a value"),
        ("{name: a, shell: echo a, enabled}", "a comma ends a value"),
        ("{name:a, shell: echo}", "a space after the colon"),
        ("{name: a, sql: select ${n}}", "needs quotes"),
        ("{graph: [*]}", "needs quotes"),
        ("graph: [*orders]", "as an alias"),
        ("{name: a, shell: [ -f x ]}", "as a list"),
        ("{name: a, shell: {{ x }} }", "quotes"),
        ("{name: a, shell: ls, for_each: {region: EU, US}}", "a comma ends a value"),
        ("{name: a, shell: ls, for_each: {region: }}", "the list is missing"),
        ("{name: a, shell: ls, for_each: {regoin: [EU]}}", "Did you mean 'region'?"),
        ("{name: a, shell: ls, for_each: {n: [1, x]}}", "'x' is not a number"),
        ("{name: a, shell: ls, for_each: {region: [EU, EU]}}", "listed twice"),
        ("{name: a, shell: ls, for_each: {}}", "for_each takes lists"),
        ("{name: a, shell: ls, name: b}", "'name' is repeated"),
        ("{name: a, shel: ls}", "Did you mean 'shell'?"),
        ("{nmae: a, shell: ls}", "Did you mean 'name'?"),
        ("{name: a, shell: ls, sql: select 1}", "of one kind"),
        ("{name: a}", "does nothing"),
        ("", "does nothing"),
        ("shell: ls", "needs a name"),
        ("{name: root_step, shell: ls}", "also used at"),
        ("stage/orders", "write '- run: stage/orders'"),
        ("serial: [stage/orders]", "write '- run: stage/orders'"),
        ("parallel:", "the value is missing"),
        ("run: stage/orders.sql", "Did you mean 'stage/orders'?"),
        ("run: ./scenarios/stage/orders.sql", "Did you mean 'stage/orders'?"),
        ("run: orders", "Did you mean 'stage/orders'?"),
        ("plan: missing", "Add plans/missing.yaml"),
        ("plan: p", "p includes p"),
        ("{run: stage/orders, retry: 3}", "retry: {attempts: 3}"),
        ("{run: stage/orders, retry: {delay: 1s}}", "needs 'attempts'"),
        ("{run: stage/orders, timeout: 02:30}", "not a duration"),
        ("{run: stage/orders, timeout: 1h30}", "not a duration"),
        ("{run: stage/orders, timeout: 0}", "For none, remove it"),
        ("{run: stage/orders, context: }", "the value is missing"),
        ("{run: stage/orders, context: prod}", "unknown context 'prod'"),
        ("{run: stage/orders, connection: dbb}", "Did you mean 'db'?"),
        ("{run: stage/orders, exception: alert}", "under 'exceptions:'"),
        ("{run: stage/orders, restart: all_children}", "restarts with new_session"),
        ("{run: stage/orders, max_errors: 1}", "belongs on parallel"),
        ("{run: stage/orders, needs: [a]}", "children of a graph"),
        ("{run: stage/orders, set: {load_date: 2027-01-01}}", "is built in"),
        ("{run: stage/orders, set: {region: '${token}'}}", "is secret"),
        ("{run: stage/orders, set: {region: '${n:%Y}'}}", "takes a format"),
        ("{run: stage/orders, refresh: [n]}", "no refresh query"),
        ("{case: '${region}', else: []}", "Write 'case: region'"),
        ("case: region", "no branches"),
        ("{case: n, when: [{equals: EU}]}", "n is a number"),
        ("{case: n, when: [{equals: 1, at_most: 2}]}", "exactly one"),
        ("{case: region, when: [{in: [EU, null]}]}", "is_null"),
        ("{case: region, when: [{equals: \u201cEU\u201d}]}", "typographic"),
        ("{case: region, when: [{equals: EU\u00a0}]}", "non-breaking"),
        ("graph: [stage]", "write 'stage/*'"),
        ("graph: [{name: a, shel: ls}, {name: b, shell: ls, needs: [a]}]", "Did you mean 'shell'?"),
        ("graph: [{name: a, shell: ls, needs: [stage/orders]}]", "not in this graph"),
    ],
)
def test_a_step_with_one_mistake(project, step, words):
    only(project.mistakes(f"steps:\n  - {step}\n"), "plans/p.yaml:2", words)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("shell: echo done: ok", "needs quotes"),
        ('shell: echo "batch #7"', "from ' #' on"),
        ("sql: select 'a # b'", "from ' #' on"),
        ("sql: select data #>> '{a}' from t", "from ' #' on"),
        ("shell: ! grep x y", "as a tag"),
        ("shell: !!last", "as a tag"),
        ("shell: &a echo", "as an anchor"),
        ("shell: [ -f x ] && echo", "quotes"),
        ("shell: >out.txt ls", "quotes"),
        ('shell: "$HOME"/run.sh', "quotes"),
        ('shell: "grep \\d x"', "single quotes"),
        ('shell: "printf \\0"', "single quotes"),
        ("shell: cd out\n      rm *.csv", "into one command"),
        ("sql: delete from t -- only the old\n      where day < 5", "would hide the SQL"),
        ("sql: >\n      delete from t -- only the old\n      where day < 5", "would hide the SQL"),
        ("keywords: daily, hourly\n    shell: ls", "Write [daily, hourly]"),
        ("shell:", "the value is missing"),
        (" shell: ls", "not valid YAML"),
    ],
)
def test_a_value_that_yaml_would_misread(project, lines, words):
    only(project.mistakes(f"steps:\n  - name: a\n    {lines}\n"), "plans/p.yaml:3", words)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "no steps"),
        ("# later\n", 1, "no steps"),
        ("step: []", 1, "Did you mean 'steps'?"),
        ("- run: stage/orders", 1, "not a list"),
        ("steps:\n  a:\n    shell: ls", 1, "Start each item with '- '"),
        ("steps:\n\t- run: stage/orders", 2, "tabs"),
        ("steps: []\n\u00a0\u00a0lock: a", 2, "non-breaking"),
        ("description:\u00a0a\nsteps: []", 1, "non-breaking"),
        ("```yaml\nsteps: []\n```", 1, "Remove the ```"),
        ("steps: []\n---\nsteps: []", 3, "one YAML document"),
        ("steps:\n  - {run: stage/orders\n  - run: stage/orders\n", 2, "brackets"),
        ("variables: {x: 1}\nsteps: [{name: a, sql: 'select ${x}'}]", 1, "{default: VALUE}"),
        ("variabels: {x: {}}\nsteps: [{name: a, sql: 'select ${x}'}]", 1, "Did you mean 'variables'?"),
        ("exceptions: [a]\nexception: a\nsteps: []", 1, "not a list"),
        ("steps: []\nexceptions:\n  a: [{name: b, shell: ls, exception: a}]", 3, "have no handlers"),
        ("steps:\n  - name: a\n    sql: |\n      select\n      ${regio}", 5, "Did you mean 'region'?"),
        ("description: caf\u00e9\nsteps: []".encode("latin-1"), 1, "UTF-8"),
    ],
)
def test_a_plan_with_one_mistake(project, text, line, words):
    only(project.mistakes(text), f"plans/p.yaml:{line}", words)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("conections:\n  db: sqlite:///x", 1, "Did you mean 'connections'?"),
        ("connections:\n  db:", 2, "the value is missing"),
        ("connections:\n  - db: sqlite:///x", 1, "not a list"),
        ("connections:\n  db: sqlite://x", 2, "three slashes"),
        ("connections:\n  db: postgress://x/y", 2, "Did you mean 'postgres'?"),
        ("connections:\n  db: ${DB_URL}", 2, "${env.NAME}"),
        ("connections:\n  db:\n    url: sqlite:///x\n    password: #abc", 4, "from ' #' on"),
        ("connections:\n  db:\n    url: sqlite:///x\n    password: &abc", 4, "as an anchor"),
        ("connections:\n  db: {ulr: 'sqlite:///x'}", 2, "Did you mean 'url'?"),
        ("connections: {db: 'sqlite:///x'}\nvariables: {v: {connection: crm}}", 2, "unknown connection 'crm'"),
        ("connections: {db: 'sqlite:///x'}\nvariables: {v: {type: date, default: 01/02/2027}}", 2, "year first"),
        ("connections: {db: 'sqlite:///x'}\nvariables: {v: {type: number, default: 1,000}}", 2, "a comma ends"),
        ("connections: [", 1, "not valid YAML"),
    ],
)
def test_a_project_file_with_one_mistake(bench, text, line, words):
    bench.write("loadplan.yaml", text)
    plan = "steps: [{name: a, sql: select 1, connection: db}, {name: b, sql: select 2}]"
    only(bench.mistakes(plan), f"loadplan.yaml:{line}", words)


def test_a_missing_connection_is_told_once(bench):
    only(bench.mistakes("steps:\n- {name: a, sql: select 1}\n- {name: b, sql: select 2}"), "plans/p.yaml:2", "no conn")


def test_no_scenario_folders(bench):
    bench.configure("scenarios: []")
    only(bench.mistakes("steps: [{run: a}]"), "plans/p.yaml:1", "unknown scenario 'a'")


@pytest.mark.parametrize(
    ("script", "line", "words"),
    [
        ("-- loadplan: {prioirty: 1}\nselect 1", 1, "Did you mean 'priority'?"),
        ("-- about\n-- loadplan: {priority: high}\nselect 1", 2, "whole number"),
        ("-- loadplan: {exception: alert}\nselect 1", 1, "unknown exception"),
        ("select 1;\n-- loadplan: {priority: 1}", 2, "Move it up"),
        ("-- loadplan:\n--   priority: 1\nselect 1", 1, "one line"),
        ("-- loadplan: {priority: 1,\n--   layer: a}\nselect 1", 1, "one line"),
        ("-- loadplan: {priority: 1}\n-- loadplan: {priority: 2}\nselect 1", 2, "repeated"),
        ("-- loadplan: loads the orders\nselect 1", 1, "reword"),
    ],
)
def test_a_header_with_one_mistake(project, script, line, words):
    project.write("scenarios/s.sql", script)
    only(project.mistakes("steps: [{run: s}]"), f"scenarios/s.sql:{line}", words)


def test_all_mistakes_come_at_once_and_nothing_runs(project):
    project.write("scenarios/s.sql", "select ${nope}")
    project.plan("""
        steps:
          - {name: first, shell: echo ran >> trace}
          - {run: s, retry: 3}
          - run: stage/order
    """)
    result = project.cli("run", "p", code=2)
    for place in ("plans/p.yaml:3", "plans/p.yaml:4", "scenarios/s.sql:1"):
        assert result.stderr.count(place) == 1
    assert project.lines() == []
    assert not (project.folder / ".loadplan/repository.db").exists()


def test_a_password_cut_by_a_comma_is_not_shown(bench):
    bench.write("loadplan.yaml", "connections: {db: {url: 'sqlite:///x', password: abc,hunter2}}")
    with pytest.raises(InvalidError, match="a comma ends") as caught:
        bench.project.check()
    assert "hunter2" not in str(caught.value)
