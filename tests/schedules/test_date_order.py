"""A dated step runs again, or for an older date, only where its statements show that this is safe."""

from contextlib import nullcontext

import pytest

from loadplan import RefusedError

DAYS = [f"2020-03-0{day}" for day in "123"]
ROWS = [(1, 1), (2, 1), (3, 1)]
DAY = "day = ${load_date}"
DELETE = f"delete from tgt where {DAY};"
INSERT = f"insert into tgt select * from src where {DAY};"
STAGE = f"delete from stg; insert into stg select * from src where {DAY};"
UNSTAGE = "insert into tgt select * from stg;"
RANGE = "day >= ${load_date} and day < date(${load_date}, '+1 day')"
BY_KEY = f"delete from tgt where id in (select id from src where {DAY}); {INSERT}"
BEFORE = "coalesce((select v from tgt where day = date(${load_date}, '-1 day')), 0)"
BALANCE = f"{DELETE} insert into tgt select id, day, v + {BEFORE} from src where {DAY}"
VARIABLES = """
variables:
  same: {type: date, refresh: 'select ${load_date}'}
  month: {type: date, refresh: "select date(${load_date}, 'start of month')"}
  carried: {type: number, refresh: 'select coalesce(sum(v), 0) from tgt where day < ${load_date}'}
"""


def prepared(bench, script):
    """Each part of the script between bars is a step."""
    bench.query(*(f"create table {table} (id int, day date, v int)" for table in ("src", "tgt", "stg")))
    bench.query(*(f"insert into src values ({n}, '{day}', 1)" for n, day in enumerate(DAYS, 1)))
    parts = script.split("|")
    for at, part in enumerate(parts):
        bench.write(f"scenarios/s{at}.sql", part.strip())
    used = [name for name in ("same", "month", "carried") if f"${{{name}}}" in script]
    variables = f"{VARIABLES}refresh: [{', '.join(used)}]\n" if used else ""
    bench.plan(f"{variables}steps: [{', '.join(f'{{run: s{at}}}' for at in range(len(parts)))}]\n")
    return bench


def loaded(bench, script):
    """With all dates, after which the first is corrected in the source."""
    assert backfill(prepared(bench, script), 0, 2).status == "done"
    bench.query("update src set v = 100 where id = 1")
    return bench


def backfill(bench, first, last):
    return bench.project.backfill("p", DAYS[first], DAYS[last])


def rows(bench):
    return [*zip(*(bench.column(f"select {name} from tgt order by id") for name in ("id", "v")), strict=True)]


