"""A run for an older load date does not set a watermark table back."""

import pytest
from support.increments import choose, refusal

LOAD = "insert into facts select day from source where day > (select day from marks) and day <= ${load_date}"
MOVE = "update marks set day = ${load_date}"
DAYS = ["2025-01-01", "2025-01-02", "2025-01-03"]


def loaded_to_second_day(bench, load=LOAD, move=MOVE):
    bench.query(*(f"create table {name} (day date)" for name in ("source", "facts")))
    bench.query("create table marks (day date, last_run date)", "insert into marks values ('2024-01-01', null)")
    bench.query(*(f"insert into source values ('{day}')" for day in DAYS))
    bench.write("scenarios/load.sql", load)
    bench.write("scenarios/move.sql", move)
    bench.plan("steps: [{run: load}, {run: move}]")
    run(bench, 1)
    return bench


def run(bench, at):
    assert bench.run(variables={"load_date": DAYS[at]}).status == "done"


def is_exact_after_third_day(bench):
    run(bench, 2)
    return [str(day) for day in bench.column("select day from facts order by day")] == DAYS


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_an_older_date_is_refused(on, kind):
    bench = loaded_to_second_day(on(kind))
    assert "back from 2025-01-02 to 2025-01-01" in refusal(bench, variables={"load_date": DAYS[0]})
    run(bench, 1)
    assert is_exact_after_third_day(bench)


def test_an_older_date_is_refused_if_the_loader_moves_its_own_watermark(on):
    bench = loaded_to_second_day(on("sqlite"), f"{LOAD}; {MOVE}", "select 1")
    assert "back from 2025-01-02 to 2025-01-01" in refusal(bench, variables={"load_date": DAYS[0]})
    assert is_exact_after_third_day(bench)


def test_a_loader_that_moves_its_own_watermark_and_doubles_nothing_runs_for_an_older_date(on):
    bench = loaded_to_second_day(on("sqlite"), f"{LOAD} and day not in (select day from facts); {MOVE}", "select 1")
    run(bench, 0)
    assert is_exact_after_third_day(bench)


@pytest.mark.parametrize("is_reset", [False, True])
def test_it_runs_after_a_repair(on, is_reset):
    bench = loaded_to_second_day(on("sqlite"))
    message = refusal(bench, variables={"load_date": DAYS[0]})
    if is_reset:
        bench.query("delete from facts", "update marks set day = '2024-01-01'")
        run(bench, 0)
    else:
        bench.query("delete from facts where day > '2025-01-01'")
        choose(bench, message, "beyond the older value from facts")
    assert is_exact_after_third_day(bench)


@pytest.mark.parametrize(
    ("load", "move"),
    [
        (LOAD, MOVE + " where day < ${load_date}"),
        (LOAD, "update marks set day = max(day, ${load_date})"),
        (LOAD, "update marks set day = (select max(day) from facts), last_run = ${load_date}"),
        (LOAD + " and day not in (select day from facts)", MOVE),
    ],
)
def test_an_older_date_runs_if_no_row_is_doubled(on, load, move):
    bench = loaded_to_second_day(on("sqlite"), load, move)
    run(bench, 0)
    assert is_exact_after_third_day(bench)


OWN_ROW = LOAD.replace("(select day from marks)", "(select max(day) from marks where name = 'facts')")
INSERT = "insert into marks values ('facts', ${load_date})"
UPSERT = INSERT + " on conflict (name) do update set day = excluded.day"
MERGE = (
    "merge into marks m using (select 'facts' as name, ${load_date} as day) s on m.name = s.name"
    " when matched then update set day = s.day when not matched then insert values (s.name, s.day)"
)


def with_named_marks(bench, move, key="name"):
    bench.query(*(f"create table {name} (day date)" for name in ("source", "facts")))
    bench.query(f"create table marks (name varchar(9), day date, primary key ({key}))")
    bench.query("insert into marks values ('facts', '2024-01-01'), ('other', '2030-01-01')")
    bench.query(*(f"insert into source values ('{day}')" for day in DAYS))
    bench.write("scenarios/load.sql", OWN_ROW)
    bench.write("scenarios/move.sql", move)
    bench.plan("steps: [{run: load}, {run: move}]")
    run(bench, 1)
    return bench


@pytest.mark.parametrize(
    ("kind", "move"),
    [
        ("sqlite", UPSERT),
        ("duckdb", UPSERT),
        ("postgresql", UPSERT),
        ("postgresql", MERGE),
        ("duckdb", MERGE),
        ("mysql", INSERT + " on duplicate key update day = values(day)"),
        ("sqlite", INSERT + " on conflict do update set day = ${load_date}"),
        ("sqlite", INSERT.replace("insert", "replace")),
        ("duckdb", "insert or replace into marks (day, name) select ${load_date} as day, 'facts'"),
        ("sqlite", "delete from marks where name = 'facts'; " + INSERT),
        ("sqlite", "delete from marks; insert into marks select 'facts', date(${load_date}) day"),
        ("duckdb", "truncate marks; " + INSERT + ", ('other', '2030-01-01')"),
        ("duckdb", "create or replace table marks as select 'facts' as name, ${load_date} as day"),
        ("sqlite", "drop table marks; create table marks as select 'facts' name, ${load_date} as day"),
        ("sqlite", "drop table marks; create table marks (name text, day date); " + INSERT),
        ("sqlite", "update marks set day = s.day from (select ${load_date} as day) s where name = 'facts'"),
    ],
)
def test_any_statement_that_stores_the_older_date_is_refused(on, kind, move):
    bench = with_named_marks(on(kind), move)
    assert "back from 2025-01-02 to 2025-01-01" in refusal(bench, variables={"load_date": DAYS[0]})
    assert is_exact_after_third_day(bench)


@pytest.mark.parametrize(
    ("kind", "move", "key"),
    [
        ("sqlite", UPSERT + " where excluded.day > day", "name"),
        ("sqlite", INSERT + " on conflict (name) do update set day = max(day, excluded.day)", "name"),
        ("duckdb", MERGE.replace("when matched", "when matched and s.day > m.day"), "name"),
        ("sqlite", INSERT, "name, day"),
        ("sqlite", INSERT.replace("insert", "replace"), "name, day"),
        ("sqlite", "delete from marks where day = ${load_date}; " + INSERT, "name, day"),
    ],
)
def test_an_older_date_runs_if_the_highest_value_stays(on, kind, move, key):
    bench = with_named_marks(on(kind), move, key)
    run(bench, 0)
    assert is_exact_after_third_day(bench)
