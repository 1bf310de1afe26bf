"""Loads that keep no value, when the repository and the database disagree about what has been loaded."""

import shutil
from contextlib import closing
from signal import SIGKILL

import pytest
from support.increments import choose, edit, refusal
from support.launcher import Launch

from loadplan import Project, RefusedError

PLAN = """
steps:
  - {name: a, sql: insert into target values (1)}
  - {name: check, shell: test ! -e broken}
  - {name: b, sql: insert into target values (2)}
"""
DAILY = """
steps:
  - {name: load, sql: "insert into target values (${load_date:%d})"}
  - {name: check, shell: test ! -e "broken $load_date"}
""".replace("${load_date:%d}", "cast(substr(cast(${load_date} as char(10)), 9) as decimal)")


def prepared(bench, plan=PLAN):
    bench.query("create table target (n int)")
    bench.plan(plan)
    return bench


@pytest.fixture
def load(on):
    return prepared(on("sqlite"))


def rows(bench):
    return bench.column("select n from target order by n")


def fail(bench, **options):
    broken = bench.write("broken", "")
    assert bench.run(**options).status == "error"
    broken.unlink()


def lose_repository(bench):
    shutil.rmtree(bench.folder / ".loadplan")


def back_up(bench):
    bench.query("drop table if exists backup", "drop table if exists backup_marks")
    bench.query("create table backup as select * from target")
    bench.query(f"create table backup_marks as select * from {marks(bench)}")


def restore(bench):
    for table, backup in (("target", "backup"), (marks(bench), "backup_marks")):
        bench.query(f"delete from {table}", f"insert into {table} select * from {backup}")


def marks(bench):
    return "_loadplan_receipts" if bench.dialect in ("sqlite", "mariadb") else "_loadplan.receipts"


# The repository does not know the load


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql", "mariadb"])
def test_a_lost_repository_does_not_repeat_a_finished_append(on, dialect):
    bench = prepared(on(dialect))
    fail(bench)
    lose_repository(bench)
    message = refusal(bench)
    assert "run 1 of instance 1 of p" in message
    assert "loadplan run p --fresh" in message
    bench.query("delete from target")
    assert (bench.run(fresh=True).status, rows(bench)) == ("done", [1, 2])
    assert (bench.run().status, rows(bench)) == ("done", [1, 1, 2, 2])


def test_the_receipts_of_a_killed_run_tell_the_same(load):
    assert Launch(load.folder, "run", "p", trap=("after target", SIGKILL)).wait() != 0
    lose_repository(load)
    assert ("running or cut off" in refusal(load), rows(load)) == (True, [1])


def test_a_restored_repository_does_not_repeat_the_work_of_a_later_run(load):
    load.plan(PLAN + "  - {name: last, shell: test -e approved}\n")
    fail(load)
    shutil.copytree(load.folder / ".loadplan", load.folder / ".backup")
    assert load.project.restart(1).status == "error"
    lose_repository(load)
    (load.folder / ".backup").rename(load.folder / ".loadplan")
    with pytest.raises(RefusedError, match="b could load the same rows twice"):
        load.project.restart(1)
    load.project.abandon(1)
    assert ("b could load" in refusal(load), rows(load)) == (True, [1, 2])


@pytest.mark.parametrize("way", ["restart", "fresh"])
def test_a_second_repository_in_the_folder_of_scripts(load, way):
    (load.folder / "loadplan.yaml").unlink()
    load.write("sql/1_a.sql", "insert into target values (1)")
    load.write("sql/2_b.sql", "insert into target select * from late")
    url, inner = f"sqlite:///{load.folder}/db.sqlite", load.folder / "sql"
    load.cli("run", "sql", "--db", url, code=1)
    load.query("create table late as select 2")
    assert str(load.folder) + ")" in load.cli("run", ".", "--db", url, cwd=inner, code=3).stderr
    if way == "restart":
        assert load.project.restart(1).status == "done"
    else:
        load.query("delete from target")
        load.cli("run", ".", "--db", url, "--fresh", cwd=inner)
        with pytest.raises(RefusedError, match="passed over"):
            load.project.restart(1)
    assert rows(load) == [1, 2]


