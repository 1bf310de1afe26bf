"""Signing in, accounts, and requests that must not get through."""

import time
from datetime import UTC, datetime

import pytest
from support.server import PASSWORD, bearer

from loadplan import InvalidError, RefusedError
from loadplan.web.gate import MOST_FAILURES, WINDOW_SECONDS


@pytest.fixture
def signed_in(api, bench):
    def sign_in(role):
        browser, link = api.browser(), bench.project.sign_in_link(role, url=api.url)
        assert browser.post("/api/session", json={"link": link.partition("#")[2]}).json() == {
            "user": role,
            "role": role,
        }
        return browser

    return sign_in


def test_a_browser_signs_in_and_out(either_repository, api, bench):
    bench.project.add_user("Zoë", "operator", password="pâté de campagne")
    browser = api.browser()
    answer = browser.post("/api/session", json={"user": " ZOË", "password": "pa\u0302te\u0301 de campagne"})
    assert {"HttpOnly", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))
    assert browser.get("/api/session").json() == {"user": "zoë", "role": "operator"}
    kept = dict(browser.cookies)
    assert browser.delete("/api/session").status_code == 204
    assert api.http(cookies=kept).get("/api/session").status_code == 401


def test_no_secret_is_stored(api, bench, signed_in):
    bench.project.change_user("admin", password=PASSWORD)
    secrets = [PASSWORD, *api.tokens.values(), *signed_in("viewer").cookies.values()]
    secrets.append(bench.project.sign_in_link(url=api.url).partition("#")[2])
    stored = b"".join(
        file.read_bytes() for file in (bench.folder / ".loadplan").glob("repository.db*") if file.is_file()
    )
    assert b"$argon2id$" in stored
    assert [secret for secret in secrets if secret.encode() in stored] == []


def test_a_link_works_once_and_credentials_expire(api, bench, signed_in, monkeypatch):
    def follow(link):
        return api.browser().post("/api/session", json={"link": link.partition("#")[2]}).status_code

    replaced, link = (bench.project.sign_in_link(url=api.url) for _ in range(2))
    assert [follow(replaced), follow(link), follow(link)] == [401, 200, 401]
    late, browser, now = bench.project.sign_in_link(url=api.url), signed_in("viewer"), time.time()
    api.tokens["brief"] = bench.project.add_token("admin", days=1).token
    callers = browser, api.http("brief"), api.http("admin")
    for later, statuses in ((16 * 60, [200, 200, 200]), (2 * 86400, [200, 401, 200]), (8 * 86400, [401, 401, 200])):
        monkeypatch.setattr(time, "time", lambda later=later: now + later)
        assert [caller.get("/api/session").status_code for caller in callers] == statuses
        assert follow(late) == 401


def test_guessing_is_slowed_without_locking_the_user_out(api, bench):
    bench.project.change_user("admin", password=PASSWORD)
    now = [0.0]
    api.app.state.gate.clock = lambda: now[0]

    def attempt(password, address="192.0.2.1", user="admin"):  # the address is only a label: nothing connects to it
        return api.http(client=(address, 1)).post("/api/session", json={"user": user, "password": password})

    assert attempt("wrong", user="nobody").json() == attempt("wrong", user="viewer").json()
    assert {attempt("wrong").status_code for _ in range(MOST_FAILURES["user at address"])} == {401}
    refused = attempt(PASSWORD, user="ADMIN")
    assert (refused.status_code, refused.headers["retry-after"]) == (429, str(WINDOW_SECONDS))
    assert attempt(PASSWORD, "192.0.2.2").status_code == 200
    now[0] += WINDOW_SECONDS
    assert attempt(PASSWORD).status_code == 200


