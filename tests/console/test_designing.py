"""Building plans: by the menus, by dragging, and by the keyboard."""

import pytest
from playwright.sync_api import expect
from support.designer import choose, expect_saved, expect_tree, field, open_tab, save, step, submit
from support.pages import click, status
from support.workbench import statuses

from loadplan.model.specs import PlanSpec, ScheduleSpec, StepSpec, VariableSpec


@pytest.fixture(scope="module", autouse=True)
def scenarios(site):
    site.bench.write("scenarios/dim/product.yaml", "procedure: [{name: one, sql: select 1}]")
    for name in ("dim/time", "a", "b"):
        site.bench.write(f"scenarios/{name}.sql", "select 1")


def document(site, name):
    return site.bench.project.read_plan(name).document


def test_a_plan_is_built_by_the_menus_scheduled_and_run(site, visit):
    page = visit("/plans", "designer", timezone_id="Europe/Berlin")
    click(page, "New plan")
    field(page, "Name").fill("sales/nightly")
    submit(page, "Create")
    choose(page, "Add step", "Parallel")
    page.keyboard.press("Control+A")
    page.keyboard.type("dimensions")
    choose(page, "Add step", "Run scenario…")
    lookup = page.get_by_role("dialog")
    field(lookup, "Type of scenario").select_option("Procedure")
    expect(lookup.get_by_role("group").get_by_role("button")).to_have_text(["dim/productProcedure"])
    lookup.get_by_role("button", name="dim/product").click()
    choose(page, "Add step", "Run scenario…")
    submit(page, "New SQL scenario…")
    field(page.get_by_role("dialog").last, "Name").fill("dim/store")
    field(page, "SQL").fill("create table store as select 7 as id")
    submit(page, "Create")
    expect_tree(page, "root_step .dimensions ..dim/product ..dim/store")

    step(page, "root_step").click()
    choose(page, "Add step", "Case")
    click(page, "New variable…")
    field(page.get_by_role("dialog"), "Name").fill("size")
    submit(page, "Add")
    expect(field(page, "Variable")).to_have_value("size")
    choose(page, "Add step", "When")
    field(page, "Value").fill("9")
    field(page, "When size").select_option("is greater than")
    choose(page, "Add step", "Serial")
    choose(page, "Add step", "SQL")
    page.keyboard.type("insert into store values (${size})")
    choose(page, "Add step", "Else")
    page.get_by_role("button", name="dim/time").click()
    open_tab(page, "Variables")
    field(page, "Type").select_option("Number")
    field(page, "Default").fill("10")

    open_tab(page, "Schedules")
    click(page, "Add schedule")
    field(page, "Runs").select_option("Monthly")
    field(page, "Days").fill("last friday")
    field(page, "At").fill("18:00")
    page.get_by_text("Only on some days and hours").click()
    field(page, "From").fill("2091-01-01")
    expect(page.get_by_role("region", name="Next fire times").get_by_role("listitem").first).to_contain_text(
        "Fri 2091-01-26 18:00"
    )
    save(page)
    inner = {"name": "serial", "serial": [{"name": "sql", "sql": "insert into store values (${size})"}]}
    assert document(site, "sales/nightly") == {
        "variables": {"size": {"type": "number", "default": "10"}},
        "schedules": [{"monthly": "last friday", "timezone": "Europe/Berlin", "at": "18:00", "from": "2091-01-01"}],
        "steps": [
            {"name": "dimensions", "parallel": [{"run": "dim/product"}, {"run": "dim/store"}]},
            {"case": "size", "when": [{"greater_than": "9", "steps": [inner]}], "else": [{"run": "dim/time"}]},
        ],
    }
    click(page, "Start…")
    submit(page, "Start")
    expect(status(page)).to_have_text("Done")
    assert statuses(site.bench.project.status("sales/nightly"))["dim/time"] == "skipped"
    assert site.bench.column("select id from store") == [7, 10]


def test_steps_and_scenarios_are_dragged(site, visit):
    site.bench.plan("steps:\n  # first\n  - run: a\n  - parallel: []\n  - {case: context, else: []}\n", "dragged")
    page = visit("/plans/dragged", "designer")
    page.get_by_role("button", name="dim/time").drag_to(step(page, "parallel"))
    step(page, "a").drag_to(step(page, "else"))
    page.get_by_title("b", exact=True).drag_to(step(page, "dim/time"), target_position={"x": 90, "y": 3})
    expect_tree(page, "root_step .parallel ..b ..dim/time .case ..else ...a")
    step(page, "case").drag_to(step(page, "else"))  # into itself
    step(page, "case").drag_to(step(page, "parallel"), target_position={"x": 90, "y": 3})
    expect_tree(page, "root_step .case ..else ...a .parallel ..b ..dim/time")
    save(page)
    source = site.bench.project.read_plan("dragged")
    assert "# first" in source.text
    assert source.document["steps"] == [
        {"case": "context", "else": [{"run": "a"}]},
        {"parallel": [{"run": "b"}, {"run": "dim/time"}]},
    ]


def test_the_keyboard_does_all_that_dragging_does(site, visit):
    site.bench.plan("steps:\n  - run: a\n  - run: b\n", "keys")
    page = visit("/plans/keys", "designer")

    def press(keys):
        for key in keys.split():
            page.keyboard.press(key)

    page.get_by_role("tree").focus()
    press("a ArrowDown ArrowDown Enter Escape Alt+ArrowUp Alt+ArrowUp ArrowDown Alt+ArrowRight")
    expect_tree(page, "root_step .parallel ..a .b")
    press("End Control+x ArrowUp Control+v Alt+ArrowUp")
    expect_tree(page, "root_step .parallel ..b ..a")
    press("ArrowLeft Control+d End Alt+ArrowLeft ArrowUp Delete")
    expect_tree(page, "root_step .parallel ..b ..a .parallel_2 .a#2")
    press("Control+z Control+z Control+z")
    expect_tree(page, "root_step .parallel ..b ..a")
    press("Control+Shift+z Control+z Home")
    field(page, "Find a scenario").fill("time")
    press("Enter Control+s")
    expect(page.get_by_role("region", name="Changes")).to_contain_text("+  - run: dim/time")
    press("Enter")
    expect_saved(page)
    assert list(statuses(site.bench.project.run("keys"))) == ["b", "a", "dim/time"]


