"""What commits together, what a session leaves behind, and how a partly committed script goes on."""

import os
from contextlib import closing

import pytest
from support.workbench import gate, until

from loadplan import RefusedError

FAIL = "insert into gate values (1)"
NO_TRANSACTION = "-- loadplan: {transaction: false}\n"


@pytest.fixture
def db(warehouse):
    warehouse.query("create table t (n int unique)", "create table log (n int)")
    return warehouse


def rows(bench, table="t"):
    return bench.column(f"select n from {table} order by n")


def succeeds(report):
    assert report.status == "done", report.error


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("insert into t values (1); FAIL", []),
        ("insert into t values (1); FAIL; vacuum; analyze", []),
        (NO_TRANSACTION + "insert into t values (1); FAIL", [1]),
        (NO_TRANSACTION + "insert into t values (1); insert into t values (2), (1)", [1]),
        ("begin; insert into t values (1); commit; begin transaction; insert into t values (2); FAIL; end", [1]),
        ("begin; insert into t values (1); rollback; insert into t values (2); FAIL", [2]),
        ("insert into t values (1); commit; insert into t values (2); FAIL; commit", [1]),
    ],
)
def test_what_a_failure_keeps(db, text, kept):
    if db.dialect == "mariadb":
        text = text.replace("begin transaction", "start transaction").replace("vacuum; analyze", "analyze table t")
    report = db.script(text.replace("FAIL", FAIL))
    assert (report.return_code, rows(db), report.step("s").inserts) == ("FAILED", kept, len(kept))
    assert sum(task.inserts or 0 for task in db.project.logs()[0].tasks) == len(kept)


def test_statements_that_a_transaction_refuses(db):
    alone = {"duckdb": "checkpoint", "mariadb": "optimize table t"}.get(db.dialect, "vacuum")
    succeeds(db.script(f"insert into t values (1); {alone}; insert into t values (2); {alone}"))
    assert rows(db) == [1, 2]


def test_sqlite_pragmas_around_a_script_leave_it_one_transaction(on):
    bench = on("sqlite")
    bench.query("create table t (n int primary key)", "create table c (n int references t)")
    report = bench.script(
        "pragma foreign_keys = on; insert into t values (1); insert into c values (2); pragma foreign_keys = off"
    )
    assert ("FOREIGN KEY" in report.error, rows(bench)) == (True, [])
    assert bench.script(NO_TRANSACTION + "insert or fail into t values (1), (1)").status == "error"
    assert rows(bench) == []


def test_a_block_that_commits_runs_outside_a_transaction(on):
    bench = on("postgresql")
    succeeds(bench.script("create table t (n int); do $$ begin insert into t values (1); commit; end $$"))
    assert bench.script(f"do $$ begin insert into t values (2); /* commit; */ end $$; {FAIL}").status == "error"
    assert rows(bench) == [1]
    assert bench.script(NO_TRANSACTION + "call missing()").step("s").return_code == "FAILED"
    report = bench.script("do $$ begin insert into t values (3); commit; perform 1 / 0; end $$")
    assert (report.step("s").return_code, rows(bench)) == ("UNKNOWN_OUTCOME", [1, 3])


@pytest.mark.parametrize(
    ("dialect", "setup", "text"),
    [
        ("postgresql", "create procedure p() language plpgsql as 'begin commit; end'", "call p()"),
        ("postgresql", "create type e as enum ('a')", "alter type e add value 'b'; select 'b'::e"),
        ("duckdb", "create table c as select 1 as n", "update c set n = 2; create index i on c (n)"),
        ("duckdb", "create table c (n int)", "attach 'o.db' as o; insert into c values (1); create table o.u (n int)"),
    ],
)
def test_the_hint_to_leave_the_transaction_works(on, dialect, setup, text):
    bench = on(dialect)
    bench.query(setup)
    assert "transaction: false" in bench.script(text).error
    succeeds(bench.script(NO_TRANSACTION + text))


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
@pytest.mark.parametrize("opening", ["", "select 1;"])
def test_eight_scripts_create_the_same_things_at_once(on, dialect, opening):
    bench = on(dialect)
    for n in range(8):
        create = "create schema if not exists a; create table if not exists a.t (n int)"
        slow = "select count(*) from generate_series(1, 200000)"
        bench.write(f"scenarios/s{n}.sql", f"{opening} {create}; {slow}; insert into a.t values ({n})")
    succeeds(bench.run(f"steps: [{{parallel: [{', '.join(f'{{run: s{n}}}' for n in range(8))}]}}]"))
    assert rows(bench, "a.t") == list(range(8))


def in_turn(bench, first, second):
    bench.write("scenarios/a.sql", first)
    bench.write("scenarios/b.sql", second)
    succeeds(bench.run("steps: [{run: a}, {run: b}]"))


