import pytest
from support.workbench import Workbench


@pytest.fixture
def dev(bench, new_repository, monkeypatch):
    """A checkout of the project "shop", on each kind of repository in turn."""
    monkeypatch.setenv("LOADPLAN_REPOSITORY", new_repository("shared"))
    bench.write("loadplan.yaml", "name: shop\nconnections: {db: 'sqlite:///target.db'}\n")
    bench.write("scenarios/say.sh", "echo one >> trace")
    bench.plan("steps: [{run: say}]")
    return bench


@pytest.fixture
def prod(tmp_path):
    """An empty folder."""
    with Workbench(tmp_path / "prod folder") as workbench:
        (workbench.folder / "loadplan.yaml").unlink()
        workbench.url, workbench.dialect = "sqlite:///target.db", "sqlite"
        yield workbench