SQLITE = [
    DELETE + INSERT,
    f"{DELETE}|{INSERT}",
    f"create table if not exists tgt (id int); {DELETE}{INSERT}".replace("tgt", "main.tgt"),
    f"{STAGE.replace('stg;', 'stg where 1 = 1;')}{DELETE}{UNSTAGE}".replace(DAY, "day = '${load_date}'"),
    f"drop table stg; create table stg as select * from src where {DAY}|{DELETE}{UNSTAGE}",
    f"{DELETE}{INSERT} select count(*), round(avg(v)) from tgt",
    f"{DELETE}{INSERT}|delete from stg; insert into stg select * from tgt",
    f"{STAGE}|{DELETE}{UNSTAGE}",
    f"{STAGE}|delete from tgt where day in (select distinct day from stg); {UNSTAGE}",
    f"{STAGE}|delete from tgt where day = (select max(day) from stg); {UNSTAGE}",
    f"{STAGE}|delete from tgt where day between (select min(day) from stg) and (select max(day) from stg); {UNSTAGE}",
    f"{STAGE}|delete from tgt where exists (select 1 from stg s where s.id = tgt.id and s.day = tgt.day); {UNSTAGE}",
    f"{STAGE}|delete from tgt where (id, day) in (select id, day from stg); {UNSTAGE}",
    f"{STAGE} update stg set v = v * 1;|{DELETE}{UNSTAGE}",
    f"create temp table w as select * from src where {DAY}; {DELETE} insert into tgt select * from w; drop table w",
    f"delete from tgt where {RANGE}; insert into tgt select * from src where {RANGE}",
    f"delete from tgt where {RANGE}; {INSERT}",
    f"delete from tgt where date(day) = date(${{load_date}}); insert into tgt select * from src where {RANGE}",
    f"{DELETE} insert into tgt select id, date(day), sum(v) from src where {RANGE} group by 1, 2",
    f"{DELETE} insert into tgt (v, day, id) select v, ${{load_date}}, id from src where {DAY}",
    f"{DELETE} insert into tgt select s.id, s.day, s.v from src s left join stg o on o.id = s.id where s.{DAY}",
    f"{DELETE} with d as (select * from src where ${{load_date}} = day) insert into tgt select * from d",
    f"{DELETE} {INSERT[:-1]} and id = 1 union all select * from (select * from src where {DAY}) q where id > 1",
    f"delete from tgt where {DAY} and v > 0; {INSERT[:-1]} and v > 0",
    f"delete from tgt where day < date(${{load_date}}, '-90 day'); {DELETE}{INSERT}",
    (DELETE + INSERT).replace("load_date", "same"),
    (DELETE + INSERT).replace(DAY, "strftime('%Y%m%d', day) = strftime('%Y%m%d', ${load_date})"),
    f"{DELETE}{INSERT} insert into tgt select * from tgt where {DAY} and v < 0",
    f"create unique index if not exists k on tgt (id, day); {INSERT[:-1]} "
    "on conflict (id, day) do update set v = excluded.v",
    f"{DELETE}|-- loadplan: {{into: tgt, mode: append}}\nselect * from src where {DAY}",
]
CAST = "day >= cast(${load_date} as date) and day < cast(${load_date} as date) + interval '1' day"
OTHERS = [
    *((each, (DELETE + INSERT).replace(DAY, CAST)) for each in ("duckdb", "postgresql", "mariadb")),
    ("duckdb", f"delete from tgt where day::date = ${{load_date}}::date; {INSERT}"),
    ("duckdb", f"{STAGE}|delete from tgt t using stg s where s.id = t.id and t.day = s.day; {UNSTAGE}"),
    (
        "postgresql",
        f"merge into tgt t using (select * from src where {DAY}) s on t.id = s.id and t.day = s.day "
        "when matched then update set v = s.v when not matched then insert values (s.id, s.day, s.v)",
    ),
]


@pytest.mark.parametrize(("dialect", "script"), [*(("sqlite", each) for each in SQLITE), *OTHERS])
def test_an_older_date_is_loaded_again(on, dialect, script):
    dw = loaded(on(dialect), script)
    assert (backfill(dw, 0, 0).status, rows(dw)) == ("done", [(1, 100), *ROWS[1:]])


@pytest.mark.parametrize(
    "script",
    [
        f"delete from tgt where day = date(${{load_date}}, '-90 day'); {INSERT}",
        f"delete from tgt where day = current_date; {INSERT}",
        f"delete from tgt where day >= date('now', '-3 day'); {INSERT}",
        f"delete from tgt where {DAY} and v = 0; {INSERT}",
        f"delete from tgt where day > ${{load_date}}; {INSERT}",
        f"delete from tgt where day <> ${{load_date}} and v = 0; {INSERT}",
        f"delete from tgt where id in (select id from src where {DAY} and v = 0); {INSERT}",
        f"delete from tgt where v in (select id from src where {DAY}); {INSERT}",
        f"delete from stg where {DAY}; delete from tgt where v = 0; {INSERT}",
        f"{INSERT} delete from tgt where {DAY} and v = 0",
        f"{DELETE} insert into tgt select id, date(day, '-1 year'), v from src where {DAY}",
        f"{DELETE} insert into tgt select id, day, v from src where day = date(${{load_date}}, '-1 day')",
        f"{DELETE} {INSERT[:-1]} or id = 1",
        f"{DELETE} {INSERT[:-1]} union all select * from src where id = 1",
        f"{DELETE} insert into tgt select a.* from src a join src b on a.id < b.id where b.{DAY}",
        f"{STAGE} update stg set day = '2000-01-01';|{DELETE}{UNSTAGE}",
        f"{STAGE}|delete from tgt where id in (select id from stg where v = 0); {UNSTAGE}",
        f"{STAGE}|delete from tgt where day > (select min(day) from stg); {UNSTAGE}",
    ],
)
def test_a_delete_of_other_rows_does_not_let_a_date_repeat(on, script):
    dw = prepared(on("sqlite"), script)
    backfill(dw, 1, 1)
    once = rows(dw)
    assert ([day.action for day in backfill(dw, 1, 1).days], rows(dw)) == (["skip"], once)
    with pytest.raises(RefusedError, match="twice"):
        dw.project.restart(1, redo=["s*"])


