"""A write that may clear, advance or overwrite what a reader needs is asked about. A plain load is not."""

import pytest

from loadplan import RefusedError

LOAD = "insert into fact select * from landing"
WIPES = "-- loadplan: {reads: [], writes: [landing]}\n"
OF_TODAY = "insert into fact select l.* from landing l join today using (d)"
NEXT_DAY = "select min(d) from cal where d > (select max(d) from today)"
PG_WIPE = "declare q text; begin q := 'truncate ' || t; execute q; end"
MY_WIPE = "begin set @s = concat('truncate table ', t); prepare s from @s; execute s; deallocate prepare s; end"
APPEND = "insert into hist select id, d, 1 from landing"
LATEST = "(select h.d from hist h where h.id = l.id order by ts desc limit 1)"


def prepare(bench):
    bench.query(*(f"create table {name} (id int, d int)" for name in ("landing", "fact", "other")))
    bench.query("create table cal (d int, nx int)", "create table today (d int)")
    bench.query("insert into landing values (1, 1), (2, 1)", "insert into today values (1)")
    bench.query("insert into cal values (1, 2), (2, 3)")
    bench.query("create table hist (id int, d int, ts int)", "insert into hist values (1, 7, 0), (2, 7, 0)")
    bench.query("create table cur (id int primary key, d int)", "insert into cur values (1, 5), (2, 5)")
    return bench


def loaded(bench):
    return sorted(bench.column("select d from fact"))


@pytest.mark.parametrize(
    ("database", "definition", "clear"),
    [
        ("mysql", f"create procedure wipe(t text) {MY_WIPE}", "call wipe('landing')"),
        ("postgresql", f"create procedure wipe(t text) language plpgsql as $${PG_WIPE}$$", "call wipe('landing')"),
        (
            "postgresql",
            "create table jobs as select 'truncate landing' as q",
            "do $$ declare r record; begin for r in select q from jobs loop execute r.q; end loop; end $$",
        ),
    ],
)
def test_a_declared_write_with_no_source_may_be_a_clean_up(on, graph, database, definition, clear):
    bench = prepare(on(database))
    bench.query(definition)
    assert "'readers: after'" in graph.write(load=LOAD, clear=clear).refusal()
    assert "landing after the load" in graph.write(clear=WIPES + clear).obey()
    graph.run()
    assert (loaded(bench), bench.column("select id from landing")) == ([1, 1], [])


def test_a_declared_write_with_a_source_goes_first(on, graph):
    bench = prepare(on("postgresql"))
    fill = "do $$ begin execute format('insert into %I select * from cur', 'landing'); end $$"
    graph.write(load=LOAD, stage=f"-- loadplan: {{reads: [cur], writes: [landing]}}\n{fill}").run()
    assert loaded(bench) == [1, 1, 5, 5]


@pytest.mark.parametrize(
    "load",
    [
        OF_TODAY,
        f"{LOAD} where d = (select max(d) from today)",
        "insert into fact select id, (select max(d) from today) from landing",
    ],
)
@pytest.mark.parametrize(
    ("database", "advance"),
    [
        ("duckdb", "create or replace table today as select nx as d from cal join today using (d)"),
        ("duckdb", f"create or replace table today as {NEXT_DAY.replace('min(d)', 'min(d) as d')}"),
        ("sqlite", f"insert into today {NEXT_DAY}; delete from today where d < (select max(d) from today)"),
        ("sqlite", f"insert into today {NEXT_DAY}"),
        ("sqlite", f"create temp table n as {NEXT_DAY}; delete from today; insert into today select * from n"),
        (
            "postgresql",
            "with o as (delete from today returning d) insert into today select nx from cal join o using (d)",
        ),
    ],
)
def test_a_date_that_advances_by_a_calendar(on, graph, database, advance, load):
    bench = prepare(on(database))
    graph.write(load=load, advance=advance).obey()
    graph.run()
    assert (loaded(bench), bench.column("select max(d) from today")) == ([1, 1], [2])


@pytest.mark.parametrize(
    "load",
    [
        "insert into fact select * from other",
        "insert into fact select c.id, o.d from cur c join other o on o.id = c.id",
        "insert into fact select c.id, o.d from cur c join other o using (id)",
        "insert into fact select c.id, (select o.d from other o where o.id = c.id) from cur c",
    ],
)
def test_an_incremental_load_goes_first(on, graph, load):
    bench = prepare(on("sqlite"))
    stage = "insert into other select * from landing where id > (select coalesce(max(id), 0) from other)"
    graph.write(load=load, stage=stage).run()
    assert loaded(bench) == [1, 1]


@pytest.mark.parametrize(
    "query",
    [
        f"select l.id, {LATEST} from landing l",
        "select l.id, (select arg_max(h.d, ts) from hist h where h.id = l.id) from landing l",
        "select l.id, p.d from landing l join (select distinct on (id) * from hist order by id, ts desc) p using (id)",
        "select l.id, p.d from landing l, lateral (select d from hist where id = l.id order by ts desc limit 1) p",
        "select l.id, p.d from landing l join (select *, rank() over (partition by id order by ts desc) n from hist) p"
        " on p.id = l.id and p.n = 1",
        "select l.id, h.d from landing l join hist h on h.id = l.id"
        " and h.ts = (select max(ts) from hist x where x.id = l.id)",
        "select l.id, h.d from landing l join hist h on h.id = l.id"
        " qualify row_number() over (partition by l.id order by h.ts desc) = 1",
    ],
)
def test_a_lookup_of_the_latest_row_that_the_same_source_adds(on, graph, query):
    bench = prepare(on("duckdb"))
    graph.write(load=f"insert into fact {query}", append=APPEND).obey()
    graph.run()
    assert loaded(bench) == [7, 7]


