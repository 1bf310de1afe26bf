"""Imported load plans run, fail and restart by ODI's rules. All exports here are synthetic."""

import pytest
import yaml
from odi.exports import Export, case, jython, node, otherwise, parallel, run, serial, step, tool, variable, when
from support.workbench import statuses

from loadplan import InvalidError, RefusedError
from loadplan.odi.names import Names


def note(text):
    return f"insert into log values ('{text}')"


def log(bench):
    """What has been noted since the last look."""
    entries = bench.column("select entry from log order by rowid")
    bench.query("delete from log")
    return entries


def noting(export):
    return export.scenario("NOTE", step("note", note("#P.WHAT")), variables=[variable("P.WHAT", "default")])


def says(text, **fields):
    return run("NOTE", text, set={"P.WHAT": text}, **fields)


def test_every_step_type_runs_fails_and_restarts(bench, export):
    noting(export).scenario("GATE", step("gate", "insert into gate values (1)"), folder="Checks")
    export.plan(
        "Nightly Load",
        says("first"),
        says("off", IndEnabled="0"),
        case(
            "Mode",
            "P.MODE",
            when("=", "full", says("full")),
            when("IS NULL", None, says("none")),
            otherwise(says("delta")),
            refresh=["P.MODE"],
        ),
        run("GATE", "ignored", ExceptBehavior="I", exception="Tidy"),
        parallel("Tolerant", run("GATE", "tolerated"), says("beside"), MaxParError=1, RestartType="PF"),
        parallel("Facts", serial("Serial", says("fact"), run("GATE")), StepPriority=5, exception="Alert"),
        serial("Serial", says("last", LagentName="Etl Agent", SessKeywords="a, b", StepTimeout=600)),
        exceptions={"Alert": [says("alert")], "Tidy": [says("tidy")]},
        variables=[variable("P.MODE", "full") | {"refresh": ("DW", "select 'delta'")}],
        folder="Sales/Daily",
    )
    assert [each.status for each in export.into(bench).plans] == ["ready"]
    first = bench.project.run("Sales/Daily/Nightly_Load", variables={"P_MODE": "full"})
    assert log(bench) == ["first", "delta", "tidy", "beside", "fact", "alert"]  # the refresh beat the startup value
    assert first.status == "error"
    assert [first.step(name).status for name in ("off", "ignored", "Tolerant", "last")] == [
        "skipped",
        "warning",
        "warning",
        "not_run",
    ]
    bench.query("create table gate (n int)")
    assert bench.project.restart(1).status in ("done", "warning")
    assert log(bench) == ["fact", "last"]  # a parallel step restarts all its children


@pytest.mark.parametrize(
    ("container", "kind", "again"),
    [
        (serial, "SF", []),
        (serial, "SC", ["before"]),
        (parallel, "PF", []),
        (parallel, "PA", ["before"]),
        (parallel, None, ["before"]),
    ],
)
def test_restart_types_of_containers(bench, export, container, kind, again):
    noting(export).scenario("GATE", step("gate", "insert into gate values (1)"))
    export.plan("P", container("it", says("before", StepPriority=1), run("GATE"), RestartType=kind)).into(bench)
    assert bench.project.run("P", jobs=1).status == "error"
    assert log(bench) == ["before"]
    bench.query("create table gate (n int)")
    assert bench.project.restart(1).status == "done"
    assert log(bench) == again


@pytest.mark.parametrize(("kind", "again"), [("RN", ["1", "2a", "2b"]), ("RS", ["2a", "2b"]), ("RT", ["2b"])])
def test_restart_types_of_scenarios(bench, export, kind, again):
    export.scenario("S", step("one", note(1)), step("two", note("2a"), "insert into gate values (1)", note("2b")))
    export.plan("P", run("S", RestartType=kind)).into(bench)
    assert bench.project.run("P").status == "error"
    assert log(bench) == ["1", "2a"]
    bench.query("create table gate (n int)")
    assert bench.project.restart(1).status == "done"
    assert log(bench) == again


def test_a_new_run_ignores_an_earlier_failure_and_a_timeout_fails(bench, export):
    noting(export).scenario("SLOW", step("nap", tool("OdiSleep -DELAY=600000")))
    export.plan("P", says("work"), run("SLOW", StepTimeout=1)).into(bench)
    assert [bench.project.run("P").step("SLOW").return_code for _ in range(2)] == ["TIMEOUT"] * 2
    assert log(bench) == ["work", "work"]


