"""Finding things in the designer as a user would."""

from playwright.sync_api import expect
from support.pages import click


def step(page, name):
    return page.get_by_role("treeitem").filter(has=page.locator(".name").get_by_text(name, exact=True))


def expect_tree(page, outline):
    """`outline` is the rows' names with spaces between, each after a dot for each level."""
    rows = page.get_by_role("treeitem")
    expect(rows.locator(".name")).to_have_text([name.lstrip(".") for name in outline.split()])
    levels = rows.evaluate_all("rows => rows.map((row) => row.ariaLevel - 1)")
    assert levels == [len(name) - len(name.lstrip(".")) for name in outline.split()]


def field(page, label):
    return page.get_by_label(label, exact=True)


def choose(page, menu, item):
    click(page, menu)
    page.get_by_role("menuitem", name=item).click()


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def submit(page, name):
    click(page.get_by_role("dialog").last, name)


def expect_saved(page):
    expect(page.locator(".draft-state .tag")).to_have_text("Saved")


def save(page):
    click(page, "Save…")
    submit(page, "Save")
    expect_saved(page)
