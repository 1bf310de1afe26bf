"""What the pages show, and how they follow a run."""

import csv
import json
import re
import sqlite3
import time
from contextlib import closing
from datetime import timedelta
from itertools import pairwise

from playwright.sync_api import expect
from support.pages import click, row, sign_in, status, step_names
from support.server import PASSWORD
from support.workbench import gate, until

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
PHONE = {"viewport": {"width": 360, "height": 740}}


def gated(bench, name, before=""):
    bench.plan(f"steps:\n{before}  - {{name: slow, shell: 'echo first; {gate(name)}; echo second'}}", name)
    instance = bench.project.run(name, detach=True).instance
    bench.reach(name)
    return instance


def test_a_live_run_keeps_scroll_focus_selection_and_closed_branches(site, visit):
    leaves = {name: [{"name": f"{name}{n}", "sql": "select 1"} for n in range(100)] for name in "ab"}
    groups = "".join(f"  - {json.dumps({'name': name, 'parallel': steps})}\n" for name, steps in leaves.items())
    page = visit(f"/instances/{gated(site.bench, 'live', groups)}")
    grid = page.get_by_role("treegrid")
    row(page, "a").click()
    page.keyboard.press("ArrowLeft")
    expect(grid).to_have_attribute("aria-rowcount", "105")
    for key in ("End", "ArrowUp"):
        page.keyboard.press(key)
    expect(row(page, "slow")).to_contain_text("Running")
    expect(page.get_by_role("complementary").get_by_role("heading", level=2)).to_have_text("b99")
    assert step_names(page).count() < 80
    scrolled = grid.evaluate("grid => grid.scrollTop")
    site.bench.write("live", "")
    expect(row(page, "slow")).to_contain_text("Done")
    expect(status(page)).to_have_text("Done")
    expect(grid).to_be_focused()
    expect(grid).to_have_attribute("aria-rowcount", "105")
    expect(row(page, "b99")).to_have_attribute("aria-selected", "true")
    assert grid.evaluate("grid => grid.scrollTop") == scrolled > 1000
    page.reload()
    expect(row(page, "b99")).to_be_in_viewport()


def test_back_finds_a_page_as_it_was_left(site, visit):
    groups = [{"name": name, "serial": [{"name": f"{name}{n}", "sql": "select 1"} for n in range(40)]} for name in "ab"]
    site.bench.plan(json.dumps({"steps": groups}), "back")
    site.bench.project.run("back")
    page = visit("/sessions?plan=back")
    page.get_by_role("row", name="a30").get_by_role("link", name="back #").click()
    expect(row(page, "a30")).to_be_in_viewport()
    grid = page.get_by_role("treegrid")
    for key in ("ArrowLeft", "ArrowLeft", "End"):
        grid.press(key)
    row(page, "b25").click()
    scrolled = grid.evaluate("grid => grid.scrollTop")
    row(page, "b25").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("b25")
    page.go_back()
    expect(grid).to_have_attribute("aria-rowcount", "44")
    expect(grid).to_have_js_property("scrollTop", scrolled)
    page.go_back()
    expect(page.get_by_role("row", name="a30")).to_be_in_viewport()


def test_every_failure_of_a_run_leads_to_its_line(site, visit):
    (bench := site.bench).write("scenarios/lines/py.py", "def main():\n    print('1%\\r9%')\n    return {}['lost']\n")
    bench.write("scenarios/lines/sql.sql", "select 0;\nselect 1,\n" + "  2,\n" * 30 + "  absent" + ",\n  3" * 30)
    bench.plan("steps: [{max_parallel: 1, parallel: [{run: lines/py, priority: 1}, {run: lines/sql}]}]", "lines")
    instance = bench.project.run("lines").instance
    page = visit("/")
    item = page.locator(".item").filter(has_text=f"lines #{instance}")
    expect(item).to_contain_text(re.compile("2 steps failed.*lines/py KeyError: 'lost'"))
    item.get_by_role("link").click()
    expect(page.get_by_label("Last output")).to_contain_text(re.compile(r"1%\n9%.*return \{\}", re.DOTALL))
    click(page, "1 other step failed too")
    row(page, "lines/sql").click()
    expect(marked := page.get_by_label("Failed statement").locator("mark")).to_have_text("absent,")
    expect(marked).to_be_in_viewport()
    page.get_by_role("link", name="Open its session").click()
    page.get_by_role("tab", name="Code").click()
    expect(page.get_by_role("region", name="Code").locator("mark")).to_have_text("return {}['lost']")


