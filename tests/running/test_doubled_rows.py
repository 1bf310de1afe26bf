"""An incremental load looks at its target, and neither doubles nor skips rows, whatever has happened before."""

import pytest
from support.increments import choose

from loadplan.model.redaction import WITHHELD, redacted_error

DIALECTS = ["sqlite", "duckdb", "postgresql", "mariadb"]
ABOVE = "id > (select v from marks)"
STAGE = f"delete from stage; insert into stage select * from source where {ABOVE}"
LOAD = "insert into facts select * from stage"
MOVE = "update marks set v = (select max(id) from source)"
DATED = "insert into facts select * from source where day = ${load_date}"
DAY = {"load_date": "2026-03-01"}


def prepared(bench, *scripts, facts="id int, day date, amount int"):
    bench.query(*(f"create table {name} (id int, day date, amount int)" for name in ("source", "stage")))
    bench.query(f"create table facts ({facts})", "create table marks (v int)", "insert into marks values (0)")
    for at, text in enumerate(scripts):
        bench.write(f"scenarios/s{at}.sql", text)
    bench.plan(f"steps: [{', '.join(f'{{run: s{at}}}' for at in range(len(scripts)))}]")
    return bench


def arrive(bench, day=1, rows=2):
    first = bench.column("select count(*) from source")[0] + 1
    values = ", ".join(f"({first + at}, '2026-03-0{day}', 5)" for at in range(rows))
    bench.query(f"insert into source values {values}")


def night(bench, day=1):
    arrive(bench, day)
    report = bench.run(variables={"load_date": f"2026-03-0{day}"})
    assert report.status == "done", [step.error for step in report.steps]


def stopped(bench, code="DOUBLED_ROWS", plan="p", **options):
    before = bench.column("select count(*) from facts")
    report = bench.project.run(plan, **{"variables": DAY, **options})
    assert report.status == "error"
    assert bench.column("select count(*) from facts") == before
    return next(step.error for step in report.steps if step.return_code == code and step.session_id)


def is_exact(bench):
    return bench.column("select id from facts order by id") == bench.column("select id from source order by id")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("scripts", [(STAGE, LOAD), (f"insert into facts select * from source where {ABOVE}",)])
def test_a_full_reload_leaves_the_watermark_behind(on, dialect, scripts):
    bench = prepared(on(dialect), *scripts, MOVE)
    night(bench)
    arrive(bench)
    assert bench.script("delete from facts; insert into facts select * from source").status == "done"
    arrive(bench)
    message = stopped(bench)
    assert "it would double 2 rows in" in message
    assert "with id 3 to 4" in message
    assert redacted_error(message, "DOUBLED_ROWS").endswith(f"facts {WITHHELD}")
    bench.query("update marks set v = 4")
    choose(bench, message, "after you have set")
    night(bench)
    assert is_exact(bench)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("scripts", [(DATED,), ("delete from stage; " + DATED.replace("facts", "stage"), LOAD)])
def test_a_date_is_run_again(on, dialect, scripts):
    bench = prepared(on(dialect), *scripts)
    night(bench, 2)
    night(bench, 1)
    arrive(bench, 1)
    message = stopped(bench, fresh=True)
    bench.query("delete from facts where day = '2026-03-01'")
    choose(bench, message, "deleted the earlier copies")
    assert is_exact(bench)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_target_is_restored_alone(on, dialect):
    bench = prepared(on(dialect), STAGE, LOAD, MOVE)
    night(bench)
    night(bench)
    bench.query("delete from facts where id > 2")
    message = stopped(bench, "MISSED_ROWS")
    assert "it would skip 2 rows" in message
    bench.query("update marks set v = 2")
    choose(bench, message, "back to 2")
    assert is_exact(bench)


def test_only_accepting_lets_it_pass(on):
    bench = prepared(on("sqlite"), DATED)
    bench.plan("steps: [{run: s0, retry: {attempts: 2}, on_error: ignore}]")
    night(bench)
    assert stopped(bench, fresh=True).endswith("loadplan restart 2 --accept no_repeat")
    assert bench.project.restart(2, force=True).status == "error"
    bench.cli("restart", "2", "--accept", "no_repeat")
    assert bench.column("select count(*) from facts") == [4]


def test_a_lone_loader_is_judged_by_its_plan(on):
    bench = prepared(on("sqlite"), STAGE, LOAD, MOVE)
    night(bench)
    stopped(bench, plan="s1", fresh=True)


