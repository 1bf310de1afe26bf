"""Deleting exactly the rows that a refusal names, and then typing its command, loads each row once."""

import re
import shutil

import pytest
from support.increments import choose, refusal

from loadplan import RefusedError

ABOVE = "select n from source where n > (select hi from marks)"
TARGETS = ["facts", "second", "third", "fourth"]
SCRIPTS = {
    **{name: f"insert into {name} {ABOVE}" for name in TARGETS},
    "stage": f"insert into stage {ABOVE}",
    "stage_kept": "insert into stage select n from source where n > ${lo} and n <= ${hi}",
    "load": "insert into facts select n from stage",
    "load_new": "insert into facts select n from stage except select n from facts",
    "clear": "delete from stage",
    "move": "update marks set hi = (select max(n) from source)",
}
VARIABLES = """
variables:
  lo: {type: number, default: 0, keep: latest}
  hi: {type: number, refresh: select max(n) from source}
refresh: [hi]
"""
STEPS = {
    "gate": "{name: gate, shell: test ! -e closed, writes: []}",
    "keep": "{name: keep, set: {lo: '${hi}'}, serial: []}",
}


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int)" for name in ("source", "stage", *TARGETS)))
    bench.query("create table marks as select 0 as hi", "insert into source values (1)")
    for name, text in SCRIPTS.items():
        bench.write(f"scenarios/{name}.sql", text)
    return bench


def first_night(bench, names, options=""):
    steps = ", ".join(STEPS.get(name, f"{{run: {name}}}") for name in names.split())
    head = VARIABLES if "keep" in names else ""
    assert bench.run(f"{head}steps: [{{name: all, {options}serial: [{steps}]}}]").status == "done"


def failed_night(bench):
    bench.query("insert into source values (2)")
    bench.write("closed", "")
    assert bench.run().status != "done"
    (bench.folder / "closed").unlink()
    bench.query("insert into source values (3)")


def delete_named_rows(bench, message):
    bench.query(*(f"delete from {table} where n = 2" for table in re.findall(r"from (?:main\.)?(\w+) what", message)))


def rows(bench, table="facts"):
    return bench.column(f"select n from {table} order by n")


@pytest.mark.parametrize("options", ["", "on_error: ignore, "])
def test_every_target_is_named(shop, options):
    first_night(shop, f"{' '.join(TARGETS)} gate move", options)
    failed_night(shop)
    delete_named_rows(shop, refusal(shop))
    shop.run(fresh=True)
    assert [rows(shop, table) for table in TARGETS] == [[1, 2, 3]] * 4


@pytest.mark.parametrize(
    "names",
    [
        "stage load gate move clear",
        "stage load clear gate move",
        "stage_kept gate load clear keep",
        "stage_kept load gate clear keep",
    ],
)
def test_rows_are_followed_through_a_table_that_is_emptied_last(shop, names):
    first_night(shop, names)
    failed_night(shop)
    with pytest.raises(RefusedError) as caught:
        shop.project.abandon(2)
    delete_named_rows(shop, str(caught.value))
    choose(shop, str(caught.value), "only after")
    shop.run()
    assert rows(shop) == [1, 2, 3]


@pytest.mark.parametrize(
    "names", ["stage load move clear gate", "stage load_new clear gate move", "stage_kept load_new clear gate keep"]
)
def test_no_repair_is_needed_if_the_next_run_is_right(shop, names):
    first_night(shop, names)
    failed_night(shop)
    shop.project.abandon(2)
    shop.run()
    assert rows(shop) == [1, 2, 3]


def test_the_advice_after_a_restore_works_as_printed(shop):
    first_night(shop, "facts gate move")
    file = shop.url.removeprefix("sqlite:///")
    shutil.copy(shop.folder / file, shop.folder / "backup")
    failed_night(shop)
    shutil.copy(shop.folder / "backup", shop.folder / file)
    shop.query("insert into source values (2)")
    with pytest.raises(RefusedError) as caught:
        shop.project.restart(2)
    choose(shop, str(caught.value), "if no database has its work")
    shop.run()
    assert rows(shop) == [1, 2]
