"""Imported scenarios do what ODI's do, or say that they cannot. All exports here are synthetic."""

import socketserver
import threading
from email import message_from_bytes

import pytest
from odi.exports import Export, jython, run, step, task, tool, variable
from odi.test_plans import log, note

LAYOUT = (
    'select F.ID ID, F.NAME LABEL, F.DAY DAY from <?=odiRef.getObjectName("L", "in.txt", "FILES", "D")?> F\n'
    '/*$$SNPS_START_KEYSNP$CRDWG_TABLESNP$CRLOAD_FILE=<?=snpRef.getObjectName("L", "in.txt", "D") ?>SNP$CR{}'
    "SNP$CRFILE_SEP_LINE=0x000D0x000ASNP$CRFILE_FIRST_ROW=1SNP$CRFILE_DEC_SEP=,"
    "SNP$CRSNP$CRDWG_COLSNP$CRCOL_NAME=IDSNP$CRTYPE_NAME=NUMERICSNP$CRORDER=1SNP$CRLINE_OFFSET=1SNP$CRLENGTH=4"
    "SNP$CRSNP$CRDWG_COLSNP$CRCOL_NAME=NAMESNP$CRTYPE_NAME=STRINGSNP$CRORDER=3SNP$CRLINE_OFFSET=5SNP$CRLENGTH=3"
    "SNP$CRSNP$CRDWG_COLSNP$CRCOL_NAME=DAYSNP$CRTYPE_NAME=DATESNP$CRFORMAT=dd/MM/yyyySNP$CRORDER=4"
    "SNP$CRLINE_OFFSET=8SNP$CRLENGTH=10SNP$CR$$SNPS_END_KEY*/"
)


def ran(bench, export, *steps, given=None, **options):
    report = export.scenario("S", *steps, **options).into(bench)
    assert [gap for each in report.scenarios for gap in each.gaps] == []
    return bench.project.run("S_001", variables=given or {}, fresh=True)


@pytest.mark.parametrize("release", [10, 12])
def test_tasks_run_in_order_and_errors_are_ignored(bench, export, release):
    export.release = release
    tasks = task("drop table absent", IndErr="1"), note("Zoë  1"), task(None), note(2), note(3)
    assert ran(bench, export, step("s", *tasks)).status == "warning"
    assert log(bench) == ["Zoë  1", "2", "3"]


def test_a_session_takes_the_status_of_its_last_step(bench, export):
    steps = step("try", "bad sql", ko="mend"), step("next", note("next"), ok="end"), step("mend", note("mend"))
    assert ran(bench, export, *steps).status == "warning"
    assert log(bench) == ["mend"]


def test_a_retry_repeats_the_whole_step(bench, export):
    third = "insert into log select iif(count(*) < 3, json('not yet'), 'ok') from log"
    assert ran(bench, export, step("s", note("try"), third, KoRetry=2)).status == "done"
    assert log(bench) == ["try", "try", "try", "ok"]


@pytest.mark.parametrize(("way_out", "status"), [("done", "done"), (None, "error")])
def test_variable_steps_and_a_loop(bench, export, way_out, status):
    def on(kind, name, **fields):
        return {"StepType": kind, "VarName": name} | fields

    steps = (
        step("declare", **on("VD", "P.N")),
        step("most", "select 2 + 3", **on("V", "P.MOST")),
        step("start", **on("VS", "P.N", VarOp="=", VarLongValue="1")),
        step("work", note("#N")),
        step("next", **on("VS", "P.N", VarOp="+", VarIncr=2)),
        step("more", **on("VE", "P.N", VarOp="<=", VarValue="#P.MOST"), ok="work", ko=way_out),
        step("done", note("done")),
    )
    assert ran(bench, export, *steps, variables=[variable(f"P.{n}", kind="N") for n in ("N", "MOST")]).status == status
    assert log(bench) == ["1", "3", "5", *filter(None, [way_out])]


