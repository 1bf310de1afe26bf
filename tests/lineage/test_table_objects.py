"""Scripts that drop, disable, create or redefine what belongs to a table, or what its loads use."""

from itertools import permutations

import pytest

from loadplan import InvalidError

LOAD = "insert into fact select * from source"
UNIQUE = "create unique index k on fact (i)"
AUDIT = "insert into audit values (new.i)"
TRIGGERS = {
    "sqlite": f"create trigger g after insert on fact begin {AUDIT}; end",
    "postgresql": "create trigger g after insert on fact for each row execute function f()",
    "mariadb": f"create trigger g after insert on fact for each row {AUDIT}",
}
TRIGGER = TRIGGERS["sqlite"]


def prepare(on, dialect, *more):
    bench = on(dialect)
    bench.query(*(f"create table {name} (i int)" for name in ("source", "fact", "audit")))
    if dialect == "postgresql":
        bench.query(f"create function f() returns trigger language plpgsql as 'begin {AUDIT}; return new; end'")
    bench.query("insert into source values (1)", *more)
    return bench


def test_an_index_is_dropped_for_a_bulk_load_and_is_back_for_the_insert_that_relies_on_it(on, graph):
    bench = prepare(on, "sqlite", UNIQUE)
    careful = "insert or ignore into fact select * from source"
    graph.write(z_drop="drop index if exists k", bulk=LOAD, create=UNIQUE, a_load=careful).run()
    assert bench.column("select i from fact") == [1]
    assert {"z_drop>bulk", "bulk>create", "create>a_load"} <= graph.edges()


@pytest.mark.parametrize("dialect", TRIGGERS)
@pytest.mark.parametrize("header", ["", "-- loadplan: {reads: [], writes: [fact]}\n"])
def test_a_trigger_is_dropped_before_the_load_and_created_after_it(on, graph, dialect, header):
    bench = prepare(on, dialect, TRIGGERS[dialect])
    drop = f"{header}drop trigger if exists g{' on fact' * (dialect == 'postgresql')}"
    graph.write(z_drop=drop, load=LOAD, create=TRIGGERS[dialect]).run()
    assert (bench.column("select i from fact"), bench.column("select i from audit")) == ([1], [])
    bench.query(LOAD)
    assert bench.column("select i from audit") == [1]


def test_the_scripts_tell_the_table_of_a_trigger_that_is_not_there_yet(on, graph):
    bench = prepare(on, "sqlite")
    graph.write(z_drop="drop trigger if exists g", load=LOAD, create=TRIGGER).run()
    assert bench.column("select i from audit") == []
    assert {"z_drop>load", "load>create"} <= graph.edges()


@pytest.mark.parametrize(
    ("there", "off", "back"),
    [
        (TRIGGERS["postgresql"], "alter table fact disable trigger all", "alter table fact enable trigger g"),
        (None, "alter table fact drop constraint c", "alter table fact add constraint c check (i > 1) not valid"),
        (None, "drop rule r on fact", "create rule r as on insert to fact do instead nothing"),
        (None, "alter table fact alter j drop default", "alter table fact alter j set default 7"),
    ],
)
def test_loads_go_between_the_removal_of_an_object_and_its_return(on, graph, there, off, back):
    bench = prepare(on, "postgresql", "alter table fact add j int", there or back)
    graph.write(z_off=off, load=LOAD, back=back).run()
    assert bench.column("select i from fact where j is null") == [1]
    assert bench.column("select i from audit") == []


def test_a_foreign_key_is_off_while_its_parent_is_reloaded(on, graph):
    key = "alter table fact add constraint c foreign key (i) references audit (i)"
    bench = prepare(on, "postgresql", "alter table audit add unique (i)", "insert into audit values (1)", LOAD, key)
    graph.write(z="alter table fact drop constraint c", m="truncate audit; insert into audit values (1)", a=key).run()
    assert {"z>m", "m>a"} <= graph.edges()
    assert bench.column("select i from fact") == [1]


def test_a_partition_is_loaded_while_it_is_detached(on, graph):
    attach = "alter table whole attach partition fact default"
    bench = prepare(on, "postgresql", "create table whole (i int) partition by list (i)", attach)
    graph.write(z="alter table whole detach partition fact", m=LOAD, a=attach).run()
    assert {"z>m", "m>a"} <= graph.edges()
    assert bench.column("select i from whole") == [1]


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql", "mariadb"])
def test_a_unique_index_that_is_only_dropped_is_asked_about_and_a_plain_one_is_not(on, graph, dialect):
    bench = prepare(on, dialect, LOAD, UNIQUE, "create index x on fact (i)")
    table = " on fact" * (dialect == "mariadb")
    assert graph.write(z_drop=f"drop index x{table}", load=LOAD).edges() == {"z_drop>load"}
    assert "z_drop drops k on " in graph.write(z_drop=f"drop index k{table}").obey()
    graph.run()
    assert bench.column("select i from fact") == [1, 1]


@pytest.mark.parametrize(
    "scripts",
    [
        {"drop": "drop trigger g"},
        {"drop": "-- loadplan: {needs: [create]}\ndrop trigger g", "create": TRIGGER},
        {"1_drop": "drop trigger g", "2_create": TRIGGER},
        {"drop": "drop trigger g", "table": "drop table fact; create table fact (i int)", "create": TRIGGER},
        {"one": f"drop trigger g; {TRIGGER}", "other": f"drop trigger g; {TRIGGER.replace('new.i', '2')}"},
    ],
)
def test_a_trigger_that_may_or_may_not_be_meant_to_fire_is_asked_about(on, graph, scripts):
    prepare(on, "sqlite", TRIGGER)
    assert "so their order matters" in graph.write(load=LOAD, **scripts).refusal()


