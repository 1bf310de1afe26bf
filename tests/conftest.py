import os
import shutil
import socket
import subprocess
import tempfile
from compileall import compile_dir
from contextlib import suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest
from support.pgbouncer import PgBouncer
from support.workbench import Workbench, connect_to_mysql, until

# .ci/run installs it there. A mysqld on the PATH may be MariaDB's.
MYSQLD = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "loadplan-tests/mysql-8.4/bin/mysqld")
KEPT_DATABASES = 50


def pytest_configure():
    """Tests start thousands of processes. Under PYTHONDONTWRITEBYTECODE each would compile the package again."""
    compile_dir(Path(find_spec("loadplan").origin).parent, quiet=2)


def need(what, found):
    """A missing server is a named skip on a laptop, and a failure in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class PostgresqlServer:
    """A throwaway server on loopback."""

    def __init__(self, programs):
        self.programs, self.port, self._names = programs, free_port(), count(1)
        self.folder = Path(tempfile.mkdtemp(prefix="loadplan-pg-"))
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self._call("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale", "C", "--no-sync")
        self.start()

    def _call(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync=off"
        self._call("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", options)

    def stop(self):
        self._call("pg_ctl", "stop", "-m", "immediate")

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        import psycopg

        number = next(self._names)
        with psycopg.connect(self.url(), autocommit=True) as admin:
            admin.execute(f"create database test{number}")
            # Each takes 8 MB, perhaps of memory, so those of long finished tests go.
            if number > KEPT_DATABASES:
                admin.execute("set statement_timeout = '2s'")
                with suppress(psycopg.Error):
                    admin.execute(f"drop database test{number - KEPT_DATABASES} with (force)")
        return self.url(f"test{number}")


@pytest.fixture(scope="session")
def postgresql():
    on_path = shutil.which("initdb")
    found = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=on_path and Path(on_path).resolve())
    need("PostgreSQL", found)
    server = PostgresqlServer(found.parent)
    yield server
    server.stop()
    shutil.rmtree(server.folder)


@pytest.fixture
def pgbouncer():
    """pgbouncer(url, "session", default_pool_size=1) starts one in front of that test database."""
    found = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    need("PgBouncer", found)
    started = []

    def start(url, mode, **settings):
        started.append(PgBouncer(found, free_port(), url, mode, **settings))
        return started[-1]

    yield start
    for each in started:
        each.stop()


class MysqlServer:
    """A throwaway server on loopback."""

    scheme, own_options = "mysql", ("--mysqlx=OFF", "--skip-log-bin", "--innodb-doublewrite=OFF")

    def __init__(self, program):
        self.program, self.port, self._names = program, free_port(), count(1)
        self.folder = Path(tempfile.mkdtemp(prefix=f"loadplan-{self.scheme}-"))
        self._options = ["--no-defaults", f"--datadir={self.folder}/data", *["--user=root"] * (os.geteuid() == 0)]
        subprocess.run(self._installation(), check=True, capture_output=True)
        self.start()

    def _installation(self):
        return [self.program, *self._options, *self.own_options, "--initialize-insecure"]

    def start(self):
        options = [f"--port={self.port}", "--bind-address=127.0.0.1", f"--socket={self.folder}/socket"]
        # The log is written at each commit but not synced, which is enough to outlive the server's process.
        options += ["--innodb-flush-log-at-trx-commit=2", "--character-set-server=utf8mb4", *self.own_options]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen([self.program, *self._options, *options], stdout=log, stderr=log)
        until(self._answers)

    def _answers(self):
        import pymysql

        assert self._process.poll() is None, (self.folder / "log").read_text()
        with suppress(pymysql.OperationalError), connect_to_mysql(self.url()):
            return True

    def stop(self):
        self._process.kill()
        self._process.wait()

    def url(self, database="mysql", user="root"):
        return f"{self.scheme}://{user}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test{next(self._names)}"
        with connect_to_mysql(self.url()) as admin:
            admin.cursor().execute(f"create database {name}")
        return self.url(name)


class MariadbServer(MysqlServer):
    scheme, own_options = "mariadb", ("--innodb-log-file-size=16M", "--debug-no-sync")

    def _installation(self):
        options = [*self._options, *self.own_options, "--auth-root-authentication-method=normal", "--skip-test-db"]
        return ["mariadb-install-db", *options]


@pytest.fixture(scope="session")
def mysql():
    need("MySQL", MYSQLD.exists())
    server = MysqlServer(MYSQLD)
    yield server
    server.stop()
    shutil.rmtree(server.folder)


@pytest.fixture(scope="session")
def mariadb():
    found = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    need("MariaDB", found)
    server = MariadbServer(found)
    yield server
    server.stop()
    shutil.rmtree(server.folder)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    monkeypatch.delenv("LOADPLAN_REPOSITORY", raising=False)


@pytest.fixture
def bench(tmp_path):
    """An empty project."""
    with Workbench(tmp_path / "project") as workbench:
        yield workbench


@pytest.fixture
def on(request, bench):
    """on("postgresql") gives the project an empty database of that kind as its connection "db"."""

    def connect(dialect, settings=""):
        served = dialect not in ("duckdb", "sqlite")
        bench.use(request.getfixturevalue(dialect).new_database() if served else f"{dialect}:///db.{dialect}", settings)
        return bench

    return connect


@pytest.fixture(params=["duckdb", "sqlite", "postgresql"])
def warehouse(request, on):
    """A project on each kind of database in turn."""
    return on(request.param)


@pytest.fixture(params=["sqlite", "postgresql"])
def new_repository(request, tmp_path):
    """new_repository("name") is the address of an empty one outside any project, of each kind in turn."""

    def make(name):
        if request.param == "sqlite":
            return str(tmp_path / f"{name}.db")
        return request.getfixturevalue("postgresql").new_database()

    return make


@pytest.fixture(params=["sqlite", "postgresql"])
def kept(request, bench, monkeypatch):
    """A project whose repository is of each kind in turn. `kept.query` reaches it with its own driver."""
    is_file = request.param == "sqlite"
    url = "sqlite:///.loadplan/repository.db" if is_file else request.getfixturevalue("postgresql").new_database()
    monkeypatch.setenv("LOADPLAN_REPOSITORY", url)
    bench.use(url)
    bench.write("loadplan.yaml", "name: shop\nconnections: {db: 'sqlite:///target.db'}")
    return bench
