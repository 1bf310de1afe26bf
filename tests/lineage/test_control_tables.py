"""Tables that choose which rows a load takes: a control table, or the load's own target."""

import pytest

LOAD = "insert into fact select s.* from src s"
UPSERT = "insert into ctl select day, 'done' from plan where true on conflict (day) do update set status = 'done'"
RELOAD = "delete from ctl; insert into ctl select day + 1, 'open' from plan"
REBUILD = "drop table ctl; create table ctl as select day + 1 as day, 'open' as status from plan"
NEXT = "delete from ctl; insert into ctl select min(day) + 1, 'open' from plan"
REPLACE = "insert or replace into ctl select day, 'done' from plan"
OPEN = f"{LOAD} where day in (select day from ctl where status = 'open')"


@pytest.fixture
def db(on):
    bench = on("sqlite")
    bench.query(
        *(f"create table {name} (id int, day int)" for name in ("src", "extra", "fact")),
        "create table ctl (day int primary key, status text)",
        "create table plan as select 1 as day",
        "insert into ctl values (1, 'open')",
        "insert into src values (1, 1), (2, 1)",
        "insert into extra values (9, 1)",
    )
    return bench


def loaded(db):
    return sorted(db.column("select id from fact"))


@pytest.mark.parametrize(
    ("load", "move"),
    [
        *((OPEN, move) for move in (UPSERT, RELOAD, REBUILD, REPLACE)),
        (f"{LOAD} where day = (select day from ctl)", RELOAD),
        (f"{LOAD} where day in (select day from ctl)", RELOAD),
        (f"{LOAD} join ctl c on c.day = s.day", REBUILD),
        (f"{LOAD} join ctl using (day)", RELOAD),
        (f"{LOAD} join ctl c on c.day = s.day and c.status = 'open'", UPSERT),
        (f"{LOAD}, ctl c where c.day = s.day and status = 'open'", REPLACE),
        (f"{LOAD} where exists (select 1 from ctl c where c.day = s.day and c.status <> 'done')", UPSERT),
        (f"{LOAD} where 'open' = (select status from ctl)", UPSERT),
        (f"{LOAD} order by id limit -1 offset (select day - 1 from ctl)", RELOAD),
        ("insert into fact select s.* from ctl c join src s on s.day = c.day", RELOAD),
        ("insert into fact select id, day from src join ctl using (day)", NEXT),
        ("insert into fact select s.id, c.day from src s join ctl c on c.day = s.day", NEXT),
        ("insert into fact select s.id, c.status from src s join ctl c using (day) where c.status = 'open'", UPSERT),
        ("insert into fact select id, (select day from ctl) from src where day = (select day from ctl)", RELOAD),
        (f"with c as (select day from ctl) {LOAD} where day = (select day from c)", RELOAD),
    ],
)
def test_a_control_table_does_not_move_ahead_of_its_load(db, graph, load, move):
    assert "readers: before" in graph.write(a=move, load=load).obey("old rows of ctl are needed")
    graph.run()
    assert loaded(db) == [1, 2]


@pytest.mark.parametrize(
    ("load", "fill"),
    [
        (f"{LOAD} where day in (select day from ctl)", UPSERT),
        (f"{LOAD} join ctl using (day)", "delete from ctl; insert into ctl select day, 'x' from src group by day"),
        (OPEN, "insert into ctl select day + 1, 'open' from plan"),
        ("insert into fact select s.id, c.status from src s left join ctl c using (day)", RELOAD),
    ],
)
def test_a_dimension_goes_first(db, graph, load, fill):
    assert graph.write(z=fill, load=load).edges() == {"z>load"}
    graph.run()
    assert loaded(db) == [1, 2]


@pytest.mark.parametrize("test", ["exists (select 1 from dim d where d.id = s.id)", "id in (select id from dim)"])
def test_a_load_waits_for_the_keys_that_it_requires(db, graph, test):
    db.query("create table dim (id int)")
    graph.write(z="insert into dim select id from src except select id from dim", load=f"{LOAD} where {test}").run()
    assert loaded(db) == [1, 2]


@pytest.mark.parametrize(
    "load",
    [
        f"{LOAD} where not exists (select 1 from fact f where f.day = s.day)",
        f"{LOAD} where not exists (select 1 from fact)",
        f"{LOAD} where not exists (select 1 from fact where day = 1)",
        f"{LOAD} where not exists (select 1 from fact f where f.id = s.id and f.day = 0 or f.day = s.day)",
        f"{LOAD} where (select count(*) from fact) = 0",
        f"{LOAD} where day not in (select day from fact)",
        f"{LOAD} where day in (select day from src except select day from fact)",
        f"{LOAD} left join fact f using (day) where f.id is null",
        f"{LOAD} where not exists (select 1 from fact) on conflict do nothing",
        "insert into fact select id, 1 from src s where not exists (select 1 from fact f where f.day = s.day)",
    ],
)
def test_a_test_of_the_target_by_no_key_needs_an_order(db, graph, load):
    assert "by no unique key" in graph.write(a="insert into fact select * from extra", load=load).obey()
    graph.run()
    assert loaded(db) == [1, 2, 9]


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize(
    "test",
    [
        "where not exists (select 1 from fact f where f.id = s.id)",
        "where id not in (select id from fact)",
        "left join fact f on s.id = f.id where f.id is null",
        "left join (select id from fact) f using (id) where f.id is null",
        "except select * from fact",
    ],
)
def test_a_test_by_a_key_goes_after_plain_inserts(db, graph, test, is_stored):
    create = "create table fact (id int, day int, unique (id))"
    db.query("drop table fact", "insert into extra values (1, 1)", *([create] if is_stored else []))
    graph.write(z="insert into fact select * from extra", load=f"{LOAD} {test}")
    graph.write(**({} if is_stored else {"make": create})).run()
    assert loaded(db) == [1, 2, 9]


def test_sqlite_sequence_is_read_after_the_inserts(db, graph):
    db.query("create table numbered (k integer primary key autoincrement, id int)")
    audit = "insert into fact select seq, 0 from sqlite_sequence where name = 'numbered'"
    graph.write(a=audit, z="insert into numbered (id) select id from src").run()
    assert loaded(db) == [2]


def test_a_hub_that_is_tested_by_its_load_date_needs_an_order(db, graph):
    db.query("create table hub_item (id int, load_date int)")
    load = "insert into hub_item select * from src s where not exists (select 1 from hub_item h where {})"
    graph.write(a="insert into hub_item select * from extra", load=load.format("h.load_date = s.day"))
    assert "by no unique key" in graph.refusal()
    graph.write(load=load.format("h.id = s.id")).run()
    assert sorted(db.column("select id from hub_item")) == [1, 2, 9]