@pytest.mark.parametrize(
    ("script", "status", "ids"),
    [(f"delete from tgt where {DAY} and v = 0; {INSERT}", "refused", [2]), (DELETE + INSERT, "done", [2, 4])],
)
def test_a_schedule_after_a_run_by_hand(on, driver, script, status, ids):
    dw = prepared(on("sqlite"), script)
    dw.run("steps: [{run: s0}]\nschedules: [{daily: '02:30', timezone: UTC}]", variables={"load_date": DAYS[1]})
    dw.query(f"insert into src values (4, '{DAYS[1]}', 1)")
    driver.start("2020-03-01 12:00")
    driver.go_to("2020-03-02 02:30")
    assert (driver.settle(), rows(dw)) == ([(DAYS[1], status)], [(each, 1) for each in ids])


@pytest.mark.parametrize(
    ("script", "values"),
    [
        (BY_KEY, [100, 1, 1]),
        (f"{STAGE}|delete from tgt where id in (select id from stg); {UNSTAGE}", [100, 1, 1]),
        (
            "delete from tgt where day >= ${month} and day < date(${month}, '+1 month');"
            "insert into tgt select * from src where day between ${month} and ${load_date}"
            " and day < date(${month}, '+1 month')",
            [100, 1, 1],
        ),
        (
            "delete from tgt where date(day, 'start of month') = ${month};"
            "insert into tgt select * from src where date(day, 'start of month') = ${month} and day <= ${load_date}",
            [100, 1, 1],
        ),
        (BALANCE, [100, 101, 102]),
        (f"{STAGE.replace('*', f'id, day, v + {BEFORE}')}|{DELETE}{UNSTAGE}", [100, 101, 102]),
        (BALANCE.replace(BEFORE, "${carried}"), [100, 101, 202]),
    ],
)
def test_the_later_dates_must_follow(on, script, values):
    dw = loaded(on("sqlite"), script)
    before = rows(dw)
    with pytest.raises(RefusedError, match=f"Use --to {DAYS[2]}"):
        backfill(dw, 0, 0)
    with pytest.raises(RefusedError):
        dw.project.restart(1, redo=["s*"])
    assert rows(dw) == before
    assert (backfill(dw, 0, 2).status, [value for _, value in rows(dw)]) == ("done", values)


def test_a_month_to_date_keeps_its_later_days(on):
    dw = loaded(
        on("sqlite"),
        "delete from tgt where strftime('%Y-%m', day) = strftime('%Y-%m', ${load_date});"
        "insert into tgt select * from src where day between date(${load_date}, 'start of month') and ${load_date}",
    )
    with pytest.raises(RefusedError, match=f"Use --to {DAYS[2]}"):
        backfill(dw, 0, 0)
    assert rows(dw) == ROWS
    assert (backfill(dw, 0, 2).status, rows(dw)) == ("done", [(1, 100), *ROWS[1:]])


@pytest.mark.parametrize("last", [1, 2])
def test_a_bound_from_the_target_would_leave_older_dates_out(on, last):
    dw = prepared(on("sqlite"), f"{INSERT[:-1]} and day > (select coalesce(max(day), '') from tgt)")
    backfill(dw, 2, 2)
    with pytest.raises(RefusedError, match=f"take the rows of {DAYS[0]} and later out of tgt"):
        backfill(dw, 0, last)
    dw.query("delete from tgt")
    for day in DAYS:
        dw.run(variables={"load_date": day})
    assert rows(dw) == ROWS


@pytest.mark.parametrize(
    "check", ["id not in (select id from tgt)", "not exists (select 1 from tgt where id = src.id)"]
)
def test_leaving_known_rows_out_needs_no_order(on, check):
    dw = prepared(on("sqlite"), f"{INSERT[:-1]} and {check}")
    backfill(dw, 2, 2)
    assert (backfill(dw, 0, 1).status, rows(dw)) == ("done", ROWS)


