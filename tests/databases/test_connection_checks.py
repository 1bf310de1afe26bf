"""A connection test passes only where a database answers."""

import pytest

from loadplan import InvalidError

NOT_A_DATABASE = "n,m\n1,2\n" * 500


def failure(bench):
    """Of both kinds of test. The console calls the first."""
    tried = bench.project.test_connection("db")
    assert not tried.ok
    with pytest.raises(InvalidError, match="connection 'db'"):
        bench.project.check(connect=True)
    return tried.message


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("sqlite:///x.db", "not a database"),
        ("sqlite:///x.db?adapter=sqlalchemy", "not a database"),
        ("duckdb:///x.db", "not a valid DuckDB database"),
        ("duckdb:///x.csv", "a data file, not a database"),
        ("sqlite:///x.csv/new.db", "cannot create"),
        ("duckdb:///new.duckdb?read_only=true", "does not exist"),
        ("sqlite:///.", "unable to open"),
    ],
)
def test_a_file_that_is_no_database_fails(bench, monkeypatch, url, cause):
    monkeypatch.chdir(bench.folder)
    files = [bench.write(name, NOT_A_DATABASE) for name in ("x.db", "x.csv")]
    bench.use(url)
    assert cause in failure(bench)
    assert {file.read_text() for file in files} == {NOT_A_DATABASE}


def test_a_sqlite_file_that_was_cut_short_fails(on):
    bench = on("sqlite")
    bench.query("create table t as select zeroblob(100000)")
    file = bench.folder / "db.sqlite"
    file.write_bytes(file.read_bytes()[:5000])
    assert "malformed" in failure(bench)


@pytest.mark.parametrize("dialect", ["postgresql", "mariadb"])
def test_a_server_without_that_database_fails(on, dialect):
    bench = on(dialect)
    bench.use(bench.url + "_missing")
    assert "_missing" in failure(bench)


def test_a_database_passes(warehouse):
    warehouse.query("create table t (n int)")
    assert warehouse.project.test_connection("db").message == "connected"


def test_a_load_into_a_data_file_is_not_green(bench):
    bench.write("x.csv", NOT_A_DATABASE)
    bench.use("duckdb:///x.csv")
    assert "a data file, not a database" in bench.script("create table t as select 1").error
