import pytest
from support.workbench import gate, until

from loadplan import InvalidError, RefusedError


def scenario(bench, text, **options):
    bench.write("scenarios/s.yaml", text)
    return bench.project.run("s", **options)


def test_tasks_run_in_order_in_one_session_and_an_ignored_error_is_a_warning(warehouse):
    warehouse.write("jobs.py", "def f(session): session.count(updates=5)")
    report = scenario(
        warehouse,
        """
        procedure:
          - {name: drop, sql: drop table work, on_error: ignore}
          - {name: make, sql: create temp table work as select 1 as n}
          - {name: say, shell: echo between}
          - {name: keep, sql: create table t as select n from work}
          - {name: count, python: "jobs:f", log_level: 5}
        """,
        log_level=4,
    )
    step, [session] = report.step("s"), warehouse.project.logs()
    assert (report.status, step.return_code, step.inserts, step.updates) == ("warning", "0", 2, 5)
    assert "scenarios/s.yaml:2" in step.error
    assert [(task.name, task.status) for task in session.tasks] == [
        ("drop", "error"),
        ("make", "done"),
        ("say", "done"),
        ("keep", "done"),
    ]
    assert warehouse.column("select n from t") == [1]


BREAKS_IN_THE_MIDDLE = """
procedure:
  - {name: one, sql: insert into t values (1)}
  - {name: two, sql: insert into t values (2); commit; insert into t select n from late; commit}
  - {name: three, sql: insert into t values (4)}
"""


@pytest.mark.parametrize(
    ("stated", "options", "rows"),
    [
        ("", {"failed_only": True}, [1, 2, 3, 4]),
        ("", {"repeat": True}, [1, 1, 2, 2, 3, 4]),
        ("restart: failed_task", {}, [1, 2, 3, 4]),
        ("restart: failed_step", {}, [1, 2, 3, 4]),
        ("restart: new_session", {}, [1, 1, 2, 2, 3, 4]),
    ],
)
def test_restart_types(warehouse, stated, options, rows):
    warehouse.query("create table t (n int)")
    assert scenario(warehouse, stated + BREAKS_IN_THE_MIDDLE).step("s").inserts == 2
    warehouse.query("create table late as select 3 as n")
    if not stated:
        with pytest.raises(RefusedError, match="--failed-only"):
            warehouse.project.restart(1)
    report = warehouse.project.restart(1, **options)
    assert (report.status, report.step("s").inserts) == ("done", 4)
    assert warehouse.column("select n from t order by n") == rows


def test_a_resumed_procedure_has_its_settings_again_but_refuses_a_lost_temporary_table(on):
    bench = on("postgresql")
    bench.query("create schema other", "create table other.t (n int)", "create table t (n int)")
    tasks = """
        restart: failed_task
        procedure: [{name: a, sql: %s}, {name: b, shell: test -e mended}, {name: c, sql: insert into t values (1)}]
    """
    scenario(bench, tasks % "set search_path = other")
    bench.write("mended", "")
    bench.project.restart(1)
    assert bench.column("select count(*) from other.t") == [1]
    (bench.folder / "mended").unlink()
    scenario(bench, tasks % "create temp table t (n int)")
    with pytest.raises(RefusedError, match="temporary object"):
        bench.project.restart(2)


@pytest.mark.parametrize(
    "target", ["insert into t values (${row.id}, ${row.Name})", "insert into t select ${row.id}, ${row.name}"]
)
def test_a_source_feeds_sql_and_its_values_stay_data(warehouse, target):
    warehouse.write("loadplan.yaml", f"connections: {{db: '{warehouse.url}', crm: 'duckdb:///crm.duckdb'}}")
    warehouse.query("create table t (id int, name text)")
    query = "select range - 1 as id, if(range = 0, null, 'o''\\\\ ); --' || range) as name from range(1200)"
    report = scenario(
        warehouse, f'procedure: [{{name: copy, source: {{connection: crm, sql: "{query}"}}, sql: "{target}"}}]'
    )
    assert report.step("s").inserts == 1200
    assert warehouse.query("select * from t where id < 1 order by id") == [(-1, None), (0, "o'\\ ); --1")]


def test_one_bad_row_of_a_source_leaves_none(warehouse):
    warehouse.query("create table t (n int check (n < 3))")
    source = "select 1 as n union all select 3"
    assert (
        scenario(
            warehouse, f"procedure: [{{name: a, source: {{sql: {source}}}, sql: 'insert into t select ${{row.n}}'}}]"
        ).status
        == "error"
    )
    assert warehouse.column("select count(*) from t") == [0]


