"""Values that are looked up in one script or view, and tested in another."""

import pytest

UPSERT = "insert or replace into dim select id, v from stage"
JOIN = "from stage s left join dim d using (id)"
LOOKUP = f"select s.*, d.v as held {JOIN}"
KEY = LOOKUP.replace("d.v", "d.sk")
ADD_KEY = "alter table dim add sk as (id * 10)"
CHANGED = "insert into result select id from work where held is null or held <> v"
NEW = "insert into result select id from work where held is null"
RELOAD = "delete from work; insert into work"


@pytest.fixture
def staged(on):
    bench = on("sqlite")
    bench.query(
        "create table stage (id int, v int)",
        "create table dim (id int primary key, v int)",
        "create table work (id int, v int, held int)",
        "create table result (id int)",
        "insert into dim values (1, 10), (2, 20)",
        "insert into stage values (1, 10), (2, 21), (3, 30)",
    )
    return bench


def result(bench):
    return sorted(bench.column("select id from result"))


def rebuilt(query):
    return f"drop table work; create table work as {query}"


@pytest.mark.parametrize(
    ("lookup", "load", "rows"),
    [
        (rebuilt(LOOKUP), CHANGED, [2, 3]),
        (rebuilt(f"with j as ({LOOKUP}) select * from j"), NEW, [3]),
        (rebuilt("select *, (select v from dim where id = s.id) as held from stage s"), NEW, [3]),
        (rebuilt(LOOKUP.replace("left ", "")), "insert into result select id from work where v > held", [2]),
        (rebuilt(LOOKUP.replace("d.v", "coalesce(d.v, 0)")), NEW.replace("is null", "= 0"), [3]),
        (rebuilt(LOOKUP), NEW.replace("held is null", "not (held is not null)"), [3]),
        (rebuilt(LOOKUP), "insert into result select case when held is null then id else 0 end from work", [0, 0, 3]),
        (rebuilt(LOOKUP), "insert into result select v - coalesce(held, 0) from work", [0, 1, 30]),
        (rebuilt(LOOKUP), "insert into result select id from (select id, held as o from work) where o is null", [3]),
        (f"{RELOAD} select s.id, s.v, d.v {JOIN}", NEW, [3]),
        (f"{RELOAD} (held, id) select d.v, s.id {JOIN}", NEW, [3]),
        (f"{rebuilt(LOOKUP)}; delete from work where held is not null", "insert into result select id from work", [3]),
    ],
)
def test_a_lookup_that_a_later_load_tests_is_asked_about(staged, graph, lookup, load, rows):
    assert "{readers: before}' at the top of scenarios/a.sql" in graph.write(a=UPSERT, b=lookup, c=load).obey()
    graph.run()
    assert result(staged) == rows


@pytest.mark.parametrize("view", ["inner_view", "outer_view"])
def test_through_views(staged, graph, view):
    staged.query(f"create view inner_view as {LOOKUP}", "create view outer_view as select id, held o from inner_view")
    load = f"insert into result select id from {view} where {'held' if view == 'inner_view' else 'o'} is null"
    graph.write(a=UPSERT, b=load).obey()
    graph.run()
    assert result(staged) == [3]


def test_through_two_work_tables(staged, graph):
    graph.write(a=UPSERT, b=rebuilt(LOOKUP), c="create table next as select id, held as was from work")
    graph.write(d="insert into result select id from next where was is null").obey()
    graph.run()
    assert result(staged) == [3]


@pytest.mark.parametrize(
    "update",
    [
        "update stage set held = d.v from dim d where d.id = stage.id",
        "update stage set held = (select v from dim where id = stage.id)",
        "update stage set held = 1 where id in (select id from dim)",
    ],
)
def test_through_an_update_of_the_stage(staged, graph, update):
    staged.query("create table source as select * from stage", "alter table stage add held int")
    graph.write(
        a=UPSERT.replace("stage", "source"),
        b="delete from stage; insert into stage (id, v) select * from source",
        c=f"-- loadplan: {{readers: after}}\n{update}",
        d=NEW.replace("work", "stage"),
    ).obey()
    graph.run()
    assert result(staged) == [3]


@pytest.mark.parametrize(
    "lookup",
    [rebuilt(KEY), f"{RELOAD} select s.id, s.v, d.sk as held {JOIN}", f"{RELOAD} select s.id, s.v, d.id * 10 {JOIN}"],
)
@pytest.mark.parametrize(
    "rest", ["", "where held is not null", "where v is null or v > id", "w join stage s on s.id = w.id"]
)
def test_a_key_that_is_only_stored_waits_for_its_dimension(staged, graph, lookup, rest):
    staged.query(ADD_KEY)
    graph.write(z=UPSERT, b=lookup, a=f"insert into result select held / 10 from work {rest}").run()
    assert result(staged) == [1, 2, 3]


def test_a_report_on_the_fact_does_not_question_its_lookup(staged, graph):
    staged.query(ADD_KEY)
    graph.write(z=UPSERT, b=f"insert into work {KEY}", a=NEW).run()
    assert (result(staged), sorted(staged.column("select held from work"))) == ([], [10, 20, 30])


# Values that an upsert overwrites

MERGE = "insert into dim select * from stage where true on conflict (id) do update set v = excluded.v"
MATCHED = "from stage s join dim d on d.id = s.id"


@pytest.mark.parametrize("upsert", [UPSERT, MERGE])
@pytest.mark.parametrize(
    "log",
    [
        f"insert into work select s.id, s.v, d.v {MATCHED}",
        f"insert into work select s.*, d.v {MATCHED}",
        "insert into work (id, held) select dim.* from dim join stage using (id)",
        f"insert into work select s.id, 0, d.v {MATCHED}",
    ],
)
def test_old_values_are_stored_before_an_upsert(staged, graph, upsert, log):
    assert "{readers: before}' at the top of scenarios/a.sql" in graph.write(a=upsert, b=log).obey()
    graph.run()
    assert sorted(staged.column("select held from work")) == [10, 20]


def test_the_source_may_have_another_name_for_the_column(staged, graph):
    staged.query("alter table stage rename v to price")
    upsert = "replace into dim (id, v) select id, price from stage"
    graph.write(a=upsert, b=f"insert into work select s.id, s.price, d.v {MATCHED}").obey()
    graph.run()
    assert sorted(staged.column("select held from work")) == [10, 20]


def test_a_fact_that_takes_an_overwritten_column_says_which_value_it_wants(staged, graph):
    staged.query("alter table stage add amount default 1")
    graph.write(z=UPSERT, a=f"insert into work select s.id, s.amount, d.v {MATCHED}")
    assert "do not tell which goes first" in graph.refusal()
    graph.write(z=f"-- loadplan: {{readers: after}}\n{UPSERT}").run()
    assert sorted(staged.column("select held from work")) == [10, 21, 30]


def test_through_a_list_of_columns_after_the_name_of_a_view(staged, graph):
    staged.query(f"create view named (id, was) as select s.id, d.v {JOIN}")
    graph.write(a=UPSERT, b="insert into result select id from named where was is null").obey()
    graph.run()
    assert result(staged) == [3]


def test_a_listed_column_of_a_view_that_is_not_looked_up_may_be_tested(staged, graph):
    staged.query(ADD_KEY, f"create view named (n, k) as select s.id, d.sk {JOIN}")
    graph.write(a=UPSERT, b="insert into result select k from named where n > 2").run()
    assert result(staged) == [30]
