import pytest
from support.workbench import until

from loadplan import Project

ODD = "stage/a#2[EU] 100%?&"


def ended(bench, instance=None):
    return until(lambda: (report := bench.project.status(instance)).end and report)


def test_a_load_is_started_marked_and_restarted_under_the_callers_name(api, bench):
    bench.plan(f"steps: [{{name: '{ODD}', shell: 'echo oh; exit 4'}}, {{name: b, shell: 'true'}}]", "eu/night")
    http = api.http("operator")
    started = http.post("/api/runs", json={"target": "eu/night"})
    assert (started.status_code, started.json()["started_by"]) == (202, "operator")
    ended(bench)
    assert http.get("/api/runs/status", params={"instance": "eu/night"}).json() == bench.json("status")
    assert [each["output"] for each in http.get("/api/logs", params={"instance": 1, "step": ODD}).json()] == ["oh\n"]
    assert http.post("/api/runs/mark-done", json={"instance": 1, "step": ODD}).status_code == 200
    assert http.post("/api/runs/restart/preview", json={"instance": 1}).json()["will_run"] == ["b"]
    assert http.post("/api/runs/restart", json={"instance": "eu/night"}).json()["run"] == 2
    assert ended(bench).status == "done"
    trail = api.http("admin").get("/api/audit", params={"actor": "Operator"}).json()["entries"]
    assert [(each["action"], each["step"]) for each in trail] == [("restart", None), ("mark-done", ODD), ("run", None)]