def test_a_step_that_hangs_is_named_and_the_forecast_owns_up(site, visit):
    (bench := site.bench).plan("steps: [{name: slow, shell: 'true'}]", "hung")
    bench.project.run("hung")
    instance = gated(bench, "hung")
    session = bench.project.status(instance).step("slow").session_id
    with closing(sqlite3.connect(bench.folder / ".loadplan/repository.db", timeout=60)) as repository, repository:
        repository.execute("update lp_steps set started_at = started_at - 3600 where session_id = ?", [session])
    page = visit("/")
    expect(page.get_by_role("region", name="Running")).to_contain_text("slow is taking far longer than its usual")
    page.get_by_role("link", name=f"hung #{instance}").click()
    expect(page.locator(".run-strip")).to_contain_text("at the earliest")
    bench.write("hung", "")
    expect(status(page)).to_have_text("Done")
    expect(page.get_by_text("is taking far longer")).to_have_count(0)


def test_long_names_push_no_column_out_of_sight(site, visit):
    site.bench.plan(f"steps: [{{name: {'step' * 25}, shell: exit 1}}]", plan := f"long/{'plan' * 20}")
    site.bench.project.run(plan)
    for width in (390, 1366):
        page = visit("/", viewport={"width": width, "height": 800})
        for path in ("/?find=long", *(f"/{each}?folder=long" for each in ("executions", "sessions", "last-load"))):
            page.goto(path)
            expect(page.locator("tbody")).to_contain_text(plan)
            assert page.locator(".table").evaluate("box => box.scrollWidth - box.clientWidth") == 0, (width, path)
    page.goto(f"/instances/{plan}/runs/1")
    expect(page).to_have_url(re.compile(r"/instances/\d+/runs/1$"))


def test_home_lists_and_output_follow_a_run(site, visit):
    home = visit("/")
    (runs := home.context.new_page()).goto("/executions?plan=followed")
    expect(runs.get_by_text("Nothing matches these filters")).to_be_visible()
    instance = gated(site.bench, "followed")
    expect(home.get_by_role("region", name="Running")).to_contain_text(f"followed #{instance}")
    expect(runs.get_by_role("row", name="followed")).to_contain_text("Running")
    session = site.bench.project.status(instance).step("slow").session_id
    (output := home.context.new_page()).goto(f"/sessions/{session}?tab=output")
    expect(output.get_by_role("region", name="Output")).to_have_text("first")
    site.bench.write("followed", "")
    expect(output.get_by_role("region", name="Output")).to_have_text("first second")
    expect(status(output)).to_have_text("Done")
    expect(home.get_by_role("region", name="Running")).to_contain_text("Nothing is running")
    expect(runs.get_by_role("row", name="followed")).to_contain_text("Done")


def test_output_is_followed_even_when_its_box_shrinks(site, visit):
    site.bench.plan(f"steps: [{{name: s, shell: 'seq 200; {gate('tail')}; seq 50; echo end; exit 1'}}]", "tail")
    instance = site.bench.project.run("tail", detach=True).instance
    site.bench.reach("tail")
    page = visit(f"/sessions/{site.bench.project.status(instance).step('s').session_id}")
    expect(output := page.get_by_role("region", name="Output")).to_contain_text("200")
    page.set_viewport_size({"width": 1280, "height": 620})
    site.bench.write("tail", "")
    expect(output).to_contain_text("end")
    expect(status(page)).to_have_text("Error")
    until(lambda: output.evaluate("box => box.scrollHeight - box.scrollTop - box.clientHeight") < 8)


def test_a_lost_server_and_an_ended_session_are_shown_and_recovered_from(site, visit):
    page = visit(f"/instances/{gated(site.bench, 'outage')}?step=slow", "viewer")
    expect(page.get_by_role("heading", name="Properties")).to_be_visible()
    site.stop()
    expect(page.get_by_text("No connection since")).to_be_visible()
    site.bench.write("outage", "")
    site.passwords("viewer")  # which ends the user's sessions
    site.start()
    expect(page.get_by_role("dialog", name="Your session has ended")).to_be_visible()
    expect(page.get_by_text("No connection since")).to_have_count(0)
    sign_in(page, "viewer", PASSWORD)
    expect(status(page)).to_have_text("Done")
    expect(row(page, "slow")).to_have_attribute("aria-selected", "true")


def test_a_hidden_tab_lets_go_of_its_stream_and_catches_up(site, visit):
    def set_hidden(value):
        page.evaluate(
            """value => {
                Object.defineProperty(document, "hidden", { value, configurable: true });
                document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
            }""",
            value,
        )

    page = visit("/sessions")
    with page.expect_response(re.compile("/steps/events")):
        page.goto(f"/instances/{(instance := gated(site.bench, 'hidden'))}")
    with page.expect_event("requestfailed", lambda request: "/steps/events" in request.url):
        set_hidden(True)
    site.bench.write("hidden", "")
    until(lambda: site.bench.project.status(instance).end)
    expect(status(page)).to_have_text("Running")
    set_hidden(False)
    expect(status(page)).to_have_text("Done")


