"""Schedules, topology, users, tokens, the audit trail and versions."""

import pytest
from playwright.sync_api import expect
from support.designer import choose, field, open_tab, submit
from support.pages import click
from support.server import PASSWORD, bearer
from support.workbench import until

STEPS = "steps: [{name: a, shell: 'echo $load_date >> trace'}]\n"


@pytest.fixture(scope="module", autouse=True)
def project(site):
    site.bench.configure("""
        agents: {etl: [local]}
        contexts: {prod: {connections: {db: "${env.NO_SUCH_URL}"}, agents: {etl: [etl1]}}}
    """)
    site.bench.plan(STEPS + "schedules: [{yearly: 02-29, at: '02:30', active: false}]", "nightly")
    return site.bench.project


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def test_a_schedule_is_switched_and_backfilled(site, project, visit):
    page = visit("/schedules?plan=nightly")
    click(page, "Enable")
    expect(row(page, "nightly")).to_contain_text("Activeby operator")
    expect(page.locator(".lane-name")).to_contain_text("nightly")
    assert project.schedules("nightly").schedules[0].active
    click(page, "Disable")
    expect(row(page, "nightly")).to_contain_text("Inactive")
    click(row(page, "nightly"), "Backfill…")
    field(page, "From").fill("2020-01-01")
    field(page, "To").fill("2024-12-31")
    expect(page.get_by_text("2 of 2 dates to load")).to_be_visible()
    submit(page, "Start backfill")
    expect(page.get_by_role("heading", level=1)).to_have_text("Executions")
    until(lambda: [run.status for run in project.runs("nightly")] == ["done", "done"])
    assert site.bench.lines() == ["2020-02-29", "2024-02-29"]


def test_a_halted_backfill_needs_attention_until_it_is_abandoned(site, project, visit):
    site.bench.plan("steps: [{name: a, shell: 'test $load_date = 2020-01-01'}]", "gappy")
    project.backfill("gappy", "2020-01-01", "2020-01-03")
    page = visit("/")
    item = page.locator(".item").filter(has_text="1 of 3 dates loaded")
    click(item, "Abandon…")
    submit(page, "Abandon")
    expect(item).to_have_count(0)
    assert project.backfills("gappy")[0].state == "abandoned"


def test_the_timeline_marks_each_fire_time_and_the_history_says_what_came_of_one(site, project, visit):
    site.bench.plan("steps: [{name: a, shell: exit 3}]\nschedules: [{after: first}]", "second")
    site.bench.plan("steps: []\nschedules: [{every: 1d, from: 2000-01-01, timezone: UTC, missed: skip}]", "first")
    page = visit("/schedules", "viewer")
    expect(page.get_by_role("img", name="It fires 7 times in 7 days").locator(".fire")).to_have_count(7)
    click(page, "30 days")
    expect(page.get_by_role("img", name="It fires 30 times in 30 days")).to_be_visible()
    expect(page.get_by_role("button", name="Disable")).to_have_count(0)
    expect(page.get_by_role("button", name="Backfill…")).to_have_count(0)
    # The scheduler follows only what ends after it has read the schedule.
    until(lambda: project.fires("second") or not project.run("first"))
    until(lambda: project.alerts("second") and any(fire.state == "failed" for fire in project.fires("second")))
    open_tab(page, "History")
    expect(row(page, "exited with code 3").first).to_contain_text("Error")
    open_tab(page, "Alerts")
    expect(row(page, "second failed at a").first).to_contain_text("Nobody")


def test_connections_and_agents_are_tested_in_their_context(site, visit):
    site.bench.query("create table t (x)")
    page = visit("/topology")
    click(page, "Test db")
    expect(row(page, "db.sqlite")).to_contain_text("Works")
    click(page, "Test local")
    expect(row(page, "Serving")).to_contain_text("Works")
    open_tab(page, "prod")
    click(page, "Test this context")
    expect(row(page, "NO_SUCH_URL").first).to_contain_text("Failed")
    expect(row(page, "Member of etl")).to_contain_text("Failed")
    page = visit("/topology?context=prod", "viewer")
    expect(row(page, "Never started")).to_be_visible()
    expect(page.get_by_role("button", name="Test")).to_have_count(0)


def test_an_admin_manages_users_and_the_trail_records_it(project, visit):
    page = visit("/admin", "admin")
    click(page, "New user…")
    field(page, "Name").fill("ada")
    submit(page, "Add")
    choose(page, "Manage ada", "Change role…")
    page.get_by_role("radio", name="designer").check()
    submit(page, "Change")
    expect(row(page, "ada")).to_contain_text("designer")
    choose(page, "Manage ada", "Make a sign-in link")
    expect(visit(field(page, "Link").input_value(), None).get_by_role("button", name="ada (designer)")).to_be_visible()
    submit(page, "Done")
    choose(page, "Manage ada", "Remove…")
    submit(page, "Remove")
    expect(row(page, "ada")).to_have_count(0)

    for _ in range(52):
        project.enable("nightly")
    open_tab(page, "Audit trail")
    field(page, "Action").fill("user remove")
    expect(page.locator("tbody tr")).to_contain_text(["adminuser remove ada"])
    page.goto("/admin?tab=audit&action=enable&actor=" + project.audit().entries[0].actor)
    expect(page.locator("tbody tr")).to_have_count(50)
    click(page, "Older")
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(visit("/admin", "designer").get_by_text("This page takes the role admin")).to_be_visible()


def test_any_role_has_its_own_password_and_tokens(site, visit):
    site.passwords("viewer")
    page = visit("/account", "viewer")
    click(page, "New token…")
    field(page, "Label").fill("<b>cron</b>")
    submit(page, "Make token")
    http = site.http()
    token = bearer(field(page, "Token").input_value())
    assert http.get("/api/session", headers=token).json() == {"user": "viewer", "role": "viewer"}
    submit(page, "Done")
    click(row(page, "<b>cron</b>"), "Revoke…")
    submit(page, "Revoke")
    expect(row(page, "cron")).to_have_count(0)
    assert http.get("/api/session", headers=token).status_code == 401

    click(page, "Change password…")
    for label in ("Present password", "New password", "Once more"):
        field(page, label).fill("another long phrase")
    submit(page, "Change")
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    field(page, "Present password").fill(PASSWORD)
    submit(page, "Change")
    expect(page.get_by_text("Your password is changed.")).to_be_visible()
    assert http.post("/api/session", json={"user": "viewer", "password": "another long phrase"}).is_success


def test_versions_are_deployed_compared_rolled_back_and_imported(site, project, visit, tmp_path):
    project.deploy()
    site.bench.plan("steps: []\n", "extra")
    page = visit("/plans?tab=versions", "designer")
    click(page, "Deploy…")
    submit(page, "Deploy")
    expect(page.get_by_role("region", name="plans/extra.yaml")).to_contain_text("+steps: []")
    with page.expect_download() as download:
        row(page, "Current").get_by_role("link", name="Download").click()
    download.value.save_as(bundle := tmp_path / "bundle.zip")
    click(page, "Roll back…")
    expect(page.get_by_role("dialog")).to_contain_text("-steps: []")
    submit(page, "Make it current")
    expect(page.get_by_role("button", name="Make current…")).to_be_visible()
    assert [each.current for each in project.versions()] == [True, False]
    click(page, "Import…")
    field(page, "Bundle").set_input_files(bundle)
    submit(page, "Import")
    expect(page.get_by_role("button", name="Roll back…")).to_be_visible()
    assert [each.current for each in project.versions()] == [False, True]