def test_tasks_of_one_transaction_commit_together(bench, export):
    held = {"DefConnectId": "1", "DefIndCommit": "0"}
    tasks = [task(note("a") + " -- a comment", **held), task("insert into gate values (1)", **held)]
    commit = task("/*commit*/", DefConnectId="1", DefIndCommit="1")
    assert ran(bench, export, step("s", note("alone"), *tasks, commit, note("after"))).status == "error"
    assert log(bench) == ["alone"]
    bench.query("create table gate (n int)")
    assert bench.project.restart(1).status == "done"
    assert log(bench) == ["alone", "a", "after"]


def test_values_stay_data(bench, export):
    bench.query("create table t_eu (entry text)")
    variables = [
        variable("P.TEXT"),
        variable("P.REGION", "EU"),
        variable("P.ID", "5"),
        variable("P.DAY", "2027-03-01 02:00:00.0", "D"),
    ]
    tasks = (
        'insert into <?=odiRef.getObjectName("L", "t_#P.REGION", "DW", "D")?> values (:P.TEXT) -- #P.TEXT',
        "insert into log select entry || '|#TEXT|:TEXT|${x}|#other|' || (10-#P.ID) from t_#P.REGION",
        note('#P.DAY <?=snpRef.getSession("SESS_NAME")?>'),
        note('<?=odiRef.getSession("SESS_NO")?> <?=odiRef.getContext("CTX_CODE")?>'),
    )
    given = {"P_TEXT": "'); drop table log; --", "P_ID": "-1"}
    assert ran(bench, export, step("s", *tasks), variables=variables, given=given).status == "done"
    assert log(bench) == [
        f"{given['P_TEXT']}|{given['P_TEXT']}|:TEXT|${{x}}|#other|11",
        "2027-03-01 02:00:00.000000 S",
        "1 GLOBAL",
    ]
    for name, value in (("P_REGION", "eu; drop table log"), ("P_ID", "1 or 1")):
        assert name in bench.project.run("S_001", variables=given | {name: value}).error


def test_on_postgresql_with_a_source_a_sequence_and_a_work_table(bench, postgresql, monkeypatch):
    bench.url, bench.dialect = postgresql.new_database(), "postgresql"
    bench.query("create schema work", "create sequence ids start 7", "create table t (id int, name text)")
    monkeypatch.setenv("DW_GLOBAL_PASSWORD", "unused")
    jdbc = "jdbc:" + bench.url.replace("postgres@", "")
    export = Export().schema("SRC", "jdbc:sqlite:src.db")
    export.schema(
        "DW",
        jdbc,
        "public",
        user="postgres",
        WschemaName="work",
        ColPrfTab="c$_",
        LocSeqPattern="nextval('%SCHEMA.%OBJECT')",
    )
    work = '<?= odiRef.getObjectName("L", "%COL_PRF0T", "W") ?>'
    tasks = (
        f'create table {work} (name text <?=odiRef.getInfo("DEST_DDL_NULL")?>)',
        task(
            f'insert into {work} values (<?=":"+"NAME"?> || \'-#n\'::text)',
            source=("SRC", "select 'O''Neil' name, 1 n"),
        ),
        f"insert into t select :P.IDS_NEXTVAL, name from {work}",
    )
    sequences = [{"SeqName": "P.IDS", "DbSeqName": "ids", "IndStd": "2", "LschemaName": "DW"}]
    assert ran(bench, export, step("s", *tasks), sequences=sequences).status == "done"
    assert bench.query("select t.*, w.name from t, work.c$_0t w") == [(7, "O'Neil-1", "O'Neil-1")]


