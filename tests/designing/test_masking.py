"""What a plan's file holds in the clear must reach no role below designer."""

import pytest
from support.server import serve

from loadplan.remote.routes import ROUTES

__all__ = ["serve"]
PLAN = """
# the old one was hush0
variables:
  key: {secret: true, default: hush1}
  safe: {secret: true, default: "${env.SAFE}", nullable: true}
  shared: {default: EU}
notify:
  - json://hush2@localhost/x
  - {to: "${env.ALERT_URL}", when: [late]}
steps:
  - {name: a, shell: echo "$shared"}
"""
FLAWED = {
    "copied": PLAN.replace("hush1", "&key hush1") + "exceptions: {h: [{name: h, shell: *key}]}",
    "scheduled": PLAN + "schedules: [{daily: '02:00', variables: {key: hush3, token: hush4}}]",
    "set": PLAN + "set: {token: hush5}",
    "misspelt key": PLAN.replace("notify", "notfy"),
    "no URL": PLAN.replace("json://", "nothing://"),
    "wrong type": PLAN.replace("default: hush1", "type: number, default: hush1"),
    "broken YAML": PLAN.replace("hush1}", "hush1"),
}


@pytest.fixture
def project(bench):
    bench.configure("variables: {token: {secret: true, nullable: true}}")
    return bench.project


def test_a_view_has_all_but_the_secrets(bench, project):
    bench.plan(PLAN)
    document = project.view_plan("p").document
    assert [each["default"] for each in document["variables"].values()] == ["***", "${env.SAFE}", "EU"]
    assert document["notify"] == ["***", {"to": "${env.ALERT_URL}", "when": ["late"]}]
    assert document["steps"] == project.read_plan("p").document["steps"]
    bench.plan(PLAN.replace("secret", "secert"))
    assert project.view_plan("p").document is None


def test_no_route_below_designer_tells_them(bench, project, serve):
    bench.plan(PLAN)
    project.run("p")
    server, told = serve(), []
    http, designer = server.http("operator"), server.http("designer")
    known = {"name": "p", "plan": "p", "target": "p", "instance": "1", "step": "a", "session": 1}
    routes = [each for each in ROUTES if each.method == "GET" or each.path.endswith(("/check", "/preview", "/merge"))]
    for case, text in {"sound": PLAN, **FLAWED}.items():
        bench.plan(text)
        assert "hush" in designer.get("/api/designs/plan?name=p").text
        for route in routes:
            arguments = {name: known[name] for name in route.arguments.__struct_fields__ if name in known}
            answer = http.request(
                route.method, f"/api{route.path}", **{"json" if route.has_json_body else "params": arguments}
            )
            told += [(case, route.path, answer.text[-250:])] * ("hush" in answer.text)
    assert told == []
