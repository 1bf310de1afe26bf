import os
import signal
from datetime import UTC, datetime, timedelta

import pytest
from support.workbench import gate, until

from loadplan import InvalidError, RefusedError

DATES = "p", "2020-03-01", "2020-03-04"
RANGE = "backfill", "p", "--from", DATES[1], "--to", DATES[2]
ALL = [f"2020-03-0{day}" for day in "1234"]
PLAN = """
variables: {region: {default: EU}}
steps:
  - {name: load, shell: 'echo $load_date $region >> trace'}
  - {name: test, shell: 'test ! -e $load_date'}
schedules: [{weekly: [mon, wed], variables: {region: US}}]
"""
GATED = f"steps: [{{name: load, shell: '{gate('g')}; echo $load_date >> trace'}}]\n"


def loaded(bench):
    return [line.split()[0] for line in bench.lines()]


def state(bench):
    found = bench.project.backfills()
    return found and found[0].state


@pytest.fixture
def halted(bench):
    """A backfill whose second date failed after loading its rows. The cause is gone."""

    def halt(plan=PLAN, **options):
        bench.plan(plan)
        broken = bench.write(ALL[1], "")
        assert bench.project.backfill(*DATES, **options).status == "error"
        broken.unlink()

    return halt


def test_it_stops_at_a_failure_and_loads_no_date_twice(shared, bench):
    bench.run(PLAN, variables={"load_date": "2020-03-02", "region": "EU"})
    broken = bench.write("2020-03-03", "")
    assert "Stopped at 2020-03-03" in bench.cli(*RANGE, code=1).stdout
    assert [day.action for day in bench.project.backfill(*DATES, dry_run=True).days] == [
        "skip",
        "skip",
        "restart",
        "run",
    ]
    assert bench.project.sql("select state, load_date, instance_id, dates, dates_loaded from v_backfills") == [
        {"state": "error", "load_date": "2020-03-03", "instance_id": 3, "dates": 4, "dates_loaded": 2}
    ]
    broken.unlink()
    assert bench.json(*RANGE)["status"] == "done"
    assert [(each.backfill, each.state) for each in bench.project.backfills()] == [(1, "done")]
    assert {day.action for day in bench.project.backfill("p", "2020-03-01", "2020/3/4").days} == {"skip"}
    assert bench.lines() == [f"2020-03-0{day} EU" for day in "2134"]


def test_other_values_are_other_work_and_a_schedule_picks_its_dates(bench):
    bench.run(PLAN, variables={"load_date": "2020-03-02"})
    bench.project.backfill(*DATES, schedule=1)
    assert bench.lines() == ["2020-03-02 EU", "2020-03-02 US", "2020-03-04 US"]


def test_restarting_the_failed_date_loads_the_rest(bench, halted):
    halted()
    assert "Backfill 1 of p" in bench.cli("status", 1).stdout
    assert [each.remaining for each in bench.project.overview().backfills] == [3]
    broken = bench.write(ALL[2], "")
    assert "loadplan status 3" in bench.cli("restart", 2, code=1).stdout  # green would hide the rest
    broken.unlink()
    assert bench.project.restart(3).backfill.state == "done"
    assert (loaded(bench), bench.project.overview().backfills) == (ALL, [])


def test_it_also_continues_after_a_schedule_has_resumed_its_date(bench, driver, halted):
    halted(PLAN.replace("weekly: [mon, wed], variables: {region: US}", "daily: '2:30', timezone: UTC"))
    driver.start("2040-03-01 00:00")
    driver.go_to("2040-03-01 02:30")
    assert driver.settle() == [("2040-03-01", "done")]
    driver.until(lambda: state(bench) == "done")
    assert sorted(loaded(bench)) == [*ALL, "2040-03-01"]


def test_it_waits_for_another_plans_lock(bench):
    bench.plan("lock: dw\n" + PLAN)
    bench.plan(f"lock: dw\nsteps: [{{name: hold, shell: '{gate('g')}'}}]", "other")
    heard = []

    def start_other(day):
        if str(day.date) == ALL[0]:
            bench.project.run("other", detach=True)

    def release(event):
        if "waits for instance 2 of other" in getattr(event, "text", ""):
            heard.append(loaded(bench))
            bench.write("g", "")

    assert bench.project.backfill(*DATES, on_day=start_other, on_event=release).status == "done"
    assert (heard, loaded(bench)) == ([ALL[:1]], ALL)


