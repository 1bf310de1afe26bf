"""A kept value must not move past rows that were staged by it and never loaded."""

import sys

import pytest

from loadplan import RefusedError

PLAN = """
variables:
  lo: {type: number, default: 0, keep: latest}
  hi: {type: number, refresh: "select max(n) from source"}
refresh: [hi]
steps: [STEPS, {name: advance, set: {lo: "${hi}"}, serial: []}]
"""
FILL = "insert into stage select n from source where n > ${lo} and n <= ${hi}"
SCRIPTS = {
    "reload": f"delete from stage; {FILL}",
    "clear": "delete from stage",
    "fill": FILL,
    "append": "insert into facts select n from stage",
    "ensure": "create table if not exists facts (n int); insert into facts select n from stage",
    "merge": "insert into facts select n from stage where true on conflict do nothing",
    "wipe": "delete from facts",
    "copy": "delete from extra; insert into extra select n from stage",
    "append_copy": "insert into facts select n from extra",
    "clear_extra": "delete from extra",
    "append_extra": "insert into extra select n from stage",
    "from_facts": "insert into extra select count(*) from facts",
}


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int)" for name in ("source", "stage", "facts", "extra")))
    for name, text in SCRIPTS.items():
        bench.write(f"scenarios/{name}.sql", text)
    return bench


def night(bench, n, steps):
    bench.query(f"insert into source values ({n})")
    return bench.run(PLAN.replace("STEPS", steps))


def rows(bench, table="facts"):
    return bench.column(f"select n from {table} order by n")


@pytest.mark.parametrize(
    "steps",
    [
        "{run: reload}, {run: append, enabled: ON}",
        "{run: reload}, {run: merge, enabled: ON}",
        "{run: reload}, {run: ensure, enabled: ON}",
        "{run: clear}, {run: fill}, {run: append, enabled: ON}",
        "{run: reload}, {run: copy}, {run: append_copy, enabled: ON}",
    ],
)
def test_the_value_waits_for_a_loader_that_is_switched_off(shop, steps):
    for n, enabled in enumerate(("true", "false", "true"), 1):
        assert night(shop, n, steps.replace("ON", enabled)).status == "done"
    assert rows(shop) == [1, 2, 3]


@pytest.mark.parametrize(
    "steps",
    [
        "{run: append, on_error: ignore}",
        "{parallel: [{run: append}, {run: copy}], max_errors: 1}",
        "{run: wipe, enabled: false}, {run: append, on_error: ignore}",
    ],
)
def test_the_value_waits_for_a_loader_that_has_failed(shop, steps):
    steps = "{run: reload}, " + steps
    night(shop, 1, steps)
    shop.query("create trigger fault before insert on facts begin select raise(abort, 'full'); end")
    night(shop, 2, steps)
    assert rows(shop) == [1]
    shop.query("drop trigger fault")
    night(shop, 3, steps)
    assert rows(shop) == [1, 2, 3]


def test_loaders_of_one_staging_table_are_switched_together(shop):
    with pytest.raises(RefusedError, match="append is switched off, and shares the kept value of 'lo' with append_e"):
        night(shop, 1, "{run: reload}, {run: append, enabled: false}, {run: append_extra}")
    assert rows(shop, "extra") == []


@pytest.mark.parametrize("mart", ["{run: copy}", "{run: clear_extra}, {run: append_extra}", "{run: from_facts}"])
def test_a_mart_that_is_switched_off_holds_nothing_back(shop, mart):
    steps = f"{{run: reload}}, {{run: append}}, {{name: mart, enabled: false, serial: [{mart}]}}"
    for n in (1, 2):
        assert night(shop, n, steps).status == "done"
    assert rows(shop) == [1, 2]


def shell(statement, properties=""):
    """A step whose tables cannot be seen."""
    return f"{{name: by_shell, shell: '{sys.executable} sql.py \"{statement}\"', {properties}}}"


