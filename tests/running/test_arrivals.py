"""Rows that arrive after a loader has read its table, and before a step empties it or takes a watermark from it."""

import signal

import pytest
from support.increments import choose
from support.launcher import Launch
from support.workbench import gate

from loadplan import RefusedError

DATABASES = ["duckdb", "sqlite", "postgresql", "mariadb"]
APPEND = "insert into fact select n from Landing"
NEW_ONLY = APPEND + " where not exists (select 1 from fact where fact.n = Landing.n)"
CHECK = "{name: check, shell: test -e fixed, reads: [], writes: []}"
SERIAL = f"steps: [{{run: load}}, {CHECK}, {{run: follow}}]"
KEPT = f"""
variables:
  loaded_to: {{type: number, default: 0, keep: latest, refresh: select max(n) from Landing}}
  newest: {{type: number, refresh: select max(n) from Landing}}
steps: [{{run: load}}, {CHECK}, {{name: follow, serial: [], BINDS}}]
"""


def shop(bench, load=APPEND, follow="delete from Landing", plan=SERIAL):
    bench.query(*(f"create table {name} (n int)" for name in ("Landing", "fact", "mark")))
    bench.query("insert into Landing values (1), (2)", "insert into mark values (0)")
    bench.write("scenarios/load.sql", load)
    bench.write("scenarios/follow.sql", follow)
    bench.plan(plan)
    return bench


def fail_and_fix(bench, arriving="(3), (4), (5)"):
    assert bench.run().status == "error"
    assert rows(bench, "fact") == [1, 2]
    if arriving:
        bench.query(f"insert into Landing values {arriving}")
    bench.write("fixed", "")


def rows(bench, table):
    return bench.column(f"select n from {table} order by n")


def held(report):
    assert report.status == "error"
    assert "landing has gained 3 rows since load read it" in report.step("follow").error
    return report.step("follow").error


def reload_by_hand(bench, error):
    assert "fact what load added" in error
    with pytest.raises(RefusedError) as confirmation:
        bench.project.restart(1, redo=["load"])
    bench.query("delete from fact")
    choose(bench, str(confirmation.value), "run it again")


@pytest.mark.parametrize("dialect", DATABASES)
def test_a_clean_up_waits_until_the_new_rows_are_loaded(on, dialect):
    bench = shop(on(dialect), NEW_ONLY, "delete from Landing" if dialect == "sqlite" else "truncate table Landing")
    fail_and_fix(bench)
    held(bench.project.restart(1))
    choose(bench, held(bench.project.restart(1)), "run load again")
    assert (rows(bench, "fact"), rows(bench, "Landing")) == ([1, 2, 3, 4, 5], [])


@pytest.mark.parametrize("dialect", DATABASES)
def test_a_kill_just_after_the_loader_commits(on, dialect):
    bench = shop(on(dialect), plan="steps: [{run: load}, {run: follow}]")
    for commit in range(1, 6):  # loadplan's own tables may take the first commits
        Launch(bench.folder, "run", "p", "--fresh", trap=(("after target", commit), signal.SIGKILL)).wait()
        if rows(bench, "fact"):
            break
    bench.query("insert into Landing values (3), (4), (5)")
    held(bench.project.restart(commit))
    assert (rows(bench, "fact"), rows(bench, "Landing")) == ([1, 2], [1, 2, 3, 4, 5])


@pytest.mark.parametrize("dialect", DATABASES)
def test_a_watermark_table_does_not_pass_new_rows(on, dialect):
    load = APPEND + " where n > (select n from mark)"
    bench = shop(on(dialect), load, "update mark set n = (select max(n) from Landing)")
    fail_and_fix(bench)
    error = held(bench.project.restart(1))
    assert rows(bench, "mark") == [0]
    reload_by_hand(bench, error)
    assert (rows(bench, "fact"), rows(bench, "mark")) == ([1, 2, 3, 4, 5], [5])


@pytest.mark.parametrize("dialect", DATABASES)
def test_a_changed_row_raises_a_watermark_of_time(on, dialect):
    bench = on(dialect)
    bench.query("create table src (at_time timestamp)", "create table dst (at_time timestamp)")
    bench.query("create table mark (at_time timestamp)", "insert into mark values ('2020-01-01 00:00:00')")
    bench.query("insert into src values ('2021-01-01 10:00:00'), ('2021-01-02 10:00:00')")
    bench.write("scenarios/load.sql", "insert into dst select * from src where at_time > (select at_time from mark)")
    bench.write("scenarios/follow.sql", "update mark set at_time = (select max(s.at_time) from src s)")
    bench.run(SERIAL)
    bench.query("update src set at_time = '2021-01-03 10:00:00' where at_time < '2021-01-02'")
    bench.write("fixed", "")
    assert "src has gained 1 row since" in bench.project.restart(1).step("follow").error
    assert str(bench.column("select at_time from mark")[0]) == "2020-01-01 00:00:00"


