"""An operator's walk-throughs, judged by what the plans' steps really did."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.pages import click, row, status, step_names
from support.workbench import gate, until


def failing(bench, plan):
    """Runs a plan whose second step fails at its second statement, and returns its instance."""
    bench.write(f"scenarios/{plan}/load.sql", f"create table {plan} (n);\ninsert into {plan}\nselect n from absent;")
    bench.plan(
        f"""
        steps:
          - {{name: before, shell: echo before >> {plan}.trace}}
          - run: {plan}/load
          - {{name: after, shell: echo after >> {plan}.trace}}
        """,
        plan,
    )
    return bench.project.run(plan).instance


def test_the_failed_statement_is_one_click_from_home_and_its_restart_two_more(site, visit):
    instance = failing(bench := site.bench, "orders")
    page = visit("/")
    page.get_by_role("region", name="Needs attention").get_by_role("link", name=f"orders #{instance}").click()
    expect(page.get_by_label("Failed statement")).to_have_text("insert into orders\nselect n from absent")
    expect(page.get_by_label("Error", exact=True)).to_contain_text("no such table: absent")
    expect(page.get_by_text("failed too")).to_have_count(0)
    bench.write("scenarios/orders/load.sql", "create table orders as select 7 as n")
    click(page, "Restart…")
    planned = page.get_by_role("table", name="Steps that will run").locator("tbody tr")
    expect(planned).to_have_text([re.compile("orders/load.*failed in run 1"), re.compile("after.*")])
    click(page, "Restart")
    expect(page).to_have_url(f"{site.url}/instances/{instance}/runs/2")
    expect(status(page)).to_have_text("Done")
    assert (bench.lines("orders.trace"), bench.column("select n from orders")) == (["before", "after"], [7])

    expect(row(page, "before")).to_contain_text("Done in previous run")
    row(page, "before").get_by_role("link", name="run 1").click()
    earlier = bench.project.status(instance, run=1).step("before").session_id
    expect(page).to_have_url(f"{site.url}/sessions/{earlier}")
    page.go_back()
    page.get_by_role("tab", name="Timeline").click()
    expect(step_names(page)).to_have_text(["root_step", "orders/load", "after", "before"])
    click(page, "Run 2 of 2")
    page.get_by_role("menuitemradio", name="Run 1").click()
    expect(status(page)).to_have_text("Error")
    expect(page.get_by_role("button", name="Restart…")).to_have_count(0)


def test_a_start_passes_its_choices_and_leaves_other_variables_to_their_refresh(site, visit):
    (bench := site.bench).configure("contexts: {prod: {}}")
    bench.plan(
        """
        variables:
          amount: {type: number, required: true}
          day: {type: date}
          at: {type: timestamp}
          full: {type: boolean, default: false}
          key: {secret: true}
          found: {default: stale, refresh: select 'refreshed'}
        steps:
          - {name: s, refresh: [found], shell: 'echo "$amount|$day|$at|$full|$key|$found|$context" > typed.trace'}
        """,
        "typed",
    )
    page = visit("/")
    click(page, "Start typed")
    form = page.get_by_role("dialog")
    for name, value in {"amount": "1,5", "day": "2027-03-01", "at": "2027-03-01T02:30:15", "key": "hush-hush"}.items():
        form.get_by_label(name, exact=True).fill(value)
    for name, value in {"full": "true", "Context": "prod", "Log level": "3"}.items():
        form.get_by_label(name, exact=True).select_option(value)
    click(page, "Start")
    expect(form.get_by_role("alert").last).to_contain_text("'1,5' is not a number")
    form.get_by_label("amount").fill("1.5")
    click(page, "Start")
    expect(status(page)).to_have_text("Done")
    assert bench.lines("typed.trace") == ["1.5|2027-03-01|2027-03-01 02:30:15|true|hush-hush|refreshed|prod"]
    report = bench.project.status("typed")
    assert (report.log_level, report.started_by) == (3, "operator")
    page.get_by_role("tab", name="Variables").click()
    expect(page.get_by_role("row", name="amount")).to_contain_text("1.5 given")
    assert "hush-hush" not in page.content()
    click(page, "Start anew…")
    for name, value in {"Context": "prod", "amount": "1.5", "day": "2027-03-01", "key": "", "found": ""}.items():
        expect(form.get_by_label(name, exact=True)).to_have_value(value)


def test_starting_anew_keeps_the_date_and_the_choice_of_loaders(site, visit):
    steps = [{"name": name, "needs": [], "shell": f"echo {name} $load_date >> part.trace"} for name in "abc"]
    (bench := site.bench).plan(json.dumps({"steps": [{"graph": steps}]}), "part")
    first = bench.project.run("part", select=["a", "b"], exclude=["b"], variables={"load_date": "2020-02-29"})
    page = visit(f"/instances/{first.instance}")
    click(page, "Start anew…")
    expect(page.get_by_label("Only these loaders")).to_be_visible()
    click(page, "Start")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"part #{first.instance + 1}")
    expect(status(page)).to_have_text("Done")
    assert bench.lines("part.trace") == ["a 2020-02-29"] * 2


def test_a_restart_warns_of_work_that_may_be_done_twice(site, visit):
    steps = f"[{{name: early, shell: 'true'}}, {{name: cut, shell: '{gate('cut')}'}}]"
    (bench := site.bench).plan(f"restart: all_children\nsteps: {steps}", "killed")
    process = bench.start("run", "killed")
    bench.reach("cut")
    process.kill()
    process.wait()
    page = visit("/instances/killed")
    expect(page.get_by_text("This run was lost: the process that ran it died")).to_be_visible()
    click(page, "Restart…")
    warnings = page.get_by_role("dialog").locator(".notice.warn")
    expect(warnings).to_contain_text(["cut may have taken effect already", "early had finished, and will run again"])
    page.get_by_label("Only what has not finished").check()
    expect(warnings).to_have_count(1)


def test_a_stop_does_not_hide_a_failure(site, visit):
    steps = f"[{{name: bad, shell: exit 4}}, {{name: slow, shell: '{gate('both')}'}}]"
    (bench := site.bench).plan(f"steps: [{{parallel: {steps}}}]", "both")
    instance = bench.project.run("both", detach=True).instance
    bench.reach("both")
    until(lambda: bench.project.status(instance).step("bad").status == "error")
    bench.project.stop(instance, immediate=True)
    page = visit(f"/instances/{instance}")
    expect(status(page)).to_have_text("Stopped")
    expect(page.get_by_label("Error", exact=True)).to_contain_text("exited with code 4")
    expect(page.get_by_text("failed too")).to_have_count(0)


def test_a_start_over_unfinished_work_offers_both_ways_out(site, visit):
    instance = failing(bench := site.bench, "twice")
    page = visit(f"/instances/{instance}")
    click(page, "Start anew…")
    click(page, "Start")
    click(page, "Restart it instead…")
    expect(page.get_by_role("heading", name="Run 2 will run 2 steps")).to_be_visible()
    page.keyboard.press("Escape")
    assert bench.lines("twice.trace") == ["before"]
    click(page, "Start anew…")
    click(page, "Start")
    page.get_by_label("Abandon it, and start from the beginning").check()
    click(page, "Start")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"twice #{instance + 1}")
    expect(status(page)).to_have_text("Error")
    assert bench.lines("twice.trace") == ["before", "before"]

    page.go_back()
    page.reload()
    expect(page.get_by_text("abandoned this instance")).to_be_visible()
    click(page, "Restart…")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("was abandoned.*tick “Restart all the same”"))
    page.get_by_label("Restart all the same").check()
    expect(page.get_by_role("heading", name="Run 2 will run 2 steps")).to_be_visible()


def test_a_restart_asks_for_secrets_and_for_a_choice_about_committed_rows(site, visit):
    script = "-- loadplan: {transaction: false}\ncreate table half (n);\ninsert into half values (length(${key}));\n"
    (bench := site.bench).write("scenarios/half/load.sql", f"{script}select * from absent;")
    bench.plan("variables: {key: {secret: true}}\nsteps: [{run: half/load}]", "halves")
    instance = bench.project.run("halves", variables={"key": "hush-hush"}).instance
    bench.write("scenarios/half/load.sql", f"{script}insert into half values (2);")
    page = visit(f"/instances/{instance}")
    click(page, "Restart…")
    expect(page.get_by_role("alert")).to_contain_text("needs them again: key")
    page.get_by_label("key").fill("hush-hush")
    page.keyboard.press("Tab")
    expect(page.get_by_role("alert")).to_contain_text("could double them. Choose “Only what has not finished”")
    page.get_by_label("Only what has not finished").check()
    expect(page.get_by_role("row", name="half/load Resumes")).to_be_visible()
    click(page, "Restart")
    expect(status(page)).to_have_text("Done")
    assert bench.column("select n from half") == [9, 2]


@pytest.mark.parametrize(("how", "trace"), [("Normal", ["finished"]), ("Immediate", [])])
def test_a_stop(site, visit, how, trace):
    steps = f"[{{name: slow, shell: '{gate(how)}; echo finished >> {how}.trace'}}, {{name: next, shell: exit 1}}]"
    (bench := site.bench).plan(f"steps: {steps}", how)
    instance = bench.project.run(how, detach=True).instance
    bench.reach(how)
    page = visit("/")
    click(page, f"Start {how}")
    click(page, "Start")
    page.get_by_role("dialog").get_by_role("link", name=f"Instance {instance}").click()
    expect(status(page)).to_have_text("Running")
    click(page, "Stop…")
    page.get_by_label(how, exact=False).and_(page.get_by_role("radio")).check()
    click(page, "Stop")
    if how == "Normal":
        expect(status(page)).to_have_text("Stopping")
        bench.write(how, "")
    expect(page.get_by_text("operator stopped this run.")).to_be_visible()
    expect(row(page, "next")).to_contain_text("Not run")
    assert bench.lines(f"{how}.trace") == trace


def test_a_step_that_is_marked_done_is_passed(site, visit):
    instance = failing(bench := site.bench, "marked")
    page = visit(f"/instances/{instance}")
    click(page, "Mark done…")
    click(page, "Mark done")
    expect(row(page, "marked/load")).to_contain_text("Marked done")
    click(page, "Restart…")
    expect(page.get_by_role("heading", name="Run 2 will run 1 step")).to_be_visible()
    click(page, "Restart")
    expect(status(page)).to_have_text("Done")
    expect(row(page, "marked/load")).to_contain_text("Marked done")
    assert bench.lines("marked.trace") == ["before", "after"]
    assert bench.project.status(instance).step("marked/load").marked_done_by == "operator"


def test_plans_and_steps_are_disabled_and_enabled(site, visit):
    (bench := site.bench).plan("steps: [{name: a, sql: select 1}, {name: b, sql: select 1}]", "switched")
    page = visit(f"/instances/{bench.project.run('switched').instance}?step=b")
    click(page, "Disable…")
    click(page, "Disable")
    expect(page.get_by_text("It is disabled")).to_be_visible()
    assert bench.project.run("switched").step("b").status == "skipped"
    click(page, "Enable")
    until(lambda: bench.project.step_detail("switched", "b").enabled)

    page.get_by_role("link", name="Home").click()
    click(page, "More for switched")
    page.get_by_role("menuitem", name="Disable…").click()
    click(page, "Disable")
    expect(page.get_by_role("row", name="switched")).to_contain_text("Disabled by operator")
    expect(page.get_by_role("button", name="Start switched")).to_be_disabled()
    click(page, "More for switched")
    page.get_by_role("menuitem", name="Enable").click()
    expect(page.get_by_role("button", name="Start switched")).to_be_enabled()


@pytest.mark.parametrize("role", ["viewer", "operator", "designer", "admin"])
def test_each_role_is_offered_only_what_it_may_do(site, visit, role):
    instance = failing(site.bench, f"as_{role}")
    page = visit(f"/instances/{instance}?step=after", role)
    expect(page.get_by_role("heading", name="Properties")).to_be_visible()
    deciding = page.get_by_role("button", name=re.compile("^(Start|Restart|Stop|Mark done|Disable)"))
    expect(deciding).to_have_count(0 if role == "viewer" else 5)
    page.get_by_role("link", name="Home").click()
    expect(page.get_by_role("table", name="Plans")).to_be_visible()
    assert (deciding.count() == 0) == (role == "viewer")
    assert page.get_by_role("link", name="Admin", exact=True).count() == (role == "admin")
    if role != "admin":
        page.goto("/admin")
        expect(page.get_by_text("This page takes the role admin")).to_be_visible()


def test_a_role_that_is_taken_away_under_an_open_page_is_refused(site, visit):
    instance = failing(bench := site.bench, "demoted")
    bench.project.add_user("ada", "operator")
    page = visit(f"/instances/{instance}", "ada")
    click(page, "Mark done…")
    bench.project.change_user("ada", role="viewer")
    click(page, "Mark done")
    expect(page.get_by_role("alert")).to_have_text("This takes the role operator, and ada acts as viewer.")
    assert bench.project.run_steps(instance).marks == []
