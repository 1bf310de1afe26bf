"""What is particular to MySQL and MariaDB."""

import pytest


@pytest.fixture
def db(on):
    bench = on("mariadb")
    bench.query("create table t (n int primary key, v text)")
    return bench


def rows(bench, table="t"):
    return bench.column(f"select n from {table} order by n")


def test_ddl_stands_alone_and_a_restart_goes_on_after_it(db):
    report = db.script("create table u as select 1 as n; insert into t (n) values (1); insert into gate values (1)")
    assert (report.return_code, report.step("s").inserts, rows(db)) == ("FAILED", 2, [1])
    db.query("create table gate (n int)")
    assert db.project.restart(1, failed_only=True).error is None
    assert (rows(db), rows(db, "gate"), db.query("select * from _loadplan_receipts")) == ([1], [1], [])
