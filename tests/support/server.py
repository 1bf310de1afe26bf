"""A real `loadplan serve` on loopback, with a user of each role.

A conftest.py gets the fixtures by `from support.server import serve, server`.
"""

import json
from contextlib import ExitStack

import httpx
import pytest
from support.workbench import until

from loadplan.model.roles import ROLES
from loadplan.remote.client import Client

PASSWORD = "correct horse battery"


def add_users(project, password=None):
    """Each is named after its role. Returns their tokens."""
    for role in ROLES:
        project.add_user(role, role, password=password)
    return {role: project.add_token(role).token for role in ROLES}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Server:
    def __init__(self, bench, *arguments, users=True, **options):
        """`options` are those of `bench.start`. Users have the password PASSWORD once `passwords` has been called."""
        self.bench, self._arguments, self._options = bench, arguments, options
        self.tokens = add_users(bench.project) if users else {}
        self.port, self._open = 0, ExitStack()
        self.start()

    def start(self):
        """Again on the same port, if it has run before."""
        self._out, self._log = (self.bench.folder.parent / f"server.{id(self)}.{name}" for name in ("out", "log"))
        arguments = ("serve", "--port", self.port, "--log-format", "json", *self._arguments)
        with self._out.open("w") as out, self._log.open("w") as log:
            self.process = self.bench.start(*arguments, stdout=out, stderr=log, **self._options)
        self.port = until(self._ready)["port"]
        self.url = f"http{'s' * ('--tls-cert' in arguments)}://127.0.0.1:{self.port}"

    def _ready(self):
        assert self.process.poll() is None, self._log.read_text()
        return next((entry for entry in self.log() if "port" in entry), None)

    def stop(self):
        self.process.terminate()
        return self.process.wait()

    def close(self):
        self._open.close()
        self.stop()

    def log(self):
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1] if line.startswith("{")]

    def printed(self):
        return self._out.read_text()

    def passwords(self, *roles):
        for role in roles or ROLES:
            self.bench.project.change_user(role, password=PASSWORD)

    def http(self, role=None, **options):
        """An httpx client with that role's token, or with none."""
        headers = bearer(self.tokens[role]) if role else {}
        return self._open.enter_context(httpx.Client(base_url=self.url, headers=headers, timeout=60, **options))

    def client(self, role="admin", **options):
        return self._open.enter_context(Client(self.url, self.tokens[role], **options))

    def env(self, role="admin"):
        """For a command that is to work through the server."""
        return {"LOADPLAN_SERVER": self.url, "LOADPLAN_TOKEN": self.tokens[role]}


@pytest.fixture
def serve(bench):
    """serve("--url", ...) starts a server on `bench`, once the test has written its project."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            stack.callback((server := Server(bench, *arguments, **options)).close)
            return server

        yield start


@pytest.fixture
def server(serve):
    return serve()
