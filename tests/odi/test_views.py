"""The views that bear the names of ODI's tables."""

import pytest
from odi.exports import case, otherwise, parallel, run, serial, step, variable, when
from odi.invoking import rows

COLUMNS = {
    "SNP_LP_INST": "I_LP_INST I_LOAD_PLAN LOAD_PLAN_NAME GLOBAL_ID",
    "SNP_LPI_RUN": "I_LP_INST NB_RUN LOAD_PLAN_NAME STATUS START_DATE END_DATE DURATION ERROR_MESSAGE RETURN_CODE "
    "CONTEXT_CODE AGENT_NAME USER_NAME",
    "SNP_LPI_STEP": "I_LP_INST I_LP_STEP PAR_I_LP_STEP LP_STEP_NAME LP_STEP_TYPE STEP_ORDER IND_ENABLED SCEN_NAME "
    "SCEN_VERSION RESTART_TYPE EXCEPT_BEHAVIOR STEP_PRIORITY STEP_TIMEOUT MAX_PAR_ERROR SESS_KEYWORDS VAR_NAME VAR_OP "
    "VAR_VALUE VAR_LONG_VALUE",
    "SNP_LPI_STEP_LOG": "I_LP_INST NB_RUN I_LP_STEP STATUS START_DATE END_DATE SESS_NO RETURN_CODE ERROR_MESSAGE "
    "I_TXT_MESS SESS_KEYWORDS NB_ROW NB_INS NB_UPD NB_DEL NB_ERR",
    "SNP_SESSION": "SESS_NO SESS_NAME SCEN_NAME SCEN_VERSION PARENT_SESS_NO SESS_STATUS SESS_BEG SESS_END SESS_DUR "
    "SESS_RC ERROR_MESSAGE NB_ROW NB_INS NB_UPD NB_DEL SB_NO NB_ERR CONTEXT_CODE AGENT_NAME USER_NAME",
}
LOG = """
select s.lp_step_name, l.status, l.return_code, l.nb_ins, e.scen_name, e.sess_status
from snp_lpi_run r
join snp_lpi_step_log l on l.i_lp_inst = r.i_lp_inst and l.nb_run = r.nb_run
join snp_lpi_step s on s.i_lp_inst = l.i_lp_inst and s.i_lp_step = l.i_lp_step
left join snp_session e on e.sess_no = l.sess_no
where r.load_plan_name = 'Night Load' and r.context_code = 'GLOBAL' and r.nb_run = {} and s.lp_step_type = 'RS'
order by l.i_lp_step
"""


@pytest.fixture(params=["sqlite", "postgresql"])
def either(request, bench):
    if request.param == "postgresql":
        bench.write("loadplan.yaml", f"name: dw\nrepository: {request.getfixturevalue('postgresql').new_database()}")
    return bench


def test_an_imported_plan_reads_as_in_odi_however_it_was_started(either, export):
    export.scenario("Fill it", step("s", "insert into log values ('a'), ('b')"), folder="EDW")
    export.scenario("LATE", step("s", "insert into late values (1)"), version="002")
    export.plan(
        "Night Load",
        serial("Serial", run("Fill it", StepPriority=3, SessKeywords="a,b"), run("Fill it", "off", IndEnabled="0")),
        parallel("Serial", run("LATE", "tolerated", "002", ExceptBehavior="I"), MaxParError=2, StepTimeout=90),
        case(
            "which", "DW.N", when(">=", "2"), otherwise(run("LATE", "late", "002", exception="alert", RestartType="RT"))
        ),
        run("Fill it", "last"),
        exceptions={"alert": [run("Fill it", "page")]},
        variables=[variable("DW.N", kind="N")],
        folder="EDW",
    ).into(either)
    assert either.project.run("EDW/Night_Load", variables={"DW_N": 1}).status == "error"
    either.query("create table late (n int)")
    either.project.restart(1)

    for view, columns in COLUMNS.items():
        assert either.project.sql(f"select {', '.join(columns.split())} from {view}")
    runs = "select nb_run, status, return_code, duration >= 0, error_message like '%late%' from snp_lpi_run order by 1"
    assert rows(either, runs) == [(1, "E", "FAILED", True, True), (2, "D", "0", True, None)]
    assert rows(either, LOG.format(1)) == [
        ("Fill it", "D", "0", 2, "Fill it", "D"),
        ("tolerated", "M", "FAILED", None, "LATE", "E"),
        ("late", "E", "FAILED", None, "LATE", "E"),
        ("last", "W", None, None, None, None),
        ("page", "D", "0", 2, "Fill it", "D"),
    ]
    assert [row[1] for row in rows(either, LOG.format(2))] == ["A", "A", "D", "D"]
    assert rows(either, "select sum(nb_ins) from snp_lpi_step_log") == [(len(either.query("select * from log")) + 1,)]
    columns = "lp_step_name, lp_step_type, step_order, restart_type, except_behavior, ind_enabled, scen_version"
    assert rows(either, f"select {columns} from snp_lpi_step order by i_lp_step") == [
        ("root_step", "SE", 0, "SF", "R", "1", None),
        ("Serial", "SE", 0, "SF", "R", "1", None),
        ("Fill it", "RS", 0, "RN", "R", "1", "001"),
        ("off", "RS", 1, "RN", "R", "0", "001"),
        ("Serial", "PA", 1, "PA", "R", "1", None),
        ("tolerated", "RS", 0, "RN", "I", "1", "002"),
        ("which", "CS", 2, None, "R", "1", None),
        (">= 2", "CW", 0, None, "R", "1", None),
        ("else", "CE", 1, None, "R", "1", None),
        ("late", "RS", 0, "RT", "R", "1", "002"),
        ("last", "RS", 3, "RN", "R", "1", "001"),
        ("alert", "EX", 0, None, "R", "1", None),
        ("page", "RS", 0, "RN", "R", "1", "001"),
    ]
    stated = "step_priority", "step_timeout", "max_par_error", "sess_keywords", "var_name", "var_op", "var_value"
    assert rows(either, f"select {', '.join(f'max({column})' for column in stated)} from snp_lpi_step") == [
        (3, 90, 2, "a,b", "DW.N", ">=", "2")
    ]
    children = "select c.lp_step_name from snp_lp_step c join snp_lp_step p on p.i_lp_step = c.par_i_lp_step"
    assert rows(either, f"{children} where p.lp_step_type = 'CE'") == [("late",)]


def test_a_step_keeps_its_number_through_edits_and_purges(either):
    long = "".join(map(chr, range(0x20000, 0x20000 + 499)))
    either.run(f"steps: [{{name: a, shell: 'true'}}, {{name: {long}, shell: 'true'}}]")
    before = dict(rows(either, "select lp_step_name, i_lp_step from snp_lp_step"))
    either.plan("steps: [{name: a, shell: 'true'}]", "other")
    either.project.run("other")
    for _ in range(5):
        either.run("steps: [{name: new, serial: []}, {name: a, serial: []}]")
    assert either.project.purge(days=0).removed == [1]
    steps = "select lp_step_name, i_lp_step from snp_lp_step where i_load_plan = {} order by step_order, i_lp_step"
    after = dict(rows(either, steps.format(before["root_step"])))
    assert (list(after), after["a"]) == (["root_step", "new", "a"], before["a"])
    assert rows(either, "select count(*), count(distinct i_lp_step) from snp_lp_step") == [(5, 5)]
    assert rows(either, "select count(*) from lp_outlines") == [(5,)]
