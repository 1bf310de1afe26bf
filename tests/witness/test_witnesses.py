"""What each database's witness reports, and what it must not."""

from pathlib import Path

import pytest

from loadplan.databases.base import Impatient
from loadplan.databases.pool import Pool
from loadplan.model.errors import Mistakes, Place
from loadplan.model.project import ProjectFiles
from loadplan.model.topology import Topology
from loadplan.sql.script import read_script


def seen(bench, sql, *, dynamic=True, transaction=True):
    """As 'access table', for one transaction of these statements."""
    files, pool = ProjectFiles(bench.folder), Pool()
    connection = Topology(files.spec, files.home, None, None).connection()
    database, found = pool[connection], set()
    with database.client(Impatient()) as client:
        client.witness = witness = database.witness(client, dynamic)
        if transaction:
            client.begin()
            witness.begin()
        for statement in read_script(sql, Place("s"), connection.dialect, Path(), Mistakes()).statements:
            with witness.watch(statement.text, statement):
                client.execute(statement.text, statement, 1)
            found |= set() if transaction else witness.touches()
        found |= witness.touches()
        client.rollback()
    pool.close()
    return {f"{touch.access} {touch.table.name}" for touch in found}


def tables(accesses):
    return {each.split()[1] for each in accesses}


def test_views_count_and_temporary_tables_and_catalogs_do_not(load):
    load.tables("t", "u")
    load.bench.query("create view v as select n from t")
    catalog = "sqlite_master" if load.bench.dialect == "sqlite" else "information_schema.tables"
    found = seen(
        load.bench,
        f"""create temporary table work as select n from v; select * from {catalog};
        insert into u with c as (select n from work) select n from c""",
    )
    assert "read t" in found
    assert found & {"append u", "write u"}
    assert tables(found) - {"v"} == {"t", "u"}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql", "mariadb"])
def test_checks_of_foreign_keys_are_no_reads(load_on, dialect, dynamic):
    bench = load_on(dialect).bench
    if dialect == "sqlite":
        connection = f"{{url: '{bench.url}', on_connect: [pragma foreign_keys = on]}}"
        bench.write("loadplan.yaml", f"connections: {{db: {connection}}}")
    bench.query(
        "create table parent (n integer primary key)",
        "create table child (n integer, foreign key (n) references parent (n))",
        "insert into parent values (1)",
    )
    assert tables(seen(bench, "insert into child values (1)", dynamic=dynamic)) == {"child"}
    assert tables(seen(bench, "delete from parent where n = 1", dynamic=dynamic)) == {"parent"}
    assert tables(seen(bench, "insert into child select n from parent", dynamic=dynamic)) == {"child", "parent"}


def test_postgresql(load_on):
    load = load_on("postgresql")
    load.tables("t", "u", "log")
    bench = load.bench
    bench.query(
        "insert into t values (1)",
        "create function note() returns trigger language plpgsql "
        "as 'begin insert into log values (1); return null; end'",
        "create constraint trigger late after update on t initially deferred for each row execute function note()",
        "create table whole (n integer) partition by list (n)",
        *(f"create table part{n} partition of whole for values in ({n})" for n in (1, 2)),
    )
    for sql, expected in {
        "update t set n = 2": {"change t", "append log"},
        "insert into t values (2)": {"append t"},
        "delete from u": {"write u"},
        "truncate t": {"empty t"},
        "alter table t rename to other": {"drop t", "create other"},
        "do $$ begin execute 'drop table u'; end $$": {"drop u"},
        "do $$ begin execute 'alter table t alter n type bigint'; end $$": {"alter t"},
        "select * from t for update": {"read t"},
        "savepoint s; select * from t; rollback to s": {"read t"},
        "insert into part1 values (1)": {"append part1"},
        "insert into whole values (1)": {"write whole", "append part1"},
        "create function f() returns void language sql as 'insert into u select n from t'; select 1": set(),
        "create table copy (like t); insert into copy values (1)": {"create copy", "append copy"},
        "create table copy (like t); insert into copy select * from t": {"create copy", "append copy", "read t"},
        "lock table t; analyze; select 1": set(),
    }.items():
        found = seen(bench, sql)
        assert found - {f"read {name}" for name in tables(found - {e for e in found if e[:4] == "read"})} == expected, (
            sql
        )
    assert seen(bench, "update t set n = 2", dynamic=False) == {"write t", "write log"}
    committing = "do $$ begin insert into u select n from t; commit; delete from log; end $$"
    assert seen(bench, committing, transaction=False) == {"read t", "append u", "write log"}