@pytest.fixture
def scripted(shop):
    connect = f"import sqlite3, sys\ndb = sqlite3.connect({shop.url.removeprefix('sqlite:///')!r})"
    shop.write("sql.py", f"{connect}\ndb.executescript(sys.argv[1] or {SCRIPTS['append']!r})")
    return shop


@pytest.mark.parametrize(
    "steps",
    [
        "{run: reload}, " + shell("", "enabled: ON"),
        "{run: reload}, " + shell("", "enabled: ON, reads: [stage]"),
        "{run: reload}, {run: copy}, " + shell(SCRIPTS["append"], "enabled: ON"),
    ],
)
def test_the_value_waits_for_a_loader_whose_tables_are_unseen(scripted, steps):
    for n, enabled in enumerate(("true", "false", "true"), 1):
        assert night(scripted, n, steps.replace("ON", enabled)).status == "done"
    assert rows(scripted) == [1, 2, 3]


@pytest.mark.parametrize("properties", ["", "reads: [source], writes: [stage]"])
def test_the_value_waits_for_the_loader_of_rows_that_a_shell_step_has_staged(scripted, properties):
    steps = shell(SCRIPTS["reload"], properties) + ", {run: append, on_error: ignore}"
    night(scripted, 1, steps)
    scripted.query("create trigger fault before insert on facts begin select raise(abort, 'full'); end")
    night(scripted, 2, steps)
    scripted.query("drop trigger fault")
    with pytest.raises(RefusedError, match="variables set"):  # the shell step may have appended
        night(scripted, 3, steps)
    scripted.cli("variables", "set", "lo=1")
    assert (scripted.run().status, rows(scripted)) == ("done", [1, 2, 3])


def test_an_unseen_loader_does_not_get_its_rows_again_when_the_value_has_stayed(scripted):
    steps = "{run: reload}, {run: append_extra, on_error: ignore}, " + shell(SCRIPTS["append"])
    scripted.query("create trigger fault before insert on extra begin select raise(abort, 'full'); end")
    night(scripted, 1, steps)
    with pytest.raises(RefusedError, match="by_shell"):
        night(scripted, 2, steps)
    assert rows(scripted) == [1]


def test_a_failed_notice_holds_nothing_back(shop):
    for n in (1, 2):
        night(shop, n, "{run: reload}, {run: append}, {name: mail, shell: exit 1, on_error: ignore}")
    assert rows(shop) == [1, 2]


def branching_nights(bench, query, steps):
    plan = PLAN.replace("variables:", f"variables:\n  go: {{type: number, refresh: '{query}'}}")
    for n in (1, 2, 3):
        bench.query(f"insert into source values ({n})")
        assert bench.run(plan.replace("STEPS", steps)).status == "done"


def branch(step, otherwise=""):
    return f"{{name: pick, refresh: [go], case: go, when: [{{greater_than: 0, steps: [{step}]}}], else: [{otherwise}]}}"


@pytest.mark.parametrize(
    ("query", "loader", "otherwise"),
    [
        ("select max(n) % 2 from source", "{run: append}", ""),
        ("select max(n) % 2 from source", shell(""), ""),
        ("select max(n) % 2 from source", "{run: append}", "{run: ensure}"),
        ("select max(n) % 2 from stage", "{run: append}", ""),
    ],
)
def test_the_value_waits_for_a_loader_whose_branch_is_not_taken(scripted, query, loader, otherwise):
    branching_nights(scripted, query, "{run: reload}, " + branch(loader, otherwise))
    assert rows(scripted) == [1, 2, 3]


def test_a_test_for_staged_rows_holds_nothing_back(shop):
    shop.write("scenarios/reload.sql", SCRIPTS["reload"] + " and n <> 2")
    shop.write("scenarios/direct.sql", FILL.replace("stage", "extra"))
    branching_nights(shop, "select count(*) from stage", "{run: direct}, {run: reload}, " + branch("{run: append}"))
    assert (rows(shop), rows(shop, "extra")) == ([1, 3], [1, 2, 3])
