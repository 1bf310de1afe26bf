import pytest
from support.workbench import until

# Its first rows reach the target, and its last waits for as long as the test holds the lock.
HELD = """
    select n, repeat('x', 100) as pad,
        case when n = 400000 then pg_advisory_xact_lock_shared(1)::text end as gate from generate_series(1, 400000) n
"""


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_an_interrupted_mapping_changes_nothing_and_a_restart_loads_once(on, postgresql, dialect, ending):
    import psycopg

    bench, other = on(dialect), postgresql.new_database()
    bench.write("loadplan.yaml", f"connections:\n  db: {bench.url}\n  other: {other}\n")
    bench.query("create table t (n integer, pad text, gate text)", "insert into t values (-1, '', '')")
    source = f'{{connection: other, sql: "{" ".join(HELD.split())}"}}'
    bench.write("scenarios/m.yaml", f"mapping: {{from: {source}, into: t, mode: replace}}")
    with psycopg.connect(other, autocommit=True) as holder:
        holder.execute("select pg_advisory_lock(1)")
        process = bench.start("run", "m")
        waiting = "select 1 from pg_locks where locktype = 'advisory' and not granted"
        until(lambda: holder.execute(waiting).fetchall() or process.poll() is not None)
        assert process.poll() is None, process.communicate()
        process.kill() if ending == "kill" else process.terminate()
        process.communicate()
    if ending == "stop":
        assert bench.project.status(1).step("m").return_code in ("CANCELLED", "STOPPED")
    assert bench.column("select n from t") == [-1]
    assert bench.project.restart(1).status == "done"
    assert bench.query("select count(*), count(distinct n), min(n) from t") == [(400000, 400000, 1)]


def test_a_timeout_cancels_pushed_down_work(warehouse):
    endless = "with recursive r(n) as (select 1 union all select n from r) select count(*) as n from r"
    if warehouse.dialect in ("mysql", "mariadb"):
        endless = "select count(md5(seq)) as n from seq_1_to_1000000000000"
    warehouse.query("create table t (n bigint)", "insert into t values (1)")
    warehouse.write("scenarios/m.yaml", f"mapping: {{from: {{sql: '{endless}'}}, into: t, mode: replace}}")
    assert warehouse.run("steps: [{run: m, timeout: 0.3}]").step("m").return_code == "TIMEOUT"
    assert warehouse.column("select n from t") == [1]


def test_a_source_that_fails_late_loads_nothing(on, postgresql):
    bench = on("duckdb")
    bench.write("loadplan.yaml", f"connections:\n  db: {bench.url}\n  other: {postgresql.new_database()}\n")
    bench.query("create table t (n integer)")
    source = "{connection: other, sql: 'select 1 / (50000 - n) as n from generate_series(1, 50000) n'}"
    bench.write("scenarios/m.yaml", f"mapping: {{from: {source}, into: t}}")
    assert "division by zero" in bench.project.run("m").step("m").error
    assert bench.column("select n from t") == []
