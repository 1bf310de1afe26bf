"""Readers that may need the old rows of a summary, a copy or a list, and the line that they are offered first."""

import pytest

FACT = "insert into fact select * from src"
BALANCE = "delete from bal; insert into bal select cust, sum(amt) from fact group by 1"
UPSERT = "insert into dim (cust, tier) select cust, {} on conflict (cust) do update set tier = excluded.tier"
RELOAD = "delete from dim; insert into dim (cust, tier) select * from crm"
AFTER = "-- loadplan: {readers: after}\n"


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query(
        *(f"create table {name} (id int, cust int, amt int)" for name in ("src", "fact", "parked")),
        *(f"create table {name} (cust int, tier int)" for name in ("crm", "one", "two")),
        *(f"create table {name} (n int)" for name in ("result", "rejects", "batch")),
        "create table dim (cust int primary key, tier int, cust_key int default 7)",
        "create table bal (cust int, total int)",
        "insert into src values (2, 1, 30), (3, 2, -5)",
        "insert into fact values (1, 1, 10)",
        "insert into bal values (1, 10)",
        "insert into crm values (1, 6), (2, 6)",
        "insert into dim (cust, tier) values (1, 5)",
        "insert into one values (1, 4)",
        "insert into batch values (1)",
    )
    return bench


def result(bench, table="result"):
    return bench.column(f"select n from {table} where n is not null order by n")


def copy(target, source):
    return f"delete from {target}; insert into {target} select cust, tier from {source}"


@pytest.mark.parametrize(
    ("value", "rows"),
    [("coalesce(total, 0) + amt", [-5, 40]), ("coalesce(b.total, 0)", [0, 10]), ("b.cust is null", [0, 1])],
)
@pytest.mark.parametrize("summary", [BALANCE, "insert into bal select cust, sum(amt) from src group by 1"])
def test_a_summary_of_kept_rows_is_read_before_it_gets_the_sources(shop, graph, summary, value, rows):
    graph.write(a=FACT, b=summary, z=f"insert into result select {value} from src left join bal b using (cust)").obey()
    graph.run()
    assert result(shop) == rows


def test_a_table_rebuilt_from_a_kept_one_is_waited_for_only_for_unchanged_columns(shop, graph):
    lookup = "insert into result select d.{} from src s join wide d on d.cust = s.cust"
    wide = "drop table if exists wide; create table wide as select cust, cust_key, tier as level from dim"
    graph.write(a=UPSERT.format("amt from src where true"), b=wide, z=lookup.format("level"))
    assert "do not tell which goes first" in graph.refusal()
    graph.write(z=lookup.format("cust_key")).run()
    assert result(shop) == [7, 7]


def test_a_report_of_a_fact_and_its_summary_needs_no_line(shop, graph):
    graph.write(z=FACT, b=BALANCE, a="insert into result select total from fact join bal using (cust)").run()
    assert result(shop) == [-5, 40, 40]


@pytest.mark.parametrize("match", ["join dim using (cust)", "where cust in (select cust from dim)"])
def test_parked_rows_are_retried_before_they_are_replaced(shop, graph, match):
    shop.query("insert into parked values (9, 1, 0)")
    park = "delete from parked; insert into parked select * from src where cust not in (select cust from dim)"
    graph.write(a=park, z=f"insert into result select id from parked {match}").obey()
    graph.run()
    assert (result(shop), shop.column("select id from parked")) == ([9], [3])


def test_numbers_that_count_generations_do_not_order_copies(shop, graph):
    graph.write(
        shift1=copy("one", "dim"),
        shift2=AFTER + copy("two", "one"),
        load=f"-- loadplan: {{needs: [shift1]}}\n{RELOAD}",
        trend="-- loadplan: {needs: [shift1]}\ninsert into result select d.tier * 100 + a.tier * 10 + b.tier "
        "from dim d join one a using (cust) join two b using (cust)",
    )
    assert "would compare two equal tables" in graph.obey()
    graph.run()
    assert result(shop) == [654]


@pytest.mark.parametrize(("source", "target"), [("dim", "dim_lag"), ("dim_prev", "dim_prev2")])
def test_a_copy_named_as_an_earlier_state_is_made_first(shop, graph, source, target):
    shop.query("create table dim_prev as select cust, tier from dim", f"create table {target} (cust int, tier int)")
    load = f"delete from {source}; insert into {source} (cust, tier) select * from crm"
    graph.write(a=load, z=copy(target, source)).obey()
    graph.run()
    assert shop.column(f"select tier from {target}") == [5]


def test_two_copies_that_are_compared_are_not_both_made_after_the_reload(shop, graph):
    difference = "insert into result select abs(a.tier - b.tier) from one a join two b using (cust)"
    graph.write(a=AFTER + copy("one", "dim"), b=AFTER + copy("two", "dim"), load=RELOAD, z=difference)
    assert "would compare two equal tables" in graph.obey()
    graph.run()
    assert result(shop) == [1]


def test_a_clean_up_that_creates_another_table_is_still_asked_about(shop, graph):
    shop.query("insert into parked values (9, 1, 0)")
    graph.write(fill="insert into parked select * from src", load="insert into result select id from parked")
    graph.write(clear="create table if not exists runs (n int); delete from parked").obey("from outside the plan")
    graph.run()
    assert result(shop) == [2, 3, 9]


STAGE = "drop table if exists stage; create table stage as select *, 0 as mark from src"
OPEN = "insert into batch select max(n) + 1 from batch"
SUMS = "(select sum(amt) from src) - (select sum(amt) from fact where id in (select id from src))"
UNLISTED = "select id from src where id not in (select n from {})"


@pytest.mark.parametrize(
    ("writer", "reader", "rows"),
    [
        ("update stage set mark = tier from crm where crm.cust = stage.cust", "select sum(mark) from stage", [12]),
        ("update stage set mark = 1", "select id from stage where mark = 0", [2, 3]),
        (FACT, f"select {SUMS}", [0]),
        ("insert into rejects select id from src where amt < 0", UNLISTED.format("rejects"), [2]),
        ("insert into batch select id from src where amt <> 0", UNLISTED.format("batch"), [2, 3]),
        ("insert into batch select cust + 1 from crm", UNLISTED.format("batch"), [2, 3]),
        (OPEN, "select (select max(n) from batch) from src", [2, 2]),
        (OPEN, "select id from src where id > (select max(n) from batch)", [2, 3]),
        (OPEN, "select id from src where cust = (select max(n) from batch)", [2]),
    ],
)
def test_the_first_line_offered_gives_the_rows_that_are_meant(shop, graph, writer, reader, rows):
    graph.write(stage=STAGE, a=writer, z=f"insert into result {reader}").obey()
    graph.run()
    assert result(shop) == rows


@pytest.mark.parametrize(
    ("table", "load"), [("rejects", FACT), ("result", "insert into fact select s.* from src s join dim using (cust)")]
)
def test_orphans_are_looked_for_after_their_dimension_is_loaded(shop, graph, table, load):
    orphans = f"insert into {table} select id from src where cust not in (select cust from dim)"
    graph.write(a=orphans, b=load, z=UPSERT.format("tier from crm where true")).obey()
    graph.run()
    assert result(shop, table) == []
