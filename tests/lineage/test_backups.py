"""Scripts that keep a copy of a table's old rows, which only their names show."""

import pytest

RELOAD = "delete from price; insert into price select * from source"


def prepare(bench):
    bench.query("create table source as select 1 as id, 11 as v", "create table price as select 1 as id, 10 as v")
    return bench


@pytest.mark.parametrize(
    ("script", "copy", "query"),
    [
        ("keep", "price_prev", "select * from price"),
        ("keep", "bak_price", "select id, v from price where id > 0"),
        ("keep", "PriceBackup", "select * from price"),
        ("keep", "price_snapshot", "select current_date as day, p.* from price p"),
        ("keep", "yesterday", "select * from price"),
        ("backup", "saved", "select * from price"),
        ("keep", "opening_balance", "select * from price"),
    ],
)
@pytest.mark.parametrize("load", [RELOAD, "update price set v = 11", "insert into price select * from source"])
def test_the_first_line_offered_makes_the_copy_before_the_load(on, graph, script, copy, query, load):
    bench = prepare(on("sqlite"))
    graph.write(**{script: f"drop table if exists {copy}; create table {copy} as {query}"}, load=load)
    assert "perhaps to keep its old rows" in graph.obey()
    graph.run()
    assert bench.column(f"select v from {copy}") == [10]


@pytest.mark.parametrize("copy", ["price_pre_load", "vorher_price", "PriceAsOfMonday", "price2"])
@pytest.mark.parametrize(
    "load", [RELOAD, "update price set v = 11", "drop table price; create table price as select * from source"]
)
def test_an_unread_copy_with_a_longer_name_is_asked_about(on, graph, copy, load):
    bench = prepare(on("sqlite"))
    keep = f"create table source_2 as select * from source; create table {copy} as select p.* from price p -- all"
    graph.write(keep=keep, load=load).obey()
    graph.run()
    assert bench.column(f"select v from {copy}") == [10]


def test_a_copy_with_a_longer_name_that_is_read_gets_the_new_rows(on, graph):
    bench = prepare(on("sqlite"))
    graph.write(copy="create table price_eu as select * from price", load=RELOAD)
    graph.write(report="create table report as select v from price_eu").run()
    assert bench.column("select v from report") == [11]


def test_other_readers_still_get_the_new_rows(on, graph):
    bench = prepare(on("sqlite"))
    graph.write(keep="create table price_old as select * from price", load=RELOAD)
    graph.write(report="create table report as select v from price").obey()
    graph.run()
    assert bench.column("select v from price_old") + bench.column("select v from report") == [10, 11]


def test_a_copy_goes_before_a_separate_emptying(on, graph):
    bench = prepare(on("sqlite"))
    graph.write(keep="create table price_prev as select * from price", clear="delete from price")
    graph.write(load="insert into price select * from source").obey()
    graph.run()
    assert bench.column("select v from price_prev") + bench.column("select v from price") == [10, 11]


@pytest.mark.parametrize(("keep", "load", "kept"), [("1_keep", "2_load", 10), ("2_keep", "1_load", 11)])
def test_numbers_decide_and_the_name_does_not(on, graph, keep, load, kept):
    bench = prepare(on("sqlite"))
    graph.write(**{keep: "create table price_prev as select * from price", load: RELOAD}).run()
    assert bench.column("select v from price_prev") == [kept]


@pytest.mark.parametrize(
    "reader",
    [
        "create table cost as select * from price",
        "create table price_high as select * from price where v > 10",
        "create table price_gross as select id, v * 2 as v from price",
        "create table last_orders as select * from price",
        "create table price_history as select id, max(v) from price group by id",
    ],
)
def test_other_names_and_summaries_are_not_asked_about(on, graph, reader):
    prepare(on("sqlite"))
    assert graph.write(reader=reader, load=RELOAD).edges() == {"load>reader"}


SAVE = "create or replace table side as select id, note from dim where note is not null"
REBUILD = "create or replace table dim as select id, null::text as note from source"
RESTORE = "update dim set note = s.note from side s where s.id = dim.id"


def with_a_note(bench):
    bench.query("create table source as select 1 as id", "create table dim as select 1 as id, 'by hand' as note")
    return bench


@pytest.mark.parametrize(
    "scripts",
    [
        {},
        {"b": "delete from dim; insert into dim select id, null from source"},
        {"a": "create or replace table side as select * from dim"},
        {"a": "create or replace table side as select d.id, d.note from dim d join source using (id)"},
        {"a": SAVE.replace("id, note", "id, note as text"), "c": RESTORE.replace("s.note", "s.text")},
        {"a": SAVE.replace("side", "first"), "d": "create or replace table side as select * from first"},
        {"c": "update dim set note = (select note from side where side.id = dim.id)"},
        {"c": RESTORE.replace("s.note", "coalesce(s.note, dim.note)")},
    ],
)
def test_values_that_are_written_back_are_saved_before_the_load(on, graph, scripts):
    bench = with_a_note(on("duckdb"))
    graph.write(**{"a": SAVE, "b": REBUILD, "c": RESTORE} | scripts).obey()
    graph.run()
    assert bench.column("select note from dim") == ["by hand"]


def test_values_are_saved_before_a_separate_emptying(on, graph):
    bench = with_a_note(on("duckdb"))
    graph.write(a=SAVE, b="delete from dim", c="insert into dim select id, null from source")
    graph.write(d=f"-- loadplan: {{needs: [c]}}\n{RESTORE}").obey()
    graph.run()
    assert bench.column("select note from dim") == ["by hand"]


def test_rows_that_are_inserted_again_are_saved_before_the_load(on, graph):
    bench = with_a_note(on("duckdb"))
    graph.write(a=SAVE, b=REBUILD, c="-- loadplan: {needs: [a]}\ninsert into dim select * from side")
    assert "perhaps to keep its old rows" in graph.obey()
    graph.run()
    assert bench.column("select note from dim order by note") == ["by hand", None]


@pytest.mark.parametrize(
    "query",
    [
        "select id, coalesce(note, '1') as note from dim",
        "select id, id as note from dim",
        "select * from (select id, count(*) as note from dim group by id)",
        "select d.id, s.note from dim d join (select id, '1' as note from source) s using (id)",
    ],
)
def test_values_that_are_computed_from_the_new_rows_are_not_asked_about(on, graph, query):
    bench = with_a_note(on("duckdb"))
    graph.write(a=f"create table side as {query}", b=REBUILD, c=RESTORE).run()
    assert bench.column("select note from dim") == ["1"]


def test_a_table_that_a_plain_create_makes_has_no_old_rows(on, graph):
    bench = prepare(on("sqlite"))
    graph.write(
        load="create table cost as select * from source", copy="create table cost_eu as select * from cost"
    ).run()
    assert bench.column("select v from cost_eu") == [11]