def test_a_source_feeds_shell_and_python(on):
    bench = on("sqlite")
    bench.write("jobs.py", "def f(row_n):\n    print(row_n, file=open('trace', 'a'))")
    source = "source: {sql: select 'a b' as n union all select '$(x)'}"
    scenario(
        bench,
        f"procedure:\n- {{name: a, {source}, shell: 'echo \"$row_n\" >> trace'}}\n"
        f"- {{name: b, {source}, python: 'jobs:f'}}",
    )
    assert bench.lines() == ["a b", "$(x)"] * 2


def test_it_takes_part_in_lineage(on):
    bench = on("sqlite")
    bench.write(
        "scenarios/a.yaml",
        "procedure: [{name: a, source: {sql: select n from z}, sql: 'create table a as select ${row.n}'}]",
    )
    bench.write("scenarios/z.yaml", "procedure: [{name: z, sql: create table z as select 1 as n}]")
    assert bench.run("steps: [{graph: ['*']}]").step("a").needs == ["z"]
    bench.write("scenarios/z.yaml", "procedure: [{name: z, shell: 'true'}]")
    assert "cannot tell which tables z uses: it is a shell script" in bench.mistakes()[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("procedur: []", "s.yaml:1: unknown key 'procedur'. Did you mean 'procedure'?"),
        ("description: x", "exactly one of 'procedure:'"),
        ("procedure:\n- {sql: select 1}", "s.yaml:2: this needs a name"),
        ("procedure:\n- {name: a, sql: 'select ${row.x}'}", "column of a task's 'source:'"),
        ("procedure:\n- {name: a, sql: select 1, source: {sql: delete from t returning n}}", "must not change rows"),
        ("package:\n- {run: s}", "s runs s"),
        (
            "package:\n- {name: load, sql: select 1, on_failure: lod}",
            "s.yaml:2: unknown step 'lod'. Did you mean 'load'?",
        ),
    ],
)
def test_mistakes(on, text, message):
    bench = on("sqlite")
    bench.write("scenarios/s.yaml", text)
    [mistake] = bench.mistakes("steps: [{run: s}]")
    assert message in mistake


def test_a_crash_in_a_shell_task_keeps_what_the_sql_before_it_committed(warehouse):
    warehouse.query("create table t (n int)")
    tasks = f'[{{name: a, sql: insert into t values (1)}}, {{name: b, shell: "{gate("go")}"}}, '
    tasks += "{name: c, sql: insert into t values (2)}]"
    warehouse.write("scenarios/s.yaml", f"procedure: {tasks}")
    runner = warehouse.start("run", "s")
    warehouse.reach("go")
    runner.kill()
    until(lambda: warehouse.project.status().step("s").return_code == "UNKNOWN_OUTCOME")
    warehouse.write("go", "")
    assert warehouse.project.restart(1, failed_only=True).status == "done"
    assert warehouse.column("select n from t order by n") == [1, 2]


def test_settings_outlive_a_shell_task_that_is_given_the_duckdb_file(on):
    bench = on("duckdb")
    bench.query("create schema st", "create table st.t (n int)", "create table t (n int)")
    text = """
        connection: db
        procedure:
          - {name: a, sql: set schema = 'st'}
          - {name: b, source: {sql: select 1 as n}, python: "jobs:f"}
          - {name: c, sql: insert into t values (42)}
    """
    bench.write("jobs.py", "def f(session): session.connection().execute('insert into t values (1)')")
    assert scenario(bench, text).status == "done"
    assert (bench.column("from st.t"), bench.column("from t")) == ([42], [1])


def test_a_temporary_table_that_went_with_its_connection_is_not_mistaken_for_another(on):
    bench = on("duckdb")
    bench.query("create table t (n int)")
    tasks = (
        "{name: a, sql: create temp table t (n int)}, {name: b, shell: 'true'}, {name: c, sql: insert into t select 1}"
    )
    assert "temporary object" in scenario(bench, f"connection: db\nprocedure: [{tasks}]").error
    assert bench.column("from t") == []