def test_an_older_date_is_redone(on):
    dw = loaded(on("sqlite"), f"{STAGE}|{DELETE}{UNSTAGE}")
    with pytest.raises(RefusedError):
        dw.project.restart(1, redo=["s1"])
    assert (dw.project.restart(1, redo=["s0"]).status, rows(dw)) == ("done", [(1, 100), *ROWS[1:]])


@pytest.mark.parametrize(("script", "loader"), [(INSERT, "s0"), (f"{STAGE}|{DELETE}{UNSTAGE}", "s1")])
def test_a_backfill_whose_only_loader_is_switched_off(on, script, loader):
    dw = prepared(on("sqlite"), script)
    dw.cli("disable", "p", loader)
    with pytest.raises(RefusedError, match=f"{loader} is switched off"):
        backfill(dw, 0, 2)
    dw.cli("enable", "p", loader)
    assert (backfill(dw, 0, 2).status, rows(dw)) == ("done", ROWS)


MONTH = "strftime('%Y-%m', ${load_date})"
IN_MONTH = f"strftime('%Y-%m', day) = {MONTH}"
CLEAR_MONTH = f"delete from total where mon = {MONTH};"
SUM = f"insert into total select {MONTH}, sum(v) from tgt where {IN_MONTH}"
DAILY = DELETE + INSERT


def with_totals(bench, script):
    bench.query("create table total (mon text primary key, v int)")
    return loaded(bench, script)


@pytest.mark.parametrize(
    ("dialect", "summary"),
    [
        ("sqlite", CLEAR_MONTH + SUM),
        ("sqlite", CLEAR_MONTH + SUM.replace(f"{MONTH},", "strftime('%Y-%m', day),") + " group by 1"),
        ("sqlite", CLEAR_MONTH + SUM.replace("from tgt", "from src")),
        ("sqlite", SUM.replace("total", "total (mon, v)") + " on conflict (mon) do update set v = excluded.v"),
        (
            "sqlite",
            (CLEAR_MONTH + SUM)
            .replace(MONTH, "${month}")
            .replace("strftime('%Y-%m', day)", "date(day, 'start of month')"),
        ),
        (
            "duckdb",
            (CLEAR_MONTH + SUM)
            .replace("strftime('%Y-%m', day)", "strftime(day, '%Y-%m')")
            .replace(MONTH, "strftime(${load_date}, '%Y-%m')"),
        ),
        (
            "postgresql",
            (CLEAR_MONTH + SUM)
            .replace("strftime('%Y-%m', day)", "to_char(day, 'YYYY-MM')")
            .replace(MONTH, "to_char(${load_date}, 'YYYY-MM')"),
        ),
    ],
)
def test_a_summary_of_the_whole_month_allows_one_day_to_be_loaded_again(on, dialect, summary):
    bench = with_totals(on(dialect), f"{DAILY}|{summary}")
    assert backfill(bench, 0, 0).status == "done"
    assert bench.column("select v from total") == [102]


@pytest.mark.parametrize(
    "script",
    [
        f"{DAILY}|{CLEAR_MONTH}{SUM} and day <= ${{load_date}}",
        f"{DAILY}|{CLEAR_MONTH}{SUM} and day <= ${{same}}",
        f"{DAILY}|{CLEAR_MONTH}{SUM.replace('day) =', 'day) <=')}",
        f"{DAILY}|{CLEAR_MONTH}{SUM.replace('sum(v)', 'sum(v) + (select sum(v) from tgt)')}",
        f"{DAILY}|{CLEAR_MONTH}{SUM.replace('sum(v)', 'sum(v) + (select count(*) from total)')}",
        f"{DAILY}|{CLEAR_MONTH}{SUM.replace(', day)', ', id)')}",
        f"{DAILY}|{CLEAR_MONTH}{SUM} or id = 1",
        f"{DAILY}|delete from total; {SUM}",
        f"{DAILY}|delete from total where mon >= {MONTH}; {SUM}",
        f"{DAILY}|delete from tgt where day < date(${{load_date}}, '-40 days')|{CLEAR_MONTH}{SUM}",
        f"{CLEAR_MONTH}{SUM}|{DAILY}",
        f"{STAGE}|{CLEAR_MONTH}{SUM.replace('tgt', 'stg')}",
        f"{STAGE}|{DAILY}|{CLEAR_MONTH}{SUM} and id in (select id from stg)",
    ],
)
def test_any_other_summary_keeps_the_order_of_dates(on, script):
    bench = with_totals(on("sqlite"), script)
    with pytest.raises(RefusedError, match="2020-03-03"):
        backfill(bench, 0, 0)