def test_projects_that_load_different_things_do_not_hold_each_other_back(load, tmp_path):
    plan = """
        variables: {table: {}, region: {independent: true}}
        steps:
          - {name: tables, sql: create table if not exists other (n int)}
          - {name: process, shell: "true", connection: db}
          - {name: load, sql: "insert into ${table:name} values (1)"}
          - {name: check, shell: test ! -e broken}
    """
    load.plan(plan)
    fail(load, variables={"table": "target", "region": "EU"})
    other = tmp_path / "other"
    shutil.copytree(load.folder / "plans", other / "plans")
    (other / "loadplan.yaml").write_text(f"name: other\nconnections: {{db: 'sqlite:///{load.folder}/db.sqlite'}}")
    for table, region in (("other", "EU"), ("target", "US")):
        assert Project(other).run("p", variables={"table": table, "region": region}).status == "done"
    with pytest.raises(RefusedError, match="load could load"):
        Project(other).run("p", variables={"table": "target", "region": "EU"})
    assert (load.project.restart(1).status, rows(load)) == ("done", [1, 1])


@pytest.mark.parametrize(
    "change",
    [
        ("steps:\n", "steps:\n  - {name: clear, sql: delete from target}\n"),
        ("values (1)", "select 1 where not exists (select 1 from target where n = 1)"),
        ("steps:\n  - {name: a, sql: insert", "steps:\n  - {name: a, sql: delete from target; insert"),
    ],
)
def test_a_load_that_is_safe_to_repeat_needs_no_repository(load, change):
    edit(load, "plans/p.yaml", *change)
    fail(load)
    lose_repository(load)
    assert (load.run().status, rows(load)) == ("done", [1, 2])


@pytest.mark.parametrize("end", ["restarted", "warning", "abandoned"])
def test_a_closed_instance_holds_nothing_back_once_it_is_forgotten(load, end):
    if end == "warning":
        load.plan(PLAN + "  - {name: optional, shell: 'false', on_error: ignore}\n")
    fail(load)
    if end == "abandoned":
        load.project.abandon(1)
        load.query("delete from target")
        load.run()
    else:
        load.project.restart(1)
    lose_repository(load)
    load.run()
    assert rows(load) == [1, 1, 2, 2]


@pytest.mark.parametrize("moment", ["before target", "after target"])
def test_a_kill_after_the_last_step_raises_no_false_alarm(load, moment):
    assert Launch(load.folder, "run", "p", trap=((moment, 3), SIGKILL)).wait() != 0
    assert load.project.status(1).status == "done"
    assert (load.run().status, rows(load)) == ("done", [1, 1, 2, 2])


def test_a_run_that_cannot_read_the_marks_for_a_lock_does_not_begin(on, monkeypatch):
    bench = prepared(on("postgresql"))
    bench.run()
    monkeypatch.setattr("loadplan.databases.marks.TIMEOUT_SECONDS", 0.2)
    with closing(bench.connect()) as rival:
        rival.execute("begin; lock table _loadplan.receipts")
        assert "cannot tell whether" in refusal(bench)


# The database has gone back in time


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize("taken", ["after a failure", "during a run"])
def test_a_backup_from_the_middle_of_a_load_does_not_get_its_rows_again(load, taken, is_edited):
    load.write("scenarios/a.sql", "insert into target values (1)")
    edit(load, "plans/p.yaml", "sql: insert into target values (1)", "run: a")
    edit(load, "plans/p.yaml", "test ! -e broken", "cp -n db.sqlite backup.db; test ! -e broken")
    if taken == "after a failure":
        fail(load)
        shutil.copy(load.folder / "db.sqlite", load.folder / "backup.db")
        load.project.restart(1)
    else:
        load.run()
    shutil.copy(load.folder / "backup.db", load.folder / "db.sqlite")
    if is_edited:
        load.write("scenarios/a.sql", "insert into target (n) values (1)")
    message = refusal(load)
    assert "holds only a part of instance 1 of p" in message
    load.query("delete from target")
    assert (load.run(fresh=True).status, rows(load)) == ("done", [1, 2])


def backfill(bench, last=3):
    return bench.project.backfill("p", "2020-01-01", f"2020-01-0{last}")


