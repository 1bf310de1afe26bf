"""Queries on the views that bear ODI's names, with a million steps and sessions of history."""

import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from timeit import repeat

from harness import print_table, scratch_database, table_of, under
from history import build

STEPS = """
select s.lp_step_name, l.status, e.sess_dur from snp_lpi_step_log l
join snp_lpi_step s on s.i_lp_inst = l.i_lp_inst and s.i_lp_step = l.i_lp_step
{} snp_session e on e.sess_no = l.sess_no where l.i_lp_inst = 2
"""
QUERIES = {
    "a plan's latest runs": "select * from snp_lpi_run where load_plan_name = 'big' order by start_date desc limit 20",
    "failed runs": "select * from snp_lpi_run where status = 'E'",
    "an instance's steps": "select * from snp_lpi_step_log join snp_lp_step using (i_lp_step) where i_lp_inst = 2",
    "with their sessions": STEPS.format("join"),
    "with their sessions, by an outer join": STEPS.format("left join"),
    "a session": "select * from snp_session where sess_no = 7",
    "the latest sessions": "select * from snp_session order by sess_no desc limit 20",
    "running sessions": "select * from snp_session where sess_status = 'R'",
    "a scenario's sessions": "select * from snp_session where scen_name = 'script'",
}


def measure(url=None):
    for server in (None, url) if url else (None,):
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            repository = server and stack.enter_context(scratch_database(server))
            project = build(Path(scratch, "long"), steps=500, repository=repository)
            seconds = {
                name: min(repeat(partial(project.sql, sql), number=1, repeat=2)) for name, sql in QUERIES.items()
            }
        slowest, kind = max(seconds, key=seconds.get), "PostgreSQL" if server else "SQLite"
        yield under(f"The slowest of nine queries on ODI's views in {kind}: {slowest}", seconds[slowest], 10)


if __name__ == "__main__":
    print_table(table_of(measure(*sys.argv[1:])))