def test_a_plan_takes_no_default_and_a_refresh_sees_the_one_before_it(bench, export):
    variables = [
        variable("P.WHAT", "default") | {"refresh": ("DW", "select 'n' || #P.N")},
        variable("P.N", kind="N") | {"refresh": ("DW", "select 7")},
    ]
    branches = when("IS NULL", None, says("unset")), otherwise(run("NOTE", "given"))
    noting(export).plan(
        "P", case("c", "P.WHAT", *branches), run("NOTE", refresh=["P.N", "P.WHAT"]), variables=variables
    )
    export.into(bench)
    bench.project.run("P")
    bench.project.run("P", variables={"P_WHAT": "mine"})
    assert log(bench) == ["unset", "n7", "mine", "n7"]


@pytest.mark.parametrize("kind", ["A", "N", "D"])
def test_a_refreshed_null_stays_null_also_in_a_handler(bench, export, kind):
    export.scenario("IS", step("s", "insert into log values (:P.V is null)"), variables=[variable("P.V", kind=kind)])
    work = serial("it", run("IS"), run("GATE"), refresh=["P.V"], exception="E")
    export.scenario("GATE", step("s", "bad sql"))
    variables = [variable("P.V", kind=kind) | {"refresh": ("DW", "select null")}]
    export.plan("P", work, exceptions={"E": [run("IS", "again")]}, variables=variables).into(bench)
    assert bench.project.run("P", variables={"P_V": "20270301"}).step("GATE").status == "error"
    assert log(bench) == ["1", "1"]


def test_later_scenarios_read_what_an_earlier_one_stored(bench, export):
    batch = [variable("P.BATCH", 0, "N", history="L")]
    export.scenario("NEXT", step("s", "select #P.BATCH + 1", StepType="V", VarName="P.BATCH"), variables=batch)
    export.scenario("READ", step("s", note("#P.BATCH")), variables=batch)
    export.scenario("GATE", step("gate", "insert into gate values (1)"))
    nested = serial("a", parallel("b", run("NEXT"))), run("GATE", "off", IndEnabled="0")
    export.plan(
        "P", run("READ"), *nested, run("READ"), run("GATE"), parallel("c", run("READ")), run("NEXT"), run("READ")
    )
    export.into(bench)
    assert (bench.project.run("P").status, log(bench)) == ("error", ["0", "1"])
    bench.query("create table gate (n int)")
    assert (bench.project.restart(1).status, log(bench)) == ("done", ["1", "2"])
    assert (bench.project.run("P").status, log(bench)) == ("done", ["2", "3", "3", "4"])


def test_a_shared_variable_does_not_move_past_a_disabled_reader(bench, export):
    batch = [variable("P.BATCH", 0, "N", history="L")]
    export.scenario("NEXT", step("s", "select #P.BATCH + 1", StepType="V", VarName="P.BATCH"), variables=batch)
    export.scenario("READ", step("s", note("#P.BATCH")), variables=batch)
    export.plan("P", run("READ"), run("READ", "off", IndEnabled="0"), run("NEXT")).into(bench)
    with pytest.raises(RefusedError, match="off is switched off, and shares the kept value of 'P_BATCH' with READ"):
        bench.project.run("P")


def test_a_started_scenario_keeps_its_default_inside_a_plan(bench, export):
    noting(export).scenario("CALL", step("s", tool("OdiStartScen -SCEN_NAME=NOTE")))
    export.plan("P", run("CALL", set={"P.WHAT": "the plan's"})).into(bench)
    assert (bench.project.run("P").status, log(bench)) == ("done", ["default"])


def test_the_default_context_has_no_twin(bench, export):
    noting(export).schema("DW", "jdbc:sqlite:prod.db", context="PROD").plan("P", says("a", ContextCode="GLOBAL"))
    export.into(bench)
    with pytest.raises(InvalidError, match="or give no context"):
        bench.project.run("P", context="GLOBAL")


def test_a_renamed_plan_is_followed(bench, export):
    noting(export).plan("Night Load", says("a")).schedule("Night Load", SType="D").into(bench)
    bench.project.rename_plan("Night_Load", "dw/nightly", bench.project.read_plan("Night_Load").stamp)
    assert Names.of(bench.folder).plan("Night Load") == "dw/nightly"
    again = Export().plan("Night Load", says("b")).into(bench)
    assert ([each.name for each in again.plans], again.unmerged) == (["dw/nightly"], [])
    assert [path.name for path in bench.folder.glob("plans/**/*.yaml")] == ["nightly.yaml"]
    assert (bench.project.run("dw/nightly").status, log(bench)) == ("done", ["b"])