def test_settings_outlive_a_lost_connection(on):
    bench = on("postgresql")
    bench.query("create schema st", "create table st.t (n int)", "create table t (n int)", "create sequence tries")
    text = """
        procedure:
          - {name: a, sql: set search_path = st}
          - name: b
            retry: {attempts: 2}
            sql: |
              select pg_terminate_backend(pg_backend_pid()) where nextval('public.tries') = 1;
              insert into t values (42)
    """
    assert scenario(bench, text).status == "done"
    assert bench.column("select n from st.t") == [42]


def test_rows_that_python_counted_are_not_repeated_unasked(bench):
    bench.write("jobs.py", "def f(session): session.count(inserts=1)")
    scenario(bench, "procedure: [{name: a, python: 'jobs:f'}, {name: b, shell: 'false'}]")
    with pytest.raises(RefusedError, match="--failed-only"):
        bench.project.restart(1)
    with pytest.raises(RefusedError, match="loadplan restart 1 --failed-only"):
        bench.project.run("s")


def test_a_fed_task_is_retried_at_the_row_that_failed(on):
    bench = on("sqlite")
    shell = "if [ $row_n = 2 ] && mkdir once; then false; fi; echo $row_n >> trace"
    source = "{sql: select 1 as n union select 2}"
    scenario(bench, f"procedure: [{{name: a, source: {source}, shell: '{shell}', retry: {{attempts: 2}}}}]")
    assert bench.lines() == ["1", "2"]


def test_postgresql_values_are_fed_exactly(on):
    bench = on("postgresql")
    values = """interval '1 year 1 month' a, '{"a":1.123456789012345678901}'::jsonb b, 'null'::jsonb c, array[1] d"""
    bench.query(f"create table s as select {values}", "create table t (like s)")
    insert = "insert into t values (${row.a}, ${row.b}, ${row.c}, ${row.d})"
    assert scenario(bench, f"procedure: [{{name: a, source: {{sql: table s}}, sql: '{insert}'}}]").status == "done"
    assert bench.column("select t::text from t") == bench.column("select s::text from s")


@pytest.mark.parametrize("value", ["interval 1 month", "now()::timestamp::timestamp_ns"])
def test_duckdb_values_that_would_change_are_not_fed(on, value):
    task = f"{{name: a, source: {{sql: 'select 1, {value} as v'}}, shell: 'true'}}"
    assert "Cast them to text" in scenario(on("duckdb"), f"procedure: [{task}]").error


def test_every_ignored_failure_is_reported_with_its_own_words(bench):
    tasks = "{name: a, shell: echo first; false, on_error: ignore}, {name: b, shell: 'false', on_error: ignore}"
    assert scenario(bench, f"procedure: [{tasks}]").step("s").error.splitlines()[::2] == [
        "scenarios/s.yaml:1: the script exited with code 1: first",
        "scenarios/s.yaml:1: the script exited with code 1",
    ]


def test_a_task_added_before_the_resume_point_is_not_skipped(bench):
    text = "restart: failed_task\nprocedure: [{name: a, shell: 'true'}, %s{name: b, shell: test -e mended}]"
    scenario(bench, text % "")
    bench.write("scenarios/s.yaml", text % "{name: fix, shell: touch mended}, ")
    with pytest.raises(RefusedError, match="'fix' is new"):
        bench.project.restart(1)


def test_tasks_inherit_transaction_false(on):
    bench = on("sqlite")
    bench.query("create table t (n int)")
    scenario(bench, "transaction: false\nprocedure: [{name: a, sql: insert into t values (1); select * from late}]")
    assert bench.column("select n from t") == [1]


def test_the_headers_of_scripts_that_it_runs_count_in_a_graph(on):
    bench = on("sqlite")
    bench.write("scenarios/g/a.sql", "select * from src")
    bench.write("scenarios/g/b.yaml", "procedure: [{run: fetch}]")
    bench.write("scenarios/fetch.sh", "# loadplan: {reads: [], writes: [src]}\ntrue")
    assert bench.run('steps: [{graph: ["g/*"]}]').step("g/a").needs == ["g/b"]
    bench.write("scenarios/fetch.sh", "# loadplan: {needs: [g/a], writes: []}\ntrue")
    with pytest.raises(InvalidError, match="a script that it runs has 'needs'"):
        bench.run(fresh=True)


def test_a_fed_task_with_no_statement_is_a_mistake(on):
    with pytest.raises(InvalidError, match="no statement to feed"):
        scenario(on("sqlite"), "procedure: [{name: a, source: {sql: select 1}, sql: '-- later'}]")