@pytest.mark.parametrize(("dialect", "is_purged"), [("sqlite", True), ("duckdb", False), ("postgresql", False)])
def test_a_backfill_loads_the_dates_that_a_restore_has_undone(on, dialect, is_purged):
    bench = prepared(on(dialect), DAILY)
    backfill(bench, 1)
    back_up(bench)
    backfill(bench, 8 if is_purged else 3)
    if is_purged:
        bench.project.purge(days=0)
        assert 2 not in [run.instance for run in bench.project.runs()]
    restore(bench)
    bench.run(variables={"load_date": "2020-01-09"}, fresh=True)
    for _ in range(2):
        assert (backfill(bench).backfill.state, rows(bench)) == ("done", [1, 2, 3, 9])
    assert bench.column(f"select count(*) from {marks(bench)}") == [4]  # one for the plan, and three for its step


def test_a_backfill_that_continues_goes_back_to_the_lost_dates(load):
    load.plan("\n".join(DAILY.splitlines()[i] for i in (1, 3, 2)))
    backfill(load, 1)
    back_up(load)
    broken = load.write("broken 2020-01-03", "")
    assert backfill(load).backfill.state == "error"
    broken.unlink()
    restore(load)
    assert (load.project.restart(3).backfill.state, rows(load)) == ("done", [1, 2, 3])


def restore_repository(bench):
    lose_repository(bench)
    (bench.folder / ".backup").rename(bench.folder / ".loadplan")


@pytest.mark.parametrize(("dialect", "is_restored"), [("sqlite", True), ("duckdb", False), ("postgresql", False)])
def test_a_backfill_passes_over_the_dates_that_only_the_database_knows(on, dialect, is_restored):
    bench = prepared(on(dialect), DAILY)
    backfill(bench, 1)
    shutil.copytree(bench.folder / ".loadplan", bench.folder / ".backup")
    bench.run(variables={"load_date": "2020-01-02"})
    restore_repository(bench) if is_restored else lose_repository(bench)
    report = backfill(bench)
    assert (rows(bench), [day.action for day in report.days]) == ([1, 2, 3], ["skip", "skip", "run"])
    assert (report.backfill.state, report.backfill.loaded) == ("done", 3)


def test_the_mark_of_a_date_says_that_a_loader_was_missed(load):
    load.plan(DAILY + "  - {name: extra, sql: insert into target select * from late, on_error: ignore}\n")
    backfill(load, 1)
    load.query("create table late (n int)")
    lose_repository(load)
    assert (backfill(load, 2).backfill.state, rows(load)) == ("incomplete", [1, 2])
    load.query("delete from target where n = 1")
    load.run(variables={"load_date": "2020-01-01"})
    lose_repository(load)
    assert (backfill(load, 2).backfill.state, rows(load)) == ("done", [1, 2])


def test_a_backfill_does_not_restart_an_instance_that_has_succeeded_since_the_repositorys_backup(load):
    load.plan(DAILY.replace("steps:\n", "steps:\n  - {name: gate, sql: select * from late}\n"))
    assert load.run(variables={"load_date": "2020-01-01"}).status == "error"
    shutil.copytree(load.folder / ".loadplan", load.folder / ".backup")
    load.query("create table late (n int)")
    load.project.restart(1)
    restore_repository(load)
    with pytest.raises(RefusedError, match="same rows twice") as caught:
        backfill(load, 2)
    choose(load, str(caught.value), "then run the backfill again")
    backfill(load, 2)
    assert rows(load) == [1, 2]


def test_a_backfill_asks_when_only_some_databases_have_the_mark(load):
    load.write("loadplan.yaml", "connections: {db: 'sqlite:///db.sqlite', other: 'sqlite:///other.db'}")
    load.plan(DAILY + "  - {name: copy, sql: create table if not exists t as select 1, connection: other}\n")
    backfill(load, 1)
    lose_repository(load)
    (load.folder / "other.db").unlink()
    with pytest.raises(RefusedError, match="other has none"):
        backfill(load, 1)
    assert rows(load) == [1]


def test_a_backfill_asks_when_the_marks_are_gone(load):
    load.plan(DAILY)
    backfill(load, 2)
    load.query("delete from _loadplan_receipts")
    load.run(variables={"load_date": "2020-01-09"})
    with pytest.raises(RefusedError, match="has no mark") as caught:
        backfill(load, 1)
    assert rows(load) == [1, 2, 9]
    load.query("delete from target where n = 1")
    choose(load, str(caught.value), "if no database has them")
    assert (backfill(load, 1).backfill.state, rows(load)) == ("done", [1, 2, 9])
