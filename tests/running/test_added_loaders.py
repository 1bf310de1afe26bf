"""A restart must not move a watermark past rows that a step, added since the failure, has yet to load."""

import shlex

import pytest

from loadplan import RefusedError

VARIABLES = """
variables:
  lo: {type: number, default: 0, keep: latest}
  hi: {type: number, default: 0, refresh: select max(n) from source}
"""
KEPT = "select n from source where n > ${lo} and n <= ${hi}", '{name: advance, set: {lo: "${hi}"}, serial: []}'
TABLE = "select n from source where n > (select n from mark)", "{name: advance, sql: 'update mark set n = ${hi}'}"
LANDING = "select n from source", "{name: advance, sql: delete from source}"
GATE = "{name: gate, shell: test -e ok, reads: [], writes: []}"


@pytest.fixture
def shop(on):
    bench = on("sqlite", VARIABLES)
    bench.query(*(f"create table {name} (n int)" for name in ("source", "mark", "stage", "a", "b")))
    bench.query("insert into source values (1)", "insert into mark values (0)")
    return bench


def plan(*steps):
    return f"refresh: [hi]\nsteps: [{', '.join(steps)}]"


def refused_restart(bench):
    bench.write("ok", "")
    with pytest.raises(RefusedError, match="load_b was added") as refusal:
        bench.project.restart(1)
    return str(refusal.value)


def follow(bench, message):
    for line in message.splitlines()[1:3]:
        assert "--force" not in line
        bench.cli(*shlex.split(line, comments=True)[1:])


def is_loaded(bench):
    assert bench.run().status == "done"
    return bench.column("select n from a") == bench.column("select n from b") == [1]


@pytest.mark.parametrize(("rows", "advance"), [KEPT, TABLE, LANDING])
@pytest.mark.parametrize("first", [("{run: load}", GATE), (GATE, "{run: load}")])
def test_an_added_loader_runs_first(shop, rows, advance, first):
    shop.write("scenarios/load.sql", f"insert into a {rows}")
    shop.run(plan(*first, advance))
    shop.write("scenarios/load_b.sql", f"insert into b {rows}")
    shop.plan(plan(*first, "{run: load_b}", advance))
    follow(shop, refused_restart(shop))
    assert is_loaded(shop)


def test_so_does_one_that_loads_staged_rows(shop):
    shop.write(
        "scenarios/load.sql", f"delete from stage; insert into stage {KEPT[0]}; insert into a select n from stage"
    )
    shop.run(plan("{run: load}", GATE, KEPT[1]))
    shop.write("scenarios/load_b.sql", "insert into b select n from stage")
    shop.plan(plan("{run: load}", GATE, "{run: load_b}", KEPT[1]))
    follow(shop, refused_restart(shop))
    assert is_loaded(shop)


@pytest.mark.parametrize("has_run", [False, True])
def test_half_of_a_split_script_runs_once(shop, has_run):
    first = ("{run: load}", GATE) if has_run else (GATE, "{run: load}")
    shop.write("scenarios/load.sql", f"insert into a {KEPT[0]};\ninsert into b {KEPT[0]}")
    shop.run(plan(*first, KEPT[1]))
    shop.write("scenarios/load.sql", f"insert into a {KEPT[0]}")
    shop.write("scenarios/load_b.sql", f"insert into b {KEPT[0]};\n")
    shop.plan(plan(*first, "{run: load_b}", KEPT[1]))
    if has_run:
        shop.write("ok", "")
        shop.project.restart(1)
    else:
        follow(shop, refused_restart(shop))
    assert is_loaded(shop)


def test_an_inline_step_is_loaded_by_hand(shop):
    shop.run(plan(GATE, KEPT[1]))
    shop.plan(plan(GATE, f'{{name: load_b, sql: "insert into b {KEPT[0]}"}}', KEPT[1]))
    message = refused_restart(shop)
    assert "hi=1, lo=0" in message
    assert "restart 1 --force" in message


def test_a_step_that_rebuilds_its_table_holds_nothing_back(shop):
    shop.run(plan(GATE, KEPT[1]))
    shop.plan(plan(GATE, f'{{name: report, sql: "delete from b; insert into b {KEPT[0]}"}}', KEPT[1]))
    shop.write("ok", "")
    assert shop.project.restart(1).status == "done"


def failed_graph(shop, rows, advance):
    shop.query("create table gate (n int check (n = 1))", "create table later (n int)", "insert into later values (2)")
    shop.write("scenarios/stage.sql", f"delete from stage; insert into stage {rows}")
    shop.write("scenarios/load.sql", "insert into gate select n from later; insert into a select n from stage")
    shop.write("scenarios/advance.sql", f"-- loadplan: {{readers: before}}\n{advance}")
    assert shop.run("steps: [{graph: ['*']}]").status == "error"
    shop.query("update later set n = 1")


STAGED = [
    (TABLE[0], "update mark set n = (select max(n) from a)"),
    (LANDING[0], "delete from source where n in (select n from a)"),
]


@pytest.mark.parametrize(("rows", "advance"), STAGED)
@pytest.mark.parametrize(
    "added",
    [
        {"load_b": "insert into b select n from stage"},
        {"load_b": "insert into b select n from later where n in (select n from stage)"},
        {
            "copy": "drop table if exists c; create table c as select n from stage",
            "load_b": "insert into b select n from c",
        },
    ],
)
def test_an_added_reader_of_a_stage_runs_first(shop, rows, advance, added):
    failed_graph(shop, rows, advance)
    for name, text in added.items():
        shop.write(f"scenarios/{name}.sql", text)
    follow(shop, refused_restart(shop))
    assert is_loaded(shop)


@pytest.mark.parametrize(("rows", "advance"), STAGED)
def test_an_added_report_of_a_stage_holds_nothing_back(shop, rows, advance):
    failed_graph(shop, rows, advance)
    shop.write("scenarios/report.sql", "delete from b; insert into b select n from stage")
    assert shop.project.restart(1).status == "done"
    assert shop.column("select n from a") == [1]
