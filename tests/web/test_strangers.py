"""A request that has not been authenticated does no work but the check of its credential."""

from support.server import bearer
from support.workbench import gate

from loadplan.odi.invoking import messages, soap
from loadplan.odi.invoking.service import odi_router
from loadplan.operations.workspace import Workspace


def test_it_starts_no_recovery(bench, make_api):
    api = make_api(routers=[odi_router()])
    bench.plan(f"steps: [{{name: a, shell: '{gate('g')}'}}]")
    runner = bench.start("run", "p")
    bench.reach("g")
    runner.kill()
    runner.wait()

    def dead_runs():
        with Workspace(bench.folder, recovers=False) as workspace:
            return len(workspace.repository.dead_runs())

    http, cookie = api.browser(), {"Cookie": f"{api.app.state.gate.cookie}=wrong"}
    for route in api.app.routes:
        for method in route.methods:
            for headers in ({}, bearer("wrong"), cookie):
                http.request(method, route.path, headers=headers)
    for given in ({"user": "admin", "password": "wrong"}, {"link": "wrong"}):
        assert http.post("/api/session", json=given).status_code == 401
    asked = messages.AskSessions(
        credentials=messages.Credentials(odi_user="admin", odi_password="wrong"), session_ids=[1]
    )
    assert (
        "password is wrong" in http.post(messages.PATH, content=soap.write("OdiGetSessionsStatusRequest", asked)).text
    )
    assert dead_runs() == 1
    assert api.http("viewer").get("/api/runs").json()[0]["return_code"] == "LOST"
    assert dead_runs() == 0
