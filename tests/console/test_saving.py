"""The files stay the truth, and unsaved work is not lost."""

import pytest
from playwright.sync_api import expect
from support.designer import choose, expect_saved, expect_tree, field, open_tab, save, step, submit
from support.pages import click, sign_in
from support.server import PASSWORD

PLAN = """\
# The night's load
description: old
log_level: 3

steps:
  # Customers go first
  - name: one   # lined up
    shell: 'true'
    timeout: 5m   # agreed with the DBA

  - {name: two, shell: "true"}
"""
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def editing(site, visit, request):
    """A page on a plan with an unsaved change, and the plan's file."""
    name = request.node.name[5:40].strip("_")
    file = site.bench.write(f"plans/{name}.yaml", PLAN)
    page = visit(f"/plans/{name}?step=one", "designer")
    field(page, "Timeout").fill("")
    field(page, "Timeout").press_sequentially("10m")
    return page, file


def test_a_save_shows_and_changes_one_line(editing):
    page, file = editing
    click(page, "Save…")
    expect(page.locator(".diff").locator(".added, .removed")).to_have_text(
        ["-    timeout: 5m   # agreed with the DBA", "+    timeout: 10m   # agreed with the DBA"]
    )
    assert file.read_text() == PLAN
    submit(page, "Save")
    expect_saved(page)
    assert file.read_text() == PLAN.replace("5m", "10m")


def test_a_draft_outlasts_leaving_a_reload_and_the_session(site, editing):
    page, file = editing
    page.get_by_role("link", name="Plans").click()
    expect(page.get_by_role("listitem").filter(has_text=file.stem)).to_contain_text("Unsaved changes")
    page.go_back()
    expect(field(page, "Timeout")).to_have_value("10m")
    page.on("dialog", lambda question: question.accept())
    page.reload()
    expect(page.get_by_text("No mistakes")).to_be_visible()
    click(page, "Save…")
    site.passwords("designer")  # which ends the session
    submit(page, "Save")
    sign_in(page, "designer", PASSWORD)
    expect_saved(page)
    assert file.read_text() == PLAN.replace("5m", "10m")


def test_a_draft_outlasts_a_hidden_tab_that_the_browser_unloads(editing):
    page, _ = editing
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    with page.context.expect_page() as opened:  # it gets a copy of the tab's storage, and no beforeunload has run
        page.evaluate("void open(location.href)")
    expect(field(opened.value, "Timeout")).to_have_value("10m")


def test_another_change_is_merged_and_never_overwritten(editing):
    page, file = editing
    click(page, "Save…")
    expect(page.get_by_role("dialog")).to_be_visible()
    file.write_text(theirs := PLAN.replace("old", "theirs"))
    submit(page, "Save")
    expect(page.get_by_role("region", name="Changes to the file")).to_contain_text("+description: theirs")
    assert file.read_text() == theirs
    submit(page, "Merge into my draft")
    submit(page, "Save")
    expect_saved(page)
    assert file.read_text() == theirs.replace("5m", "10m")


def test_two_changes_of_one_line_are_left_to_choose_from(editing):
    page, file = editing
    file.write_text(PLAN.replace("5m", "1h"))
    field(page, "Timeout").fill("20m")
    click(page, "See the change…")
    submit(page, "Merge into my draft")
    text = field(page, f"plans/{file.name}")
    assert "<<<<<<< your draft\n    timeout: 20m" in text.input_value()
    click(page, "Save…")
    expect(page.get_by_text("Keep one version between")).to_be_visible()
    text.fill(PLAN.replace("5m", "2h"))
    save(page)
    assert file.read_text() == PLAN.replace("5m", "2h")


def test_a_deleted_file_is_written_anew_and_mistakes_take_force(editing):
    page, file = editing
    file.unlink()
    field(page, "Timeout").fill("soon")
    expect(page.get_by_text("has been deleted or renamed")).to_be_visible()
    click(page, "Save…")
    submit(page, "Save with mistakes")
    expect_saved(page)
    assert file.read_text() == PLAN.replace("5m", "soon")