def test_a_step_runs_in_its_own_context(bench, export):
    noting(export).schema("DW", "jdbc:sqlite:prod.db", context="PROD").schema(
        "DW2", "jdbc:sqlite:dw.db", context="TEST"
    )
    export.scenario("MAKE", step("make", "create table log (entry text)"))
    export.plan("P", run("MAKE"), says("prod"), says("global", ContextCode="GLOBAL")).into(bench)
    assert bench.project.run("P", context="PROD").status == "done"
    assert log(bench) == ["global"]
    with pytest.raises(InvalidError, match="TEST_DW_URL"):  # and never the default context's database
        bench.project.run("P", context="TEST")


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        (node("XX", "odd"), "type 'XX'"),
        (serial("odd", RestartType="ZZ"), "restart type 'ZZ'"),
        (serial("odd", ExceptBehavior="Q"), "'Q', is unknown"),
        (case("odd", "P.WHAT", when("LIKE", "x")), "operator 'LIKE'"),
        (serial("odd", set={"P.WHAT": None}), "no known flag"),
        (serial("odd", refresh=["P.WHAT"]), "query was not exported"),
        (serial("odd", run("MOVE", ContextCode="PROD"), run("READ")), "do not share the kept P.MARK"),
        (serial("odd", run("FORK"), run("READ")), "a child session of FORK stores P.MARK"),
        (serial("odd", run("MOVE"), set={"P.MARK": "2"}), "yet the plan OTHER reads it"),
        (run("START"), "Jython"),
        (run("ABSENT"), "in no export so far"),
        (run("SCRIPT"), "Jython"),
    ],
)
def test_a_gap_keeps_the_whole_plan_from_starting(bench, export, odd, reason):
    mark = [variable("P.MARK", "0", history="L")]
    noting(export).scenario("SCRIPT", step("s", jython())).scenario("READ", step("s", note("#P.MARK")), variables=mark)
    export.scenario("MOVE", step("s", StepType="VS", VarName="P.MARK", VarOp="=", VarValue="1"), variables=mark)
    export.scenario("FORK", step("s", tool("OdiStartScen -SCEN_NAME=MOVE -SYNC_MODE=2")))
    export.scenario("START", step("s", tool("OdiStartLoadPlan -LOAD_PLAN_NAME=SECOND"))).plan("OTHER", run("READ"))
    export.plan("SECOND", run("START"), run("SCRIPT"))
    report = export.plan("P", says("first"), odd).into(bench)
    assert {each.name: each.status for each in report.plans}["P"] == "not ready"
    for attempt in (bench.project.run, bench.project.check):
        with pytest.raises(InvalidError, match=rf"^scenarios/\S+\.yaml:\d+: still to do: .*{reason}"):
            attempt("P")
    assert (log(bench), bench.project.runs()) == ([], [])


@pytest.mark.parametrize(
    "start",
    [
        "OdiStartScen -SCEN_NAME=MOVE -SYNC_MODE=2",
        "OdiStartScen -SCEN_NAME=FORK -SYNC_MODE=2",
        "OdiStartLoadPlan -LOAD_PLAN_NAME=OTHER -SYNC=yes",
    ],
)
def test_a_value_that_a_run_and_its_child_both_store_is_reported(bench, export, start):
    mark = [variable("P.MARK", "0", history="L")]
    move = step("move", StepType="VS", VarName="P.MARK", VarOp="=", VarValue="1")
    noting(export).scenario("MOVE", move, variables=mark).plan("OTHER", run("MOVE"))
    export.scenario("FORK", step("s", tool("OdiStartScen -SCEN_NAME=MOVE -SYNC_MODE=2")))
    export.scenario("BOTH", move, step("s", tool(start)), variables=mark).schedule("BOTH", SType="D", IndJobType="S")
    export.plan("P", says("first"), run("BOTH")).plan("APART", run("FORK"))
    plans = {each.name: each for each in export.into(bench).plans}
    assert "both store the kept P.MARK" in str(plans["scheduled/BOTH"].notes)
    assert (plans["P"].status, plans["APART"].status) == ("not ready", "ready")
    with pytest.raises(InvalidError, match=r"both store the kept P\.MARK"):
        bench.project.run("P")
    assert log(bench) == []


