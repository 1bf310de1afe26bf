"""Append-only loads, which show any repeated or missing work in their rows."""

import sqlite3
from collections import Counter
from contextlib import closing

from support.launcher import Launch

ROWS = 200  # of each statement
STYLES = {
    "single": "{0}; {1};",
    "blocks": "begin; {0}; commit; begin; {1}; commit;",
    "loose": "-- loadplan: {{transaction: false}}\n{0}; {1};",
}
SHORT = "steps: [{run: serial_single}, {run: serial_blocks}, {run: serial_loose}]"
FULL = """
steps:
  - serial: [{run: serial_single}, {run: serial_blocks}, {run: serial_loose}]
  - parallel: [{run: parallel_single}, {run: parallel_blocks}, {run: parallel_loose}]
  - graph: [{run: graph_loose}, {run: graph_blocks}, {run: graph_single}]
"""


class Load:
    """One project, loaded again and again. `tally` counts the faults, and the rows that came out wrong."""

    def __init__(self, bench, plan, repository=None, receipts=True):
        self.bench, self.repository, self.tally, self._instance = bench, repository, Counter(), 0
        settings = f"name: faults\nconnections: {{db: {{url: '{bench.url}', receipts: {str(receipts).lower()}}}}}\n"
        bench.write("loadplan.yaml", settings + (f"repository: {repository}\nlease: 0.4\n" if repository else ""))
        bench.plan(plan)
        self.tables = []
        for group in ("serial", "parallel", "graph"):
            source = "seed"
            for style, text in STYLES.items():
                if (table := f"{group}_{style}") in plan:
                    inserts = (f"insert into {table} select n from {source} where n % 2 = {half}" for half in (0, 1))
                    bench.write(f"scenarios/{table}.sql", text.format(*inserts))
                    self.tables.append(table)
                    source = table if group == "graph" else source  # so a wrong order loses rows
        seed = "insert into seed values " + ", ".join(f"({n})" for n in range(2 * ROWS))
        bench.query(*(f"create table {table} (n integer)" for table in ("seed", *self.tables)), seed)
        bench.project.disable("p")  # which makes the repository
        bench.project.enable("p")

    def latest(self):
        """The status and process of this load's latest run. A command of the product would recover it first."""
        query = f"select status, pid from lp_runs where instance_id > {self._instance} order by id desc limit 1"
        return next(iter(self._ask(query)), (None, None))

    def _ask(self, query):
        if self.repository:
            import psycopg

            connection = psycopg.connect(self.repository, autocommit=True)
        else:
            connection = sqlite3.connect(f"file:{self.bench.folder}/.loadplan/repository.db?mode=ro", uri=True)
        with closing(connection):
            return connection.execute(query).fetchall()

    @property
    def is_done(self):
        return self.latest()[0] == "done"

    def launch(self, *arguments, **options):
        """By default a blind restart: nobody looks at the data first."""
        arguments = arguments or (("restart", "p", "--failed-only") if self.latest()[0] else ("run", "p"))
        return Launch(self.bench.folder, *arguments, **options)

    def count_kill(self, launch):
        """Waits for its end. False if that came before the signal."""
        if (code := launch.wait()) != -9:
            assert code == 0, launch.output
            return False
        status, pid = self.latest()
        live = status in ("waiting", "running")
        self.tally[
            "kills outside a run" if not live else "kills in a run" if pid == launch.pid else "kills in recovery"
        ] += 1
        return True

    def finish(self):
        """One undisturbed command must complete the load. Then its rows are judged, and cleared for the next."""
        if not self.is_done:
            launch = self.launch()
            assert launch.wait() == 0, f"the run is stuck:\n{launch.output}"
        counts = " union all ".join(f"select count(*), count(distinct n) from {table}" for table in self.tables)
        for rows, distinct in self.bench.query(counts):
            self.tally.update(rows=rows, doubled=rows - distinct, lost=2 * ROWS - distinct)
        self.tally["loads"] += 1
        self.bench.query(*(f"delete from {table}" for table in self.tables))
        [(self._instance,)] = self._ask("select max(instance_id) from lp_runs")

    def assert_exact(self):
        print(f"\n{self.bench.dialect}: {dict(sorted(self.tally.items()))}")
        assert (self.tally["doubled"], self.tally["lost"]) == (0, 0)
        assert self.tally["rows"] == self.tally["loads"] * len(self.tables) * 2 * ROWS > 0
