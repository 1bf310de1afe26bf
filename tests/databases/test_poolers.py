"""PostgreSQL behind PgBouncer. `bench.query` always reaches the server directly."""

import signal
import threading
from contextlib import ExitStack, closing, contextmanager

import psycopg
import pytest
from support.workbench import until

from loadplan import InvalidError
from loadplan.databases.base import DatabaseError, Impatient
from loadplan.databases.postgresql import Postgresql
from loadplan.model.topology import Connection

NO_RESET = {"server_reset_query": ""}
LEFT_BEHIND = """
    select name from pg_settings where source = 'session' and name <> 'application_name'
    union all select name from pg_prepared_statements
    union all select pg_listening_channels()
    union all select locktype from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()
    union all select relname from pg_class where relnamespace = pg_my_temp_schema()
    union all select 'app.x' where current_setting('app.x', true) is not null
"""
WAITING = "select pid from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"


@pytest.fixture
def pooled(on, pgbouncer):
    """pooled("session") puts the project's connection behind a pooler."""
    bench = on("postgresql")
    bench.query("create table t (n int)")

    def start(mode, options="", **settings):
        pooler = pgbouncer(bench.url, mode, **settings)
        bench.write("loadplan.yaml", f"connections: {{db: '{pooler.url}{options}'}}")
        return pooler

    return start


def client_of(pooler):
    return psycopg.connect(pooler.url, autocommit=True, prepare_threshold=None)


def adapter_of(pooler):
    return closing(Postgresql(Connection("db", "postgresql", pooler.url)))


def open_backends(pooler, count):
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(client_of(pooler)).execute("begin")


@contextmanager
def locking(bench, table):
    with bench.connect() as holder:
        holder.execute(f"begin; lock table {table}")
        yield


@pytest.mark.parametrize("mode", ["transaction", "statement"])
@pytest.mark.parametrize("size", [1, 5])
def test_shared_backends_are_refused_and_nothing_is_left_in_them(bench, pooled, mode, size):
    pooler = pooled(mode, default_pool_size=size)
    report = bench.script("set search_path = public; insert into t values (1)")
    assert "pool_mode=session" in report.error
    assert bench.query("select count(*), to_regnamespace('_loadplan') from t") == [(0, None)]
    with client_of(pooler) as other:
        assert other.execute(LEFT_BEHIND).fetchall() == []
    with pytest.raises(InvalidError, match="pool_mode=session"):
        bench.project.check(connect=True)


@pytest.mark.parametrize("backends", [2, 3])
def test_a_pool_that_uses_its_backends_in_turn_is_refused(bench, pooled, backends):
    open_backends(pooled("transaction", server_round_robin=1), backends)
    assert "pool_mode=session" in bench.script("insert into t values (1)").error


@pytest.mark.parametrize("size", [1, 2, 8])
def test_a_busy_pool_is_refused_every_time(pooled, size):
    pooler, done = pooled("transaction", default_pool_size=size), threading.Event()

    def work():
        with client_of(pooler) as other:
            while not done.is_set():
                other.execute("select pg_sleep(random() / 500)")

    others = [threading.Thread(target=work) for _ in range(4)]
    for each in others:
        each.start()
    try:
        with adapter_of(pooler) as database:
            for _ in range(15):
                with pytest.raises(DatabaseError, match="pool_mode=session"):
                    database.acquire(Impatient())
    finally:
        done.set()
        for each in others:
            each.join()


@pytest.mark.parametrize(("mode", "rows"), [("transaction", []), ("statement", []), ("session", [1])])
def test_through_sqlalchemy_only_session_mode_loads(bench, pooled, mode, rows):
    pooler = pooled(mode)
    url = pooler.url.replace("postgresql:", "postgresql+psycopg:") + "?adapter=sqlalchemy"
    report = bench.script("insert into t values (1)", db=url)
    assert bench.column("select n from t") == rows
    assert rows or "pool" in report.error


def test_a_transaction_does_not_commit_on_another_backend(bench, pooled):
    pooler = pooled("session")
    with adapter_of(pooler) as database, database.client(Impatient()) as client, client_of(pooler) as other:
        pooler.change_mode("transaction")
        client.command("select 1")
        other.execute("begin")
        client.begin()
        client.command("insert into t values (1)")
        with pytest.raises(DatabaseError, match="pool_mode=session"):
            client.commit()
    assert bench.column("select n from t") == []


