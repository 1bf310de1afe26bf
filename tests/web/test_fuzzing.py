"""schemathesis against every route. LOADPLAN_FUZZ sets the number of examples for each, and adds PostgreSQL."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance
from support.server import add_users, bearer
from support.workbench import Workbench, until

from loadplan.web.app import ROUTES, create_app

# Text on a connection is run, and could name any file or host. A stream of the project never ends.
LEFT_OUT = {("POST", "/connections/sql"), ("GET", "/events"), ("GET", "/overview/events")}
# Names that exist, so that examples get past the first check.
KNOWN = {"plan": "p", "target": "p", "instance": 1, "step": "a", "user": "viewer", "context": "prod", "version": 1}
KNOWN |= {"session": 1, "run": 1, "first": 1, "second": 1, "limit": 1, "name": "p"}


@pytest.fixture(scope="module", params=["sqlite", *["postgresql"] * ("LOADPLAN_FUZZ" in os.environ)])
def fuzzed(request, tmp_path_factory):
    """A project with no connection, no agent and no alert."""
    with Workbench(tmp_path_factory.mktemp("fuzzed") / "project") as bench:
        url = request.getfixturevalue("postgresql").new_database() if request.param == "postgresql" else "r.db"
        bench.configure(
            f"name: shop\nrepository: {url}\ncontexts: {{prod: {{}}}}\nvariables: {{n: {{type: number, default: 1}}}}"
        )
        bench.run("steps: [{name: a, shell: 'false'}]", context="prod")
        bench.project.deploy()
        add_users(bench.project)
        bench.project.add_user("the.fuzzer", "admin")
        app = create_app(bench.project, "http://localhost")
        schema = schemathesis.openapi.from_dict(app.openapi())
        schema.app = app
        schema.validate()
        yield bench, schema
        until(lambda: all(run.end for run in bench.project.runs()))
        app.state.served.reuse.close()


@pytest.fixture
def token(fuzzed):
    """One for each route, since a request may revoke it. The older ones go first: a user may have only so many."""
    project = fuzzed[0].project
    for older in project.tokens("the.fuzzer"):
        project.revoke_token(older.id)
    return project.add_token("the.fuzzer").token


@pytest.mark.parametrize("route", [r for r in ROUTES if (r.method, r.path) not in LEFT_OUT], ids=lambda r: r.name)
def test_no_request_makes_a_server_error_or_an_undeclared_answer(fuzzed, token, route):
    _, schema = fuzzed
    operation = schema[f"/api{route.path}"][route.method]
    cases = st.one_of(*(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode))

    @settings(
        max_examples=int(os.environ.get("LOADPLAN_FUZZ", 5)),
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.booleans())
    def fuzz(case, with_known_names):
        for part in (case.query, case.body):
            if with_known_names and isinstance(part, dict):
                part.update({name: KNOWN[name] for name in part.keys() & KNOWN.keys()})
        if route.path == "/backfill" and isinstance(case.body, dict):  # or it could go on for a hundred years
            case.body |= {"dry_run": True} | ({"first": "2027-01-01", "last": "2027-01-02"} if with_known_names else {})
        response = case.call(headers=bearer(token))
        assert response.status_code != 401 or route.path == "/session"
        case.validate_response(response, [not_a_server_error, content_type_conformance, response_schema_conformance])

    fuzz()
