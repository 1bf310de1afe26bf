"""The entries that mappings keep about a target table."""

from contextlib import closing, contextmanager

import pytest

from loadplan.databases.base import DatabaseError, Impatient
from loadplan.databases.bulk import port_of
from loadplan.databases.pool import Pool
from loadplan.model.topology import Connection
from loadplan.scenarios.mappings.state import TargetState, provide_state_table


@contextmanager
def transaction(bench, table="t"):
    """It commits unless the block raises."""
    dialect = bench.dialect.replace("mariadb", "mysql")
    path = str(bench.folder / bench.url.partition(":///")[2]) if dialect in ("duckdb", "sqlite") else None
    connection = Connection("db", dialect, bench.url, path=path)
    with closing(Pool()) as pool, pool[connection].client(Impatient(60)) as client:
        problem = provide_state_table(pool[connection], client, table)
        client.begin()
        try:
            yield TargetState(port_of(client, connection), table, problem)
            client.commit()
        finally:
            client.rollback()


def test_an_entry_commits_with_the_transaction_and_belongs_to_its_table(warehouse):
    value = {"é'\\%s": "x" * 2000}
    with transaction(warehouse) as state:
        state.put("e", {"first": ""})
        state.put("e", value)
    with pytest.raises(KeyError), transaction(warehouse) as state:  # noqa: PT012
        state.put("e", {})
        raise KeyError
    with transaction(warehouse, "other") as state:
        assert state.get("e", dict) is None
    schema = {"postgresql": "public", "mariadb": warehouse.url.rpartition("/")[2]}.get(warehouse.dialect, "main")
    with transaction(warehouse, f"{schema}.t") as state:
        assert state.get("e", dict) == value
        with pytest.raises(DatabaseError, match="is damaged"):
            state.get("e", list)
        state.clear()
        assert state.get("e", dict) is None


@pytest.mark.parametrize("dialect", ["postgresql", "mariadb"])
@pytest.mark.parametrize("entry", ["old", "new"])
def test_an_entry_that_a_rival_has_changed_is_a_conflict(on, dialect, entry):
    bench = on(dialect)
    with transaction(bench) as state:
        state.put("old", 0)
    with transaction(bench) as state:
        state.get(entry, int)
        with transaction(bench) as rival:
            rival.put(entry, 1)
        with pytest.raises(DatabaseError) as caught:
            state.put(entry, 2)
    assert caught.value.conflict
