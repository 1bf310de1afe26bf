"""Names, comments, numbers and comparisons that show a reader to be meant to go before the table's writer."""

import pytest

LOAD = "delete from price; insert into price select * from source"
TOTAL = "create table kept as select id, sum(v) as v from price group by id"
CHANGE = "create table change as select (select sum(p.v) from price p) - (select sum(v) from kept) as v"


@pytest.fixture
def priced(on):
    bench = on("duckdb")
    bench.query("create table source as select 1 as id, 11 as v", "create table price as select 1 as id, 10 as v")
    return bench


@pytest.mark.parametrize(
    "scripts",
    [
        {"save_previous_totals": TOTAL, "load": LOAD},
        {"OpeningBalance": TOTAL, "load": "insert into price select * from source"},
        {"pre/count": TOTAL, "main/load": LOAD},
        {"preload": TOTAL, "load": LOAD},
        {"totals_before": TOTAL, "load": LOAD},
        {"keep": f"{TOTAL}; create table sums_old as from kept", "load": LOAD},
        {"backup": f"{TOTAL}; update price set id = id", "load": LOAD},
        {"keep": TOTAL, "post/load": LOAD},
        {"keep": TOTAL, "load_next_day": LOAD},
        {"stage/01_keep": TOTAL, "dw/02_load": LOAD},
        {"01_keep": TOTAL, "dw/02_load": LOAD},
        {"keep": TOTAL, "load": f"-- Depends on: keep.sql\n{LOAD}"},
        {"keep": TOTAL, "load": f"-- Requires:\n--   - keep.sql\n{LOAD}"},
        {"keep": TOTAL, "load": f"-- Run keep.sql first\n{LOAD}"},
        {"keep": TOTAL, "load": f"-- First run keep.sql\n{LOAD}"},
        {"keep": TOTAL, "load": f"-- Follows keep\n{LOAD}"},
        {"keep": TOTAL, "load": f"-- Must run last\n{LOAD}"},
        {"keep": f"-- Must run prior to load.sql\n{TOTAL}", "load": LOAD},
        {"keep": f"-- Precedes load\n{TOTAL}", "load": LOAD},
        {"keep": f"-- load.sql depends on this\n{TOTAL}", "load": LOAD},
        {"keep": f"-- Run this first, then load.sql\n{TOTAL}", "load": LOAD},
        {"keep": TOTAL, "load": LOAD, "notes": "-- Order: keep.sql, then load.sql\nselect 1"},
        {"keep": f"-- Step 1 of 2\n{TOTAL}", "load": f"-- Step 2 of 2\n{LOAD}"},
        {"keep": TOTAL, "load": LOAD, "change": CHANGE},
        {
            "keep": TOTAL,
            "load": LOAD,
            "sums": f"-- loadplan: {{needs: [load]}}\n{TOTAL.replace('kept', 'sums')}",
            "change": "create table change as select s.v - k.v as v from sums s join kept k using (id)",
        },
    ],
)
def test_the_first_line_offered_runs_the_reader_first(priced, graph, scripts):
    graph.write(**scripts).obey()
    graph.run()
    assert priced.column("select v from kept") == [10]


@pytest.mark.parametrize(
    "scripts",
    [
        {"pre_orders": TOTAL, "load": LOAD},
        {"price_before_tax": TOTAL, "load": LOAD},
        {"keep": TOTAL, "after_sales": LOAD},
        {"prev_year": TOTAL.replace("group by", "where id > 0 group by"), "load": LOAD},
        {"old/keep": TOTAL, "old/load": LOAD},
        {"post/keep": TOTAL, "post/load": LOAD},
        {"mart/01_keep": TOTAL, "stage/01_other": "select 1", "stage/02_load": LOAD},
        {"2_mart/01_keep": TOTAL, "1_stage/02_load": LOAD},
        {"keep": TOTAL, "load": f"-- Does not depend on keep.sql\n{LOAD}"},
        {"keep": f"-- Depends on load.sql\n{TOTAL}", "load": LOAD},
        {"keep": f"-- Step 1: sum\n{TOTAL}", "load": f"-- Step 1: empty.\n-- Step 2: fill.\n{LOAD}"},
        {"keep": TOTAL, "load": LOAD, "share": CHANGE.replace(" - ", " / ")},
        {"keep": TOTAL, "load": LOAD, "gap": "-- loadplan: {needs: [keep]}\nselect p.v - k.v from price p, kept k"},
        {"keep": TOTAL, "load": LOAD, "view": "create view price_prev as select * from price"},
    ],
)
def test_ordinary_readers_get_the_new_rows(priced, graph, scripts):
    graph.write(**scripts).run()
    assert priced.column("select v from kept") == [11]


def test_a_word_of_the_tables_own_name_is_no_sign(priced, graph):
    graph.write(load_final="create or replace table old_final as from source")
    graph.write(sum_old=TOTAL.replace("price", "old_final")).run()
    assert priced.column("select v from kept") == [11]


def test_an_export_is_asked_about(priced, graph):
    file = priced.folder / "backup" / "sums.csv"
    file.parent.mkdir()
    graph.write(export=f"copy (select sum(v) from price) to '{file}' (header false)", load=LOAD).obey()
    graph.run()
    assert file.read_text().strip() == "10"


def test_a_shell_script_is_asked_about(priced, graph):
    priced.write("scenarios/backup.sh", "# loadplan: {reads: [price], writes: []}\ntrue")
    graph.write(load=LOAD).obey()
    assert graph.edges() == {"backup>load"}


def test_the_comment_of_a_mapping_counts(priced, graph):
    priced.write(
        "scenarios/keep.yaml", "# Precedes load.sql\nmapping: {from: {sql: from price}, into: kept, mode: append}"
    )
    graph.write(load=LOAD).obey()
    graph.run()
    assert priced.column("select v from kept") == [10]


def test_a_comment_that_orders_two_inserts_is_asked_about(priced, graph):
    insert = "insert into price values (2, {})"
    graph.write(a=f"-- Requires b.sql\n{insert.format(13)}", b=insert.format(12))
    assert "nothing keeps that order" in graph.obey()
    graph.run()
    assert priced.column("select v from price order by rowid") == [10, 12, 13]


@pytest.mark.parametrize(
    ("name", "change", "condition", "values"),
    [
        ("erase", "delete from price where id = 1", "as an erasure must", [1.25]),
        ("widen", "alter table price alter v type double", "need the changed columns", [1.25, 10]),
    ],
)
def test_the_first_line_suits_an_erasure_and_a_wider_column(priced, graph, name, change, condition, values):
    rows = "(2, 1.25), (1, 10)" if name == "erase" else "(2, 1.25)"
    priced.query(*(["alter table price alter v type double"] if name == "erase" else ["select 1"]))
    assert condition in graph.write(**{name: change}, load=f"insert into price values {rows}").obey().splitlines()[1]
    graph.run()
    assert priced.column("select v from price order by v") == values
