"""Faults at random and at every commit, judged by the target's rows. FAULTS=long takes minutes instead of seconds."""

import os
import random
import time
from itertools import count
from signal import SIGCONT, SIGKILL, SIGQUIT, SIGSTOP, SIGTERM

import pytest
from support.loads import FULL, ROWS, SHORT, Load
from support.workbench import is_alive, until

LONG = os.environ.get("FAULTS") == "long"
DIALECTS = ["duckdb", "sqlite", "postgresql", "mariadb"]
ELSEWHERE = {"LOADPLAN_AGENT": "other"}  # such a command goes by the lease
pytestmark = [pytest.mark.timeout(3600)] if LONG else []


def cases(quick, others):
    return quick + others if LONG else quick


@pytest.fixture
def dice(request):
    return random.Random(f"{os.environ.get('FAULTS_SEED', 1)} {request.node.name}")


@pytest.fixture
def load(request, on):
    def make(dialect, plan, repository="sqlite", **options):
        url = request.getfixturevalue("postgresql").new_database() if repository == "postgresql" else None
        return Load(on(dialect), plan, url, **options)

    return make


def kill_at_random(load, dice, kills):
    while load.tally["kills in a run"] < kills:
        while not load.is_done and load.tally["kills in a run"] < kills:
            launch = load.launch()
            # Counting commits first puts the kill among the work, however slow the machine. Recovery has the first few.
            launch.reach(dice.randint(1, 30))
            time.sleep(dice.uniform(0, dice.choice([0.001, 0.005, 0.02])))
            launch.signal(SIGKILL)
            load.count_kill(launch)
        load.finish()


def kill_at_every_commit(load):
    """Returns the points of the run that got through."""
    point, killed = 0, True
    while killed:
        launch = load.launch(trap=(point := point + 1, SIGKILL))
        killed = load.count_kill(launch)
        load.finish()
    return launch.points


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("repository", cases(["sqlite"], ["postgresql"]))
def test_kills_at_random(load, dice, dialect, repository):
    load = load(dialect, FULL, repository)
    kill_at_random(load, dice, (200 if repository == "sqlite" else 60) if LONG else 6)
    load.assert_exact()


@pytest.mark.parametrize(
    ("dialect", "repository"),
    cases([("sqlite", "sqlite")], [("duckdb", "sqlite"), ("postgresql", "postgresql"), ("mariadb", "sqlite")]),
)
def test_a_kill_before_and_after_every_commit(load, dialect, repository):
    load = load(dialect, SHORT, repository)
    points = kill_at_every_commit(load)
    assert points.count("after target") == 6  # five of the loaders, and one that prunes their receipts
    load.assert_exact()


@pytest.mark.parametrize("dialect", cases(["sqlite"], ["duckdb", "postgresql", "mariadb"]))
@pytest.mark.parametrize("moment", ["before target", "after target"])
def test_a_second_kill_at_every_commit_of_recovery(load, dialect, moment):
    load = load(dialect, "steps: [{run: serial_blocks}]")
    for point in count(1):
        first = load.launch(trap=(moment, SIGKILL))
        assert load.count_kill(first)
        killed = load.count_kill(load.launch(trap=(point, SIGKILL)))
        restarted = load.latest()[1] != first.pid
        load.finish()
        if restarted or not killed:
            break
    assert load.tally["kills in recovery"] >= 3
    load.assert_exact()


def test_without_receipts_the_harness_finds_doubled_rows(load, dice):
    load = load("sqlite", FULL if LONG else "steps: [{run: serial_blocks}]", receipts=False)
    kill_at_random(load, dice, 60) if LONG else kill_at_every_commit(load)
    with pytest.raises(AssertionError):
        load.assert_exact()
    assert load.tally["doubled"] > 0


@pytest.mark.parametrize("dialect", DIALECTS)
def test_immediate_stops_at_random(load, dice, dialect):
    load = load(dialect, FULL)
    for _ in range(100 if LONG else 2):
        launch = load.launch()
        assert launch.reach(dice.randint(2, 40))
        time.sleep(dice.uniform(0, 0.002))
        launch.signal(SIGTERM)
        assert launch.wait() in (0, 1, -SIGTERM), launch.output
        load.tally["stops"] += not load.is_done
        load.finish()
    load.assert_exact()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_timeouts_at_random_with_retries(load, dice, dialect):
    load = load(dialect, FULL)
    bench, timeouts = load.bench, 0
    tables = [table for table in load.tables if not table.startswith("graph")]
    for _ in range(60 if LONG else 2):
        retry = {"attempts": 3, "delay": 0}
        steps = [{"run": table, "timeout": f"{dice.randint(1, 25)}ms", "retry": retry} for table in tables]
        report = bench.run(f"steps: [{{parallel: {steps}, max_errors: 6}}]", fresh=True)
        timeouts += sum(session.return_code != "0" for session in bench.project.logs())
        counts = bench.query(" union all ".join(f"select '{t}', count(*), count(distinct n) from {t}" for t in tables))
        for table, rows, distinct in counts:
            step = report.step(table)
            assert rows == distinct == (2 * ROWS if step.status == "done" else step.inserts or 0), step
            assert step.return_code in ("0", "TIMEOUT"), step.error
        bench.query(*(f"delete from {table}" for table in tables))
    print(f"\n{dialect}: {timeouts} timeouts")


def take_over(load, *arguments):
    """As another machine, which is refused while the lease holds."""
    launch = load.launch(*arguments, env=ELSEWHERE)
    assert launch.wait() == 0 or "is still" in launch.output or arguments, launch.output
    return load.latest()[0] not in ("waiting", "running")


@pytest.mark.parametrize("dialect", cases(["postgresql"], ["mariadb"]))
def test_a_runner_that_is_paused_and_wakes_after_recovery(load, dice, dialect):
    load = load(dialect, SHORT, "postgresql")
    moments = range(2, 25) if LONG else [3, "after repository", "before target", "after target"]
    for moment in moments:
        paused = load.launch(trap=(moment, SIGSTOP))
        try:
            paused.reach_pause()
            # It wakes either when its run has only been closed, or when another has done all the work.
            arguments = dice.choice([("runs",), ()])
            until(lambda arguments=arguments: load.is_done or take_over(load, *arguments))
        finally:
            paused.signal(SIGCONT)
        assert paused.wait() == 0 or "took this one for dead" in paused.output, paused.output
        load.tally["pauses"] += 1
        load.finish()
    load.assert_exact()


@pytest.mark.parametrize(
    ("dialect", "repository"),
    cases([("postgresql", "postgresql")], [("postgresql", "sqlite"), ("sqlite", "postgresql")]),
)
def test_postgresql_crashes_under_load(load, dice, postgresql, dialect, repository):
    load = load(dialect, FULL, repository)
    for _ in range(10 if LONG else 2):
        postmaster = int((postgresql.folder / "data/postmaster.pid").read_text().split()[0])
        launch = load.launch()
        assert launch.reach(dice.randint(3, 40))
        time.sleep(dice.uniform(0, 0.005))
        os.kill(postmaster, SIGQUIT)  # an immediate shutdown: the next start goes through crash recovery
        until(lambda postmaster=postmaster: not is_alive(postmaster))
        postgresql.start()
        assert launch.wait() in ((0, 1) if dialect == "postgresql" else (0,)), launch.output
        load.tally["server crashes"] += 1
        load.finish()
    load.assert_exact()
