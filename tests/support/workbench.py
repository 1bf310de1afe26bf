"""A project in a temporary folder, driven as a user would drive it."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from textwrap import dedent
from urllib.parse import unquote, urlsplit

import psutil
import pytest

from loadplan import InvalidError, Project

COMMAND = [sys.executable, "-m", "loadplan"]
OWN_DRIVERS = ("duckdb", "sqlite", "postgresql", "mariadb", "mysql")


def until(condition, seconds=60):
    """Wait for something that must happen. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def statuses(report):
    """Of the leaves."""
    return {step.name: step.status for step in report.steps if step.is_leaf}


def connect_to_mysql(url):
    import pymysql

    parts = urlsplit(url)
    account = {"user": unquote(parts.username), "password": unquote(parts.password or "")}
    return pymysql.connect(host=parts.hostname, port=parts.port, database=parts.path[1:], autocommit=True, **account)


class Workbench:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.project = folder, Project(folder)
        self.url = self.dialect = None
        self._started = []
        self.write("loadplan.yaml", "")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self._started:
            if process.poll() is None:
                process.terminate()
            process.communicate()

    def write(self, file, text):
        path = self.folder / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return path

    def use(self, url, settings=""):
        self.url, self.dialect = url, url.partition(":")[0]
        self.configure(settings)

    def configure(self, settings):
        """Write loadplan.yaml, keeping the connection "db"."""
        self.write("loadplan.yaml", (f"connections:\n  db: {self.url}\n" if self.url else "") + dedent(settings))

    def plan(self, text, name="p"):
        self.write(f"plans/{name}.yaml", text)

    def run(self, plan=None, **options):
        """Run the plan "p", writing it first if its text is given."""
        if plan is not None:
            self.plan(plan)
        return self.project.run("p", **options)

    def script(self, text, **options):
        """Run this SQL as the scenario "s"."""
        self.write("scenarios/s.sql", text)
        return self.project.run("s", **options)

    def mistakes(self, plan=None):
        if plan is not None:
            self.plan(plan)
        with pytest.raises(InvalidError) as caught:
            self.project.check()
        return [str(mistake) for mistake in caught.value.mistakes]

    def lines(self, file="trace"):
        """What steps have appended to a file."""
        path = self.folder / file
        return path.read_text().splitlines() if path.exists() else []

    def connect(self):
        """To the database, with its own driver: tests judge by the target's rows, not by our log."""
        if self.dialect not in OWN_DRIVERS:
            import sqlalchemy

            url = sqlalchemy.make_url(self.url).difference_update_query(["adapter"])
            url = url.set(drivername="oracle+oracledb") if url.drivername == "oracle" else url
            engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
            return engine.raw_connection()
        if self.dialect == "postgresql":
            import psycopg

            return psycopg.connect(self.url, autocommit=True)
        if self.dialect in ("mariadb", "mysql"):
            return connect_to_mysql(self.url)
        path = self.folder / self.url.partition(":///")[2]
        if self.dialect == "sqlite":
            return sqlite3.connect(path, isolation_level=None, timeout=60)
        import duckdb

        return duckdb.connect(path)

    def query(self, *statements):
        """The last statement's rows."""
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def column(self, query):
        return [row[0] for row in self.query(query)]

    def start(self, *arguments, env=None, cwd=None, **streams):
        """A command in the background."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL, **streams}
        command, env = [*COMMAND, *map(str, arguments)], os.environ | (env or {})
        self._started.append(subprocess.Popen(command, cwd=cwd or self.folder, env=env, text=True, **streams))
        return self._started[-1]

    def cli(self, *arguments, code=0, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate()
        assert process.returncode == code, out + err
        assert "failed unexpectedly" not in err
        return subprocess.CompletedProcess(arguments, code, out, err)

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def reach(self, name):
        """Wait until a step stands at that gate."""
        until((self.folder / f"{name}.reached").exists)

    def wait_for(self, step, status="running", instance=None):
        def reached():
            return self.project.runs() and self.project.status(instance).step(step).status == status

        until(reached)


def gate(name):
    """A shell command that says it has begun, and then waits for the test to create the file `name`."""
    return f"touch {name}.reached; until [ -e {name} ]; do sleep 0.02; done"


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