NOW = "${load_timestamp}"
STAMPED = "id int, day date, amount int, stamp text"
SPELLINGS = {
    "stamp": (STAMPED, f"insert into facts select *, {NOW} from source where {ABOVE}"),
    "run id": (STAMPED, f"insert into facts select id, day, amount * 2, ${{instance_id}} from source where {ABOVE}"),
    "identity": (
        "k integer primary key, n int, total int",
        f"insert into facts (n, total) select s.id, amount from source s where s.{ABOVE}",
    ),
    "renamed": ("n int, total int", f"insert into facts select id, amount from source where {ABOVE}"),
    "cte": ("id int", f"with new as (select * from source where {ABOVE}) insert into facts select id from new"),
    "join": ("id int", "insert into facts select s.id from source s join marks m on s.id > m.v"),
    "reversed": ("id int", "insert into facts select id from source where (select v from marks) < id"),
    "work table": (
        STAMPED,
        f"create temp table t as select *, {NOW} as stamp from source where {ABOVE}; insert into facts select * from t",
    ),
    "total": (
        "d date, n int",
        "insert into facts select day, sum(amount) from source where day = ${load_date} group by 1",
    ),
    "label": (
        "d date, n int",
        "insert into facts select ${load_date}, amount from source where date(day) = ${load_date}",
    ),
    "mapping": (
        STAMPED,
        f"select *, {NOW} as stamp from source where {ABOVE}",
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_other_spellings(on, name):
    facts, load = SPELLINGS[name]
    if name == "mapping":
        bench = prepared(on("sqlite"), "select 1", MOVE, facts=facts)
        bench.write("scenarios/m.yaml", f"mapping: {{from: {{sql: '{load}'}}, into: facts, mode: append}}")
        bench.plan("steps: [{run: m}, {run: s1}]")
    else:
        bench = prepared(on("sqlite"), load, MOVE, facts=facts)
    night(bench, 1)
    night(bench, 2)
    bench.query("update marks set v = 2")
    stopped(bench, variables={"load_date": "2026-03-02"}, fresh=name in ("total", "label"))


LEGITIMATE = {
    "no limited value": ("amount int", f"insert into facts select amount from source where {ABOVE}"),
    "only a date": ("day date, amount int", f"insert into facts select day, amount from source where {ABOVE}"),
    "look-back": (STAMPED, f"insert into facts select *, {NOW} from source where {ABOVE} - 2"),
    "inclusive": (STAMPED, f"insert into facts select *, {NOW} from source where id >= (select v from marks)"),
    "snapshot": (STAMPED, f"insert into facts select *, {NOW} from source"),
    "two sources": ("id int", f"insert into facts select id from source where {ABOVE};" * 2),
    "filter": ("id int", f"{STAGE}; insert into facts select id from stage where id % 2 = 1"),
    "removes repeats": (
        "id int, day date, amount int",
        f"{DATED}; delete from facts where rowid not in (select min(rowid) from facts group by id)",
    ),
}


@pytest.mark.parametrize("name", LEGITIMATE)
def test_equal_rows_that_are_meant_pass(on, name):
    facts, load = LEGITIMATE[name]
    bench = prepared(on("sqlite"), load, MOVE, facts=facts)
    for _ in range(3):
        night(bench)


def test_two_plans_append_equal_sales_of_one_date(on):
    load = "insert into facts select day, amount from source where day = ${load_date}"
    bench = prepared(on("sqlite"), load, facts="day date, amount int")
    night(bench)
    bench.query("insert into stage select * from source")
    assert bench.script(load.replace("source", "stage"), variables=DAY).status == "done"
    assert bench.column("select count(*) from facts") == [4]


def test_types_without_equality_and_a_graph_on_postgresql(on):
    load = "insert into facts select id, json_build_object('a', amount) from stage"
    bench = prepared(on("postgresql"), STAGE, load, MOVE, facts="id int, more json")
    bench.write("scenarios/s2.sql", f"-- loadplan: {{readers: before, needs: [s1]}}\n{MOVE}")
    bench.plan("steps: [{graph: [s0, s1, s2]}]")
    night(bench)
    night(bench)
    bench.query("update marks set v = 0")
    stopped(bench)


def test_the_witness_does_not_take_the_check_for_a_read(on):
    bench = prepared(on("postgresql"), f"do $$ begin delete from stage; end $$; {STAGE.partition(';')[2]}", LOAD, MOVE)
    bench.write("scenarios/s2.sql", f"-- loadplan: {{readers: before, needs: [s1]}}\n{MOVE}")
    bench.plan("steps: [{graph: [s0, s1, s2]}]")
    night(bench)
    night(bench)
    bench.query("delete from facts where id > 2")
    stopped(bench, "MISSED_ROWS")


def test_a_number_in_a_text_column_on_duckdb(on):
    load = f"insert into facts select id, 7 from source where {ABOVE}"
    bench = prepared(on("duckdb"), load, MOVE, facts="id int, origin text")
    bench.query("insert into facts values (1, 'shop')")
    night(bench)
    night(bench)
    bench.query("update marks set v = 0")
    stopped(bench)


def test_a_second_table_is_ahead_of_the_one_that_gives_the_bound(on):
    stage = STAGE.replace("select v from marks", "select coalesce(max(id), 0) from other")
    bench = prepared(on("sqlite"), stage, LOAD.replace("facts", "other"), LOAD)
    bench.query("create table other as select * from source")
    night(bench)
    bench.query("delete from other")
    assert "you have set" not in stopped(bench)


def test_an_ignored_table_is_left_out(on):
    bench = prepared(on("sqlite"), DATED)
    bench.plan("steps: [{name: all, ignore_tables: [facts], serial: [{run: s0}]}]")
    night(bench)
    night(bench)


ADD_UP = (
    "insert into totals select day, sum(amount) from stage where true group by day "
    "on conflict (day) do update set amount = totals.amount + excluded.amount"
)
ADD_UP_DIRECTLY = ADD_UP.replace("stage where true", f"source where {ABOVE}")
WITH_TOTALS = {
    "after": (STAGE, LOAD, ADD_UP, MOVE),
    "before": (STAGE, ADD_UP, LOAD, MOVE),
    "same script": (STAGE, f"{ADD_UP}; {LOAD}", MOVE),
    "own read, before": (ADD_UP_DIRECTLY, STAGE, LOAD, MOVE),
    "own read, after": (STAGE, LOAD, ADD_UP_DIRECTLY, MOVE),
}


def with_totals(on, *scripts):
    bench = prepared(on("sqlite"), *scripts)
    bench.query("create table totals (day date primary key, amount int)")
    night(bench, 1)
    night(bench, 2)
    return bench


def has_exact_totals(bench):
    return is_exact(bench) and bench.column("select amount from totals order by day") == [10, 10, 10]


@pytest.mark.parametrize("order", WITH_TOTALS)
def test_deleting_earlier_copies_covers_the_totals(on, order):
    bench = with_totals(on, *WITH_TOTALS[order])
    bench.query("update marks set v = 2")
    arrive(bench, 3)
    message = stopped(bench)
    assert ("had already committed" in message) == order.endswith("before")
    bench.query("delete from facts where id > 2", "update totals set amount = amount - 10 where day = '2026-03-02'")
    choose(bench, message, "taken out of (main.)?totals whatever other instances added")
    assert has_exact_totals(bench)


@pytest.mark.parametrize("order", WITH_TOTALS)
@pytest.mark.parametrize(
    ("code", "fault", "last"),
    [("DOUBLED_ROWS", "update marks set v = 2", 4), ("MISSED_ROWS", "delete from facts where id > 2", 2)],
)
def test_setting_the_watermark_covers_the_totals(on, order, code, fault, last):
    bench = with_totals(on, *WITH_TOTALS[order])
    bench.query(fault)
    arrive(bench, 3)
    message = stopped(bench, code)
    bench.query(f"update marks set v = {last}", "delete from totals")
    bench.query(f"insert into totals select day, sum(amount) from source where id <= {last} group by day")
    condition = "brought (main.)?totals to that same point"
    if "had already committed" in message:  # repeating an append always takes --force
        message = message.replace("   # after you have set", " --force   # after you have set")
    choose(bench, message, condition)
    assert has_exact_totals(bench)


def test_a_date_that_is_run_again_names_the_totals(on):
    bench = with_totals(on, "delete from stage; " + DATED.replace("facts", "stage"), ADD_UP, LOAD)
    night(bench, 3)
    message = stopped(bench, fresh=True, variables={"load_date": "2026-03-03"})
    assert "s1 had already committed" in message
    bench.query("delete from facts where id > 4", "update totals set amount = amount - 10 where day = '2026-03-03'")
    choose(bench, message, "taken out of (main.)?totals")
    assert has_exact_totals(bench)


def test_a_load_with_another_row_of_the_watermark_table_is_not_named(on):
    scripts = [
        f"insert into {table} select * from source where id > (select v from named where name = '{table}'); "
        f"update named set v = (select max(id) from source) where name = '{table}'"
        for table in ("other", "facts")
    ]
    bench = prepared(on("sqlite"), *scripts)
    bench.query("create table other (id int, day date, amount int)", "create table named (name text, v int)")
    bench.query("insert into named values ('facts', 0), ('other', 0)")
    night(bench)
    bench.query("update named set v = 0 where name = 'facts'")
    assert "taken out of" not in stopped(bench)


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_a_value_that_the_check_cannot_compare_does_not_fail_the_load(on, dialect):
    bench = on(dialect)
    bench.query("create table s as select date '2024-01-01' as d, 1 as n", "create table f (d text, n integer)")
    bench.query("insert into f values ('n/a', 0)")
    bench.write("scenarios/a.sql", "insert into f select d, n from s where d = date '${load_date}'")
    assert bench.project.run("a", variables={"load_date": "2024-01-01"}).status == "done"
    assert bench.column("select n from f order by n") == [0, 1]