@pytest.mark.parametrize("settings", [{}, {"default_pool_size": 1, **NO_RESET}])
def test_in_session_mode_each_row_reaches_its_schema(bench, pooled, settings):
    pooled("session", **settings)
    for n in range(6):
        bench.query(f"create schema s{n}; create table s{n}.t (n int)")
        bench.write(f"sql/l{n}.sql", f"set search_path = s{n}; insert into t select {n} from pg_sleep(0.01)")
    bench.write("sql/plain.sql", "insert into t values (9)")
    assert bench.project.run("sql").status == "done"
    assert [bench.column(f"select n from s{n}.t") for n in range(6)] == [[n] for n in range(6)]
    assert bench.column("select n from t") == [9]


@pytest.mark.parametrize("last", ["select 1", "set app.x = 1", "select 1 / 0"])
def test_nothing_is_inherited_or_left_where_the_pooler_resets_nothing(bench, pooled, last):
    pooler = pooled("session", default_pool_size=1, **NO_RESET)
    bench.query("create schema theirs; create table theirs.t (n int)")
    with client_of(pooler) as other:
        other.execute("set search_path = theirs; prepare q as select 1")
    bench.script(f"""
        set work_mem = '7MB'; prepare q as select 2; listen news; select pg_advisory_lock(1);
        create temp table mine as select 1 as n; insert into t select n from mine; commit; {last}
    """)
    assert bench.column("select n from t") == [1]
    with client_of(pooler) as other:
        assert other.execute(LEFT_BEHIND).fetchall() == []


