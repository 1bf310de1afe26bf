"""The console in Chromium, with a 10,000-step plan and a million step rows of history.

Usage: [ROWS=N] [STEPS=N] [ROUNDS=N] [CONSOLES=N] python benchmarks/console.py [pages] [reads] [watching]
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import httpx
import psutil
from harness import print_table, table_of, under, within, worst, write
from history import build
from playwright.sync_api import sync_playwright

SIZES = {"ROWS": 1_000_000, "STEPS": 10_000, "ROUNDS": 5, "CONSOLES": 20}
ROWS, STEPS, ROUNDS, CONSOLES = (int(os.environ.get(name, size)) for name, size in SIZES.items())
WATCHED = """\
steps:
  - {name: gate, shell: 'touch reached; until [ -e open ]; do sleep 0.02; done; rm open reached'}
  - plan: big
"""
# From the start of the navigation until the frame that shows the selector has been drawn.
STOPWATCH = """selector => new Promise(done => {
    const look = () => document.querySelector(selector)
        ? setTimeout(() => done(performance.now() / 1000))
        : requestAnimationFrame(look);
    requestAnimationFrame(look);
})"""


class Site:
    def __init__(self, stack):
        folder = Path(stack.enter_context(TemporaryDirectory()))
        self.project = build(folder, ROWS, STEPS)
        leaves = [{"name": f"s{n}", "sql": "select 1", "needs": [f"s{n // 10}"] * bool(n)} for n in range(STEPS)]
        write(folder, {"plans/watched.yaml": WATCHED, "plans/graph.yaml": json.dumps({"steps": [{"graph": leaves}]})})
        self.big, self.graph = self.project.run_detail("big").run.instance, self.project.run("graph").instance
        self.session = self.project.overview().failed[0].failure.session_id
        self.project.add_user("bench", "operator")
        command = [sys.executable, "-m", "loadplan", "serve", "--port", "0", "--log-format", "json"]
        log = stack.enter_context((folder / "server.log").open("w"))
        self.server = stack.enter_context(psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=log))
        stack.callback(self.server.terminate)
        while not (lines := (folder / "server.log").read_text()).count("\n"):
            time.sleep(0.1)
        self.url = next(json.loads(line)["url"] for line in lines.splitlines() if '"url"' in line)
        self._playwright = stack.enter_context(sync_playwright())

    @contextmanager
    def browser(self):
        with self._playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser:
            yield browser

    def console(self, browser):
        context = browser.new_context(base_url=self.url, viewport={"width": 1440, "height": 900})
        context.set_default_timeout(300_000)
        link = self.project.sign_in_link("bench", url=self.url).partition("#")[2]
        assert context.request.post("/api/session", data={"link": link}).ok
        return context.new_page()


def pages(site):
    """Each is loaded afresh by its address, in a browser that has the console's files from an earlier visit."""
    run, session = f"/instances/{site.big}/runs/1", f"/sessions/{site.session}"
    places = {
        "home": ("/", "tbody tr"),
        "executions": ("/executions", "tbody tr"),
        "sessions": ("/sessions", "tbody tr"),
        "last load": ("/last-load", "tbody tr"),
        "a run's steps": (f"{run}?step=step{STEPS - 1}", ".inspector .section"),
        "its timeline": (f"{run}?tab=timeline&step=step{STEPS - 1}", ".track .bar"),
        "a graph's dependencies": (f"/instances/{site.graph}/runs/1?tab=dependencies", ".node"),
        "a session's tasks": (session, "tbody tr"),
        "its code": (f"{session}?tab=code", ".sheet pre"),
    }
    with site.browser() as browser:
        page = site.console(browser)

        def load(path, selector):
            page.goto("about:blank")
            page.goto(path, wait_until="commit")
            return page.evaluate(STOPWATCH, selector)

        for name, place in places.items():
            yield under(name, median([load(*place) for _ in range(ROUNDS + 1)][1:]), 0.5)


def reads(site):
    run, session = f"instance={site.big}&run=1", f"session={site.session}"
    paths = [
        *("/overview", "/agenda", "/filter-values", "/plans/start-form?plan=big"),
        *("/executions", "/executions?status=error", "/sessions", "/sessions?status=error", "/sessions?keyword=rare"),
        *("/last-load?limit=150", "/last-load?limit=150&search=77"),
        *(f"/runs/{part}?{run}" for part in ("detail", "steps", "timeline")),
        *(f"/runs/step?{run}&step=step7", f"/runs/dependencies?instance={site.graph}"),
        *(f"/sessions/{part}?{session}" for part in ("detail", "tasks", "code", "output")),
    ]
    headers = {"Authorization": f"Bearer {site.project.add_token('bench').token}"}
    with httpx.Client(base_url=f"{site.url}/api", headers=headers, timeout=120) as http:
        for path in paths:
            http.get(path)
            times = [http.get(path).raise_for_status().elapsed.total_seconds() for _ in range(8 * ROUNDS)]
            yield under(f"`{path}`, 95th percentile", quantiles(times, n=20, method="inclusive")[-1], 0.1)


def watching(site):
    """Real consoles are on other machines, so the browser gets only what time the run and the server leave.

    Even that slows the run. Frozen, it still has the server work for its streams, but asks for no list again.
    """
    folder = site.project.folder

    def lap(consoles, frozen=False):
        instance = site.project.run("watched", detach=True).instance
        run = f"/instances/{instance}/runs/1"
        paths = ["/", run, "/", run, "/executions", "/", run, f"{run}?tab=timeline", "/sessions", "/last-load"]
        for page, path in zip(consoles, cycle(paths)):
            page.goto(path)
            page.wait_for_selector("tbody tr, .grid-row")
        _yield_the_processor()
        time.sleep(3)  # for what the pages' opening set off
        with ExitStack() as stack:
            for process in _chromium() if frozen else ():
                process.suspend()
                stack.callback(process.resume)
            (folder / "open").touch()
            while not site.project.runs(limit=1)[0].end:
                time.sleep(0.5)
        for page in consoles:
            page.goto("about:blank")
        report = site.project.status(instance)
        assert report.status == "done"
        return (report.end - report.step("gate").end).total_seconds()

    with site.browser() as browser:
        consoles = [site.console(browser) for _ in range(CONSOLES)]
        laps = [(lap([]), lap(consoles), lap(consoles, frozen=True)) for _ in range(ROUNDS)]
    alone, watched, streamed = map(median, zip(*laps, strict=True))
    yield within(f"A run of {STEPS:,} steps with {CONSOLES} consoles open", watched, "with none", alone, 1.1)
    yield within("The same with their browser frozen, and its streams open", streamed, "with none", alone, 1.1)


def _chromium():
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "chrom" in process.name():
                yield process


def _yield_the_processor():
    """Each thread of the browser, since Linux schedules them one by one."""
    for process in _chromium():
        with suppress(psutil.Error, ProcessLookupError):
            for thread in process.threads():
                os.sched_setscheduler(thread.id, os.SCHED_IDLE, os.sched_param(0))


def measure(url=None):
    with ExitStack() as stack:
        site = Site(stack)
        return [worst("pages", pages(site)), worst("API reads", reads(site)), *watching(site)]


if __name__ == "__main__":
    with ExitStack() as resources:
        served = Site(resources)
        parts = [part for part in (pages, reads, watching) if part.__name__ in sys.argv or not sys.argv[1:]]
        print_table(table_of(result for part in parts for result in part(served)))
