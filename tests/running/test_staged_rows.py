"""A kept value must not move past rows that were staged by it and never loaded."""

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
