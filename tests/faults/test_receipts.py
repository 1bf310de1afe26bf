"""Where a receipt goes, and what it settles."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from support.launcher import Launch
from support.workbench import until

from loadplan import RefusedError

INSERT = "insert into t values (1);"
RECEIPTS = {"sqlite": "_loadplan_receipts", "mariadb": "_loadplan_receipts"}
each_database = pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql", "mariadb"])
each_moment = pytest.mark.parametrize("moment", ["before target", "after target"])


def receipts(bench):
    table = RECEIPTS.get(bench.dialect, "_loadplan.receipts")
    return bench.column(f"select outcome from {table} where token not like 'dates-%'")


def settles(bench, moment):
    step = bench.project.status().step("s")
    assert (step.status, step.return_code) == (("done", "0") if moment == "after target" else ("error", "LOST")), (
        step.error
    )
    assert bench.project.restart("p").status == "done"


@each_database
@each_moment
def test_receipts_are_pruned_and_fences_kept(db, crash, dialect, moment):
    bench = db(dialect)
    crash(moment, INSERT)
    settles(bench, moment)
    assert (bench.rows(), receipts(bench)) == ([1], [None] if moment == "before target" else [])
    assert bench.project.status().step("s").inserts == 1


@each_database
def test_a_partly_committed_script_goes_on_after_what_committed(db, crash, dialect):
    bench = db(dialect)
    crash("after target", f"begin; {INSERT} commit; begin; insert into t values (2); commit;")
    assert "only its first 3 statements committed" in bench.project.status().step("s").error
    with pytest.raises(RefusedError, match="--failed-only"):
        bench.project.restart("p")
    assert bench.project.restart("p", failed_only=True).step("s").inserts == 2
    assert bench.rows() == [1, 2]


def test_a_receipt_from_a_deleted_repository_is_not_taken_for_a_new_one(db, crash):
    bench = db("sqlite")
    crash("after target", INSERT)
    shutil.rmtree(bench.folder / ".loadplan")
    crash("before target", "insert into t (n) values (1)")
    assert (bench.project.status().instance, len(receipts(bench))) == (1, 3)  # a receipt and two marks
    settles(bench, "before target")
    assert bench.rows() == [1, 1]


@pytest.mark.parametrize(
    "script",
    [
        f"set transaction isolation level serializable; {INSERT}",
        f"begin isolation level repeatable read; {INSERT} commit;",
        f"set role pg_write_all_data; {INSERT}",
        f"set role pg_monitor; {INSERT}",
        f"set local role pg_monitor; {INSERT}",
        f"set session authorization pg_monitor; {INSERT}",
        "set search_path = nowhere; set synchronous_commit = off; insert into public.t values (1)",
        f"drop schema public cascade; create schema public; create table t (n integer); {INSERT}",
    ],
)
def test_what_a_script_sets_or_drops_leaves_the_receipt_alone(db, crash, script):
    bench = db("postgresql")
    bench.query("grant insert on t to public")
    crash("after target", script)
    settles(bench, "after target")
    assert bench.rows() == [1]


@pytest.mark.parametrize(
    "script",
    ["begin read only; select abs(-1); commit;", "set default_transaction_read_only = on; select abs(-1);"],
)
def test_a_read_only_transaction_needs_no_receipt_and_spoils_none(db, script):
    bench = db("postgresql")
    bench.write("scenarios/check.sql", script)
    bench.write("scenarios/s.sql", "insert into t select count(*) from _loadplan.receipts")
    report = bench.run("steps: [{run: check}, {run: s}]")
    assert (report.error, bench.rows()) == (None, [0])


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize(("dialect", "block"), [("postgresql", "receipts.sql"), ("mariadb", "receipts_mariadb.sql")])
def test_a_role_that_may_not_create_the_table(request, db, crash, dialect, block, prepared):
    bench = db(dialect)
    database = bench.url.rpartition("/")[2]
    user = f"loader_{database}"
    role = f"{user}@localhost" if dialect == "mariadb" else user
    bench.query(f"create user {role}", f"grant insert on t to {role}")
    if prepared:
        page = (Path(__file__).parents[2] / "docs/guarantees.md").read_text()
        bench.query(*re.search(rf"-- {block}\n(.*?)```", page, re.DOTALL)[1].replace("loader", role).splitlines())
    bench.reconnect(url=request.getfixturevalue(dialect).url(database, user))
    crash("after target", INSERT)
    if dialect == "postgresql":
        assert ("_loadplan.receipts" in bench.cli("check", "--connect", code=0 if prepared else 2).stderr) != prepared
    step = bench.project.status().step("s")
    assert step.return_code == ("0" if prepared else "UNKNOWN_OUTCOME")
    assert prepared or "cannot create or write" in step.error
    assert (bench.project.restart("p").status, bench.rows()) == ("done", [1] if prepared else [1, 1])


def in_other(bench, *statements):
    path = bench.folder / "other.db"
    with closing(duckdb.connect(path) if bench.dialect == "duckdb" else sqlite3.connect(path)) as other:
        return [other.execute(statement).fetchall() for statement in statements][-1]


@each_moment
@pytest.mark.parametrize(
    ("dialect", "on_connect", "script"),
    [
        ("duckdb", [], "attach 'other.db' as o; insert into o.u values (1)"),
        ("duckdb", [], "attach 'other.db' as o; use o; insert into u values (1)"),
        ("duckdb", [], "attach 'other.db' as o; set search_path = 'main,o.main'; insert into u values (1)"),
        ("duckdb", ["attach 'other.db' as o"], "insert into o.main.u values (1)"),
        ("duckdb", ["attach 'other.db' as o", "use o"], "insert into u values (1)"),
        ("sqlite", [], "attach 'other.db' as o; insert into o.u values (1)"),
        ("sqlite wal", [], "attach 'other.db' as o; insert into o.u values (1)"),
        ("sqlite wal", ["attach 'other.db' as o"], "insert into u values (1)"),
    ],
)
def test_an_attached_file(db, crash, moment, dialect, on_connect, script):
    bench = db(dialect.split()[0], on_connect=on_connect)
    in_other(bench, *["pragma journal_mode = wal"] * ("wal" in dialect), "create table u (n integer)")
    crash(moment, script)
    settles(bench, moment)
    assert in_other(bench, "select n from u") == [(1,)]
    if dialect != "sqlite":  # without a write-ahead log, the files commit as one
        table = RECEIPTS.get(bench.dialect, "_loadplan.receipts")
        assert in_other(bench, f"select outcome from {table}") == [(None,)] * (moment == "before target")


def test_a_duckdb_file_that_is_attached_inside_the_transaction_is_loaded_without_a_receipt(db, crash):
    bench = db("duckdb")
    in_other(bench, "create table u (n integer)")
    crash("after target", "select 1; attach 'other.db' as o; insert into o.u values (1)")
    step = bench.project.status().step("s")
    assert (step.return_code, "attached inside the transaction" in step.error) == ("UNKNOWN_OUTCOME", True)
    assert in_other(bench, "select n from u") == [(1,)]


def test_two_sqlite_files_with_a_write_ahead_log_are_beyond_a_receipt(db, crash):
    bench = db("sqlite")
    in_other(bench, "pragma journal_mode = wal", "create table u (n integer)")
    crash("after target", f"attach 'other.db' as o; insert into o.u values (1); {INSERT}")
    step = bench.project.status().step("s")
    assert (step.return_code, "do not commit as one" in step.error) == ("UNKNOWN_OUTCOME", True)


def test_a_file_that_is_away_at_recovery_is_asked_later(db, crash):
    bench = db("sqlite")
    crash("after target", INSERT)
    away = (bench.folder / "db.sqlite").rename(bench.folder / "away")
    with pytest.raises(RefusedError, match="is not there"):
        bench.project.restart("p")
    away.rename(bench.folder / "db.sqlite")
    assert (bench.project.restart("p").status, bench.rows(), receipts(bench)) == ("done", [1], [])


@each_database
@each_moment
def test_simultaneous_recoveries_and_restarts_make_one_run(db, crash, dialect, moment):
    bench = db(dialect)
    crash(moment, INSERT)
    commands = [Launch(bench.folder, command, "p") for command in ("restart", "status", "restart", "restart")]
    codes = [command.wait() for command in commands]
    assert sorted(codes[:1] + codes[2:]) == [0, 3, 3], [command.output for command in commands]
    assert ([run.status for run in bench.project.runs()], bench.rows()) == (["done", "error"], [1])


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
@each_moment
def test_another_machine_settles_only_against_the_same_file(db, crash, postgresql, monkeypatch, dialect, moment):
    bench = db(dialect)
    bench.configure(f"name: shop\nlease: 1s\nrepository: {postgresql.new_database()}")
    file = bench.folder / bench.url.partition(":///")[2]
    namesake = file.read_bytes()
    crash(moment, INSERT)
    (aside := bench.folder / "aside").mkdir()
    for part in bench.folder.glob(f"{file.name}*"):
        part.rename(aside / part.name)
    file.write_bytes(namesake)
    monkeypatch.setenv("LOADPLAN_AGENT", "other")
    until(lambda: bench.project.status().status == "error")
    with pytest.raises(RefusedError, match="may be another file"):
        bench.project.restart("p")
    for part in aside.iterdir():  # as for a container with a new name and the old volume
        part.replace(bench.folder / part.name)
    assert (bench.project.restart("p").status, bench.rows()) == ("done", [1])