def run(bench, at, **options):
    return bench.run(variables={"load_date": DAYS[at]}, **options)


AFTER_MAX = "day > (select coalesce(max(day), '') from tgt)"
KEPT = f"delete from stg where {DAY}; insert into stg select * from src where {DAY}"


@pytest.mark.parametrize(
    "script",
    [
        BALANCE,
        BALANCE.replace("; ", ";|"),
        f"delete from tgt where day >= ${{load_date}}; {INSERT}",
        f"{KEPT}|insert into tgt select * from stg where {AFTER_MAX}",
        f"{KEPT}|insert into tgt select * from stg where day > (select day from wm)|"
        "update wm set day = (select max(day) from tgt)",
        f"{KEPT}|insert into tgt select * from stg where day > (select day from wm)|"
        "delete from wm; insert into wm select max(day) from tgt",
        f"{KEPT}|delete from work; insert into work select * from stg where {AFTER_MAX}|"
        "insert into tgt select * from work",
        f"{KEPT}|delete from work; insert into work select * from stg|"
        f"insert into tgt select * from work where {AFTER_MAX}",
    ],
)
def test_each_way_to_an_older_date_is_refused_alike(on, script):
    dw = prepared(on("sqlite"), script)
    dw.query("create table wm as select '' as day", "create table work (id int, day date, v int)")
    backfill(dw, 0, 0)
    run(dw, 2)
    before = rows(dw)
    for way in (lambda: backfill(dw, 1, 1), lambda: run(dw, 1), lambda: dw.project.restart(1, redo=["s*"])):
        with pytest.raises(RefusedError):
            way()
    assert rows(dw) == before


@pytest.mark.parametrize(
    "script",
    [
        DAILY,
        f"{KEPT}|delete from tgt; {UNSTAGE}",
        f"{KEPT}|insert into tgt select * from stg where id not in (select id from tgt)",
    ],
)
def test_an_older_date_is_run_by_hand(on, script):
    dw = prepared(on("sqlite"), script)
    assert ([run(dw, at).status for at in (2, 0, 1)], rows(dw)) == (["done"] * 3, ROWS)


def test_only_the_first_of_the_older_dates_has_to_be_forced(on):
    dw = loaded(on("sqlite"), BALANCE)
    with pytest.raises(RefusedError, match=f"Backfill the dates from {DAYS[0]} to {DAYS[2]}"):
        run(dw, 0)
    run(dw, 0, fresh=True), run(dw, 1), run(dw, 2)
    assert rows(dw) == [(1, 100), (2, 101), (3, 102)]


@pytest.mark.parametrize(
    ("variables", "bound", "move"),
    [
        ("{lo: {default: 2000-01-01, type: date, keep: latest}}", "${lo}", '{set: {lo: "${load_date}"}, serial: []}'),
        ("{}", "(select day from wm)", '{sql: "update wm set day = ${load_date}"}'),
        ("{}", "(select max(day) from wm)", '{sql: "insert into wm values (${load_date})"}'),
        ("{}", "(select day from wm)", '{sql: "delete from wm; insert into wm values (${load_date})"}'),
    ],
)
def test_a_future_date_does_not_become_a_watermark(on, variables, bound, move):
    dw = prepared(on("sqlite"), f"insert into tgt select * from src where day > {bound} and day <= ${{load_date}}")
    dw.query("create table wm as select '' as day")
    dw.plan(f"variables: {variables}\nsteps: [{{run: s0}}, {{name: move, {move[1:]}]")
    run(dw, 0)
    with pytest.raises(RefusedError, match="2920-03-02 is in the future"):
        dw.run(variables={"load_date": "2920-03-02"})
    assert (run(dw, 2).status, rows(dw)) == ("done", ROWS)


def test_a_future_date_that_is_not_kept_is_loaded(on):
    assert prepared(on("sqlite"), DAILY).run(variables={"load_date": "2920-03-02"}).status == "done"


BUILD = f"drop table if exists new; create table new as select * from tgt union all select * from src where {DAY};"
SWAP = "drop table tgt; alter table new rename to tgt;"
ROTATE = "drop table if exists old; alter table tgt rename to old; alter table new rename to tgt;"
COPY = "delete from stg; insert into stg select * from tgt;"


