"""Totals and lists of rejects wait for a table and its source, unless something speaks of an earlier state."""

import pytest

REBUILD = "create or replace table fact as select * from stage"
UPSERT = "delete from fact where id in (select id from stage); insert into fact select * from stage"
COUNTS = "select (select count(*) from stage) as staged, (select count(*) from fact) as n"
USERS = "create or replace table fact as select distinct id from stage"
BAD = "create or replace table bad_rows as select id from stage where v < 0"
GOOD = "select id as n from stage where id not in (select id from bad_rows)"


@pytest.fixture
def staged(on):
    bench = on("duckdb")
    bench.query(
        "create table stage as from (values (1, 11), (2, -1)) t (id, v)",
        "create table fact as select 1 as id, 10 as v",
        "create table bad_rows as select 1 as id",
        "create table result (n int)",
    )
    return bench


def report(query):
    return f"create or replace table result as {query}"


def result(bench, column="n"):
    return bench.column(f"select {column} from result order by 1")


@pytest.mark.parametrize(
    ("writer", "reader", "rows"),
    [
        (REBUILD, report(COUNTS), [2]),
        (UPSERT, report(COUNTS), [2]),
        (REBUILD, report("select count(*) n from stage union all select count(*) from fact"), [2, 2]),
        (UPSERT, "insert into result select (select sum(v) from stage) = (select sum(v) from fact)", [1]),
        (USERS, report("select f.id, count(s.v) n from fact f left join stage s using (id) group by 1"), [1, 1]),
        (USERS, report("select f.id, count(*) n from stage s join fact f using (id) group by 1"), [1, 1]),
        (UPSERT, "insert into result select max(id) from fact where id > (select count(*) from result)", [2]),
        (UPSERT, "insert into result select id from fact where id > (select ifnull(max(n), 0) from result)", [1, 2]),
        (BAD, f"truncate result; insert into result {GOOD}", [1]),
        (BAD, f"insert into result {GOOD}", [1]),
    ],
)
def test_it_waits_with_no_line(staged, graph, writer, reader, rows):
    graph.write(z=writer, a=reader).run()
    assert result(staged) == rows


def test_a_difference_of_totals_is_offered_the_new_rows_first(staged, graph):
    graph.write(z=UPSERT, a=report("select (select sum(v) from stage) - (select sum(v) from fact) as n")).obey()
    graph.run()
    assert result(staged) == [0]


@pytest.mark.parametrize(
    "scripts",
    [
        {"a": report(f"{COUNTS}_before")},
        {"a": report(f"{COUNTS}, 'before load' as phase")},
        {"a": f"insert into audit {COUNTS}"},
        {"a": report(COUNTS), "b": "insert into audit select id, v from stage, result where n <> staged"},
        {"a": report("select count(*) n from (from stage union from fact)")},
        {"a": report("select count(*) n from fact where id in (select id from stage)")},
        {"a": report("select count(*) n from stage s, fact f where s.id = f.id")},
        {"a": report("select s.id, count(f.v) n from stage s left join fact f using (id) group by 1")},
        {"a": report("select id, sum(f.v) a, sum(s.v) b from fact f join stage s using (id) group by 1")},
        {"a": report("select id, count(s.v) n from fact f left join stage s using (id) group by 1 having n = 0")},
        {"z": BAD, "a": report(f"{GOOD} and v < 0")},
        {"z": BAD, "a": f"create table new_errors as {GOOD}"},
    ],
)
def test_a_possible_search_for_changes_is_asked_about(staged, graph, scripts):
    staged.query("create table audit (staged int, rows_before int)")
    assert "Choose one" in graph.write(**{"z": REBUILD} | scripts).refusal()


KEEP = report("select sum(v) + count(*) as n from fact")


@pytest.mark.parametrize(
    ("scripts", "column", "rows"),
    [
        ({"a": report("select id, v as prev_v from fact")}, "prev_v", [10]),
        ({"a": report("select v opening_value from fact where id = 1")}, "opening_value", [10]),
        ({"a": report("select f.v as old_v from fact f join bad_rows b on b.id = f.id")}, "old_v", [10]),
        ({"a": report("select count(*) as rows_before from fact")}, "rows_before", [1]),
        ({"a": "alter table result add old_v int; insert into result (old_v) select v from fact"}, "old_v", [10]),
        ({"audit_begin": KEEP, "audit_end": "create table other as select count(*) from fact"}, "n", [11]),
        ({"save_last_week": KEEP}, "n", [11]),
        ({"a": f"-- Saves the totals before they are overwritten.\n{KEEP}"}, "n", [11]),
        ({"a": f"-- Totals before fact is loaded\n{KEEP}"}, "n", [11]),
        ({"a": f"/* Count fact before the nightly refresh */\n{KEEP}"}, "n", [11]),
    ],
)
def test_the_first_line_offered_follows_a_sign_of_an_earlier_state(staged, graph, scripts, column, rows):
    graph.write(z=UPSERT, **scripts).obey()
    graph.run()
    assert result(staged, column) == rows


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("a", report("select id n, lag(v) over (order by id) as prev_v from fact")),
        ("a", report("select id n, lag(id) over (order by id) as prev_id from fact")),
        ("a", report("select id n, sum(v) as prior_total from fact where id < year(current_date) group by 1")),
        ("a", report("select a.id n, b.v as prev_v from fact a left join fact b on b.id = a.id - 1")),
        ("a", report("select id n, v as price_before_tax from fact")),
        ("a", "-- Keep valid rows before they are loaded\n" + report("select id n from fact")),
        ("a", "-- Copy fact before it is loaded into the mart\n" + report("select id n from fact")),
        ("session_start", report("select id n from fact")),
        ("save_last_id", report("select id n from fact")),
    ],
)
def test_other_names_and_comments_are_no_sign(staged, graph, name, reader):
    graph.write(z=UPSERT, **{name: reader}).run()
    assert result(staged) == [1, 2]


def test_a_total_gives_back_the_old_rows_before_it_takes_the_new(staged, graph):
    staged.query("insert into result values (10)")
    change = "update result set n = n {} (select sum(v * v) from fact)"
    graph.write(z=REBUILD, a=change.format("-"), b="-- loadplan: {needs: [a]}\n" + change.format("+")).obey()
    graph.run()
    assert result(staged) == [10 - 100 + 122]
