"""The demo's story, judged by the rows in its warehouse."""

import csv
import json
import os
import pty
import re
import shlex
from collections import Counter
from decimal import Decimal

import httpx
import pytest
from support.workbench import Workbench, statuses

from loadplan import Project
from loadplan.cli.demo import TO_TRY

BLOCKED = {
    "hub/invoice",
    "link/invoice_customer",
    "link/invoice_sale",
    "link/payment_invoice",
    "sat/invoice_details",
    "sat/invoice_state",
}
ADDED = {
    "stage/customer": 2,
    "hub/customer": 1,
    "link/customer_region": 1,
    "sat/customer_details": 2,
    "sat/customer_state": 1,
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """The demo, run beside a folder and a repository of the user's."""
    with Workbench(tmp_path_factory.mktemp("demo")) as bench:
        bench.write("loadplan-demo/loadplan.yaml", "name: mine")
        done = bench.cli("demo", "--json", env={"LOADPLAN_REPOSITORY": str(bench.folder / "real.db")})
        bench.url, bench.dialect = "duckdb:///loadplan-demo-2/warehouse.duckdb", "duckdb"
        bench.story, bench.shown, bench.project = (
            json.loads(done.stdout),
            done.stderr,
            Project(bench.folder / "loadplan-demo-2"),
        )
        yield bench


def source(played, name):
    return list(csv.DictReader((played.project.folder / f"inbox/{name}.csv").read_text().splitlines()))


def test_the_vault_is_105_loaders_that_state_no_order(played):
    loaders = statuses(played.project.status(1))
    assert Counter(name.split("/")[0] for name in loaders) == {"stage": 20, "hub": 20, "link": 25, "sat": 40}
    files = [*played.project.folder.glob("scenarios/*/*.sql"), *played.project.folder.glob("plans/*")]
    assert [file for file in files if "needs" in file.read_text()] == []


def test_the_failure_blocks_only_its_dependents_and_the_restart_does_only_those(played):
    first, second = (statuses(played.project.status(1, run=run)) for run in (1, 2))
    left = {name: status for name, status in first.items() if status != "done"}
    assert left == {"stage/invoice": "error"} | dict.fromkeys(BLOCKED, "blocked")
    assert {name for name, status in second.items() if status == "done"} == left.keys()
    assert set(played.story["not_repeated"]) == first.keys() - left.keys()


def test_each_table_has_its_sources_rows_once_under_one_timestamp_and_then_only_the_changes(played):
    first, second = (played.story["runs"][at]["load_timestamp"] for at in (0, 3))
    sizes = {file.stem: len(source(played, file.stem)) for file in played.project.folder.glob("inbox/*")}
    sizes["customer"] -= 1
    expected = set()
    for name in statuses(played.project.status(1)):
        own = max((each for each in sizes if f"{name.split('/')[1]}_".startswith(f"{each}_")), key=len)
        expected |= {(name, "first", sizes[own])} | ({(name, "second", ADDED[name])} if name in ADDED else set())

    counts = (
        f"""select '{name}', case load_timestamp when '{first}' then 'first' when '{second}' then 'second' end, count(*)
            from {name.replace("/", "_")} group by all"""
        for name in statuses(played.project.status(1))
    )
    assert set(played.query(" union all ".join(counts))) == expected
    assert played.story["added"] == ADDED
    moved = "select city from sat_customer_details where name = 'Customer 7' order by load_timestamp"
    assert played.column(moved)[1:] == ["Bergen"]


def test_the_mart_agrees_with_the_files(played):
    segments = {row["customer_id"]: row["segment"] for row in source(played, "customer")}
    revenue = Counter()
    for invoice in source(played, "invoice"):
        revenue[segments[invoice["customer_id"]]] += Decimal(invoice["amount"])
    assert dict(played.query("select segment, amount from revenue")) == revenue


def test_it_fits_two_screens_and_its_suggestions_work(played):
    assert len(played.shown.splitlines()) <= 75
    assert "NUMBER_OF_FAILED_OR_DISABLED_LOADERS: 7" in played.shown
    for command in TO_TRY:
        assert command in played.shown
        assert played.cli(*shlex.split(command)[1:], cwd=played.project.folder).stdout.count("\n") > 2


def test_it_touches_nothing_of_the_users(played):
    assert played.story["project"] == str(played.project.folder)
    assert [file.read_text() for file in (played.folder / "loadplan-demo").iterdir()] == ["name: mine"]
    assert not (played.folder / "real.db").exists()


def test_on_a_terminal_it_ends_in_the_console_with_a_failure_to_mend(bench):
    ours, theirs = pty.openpty()
    demo = bench.start("demo", stdin=theirs, stdout=theirs, stderr=theirs, env={"TERM": "dumb"})
    os.close(theirs)
    with os.fdopen(ours, "r+b", buffering=0) as terminal:
        terminal.write(b"\n")
        url, link = next(
            filter(None, (re.match(r"(http\S+)/sign-in#(\S+)", line.decode()) for line in terminal))
        ).groups()
        with httpx.Client(base_url=f"{url}/api", timeout=60) as http:
            http.post("/session", json={"link": link}).raise_for_status()
            overview, timetable = http.get("/overview").json(), http.get("/schedules").json()
        demo.terminate()
        assert demo.wait() == 0
    (failed,) = overview["failed"]
    assert (failed["failure"]["step"], '"49,90"' in failed["failure"]["error"]) == ("stage/payment", True)
    assert [len(plan["recent"]) for plan in overview["plans"]] == [6, 4]
    assert ([each["plan"] for each in timetable["schedules"]], timetable["broken"]) == (["data_vault", "mart"], [])