def test_the_latest_row_from_another_source_is_waited_for(on, graph):
    bench = prepare(on("sqlite"))
    graph.write(load=f"insert into fact select l.id, {LATEST} from cur l", append=APPEND).run()
    assert loaded(bench) == [1, 1]


def test_an_inserts_list_of_columns_may_name_a_value_as_earlier(on, graph):
    bench = prepare(on("sqlite"))
    bench.query("create table moves (id int, prev_d int)")
    graph.write(load=f"insert into moves (id, prev_d) select l.id, {LATEST} from cur l", append=APPEND).obey()
    graph.run()
    assert bench.column("select prev_d from moves") == [7, 7]


@pytest.mark.parametrize(
    ("database", "definitions"),
    [
        (
            "sqlite",
            [
                "create trigger t before insert on fact when new.id in (select id from fact)"
                " begin select raise(ignore); end"
            ],
        ),
        ("postgresql", ["create rule r as on insert to fact where new.id in (select id from fact) do instead nothing"]),
        (
            "postgresql",
            [
                "create function f() returns trigger language plpgsql as $$ begin"
                " if exists (select from fact where id = new.id) then return null; end if; return new; end $$",
                "create trigger t before insert on fact for each row execute function f()",
            ],
        ),
    ],
)
def test_inserts_that_a_trigger_may_skip_need_an_order(on, graph, database, definitions):
    bench = prepare(on(database))
    bench.query(*definitions)
    graph.write(guess="insert into fact select id, 0 from cur", load=LOAD)
    assert "their order matters" in graph.refusal()
    graph.write(guess="-- loadplan: {needs: [load]}\ninsert into fact select id, 0 from cur").run()
    assert loaded(bench) == [1, 1]


@pytest.mark.parametrize("value", ["-d", "0 - d", "d * -1", "-1 * d", "d * (-1)", "coalesce(-d, 0)", "-(d)"])
@pytest.mark.parametrize("start", ["insert or replace", "delete from cur; insert"])
def test_a_reversal_may_need_the_old_values(on, graph, value, start):
    bench = prepare(on("sqlite"))
    graph.write(book=LOAD, keep=f"{start} into cur select * from landing")
    graph.write(reverse=f"insert into fact select id, {value} from cur").obey()
    graph.run()
    assert loaded(bench) == [-5, -5, 1, 1]


def test_negated_rows_of_a_stage_are_waited_for(on, graph):
    bench = prepare(on("sqlite"))
    stage = "delete from cur; insert into cur select * from landing"
    graph.write(stage=stage, refunds="insert into fact select id, -d from cur").run()
    assert loaded(bench) == [-1, -1]


@pytest.mark.parametrize(
    ("database", "bound", "advance"),
    [
        ("sqlite", "(select user_version from pragma_user_version)", "pragma user_version = 1"),
        ("sqlite", "(select * from pragma_application_id())", "pragma main.application_id(1)"),
        (
            "postgresql",
            "coalesce(current_setting('etl.day', true)::int, 0)",
            "alter role current_user in database {} set etl.day = 1",
        ),
    ],
)
def test_a_watermark_in_a_setting(on, graph, database, bound, advance):
    bench = prepare(on(database))
    name = bench.column("select current_database()")[0] if database == "postgresql" else ""
    graph.write(load=f"{LOAD} where d > {bound}", advance=advance.format(name)).obey()
    graph.run()
    assert loaded(bench) == [1, 1]
    bench.query("insert into landing values (3, 2)")
    graph.run()
    assert loaded(bench) == [1, 1, 2]


SWAP = "alter table other rename to x; alter table other_new rename to other; alter table x rename to other_new"


def test_a_swap_of_two_tables_is_offered_before_its_reader(on, graph):
    bench = prepare(on("sqlite"))
    bench.query("create table other_new (id int, d int)")
    graph.write(stage="delete from other_new; insert into other_new select * from landing", swap=SWAP)
    graph.write(load="insert into fact select * from other").obey()
    graph.run()
    assert loaded(bench) == [1, 1]


def test_a_reload_that_saves_the_old_rows_goes_first(on, graph):
    bench = prepare(on("sqlite"))
    stage = "insert into other select * from cur; delete from cur; insert into cur select * from landing"
    graph.write(stage=stage, load="insert into fact select * from cur").run()
    assert loaded(bench) == [1, 1]


def test_the_restart_that_is_offered_after_a_wrong_order_is_not_refused(on, graph):
    bench = prepare(on("duckdb"))
    bench.query("update today set d = 0")
    advance = "delete from today; insert into today select max(d) from landing"
    hidden = f"{LOAD} where d > (select d from query_table(lower('TODAY')))"
    graph.write(advance=advance, load=f"-- loadplan: {{reads: [landing], writes: [fact]}}\n{hidden}")
    assert bench.run().status == "error"
    graph.write(advance=f"-- loadplan: {{needs: [load]}}\n{advance}")
    with pytest.raises(RefusedError, match=r"--redo advance --force .* put those rows back"):
        bench.project.restart(1)
    bench.query("update today set d = 0")
    assert bench.project.restart(1, redo=["advance"], force=True).status == "done"
    assert loaded(bench) == [1, 1]
