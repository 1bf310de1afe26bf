"""Signing in, moving about, and what happens when the server or the session goes away."""

import re

from playwright.sync_api import expect
from support.pages import sign_in
from support.server import PASSWORD

from loadplan.web.pages import CONSOLE


def test_signing_in_leads_to_the_address_that_was_asked_for(site, visit):
    site.passwords("viewer")
    page = visit("/executions?status=error", None)
    sign_in(page, "viewer", "not the password")
    expect(page.get_by_role("alert")).to_have_text("The user or the password is wrong.")
    sign_in(page, "viewer", PASSWORD)
    expect(page.get_by_role("heading", level=1)).to_have_text("Executions")
    assert page.url == f"{site.url}/executions?status=error"
    page.get_by_role("button", name="viewer (viewer)").click()
    page.get_by_role("menuitem", name="Sign out").click()
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()


def test_the_theme_follows_the_system_until_one_is_chosen(visit):
    page = visit("/no/such/page", color_scheme="dark")
    expect(page.get_by_text("There is no such page")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 24)")
    page.get_by_role("button", name="operator (operator)").press("Enter")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_no_module_can_turn_text_into_markup_or_has_long_lines():
    sinks = re.compile(r"(inner|outer)HTML|insertAdjacentHTML|document\.write|DOMParser|setHTML|ContextualFragment")
    files = [path for path in CONSOLE.rglob("*") if path.is_file()]
    lines = [(path.name, line) for path in files for line in path.read_text().splitlines()]
    assert len(lines) > 500
    assert [(name, line) for name, line in lines if sinks.search(line) or len(line) > 120] == []
