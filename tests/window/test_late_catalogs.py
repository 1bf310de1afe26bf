"""A graph whose order rests on a view that cannot be read, or is not there yet, when the run is planned."""

from support.workbench import gate, statuses, until

# In plan order, and on one slot, the reader would go first.
GRAPH = """
    concurrency: wait
    lock: warehouse
    steps:
      - graph:
          - {name: read, sql: create table copied as select * from v}
          - {name: write, sql: insert into t values (7)}
"""
TABLE, VIEW = "create table t (n integer)", "create view v as select * from t"


def is_waiting(bench):
    return any(run.plan == "p" and run.reason for run in bench.project.runs())


def test_a_duckdb_file_that_another_process_holds(on):
    bench = on("duckdb")
    bench.query(TABLE, VIEW)
    bench.plan(GRAPH)
    with bench.connect():
        assert "The order leaves out" in bench.cli("show", "p").stdout
        run = bench.start("run", "p", "--jobs", 1)
        until(lambda: is_waiting(bench))

    assert run.wait() == 0
    assert bench.column("select n from copied") == [7]
    assert bench.project.status().step("read").needs == ["write"]


def test_a_run_that_was_stopped_while_it_waited_for_the_file_is_ordered_by_its_restart(on):
    bench = on("duckdb")
    bench.query(TABLE, VIEW)
    bench.plan(GRAPH)
    with bench.connect():
        run = bench.start("run", "p")
        until(lambda: is_waiting(bench))
        bench.project.stop("p")
        assert run.wait() == 1

    assert bench.project.restart("p", jobs=1).status == "done"
    assert bench.column("select n from copied") == [7]
    assert [len(bench.project.report(run=number).critical_path) for number in (1, 2)] == [2, 2]


def test_a_view_that_the_run_ahead_creates(on):
    bench = on("sqlite")
    bench.query(TABLE)
    bench.plan(f"lock: warehouse\nsteps: [{{name: a, shell: '{gate('open')}'}}, {{name: b, sql: {VIEW}}}]", "ahead")
    bench.plan(GRAPH)
    bench.start("run", "ahead")
    bench.reach("open")
    run = bench.start("run", "p", "--jobs", 1)
    until(lambda: is_waiting(bench))

    bench.write("open", "")

    assert run.wait() == 0
    assert bench.column("select n from copied") == [7]


def test_a_second_connection_that_is_down_until_the_restart(on, postgresql):
    bench = on("postgresql")
    bench.query(TABLE, VIEW)
    bench.write("loadplan.yaml", f"connections:\n  local: sqlite:///local.db\n  db: {bench.url}\n")
    bench.plan("""
        steps:
          - graph:
              - {name: own, sql: create table own as select 1}
              - {name: read, connection: db, sql: create table copied as select * from v}
              - {name: write, connection: db, sql: insert into t values (7)}
    """)
    postgresql.stop()
    try:
        first = bench.run(jobs=1)
    finally:
        postgresql.start()
    assert statuses(first) == {"own": "done", "read": "error", "write": "error"}
    assert "its order cannot be told without the catalog" in first.step("read").error

    assert statuses(bench.project.restart("p", jobs=1)) == {"own": "done_previously", "read": "done", "write": "done"}
    assert bench.column("select n from copied") == [7]
