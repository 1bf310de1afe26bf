import pytest
from odi.exports import Export


@pytest.fixture
def export(bench):
    """One whose logical schema DW is the workbench's database, with the table `log`."""
    bench.url, bench.dialect = "sqlite:///dw.db", "sqlite"
    bench.query("create table log (entry text)")
    return Export().schema("DW", "jdbc:sqlite:dw.db")
