"""A repository that is crowded, away or full."""

import resource
import shutil
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from support.workbench import Workbench, gate, is_alive, until

from loadplan.repository.postgresql import PostgresqlStore


def test_chatty_steps_readers_and_a_purge_meet_no_lock_error(bench):
    chatter = 'until [ -e go ]; do seq 200; sleep 0.05; done; echo "end $n"'
    bench.plan(f"steps: [{{name: s, shell: '{chatter}', for_each: {{n: {list(range(32))}}}}}]")
    bench.plan("steps: [{name: a, shell: seq 100}]", "old")
    runner = bench.start("run", "p", "--jobs", "32", stdout=None)
    bench.wait_for("s[31]")

    def repeat(*commands):
        for _ in range(4):
            for words in commands:
                assert bench.cli(*words).stderr == ""

    with ThreadPoolExecutor(5) as threads:
        reads = [("status", "p"), ("logs", "p", "s[3]"), ("runs",), ("sql", "select * from v_steps")]
        jobs = [threads.submit(repeat, words) for words in reads]
        jobs.append(threads.submit(repeat, ("run", "old"), ("run", "old"), ("purge", "--days", "0")))
    bench.write("go", "")
    assert [job.exception() for job in jobs] == [None] * 5
    assert (runner.wait(), runner.stderr.read()) == (0, "")
    assert all(session.output.endswith(f"end {n}\n") for n, session in enumerate(bench.project.logs("p")))
    assert len(bench.project.runs("old")) == 5


def test_a_full_disk_is_a_clear_error_and_a_restart_doubles_nothing(on):
    bench = on("postgresql")
    bench.query("create table t (n int)")
    work = "insert into t values ({}); select repeat('x', 9000)"
    bench.plan("steps:\n" + "".join(f'  - {{name: s{n}, sql: "{work.format(n)}"}}\n' for n in range(60)))
    runner = bench.start("run", "p", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (800_000,) * 2))
    assert "If its disk is full" in runner.communicate()[1]
    assert 0 < bench.column("select count(*) from t")[0] < 60
    assert bench.project.restart(1).status == "done"
    assert bench.column("select n from t order by n") == list(range(60))


@pytest.fixture
def served(bench, postgresql):
    bench.use(postgresql.new_database())
    bench.write("loadplan.yaml", f"name: shop\nrepository: {bench.url}")
    first = f'{{name: a, shell: "echo $$ > pid; {gate("go")}; echo a >> trace"}}'
    bench.plan(f"steps: [{first}, {{name: b, shell: echo b >> trace}}]")
    return bench


def shut_out(bench, postgresql, shut):
    name = bench.url.rpartition("/")[2]
    with psycopg.connect(postgresql.url(), autocommit=True) as admin:
        admin.execute(f"alter database {name} allow_connections {not shut}")
        admin.execute("select pg_terminate_backend(pid) from pg_stat_activity where datname = %s and %s", [name, shut])


def paused_runner(served, postgresql):
    runner = served.start("run", "p")
    served.reach("go")
    shut_out(served, postgresql, True)
    assert any("Paused until the repository is back" in line for line in runner.stdout)
    return runner


def test_an_outage_pauses_the_run(served, postgresql):
    runner = paused_runner(served, postgresql)
    served.write("go", "")
    until(lambda: not is_alive(served.lines("pid")[0]))
    assert "cannot use the repository" in served.cli("status", code=1).stderr
    assert served.lines() == ["a"]
    shut_out(served, postgresql, False)
    assert (runner.wait(), served.lines(), served.project.status().status) == (0, ["a", "b"], "done")


def test_an_immediate_stop_gets_out_of_an_outage(served, postgresql):
    runner = paused_runner(served, postgresql)
    runner.terminate()
    assert runner.wait() == 1
    assert not is_alive(served.lines("pid")[0])
    shut_out(served, postgresql, False)
    assert served.project.status().return_code == "LOST"


@pytest.mark.parametrize("lands", [True, False])
def test_a_commit_whose_answer_is_lost_is_made_exactly_once(served, monkeypatch, lands):
    served.write("go", "")
    commit, calls = PostgresqlStore._commit, []

    def unreliable(store):
        calls.append(store)
        if len(calls) <= 2 or len(calls) % 2 == 0:  # the first two make the tables and register the run
            return commit(store)
        if lands:
            commit(store)
        store.driver.close()
        raise psycopg.OperationalError("the connection was lost")

    monkeypatch.setattr(PostgresqlStore, "_commit", unreliable)
    assert served.run().status == "done"
    monkeypatch.undo()
    assert served.lines() == served.column("select step from v_sessions order by session_id") == ["a", "b"]
    assert len(calls) > 6


def test_another_machine_goes_by_the_lease(served):
    served.write("loadplan.yaml", f"name: shop\nrepository: {served.url}\nlease: 30s")
    runner = served.start("run", "p", env={"LOADPLAN_AGENT": "far"})
    served.reach("go")
    runner.kill()
    runner.wait()
    assert served.project.status().status == "running"
    served.query("update lp_runs set lease = 0")
    assert served.project.status().return_code == "LOST"


def test_a_copy_of_a_project_leaves_the_live_run_alone(bench, tmp_path):
    bench.plan(f'steps: [{{name: a, shell: "{gate("go")}"}}]')
    runner = bench.start("run", "p")
    bench.reach("go")
    shutil.copytree(bench.folder, tmp_path / "copy/project")
    assert Workbench(tmp_path / "copy/project").project.status().status == "running"
    bench.write("go", "")
    assert runner.wait() == 0


def test_the_repositorys_password_is_not_shown(bench):
    bench.configure("name: shop\nrepository: postgresql://etl:s3cret@/db?host=/no/such/folder")
    assert "s3cret" not in bench.cli("status", code=1).stderr
