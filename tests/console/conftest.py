"""Real Chromium on a real server. The tests of a module share one project, so each writes plans of its own."""

import shutil
from contextlib import ExitStack

import pytest
from conftest import need
from playwright.sync_api import expect, sync_playwright
from support.server import Server
from support.workbench import Workbench

PATIENCE = 60_000  # milliseconds; it only keeps a broken test from hanging
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    need("Chromium", chromium := shutil.which("chromium"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A Server with a user of each role. `site.bench` is its project, with the SQLite connection "db"."""
    with Workbench(tmp_path_factory.mktemp("console") / "project") as bench:
        bench.use("sqlite:///db.sqlite")
        server = Server(bench)
        yield server
        server.close()


@pytest.fixture
def visit(browser, site):
    """visit("/executions", "viewer") is a page, signed in unless the role is None. Options are a browser context's.

    Any error in the browser's console fails the test, and so does a breach of the content security policy.
    """
    errors = []

    def hear(message):
        # The browser also logs each call that the API refuses, which pages handle.
        is_refusal = message.text.startswith("Failed to load resource") and "/api/" in message.location["url"]
        if message.type == "error" and not is_refusal:
            errors.append(f"{message.text} at {message.location['url']}")

    with ExitStack() as stack:

        def open_page(path="/", role="operator", **options):
            context = stack.enter_context(browser.new_context(base_url=site.url, **options))
            context.set_default_timeout(PATIENCE)
            context.on("console", hear)
            context.on("weberror", lambda event: errors.append(event.error.stack))
            if role:
                link = site.bench.project.sign_in_link(role, url=site.url).partition("#")[2]
                assert context.request.post("/api/session", data={"link": link}).ok
            page = context.new_page()
            page.goto(path)
            return page

        yield open_page
    assert errors == []
