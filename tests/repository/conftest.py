import pytest


@pytest.fixture(params=["sqlite", "postgresql"])
def kept(request, bench, monkeypatch):
    """A project whose repository is of each kind in turn. `kept.query` reaches it with its own driver."""
    is_file = request.param == "sqlite"
    url = "sqlite:///.loadplan/repository.db" if is_file else request.getfixturevalue("postgresql").new_database()
    monkeypatch.setenv("LOADPLAN_REPOSITORY", url)
    bench.use(url)
    bench.write("loadplan.yaml", "name: shop\nconnections: {db: 'sqlite:///target.db'}")
    return bench
