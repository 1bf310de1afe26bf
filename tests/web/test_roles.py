"""Every route, found by asking the application for them."""

import inspect

import pytest
from fastapi import APIRouter
from support.server import bearer

from loadplan import Project
from loadplan.model.roles import ROLES
from loadplan.remote.routes import NO_ROUTE, ROUTES
from loadplan.web.app import role_of
from loadplan.web.gate import needs

OPEN = {
    ("GET", "/api/health"),
    ("POST", "/api/session"),
    ("GET", "/{path:page}"),
    ("GET", "/static/{name:path}"),
}


def routes_of(api):
    return [(method, route.path, role_of(route)) for route in api.app.routes for method in route.methods]


def test_only_health_and_signing_in_are_open(api):
    assert {(method, path) for method, path, role in routes_of(api) if role == "anyone"} == OPEN


def test_every_other_route_refuses_a_missing_wrong_or_weak_credential(api, bench):
    revoked = bench.project.add_token("admin")
    bench.project.revoke_token(revoked.id)
    link = bench.project.sign_in_link("admin", url=api.url).partition("#")[2]
    strangers = [{}, bearer("lpt_" + "0" * 64), bearer(revoked.token), bearer(link), bearer("")]
    strangers.append({"Cookie": f"{api.app.state.gate.cookie}={api.tokens['admin']}", "Origin": api.url})
    guarded, http = [route for route in routes_of(api) if route[:2] not in OPEN], api.http()
    assert len(guarded) > len(ROUTES)
    for method, path, role in guarded:
        for headers in strangers:
            answer = http.request(method, path, headers=headers)
            assert (answer.status_code, set(answer.json())) == (401, {"error", "mistakes"}), (method, path, headers)
        for held in ROLES[: ROLES.index(role) + 1]:
            # An unknown argument, so that the role that is let in changes nothing either.
            answer = http.request(method, path, params={"nonsense": 1}, headers=bearer(api.tokens[held]))
            assert answer.status_code == (400 if held == role else 403), (method, path, held)


def test_a_viewer_can_change_nothing_but_its_own_account(api):
    changing = {path for method, path, role in routes_of(api) if role == "viewer" and method != "GET"}
    assert changing == {"/api/session", "/api/me/password", "/api/me/tokens", "/api/repository/sql"}


def test_a_route_without_a_role_cannot_exist(make_api):
    router = APIRouter()
    router.get("/open")(lambda: "secret")
    with pytest.raises(TypeError, match="states no role"):
        make_api(routers=[router])


def test_an_extra_router_is_guarded_like_the_rest(make_api):
    router = APIRouter(dependencies=[needs("operator")])

    @router.get("/extra")
    def extra(number: int):
        return 1 / number

    api = make_api(routers=[router])
    assert [api.http(role).get("/extra?number=1").status_code for role in (None, "viewer", "operator")] == [
        401,
        403,
        200,
    ]
    assert api.http("admin").get("/extra").json() == {"error": "number: Field required", "mistakes": []}
    crash = api.http("admin").get("/extra?number=0")
    assert (crash.status_code, "Division" in crash.text, "unexpectedly" in crash.json()["error"]) == (500, False, True)


def test_every_operation_has_a_route_or_a_reason():
    public = {name for name, _ in inspect.getmembers(Project, callable) if not name.startswith("_")}
    routed = {route.operation.__name__ for route in ROUTES}
    assert public - routed == NO_ROUTE.keys(), "add it to ROUTES or NO_ROUTE in remote/routes.py"


def test_no_route_takes_a_path_or_a_database_url():
    for route in ROUTES:
        for name in route.arguments.__struct_fields__:
            assert name != "db"
            assert "Path" not in str(route.parameters.get(name)), route.path
