"""OdiInvoke, called by a client that was built from its WSDL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import zeep
from odi.invoking import ended, import_loads, rows, wind_down
from starlette.testclient import TestClient
from support.server import PASSWORD, add_users, bearer, serve, server
from support.workbench import until
from zeep.exceptions import Fault

from loadplan.odi.agent import NAMESPACE, SOAP, Request, Service
from loadplan.odi.invoking import soap
from loadplan.odi.invoking.messages import OPERATIONS, PATH
from loadplan.odi.invoking.service import odi_router
from loadplan.operations.access import credentials
from loadplan.web.app import create_app

__all__ = ["serve", "server"]
SIGNED = {"Credentials": {"OdiUser": "OPERATOR", "OdiPassword": PASSWORD, "WorkRepository": "WORK"}}
HOLD = {"ScenarioName": "HOLD", "ScenarioVersion": "-1", "Context": "GLOBAL"}


@pytest.fixture
def loads(export, bench):
    yield import_loads(export, bench)
    wind_down(bench)


@pytest.fixture
def service(loads, server):
    server.passwords("operator")
    with zeep.Client(f"{server.url}{PATH}?wsdl") as client:
        yield client.bind("OdiInvoke", "OdiInvokeRequestSOAP11port0")


def test_a_client_starts_polls_stops_and_restarts_a_plan(loads, service):
    def status(run):
        (found,) = service.getLoadPlanStatus(LoadPlans=[instance | {"LoadPlanRunNumber": run}], **SIGNED)
        return found.LoadPlanStatus, found.LoadPlanReturnCode

    values = [{"Name": "DW.WORD", "Value": " <ü&> "}]
    start = {"LoadPlanName": "Night Load", "Context": "GLOBAL", "LoadPlanStartupParameters": values}
    started = service.invokeStartLoadPlan(StartLoadPlanRequest=start, **SIGNED)
    instance = {"LoadPlanInstanceId": started.OdiLoadPlanInstanceId}
    loads.reach("go")
    assert status(started.RunCount) == ("R", None)
    stop = instance | {"LoadPlanInstanceRunCount": 0, "StopLevel": "IMMEDIATE"}
    assert service.invokeStopLoadPlan(OdiStopLoadPlanRequest=stop, **SIGNED).RunCount == 1
    until(lambda: status(1) == ("E", "ODI-1530"))
    loads.write("go", "")
    assert service.invokeRestartLoadPlan(RestartLoadPlanRequest=instance, **SIGNED).RunCount == 2
    until(lambda: status(2) == ("D", "0"))
    assert (status(0), status(1)) == (("D", "0"), ("E", "ODI-1530"))
    assert loads.column("select * from log") == ["001  <ü&> ", "held"]
    trail = rows(loads, "select action from v_audit where actor = 'operator' order by action_time")
    assert trail == [("run",), ("stop immediate",), ("restart",)]
    with pytest.raises(Fault, match="has no run 3"):
        status(3)
    sessions = service.getSessionStatus(SessionIds=[1, 2], **SIGNED)
    assert [(each.SessionStatus, each.SessionReturnCode) for each in sessions] == [("D", "0"), ("E", "ODI-1530")]
    with pytest.raises(Fault, match="Restart the plan"):
        service.invokeRestartSess(Request={"SessionId": 1}, **SIGNED)
    assert service.getVersion().startswith("loadplan ")


def test_a_session_fails_and_resumes(loads, service):
    def status(session):
        (found,) = service.getSessionStatus(SessionIds=[session], **SIGNED)
        return found.SessionStatus, found.SessionReturnCode

    loads.write("broken", "")
    loads.write("go", "")
    first = service.invokeStartScen(Request=HOLD, **SIGNED)
    assert status(first) == ("E", "FAILED")
    with pytest.raises(Fault, match="keeps its variables"):
        service.invokeRestartSess(Request={"SessionId": first, "KeepVariables": False}, **SIGNED)
    with pytest.raises(Fault, match="not a load plan's"):
        service.invokeRestartLoadPlan(RestartLoadPlanRequest={"LoadPlanInstanceId": 1}, **SIGNED)
    (loads.folder / "broken").unlink()
    second = service.invokeRestartSess(Request={"SessionId": first}, **SIGNED)
    assert [status(first), status(second)] == [("D", "0")] * 2
    assert rows(loads, "select sess_no, sess_status from snp_session order by 1") == [(first, "E"), (second, "D")]
    assert loads.column("select * from log") == ["held"]


def test_a_stopping_server_names_the_session_that_goes_on(loads, server, service):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(service.invokeStartScen, Request=HOLD, **SIGNED)
        loads.reach("go")
        server.stop()
        with pytest.raises(Fault, match=r"(session|instance) 1 goes on"):
            waiting.result()
    loads.write("go", "")
    assert ended(loads, 1).status == "done"


def test_the_line_to_odis_agent_is_understood_too(loads, server, tmp_path):
    agent = Service(f"{server.url}/oraclediagent", "WORK", "anyone", server.tokens["operator"])
    agent.run(Request("NOTE", "001", "PROD", {"DW.WORD": "w"}), tmp_path / "mark")
    assert loads.column("select * from log") == ["001 w"]


# Without a port


def envelope(element, inside="", user=None, password=None):
    signed = f"<Credentials><OdiUser>{user}</OdiUser><OdiPassword>{password}</OdiPassword></Credentials>" * bool(user)
    request = f'<o:{element}Request xmlns:o="{NAMESPACE}">{signed}{inside}</o:{element}Request>'
    return f'<s:Envelope xmlns:s="{SOAP}"><s:Body>{request}</s:Body></s:Envelope>'


@pytest.fixture
def http(bench):
    app = create_app(bench.project, "http://localhost", routers=[odi_router()])
    with closing(app.state.served.reuse):
        client = TestClient(app, "http://localhost")
        client.tokens = add_users(bench.project)
        yield client


def fault(http, message, **options):
    """Its code and text, or None."""
    answer = http.post(PATH, content=message, **options)
    content = soap.content_of(answer.content)
    assert answer.status_code == (500 if soap.name_of(content) == "Fault" else 200)
    return f"{content.findtext('faultcode')} {content.findtext('faultstring')}" if answer.is_error else None


def poll(http, user, password):
    return fault(http, envelope("OdiGetSessionsStatus", "", user, password))


_INSTANCE = "<LoadPlanInstanceId>7</LoadPlanInstanceId>"
_SCENARIO = "<Request><ScenarioName>x</ScenarioName><ScenarioVersion/><Context>c</Context></Request>"
_SESSION = "<Request><SessionId>7</SessionId></Request>"
_PLAN = "<StartLoadPlanRequest><LoadPlanName>x</LoadPlanName><Context>c</Context></StartLoadPlanRequest>"
CALLS = {  # each names something that does not exist, so the role that is let in changes nothing either
    "OdiStartLoadPlan": ("operator", _PLAN),
    "OdiStopLoadPlan": ("operator", f"<OdiStopLoadPlanRequest>{_INSTANCE}</OdiStopLoadPlanRequest>"),
    "OdiRestartLoadPlan": ("operator", f"<RestartLoadPlanRequest>{_INSTANCE}</RestartLoadPlanRequest>"),
    "OdiGetLoadPlanStatus": ("viewer", f"<LoadPlans>{_INSTANCE}</LoadPlans>"),
    "OdiStartScen": ("operator", _SCENARIO),
    "OdiStartScenWithCallback": ("operator", _SCENARIO),
    "OdiRestartSess": ("operator", _SESSION),
    "OdiRestartSessWithCallback": ("operator", _SESSION),
    "OdiGetSessionsStatus": ("viewer", "<SessionIds>7</SessionIds>"),
}


def test_every_operation_but_the_version_refuses_a_missing_wrong_or_weak_credential(http, bench):
    assert {each.element for each in OPERATIONS} - CALLS.keys() == {"getWebServiceVersion"}
    assert {(*route.methods, route.path) for route in odi_router().routes} == {("GET", PATH), ("POST", PATH)}
    bench.project.change_user("admin", password=PASSWORD)
    signed_in = http.post("/api/session", json={"user": "admin", "password": PASSWORD})
    assert signed_in.cookies  # which every later request brings
    revoked = bench.project.add_token("admin")
    bench.project.revoke_token(revoked.id)
    for element, (role, inside) in CALLS.items():
        for stranger in ((), ("admin", ""), ("admin", "wrong"), ("viewer", revoked.token), ("nobody", PASSWORD)):
            message = envelope(element, inside, *stranger)
            assert "Client.Refused" in fault(http, message, headers={"Origin": "http://localhost"}), (element, stranger)
        assert "Client.Refused" in fault(http, envelope(element, inside), headers=bearer(revoked.token))
        for held in ("viewer", "operator"):
            expected = "this takes the role operator" if (held, role) == ("viewer", "operator") else "Client.Invalid"
            assert expected in fault(http, envelope(element, inside, "x", http.tokens[held])), (element, held)
            assert expected in fault(http, envelope(element, inside), headers=bearer(http.tokens[held]))


def test_polls_hash_once_and_changes_to_the_user_hold_at_once(http, bench, monkeypatch):
    checks, check = [], credentials.check_password
    monkeypatch.setattr(credentials, "check_password", lambda *given: checks.append(given[2]) or check(*given))
    bench.project.change_user("operator", password=PASSWORD)
    for _ in range(30):
        assert poll(http, "operator", PASSWORD) is None
        assert "is wrong" in poll(http, "operator", "a stale password")
    assert checks == [PASSWORD, "a stale password"]
    bench.project.change_user("operator", role="viewer")
    assert "acts as viewer" in fault(http, envelope("OdiStartLoadPlan", _PLAN, "operator", PASSWORD))
    bench.project.change_user("operator", password="a stale password")
    assert ("is wrong" in poll(http, "operator", PASSWORD), poll(http, "operator", "a stale password")) == (True, None)
    bench.project.remove_user("operator")
    assert "is wrong" in poll(http, "operator", "a stale password")


def test_a_remembered_password_cannot_be_guessed_past_the_limit(http, bench):
    bench.project.change_user("viewer", password=PASSWORD)
    assert poll(http, "viewer", PASSWORD) is None
    assert all("is wrong" in poll(http, "viewer", f"guess {number}") for number in range(5))
    assert "too many wrong passwords" in poll(http, "viewer", PASSWORD)
    assert http.post("/api/session", json={"user": "viewer", "password": PASSWORD}).status_code == 429
    assert poll(http, "viewer", http.tokens["viewer"]) is None


def test_bad_messages_get_a_fault_that_names_the_cause(http, tmp_path):
    (secret := tmp_path / "secret").write_text("hush")
    version, asked = envelope("getWebServiceVersion"), "OdiGetSessionsStatus"
    for message, expected in (
        ("", "not XML"),
        (version[:-9], "not XML"),
        (f'<?xml version="1.0" encoding="no-such"?>{version}', "not XML"),
        (f'<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>{version}', "no DOCTYPE"),
        (f'<!DOCTYPE a [<!ENTITY a SYSTEM "{secret.as_uri()}">]>{envelope(asked, "&a;")}', "no DOCTYPE"),
        (version.replace(SOAP, "http://www.w3.org/2003/05/soap-envelope"), "must be SOAP 1.1"),
        ("<a>" * 100_000, "over 20,000 elements"),
        (" " * 5_000_000, "limit of 4,194,304 bytes"),
        (envelope("OdiStartScenario"), "Did you mean 'OdiStartScenRequest'?"),
        (envelope("OdiStartScen"), "missing required field `Request`"),
        (envelope(asked, "<SessionId>1</SessionId>"), "Did you mean 'SessionIds'?"),
        (envelope(asked, "<SessionIds>one</SessionIds>"), "SessionIds[0]"),
        (envelope(asked, f"<SessionIds>{10**30}</SessionIds>"), "SessionIds[0]"),
        (envelope(asked, "<SessionIds>1</SessionIds>" * 1001), "length <= 1000"),
        (envelope(asked, f"<SessionIds>{'<a>' * 5000}{'</a>' * 5000}</SessionIds>"), "holds text"),
        (envelope("OdiStartScenWithCallback", _SCENARIO), "Use invokeStartScen"),
    ):
        found = fault(http, message, headers=bearer(http.tokens["operator"]))
        assert (found.startswith("soap:Client.Invalid"), expected in found, "hush" in found) == (True, True, False), (
            found
        )


def test_a_repeated_key_starts_once_and_text_keeps_its_encoding(loads, http):
    value = "<Variables><Name>DW.WORD</Name><Value>é&#13;</Value></Variables><LogLevel/><Synchronous> 1 </Synchronous>"
    start = _SCENARIO.replace(">x<", ">NOTE<").replace("<ScenarioVersion/>", "<ScenarioVersion>001</ScenarioVersion>")
    message = envelope("OdiStartScen", start.replace("c</Context>", f"GLOBAL</Context>{value}")).encode("latin-1")
    headers = bearer(http.tokens["operator"]) | {"Idempotency-Key": "k", "Content-Type": "text/xml;charset=ISO-8859-1"}
    assert [fault(http, message, headers=headers) for _ in "12"] == [None, None]
    assert loads.column("select * from log") == ["001 é\r"]