@pytest.mark.parametrize(
    ("layout", "content"),
    [
        (
            'FILE_FORMAT=DSNP$CRFILE_SEP_FIELD=0x003bSNP$CRFILE_ENC_FIELD="',
            'head\r\n1,5;x;"é;b";31/01/2027\r\n2;x;;\r\n',
        ),
        ("FILE_FORMAT=F", "head\r\n 1,5é;b31/01/2027\r\n2\r\n"),
    ],
)
def test_file_sources(bench, export, layout, content):
    bench.write("inbox/in.txt", content.encode("latin-1"))
    bench.query("create table t (id, label, day)")
    export.schema("FILES", "jdbc:snps:dbfile", "inbox", LocObjPattern="%SCHEMA/%OBJECT")
    load = task("insert into t values (:ID, :LABEL, :DAY)", source=("FILES", LAYOUT.format(layout)))
    assert ran(bench, export, step("s", load)).status == "done"
    assert bench.query("select * from t") == [(1.5, "é;b", "2027-01-31 00:00:00"), (2, None, None)]


def test_a_started_scenario_has_values_of_its_own(bench, export):
    variables = [variable("P.A", "a"), variable("P.B", "b")]
    setting = {"StepType": "VS", "VarName": "P.B", "VarOp": "="}
    export.scenario(
        "CHILD", step("note", note("#P.A #P.B")), step("set", **setting, VarValue="child"), variables=variables
    )
    steps = (
        step("set", **setting, VarValue="parent"),
        step("once", tool('OdiStartScen -SCEN_NAME=CHILD -SCEN_VERSION=-1 "-P.A=from #P.B" -ODI_PASS=hunter2')),
        step(
            "each",
            tool("OdiStartScen -SCEN_NAME=CHILD -SCEN_VERSION=001 -P.A=#n", source=("DW", "select 1 n union select 2")),
        ),
        step("note", note("#P.B")),
    )
    assert ran(bench, export, *steps, variables=variables).status == "done"
    assert log(bench) == ["from parent b", "1 b", "2 b", "parent"]


def test_a_name_without_a_location_is_in_the_data_schema(bench, export):
    export.schema("OTHER", "jdbc:sqlite:dw.db", WschemaName="temp")
    tasks = (
        task('create table <?=odiRef.getObjectName("log", "W")?> (entry text)', "OTHER"),
        task("""insert into <?=odiRef.getObjectName("log")?> values ('data')""", "OTHER"),
    )
    assert (ran(bench, export, step("s", *tasks)).status, log(bench)) == ("done", ["data"])


def test_a_column_of_select_star_is_pasted(bench, export):
    bench.query("create table people as select 'Ada' as who")
    assert ran(bench, export, step("s", task(note("#WHO"), source=("DW", "select * from people")))).status == "done"
    assert log(bench) == ["Ada"]


def test_children_run_side_by_side_and_are_waited_for(bench, export):
    batch = variable("P.BATCH", "old", history="L")
    meet = tool("OdiOSCommand\ntouch #P.N.here; until [ -f 1.here -a -f 2.here ]; do sleep 0.05; done")
    export.scenario("CHILD", step("s", meet, note("#P.N #P.BATCH")), variables=[variable("P.N"), batch])
    fan = tool("OdiStartScen -SCEN_NAME=CHILD -SYNC_MODE=2 -P.N=#n", source=("DW", "select 1 n union select 2"))
    steps = (
        step("batch", StepType="VS", VarName="P.BATCH", VarOp="=", VarValue="new one"),
        step("fan", fan),
        step("wait", tool("OdiWaitForChildSession -POLL_INT=1 -MAX_CHILD_ERROR=1")),
        step("after", note("after")),
    )
    assert ran(bench, export, *steps, variables=[batch]).status == "done"
    assert log(bench) in (["1 new one", "2 new one", "after"], ["2 new one", "1 new one", "after"])


