"""Loaders whose bound is the highest value in a target."""

import pytest

from loadplan import RefusedError

HIGHEST = "select coalesce(max(n), 0) from facts"
SCRIPTS = {
    "lead": "insert into facts select n from source where n > ${loaded}",
    "follow": "insert into archive select n from source where n > ${loaded}",
    "odd": f"insert into facts select n from source where n % 2 = 1 and n > ({HIGHEST})",
    "even": f"insert into facts select n from source where n % 2 = 0 and n > ({HIGHEST})",
    "own_odd": f"insert into facts select n from source where n % 2 = 1 and n > ({HIGHEST} where n % 2 = 1)",
    "own_even": f"insert into facts select n from source where n % 2 = 0 and n > ({HIGHEST} where n % 2 = 0)",
    "odd_by": "insert into facts select n from source where n % 2 = 1 and n > ${loaded}",
    "even_by": "insert into facts select n from source where n % 2 = 0 and n > ${loaded}",
    "part": f"insert into facts select n from source where n % 2 = ${{rest}} and n > ({HIGHEST})",
    "number": f"insert into facts select ({HIGHEST}) + row_number() over () from source",
}
VARIABLES = f"variables: {{loaded: {{type: number, refresh: '{HIGHEST}'}}, rest: {{type: number, default: 0}}}}\n"
LEAD_ORDERS = ["{run: lead, %s}, {run: follow}", "{run: follow}, {run: lead, %s}"]


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int)" for name in ("source", "facts", "archive")))
    bench.query("insert into source values (1), (2), (3)")
    for name, text in SCRIPTS.items():
        bench.write(f"scenarios/{name}.sql", text)
    return bench


def rows(bench, table="facts"):
    return bench.column(f"select n from {table} order by n")


@pytest.mark.parametrize("kind", ["serial", "parallel"])
@pytest.mark.parametrize("steps", LEAD_ORDERS)
def test_the_failure_of_the_loader_that_moves_a_shared_bound_is_not_ignored(shop, kind, steps):
    shop.query("create trigger fault before insert on facts begin select raise(abort, 'full'); end")
    report = shop.run(f"{VARIABLES}refresh: [loaded]\nsteps: [{{{kind}: [{steps % 'on_error: ignore'}]}}]")
    shop.query("drop trigger fault")
    if report.status == "error":
        shop.project.restart(1)
    assert shop.run().status == "done"
    assert rows(shop) == rows(shop, "archive") == [1, 2, 3]


@pytest.mark.parametrize("steps", LEAD_ORDERS)
def test_the_loader_that_moves_a_shared_bound_is_not_switched_off_alone(shop, steps):
    plan = f"{VARIABLES}refresh: [loaded]\nsteps: [{steps}]"
    with pytest.raises(RefusedError, match="follow would load the same rows twice"):
        shop.run(plan % "enabled: false")
    shop.run(plan % "enabled: true")
    assert rows(shop) == rows(shop, "archive") == [1, 2, 3]


@pytest.mark.parametrize(
    "steps",
    [
        "{run: odd}, {run: even}",
        "{parallel: [{run: odd}, {run: even}]}",
        "{run: own_odd}, {run: even}",
        "{run: odd_by, refresh: [loaded]}, {run: even_by, refresh: [loaded]}",
        "{refresh: [loaded], serial: [{run: odd_by}]}, {refresh: [loaded], serial: [{run: even_by}]}",
        "{name: a, run: part, set: {rest: 1}}, {name: b, run: part, set: {rest: 0}}",
    ],
)
def test_loaders_do_not_move_each_others_bound(shop, steps):
    with pytest.raises(RefusedError, match="would skip rows"):
        shop.run(f"{VARIABLES}steps: [{steps}]")
    assert rows(shop) == []


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("{run: own_odd}, {run: own_even}", [1, 2, 3]),
        ("{refresh: [loaded], serial: [{run: odd_by}, {run: even_by}]}", [1, 2, 3]),
        ("{ignore_tables: [facts], serial: [{run: even}, {run: odd}]}", [2, 3]),
        ("{name: a, run: odd}, {name: b, run: odd}", [1, 3]),
        ("{run: odd}, {run: even, enabled: false}", [1, 3]),
        ("{run: odd}, {run: number}", [1, 3, 4, 5, 6]),
    ],
)
def test_other_loaders_of_one_target_run(shop, steps, expected):
    assert shop.run(f"{VARIABLES}steps: [{steps}]").status == "done"
    assert rows(shop) == expected
