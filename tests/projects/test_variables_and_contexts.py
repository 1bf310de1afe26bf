import pytest

from loadplan import InvalidError

ECHO = "steps: [{name: a, shell: 'echo \"[$v]\" >> trace'}]"


@pytest.mark.parametrize(
    ("kind", "written", "value"),
    [
        *(("text", text, text) for text in ("NO", "001", "02:30", "1.10", "1e3", "0x1F", "2027-1-1", "a#b")),
        ("text", "'null'", "null"),
        ("number", "007", "7"),
        ("number", "1e3", "1000"),
        ("number", "0.1234567890123456789012345678901", "0.1234567890123456789012345678901"),
        ("boolean", "Yes", "true"),
        ("date", "2027/3/1", "2027-03-01"),
        ("timestamp", "2027-03-01", "2027-03-01 00:00:00"),
        ("timestamp", "2027-03-01 2:30", "2027-03-01 02:30:00"),
        ("timestamp", "2027-03-01T02:30:05", "2027-03-01 02:30:05"),
    ],
)
def test_a_scalar_means_what_its_type_says(bench, kind, written, value):
    bench.run(f"variables:\n  v:\n    type: {kind}\n    default: {written}\n{ECHO}")
    assert bench.lines() == [f"[{value}]"]


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("number", "1,5"),
        ("number", "NaN"),
        ("boolean", "maybe"),
        ("date", "2027-02-30"),
        ("date", "2027-03-01 10:00"),
        ("timestamp", "2027-03-01+02:00"),
    ],
)
def test_an_unclear_value_is_refused(bench, kind, given):
    with pytest.raises(InvalidError, match="--var v: "):
        bench.run(f"variables: {{v: {{type: {kind}}}}}\n{ECHO}", variables={"v": given})


def test_required_and_nullable(bench):
    bench.plan(f"variables: {{v: {{required: true}}}}\n{ECHO}", "sub")
    with pytest.raises(InvalidError, match="'v' is required"):
        bench.run("steps: [{plan: sub, set: {v: x}}, {plan: sub}]")
    assert bench.run(f"variables: {{v: {{nullable: true}}}}\n{ECHO}").status == "done"
    assert "has no value" in bench.run(f"variables: {{v: {{}}}}\n{ECHO}").step("a").error
    assert bench.lines() == ["[]"]


@pytest.mark.parametrize(
    ("kind", "value", "condition", "branch"),
    [
        ("text", "NO", "equals: NO", "when"),
        ("text", "1", "equals: 001", "else"),
        ("text", "9", "less_than: 10", "else"),
        ("number", "9", "less_than: 10", "when"),
        ("number", "1", "in: [001, 2]", "when"),
        ("number", "1.0", "not_equals: 1", "else"),
        ("date", "2027-03-01", "at_most: 2027-3-1", "when"),
        ("timestamp", "2027-03-01 00:00:01", "greater_than: 2027-03-01", "when"),
        ("number", "2", "at_least: 2.5", "else"),
        ("boolean", "no", "equals: false", "when"),
        ("text", None, "not_equals: x", "else"),
        ("text", None, "is_null: true", "when"),
        ("text", "", "is_null: false", "when"),
        ("text", "x", "equals: x, enabled: false", "else"),
    ],
)
def test_conditions(bench, kind, value, condition, branch):
    plan = f"""
        variables: {{v: {{type: {kind}, nullable: true}}}}
        steps:
          - case: v
            when: [{{{condition}, steps: [{{name: a, shell: echo when >> trace}}]}}]
            else: [{{name: b, shell: echo else >> trace}}]
    """
    bench.run(plan, variables={"v": value})
    assert bench.lines() == [branch]


@pytest.fixture
def contexts(bench):
    bench.configure("""
        connections: {db: "sqlite:///dev.db", crm: "sqlite:///crm.db", far: "${env.LOADPLAN_TEST_UNSET}"}
        schemas: {stage: missing}
        variables: {v: {default: dev}, w: {default: "${env.LOADPLAN_TEST_UNSET}"}}
        contexts:
          prod:
            connections: {db: "sqlite:///prod.db"}
            schemas: {stage: main}
            variables: {v: prod}
          test:
            connections: {db: inherit, crm: inherit, extra: inherit}
    """)
    return bench


def databases(bench):
    return sorted(path.name for path in bench.folder.glob("*.db"))


def test_a_context_maps_connections_and_schemas(contexts):
    report = contexts.run("steps: [{name: a, sql: 'create table ${schema.stage}.t (x)'}]", context="prod")
    assert (report.status, databases(contexts)) == ("done", ["prod.db"])


def test_a_context_falls_back_only_when_told_to(contexts):
    contexts.plan("steps: [{name: a, sql: create table t (x), connection: crm}]")
    with pytest.raises(InvalidError, match="never falls back"):
        contexts.run(context="prod")
    assert contexts.run(context="test").status == "done"
    assert "crm.db" in databases(contexts)
    with pytest.raises(InvalidError, match="no connection 'extra' to inherit"):
        contexts.run("steps: [{name: a, sql: select 1, connection: extra}]", context="test")


def test_a_step_or_included_plan_in_another_context(contexts):
    contexts.plan("context: prod\nsteps: [{name: a, shell: echo $context $v >> trace}]", "sub")
    contexts.run("""
        steps:
          - {name: a, shell: echo $context $v >> trace, context: prod}
          - {name: b, shell: echo $context $v >> trace}
          - {plan: sub}
          - {plan: sub, context: test}
          - {set: {v: set}, serial: [{plan: sub}]}
    """)
    assert contexts.lines() == ["prod prod", "dev", "prod prod", "test dev", "prod set"]


@pytest.mark.parametrize("step", ["sql: select 1, connection: far", "shell: echo $w"])
def test_an_unset_environment_variable_matters_only_where_needed(contexts, step):
    assert contexts.run(f"steps: [{{name: a, {step}, enabled: false}}]").status == "done"
    with pytest.raises(InvalidError, match="LOADPLAN_TEST_UNSET is not set"):
        contexts.run(f"steps: [{{name: a, {step}}}]")


def test_a_set_that_needs_its_own_steps_refresh_is_told_where_that_belongs(on):
    bench = on("sqlite", "variables: {lo: {type: number}, hi: {type: number, refresh: select 4}}")
    step = "{name: a, set: {lo: '${hi}'}, sql: 'insert into t values (${lo})'"
    bench.query("create table t (n int)")
    assert "Move 'refresh: [hi]' to the step's parent" in bench.run(f"steps: [{step}, refresh: [hi]}}]").error
    bench.run(f"refresh: [hi]\nsteps: [{step}}}]")
    assert bench.column("select n from t") == [4]
