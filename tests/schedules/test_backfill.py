import pytest
from support.workbench import gate

from loadplan import InvalidError, RefusedError

RANGE = "backfill", "p", "--from", "2027-03-01", "--to", "2027-03-04"
PLAN = """
variables: {region: {default: EU}}
steps:
  - {name: load, shell: 'echo $load_date $region >> trace'}
  - {name: test, shell: 'test ! -e $load_date'}
schedules: [{weekly: [tue, thu], variables: {region: US}}]
"""


def test_it_stops_at_a_failure_and_loads_no_date_twice(shared, bench):
    bench.run(PLAN, variables={"load_date": "2027-03-02", "region": "EU"})
    broken = bench.write("2027-03-03", "")
    assert "Stopped at 2027-03-03" in bench.cli(*RANGE, code=1).stdout
    assert [day["action"] for day in bench.json(*RANGE, "--dry-run")["days"]] == ["skip", "skip", "restart", "run"]
    broken.unlink()
    assert bench.json(*RANGE)["status"] == "done"
    assert {day.action for day in bench.project.backfill("p", "2027-03-01", "2027/3/4").days} == {"skip"}
    assert bench.lines() == [f"2027-03-0{day} EU" for day in "2134"]


def test_other_values_are_other_work_and_a_schedule_picks_its_dates(bench):
    bench.run(PLAN, variables={"load_date": "2027-03-02"})
    bench.cli(*RANGE, "--schedule", 1)
    assert bench.lines() == ["2027-03-02 EU", "2027-03-02 US", "2027-03-04 US"]


def test_a_date_that_is_running_or_was_stopped_is_refused(bench):
    bench.plan(f"concurrency: allow\nsteps: [{{name: load, shell: '{gate('g')}'}}]")
    first = bench.start(*RANGE)
    bench.reach("g")
    assert "is loading 2027-03-01 now" in bench.cli(*RANGE, code=3).stderr
    bench.project.stop(1, immediate=True)
    assert first.wait() == 1
    with pytest.raises(RefusedError, match="loadplan restart 1"):
        bench.project.backfill("p", "2027-03-01", "2027-03-04")


@pytest.mark.parametrize(("first", "message"), [("2027-03-05", "Swap them"), ("1/3/2027", "year first")])
def test_a_wrong_range(bench, first, message):
    bench.plan(PLAN)
    with pytest.raises(InvalidError, match=message):
        bench.project.backfill("p", first, "2027-03-04")