@pytest.mark.parametrize(
    ("dialect", "change", "probe"),
    [
        ("sqlite", "pragma foreign_keys = on", "select * from pragma_foreign_keys"),
        ("sqlite", "attach 'o.db' as o", "select count(*) from pragma_database_list where name = 'o'"),
        ("duckdb", "attach 'o.db' as o; use o", "select count(*) from duckdb_databases()"),
        ("duckdb", "set default_order = 'desc'", "select n from range(3) r (n) order by n limit 1"),
        ("duckdb", "set threads = 13", "select current_setting('threads')"),
        ("duckdb", "set timezone = 'Asia/Tokyo'", "select current_setting('timezone')"),
        ("duckdb", "set enable_external_access = false", "select current_setting('enable_external_access')"),
        ("duckdb", "set lock_configuration = true", "select current_setting('lock_configuration')"),
        ("duckdb", "create secret s (type http, bearer_token 'x')", "select count(*) from duckdb_secrets()"),
        ("postgresql", "set search_path = pg_catalog", "select current_setting('search_path')"),
        ("postgresql", "set my.flag = 'on'", "select current_setting('my.flag', true) is null"),
        ("postgresql", "set role pg_monitor", "select current_user"),
    ],
)
def test_no_setting_reaches_the_next_session(on, dialect, change, probe):
    bench = on(dialect)
    in_turn(bench, f"create table one as {probe}; commit; {change}", f"create table two as {probe}")
    assert bench.query("select * from one") == bench.query("select * from two")


def test_no_temporary_table_reaches_the_next_session(db):
    in_turn(db, "create temporary table t (n int); insert into t values (1)", "insert into t values (2)")
    assert rows(db) == [2]


@pytest.mark.parametrize(
    ("dialect", "on_connect", "undo", "probe"),
    [
        ("sqlite", "pragma cache_size = 7", "pragma cache_size = 8", "select * from pragma_cache_size"),
        ("duckdb", "set threads = 7", "set threads = 8", "select current_setting('threads')"),
        ("duckdb", "attach 'o.db' as o", "detach o", "select 7 from duckdb_databases() where database_name = 'o'"),
        ("postgresql", "set geqo_effort = 7", "reset all", "select current_setting('geqo_effort')::int"),
    ],
)
def test_on_connect_holds_for_every_session(on, dialect, on_connect, undo, probe):
    bench = on(dialect)
    bench.write("loadplan.yaml", f'connections: {{db: {{url: "{bench.url}", on_connect: "{on_connect}"}}}}')
    in_turn(bench, undo, f"create table t as {probe}")
    assert bench.query("select * from t") == [(7,)]


def test_a_credential_in_on_connect_is_never_shown(on, monkeypatch):
    monkeypatch.setenv("S3_SECRET", "s3cr3t-value")
    bench, statement = on("duckdb"), "select cast('${env.S3_SECRET}' as int)"
    bench.write("loadplan.yaml", f'connections: {{db: {{url: "{bench.url}", on_connect: "{statement}"}}}}')
    shown = str(bench.run("steps: [{name: a, sql: select 1}]"))
    assert "'***'" in shown
    assert "s3cr3t" not in shown


def test_a_new_default_reaches_later_sessions(on):
    bench = on("postgresql")
    change = f"create schema a; alter database {bench.url.rpartition('/')[2]} set search_path = a"
    in_turn(bench, change, "create table t as select 1 as n")
    assert rows(bench, "a.t") == [1]


PARTLY = f"create table temperatures as select 1 as n; insert into log values (1); commit; select 1; {FAIL}; commit"


def test_a_retry_resumes_after_what_committed(db):
    db.write("scenarios/s.sql", PARTLY)
    step = db.run("steps: [{run: s, retry: {attempts: 3, delay: 0}}]").step("s")
    assert (step.attempts, step.inserts, rows(db, "log")) == (3, 2, [1])
    assert "gate" in step.error


def test_a_restart_must_choose_and_cannot_follow_an_edit(db):
    db.script(PARTLY)
    db.query("create table gate (n int)")
    with pytest.raises(RefusedError, match="--failed-only"):
        db.project.restart(1)
    db.write("scenarios/s.sql", PARTLY.replace("log values (1)", "log values (2)"))
    with pytest.raises(RefusedError, match="edited"):
        db.project.restart(1, failed_only=True)
    db.write("scenarios/s.sql", "-- a remark\n" + PARTLY.replace("; ", ";\n"))
    succeeds(db.project.restart(1, failed_only=True))
    assert (rows(db, "log"), rows(db, "gate")) == ([1], [1])


def test_settings_are_replayed(db):
    enter = {"sqlite": "attach 'o.db' as o", "duckdb": "create schema o; use o"}
    enter["mariadb"] = "create or replace schema o; use o"
    text = enter.get(db.dialect, "create schema o; set search_path = o")
    text = f"{NO_TRANSACTION}{text}; create table o.u (n int); insert into u values (1); insert into u values (bad)"
    db.script(text)
    db.write("scenarios/s.sql", text.replace("bad", "2") + "; create table kept as select * from u")
    succeeds(db.project.restart(1, failed_only=True))
    assert rows(db, "kept" if db.dialect == "sqlite" else "o.kept") == [1, 2]