@pytest.mark.parametrize(
    ("rule", "attempts"),
    [
        ("address", [("a", "2001:db8::1"), ("b", "2001:db8::2"), ("c", "2001:db8::3")]),
        ("user", [("a", "192.0.2.1"), ("a", "192.0.2.2"), ("a", "192.0.2.3")]),
    ],
)
def test_guessing_cannot_be_spread_over_users_or_addresses(api, monkeypatch, rule, attempts):
    monkeypatch.setitem(MOST_FAILURES, rule, 2)
    answers = [
        api.http(client=(at, 1)).post("/api/session", json={"user": who, "password": "x"}) for who, at in attempts
    ]
    assert [answer.status_code for answer in answers] == [401, 401, 429]


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": "null"},
        {"Origin": "http://localhost:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_site_cannot_use_the_cookie(api, bench, signed_in, headers):
    forger = api.http(cookies=dict(signed_in("admin").cookies))
    assert forger.post("/api/users", json={"name": "mole"}, headers=headers).status_code == 403
    assert forger.post("/api/users", json={"name": "mole"}, headers={"Origin": api.url}).status_code == 201


def test_the_server_goes_only_by_its_own_names(make_api):
    api = make_api(url="https://loads.invalid/etl", hosts=["Alias.invalid"])
    http = api.http()
    http.base_url = "http://127.0.0.1"
    names = [
        "loads.invalid",
        "alias.invalid:8",
        "LOCALHOST:1",
        "[::1]:8",
        "other.invalid",
        "localhost.other.invalid",
        "",
    ]
    assert [http.get("/api/health", headers={"Host": name}).status_code for name in names] == [200] * 4 + [400] * 3


def test_every_answer_forbids_inline_script_and_framing(api):
    for path in ("/sign-in", "/api/health", "/api/runs", "/nothing", "/static/main.js", "/static/..%2Fapp.py"):
        answer = api.http().get(path)
        policy = answer.headers["content-security-policy"]
        assert ("script-src 'self';" in policy, "frame-ancestors 'none'" in policy, "unsafe" in policy) == (
            True,
            True,
            False,
        )
        assert answer.headers["x-content-type-options"] == "nosniff"
    assert answer.status_code == 404


def test_a_large_request_is_refused_whether_or_not_it_states_its_size(api):
    large = b" " * (4 * 2**20 + 1)
    assert api.http("admin").post("/api/runs", content=large).status_code == 413
    assert api.http("admin").post("/api/runs", content=iter([large])).status_code == 413
    assert api.http().post("/api/session", content=large[:20_000]).status_code == 413
    assert api.http("admin").put("/api/bundle", content=large).json()["error"].startswith("the upload is not a usable")


def test_a_token_never_does_more_than_its_user_or_its_own_role(api, bench, signed_in):
    weak = signed_in("designer").post("/api/me/tokens", json={"role": "operator"}).json()["token"]
    assert signed_in("viewer").post("/api/me/tokens", json={"role": "admin"}).status_code == 400
    http = api.http()
    http.headers.update(bearer(weak))
    assert http.get("/api/session").json()["role"] == "operator"
    assert http.post("/api/me/tokens").status_code == 403
    assert http.put("/api/me/password", json={"password": PASSWORD}).status_code == 403
    assert signed_in("viewer").delete("/api/me/tokens", params={"id": bench.project.tokens()[-1].id}).status_code == 404
    bench.project.change_user("designer", role="viewer")
    assert http.get("/api/session").json()["role"] == "viewer"
    bench.project.remove_user("designer")
    bench.project.add_user("designer", "admin")
    assert http.get("/api/session").status_code == 401


def test_a_new_password_needs_the_old_one_and_signs_other_browsers_out(signed_in):
    here, there = signed_in("viewer"), signed_in("viewer")
    assert here.put("/api/me/password", json={"password": PASSWORD}).status_code == 204
    assert [each.get("/api/session").status_code for each in (here, there)] == [200, 401]
    assert here.put("/api/me/password", json={"password": "another long one"}).status_code == 401
    assert here.put("/api/me/password", json={"password": "short", "old_password": PASSWORD}).status_code == 400


def test_the_last_admin_stays(api, bench):
    for attempt in (
        lambda: bench.project.remove_user("admin"),
        lambda: bench.project.change_user("admin", role="viewer"),
    ):
        with pytest.raises(RefusedError, match="only admin"):
            attempt()
    with pytest.raises(RefusedError, match="already"):
        bench.project.add_user("Admin")
    with pytest.raises(InvalidError, match="scheduled runs"):
        bench.project.add_user("Scheduler")
    with pytest.raises(InvalidError, match="a user's name"):
        bench.project.add_user("=cmd()")


def test_the_audit_trail_is_paged_and_filtered(either_repository, api, bench):
    between = datetime.now(UTC)
    bench.run("steps: [{name: a, serial: []}]")
    api.http("operator").post("/api/plans/disable", json={"plan": "p", "step": "a"})

    def actions(**filters):
        page = api.http("admin").get("/api/audit", params=filters).json()
        rest = actions(**filters | {"after": page["next"]}) if page["next"] else []
        return [each["action"] for each in page["entries"]] + rest

    assert len(actions()) == 10
    assert actions(limit=3) == actions()
    assert actions(action="user add", limit=1) == [
        f"user add {r} as {r}" for r in ("admin", "designer", "operator", "viewer")
    ]
    assert actions(action="use") == []
    assert actions(plan="p") == actions(since=between.isoformat()) == ["disable", "run"]
    assert actions(instance=1) == ["run"]
    assert actions(actor="operator") == ["disable"]
    assert len(actions(until=between.isoformat())) == 8


def test_users_on_the_command_line(bench, tmp_path):
    (typed := tmp_path / "typed").write_text(f"{PASSWORD}\r\n")
    with typed.open() as stdin:
        bench.cli("users", "add", "Ada", "--role", "Admin", stdin=stdin)
    assert "Did you mean 'operator'?" in bench.cli("users", "change", "ada", "--role", "operater", code=2).stderr
    assert bench.cli("users", "token", "ada", "--days", "1").stdout.startswith("lpt_")
    assert [(each["name"], each["role"], each["has_password"]) for each in bench.json("users")] == [
        ("ada", "admin", True)
    ]
    assert "no deployed version" in bench.cli("users", "add", "x", "--no-password", cwd=tmp_path, code=2).stderr
    assert not (tmp_path / ".loadplan").exists()
