import pytest


@pytest.fixture(params=["sqlite", "postgresql"])
def shop(request, bench, monkeypatch):
    """A project with two contexts, whose repository is of each kind in turn."""
    if request.param == "postgresql":
        monkeypatch.setenv("LOADPLAN_REPOSITORY", request.getfixturevalue("postgresql").new_database())
    bench.use("sqlite:///target.db", "name: shop\ncontexts: {dev: {}, prod: {}}")
    return bench