def test_the_trees_tools(site, visit):
    site.bench.plan(
        """
        exceptions: {alert: [{name: page, sql: select 1}]}
        steps:
          - {name: quiet, serial: [{name: fill, sql: "create table tools (n); insert into tools values (1), (2)"}]}
          - {name: loud, exception: alert, serial: [{name: broken, shell: exit 3}]}
        """,
        "tools",
    )
    page = visit(f"/instances/{site.bench.project.run('tools').instance}")
    click(page, "Collapse all")
    expect(step_names(page)).to_have_text(["root_step", "quiet", "loud"])
    click(page, "Show exceptions")
    expect(step_names(page)).to_have_text(["root_step", "quiet", "loud", "broken", re.compile("alert"), "page"])
    click(page, "1 error")
    expect(step_names(page)).to_have_text(["root_step", "loud", "broken"])
    click(page, "Only error")
    page.get_by_label("Find a step").fill("FIL")
    page.reload()
    expect(step_names(page)).to_have_text(["root_step", "quiet", "fill"])
    click(page, "Columns")
    page.get_by_role("menuitem", name="Show all").click()
    page.reload()
    expect(page.get_by_role("columnheader")).to_have_count(26)
    titles = page.get_by_role("columnheader").all_text_contents()[1:]
    cells = dict(zip(titles, row(page, "fill").get_by_role("gridcell").all_text_contents(), strict=True))
    expected = {"Rows": "2", "Inserts": "2", "Return code": "0", "Step ID": "2", "Session status": "Done"}
    assert {title: cells[title] for title in expected} == expected


def test_the_picture_and_the_timeline_of_a_graph(site, visit):
    site.bench.plan(
        """
        steps:
          - graph:
              - {name: a, needs: [], shell: sleep 0.05}
              - {name: b, needs: [a], shell: exit 1}
              - {name: c, needs: [a, b], shell: "true"}
              - {name: apart, needs: [], enabled: false, shell: "true"}
        """,
        "graphed",
    )
    instance = site.bench.project.run("graphed").instance
    page = visit(f"/instances/{instance}?tab=dependencies")
    picture = page.get_by_role("group", name="Dependencies")
    nodes = [picture.get_by_role("button", name=name, exact=True) for name in ("a: Done", "b: Error", "c: Blocked")]
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(n.bounding_box() for n in nodes))
    expect(picture.locator(".canvas > svg path")).to_have_count(2)  # from a to c is implied
    nodes[1].click()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("complementary").get_by_role("heading", level=2)).to_have_text("c")
    page.get_by_label("Show", exact=True).select_option("related")
    expect(picture.get_by_role("button")).to_have_text(["a", "b", "c"])
    page.get_by_role("tab", name="Timeline").click()
    page.get_by_label("Critical path only").check()
    expect(step_names(page)).to_have_text(["root_step", "graph", "a", "b", "c"])
    first, second = (row(page, name).locator(".bar.critical").bounding_box() for name in "ab")
    assert first["x"] + first["width"] <= second["x"] + 1


def test_a_late_load_is_on_the_home_page_and_its_deadline_on_the_timeline(site, visit):
    schedule = "{on_startup: true, deadline: 1h}"
    site.bench.plan(f"schedules: [{schedule}]\nsteps: [{{name: slow, shell: '{gate('tardy')}'}}]", "tardy")
    site.stop()
    site.start()
    site.bench.reach("tardy")
    with closing(sqlite3.connect(site.bench.folder / ".loadplan/repository.db", timeout=60)) as repository, repository:
        repository.execute("update lp_fires set deadline = ? where plan = 'tardy'", [time.time()])  # the hour is up
    page = visit("/")
    attention = page.get_by_role("region", name="Needs attention")
    expect(attention).to_contain_text("Has missed its deadline")
    attention.get_by_role("link", name="tardy #").click()
    page.get_by_role("tab", name="Timeline").click()
    expect(row(page, "slow").locator(".deadline-line")).to_be_visible()
    site.bench.write("tardy", "")
    expect(page.get_by_text(re.compile(r"\d, missed"))).to_be_visible()