@pytest.mark.parametrize(
    "binds",
    [
        "serial: [], refresh: [loaded_to]",
        "refresh: [newest], serial: [{name: move, serial: [], set: {loaded_to: '${newest}'}}]",
    ],
)
def test_a_kept_value_does_not_pass_new_rows(on, binds):
    bench = shop(on("sqlite"), APPEND + " where n > ${loaded_to}", plan=KEPT.replace("serial: [], BINDS", binds))
    fail_and_fix(bench)
    reload_by_hand(bench, held(bench.project.restart(1)))
    bench.query("insert into Landing values (6)")
    assert bench.run().status == "done"
    assert rows(bench, "fact") == [1, 2, 3, 4, 5, 6]


def test_a_graph_names_only_the_reader_that_is_behind(on):
    bench = shop(on("duckdb"), NEW_ONLY, "-- loadplan: {readers: before}\ndelete from Landing")
    bench.write("scenarios/copy.sql", "insert into archive select n from Landing")
    bench.plan("steps: [{graph: [load, copy, follow]}]")
    fail_and_fix(bench)
    bench.query("create table archive (n int)")
    choose(bench, held(bench.project.restart(1)), "run load again")
    assert rows(bench, "fact") == rows(bench, "archive") == [1, 2, 3, 4, 5]


def test_a_loader_that_reads_through_a_view(on):
    bench = shop(on("sqlite"), "insert into fact select n from fresh")
    bench.query("create view fresh as select n from Landing")
    fail_and_fix(bench)
    reload_by_hand(bench, held(bench.project.restart(1)))
    assert (rows(bench, "fact"), rows(bench, "Landing")) == ([1, 2, 3, 4, 5], [])


def test_rows_that_arrive_during_a_run_are_not_ignored(on):
    steps = f"{{run: load}}, {{name: pause, shell: '{gate('go')}'}}, {{run: follow, on_error: ignore}}"
    bench = shop(on("sqlite"), plan=f"steps: [{steps}]")
    process = bench.start("run", "p")
    bench.reach("go")
    bench.query("insert into Landing values (3), (4), (5)")
    bench.write("go", "")
    process.communicate()
    held(bench.project.status(1))
    assert rows(bench, "Landing") == [1, 2, 3, 4, 5]


def test_a_loader_with_one_plain_insert_is_not_repeated_unasked(on):
    bench = shop(on("sqlite"), NEW_ONLY + "; insert into fact select n from Landing where n > 4")
    fail_and_fix(bench)
    assert "fact what load added" in held(bench.project.restart(1))
    with pytest.raises(RefusedError, match="may load its rows twice"):
        bench.project.restart(1, redo=["load"])
    assert rows(bench, "fact") == [1, 2]


def test_force_accepts_the_loss(on):
    bench = shop(on("sqlite"))
    fail_and_fix(bench)
    assert bench.project.restart(1, force=True).status == "done"
    assert (rows(bench, "fact"), rows(bench, "Landing")) == ([1, 2], [])


def test_a_restart_asks_nothing_if_nothing_arrived(kept):
    kept.use("sqlite:///target.db", "name: shop")
    fail_and_fix(shop(kept), arriving="")
    assert kept.project.restart(1).status == "done"
    assert (rows(kept, "fact"), rows(kept, "Landing")) == ([1, 2], [])


@pytest.mark.parametrize(
    ("load", "follow"),
    [
        (APPEND, "delete from Landing where n in (select n from fact)"),
        (APPEND, "create or replace table Landing as select n from Landing anti join fact using (n)"),
        (APPEND, "create or replace table Landing as select * from Landing where n not in (select n from fact)"),
        (APPEND + " where n > (select n from mark)", "update mark set n = (select max(n) from fact)"),
        (APPEND + " where n > (select n from mark)", "update mark set n = (select max(n) from Landing where n <= 2)"),
    ],
)
def test_a_step_that_leaves_new_rows_for_the_next_run_is_not_held(on, load, follow):
    bench = shop(on("duckdb"), load, follow)
    fail_and_fix(bench)
    assert bench.project.restart(1).status == "done"
    assert bench.run().status == "done"
    assert rows(bench, "fact") == [1, 2, 3, 4, 5]


