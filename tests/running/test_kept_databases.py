"""Instances and kept values go with the data: through copies, backups, fail-overs and lost repositories."""

import shutil
import sqlite3
from contextlib import closing
from itertools import count
from signal import SIGKILL

import pytest
from support.increments import PLAN, arrive, at, choose, edit, is_exact, night, prepared, refusal
from support.launcher import Launch
from support.workbench import gate, until

from loadplan import RefusedError

TWO_STEPS = """
steps:
  - {name: a, sql: insert into target values (1)}
  - {name: check, shell: test ! -e broken}
  - {name: b, sql: insert into target select n + 1 from target}
"""


@pytest.fixture
def load(on):
    return prepared(on("sqlite"))


def copy(bench, name="copy"):
    """The URL of a copy of its database."""
    if bench.dialect == "postgresql":
        server, _, own = bench.url.rpartition("/")
        with at(bench, f"{server}/postgres"):
            bench.query(f"create database {own}_{name} template {own}")
        return f"{bench.url}_{name}"
    shutil.copy(bench.folder / bench.url.partition(":///")[2], bench.folder / f"{name}.db")
    return f"{bench.dialect}:///{name}.db"


def restore(bench, name="copy"):
    shutil.copy(bench.folder / f"{name}.db", bench.folder / "db.sqlite")


def values(bench):
    return [(each.db is not None, each.value) for each in bench.project.variables()]


def fail(bench):
    broken = bench.write("broken", "")
    assert bench.run().status == "error"
    broken.unlink()


def test_a_copy_goes_on_from_its_own_data_and_moves_nothing_else(warehouse):
    bench = prepared(warehouse)
    bench.run()
    arrive(bench)
    url = copy(bench)
    night(bench)
    with at(bench, url):
        for _ in range(3):
            night(bench, db=url)
        assert is_exact(bench)
    assert values(bench) == [(False, "3"), (True, "5")]
    night(bench)
    assert is_exact(bench)


def test_the_own_database_under_another_address_stays_right(on):
    bench = prepared(on("postgresql"))
    bench.run()
    night(bench, db=f"{bench.url}?options=-cwork_mem%3D8MB")
    night(bench)
    assert is_exact(bench)


def test_a_fail_over_goes_on_also_with_an_unfinished_instance(warehouse):
    bench = prepared(warehouse)
    bench.run()
    arrive(bench)
    fail(bench)
    bench.use(copy(bench))
    assert "loadplan restart 2" in refusal(bench)
    assert bench.project.restart(2).status == "done"
    night(bench)
    assert (is_exact(bench), values(bench)) == (True, [(False, "3")])


def test_a_restored_backup_goes_on_from_its_own_watermark(load):
    load.run()
    arrive(load)
    copy(load)
    night(load)
    restore(load)
    assert "takes the value 1 from the mark" in "".join(load.project.preview_run("p").notes)
    assert "The repository had 3" in load.cli("run", "p").stdout
    assert is_exact(load)


def test_a_copy_from_the_middle_of_a_load_is_a_question(load):
    load.run()
    arrive(load)
    fail(load)
    url = copy(load)
    load.project.restart(2)
    message = refusal(load, db=url)
    assert "instance 2 had not finished" in message
    load.cli("variables", "set", "loaded_to=<value>", "--db", url, code=2)
    assert "loaded_to=1" not in message
    choose(load, message, "all that instance 2 loaded")
    with at(load, url):
        night(load, db=url)
        assert is_exact(load)


def test_a_copy_from_before_the_loader_of_a_failed_instance_goes_on(load):
    load.run()
    arrive(load)
    first = (
        "steps:\n  - {name: first, sql: create table if not exists t (n)}\n  - {name: check, shell: test ! -e broken}\n"
    )
    edit(load, "plans/p.yaml", "steps:\n", first)
    fail(load)
    with at(load, copy(load)):
        night(load, db=load.url)
        assert is_exact(load)


@pytest.mark.parametrize("moment", ["before target", "after target"])
@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_a_fail_over_settles_the_step_that_was_cut_off(on, dialect, moment):
    bench = prepared(on(dialect))
    bench.plan(PLAN.replace("refresh: [newest]\n", "set: {newest: 1}\n"))
    launch = Launch(bench.folder, "run", "p", trap=((moment, 2), SIGKILL))  # the first commit there is the mark's
    assert launch.wait() != 0
    bench.use(copy(bench))
    (bench.folder / "db.sqlite").unlink(missing_ok=True)
    assert bench.project.status().step("load").return_code == ("0" if moment == "after target" else "LOST")
    assert (bench.project.restart(1).status, is_exact(bench)) == ("done", True)


def test_a_loader_does_not_run_apart_from_its_watermark(load):
    load.configure("variables: {loaded_to: {type: number, default: 0, keep: latest}}")
    load.write("scenarios/load.sql", "insert into target select n from source where n > ${loaded_to}")
    load.write("scenarios/report.sql", "drop table if exists t; create table t as select ${loaded_to} as n")
    load.plan("""
        variables: {newest: {type: number, refresh: select max(n) from target}}
        steps:
          - run: load
          - run: report
          - {name: advance, refresh: [newest], serial: [{set: {loaded_to: "${newest}"}, serial: []}]}
    """)
    choose(load, refusal(load, "load"), "and move it")
    assert (load.project.run("report").status, load.column("select n from t"), is_exact(load)) == ("done", [1], True)