def test_a_lost_temporary_table_leaves_only_repeating(db):
    db.script(
        "create temporary table w as select 1 as n; insert into log values (1); commit;insert into gate select * from w"
    )
    db.query("create table gate (n int)")
    with pytest.raises(RefusedError, match="temporary object"):
        db.project.restart(1, failed_only=True)
    succeeds(db.project.restart(1, repeat=True))
    assert (rows(db, "log"), rows(db, "gate")) == ([1, 1], [1])


@pytest.mark.parametrize(
    ("dialect", "first", "edit", "reason"),
    [
        ("postgresql", "copy t from stdin;\n7\n\\.\n", "8", "edited"),
        ("duckdb", "set variable v = (select count(*) from t); insert into t values (7);", "7", "came from a query"),
    ],
)
def test_resuming_is_refused_where_the_past_would_differ(on, dialect, first, edit, reason):
    bench = on(dialect)
    bench.query("create table t (n int)")
    text = f"{NO_TRANSACTION}{first} insert into gate values (getvariable('v'))"
    bench.script(text)
    bench.write("scenarios/s.sql", text.replace("7", edit))
    with pytest.raises(RefusedError, match=reason):
        bench.project.restart(1, failed_only=True)


ENDLESS = "with recursive r (n) as (select 1 union all select 1 from r) select count(*) from r"


def endless(bench):
    slow = {"postgresql": "select pg_sleep(600)", "duckdb": "select max(hash(range)) from range(1000000000000000)"}
    slow["mariadb"] = "select sleep(600)"
    return slow.get(bench.dialect, ENDLESS)


def start_until_task(bench, text, word):
    bench.write("scenarios/s.sql", text)
    process = bench.start("run", "s", "--log-level", 5)
    logs = bench.project.logs
    until(lambda: bench.project.runs() and any(word in task.code for session in logs() for task in session.tasks))
    return process


def test_a_timeout_cancels_the_statement(db):
    db.write("scenarios/s.sql", f"insert into t values (1); {endless(db)}")
    assert db.run("steps: [{run: s, timeout: 300ms}]").step("s").return_code == "TIMEOUT"
    assert rows(db) == []


def test_an_immediate_stop_cancels_the_statement(db):
    process = start_until_task(db, f"insert into t values (1); {endless(db)}", endless(db))
    db.project.stop(1, immediate=True)
    assert (process.wait(), db.project.status().return_code, rows(db)) == (1, "STOPPED", [])


def test_a_timeout_cancels_a_copy_and_a_commit(on):
    bench = on("postgresql")
    bench.query(
        "create table t (n int)",
        "create function f() returns trigger language plpgsql as 'begin perform pg_sleep(600); return new; end'",
        "create constraint trigger g after insert on t initially deferred for each row execute function f()",
    )
    for text in ("insert into t values (1)", "\\copy t from program 'echo 1; sleep 600'"):
        bench.write("scenarios/s.sql", text)
        assert bench.run("steps: [{run: s, timeout: 300ms}]").step("s").return_code == "TIMEOUT"
    assert rows(bench) == []


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_a_normal_stop_lets_the_transaction_finish(on, dialect):
    bench = on(dialect)
    bench.query("create table t (n int)")
    bench.plan(f"""
        steps:
          - {{name: first, sql: delete from t}}  # a run's first write marks the file, which would wait too
          - {{name: pause, shell: "{gate("go")}"}}
          - parallel: [{{run: s}}, {{name: witness, shell: exit 1, retry: {{attempts: 2, delay: 1h}}}}]
    """)
    bench.write("scenarios/s.sql", "insert into t values (1); insert into t values (2); commit; delete from t")
    process = bench.start("run", "p")
    bench.reach("go")
    with closing(bench.connect()) as rival:
        rival.execute("begin")
        rival.execute("lock t" if dialect == "postgresql" else "select * from t").close()  # SQLite's COMMIT waits
        bench.write("go", "")
        until(lambda: any(session.tasks for session in bench.project.logs() if session.step == "s"))
        bench.project.stop(1)
        bench.wait_for("witness", "error")
    assert (process.wait(), bench.project.status().return_code, rows(bench)) == (1, "STOPPED", [1, 2])


def test_the_server_ends_the_statement_of_a_killed_run(on):
    bench = on("postgresql")
    running = "select 1 from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'"
    process = start_until_task(bench, endless(bench), "pg_sleep")
    until(lambda: bench.query(running))
    process.kill()
    until(lambda: not bench.query(running))


def test_a_duckdb_file_is_waited_for_naming_its_holder(on):
    bench = on("duckdb")
    bench.write("scenarios/s.sql", "create table t as select 1 as n")
    with closing(bench.connect()):
        process = bench.start("run", "s")
        until(lambda: bench.project.runs() and f"PID {os.getpid()}" in (bench.project.status().reason or ""))
    assert (process.wait(), rows(bench)) == (0, [1])
