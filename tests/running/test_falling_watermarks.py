"""A run for an older load date does not set a watermark table back."""

import sys

import pytest
from support.increments import choose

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


def stopped(bench, fall="back from 2025-01-02 to 2025-01-01"):
    """Runs the first day, and finishes its instance as the error says."""
    report = bench.run(variables={"load_date": DAYS[0]})
    message = "\n".join(step.error or "" for step in report.steps)
    assert fall in message
    assert report.status in ("error", "warning")
    if report.status == "error":
        choose(bench, message, "finish this instance")
    return report.status


def is_exact_after_third_day(bench):
    run(bench, 2)
    return [str(day) for day in bench.column("select day from facts order by day")] == DAYS


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_an_older_date_fails(on, kind):
    bench = loaded_to_second_day(on(kind))
    assert stopped(bench) == "error"
    run(bench, 1)
    assert is_exact_after_third_day(bench)


def test_an_older_date_fails_if_the_loader_moves_its_own_watermark(on):
    bench = loaded_to_second_day(on("sqlite"), f"{LOAD}; {MOVE}", "select 1")
    assert stopped(bench) == "error"
    assert is_exact_after_third_day(bench)


def test_a_loader_that_moves_its_own_watermark_and_doubles_nothing_runs_for_an_older_date(on):
    bench = loaded_to_second_day(on("sqlite"), f"{LOAD} and day not in (select day from facts); {MOVE}", "select 1")
    run(bench, 0)
    assert is_exact_after_third_day(bench)


@pytest.mark.parametrize("is_reset", [False, True])
def test_it_runs_after_a_repair(on, is_reset):
    bench = loaded_to_second_day(on("sqlite"))
    assert bench.run(variables={"load_date": DAYS[0]}).status == "error"
    assert bench.column("select day from marks") == [DAYS[1]]
    if is_reset:
        bench.project.restart(2, force=True)
        bench.query("delete from facts", "update marks set day = '2024-01-01'")
        run(bench, 0)
    else:
        bench.query("delete from facts where day > '2025-01-01'")
        assert bench.project.restart(2).status == "done"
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
        (
            "sqlite",
            "with d as (select ${load_date} as v) update marks set day = (select v from d) where name = 'facts'",
        ),
        (
            "postgresql",
            "update marks set day = (select max(day) from source where day <= ${load_date}) where name = 'facts'",
        ),
        (
            "postgresql",
            "do $$ begin update marks set day = '${load_date}' where name = 'facts'; end $$",
        ),
        (
            "duckdb",
            "create table m2 as select 'facts' as name, ${load_date} as day;"
            " drop table marks; alter table m2 rename to marks",
        ),
    ],
)
def test_any_statement_that_stores_the_older_date_is_stopped(on, kind, move):
    bench = with_named_marks(on(kind), move)
    assert stopped(bench) == "error"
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


CLEAR = "delete from marks where name = 'facts'"


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgresql", "mysql"])
@pytest.mark.parametrize("steps", ["{run: clear}, {run: add}", "{run: both}"])
def test_a_delete_and_an_insert_that_commit_apart_keep_the_value(on, kind, steps):
    bench = with_named_marks(on(kind), f"{CLEAR}; {INSERT}")
    bench.write("scenarios/clear.sql", CLEAR)
    bench.write("scenarios/add.sql", INSERT)
    bench.write("scenarios/both.sql", f"-- loadplan: {{transaction: false}}\n{CLEAR}; {INSERT}")
    bench.plan(f"steps: [{{run: load}}, {steps}]")
    assert stopped(bench) == "warning"
    assert is_exact_after_third_day(bench)


def test_a_restart_between_the_delete_and_the_insert_keeps_the_value(on):
    bench = with_named_marks(on("sqlite"), f"{CLEAR}; {INSERT}")
    bench.write("scenarios/move.sql", INSERT)
    gate = "{name: gate, shell: test -e fixed, reads: [], writes: []}"
    bench.plan(f'steps: [{{run: load}}, {{name: clear, sql: "{CLEAR}"}}, {gate}, {{run: move}}]')
    assert bench.run(variables={"load_date": DAYS[0]}).status == "error"
    bench.write("fixed", "")
    assert bench.project.restart(2).status == "warning"
    assert is_exact_after_third_day(bench)


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgresql"])
def test_a_mapping_that_stores_the_older_date_fails(on, kind):
    mapping = "-- loadplan: {into: marks, mode: replace}\nselect 'facts' as name, ${load_date} as day"
    bench = with_named_marks(on(kind), mapping)
    assert stopped(bench) == "error"
    assert is_exact_after_third_day(bench)


def test_a_process_that_stores_the_older_date_keeps_the_value(on):
    bench = loaded_to_second_day(on("sqlite"))
    path = bench.url.removeprefix("sqlite:///")
    update = "db.execute('update marks set day = ?', sys.argv[1:])"
    bench.write("move.py", f"import sqlite3, sys\nwith sqlite3.connect({path!r}) as db: {update}")
    bench.plan(f"steps: [{{run: load}}, {{name: move, shell: '{sys.executable} move.py $load_date', writes: [marks]}}]")
    assert stopped(bench) == "warning"
    assert is_exact_after_third_day(bench)