def test_an_empty_database_never_gets_the_watermark(load):
    load.run()
    with at(load, "sqlite:///empty.db"):
        prepared(load)
        night(load, db=load.url)
        assert is_exact(load)
    (load.folder / "db.sqlite").unlink()
    choose(prepared(load), refusal(load), "none of the rows")
    night(load)
    assert is_exact(load)


def test_deleted_marks_are_a_question(load):
    load.run()
    load.query("delete from _loadplan_receipts")
    choose(load, refusal(load), "up to 1")
    night(load)
    assert is_exact(load)


@pytest.mark.parametrize("loss", ["deleted", "restored"])
def test_a_repository_that_is_behind_takes_the_databases_value(load, loss):
    load.run()
    shutil.copytree(load.folder / ".loadplan", load.folder / ".backup")
    night(load)
    shutil.rmtree(load.folder / ".loadplan")
    if loss == "restored":
        (load.folder / ".backup").rename(load.folder / ".loadplan")
    night(load)
    assert is_exact(load)


def test_a_lost_repository_with_an_unfinished_instance_is_a_question(load):
    fail(load)
    shutil.rmtree(load.folder / ".loadplan")
    assert "fill in" in refusal(load)


def test_a_restored_repository_does_not_restart_what_has_been_finished(load):
    fail(load)
    shutil.copytree(load.folder / ".loadplan", load.folder / ".backup")
    load.project.restart(1)
    night(load)
    shutil.rmtree(load.folder / ".loadplan")
    (load.folder / ".backup").rename(load.folder / ".loadplan")
    with pytest.raises(RefusedError, match="loadplan abandon 1"):
        load.project.restart(1)
    load.project.abandon(1)
    night(load)
    assert is_exact(load)


@pytest.mark.parametrize("how", ["deleted", "moved over", "copied over"])
def test_a_run_whose_repository_is_replaced_does_not_end_green(load, how):
    load.run()
    file, backup = load.folder / ".loadplan/repository.db", load.folder / "backup.db"
    shutil.copy(file, backup)
    night(load)
    arrive(load)
    edit(load, "plans/p.yaml", "test ! -e broken", gate("go"))
    runner = load.start("run", "p")
    load.reach("go")
    if how == "deleted":
        shutil.rmtree(file.parent)
    else:
        (shutil.move if how == "moved over" else shutil.copy)(backup, file)
    load.write("go", "")
    assert ("repository" in runner.communicate()[1], runner.returncode != 0) == (True, True)
    shutil.rmtree(file.parent, ignore_errors=True)
    night(load)
    assert is_exact(load)


def test_a_kill_at_any_commit_raises_no_false_alarm(load):
    load.plan(PLAN.replace('shell: "test ! -e broken"', "sql: select 1"))
    load.run()
    for point in count(1):
        arrive(load)
        if Launch(load.folder, "run", "p", trap=(point, SIGKILL)).wait() == 0:
            break
        if (last := load.project.status()).status == "error":
            assert load.project.restart(last.instance).status == "done"
        else:
            assert load.run().status == "done"
        assert is_exact(load), point
    assert point > 20


def test_a_replica_that_lacks_the_last_load_is_a_question(load):
    """The run's last mark never got there either."""
    load.plan(PLAN.replace("steps:\n", "steps:\n  - {name: replicate, shell: cp db.sqlite copy.db}\n"))
    load.run()
    night(load)
    load.use("sqlite:///copy.db")
    assert "instance 2 had not finished" in refusal(load)


def test_two_databases_must_agree(load):
    load.write("loadplan.yaml", "connections: {db: 'sqlite:///db.sqlite', mart: 'sqlite:///mart.db'}")
    edit(load, "plans/p.yaml", 'shell: "test ! -e broken"', "connection: mart, sql: 'create table if not exists t (n)'")
    load.run()
    copy(load)
    night(load)
    restore(load)
    choose(load, refusal(load), "only those up to 1")
    night(load)
    assert is_exact(load)


def test_a_trial_does_not_load_a_second_real_database(load):
    load.write("loadplan.yaml", "connections: {db: 'sqlite:///db.sqlite', mart: 'sqlite:///mart.db'}")
    second = "connection: mart, sql: 'create table if not exists t as select ${loaded_to}'"
    edit(load, "plans/p.yaml", 'shell: "test ! -e broken"', second)
    load.run()
    assert "mart would load 'mart'" in refusal(load, db=copy(load))


def test_without_receipts_the_address_decides(load):
    settings = "connections: {db: {url: 'sqlite:///%s', receipts: false}}"
    load.write("loadplan.yaml", settings % "db.sqlite")
    load.run()
    night(load)
    load.url = copy(load)
    assert "no mark that tells" in refusal(load, db=load.url)
    load.write("loadplan.yaml", settings % "copy.db")
    choose(load, refusal(load), "up to 2")
    night(load)
    assert (is_exact(load), load.column("select name from sqlite_master")) == (True, ["source", "target"])


