"""A fire time's way to an instance, with a clock that the test sets."""

import time

import pytest
from support.workbench import Workbench, gate, until

from loadplan import InvalidError, Project, RefusedError

TRACE = "steps: [{name: load, shell: 'echo $load_date >> trace'}]\n"
FRAGILE = """steps:
  - {name: first, shell: 'echo first $load_date >> trace'}
  - {name: second, shell: 'test ! -e broken; echo second $load_date >> trace'}
"""


def daily(more="", at="02:30"):
    return f"schedules: [{{daily: '{at}', timezone: UTC, {more}}}]\n"


def test_it_starts_once_with_the_local_date_and_its_own_values(shared, bench, driver, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2")
    bench.configure("name: shop\ncontexts: {prod: {}}\nvariables: {region: {default: EU}, key: {secret: true}}")
    bench.plan("""
        steps: [{name: load, shell: 'echo $load_date $context $region $key >> trace'}]
        schedules: [{daily: 1:30, timezone: Asia/Tokyo, context: prod, variables: {region: US, key: "${env.KEY}"}}]
    """)
    driver.start("2040-03-01 12:00")
    driver.start()
    assert driver.settle() == []
    driver.go_to("2040-03-01 16:30")
    assert driver.settle() == [("2040-03-02", "done")]
    assert bench.lines() == ["2040-03-02 prod US hunter2"]
    assert [(run.instance, run.started_by) for run in bench.project.runs()] == [(1, "scheduler")]
    assert bench.project.schedules().schedules[0].last == bench.project.fire_of(1)


@pytest.mark.parametrize(
    ("more", "states", "alerts"),
    [
        ("", "missed missed done", ["missed"]),
        ("missed: skip", "missed missed missed", ["missed"]),
        ("missed: all", "done done done", []),
        ("deadline: '06:00'", "missed missed missed", ["missed", "late"]),
    ],
)
def test_missed_fire_times(bench, driver, more, states, alerts):
    bench.plan(TRACE + daily(more))
    driver.start("2040-03-01 12:00")
    driver.stop()
    driver.start("2040-03-04 12:00")
    fires = driver.settle()
    assert fires == list(zip(["2040-03-02", "2040-03-03", "2040-03-04"], states.split(), strict=True))
    assert bench.lines() == [day for day, state in fires if state == "done"]
    assert driver.alerts() == alerts


def test_a_long_absence_is_bounded(bench, driver):
    bench.plan(TRACE + "schedules: [{every: 1s, missed: skip, until: 2040-06-01}]")
    driver.start("2040-03-01 12:00")
    driver.stop()
    driver.start("2041-03-01 12:00")
    assert len(driver.settle()) <= 1000
    assert driver.alerts() == ["missed"]
    assert "the oldest are dropped" in bench.project.alerts()[0].body


def test_editing_and_enabling_start_no_past_run(bench, driver):
    bench.plan(TRACE + daily("active: false"))
    driver.start("2040-03-01 00:00")
    driver.go_to("2040-03-01 12:00")
    bench.cli("enable", "p", "--schedule", 1)
    assert driver.settle() == []
    bench.plan(TRACE + daily("active: false", at="11:00"))
    driver.go_to("2040-03-01 12:01")
    driver.go_to("2040-03-02 11:00")
    assert driver.settle() == [("2040-03-02", "done")]
    driver.stop()
    for switch in (bench.project.disable, bench.project.enable):
        switch("p")
    driver.start("2040-03-09 12:00")
    bench.project.disable("p", schedule=1)
    driver.go_to("2040-03-10 11:00")
    assert driver.settle() == [("2040-03-02", "done")]
    assert driver.alerts() == []
    audit = bench.project.sql("select action, step from v_audit where step like 'schedule%' order by action_time")
    assert [tuple(row.values()) for row in audit] == [("enable", "schedule 1"), ("disable", "schedule 1")]


def test_a_switch_follows_its_schedule(bench):
    def active_after(*schedules):
        bench.plan(f"steps: []\nschedules: [{', '.join(schedules)}]")
        return [each.active for each in bench.project.schedules().schedules]

    early, late = "{daily: '2:00'}", "{daily: '14:00'}"
    active_after(early, late)
    Project(bench.folder, actor="ada").disable("p", schedule=2)
    assert bench.project.schedules().schedules[1].switched_by == "ada"
    assert active_after(late, early) == [False, True]
    assert active_after("{daily: '9:00'}", early, "{daily: 2pm, attempts: 2}") == [True, True, False]
    assert active_after("{daily: '15:00'}", early) == [False, True]
    assert active_after(early) == [True]
    with pytest.raises(InvalidError, match="has no schedule 2"):
        bench.project.enable("p", schedule=2)


def test_a_switch_goes_with_its_schedule_but_not_for_a_scheduler_that_has_other_files(shared, bench, driver, tmp_path):
    bench.plan(TRACE + daily())
    bench.project.disable("p", schedule=1)
    with Workbench(tmp_path / "older") as older:
        older.configure("name: shop")
        older.plan(TRACE)
        driver.start("2040-03-01 00:00", project=older.project)
    assert not bench.project.schedules().schedules[0].active
    driver.start()
    bench.plan(TRACE)
    driver.go_to("2040-03-01 00:01")
    bench.plan(TRACE + daily(at="9:00"))
    assert bench.project.schedules().schedules[0].active


def test_a_broken_plan_is_reported_and_stops_no_other(bench, driver):
    bench.plan(TRACE + daily())
    bench.plan(TRACE + daily(), "q")
    bench.plan("steps: [{run: nothing}]\n" + daily(), "r")
    driver.start("2040-03-01 00:00")
    bench.plan("steps: [\n" + daily(), "q")
    driver.go_to("2040-03-01 02:30")
    driver.settle()
    driver.go_to("2040-03-01 02:31")
    assert {(fire.plan, fire.state) for fire in bench.project.fires()} == {("p", "done"), ("r", "refused")}
    assert sorted((alert.plan, alert.kind) for alert in bench.project.alerts()) == [("q", "refused"), ("r", "refused")]
    assert [each.plan for each in bench.project.schedules().broken] == ["q"]
    bench.plan(TRACE + daily(), "q")
    driver.go_to("2040-03-01 08:00")
    driver.settle()
    assert bench.project.fires("q")[0].state == "done"


def test_a_broken_project_file_is_survived(bench, driver):
    bench.plan(TRACE + daily())
    driver.start("2040-03-01 00:00")
    bench.configure("name: [")
    driver.go_to("2040-03-01 02:30")
    driver.until(lambda: not driver.schedulers[0]._board.fires.open())
    bench.configure("")
    driver.go_to("2040-03-02 02:30")
    assert driver.settle() == [("2040-03-01", "refused"), ("2040-03-02", "done")]


@pytest.fixture
def failed(bench, driver):
    """Last night's load did half of its work."""

    def fail(more=""):
        bench.plan(FRAGILE + daily() + more)
        bench.write("broken", "")
        driver.start("2040-03-01 00:00")
        driver.go_to("2040-03-01 02:30")
        assert driver.settle() == [("2040-03-01", "failed")]
        bench.write("trace", "")

    return fail


@pytest.mark.parametrize(
    ("more", "state", "trace"),
    [
        ("", "done", ["second 2040-03-01", "first 2040-03-02", "second 2040-03-02"]),
        ("unfinished: ignore", "done", ["first 2040-03-02", "second 2040-03-02"]),
        ("unfinished: refuse", "refused", []),
    ],
)
def test_unfinished_work_goes_first(bench, driver, failed, more, state, trace):
    failed(more)
    (bench.folder / "broken").unlink()
    driver.go_to("2040-03-02 02:30")
    assert driver.settle()[1] == ("2040-03-02", state)
    assert bench.lines() == trace


@pytest.mark.parametrize(
    ("more", "state", "days", "unfinished"),
    [
        ("", "done", ["2040-03-01", "2040-03-02"], []),
        ("unfinished: refuse", "refused", [], [1]),
    ],
)
def test_a_date_that_failed_in_its_first_step_is_not_abandoned(on, driver, more, state, days, unfinished):
    bench = on("sqlite")
    bench.query("create table fact (day text)")
    load = "insert into fact select day from src where day = ${load_date}"
    bench.plan(f"steps: [{{name: load, sql: '{load}'}}]\n" + daily() + more)
    driver.start("2040-03-01 00:00")
    driver.go_to("2040-03-01 02:30")
    assert driver.settle() == [("2040-03-01", "failed")]
    bench.query("create table src as select '2040-03-01' as day union all select '2040-03-02'")
    driver.go_to("2040-03-02 02:30")
    assert (driver.settle()[1], bench.column("select day from fact")) == (("2040-03-02", state), days)
    assert [each.run.instance for each in bench.project.overview().failed] == unfinished


def test_an_abandoned_instance_is_not_tried_again_nor_late_nor_resumed(bench, driver):
    bench.plan(FRAGILE + daily("attempts: 2, delay: 1h, deadline: 2h"))
    broken = bench.write("broken", "")
    driver.start("2040-03-01 00:00")
    driver.go_to("2040-03-01 02:30")
    driver.until(driver.alerts)
    bench.project.abandon(1)
    broken.unlink()
    driver.go_to("2040-03-02 02:30")
    assert driver.settle() == [("2040-03-01", "failed"), ("2040-03-02", "done")]
    assert (bench.project.status(1).run, driver.alerts(), bench.project.late()) == (1, ["error"], [])


def test_nothing_new_starts_if_the_unfinished_work_fails_again(bench, driver, failed):
    failed()
    driver.go_to("2040-03-02 02:30")
    assert driver.settle()[1] == ("2040-03-02", "refused")
    assert bench.lines() == []
    assert sorted(driver.alerts()) == ["error", "error", "refused"]


def test_a_schedule_that_was_held_back_fires_again_once_the_instance_is_abandoned(bench, driver, failed):
    failed("unfinished: refuse")
    (bench.folder / "broken").unlink()
    driver.go_to("2040-03-02 02:30")
    driver.settle()
    assert "loadplan abandon 1" in bench.project.alerts()[0].body
    bench.project.abandon(1)
    driver.go_to("2040-03-03 02:30")
    assert [state for _, state in driver.settle()] == ["failed", "refused", "done"]


def test_abandoning_an_instance_ends_its_attempts(bench, driver):
    bench.plan(FRAGILE + daily("attempts: 2, delay: 1h"))
    bench.write("broken", "")
    driver.start("2020-03-01 00:00")
    driver.go_to("2020-03-01 02:30")
    driver.until(lambda: bench.project.fires()[0].reason == "attempt 1 of 2 failed")
    bench.project.abandon(1)
    assert driver.settle() == [("2020-03-01", "failed")]
    assert (len(bench.project.runs()), driver.alerts()) == (1, ["error"])


@pytest.mark.parametrize("variables", [{}, {"load_date": "2040-03-01"}])
def test_a_person_does_not_run_over_it_either_unless_with_fresh(bench, driver, failed, variables):
    failed()
    (bench.folder / "broken").unlink()
    with pytest.raises(RefusedError, match=f"run p {'--var load_date=2040-03-01 ' * bool(variables)}--fresh"):
        bench.run(variables=variables)
    bench.run(variables=variables, fresh=True)
    driver.go_to("2040-03-02 02:30")
    driver.settle()
    assert bench.lines()[2:] == ["first 2040-03-02", "second 2040-03-02"]


@pytest.mark.parametrize("how", ["stopped", "killed"])
def test_what_needs_a_person_is_neither_tried_again_nor_resumed(bench, driver, how):
    last = f"{gate('g')}; kill -9 $PPID"
    bench.plan(f"steps: [{{name: a, shell: 'true'}}, {{name: b, shell: '{last}'}}]\n" + daily("attempts: 3"))
    driver.start("2040-03-01 00:00")
    driver.go_to("2040-03-01 02:30")
    bench.reach("g")
    bench.project.stop(1, immediate=True) if how == "stopped" else bench.write("g", "")
    driver.until(lambda: not driver.schedulers[0]._board.repository.live_runs())  # no other command recovers it
    driver.settle()
    driver.go_to("2040-03-02 02:30")
    assert driver.settle() == [("2040-03-01", "failed"), ("2040-03-02", "refused")]
    assert len(bench.project.runs()) == 1


def test_a_fire_that_waited_for_a_run_that_then_failed_finishes_that_first(bench, driver):
    bench.plan(
        FRAGILE.replace("test ! -e broken", f"{gate('g')}; test $run_number$instance_id != 11")
        + daily()
        + "concurrency: wait"
    )
    bench.project.run("p", detach=True)
    bench.reach("g")
    driver.start("2040-03-01 00:00")
    driver.go_to("2040-03-01 02:30")
    driver.until(lambda: len(bench.project.runs()) == 2)
    bench.write("g", "")
    assert driver.settle() == [("2040-03-01", "done")]
    assert [line.split()[0] for line in bench.lines()] == ["first", "second", "first", "second"]


def test_attempts_and_repeats_outlast_the_scheduler(shared, bench, driver):
    rules = "attempts: 3, repeat: {count: 2}"
    bench.plan(FRAGILE.replace("test ! -e broken", "test $run_number = 3") + daily(rules))
    driver.start("2040-03-01 00:00")
    driver.go_to("2040-03-01 02:30")
    until(lambda: driver.stop() or driver.start() or bench.project.fires()[0].state == "done")
    assert [line.split()[0] for line in bench.lines()] == ["first", "second"] * 2
    assert [(run.instance, run.run) for run in bench.project.runs()] == [(i, n) for i in (2, 1) for n in (3, 2, 1)]


def test_stop_after_outlasts_the_scheduler_and_the_next_fire_resumes(bench, driver):
    plan = FRAGILE.replace("test ! -e broken", gate("g")) + "schedules: [{on_startup: true, attempts: 2, %s}]"
    bench.plan(plan % "stop_after: 1h")
    driver.start()
    bench.reach("g")
    driver.stop()
    bench.plan(plan % "active: false")
    driver.now = time.time() + 3600
    driver.start()
    driver.settle()
    assert [(run.return_code, run.run) for run in bench.project.runs()] == [("STOPPED", 1)]
    bench.write("g", "")
    bench.plan(plan % "")
    driver.stop()
    driver.start()
    assert [state for _, state in driver.settle()] == ["failed", "done"]
    assert [line.split()[0] for line in bench.lines()] == ["first", "second", "first", "second"]


def test_after_follows_each_whole_success_in_its_context_also_across_projects(shared, bench, driver, tmp_path):
    bench.configure("name: shop\ncontexts: {prod: {}}")
    bench.plan("steps: [{name: load, shell: 'echo $load_date $context >> trace'}]\nschedules: [{after: 'crm:p'}]")
    with Workbench(tmp_path / "crm") as crm:
        crm.configure("name: crm\ncontexts: {prod: {}}")
        for name in "ab":
            crm.write(f"scenarios/{name}.sh", "# loadplan: {needs: []}\ntest ! -e broken")
        crm.run("steps: [{graph: [a, b]}]", variables={"load_date": "2040-01-01"})
        driver.start()
        crm.run(select="a")
        crm.write("broken", "")
        failure = crm.run(context="prod", variables={"load_date": "2040-01-02"})
        assert driver.settle() == []
        driver.stop()
        (crm.folder / "broken").unlink()
        crm.project.restart(failure.instance)
        driver.start()
        driver.settle()
        for day in ("2040-01-03", "2040-01-04"):
            crm.run(variables={"load_date": day})
    driver.start()
    driver.settle()
    assert bench.lines() == ["2040-01-02 prod", "2040-01-03", "2040-01-04"]


def test_a_cycle_that_was_never_checked_ends(bench, driver):
    bench.plan(TRACE + "schedules: [{after: q}]")
    bench.plan(TRACE + "schedules: [{after: p}]", "q")
    driver.start()
    bench.run()
    driver.until(driver.alerts)
    assert [state for _, state in driver.settle()] == ["done", "refused"]


def test_an_agent_fires_only_what_is_meant_for_it(bench, driver):
    bench.configure("agents: {etl: [etl1, local], other: [etl2]}")
    for name, more in {"any": "", "mine": "agent: etl", "theirs": "agent: other"}.items():
        bench.plan("steps: []\n" + daily(more), name)
    driver.start("2040-03-01 00:00", agent="etl1")
    driver.go_to("2040-03-01 02:30")
    assert {fire.plan for fire in bench.project.fires()} == {"any", "mine"}
    driver.settle()


@pytest.mark.parametrize("kind", ["no checkout", "execution"])
def test_deployed_versions_take_effect(shared, bench, driver, tmp_path, kind):
    def release(word):
        bench.plan(f"steps: [{{name: load, shell: 'echo {word} >> {bench.folder}/trace'}}]\n" + daily(at=word))
        bench.cli("export", tmp_path / f"{word}.zip")
        bench.cli("import", tmp_path / f"{word}.zip")
        bench.plan("steps: []\n" + daily(at="1am"))

    (tmp_path / "empty").mkdir()
    if kind == "execution":
        bench.cli("repository", "execution")
    driver.project = bench.project if kind == "execution" else Project(tmp_path / "empty")
    driver.start("2040-03-01 00:00")
    for word in ("2am", "3am"):
        release(word)
        driver.tick()
        driver.go_to(f"2040-03-01 0{word[0]}:00")
        driver.settle()
    assert bench.lines() == ["2am", "3am"]
    assert [run.version for run in bench.project.runs()] == [2, 1]


def test_it_sits_out_an_outage(bench, driver, postgresql, monkeypatch):
    monkeypatch.setenv("LOADPLAN_REPOSITORY", postgresql.new_database())
    bench.configure("name: shop")
    bench.plan(TRACE + daily())
    driver.start("2040-03-01 00:00")
    postgresql.stop()
    try:
        ticked = driver.schedulers[0].last_tick
        driver.go_to("2040-03-01 02:30")
        driver.start()
        assert [each.last_tick for each in driver.schedulers] == [ticked, None]
    finally:
        postgresql.start()
    driver.until(bench.project.fires)
    assert driver.settle() == [("2040-03-01", "done")]