@pytest.mark.parametrize(
    ("dialect", "script"),
    [
        ("sqlite", f"{BUILD}|{SWAP}"),
        ("sqlite", BUILD + SWAP),
        ("sqlite", f"{BUILD}|{ROTATE}"),
        ("sqlite", f"{BUILD}|{SWAP.replace('; ', ';|')}"),
        ("sqlite", f"{BUILD}|delete from tgt; insert into tgt select * from new"),
        ("sqlite", f"{COPY}|delete from tgt|{UNSTAGE}|{INSERT}"),
        ("sqlite", f"{COPY}|{BUILD.replace('from tgt', 'from stg')}|{SWAP}"),
        ("duckdb", f"create or replace table tgt as select * from tgt union all select * from src where {DAY}"),
        ("mariadb", f"{BUILD}|drop table if exists old; rename table tgt to old, new to tgt"),
    ],
)
def test_a_rebuild_from_its_own_rows_is_an_append(on, dialect, script):
    dw = prepared(on(dialect), script)
    backfill(dw, 0, 2)
    with pytest.raises(RefusedError, match="twice"):
        dw.project.restart(3, redo=["s*"])
    backfill(dw, 2, 2)
    assert rows(dw) == ROWS


@pytest.mark.parametrize(
    "script",
    [
        f"create table new as select * from src;|{ROTATE}",
        f"create table new as select * from src; {SWAP}",
        f"{COPY} delete from tgt; insert into tgt select * from src",
    ],
)
def test_a_rebuild_from_the_source_is_redone(on, script):
    dw = prepared(on("sqlite"), script)
    run(dw, 0)
    assert (dw.project.restart(1, redo=["s*"]).status, rows(dw)) == ("done", ROWS)


INTO = f"into tgt (id, day, v) select * from src where {DAY}"
SURROGATE = {
    "sqlite": "integer primary key",
    "duckdb": "uuid primary key default uuid()",
    "postgresql": "serial primary key",
    "mariadb": "serial",
}


@pytest.mark.parametrize("has_key", [False, True])
@pytest.mark.parametrize(
    ("dialect", "script"),
    [
        *((each, f"insert {INTO} on conflict do nothing") for each in ("sqlite", "duckdb", "postgresql")),
        ("sqlite", f"insert or ignore {INTO}"),
        ("sqlite", f"insert or replace into tgt select null, id, day, v from src where {DAY}"),
        ("mariadb", f"replace {INTO}"),
        ("mariadb", f"insert {INTO} on duplicate key update v = values(v)"),
    ],
)
def test_an_upsert_is_redone_only_if_it_gives_a_unique_key(on, dialect, script, has_key):
    dw = prepared(on(dialect), script)
    dw.query("drop table tgt", f"create table tgt (sk {SURROGATE[dialect]}, id int, day date, v int)")
    dw.query(f"create {'unique' if has_key else ''} index k on tgt (id, day)")
    run(dw, 0)
    with nullcontext() if has_key else pytest.raises(RefusedError, match="twice"):
        dw.project.restart(1, redo=["s0"])
    assert rows(dw) == ROWS[:1]


def test_an_abandoned_date_is_loaded_again_if_that_is_safe(on):
    dw = prepared(on("sqlite"), f"{STAGE}|{DELETE}|{UNSTAGE}")
    dw.query("create trigger stop before insert on tgt begin select raise(abort, 'no'); end")
    dw.project.abandon(run(dw, 0).instance)
    dw.query("drop trigger stop")
    assert (backfill(dw, 0, 2).status, rows(dw)) == ("done", ROWS)


def test_the_whole_plan_does_not_repeat_the_date_of_a_selection(on):
    dw = prepared(on("sqlite"), f"{INSERT}|{INSERT.replace('tgt', 'stg')}")
    dw.plan("steps: [{graph: [s0, s1]}]")
    run(dw, 0, select=["s0"])
    with pytest.raises(RefusedError, match="append them again"):
        run(dw, 0)
    run(dw, 0, exclude=["s0"]), run(dw, 1), run(dw, 2)
    assert (rows(dw), dw.column("select id from stg order by 1")) == (ROWS, [1, 2, 3])