def test_a_mistake_shows_on_its_step_and_field(site, visit):
    site.bench.plan("steps:\n  - serial:\n      - {run: a, priority: 1}\n  - run: b\n", "checked")
    page = visit("/plans/checked?step=a", "designer")
    field(page, "Timeout").fill("soon")
    expect(field(page, "Timeout")).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_role("region", name="The selected step")).to_contain_text("'soon' is not a duration")
    click(page, "Collapse all")
    expect(step(page, "serial")).to_contain_text("1 mistake")
    open_tab(page, "Settings")
    page.get_by_role("region", name="Checks").get_by_role("button").click()
    expect(field(page, "Timeout")).to_be_focused()
    field(page, "Timeout").fill("5m")
    expect(page.get_by_text("No mistakes")).to_be_visible()
    open_tab(page, "Variables")
    click(page, "Undo")  # which goes to what it undoes
    expect(field(page, "Scenario")).to_have_value("a")
    expect(field(page, "Timeout")).to_have_value("soon")
    site.bench.write("scenarios/flawed.sql", "select ${nope}")
    field(page, "Scenario").fill("flawed")
    expect(page.get_by_role("region", name="The selected step")).to_contain_text("scenarios/flawed.sql:1: unknown")


def test_handlers_values_and_renames(site, visit):
    plan = "variables: {x: {default: 1}}\nnotify: ${env.A}\nsteps:\n  - {run: a, set: {x: 2}}\n  - graph: dim/*\n"
    site.bench.plan(plan, "rich")
    page = visit("/plans/rich", "designer")
    choose(page, "Add step", "Exception handler…")
    field(page.get_by_role("dialog"), "Name").fill("page")
    submit(page, "Add")
    choose(page, "Add step", "Shell")
    page.keyboard.type("true")
    step(page, "dim/*").click()
    field(page, "Selector").fill("dim/time")
    step(page, "a").click()
    field(page, "Exception").select_option("page")
    field(page, "For each").fill("region")
    page.keyboard.press("Enter")
    page.keyboard.type('EU, "A, B"')
    step(page, "page").click()
    for tab, name in (("Steps", "call"), ("Variables", "y")):
        open_tab(page, tab)
        click(page, "Rename…")
        field(page.get_by_role("dialog"), "Name").fill(name)
        submit(page, "Rename")
    open_tab(page, "Alerts")
    page.get_by_role("checkbox", name="Warning").uncheck()
    save(page)
    assert document(site, "rich") == {
        "variables": {"y": {"default": "1"}},
        "notify": [{"to": "${env.A}", "when": ["error", "late", "missed", "refused", "lost"]}],
        "steps": [
            {"run": "a", "set": {"y": "2"}, "exception": "call", "for_each": {"region": ["EU", "A, B"]}},
            {"graph": ["dim/time"]},
        ],
        "exceptions": {"call": [{"name": "shell", "shell": "true"}]},
    }


def test_every_key_of_a_plan_has_a_control(site, visit):
    leaves = "{run: a}, {sql: x}, {shell: x}, {python: x}, {wait: {file: x}}, {plan: x}, {case: x}, {parallel: []}"
    site.bench.plan(f"variables: {{x: {{}}}}\nschedules: [{{daily: '02:00'}}]\nsteps: [{{graph: [{leaves}]}}]", "all")
    page = visit("/plans/all", "designer")

    def keys(depth):
        expect(page.locator(".form-pane")).to_be_visible()
        paths = page.locator("main [data-path]").evaluate_all("all => all.map((e) => JSON.parse(e.dataset.path))")
        return {path[depth] for path in paths if len(path) > depth}

    def missing(spec, found):
        return set(spec.__struct_encode_fields__) - found - {"origin", "flaws", "under"}

    of_plan, of_steps, of_schedules = keys(0), set(), set()
    for depth in [2] + [4] * 8:
        page.get_by_role("tree").press("ArrowDown")
        of_steps |= keys(depth)
    assert missing(StepSpec, of_steps) == {"serial", "parallel", "graph", "when", "else"}  # the tree has these
    open_tab(page, "Settings")
    assert missing(PlanSpec, of_plan | keys(0)) == {"steps", "exceptions", "variables", "schedules", "notify"}
    open_tab(page, "Variables")
    assert missing(VariableSpec, keys(2)) == set()
    open_tab(page, "Schedules")
    for index in range(field(page, "Runs").locator("option").count()):
        of_schedules |= keys(2) | {*field(page, "Runs").select_option(index=index)}
    assert missing(ScheduleSpec, of_schedules) == set()


def test_a_large_plan_draws_only_the_rows_in_view(site, visit):
    site.bench.plan("steps:\n" + "".join(f"  - {{name: s{n}, run: a}}\n" for n in range(2000)), "large")
    page = visit("/plans/large?step=s1500", "viewer")
    expect(step(page, "s1500")).to_be_in_viewport()
    assert page.get_by_role("treeitem").count() < 100
    field(page, "Find a step").fill("S1999")
    expect_tree(page, "root_step .s1999")