def test_later_imports_add_scenarios_versions_and_topology(bench, export):
    Export().plan("P", run("S", version="-1"), run("S", "old")).into(bench)
    for version in ("001", "010", "9"):
        report = Export().scenario("S", step("s", note(version)), version=version).into(bench)
    assert [each.name for each in report.unset] == ["DW_URL"]
    assert export.into(bench).unset == []
    assert statuses(bench.project.run("P")) == {"S": "done", "old": "done"}
    assert log(bench) == ["010", "001"]


def test_names_lead_there_and_back(bench, export):
    noting(export).schema("DW", "jdbc:sqlite:p.db", context="PROD-1").scenario(
        "NOTE", step("s", note(2)), version="002"
    )
    export.plan("Night Load", says("a", LagentName="Etl Agent"), folder="F").plan("night/load", folder="F").into(bench)
    names = Names.of(bench.folder)
    assert (names.plan("Night Load"), names.plan("NIGHT/LOAD"), names.plan("own")) == (
        "F/Night_Load",
        "F/night_load_2",
        "own",
    )
    assert [names.scenario("note", each) for each in ("-1", "001", "003")] == ["NOTE_002", "NOTE_001", "NOTE#003"]
    assert [names.context(each) for each in ("global", "PROD-1")] == [None, "PROD_1"]
    assert [names.variable(each) for each in ("P.WHAT", "#p.what", "WHAT")] == ["P_WHAT"] * 3
    assert (names.odi_plan("F/Night_Load"), names.odi_scenario("NOTE_002")) == ("Night Load", ("NOTE", "002"))
    assert (names.odi_context(None), names.odi_context("PROD_1")) == ("GLOBAL", "PROD-1")


@pytest.mark.parametrize(
    ("fields", "written"),
    [
        ({"SType": "D", "SHour": 2, "SMinute": 30, "ContextCode": "GLOBAL"}, {"daily": "02:30"}),
        ({"SType": "D", "SSecond": 5, "StatPlan": "D"}, {"daily": "00:00:05", "active": False}),
        (
            {"SType": "H", "SMinute": 15, "RDeadline": 2, "RDeadlineUnit": "H"},
            {"hourly": {"minute": 15}, "stop_after": "2h"},
        ),
        (
            {"SType": "O", "variables": {"P.WHAT": "x"}, "LagentName": "A"},
            {"on_startup": True, "agent": "A", "variables": {"P_WHAT": "x"}},
        ),
        ({"SType": "M", "SMonthDay": "15", "ContextCode": "PROD"}, {"monthly": 15, "at": "00:00", "context": "PROD"}),
        ({"SType": "W", "SWeekDay": "1,2"}, {"weekly": ["sun", "mon"], "at": "00:00", "active": False}),
        ({"SType": "Y", "SMonth": 12, "SDay": 31}, {"yearly": "12-31", "at": "00:00", "active": False}),
        ({"SType": "S", "SYear": 2040, "SMonth": 3, "SDay": 1}, {"once": "2040-03-01 00:00", "active": False}),
        (
            {"SType": "D", "RTime": 3, "RDurInterval": 5, "RIntervalUnit": "M"},
            {"daily": "00:00", "repeat": {"count": 3, "interval": "5m"}, "active": False},
        ),
        ({"SType": "D", "SExcDayWeek": "7"}, {"daily": "00:00", "active": False}),
        (
            {
                "SType": "H",
                "StatPlan": "I",
                "SBeginDate": "2027-01-01 00:00:00.0",
                "SBeginHour": "1970-01-01 08:00:00.0",
            },
            {"hourly": {"minute": 0}, "from": "2027-01-01 00:00:00", "between": ["08:00:00", "23:59:59"]},
        ),
    ],
)
def test_schedules(bench, export, fields, written):
    noting(export).plan("P", says("a")).schedule("P", **fields)
    report = export.schedule("NOTE", **fields, IndJobType="S", ScenVersion="-1").into(bench)
    for name in ("P", "scheduled/NOTE"):
        assert yaml.safe_load((bench.folder / f"plans/{name}.yaml").read_text())["schedules"] == [
            written | {"missed": "skip"}
        ]
    assert bool(report.plans[0].notes) == ("active" in written and "StatPlan" not in fields)
    bench.project.check()


def test_an_unknown_schedule_is_reported(bench, export):
    [note_] = export.plan("P").schedule("P", SType="N", SWeekDay="2").into(bench).plans[0].notes
    assert "was not translated" in note_
    assert "SType=N" in (bench.folder / "plans/P.yaml").read_text()
