"""A backfill asks an append's target whether it has a date, and goes by history only if no column shows that."""

import shlex

import pytest

from loadplan import RefusedError
from tests.schedules.test_date_order import (
    DAY,
    DAYS,
    DELETE,
    INSERT,
    RANGE,
    ROWS,
    STAGE,
    UNSTAGE,
    backfill,
    prepared,
    rows,
)

APPENDS = [
    INSERT,
    f"{STAGE}|{UNSTAGE}",
    f"insert into tgt select id, date(day), v from src where {RANGE}".replace("date(day)", "date(day) as day"),
    f"insert into tgt (v, day, id) select v, ${{load_date}}, id from src where {DAY}",
    f"-- loadplan: {{into: tgt, mode: append}}\nselect * from src where {DAY}",
]
CASES = [*(("sqlite", each) for each in APPENDS), *((each, INSERT) for each in ("duckdb", "postgresql", "mariadb"))]
UNDATED = f"insert into tgt (id, v) select id, v from src where {DAY}"
TOTAL = f"delete from stg where {DAY}; insert into stg select 0, ${{load_date}}, "


def actions(report):
    return [day.action for day in report.days]


@pytest.mark.parametrize(("dialect", "script"), CASES)
def test_the_table_decides(on, dialect, script):
    dw = prepared(on(dialect), script)
    dw.query("insert into tgt select * from src where id = 3")
    assert (actions(backfill(dw, 0, 2)), rows(dw)) == (["run", "run", "partial"], ROWS)
    dw.query("delete from tgt where id = 2")
    assert (actions(backfill(dw, 0, 1)), rows(dw)) == (["skip", "run"], ROWS)


@pytest.mark.parametrize("script", [INSERT, f"{STAGE}|{UNSTAGE}", UNDATED])
def test_a_date_whose_rows_came_late(on, script):
    dw = prepared(on("sqlite"), script)
    dw.query("delete from src where id = 2")
    backfill(dw, 0, 2)
    dw.query(f"insert into src values (2, '{DAYS[1]}', 1)")
    assert (actions(backfill(dw, 0, 2)), rows(dw)) == (["skip", "run", "skip"], ROWS)


@pytest.mark.parametrize(("script", "status", "loaded"), [(UNSTAGE, "done", ROWS), (UNDATED, "error", ROWS[2:])])
def test_a_new_target(on, script, status, loaded):
    dw = prepared(on("sqlite"), f"{STAGE}|{script.replace('tgt', 'old')}")
    dw.query("create table old as select * from tgt")
    backfill(dw, 0, 1)
    dw.write("scenarios/s1.sql", script)
    backfill(dw, 2, 2)
    assert (backfill(dw, 0, 2).status, rows(dw)) == (status, loaded)


@pytest.mark.parametrize("has_come", [True, False])
def test_another_append_is_not_doubled(on, has_come):
    dw = prepared(on("sqlite"), f"{INSERT}|{INSERT.replace('tgt', 'stg')[:-1]} and v > 1")
    backfill(dw, 0, 0)
    dw.query(f"update src set v = {1 + has_come}")
    report = backfill(dw, 0, 0)
    assert report.backfill.state == "incomplete"
    dw.cli(*shlex.split(report.backfill.reason.rpartition("  loadplan ")[2], comments=True))
    assert (actions(backfill(dw, 0, 0)), rows(dw)) == (["skip"], ROWS[:1])
    assert dw.column("select count(*) from stg") == [has_come]


def test_rows_from_another_source(on):
    dw = prepared(on("sqlite"), INSERT)
    dw.query(f"insert into tgt values (9, '{DAYS[0]}', 1)")
    assert "add --force" in backfill(dw, 0, 0).backfill.reason
    for _ in range(2):
        dw.cli("backfill", "p", "--from", DAYS[0], "--to", DAYS[2], "--force")
    assert rows(dw) == [*ROWS, (9, 1)]


def test_rows_for_other_values_are_no_obstacle(on):
    dw = prepared(on("sqlite"), f"{INSERT[:-1]} and v = ${{v}}")
    dw.plan("variables: {v: {type: number}}\nsteps: [{run: s0}]")
    dw.query(f"insert into src values (4, '{DAYS[0]}', 2)")
    for value in (1, 2, 1):
        assert dw.project.backfill("p", DAYS[0], DAYS[2], variables={"v": value}).status == "done"
    assert rows(dw) == [*ROWS, (4, 2)]


def test_rows_that_were_archived_still_count(on):
    dw = prepared(on("sqlite"), INSERT)
    old = f"from tgt where day < '{DAYS[1]}'"
    dw.write("plans/archive.yaml", f'steps: [{{name: a, sql: "insert into stg select * {old}; delete {old}"}}]')
    backfill(dw, 0, 2)
    dw.project.run("archive")
    assert (actions(backfill(dw, 0, 2)), rows(dw)) == (["skip"] * 3, ROWS[1:])


@pytest.mark.parametrize(
    "total",
    [
        f"|{TOTAL} sum(v) from tgt where day <= ${{load_date}}",
        f"{TOTAL} sum(v) from tgt where day between date(${{load_date}}, '-6 day') and ${{load_date}}",
        f"|{TOTAL} sum(b.v) from tgt a left join tgt b on b.day <= a.day where a.{DAY}",
        f"|{TOTAL} (select count(*) from seen where day <= ${{load_date}})",
        f"|{TOTAL} n from (select day, sum(v) over (order by day) as n from tgt) q where {DAY}",
        f"|delete from w; insert into w select * from tgt where day <= ${{load_date}}|{TOTAL} sum(v) from w",
    ],
)
def test_a_total_of_earlier_dates_needs_their_order(on, total):
    dw = prepared(on("sqlite"), DELETE + INSERT + total)
    dw.query("create view seen as select * from tgt", "create table w as select * from tgt")
    backfill(dw, 0, 0)
    backfill(dw, 2, 2)
    with pytest.raises(RefusedError, match=f"Use --to {DAYS[2]}"):
        backfill(dw, 1, 1)
    assert (backfill(dw, 1, 2).status, dw.column("select v from stg order by day")) == ("done", [1, 2, 3])


@pytest.mark.parametrize(
    "total",
    [
        f"{TOTAL} sum(v) from tgt where {DAY}",
        f"{TOTAL} sum(t.v) from tgt t join src s on s.id = t.id where t.{DAY}",
        f"{TOTAL} sum(t.v) from src s join tgt t on s.id = t.id where t.{DAY}",
        f"{TOTAL} sum(t.v) from tgt t left join src s on s.id = t.id where t.{DAY}",
        f"{TOTAL} sum(v) from src where day <= ${{load_date}}",
        f"update tgt set v = abs(v) where {DAY}",
    ],
)
def test_a_total_of_one_date_needs_no_order(on, total):
    dw = prepared(on("sqlite"), f"{DELETE}{INSERT}|{total}")
    backfill(dw, 2, 2)
    assert (backfill(dw, 0, 1).status, rows(dw)) == ("done", ROWS)