@pytest.mark.parametrize(("most", "status"), [("ALL", "done"), ("1", "error")])
def test_a_wait_counts_failed_children_also_after_a_restart(bench, export, most, status):
    export.scenario("GOOD", step("s", note("good"))).scenario("BAD", step("s", "insert into gate values (1)"))
    starts = [step(name, tool(f"OdiStartScen -SCEN_NAME={name} -SYNC_MODE=2")) for name in ("BAD", "GOOD")]
    export.scenario("S", *starts, step("wait", tool(f"OdiWaitForChildSession -MAX_CHILD_ERROR={most}")))
    export.plan("P", run("S", RestartType="RS")).into(bench)
    assert bench.project.run("P").status == status
    if status == "error":
        assert "1 of 2 child sessions failed. See instance 2." in bench.project.restart(1).error
        bench.query("create table gate (n int)")
        assert [bench.project.restart(each).status for each in (2, 1)] == ["done", "done"]
    assert log(bench) == ["good"]


@pytest.mark.parametrize(
    "code",
    [
        'dbPassword = "hunter2"',
        "source.setPassword('hunter2')",
        "ftp.login('etl', 'hunter2')",
        'zxJDBC.connect(url, "etl", "hunter2", driver)',
        "select dblink_connect('host=db user=etl password=hunter2')",
    ],
)
def test_more_spellings_of_a_password(bench, export, code):
    variables = [variable(name, "hunter2") for name in ("P.DBPWD", "P.FTPPASS", "P.API_KEY")]
    export.scenario("S", step("s", task(code) if "select" in code else jython(code)), variables=variables).into(bench)
    assert [p for p in bench.folder.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()] == []


