"""Oracle as far as it can go without a server, and databases that are reached through SQLAlchemy."""

import socket
from pathlib import Path

import oracledb
import pytest

from loadplan.databases.oracle import compiled_name, settings
from loadplan.model.specs import ConnectionSpec
from loadplan.model.topology import parse_connection


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("oracle://etl:p%40w@db/orcl", "(HOST=db)(PORT=1521))(CONNECT_DATA=(SID=orcl))"),
        (
            "oracle+oracledb://etl:p%40w@db:1600?service_name=dw",
            "(HOST=db)(PORT=1600))(CONNECT_DATA=(SERVICE_NAME=dw))",
        ),
        ("oracle://etl:p%40w@db?service_name=dw&protocol=tcps&wallet_password=w", "(PROTOCOL=tcps)"),
    ],
)
def test_the_oracle_driver_understands_the_url(url, address):
    connection = parse_connection("db", ConnectionSpec(url=url), Path())
    parameters = oracledb.ConnectParams(**settings(connection))
    assert address in parameters.get_connect_string()
    assert (parameters.user, settings(connection)["password"], "password" in connection.url) == ("etl", "p@w", False)


@pytest.fixture
def no_oracle(bench):
    """A project whose Oracle is a port of our own, on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        bench.use(f"oracle://etl:hidden@127.0.0.1:{closed.getsockname()[1]}?service_name=dw")
        yield bench


def test_an_oracle_that_does_not_answer(no_oracle):
    error = no_oracle.script("select 1 from dual").error
    assert ("cannot connect to 'db'" in error, "DPY-6005" in error, "hidden" in error) == (True, True, False)


def test_the_name_of_what_oracle_compiles():
    assert compiled_name('create or replace package body etl."Load" as end;') == ("ETL", "Load")
    assert compiled_name("create /* view */ procedure p(n number) is begin null; end;") == (None, "P")


def test_an_oracle_block_must_declare_its_tables_in_a_graph(no_oracle):
    no_oracle.write("scenarios/s.sql", "exec load")
    assert "cannot read on this database" in no_oracle.mistakes("steps: [{graph: [s]}]")[0]


def test_a_mistyped_scheme(bench):
    bench.write("scenarios/s.sql", "select 1")
    assert "Did you mean 'mysql'?" in bench.json("run", "s", "--db", "mysqll://a/b", code=2)["error"]


def test_a_dialect_that_a_package_registers(bench, postgresql):
    bench.write("site/other-1.dist-info/METADATA", "Name: other\nVersion: 1")
    bench.write("site/other-1.dist-info/entry_points.txt", "[sqlalchemy.dialects]\notherdb = other:Other")
    source = "from sqlalchemy.dialects.postgresql.psycopg import dialect\nclass Other(dialect):\n    name = 'otherdb'"
    bench.write("site/other.py", source)
    bench.use(postgresql.new_database())
    bench.write("in/z.sql", "create table a (n int); insert into a values (1)")
    bench.write("in/y.sql", "create table b as select n + 1 as n from a")
    url = bench.url.replace("postgresql", "otherdb")
    bench.cli("run", "in", "--db", url, env={"PYTHONPATH": str(bench.folder / "site")})
    assert bench.column("select n from b") == [2]
    assert bench.column("select tablename from pg_tables where tablename like '%receipts'") == []


def through_alchemy(bench, driver):
    bench.use(bench.url.replace(":", f"+{driver}:", 1) + "?adapter=sqlalchemy", "variables: {v: {}}")
    return bench


def test_receipts_where_they_are_known_to_be_safe(on):
    bench = through_alchemy(on("postgresql"), "psycopg")
    assert bench.script("create table t (n int); insert into t values (1); vacuum").error is None
    assert (bench.column("select n from t"), bench.column("select left(token, 5) from loadplan_receipts")) == (
        [1],
        ["dates"],
    )


def test_a_backslash_is_refused_where_it_escapes(on):
    bench = through_alchemy(on("mariadb"), "pymysql")
    assert bench.script("create table t as select ${v} as v", variables={"v": "it's"}).error is None
    assert "could become code" in bench.script("insert into t values (${v})", variables={"v": "a\\"}).error
    assert bench.column("select v from t") == ["it's"]


def test_a_commit_behind_our_back_is_an_unknown_outcome(on):
    bench = through_alchemy(on("mariadb"), "pymysql")
    bench.query("create table t (n int)", "create procedure p() commit")
    step = bench.script("insert into t values (1); call p(); insert into gate values (1)").step("s")
    assert (step.return_code, bench.column("select n from t")) == ("UNKNOWN_OUTCOME", [1])
