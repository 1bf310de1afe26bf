import sqlite3
from contextlib import closing

import pytest


@pytest.fixture
def took(bench):
    """took(a=10, b=(5, 2)) records that in the latest run a took 10 s, and b 5 s after 2 s in the queue."""

    def rewrite(**times):
        with closing(sqlite3.connect(bench.folder / ".loadplan/repository.db", timeout=60)) as db, db:
            for name, time in times.items():
                seconds, queued = time if isinstance(time, tuple) else (time, 0)
                step = db.execute(
                    """update lp_steps set queued_at = 1000 - ?, started_at = 1000, ended_at = 1000 + ?
                       where name = ? and run_id = (select max(id) from lp_runs) returning session_id""",
                    (queued, seconds, name),
                ).fetchall()
                db.execute(
                    "update lp_sessions set started_at = 1000, ended_at = 1000 + ? where id = ?", (seconds, *step[0])
                )

    return rewrite