def test_commands_files_and_a_started_plan(bench, export, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    bench.write("inbox/A.TXT", "a")
    export.scenario("NOTE", step("s", note("#P.V")), variables=[variable("P.V")]).plan("Other Plan", run("NOTE"))
    tasks = (
        tool('OdiMkDir "-DIR=out dir"'),
        tool('OdiFileWait -DIR=inbox -PATTERN=*.txt -ACTION=MOVE "-TODIR=out dir"'),
        tool("OdiFileWait -DIR=inbox -PATTERN=* -TIMEOUT=1"),
        tool('OdiOSCommand "-WORKING_DIR=out dir" -OUT_FILE=trace\nfalse\ncat A.TXT; echo #P.V "#P.V" \'it is #P.V\''),
        tool('OdiStartLoadPlan "-LOAD_PLAN_NAME=Other Plan" -SYNC=yes -P.V=#P.V'),
        tool("OdiFileWait -DIR=inbox -PATTERN=* -TIMEOUT=1 -NOFILE_ERROR=yes", name="strict"),
    )
    value = "$(touch owned) '\""
    report = ran(bench, export, step("s", *tasks), variables=[variable("P.V")], given={"P_V": value})
    assert "0 files matched" in report.error
    assert bench.lines() == [f"a{value} {value} it is {value}"]
    assert log(bench) == [value]


def test_mail(bench, export):
    received = []

    class Mailbox(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 hello\r\n")
            for line in self.rfile:
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    received.append(message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n"))))
                self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Mailbox) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        mail = f"OdiSendMail -MAILHOST=127.0.0.1 -PORT={server.server_address[1]} -FROM=etl@example.org"
        mail += ' -TO=ops@example.org "-SUBJECT=Load #P.V"\nIt cost $5.\n#P.V'
        report = ran(bench, export, step("s", tool(mail)), variables=[variable("P.V")], given={"P_V": "x\nBcc: y"})
    assert report.status == "done"
    assert [(each["Subject"], each["Bcc"], each.get_payload().split()[:3]) for each in received] == [
        ("Load x Bcc: y", None, ["It", "cost", "$5."])
    ]


OPEN = {"DefConnectId": "1", "DefIndCommit": "0"}


@pytest.mark.parametrize(
    ("tasks", "reason"),
    [
        ([jython()], "Jython"),
        ([task("x", DefIndEnc="1")], "encrypted"),
        ([task("x", ExeChannel="Q")], "channel 'Q'"),
        ([task("select 1", DefIsolLevel="S")], "isolation"),
        (["delete from log where #P.FILTER"], "as SQL text"),
        (["delete from log where entry = #P.FILTER"], "as SQL text"),
        (["delete from log where entry in (#P.EMPTY)"], "as SQL text"),
        (["select /*+ parallel(#P.EMPTY) */ 1"], "hint"),
        (["select '#P.ABSENT'"], "no variable"),
        (["select :P.ABSENT"], "no variable"),
        (["select :P.COUNTER_NEXTVAL"], "counted by ODI"),
        (["select :P.ABSENT_NEXTVAL"], "does not say what the sequence"),
        (["select <? if (true) { ?> 1 <? } ?>"], "Java"),
        (['select <@=odiRef.getPrevStepLog("STATUS")@>'], "getPrevStepLog"),
        ([".read /etc/passwd"], "client's command"),
        ([task(note(1), **OPEN), note(2), task("", DefConnectId="1", DefIndCommit="1")], "stays open"),
        ([task(note(1), **OPEN), task(note(2), IndErr="1", **OPEN)], "ignores errors"),
        (
            [
                task(
                    "insert into log values (:ID)",
                    source=("DW", LAYOUT.format("FILE_FORMAT=F").replace(" F\n", " F where ID > 1")),
                )
            ],
            "filters",
        ),
        ([tool("OdiStartScen -SCEN_NAME=X -SYNC_MODE=3")], "unknown SYNC_MODE"),
        ([tool("OdiWaitForChildSession -SESSION_KEYWORDS=a")], "some sessions only"),
        (["delete from log where entry in ('#P.LIST')"], "holds quotes"),
        (["delete from log where entry = 20#P.EMPTY"], "digits of a number"),
        (["delete from log where entry = #P.EMPTY#P.EMPTY"], "digits of a number"),
        (['select * from snp_session where sess_no = <?=odiRef.getSession("SESS_NO")?>'], "ODI's repository"),
        ([tool("OdiStartScen -SCEN_NAME=#P.EMPTY")], "a variable chooses"),
        ([tool("OdiStartLoadPlan -LOAD_PLAN_NAME=X")], "not imported"),
        ([tool("OdiFileWait -DIR=a -PATTERN=b -ACTION=ZIP")], "value for ACTION"),
        ([tool("OdiZip -DIR=a")], "OdiZip has no counterpart"),
        ([tool("OdiOSCommand\n#P.EMPTY now")], "as the command"),
        ([tool("OdiOSCommand\nsh -c 'echo #P.EMPTY'")], "another program parses"),
        ([tool("OdiOSCommand\ncmd /c dir")], "Windows"),
    ],
)
def test_what_cannot_be_translated_is_a_gap(bench, export, tasks, reason):
    variables = [variable("P.FILTER", "a = 1"), variable("P.EMPTY"), variable("P.LIST", "a','b")]
    sequences = [{"SeqName": "P.COUNTER", "IndStd": "1"}]
    export.scenario("S", step("s", note("first"), *tasks), variables=variables, sequences=sequences)
    [scenario] = export.into(bench).scenarios
    assert (scenario.status, reason in scenario.gaps[0].message) == ("not ready", True)
    assert 1 <= scenario.tasks_ready < scenario.tasks
    lines = (bench.folder / scenario.gaps[0].file).read_text().splitlines()
    assert "todo:" in lines[scenario.gaps[0].line - 1]


def test_scenarios_that_start_each_other_are_not_ready(bench, export):
    for name, other in ("AB", "BA"):
        export.scenario(name, step("s", tool(f"OdiStartScen -SCEN_NAME={other}")))
    assert ["runs itself" in each.gaps[0].message for each in export.into(bench).scenarios] == [True, True]


def test_scenarios_that_disagree_on_a_default(bench, export):
    for name in "AB":
        export.scenario(name, step("s", note("#P.V")), variables=[variable("P.V", name)])
    assert [each.status for each in export.into(bench).scenarios] == ["ready", "not ready"]