@pytest.mark.parametrize(
    "load",
    [
        "insert into facts select s.day from source s, marks m where s.day > m.day and s.day <= ${load_date}",
        "insert into facts select day from source where day > (select v from mark) and day <= ${load_date}",
        "insert into facts select day from source where (select day from marks) < day and day <= ${load_date}",
    ],
)
def test_other_readers(on, load):
    bench = on("sqlite")
    bench.query("create view mark as select day as v from marks")
    assert stopped(loaded_to_second_day(bench, load)) == "error"
    assert is_exact_after_third_day(bench)


def test_a_watermark_does_not_become_null(on):
    bench = loaded_to_second_day(on("sqlite"), move="update marks set day = nullif(${load_date}, '2025-01-01')")
    assert stopped(bench, "back from 2025-01-02 to null") == "error"
    assert is_exact_after_third_day(bench)


def test_rows_that_a_loader_without_an_upper_limit_has_added_are_not_loaded_again(on):
    bench = loaded_to_second_day(on("sqlite"))
    bench.write("scenarios/load.sql", LOAD.partition(" and ")[0])
    assert bench.run(variables={"load_date": DAYS[0]}).status == "error"
    report = bench.project.restart(2, force=True)
    assert "facts has rows up to 2025-01-03" in "".join(step.error or "" for step in report.steps)
    bench.query("update marks set day = '2025-01-03'")
    bench.cli("mark-done", "2", "move", "--force")
    bench.project.restart(2)
    assert is_exact_after_third_day(bench)


RESET, EMPTY = "update marks set day = '2024-01-01'", "delete from facts"


@pytest.mark.parametrize("scripts", [[f"{RESET}; {EMPTY}"], [RESET, EMPTY], [EMPTY, RESET]])
@pytest.mark.parametrize("form", ["%s", "{case: full, when: [{equals: 1, steps: [%s]}]}"])
def test_a_full_reload_runs(on, scripts, form):
    bench = loaded_to_second_day(on("sqlite"))
    steps = form % ", ".join(f'{{name: s{at}, sql: "{sql}"}}' for at, sql in enumerate(scripts))
    bench.plan(f"variables: {{full: {{type: number, default: 1}}}}\nsteps: [{steps}, {{run: load}}, {{run: move}}]")
    run(bench, 0)
    assert is_exact_after_third_day(bench)


def test_a_load_that_goes_backwards_runs(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (day date)" for name in ("source", "facts", "marks")))
    bench.query("insert into marks values ('2030-01-01')", *(f"insert into source values ('{day}')" for day in DAYS))
    load = "insert into facts select day from source where day < (select day from marks) and day >= ${load_date}"
    bench.plan(f'steps: [{{name: load, sql: "{load}"}}, {{name: move, sql: "{MOVE}"}}]')
    for at in (2, 1, 0):
        run(bench, at)
    assert bench.column("select day from facts order by day") == DAYS


def test_a_redo_after_the_table_was_set_back_by_hand_fails(on):
    bench = loaded_to_second_day(on("sqlite"))
    run(bench, 2)
    bench.query(RESET, "delete from facts where day < '2025-01-03'")
    report = bench.project.restart(1, redo=["*"], force=True)
    assert "facts has rows up to 2025-01-03" in "".join(step.error or "" for step in report.steps)
    bench.query("update marks set day = '2025-01-03'")
    bench.cli("mark-done", "1", "move", "--force")
    bench.project.restart(1)
    assert is_exact_after_third_day(bench)


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(
    ("condition", "write"),
    [
        ("n not in (select n from limits)", "delete from limits; insert into limits select n - 5 from source"),
        ("n >= (select n from limits)", "update limits set n = (select avg(n) - 5 from source)"),
        ("n > (select max(n) - 9 from limits)", "delete from limits; insert into limits select n from source"),
    ],
)
def test_a_limit_that_is_no_watermark_may_fall(on, condition, write, is_first):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int)" for name in ("source", "facts", "limits")))
    bench.query("insert into limits values (0)")
    load = f"insert into facts select n from source where {condition} and ${{load_date}} is not null"
    steps = [f'{{name: load, sql: "{load}"}}', f'{{name: write, sql: "{write}"}}']
    bench.plan(f"steps: [{', '.join(steps[:: -1 if is_first else 1])}]")
    for at, n in enumerate((20, 18)):
        bench.query("delete from source", f"insert into source values ({n})")
        run(bench, at)
    assert bench.column("select n from facts order by n") == [18, 20]


def test_a_date_that_comes_from_another_table_and_a_numeric_key(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (day date)" for name in ("source", "facts", "today")))
    bench.query(
        "create table marks (id int, day date)", "insert into marks values (1, '2024-01-01'), (2, '2030-01-01')"
    )
    bench.query(*(f"insert into source values ('{day}')" for day in DAYS))
    bench.write("scenarios/open.sql", "delete from today; insert into today values (${load_date})")
    bench.write("scenarios/load.sql", LOAD.replace("from marks", "from marks where id = 1"))
    bench.write("scenarios/move.sql", "update marks set day = (select day from today) where id = 1")
    bench.plan("steps: [{run: open}, {run: load}, {run: move}]")
    run(bench, 1)
    assert stopped(bench) == "error"
    assert is_exact_after_third_day(bench)
