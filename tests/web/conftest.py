from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient
from support.server import add_users, bearer, serve, server

from loadplan.web.app import create_app

__all__ = ["serve", "server"]
URL = "http://localhost:8642"


class InProcess:
    """The application without a port, for what needs no stream and no signal."""

    def __init__(self, bench, url=URL, **options):
        self.tokens, self.url = add_users(bench.project), url
        self.app = create_app(bench.project, url, **options)

    def http(self, role=None, **options):
        return TestClient(self.app, self.url, headers=bearer(self.tokens[role]) if role else {}, **options)

    def browser(self, **options):
        client = self.http(**options)
        client.headers.update({"Origin": self.url, "Sec-Fetch-Site": "same-origin"})
        return client


@pytest.fixture
def make_api(bench):
    with ExitStack() as stack:

        def make(**options):
            api = InProcess(bench, **options)
            stack.callback(api.app.state.served.reuse.close)
            return api

        yield make


@pytest.fixture
def api(make_api):
    return make_api()


@pytest.fixture(params=["sqlite", "postgresql"])
def either_repository(request, bench):
    if request.param == "postgresql":
        bench.configure(f"name: shop\nrepository: {request.getfixturevalue('postgresql').new_database()}")
    return request.param
