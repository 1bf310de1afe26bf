import re

import pytest
from support.workbench import statuses

# A variable in a table's name hides the table from the compiler.
VARIABLES = "variables: {t: {default: t}, u: {default: u}}\n"
HIDES = "-- loadplan: {reads: [], writes: []}\n"


class Load:
    """The plan "p": one graph of all scripts, run one at a time. Among free steps, names decide who goes first."""

    def __init__(self, bench):
        self.bench = bench
        self.plan()

    def plan(self, items="['*']", more=""):
        self.bench.plan(f"{VARIABLES}steps:\n  - name: g\n    graph: {items}\n    {more}")

    def tables(self, *names):
        self.bench.query(*(f"create table {name} (n integer)" for name in names))

    def write(self, **scripts):
        for name, text in scripts.items():
            self.bench.write(f"scenarios/{name}.sql", text)

    def hide(self, **scripts):
        self.write(**{name: HIDES + text for name, text in scripts.items()})

    def run(self, jobs=1, **options):
        return self.bench.run(jobs=jobs, **options)

    def succeeds(self, **options):
        report = self.run(**options)
        assert (report.status, report.error) == ("done", None)

    def caught(self, step, report=None):
        """The error of the step that the witness stops."""
        report = report or self.run()
        assert (report.status, report.step(step).return_code) == ("error", "WRONG_ORDER"), statuses(report)
        return report.step(step).error

    def restart(self, **options):
        return self.bench.project.restart(self.bench.project.status().instance, jobs=1, **options)

    def obey(self, error):
        """Paste the first line that the error offers."""
        line, file = re.search(r"Add the line '(.*?)' at the top of (\S+?)\.$", error, re.M).groups()
        path = self.bench.folder / file
        path.write_text(f"{line}\n{path.read_text()}")

    def rows(self, table):
        return sorted(self.bench.column(f"select n from {table}"))


@pytest.fixture
def load_on(on):
    def make(dialect):
        bench = on(dialect)
        if dialect == "mariadb" and not bench.query("select 1 from mysql.plugin where name = 'metadata_lock_info'"):
            bench.query("install soname 'metadata_lock_info'")
        return Load(bench)

    return make


@pytest.fixture(params=["duckdb", "sqlite", "postgresql", "mariadb"])
def load(request, load_on):
    """On each database that has a witness."""
    return load_on(request.param)
