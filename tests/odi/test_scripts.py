"""startloadplan.sh and its kin."""

import shlex

import pytest
from odi.invoking import command_of, ended, import_loads, rows, script, start_script, wind_down
from support.server import serve, server
from support.workbench import until

from loadplan import InvalidError, Project
from loadplan.odi.invoking.scripts import run_script

__all__ = ["serve", "server"]


@pytest.fixture
def loads(export, bench, monkeypatch):
    monkeypatch.setenv("LOADPLAN_PROJECT", str(bench.folder))
    yield import_loads(export, bench)
    wind_down(bench)


@pytest.fixture(params=["locally", "on a server"])
def where(request, loads, monkeypatch):
    """The arguments that say so."""
    if request.param == "locally":
        return []
    server = request.getfixturevalue("server")
    monkeypatch.setenv("LOADPLAN_TOKEN", server.tokens["operator"])
    monkeypatch.setenv("LOADPLAN_PROJECT", "/nowhere")
    return [f"-AGENT_URL={server.url}/oraclediagent"]


def call(name, *words):
    run_script(name, words, (said := []).append)
    return said


def test_a_plan_starts_stops_and_restarts(loads, where, tmp_path):
    words = ("-INSTANCE=agent1", "Night Load", "PROD", "LEVEL3", *where, "-keywords=Month end, b", "DW.WORD=a=b c")
    assert script(loads, "startloadplan", *words, cwd=tmp_path) == "Load plan instance : 1 run : 1 is running\n"
    loads.reach("go")
    call("stoploadplan", "1", "1", "-STOP_LEVEL=immediate", *where)
    assert (ended(loads, 1).return_code, ended(loads, 1).context, ended(loads, 1).log_level) == ("STOPPED", "PROD", 3)

    call("restartloadplan", "1", *where)
    assert "is at run 2, not 1" in script(loads, "stoploadplan", 1, 1, *where, code=3)
    loads.write("broken", "")
    loads.write("go", "")
    assert ended(loads, 1).return_code == "FAILED"
    assert "exit" in script(loads, "restartloadplan", 1, "-SYNC=yes", "-POLLINT=50", *where, code=1)
    (loads.folder / "broken").unlink()
    assert call("restartloadplan", "1", "-sync=YES", *where)[-1].endswith("run : 4 finished with return code : 0")
    assert loads.column("select * from log") == ["001 a=b c", "held"]
    assert {tuple(session.keywords) for session in loads.project.logs(1)} == {("Month end", "b")}
    assert len(loads.project.runs(keyword="month end")) == 4


def test_a_scenario_is_waited_for_and_its_session_is_the_views(loads, where):
    call("startscen", "NOTE", "001", "GLOBAL", *where)
    words = ("note", "-1", "global", "5", '"-DW.WORD=x"', "-name=a", "-v=2", "-SESSION_NAME=Mine", "-KEYWORDS=k")
    first, last = script(loads, "startscen", *words, *where).splitlines()
    number = first.removeprefix("Session : ").removesuffix(" is running")
    assert last == f"Session : {number} finished with return code : 0"
    assert loads.column("select * from log") == ["001 default", "002 x"]
    columns = "sess_name, scen_name, scen_version, sess_status, context_code, sess_keywords"
    assert rows(loads, f"select {columns} from snp_session where sess_no = {number}") == [
        ("Mine", "NOTE", "002", "D", "GLOBAL", "k")
    ]
    assert rows(loads, "select * from snp_lp_inst") == []


def test_an_imported_scenario_overlaps_itself_and_ignores_an_earlier_failure(loads):
    loads.write("broken", "")
    assert [call("startscen", "HOLD", "001", "GLOBAL", "-ASYNC=yes")[0].split()[2] for _ in "12"] == ["1", "2"]
    loads.write("go", "")
    assert [ended(loads, instance).status for instance in (1, 2)] == ["error", "error"]
    script(loads, "startscen", "HOLD", "001", "GLOBAL", code=1)
    assert loads.column("select * from log") == ["held"] * 3


def test_a_scenario_that_was_not_imported_keeps_our_rules_and_is_not_taken_for_a_plan(loads):
    loads.write("scenarios/own.sh", "sh hold.sh")
    loads.plan("steps: [{name: a, shell: echo plan > trace}]", "own")
    call("startscen", "own", "-1", "GLOBAL", "-ASYNC=yes")
    assert "still running" in script(loads, "startscen", "own", "-1", "GLOBAL", code=3)
    assert loads.lines() == []


def test_a_scenario_that_is_delegated_to_our_own_script_is_refused_the_second_time_round(loads):
    ours = shlex.join(command_of("startscen"))
    loads.cli("odi", "delegate", "HOLD", "--startscen", ours)
    script(loads, "startscen", "HOLD", "001", "GLOBAL", code=1)
    assert ("still running" in loads.project.logs(1)[0].output, len(loads.project.runs())) == (True, 1)


