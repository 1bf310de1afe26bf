"""Histories that once loaded rows twice, or led to a command that did not run."""

import shutil

import pytest
from support.increments import at, refusal

from loadplan import RefusedError
from loadplan.operations.history import usual

DAY = {"load_date": "2020-01-01"}
PLAN = """
variables: {load_date: {independent: true}, region: {default: EU}}
steps: [{run: load}, {name: check, sql: select * from approved}]
"""


@pytest.fixture
def daily(on):
    bench = on("sqlite")
    bench.query("create table target (day text, region text)", "create table approved (n int)")
    bench.write("scenarios/load.sql", "insert into target values (${load_date}, ${region})")
    bench.plan(PLAN)
    bench.plan("steps: [{plan: p}]", "outer")
    bench.days = lambda: [day[-1] for day in bench.column("select day from target order by day")]
    return bench


def fail(bench, plan="p"):
    bench.query("drop table approved")
    assert bench.project.run(plan, variables=DAY).status == "error"
    bench.query("create table approved (n int)")


def backfill(bench, plan="p"):
    return bench.project.backfill(plan, "2020-01-01", "2020-01-02")


def test_a_backfill_does_not_load_a_date_whose_rows_a_failed_including_plan_has_loaded(daily):
    fail(daily, "outer")
    assert [day.action for day in backfill(daily).days] == ["skip", "run"]
    daily.project.restart(1)
    assert daily.days() == ["1", "2"]


@pytest.mark.parametrize("is_purged", [False, True])
@pytest.mark.parametrize(("first", "then"), [("outer", "p"), ("p", "renamed"), ("outer", "renamed")])
def test_a_backfill_knows_its_plans_dates_under_other_names(daily, monkeypatch, first, then, is_purged):
    daily.project.run(first, variables=DAY)
    daily.project.run(first, variables={"load_date": "2020-01-03"})
    if is_purged:
        monkeypatch.setattr(usual, "INSTANCES", 1)
        assert daily.project.purge(days=0).removed == [1]
    (daily.folder / "plans/p.yaml").rename(daily.folder / f"plans/{then}.yaml")
    daily.plan(f"steps: [{{plan: {then}}}]", "outer")
    backfill(daily, then)
    assert daily.days() == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("plan", "is_deleted"), [("steps: [{plan: p, set: {region: US}}]", False), (PLAN.replace("EU", "US"), True)]
)
def test_a_backfill_loads_the_dates_that_other_values_have(daily, plan, is_deleted):
    daily.plan(plan if is_deleted else f"variables: {{region: {{}}}}\n{plan}", "other")
    daily.project.run("other", variables=DAY)
    if is_deleted:
        (daily.folder / "plans/other.yaml").unlink()
    backfill(daily)
    assert daily.column("select region from target order by day, region") == ["EU", "US", "EU"]


@pytest.mark.parametrize("is_finished_since", [False, True])
def test_a_copy_from_the_middle_of_a_load_does_not_get_its_rows_again(daily, is_finished_since):
    fail(daily)
    shutil.copy(daily.folder / "db.sqlite", daily.folder / "copy.db")
    if is_finished_since:
        daily.project.restart(1)
    url = "sqlite:///copy.db"
    assert "was copied while instance 1 of p was unfinished" in refusal(daily, db=url, variables=DAY)
    daily.run(db=url, variables={"load_date": "2020-01-02"})
    with at(daily, url):
        assert daily.days() == ["1", "2"]
        daily.run(db=url, variables=DAY, fresh=True)
        daily.query("delete from target")
        daily.run(db=url, variables=DAY)
        assert daily.days() == ["1"]
    assert daily.project.status(1).abandoned_by is None


def test_a_renamed_project_in_a_shared_repository_does_not_repeat_its_unfinished_work(daily, new_repository):
    settings = f"repository: {new_repository('shared')}\nname: "
    daily.configure(settings + "shop")
    fail(daily)
    daily.configure(settings + "store")
    assert "Name the project shop again" in refusal(daily, variables=DAY)
    assert daily.script("insert into approved values (1)").status == "done"
    daily.configure(settings + "shop")
    daily.project.restart(1)
    daily.configure(settings + "store")
    daily.run(variables={"load_date": "2020-01-02"})
    assert daily.days() == ["1", "2"]


def test_an_instance_whose_steps_were_all_run_alone_still_holds_its_date(daily):
    daily.write("scenarios/more.sql", "insert into approved values (1)")
    daily.plan(PLAN.replace("[{run: load},", "[{name: gate, sql: select * from approved}, {run: load}, {run: more},"))
    daily.configure("variables: {region: {default: EU}}")
    fail(daily)
    for script in ("load", "more"):
        daily.project.run(script, variables=DAY)
    assert "would repeat" in refusal(daily, variables=DAY)
    assert daily.days() == ["1"]


def test_a_restart_follows_a_variable_that_was_renamed_with_its_included_plan(daily):
    plan = "variables: {last: {type: number, default: 0, keep: latest}}\n"
    plan += "steps: [{run: next}, {set: {last: 5}, serial: []}]"
    script = "insert into target select ${last}, 'EU' where not exists (select 1 from approved)"
    daily.plan(plan)
    daily.write("scenarios/next.sql", script)
    daily.project.run("outer")
    fail(daily, "outer")
    (daily.folder / "plans/p.yaml").unlink()
    daily.plan(plan.replace("last", "reached"), "renamed")
    daily.plan("steps: [{plan: renamed}]", "outer")
    daily.write("scenarios/next.sql", script.replace("last", "reached"))
    assert (daily.project.restart(2).status, daily.days()) == ("done", ["0", "5"])


def test_the_plan_that_is_suggested_for_a_lone_loader_keeps_its_database(daily):
    (daily.folder / "plans/outer.yaml").unlink()
    daily.configure("variables: {last: {type: number, default: 0, keep: latest}}")
    daily.plan("steps: [{run: next}, {set: {last: 5}, serial: []}]")
    daily.write("scenarios/next.sql", "insert into target select n, 'EU' from approved where n > ${last}")
    shutil.copy(daily.folder / "db.sqlite", daily.folder / "copy.db")
    assert "loadplan run p --db sqlite:///copy.db " in refusal(daily, "next", db="sqlite:///copy.db")


def test_a_restart_after_a_variable_has_its_first_name_again_says_how_to_go_on(daily):
    def name_it(name, edit=""):
        daily.configure(f"variables: {{{name}: {{type: number, default: 0, keep: latest}}}}")
        daily.plan(f"steps: [{{run: next}}, {{set: {{{name}: 5}}, serial: []}}]")
        script = f"insert into target select ${{{name}}}, 'EU' where not exists (select 1 from approved)"
        daily.write("scenarios/next.sql", script + edit)

    name_it("last")
    daily.project.run("outer")
    name_it("reached")
    fail(daily, "outer")
    name_it("last", " and 1 = 1")
    with pytest.raises(RefusedError, match="Put the old name back"):
        daily.project.restart(2)
    name_it("reached", " and 1 = 1")
    assert (daily.project.restart(2).status, daily.days()) == ("done", ["0", "5"])