def test_a_resumed_clean_up_that_has_committed_its_delete_is_not_held(on):
    bench = shop(on("sqlite"), follow="-- loadplan: {transaction: false}\ndelete from Landing;\ndelete from log")
    bench.write("fixed", "")
    fail_and_fix(bench)
    bench.query("create table log (n int)")
    assert bench.project.restart(1, failed_only=True).status == "done"
    assert rows(bench, "Landing") == [3, 4, 5]


def test_a_table_that_the_plan_fills_again_is_not_taken_for_arrivals(on):
    again = "{name: more, sql: 'insert into Landing values (3)'}, {name: again, sql: '" + NEW_ONLY + "'}"
    bench = shop(on("sqlite"), plan=f"steps: [{{run: load}}, {again}, {{run: follow}}]")
    assert bench.run().status == "done"
    assert rows(bench, "fact") == [1, 2, 3]


def test_a_plan_without_such_a_step_reads_no_lineage(on, monkeypatch):
    stage = "{name: stage, sql: delete from mark; insert into mark select n from Landing}"
    bench = shop(
        on("sqlite"), follow="delete from mark where n < 2", plan=f"steps: [{{run: load}}, {stage}, {{run: follow}}]"
    )
    monkeypatch.delattr("loadplan.compiler.lineage.tracing.Lineage.footprints")
    assert bench.run().status == "done"
    assert rows(bench, "mark") == [2]


def break_table(bench, table):
    bench.query(f"alter table {table} rename to away")


def fix_table(bench, table, arriving):
    bench.query(f"alter table away rename to {table}")
    if arriving:
        bench.query(f"insert into Landing values {arriving}")


@pytest.mark.parametrize("first", ["load", "check"])  # the one that fails; a loader that never began has no reading
@pytest.mark.parametrize(
    ("load", "follow"),
    [
        (APPEND, "delete from Landing"),
        (APPEND + " where n > (select n from mark)", "update mark set n = (select max(n) from Landing)"),
    ],
)
@pytest.mark.parametrize("is_late", [True, False])
def test_a_loader_that_ran_alone_and_was_marked_done(on, first, load, follow, is_late):
    bench = shop(on("sqlite"), load, follow, f"steps: [{CHECK}, {{run: load}}, {{run: follow}}]")
    if first == "load":
        bench.write("fixed", "")
    break_table(bench, "fact")
    assert bench.run().step(first).status == "error"
    fix_table(bench, "fact", "(3)" if is_late else "(3), (4), (5), (6)")
    bench.write("fixed", "")
    assert bench.project.run("load").status == "done"
    if is_late:
        bench.query("insert into Landing values (4), (5), (6)")
    bench.project.mark_done(1, "load")
    report = bench.project.restart(1)
    if is_late:
        assert "fact what load added" in held(report)
        bench.query("delete from fact")
        choose(bench, held(report), "run load again")
    assert bench.project.status(1).status == bench.run().status == "done"
    assert rows(bench, "fact") == [1, 2, 3, 4, 5, 6]


def test_a_marked_loader_whose_redo_fails_is_no_longer_marked(on):
    bench = shop(on("sqlite"), plan="steps: [{run: load}, {run: follow}]")
    break_table(bench, "fact")
    bench.run()
    bench.query("insert into Landing values (3), (4), (5)")
    bench.project.mark_done(1, "load", force=True)
    held(bench.project.restart(1))
    assert bench.project.restart(1, redo=["load"], force=True).step("load").status == "error"
    fix_table(bench, "fact", "")
    assert bench.project.restart(1).status == "done"
    assert (rows(bench, "fact"), rows(bench, "Landing")) == ([1, 2, 3, 4, 5], [])


ABOVE = " where n > ${loaded_to}"
REFRESHED_FIRST = """
variables:
  loaded_to: {type: number, default: 0, keep: latest}
  newest: {type: number, refresh: select max(n) from Landing}
refresh: [newest]
steps: [STEPS, {name: move, serial: [], set: {loaded_to: '${newest}'}}]
"""


@pytest.mark.parametrize(("limit", "loaded"), [("", [1, 2, 3, 4]), (" and n <= ${newest}", [1, 2])])
def test_a_restart_refreshes_again_only_for_a_loader_without_an_upper_limit(on, limit, loaded):
    bench = shop(on("sqlite"), APPEND + ABOVE + limit, plan=REFRESHED_FIRST.replace("STEPS", "{run: load}"))
    break_table(bench, "fact")
    bench.run()
    fix_table(bench, "fact", "(3), (4)")
    assert bench.project.restart(1).status == "done"
    assert rows(bench, "fact") == loaded
    assert bench.run().status == "done"
    assert rows(bench, "fact") == [1, 2, 3, 4]