def test_overlapping_backfills_share_the_dates(shared, bench):
    bench.plan("concurrency: allow\n" + GATED)
    bench.project.backfill(*DATES, detach=True)
    with pytest.raises(RefusedError, match="is loading 2020-03-01 now"):
        bench.project.backfill(*DATES)
    assert bench.project.backfill("p", ALL[0], ALL[2], on_event=lambda event: bench.write("g", "")).status == "done"
    until(lambda: {each.state for each in bench.project.backfills()} == {"done"})
    assert loaded(bench) == ALL


def test_a_fire_time_waits_for_one_date_only(bench, driver):
    bench.plan(GATED + "schedules: [{daily: '2:30', timezone: UTC}]")
    bench.project.backfill("p", ALL[0], ALL[1], detach=True)
    driver.start("2040-03-01 00:00")
    driver.go_to("2040-03-01 02:30")
    driver.until(lambda: len(bench.project.runs()) == 2)
    bench.write("g", "")
    assert driver.settle() == [("2040-03-01", "done")]
    until(lambda: state(bench) == "done")
    assert loaded(bench) == [ALL[0], "2040-03-01", ALL[1]]


def test_stop_resume_and_abandon(bench):
    bench.plan(GATED)
    first = bench.start(*RANGE)
    bench.reach("g")
    assert "loadplan backfills resume 1" in bench.cli("backfills", "stop", 1).stdout
    gate_file = bench.write("g", "")
    assert (first.wait(), state(bench), loaded(bench)) == (1, "stopped", ALL[:1])
    gate_file.unlink()
    bench.project.resume_backfill(1, detach=True)
    bench.project.stop_backfill(1, immediate=True)
    until(lambda: bench.project.status(2).end)
    bench.write("g", "")
    with pytest.raises(RefusedError, match="loadplan restart 2"):
        bench.project.resume_backfill(1)
    assert bench.project.abandon_backfill(1).backfill.state == "abandoned"
    assert (bench.project.restart(2).status, loaded(bench)) == ("done", ALL[:2])
    with pytest.raises(RefusedError, match="has ended"):
        bench.project.resume_backfill(1)
    audited = bench.project.sql("select action from v_audit where step = 'backfill 1' order by action_time")
    assert [row["action"].split()[0] for row in audited] == ["backfill", "stop", "resume", "stop", "resume", "abandon"]


def test_a_scheduler_continues_after_a_crash(shared, bench, driver):
    bench.use("sqlite:///dw.db", "name: shop")
    bench.query("create table t (day text)")
    bench.plan("""
        steps:
          - {name: load, sql: 'insert into t values (${load_date})'}
          - {name: wait, wait: {file: '${load_date}'}}
    """)
    bench.write(ALL[0], "")
    process = bench.start(*RANGE)
    until(lambda: len(bench.project.runs()) == 2 and bench.project.status(2).step("wait").status == "running")
    os.kill(process.pid, signal.SIGKILL)
    process.wait()
    assert bench.project.sql("select state from v_backfills") == [{"state": "interrupted"}]
    for day in ALL:
        bench.write(day, "")
    driver.start()
    driver.until(lambda: state(bench) == "done")
    assert bench.column("select day from t") == ALL
    assert "lost" in driver.alerts()


def test_a_purge_makes_it_forget_nothing(shared, bench, halted, monkeypatch):
    monkeypatch.setattr("loadplan.operations.history.usual.INSTANCES", 0)
    bench.run(PLAN, variables={"load_date": ALL[3], "region": "EU"})
    bench.run(variables={"load_date": ALL[2], "region": "US"})
    halted()
    assert bench.project.purge(days=0).removed == [1, 2, 3]
    assert [day.action for day in bench.project.backfill(*DATES).days] == ["skip", "restart", "run", "skip"]
    assert sorted(line for line in bench.lines() if "EU" in line) == [f"{day} EU" for day in ALL]