def test_an_edit_that_the_text_cannot_take_is_undone_alone(site, visit):
    file = site.bench.write("plans/shared.yaml", "retry: &r {attempts: 2}\nsteps: [{name: a, shell: x, retry: *r}]\n")
    page = visit("/plans/shared", "designer")
    field(page, "Timeout").fill("1h")
    field(page, "Attempts").fill("3")
    expect(page.get_by_text("Make this change in the text")).to_be_visible()
    expect(field(page, "Attempts")).to_have_value("2")
    save(page)
    assert "{attempts: 2}\ntimeout: 1h\n" in file.read_text()


WRITTEN = """\
variables:
  land:
    default: NO
    description: |
      Line one
      Line two
  constructor: {secret: true, default: hush}
notify: [json://hush@localhost]
schedules:
  - daily: 02:30  # agreed
    active: no
  - {yearly: 12-31, at: "18:00"}
steps:
  - name: all
    enabled: true  # stated
    # the feed is flaky
    on_error: ignore
    serial:
      - {name: file, wait: {file: x, every: 5s}}
  - case: land
    when:
      - {in: [NO, SE], steps: []}
"""


def go_through(page, label, *options):
    for option in options:
        field(page, label).focus()
        field(page, label).select_option(option)
        expect(field(page, label)).to_be_focused()


def test_going_there_and_back_changes_nothing(site, visit):
    site.bench.plan(WRITTEN, "back")
    page = visit("/plans/back?step=all", "designer")
    go_through(page, "On error", "raise", "ignore")
    go_through(page, "Runs its steps", "parallel", "graph", "serial")
    field(page, "Enabled").dblclick()
    step(page, "file").click()
    go_through(page, "Waits for", "sql", "file")
    step(page, "when").click()
    go_through(page, "When land", "is_null", "equals", "in")
    open_tab(page, "Schedules")
    go_through(page, "Runs", "hourly", "weekly", "daily")
    open_tab(page, "Alerts")
    page.get_by_label("A run fails").uncheck()
    page.get_by_label("A run fails").check()
    expect_saved(page)
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()


def test_forms_keep_line_breaks_and_times_and_hide_secrets(site, visit):
    file = site.bench.write("plans/forms.yaml", WRITTEN)
    page = visit("/plans/forms?tab=variables", "designer")
    field(page, "Description").press("Control+Home")
    field(page, "Description").press("A")
    page.get_by_role("button", name="constructor").click()
    expect(field(page, "Default")).to_have_css("-webkit-text-security", "disc")
    open_tab(page, "Alerts")
    expect(field(page, "Send to")).to_have_css("-webkit-text-security", "disc")
    expect(page.get_by_role("navigation", name="The recipients")).not_to_contain_text("hush")
    open_tab(page, "Schedules")
    go_through(page, "Runs", "weekly")
    page.get_by_role("button", name="2. Yearly").click()
    go_through(page, "Runs", "daily")
    open_tab(page, "Steps")
    step(page, "all").click()
    go_through(page, "On error", "raise")
    click(page, "Save…")
    expect(page.get_by_role("dialog")).to_contain_text("It removes 1 comment:# the feed is flaky")
    submit(page, "Save")
    expect_saved(page)
    assert file.read_text() == (
        WRITTEN.replace("Line one", "ALine one")
        .replace("daily: 02:30  # agreed\n    active: no", "weekly: mon  # agreed\n    active: no\n    at: 02:30")
        .replace('yearly: 12-31, at: "18:00"', "daily: 18:00")
        .replace("    # the feed is flaky\n    on_error: ignore\n", "")
    )


def test_a_copy_of_a_plan_does_not_fire(site, visit):
    file = site.bench.write("plans/original.yaml", WRITTEN)
    page = visit("/plans/original", "designer")
    choose(page, "More", "Duplicate…")
    submit(page, "Create")
    expect(page.get_by_role("heading", level=1)).to_have_text("original_copy")
    copy = WRITTEN.replace('"18:00"}', '"18:00", active: false}')
    assert (file.read_text(), file.with_stem("original_copy").read_text()) == (WRITTEN, copy)


def test_a_step_that_was_cut_is_never_doubled(editing):
    page, _ = editing
    page.get_by_role("tree").press("Control+x")
    field(page, "Name").fill("first")
    page.get_by_role("tree").press("Control+v")
    expect(page.get_by_text("one has changed since you cut it")).to_be_visible()
    expect_tree(page, "root_step .first .two")