def test_filters_and_pages_live_in_the_address(site, visit):
    steps = [{"name": f"s{n}", "sql": "select 1", "keywords": "odd" if n % 2 else "even"} for n in range(60)]
    site.bench.plan(json.dumps({"steps": steps}), "sales/many")
    start = site.bench.project.run("sales/many").start
    page = visit("/sessions", timezone_id="Etc/GMT-14")
    rows = page.locator("tbody tr")
    page.get_by_label("Folder").select_option("sales")
    click(page, "Next page")
    expect(rows).to_have_count(10)
    page.get_by_label("Keyword").select_option("odd")
    expect(rows).to_have_count(30)
    assert page.url == f"{site.url}/sessions?folder=sales&keyword=odd"
    day = (start + timedelta(hours=14)).date()
    page.goto(f"/executions?folder=sales&status=done&since={day}&until={day}")
    expect(rows).to_have_text([re.compile(f"sales/many.*{day}")])
    page.get_by_label("From").fill(str(day + timedelta(days=1)))
    expect(page.get_by_text("Nothing matches these filters")).to_be_visible()


def test_the_last_load_downloads_as_text_that_no_spreadsheet_runs(site, visit):
    names = {"=1+1": "'=1+1", "@sum": "'@sum", "a;-2": "a;'-2", 'naïve, "quoted"': 'naïve, "quoted"'}
    site.bench.plan(json.dumps({"steps": [{"name": name, "sql": "select 1"} for name in names]}), "sheet")
    site.bench.project.run("sheet")
    page = visit("/last-load?plan=sheet")
    with page.expect_download() as download:
        click(page, "Download CSV")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        found = {(each["load_object"], each["execution_result"]) for each in csv.DictReader(file)}
    assert found == {(name, "Success") for name in names.values()}


def test_markup_stays_text_and_every_page_fits_a_phone(site, visit):
    steps = [
        {"name": f"say {MARKUP}", "needs": [], "writes": [], "shell": 'echo "$value"', "keywords": [MARKUP]},
        {"name": MARKUP, "needs": [f"say {MARKUP}"], "sql": f'select * from "{MARKUP}"'},
    ]
    variables = {"value": {"default": MARKUP, "description": MARKUP}}
    site.bench.plan(json.dumps({"description": MARKUP, "variables": variables, "steps": [{"graph": steps}]}), "markup")
    report = site.bench.project.run("markup")
    run, (said, failed) = f"/instances/{report.instance}/runs/1", (report.step(s["name"]).session_id for s in steps)
    places = {
        "/": ".item",
        "/executions?plan=markup": "tbody",
        "/sessions?plan=markup": "tbody",
        "/last-load?plan=markup": "tbody",
        f"/sessions/{said}?tab=output": ".sheet",
        f"/sessions/{failed}?tab=code": ".sheet",
        f"/sessions/{failed}?tab=tasks": "tbody",
        f"{run}?step={MARKUP}": ".inspector .section",
        **{f"{run}?tab={tab}": ".panel" for tab in ("steps", "timeline", "dependencies", "variables", "details")},
    }
    page = visit("/", **PHONE)
    for path, place in places.items():
        page.goto(path)
        expect(page.locator(place).filter(has_text=MARKUP).first).to_be_visible()
        assert page.locator("main img, main b").count() == 0, path
        assert page.locator("main").evaluate("main => main.scrollWidth") == 360, path
    for name in ("Restart…", "Start anew…"):
        click(page, name)
        expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
        assert page.locator("dialog img, dialog b").count() == 0
        click(page, "Cancel")


def test_what_is_not_there_is_named(visit):
    page = visit("/instances/99999/runs/1")
    expect(page.get_by_role("alert")).to_contain_text("99999")
    page.goto("/sessions/99999")
    expect(page.get_by_role("alert")).to_contain_text("There is no session 99999")
    page.goto("/sessions/latest")
    expect(page.get_by_text("There is no such page")).to_be_visible()


def test_home_follows_edits_of_schedules_and_outlives_a_broken_project_file(site, visit):
    (bench := site.bench).plan("schedules: [{yearly: 12-31}]\nsteps: [{name: s, sql: select 1}]", "edited")
    page = visit("/")
    expect(page.get_by_role("region", name="Next")).to_contain_text("edited")
    bench.plan("schedules: [{yearly: 13-31}]\nsteps: [{name: s, sql: select 1}]", "edited")
    assert [each.plan for each in site.client().agenda().broken] == ["edited"]
    bench.configure("max_sesions: 3")
    try:
        page.reload()
        expect(page.get_by_role("region", name="Needs attention")).to_contain_text("max_sesions")
        expect(page.get_by_role("table", name="Plans")).to_contain_text("edited")
    finally:
        bench.configure("")
