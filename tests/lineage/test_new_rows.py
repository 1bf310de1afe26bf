"""A script goes before a table's readers with no question only if it brings new rows into the table."""

import pytest

from loadplan import InvalidError, RefusedError

COLUMNS = "(id int, amount int)"
LOAD = "insert into fact select * from src"
UNDONE = "insert into fact select src.* from src join ev using (id) where id not in (select id from ev where done = 1)"
LATEST = "insert into fact select s.* from src s join (select id from ev group by id having max(done) = 0) e using (id)"
IF_FULL = f"{LOAD} where (select v from state where k = 'mode') = 'full'"
JOINED = "insert into fact select s.* from src s join state t on t.k = 'mode' and t.v = 'full'"
SWAP = "drop table src; alter table fresh rename to src"
PARK = "delete from retry; insert into retry select * from src where amount <= 10"
REFILL = "delete from src; insert into src select * from retry"


def prepare(bench):
    bench.query(*(f"create table {name} {COLUMNS}" for name in ("src", "fact", "retry")))
    bench.query("create table ev (id int, done int)", "create table state (k text primary key, v text)")
    bench.query("insert into src values (1, 10), (2, 20)", "insert into ev values (1, 0), (2, 0)")
    bench.query("insert into state values ('mode', 'full')")
    return bench


@pytest.mark.parametrize(
    ("database", "load", "finish"),
    [
        ("sqlite", LOAD, f"create table fresh {COLUMNS}; {SWAP}"),
        ("sqlite", LOAD, f"create table fresh as select * from src where id in (select done from ev); {SWAP}"),
        ("sqlite", LOAD, f"create temp table t {COLUMNS}; delete from src; insert into src select * from t"),
        ("sqlite", LOAD, "insert into src select id, -amount from src"),
        ("sqlite", UNDONE, "insert into ev select id, 1 from ev"),
        ("sqlite", LATEST, "insert into ev select e.id, 1 from ev e join src s on s.id = e.id"),
        ("sqlite", IF_FULL, "insert or replace into state values ('mode', 'delta')"),
        ("sqlite", JOINED, "delete from state where k = 'mode'; insert into state values ('mode', 'delta')"),
        ("duckdb", IF_FULL, "create or replace table state as select 'mode' as k, 'delta' as v"),
        ("sqlite", f"{LOAD} where (select max(done) from ev) = 0", "insert into ev values (0, 1)"),
    ],
)
def test_a_script_that_brings_no_new_rows_is_asked_about(on, graph, database, load, finish):
    bench = prepare(on(database))
    graph.write(load=load, finish=finish).obey()
    graph.run()
    assert sorted(bench.column("select amount from fact")) == [10, 20]


@pytest.mark.parametrize("is_split", [False, True])
def test_a_schema_that_is_dropped_and_created_again(on, graph, is_split):
    bench = prepare(on("duckdb"))
    bench.query("create schema landing", "create table landing.o as from src")
    drop, create = "drop schema landing cascade", f"create schema landing; create table landing.o {COLUMNS}"
    graph.write(load="insert into fact from landing.o", clear=f"{drop}; {create}")
    if is_split:
        graph.write(clear=drop, make=create).obey()
    graph.obey()
    graph.run()
    assert (sorted(bench.column("select id from fact")), bench.column("select id from landing.o")) == ([1, 2], [])


@pytest.mark.parametrize(
    ("database", "refill"), [("sqlite", REFILL), ("duckdb", "create or replace table src as from retry")]
)
def test_a_refill_from_the_tables_own_rows(on, graph, database, refill):
    bench = prepare(on(database))
    graph.write(load=f"{LOAD} where amount > 10", park=PARK, clear=refill).obey()
    graph.run()
    assert (bench.column("select id from fact"), bench.column("select id from src")) == ([2], [1])


@pytest.mark.parametrize(
    "stage",
    [
        "create table n as select * from src; drop table retry; alter table n rename to retry",
        "create temp table n as select * from src; delete from retry; insert into retry select * from n",
    ],
)
def test_a_stage_goes_first(on, graph, stage):
    bench = prepare(on("sqlite"))
    graph.write(load="insert into fact select * from retry", stage=stage).run()
    assert sorted(bench.column("select id from fact")) == [1, 2]


@pytest.mark.parametrize(
    ("load", "amounts"),
    [
        ("select s.id, t.v from src s join state t on t.k = s.id", [7]),
        ("select id, amount * (select v from state where k = '1') from src", [70, 140]),
        ("select * from src where id in (select cast(k as int) from state)", [10]),
    ],
)
def test_a_seed_list_goes_first(on, graph, load, amounts):
    bench = prepare(on("sqlite"))
    graph.write(load=f"insert into fact {load}", seed="insert or replace into state values ('1', '7')").run()
    assert sorted(bench.column("select amount from fact")) == amounts