def test_a_statement_that_fails_outside_a_transaction_leaves_the_connection_usable(load_on):
    load = load_on("postgresql")
    load.bench.query("create table t (n integer unique deferrable initially deferred)")
    tasks = [
        f"{{name: task{n}, sql: '{sql}', transaction: false, on_error: ignore}}"
        for n, sql in enumerate(["select 1 / 0", "do $$ begin insert into t values (1), (1); end $$", "table t"])
    ]
    load.bench.write(
        "scenarios/a.yaml", f"procedure: [{', '.join(tasks)}, {{name: last, sql: 'insert into t values (2)'}}]"
    )
    load.write(b="select 1")
    assert load.run().status == "warning"
    assert load.rows("t") == [2]


def test_sqlite(load_on):
    load = load_on("sqlite")
    load.tables("t", "u", "log")
    load.bench.query("create trigger g after update on t begin insert into log values (1); end")
    assert seen(load.bench, "insert into u select * from t") == {"append u", "read t"}
    assert seen(load.bench, "select 1 from t join u using (n)") == {"read t", "read u"}
    assert seen(load.bench, "insert into t values (1)") == {"append t"}
    assert "append log" in seen(load.bench, "update t set n = 1")


def test_duckdb(load_on, monkeypatch):
    load = load_on("duckdb")
    load.tables("t", "u")
    load.bench.query("insert into t values (1)", "create macro m() as table select n from t")
    file = load.bench.write("rows.csv", "n\n1\n")
    assert seen(load.bench, "insert into u from m() where false") == {"append u", "read t"}
    assert seen(load.bench, "insert into u from query('from t') where n < 'nan'::float") >= {"read t"}
    assert seen(load.bench, f"insert into u select n from '{file}' join query_table('t') using (n)") == {"read t"}
    assert seen(load.bench, "pivot t on n using count(*)") == {"read t"}


def test_mariadb(load_on):
    load = load_on("mariadb")
    load.tables("t", "u")
    load.bench.query("create sequence s", "create procedure p() execute immediate 'insert into u select n from t'")
    load.bench.query(
        "create table parent (n integer primary key, m integer)",
        "create table child (n integer, foreign key (n) references parent (n) on update cascade)",
    )
    assert seen(load.bench, "update parent set m = 1", dynamic=False) == {"write parent"}
    assert seen(load.bench, "call p()") == {"read t", "write u"}
    assert seen(load.bench, "insert into u values (nextval(s))") == {"write u"}
    assert seen(load.bench, "select n from t for update") == {"read t"}
    assert seen(load.bench, "execute immediate concat('truncate ', 'u')") == {"empty u"}
    load.bench.query("insert into t values (1), (2)")
    assert seen(load.bench, "execute immediate 'update t set n = n + 1'") == {"change t"}
    assert seen(load.bench, "execute immediate 'delete from t where n = 2'") == {"delete t"}
    prepared = "set @q = 'create table w as select n from t'; prepare s from @q; execute s"
    assert seen(load.bench, prepared) >= {"create w", "read t"}


def test_an_account_that_cannot_see_its_locks_has_no_witness(load_on):
    load = load_on("mariadb")
    load.tables("t", "copy")
    load.bench.query("uninstall soname 'metadata_lock_info'")
    load.write(a="insert into t values (1)", b="insert into copy select n from t")
    load.succeeds()
    assert load.rows("copy") == [1]