@pytest.mark.parametrize(
    "scripts",
    [
        {"z": f"drop trigger if exists g; {TRIGGER}"},
        {"z": f"drop trigger if exists g; drop table fact; create table fact (i int); {TRIGGER}"},
        {"z": "drop trigger if exists g; drop table fact; create table fact (i int)", "y": TRIGGER},
        {"z": "drop trigger if exists unknown; drop index if exists unknown", "y": TRIGGER},
    ],
)
def test_a_trigger_that_is_set_up_fires(on, graph, scripts):
    bench = prepare(on, "sqlite")
    graph.write(load=LOAD, **scripts).run()
    assert bench.column("select i from audit") == [1]


def test_loaders_may_each_drop_and_create_an_index(on, graph):
    bench = prepare(on, "sqlite")
    script = f"drop index if exists x; {LOAD}; create index x on fact (i)"
    graph.write(a=script, b=script).run()
    assert bench.column("select i from fact") == [1, 1]


DEDUPE = "delete from fact where rowid not in (select min(rowid) from fact group by i)"
VIEW, MACRO = "create or replace view v as select {} as i", "create or replace macro m() as {}"
FROM_VIEW, FROM_MACRO = "insert into fact from v", "insert into fact select m()"


@pytest.mark.parametrize(
    ("dialect", "there", "scripts", "fact", "audit"),
    [
        ("sqlite", [LOAD, UNIQUE], ["drop index k", LOAD, DEDUPE, UNIQUE], [1], []),
        ("sqlite", [], [TRIGGER, LOAD, "drop trigger g", LOAD], [1, 1], [1]),
        ("sqlite", [TRIGGER], ["drop trigger g", TRIGGER, LOAD], [1], [1]),
        ("sqlite", [], [LOAD, TRIGGER], [1], []),
        ("duckdb", [], [VIEW.format(1), FROM_VIEW, VIEW.format(2), FROM_VIEW], [1, 2], []),
        ("duckdb", [], [VIEW.format(1), FROM_VIEW, VIEW.format(2)], [1], []),
        ("duckdb", [], [MACRO.format(1), FROM_MACRO, MACRO.format(2), FROM_MACRO], [1, 2], []),
    ],
)
def test_numbers_decide(on, graph, dialect, there, scripts, fact, audit):
    bench = prepare(on, dialect, *there)
    graph.write(**{f"{number}_step": text for number, text in enumerate(scripts, 1)}).run()
    assert (bench.column("select i from fact order by i"), bench.column("select i from audit")) == (fact, audit)


@pytest.mark.parametrize(("definition", "load"), [(VIEW, FROM_VIEW), (MACRO, FROM_MACRO)])
def test_a_load_is_asked_which_of_two_definitions_it_uses(on, graph, definition, load):
    bench = prepare(on, "duckdb")
    assert "so their order matters" in graph.write(a=definition.format(1), b=definition.format(2), load=load).refusal()
    assert (
        "whose definition it needs" in graph.write(b=f"-- loadplan: {{needs: [a]}}\n{definition.format(2)}").refusal()
    )
    graph.write(b=f"-- loadplan: {{needs: [a, load]}}\n{definition.format(2)}").run()
    assert bench.column("select i from fact") == [1]


def test_overloads_and_equal_definitions_need_no_order(on, graph):
    bench = prepare(on, "postgresql")
    function = "create or replace function m(x {}) returns int return {}"
    same = function.format("int", 1)
    graph.write(a=same, b=same, c=function.format("text", 2), load="insert into fact select m(0)").run()
    assert bench.column("select i from fact") == [1]


SHARING = [
    LOAD,
    "insert into audit select * from fact",
    "drop index k",
    "alter index k rename to j",
    "reindex index k",
    "create index on fact (i)",
    "alter table fact disable trigger g",
    "drop trigger g on fact",
    "alter table fact add check (i > 0)",
    "grant select on fact to public",
    "revoke all on fact from public",
    "create view v as table fact",
    "create table copy (like fact)",
    "alter default privileges grant select on tables to public",
    "drop role if exists r",
    "analyze",
]
ONLY_USING = {SHARING[1], SHARING[11], SHARING[12]}


def test_numbered_scripts_that_share_an_object_keep_to_their_numbers(on, graph):
    prepare(on, "postgresql", UNIQUE, TRIGGERS["postgresql"].replace("insert", "delete"))
    for first, then in (pair for pair in permutations(SHARING, 2) if not ONLY_USING.issuperset(pair)):
        try:
            edges = graph.write(**{"1": first, "2": then}).edges()
        except InvalidError:
            assert (first, then) == (SHARING[1], LOAD)
        else:
            assert edges in ({"1>2"}, {"1~2"}), (first, then)


def test_a_role_or_a_type_is_dropped_before_it_is_created_and_used(on, graph):
    on("postgresql")
    graph.write(z="drop role if exists clerk", m="create role clerk", a="grant usage on schema public to clerk")
    graph.write(y="drop type if exists mood", n="create type mood as enum ('a')")
    assert graph.edges() == {"z>m", "m>a", "y>n"}