def test_a_key_starts_one_run_and_is_its_users_own(api, bench):
    bench.plan("concurrency: allow\nsteps: [{name: a, shell: 'true'}]")
    bench.run(key="k")

    def start(role):
        return api.http(role).post("/api/runs", json={"target": "p"}, headers={"Idempotency-Key": "k"}).json()

    assert [start(role)["instance"] for role in ("operator", "operator", "admin")] == [2, 2, 3]
    assert [ended(bench, number).status for number in (2, 3)] == ["done", "done"]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("GET", "/api/runs/status?instance=9", None, 404, "there is no instance 9"),
        ("GET", "/api/runs?limt=1", None, 400, "Did you mean 'limit'?"),
        ("GET", "/api/runs?limit=0", None, 400, "limit"),
        ("GET", "/api/runs?limit=1&limit=2", None, 400, "given twice"),
        ("GET", "/api/runs?plan=a%00", None, 400, "NUL"),
        ("GET", f"/api/runs/status?run={2**63}", None, 400, "too large"),
        ("GET", "/api/nothing", None, 404, "no such route"),
        ("PUT", "/api/runs", None, 405, "no such route"),
        ("POST", "/api/runs", b"{", 400, "JSON object"),
        ("POST", "/api/runs", b'{"target": "\xff"}', 400, "UTF-8"),
        ("POST", "/api/runs", b'{"target":' + b"[" * 100_000, 400, "JSON object"),
        ("POST", "/api/runs", b"{}", 400, "missing required field `target`"),
        ("POST", "/api/runs?target=p", None, 400, "in the body"),
        ("POST", "/api/runs", b'{"target": "p", "variables": {"a": [1]}}', 400, "variables"),
        ("POST", "/api/runs", b'{"target": "p", "db": "sqlite:///x.db"}', 400, "does not take 'db'"),
        ("POST", "/api/runs/stop", b'{"instance": 1}', 409, "is not running"),
        ("POST", "/api/repository/sql", b'{"query": "select 1", "connection": "db"}', 400, "not take 'connection'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_call_says_why(api, bench, method, path, body, status, words):
    bench.run("steps: [{name: a, serial: []}]")
    answer = api.http("admin").request(method, path, content=body)
    assert (answer.status_code, answer.json()["mistakes"]) == (status, [])
    assert words in answer.json()["error"]


def test_mistakes_come_with_their_places(api, bench):
    bench.plan("steps:\n  - run: nowhere")
    answer = api.http("operator").post("/api/runs", json={"target": "p"})
    assert answer.status_code == 400
    assert [(each["file"], each["line"]) for each in answer.json()["mistakes"]] == [("plans/p.yaml", 2)]


def test_only_scenarios_can_be_run_as_a_folder(api, bench, tmp_path):
    for folder in ("../outside", "inbox", "scenarios/stage", "scenarios/.old"):
        bench.write(f"{folder}/a.sh", "# loadplan: {needs: []}\ntouch ran")
    (bench.folder / "link").symlink_to(tmp_path / "outside")
    http = api.http("admin")
    for text in (
        str(tmp_path / "outside"),
        "../outside",
        "inbox",
        "./inbox/",
        "link",
        ".",
        "scenarios/.old",
        "../none",
    ):
        assert http.post("/api/runs", json={"target": text}).status_code == 403, text
        assert http.get("/api/plans/outline", params={"plan": text}).status_code == 403, text
    assert bench.project.runs() == []
    assert http.post("/api/runs/preview", json={"target": "scenarios/stage"}).json()["will_run"] == ["a"]
    bench.project.run("inbox")
    assert len(http.get("/api/runs?plan=inbox").json()) == 1
    assert http.post("/api/runs", json={"target": "inbox"}).status_code == 403


def test_a_broken_project_file_locks_nobody_out_and_shows_strangers_nothing(make_api, bench):
    bench.configure("name: shop\nrepository: ../shared.db")
    api = make_api()
    bench.run("steps: [{name: a, serial: []}]")
    bench.write("loadplan.yaml", "name: [shop\nrepository: ../shared.db")
    assert api.http("viewer").get("/api/runs/status").json()["project"] == "shop"
    assert "loadplan.yaml:" in api.http("viewer").get("/api/plans/check").json()["error"]
    assert api.http().get("/api/health").json() == {"status": "ok"}


def test_users_belong_to_one_project_of_a_shared_repository(make_api, bench):
    bench.configure("name: shop\nrepository: ../shared.db")
    bench.write("../other/loadplan.yaml", "name: other\nrepository: ../shared.db")
    other, api = Project(bench.folder.parent / "other"), make_api()
    other.add_user("admin", "admin")
    api.tokens["stranger"] = other.add_token("admin", label="theirs").token
    assert api.http("stranger").get("/api/runs").status_code == 401
    assert "theirs" not in api.http("admin").get("/api/tokens").text


def test_postgresql_is_opened_once_and_again_after_its_restart(make_api, bench, postgresql):
    bench.configure(f"name: shop\nrepository: {postgresql.new_database()}")
    api = make_api()
    http = api.http("viewer")

    def backend():
        assert http.get("/api/runs").status_code == 200
        with api.app.state.served.workspace() as workspace:
            return workspace.repository.store.driver.info.backend_pid

    assert backend() == backend()
    postgresql.stop()
    try:
        down = api.http().get("/api/health")
    finally:
        postgresql.start()
    assert (down.status_code, str(postgresql.port) in down.text) == (503, False)
    backend()
    postgresql.stop()
    postgresql.start()
    backend()


def test_health_fails_when_the_scheduler_is_stuck(make_api):
    assert make_api(last_tick=lambda: 1.0).http().get("/api/health").status_code == 503


def test_metrics_tell_of_runs_and_requests(either_repository, api, bench):
    from prometheus_client.parser import text_string_to_metric_families

    good = bench.run("steps: [{name: a, serial: []}]")
    bench.run("steps: [{name: a, shell: 'false'}]")
    http = api.http("viewer")
    http.get("/api/runs?plan=p")
    http.get("/typed-by-anyone")
    text = http.get("/api/metrics").text
    found = {
        (s.name, *s.labels.values()): s.value for each in text_string_to_metric_families(text) for s in each.samples
    }
    assert found["loadplan_last_run_failed", "", "p"] == 1
    assert found["loadplan_last_success_timestamp_seconds", "", "p"] == pytest.approx(good.end.timestamp(), abs=1e-3)
    assert found["loadplan_live_runs", "running"] == 0
    assert found["loadplan_http_request_seconds_count", "GET", "/api/runs", "200"] == 1
    assert "typed-by-anyone" not in text
    assert http.post("/api/runs/abandon", json={"instance": 2}).status_code == 403
    assert api.http("operator").post("/api/runs/abandon", json={"instance": 2}).json()["abandoned_by"] == "operator"
    assert 'loadplan_last_run_failed{context="",plan="p"} 0.0' in http.get("/api/metrics").text


def test_a_missing_session_is_not_found(api):
    assert api.http("viewer").get("/api/sessions/detail?session=9").status_code == 404
