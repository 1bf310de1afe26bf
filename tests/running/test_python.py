import pytest
from support.workbench import is_alive, statuses


def function(bench, text, **options):
    bench.write("scenarios/s.py", text)
    return bench.project.run("s", **options).step("s")


def test_gets_the_typed_variables_that_it_names(bench):
    bench.configure("""
        variables:
          n: {type: number, default: 3}
          part: {type: number, default: 0.10}
          day: {type: date, default: 2027-03-01}
          flag: {type: boolean, default: no}
          none: {nullable: true}
          unused: {}
    """)
    function(
        bench,
        "def main(n, part, day, flag, none, run_number, *, other=1):\n"
        "    print([n, part, day, flag, none, run_number])",
    )
    assert bench.project.logs()[0].output == "[3, Decimal('0.10'), datetime.date(2027, 3, 1), False, None, 1]\n"


def test_session_logs_and_counts(bench):
    step = function(
        bench,
        "def main(session):\n    session.log('a', 1)\n    session.count(inserts=2)\n    session.count(1, deletes=4)",
    )
    assert (step.rows, step.inserts, step.updates, step.deletes) == (7, 3, 0, 4)
    assert bench.project.logs()[0].output == "a 1\n"


def test_counts_are_unknown_unless_given(bench):
    assert function(bench, "def main(): pass").rows is None


def test_an_exception_names_the_users_line_and_shows_none_of_ours(bench):
    step = function(bench, "import json\n\ndef main():\n    json.loads('{')\n")
    assert step.error.startswith("scenarios/s.py:4: JSONDecodeError: ")
    traceback = bench.project.logs()[0].output
    assert 's.py", line 4' in traceback
    assert "worker" not in traceback


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("sys.exit(0)", "0"),
        ("sys.exit(4)", "4"),
        ("sys.exit('no')", "FAILED"),
        ("os._exit(0)", "FAILED"),
        ("os.abort()", "134"),
    ],
)
def test_ways_to_end(bench, body, code):
    assert function(bench, f"import os, sys\ndef main():\n    {body}\n").return_code == code


def test_async_and_decorated_functions_run(bench):
    text = """
        import functools
        def wrap(f):
            return functools.wraps(f)(lambda **given: f(**given))
        @wrap
        async def main(step_name):
            print(step_name)
    """
    assert function(bench, text).status == "done"
    assert bench.project.logs()[0].output == "s\n"


def test_a_generator_is_not_called_done(bench):
    assert "generator" in function(bench, "def main():\n    yield").error


def test_a_worker_is_reused_but_keeps_no_folder_or_environment(bench):
    bench.write(
        "jobs.py",
        """
        import os
        def f():
            print(os.getpid(), os.getcwd(), os.environ.get("LEFT"))
            os.chdir("/")
            os.environ["LEFT"] = "over"
        """,
    )
    bench.run("steps: [{name: a, python: 'jobs:f'}, {name: b, python: 'jobs:f'}]")
    first, second = (session.output for session in bench.project.logs())
    assert first == second
    assert not is_alive(first.split()[0])


def test_a_timeout_kills_it_and_the_next_step_gets_a_new_worker(bench):
    bench.write("jobs.py", "def spin():\n    while True: pass\ndef fine(): pass\n")
    report = bench.run(
        "steps: [{name: a, python: 'jobs:spin', timeout: 0.5, on_error: ignore}, {name: b, python: 'jobs:fine'}]"
    )
    assert statuses(report) == {"a": "warning", "b": "done"}
    assert report.step("a").return_code == "TIMEOUT"


@pytest.mark.parametrize(("ending", "rows"), [("pass", [1, 2, 3]), ("raise ValueError", [1])])
def test_its_connection_commits_only_if_it_returns(warehouse, ending, rows):
    warehouse.write(
        "jobs.py", f"def f(session):\n    session.connection().execute('insert into t values (2)')\n    {ending}\n"
    )
    warehouse.run("""
        steps:
          - {name: a, sql: create table t (n int); insert into t values (1)}
          - {name: b, python: 'jobs:f'}
          - {name: c, sql: insert into t values (3)}
    """)
    assert warehouse.column("select n from t order by n") == rows


def test_a_step_on_a_duckdb_connection_gets_the_file_alone(on):
    bench = on("duckdb")
    bench.write(
        "jobs.py",
        "import duckdb\ndef f():\n    global kept\n"
        "    kept = duckdb.connect('db.duckdb')\n    kept.execute('insert into t values (0)')\n",
    )
    report = bench.run("""
        steps:
          - {name: make, sql: create table t (n int)}
          - parallel:
              - {name: sql, sql: "insert into t select count(*) from range(3000000)", for_each: {n: [a, b, c]}}
              - {name: python, python: 'jobs:f', connection: db, for_each: {n: [a, b]}}
          - {name: last, sql: insert into t values (1)}
    """)
    assert report.status == "done"
    assert bench.column("select count(*) from t") == [6]


@pytest.mark.parametrize(
    ("body", "status", "rows"),
    [
        ("add(c, 1); c.commit(); c.close()", "done", [1]),
        ("add(c, 1); c.close()", "done", [1]),
        ("with c: add(c, 1)", "done", [1]),
        ("add(c, 1); c.commit(); add(c, 2); 1 / 0", "error", [1]),
        ("add(c, 1); c.rollback(); add(c, 2)", "done", [2]),
    ],
)
def test_the_function_may_commit_and_close_as_it_would_anywhere(warehouse, body, status, rows):
    warehouse.query("create table t (n int)")
    add = "def add(c, n): c.execute(f'insert into t values ({n})')\n"
    assert function(warehouse, f"{add}def main(session):\n    c = session.connection()\n    {body}").status == status
    assert warehouse.column("select n from t") == rows


def test_a_commit_that_fails_after_another_is_not_retried(on):
    bench = on("postgresql")
    bench.query("create table t (n int unique deferrable initially deferred)")
    bench.write("loadplan.yaml", f"connections: {{one: '{bench.url}', two: '{bench.url}'}}")
    text = """
        # loadplan: {retry: {attempts: 3}}
        def main(session):
            session.connection("one").execute("insert into t values (null)")
            session.connection("two").execute("insert into t values (1), (1)")
    """
    assert function(bench, text).return_code == "UNKNOWN_OUTCOME"
    assert bench.column("select count(*) from t") == [1]


@pytest.mark.parametrize("count", [-1, 2**70])
def test_a_count_that_is_none_is_unknown(bench, count):
    assert function(bench, f"def main(session): session.count({count})").rows is None


def test_a_scenario_imports_from_its_own_folder_and_cannot_swallow_the_next_ones_output(bench):
    bench.write("scenarios/helper.py", "import io, sys\nsys.stdout = io.StringIO()\ndef main(): pass")
    bench.write("scenarios/a.py", "from helper import main")
    bench.write("scenarios/b.py", "def main(): print('heard')")
    bench.run("steps: [{run: a}, {run: b}]")
    assert bench.project.logs(step="b")[0].output == "heard\n"
