"""A query in a script runs to its end and is counted, but only a few rows are kept."""

import subprocess
import sys

import pytest

ROWS = 12_000  # of 10 kB each
NUMBERS = {
    "postgresql": f"select generate_series(1, {ROWS}) as n",
    "mariadb": f"select seq as n from seq_1_to_{ROWS}",
    "duckdb": f"select range + 1 as n from range({ROWS})",
    "sqlite": f"with recursive g(n) as (select 1 union all select n + 1 from g where n < {ROWS}) select n from g",
}
# A new process, since a child's peak starts at its parent's size.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "loadplan", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // (1 << 20 if sys.platform == "darwin" else 1 << 10))
"""


@pytest.mark.parametrize(
    ("dialect", "driver"),
    [("postgresql", None), ("postgresql", "psycopg"), ("mariadb", None), ("mariadb", "pymysql"), ("sqlite", None)],
)
def test_memory_does_not_grow_with_a_result(on, dialect, driver):
    bench = on(dialect)
    bench.query("create table t (n int)")
    wide = "printf('%10000d', n)" if dialect == "sqlite" else "lpad(concat(n), 10000, ' ')"
    numbers = f"({NUMBERS[dialect]}) g"
    bench.write(
        "scenarios/s.sql", f"select {wide} from {numbers}; insert into t select n from {numbers} returning {wide}"
    )
    url = bench.url.replace(":", f"+{driver}:", 1) + "?adapter=sqlalchemy" if driver else bench.url
    peak = subprocess.check_output([sys.executable, "-c", MEASURE, "run", "s", "--db", url], cwd=bench.folder)
    assert int(peak) < 120  # MB, the size of one result
    assert bench.project.logs()[0].tasks[1].inserts == ROWS
    assert bench.column("select count(*) from t") == [ROWS]


def test_every_row_is_counted(warehouse):
    warehouse.script(NUMBERS[warehouse.dialect])
    assert "(12,000 rows, of which the first 20 are shown)" in warehouse.project.logs()[0].output


def test_an_error_in_the_last_row_rolls_the_script_back(warehouse):
    failure = {
        "postgresql": "1 / (n - n)",
        "duckdb": "error('last')",
        "sqlite": "json('{' || n)",
        "mariadb": "(select n union all select n)",
    }[warehouse.dialect]
    warehouse.query("create table t (n int)")
    query = f"select case when n = {ROWS} then {failure} end from ({NUMBERS[warehouse.dialect]}) g"
    assert warehouse.script(f"insert into t values (1); {query}").status == "error"
    assert warehouse.column("select n from t") == []


def test_through_sqlalchemy_a_first_statement_is_inside_the_transaction(on):
    bench = on("postgresql")
    bench.query("create table t (n int)")
    url = bench.url.replace(":", "+psycopg:", 1) + "?adapter=sqlalchemy"
    assert bench.script("insert into t values (1) returning n; select 1 / 0", db=url).status == "error"
    assert bench.column("select n from t") == []


def test_returning_keeps_to_the_memory_limit_of_duckdb(on):
    bench = on("duckdb")
    bench.query("create table t (n int)")
    insert = "insert into t from range(2000000) returning repeat('x', 200) || n -- 400 MB"
    bench.write("scenarios/s.sql", f"set memory_limit = '100MB'; {insert}")
    assert int(subprocess.check_output([sys.executable, "-c", MEASURE, "run", "s"], cwd=bench.folder)) < 350
    assert bench.project.logs()[0].tasks[1].inserts == bench.column("select count(*) from t")[0] == 2_000_000