def test_ending_a_script_that_waits_stops_its_local_load(loads):
    process = start_script(loads, "startscen", "HOLD", "001", "GLOBAL")
    loads.reach("go")
    process.terminate()
    assert (process.communicate()[0].split()[-1], process.returncode) == ("ODI-1530", 1)


def test_a_script_waits_through_a_restart_of_the_server(loads, server):
    env = {"LOADPLAN_TOKEN": server.tokens["operator"]}
    process = start_script(loads, "startscen", "HOLD", "001", "GLOBAL", f"-AGENT_URL={server.url}", env=env)
    loads.reach("go")
    server.stop()
    assert "cannot reach" in script(loads, "stoploadplan", 1, f"-AGENT_URL={server.url}", env=env, code=1)
    loads.write("go", "")
    until(lambda: loads.project.status(1).end)
    server.start()
    assert (process.communicate()[0].split()[-1], process.returncode) == ("0", 0)
    assert [(each.started_by, each.status) for each in loads.project.runs()] == [("operator", "done")]
    weak = {"LOADPLAN_TOKEN": server.tokens["viewer"]}
    assert "role operator" in script(loads, "stoploadplan", 1, f"-AGENT_URL={server.url}", env=weak, code=3)


def test_a_deployed_version_knows_odis_names(loads, tmp_path, monkeypatch):
    loads.project.export(tmp_path / "bundle")
    (production := tmp_path / "production").mkdir()
    Project(production).import_bundle(tmp_path / "bundle")
    (production / "dw.db").write_bytes((loads.folder / "dw.db").read_bytes())
    monkeypatch.setenv("LOADPLAN_PROJECT", str(production))
    call("startscen", "NOTE", "-1", "GLOBAL")
    assert Project(production).sql("select scen_name, sess_status from snp_session") == [
        {"scen_name": "NOTE", "sess_status": "D"}
    ]


MISTAKES = [
    ("startscen", "NOTE 001", "CONTEXT is missing.\nUsage: startscen.sh SCENARIO VERSION CONTEXT"),
    ("startscen", "NOTE 003 GLOBAL", "NOTE has no version '003'. Choose from: 001, 002, -1."),
    ("startscen", "NOTES 001 GLOBAL", "unknown scenario 'NOTES'. Did you mean 'NOTE'?"),
    ("startscen", "NOTE 001 PORD", "Did you mean 'PROD'?"),
    ("startscen", 'NOTE 001 ""', "the context is empty"),
    ("startscen", "NOTE 001 GLOBAL LEVEL9", "log level"),
    ("startscen", "NOTE 001 GLOBAL -ASYNK=yes", "Did you mean '-ASYNC'?"),
    ("startscen", "NOTE 001 GLOBAL -ASYNC=maybe", "-ASYNC takes yes or no."),
    ("startscen", "NOTE 001 GLOBAL -ODI_PASS=hush", "LOADPLAN_TOKEN"),
    ("startscen", "NOTE 001 GLOBAL DW.WORT=hush", "unknown variable"),
    ("startscen", "NOTE 001 GLOBAL DW.WORD=hush word=b", "'word' is given twice"),
    ("startscen", "NOTE 001 GLOBAL DW.WORD=hush\udce9", "argument 4 holds a control character, or is not in"),
    ("startscen", f"NOTE 001 GLOBAL -SESSION_NAME={'k' * 500}", "up to 400"),
    ("startscen", "NOTE 001 GLOBAL -AGENT_URL=", "a server's URL"),
    ("startloadplan", "Night Load GLOBAL 5", "quote an argument that has spaces"),
    ("startloadplan", "Night GLOBAL", "Did you mean 'Night Load'?"),
    ("startloadplan", "scenarios GLOBAL", "unknown load plan"),
    ("restartloadplan", "latest", "INSTANCE_ID must be a whole number"),
    ("restartloadplan", "7", "there is no instance 7"),
    ("stoploadplan", "7 -STOP_LEVEL=now", "unknown stop level"),
    ("stoploadplan", "7 A.B=c", "unknown option"),
]


def test_mistakes_are_named_and_start_nothing(loads, tmp_path):
    for name, words, expected in MISTAKES:
        with pytest.raises(InvalidError) as caught:
            call(name, *words.split())
        assert (expected in str(caught.value), "hush" in str(caught.value)) == (True, False), caught.value
    with pytest.raises(InvalidError, match="up to 400"):
        loads.project.run("EDW/Night_Load", keywords=["k" * 500])
    lost = {"env": {"LOADPLAN_PROJECT": ""}, "cwd": tmp_path}
    assert "Set LOADPLAN_PROJECT" in script(loads, "startloadplan", "Night Load", "GLOBAL", code=2, **lost)
    assert loads.project.runs() == []