def test_a_watermark_that_may_become_null_is_offered_last(on, graph):
    bench = prepare(on("sqlite"))
    bench.query("create table wm as select 0 as id")
    graph.write(load=f"{LOAD} where id > (select id from wm)", move="update wm set id = (select max(id) from fact)")
    assert "load may skip rows for good" in graph.obey()
    graph.run()
    assert sorted(bench.column("select id from fact")) == [1, 2]


@pytest.mark.parametrize(("calc", "apply"), [("a", "z"), ("z", "a")])
@pytest.mark.parametrize("work", ["bal_new", "sums"])
def test_a_result_is_computed_before_it_is_copied_back(on, graph, calc, apply, work):
    bench = prepare(on("sqlite"))
    bench.query(*(f"create table {name} as select 1 as id, 5 as amount" for name in ("bal", work)))
    added = "select b.id, b.amount + s.amount from bal b join src s using (id)"
    graph.write(**{calc: f"delete from {work}; insert into {work} {added}"})
    graph.write(**{apply: f"delete from bal; insert into bal select * from {work}"})
    assert "its result is stale" in graph.obey()
    graph.run()
    assert bench.column("select amount from bal") == [15]


def stage_by_watermark(bench, graph, moves_to):
    bench.query("create table wm as select 0 as id")
    graph.write(
        stage="delete from retry; insert into retry select * from src where id > (select id from wm)",
        load="insert into fact select * from retry",
        move=f"-- loadplan: {{needs: [stage]}}\nupdate wm set id = (select max(id) from {moves_to})",
    ).run(select="stage")


def test_a_watermark_follows_its_stage_alone_once_that_is_loaded(on, graph):
    bench = prepare(on("sqlite"))
    stage_by_watermark(bench, graph, "retry")
    with pytest.raises(RefusedError, match="would miss the staged rows"):
        bench.run(select="move")
    graph.run(select="load")
    bench.query("insert into src values (3, 30)")
    graph.run(select="move")
    graph.run()
    assert sorted(bench.column("select id from fact")) == [1, 2, 3]


def test_a_watermark_from_the_source_does_not_move_alone(on, graph):
    bench = prepare(on("sqlite"))
    stage_by_watermark(bench, graph, "src")
    with pytest.raises(InvalidError, match="leaves out stage"):
        bench.run(select="move")


@pytest.mark.parametrize(
    ("total", "value", "amounts"), [("count(*)", "n + id", [1, 2]), ("sum(amount)", "amount * 30 / n", [10, 20])]
)
def test_a_total_of_the_readers_input_is_asked_about(on, graph, total, value, amounts):
    bench = prepare(on("duckdb"))
    bench.query("create table ids as select 0 as n")
    graph.write(load=f"insert into fact select id, {value} from src, ids")
    graph.write(count=f"create or replace table ids as select {total} as n from src").obey()
    graph.run()
    assert sorted(bench.column("select amount from fact")) == amounts


@pytest.mark.parametrize("copy", ["yday", "prv", "lst"])
def test_a_copy_with_a_short_name_for_old_rows(on, graph, copy):
    bench = prepare(on("sqlite"))
    bench.query(f"create table {copy} {COLUMNS}", "insert into fact values (7, 70)")
    graph.write(shift=f"delete from {copy}; insert into {copy} select * from fact", load=f"delete from fact; {LOAD}")
    graph.obey()
    graph.run()
    assert bench.column(f"select id from {copy}") == [7]


@pytest.mark.parametrize(
    "report",
    [
        "select 0, sum(amount) from fact union all select 1, sum(amount) from other",
        "select 0, count(*) from fact union all select 1, sum(amount) from other",
        "select 1, (select sum(amount) from other) from fact limit 1",
    ],
)
def test_a_full_copy_that_is_read_beside_its_original(on, graph, report):
    bench = prepare(on("sqlite"))
    bench.query(f"create table other {COLUMNS}", "insert into fact values (7, 70)")
    graph.write(shift="delete from other; insert into other select * from fact", load=f"delete from fact; {LOAD}")
    graph.write(report=f"insert into ev {report}").obey()
    assert "would compare two equal tables" in graph.obey()
    graph.run()
    assert 70 in bench.column("select done from ev")


@pytest.mark.parametrize(
    "park", ["", "; insert into err select * from src where id < 0", "; insert into err values (7, 0)"]
)
def test_a_queue_that_is_refilled_from_its_errors(on, graph, park):
    bench = prepare(on("sqlite"))
    bench.query("create table err as select 7 as id, 70 as amount")
    graph.write(load=LOAD + park, reset="delete from src; insert into src select * from err").obey()
    graph.run()
    assert (sorted(bench.column("select id from fact")), {*bench.column("select id from src")}) == ([1, 2], {7})
