"""Scripts that keep a table's last state, by a rename or a copy, and scripts that share a sequence's last value."""

import pytest

ROTATE = "drop table if exists prev; alter table cur rename to prev"
KEEP = "delete from prev; insert into prev select * from cur"
LOAD = "delete from cur; insert into cur select * from source"
DIFF = "create table diff as select c.id, c.v, p.v as old from cur c left join prev p using (id)"


def prepare(bench):
    bench.query(
        *(f"create table {name} (id int, v int)" for name in ("source", "cur", "prev")),
        "insert into source values (1, 11)",
        "insert into cur values (1, 10)",
    )
    return bench


def old_and_new(bench):
    return bench.column("select old from diff") + bench.column("select v from diff")


@pytest.mark.parametrize(
    ("rotate", "load"),
    [
        (ROTATE, "create or replace table cur as from source"),
        (ROTATE, "create table cur as from source"),
        (ROTATE, "create table cur (id int, v int); insert into cur from source"),
        (f"{ROTATE}; create table cur (id int, v int)", LOAD),
    ],
)
def test_a_table_is_renamed_before_its_name_is_used_again(on, graph, rotate, load):
    bench = prepare(on("duckdb"))
    assert "rotate renames cur" in graph.write(rotate=rotate, load=load, diff=DIFF).obey()
    graph.run()
    assert old_and_new(bench) == [10, 11]


@pytest.mark.parametrize("keep", [ROTATE, f"{ROTATE}; create table cur (i int); drop table cur"])
def test_numbers_order_a_rename(on, graph, keep):
    bench = prepare(on("sqlite"))
    graph.write(**{"1_keep": keep, "2_load": "create table cur as select * from source", "3_diff": DIFF}).run()
    assert old_and_new(bench) == [10, 11]


@pytest.mark.parametrize("keep", [KEEP, "delete from prev; insert into prev (id, v) select id, v from cur"])
def test_a_copy_that_is_looked_up_beside_its_original_is_not_made_after_the_reload(on, graph, keep):
    bench = prepare(on("sqlite"))
    bench.query("alter table prev rename to other")  # a name that is no sign of old rows
    keep, diff = keep.replace("prev", "other"), DIFF.replace("prev", "other")
    assert "do not tell which goes first" in graph.write(keep=keep, load=LOAD, diff=diff).refusal()
    assert "would compare two equal tables" in graph.write(keep=f"-- loadplan: {{readers: after}}\n{keep}").obey()
    graph.run()
    assert old_and_new(bench) == [10, 11]


def test_a_key_that_the_copy_generates_is_a_plain_lookup(on, graph):
    bench = prepare(on("sqlite"))
    bench.query("create table dim (k integer primary key, v int)")
    fact = "create table fact as select d.k from cur c join dim d using (v)"
    graph.write(a=fact, b="delete from dim; insert into dim (v) select v from cur", c=LOAD).run()
    assert bench.column("select k from fact") == [1]


@pytest.mark.parametrize(
    ("database", "draw", "value"),
    [
        ("duckdb", "(id) values (nextval('batch'))", "currval('batch')"),
        ("duckdb", "(n) values (0)", "currval('batch')"),
        ("postgresql", "(id) values (nextval('batch'))", "last_value from batch"),
        ("postgresql", "values (default, 0)", "last_value from pg_sequences where sequencename = 'batch'"),
    ],
)
def test_the_last_value_of_a_sequence_is_read_after_the_draw(on, graph, database, draw, value):
    bench = on(database)
    bench.query(
        "create sequence batch",
        "create table runs (id int default nextval('batch'), n int)",
        "insert into runs (n) values (0)",
    )
    graph.write(z=f"insert into runs {draw}", a=f"create table fact as select 1 as id, {value}")
    assert graph.edges() == {"z>a"}
    graph.run()
    assert bench.column("select n from fact as f (id, n)") == [2]


def test_scripts_that_read_their_own_draw_need_no_order(on, graph):
    on("duckdb").query("create sequence batch")
    scripts = {name: f"select nextval('batch'); create table {name} as select currval('batch')" for name in "ab"}
    assert graph.write(**scripts).edges() == set()


@pytest.mark.parametrize("load", ["", "; insert into cur select * from source"])
def test_a_table_is_created_if_missing_after_its_rename(on, graph, load):
    bench = prepare(on("sqlite"))
    assert "rotate renames" in graph.write(rotate=ROTATE, make=f"create table if not exists cur (id, v){load}").obey()
    graph.run()
    assert (bench.column("select v from prev"), bench.column("select v from cur")) == ([10], [11] if load else [])


@pytest.mark.parametrize(
    "swap",
    [
        "drop table if exists cur; alter table cur_new rename to cur",
        "alter table cur rename to cur_old; alter table cur_new rename to cur; drop table cur_old",
    ],
)
@pytest.mark.parametrize(
    "build",
    [
        {"build": "drop table if exists cur_new; create table cur_new as select * from source"},
        {"make": "create table if not exists cur_new (id, v)", "fill": "insert into cur_new select * from source"},
    ],
)
def test_a_table_is_built_and_then_swapped_in(on, graph, build, swap):
    bench = prepare(on("sqlite"))
    graph.write(**build, a_swap=swap, a_report="create table report as select v from cur").run()
    assert bench.column("select v from report") == [11]


def test_a_rename_to_a_shorter_name_may_still_keep_the_old_table(on, graph):
    on("sqlite").query("create table sales_today (i)")
    graph.write(keep="alter table sales_today rename to sales", load="create table sales_today as select 1")
    assert "keep renames" in graph.refusal()


def test_a_table_that_a_swap_leaves_in_place_may_be_created_first(on, graph):
    bench = prepare(on("sqlite"))
    bench.query("drop table cur")
    swap = "alter table cur rename to cur_old; alter table cur_new rename to cur; drop table cur_old"
    graph.write(tables="create table if not exists cur (id, v)", swap=swap)
    graph.write(build="create table cur_new as select * from source").run()
    assert bench.column("select v from cur") == [11]