@pytest.mark.parametrize("dialect", ["postgresql", "mariadb"])
def test_the_rights_of_the_manual_are_enough_also_for_a_long_value(on, dialect):
    bench = prepared(on(dialect))
    user, columns = f"keeper_{bench.url.rpartition('/')[2]}", "(token varchar(100) primary key, outcome varchar(1000))"
    table = "_loadplan.receipts" if dialect == "postgresql" else "_loadplan_receipts"
    bench.query(f"create user {user}" if dialect == "postgresql" else f"create user {user}@localhost")
    grantee = user if dialect == "postgresql" else f"{user}@localhost"
    if dialect == "postgresql":
        bench.query("create schema _loadplan", f"grant usage on schema _loadplan to {user}")
    bench.query(f"create table {table} {columns}")
    bench.query(*(f"grant select, insert, delete on {each} to {grantee}" for each in (table, "source", "target")))
    url = bench.url.replace("postgres@", f"{user}@").replace("root@", f"{user}@")
    bench.write("loadplan.yaml", f"connections: {{db: '{url}'}}\nvariables: {{note: {{keep: latest}}, text: {{}}}}")
    edit(bench, "plans/p.yaml", "set: {loaded_to", 'set: {note: "${text}", loaded_to')
    text = "é'\\%s " * 500
    bench.run(variables={"text": text})
    shutil.rmtree(bench.folder / ".loadplan")
    arrive(bench)
    assert (bench.run(variables={"text": ""}).variables["note"], is_exact(bench)) == (text, True)


def test_a_source_that_is_only_read_gets_no_mark(load):
    load.write("loadplan.yaml", "connections: {source: 'sqlite:///source.db', db: 'sqlite:///db.sqlite'}")
    with at(load, "sqlite:///source.db"):
        load.query("create table source as select 1 as n")
        edit(load, "plans/p.yaml", "name: load,", "name: load, connection: db,")
        assert load.run().status == "done"
        assert load.column("select name from sqlite_master") == ["source"]


def test_runs_that_share_a_value_never_overlap(load):
    shared = PLAN.replace("  loaded_to: {type: number, default: 0, keep: latest}\n", "") + "concurrency: allow\n"
    load.configure("variables: {loaded_to: {type: number, default: 0, keep: latest}}")
    load.plan(shared.replace("test ! -e broken", gate("go")))
    load.plan(shared, "q")
    runners = [load.start("run", "p")]
    load.reach("go")
    runners.append(load.start("run", "q"))
    until(lambda: len(load.project.runs()) == 2)
    assert "both use the kept value loadplan.yaml:loaded_to" in load.project.status(2).reason
    with pytest.raises(RefusedError, match="instance 1 of p is using that value"):
        load.project.reset_variable("loaded_to")
    load.write("go", "")
    assert ([runner.wait() for runner in runners], is_exact(load)) == ([0, 0], True)


# Restarts of plans that keep no value


@pytest.mark.parametrize("end", ["failed", "killed"])
def test_a_restart_needs_the_database_that_has_the_finished_steps(on, end):
    bench = prepared(on("sqlite"), TWO_STEPS)
    copy(bench, "before")
    if end == "failed":
        fail(bench)
    else:
        assert Launch(bench.folder, "run", "p", trap=("after target", SIGKILL)).wait() != 0
        assert bench.project.status().step("a").status == "done"
    url = copy(bench, "after")
    restore(bench, "before")
    with pytest.raises(RefusedError, match="has no trace of"):
        bench.project.restart(1)
    with pytest.raises(RefusedError, match="--db names another"):
        bench.project.restart(1, db=url)
    bench.use(url)
    assert bench.project.restart(1).status == "done"
    left = bench.column("select substr(token, 1, 5) from _loadplan_receipts")
    assert (bench.column("select n from target"), left) == ([1, 2], ["dates"])


def test_a_wrong_url_can_be_fixed_before_any_work_was_done_there(on):
    bench = prepared(
        on("sqlite"), "steps: [{name: fetch, shell: 'true'}, {name: a, sql: insert into target values (1)}]"
    )
    bench.use("sqlite:///typo.db")
    assert bench.run().status == "error"
    bench.use("sqlite:///db.sqlite")
    assert (bench.project.restart(1).status, bench.column("select n from target")) == ("done", [1])


def test_a_value_of_format_1_that_a_trial_stored_is_a_question(load):
    load.run()
    load.query("delete from _loadplan_receipts")
    url = copy(load)
    load.project.set_variable("loaded_to", 1, db=url)
    with at(load, url):
        night(load, db=url)
        load.query("delete from _loadplan_receipts")
    with closing(sqlite3.connect(load.folder / ".loadplan/repository.db")) as repository:
        repository.executescript(
            "delete from lp_value_tracking; delete from lp_values where db = ''; update lp_values set db = ''"
        )
    with at(load, url):
        night(load, db=url)
        assert is_exact(load)
    assert "was stored by a run with --db" in refusal(load)
