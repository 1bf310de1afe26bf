"""A source without good rows replaces nothing, unless the mapping or an operator allows it."""

import pytest

from loadplan import InvalidError

GOOD, HEADER_ONLY, ALL_BAD = "id,amount\n1,10\n2,20\n", "id,amount\n", "id,amount\n1,x\n2,y\n"


def night(bench, rows, keys="", source="{file: in.csv}"):
    bench.write("in.csv", rows)
    bench.write("scenarios/m.yaml", f"mapping: {{from: {source}, into: t, mode: replace, {keys}}}")
    return bench.project.run("m", fresh=True)


def test_replace_keeps_the_table_until_it_is_allowed_to_empty_it(warehouse):
    assert night(warehouse, GOOD).status == "done"
    for report in (
        night(warehouse, HEADER_ONLY),
        night(warehouse, HEADER_ONLY, "key: id"),
        night(warehouse, "", source="{sql: select * from t where id > 2}"),
        night(warehouse, ALL_BAD, "rejects: {table: r, max: 100%}"),
    ):
        assert "no good row" in report.error
        assert "allow_empty: true" in report.error
        assert report.error.endswith(f"loadplan restart {report.instance} --accept not_empty")
        assert warehouse.column("select id from t order by id") == [1, 2]
    assert "in.csv:2: amount" in report.error
    assert warehouse.project.restart("m", accept="not_empty").status == "warning"
    assert (warehouse.column("select id from t"), warehouse.column("select count(*) from r")) == ([], [2])
    assert night(warehouse, GOOD).status == "done"
    assert night(warehouse, HEADER_ONLY).status == "error"
    assert night(warehouse, HEADER_ONLY, "allow_empty: true").status == "done"
    assert warehouse.column("select id from t") == []


def test_an_empty_json_file_is_an_empty_source(on):
    bench = on("sqlite")
    bench.query("create table t (id integer)", "insert into t values (1)")
    bench.write("in.jsonl", "")
    assert "no good row" in night(bench, "", source="{file: in.jsonl}").error
    assert bench.column("select id from t") == [1]
    assert bench.project.restart("m", accept=["not_empty"]).step("m").deletes == 1
    assert bench.column("select id from t") == []


@pytest.mark.parametrize("source", ["{file: in.csv}", "{sql: select 1 as id where false}"])
def test_an_export_keeps_its_file(on, source):
    bench = on("duckdb")
    bench.write("in.csv", "id\n")
    bench.write("out.csv", "id\n7\n")
    bench.write("scenarios/m.yaml", f"mapping: {{from: {source}, into: {{file: out.csv}}}}")
    assert "--accept not_empty" in bench.project.run("m").error
    assert bench.lines("out.csv") == ["id", "7"]
    assert bench.project.restart("m", accept="not_empty").status == "done"
    assert bench.lines("out.csv") == ["id"]


def test_accept_covers_only_what_failed_and_only_one_run(on):
    bench = on("sqlite")
    for table in "abc":
        bench.query(f"create table {table} (id integer)", f"insert into {table} values (1)")
        bench.write(f"scenarios/{table}.yaml", f"mapping: {{from: {{file: in.csv}}, into: {table}, mode: replace}}")
    bench.write("scenarios/both.yaml", "procedure: [{run: a}, {run: b}]")
    bench.write("in.csv", "id\n")

    def counts():
        return [bench.column(f"select count(*) from {table}")[0] for table in "abc"]

    assert bench.run("steps: [{run: both}, {run: c}]").status == "error"
    with pytest.raises(InvalidError, match=r"named 'empty'\. Those that failed are: not_empty"):
        bench.project.restart(1, accept=["not_empty", "empty"])
    assert bench.project.restart(1).status == "error"
    assert counts() == [1, 1, 1]
    bench.cli("restart", 1, "--accept", "not_empty", code=1)
    assert counts() == [0, 1, 1]
    assert bench.project.restart(1, accept="not_empty", failed_only=True).status == "error"
    assert counts() == [0, 0, 1]
    bench.project.mark_done(1, "c")
    with pytest.raises(InvalidError, match="Restart without --accept"):
        bench.project.restart(1, accept="not_empty")
    accepted = [entry for entry in bench.project.audit().entries if entry.action.startswith("accept")]
    assert [(entry.action, entry.instance, entry.step) for entry in accepted] == [("accept not_empty", 1, "both")] * 2


@pytest.mark.parametrize(("bad", "status", "kept"), [(2, "warning", [3, 4]), (3, "error", [1, 2])])
def test_at_most_half_of_the_rows_are_rejected_by_default(on, bad, status, kept):
    bench = on("sqlite")
    night(bench, GOOD)
    rows = "id,amount\n" + "9,x\n" * bad + "3,1\n4,1\n"
    assert night(bench, rows, "rejects: {table: r}").status == status
    assert bench.column("select id from t order by id") == kept
