import pytest

from loadplan import InvalidError


def test_an_operator_accepts_a_failed_check_through_the_server(server, on):
    bench, client = on("sqlite"), server.client()
    bench.query("create table t as select 1 as id")
    assert bench.script("-- loadplan: {into: t, mode: replace}\nselect 2 as id where false").status == "error"
    with pytest.raises(InvalidError, match="named 'nope'"):
        client.restart(1, accept=["nope"])
    assert client.restart(1, accept=["not_empty"]).status == "done"
    assert bench.column("select id from t") == []
    actors = {entry.action: entry.actor for entry in bench.project.audit().entries}
    assert actors["accept not_empty"] == actors["restart"] != actors["run"]
