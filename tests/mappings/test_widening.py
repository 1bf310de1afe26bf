"""The advice for a column whose guessed type is too narrow keeps the values."""

import re

import pytest
from support.nights import night


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql", "mariadb"])
@pytest.mark.parametrize("rejects", ["", "rejects: {table: bad}"])
def test_a_code_among_numbers_makes_the_column_text(on, dialect, rejects):
    bench = on(dialect)
    bench.write("scenarios/m.yaml", f"mapping: {{from: {{file: in.csv}}, into: t, mode: merge, key: id, {rejects}}}")
    bench.write("in.csv", "id,zip\n1,12345\n2,90210\n")
    assert bench.project.run("m").status == "done"
    bench.write("in.csv", "id,zip\n3,01234\n4,10115\n5,20095\n")
    error = bench.project.run("m").error
    bench.query(*re.search(r"and restart: (.*)", error)[1].split("; "))
    assert bench.project.restart(2).status == "done"
    assert bench.column("select zip from t order by id") == ["12345", "90210", "01234", "10115", "20095"]


def advice(error):
    return re.search(r"and restart: (.*)", error)[1]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "mariadb"])
def test_the_advice_keeps_positions_and_views(on, dialect):
    bench = on(dialect)
    night(bench, "", "id,amt,zip,n\n1,4,12345,7\n")
    bench.query("create view v as select id, amt as amount from t")
    bench.cli("sql", "--connection", "db", advice(night(bench, "", "id,amt,zip,n\n2,5.25,01234,8\n", "error")))
    night(bench, "")
    assert bench.query("select * from t order by id") == [(1, 4, "12345", 7), (2, 5.25, "01234", 8)]
    assert bench.query("select * from v order by id") == [(1, 4), (2, 5.25)]


def test_sqlite_keeps_indexes_and_triggers(on):
    bench = on("sqlite")
    night(bench, "", "id,amt\n1,4\n")
    trigger = "create trigger g after insert on T -- a comment\nbegin insert into log values (new.amt||'a  b'); end"
    bench.query("create table log (v)", "create unique index i on t (amt)", trigger)
    bench.cli("sql", "--connection", "db", advice(night(bench, "", "id,amt\n2,5.25\n", "error")))
    night(bench, "")
    assert bench.column("select v from log") == ["5.25a  b"]
    assert "UNIQUE" in night(bench, "", "id,amt\n3,4\n", "error")


def test_sqlite_offers_no_drop_of_a_parent(on):
    bench = on("sqlite")
    night(bench, "", "id,amt\n1,4\n")
    bench.query("create unique index i on t (id)", "create table c (id references t (id) on delete cascade)")
    error = night(bench, "", "id,amt\n2,5.25\n", "error")
    assert "foreign keys off" in error
    assert "drop table" not in error


def test_mariadb_keeps_defaults_case_and_late_dates(on):
    bench, keys = on("mariadb"), "mode: merge, key: id"
    night(bench, keys, "id,d,n\n1,2050-01-01,1\n")
    bench.query("alter table t modify n bigint not null default 7")
    bench.cli(
        "sql", "--connection", "db", advice(night(bench, keys, "id,d,n\n02,2050-01-01 10:00:00.5,1.5\n", "error"))
    )
    night(bench, keys)
    bench.query("insert into t (id) values ('a')")
    assert bench.column("select n from t order by id") == [1.5, 1, 7]
    assert bench.column("select id from t where id = 'A'") == []


@pytest.mark.parametrize("rejects", ["", "rejects: {table: bad}"])
@pytest.mark.parametrize(
    ("source", "target"), [("sqlite", "duckdb"), ("duckdb", "sqlite"), ("sqlite", None), ("duckdb", None)]
)
def test_a_query_widens_a_guessed_column_too(on, source, target, rejects):
    bench, connection = on(target or source), "src" if target else "db"
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}', src: '{source}:///src.db'}}")
    query = f"{{sql: 'select id, sum(v) as v from s group by id', connection: {connection}}}"
    keys = f"from: {query}, mode: replace, {rejects}"
    bench.cli("sql", "--connection", connection, "create table s as select 1 as id, 10 as v union all select 2, 5")
    night(bench, keys)
    bench.cli("sql", "--connection", connection, "drop table s")
    bench.cli("sql", "--connection", connection, "create table s as select 1 as id, 10 as v union all select 2, 7.5")
    if target or source != "sqlite":  # whose own sum makes a column without a type
        bench.cli("sql", "--connection", "db", advice(night(bench, keys, status="error")))
    night(bench, keys)
    assert bench.column("select v from t order by id") == [10, 7.5]


@pytest.mark.parametrize("short", ["5.40123E+12", "1.23457E+08", "1.2345678901234568e+18"])
def test_no_wider_type_is_offered_for_lost_digits(on, short):
    bench = on("duckdb")
    night(bench, "", "id,v\n5401234567890,1\n")
    assert "widen" not in night(bench, "", f"id,v\n{short},1\n", "error")


def test_a_key_with_a_fraction_becomes_text(on):
    bench, keys = on("duckdb"), "mode: merge, key: id"
    night(bench, keys, "id,v\n1,1\n")
    bench.query(advice(night(bench, keys, "id,v\n1.1,2\n1.10,3\n", "error")))
    night(bench, keys)
    assert bench.column("select id from t order by v") == ["1", "1.1", "1.10"]


def test_a_column_that_is_wide_enough_is_not_offered_again(on):
    bench, keys = on("duckdb"), "columns: {big: v > 5}"
    night(bench, keys, "id,v\n1,4\n")
    error = night(bench, keys, "id,v\n2,5.5\n", "error")
    assert "After that, widen" in error
    bench.query(advice(error))
    assert "and restart" not in night(bench, keys, status="error")
    night(bench, keys + ", types: {v: 'decimal(38,6)'}")
    assert bench.query("select v, big from t order by id") == [(4, False), (5.5, True)]


def test_one_column_with_decimal_commas_asks_for_a_delimiter(on):
    bench = on("duckdb")
    assert "set delimiter: tab" in night(bench, "", "v\n1,5\n2\n3,25\n", "error")
    night(bench, "from: {file: in.csv, delimiter: tab, decimal: ','}")
    assert bench.column("select v from t order by v") == [1.5, 2, 3.25]
