"""The loser of a write conflict runs again, where that doubles nothing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.workbench import until

from loadplan.databases.base import DatabaseError, Impatient
from loadplan.databases.pool import adapter
from loadplan.model.topology import Connection

# A sequence does not roll back, so it counts the attempts.
LOSE = {
    "postgresql": """
        create sequence attempts;
        create function lose(times int, code text default '40001') returns int language plpgsql as $$ begin
            if nextval('attempts') <= times then raise 'lost' using errcode = code; end if;
            return 2;
        end $$
    """,
    "mariadb": """
        create function lose(times int, code int) returns int begin
            if nextval(attempts) <= times then signal sqlstate '40001' set mysql_errno = code; end if;
            return 2;
        end
    """,
}


@pytest.fixture
def losing(on):
    def make(dialect="postgresql"):
        bench = on(dialect)
        bench.query("create table t (n int)", *["create sequence attempts"] * (dialect == "mariadb"), LOSE[dialect])
        return bench

    return make


def rows(bench):
    return bench.column("select n from t order by n")


def through_alchemy(bench):
    return bench.url.replace("postgresql:", "postgresql+psycopg:") + "?adapter=sqlalchemy"


@pytest.mark.parametrize("alchemy", [False, True])
def test_a_transaction_that_cannot_be_serialized_runs_again(losing, alchemy):
    bench = losing()
    bench.query("create table c as select 0 as n")
    bench.query(f"alter database {bench.url.rpartition('/')[2]} set default_transaction_isolation = 'repeatable read'")
    with ThreadPoolExecutor() as threads, bench.connect() as rival:
        rival.execute("begin; update c set n = n + 1")
        db = through_alchemy(bench) if alchemy else None
        run = threads.submit(bench.script, "insert into t values (1); update c set n = n + 1", db=db)
        until(lambda: bench.query("select 1 from pg_locks where not granted"))
        rival.execute("commit")
    assert (run.result().status, rows(bench), bench.column("select n from c")) == ("done", [1], [2])


@pytest.mark.parametrize(
    "script",
    [
        "insert into t values (1); insert into t values (lose(2))",
        "insert into t values (1); insert into t values (lose(1, '40P01'))",
        "insert into t values (1); commit; insert into t values (lose(1)); commit",
        "insert into t values (1); prepare q as insert into t values (lose(1)); execute q",
        "insert into t values (1); commit; begin; prepare q as insert into t values (lose(1)); execute q; commit",
        "-- loadplan: {transaction: false}\nwith a as (insert into t values (1)) insert into t values (lose(1))",
    ],
)
def test_each_row_arrives_once(losing, script):
    bench = losing()
    report = bench.script(script)
    assert (report.status, rows(bench)) == ("done", [1, 2])


def test_a_conflict_at_commit_runs_again(losing):
    bench = losing()
    bench.query("""
        create function late() returns trigger language plpgsql as $$ begin perform lose(2); return null; end $$;
        create constraint trigger late after insert on t initially deferred for each row execute function late()
    """)
    assert (bench.script("insert into t values (1)").status, rows(bench)) == ("done", [1])


def test_a_program_that_has_run_is_not_run_again(losing):
    bench = losing()
    report = bench.script("\\copy (select 1) to program 'cat >> trace'\ninsert into t values (lose(1))")
    assert "It was not run again: a rollback does not undo what the COPY at scenarios/s.sql:1" in report.error
    assert (bench.lines(), rows(bench)) == (["1"], [])


def test_a_block_that_has_committed_is_not_run_again(losing):
    bench = losing()
    report = bench.script("do $$ begin insert into t values (1); commit; perform lose(1); end $$")
    assert (report.status, rows(bench)) == ("error", [1])


def test_a_half_built_index_is_not_taken_for_a_whole_one(losing):
    bench = losing()
    bench.query("insert into t values (1); alter function lose immutable")
    report = bench.script("create unique index concurrently if not exists i on t (lose(n))")
    assert "It was not run again" in report.error


@pytest.mark.parametrize("code", [1213, 1020])
def test_what_a_rollback_leaves_in_the_session_does_not_reach_the_next_attempt(losing, code):
    bench = losing("mariadb")
    report = bench.script(f"""
        set @n = 0;
        insert into t values (@n := @n + 1);
        create temporary table mine (n int);
        insert into t values (lose(1, {code}))
    """)
    assert (report.status, rows(bench)) == ("done", [1, 2])


def duckdb_in(folder):
    path = str(folder / "db.duckdb")
    return closing(adapter("duckdb")(Connection("db", "duckdb", f"duckdb:///{path}", path=path)))


@pytest.mark.parametrize("rival_commits_first", [False, True])
def test_an_upsert_that_loses_its_key_on_duckdb_is_a_conflict(tmp_path, rival_commits_first):
    upsert = "insert into t values (1) on conflict do nothing"
    with duckdb_in(tmp_path) as database, database.client(Impatient()) as own, database.client(Impatient()) as rival:
        own.command("create table t (n int primary key)")
        own.command("begin; from t")
        rival.command(f"begin; {upsert}")
        first, second = (lambda: rival.commit(), lambda: own.command(upsert))[:: 1 if rival_commits_first else -1]

        def race():
            first()
            second()
            own.commit()

        with pytest.raises(DatabaseError) as caught:
            race()
    assert caught.value.conflict


def test_a_real_duplicate_on_duckdb_fails_at_once(on):
    bench = on("duckdb")
    bench.query("create table t (n int primary key)")
    assert bench.script("insert into t values (1); insert into t values (1)").status == "error"
    assert "run again" not in bench.project.logs()[0].output


def test_a_second_attempt_on_duckdb_starts_in_the_first_ones_schema(on):
    """The first fails at its receipt, since the text does not show that the attached database is written."""
    bench = on("duckdb")
    bench.query(
        "attach '{}' as o; create schema o.b".format(bench.folder / "o.db"),
        "create table o.t (n int)",
        "create table o.b.t (n int)",
    )
    bench.write(
        "loadplan.yaml", f"connections: {{db: {{url: '{bench.url}', on_connect: [attach 'o.db' as o, use o]}}}}"
    )
    report = bench.script("insert into t values (1); set schema = 'b'; insert into t values (2)")
    assert (report.status, "to run again" in bench.project.logs()[0].output) == ("done", True)
    both = "select (select list(n) from o.main.t), (select list(n) from o.b.t)"
    assert bench.query(f"attach '{bench.folder}/o.db' as o", both) == [([1], [2])]
