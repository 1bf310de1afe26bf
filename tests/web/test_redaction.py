"""Rows' values reach operators, and no viewer by any route."""

import pytest
from support.server import bearer

from loadplan.model.redaction import WITHHELD
from loadplan.odi.invoking import messages, soap
from loadplan.repository.store import view_names
from loadplan.web.app import ROUTES

ROW = "Lovelace"
PLAN = """
    notify: ["${env.UNSET_ALERT_URL}"]
    exception: tell
    steps:
      - max_parallel: 1  # so that the run's error is that of the same step each time
        parallel:
          - {name: query, sql: select name from people}
          - {name: raises, python: "jobs:f"}
          - {name: prints, shell: cat people.csv; exit 3}
          - {name: quotes, sql: "select json_extract('{}', name) from people"}
          - {name: mapped, run: mapped}
          - {name: fed, run: fed}
    exceptions: {tell: [{name: note, sql: "select ${error_message}"}]}
"""


@pytest.fixture
def failed(either_repository, bench):
    settings = (bench.folder / "loadplan.yaml").read_text() if either_repository == "postgresql" else ""
    bench.use("sqlite:///db.sqlite", settings + "\nvariables: {who: {default: nobody}}")
    bench.query("create table people (name text)", f"insert into people values ('{ROW}')", "create table n (name int)")
    bench.write("people.csv", f"name\n{ROW}\n")
    bench.write("jobs.py", "def f():\n    raise ValueError(open('people.csv').read())")
    bench.write("scenarios/mapped.yaml", "mapping: {from: {file: people.csv}, into: n, mode: append}")
    bench.write("scenarios/one.sql", "select ${who}, nope")
    bench.write(
        "scenarios/fed.yaml",
        "procedure: [{name: each, source: {sql: select name from people}, run: one, with: {who: '${row.name}'}}]",
    )
    report = bench.run(PLAN)
    assert all(ROW in report.step(name).error for name in ("prints", "raises", "quotes", "mapped"))
    return bench


def answers(http, sessions):
    """Of every route that a viewer may read, with each step and session where it takes one."""
    choices = {"session": sessions, "step": ["quotes", "fed"]}
    for route in ROUTES:
        if route.role == "viewer" and route.method == "GET" and route.path not in ("/events", "/overview/events"):
            fields = route.arguments.__struct_fields__
            fixed = {name: value for name, value in (("instance", 1), ("plan", "p")) if name in fields}
            for more in [{name: each} for name in choices if name in fields for each in choices[name]] or [{}]:
                yield route.path, http.get(f"/api{route.path}", params=fixed | more).text
    for view in sorted(set(view_names()) - {"v_audit"}):
        answer = http.post("/api/repository/sql", json={"query": f"select * from {view}"})
        assert answer.is_success, answer.text
        yield view, answer.text
    for path, name in (("/events", "summary"), ("/overview/events", "overview")):
        with http.stream("GET", f"/api{path}") as stream:
            yield name, next(line for line in stream.iter_lines() if line.startswith("data:"))
    plans = [messages.PlanRun(load_plan_instance_id=1, load_plan_run_number=1)]
    for name, asked in (
        ("OdiGetLoadPlanStatusRequest", messages.AskPlans(load_plans=plans)),
        ("OdiGetSessionsStatusRequest", messages.AskSessions(session_ids=sessions)),
    ):
        yield name, http.post(messages.PATH, content=soap.write(name, asked)).text


def test_what_shows_a_row_to_an_operator_tells_a_viewer_that_it_is_withheld(failed, serve):
    server, sessions = serve(), [each.session_id for each in failed.project.logs(1)]
    failed.project.mark_done(1, "prints")
    quoting = set()
    for (name, whole), (_, shown) in zip(
        answers(server.http("operator"), sessions), answers(server.http("viewer"), sessions), strict=True
    ):
        assert ROW not in shown, name
        if ROW in whole:
            quoting.add(name)
            assert WITHHELD in shown or '"withheld":true' in shown, name
    assert quoting >= {
        *("/logs", "/logs/events", "/runs/events", "/runs/steps/events", "/sessions/output", "/sessions/tasks"),
        *("/last-load", "overview", "summary", "v_tasks", "v_lastload", "snp_session"),
        *("OdiGetLoadPlanStatusRequest", "OdiGetSessionsStatusRequest"),
    }
    assert ROW not in failed.project.alerts()[0].body
    assert server.client("viewer").status(1).step("quotes").error.startswith("plans/p.yaml:")


def test_a_query_cannot_get_past_the_withheld_columns(failed, api, either_repository):
    def ask(role, query):
        return api.http().post("/api/repository/sql", json={"query": query}, headers=bearer(api.tokens[role]))

    schema = "main" if either_repository == "sqlite" else "public"
    count = f"select count(*) as n from V_Steps where error_message like '%{ROW}%'"
    assert ask("operator", count).json() != ask("viewer", count).json() == [{"n": 0}]
    for query in (
        "select error from lp_steps",
        f"select error_message from {schema}.v_steps",
        f"select b.error_message from v_runs a, {schema}.v_steps b where a.status is not null",
        "with v_steps as (select error from lp_steps) select * from v_steps",
        "select error from (select cast(null as text) as error) a full join lp_steps using (error)",
    ):
        assert ROW in ask("operator", query).text
        assert "is not open to queries" in ask("viewer", query).json()["error"], query
    ordered = "with s as (select step from v_steps) select step from s order by step desc"
    assert ask("viewer", ordered).json() == ask("operator", ordered).json()
