"""Scenarios that ODI still runs, against stand-ins for its script and its web service."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from xml.etree.ElementTree import fromstring

import pytest
from conftest import free_port
from odi.exports import Export, jython, run, step, variable
from support.workbench import gate, until

from loadplan.odi import agent
from loadplan.odi.delegating import delegate, take_back, way_to_odi
from loadplan.odi.readiness import readiness


@pytest.fixture
def project(bench):
    variables = [variable("P.DAY", "d"), variable("P.MARK", "0", history="L")]
    export = Export().scenario("OLD", step("s", jython("print '#P.DAY #P.MARK'")), variables=variables)
    export.plan("P", run("OLD", set={"P.DAY": "a b"}, ExceptBehavior="I"), run("ABSENT", version="-1")).into(bench)
    return bench


@pytest.fixture
def service(project, monkeypatch):
    """Its `statuses` are answered in turn, the last for ever. None drops the connection."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = fromstring(self.rfile.read(int(self.headers["Content-Length"])))[0][0]
            assert self.path == "/oraclediagent/OdiInvoke"
            if request.findtext("Credentials/OdiPassword") != "sesame":
                body = "<s:Fault><faultstring>ODI-10199: wrong password</faultstring></s:Fault>"
            elif request.tag == f"{{{agent.NAMESPACE}}}OdiStartScenRequest":
                server.started.append([each.text for each in request.find("Request").iter() if each.text])
                body = server.answers and f"<r><Session>{len(server.started)}</Session></r>"
            else:
                server.asked.set()
                status = server.statuses.pop(0) if len(server.statuses) > 1 else server.statuses[0]
                body = (
                    status and f"<r><SessionStatus>{status}</SessionStatus><SessionMessage>ORA-1</SessionMessage></r>"
                )
            if body:
                self.send_response(500 if "Fault" in body else 200)
                self.end_headers()
                self.wfile.write(f'<s:Envelope xmlns:s="{agent.SOAP}"><s:Body>{body}</s:Body></s:Envelope>'.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.started, server.statuses, server.answers, server.asked = [], ["D"], True, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/oraclediagent"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        monkeypatch.setenv("ODI_PASSWORD", "sesame")
        delegate(project.folder, None, way_to_odi(None, server.url, "WORK", "etl"))
        yield server
        server.shutdown()


def test_through_startscen_and_back(project):
    project.write("startscen.sh", 'IFS="|"; echo "$*" >> trace; test "$2" = OLD || test -e mended')
    project.cli("run", "P", code=2)
    done = project.json("odi", "delegate", "--all", "--startscen", "sh startscen.sh -INSTANCE=a")
    assert done == {"delegated": ["ABSENT", "OLD_001"]}
    assert "exited with code 1" in project.project.run("P").error
    project.write("mended", "")
    assert project.project.restart(1).status == "done"
    assert project.lines() == ["-INSTANCE=a|OLD|001|GLOBAL|P.DAY=a b", *["-INSTANCE=a|ABSENT|-1|GLOBAL"] * 2]
    report = Export().scenario("OLD", step("s", jython("changed"))).into(project)
    assert ([each.status for each in report.scenarios], report.unmerged) == (["delegated"] * 2, [])
    assert take_back(project.folder, ["old"]) == ["OLD_001"]
    assert readiness(project.folder).plans[0].waits_for == ["OLD_001"]
    assert "changed" in (project.folder / "scenarios/OLD_001.yaml").read_text()


def test_a_delegated_project_can_be_deployed(project, service, tmp_path):
    Export().schema("X", "jdbc:db2://db:5/dw:password=a;").schema("Y", "jdbc:other://etl:a@db/dw").into(project)
    assert {"odi.json", "scenarios/OLD_001.py"} <= {*project.project.export(tmp_path / "bundle.zip").files}
    assert project.project.run("P", version=project.project.deploy().version).status == "done"


def test_a_stopped_startscen_is_not_repeated_unasked(project):
    project.write("startscen.sh", f"echo $1 >> trace; {gate('go')}")
    delegate(project.folder, None, way_to_odi("sh startscen.sh", None, None, None))
    process = project.start("run", "P")
    project.reach("go")
    project.project.stop(1, immediate=True)
    process.communicate()
    project.write("go", "")
    assert project.project.restart(1).step("OLD").return_code == "UNKNOWN_OUTCOME"
    assert project.lines() == ["OLD"]
    assert project.project.restart(1).status == "done"


def test_through_the_web_service(project, service, monkeypatch):
    service.statuses = ["Q", None, "R", "M", "E"]
    report = project.project.run("P", variables={"P_MARK": "5"})
    assert (report.step("OLD").status, "session 2 failed in ODI: ORA-1" in report.error) == ("done", True)
    assert service.started[0] == ["OLD", "001", "GLOBAL", "false", "P.DAY", "a b", "P.MARK", "5"]
    monkeypatch.setenv("ODI_PASSWORD", "mistyped")
    assert "ODI-10199" in project.project.restart(1).error


def test_a_start_without_an_answer_has_an_unknown_outcome(project, service):
    service.answers = False
    report = project.project.run("P")
    assert (report.status, report.step("OLD").return_code, len(service.started)) == ("error", "UNKNOWN_OUTCOME", 1)


@pytest.mark.parametrize(("ending", "code", "starts"), [("D", "UNKNOWN_OUTCOME", 1), ("E", "0", 3)])
def test_a_restart_waits_for_the_session_that_a_stop_left(project, service, ending, code, starts):
    service.statuses = ["R"]
    process = project.start("run", "P")
    until(service.asked.is_set)
    project.project.stop(1, immediate=True)
    process.communicate()
    service.statuses = ["R", ending, "D"]
    assert (project.project.restart(1).step("OLD").return_code, len(service.started)) == (code, starts)


def test_an_agent_that_is_away(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    service.statuses = [None]
    for url, unknown in ((f"http://127.0.0.1:{free_port()}", False), (service.url, True)):
        with pytest.raises(agent.LoadplanError) as caught:
            agent.run_scenario(agent.Service(url, "W", "etl", "sesame", patience=0), "S", "001", "GLOBAL", {}, (1, "s"))
        assert isinstance(caught.value, agent.UnknownOutcomeError) == unknown