def test_dates_that_a_schedule_has_yet_to_fire_are_left_to_it(bench):
    today = datetime.now(UTC).date()
    past, future = today - timedelta(2), today + timedelta(2)
    bench.plan(PLAN.replace("weekly: [mon, wed]", "daily: '12:00', timezone: UTC"))
    days = bench.project.backfill("p", past, future, variables={"region": "US"}).days
    assert (days[0].action, days[-1].action, state(bench)) == ("run", "leave", "done")
    assert str(future) not in loaded(bench)
    with pytest.raises(RefusedError, match="is in the future"):
        bench.project.backfill("p", past, future)  # other values
    bench.project.disable("p", schedule=1)
    with pytest.raises(RefusedError, match="is in the future"):
        bench.project.backfill("p", future, future, schedule=1)
    assert (len(bench.project.backfills()), [line for line in bench.lines() if "EU" in line]) == (1, [])


def test_a_schedule_does_not_repeat_a_shell_step_that_a_backfill_has_run(bench, driver):
    today = datetime.now(UTC).date()
    bench.plan(PLAN.partition("schedules")[0])
    bench.project.backfill("p", today, today)
    bench.plan(PLAN.replace("weekly: [mon, wed], variables: {region: US}", "daily: '23:59', timezone: UTC"))
    driver.start(f"{today} 23:58")
    driver.go_to(f"{today} 23:59")
    assert (driver.settle(), loaded(bench)) == ([(str(today), "refused")], [str(today)])


def test_a_scheduler_does_not_make_up_what_a_backfill_has_loaded(bench, driver):
    bench.plan(PLAN.replace("weekly: [mon, wed], variables: {region: US}", "daily: '2:30', timezone: UTC, missed: all"))
    driver.start("2020-03-01 00:00")
    driver.stop()
    bench.project.backfill("p", ALL[0], ALL[1])
    driver.start("2020-03-03 12:00")
    assert driver.settle() == [(day, "done") for day in ALL[:3]]
    assert loaded(bench) == ALL[:3]


def test_a_date_that_is_abandoned_halfway_is_not_loaded_again(bench, halted):
    halted()
    assert bench.project.abandon(2).backfill.state == "stopped"
    report = bench.project.resume_backfill(1)
    assert [day.action for day in report.days] == ["skip", "abandoned", "run", "run"]
    assert (report.status, report.backfill.state, loaded(bench)) == ("error", "incomplete", ALL)
    assert bench.project.alerts()[0].title.endswith("backfill 1 is incomplete")


def test_a_date_that_is_abandoned_before_any_work_is_loaded_anew(bench, halted):
    halted("steps: [{name: load, shell: 'test ! -e $load_date && echo $load_date >> trace'}]")
    bench.project.abandon(2)
    assert (bench.project.resume_backfill(1).status, loaded(bench)) == ("done", ALL)


@pytest.mark.parametrize("release", ["restart", "abandon"])
def test_an_unfinished_instance_holds_it_back_until_it_is_closed(bench, release):
    broken = bench.write("2020-02-01", "")
    bench.run(PLAN, variables={"load_date": "2020-02-01"})
    with pytest.raises(RefusedError, match="loadplan restart 1"):
        bench.project.backfill(*DATES)
    assert [(each.state, each.instance) for each in bench.project.backfills()] == [("blocked", 1)]
    assert [(alert.kind, "is held back" in alert.title) for alert in bench.project.alerts()] == [("refused", True)]
    broken.unlink()
    getattr(bench.project, release)(1)
    until(lambda: state(bench) == "done")
    assert loaded(bench) == ["2020-02-01", *ALL]


def test_secrets_are_not_stored_and_come_from_the_restart(bench, halted):
    halted(PLAN.replace("{default: EU}", "{secret: true}"), variables={"region": "hunter2"})
    assert not any(
        b"hunter2" in file.read_bytes()
        for file in (bench.folder / ".loadplan").glob("repository.db*")
        if file.is_file()
    )
    with pytest.raises(RefusedError, match=r"resume 1 --var region=\.\.\."):
        bench.project.resume_backfill(1)
    bench.project.restart(2, variables={"region": "hunter2"})
    assert bench.lines() == [f"{day} hunter2" for day in ALL]


@pytest.mark.parametrize(("first", "message"), [("2020-03-05", "Swap them"), ("1/3/2020", "year first")])
def test_a_wrong_range(bench, first, message):
    bench.plan(PLAN)
    with pytest.raises(InvalidError, match=message):
        bench.project.backfill("p", first, "2020-03-04")
    with pytest.raises(InvalidError, match="there is no backfill 1"):
        bench.project.backfill_status(1)