def test_an_untouched_draft_follows_its_file_and_one_of_a_lost_file_can_be_discarded(site, visit):
    file = site.bench.write("plans/followed.yaml", PLAN)
    page = visit("/plans/followed?step=one", "designer")
    expect(page.get_by_text("No mistakes")).to_be_visible()
    file.write_text(PLAN.replace("5m", "1h"))
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(field(page, "Timeout")).to_have_value("1h")
    field(page, "Timeout").fill("2h")
    file.unlink()
    choose(page, "More", "Discard changes…")
    submit(page, "Discard")
    expect(page.get_by_role("heading", level=1)).to_have_text("Designer")


def test_renaming_and_deleting_say_what_refers_to_a_plan(site, visit):
    inner = site.bench.write("plans/inner.yaml", PLAN)
    site.bench.plan("steps: [{plan: inner}]", "outer")
    page = visit("/plans", "designer")
    choose(page, "Actions for inner", "Rename or move…")
    expect(page.get_by_role("dialog")).to_contain_text("outer includes it plans/outer.yaml:1")
    field(page, "Name").fill("sub folder/inner")
    submit(page, "Rename")
    expect(page.get_by_role("alert")).to_contain_text("still needed")
    field(page, "Rename it all the same").check()
    submit(page, "Rename")
    expect(page.get_by_role("heading", level=1)).to_have_text("sub folder/inner")
    assert (moved := inner.parent / "sub folder/inner.yaml").read_text() == PLAN
    choose(page, "More", "Delete…")
    submit(page, "Delete")
    expect(page.get_by_role("heading", level=1)).to_have_text("Designer")
    assert not moved.exists()


def test_a_sql_scenario_is_checked_as_it_is_typed(site, visit):
    file = site.bench.write("scenarios/stage/x.sql", "select 1\n")
    page = visit("/plans?tab=scenarios", "designer")
    click(page, "New SQL scenario")
    field(page, "SQL").fill("select")
    field(page, "SQL").press("Escape")  # which must not drop it
    submit(page, "Cancel")
    page.get_by_role("link", name="x", exact=True).click()
    field(page, "scenarios/stage/x.sql").fill("select 1;\nselect ${nope}\n")
    expect(page.get_by_role("region", name="Checks")).to_contain_text("scenarios/stage/x.sql:2")
    click(page, "Undo")
    expect(field(page, "scenarios/stage/x.sql")).to_have_value("select 1\n")
    field(page, "scenarios/stage/x.sql").fill("select 2\n")
    save(page)
    assert file.read_text() == "select 2\n"


def test_markup_stays_text(editing):
    page, file = editing
    field(page, "Name").fill(MARKUP)
    field(page, "Timeout").fill(MARKUP)
    expect(step(page, MARKUP)).to_contain_text("1 mistake")
    open_tab(page, "Settings")
    field(page, "Description").fill(MARKUP)
    click(page, "Save…")
    expect(page.get_by_role("region", name="Changes")).to_contain_text(f"+description: {MARKUP}")
    expect(page.locator("img:not(.logo)")).to_have_count(0)
    submit(page, "Save with mistakes")
    expect_saved(page)
    page.get_by_role("link", name="Plans").click()
    expect(page.get_by_role("listitem").filter(has_text=file.stem)).to_contain_text(MARKUP)


def expect_read_only(page, why):
    expect(page.get_by_text(why)).to_be_visible()
    expect(field(page, "Timeout")).not_to_be_editable()
    page.get_by_role("tree").press("Delete")
    expect(step(page, "one")).to_have_attribute("draggable", "false")
    for name in ("Save…", "Add step"):
        expect(page.get_by_role("button", name=name)).to_have_count(0)


def test_an_operator_reads_a_plan_without_its_secrets(site, visit):
    site.bench.plan(PLAN + "variables: {key: {secret: true, default: hush}}\n", "guarded")
    page = visit("/plans/guarded?step=one", "operator")
    expect_read_only(page, "changes take the role designer, and yours is operator")
    expect(page.get_by_role("tab", name="Text")).to_have_count(0)
    open_tab(page, "Variables")
    expect(field(page, "Default")).to_have_value("***")


def test_an_execution_repository_is_read_only(site, visit):
    site.bench.plan(PLAN, "released")
    site.bench.project.repository_kind("execution")
    try:
        expect_read_only(visit("/plans/released?step=one", "admin"), "this is an execution repository")
    finally:
        site.bench.project.repository_kind("development")