def two_targets(bench, condition, plan):
    follow = "select n from lookup; update mark set n = (select max(n) from fact)"
    shop(bench, APPEND + condition, follow, plan).query("create table archive (n int)")
    bench.query("create table lookup (n int)")
    bench.write("scenarios/copy.sql", "select n from lookup; insert into archive select n from Landing" + condition)
    return bench


FROM_TARGET = "variables: {loaded_to: {type: number, default: 0, refresh: select max(n) from fact}}\n"
SHARED = {
    "refreshed first": (ABOVE, REFRESHED_FIRST),
    "table": (" where n > (select n from mark)", "steps: [STEPS, {run: follow}]"),
    "target": (ABOVE, FROM_TARGET + "refresh: [loaded_to]\nsteps: [STEPS]"),
}


@pytest.mark.parametrize("watermark", SHARED)
@pytest.mark.parametrize("order", [("load", "copy"), ("copy", "load")])
@pytest.mark.parametrize("arriving", ["(3), (4)", ""])
def test_loaders_that_share_a_watermark_load_the_same_rows(on, watermark, order, arriving):
    (condition, plan), (first, second) = SHARED[watermark], order
    bench = two_targets(on("sqlite"), condition, plan.replace("STEPS", f"{{run: {first}}}, {CHECK}, {{run: {second}}}"))
    target = {"load": "fact", "copy": "archive"}
    assert bench.run().status == "error"
    if arriving:
        bench.query(f"insert into Landing values {arriving}")
    bench.write("fixed", "")
    report = bench.project.restart(1)
    if arriving:
        assert rows(bench, target[second]) == []
        assert f"{target[first]} what {first} added" in report.step(second).error
        assert f"loadplan restart 1 --redo {first} " in report.step(second).error
        bench.query(f"delete from {target[first]}", "insert into Landing values (5)")
        report = bench.project.restart(1, redo=[first], force=True)
    assert report.status == bench.run().status == "done"
    assert rows(bench, "fact") == rows(bench, "archive") == rows(bench, "Landing")


def test_loaders_with_an_upper_limit_may_run_at_different_times(on):
    condition = " where n > (select n from mark) and n <= ${newest}"
    plan = "variables: {newest: {type: number, refresh: select max(n) from Landing}}\nrefresh: [newest]\n"
    bench = two_targets(on("sqlite"), condition, plan + "steps: [{run: copy}, {run: load}, {run: follow}]")
    break_table(bench, "fact")
    bench.run()
    fix_table(bench, "fact", "(3), (4)")
    assert bench.project.restart(1).status == bench.run().status == "done"
    assert rows(bench, "fact") == rows(bench, "archive") == [1, 2, 3, 4]


def test_rows_that_arrive_after_the_refresh_in_the_same_run(on):
    steps = f"{{name: pause, shell: '{gate('go')}'}}, {{run: load}}"
    bench = shop(on("sqlite"), APPEND + ABOVE, plan=REFRESHED_FIRST.replace("STEPS", steps))
    process = bench.start("run", "p")
    bench.reach("go")
    bench.query("insert into Landing values (3)")
    bench.write("go", "")
    process.communicate()
    choose(bench, bench.project.status(1).step("load").error, "refreshes the value again")
    assert bench.run().status == "done"
    assert rows(bench, "fact") == [1, 2, 3]


@pytest.mark.parametrize(
    "rebuild",
    [
        "create or replace table fact as select n * 2 as n from fact",
        "create or replace table fact as select n from fact union all select 1",
        "create or replace table fact as select n from fact union all select n from fact",
        "create or replace table fact as select fact.n from fact, Landing",
        "create or replace table w as from fact; delete from fact; insert into fact from w; insert into fact from w",
        "create or replace table w as from fact; update w set n = n + 1; delete from fact; insert into fact from w",
    ],
)
def test_a_rebuild_that_does_more_than_leave_rows_out_is_not_redone(on, rebuild):
    bench = shop(on("duckdb"), plan=f"steps: [{{name: rebuild, sql: '{rebuild}'}}]")
    bench.query("insert into fact values (1)")
    bench.run()
    before = rows(bench, "fact")
    with pytest.raises(RefusedError, match="twice"):
        bench.project.restart(1, redo=["rebuild"])
    assert rows(bench, "fact") == before