def test_what_the_url_and_the_environment_set_holds_in_every_step(bench, pooled, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    pooled("session", "?options=-c%20search_path%3Dmine", ignore_startup_parameters="options")
    bench.query("create schema mine; create table mine.t (zone text)")
    step = "sql: \"insert into t values (current_setting('timezone'))\""
    bench.run(f"steps: [{{name: a, {step}}}, {{name: b, {step}}}]")
    assert bench.column("select zone from mine.t") == ["Asia/Tokyo"] * 2


def test_later_steps_get_the_defaults_that_a_script_set(bench, pooled):
    open_backends(pooled("session"), 3)
    bench.query("create schema mine; create table mine.t (n int)")
    change = f"alter database {bench.url.rpartition('/')[2]} set search_path = mine"
    bench.run(f"steps: [{{name: a, sql: {change}}}, {{name: b, sql: insert into t values (1)}}]")
    assert bench.column("select n from mine.t") == [1]


def test_mappings_copies_and_errors_work_as_without_a_pooler(bench, pooled):
    pooled("session")
    bench.write("in.csv", "n\n1\n")
    assert bench.script("\\copy t from 'in.csv' csv header").status == "done"
    bench.write("scenarios/m.yaml", "mapping: {from: {sql: select n + 1 as n from t}, into: t, mode: append}")
    assert bench.project.run("m").status == "done"
    assert bench.column("select n from t order by n") == [1, 2]
    assert bench.script("select\nnope\n,1\n,2\n,3").error.startswith("s: scenarios/s.sql:2:")


def test_a_stop_cancels_the_statement(bench, pooled):
    pooled("session", default_pool_size=1)
    bench.query("create table gate (n int)")
    bench.write("scenarios/s.sql", "insert into t values (1); insert into gate values (1)")
    with locking(bench, "gate"):
        runner = bench.start("run", "s")
        until(lambda: bench.column(WAITING))
        bench.cli("stop", "1", "--immediate")
        runner.wait()
        assert bench.column(WAITING) == []
    assert (bench.project.status().return_code, bench.column("select n from t")) == ("STOPPED", [])


def test_a_step_says_that_it_waits_for_a_full_pool(bench, pooled):
    pooler = pooled("session", "?connect_timeout=2", default_pool_size=1)  # each check before the run waits that long
    bench.write("scenarios/s.sql", "insert into t values (1)")
    with client_of(pooler) as other:
        other.execute("select 1")
        runner = bench.start("run", "s")
        until(
            lambda: (
                bench.project.runs() and any("pooler" in (each.reason or "") for each in bench.project.status().steps)
            )
        )
    assert (runner.wait(), bench.column("select n from t")) == (0, [1])


def test_a_killed_run_restarts_with_each_row_once(bench, pooled):
    pooled("session", **NO_RESET)
    bench.query("create table gate (n int)")
    bench.write("scenarios/s.sql", "insert into t values (1); insert into gate values (1)")
    with locking(bench, "gate"):
        runner = bench.start("run", "s")
        until(lambda: bench.column(WAITING))
        runner.send_signal(signal.SIGKILL)
        runner.wait()
        assert bench.project.status().steps[-1].return_code == "LOST"
        assert bench.column(WAITING) == []
    assert (bench.project.restart(1).status, bench.column("select n from t")) == ("done", [1])


def test_recovery_ends_a_paused_session_whatever_it_calls_itself(pooled):
    with adapter_of(pooled("session")) as database, database.client(Impatient()) as paused:
        database.receipts.sign(paused, "token")
        paused.command("set application_name = 'other'")
        with database.client(Impatient(60)) as recovery:
            database.receipts.end_backend(recovery, "token")
        with pytest.raises(DatabaseError) as caught:
            paused.command("select 1")
        assert caught.value.lost


def test_recovery_spares_the_client_that_inherited_a_dead_sessions_backend(bench, pooled):
    pooler = pooled("session", **NO_RESET)
    with adapter_of(pooler) as database, client_of(pooler) as other:
        with database.client(Impatient()) as dead:
            database.receipts.sign(dead, "token")
            dead.driver.pgconn.finish()  # as a kill would, between two statements
        other.execute("begin; insert into t values (7)")
        assert ("advisory",) in other.execute(LEFT_BEHIND).fetchall()
        with database.client(Impatient(60)) as recovery:
            database.receipts.end_backend(recovery, "token")
        other.execute("commit")
    assert bench.column("select n from t") == [7]


@pytest.mark.parametrize(
    ("mode", "command"), [("transaction", "run p"), ("statement", "run p"), ("transaction", "agent a")]
)
def test_a_repository_with_shared_backends_is_refused(on, pgbouncer, mode, command):
    bench = on("postgresql")
    pooler = pgbouncer(bench.url, mode, default_pool_size=1)
    bench.configure(f"name: x\nrepository: {pooler.url}")
    bench.plan("steps: [{name: a, shell: echo ran > trace}]")
    process = bench.start(*command.split())
    said = "".join(process.communicate())
    assert (process.returncode > 0, "pool_mode=session" in said, "serves" in said) == (True, True, False)
    assert (bench.lines(), bench.column("select to_regclass('lp_format')")) == ([], [None])


def test_runs_and_agents_work_in_session_mode(on, postgresql, pgbouncer):
    bench = on("postgresql")
    pooler = pgbouncer(postgresql.new_database(), "session", **NO_RESET)
    bench.configure(f"name: x\nrepository: {pooler.url}\nagents: {{etl: [a]}}")
    bench.query("create table t (n int)")
    bench.plan("agent: etl\nsteps: [{name: s, sql: insert into t values (1)}]")
    bench.project.deploy()
    agent = bench.start("agent", "a")
    assert [bench.run().status for _ in range(2)] == ["done"] * 2
    assert ([each.agent for each in bench.project.logs()], bench.column("select n from t")) == (["a"], [1, 1])
    agent.terminate()
    assert agent.wait() == 0
    with ExitStack() as stack:
        for _ in range(8):
            left = stack.enter_context(client_of(pooler)).execute(LEFT_BEHIND).fetchall()
            assert not {"jit", "synchronous_commit", "idle_in_transaction_session_timeout"} & {*sum(left, ())}


def test_an_agent_does_not_serve_from_too_small_a_pool(on, pgbouncer):
    bench = on("postgresql")
    pooler = pgbouncer(bench.url, "session", default_pool_size=2)
    bench.configure(f"name: x\nrepository: {pooler.url}?connect_timeout=2")
    agent = bench.start("agent", "a")
    said = "".join(agent.communicate())
    assert (agent.returncode > 0, "raise its pool_size" in said, "serves" in said) == (True, True, False)
