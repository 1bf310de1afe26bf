from signal import SIGKILL

import pytest
from support.launcher import Launch


@pytest.fixture
def crash(bench):
    """crash("after target") runs the plan "p", or a script, and kills the runner at that point."""

    def run(point, script=None):
        if script:
            bench.write("scenarios/s.sql", script)
            bench.plan("steps: [{run: s}]")
        launch = Launch(bench.folder, "run", "p", trap=(point, SIGKILL))
        assert launch.wait() == -SIGKILL, launch.output

    return run


@pytest.fixture
def db(on):
    """db("sqlite", receipts=False) has an empty table t, and those settings on its connection."""

    def connect(dialect, **settings):
        bench = on(dialect)
        bench.query("create table t (n integer)")
        bench.rows = lambda table="t": bench.column(f"select n from {table} order by n")
        bench.reconnect = lambda **more: bench.write(
            "loadplan.yaml", f"connections: {{db: { {'url': bench.url} | more }}}"
        )
        bench.reconnect(**settings)
        return bench

    return connect
